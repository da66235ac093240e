#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/core/detail/hash.hpp"
#include "streamguard/core/detail/process.hpp"
#include "streamguard/core/detail/scope_exit.hpp"
#include "streamguard/core/detail/share.hpp"
#include "streamguard/memory/detail/arena.hpp"
#include "streamguard/memory/detail/block_watches.hpp"
#include "streamguard/memory/detail/segment_source.hpp"
#include "streamguard/stream/detail/block_owners.hpp"
#include "streamguard/stream/detail/device_wait.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The segments and arenas of a pool; see Note [Reuse in stream order]. The heap knows nothing of captures.
/// Thread-safe.
///
/// The common arena belongs to no stream. What is free there is free for everybody, and what waits there
/// waits for the whole device.
template <class Runtime>
class PoolHeap final : BlockOwner {
 public:
  using Arena = detail::Arena<Runtime>;
  using Lock = std::unique_lock<std::mutex>;

  /// With `whole_blocks` each block is one allocation of the runtime, which outlives the heap if the block is
  /// live.
  PoolHeap(DeviceId device, const MemoryPoolOptions& options, bool whole_blocks,
           const BlockOwners& graphs = {})
      : device_(device),
        limit_(options.limit),
        whole_blocks_(whole_blocks),
        is_pinned_(options.kind == MemoryKind::pinned),
        source_(device, options.kind, options.source) {
    listing_.open(this, graphs);
  }
  PoolHeap(const PoolHeap&) = delete;
  PoolHeap& operator=(const PoolHeap&) = delete;
  ~PoolHeap() {
    listing_.close();
    wait_for_visitors();
    if (!source_.free_waits() && !segments_.empty())
      report<Runtime>(with_retry([&] { return wait_for_device<Runtime>(device_); }));
    for (const auto& [address, owned] : segments_) {
      const Segment& segment = *owned.segment;
      if (!whole_blocks_ || !segment.first->live)
        report<Runtime>(source_.free(segment.first->pointer(), segment.bytes));
    }
  }

  [[nodiscard]] Process process() const noexcept { return process_; }
  [[nodiscard]] DeviceId device() const noexcept { return device_; }
  [[nodiscard]] Arena& common() noexcept { return common_; }
  [[nodiscard]] Lock lock() { return Lock{mutex_}; }
  [[nodiscard]] std::size_t limit() const noexcept { return limit_; }
  [[nodiscard]] std::size_t reserved() const noexcept { return reserved_; }

  /// Returns the stream's arena, locked, or null if the arena has to be looked up under the pool's lock.
  STREAMGUARD_INLINE Arena* try_lock_arena(std::uint64_t identity) noexcept {
    for (std::size_t i = 0; i < probes; ++i) {
      const Hint& hint = hints_[(scatter(identity) >> 57U) + i];
      Arena* arena = hint.identity.load(std::memory_order_relaxed) == identity
                         ? hint.arena.load(std::memory_order_acquire)
                         : nullptr;
      if (!arena) continue;
      arena->lock.lock();
      if (arena->identity == identity) return arena;
      arena->lock.unlock();
    }
    return nullptr;
  }

  /// Returns the stream's arena, locked, or null if the stream has no arena.
  Arena* lock_arena(std::uint64_t identity) noexcept {
    if (Arena* arena = try_lock_arena(identity)) return arena;
    const Lock guard = lock();
    const auto found = by_identity_.find(identity);
    if (found == by_identity_.end()) return nullptr;
    found->second->lock.lock();
    return found->second;
  }

  /// Frees a block of the arena, which the caller has locked.
  STREAMGUARD_INLINE static void free_own(Arena& arena, Block& block) noexcept {
    arena.take_back(block);
    block.segment->last_free = ++arena.frees;
    if (!BlockHeap::shares_segment(block.bytes) && arena.marks_large) arena.demand_mark();
    put(arena, block);
  }

  // Callers of the following functions hold the pool's lock and no arena's lock, unless a function says
  // otherwise.

  Arena& arena_for(const Lock& /*lock*/, std::uint64_t identity) {
    auto found = by_identity_.find(identity);
    if (found == by_identity_.end()) found = assign_arena(identity);
    Hint* const first = &hints_[scatter(identity) >> 57U];
    Hint* hint = std::find_if(first, first + probes,
                              [&](const Hint& each) { return !each.arena || each.identity == identity; });
    if (hint == first + probes) hint = first + turn_++ % probes;
    hint->identity = identity;
    hint->arena = found->second;
    return *found->second;
  }

