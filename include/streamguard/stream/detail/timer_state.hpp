#pragma once

#include <atomic>

#include "streamguard/core/detail/process.hpp"
#include "streamguard/stream/detail/lasting_event.hpp"
#include "streamguard/stream/detail/recording_finder.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A Timer's two events, which the graphs that use it share.
template <class Runtime>
class TimerState {
 public:
  TimerState(DeviceId device, RecordingFinder<Runtime> recordings) noexcept
      : finder(recordings), device_(device) {}

  const RecordingFinder<Runtime> finder;
  /// The start event and the stop event. The events are only ever polled, so they can outlive their streams.
  LastingEvent<Runtime> events[2];

  [[nodiscard]] DeviceId device() const noexcept { return device_; }
  [[nodiscard]] Process process() const noexcept { return process_; }
  [[nodiscard]] bool has_stopped() const noexcept { return phase_ >= Phase::stopped; }

  /// Refuses a stop that has no start. Call this function before the start or the stop is queued, or becomes
  /// part of a graph.
  Status require_turn(bool stops) const noexcept {
    if (!stops || phase_ != Phase::unstarted) return {};
    return {Errc::invalid_state, "the timer cannot stop before it has started"};
  }

  void took_turn(bool stops, bool in_graph) noexcept {
    Phase now = phase_;
    while (!phase_.compare_exchange_weak(now, after(now, stops, in_graph))) {
    }
  }

 private:
  /// Once a graph can stop the timer, only the events tell whether the timer runs.
  enum class Phase { unstarted, running, stopped, stopped_by_graph };

  static constexpr Phase after(Phase now, bool stops, bool in_graph) noexcept {
    if (now == Phase::stopped_by_graph) return now;
    if (stops) return in_graph ? Phase::stopped_by_graph : Phase::stopped;
    return !in_graph || now == Phase::unstarted ? Phase::running : now;
  }

  const DeviceId device_;
  const Process process_ = Process::of_runtime();
  std::atomic<Phase> phase_{Phase::unstarted};
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
