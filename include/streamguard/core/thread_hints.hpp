#pragma once

#include <atomic>
#include <cstdint>

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A number for each thread, at first 0, that says where to look first. Threads may share one.
class ThreadHints {
 public:
  using Hint = std::atomic<std::uint16_t>;

  /// Threads' stacks lie far apart, so a stack address tells them apart without thread-local storage.
  Hint& mine() noexcept {
    char on_stack;
    const std::uint64_t region = reinterpret_cast<std::uintptr_t>(&on_stack) >> 18U;
    return hints_[region * 0x9e3779b97f4a7c15U >> 56U];
  }

 private:
  Hint hints_[256] = {};
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
