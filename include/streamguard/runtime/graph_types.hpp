#pragma once

// What the graph layers and a runtime say to each other.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "streamguard/core/status.hpp"

STREAMGUARD_BEGIN_NAMESPACE

struct Dim3 {
  // Not explicit, so that a plain number serves as a one-dimensional size.
  constexpr Dim3(unsigned along_x = 1, unsigned along_y = 1, unsigned along_z = 1) noexcept
      : x(along_x), y(along_y), z(along_z) {}

  unsigned x;
  unsigned y;
  unsigned z;
};

struct LaunchConfig {
  Dim3 grid{};
  Dim3 block{};
  unsigned shared_bytes = 0;  ///< Dynamic shared memory of each block.
};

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
  other,
};

/// What decides whether a runtime can run, update or nest a graph. The flags cover its children too.
struct GraphProfile {
  std::size_t roots = 0;
  std::size_t branches = 0;      ///< Each root starts one, and so does each successor after a node's first.
  std::size_t longest_path = 0;  ///< In nodes.
  /// The most successors of any fork that leads straight to a join; 0 if there is no such fork.
  std::size_t widest_fork_to_join = 0;
  bool has_child = false;
  bool has_copy = false;
  bool has_event_record = false;
  bool has_host = false;
  bool has_allocation = false;
  bool rewired = false;  ///< It was recorded with branches, and then made a chain.

  [[nodiscard]] bool is_chain() const noexcept { return branches <= 1; }
};

/// A kernel with either the address of each argument, or, for a module function, one packed buffer.
struct KernelCall {
  const void* function = nullptr;
  LaunchConfig config;
  void** arguments = nullptr;  ///< Null for a module function.
  void* packed = nullptr;
  std::size_t packed_bytes = 0;
};

struct Copy {
  void* to = nullptr;
  const void* from = nullptr;
  std::size_t bytes = 0;
};

struct Memset {
  void* to = nullptr;
  std::uint32_t pattern = 0;
  unsigned element_bytes = 1;
  std::size_t count = 0;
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

}  // namespace detail

STREAMGUARD_END_NAMESPACE
