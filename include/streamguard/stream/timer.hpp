#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <utility>

#include "streamguard/stream/detail/ordering.hpp"
#include "streamguard/stream/detail/timer_state.hpp"
#include "streamguard/stream/release_queue.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Measures GPU time between two points of a device's work. In a recording or a command buffer, each launch
/// measures anew. The streams may be gone when the timer is read. Closing the timer never waits, and does not
/// affect the graphs that use it. The const members are thread-safe, but the time is only that of one start
/// and its stop if nobody starts the timer again before the time is read. So read it before the next launch,
/// or use one timer for each launch in flight.
template <class Runtime>
class Timer : public detail::Handle<detail::TimerState<Runtime>>, detail::MoveOnly {
  using Base = detail::Handle<detail::TimerState<Runtime>>;

 public:
  /// What `elapsed` gives. The resolution is about a microsecond.
  using Duration = std::chrono::duration<double, std::milli>;

  /// `queue` lets the timer find recordings that another plugin began. The timer does not keep the queue
  /// alive.
  static Result<Timer> create(DeviceId device, const std::optional<ReleaseQueue<Runtime>>& queue = {}) {
    STREAMGUARD_TRY_ASSIGN(const auto finder, detail::finder_for<Runtime>(device, queue));
    auto state = detail::share_state(new State{device, finder});
    for (auto& event : state->events) {
      STREAMGUARD_TRY(
          detail::on_device<Runtime>(device, [&] { return event.create(Runtime::create_timing_event); }));
    }
    return Timer{std::move(state)};
  }

  /// Begins a measurement behind the work that is on `stream` now. A graph keeps what it needs of the timer,
  /// so in a capture that the library does not record, this call fails with `attachments_not_kept`.
  Status start(BorrowedStream<Runtime> stream) const { return mark(detail::ref(stream), false); }

  /// Ends the measurement behind the work that is on `stream` now, which has to be ordered after the start.
  Status stop(BorrowedStream<Runtime> stream) const { return mark(detail::ref(stream), true); }

  /// Waits for the latest stop, and gives the time since its start. Fails with `invalid_state` while the
  /// timer runs, or if it has never run. Timestamps that are reversed by up to 0.1 ms give zero.
  Result<Duration> elapsed() const noexcept { return elapsed_until({}); }

  /// Does what `elapsed` does, but fails with `timed_out` once `timeout` has passed.
  template <class Rep, class Period>
  Result<Duration> elapsed_for(std::chrono::duration<Rep, Period> timeout) const noexcept {
    return elapsed_until(detail::Deadline{timeout});
  }

 private:
  friend detail::Access;

  using State = detail::TimerState<Runtime>;
  using Base::closed;
  using Base::hold;
  using Base::state_;

  explicit Timer(std::shared_ptr<State> state) noexcept : Base("Timer", std::move(state)) {}

  Status mark(detail::StreamRef<Runtime> stream, bool stops) const {
    if (!state_) return closed();
    detail::StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(
        entry.enter(stream, this->device(), "the timer", {"time", detail::OnPending::return_erasable}));
    STREAMGUARD_TRY(state_->require_turn(stops));
    const auto event = state_->events[stops].get();
    if (entry.capturing()) {
      const detail::Resources timer{hold()};
      STREAMGUARD_TRY(state_->finder.keep(stream, timer));
      STREAMGUARD_TRY(detail::append_to_capture(stream, [&](auto& node, const auto& at) {
        return Runtime::Graphs::add_event_record(node, at, event);
      }));
    } else {
      STREAMGUARD_TRY(state_->events[1].prepare(stream));  // Its packet stays out of the timed work.
      STREAMGUARD_TRY(state_->events[stops].record(stream));
    }
    state_->took_turn(stops, entry.capturing());
    return {};
  }

  Result<Duration> elapsed_until(detail::Deadline deadline) const noexcept {
    // The parts of a GPU read their clocks microseconds apart.
    constexpr float max_skew_ms = 0.1F;
    if (!state_) return closed();
    if (!state_->has_stopped()) return Status{Errc::invalid_state, "the timer has not been stopped"};
    float milliseconds = 0;
    const Status status = detail::relaxed_on<Runtime>(this->device(), [&] {
      for (const auto& event : state_->events) {
        STREAMGUARD_TRY(deadline.poll("the timed work",
                                      [&](bool& done) { return Runtime::poll_event(event.get(), done); }));
      }
      return Runtime::elapsed(state_->events[0].get(), state_->events[1].get(), milliseconds);
    });
    if (status.code() == Errc::invalid_state)
      return Status{Errc::invalid_state, "the graph that starts or stops the timer has not been launched"};
    STREAMGUARD_TRY(status);
    if (milliseconds >= -max_skew_ms)
      return Duration{milliseconds > 0 ? static_cast<double>(milliseconds) : 0};
    return detail::error(Errc::invalid_state,
                         "by the GPU's clock the timer's latest stop is %g ms before its latest start",
                         -static_cast<double>(milliseconds));
  }
};

STREAMGUARD_END_NAMESPACE
