#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "streamguard/runtime/graph_types.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

using Index = std::uint32_t;
using Edge = std::pair<Index, Index>;  ///< From, to.

/// A graph's nodes and edges without their arguments. Graphs of equal shape can update each other.
struct Shape {
  struct Node {
    NodeKind kind = NodeKind::empty;
    std::uintptr_t variant = 0;
    friend bool operator==(Node a, Node b) noexcept { return a.kind == b.kind && a.variant == b.variant; }
  };

  std::vector<Node> nodes;
  std::vector<Edge> edges;  ///< Sorted, once measured.
  GraphProfile profile;

  friend bool operator==(const Shape& a, const Shape& b) { return a.nodes == b.nodes && a.edges == b.edges; }

  /// Completes the profile, and returns the nodes in a dependency order that is otherwise their own.
  std::vector<Index> measure() {
    std::sort(edges.begin(), edges.end());
    std::vector<Index> inputs(nodes.size());
    std::vector<Index> first_edge(nodes.size() + 1);
    for (const auto& [from, to] : edges) {
      ++inputs[to];
      ++first_edge[from + 1];
    }
    for (std::size_t i = 0; i < nodes.size(); ++i) first_edge[i + 1] += first_edge[i];

    std::priority_queue<Index, std::vector<Index>, std::greater<>> ready;
    for (Index i = 0; i < nodes.size(); ++i) {
      note(nodes[i].kind);
      if (inputs[i] == 0) ready.push(i);
    }
    profile.branches = profile.roots = ready.size();
    profile.longest_path = profile.widest_fork_to_join = 0;

    std::vector<Index> order;
    std::vector<Index> missing = inputs;
    std::vector<std::size_t> depth(nodes.size(), 1);
    while (!ready.empty()) {
      const Index node = order.emplace_back(ready.top());
      ready.pop();
      const std::size_t width = first_edge[node + 1] - first_edge[node];
      if (width > 1) profile.branches += width - 1;
      profile.longest_path = std::max(profile.longest_path, depth[node]);
      for (Index edge = first_edge[node]; edge < first_edge[node + 1]; ++edge) {
        const Index next = edges[edge].second;
        if (width > 1 && inputs[next] > 1)
          profile.widest_fork_to_join = std::max(profile.widest_fork_to_join, width);
        depth[next] = std::max(depth[next], depth[node] + 1);
        if (--missing[next] == 0) ready.push(next);
      }
    }
    return order;
  }

  /// Takes on what a child's nodes imply.
  void include(const GraphProfile& child) noexcept {
    profile.has_copy |= child.has_copy;
    profile.has_event_record |= child.has_event_record;
    profile.has_host |= child.has_host;
    profile.has_allocation |= child.has_allocation;
  }

 private:
  void note(NodeKind kind) noexcept {
    profile.has_child |= kind == NodeKind::child;
    profile.has_copy |= kind == NodeKind::copy;
    profile.has_event_record |= kind == NodeKind::event_record;
    profile.has_host |= kind == NodeKind::host;
    profile.has_allocation |= kind == NodeKind::allocation;
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
