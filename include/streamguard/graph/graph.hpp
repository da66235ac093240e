#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include "streamguard/graph/dot.hpp"
#include "streamguard/graph/executable.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Recorded work, ready to launch. It comes from a GraphRecorder, which also updates it.
///
/// It may be destroyed at any time, with launches in flight or while any thread captures: its ReleaseQueue
/// keeps what they need. That waits only if the graph is the queue's last holder. All but `close` is
/// thread-safe.
template <class Runtime>
class Graph {
 public:
  explicit operator bool() const noexcept { return state_ != nullptr; }
  [[nodiscard]] DeviceId device() const noexcept { return device_; }

  /// Queues the work on a stream of the graph's device, behind this graph's earlier launches on any stream.
  /// The host does not wait. On a capturing stream the graph becomes part of that capture instead.
  Status launch(BorrowedStream<Runtime> view) const {
    if (!state_) return detail::closed("Graph");
    return state_->launch(detail::ref(view));
  }

  /// Takes a std::unique_ptr or std::shared_ptr, and keeps it, through updates too, until the graph is gone
  /// and its last launch is done. After an error the caller still has the pointer.
  template <class Pointer>
  Status attach(Pointer&& pointer) const {
    detail::require_resource<Pointer>();
    if (!state_) return detail::closed("Graph");
    state_->attach(detail::share_resource(std::forward<Pointer>(pointer)));
    return {};
  }

  /// A child graph counts as one node. 0 once closed.
  [[nodiscard]] std::size_t node_count() const {
    return state_ ? state_->inspect([](const auto& source, auto) { return source.shape.nodes.size(); }) : 0;
  }

  /// The runtime's graph and executable graph, for inspection, until the next update. A raw launch escapes
  /// the lifetime rules. Null once closed.
  [[nodiscard]] typename Runtime::NativeGraph native() const {
    return state_ ? state_->inspect([](const auto& source, auto) { return source.graph.get(); }) : nullptr;
  }
  [[nodiscard]] typename Runtime::Graphs::Exec native_executable() const {
    return state_ ? state_->inspect([](const auto&, auto exec) { return exec; }) : nullptr;
  }

  /// The nodes and edges as they run, for Graphviz.
  [[nodiscard]] std::string to_dot() const {
    if (!state_) return detail::to_dot({});
    return state_->inspect([](const auto& source, auto) { return detail::to_dot(source.shape); });
  }

  /// Does now what the destructor would, and returns what that could only report.
  Status close() noexcept { return detail::close_state(state_, "Graph"); }

 private:
  friend detail::Access;
  using State = typename detail::Executable<Runtime>::Pointer;

  explicit Graph(State state) noexcept : device_(state->device()), state_(std::move(state)) {}

  DeviceId device_;
  State state_;
};

STREAMGUARD_END_NAMESPACE
