#pragma once

#include <type_traits>
#include <utility>

#include "streamguard/core/access.hpp"
#include "streamguard/core/result.hpp"
#include "streamguard/stream/stream_ref.hpp"

STREAMGUARD_BEGIN_NAMESPACE

template <class Runtime>
class Event;

/// A stream that somebody else owns, and its device. It never destroys the stream and waits only in `sync`.
/// It comes from an owner's `borrow()` or from a StreamValidator. Every member is thread-safe.
template <class Runtime>
class BorrowedStream {
 public:
  using Native = typename Runtime::Stream;

  /// The special streams of a device. The library selects that device at each use; a raw call with `get()`
  /// means the current one.
  static BorrowedStream null(DeviceId device) noexcept { return special(detail::Handle::null, device); }
  static BorrowedStream legacy(DeviceId device) noexcept { return special(detail::Handle::legacy, device); }
  static BorrowedStream per_thread(DeviceId device) noexcept {
    return special(detail::Handle::per_thread, device);
  }

  [[nodiscard]] Native get() const noexcept { return state_.handle; }
  [[nodiscard]] DeviceId device() const noexcept { return state_.device; }

  /// The same stream, marked as one that may be in a capture. See EventPool::wait.
  [[nodiscard]] BorrowedStream capturable() const noexcept { return BorrowedStream{{get(), device(), true}}; }

  /// Blocks until the queued work is done. Refused while the stream captures; other captures are unharmed.
  Status sync() const noexcept {
    return outside_capture("wait for", [&] { return Runtime::sync_stream(get()); });
  }

  /// Whether the queued work is done. Refused while the stream captures.
  Result<bool> query() const noexcept {
    bool done = false;
    STREAMGUARD_TRY(outside_capture("query", [&] { return Runtime::query_stream(get(), done); }));
    return done;
  }

  /// True also for a capture that has failed and not yet ended.
  Result<bool> is_capturing() const noexcept {
    detail::CaptureState state{};
    STREAMGUARD_TRY(state_.require_open());
    STREAMGUARD_TRY(state_.capture_state(state));
    return state == detail::CaptureState::active || state == detail::CaptureState::invalidated;
  }

  /// The level that the runtime gave the stream, after clamping.
  Result<Priority> priority() const noexcept {
    int level = 0;
    STREAMGUARD_TRY(state_.require_open());
    STREAMGUARD_TRY(
        detail::on_device<Runtime>(device(), [&] { return Runtime::stream_priority(get(), level); }));
    return static_cast<Priority>(level);
  }

  /// Later work on this stream waits for the event's latest record. The host does not. An event from
  /// outside a capture is refused while this stream or the event's captures.
  Status wait(const Event<Runtime>& event) const noexcept { return event.precede(state_); }

  /// Calls `callback()` once, on a thread of the runtime, when the stream gets there. The callback must not
  /// throw or call the runtime. Refused while the stream captures.
  template <class Callback>
  Status add_callback(Callback&& callback) const {
    using Stored = std::decay_t<Callback>;
    static_assert(std::is_invocable_v<Stored&>, "streamguard: a host callback takes no arguments");
    return outside_capture("add a callback to", [&] {
      auto* stored = new Stored(std::forward<Callback>(callback));
      Status status = Runtime::template add_callback<call_once<Stored>>(get(), stored);
      if (!status.ok()) delete stored;
      return status;
    });
  }

  friend bool operator==(BorrowedStream a, BorrowedStream b) noexcept {
    return a.get() == b.get() && a.device() == b.device();
  }
  friend bool operator!=(BorrowedStream a, BorrowedStream b) noexcept { return !(a == b); }

 private:
  friend detail::Access;

  explicit BorrowedStream(detail::StreamRef<Runtime> state) noexcept : state_(state) {}

  static BorrowedStream special(detail::Handle handle, DeviceId device) noexcept {
    return BorrowedStream{{Runtime::canonical(detail::stream_of<Native>(handle)), device, true}};
  }

  template <class Call>
  Status outside_capture(const char* action, const Call& call) const {
    STREAMGUARD_TRY(state_.require_open());
    return detail::on_device<Runtime>(device(), [&] {
      detail::CaptureState state{};
      STREAMGUARD_TRY(Runtime::capture_state(get(), state));
      return state == detail::CaptureState::none ? detail::relaxed<Runtime>(call)
                                                 : state_.refuse(state, action);
    });
  }

  template <class Stored>
  static void call_once(void* data) noexcept {
    auto* stored = static_cast<Stored*>(data);
    (*stored)();
    delete stored;
  }

  detail::StreamRef<Runtime> state_;
};

namespace detail {

template <class Runtime>
BorrowedStream<Runtime> view(StreamRef<Runtime> stream) noexcept {
  return Access::make<BorrowedStream<Runtime>>(stream);
}

template <class Runtime>
StreamRef<Runtime> ref(BorrowedStream<Runtime> stream) noexcept {
  return Access::state(stream);
}

/// What an owner lends once it owns nothing. The null stream is a real stream, so it cannot mean that.
template <class Runtime>
BorrowedStream<Runtime> closed_view(DeviceId device) noexcept {
  return view<Runtime>({stream_of<typename Runtime::Stream>(Handle::closed), device, false});
}

}  // namespace detail

STREAMGUARD_END_NAMESPACE
