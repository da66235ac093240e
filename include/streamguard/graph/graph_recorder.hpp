#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "streamguard/graph/graph.hpp"
#include "streamguard/graph/recording.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

template <class Runtime>
Result<Graph<Runtime>> make_graph(const SharedQueue<Runtime>& queue, Result<Blueprint<Runtime>> recorded) {
  if (!recorded) return recorded.error();
  auto executable = Executable<Runtime>::create(queue, *std::move(recorded));
  if (!executable) return executable.error();
  return Access::make<Graph<Runtime>>(*std::move(executable));
}

template <class Runtime>
Status require_updatable(const Graph<Runtime>& graph, DeviceId device) noexcept {
  if (!graph) return closed("Graph");
  if (graph.device() == device) return {};
  return error(Errc::wrong_device, "the graph is on device %d, but the recorder is on device %d",
               graph.device().value(), device.value());
}

template <class Runtime>
Result<GraphUpdate> update_graph(Graph<Runtime>& graph, Result<Blueprint<Runtime>> recorded) {
  if (!recorded) return recorded.error();
  return Access::state(graph)->update(*std::move(recorded));
}

}  // namespace detail

/// An open capture, for hosts that begin and end it in different hooks. It selects no device in between.
/// Dropping it aborts the capture. Unless the mode is relaxed, only the thread that began it can end it:
/// on any other, `end` and `abort` fail with `wrong_thread` and leave it open.
template <class Runtime>
class Capture {
 public:
  [[nodiscard]] bool is_open() const noexcept { return state_ && state_->session.is_open(); }

  /// The stream, forks, joins and attachments. Aborts if this object was moved from.
  [[nodiscard]] Recording<Runtime>& recording() & noexcept {
    if (!state_) detail::abort_on(detail::closed("Capture"));
    return *state_->recording;
  }

  /// Fails with `stream_unusable`, and the first cause in the text, if the stream could not be repaired.
  Result<Graph<Runtime>> end() {
    if (!state_) return detail::closed("Capture");
    return detail::make_graph(state_->session.queue(), state_->session.end({}, detail::Role::primary));
  }

  /// Ends the capture and updates `graph` from it, as GraphRecorder::update does.
  Result<GraphUpdate> end_update(Graph<Runtime>& graph) {
    if (!state_) return detail::closed("Capture");
    STREAMGUARD_TRY(detail::require_updatable(graph, state_->session.stream().device));
    return detail::update_graph(graph, state_->session.end({}, detail::Role::primary));
  }

  /// Ends the capture and drops its work. Does nothing if it has ended.
  Status abort() noexcept { return state_ ? state_->session.abort() : Status{}; }

 private:
  friend detail::Access;

  struct State {
    State(detail::Workshop<Runtime> workshop, RecordOptions options)
        : session(std::move(workshop), options) {}
    [[nodiscard]] detail::Process process() const noexcept { return session.process(); }

    detail::CaptureSession<Runtime> session;
    std::unique_ptr<Recording<Runtime>> recording;
  };

  Capture(detail::Workshop<Runtime> workshop, RecordOptions options)
      : state_(new State{std::move(workshop), options}) {}

  std::unique_ptr<State, detail::DeleteUnlessForked> state_;
};

/// Turns stream work into graphs. However a capture ends, it is closed, nothing leaks, the first cause is
/// returned, and the next recording works. All but `close` is thread-safe, and recordings may nest.
template <class Runtime>
class GraphRecorder {
 public:
  /// The recorder and its graphs share `queue`, or a new one.
  static Result<GraphRecorder> create(DeviceId device,
                                      const std::optional<ReleaseQueue<Runtime>>& queue = {}) {
    auto workshop = detail::Workshop<Runtime>::create(device, queue);
    if (!workshop) return workshop.error();
    return GraphRecorder{*std::move(workshop)};
  }

  GraphRecorder(GraphRecorder&&) noexcept = default;
  GraphRecorder& operator=(GraphRecorder&&) noexcept = default;
  ~GraphRecorder() = default;

  explicit operator bool() const noexcept { return workshop_.queue != nullptr; }
  [[nodiscard]] DeviceId device() const noexcept { return device_; }
  [[nodiscard]] ReleaseQueue<Runtime> release_queue() const noexcept {
    return detail::public_queue(workshop_.queue);
  }

  /// Captures `body` on a stream of the recorder, with its device selected. The work does not run. See
  /// Recording for what a body is. An exception passes through.
  template <class Body>
  Result<Graph<Runtime>> record(Body&& body, RecordOptions options = {}) const {
    if (!workshop_.queue) return detail::closed("GraphRecorder");
    return detail::make_graph(workshop_.queue,
                              detail::capture(workshop_, body, options, detail::Role::primary));
  }

  /// Records `body` and makes `graph` do that from its next launch on. If the recording fails, the graph is
  /// unchanged. If the runtime then cannot take the recording, it refuses to launch until an update succeeds.
  template <class Body>
  Result<GraphUpdate> update(Graph<Runtime>& graph, Body&& body, RecordOptions options = {}) const {
    if (!workshop_.queue) return detail::closed("GraphRecorder");
    STREAMGUARD_TRY(detail::require_updatable(graph, device_));
    return detail::update_graph(graph, detail::capture(workshop_, body, options, detail::Role::primary));
  }

  /// Begins a capture on a stream of the caller. Refused if the stream is already capturing.
  Result<Capture<Runtime>> begin(BorrowedStream<Runtime> stream, RecordOptions options = {}) const {
    if (!workshop_.queue) return detail::closed("GraphRecorder");
    detail::report_pending_error<Runtime>("a recording");
    auto capture = detail::Access::make<Capture<Runtime>>(workshop_, options);
    auto& state = *detail::Access::state(capture);
    STREAMGUARD_TRY(state.session.begin(detail::ref(stream)));
    // NOLINTNEXTLINE(modernize-make-unique): a Recording cannot move
    state.recording.reset(new Recording<Runtime>(detail::Access::make<Recording<Runtime>>(state.session)));
    return capture;
  }

  /// Graphs and open captures are not affected. Waits if this was the last holder of its queue.
  Status close() noexcept {
    workshop_.streams.reset();
    return detail::public_queue(std::move(workshop_.queue)).close();
  }

 private:
  explicit GraphRecorder(detail::Workshop<Runtime> workshop) noexcept
      : device_(workshop.device()), workshop_(std::move(workshop)) {}

  DeviceId device_;
  detail::Workshop<Runtime> workshop_;
};

STREAMGUARD_END_NAMESPACE