  /// Allocates a live block of the stream's arena, or of the common arena. The function releases the lock
  /// during the runtime's calls.
  Result<Block*> allocate(Lock& lock, std::optional<std::uint64_t> identity, std::size_t bytes,
                          void* stream) {
    const auto arena = [&]() -> Arena& { return identity ? arena_for(lock, *identity) : common_; };
    const auto search = [&](bool source_exhausted) -> Result<Block*> {
      if (Block* block = take(arena(), bytes, stream)) return block;
      STREAMGUARD_TRY(collect(lock));
      if (Block* block = take(arena(), bytes, stream)) return block;
      return adopt_for(arena(), bytes, source_exhausted) ? take(arena(), bytes, stream) : nullptr;
    };
    // Each attempt asks for less, or gives up more.
    enum Attempt { roomy, exact, released, waited };
    Status refusal = bytes > limit_ ? over_limit() : Status{};
    for (int attempt = roomy; attempt <= waited && bytes <= limit_; ++attempt) {
      if (attempt == waited && has_unsettled()) STREAMGUARD_TRY(settle(lock));
      auto found = search(attempt > roomy);
      if (!found || *found) return found;
      if (attempt >= released) STREAMGUARD_TRY(release_unused(lock, 0, true));
      const std::size_t size = attempt == roomy ? segment_for(arena(), bytes) : bytes;
      auto segment = std::make_unique<Segment>(size, BlockHeap::is_small(bytes));
      refusal = reserve(lock, *segment);
      if (refusal.ok()) return add_and_take(std::move(segment), arena, bytes, stream);
      if (refusal.code() != Errc::out_of_memory) break;
      if (attempt == roomy && size == bytes) ++attempt;
    }
    return annotate(refusal, "allocating %zu bytes on device %d, with %zu of %zu reserved bytes in use",
                    bytes, device_.value(), stats(lock).in_use, reserved_.load());
  }

  /// Returns the live block that starts at `pointer`. From now on only the holder of the pool's lock can free
  /// the block.
  Result<Block*> find_live(const Lock& /*lock*/, const void* pointer) {
    Owned* owned = owner_of(pointer);
    if (!owned) return error(Errc::invalid_argument, "%p is not memory of this pool", pointer);
    const std::lock_guard<SpinLock> guard{owned->arena->lock};
    Block* block = owned->arena->heap.find(pointer);
    if (!block || !block->live)
      return error(Errc::invalid_argument, "%p is not the start of a live block; was it freed before?",
                   pointer);
    block->plain = false;
    return block;
  }

  /// Returns the stream on which the live block that holds `pointer` was allocated.
  std::optional<void*> stream_of(const Lock& /*lock*/, const void* pointer) {
    Owned* owned = owner_of(pointer);
    if (!owned) return std::nullopt;
    const std::lock_guard<SpinLock> guard{owned->arena->lock};
    const Block* block = owned->segment->first;
    while (block->address + block->bytes <= reinterpret_cast<std::uintptr_t>(pointer)) block = block->after;
    const bool on_stream = block->identity || block->stream;  // A block from a capture has only the handle.
    return block->live && on_stream ? std::optional{block->stream} : std::nullopt;
  }

  void set_live(const Lock& /*lock*/, Block& block, bool live, void* stream = nullptr) noexcept {
    Arena& arena = arena_of(block);
    const std::lock_guard<SpinLock> guard{arena.lock};
    if (live) {
      arena.hand_out(block, stream);
      block.identity.reset();
      held_ -= block.bytes;
    } else {
      watches_.end(block);
      arena.take_back(block);
      held_ += block.bytes;
    }
    block.plain = false;
  }

  /// Keeps a block from being reused until `release`.
  void hold(const Lock& /*lock*/, Block& block) noexcept {
    const std::lock_guard<SpinLock> guard{arena_of(block).lock};
    block.plain = false;
    ++block.holds;
  }

  void release(const Lock& /*lock*/, Block& block) noexcept {
    Arena& arena = arena_of(block);
    const std::lock_guard<SpinLock> guard{arena.lock};
    if (--block.holds > 0 || block.live) return;
    held_ -= block.bytes;
    put(arena, block);
  }

