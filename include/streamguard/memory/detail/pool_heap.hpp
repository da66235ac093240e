#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/core/detail/process.hpp"
#include "streamguard/memory/detail/trimming.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Finds the memory for a pool's blocks: in the stream's arena, in another arena, or by growing. The heap
/// knows nothing of captures. Thread-safe. A function that takes a mutable lock may release it for a while.
template <class Runtime>
class PoolHeap final : public PoolLedger<Runtime>, BlockOwner {
  using Ledger = PoolLedger<Runtime>;

 public:
  using Ledger::arenas;
  using Ledger::common;
  using Ledger::scratch;
  using Ledger::segments;
  using typename Ledger::Arena;
  using typename Ledger::Segment;

  /// What a graph asks of its scratch, and where that may lie.
  struct GraphRequest {
    std::size_t bytes = 0;
    std::optional<std::uint64_t> home;  ///< The stream whose work so far comes before the graph's.
    bool is_shared = false;
    std::size_t idle = 0;  ///< The scratch that the graph has and cannot use.

    /// Shared scratch lies among the large blocks, so that a small shape fits where a large one has been.
    [[nodiscard]] std::size_t sought() const noexcept {
      return is_shared ? (std::max)(bytes, BlockHeap::mebibyte + BlockHeap::alignment) : bytes;
    }
  };

  /// With `whole_blocks` each block is one allocation of the runtime, which outlives the heap if the block is
  /// live.
  PoolHeap(DeviceId on, const MemoryPoolOptions& options, bool whole_blocks, const BlockOwners& graphs = {})
      : Ledger(on, options.kind), whole_blocks_(whole_blocks), extents_(on, options) {
    listing_.open(this, graphs);
  }
  PoolHeap(const PoolHeap&) = delete;
  PoolHeap& operator=(const PoolHeap&) = delete;
  ~PoolHeap() {
    listing_.close();
    if (PoolLock lock = this->lock(); extents_.needs_wait())
      report<Runtime>(with_retry([&] { return without_throwing([&] { return this->settle(lock); }); }));
    segments.for_each([&](const Segment& segment) {
      if (whole_blocks_ && segment.first->live) extents_.forget(segment.range);
    });
  }

  [[nodiscard]] Process process() const noexcept { return process_; }
  [[nodiscard]] std::size_t limit() const noexcept { return extents_.limit; }
  [[nodiscard]] std::size_t reserved() const noexcept { return extents_.reserved(); }

  /// Allocates a live block of the stream's arena, or of the common arena.
  Result<Block*> allocate(PoolLock& lock, std::optional<std::uint64_t> identity, std::size_t bytes,
                          void* stream) {
    const auto arena = [&]() -> Arena& { return this->arena_for(lock, identity); };
    return obtain(lock, bytes, 0, arena, [&](Search search) -> Block* {
      Arena& own = arena();
      if (search != Search::own && !has_room(own, bytes) && !adopt(lock, own, bytes, search)) return nullptr;
      const std::lock_guard<SpinLock> guard{own.lock};
      own.heap.prepare();
      Block* const block = fit(own, bytes);
      if (!block) return nullptr;
      own.heap.take(*block, whole_blocks_ ? block->bytes : bytes);
      own.hand_out(*block, stream);
      return block;
    });
  }

  /// Takes a block for a graph, and holds it once. The block stays in the arena in which it is found.
  Result<Block*> take_for_graph(PoolLock& lock, const GraphRequest& request) {
    STREAMGUARD_TRY_ASSIGN(const bool in_place, grows_in_place(request.sought()));
    const bool keeps_apart = request.is_shared && in_place;
    const auto arena = [&]() -> Arena& {
      return keeps_apart ? scratch : this->arena_for(lock, request.home);
    };
    return obtain(lock, request.sought(), request.idle, arena, [&](Search search) {
      Arena& own = arena();
      Block* block = take_for_graph(own, request);
      if (block || search == Search::own || (keeps_apart && search != Search::desperate)) return block;
      note_lack(lock, own);
      block = take_for_graph(common, request);
      if (!block && search == Search::desperate) block = take_for_graph(scratch, request);
      for (std::size_t i = 0; !block && i < arenas.active().size(); ++i)
        block = take_for_graph(*arenas.active()[i], request);
      return block;
    });
  }

