#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <type_traits>

#include "streamguard/core/detail/access.hpp"
#include "streamguard/core/detail/hash.hpp"
#include "streamguard/core/detail/range_index.hpp"
#include "streamguard/core/detail/words.hpp"

STREAMGUARD_BEGIN_NAMESPACE

namespace detail {
struct KeyForms;
}

/// A promise of everything that a body's work depends on, so that a cache can skip the body:
/// `GraphKey{id}.buffer(in, bytes).buffer(out, bytes).value(rows)`. Up to 16 buffers and 32 values need no
/// allocation.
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

  /// Withdraws the promise: the body is recorded in every call, as with no key, and may change in any way.
  /// The key still gives each of its values a warm-up of its own, and declares its buffers.
  GraphKey& always_record() noexcept { return add_form(recorded_always); }

  /// Returns the id that the constructor was given.
  [[nodiscard]] std::int64_t id() const noexcept { return id_; }

  /// Returns a hash of all that the key holds. `std::hash` gives the same value.
  [[nodiscard]] std::size_t hash() const noexcept {
    return static_cast<std::size_t>(hash_ + stream_ + forms_);
  }

  /// Returns whether both keys were built alike.
  friend bool operator==(const GraphKey& a, const GraphKey& b) noexcept {
    return a.hash_ == b.hash_ && a.stream_ == b.stream_ && a.forms_ == b.forms_ && a.has_words_of(b);
  }
  /// Returns whether the keys differ.
  friend bool operator!=(const GraphKey& a, const GraphKey& b) noexcept { return !(a == b); }

 private:
  friend detail::Access;
  friend detail::KeyForms;

  static constexpr unsigned recorded_always = 1;
  static constexpr unsigned nameless = 2;
  static constexpr unsigned of_stream = 4;

  GraphKey& add_form(unsigned form) noexcept {
    forms_ |= form;
    return *this;
  }

  [[nodiscard]] bool has_words_of(const GraphKey& other) const noexcept {
    return id_ == other.id_ && state_ == other.state_ && values_ == other.values_;
  }

  void mix(std::uint64_t word) noexcept { hash_ = detail::extend_hash(hash_, word); }

  std::int64_t id_;
  std::uint64_t hash_;
  std::uint64_t stream_ = 0;  ///< The identity of the stream, in a key that has the form `of_stream`.
  unsigned forms_ = 0;
  detail::Words<32> state_;  ///< Each buffer's address and size.
  detail::Words<32> values_;
};

namespace detail {

/// The keys that a cache makes for itself.
struct KeyForms {
  /// Returns the key of a call that has none. `body` tells the places in a program apart, so that each has
  /// its own warm-up.
  static GraphKey nameless(std::uintptr_t body) {
    return GraphKey{INT64_MIN}.value(body).add_form(GraphKey::recorded_always | GraphKey::nameless);
  }

  static bool is_nameless(const GraphKey& key) noexcept { return (key.forms_ & GraphKey::nameless) != 0; }
  static bool always_records(const GraphKey& key) noexcept {
    return (key.forms_ & GraphKey::recorded_always) != 0;
  }

  /// Makes the key one that only calls on this stream use.
  static void set_stream(GraphKey& key, std::uint64_t identity) noexcept {
    key.add_form(GraphKey::of_stream).stream_ = identity;
  }

  /// Returns whether `made` is `given`, or was made from it by `set_stream`.
  static bool stems_from(const GraphKey& made, const GraphKey& given) noexcept {
    return (made.forms_ & ~GraphKey::of_stream) == given.forms_ && made.has_words_of(given);
  }
};

/// An address with no size still names the memory that it points into.
inline Range not_empty(Range range) noexcept {
  return range.bytes == 0 && range.start != 0 ? Range::of(range.address(), 1) : range;
}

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
