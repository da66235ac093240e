#pragma once

// How the library changes the calling thread's device and capture mode, and puts them back.
//
//   Use             Around
//   on_device       the library's own calls, which select no device
//   relaxed_on      those of them that would invalidate a capture; `relaxed` if the device is current already
//   clean_up_on     what has to happen even if the thread cannot be prepared, and may run users' destructors
//   ScopedDevice    a user's body, which may select another device
//   DeviceSwitch    a Run, whose two ends are in different calls

#include "streamguard/core/status.hpp"
#include "streamguard/core/types.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Runs a step that must happen if it can at all, and tries again if the step fails. Returns the first
/// attempt's error even if the second works.
template <class Step>
Status with_retry(const Step& step) {
  Status status = step();
  if (!status.ok()) static_cast<void>(step());
  return status;
}

template <class Runtime>
Status select_device(DeviceId device) noexcept {
  const Status status = Runtime::select_device(device);
  return status.ok() ? Status{} : annotate(status, "cannot select device %d", device.value());
}

/// What a scope needs to put the thread back on its entry device.
template <class Runtime>
class DeviceSwitch {
 public:
  STREAMGUARD_INLINE Status enter(DeviceId device) noexcept {
    STREAMGUARD_TRY(Runtime::save_device(entry_));
    phase_ = Phase::unchanged;
    return Runtime::is_selected(entry_, device) ? Status{} : select(device);
  }

  /// Restores the entry device after the library's own calls, which select no device.
  STREAMGUARD_INLINE Status leave() noexcept {
    return std::exchange(phase_, Phase::idle) == Phase::switched ? restore(entry_, {}) : Status{};
  }

  /// Restores the entry device after a user's code, which may have selected another device.
  STREAMGUARD_INLINE Status leave_checked() noexcept {
    if (phase_ != Phase::unchanged) return leave();
    phase_ = Phase::idle;
    typename Runtime::DeviceState now{};
    Status status = Runtime::save_device(now);
    return status.ok() && now == entry_ ? Status{} : restore(entry_, std::move(status));
  }

 private:
  enum class Phase : unsigned char { idle, unchanged, switched };

  STREAMGUARD_NOINLINE Status select(DeviceId device) noexcept {
    STREAMGUARD_TRY(select_device<Runtime>(device));
    phase_ = Phase::switched;
    return {};
  }

  // This function is out of line and static, so that the usual path is short and its state can stay in
  // registers.
  STREAMGUARD_NOINLINE static Status restore(typename Runtime::DeviceState entry, Status status) noexcept {
    keep_first(status, with_retry([entry] { return Runtime::restore_device(entry); }));
    return status;
  }

  typename Runtime::DeviceState entry_{};
  Phase phase_ = Phase::idle;
};

/// Selects a device around the library's own calls. That takes one runtime call if the device is already
/// current.
template <class Runtime>
class DeviceScope {
 public:
  DeviceScope() = default;
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  STREAMGUARD_INLINE ~DeviceScope() { report<Runtime>(switch_.leave()); }

  STREAMGUARD_INLINE Status enter(DeviceId device) noexcept { return switch_.enter(device); }

 private:
  DeviceSwitch<Runtime> switch_;
};

// Note [Relaxed mode]
// Queries, waits, allocation, instantiation and destruction invalidate the captures that the calling thread
// can see, on whichever stream. A thread in relaxed mode sees no capture. Select the device first: on CUDA
// the switch would otherwise create a context on device 0.
template <class Runtime>
class RelaxedScope {
 public:
  RelaxedScope() = default;
  RelaxedScope(const RelaxedScope&) = delete;
  RelaxedScope& operator=(const RelaxedScope&) = delete;
  ~RelaxedScope() {
    if (entered_) report<Runtime>(with_retry([this] { return Runtime::exchange_capture_mode(mode_); }));
  }

  Status enter() noexcept {
    STREAMGUARD_TRY(Runtime::exchange_capture_mode(mode_));
    entered_ = true;
    return {};
  }

 private:
  CaptureMode mode_ = CaptureMode::relaxed;
  bool entered_ = false;
};

// In the following functions, `work` returns a Status or a Result.

template <class Runtime, class Work>
auto on_device(DeviceId device, const Work& work) -> decltype(work()) {
  DeviceScope<Runtime> scope;
  STREAMGUARD_TRY(scope.enter(device));
  return work();
}

/// Runs `work` in relaxed mode. The device must be current. See Note [Relaxed mode].
template <class Runtime, class Work>
auto relaxed(const Work& work) -> decltype(work()) {
  RelaxedScope<Runtime> scope;
  STREAMGUARD_TRY(scope.enter());
  return work();
}

template <class Runtime, class Work>
auto relaxed_on(DeviceId device, const Work& work) -> decltype(work()) {
  return on_device<Runtime>(device, [&] { return relaxed<Runtime>(work); });
}

/// Does what `relaxed_on` does, for cleaning up: `work` runs even if the thread cannot be prepared, and may
/// run users' destructors.
template <class Runtime>
STREAMGUARD_NOINLINE Status clean_up_on(DeviceId device, Status (*call)(const void*),
                                        const void* work) noexcept {
  DeviceSwitch<Runtime> selected;
  Status status = with_retry([&] { return selected.enter(device); });
  {
    RelaxedScope<Runtime> scope;
    keep_first(status, with_retry([&] { return scope.enter(); }));
    keep_first(status, without_throwing([&] { return call(work); }));
  }
  keep_first(status, selected.leave_checked());
  return status;
}

template <class Runtime, class Work>
Status clean_up_on(DeviceId device, const Work& work) noexcept {
  return clean_up_on<Runtime>(
      device, [](const void* erased) -> Status { return (*static_cast<const Work*>(erased))(); }, &work);
}

/// Checks a device id without selecting the device.
template <class Runtime>
Status require_device(DeviceId device) noexcept {
  int count = 0;
  STREAMGUARD_TRY(Runtime::device_count(count));
  if (device.value() >= 0 && device.value() < count) return {};
  return error(Errc::no_such_device, "there is no device %d; this machine has %d", device.value(), count);
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
