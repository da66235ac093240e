// Remembers which blocks each executable graph was made for, once they are freed, so that a launch can be
// told from one into the blocks that have taken their place.
#pragma once

#include <cstdint>
#include <map>
#include <set>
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

  /// `life` has been freed.
  void freed(const Life& life);

  /// Returns the block that a launch of the graph was meant to use, or null if that is the present one.
  const Life* former_owner(const Operation& launch, const Allocation& allocation, std::uintptr_t address) {
    return launch.graph != nullptr && !freed_.empty() ? find(launch, allocation, address) : nullptr;
  }

  /// This thread's launches mean the present blocks of the range. An empty one takes the latest back.
  void mean(Range range);

 private:
  struct Graph {
    std::uint64_t made;
    std::map<std::uintptr_t, Life> owners{};  // by address, where they have been looked up
  };

  const Life* find(const Operation& launch, const Allocation& allocation, std::uintptr_t address);
  [[nodiscard]] const Life* freed_owner(std::uintptr_t address, std::uint64_t tick) const;
  [[nodiscard]] bool has_graph_within(const Life& life) const;

  std::unordered_map<const void*, Graph> graphs_;
  std::set<std::uint64_t> made_;               // the ticks of those
  std::multimap<std::uintptr_t, Life> freed_;  // by beginning; those in whose life a graph was made
  std::size_t largest_ = 0;                    // of those
  std::size_t crowded_above_ = 0;
  std::map<std::thread::id, std::vector<Range>> meant_;
};

}  // namespace vgpu::check
