#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "streamguard/runtime/detail/graph_types.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

using Index = std::uint32_t;
using Edge = std::pair<Index, Index>;  ///< The node that an edge leaves, and the node that it enters.

constexpr Index no_index = ~Index{0};

/// Returns `first` for sorted edges: the edges that leave node `i` are from `first[i]` up to `first[i + 1]`.
inline std::vector<Index> first_edges(std::size_t nodes, const std::vector<Edge>& edges) {
  std::vector<Index> first(nodes + 1);
  for (const Edge& edge : edges) ++first[edge.first + 1];
  for (std::size_t i = 0; i < nodes; ++i) first[i + 1] += first[i];
  return first;
}

/// A graph's nodes and edges without their arguments. Graphs of equal shape can update each other.
struct Shape {
  struct Node {
    NodeKind kind = NodeKind::empty;
    std::uintptr_t variant = 0;
    friend bool operator==(Node a, Node b) noexcept { return a.kind == b.kind && a.variant == b.variant; }
  };

  std::vector<Node> nodes;
  std::vector<Edge> edges;  ///< After `measure`, the edges are sorted and each edge leads to a later node.
  GraphProfile profile;

  friend bool operator==(const Shape& a, const Shape& b) { return a.nodes == b.nodes && a.edges == b.edges; }

  /// Puts the nodes in a dependency order that otherwise keeps their present order, and returns the old index
  /// of each node.
  std::vector<Index> sort_nodes() {
    std::sort(edges.begin(), edges.end());
    const std::vector<Index> first = first_edges(nodes.size(), edges);
    std::vector<Index> missing(nodes.size());
    for (const Edge& edge : edges) ++missing[edge.second];
    std::priority_queue<Index, std::vector<Index>, std::greater<>> ready;
    for (Index i = 0; i < nodes.size(); ++i) {
      if (missing[i] == 0) ready.push(i);
    }
    std::vector<Index> order;
    std::vector<Index> position(nodes.size());
    std::vector<Node> sorted;
    while (!ready.empty()) {
      const Index node = ready.top();
      ready.pop();
      position[node] = static_cast<Index>(order.size());
      order.push_back(node);
      sorted.push_back(nodes[node]);
      for (Index edge = first[node]; edge < first[node + 1]; ++edge) {
        if (--missing[edges[edge].second] == 0) ready.push(edges[edge].second);
      }
    }
    nodes = std::move(sorted);
    for (Edge& edge : edges) edge = {position[edge.first], position[edge.second]};
    return order;
  }

  /// Finds the profile of nodes that are in a dependency order.
  void measure() {
    if (!std::is_sorted(edges.begin(), edges.end())) std::sort(edges.begin(), edges.end());
    profile = {};
    profile.nodes = nodes.size();
    std::vector<Index> depth(nodes.size(), 1);
    for (std::size_t i = 0; i < edges.size(); ++i) {
      const auto [from, to] = edges[i];
      depth[to] = (std::max)(depth[to], depth[from] + 1);
      if (i > 0 && edges[i - 1].first == from) ++profile.branches;
    }
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      profile.kinds |= GraphProfile::bit(nodes[i].kind);
      profile.longest_path = (std::max)(profile.longest_path, std::size_t{depth[i]});
      if (depth[i] == 1) ++profile.branches;
    }
  }
};

/// Adds a child's share to the profile of its parent. The longest path becomes an upper bound.
inline void include(GraphProfile& parent, const GraphProfile& child) noexcept {
  parent.nodes += child.nodes;
  parent.branches += child.branches - 1;
  parent.longest_path += child.longest_path;
  parent.kinds |= child.kinds;
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
