#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/memory/detail/arena_table.hpp"
#include "streamguard/memory/detail/block_watches.hpp"
#include "streamguard/memory/detail/declared_uses.hpp"
#include "streamguard/memory/detail/extents.hpp"
#include "streamguard/memory/detail/segment_table.hpp"
#include "streamguard/stream/detail/block_owners.hpp"
#include "streamguard/stream/detail/device_wait.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Streams that are gone]
// A buffer's destructor cannot mark its stream, and the stream may never make another call. The pool is told
// when an OwnedStream or a thread is about to end, and marks the stream then. Once that mark is reached, the
// arena is *retired*: its memory goes to the common arena, and it serves another stream.
//
// Any other stream is only seen to be quiet while newer streams come. If all its frees are known to be done,
// retiring its arena is safe even if it calls again. Otherwise its memory is *stranded*, and only a wait for
// the device releases it. The pool does that in place of growing once enough is stranded.

/// Who has a claim on each block of a pool, and when each claim ends. See Note [Reuse in stream order].
/// Thread-safe. A function that takes a PoolLock needs the pool's lock and no arena's lock.
template <class Runtime>
class PoolLedger {
 public:
  using Arena = detail::Arena<Runtime>;
  using Segment = typename SegmentTable<Arena>::Segment;

  PoolLedger(DeviceId on, MemoryKind kind) : device(on), is_pinned(kind == MemoryKind::pinned) {}

  const DeviceId device;
  const bool is_pinned;  ///< The blocks of such a pool all lie in the common arena.
  /// This arena belongs to no stream. What is free there is free for everybody, and what waits there waits
  /// for the whole device.
  Arena common;
  Arena scratch;  ///< This arena keeps the end of the graphs' shared scratch free, so that it can grow.
  ArenaTable<Runtime> arenas;
  SegmentTable<Arena> segments;

  [[nodiscard]] PoolLock lock() { return PoolLock{mutex_}; }

  /// Returns the stream's arena, locked, or null if the stream has no arena.
  Arena* lock_arena(std::uint64_t identity) noexcept {
    if (Arena* arena = arenas.try_lock(identity)) return arena;
    const PoolLock guard = lock();
    Arena* const arena = arenas.find(identity);
    if (arena) arena->lock.lock();
    return arena;
  }

  /// Returns the stream's arena, or the common one. It stays the stream's until the next `collect`.
  Arena& arena_for(const PoolLock& lock, std::optional<std::uint64_t> identity) {
    if (!identity) return common;
    Arena* arena = arenas.find(*identity);
    if (!arena) {
      retire_finished(lock);
      arena = &arenas.add(*identity);
    }
    arenas.hint_at(*arena);
    return *arena;
  }

  Arena& arena_of(const Block& block) noexcept { return *segments.find(block.address)->arena; }

  /// Calls `visit` for each arena, which is locked during that call.
  template <class Visit>
  void for_each_arena(const PoolLock& /*lock*/, const Visit& visit) {
    const auto locked = [&](Arena& arena) {
      const std::lock_guard<SpinLock> guard{arena.lock};
      visit(arena);
    };
    locked(common);
    locked(scratch);
    for (Arena* arena : arenas.active()) locked(*arena);
  }

  // Blocks

  /// Returns the live block that starts at `pointer`. From now on only the holder of the pool's lock can free
  /// the block.
  Result<Block*> find_live(const PoolLock& /*lock*/, const void* pointer) {
    const Segment* segment = segments.find(reinterpret_cast<std::uintptr_t>(pointer));
    if (!segment) return error(Errc::invalid_argument, "%p is not memory of this pool", pointer);
    const std::lock_guard<SpinLock> guard{segment->arena->lock};
    Block* block = segment->arena->heap.find(pointer);
    if (!block || !block->live)
      return error(Errc::invalid_argument, "%p is not the start of a live block; was it freed before?",
                   pointer);
    block->plain = false;
    return block;
  }

  /// Calls `visit(item, block)` for each item whose `address` is the pool's, while the block's arena is
  /// locked. The addresses ascend.
  template <class Items, class Visit>
  void for_each_block(const PoolLock& /*lock*/, Items& items, const Visit& visit) {
    for (auto item = std::begin(items); item != std::end(items);) {
      const Segment* segment = segments.find(item->address);
      if (!segment) {
        ++item;
        continue;
      }
      const std::lock_guard<SpinLock> guard{segment->arena->lock};
      for (Block* block = segment->first; item != std::end(items) && item->address < segment->end->address;
           ++item) {
        if (Block* at = segment->arena->heap.find(reinterpret_cast<const void*>(item->address))) block = at;
        while (block->end() <= item->address) block = block->after;
        visit(*item, *block);
      }
    }
  }

