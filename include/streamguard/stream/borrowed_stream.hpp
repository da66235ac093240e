#pragma once

#include <chrono>
#include <type_traits>
#include <utility>

#include "streamguard/core/detail/access.hpp"
#include "streamguard/core/detail/deadline.hpp"
#include "streamguard/core/result.hpp"
#include "streamguard/stream/detail/transfers.hpp"
#include "streamguard/stream/detail/unique_handle.hpp"

STREAMGUARD_BEGIN_NAMESPACE

template <class Runtime>
class Event;
template <class Runtime>
class BorrowedStream;

namespace detail {
template <class Runtime>
Status sync_until(BorrowedStream<Runtime> stream, Deadline deadline) noexcept;
}

/// A stream that somebody else owns, and its device. The view never destroys the stream and waits only in
/// `sync`. A view comes from an owner's `borrow()` or from a StreamValidator. Every member is thread-safe.
template <class Runtime>
class BorrowedStream {
 public:
  /// The runtime's handle of a stream.
  using Native = typename Runtime::Stream;

  /// The null stream of a device. The library selects that device at each use; a raw call with `get()` means
  /// the current device.
  static BorrowedStream null(DeviceId device) noexcept {
    return special(detail::SpecialStream::null, device);
  }
  /// The null stream under its other name. On HIP its handle is the null one. HIP's calls cannot name it in a
  /// file that is built for the per-thread default stream. There this function does not compile, and a
  /// validator refuses the handle with `unsupported`.
  static BorrowedStream legacy(DeviceId device) noexcept {
    static_assert(Runtime::names_legacy_stream,
                  "streamguard: a source file that is built for HIP's per-thread default stream cannot name "
                  "the legacy stream");
    return special(detail::SpecialStream::legacy, device);
  }
  /// The stream of whichever thread uses the view.
  ///
  /// In a source file that is built with `-fgpu-default-stream=per-thread` or nvcc's
  /// `--default-stream per-thread`, the null handle means this stream too, and so do `null` and a validated
  /// null handle. Such a file gets the library's types in a namespace of their own, so that the linker cannot
  /// mix the two meanings. Pass a raw handle and its device between the two kinds of file, and validate them
  /// on the other side.
  static BorrowedStream per_thread(DeviceId device) noexcept {
    return special(detail::SpecialStream::per_thread, device);
  }

  /// The handle, for raw calls.
  [[nodiscard]] Native get() const noexcept { return state_.handle; }
  /// The stream's device. Makes no runtime call.
  [[nodiscard]] DeviceId device() const noexcept { return state_.device; }

