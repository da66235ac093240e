#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>

#include "streamguard/core/detail/counted.hpp"
#include "streamguard/core/detail/deadline.hpp"
#include "streamguard/stream/detail/lasting_event.hpp"
#include "streamguard/stream/detail/side_streams.hpp"
#include "streamguard/stream/detail/stream_counter.hpp"
#include "streamguard/stream/detail/stream_entry.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Knowing when work is done]
// A user's stream may be destroyed, or begin to capture, at any time after a call of ours has returned. So
// the end of work is marked at once, and the stream is never used again. On CUDA a mark is an event.
//
// A HIP event keeps a bare pointer to its stream, which every way of waiting for it reads. To ask first
// whether the event is done does not help, since another thread can destroy the stream in between. So on HIP
// the stream raises a count in pinned memory. The host reads that count, and other streams wait for its
// value.
//
// An Event has a runtime event on HIP too, for raw calls. Once its handle has been handed out, a raw call may
// have recorded the event, and the count no longer stands for the event. A stream then waits through
// Runtime::Waiter.
//
// A private stream that waits for the event would not solve the problem, since that stream holds up every
// stream on its hardware queue.

/// A point in a stream's work. A mark is thread-safe, except that a mark without an event must not be polled
/// while it is being placed.
template <class Runtime>
class Mark {
 public:
  using Event = typename Runtime::Event;

  explicit Mark(DeviceId device) noexcept : device_(device), counter_(device) {}

  /// Creates the event, unless the mark uses a count. The device must be current.
  Status create() noexcept { return counts() ? Status{} : create_with_event(); }
  Status create_with_event() noexcept {
    only_counts_ = false;
    return event_.create(Runtime::create_event);
  }

  /// The runtime's event, for the library's own nodes and calls.
  [[nodiscard]] Event event() const noexcept { return event_.get(); }
  /// Records only the event, for a caller that has the mark to itself and waits for the event in the same
  /// call.
  STREAMGUARD_INLINE Status record_event(StreamRef<Runtime> stream) noexcept { return event_.record(stream); }

  /// Notes that the event may be recorded without the library's knowledge.
  void hand_out() noexcept { handed_out_.store(true, std::memory_order_relaxed); }
  /// Returns the runtime's event for a user's raw calls.
  Event expose_event() noexcept {
    hand_out();
    event_.expose();
    return event_.get();
  }
  /// Forgets that the event was handed out. Call this function when the event goes to a new user, who records
  /// it first.
  void forget_raw_users() noexcept { handed_out_.store(false, std::memory_order_relaxed); }

  /// Keeps the streams on which a graph may record the event, since raw calls on the event need its stream.
  void keep_streams(SharedSideStreams<Runtime> streams) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    if (event_) std::swap(side_streams_, streams);
  }

  /// Closes the event now, although graphs may still hold the mark.
  Status close_event() noexcept {
    SharedSideStreams<Runtime> streams;  // The streams are released outside the lock.
    const std::lock_guard<std::mutex> lock{mutex_};
    std::swap(side_streams_, streams);
    return event_.close();
  }

  /// Takes what `place` needs, so that a failure can come before any work is queued. The device must be
  /// current.
  Status prepare([[maybe_unused]] std::uint64_t identity) noexcept {
    if constexpr (!Runtime::events_outlive_streams) {
      if (counts()) return counter_.prepare(identity);
    }
    return {};
  }

  /// Moves the mark behind the work queued so far. The stream is not capturing, and its device is current.
  STREAMGUARD_INLINE Status place(StreamRef<Runtime> stream, std::uint64_t identity) noexcept {
    if constexpr (!Runtime::events_outlive_streams) {
      if (only_counts_) {
        STREAMGUARD_TRY(counter_.raise(stream.handle, identity));
        note_placed(identity);
        return {};
      }
    }
    return place_with_event(stream, identity);
  }

  /// Marks with one identity are reached in the order of their times.
  [[nodiscard]] std::uint64_t identity() const noexcept { return identity_; }
  [[nodiscard]] Clock::time_point time() const noexcept { return time_; }

  /// Tells whether the mark is reached. The thread must be in relaxed mode.
  Status poll(bool& done) const noexcept {
    if constexpr (!Runtime::events_outlive_streams) {
      const bool placed = placed_.load(std::memory_order_acquire);
      if (!event_ || (!placed && !is_handed_out())) {
        STREAMGUARD_TRY(Runtime::require_progress());
        done = !placed || counter_.is_reached();
        return {};
      }
      // HIP answers with an error for an event that was never recorded, which would replace a pending error.
      if (!placed) report_pending_error<Runtime>("a wait for an event");
    }
    return Runtime::poll_event(event_.get(), done);
  }

  Status wait_on_host(Deadline deadline) const noexcept {
    return relaxed_on<Runtime>(device_, [&] {
      if (Runtime::events_outlive_streams && deadline.endless()) return Runtime::sync_event(event_.get());
      return deadline.poll("the marked work", [this](bool& done) { return poll(done); });
    });
  }

  /// Makes later work on `waiter` follow the mark. The waiter is not capturing, and its device is current.
  Status precede(StreamRef<Runtime> waiter) noexcept {
    if constexpr (Runtime::events_outlive_streams) {
      return Runtime::wait_event(waiter.handle, event_.get());
    } else {
      const std::lock_guard<std::mutex> lock{mutex_};
      if (!event_ || (counts() && !is_handed_out())) return counter_.precede(waiter);
      return relaxed<Runtime>([&] {
        bool done = false;
        STREAMGUARD_TRY(poll(done));
        return done ? Status{} : counter_.precede_by_event(waiter, event_.get());
      });
    }
  }

 private:
  static bool counts() noexcept {
    if constexpr (Runtime::events_outlive_streams) {
      return false;
    } else {
      return Runtime::streams_can_count();
    }
  }

  Status place_with_event(StreamRef<Runtime> stream, std::uint64_t identity) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    // The event is recorded first, so that the host finds it done once a stream has passed its wait for the
    // count.
    if (event_) STREAMGUARD_TRY(event_.record(stream));
    if constexpr (!Runtime::events_outlive_streams) {
      if (counts()) STREAMGUARD_TRY(counter_.raise(stream.handle, identity));
    }
    note_placed(identity);
    return {};
  }

  void note_placed(std::uint64_t identity) noexcept {
    identity_ = identity;
    time_ = Clock::now();
    placed_.store(true, std::memory_order_release);
  }

  [[nodiscard]] bool is_handed_out() const noexcept { return handed_out_.load(std::memory_order_relaxed); }

  const DeviceId device_;
  bool only_counts_ = true;  ///< Such a mark never had an event, and has one user while it is placed.
  std::atomic<bool> placed_{false};
  std::atomic<bool> handed_out_{false};
  std::uint64_t identity_ = 0;
  Clock::time_point time_{};
  StreamCounter<Runtime> counter_;
  std::mutex mutex_;
  /// The streams are declared before the event, so that they outlive it.
  SharedSideStreams<Runtime> side_streams_;
  LastingEvent<Runtime> event_;
};

template <class Runtime>
using SharedMark = Counted<Mark<Runtime>>;

/// Follows a failed attempt to mark work that has to be tracked whatever happens. If the runtime refuses
/// again, the only way left to know that the work is done is to wait for the stream.
template <class Runtime, class Place>
STREAMGUARD_COLD void place_again_or_wait(typename Runtime::Stream stream, const Place& place) noexcept {
  if (!place().ok()) static_cast<void>(relaxed<Runtime>([&] { return Runtime::sync_stream(stream); }));
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
