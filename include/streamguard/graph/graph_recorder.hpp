#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "streamguard/graph/detail/run_body.hpp"
#include "streamguard/graph/graph.hpp"

STREAMGUARD_BEGIN_NAMESPACE

namespace detail {

template <class Runtime>
Result<Graph<Runtime>> make_graph(const SharedQueue<Runtime>& queue, Result<SharedWork<Runtime>> recorded) {
  if (!recorded) return recorded.error();
  auto executable = Executable<Runtime>::create(queue, *std::move(recorded));
  if (!executable) return executable.error();
  return Access::make<Graph<Runtime>>(*std::move(executable));
}

/// Updates `graph` from `record()`, which may close or move `graph`.
template <class Runtime, class Record>
Result<GraphUpdate> update_graph(Graph<Runtime>& graph, DeviceId device, const Record& record) {
  const auto executable = Access::state(graph);
  if (!executable) return closed("Graph");
  if (executable->device() != device) {
    return error(Errc::wrong_device, "the graph is on device %d, but the recorder is on device %d",
                 executable->device().value(), device.value());
  }
  auto recorded = record();
  if (!recorded) return recorded.error();
  return executable->update(*std::move(recorded));
}

}  // namespace detail

/// An open capture, for frameworks that begin and end it in different hooks. This object selects no device in
/// between. Dropping the object aborts the capture. Unless the mode is relaxed, only the thread that began
/// the capture can end it: on any other thread, `end` and `abort` fail with `wrong_thread` and leave the
/// capture open.
template <class Runtime>
class Capture : detail::MoveOnly {
 public:
  /// Returns false once the capture has ended or this object was moved from.
  [[nodiscard]] bool is_open() const noexcept { return state_ && state_->session.is_open(); }

  /// Returns the Recording, which offers the stream, forks, joins and attachments. Aborts if this object was
  /// moved from.
  [[nodiscard]] Recording<Runtime>& recording() & noexcept {
    if (!state_) detail::abort_on(closed());
    return *state_->recording;
  }

  /// Ends the capture. Fails with `stream_unusable`, and the first cause in the text, if the stream could not
  /// be repaired.
  Result<Graph<Runtime>> end() {
    const auto state = state_;
    if (!state) return closed();
    return detail::make_graph(state->session.queue(), state->session.finish({}));
  }

  /// Ends the capture and updates `graph` from it, as GraphRecorder::update does.
  Result<GraphUpdate> end_update(Graph<Runtime>& graph) {
    const auto state = state_;
    if (!state) return closed();
    return detail::update_graph(graph, state->session.stream().device,
                                [&] { return state->session.finish({}); });
  }

  /// Ends the capture and drops its work. Does nothing if the capture has already ended.
  Status abort() noexcept {
    return state_ ? std::shared_ptr<State> { state_ } -> session.abort() : Status{};
  }

 private:
  friend detail::Access;

  struct State {
    [[nodiscard]] detail::Process process() const noexcept { return session.process(); }

    detail::CaptureSession<Runtime> session;
    std::unique_ptr<Recording<Runtime>> recording{};
  };

  Capture(detail::SharedContext<Runtime> context, const RecordOptions& options)
      : state_(detail::share_state(new State{{std::move(context), options}})) {}

  static Status closed() noexcept { return detail::closed("Capture"); }

  std::shared_ptr<State> state_;
};

/// Turns stream work into graphs. However a capture ends, the capture is closed, nothing leaks, the first
/// cause is returned, and the next recording works. Closing the recorder does not affect its graphs or open
/// captures. Every member but `close` is thread-safe, and recordings may nest.
template <class Runtime>
class GraphRecorder : public detail::Handle<detail::CaptureContext<Runtime>>, detail::MoveOnly {
  using Base = detail::Handle<detail::CaptureContext<Runtime>>;

 public:
  /// Creates a recorder that shares `queue` with its graphs, or a new queue if none is given.
  static Result<GraphRecorder> create(DeviceId device,
                                      const std::optional<ReleaseQueue<Runtime>>& queue = {}) {
    auto context = detail::CaptureContext<Runtime>::create(device, queue);
    if (!context) return context.error();
    return GraphRecorder{*std::move(context)};
  }

  /// Returns the queue that the recorder shares with its graphs.
  [[nodiscard]] ReleaseQueue<Runtime> release_queue() const noexcept {
    return detail::public_queue<Runtime>(state_ ? state_->queue : nullptr);
  }

  /// Captures `body` on a stream of the recorder, with the recorder's device selected. The work does not run.
  /// See Recording for what a body is. An exception passes through. Fails with `not_replayable` if a launch
  /// may not do what the recorded calls would have done, unless `options` accept that hazard.
  ///
  /// Any other failure is the body's own error, or one of these:
  ///
  /// - `launch_failed`: the body left an error in the runtime's last-error slot.
  /// - `capture_invalidated`: the body made a forbidden call, such as an allocation or a wait. Allocate from
  ///   a MemoryPool, or make the call an eager step.
  /// - `capture_unjoined`: a raw fork was not joined. Join it, or use Recording::fork.
  /// - `capture_empty`: nothing was captured, usually because the work went to another stream than the
  ///   body's.
  template <class Body>
  Result<Graph<Runtime>> record(Body&& body, RecordOptions options = {}) const {
    const auto context = hold();
    if (!context) return closed();
    return detail::make_graph(context->queue,
                              detail::capture(context, detail::BodyRef<Runtime>{body}, options));
  }

  /// Records `body` and makes `graph` do the recorded work from its next launch on. If the recording fails,
  /// the graph is unchanged. If the runtime then cannot take the recording, the graph refuses to launch until
  /// an update succeeds.
  ///
  /// Queued launches keep their arguments. The update is in place only with the capability
  /// `recording_updates`, and if the kinds of node and the edges are unchanged. On HIP the nodes must also be
  /// kernels or linear fills. Some versions also rebuild for a partial block or a new kernel, and all do
  /// after 1,024 node updates plus 32 for each node, since each update takes device memory. A graph with
  /// stream-ordered allocations is always rebuilt.
  template <class Body>
  Result<GraphUpdate> update(Graph<Runtime>& graph, Body&& body, RecordOptions options = {}) const {
    if (!state_) return closed();
    return detail::update_graph(graph, this->device(), [&] {
      return detail::capture(hold(), detail::BodyRef<Runtime>{body}, options);
    });
  }

  /// Begins a capture on a stream of the caller. The call is refused if the stream is already capturing.
  Result<Capture<Runtime>> begin(BorrowedStream<Runtime> stream, RecordOptions options = {}) const {
    if (!state_) return closed();
    detail::report_pending_error<Runtime>("a recording");
    auto capture = detail::Access::make<Capture<Runtime>>(hold(), options);
    auto& [session, recording] = *detail::Access::state(capture);
    STREAMGUARD_TRY(session.begin({detail::ref(stream)}));
    // NOLINTNEXTLINE(modernize-make-unique): a Recording cannot move
    recording.reset(new Recording<Runtime>(detail::Access::make<Recording<Runtime>>(session)));
    return capture;
  }

 private:
  explicit GraphRecorder(detail::SharedContext<Runtime> context) noexcept
      : Base("GraphRecorder", std::move(context)) {}

  using Base::closed;
  using Base::hold;
  using Base::state_;
};

STREAMGUARD_END_NAMESPACE