  /// Blocks until the queued work is done. The call is refused while the stream captures; other captures are
  /// unharmed.
  Status sync() const noexcept {
    detail::StreamGate::Use use;
    bool done = false;
    STREAMGUARD_TRY(use.enter_to_wait(state_, {}, done));
    if (done) return {};
    detail::StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(state_, detail::CallRules{"wait for"}.outside_capture()));
    return detail::relaxed<Runtime>([&] { return Runtime::sync_stream(get()); });
  }

  /// Blocks until the stream is idle, or fails with `timed_out` once `timeout` has passed. The work goes on,
  /// and the stream stays usable. If other threads keep the stream busy, wait for a Notification instead.
  template <class Rep, class Period>
  Status sync_for(std::chrono::duration<Rep, Period> timeout) const noexcept {
    return detail::sync_until(*this, detail::Deadline{timeout});
  }

  /// Returns whether the queued work is done. The call is refused while the stream captures.
  Result<bool> query() const noexcept {
    detail::StreamGate::Use use;
    bool done = false;
    Status entered = use.enter_to_wait(state_, detail::Deadline{detail::Clock::duration{}}, done);
    if (done || entered.code() == Errc::timed_out) return done;
    if (!entered.ok()) return entered;
    detail::StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(state_, detail::CallRules{"query"}.outside_capture()));
    STREAMGUARD_TRY(detail::relaxed<Runtime>([&] { return Runtime::query_stream(get(), done); }));
    return done;
  }

  /// Returns whether the stream captures. The result is true also for a capture that has failed and not yet
  /// ended. It is false for another thread's cache, since no call of this thread becomes part of its graph.
  Result<bool> is_capturing() const noexcept {
    detail::CaptureState state{};
    detail::StreamGate::Use use;
    STREAMGUARD_TRY(state_.require_open());
    if (!use.try_enter(state_)) return false;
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

  /// Later work on this stream waits for the event's latest record. The host does not wait. An event from
  /// outside a capture is refused while this stream captures.
  Status wait(const Event<Runtime>& event) const noexcept {
    return detail::Access::state(event).precede(state_);
  }

  /// Queues a copy between any two kinds of memory, of any devices. With pageable host memory the runtime may
  /// block; MemoryPool::upload does not. The copy can be recorded.
  Status copy(void* to, const void* from, std::size_t bytes) const noexcept {
    detail::StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(state_, {"queue a copy on", detail::OnPending::return_any}));
    return detail::copy_on(state_, entry.capturing(), to, from, bytes);
  }

  /// Queues a fill of `count` elements of the pattern's type, which is `std::uint8_t`, `std::uint16_t` or
  /// `std::uint32_t`. The fill can be recorded.
  template <class Pattern>
  Status fill(void* to, Pattern pattern, std::size_t count) const noexcept {
    const detail::Memset work = detail::fill_of(to, pattern, count);
    detail::StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(state_, {"queue a fill on", detail::OnPending::return_any}));
    STREAMGUARD_TRY(detail::validate_fill<Runtime>(work));
    return count == 0 ? Status{} : Runtime::fill_async(work, get());
  }

  /// Calls `callback()` once, on a thread of the runtime, when the stream reaches this point. The callback
  /// must not throw or call the runtime. The call is refused while the stream captures.
  template <class Callback>
  Status add_callback(Callback&& callback) const {
    using Stored = std::decay_t<Callback>;
    static_assert(std::is_invocable_v<Stored&>, "streamguard: a host callback takes no arguments");
    detail::StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(state_, detail::CallRules{"add a callback to"}.outside_capture()));
    return detail::relaxed<Runtime>([&] {
      auto* stored = new Stored(std::forward<Callback>(callback));
      Status status = Runtime::template add_callback<call_once<Stored>>(get(), stored);
      if (!status.ok()) delete stored;
      return status;
    });
  }

  /// Whether both views name one stream of one device.
  friend bool operator==(BorrowedStream a, BorrowedStream b) noexcept {
    return a.get() == b.get() && a.device() == b.device();
  }
  friend bool operator!=(BorrowedStream a, BorrowedStream b) noexcept { return !(a == b); }

 private:
  friend detail::Access;

  explicit BorrowedStream(detail::StreamRef<Runtime> state) noexcept : state_(state) {}

  static BorrowedStream special(detail::SpecialStream handle, DeviceId device) noexcept {
    return BorrowedStream{{Runtime::canonical(detail::stream_of<Native>(handle)), device}};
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

template <class Runtime>
Status name_if_late(Status status, StreamRef<Runtime> stream) noexcept {
  if (status.code() != Errc::timed_out) return status;
  return annotate(status, "stream %p on device %d", stream.address(), stream.device.value());
}

/// Each query of HIP's null stream queues a packet behind the blocking streams. Polling the null stream would
/// fill its queue if a blocking stream hangs, and would then block. So this function polls one event instead.
template <class Runtime>
Status poll_behind(StreamRef<Runtime> stream, Deadline deadline) noexcept {
  StreamEntry<Runtime> entry;
  STREAMGUARD_TRY(entry.enter(stream, CallRules{"wait for"}.outside_capture()));
  EventHandle<Runtime> end;
  STREAMGUARD_TRY(end.create(Runtime::create_event));
  STREAMGUARD_TRY(Runtime::record_event(end.get(), stream.handle));
  return relaxed<Runtime>([&] {
    return deadline.poll("its work", [&](bool& done) { return Runtime::poll_event(end.get(), done); });
  });
}

/// Every poll asks about capture again, since another thread may begin a capture during a long wait.
template <class Runtime>
Status sync_until(BorrowedStream<Runtime> stream, Deadline deadline) noexcept {
  if (deadline.endless()) return stream.sync();
  const auto look = [&](bool& done) {
    const Result<bool> idle = stream.query();
    done = idle.has_value() && *idle;
    if (done || !idle.has_value() || !ref(stream).null() || deadline.passed()) return idle.error();
    done = true;
    return poll_behind(ref(stream), deadline);
  };
  return name_if_late(deadline.poll("its work", look), ref(stream));
}

/// Returns the view that an owner lends once it owns nothing. The null stream is a real stream, so it cannot
/// stand for a closed owner.
template <class Runtime>
BorrowedStream<Runtime> closed_view(DeviceId device) noexcept {
  return view<Runtime>({stream_of<typename Runtime::Stream>(SpecialStream::closed), device});
}

}  // namespace detail

STREAMGUARD_END_NAMESPACE
