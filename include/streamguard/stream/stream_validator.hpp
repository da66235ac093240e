#pragma once

#include "streamguard/stream/borrowed_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Turns a foreign handle into a BorrowedStream of one device, or says why not. A validation makes one
/// runtime call; it never waits, selects no device and leaves an open capture intact.
///
/// HIP recognises a dead or invented handle unless a new stream has taken its address. On CUDA any call with
/// such a handle crashes, including the validator's call.
template <class Runtime>
class StreamValidator {
 public:
  /// The runtime's handle of a stream.
  using Native = typename Runtime::Stream;

  /// Makes no runtime call, so a device that does not exist is found by `validate`.
  explicit StreamValidator(DeviceId device) noexcept : device_(device) {}

  /// The device that streams must be on.
  [[nodiscard]] DeviceId device() const noexcept { return device_; }

  /// Fails with `wrong_device` or `invalid_stream`. The null, legacy and per-thread handles have no device of
  /// their own, and are bound to the validator's device.
  STREAMGUARD_INLINE Result<BorrowedStream<Runtime>> validate(Native raw) const noexcept {
    const detail::StreamRef<Runtime> stream{Runtime::canonical(raw), device_};
    if (stream.special()) {
      if (!Runtime::names_legacy_stream && detail::handle_of(raw) == detail::SpecialStream::legacy) {
        return Status{
            Errc::unsupported,
            "a source file that is built for HIP's per-thread default stream cannot name the legacy stream"};
      }
      STREAMGUARD_TRY(detail::require_device<Runtime>(device_));
    } else {
      int actual = -1;
      STREAMGUARD_TRY(ask(raw, actual));
      if (actual != device_.value()) return mismatch(raw, actual, device_);
    }
    return detail::view(stream);
  }

  /// A literal 0 is more often a mistake than the null stream. Write `nullptr`.
  void validate(int) const = delete;

  /// Returns the device that a raw call with this handle would use: for a special handle, that is the current
  /// device.
  static Result<DeviceId> device_of(Native raw) noexcept {
    int device = -1;
    const bool special = detail::handle_of(raw) <= detail::SpecialStream::per_thread;
    STREAMGUARD_TRY(special ? Runtime::current_device(device) : ask(raw, device));
    return DeviceId{device};
  }

 private:
  STREAMGUARD_INLINE static Status ask(Native raw, int& device) noexcept {
    if (detail::handle_of(raw) == detail::SpecialStream::closed) {
      return {Errc::invalid_stream, "the handle comes from an owner that is closed or moved from"};
    }
    Status status = Runtime::stream_device(raw, device);
    if (status.code() != Errc::invalid_stream) return status;
    return detail::annotate(status, "%p is not a live stream", static_cast<const void*>(raw));
  }

  STREAMGUARD_COLD static Status mismatch(const void* raw, int actual, DeviceId expected) noexcept {
    STREAMGUARD_TRY(detail::require_device<Runtime>(expected));
    return detail::error(Errc::wrong_device, "stream %p is on device %d, not on device %d", raw, actual,
                         expected.value());
  }

  DeviceId device_;
};

STREAMGUARD_END_NAMESPACE
