#pragma once

#include <atomic>
#include <optional>
#include <utility>

#include "streamguard/stream/detail/ordering.hpp"
#include "streamguard/stream/detail/tracker.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// An Event or a Notification: a Mark, or a point in a capture while the latest record was made in a capture.
/// The const members are thread-safe with each other, and with launches of graphs that hold the mark.
template <class Runtime>
class EventState {
 public:
  using Ref = StreamRef<Runtime>;

  /// An Event has a mark of its own.
  EventState(DeviceId device, SharedMark<Runtime> mark) noexcept : device_(device), mark_(std::move(mark)) {}
  /// A Notification takes a mark from the tracker at its first record. The tracker must outlive this object.
  explicit EventState(Tracker<Runtime>& tracker) noexcept : device_(tracker.device()), tracker_(&tracker) {}

  EventState(EventState&& other) noexcept : device_(other.device_) { swap(other); }
  EventState& operator=(EventState&&) = delete;
  ~EventState() { report_unless_forked<Runtime>(close()); }

  void swap(EventState& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(process_, other.process_);
    std::swap(tracker_, other.tracker_);
    std::swap(mark_, other.mark_);
    std::swap(captured_, other.captured_);
    phase_ = other.phase_.exchange(phase_);
  }

  [[nodiscard]] bool is_open() const noexcept { return mark_ || tracker_; }
  [[nodiscard]] DeviceId device() const noexcept { return device_; }
  /// Returns the mark, or null if the state is closed or a Notification has not taken a mark yet.
  [[nodiscard]] Mark<Runtime>* mark() const noexcept { return mark_.get(); }

  /// Marks an event from a pool as stale, since its latest record is that of another user.
  void make_stale() noexcept {
    phase_.store(Phase::stale, std::memory_order_relaxed);
    mark_->forget_raw_users();
  }

  Status record(Ref stream, const RecordingFinder<Runtime>& finder) noexcept {
    if (!is_open()) return closed();
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(stream, device_, tracker_ ? "the notification" : "the event", {"mark"}));
    if (entry.capturing()) {
      STREAMGUARD_TRY(CaptureMark<Runtime>::place(stream, finder, captured_));
      phase_.store(Phase::captured, std::memory_order_relaxed);
      return {};
    }
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(stream.identify(identity));
    if (!mark_) STREAMGUARD_TRY(without_throwing([&] { return tracker_->take_mark(mark_); }));
    phase_.store(Phase::marked, std::memory_order_relaxed);
    const auto place = [&] { return mark_->place(stream, identity); };
    Status status = place();
    if (!status.ok()) place_again_or_wait<Runtime>(stream.handle, place);
    return status;
  }

  Status precede(Ref waiter) const noexcept {
    STREAMGUARD_TRY(require_usable());
    StreamEntry<Runtime> entry;
    if (phase_ == Phase::captured) {
      STREAMGUARD_TRY(captured_->require_open());
      STREAMGUARD_TRY(entry.enter(waiter, {"queue a wait on", OnPending::return_erasable}));
      return captured_->precede(waiter);
    }
    if (!mark_) return waiter.require_open();
    STREAMGUARD_TRY(entry.enter(waiter, CallRules{wait_for_outside_work}.outside_capture()));
    return mark_->precede(waiter);
  }

  Result<bool> query() const noexcept {
    STREAMGUARD_TRY(require_visible_to_host());
    bool done = true;
    if (mark_) STREAMGUARD_TRY(relaxed_on<Runtime>(device_, [&] { return mark_->poll(done); }));
    return done;
  }

  Status sync(Deadline deadline) const noexcept {
    STREAMGUARD_TRY(require_visible_to_host());
    return mark_ ? mark_->wait_on_host(deadline) : Status{};
  }

  /// Returns what a graph on `graph_device` keeps in order to record an Event, or to wait for it.
  Result<OutsideEvent<Runtime>> give_to_graph(bool records, DeviceId graph_device) const noexcept {
    STREAMGUARD_TRY(require_usable());
    if (records && graph_device != device_) {
      return error(Errc::wrong_device, "the event is on device %d, but the graph is on device %d",
                   device_.value(), graph_device.value());
    }
    if (!records && phase_ == Phase::captured) {
      return Status{Errc::invalid_state,
                    "the event was last recorded inside a capture, so a graph cannot wait for it"};
    }
    phase_ = Phase::marked;
    return OutsideEvent<Runtime>{mark_->event(), mark_, records};
  }

  /// Closes the state, and never waits.
  Status close() noexcept {
    Tracker<Runtime>* const tracker = std::exchange(tracker_, nullptr);
    SharedMark<Runtime> mark = std::move(mark_);
    if (!mark) return {};
    if (process_.forked()) {
      leak(std::move(mark));
      return forked("Event");
    }
    if (!tracker) return mark->close_event();
    tracker->recycle(mark);
    return {};
  }

 private:
  enum class Phase : unsigned char {
    marked,    ///< The mark stands for the event, and counts as reached until it is placed.
    stale,     ///< The event has just been taken from a pool.
    captured,  ///< `captured_` stands for the event.
  };

  static Status closed() noexcept { return detail::closed("Event or Notification"); }

  Status require_usable() const noexcept {
    if (!is_open()) return closed();
    if (phase_ != Phase::stale) return {};
    return {Errc::invalid_state, "an event from a pool must be recorded with record() before it is used"};
  }

  Status require_visible_to_host() const noexcept {
    STREAMGUARD_TRY(require_usable());
    if (phase_ != Phase::captured) return {};
    return {Errc::stream_capturing, "the host cannot wait for a point inside a capture"};
  }

  DeviceId device_;
  Process process_ = Process::of_runtime();
  Tracker<Runtime>* tracker_ = nullptr;
  SharedMark<Runtime> mark_;
  std::optional<CaptureMark<Runtime>> captured_;
  mutable std::atomic<Phase> phase_{Phase::marked};  ///< A graph takes its event by const reference.
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