  /// Ends the flag when the live block is freed. The block's arena is locked.
  void watch(Block& block, const Liveness& flag) { watches_.add(block, flag); }

  /// Gives a held block to the user, or takes a live one back, which then counts as held.
  void set_live(const PoolLock& /*lock*/, Block& block, bool live, void* stream = nullptr) noexcept {
    Arena& arena = arena_of(block);
    const std::lock_guard<SpinLock> guard{arena.lock};
    if (live) {
      arena.hand_out(block, stream);
      block.identity.reset();
      held -= block.bytes;
    } else {
      watches_.end(block);
      arena.take_back(block);
      held += block.bytes;
    }
    block.plain = false;
  }

  /// Keeps a block from being reused until `release`.
  void hold(const PoolLock& /*lock*/, Block& block) noexcept {
    const std::lock_guard<SpinLock> guard{arena_of(block).lock};
    block.plain = false;
    ++block.holds;
  }

  void release(const PoolLock& /*lock*/, Block& block) noexcept {
    Arena& arena = arena_of(block);
    const std::lock_guard<SpinLock> guard{arena.lock};
    if (--block.holds > 0 || block.live) return;
    held -= block.bytes;
    arena.put(block);
  }

  void add_use(const PoolLock& /*lock*/, Block& block, Arena& stream) { uses_.add(block, stream); }

  /// Holds a live block for each stream that has declared a use of it, and forgets those uses. Such a stream
  /// may be gone or capturing, so it is marked during its own next call. After an exception the uses are
  /// still declared.
  void hold_for_users(const PoolLock& lock, Block& block) {
    uses_.for_each_user(block, [&](Arena& stream) { hold_for(lock, block, stream); });
    uses_.remove(block);
  }

  /// Frees a live block behind the work that an arena's stream has now, or behind no stream's for null.
  void free_behind(const PoolLock& lock, Block& block, Arena* stream) {
    if (stream) release_reached(lock, *stream);
    const bool in_order = stream && stream != &common && stream == &arena_of(block);
    uses_.for_each_user(block, [&](Arena& user) {
      release_reached(lock, user);
      if (&user != stream) hold_for(lock, block, user);
    });
    if (stream && !in_order) hold_for(lock, block, *stream);
    uses_.remove(block);
    if (in_order) {
      const std::lock_guard<SpinLock> guard{stream->lock};
      stream->note_free(block);
    }
    hold(lock, block);
    set_live(lock, block, false);
    release(lock, block);
  }

  // Streams

  /// Parts an arena from its stream, which will get no more work. The stream's claims on live blocks end with
  /// the work that it has now.
  void close(const PoolLock& lock, Arena& arena) {
    const std::optional<std::uint64_t> identity = arena.identity;
    {
      const std::lock_guard<SpinLock> guard{arena.lock};
      arenas.detach(arena, false);
    }
    uses_.end_uses_of(arena, [&](Block& block) { hold_for(lock, block, arena); });
    if (arena.segments == 0 && !is_pinned) return;
    segments.for_each([&](const Segment& segment) {
      // No call that names a stream changes either arena without the pool's lock.
      if (segment.arena != &arena && (!is_pinned || segment.arena != &common)) return;
      for (Block* block = segment.first; block; block = block->after) {
        if (!block->live || block->identity != identity) continue;
        hold_for(lock, *block, arena);
        block->orphaned = true;
      }
    });
  }

  /// Finds out how far the streams have come, and releases what waited for them.
  Status collect(const PoolLock& lock) noexcept {
    Status status = arenas.active().empty() ? Status{} : relaxed_on<Runtime>(device, [&] {
      for (Arena* arena : arenas.active()) STREAMGUARD_TRY(arena->marks.poll());
      return Status{};
    });
    release_reached(lock, common);
    retire_finished(lock);
    return status;
  }

  /// Waits for the device, after which nothing that was freed before waits for a stream. HIP's wait misses a
  /// stream that was destroyed during another thread's such wait, so the call waits for the marks too.
  Status settle(PoolLock& lock) {
    struct Counts {
      Arena* arena;
      std::uint64_t frees;
      std::uint64_t marked;
    };
    std::vector<Counts> counts;
    for_each_arena(lock, [&](Arena& arena) {
      counts.push_back({&arena, arena.frees, arena.marks.latest()});
    });
    STREAMGUARD_TRY(unlocked(lock, [&] {
      STREAMGUARD_TRY(wait_for_device<Runtime>(device));
      for (const Counts& each : counts) {
        if (each.marked > each.arena->marks.reached())
          STREAMGUARD_TRY(
              relaxed_on<Runtime>(device, [&] { return each.arena->marks.wait_for(each.marked); }));
        each.arena->marks.advance_to(each.frees);
      }
      return Status{};
    }));
    return collect(lock);
  }

