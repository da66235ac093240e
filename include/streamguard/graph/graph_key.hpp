#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <type_traits>

#include "streamguard/core/words.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Everything that a recording depends on: `GraphKey{id}.buffer(in, bytes).buffer(out, bytes).value(rows)`.
/// A replay repeats the recorded addresses and arguments, so whatever can change belongs in the key. Up to
/// 16 buffers or 32 values need no allocation.
class GraphKey {
 public:
  explicit GraphKey(std::int64_t id = 0) noexcept : id_(id), hash_(static_cast<std::uint64_t>(id)) {}

  GraphKey& buffer(const void* address, std::size_t bytes) {
    std::uint64_t* words = words_.extend(2);
    words[0] = reinterpret_cast<std::uintptr_t>(address);
    words[1] = bytes;
    mix(words[0] + ~words[1] * 0xc2b2ae3d27d4eb4fU);
    return *this;
  }

  /// A number or an enumerator that shapes the work. Floating-point values compare by their bits.
  template <class T>
  GraphKey& value(T number) {
    static_assert((std::is_arithmetic_v<T> || std::is_enum_v<T>)&&sizeof(T) <= 8,
                  "streamguard: a key's value is a number or an enumerator; use buffer() for an address");
    std::uint64_t word = 0;
    if constexpr (std::is_floating_point_v<T>) {
      std::memcpy(&word, &number, sizeof number);
    } else {
      word = static_cast<std::uint64_t>(number);
    }
    *words_.extend(1) = word;
    mix(word);
    return *this;
  }

  [[nodiscard]] std::int64_t id() const noexcept { return id_; }
  [[nodiscard]] std::size_t hash() const noexcept { return static_cast<std::size_t>(hash_); }

  friend bool operator==(const GraphKey& a, const GraphKey& b) noexcept {
    return a.hash_ == b.hash_ && a.id_ == b.id_ && a.words_ == b.words_;
  }
  friend bool operator!=(const GraphKey& a, const GraphKey& b) noexcept { return !(a == b); }

 private:
  void mix(std::uint64_t word) noexcept {
    hash_ = ((hash_ << 23U | hash_ >> 41U) ^ word) * 0x9e3779b97f4a7c15U + 1;
  }

  std::int64_t id_;
  std::uint64_t hash_;
  detail::Words<32> words_;
};

STREAMGUARD_END_NAMESPACE

template <>
struct std::hash<streamguard::GraphKey> {
  std::size_t operator()(const streamguard::GraphKey& key) const noexcept { return key.hash(); }
};
