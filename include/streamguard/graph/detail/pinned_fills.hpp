#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "streamguard/graph/detail/outline.hpp"
#include "streamguard/graph/detail/stream_call.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Fills in the form of host calls that own nothing, since a node may be copied into a capture that the
/// library cannot follow. A call's data is its pattern and the number of its region. Each region is stored
/// once and kept for ever.
class HostFills {
 public:
  /// The fill must not be empty.
  STREAMGUARD_LOCAL static HostCall call_for(const Memset& fill) {
    Table& all = table();
    const Region region{reinterpret_cast<std::uintptr_t>(fill.to), fill.element_bytes, fill.count};
    const std::lock_guard<std::mutex> lock{all.mutex};
    make_room(all.regions);
    const auto [entry, fresh] = all.numbers.insert({region, all.regions.size()});
    if (fresh) all.regions.push_back(region);
    return {run, reinterpret_cast<void*>(entry->second << 32U | fill.pattern)};
  }

 private:
  using Region = std::array<std::uintptr_t, 3>;  ///< A region's address, element size and element count.

  struct Table {
    std::mutex mutex;
    std::vector<Region> regions;
    std::map<Region, std::uint64_t> numbers;
  };

  /// Returns the table, which is never destroyed, since a launch may outlast `main`.
  STREAMGUARD_LOCAL static Table& table() {
    static auto* const all = new Table;
    return *all;
  }

  STREAMGUARD_LOCAL static void run(void* data) {
    const std::uint64_t word = reinterpret_cast<std::uintptr_t>(data);
    std::unique_lock<std::mutex> lock{table().mutex};
    const auto [address, element_bytes, count] = table().regions[word >> 32U];
    lock.unlock();
    auto* const bytes = reinterpret_cast<unsigned char*>(address);
    // The hosts of these runtimes are little-endian, so the pattern is in the word's first bytes.
    std::memcpy(bytes, &word, element_bytes);
    for (std::size_t done = element_bytes, total = element_bytes * count; done < total; done *= 2)
      std::memcpy(bytes + done, bytes, (std::min)(done, total - done));
  }
};

/// Makes a host node of each fill that the runtime would lose, in a graph that the runtime will run
/// unchanged. See Note [Calls in place of nodes]. The device must be current.
template <class Runtime>
class PinnedFills {
 public:
  using Graphs = typename Runtime::Graphs;
  using Node = typename Runtime::Node;

  /// Replaces the fills, and reads the outline again if any fill was replaced.
  static Status replace_all(Outline<Runtime>& outline) {
    if (!Graphs::loses_pinned_fills() || !outline.shape.profile.has(NodeKind::memset)) return {};
    bool changed = false;
    STREAMGUARD_TRY(replace_in(outline, changed));
    if (!changed) return {};
    STREAMGUARD_TRY(outline.read(outline.graph));
    return typename Graphs::Reader{outline.graph}.require_sound();
  }

 private:
  static Status replace_in(Outline<Runtime>& outline, bool& changed) {
    for (Outline<Runtime>& child : outline.children) STREAMGUARD_TRY(replace_in(child, changed));
    std::vector<Node> nodes = outline.nodes;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (outline.shape.nodes[i].kind != NodeKind::memset) continue;
      Memset fill;
      MemoryPlace place;
      STREAMGUARD_TRY(Graphs::read_fill(nodes[i], fill));
      if (fill.count > 0) STREAMGUARD_TRY(Runtime::locate(fill.to, place));
      if (place.kind != MemoryPlace::Kind::pinned) continue;
      fill.to = place.on_host;
      STREAMGUARD_TRY(Graphs::add(nodes[i], {outline.graph}, HostFills::call_for(fill)));
      changed = true;
    }
    for (const auto& [from, to] : outline.shape.edges) {
      if (nodes[from] != outline.nodes[from] || nodes[to] != outline.nodes[to])
        STREAMGUARD_TRY(Graphs::rewire(outline.graph, {}, {}, {nodes[from], nodes[to]}));
    }
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (nodes[i] != outline.nodes[i]) STREAMGUARD_TRY(Graphs::destroy_node(outline.nodes[i]));
    }
    return {};
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
