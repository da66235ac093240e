#pragma once

#if !defined(_WIN32)
#include <unistd.h>
#endif

#include "streamguard/core/status.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Fork]
// A child process inherits the parent's objects but not the runtime's threads or its queues, so any call on
// those objects may crash or hang, and their locks may be held for good. An owner therefore remembers its
// process, and in any other process abandons what it owns.
class Process {
 public:
  /// Returns the process that uses the runtime. Call this function only after a runtime call has succeeded:
  /// from then on no child can use the runtime, so the id is a constant and creating an object needs no
  /// system call.
  STREAMGUARD_LOCAL static Process of_runtime() noexcept {
    static const int id = current_id();
    return Process{id};
  }

  [[nodiscard]] bool forked() const noexcept { return id_ != current_id(); }

 private:
  explicit Process(int id) noexcept : id_(id) {}

  static int current_id() noexcept {
#if defined(_WIN32)
    return 0;
#else
    return ::getpid();
#endif
  }

  int id_;
};

inline Status forked(const char* type) noexcept {
  return error(Errc::forked, "this %s was made before fork() and belongs to the parent process", type);
}

/// Reports any error but `forked`. This function is for destructors, which are all that a child process may
/// use.
template <class Runtime>
void report_unless_forked(const Status& status) noexcept {
  if (status.code() != Errc::forked) report<Runtime>(status);
}

/// Deletes an object that has a `process()`, except in a child process. See Note [Fork].
struct DeleteUnlessForked {
  template <class T>
  STREAMGUARD_COLD void operator()(T* object) const noexcept {
    if (!object->process().forked()) delete object;
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
