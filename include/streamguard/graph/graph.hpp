#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include "streamguard/graph/detail/executable.hpp"
#include "streamguard/graph/detail/native_form.hpp"
#include "streamguard/stream/release_queue.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Recorded work, ready to launch. It comes from a GraphRecorder, which also updates it.
///
/// A graph may be destroyed at any time, with launches in flight or while any thread captures: its
/// ReleaseQueue keeps what the launches need. Destruction waits only if the graph is the queue's last holder.
/// Every member but `close` is thread-safe.
template <class Runtime>
class Graph : public detail::Handle<detail::Executable<Runtime>>, detail::MoveOnly {
  using Base = detail::Handle<detail::Executable<Runtime>>;

 public:
  /// Queues the work on a stream of the graph's device, behind this graph's earlier launches on any stream.
  /// Once warm, a launch allocates nothing, creates nothing and does not wait. It does wait while another
  /// thread's launch of this graph is in an eager step, a Case or a While, or is waiting for room.
  ///
  /// On a capturing stream the graph becomes part of that capture instead. That is refused for a graph with
  /// stream-ordered allocations (`unsupported`) or eager steps (`stream_capturing`). A capture that the
  /// library does not record also refuses attachments (`attachments_not_kept`). On HIP it gets the graph as
  /// one chain, and refuses with `unsupported` a cooperative launch, a partial block, a 3D fill, a copy of a
  /// symbol, and a host callback without the capability `host_nodes`.
  ///
  /// HIP's executable graphs take device memory, and one that is replaced or dropped lasts until its launches
  /// are done. So the library makes no new ones for a stream once 32 wait behind it in one release queue,
  /// where a graph that was cut into more than 8 counts as 8. Until the stream has caught up, a cache runs
  /// eagerly in place of recording, and a new or rebuilt graph runs as one plain call for each node, with the
  /// same order and results. The first launch that finds room instantiates the graph, and returns any error
  /// of that.
  ///
  /// No plain call replaces a cooperative launch, a partial block, a stream-ordered allocation, a 2D or 3D
  /// copy or fill, or a copy of a symbol, of pageable memory or from host to host. A new graph with such a
  /// node waits for room, and reports why after 5 s. On CUDA only the runtime's own queue limits how far the
  /// host runs ahead.
  Status launch(BorrowedStream<Runtime> view) const {
    return state_ ? state_->launch(detail::ref(view)) : closed();
  }

  /// Takes a std::unique_ptr or std::shared_ptr, and keeps it, through updates too, until the graph is gone
  /// and its last launch is done. After an error the caller still has the pointer.
  template <class Pointer>
  Status attach(Pointer&& pointer) const {
    auto attachment = detail::Attachment::of(std::forward<Pointer>(pointer));
    if (!state_) return closed();
    state_->with_version([&](Version& version) { attachment.add_to(version.attached); });
    return {};
  }

  /// Fails with `not_replayable` and the reason if the graph has one of the hazards that its RecordOptions
  /// accepted, as when a copy reads pageable memory.
  Status check_replay() const {
    return state_ ? state_->with_version([](const Version& version) { return version.recorded->hazard; })
                  : closed();
  }

  /// Returns the number of nodes as recorded, where a child graph and an eager step each count as one node.
  /// Returns 0 once the graph is closed.
  [[nodiscard]] std::size_t node_count() const {
    if (!state_) return 0;
    return state_->with_version([](const Version& version) {
      std::size_t count = 0;
      for (const auto& part : version.recorded->parts)
        count += part.source ? part.source->outline.nodes.size() : 1;
      return count;
    });
  }

  /// Returns the runtime's graph for inspection, valid until the next update. Where the work runs as several
  /// graphs, the result is all the work as one chain, made on the first request. Returns null once the graph
  /// is closed, and for a graph with eager steps.
  [[nodiscard]] typename Runtime::NativeGraph native() const {
    const auto* piece = native_form(false);
    return piece ? piece->graph : nullptr;
  }

  /// Returns the graph of `native()`, instantiated. A raw launch is not covered by the rules of order and
  /// lifetime, so keep this object until that launch is done. It also leaves host callbacks and events to the
  /// runtime's own nodes, with their faults.
  [[nodiscard]] typename Runtime::Graphs::Exec native_executable() const {
    const auto* piece = native_form(true);
    return piece ? piece->exec.get() : nullptr;
  }

  /// Returns the nodes and edges as they really run, for Graphviz.
  ///
  /// Without the capability `branches`, a graph is cut into chains that run on up to four streams. Where that
  /// would give more than 32 chains that average under 16 nodes, or more than 256, the work runs as one
  /// chain. On HIP a wait for an outside event cuts a chain too, as does any node that the runtime would get
  /// wrong, and the launch makes the plain call in its place. Those cuts have no cap.
  ///
  /// No branch gets more than the stream of the launch has. The other three streams are one level of priority
  /// below it, if there is one, and a stream with a CU mask runs the whole graph as a chain. All graphs and
  /// command buffers of a device share those streams. What leads up to a timer or to the record of an outside
  /// event is queued first, so that those follow only what they depend on. Branches that all lead to one can
  /// still delay each other, where they share a stream or a hardware queue.
  [[nodiscard]] std::string to_dot() const {
    if (!state_) return detail::to_dot({});
    return state_->with_version([](const Version& version) {
      if (version.instance.tasks.nodes.size() == 1 && version.recorded->whole()) {
        return detail::to_dot(version.recorded->whole()->shape);
      }
      return detail::plan_to_dot(version.instance, [](detail::Index /*node*/) { return ""; });
    });
  }

 private:
  friend detail::Access;
  using State = detail::Executable<Runtime>;
  using Version = typename State::Version;
  using Piece = typename detail::Instance<Runtime>::Piece;
  using Base::closed;
  using Base::hold;
  using Base::state_;

  explicit Graph(typename State::Shared state) noexcept : Base("Graph", std::move(state)) {}

  [[nodiscard]] const Piece* native_form(bool instantiated) const {
    if (!state_) return nullptr;
    return state_->with_version([&](Version& version) -> const Piece* {
      auto& whole = version.whole;
      if (!version.recorded->whole()) return nullptr;
      if (version.instance.sole_exec()) return &version.instance.pieces.front();
      if (!whole.pieces.empty() && (!instantiated || whole.sole_exec())) return &whole.pieces.front();
      const Status status = detail::relaxed_on<Runtime>(this->device(), [&] {
        if (whole.pieces.empty())
          STREAMGUARD_TRY(detail::make_native_form(*version.recorded->parts.front().source,
                                                   version.recorded->capabilities, whole));
        return instantiated ? whole.instantiate(*state_->queue()) : Status{};
      });
      detail::report<Runtime>(status);
      return status.ok() ? &whole.pieces.front() : nullptr;
    });
  }
};

STREAMGUARD_END_NAMESPACE