  /// Holds the block until the work that the arena's stream has now is done. The stream's next call marks
  /// that work.
  void hold_for(const Lock& lock, Block& block, Arena& stream) {
    release_reached(lock, stream);
    auto& count = stream.waiting.emplace_back(0, &block).first;
    hold(lock, block);
    const std::lock_guard<SpinLock> guard{stream.lock};
    count = ++stream.frees;
    stream.demand_mark();
  }

  /// Frees a block if only the stream that has the block's segment has a claim on it. Returns false for any
  /// other block.
  bool free_in_order(const Lock& /*lock*/, Block& block, Arena& stream) noexcept {
    if (&arena_of(block) != &stream || &stream == &common_ || block.holds > 0) return false;
    watches_.end(block);
    const std::lock_guard<SpinLock> guard{stream.lock};
    free_own(stream, block);
    return true;
  }

  /// Gives a live whole block straight back to the source.
  Status free_now(Lock& lock, Block& block) noexcept {
    set_live(lock, block, false);
    held_ -= block.bytes;
    return give_back(lock, segments_.find(block.address));
  }

  /// Gives unused segments back, the largest first, until at most `bytes` are reserved. Unless `only_safe` is
  /// set, the call may wait for the device so that more segments become unused.
  Status release_unused(Lock& lock, std::size_t bytes, bool only_safe) {
    if (reserved_ <= bytes) return {};
    STREAMGUARD_TRY(collect(lock));
    if (!only_safe && has_unsettled() && has_segment_to_release()) STREAMGUARD_TRY(settle(lock));
    std::vector<std::pair<std::size_t, std::uintptr_t>> by_size;
    for (const auto& [address, owned] : segments_) by_size.emplace_back(owned.segment->bytes, address);
    std::sort(by_size.rbegin(), by_size.rend());
    Status status;
    for (std::size_t i = 0; i < by_size.size() && reserved_ > bytes; ++i) {
      const auto owned = segments_.find(by_size[i].second);
      if (owned != segments_.end() && move_if(owned->second, common_, true))
        keep_first(status, give_back(lock, owned));
    }
    return status;
  }

  /// Waits for the device, after which nothing that was freed before waits for a stream.
  Status settle(Lock& lock) {
    std::vector<std::pair<Arena*, std::uint64_t>> counts;
    for_each_arena([&](Arena& arena) { counts.emplace_back(&arena, arena.frees); });
    STREAMGUARD_TRY(unlocked(lock, [&] { return wait_for_device<Runtime>(device_); }));
    for (const auto& [arena, count] : counts) arena->marks.advance_to(count);
    return collect(lock);
  }

  /// Returns whether the blocks that only `settle` can release add up to at least `bytes`.
  [[nodiscard]] bool has_waiting_for_device(const Lock& /*lock*/, std::size_t bytes) const noexcept {
    std::size_t waiting = 0;
    for (auto entry = common_.waiting.begin(); entry != common_.waiting.end() && waiting < bytes; ++entry)
      waiting += entry->second->bytes;
    return waiting >= bytes;
  }

  /// Whether a block of the stream's arena, or of the common arena, fits now.
  [[nodiscard]] bool has_room(const Lock& lock, std::optional<std::uint64_t> identity, std::size_t bytes) {
    Arena& arena = identity ? arena_for(lock, *identity) : common_;
    const std::lock_guard<SpinLock> guard{arena.lock};
    return fit(arena, bytes) != nullptr;
  }

  MemoryPoolStats stats(const Lock& /*lock*/) noexcept {
    MemoryPoolStats now = totals_;
    for_each_arena([&](const Arena& arena) {
      now.in_use += arena.in_use;
      now.allocations += arena.allocations;
      now.peak_in_use = (std::max)(now.peak_in_use, arena.peak_in_use);
      now.largest_block = (std::max)(now.largest_block, arena.largest_block);
    });
    totals_.peak_in_use = now.peak_in_use = (std::max)(now.peak_in_use, now.in_use);
    now.held = held_;
    now.reserved = reserved_;
    return now;
  }

 private:
  static constexpr std::size_t probes = 4;
  /// With more streams than this, most streams are taken to be short-lived.
  static constexpr std::size_t few_arenas = 16;

  struct Hint {
    std::atomic<std::uint64_t> identity{0};
    std::atomic<Arena*> arena{nullptr};
  };

