#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/memory/detail/capture_order.hpp"
#include "streamguard/memory/detail/scratch.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Equal calls, equal addresses]
// A cache compares a new recording of a key with those that it has kept, so the same allocations have to give
// the same addresses. A recording therefore tries the regions of its scratch from the oldest on, and fills
// each from its start. It extends only the newest region and those that it has added, and never as far as one
// of its requests was refused. So a recording that finds the scratch as an equal one has left it makes the
// same choices, and takes no more.

/// Places the blocks of one recording in its scratch, and splits and merges them as an arena does. A block
/// that the recording has freed is *spare*, and serves the lanes that follow that free. The pool's lock
/// guards this object.
template <class Runtime>
class ScratchLayout {
  using Heap = PoolHeap<Runtime>;
  using Place = typename Scratch<Runtime>::Place;

 public:
  using Capture = typename Runtime::CaptureInfo;

  /// `home` is a stream whose work so far comes before any launch of the scratch's graphs from now on.
  ScratchLayout(Heap& heap, Scratch<Runtime>& scratch, std::optional<std::uint64_t> home) noexcept
      : heap_(heap), scratch_(scratch), home_(home) {}

  /// Returns the lane of a stream that a call names.
  std::uint32_t enter(const void* stream, const Capture& capture) {
    const std::uint32_t lane = order_.find(stream);
    if (lane == order_.lanes()) {
      lanes_.resize(lane + 1);
      order_.add(stream);
    }
    order_.mark(lane, capture);
    return lane;
  }

  [[nodiscard]] std::uint32_t lane_of(const void* stream) const noexcept { return order_.find(stream); }

  /// Returns a held block for the lane that has just been entered.
  Result<Block*> place(PoolLock& lock, std::size_t bytes, std::uint32_t lane, const Capture& capture) {
    if (!has_opened_) open_regions(lock);
    const bool for_small = is_small(bytes);
    Block* block = lanes_[lane].spare[for_small].best_fit(bytes);
    if (!block && lanes_.size() > 1) {
      STREAMGUARD_TRY(order_.update(lane, capture));
      block = find_in_other_lanes(bytes, lane);
    }
    if (block) return &take(*block, bytes);
    Series& series = series_[for_small];
    for (std::size_t i = series.closed;; ++i) {
      if (i == series.bins.size()) STREAMGUARD_TRY(add_region(lock, bytes, lane));
      // Another thread of the recording may have gone on while the pool grew.
      i = (std::max)(i, series.closed);
      if (i - series.closed == open_bins) close_bin(bins_[series.bins[series.closed++]]);
      STREAMGUARD_TRY(take_from_bin(lock, bins_[series.bins[i]], bytes, lane, block));
      if (block) return block;
    }
  }

  /// Allocates what `free` needs.
  void prepare_free(std::uint32_t lane, const std::vector<std::uint32_t>& users) {
    auto& awaited = lanes_[lane].awaited;
    if (!users.empty()) awaited.resize(lanes_.size());
    for (const std::uint32_t user : users) make_room(awaited[user].blocks);
  }

  /// Makes a block that is no longer live spare, once the lane follows the work that its other users have
  /// now.
  void free(Block& block, std::uint32_t lane, const std::vector<std::uint32_t>& users) noexcept {
    block.recorded.awaited = 0;
    for (const std::uint32_t user : users) {
      if (user == lane) continue;
      lanes_[lane].awaited[user].blocks.push_back({order_.note_free(user), &block});
      ++block.recorded.awaited;
    }
    if (block.recorded.awaited == 0) put(block, lane);
  }

  /// Ends the recording, and returns the bytes that its graph holds.
  std::size_t close(const PoolLock& lock) noexcept {
    std::size_t used = 0;
    std::size_t unused = 0;
    for (const Place region : regions_) {
      const std::size_t bytes = top_in(region) - region->first->address;
      used += bytes;
      unused += bytes == 0 ? region->bytes() : 0;
    }
    const bool outgrows = has_grown_ && scratch_.sequence && unused > used / 4;
    const auto leaves = [&](Place region) {
      region->is_open = false;
      const bool is_unused = top_in(region) == region->first->address;
      region->is_outgrown = is_unused && outgrows;
      is_unused ? scratch_.leave(lock, region, this) : scratch_.shrink(lock, region);
      return is_unused;
    };
    regions_.erase(std::remove_if(regions_.begin(), regions_.end(), leaves), regions_.end());
    order_ = {};
    lanes_.clear();
    bins_ = {};
    return used;
  }

  /// Gives the scratch up, after `close`.
  void leave(const PoolLock& lock) noexcept {
    for (const Place region : std::exchange(regions_, {})) scratch_.leave(lock, region, this);
  }

  [[nodiscard]] bool is_outgrown() const noexcept {
    return std::any_of(regions_.begin(), regions_.end(), [](Place region) { return region->is_outgrown; });
  }

 private:
  /// A block is tried in so many bins at most, which keeps a recording's time linear.
  static constexpr std::size_t open_bins = 32;

