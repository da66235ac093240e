#pragma once

#include "streamguard/stream/detail/thread_state.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Selects a device, and leaves the thread on its entry device even if code inside selected another device.
/// The scope makes two runtime calls if the device is already current, and three if not. The scope is safe
/// under capture.
///
/// On some runtimes those calls erase the thread's last error, so read a launch's error inside the scope.
template <class Runtime>
class ScopedDevice {
 public:
  /// Selects the device. Look at `status()` before you rely on the selection.
  [[nodiscard]] STREAMGUARD_INLINE explicit ScopedDevice(DeviceId device) noexcept
      : status_(switch_.enter(device)) {}
  ScopedDevice(const ScopedDevice&) = delete;
  ScopedDevice& operator=(const ScopedDevice&) = delete;

  /// Calls `close`, and reports its error.
  STREAMGUARD_INLINE ~ScopedDevice() {
    if (!seen_) detail::report<Runtime>(status_);
    detail::report<Runtime>(close());
  }

  /// Whether the device was selected. An error that nobody asks for goes to `Runtime::report`.
  const Status& status() const noexcept {
    seen_ = true;
    return status_;
  }

  /// Ends the scope early, and returns what the destructor could only report.
  STREAMGUARD_INLINE Status close() noexcept { return switch_.leave_checked(); }

 private:
  detail::DeviceSwitch<Runtime> switch_;
  mutable bool seen_ = false;
  Status status_;
};

/// Selects a device on this thread and leaves it selected.
template <class Runtime>
Status set_device(DeviceId device) noexcept {
  return detail::select_device<Runtime>(device);
}

STREAMGUARD_END_NAMESPACE