  struct Owned {
    std::unique_ptr<Segment> segment;
    Arena* arena;
  };
  using Segments = std::map<std::uintptr_t, Owned>;

  void find_blocks(std::vector<NamedAddress>& addresses, const Liveness& watch) override {
    const Lock pool_lock = lock();
    for (auto named = addresses.begin(); named != addresses.end();) {
      const Owned* owned = owner_of(reinterpret_cast<const void*>(named->address));
      if (!owned) {
        ++named;
        continue;
      }
      const std::lock_guard<SpinLock> guard{owned->arena->lock};
      for (Block* block = owned->segment->first; block && named != addresses.end(); block = block->after) {
        for (; named != addresses.end() && named->address - block->address < block->bytes; ++named) {
          named->pooled = true;
          if (!block->live) continue;
          named->block = block->address;
          watches_.add(*block, watch);
        }
      }
    }
  }

  bool give_back_idle(DeviceId device, const void* asker) noexcept override {
    if (device != device_ || asker == this || is_pinned_ || process_.forked()) return false;
    Lock pool_lock = lock();
    const auto before = totals_.source_frees;
    report<Runtime>(without_throwing([&] { return release_unused(pool_lock, 0, false); }));
    return totals_.source_frees > before;
  }

  template <class Call>
  static Status unlocked(Lock& lock, const Call& call) noexcept {
    lock.unlock();
    Status status = call();
    lock.lock();
    return status;
  }

  /// Calls `visit` for each arena, which is locked during that call.
  template <class Visit>
  void for_each_arena(const Visit& visit) {
    for (std::size_t i = 0; i <= arenas_.size(); ++i) {
      Arena& arena = i < arenas_.size() ? *arenas_[i] : common_;
      const std::lock_guard<SpinLock> guard{arena.lock};
      visit(arena);
    }
  }

  auto assign_arena(std::uint64_t identity) {
    const auto is_empty = [](const auto& arena) {
      return arena->segments == 0 && arena->waiting.empty() && arena->declared_uses == 0;
    };
    auto chosen =
        arenas_.size() < few_arenas ? arenas_.end() : std::find_if(arenas_.begin(), arenas_.end(), is_empty);
    if (chosen == arenas_.end()) chosen = arenas_.insert(chosen, std::make_unique<Arena>());
    Arena& arena = **chosen;
    const auto listed = by_identity_.insert({identity, &arena}).first;
    // The arena's count goes on, so the marks of its last stream say nothing about the new stream's frees.
    const std::lock_guard<SpinLock> guard{arena.lock};
    if (arena.identity) by_identity_.erase(*arena.identity);
    arena.identity = identity;
    arena.lost_segment = false;
    return listed;
  }

  Owned* owner_of(const void* pointer) noexcept {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    auto after = segments_.upper_bound(address);
    if (after == segments_.begin()) return nullptr;
    auto& [start, owned] = *--after;
    return address - start < owned.segment->bytes ? &owned : nullptr;
  }

  Arena& arena_of(const Block& block) noexcept { return *owner_of(block.pointer())->arena; }

  STREAMGUARD_INLINE static void put(Arena& arena, Block& block) noexcept {
    Runtime::note_block(block.pointer(), block.bytes, false);
    block.plain = true;
    block.lendable = false;
    arena.heap.put(block);
  }

  [[nodiscard]] Block* fit(const Arena& arena, std::size_t bytes) const noexcept {
    Block* block = arena.heap.best_fit(bytes);
    return block && whole_blocks_ && block->bytes / 2 > bytes ? nullptr : block;
  }

  Block* take(Arena& arena, std::size_t bytes, void* stream) {
    const std::lock_guard<SpinLock> guard{arena.lock};
    arena.heap.prepare();
    Block* block = fit(arena, bytes);
    if (block) {
      arena.heap.take(*block, whole_blocks_ ? block->bytes : bytes);
      arena.hand_out(*block, stream);
    }
    return block;
  }

  /// Polls the marks, and releases the blocks that waited for them.
  Status collect(const Lock& lock) noexcept {
    Status status = arenas_.empty() ? Status{} : relaxed_on<Runtime>(device_, [&] {
      for (const auto& arena : arenas_) STREAMGUARD_TRY(arena->marks.poll());
      return Status{};
    });
    for (const auto& arena : arenas_) release_reached(lock, *arena);
    release_reached(lock, common_);
    return status;
  }