  /// A part of a region that this recording may use. An open bin keeps its last spare block and its untouched
  /// rest for when nothing else fits, as a heap keeps its tail.
  struct Bin {
    Place region;
    std::uintptr_t start = 0;
    std::uintptr_t top = 0;  ///< The start of the rest.
    Block* last = nullptr;   ///< The block that ends at `top`, or null.
    Block* rest = nullptr;
    std::uintptr_t limit = 0;  ///< The bin is not extended to this address or beyond.
  };

  struct Awaited {
    std::vector<std::pair<std::uint32_t, Block*>> blocks;  ///< Each with a count of the other lane's frees.
    std::size_t next = 0;
  };

  struct Lane {
    FreeBlocks spare[2];
    std::vector<Awaited> awaited;  ///< The blocks that this lane has freed, by the lane that they wait for.
  };

  /// The bins of one size, in the order of their use.
  struct Series {
    std::vector<std::uint32_t> bins;
    std::size_t closed = 0;
  };

  /// Returns what `change(heap)` does with the heap that has the block.
  template <class Change>
  decltype(auto) with_heap_of(const Block& block, const Change& change) {
    auto& arena = heap_.arena_of(block);
    const std::lock_guard<SpinLock> guard{arena.lock};
    return change(arena.heap);
  }

  // The recording's own entry is the last one in each region that it has open.
  static std::uintptr_t& top_in(Place region) noexcept { return region->tops.back().second; }

  [[nodiscard]] bool is_small(std::size_t bytes) const noexcept {
    return BlockHeap::is_small(request(bytes).sought());
  }

  void add_bin(Place region, Block& block) noexcept {
    block.recorded = {static_cast<std::uint32_t>(bins_.size())};
    series_[block.for_small].bins.push_back(block.recorded.bin);
    bins_.push_back({region, block.address, block.address, nullptr, &block});
  }

  void prepare_bin() {
    make_room(bins_);
    for (Series& series : series_) make_room(series.bins);
  }

  void open_regions(const PoolLock& /*lock*/) {
    has_opened_ = true;
    for (Place region = scratch_.regions.begin(); region != scratch_.regions.end(); ++region) {
      if (region->is_open || region->is_outgrown) continue;
      make_room(regions_);
      region->tops.emplace_back(this, region->first->address);
      region->is_open = true;
      regions_.push_back(region);
      auto& arena = heap_.arena_of(*region->first);
      const std::lock_guard<SpinLock> guard{arena.lock};
      const auto is_usable = [&](Block& block) {
        if (block.address >= region->end || block.live || block.holds > 1) return false;
        block.left_graph = block.left_graph && !arena.is_safe(block);
        return !block.left_graph || (home_ && arena.identity == home_);
      };
      for (Block* block = region->first; block->address < region->end; block = block->after) {
        if (!is_usable(*block)) continue;
        while (is_usable(*block->after)) arena.heap.merge_taken(*block);
        prepare_bin();
        add_bin(region, *block);
      }
    }
    for (const Series& series : series_) {
      if (!series.bins.empty()) bins_[series.bins.back()].limit = UINTPTR_MAX;
    }
  }

  Status add_region(PoolLock& lock, std::size_t bytes, std::uint32_t lane) {
    const bool for_small = is_small(bytes);
    std::size_t idle = lanes_[lane].spare[for_small].total_bytes();
    for (std::size_t i = series_[for_small].closed; i < series_[for_small].bins.size(); ++i)
      idle += free_at_top(bins_[series_[for_small].bins[i]], lane);
    typename Scratch<Runtime>::Regions made(1);
    const Place region = made.begin();
    region->tops.emplace_back(this, 0);
    STREAMGUARD_TRY_ASSIGN(Block* const block, heap_.take_for_graph(lock, request(bytes, idle)));
    ScopeExit on_exception{[&] { heap_.release(lock, *block); }};
    make_room(regions_);
    prepare_bin();
    on_exception.dismiss();
    region->first = block;
    region->end = block->end();
    top_in(region) = block->address;
    scratch_.regions.splice(scratch_.regions.end(), made);
    regions_.push_back(region);
    add_bin(region, *block);
    bins_.back().limit = UINTPTR_MAX;
    has_grown_ = true;
    return {};
  }

  [[nodiscard]] typename Heap::GraphRequest request(std::size_t bytes, std::size_t idle = 0) const noexcept {
    return {bytes, home_, scratch_.sequence && heap_.limit() >= roomy_limit, idle};
  }

  void close_bin(Bin& bin) noexcept {
    Block* const last = std::exchange(bin.last, nullptr);
    if (last && last->recorded.is_spare) list(*last);
  }

  [[nodiscard]] bool serves(const Block* block, std::uint32_t lane) const noexcept {
    return block && block->recorded.is_spare &&
           order_.follows(lane, block->recorded.lane, block->recorded.frees);
  }

