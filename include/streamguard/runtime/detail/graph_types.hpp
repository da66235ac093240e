#pragma once

// The types that the graph layers and a runtime exchange.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "streamguard/core/launch_config.hpp"
#include "streamguard/core/status.hpp"
#include "streamguard/core/types.hpp"

STREAMGUARD_BEGIN_NAMESPACE

namespace detail {

enum class NodeKind : std::uint8_t {
  empty,
  kernel,
  copy,
  memset,
  host,
  event_record,
  event_wait,
  child,
  allocation,  ///< A stream-ordered allocation or free.
  conditional,
  other,
  host_step,  ///< A step that is not a runtime node. The library calls it between two graphs.
};

/// What decides whether a runtime can run, update or nest a graph. Every member also covers the graph's
/// children.
struct GraphProfile {
  std::size_t nodes = 0;
  /// The number of branches. Each root starts one, and so does each successor after a node's first.
  std::size_t branches = 0;
  std::size_t longest_path = 0;  ///< The length of the longest path, in nodes.
  std::uint32_t kinds = 0;       ///< A bit for each NodeKind.

  static constexpr std::uint32_t bit(NodeKind kind) noexcept { return 1U << static_cast<unsigned>(kind); }

  [[nodiscard]] bool has(NodeKind kind) const noexcept { return (kinds & bit(kind)) != 0; }
  [[nodiscard]] bool is_chain() const noexcept { return branches <= 1; }
  /// Whether the graph can be cloned, and become a child.
  [[nodiscard]] bool can_nest() const noexcept {
    return !has(NodeKind::allocation) && !has(NodeKind::conditional);
  }
};

/// A kernel with either the address of each argument, or, for a module function, one packed buffer.
struct KernelCall {
  const void* function = nullptr;
  LaunchConfig config;
  /// Whether `function` is a module's function, and not the host's address of a `__global__` function.
  bool module = false;
  void** arguments = nullptr;
  void* packed = nullptr;
  std::size_t packed_bytes = 0;

  /// Takes the packed buffer from a launch's list of extra options, in which both vendors use 1 for the
  /// buffer, 2 for its size, and `end` for the end.
  void take_packed(void* const* extra, const void* end) noexcept {
    for (; extra && extra[0] != end; extra += 2) {
      const auto option = reinterpret_cast<std::uintptr_t>(extra[0]);
      if (option == 1) packed = extra[1];
      if (option == 2) packed_bytes = *static_cast<const std::size_t*>(extra[1]);
    }
  }
};

/// Numbers that are equal for two nodes if the nodes do the same in some respect.
using Details = std::vector<std::uint64_t>;

struct Copy {
  void* to = nullptr;
  const void* from = nullptr;
  std::size_t bytes = 0;
};

/// What a copy node touches.
struct CopyReach {
  void* to = nullptr;
  const void* from = nullptr;
  std::size_t to_bytes = 0;  ///< The target's size up to the end of its last row.
  std::size_t from_bytes = 0;

  /// The vendors' parameters of a 3D copy have the same fields.
  template <class Params>
  static CopyReach of(const Params& p) noexcept {
    const auto bytes = [&](const auto& memory, const auto& at) -> std::size_t {
      if (p.extent.width == 0 || p.extent.height == 0 || p.extent.depth == 0) return 0;
      const std::size_t last_row = (at.z + p.extent.depth - 1) * memory.ysize + at.y + p.extent.height - 1;
      return last_row * memory.pitch + at.x + p.extent.width;
    };
    return {p.dstPtr.ptr, p.srcPtr.ptr, bytes(p.dstPtr, p.dstPos), bytes(p.srcPtr, p.srcPos)};
  }
};

/// Adds what a 3D copy does besides its two addresses.
template <class Params>
void add_copy_details(const Params& p, Details& details) {
  details.insert(
      details.end(),
      {p.extent.width, p.extent.height, p.extent.depth, p.srcPos.x, p.srcPos.y, p.srcPos.z, p.dstPos.x,
       p.dstPos.y, p.dstPos.z, p.srcPtr.pitch, p.srcPtr.ysize, p.dstPtr.pitch, p.dstPtr.ysize,
       reinterpret_cast<std::uintptr_t>(p.srcArray), reinterpret_cast<std::uintptr_t>(p.dstArray)});
}

/// Returns whether a 3D copy is of one run of bytes between two plain addresses.
template <class Params>
bool is_linear_copy(const Params& p) noexcept {
  return !p.srcArray && !p.dstArray && p.extent.height == 1 && p.extent.depth == 1 &&
         (p.srcPos.x | p.srcPos.y | p.srcPos.z | p.dstPos.x | p.dstPos.y | p.dstPos.z) == 0;
}

struct Allocation {
  const void* address = nullptr;
  std::size_t bytes = 0;  ///< The size, or 0 for a free.
};

/// What a conditional node of the runtime reads, and how the runtime knows that node.
struct Selector {
  const void* address = nullptr;
  bool is_bool = false;    ///< Whether the value is a bool, and not a 32-bit index.
  std::uint32_t last = 1;  ///< Any greater value counts as `last`.
  std::uint64_t handle = 0;
};

/// A copy of one byte or four to pinned memory that the host is polling, so that only latency matters.
struct Readback {
  Copy copy;
};

struct HostCall {
  void (*function)(void*) = nullptr;
  void* data = nullptr;
};

/// Where a new node goes.
template <class Graph, class Node>
struct Placement {
  Graph graph = nullptr;
  const Node* after = nullptr;
  std::size_t count = 0;
};

/// The nodes of a graph, and its edges, each of which leads from `from[i]` to `to[i]`.
template <class Node>
struct GraphListing {
  std::vector<Node> nodes;
  std::vector<Node> from;
  std::vector<Node> to;

  /// Returns whether the edges make one chain of all the nodes, and both are listed in its order.
  [[nodiscard]] bool is_chain_in_order() const noexcept {
    return from.size() + 1 == nodes.size() && std::equal(from.begin(), from.end(), nodes.begin()) &&
           std::equal(to.begin(), to.end(), nodes.begin() + 1);
  }
};

/// Fills `items` through a call that gives the count for a null pointer, and the items otherwise.
template <class Item, class Query>
Status fetch_all(std::vector<Item>& items, const Query& query) {
  std::size_t count = 0;
  STREAMGUARD_TRY(query(nullptr, count));
  items.resize(count);
  return count == 0 ? Status{} : query(items.data(), count);
}

/// The vendors' memset parameters have the same fields.
template <class Params>
Params memset_params(const Memset& memset) noexcept {
  Params params{};
  params.dst = memset.to;
  params.value = memset.pattern;
  params.elementSize = memset.element_bytes;
  params.width = memset.count;
  params.height = 1;
  params.pitch = memset.count * memset.element_bytes;
  return params;
}

/// A fill of several rows counts as one linear fill that covers them all.
template <class Params>
Memset memset_of(const Params& params) noexcept {
  const std::size_t above = params.height > 1 ? (params.height - 1) * params.pitch / params.elementSize : 0;
  return {params.dst, params.value, params.elementSize, above + params.width};
}

}  // namespace detail

STREAMGUARD_END_NAMESPACE
