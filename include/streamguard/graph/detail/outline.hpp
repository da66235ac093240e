#pragma once

// This file reads one of the runtime's graphs, and edits it without knowing what its nodes do. The device
// must be current.

#include <cstddef>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/core/detail/counted.hpp"
#include "streamguard/core/detail/share.hpp"
#include "streamguard/core/result.hpp"
#include "streamguard/graph/detail/shape.hpp"
#include "streamguard/stream/detail/unique_handle.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The nodes of a graph that somebody else owns, in a dependency order.
template <class Runtime>
struct Outline {
  using Graphs = typename Runtime::Graphs;
  using Native = typename Runtime::NativeGraph;
  using Node = typename Runtime::Node;

  Native graph = nullptr;
  std::vector<Node> nodes;
  Shape shape;
  std::vector<Outline> children;  ///< One outline for each child node.

  friend bool operator==(const Outline& a, const Outline& b) {
    return a.shape == b.shape && a.children == b.children;
  }

  /// Reads the graph. A graph with no nodes gets an empty node, since as a child it would crash HIP 5. The
  /// function recurses into children, never along edges.
  Status read(Native native) {
    STREAMGUARD_TRY(read_own_nodes(native));
    children.clear();
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (shape.nodes[i].kind != NodeKind::child) continue;
      Native inner = nullptr;
      STREAMGUARD_TRY(Graphs::child_graph(nodes[i], inner));
      STREAMGUARD_TRY(children.emplace_back().read(inner));
      include(shape.profile, children.back().shape.profile);
    }
    return {};
  }

  /// Returns the first error of `visit(node, kind)`, called in a dependency order with children in their
  /// place.
  template <class Visit>
  Status for_each_node(const Visit& visit) const {
    auto child = children.begin();
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const NodeKind kind = shape.nodes[i].kind;
      STREAMGUARD_TRY(kind == NodeKind::child ? (child++)->for_each_node(visit) : visit(nodes[i], kind));
    }
    return {};
  }

  /// Rewires the graph and its children into chains, and reads the graph again.
  Status make_chain() {
    if (shape.profile.is_chain()) return {};
    for (Outline& child : children) {
      if (!child.shape.profile.is_chain() && !Graphs::can_edit_clones()) {
        return {Errc::unsupported, "this runtime cannot keep the order of a child graph with branches"};
      }
      STREAMGUARD_TRY(child.make_chain());
    }
    STREAMGUARD_TRY(rewire(nodes));
    return read(graph);
  }

  Status clone(GraphHandle<Runtime>& handle) const {
    return handle.create([&](Native& made) { return Graphs::clone_graph(made, graph); });
  }

  /// Makes a chain of each list of nodes. The lists do not overlap.
  ///
  /// A node holds more than the runtime tells, so it cannot be made again from its parameters. Each chain is
  /// therefore a clone, less the other nodes.
  Status cut(const std::vector<std::vector<Index>>& lists, std::vector<GraphHandle<Runtime>>& chains) const {
    GraphHandle<Runtime> all;
    Outline cloned;
    STREAMGUARD_TRY(clone(all));
    STREAMGUARD_TRY(cloned.read_own_nodes(all.get()));
    if (!(cloned.shape == shape))
      return {Errc::unsupported, "the runtime's clone of a graph has another shape"};

    std::vector<Node> kept;
    std::vector<Node> unused = cloned.nodes;
    std::vector<std::size_t> sizes;
    for (const auto& list : lists) {
      for (const Index node : list) kept.push_back(std::exchange(unused[node], nullptr));
      sizes.push_back(list.size());
    }
    STREAMGUARD_TRY(cloned.rewire(kept));
    for (const Node node : unused) {
      if (node) STREAMGUARD_TRY(Graphs::destroy_node(node));
    }
    return halve(std::move(all), kept.data(), sizes.data(), sizes.size(), chains);
  }

 private:
  Status read_own_nodes(Native native) {
    GraphListing<Node> listing;
    auto& [listed, from, to] = listing;
    graph = native;
    shape = {};
    STREAMGUARD_TRY(Graphs::list(graph, listing));
    if (listed.empty()) STREAMGUARD_TRY(Graphs::add_empty(listed.emplace_back(), {graph}));
    std::unordered_map<Node, Index> index(listed.size());
    for (const Node node : listed) {
      index.insert({node, static_cast<Index>(shape.nodes.size())});
      Shape::Node& described = shape.nodes.emplace_back();
      STREAMGUARD_TRY(Graphs::describe(node, described.kind, described.variant));
    }
    for (std::size_t i = 0; i < from.size(); ++i) {
      shape.edges.emplace_back(index.find(from[i])->second, index.find(to[i])->second);
    }
    nodes.clear();
    for (const Index node : shape.sort_nodes()) nodes.push_back(listed[node]);
    shape.measure();
    return {};
  }

  Status rewire(const std::vector<Node>& chain) const {
    // The last edges are removed first, since HIP 5 revisits everything downstream of an edge that it
    // removes.
    std::vector<Edge> edges = shape.edges;
    std::sort(edges.begin(), edges.end(), [](Edge a, Edge b) { return a.second > b.second; });
    std::vector<Node> from;
    std::vector<Node> to;
    for (const Edge& edge : edges) {
      from.push_back(nodes[edge.first]);
      to.push_back(nodes[edge.second]);
    }
    return Graphs::rewire(graph, from, to, chain);
  }

  /// Cuts `chain`, whose nodes are `order`, into `count` chains of the given sizes. Cloning the whole chain
  /// for each part would take quadratic time.
  static Status halve(GraphHandle<Runtime> chain, const Node* order, const std::size_t* sizes,
                      std::size_t count, std::vector<GraphHandle<Runtime>>& chains) {
    if (count == 1) {
      chains.push_back(std::move(chain));
      return {};
    }
    const std::size_t half = count / 2;
    std::size_t head = 0;
    for (std::size_t i = 0; i < half; ++i) head += sizes[i];

    GraphHandle<Runtime> tail;
    Outline cloned;
    STREAMGUARD_TRY(tail.create([&](Native& made) { return Graphs::clone_graph(made, chain.get()); }));
    STREAMGUARD_TRY(cloned.read_own_nodes(tail.get()));
    for (std::size_t i = cloned.nodes.size(); i-- > 0;) {
      STREAMGUARD_TRY(Graphs::destroy_node(i < head ? cloned.nodes[i] : order[i]));
    }
    STREAMGUARD_TRY(halve(std::move(chain), order, sizes, half, chains));
    return halve(std::move(tail), cloned.nodes.data() + head, sizes + half, count - half, chains);
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
