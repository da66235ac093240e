#pragma once

#if !defined(_WIN32)
#include <pthread.h>
#endif

#include <cstddef>

#include "streamguard/core/status.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Calls `work`, which returns a Status, on a new thread with a stack of `bytes`, and joins it.
template <class Work>
Status call_on_large_stack(std::size_t bytes, const Work& work) noexcept {
#if defined(_WIN32)
  static_cast<void>(bytes);
  return work();
#else
  struct Job {
    const Work& work;
    Status status;
  } job{work, {}};
  const auto run = [](void* argument) -> void* {
    auto* self = static_cast<Job*>(argument);
    self->status = self->work();
    return nullptr;
  };

  pthread_attr_t attributes;
  pthread_t thread{};
  pthread_attr_init(&attributes);
  int failure = pthread_attr_setstacksize(&attributes, bytes);
  if (failure == 0) failure = pthread_create(&thread, &attributes, run, &job);
  pthread_attr_destroy(&attributes);
  if (failure != 0) return error(Errc::out_of_memory, "cannot start a thread with a %zu-byte stack", bytes);
  pthread_join(thread, nullptr);
  return std::move(job.status);
#endif
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