  /// Takes the bytes right after a graph's block, as `take_for_graph` does. Gives null if they cannot be had.
  Result<Block*> take_after(const PoolLock& /*lock*/, const Block& last, const GraphRequest& request) {
    const Segment& segment = *segments.find(last.address);
    Arena& arena = *segment.arena;
    const std::uintptr_t range = segment.range;
    std::unique_lock<SpinLock> guard{arena.lock};
    const auto room = [&] {
      return last.after->free && may_take(arena, *last.after, request) ? last.after->bytes : 0;
    };
    if (const std::size_t have = room(); have < request.bytes) {
      if (!extents_.is_reservation(range) || last.end() + have != extents_.top_of(range) ||
          !extents_.can_map(range, request.bytes - have))
        return nullptr;
      guard.unlock();
      const Status mapped = map(arena, range, request.bytes - have);
      if (!mapped.ok() && mapped.code() != Errc::out_of_memory) return mapped;
      guard.lock();
    }
    arena.heap.prepare();
    return room() < request.bytes ? nullptr : &hold_for_graph(arena, *last.after, request.bytes);
  }

  /// Gives a live whole block straight back to the source.
  Status free_now(PoolLock& lock, Block& block) noexcept {
    const std::uintptr_t address = block.address;
    this->set_live(lock, block, false);
    this->held -= block.bytes;
    segments.remove(*segments.find(address));
    return extents_.free(lock, address);
  }

  /// See Trimming::run.
  Status trim(PoolLock& lock, std::size_t bytes, bool may_wait) {
    return Trimming<Runtime>{*this, extents_, lock}.run(bytes, may_wait);
  }

  /// Whether a block fits in the arena now.
  [[nodiscard]] bool has_room(Arena& arena, std::size_t bytes) const noexcept {
    const std::lock_guard<SpinLock> guard{arena.lock};
    return fit(arena, bytes) != nullptr;
  }

  MemoryPoolStats stats(const PoolLock& lock) noexcept {
    MemoryPoolStats now = Ledger::stats(lock);
    extents_.add_to(now);
    return now;
  }

 private:
  enum class Search { own, everywhere, desperate };

  /// With more streams than this, most streams are taken to be short-lived.
  static constexpr std::size_t few_arenas = 16;

  void find_blocks(std::vector<NamedAddress>& addresses, const Liveness& watch) override {
    this->for_each_block(this->lock(), addresses, [&](NamedAddress& named, Block& block) {
      named.pooled = true;
      if (!block.live) return;
      named.block = block.address;
      this->watch(block, watch);
    });
  }

  bool give_back_idle(DeviceId on, const void* asker) noexcept override {
    if (on != this->device || asker == this || this->is_pinned || process_.forked()) return false;
    PoolLock lock = this->lock();
    const std::uint64_t before = stats(lock).source_frees;
    report<Runtime>(without_throwing([&] { return trim(lock, 0, true); }));
    return stats(lock).source_frees > before;
  }

  /// Returns what `search` finds, after making room in `arena()` if need be. Each attempt asks for less, or
  /// gives up more.
  template <class FindArena, class FindBlock>
  Result<Block*> obtain(PoolLock& lock, std::size_t bytes, std::size_t idle, const FindArena& arena,
                        const FindBlock& search) {
    enum Attempt { roomy, exact, released, waited };
    Status refusal = bytes > extents_.limit ? extents_.over_limit() : Status{};
    for (int attempt = roomy; attempt <= waited && bytes <= extents_.limit; ++attempt) {
      if (Block* block = search(Search::own)) return block;
      const Search how = attempt == roomy ? Search::everywhere : Search::desperate;
      STREAMGUARD_TRY(this->collect(lock));
      if (Block* block = search(how)) return block;
      if (attempt == waited ? this->has_unsettled(lock) : this->has_much_stranded(lock, reserved())) {
        STREAMGUARD_TRY(this->settle(lock));
        if (Block* block = search(how)) return block;
      }
      if (attempt >= released) STREAMGUARD_TRY(trim(lock, 0, false));
      const std::size_t size = attempt == roomy ? segment_for(bytes, idle) : bytes;
      // Another thread of the stream may take the new room.
      while ((refusal = grow(lock, arena, bytes, size)).ok()) {
        if (Block* block = search(Search::own)) return block;
      }
      if (refusal.code() != Errc::out_of_memory) break;
    }
    const MemoryPoolStats now = stats(lock);
    return annotate(refusal,
                    "allocating %zu bytes on device %d, with %zu of %zu reserved bytes in use and %zu held",
                    bytes, this->device.value(), now.in_use, now.reserved, now.held);
  }

