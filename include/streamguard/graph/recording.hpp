#pragma once

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "streamguard/graph/detail/body.hpp"
#include "streamguard/graph/detail/capture_session.hpp"
#include "streamguard/graph/detail/nesting.hpp"
#include "streamguard/stream/event.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// What a body may do besides launching work. A body takes either a Recording, by reference, or a
/// BorrowedStream, and returns a Status or nothing. The class is not thread-safe.
///
/// A GraphCache also passes a Recording when it runs the body directly. Then, and on a runtime that cannot
/// fork, a fork is the stream that it came from: the order is kept and the branches do not overlap.
template <class Runtime>
class Recording {
  using Stream = BorrowedStream<Runtime>;

 public:
  /// A Recording is valid only until its body returns, or its Capture is destroyed.
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() = default;

  /// Returns the stream. All the work has to go to this stream or to its forks.
  [[nodiscard]] Stream stream() const noexcept { return detail::view(state_.stream); }

  /// Returns a stream whose work follows what `stream()` has so far. The fork is joined at the end of the
  /// recording, and is valid until then. The fork may be a stream that was joined before.
  Result<Stream> fork() { return fork(stream()); }

  /// Forks as `fork()` does, but the fork's work follows what `from` has so far.
  Result<Stream> fork(Stream from) {
    if (!state_.forks) return from;
    const auto branch = state_.session->fork(detail::ref(from));
    if (!branch) return branch.error();
    return detail::view(*branch);
  }

  /// Later work on `stream()` follows what `branch` has so far. Both streams stay usable.
  Status join(Stream branch) { return join(stream(), branch); }

  /// Makes later work on `into` follow what `branch` has so far. Both streams stay usable.
  Status join(Stream into, Stream branch) {
    return state_.forks ? state_.session->join(detail::ref(into), detail::ref(branch)) : Status{};
  }

  /// Takes a std::unique_ptr or std::shared_ptr, and keeps it for as long as this work can still run. After
  /// an error the caller still has the pointer.
  template <class Pointer>
  Status attach(Pointer&& pointer) {
    auto attachment = detail::Attachment::of(std::forward<Pointer>(pointer));
    if (state_.session) {
      STREAMGUARD_TRY(state_.session->require_open());
      state_.session->open_recording().add(attachment);
    } else if (state_.resources) {
      attachment.add_to(*state_.resources);
    } else {
      return state_.queue.release_after(state_.stream, std::move(attachment));
    }
    return {};
  }

  /// Marks an operator that cannot be captured. `body(BorrowedStream)` is kept until its work is done, so let
  /// its lambda hold copies. Each launch calls the body on the launching thread once the earlier work is
  /// queued. The step follows all forks of this recording, and the forks follow the step. Any other stream
  /// must be joined before the step, and forked again after the step. The body may wait for its stream.
  /// Inside a caller's capture this call fails with `stream_capturing`.
  ///
  /// The step does not run while the work around it is recorded, so that work must not depend on what the
  /// step computes on the host. If a step fails or throws, that launch ends there, and the next one starts
  /// from the beginning.
  template <class Body>
  Status eager(Body&& body) {
    using Stored = std::decay_t<Body>;
    static_assert(std::is_invocable_v<Stored&, Stream>, "streamguard: an eager step takes a BorrowedStream");
    if (state_.session) {
      return state_.session->add_host_step(
          detail::share<detail::EagerStep<Runtime, Stored>>(std::forward<Body>(body)));
    }
    STREAMGUARD_TRY(step([this] {
      return state_.resources ? state_.failure : detail::host_steps_in_capture(state_.stream.address());
    }));
    state_.has_steps = true;
    Status status;
    if constexpr (std::is_trivially_destructible_v<Stored>) {
      Stored stored{std::forward<Body>(body)};
      status = detail::call_eagerly(stored, state_.stream);
    } else {  // The body's work may need what the body owns.
      const auto stored = detail::share<Stored>(std::forward<Body>(body));
      state_.resources->push_back(stored);
      status = detail::call_eagerly(*stored, state_.stream);
    }
    detail::keep_first(state_.failure, status);
    return status;
  }

