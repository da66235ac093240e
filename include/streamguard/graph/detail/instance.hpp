#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "streamguard/graph/detail/node_calls.hpp"
#include "streamguard/graph/detail/plan.hpp"
#include "streamguard/graph/detail/recorded_work.hpp"
#include "streamguard/stream/detail/queue_state.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

template <class Runtime>
using ExecHandle = UniqueHandle<Runtime, typename Runtime::Graphs::Exec, &Runtime::Graphs::destroy_exec>;

/// A plan with a graph for each piece: the one thing that a Graph, a GraphCache and a CommandBuffer launch.
/// An instance knows nothing of earlier launches or of lifetimes. The device must be current.
template <class Runtime>
struct Instance {
  using Graphs = typename Runtime::Graphs;
  using Exec = typename Graphs::Exec;
  using Stream = typename Runtime::Stream;

  /// A graph or a call. The members are in reverse order of destruction.
  struct Piece {
    GraphOwner<Runtime> owner;  ///< The owner of `graph`.
    typename Runtime::NativeGraph graph = nullptr;
    GraphProfile profile{};
    /// The owner of what `exec` was instantiated from, once an update has replaced that graph. Without this
    /// owner, compute-sanitizer crashes in later launches.
    GraphOwner<Runtime> original{};
    /// The event of a node behind those that `profile` counts, or null. See Note [Ending a side stream's
    /// work].
    Counted<EndEvent<Runtime>> end{};
    ExecHandle<Runtime> exec{};
    StreamCall<Runtime> call{};
    NodeCalls<Runtime> node_calls{};  ///< What runs in the graph's place while there is no `exec`.

    Status instantiate(DeviceId device, bool priorities) {
      if (call || exec) return {};
      return exec.create(
          [&](Exec& made) { return Graphs::instantiate(made, graph, profile, device, priorities); });
    }

    Status queue(StreamRef<Runtime> stream) const noexcept {
      if (call) return call.queue(stream);
      if constexpr (Graphs::execs_are_costly) {
        if (STREAMGUARD_UNLIKELY(!exec)) return node_calls.queue(stream);
      }
      const auto lock = end ? std::unique_lock<std::mutex>{end->mutex} : std::unique_lock<std::mutex>{};
      return Graphs::launch(exec.get(), stream.handle);
    }

    /// Returns whether `queue` records `end`.
    [[nodiscard]] bool records_end() const noexcept { return end && exec; }
  };

  /// Where a node of the GraphDef went. The location has no piece if the node was left out or taken apart,
  /// and no node if the node is a child that became the whole piece.
  struct Location {
    Index piece = no_index;
    typename Runtime::Node node = nullptr;
  };

  Plan plan;
  std::vector<Piece> pieces;
  std::vector<std::shared_ptr<HostStep<Runtime>>> steps;  ///< The host steps of the stages that have one.
  std::vector<Location> locations;
  Shape tasks;                 ///< The tasks, with the edges that the plan was made from.
  std::vector<Index> origins;  ///< The node of the GraphDef that each task is, or is part of.
  /// The Events that the work records. They keep the side streams that they are recorded on.
  std::vector<SharedMark<Runtime>> recorded_events;
  Sequences<Runtime> scratch;  ///< The sequence of each pool whose shared scratch the work uses.
  bool node_priorities = false;

  /// Returns the executable graph that is the whole launch, or null.
  [[nodiscard]] Exec sole_exec() const noexcept {
    return pieces.size() == 1 && steps.empty() ? pieces.front().exec.get() : nullptr;
  }

  /// Returns about how many bytes the instance takes, most of which are the runtime's.
  [[nodiscard]] std::size_t bytes() const noexcept {
    std::size_t sum = sizeof *this;
    for (const Piece& piece : pieces) sum += piece.call ? 0 : Graphs::bytes_of_graph(piece.profile.nodes);
    return sum;
  }

  /// The thread must be in relaxed mode. If memory runs out, the call runs users' destructors.
  Status instantiate(const QueueState<Runtime>& queue) {
    return for_each_piece([&](Piece& piece, bool priorities) {
      return with_room(queue.holders, {queue.device(), Graphs::bytes_of_graph(piece.profile.nodes)},
                       [&] { return piece.instantiate(queue.device(), priorities); });
    });
  }

  /// Lets `run` do without executable graphs, or fails as `NodeCalls::read` does.
  Status read_node_calls() {
    return for_each_piece([](Piece& piece, bool /*priorities*/) {
      if (piece.call || piece.exec) return Status{};
      return piece.node_calls.read(piece.graph, piece.end ? piece.end->event.get() : nullptr);
    });
  }

