// Remembers which blocks each executable graph was made for, once they are freed, so that a launch can be
// told from one into the blocks that have taken their place.
#pragma once

#include <cstdint>
#include <map>
#include <thread>
#include <unordered_map>
#include <vector>

#include "allocations.hpp"

namespace vgpu::check {

class GraphOwners {
 public:
  /// The graph has been instantiated or changed, and so means the blocks that are live.
  void graph_made(const void* graph, std::uint64_t tick);
  void graph_destroyed(const void* graph);

  void freed(const Life& life);

  /// Returns the block that a launch of the graph was meant to use, or null if that is the present one.
  const Life* former_owner(const Operation& launch, const Allocation& allocation, std::uintptr_t address) {
    return launch.graph != nullptr && any_freed_ ? find(launch, allocation, address) : nullptr;
  }

  /// This thread's launches mean the present blocks of the range. An empty one takes the latest back.
  void mean(Range range);

 private:
  using Owners = std::map<std::uintptr_t, Life>;  // by end; they do not overlap

  const Life* find(const Operation& launch, const Allocation& allocation, std::uintptr_t address);
  static void put(Owners& owners, const Life& life);

  std::unordered_map<const void*, std::uint64_t> ticks_;
  std::map<std::uint64_t, Owners> by_tick_;
  std::map<std::thread::id, std::vector<Range>> meant_;
  bool any_freed_ = false;
};

}  // namespace vgpu::check
