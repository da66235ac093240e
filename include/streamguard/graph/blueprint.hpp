#pragma once

#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/graph/shape.hpp"
#include "streamguard/stream/release_queue.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

template <class Runtime>
using GraphHandle = UniqueHandle<Runtime, typename Runtime::NativeGraph, &Runtime::Graphs::destroy_graph>;

/// Whether a graph is to be launched or to become part of another.
enum class Role { primary, child };

/// Whether the runtime's scheduler would lose some of these edges, so that the nodes must form a chain.
template <class Runtime>
bool needs_chain(const GraphProfile& profile, Role role) noexcept {
  using Graphs = typename Runtime::Graphs;
  return !profile.is_chain() &&
         !(role == Role::child ? Graphs::children_can_branch : Graphs::can_branch(profile));
}

/// Adds a node, made by `add(node, place)`, to an open capture as the stream's next operation.
template <class Runtime, class Add>
Status append_to_capture(StreamRef<Runtime> stream, const Add& add) {
  typename Runtime::Capture capture;
  STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
  if (!capture.graph) return stream.refuse(CaptureState::invalidated, "add work to");
  typename Runtime::Node node = nullptr;
  STREAMGUARD_TRY(add(node, typename Runtime::Graphs::Place{capture.graph, capture.tips, capture.tip_count}));
  return Runtime::Graphs::continue_after(stream.handle, node);
}

/// A graph that is not instantiated, and the objects that its work needs. The device must be current.
template <class Runtime>
struct Blueprint {
  using Graphs = typename Runtime::Graphs;
  using Native = typename Runtime::NativeGraph;
  using Node = typename Runtime::Node;

  Resources resources;  // First, so that they outlive the graph.
  GraphHandle<Runtime> graph;
  Shape shape;
  bool node_priorities = false;

  /// Finds the shape of `graph`, and mends whatever the runtime could not run as it stands.
  Status read(Role role) { return read(graph.get(), shape, role); }

  Status require_nestable() const noexcept {
    if (!shape.profile.has_allocation) return {};
    return {Errc::unsupported, "a graph with stream-ordered allocations cannot be nested in another"};
  }

  /// Makes a copy part of the capture that is open on `stream`. A raw HIP launch would run it at once.
  Status add_to_capture(StreamRef<Runtime> stream, QueueState<Runtime>& queue,
                        const Resources& attached) const {
    STREAMGUARD_TRY(require_nestable());
    if (!resources.empty() || !attached.empty()) {
      STREAMGUARD_TRY(queue.keep_in_recording(stream, [&](Resources& kept) {
        append(kept, resources);
        append(kept, attached);
      }));
    }
    return relaxed<Runtime>([&] {
      GraphHandle<Runtime> clone;
      STREAMGUARD_TRY(chain_for_nesting(clone));
      const Native child = clone ? clone.get() : graph.get();
      // The caller's graph may branch, and HIP's scheduler orders branches only through ordinary nodes.
      const auto fence = [&] {
        return Graphs::children_can_branch ? Status{} : append_to_capture(stream, Graphs::add_empty);
      };
      STREAMGUARD_TRY(fence());
      STREAMGUARD_TRY(append_to_capture(
          stream, [&](Node& node, const auto& at) { return Graphs::add_child(node, at, child); }));
      return fence();
    });
  }

 private:
  /// Makes a chain of a clone, or failing that of the graph itself. `shape` still describes what was
  /// instantiated, which has its own copy of the edges.
  Status chain_for_nesting([[maybe_unused]] GraphHandle<Runtime>& clone) const {
    if constexpr (!Graphs::children_can_branch) {
      if (shape.profile.is_chain()) return {};
      if (Graphs::can_rewire_clones()) {
        STREAMGUARD_TRY(clone.create([&](Native& made) { return Graphs::clone_graph(made, graph.get()); }));
      }
      Shape chain;
      STREAMGUARD_TRY(read(clone ? clone.get() : graph.get(), chain, Role::child));
    }
    return {};
  }

  // This recurses into children, never along edges.
  static Status read(Native native, Shape& found, Role role, [[maybe_unused]] bool is_clone = false) {
    std::vector<Node> nodes;
    STREAMGUARD_TRY(Graphs::nodes(native, nodes));
    if (nodes.empty() && role == Role::child)
      STREAMGUARD_TRY(Graphs::add_empty(nodes.emplace_back(), {native}));
    STREAMGUARD_TRY(read_nodes(nodes, found));
    STREAMGUARD_TRY(read_edges(native, nodes, found));
    const std::vector<Index> order = found.measure();
    if constexpr (!Graphs::children_can_branch) {
      if (needs_chain<Runtime>(found.profile, role)) {
        if (is_clone && !Graphs::can_rewire_clones()) {
          return {Errc::unsupported, "this runtime cannot keep the order of a child graph with branches"};
        }
        STREAMGUARD_TRY(make_chain(native, nodes, order, found.edges));
        // The runtime lists nodes in an order that follows the edges.
        STREAMGUARD_TRY(read(native, found, role));
        found.profile.rewired = true;
      }
    }
    return {};
  }

  static Status read_nodes(const std::vector<Node>& nodes, Shape& found) {
    found = {};
    for (const Node node : nodes) {
      Shape::Node& described = found.nodes.emplace_back();
      STREAMGUARD_TRY(Graphs::describe(node, described.kind, described.variant));
      if (described.kind != NodeKind::child) continue;
      Native child = nullptr;
      Shape inner;
      STREAMGUARD_TRY(Graphs::child_graph(node, child));
      STREAMGUARD_TRY(read(child, inner, Role::child, true));
      found.include(inner.profile);
    }
    return {};
  }

  static Status read_edges(Native native, const std::vector<Node>& nodes, Shape& found) {
    std::vector<Node> from;
    std::vector<Node> to;
    STREAMGUARD_TRY(Graphs::edges(native, from, to));
    std::unordered_map<Node, Index> index(nodes.size());
    for (Index i = 0; i < nodes.size(); ++i) index.emplace(nodes[i], i);
    for (std::size_t i = 0; i < from.size(); ++i) {
      found.edges.emplace_back(index.find(from[i])->second, index.find(to[i])->second);
    }
    return {};
  }

  static Status make_chain(Native native, const std::vector<Node>& nodes, const std::vector<Index>& order,
                           std::vector<Edge> edges) {
    std::vector<Node> chain;
    std::vector<Index> position(nodes.size());
    for (const Index node : order) {
      position[node] = static_cast<Index>(chain.size());
      chain.push_back(nodes[node]);
    }
    // Last edges first, since HIP 5 revisits everything downstream of an edge that it removes.
    std::sort(edges.begin(), edges.end(),
              [&](Edge a, Edge b) { return position[a.second] > position[b.second]; });
    std::vector<Node> from;
    std::vector<Node> to;
    for (const Edge& edge : edges) {
      from.push_back(nodes[edge.first]);
      to.push_back(nodes[edge.second]);
    }
    return Graphs::rewire(native, from, to, chain);
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
