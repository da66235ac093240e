#pragma once

#include <chrono>
#include <utility>

#include "streamguard/stream/borrowed_stream.hpp"
#include "streamguard/stream/detail/event_state.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// A point in a stream's work, without timing. The event stays valid when that stream is destroyed or begins
/// to capture. The const members are thread-safe with each other.
template <class Runtime>
class Event : detail::OwnerOfViews {
 public:
  /// Creates an event that was never recorded, which counts as reached. The call is safe under capture.
  static Result<Event> create(DeviceId device) noexcept {
    detail::SharedMark<Runtime> mark;
    STREAMGUARD_TRY(detail::without_throwing([&] {
      mark = detail::SharedMark<Runtime>::make(device);
      return detail::on_device<Runtime>(device, [&] { return mark->create_with_event(); });
    }));
    return Event{{device, std::move(mark)}};
  }

  /// Leaves the source of the move closed.
  Event(Event&&) noexcept = default;
  /// Closes this event first, and leaves `other` closed.
  Event& operator=(Event&& other) noexcept {
    Event taken{std::move(other)};
    state_.swap(taken.state_);
    return *this;
  }
  /// Does what `close` does, and reports the error.
  ~Event() = default;

  /// Returns false once the event is closed or moved from.
  explicit operator bool() const noexcept { return state_.is_open(); }
  /// Returns the handle for raw calls, or null once the event is closed. On HIP a raw call reads the stream
  /// that the event was last recorded on, and a stream's wait for the event costs more from now on.
  ///
  /// On HIP that stream must therefore be alive and not capturing in a raw call, and in your own launch of a
  /// graph that waits for the event. Closing the event now counts as a raw call too: the stream may be gone,
  /// but no thread may be destroying it just then. The further cost of a wait is the launch of a graph with
  /// one node, which the event keeps. A graph that records the event before its last node causes the same
  /// cost.
  [[nodiscard]] typename Runtime::Event get() const& noexcept {
    detail::Mark<Runtime>* const mark = state_.mark();
    return mark ? mark->expose_event() : nullptr;
  }
  void get() const&& = delete;
  /// The device on whose streams the event can be recorded.
  [[nodiscard]] DeviceId device() const noexcept { return state_.device(); }

  /// Marks the work queued so far on a stream of the event's device. Inside a capture, a later wait covers
  /// all that the stream has captured by then, and only streams can wait.
  Status record(BorrowedStream<Runtime> stream) noexcept {
    return state_.record(detail::ref(stream), detail::RecordingFinder<Runtime>{});
  }

  /// Blocks until the marked work is done. Harms no capture. On HIP the host spins for a millisecond and then
  /// sleeps between polls, so the call may return up to a millisecond late.
  Status sync() const noexcept { return state_.sync({}); }
  /// Does what `sync` does, but fails with `timed_out` once `timeout` has passed.
  template <class Rep, class Period>
  Status sync_for(std::chrono::duration<Rep, Period> timeout) const noexcept {
    return state_.sync(detail::Deadline{timeout});
  }

  /// Returns whether the marked work is done. Never waits, and harms no capture.
  Result<bool> query() const noexcept { return state_.query(); }

  /// Closes the event without waiting for it. On HIP, destroying an event uses the stream of its last record,
  /// which another thread may be destroying. So up to 256 closed events are kept, and each is destroyed on
  /// the stream of a later event's first record. Only the oldest of a full list, and those that are left when
  /// a plugin is unloaded, are destroyed where they are.
  Status close() noexcept { return state_.close(); }

 private:
  friend detail::Access;

  explicit Event(detail::EventState<Runtime> state) noexcept : state_(std::move(state)) {}

  detail::EventState<Runtime> state_;
};

STREAMGUARD_END_NAMESPACE