  void release_reached(const Lock& lock, Arena& arena) noexcept {
    auto entry = arena.waiting.begin();
    for (; entry != arena.waiting.end() && entry->first <= arena.marks.reached(); ++entry)
      release(lock, *entry->second);
    arena.waiting.erase(arena.waiting.begin(), entry);
  }

  [[nodiscard]] bool has_unsettled() noexcept {
    bool any = false;
    for_each_arena([&](const Arena& arena) { any = any || arena.frees > arena.marks.reached(); });
    return any;
  }

  /// Whether a segment would be unused once the device is idle. Freeing the segment would wait for the device
  /// anyway.
  [[nodiscard]] bool has_segment_to_release() {
    std::vector<const Block*> waiting;
    for_each_arena([&](const Arena& arena) {
      for (const auto& entry : arena.waiting) waiting.push_back(entry.second);
    });
    std::sort(waiting.begin(), waiting.end());
    const auto would_be_free = [&](const Block* block) {
      const auto [first, last] = std::equal_range(waiting.begin(), waiting.end(), block);
      return block->free || (!block->live && last - first == std::ptrdiff_t{block->holds});
    };
    for (const auto& [address, owned] : segments_) {
      const std::lock_guard<SpinLock> guard{owned.arena->lock};
      const Block* block = owned.segment->first;
      while (block && would_be_free(block)) block = block->after;
      if (!block) return true;
    }
    return false;
  }

  /// Gives the segment to `to` if no stream can still use its free blocks, and with `unused` only if all its
  /// blocks are free.
  bool move_if(Owned& owned, Arena& to, bool unused) noexcept {
    Arena& from = *owned.arena;
    Segment& segment = *owned.segment;
    const std::lock_guard<SpinLock> guard{from.lock};
    if (segment.last_free > from.marks.reached() || (unused && !segment.is_unused())) return false;
    if (&from == &to) return true;
    const std::lock_guard<SpinLock> other{to.lock};
    for (const Block* block = segment.first; block; block = block->after) {
      if (!block->live) continue;
      from.in_use -= block->bytes;
      to.in_use += block->bytes;
    }
    from.heap.move_to(to.heap, segment);
    segment.last_free = 0;
    --from.segments;
    ++to.segments;
    owned.arena = &to;
    return true;
  }

  /// Takes over a segment of another arena for an arena in which nothing fits. With `source_exhausted`, the
  /// source has no more to give.
  bool adopt_for(Arena& arena, std::size_t bytes, bool source_exhausted) noexcept {
    arena.thread = this_thread();
    const bool several = arenas_.size() > 1 || common_.segments > 0;
    for_each_arena([&](Arena& each) {
      each.mark_all_until = each.frees + Arena::eager_marks;
      each.marks_large = several;
    });
    return adopt_unused(arena, bytes, source_exhausted) || adopt_with_room(arena, bytes, source_exhausted);
  }

  /// Takes over the smallest unused segment that fits. Threads that took shared segments from each other in
  /// turn would never reach a steady state.
  bool adopt_unused(Arena& arena, std::size_t bytes, bool source_exhausted) noexcept {
    const bool avoids_other_threads =
        arena.lost_segment && BlockHeap::shares_segment(bytes) && !source_exhausted;
    const auto is_of_other_thread = [&](const Arena& other) {
      return &other != &common_ && other.thread != arena.thread;
    };
    Owned* best = nullptr;
    for (auto& [address, owned] : segments_) {
      const Segment& segment = *owned.segment;
      if (owned.arena == &arena || segment.bytes < bytes || segment.for_small != BlockHeap::is_small(bytes) ||
          (best && best->segment->bytes <= segment.bytes) ||
          (avoids_other_threads && is_of_other_thread(*owned.arena)))
        continue;
      const std::lock_guard<SpinLock> guard{owned.arena->lock};
      if (segment.is_unused() && segment.last_free <= owned.arena->marks.reached()) best = &owned;
    }
    if (best && is_of_other_thread(*best->arena)) best->arena->lost_segment = true;
    return best && move_if(*best, arena, true);
  }