  /// In each launch, later work on `stream()` waits for the latest record of an event from outside the graph.
  /// The event must outlive the graph's last launch. HIP's own call for this crashes in a capture. Erase a
  /// cache's key before the event goes. Uses of one event keep the order in which the body made them, even on
  /// different forks.
  Status wait_external(const Event<Runtime>& event) { return wait_external(event, stream()); }
  /// In each launch, later work on the fork `on` waits for the latest record of an event from outside the
  /// graph.
  Status wait_external(const Event<Runtime>& event, Stream on) {
    return use_event(event, false, on, [&] { return on.wait(event); });
  }

  /// Each launch records `event` behind the work on `stream()` so far, for the host and for streams outside
  /// the graph. The event must outlive the graph's last launch.
  Status record_external(Event<Runtime>& event) { return record_external(event, stream()); }
  /// Each launch records `event` behind the work on the fork `on`, for the host and for streams outside the
  /// graph.
  Status record_external(Event<Runtime>& event, Stream on) {
    return use_event(event, true, on, [&] { return event.record(on); });
  }

 private:
  friend detail::Access;

  struct State {
    detail::StreamRef<Runtime> stream;
    detail::QueueState<Runtime>& queue;
    /// The session, or null unless the library records the stream.
    detail::CaptureSession<Runtime>* session;
    bool forks;                    ///< Whether the body is the session's whole recording.
    detail::Resources* resources;  ///< The objects that the work needs, or null unless the body runs eagerly.
    Status failure{};        ///< The first error when there is no session. A body may ignore that error.
    bool has_steps = false;  ///< Whether an eager step has run.
  };

  explicit Recording(detail::CaptureSession<Runtime>& session) noexcept
      : state_{session.stream(), *session.queue(), &session, true, nullptr} {}
  Recording(detail::StreamRef<Runtime> stream, detail::QueueState<Runtime>& queue,
            detail::CaptureSession<Runtime>* session, detail::Resources* resources) noexcept
      : state_{stream, queue, session, false, resources} {}

  template <class Work>
  Status step(const Work& work) {
    if (state_.session) return state_.session->step(work);
    Status status = Runtime::take_last_error();
    if (status.ok()) status = work();
    detail::keep_first(state_.failure, status);
    return status;
  }

  template <class Eager>
  Status use_event(const Event<Runtime>& event, bool records, Stream on, const Eager& eager) {
    return step([&]() -> Status {
      detail::StreamEntry<Runtime> entry;
      STREAMGUARD_TRY(
          entry.enter(detail::ref(on), state_.stream.device, "the recording", {"use an outside event on"}));
      if (state_.session) STREAMGUARD_TRY(state_.session->require_member(detail::ref(on)));
      if (!entry.capturing()) return eager();
      STREAMGUARD_TRY_ASSIGN(const auto use,
                             detail::Access::state(event).give_to_graph(records, on.device()));
      return add_event_node(use, detail::ref(on));
    });
  }

  Status add_event_node(const detail::OutsideEvent<Runtime>& use, detail::StreamRef<Runtime> on) {
    using Graphs = typename Runtime::Graphs;
    const auto add = [&](auto& node, const auto& at) {
      return use.records ? Graphs::add_event_record(node, at, use.handle)
                         : Graphs::add_event_wait(node, at, use.handle);
    };
    return detail::append_to_capture(on, [&](auto& node, const auto& at) {
      detail::announce<Runtime>({use}, at.graph, state_.queue.recordings);
      if (!state_.session) return add(node, at);
      return state_.session->event_order().add_node({use.handle, on.handle, use.records}, node, at, add);
    });
  }

  State state_;
};

STREAMGUARD_END_NAMESPACE
