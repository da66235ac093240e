#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "streamguard/core/detail/hash.hpp"
#include "streamguard/core/detail/unlink.hpp"
#include "streamguard/memory/detail/free_blocks.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A best-fit allocator that splits and merges the blocks of segments. The heap is plain data. A function
/// that makes blocks takes them from the spare ones, which `prepare` provides.
///
/// One segment may be able to grow. The free block at its end is the *tail*, which is used only if nothing
/// else fits, since whatever is left of the tail makes the next growth smaller.
class BlockHeap {
 public:
  static constexpr std::size_t alignment = 256;
  static constexpr std::size_t mebibyte = std::size_t{1} << 20U;

  static constexpr bool shares_segment(std::size_t bytes) noexcept { return bytes < 10 * mebibyte; }
  static constexpr bool is_small(std::size_t bytes) noexcept { return bytes <= mebibyte; }
  static constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) noexcept {
    return (bytes + unit - 1) / unit * unit;
  }

  /// Returns the size of a segment for a block that does not fit. Memory that is `idle` and was too small
  /// means that buffers are growing, so a large segment then gets room for that growth.
  static constexpr std::size_t segment_for(std::size_t bytes, std::size_t idle = 0) noexcept {
    if (shares_segment(bytes)) return is_small(bytes) ? 2 * mebibyte : 20 * mebibyte;
    return round_up(bytes + (std::min)(bytes / 2, idle), 2 * mebibyte);
  }

  BlockHeap() = default;
  BlockHeap(const BlockHeap&) = delete;
  BlockHeap& operator=(const BlockHeap&) = delete;
  ~BlockHeap() {
    while (spare_) delete std::exchange(spare_, spare_->next);
  }

  /// Returns the smallest free block that fits, or else the tail if that fits, or else null.
  [[nodiscard]] STREAMGUARD_INLINE Block* best_fit(std::size_t bytes) const noexcept {
    Block* const block = free_[is_small(bytes)].best_fit(bytes);
    return block ? block : tail_for(bytes);
  }

  /// Returns the first block that fits and that `accepts` takes, in the order of `best_fit`, or null.
  template <class Accepts>
  Block* first_fit(std::size_t bytes, const Accepts& accepts) const {
    if (Block* block = free_[is_small(bytes)].first_fit(bytes, accepts)) return block;
    Block* const tail = tail_for(bytes);
    return tail && accepts(*tail) ? tail : nullptr;
  }

  [[nodiscard]] std::size_t free_bytes() const noexcept {
    const Block* const tail = tail_for(mebibyte + 1);
    return free_[0].total_bytes() + free_[1].total_bytes() + (tail ? tail->bytes : 0);
  }

  /// Allocates in advance, so that one block can be split.
  STREAMGUARD_INLINE void prepare() {
    if (!spare_ || taken_ >= buckets_.size()) prepare(1);
  }

  STREAMGUARD_COLD void prepare(std::size_t blocks) {
    Block** link = &spare_;
    for (; blocks > 0; --blocks, link = &(*link)->next) {
      if (!*link) *link = new Block;
    }
    if (taken_ < buckets_.size()) return;
    std::vector<Block*> old(4 * buckets_.size());
    old.swap(buckets_);
    taken_ = 0;
    for (Block* block : old) {
      while (block) index(*std::exchange(block, block->next));
    }
  }

  /// Takes the first `bytes` of a free block.
  STREAMGUARD_INLINE void take(Block& block, std::size_t bytes) noexcept {
    unlist(block);
    if (block.bytes > bytes) list(split(block, bytes));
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
    merge_and_list(block);
  }

  /// Splits a taken block after `bytes`, and returns the rest, which is taken too.
  Block& split_taken(Block& block, std::size_t bytes) noexcept {
    Block& rest = split(block, bytes);
    rest.free = rest.live = rest.plain = false;
    rest.left_graph = block.left_graph;
    rest.holds = block.holds;
    rest.recorded = block.recorded;
    index(rest);
    return rest;
  }

  /// Merges a taken block and the taken block after it.
  void merge_taken(Block& block) noexcept {
    block.left_graph = block.left_graph || block.after->left_graph;
    unindex(*block.after);
    absorb_next(block);
  }

  // A segment is known by its first block, and by the block that ends it.

  /// Makes a free segment, and returns its first block. This takes two spare blocks.
  Block& add_segment(std::uintptr_t address, std::size_t bytes, bool for_small) noexcept {
    Block& first = fresh(address, bytes, for_small);
    first.after = &fresh(address + bytes, 0, for_small);
    first.after->before = &first;
    list(first);
    return first;
  }

  /// Removes a segment that is one block.
  void remove_segment(Block& first) noexcept {
    if (first.after == top_) set_top(nullptr);
    first.free ? unlist(first) : unindex(first);
    recycle(*first.after);
    recycle(first);
  }

  /// Makes this the segment that can grow, or none.
  void set_top(Block* end) noexcept {
    Block* const changed[] = {top_ && top_->before->free ? top_->before : nullptr,
                              end && end != top_ && end->before->free ? end->before : nullptr};
    for (Block* block : changed) {
      if (block) unlist(*block);
    }
    top_ = end;
    for (Block* block : changed) {
      if (block) list(*block);
    }
  }

  /// Divides a segment at `address`, which lies in the free block or at one of its ends, but at neither end
  /// of the segment. Returns the first block of the second part and the new end of the first. This takes up
  /// to two spare blocks.
  std::pair<Block*, Block*> divide_segment(Block& block, std::uintptr_t address) noexcept {
    Block* second = address == block.address ? &block : block.after;
    if (second->address != address) {
      unlist(block);
      second = &split(block, address - block.address);
      list(block);
      list(*second);
    }
    Block& end = fresh(address, 0, block.for_small);
    end.before = std::exchange(second->before, nullptr);
    end.before->after = &end;
    return {second, &end};
  }

  /// Joins a segment and the one that begins at its end.
  void join_segments(Block& end, Block& first) noexcept {
    if (&end == top_) set_top(nullptr);
    first.before = end.before;
    first.before->after = &first;
    recycle(end);
    if (!first.free) return;
    unlist(first);
    merge_and_list(first);
  }

  /// Gives a segment, which no stream may still be using freed parts of, to another heap. Spare blocks come
  /// back in return, so that memory which always flows one way allocates none.
  void move_segment(Block& first, Block& end, BlockHeap& other) noexcept {
    const bool was_top = &end == top_;
    if (was_top) set_top(nullptr);
    for (Block* block = &first; block; block = block->after) {
      block->freed_at = 0;
      if (other.spare_) recycle(*std::exchange(other.spare_, other.spare_->next));
      if (block == &end) break;
      if (block->free) {
        unlist(*block);
        other.list(*block);
      } else {
        unindex(*block);
        other.index(*block);
      }
    }
    if (was_top && !other.top_) other.set_top(&end);
  }

 private:
  [[nodiscard]] STREAMGUARD_INLINE Block* tail_for(std::size_t bytes) const noexcept {
    Block* const last = top_ && !is_small(bytes) ? top_->before : nullptr;
    return last && last->free && last->bytes >= bytes ? last : nullptr;
  }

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

  STREAMGUARD_INLINE void list(Block& block) noexcept {
    block.free = true;
    if (block.after != top_) free_[block.for_small].insert(block);
  }

  STREAMGUARD_INLINE void unlist(Block& block) noexcept {
    block.free = false;
    if (block.after != top_) free_[block.for_small].erase(block);
  }

  STREAMGUARD_INLINE void merge_and_list(Block& block) noexcept {
    Block* first = &block;
    // The block before is unlisted first, while its successor still shows that it is not the tail.
    if (block.before && block.before->free) {
      first = block.before;
      unlist(*first);
      absorb_next(*first);
    }
    if (first->after->free) {
      unlist(*first->after);
      absorb_next(*first);
    }
    list(*first);
  }

  Block& fresh(std::uintptr_t address, std::size_t bytes, bool for_small) noexcept {
    Block& block = *std::exchange(spare_, spare_->next);
    block = Block{};
    block.address = address;
    block.bytes = bytes;
    block.for_small = for_small;
    return block;
  }

  void recycle(Block& block) noexcept { block.next = std::exchange(spare_, &block); }

  /// The rest is neither listed nor indexed, and has no state but that of a block which nobody has.
  STREAMGUARD_INLINE Block& split(Block& block, std::size_t bytes) noexcept {
    Block& rest = *std::exchange(spare_, spare_->next);
    rest.address = block.address + bytes;
    rest.bytes = std::exchange(block.bytes, bytes) - bytes;
    rest.before = &block;
    rest.after = std::exchange(block.after, &rest);
    rest.after->before = &rest;
    rest.for_small = block.for_small;
    rest.live = false;
    rest.plain = true;
    rest.freed_at = block.freed_at;
    rest.holds = 0;
    return rest;
  }

  STREAMGUARD_INLINE void absorb_next(Block& block) noexcept {
    Block& gone = *block.after;
    block.bytes += gone.bytes;
    block.freed_at = (std::max)(block.freed_at, gone.freed_at);
    block.after = gone.after;
    block.after->before = &block;
    recycle(gone);
  }

  FreeBlocks free_[2];    ///< The free blocks of large segments and of small segments, without the tail.
  Block* top_ = nullptr;  ///< The end of the segment that can grow, or null.
  std::vector<Block*> buckets_ = std::vector<Block*>(64);
  std::size_t taken_ = 0;
  Block* spare_ = nullptr;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
