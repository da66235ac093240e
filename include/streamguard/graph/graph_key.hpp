#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <type_traits>

#include "streamguard/core/detail/access.hpp"
#include "streamguard/core/detail/range_index.hpp"
#include "streamguard/core/detail/words.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Everything that a recording depends on: `GraphKey{id}.buffer(in, bytes).buffer(out, bytes).value(rows)`.
/// A replay repeats the recorded addresses and arguments, so whatever can change belongs in the key. Up to
/// 16 buffers and 32 values need no allocation.
class GraphKey {
 public:
  /// Keys with one `id` can be forgotten together.
  explicit GraphKey(std::int64_t id = 0) noexcept : id_(id), hash_(static_cast<std::uint64_t>(id)) {}

  /// Adds memory that the work reads or writes.
  GraphKey& buffer(const void* address, std::size_t bytes) {
    std::uint64_t* words = state_.extend(2);
    words[0] = reinterpret_cast<std::uintptr_t>(address);
    words[1] = bytes;
    mix(words[0] + ~words[1] * 0xc2b2ae3d27d4eb4fU);
    return *this;
  }

  /// Adds a number or an enumerator that shapes the work. Floating-point values compare by their bits.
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
    *values_.extend(1) = word;
    mix(word);
    return *this;
  }

  /// Returns the id that the constructor was given.
  [[nodiscard]] std::int64_t id() const noexcept { return id_; }

  /// Returns a hash of all that the key holds. `std::hash` gives the same value.
  [[nodiscard]] std::size_t hash() const noexcept { return static_cast<std::size_t>(hash_); }

  /// Returns whether both keys were built alike.
  friend bool operator==(const GraphKey& a, const GraphKey& b) noexcept {
    return a.hash_ == b.hash_ && a.id_ == b.id_ && a.state_ == b.state_ && a.values_ == b.values_;
  }
  /// Returns whether the keys differ.
  friend bool operator!=(const GraphKey& a, const GraphKey& b) noexcept { return !(a == b); }

 private:
  friend detail::Access;

  void mix(std::uint64_t word) noexcept {
    hash_ = ((hash_ << 23U | hash_ >> 41U) ^ word) * 0x9e3779b97f4a7c15U + 1;
  }

  std::int64_t id_;
  std::uint64_t hash_;
  detail::Words<32> state_;  ///< Each buffer's address and size.
  detail::Words<32> values_;
};

namespace detail {

/// Calls `visit(range)` for each buffer of the key, in the order in which they were added.
template <class Visit>
void for_each_buffer(const GraphKey& key, const Visit& visit) {
  const auto& words = Access::state(key);
  for (std::size_t i = 0; i < words.size(); i += 2) {
    visit(Range::of(reinterpret_cast<const void*>(words.data()[i]), words.data()[i + 1]));
  }
}

}  // namespace detail

STREAMGUARD_END_NAMESPACE

template <>
struct std::hash<streamguard::GraphKey> {
  std::size_t operator()(const streamguard::GraphKey& key) const noexcept { return key.hash(); }
};
