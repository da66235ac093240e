#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "streamguard/memory/detail/pool_ledger.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// One pass that gives a pool's idle extents back. The pool's lock is released around the source's calls.
template <class Runtime>
class Trimming {
  using Arena = detail::Arena<Runtime>;
  using Segment = typename PoolLedger<Runtime>::Segment;

 public:
  Trimming(PoolLedger<Runtime>& ledger, Extents<Runtime>& extents, PoolLock& lock) noexcept
      : ledger_(ledger), extents_(extents), lock_(lock) {}

  /// Goes on until at most `bytes` are reserved. With `may_wait` the call waits for the device if more
  /// extents would then be idle.
  Status run(std::size_t bytes, bool may_wait) {
    if (extents_.reserved() <= bytes) return {};
    STREAMGUARD_TRY(ledger_.collect(lock_));
    if (may_wait && ledger_.has_unsettled(lock_) && would_wait_help()) STREAMGUARD_TRY(ledger_.settle(lock_));
    gather_unused_segments();
    Status status = unmap(bytes);
    keep_first(status, free_allocations(bytes));
    return status;
  }

 private:
  /// Returns the addresses of the extents that lie wholly between two addresses, which may be none.
  [[nodiscard]] std::pair<std::uintptr_t, std::uintptr_t> extents_in(std::uintptr_t start,
                                                                     std::uintptr_t end) const noexcept {
    auto each = extents_.all().lower_bound(start);
    if (each == extents_.all().end()) return {};
    start = each->first;
    std::uintptr_t last = start;
    for (; each != extents_.all().end() && each->first + each->second.bytes <= end; ++each)
      last = each->first + each->second.bytes;
    return {start, last};
  }

  bool would_wait_help() {
    std::vector<const Block*> waiting;
    ledger_.for_each_arena(lock_, [&](const Arena& arena) {
      for (const auto& entry : arena.waiting) waiting.push_back(entry.second);
    });
    std::sort(waiting.begin(), waiting.end());
    const auto would_be_free = [&](const Block* block) {
      const auto [first, last] = std::equal_range(waiting.begin(), waiting.end(), block);
      return block->free || (!block->live && last - first == std::ptrdiff_t{block->holds});
    };
    bool helps = false;
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
    ledger_.segments.for_each([&](const Segment& segment) {
      const std::lock_guard<SpinLock> guard{segment.arena->lock};
      for (const Block* block = segment.first; block != segment.end && !helps; block = block->after) {
        if (!would_be_free(block)) continue;
        if (std::exchange(end, block->end()) != block->address) start = block->address;
        const auto [first, last] = extents_in(start, end);
        helps = first < last;
      }
    });
    return helps;
  }

  /// An extent may have been divided among several arenas.
  void gather_unused_segments() noexcept {
    ledger_.segments.for_each([&](Segment& segment) {
      Arena& from = *segment.arena;
      if (&from == &ledger_.common) return;
      const std::lock_guard<SpinLock> guard{from.lock};
      const std::lock_guard<SpinLock> other{ledger_.common.lock};
      if (segment.is_unused() && from.is_safe(*segment.first)) ledger_.segments.move(segment, ledger_.common);
    });
  }

  /// The highest addresses go first, since the pool grows there again.
  Status unmap(std::size_t bytes) {
    std::vector<std::uintptr_t> idle;
    ledger_.segments.for_each([&](const Segment& segment) {
      if (!extents_.is_reservation(segment.range)) return;
      const std::lock_guard<SpinLock> guard{segment.arena->lock};
      for (const Block* block = segment.first; block; block = block->after) {
        const auto [first, last] =
            block->free ? extents_in(block->address, block->end()) : decltype(extents_in(0, 0)){};
        if (first < last) idle.push_back(first);
      }
    });
    Status status;
    for (auto address = idle.rbegin(); address != idle.rend() && extents_.reserved() > bytes; ++address)
      keep_first(status, unmap_around(*address, extents_.reserved() - bytes));
    return status;
  }

  /// The stream may have taken the block since it was seen.
  Status unmap_around(std::uintptr_t address, std::size_t excess) {
    const Segment& segment = *ledger_.segments.find(address);
    const std::uintptr_t reservation = segment.range;
    std::unique_lock<SpinLock> guard{segment.arena->lock};
    Block* block = segment.first;
    while (block->end() <= address) block = block->after;
    if (!block->free || !segment.arena->is_safe(*block)) return {};
    auto [start, end] = extents_in(block->address, block->end());
    if (start == end) return {};
    if (end - start > excess) start = std::prev(extents_.all().upper_bound(end - excess))->first;
    ledger_.segments.remove(ledger_.segments.isolate(*block, start, end - start));
    guard.unlock();
    return extents_.unmap(reservation, start, end);
  }

  /// The largest go first.
  Status free_allocations(std::size_t bytes) {
    std::vector<std::pair<std::size_t, std::uintptr_t>> by_size;
    for (const auto& [address, extent] : extents_.all()) {
      if (extent.reservation == 0) by_size.emplace_back(extent.bytes, address);
    }
    std::sort(by_size.rbegin(), by_size.rend());
    Status status;
    for (std::size_t i = 0; i < by_size.size() && extents_.reserved() > bytes; ++i) {
      const auto [size, address] = by_size[i];
      const auto extent = extents_.all().find(address);
      Segment* const segment = ledger_.segments.find(address);
      // Only the holder of the pool's lock uses the common arena.
      if (extent == extents_.all().end() || extent->second.reservation != 0 ||
          segment->arena != &ledger_.common || !segment->is_unused() ||
          segment->first->bytes != extent->second.bytes)
        continue;
      ledger_.segments.remove(*segment);
      keep_first(status, extents_.free(lock_, address));
    }
    return status;
  }

  PoolLedger<Runtime>& ledger_;
  Extents<Runtime>& extents_;
  PoolLock& lock_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