  [[nodiscard]] Block* fit(const Arena& arena, std::size_t bytes) const noexcept {
    Block* block = arena.heap.best_fit(bytes);
    return block && whole_blocks_ && block->bytes / 2 > bytes ? nullptr : block;
  }

  // Graphs

  static bool may_take(const Arena& arena, const Block& block, const GraphRequest& request) noexcept {
    return arena.is_safe(block) || (request.home && arena.identity == request.home);
  }

  /// A graph whose blocks are growing gets one with room to double, or else the largest.
  Block* take_for_graph(Arena& arena, const GraphRequest& request) {
    const std::size_t wish = request.idle >= request.bytes / 2 ? 2 * request.bytes : request.bytes;
    const std::lock_guard<SpinLock> guard{arena.lock};
    arena.heap.prepare();
    Block* best = nullptr;
    arena.heap.first_fit(request.sought(), [&](Block& block) {
      if (may_take(arena, block, request)) best = &block;
      return best && best->bytes >= wish;
    });
    return best ? &hold_for_graph(arena, *best, request.bytes) : nullptr;
  }

  Block& hold_for_graph(Arena& arena, Block& block, std::size_t bytes) noexcept {
    arena.heap.take(block, bytes);
    block.plain = block.left_graph = false;
    block.holds = 1;
    this->held += bytes;
    return block;
  }

  // Memory of other arenas

  void note_lack(const PoolLock& lock, Arena& arena) noexcept {
    arena.thread = this_thread();
    const bool several = arenas.active().size() > 1 || !arena.identity;
    this->for_each_arena(lock, [&](Arena& each) {
      if (&each != &arena) each.mark_all_until = each.frees + Arena::eager_marks;
      each.marks_large = each.marks_large || several;
    });
  }

  /// Threads that took small pieces from each other in turn would never reach a steady state. The other arena
  /// is locked.
  bool may_adopt_from(const Arena& other, const Arena& arena, std::size_t bytes,
                      Search search) const noexcept {
    if (&other == &arena || search == Search::desperate) return &other != &arena;
    return &other != &scratch && !(arena.lost_memory && BlockHeap::shares_segment(bytes) && other.identity &&
                                   other.thread != arena.thread);
  }

  /// Takes over the smallest free block of another arena that is worth a segment. A stream keeps its smaller
  /// blocks, unless memory has run out or the stream is one of many and is quiet.
  bool adopt(const PoolLock& lock, Arena& arena, std::size_t bytes, Search search) {
    note_lack(lock, arena);
    const std::size_t piece = BlockHeap::segment_for(bytes);
    const auto offer_of = [&](const Arena& other) -> Block* {
      if (!may_adopt_from(other, arena, bytes, search)) return nullptr;
      const bool any = search == Search::desperate || !other.identity ||
                       (other.quiet_for() > 0 && arenas.active().size() >= few_arenas);
      return other.heap.first_fit(bytes, [&](const Block& block) {
        return other.is_safe(block) && (any || block.bytes >= piece || block.fills_segment());
      });
    };
    Arena* from = nullptr;
    std::size_t least = SIZE_MAX;
    this->for_each_arena(lock, [&](Arena& other) {
      // Memory that no stream has goes first.
      const Block* const block = from == &common ? nullptr : offer_of(other);
      if (!block || block->bytes >= least) return;
      least = block->bytes;
      from = &other;
    });
    if (!from) return false;
    const std::lock_guard<SpinLock> guard{from->lock};
    Block* const block = offer_of(*from);
    if (block) take_over(*from, *block, block->bytes / 2 < piece ? block->bytes : piece, arena);
    return block != nullptr;
  }

  /// The first arena is locked.
  void take_over(Arena& from, Block& block, std::size_t bytes, Arena& to) {
    const std::lock_guard<SpinLock> guard{to.lock};
    segments.move(segments.isolate(block, block.address, bytes), to);
    from.lost_memory = from.lost_memory || from.thread != to.thread;
  }

  // Growing