  [[nodiscard]] std::size_t free_at_top(const Bin& bin, std::uint32_t lane) const noexcept {
    return (serves(bin.last, lane) ? bin.last->bytes : 0) + (bin.rest ? bin.rest->bytes : 0);
  }

  /// Leaves `block` null if the bin has no room, and cannot be extended.
  Status take_from_bin(const PoolLock& lock, Bin& bin, std::size_t bytes, std::uint32_t lane, Block*& block) {
    if (const std::size_t have = free_at_top(bin, lane); have < bytes) {
      const Block& end = bin.rest ? *bin.rest : *bin.last;
      const std::uintptr_t needed = end.end() + bytes - have;
      if (needed >= bin.limit || end.end() != bin.region->end) return {};
      STREAMGUARD_TRY_ASSIGN(Block* const more, heap_.take_after(lock, end, request(bytes - have)));
      if (!more) bin.limit = needed;
      if (!more) return {};
      bin.region->end = more->end();
      more->recorded = {end.recorded.bin};
      if (bin.rest) with_heap_of(*bin.rest, [&](BlockHeap& heap) { heap.merge_taken(*bin.rest); });
      if (!bin.rest) bin.rest = more;
    }
    const bool reuses = serves(bin.last, lane);
    const std::size_t have = reuses ? bin.last->bytes : 0;
    if (have < bytes) {
      Block& next = *bin.rest;
      with_heap_of(next, [&](BlockHeap& heap) {
        heap.prepare();
        bin.rest = next.bytes > bytes - have ? &heap.split_taken(next, bytes - have) : nullptr;
        bin.top = next.end();
        if (reuses) heap.merge_taken(*bin.last);
      });
      Block* const before = reuses ? nullptr : std::exchange(bin.last, &next);
      if (before && before->recorded.is_spare) list(*before);
    }
    block = &take(*bin.last, bytes);
    return {};
  }

  Block* find_in_other_lanes(std::size_t bytes, std::uint32_t lane) noexcept {
    const bool for_small = is_small(bytes);
    auto& awaited = lanes_[lane].awaited;
    for (std::uint32_t user = 0; user < awaited.size(); ++user) {
      auto& [blocks, next] = awaited[user];
      for (; next < blocks.size() && order_.follows(lane, user, blocks[next].first); ++next) {
        if (--blocks[next].second->recorded.awaited == 0) put(*blocks[next].second, lane);
      }
    }
    Block* best = lanes_[lane].spare[for_small].best_fit(bytes);
    for (std::size_t other = 0; !best && other < lanes_.size(); ++other) {
      Block* const block = lanes_[other].spare[for_small].best_fit(bytes);
      if (serves(block, lane)) best = block;
    }
    return best;
  }

  /// Takes the first bytes of a spare block, or all of one that has just left the rest of its bin.
  Block& take(Block& block, std::size_t bytes) {
    Bin& bin = bins_[block.recorded.bin];
    with_heap_of(block, [&](BlockHeap& heap) {
      if (block.bytes > bytes) heap.prepare();
      if (block.recorded.is_spare) unlist(block);
      if (block.bytes == bytes) return;
      Block& rest = heap.split_taken(block, bytes);
      if (bin.last == &block) bin.last = &rest;
      list(rest);
    });
    block.recorded.is_spare = false;
    top_in(bin.region) = (std::max)(top_in(bin.region), block.end());
    return block;
  }

  /// Makes the block spare, and merges it with the lane's spare neighbours.
  void put(Block& block, std::uint32_t lane) noexcept {
    Bin& bin = bins_[block.recorded.bin];
    const auto merges = [&](const Block* other) {
      return other->address >= bin.start && other->address < bin.top && other->recorded.is_spare &&
             other->recorded.lane == lane;
    };
    with_heap_of(block, [&](BlockHeap& heap) {
      const auto absorb_next = [&](Block& first) {
        if (bin.last == first.after) bin.last = &first;
        heap.merge_taken(first);
      };
      Block* first = &block;
      if (merges(block.after)) {
        unlist(*block.after);
        absorb_next(block);
      }
      if (block.before && merges(block.before)) {
        first = block.before;
        unlist(*first);
        absorb_next(*first);
      }
      first->recorded = {block.recorded.bin, lane, order_.note_free(lane), 0, true};
      list(*first);
    });
  }

  [[nodiscard]] bool is_last(const Block& block) const noexcept {
    return bins_[block.recorded.bin].last == &block;
  }

  void list(Block& block) noexcept {
    if (!is_last(block)) lanes_[block.recorded.lane].spare[block.for_small].insert(block);
  }

  void unlist(Block& block) noexcept {
    if (!is_last(block)) lanes_[block.recorded.lane].spare[block.for_small].erase(block);
  }

  Heap& heap_;
  Scratch<Runtime>& scratch_;
  const std::optional<std::uint64_t> home_;
  std::vector<Place> regions_;
  CaptureOrder<Runtime> order_;
  std::vector<Lane> lanes_;
  std::vector<Bin> bins_;
  Series series_[2];
  bool has_opened_ = false;
  bool has_grown_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