  [[nodiscard]] bool has_unsettled(const PoolLock& lock) noexcept {
    bool any = false;
    for_each_arena(lock, [&](const Arena& arena) { any = any || !arena.is_settled(); });
    return any;
  }

  /// Returns whether so much is stranded that `settle` is better than growing beyond `reserved` bytes. See
  /// Note [Streams that are gone].
  [[nodiscard]] bool has_much_stranded(const PoolLock& lock, std::size_t reserved) noexcept {
    std::size_t bytes = common.waiting_bytes();
    for_each_arena(lock, [&](const Arena& arena) {
      if (&arena != &common && arena.is_stranded()) bytes += arena.heap.free_bytes() + arena.waiting_bytes();
    });
    return bytes >= (std::max)(64 * BlockHeap::mebibyte, reserved / 16) || common.waiting.size() >= 1024;
  }

  MemoryPoolStats stats(const PoolLock& lock) noexcept {
    MemoryPoolStats now = retired_;
    for_each_arena(lock, [&](const Arena& arena) { arena.add_to(now); });
    retired_.peak_in_use = now.peak_in_use = (std::max)(now.peak_in_use, now.in_use);
    now.held = held;
    return now;
  }

  std::size_t held =
      0;  ///< The bytes of the blocks that are taken and not live. The pool's lock guards this.

 private:
  /// Holds the block until the work that the arena's stream has now is done. The stream's next call marks
  /// that work.
  void hold_for(const PoolLock& lock, Block& block, Arena& stream) {
    auto& count = stream.waiting.emplace_back(0, &block).first;
    hold(lock, block);
    const std::lock_guard<SpinLock> guard{stream.lock};
    count = ++stream.frees;
    stream.demand_mark();
  }

  void release_reached(const PoolLock& lock, Arena& arena) noexcept {
    auto entry = arena.waiting.begin();
    for (; entry != arena.waiting.end() && entry->first <= arena.marks.reached(); ++entry)
      release(lock, *entry->second);
    arena.waiting.erase(arena.waiting.begin(), entry);
  }

  /// Lets all that waits for a stranded arena's stream wait for the device instead. A graph's blocks cannot
  /// be held for anything else, so an arena with such blocks stays as it is.
  void give_up_on(const PoolLock& lock, Arena& arena) {
    std::unique_lock<SpinLock> guard{arena.lock};
    if (!arena.is_stranded() || !arena.is_forgettable()) return;
    std::vector<Block*> unsafe;
    segments.for_each([&](const Segment& segment) {
      for (Block* block = segment.first; segment.arena == &arena && block != segment.end;
           block = block->after) {
        if (!arena.is_safe(*block)) unsafe.push_back(block);
      }
    });
    if (std::any_of(unsafe.begin(), unsafe.end(),
                    [](const Block* block) { return !block->free && !block->live; }))
      return;
    make_room(common.waiting, unsafe.size() + arena.waiting.size());
    if (arena.identity) arenas.detach(arena, true);
    guard.unlock();
    for (Block* block : unsafe) {
      guard.lock();
      if (block->free) {
        held += block->bytes;
        arena.heap.take(*block, block->bytes);
        Runtime::note_block(block->pointer(), block->bytes, true);  // It will be put back once more.
      }
      guard.unlock();
      hold_for(lock, *block, common);
    }
    for (const auto& [count, block] : arena.waiting) common.waiting.emplace_back(++common.frees, block);
    arena.waiting.clear();
    arena.marks.advance_to(arena.frees);
  }

  void retire_finished(const PoolLock& lock) noexcept {
    for (std::size_t i = arenas.active().size(); i-- > 0;) {
      Arena& arena = *arenas.active()[i];
      release_reached(lock, arena);
      report<Runtime>(without_throwing([&] {
        give_up_on(lock, arena);
        return Status{};
      }));
      const std::lock_guard<SpinLock> guard{arena.lock};
      if (!arena.can_retire()) continue;
      if (arena.identity) arenas.detach(arena, true);
      uses_.move_uses(arena, common);
      const std::lock_guard<SpinLock> other{common.lock};
      if (arena.segments > 0) {
        segments.for_each([&](Segment& segment) {
          if (segment.arena == &arena) segments.move(segment, common);
        });
      }
      arena.add_to(retired_);
      arenas.recycle(i);
    }
  }

  std::mutex mutex_;
  MemoryPoolStats retired_;  ///< What the retired arenas have done.
  DeclaredUses<Arena> uses_;
  BlockWatches watches_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