  [[nodiscard]] std::size_t count_execs() noexcept {
    std::size_t count = 0;
    static_cast<void>(for_each_piece([&](const Piece& piece, bool /*priorities*/) {
      if (piece.exec) ++count;
      return Status{};
    }));
    return count;
  }

  /// Queues all the work behind what the stream has, and leaves that stream behind all that was queued, after
  /// an error too.
  Status run(Launch<Runtime>& launch) const {
    auto step = steps.begin();
    for (const Plan::Stage& stage : plan.stages) {
      STREAMGUARD_TRY(queue_stage(stage, launch));
      if (stage.step == no_index) continue;
      launch.in_step = true;
      if (launch.memory) STREAMGUARD_TRY(launch.memory->leave());
      STREAMGUARD_TRY((*step++)->run(launch));
      if (launch.memory) STREAMGUARD_TRY(launch.memory->enter(launch.deadline));
      launch.in_step = false;
    }
    return {};
  }

 private:
  using Lanes = typename SideStreams<Runtime>::Lease;

  /// Returns the first error of `visit(piece, node_priorities)`. The pieces of the steps are visited too.
  template <class Visit>
  Status for_each_piece(const Visit& visit) {
    for (Piece& piece : pieces) STREAMGUARD_TRY(visit(piece, node_priorities));
    for (const auto& step : steps) {
      for (std::size_t i = 0; step->inner(i); ++i) STREAMGUARD_TRY(step->inner(i)->for_each_piece(visit));
    }
    return {};
  }

  Status queue_stage(const Plan::Stage& stage, const Launch<Runtime>& launch) const {
    Lanes lanes;
    if (stage.lanes > 1)
      STREAMGUARD_TRY(
          launch.queue.side_streams()->acquire(launch.stream, stage.lanes - 1, stage.events, lanes));
    if (!lanes) {
      for (Index i = stage.first_piece; i < stage.end_piece; ++i)
        STREAMGUARD_TRY(pieces[i].queue(launch.stream));
      return {};
    }
    for (const auto& event : recorded_events) event->keep_streams(launch.queue.side_streams());
    Status status = queue_on_lanes(stage, launch, lanes);
    for (Index lane = 1; !status.ok() && lane < stage.lanes; ++lane) {
      SideStream<Runtime>& side = lanes.stream(lane - 1);
      const bool joined = lanes.event(0).record(side.get()).ok() &&
                          Runtime::wait_event(launch.stream.handle, lanes.event(0).get()).ok();
      if (!joined) static_cast<void>(view(side.get()).sync());
      static_cast<void>(side.finish(nullptr));
    }
    return status;
  }

  /// The lanes' events are waited for within this call, while all their streams are alive.
  Status queue_on_lanes(const Plan::Stage& stage, const Launch<Runtime>& launch, const Lanes& lanes) const {
    const auto wait_for = [&](Stream waiter, const std::vector<Index>& awaited) {
      for (const Index i : awaited) {
        const Piece& piece = pieces[i];
        STREAMGUARD_TRY(Runtime::wait_event(
            waiter, piece.records_end() ? piece.end->event.get() : lanes.event(plan.pieces[i].event).get()));
      }
      return Status{};
    };
    const auto* first = plan.pieces.data();
    if (std::any_of(first + stage.first_piece, first + stage.end_piece,
                    [](const auto& piece) { return piece.after_start; })) {
      STREAMGUARD_TRY(lanes.event(0).record(launch.stream));
    }
    for (Index i = stage.first_piece; i < stage.end_piece; ++i) {
      const Plan::Piece& piece = plan.pieces[i];
      const StreamRef<Runtime> on = piece.lane == 0 ? launch.stream : lanes.stream(piece.lane - 1).get();
      if (piece.after_start) STREAMGUARD_TRY(Runtime::wait_event(on.handle, lanes.event(0).get()));
      STREAMGUARD_TRY(wait_for(on.handle, piece.after));
      STREAMGUARD_TRY(pieces[i].queue(on));
      const bool ended = pieces[i].records_end();
      if (piece.event != no_index && !ended) STREAMGUARD_TRY(lanes.event(piece.event).record(on));
      if (!piece.ends_side_lane) continue;
      SideStream<Runtime>& side = lanes.stream(piece.lane - 1);
      STREAMGUARD_TRY(ended ? side.finish(pieces[i].end) : side.finish(nullptr));
    }
    return wait_for(launch.stream.handle, stage.ends);
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
