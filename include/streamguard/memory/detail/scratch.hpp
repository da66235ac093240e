#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "streamguard/memory/detail/pool_heap.hpp"
#include "streamguard/stream/detail/sequence.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The memory in which some graphs, which never run at once, place their blocks. These are one graph, those
/// of a cache's key, or all that share a pool's scratch. The pool's lock guards this object.
template <class Runtime>
class Scratch {
 public:
  /// A run of blocks, each of which the region holds once. It reaches as far as its graphs have used it.
  struct Region {
    [[nodiscard]] std::size_t bytes() const noexcept { return end - first->address; }

    Block* first = nullptr;
    std::uintptr_t end = 0;
    std::vector<std::pair<const void*, std::uintptr_t>> tops;  ///< Each graph, with the end of what it uses.
    bool is_open = true;       ///< Whether a recording has the region, which no other may then use.
    bool is_outgrown = false;  ///< Whether later recordings leave the region alone, so that it can go.
  };
  using Regions = std::list<Region>;
  using Place = typename Regions::iterator;

  explicit Scratch(PoolHeap<Runtime>& heap) noexcept : heap_(heap) {}

  Regions regions;                ///< The oldest comes first.
  std::set<const void*> sharers;  ///< The graphs that have used shared scratch.
  Counted<Sequence<Runtime>>
      sequence;  ///< What keeps those graphs apart, or null if the scratch is not shared.

  /// Takes a graph out of a region.
  void leave(const PoolLock& lock, Place region, const void* graph) noexcept {
    auto& tops = region->tops;
    tops.erase(std::find_if(tops.begin(), tops.end(), [&](const auto& top) { return top.first == graph; }));
    shrink(lock, region);
  }

  /// Gives back the part of a region that no graph uses, unless a recording has the region.
  void shrink(const PoolLock& lock, Place region) noexcept {
    std::uintptr_t top = region->first->address;
    for (const auto& each : region->tops) top = (std::max)(top, each.second);
    if (region->is_open || top == region->end) return;
    auto& arena = heap_.arena_of(*region->first);
    std::unique_lock<SpinLock> guard{arena.lock};
    Block* block = region->first;
    while (block->end() <= top) block = block->after;
    if (block->address < top) {
      // A block that stays whole may reach into memory that only a failed recording had the right to use.
      const bool splits = !block->live && block->holds == 1 && without_throwing([&] {
                                                                 arena.heap.prepare();
                                                                 return Status{};
                                                               }).ok();
      if (splits) arena.heap.split_taken(*block, top - block->address);
      block->left_graph = block->left_graph || !splits;
      top = block->end();
      block = block->after;
    }
    const std::uintptr_t end = std::exchange(region->end, top);
    while (top < end) {
      top = block->end();
      Block& released = *std::exchange(block, block->after);
      guard.unlock();
      heap_.release(lock, released);
      guard.lock();
    }
    if (region->tops.empty()) regions.erase(region);
  }

 private:
  PoolHeap<Runtime>& heap_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
