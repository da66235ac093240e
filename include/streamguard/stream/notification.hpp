#pragma once

#include <chrono>
#include <utility>

#include "streamguard/stream/detail/event_state.hpp"
#include "streamguard/stream/release_queue.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// An Event without a raw handle, whose objects are recycled through a ReleaseQueue. A notification tells
/// other streams, or the host, that a stream has reached a point, and stays valid when that stream is
/// destroyed or begins to capture. The const members are thread-safe with each other, and a notification that
/// was never activated counts as reached.
template <class Runtime>
class Notification {
 public:
  /// Creates a notification for the streams of the queue's device. Nothing is created in the runtime until
  /// the notification is activated.
  static Result<Notification> create(const ReleaseQueue<Runtime>& queue) noexcept {
    if (!queue) return detail::closed("ReleaseQueue");
    return Notification{detail::Access::state(queue)};
  }

  /// Leaves the source of the move closed.
  Notification(Notification&&) noexcept = default;
  /// Leaves `other` closed.
  Notification& operator=(Notification&& other) noexcept {
    Notification taken{std::move(other)};
    std::swap(queue_, taken.queue_);
    state_.swap(taken.state_);
    return *this;
  }
  /// Waits only if this notification is the last holder of its queue, and then only for what the queue holds.
  ~Notification() = default;

  /// Marks the work queued so far on a stream of the queue's device. Inside a capture, only streams can wait,
  /// and only until that capture ends. There `wait_on_host` fails with `stream_capturing`, and so does the
  /// `wait_on` of a capturing stream for a point outside its capture.
  Status activate(BorrowedStream<Runtime> stream) noexcept {
    return state_.record(detail::ref(stream),
                         queue_ ? queue_->recordings : detail::RecordingFinder<Runtime>{});
  }

  /// Later work on `consumer`, of any device, follows the marked work. The host does not wait.
  Status wait_on(BorrowedStream<Runtime> consumer) const noexcept {
    return state_.precede(detail::ref(consumer));
  }

  /// Blocks until the marked work is done. Harms no capture. It polls as Event::sync does.
  Status wait_on_host() const noexcept { return state_.sync({}); }
  /// Does what `wait_on_host` does, but fails with `timed_out` once `timeout` has passed.
  template <class Rep, class Period>
  Status wait_on_host_for(std::chrono::duration<Rep, Period> timeout) const noexcept {
    return state_.sync(detail::Deadline{timeout});
  }

  /// Returns whether the marked work is done. Never waits, and harms no capture.
  Result<bool> query() const noexcept { return state_.query(); }

  /// Closes the notification without ever waiting. What the queue holds is leaked.
  void abandon() noexcept {
    detail::report_unless_forked<Runtime>(state_.close());
    detail::abandon_share(std::move(queue_));
  }

 private:
  explicit Notification(detail::SharedQueue<Runtime> queue) noexcept
      : queue_(std::move(queue)), state_(queue_->tracker) {}

  detail::SharedQueue<Runtime> queue_;
  detail::EventState<Runtime> state_;
};

STREAMGUARD_END_NAMESPACE
