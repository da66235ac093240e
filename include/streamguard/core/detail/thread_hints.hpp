#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "streamguard/core/detail/hash.hpp"
#include "streamguard/core/detail/thread_id.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A number below 65,536 for each thread, at first 0, that says where to look first. A thread's number may be
/// forgotten.
///
/// Each entry names its thread. Two threads that shared an entry would keep taking each other's place.
class ThreadHints {
 public:
  [[nodiscard]] std::size_t get() const noexcept {
    const auto thread = static_cast<std::uint64_t>(this_thread());
    const std::uint64_t entry = entries_[find(thread, 0)].load(std::memory_order_relaxed);
    return entry >> 16U == thread ? entry & 0xffffU : 0;
  }

  void set(std::size_t hint) noexcept {
    const auto thread = static_cast<std::uint64_t>(this_thread());
    entries_[find(thread, hint)].store(thread << 16U | hint, std::memory_order_relaxed);
  }

 private:
  static constexpr std::size_t size = 128;
  static constexpr std::size_t probes = 4;

  /// Returns the index of the thread's entry, or of an empty entry, or else of an entry that `tie_break`
  /// picks.
  [[nodiscard]] std::size_t find(std::uint64_t thread, std::size_t tie_break) const noexcept {
    const auto first = static_cast<std::size_t>(scatter(thread) >> 57U);
    for (std::size_t i = 0; i < probes; ++i) {
      const std::uint64_t entry = entries_[(first + i) % size].load(std::memory_order_relaxed);
      if (entry == 0 || entry >> 16U == thread) return (first + i) % size;
    }
    return (first + tie_break % probes) % size;
  }

  std::atomic<std::uint64_t> entries_[size] = {};
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
