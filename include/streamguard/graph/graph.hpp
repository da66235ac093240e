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
  /// The host does not wait, unless it is far ahead of the GPU with a new graph that plain calls cannot
  /// replace. On a capturing stream the graph becomes part of that capture instead.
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

  /// Returns the graph of `native()`, instantiated. A raw launch is not covered by the lifetime rules, and
  /// leaves host callbacks and events to the runtime's own nodes.
  [[nodiscard]] typename Runtime::Graphs::Exec native_executable() const {
    const auto* piece = native_form(true);
    return piece ? piece->exec.get() : nullptr;
  }

  /// Returns the nodes and edges as they really run, for Graphviz.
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
