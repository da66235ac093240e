#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <utility>

#include "streamguard/memory/detail/block_heap.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Which arena has which addresses. A segment is a run of blocks in one arena. Two segments of an arena that
/// touch are joined if they lie in one *range*, which is an allocation of the source or a reservation of
/// addresses. The caller holds the pool's lock, and the locks of the arenas whose segments it changes.
template <class Arena>
class SegmentTable {
 public:
  struct Segment {
    [[nodiscard]] bool is_unused() const noexcept { return first->free && first->after == end; }

    Block* first = nullptr;
    Block* end = nullptr;
    std::uintptr_t range = 0;
    Arena* arena = nullptr;
  };

  SegmentTable() = default;
  SegmentTable(const SegmentTable&) = delete;
  SegmentTable& operator=(const SegmentTable&) = delete;
  ~SegmentTable() {
    for (auto& [address, segment] : segments_) {
      while (segment.first) delete std::exchange(segment.first, segment.first->after);
    }
  }

  /// Returns the segment that holds the address, or null. This needs no arena's lock.
  Segment* find(std::uintptr_t address) noexcept {
    const auto after = segments_.upper_bound(address);
    Segment* const segment = after == segments_.begin() ? nullptr : &std::prev(after)->second;
    return segment && address < segment->end->address ? segment : nullptr;
  }

  /// Calls `visit(segment)` in the order of addresses. It may move that segment.
  template <class Visit>
  void for_each(const Visit& visit) {
    for (auto next = segments_.begin(); next != segments_.end();) {
      const std::uintptr_t end = next->second.end->address;
      visit(next->second);
      next = segments_.lower_bound(end);
    }
  }

  /// Adds free memory to the arena, and returns the segment that holds it.
  Segment& add(Arena& arena, std::uintptr_t range, std::uintptr_t address, std::size_t bytes,
               bool for_small) {
    prepare(arena);
    Block& first = arena.heap.add_segment(address, bytes, for_small);
    return join_neighbours(insert({&first, first.after, range, &arena}));
  }

  /// Makes a part of a free block a segment of its own. The caller moves or removes that segment.
  Segment& isolate(Block& block, std::uintptr_t address, std::size_t bytes) {
    Segment* segment = find(address);
    prepare(*segment->arena);
    if (address + bytes < segment->end->address) divide(*segment, block, address + bytes);
    return address > segment->first->address ? divide(*segment, block, address) : *segment;
  }

  void move(Segment& segment, Arena& to) noexcept {
    Arena& from = *std::exchange(segment.arena, &to);
    for (const Block* block = segment.first; block; block = block->after) {
      if (!block->live) continue;
      from.in_use -= block->bytes;
      to.in_use += block->bytes;
    }
    from.heap.move_segment(*segment.first, *segment.end, to.heap);
    --from.segments;
    ++to.segments;
    join_neighbours(segment);
  }

  /// Removes a segment that is one block.
  void remove(Segment& segment) noexcept {
    const std::uintptr_t address = segment.first->address;
    segment.arena->heap.remove_segment(*segment.first);
    erase(segments_.find(address));
  }

 private:
  using Segments = std::map<std::uintptr_t, Segment>;

  void prepare(Arena& arena) {
    arena.heap.prepare(4);
    while (spare_.size() < 2) spare_.insert({0, Segment{}});
  }

  Segment& insert(const Segment& segment) noexcept {
    auto node = spare_.extract(spare_.begin());
    node.key() = segment.first->address;
    node.mapped() = segment;
    ++segment.arena->segments;
    return segments_.insert(std::move(node)).position->second;
  }

  void erase(typename Segments::iterator segment) noexcept {
    --segment->second.arena->segments;
    spare_.insert(segments_.extract(segment));
  }

  Segment& divide(Segment& segment, Block& block, std::uintptr_t address) noexcept {
    const auto [second, end] = segment.arena->heap.divide_segment(block, address);
    return insert({second, std::exchange(segment.end, end), segment.range, segment.arena});
  }

  Segment& join_neighbours(Segment& segment) noexcept {
    const auto own = segments_.find(segment.first->address);
    join_next(own);
    const auto before = own == segments_.begin() ? own : std::prev(own);
    return before != own && join_next(before) ? before->second : segment;
  }

  bool join_next(typename Segments::iterator entry) noexcept {
    Segment& segment = entry->second;
    const auto next = std::next(entry);
    if (next == segments_.end() || next->first != segment.end->address ||
        next->second.range != segment.range || next->second.arena != segment.arena)
      return false;
    segment.arena->heap.join_segments(*std::exchange(segment.end, next->second.end), *next->second.first);
    erase(next);
    return true;
  }

  Segments segments_;
  std::multimap<std::uintptr_t, Segment>
      spare_;  ///< Spare nodes, so that the steady state allocates nothing.
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
