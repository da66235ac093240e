#pragma once

#if defined(_WIN32)
#include <stddef.h>  // NOLINT(modernize-deprecated-headers): only this form declares __threadid
#else
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <cstdint>

#include "streamguard/core/detail/macros.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The operating system's number for a thread, which is the same in every plugin and never 0. A
/// std::thread::id would not do: the next thread usually takes the id of a thread that has ended.
enum class ThreadId : std::uint32_t {};

STREAMGUARD_LOCAL inline ThreadId this_thread() noexcept {
#if defined(_WIN32)
  return static_cast<ThreadId>(__threadid());
#else
  static thread_local ThreadId id{};
  if (id == ThreadId{}) id = static_cast<ThreadId>(::syscall(SYS_gettid));
  return id;
#endif
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