  /// Takes over a segment that has a free block that fits. The other blocks in such a segment no longer serve
  /// their stream again at once. So a stream gives up such a segment only if memory has run out, or if the
  /// stream is one of many and has made no call since the last check.
  bool adopt_with_room(Arena& arena, std::size_t bytes, bool source_exhausted) noexcept {
    for (std::size_t i = 0; i <= arenas_.size(); ++i) {
      Arena& other = i == 0 ? common_ : *arenas_[i - 1];
      std::unique_lock<SpinLock> guard{other.lock};
      const std::uint64_t calls = other.frees + other.allocations;
      const bool quiet = std::exchange(other.calls_when_seen, calls) == calls && arenas_.size() >= few_arenas;
      const Block* block =
          &other != &arena && (i == 0 || quiet || source_exhausted) ? fit(other, bytes) : nullptr;
      Owned* const owned = block ? owner_of(block->pointer()) : nullptr;
      guard.unlock();
      if (owned && move_if(*owned, arena, false)) return true;
    }
    return false;
  }

  std::size_t segment_for(Arena& arena, std::size_t bytes) noexcept {
    const std::lock_guard<SpinLock> guard{arena.lock};
    if (whole_blocks_) return bytes;
    // Near the limit a segment takes no more than half of what is left, or another stream could get nothing.
    const std::size_t half = (limit_ - reserved_) / 2 / bytes * bytes;
    return (std::max)(bytes, (std::min)(arena.heap.segment_for(bytes), half));
  }

  Status over_limit() const noexcept {
    return error(Errc::out_of_memory, "the pool's limit is %zu bytes", limit_);
  }

  Status reserve(Lock& lock, Segment& segment) noexcept {
    if (segment.bytes > limit_ - reserved_) return over_limit();
    reserved_ += segment.bytes;
    void* memory = nullptr;
    Status status = unlocked(lock, [&] { return source_.allocate(memory, segment.bytes); });
    if (!status.ok()) reserved_ -= segment.bytes;
    segment.first->address = reinterpret_cast<std::uintptr_t>(memory);
    return status;
  }

  template <class FindArena>
  Block* add_and_take(std::unique_ptr<Segment> made, const FindArena& find_arena, std::size_t bytes,
                      void* stream) {
    Segment& segment = *made;
    ScopeExit on_exception{[&, memory = segment.first->pointer(), size = segment.bytes] {
      reserved_ -= size;
      report<Runtime>(source_.free(memory, size));
    }};
    Arena& arena = find_arena();
    Owned& owned = segments_.insert({segment.first->address, Owned{nullptr, &arena}}).first->second;
    owned.segment = std::move(made);
    on_exception.dismiss();
    ++arena.segments;
    ++totals_.source_allocations;
    totals_.peak_reserved = (std::max)(totals_.peak_reserved, reserved_.load());
    // The segment is added and the block is taken under one lock, since otherwise another thread of the
    // stream could take the room.
    const std::lock_guard<SpinLock> guard{arena.lock};
    arena.heap.add_new(segment);
    arena.heap.prepare();
    arena.heap.take(*segment.first, bytes);
    arena.hand_out(*segment.first, stream);
    return segment.first;
  }

  /// Gives a segment back to the source. The segment is one block of the common arena, which only the holder
  /// of the pool's lock uses.
  Status give_back(Lock& lock, typename Segments::iterator owned) noexcept {
    const std::unique_ptr<Segment> segment = std::move(owned->second.segment);
    segments_.erase(owned);
    common_.heap.remove(*segment);
    --common_.segments;
    ++totals_.source_frees;
    Status status = unlocked(lock, [&] { return source_.free(segment->first->pointer(), segment->bytes); });
    reserved_ -= segment->bytes;
    return status;
  }

  const DeviceId device_;
  const Process process_ = Process::of_runtime();
  const std::size_t limit_;
  const bool whole_blocks_;
  const bool is_pinned_;
  const SegmentSource<Runtime> source_;
  Hint hints_[128 + probes];

  std::mutex mutex_;
  Segments segments_;
  Arena common_;
  std::vector<std::unique_ptr<Arena>> arenas_;
  std::unordered_map<std::uint64_t, Arena*> by_identity_;
  std::atomic<std::size_t> reserved_{0};
  std::size_t held_ = 0;
  std::size_t turn_ = 0;
  MemoryPoolStats totals_;
  BlockWatches watches_;
  BlockOwners::Listing listing_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
