#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "streamguard/core/detail/hash.hpp"
#include "streamguard/core/detail/unlink.hpp"
#include "streamguard/memory/detail/free_blocks.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A best-fit allocator that splits and merges blocks, over segments that it does not own. The heap is plain
/// data.
class BlockHeap {
 public:
  static constexpr std::size_t alignment = 256;
  static constexpr std::size_t mebibyte = std::size_t{1} << 20U;

  static constexpr bool shares_segment(std::size_t bytes) noexcept { return bytes < 10 * mebibyte; }
  static constexpr bool is_small(std::size_t bytes) noexcept { return bytes <= mebibyte; }
  static constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) noexcept {
    return (bytes + unit - 1) / unit * unit;
  }

  BlockHeap() = default;
  BlockHeap(const BlockHeap&) = delete;
  BlockHeap& operator=(const BlockHeap&) = delete;
  ~BlockHeap() {
    while (spare_) delete std::exchange(spare_, spare_->next);
  }

  /// Returns the smallest free block that fits, or null if no block fits.
  [[nodiscard]] STREAMGUARD_INLINE Block* best_fit(std::size_t bytes) const noexcept {
    return free_[is_small(bytes)].best_fit(bytes);
  }

  /// Returns the size of a new segment for a block that does not fit. Up to 10 MiB, blocks share a segment.
  /// Free blocks that are all just too small mean that buffers are growing, so the new segment then gets room
  /// for that growth.
  [[nodiscard]] std::size_t segment_for(std::size_t bytes) const noexcept {
    if (shares_segment(bytes)) return is_small(bytes) ? 2 * mebibyte : 20 * mebibyte;
    const bool growing = free_[0].total_bytes() / 2 >= bytes && free_[0].best_fit(bytes / 4 * 3);
    return round_up(growing ? bytes + bytes / 4 : bytes, 2 * mebibyte);
  }

  /// Allocates in advance, so that the next `take` allocates nothing.
  STREAMGUARD_INLINE void prepare() {
    if (!spare_ || taken_ >= buckets_.size()) grow();
  }

  /// Takes the first `bytes` of a free block.
  STREAMGUARD_INLINE void take(Block& block, std::size_t bytes) noexcept {
    unlist(block);
    if (block.bytes > bytes) {
      Block& rest = *std::exchange(spare_, spare_->next);
      rest.address = block.address + bytes;
      rest.bytes = std::exchange(block.bytes, bytes) - bytes;
      rest.segment = block.segment;
      rest.before = &block;
      rest.after = std::exchange(block.after, &rest);
      if (rest.after) rest.after->before = &rest;
      list(rest);
    }
    index(block);
  }

  /// Returns the taken block that starts at `pointer`, or null.
  [[nodiscard]] STREAMGUARD_INLINE Block* find(const void* pointer) noexcept {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    Block* block = bucket(address);
    while (block && block->address != address) block = block->next;
    return block;
  }

  /// Frees a taken block, which may then be merged into its neighbour and cease to exist.
  STREAMGUARD_INLINE void put(Block& block) noexcept {
    unindex(block);
    Block* first = &block;
    if (block.after && block.after->free) {
      unlist(*block.after);
      absorb_next(block);
    }
    if (block.before && block.before->free) {
      first = block.before;
      unlist(*first);
      absorb_next(*first);
    }
    list(*first);
  }

  /// Adds a new segment, whose one block is free.
  void add_new(Segment& segment) noexcept { list(*segment.first); }

  /// Removes a segment of this heap that consists of one block. That block then counts as taken.
  void remove(Segment& segment) noexcept {
    if (segment.first->free) {
      unlist(*segment.first);
    } else {
      unindex(*segment.first);
    }
  }

  void move_to(BlockHeap& other, Segment& segment) noexcept {
    for (Block* block = segment.first; block; block = block->after) {
      if (block->free) {
        unlist(*block);
        other.list(*block);
      } else {
        unindex(*block);
        other.index(*block);
      }
    }
  }

 private:
  Block*& bucket(std::uintptr_t address) noexcept {
    return buckets_[(scatter(address) >> 32U) & (buckets_.size() - 1)];
  }

  void index(Block& block) noexcept {
    block.next = std::exchange(bucket(block.address), &block);
    ++taken_;
  }

  void unindex(Block& block) noexcept {
    unlink_node(bucket(block.address), block);
    --taken_;
  }

  STREAMGUARD_INLINE void list(Block& block) noexcept { free_[block.segment->for_small].insert(block); }
  STREAMGUARD_INLINE void unlist(Block& block) noexcept { free_[block.segment->for_small].erase(block); }

  void absorb_next(Block& block) noexcept {
    Block& gone = *block.after;
    block.bytes += gone.bytes;
    block.after = gone.after;
    if (block.after) block.after->before = &block;
    gone.next = std::exchange(spare_, &gone);
  }

  STREAMGUARD_COLD void grow() {
    if (!spare_) spare_ = new Block;
    if (taken_ < buckets_.size()) return;
    std::vector<Block*> old(4 * buckets_.size());
    old.swap(buckets_);
    taken_ = 0;
    for (Block* block : old) {
      while (block) index(*std::exchange(block, block->next));
    }
  }

  FreeBlocks free_[2];  ///< The free blocks of large segments and of small segments.
  std::vector<Block*> buckets_ = std::vector<Block*>(64);
  std::size_t taken_ = 0;
  Block* spare_ = nullptr;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
