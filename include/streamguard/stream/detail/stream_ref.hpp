#pragma once

#include <cstdint>

#include "streamguard/stream/detail/thread_state.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Handles with a fixed meaning. The first three are the same in HIP and CUDA.
enum class SpecialStream : std::uintptr_t { null = 0, legacy = 1, per_thread = 2, closed = UINTPTR_MAX };

template <class Stream>
SpecialStream handle_of(Stream stream) noexcept {
  return static_cast<SpecialStream>(reinterpret_cast<std::uintptr_t>(stream));
}

template <class Stream>
Stream stream_of(SpecialStream handle) noexcept {
  return reinterpret_cast<Stream>(static_cast<std::uintptr_t>(handle));
}

/// The identity of an OwnedStream, which saves asking the runtime. The value is `owned` if the identity is
/// not known or does not fit, and `recorded` in the view that a recording gives to its body. It is `shared`
/// for a framework's stream on which other threads make raw calls.
enum class KnownIdentity : std::uint32_t {
  unknown = 0,
  shared = UINT32_MAX - 2,
  owned = UINT32_MAX - 1,
  recorded = UINT32_MAX
};

constexpr KnownIdentity as_known(std::uint64_t identity) noexcept {
  return identity > 0 && identity < static_cast<std::uint32_t>(KnownIdentity::shared)
             ? static_cast<KnownIdentity>(identity)
             : KnownIdentity::owned;
}

/// A BorrowedStream as the library sees it.
template <class Runtime>
struct StreamRef {
  typename Runtime::Stream handle;
  DeviceId device;
  KnownIdentity known_identity{};

  [[nodiscard]] bool closed() const noexcept { return handle_of(handle) == SpecialStream::closed; }

  /// A special handle means a different stream on each device.
  [[nodiscard]] bool special() const noexcept { return handle_of(handle) <= SpecialStream::per_thread; }

  /// Returns whether this is the null stream, under either name.
  [[nodiscard]] bool null() const noexcept { return handle_of(handle) <= SpecialStream::legacy; }

  /// Returns whether calls through this view are meant for a recording, on whichever thread.
  [[nodiscard]] bool is_recorded() const noexcept { return known_identity == KnownIdentity::recorded; }

  /// Returns whether this view has come from an OwnedStream.
  [[nodiscard]] bool is_owned() const noexcept {
    return known_identity != KnownIdentity::unknown && !is_recorded() && !is_shared();
  }

  /// Returns whether a recording of this stream could swallow another thread's call.
  [[nodiscard]] bool is_shared() const noexcept { return known_identity == KnownIdentity::shared; }

  [[nodiscard]] const void* address() const noexcept { return handle; }

  Status require_open() const noexcept { return closed() ? detail::closed("stream's owner") : Status{}; }

  /// Fails unless the stream is open and on the device `expected`. `user` names what needs the stream on that
  /// device, as in "the graph".
  STREAMGUARD_INLINE Status require_on(DeviceId expected, const char* user) const noexcept {
    return !closed() && device == expected ? Status{} : refuse_device(*this, expected, user);
  }

  STREAMGUARD_COLD static Status refuse_device(StreamRef stream, DeviceId expected,
                                               const char* user) noexcept {
    STREAMGUARD_TRY(stream.require_open());
    return error(Errc::wrong_device, "stream %p is on device %d, but %s is on device %d", stream.address(),
                 stream.device.value(), user, expected.value());
  }

  /// Makes a call that needs a current device only to resolve a special handle.
  template <class Call>
  Status use(const Call& call) const noexcept {
    return special() ? on_device<Runtime>(device, call) : call();
  }

  Status capture_state(CaptureState& state) const noexcept {
    return use([&] { return Runtime::capture_state(handle, state); });
  }

  /// Gives the identity of the stream, which is not capturing. See `stream_identity` in the contract.
  STREAMGUARD_INLINE Status identify(std::uint64_t& identity) const noexcept {
    identity = static_cast<std::uint32_t>(known_identity);
    if (identity != 0 && known_identity < KnownIdentity::shared) return {};
    if (!special()) return Runtime::stream_identity(handle, identity);
    return identify_on(device, handle, identity);
  }

  /// This function is static, so that the view can stay in registers on the usual path.
  STREAMGUARD_NOINLINE static Status identify_on(DeviceId device, typename Runtime::Stream handle,
                                                 std::uint64_t& identity) noexcept {
    return on_device<Runtime>(device, [&] { return Runtime::stream_identity(handle, identity); });
  }

  /// Returns the error for `action`, as in "wait for", which is impossible in `state`.
  STREAMGUARD_COLD Status refuse(CaptureState state, const char* action) const noexcept {
    if (state == CaptureState::invalidated) {
      return error(Errc::capture_invalidated, "cannot %s stream %p on device %d: its capture has failed",
                   action, address(), device.value());
    }
    return error(Errc::stream_capturing, "cannot %s stream %p on device %d while %s", action, address(),
                 device.value(),
                 state == CaptureState::blocked ? "a blocking stream captures" : "it captures");
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
