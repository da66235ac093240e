#pragma once

#include <pthread.h>

namespace tap::detail {

/// The one `T` of the process. It is never destroyed, because static destructors make runtime calls, and its
/// `mutex` is held across fork, so that a child never inherits it locked.
template <class T>
T& immortal() {
  static T* const object = [] {
    const auto unlock = [] { immortal<T>().mutex.unlock(); };
    pthread_atfork([] { immortal<T>().mutex.lock(); }, unlock, unlock);
    return new T;  // NOLINT(cppcoreguidelines-owning-memory)
  }();
  return *object;
}

}  // namespace tap::detail