  Result<bool> grows_in_place(std::size_t bytes) {
    return BlockHeap::is_small(bytes) ? Result<bool>{false} : extents_.grows_in_place();
  }

  std::size_t segment_for(std::size_t bytes, std::size_t idle) noexcept {
    if (whole_blocks_) return bytes;
    if (!BlockHeap::shares_segment(bytes)) {
      segments.for_each([&](const Segment& segment) {
        const std::lock_guard<SpinLock> guard{segment.arena->lock};
        if (segment.is_unused() && !segment.first->for_small && segment.first->bytes < bytes)
          idle += segment.first->bytes;
      });
    }
    // Near the limit a segment takes no more than half of what is left, or another stream could get nothing.
    const std::size_t half = (extents_.limit - reserved()) / 2 / bytes * bytes;
    return (std::max)(bytes, (std::min)(BlockHeap::segment_for(bytes, idle), half));
  }

  /// Makes room for a block in place, or else with a segment of `size` bytes.
  template <class FindArena>
  Status grow(PoolLock& lock, const FindArena& find_arena, std::size_t bytes, std::size_t size) {
    STREAMGUARD_TRY_ASSIGN(const bool in_place, grows_in_place(bytes));
    if (in_place) {
      STREAMGUARD_TRY_ASSIGN(const bool grown, grow_in_place(find_arena(), bytes));
      if (grown) return {};
    }
    std::uintptr_t address = 0;
    STREAMGUARD_TRY(extents_.allocate(lock, size, address));
    ScopeExit on_exception{[&] { report<Runtime>(extents_.free(lock, address)); }};
    Arena& arena = find_arena();
    const std::lock_guard<SpinLock> guard{arena.lock};
    segments.add(arena, address, address, size, BlockHeap::is_small(bytes));
    on_exception.dismiss();
    return {};
  }

  /// Grows the reservation that has the most free bytes at its top for this arena, or else a new one.
  Result<bool> grow_in_place(Arena& arena, std::size_t bytes) {
    std::uintptr_t best = 0;
    std::size_t most = 0;
    for (const std::uintptr_t reservation : extents_.reservations()) {
      const Segment& segment = *segments.find(extents_.top_of(reservation) - 1);
      const std::lock_guard<SpinLock> guard{segment.arena->lock};
      const std::size_t tail = usable_tail(segment, arena, bytes);
      const bool is_own = segment.arena == &arena;
      const bool is_better =
          tail > most || (tail == most && (is_own || (best == 0 && segment.arena == &common)));
      if (!is_better || !extents_.can_map(reservation, bytes - (std::min)(tail, bytes))) continue;
      best = reservation;
      most = tail;
    }
    if (best == 0) {
      if (!extents_.can_map(0, bytes)) return false;
      STREAMGUARD_TRY_ASSIGN(best, extents_.reserve());
      if (best == 0) return false;
    } else {
      const Segment& segment = *segments.find(extents_.top_of(best) - 1);
      Arena& owner = *segment.arena;
      const std::lock_guard<SpinLock> guard{owner.lock};
      most = usable_tail(segment, arena, bytes);
      if (most > 0 && &owner != &arena) take_over(owner, *segment.end->before, most, arena);
    }
    if (most >= bytes) return true;
    if (!extents_.can_map(best, bytes - most)) return false;
    STREAMGUARD_TRY(map(arena, best, bytes - most));
    return true;
  }

  /// The segment's arena is locked.
  std::size_t usable_tail(const Segment& segment, const Arena& arena, std::size_t bytes) const noexcept {
    const Arena& owner = *segment.arena;
    const Block& last = *segment.end->before;
    const bool may_adopt =
        &arena != &scratch && may_adopt_from(owner, arena, bytes, Search::everywhere) && owner.is_safe(last);
    return last.free && (&owner == &arena || may_adopt) ? last.bytes : 0;
  }

  Status map(Arena& arena, std::uintptr_t reservation, std::size_t bytes) {
    return extents_.map(reservation, bytes, [&](std::uintptr_t address, std::size_t mapped) {
      const std::lock_guard<SpinLock> guard{arena.lock};
      arena.heap.set_top(segments.add(arena, reservation, address, mapped, false).end);
    });
  }

  const Process process_ = Process::of_runtime();
  const bool whole_blocks_;
  Extents<Runtime> extents_;
  BlockOwners::Listing listing_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
