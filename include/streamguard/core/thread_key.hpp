#pragma once

#include <cstdint>

#if !defined(__x86_64__) || !defined(__linux__)
#include <functional>
#include <thread>
#endif

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A number that differs between live threads, and is the same in every plugin.
inline std::uint64_t thread_key() noexcept {
#if defined(__x86_64__) && defined(__linux__)
  // The thread pointer, without the library call that std::this_thread::get_id() makes for it.
  std::uint64_t pointer;
  __asm__ volatile("{movq %%fs:0, %0|mov %0, QWORD PTR fs:0}" : "=r"(pointer));
  return pointer;
#else
  return std::hash<std::thread::id>{}(std::this_thread::get_id());
#endif
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
