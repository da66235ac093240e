#pragma once

#if defined(_WIN32)
#include <process.h>

// These declarations match those of <windows.h>. Including that header would bring its macros into every
// user's code.
extern "C" __declspec(dllimport) unsigned long __stdcall WaitForSingleObject(void*, unsigned long);
extern "C" __declspec(dllimport) int __stdcall CloseHandle(void*);
#else
#include <pthread.h>
#endif

#include <cstddef>

#include "streamguard/core/status.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Calls `work`, which returns a Status, on a new thread with a stack of `bytes`, and joins the thread.
template <class Work>
Status call_on_large_stack(std::size_t bytes, const Work& work) noexcept {
  struct Job {
    const Work& work;
    Status status;
  } job{work, {}};
#if defined(_WIN32)
  const auto run = [](void* argument) -> unsigned {
    auto* self = static_cast<Job*>(argument);
    self->status = self->work();
    return 0;
  };
  constexpr unsigned size_is_a_reservation = 0x10000;
  constexpr unsigned long endless = 0xffffffff;
  auto* thread = reinterpret_cast<void*>(
      ::_beginthreadex(nullptr, static_cast<unsigned>(bytes), run, &job, size_is_a_reservation, nullptr));
  const bool started = thread != nullptr;
  if (started) {
    ::WaitForSingleObject(thread, endless);
    ::CloseHandle(thread);
  }
#else
  const auto run = [](void* argument) -> void* {
    auto* self = static_cast<Job*>(argument);
    self->status = self->work();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_t thread{};
  pthread_attr_init(&attributes);
  const bool started = pthread_attr_setstacksize(&attributes, bytes) == 0 &&
                       pthread_create(&thread, &attributes, run, &job) == 0;
  pthread_attr_destroy(&attributes);
  if (started) pthread_join(thread, nullptr);
#endif
  if (!started) return error(Errc::out_of_memory, "cannot start a thread with a %zu-byte stack", bytes);
  return std::move(job.status);
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
