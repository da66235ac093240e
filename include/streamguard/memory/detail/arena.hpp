#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/core/detail/deadline.hpp"
#include "streamguard/core/detail/thread_id.hpp"
#include "streamguard/memory/detail/block_heap.hpp"
#include "streamguard/memory/detail/free_marks.hpp"
#include "streamguard/memory/memory_pool_options.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Reuse in stream order]
// Each stream has an arena with segments and a lock of its own, so a stream can reuse a block that it frees
// at once, and threads share nothing. A free block goes to another arena only when a mark behind its last
// free is reached.
//
// A stream can be marked only during a call that names it, and a mark costs more than the rest of the call.
// So an arena marks every free for a while after it is new or another has lacked memory, and otherwise only
// now and then, or when the block is large and the pool has other streams. What the last frees of a stream
// leave unmarked comes back at `publish_frees`, or as Note [Streams that are gone] says.

/// A lock that is held for some tens of nanoseconds, which is as long as a std::mutex would add.
class SpinLock {
 public:
  STREAMGUARD_INLINE void lock() noexcept {
    if (locked_.exchange(true, std::memory_order_acquire)) wait();
  }
  void unlock() noexcept { locked_.store(false, std::memory_order_release); }

 private:
  STREAMGUARD_COLD void wait() noexcept {
    static_cast<void>(Deadline{}.poll("", [this](bool& done) {
      done = !locked_.exchange(true, std::memory_order_acquire);
      return Status{};
    }));
  }

  std::atomic<bool> locked_{false};
};

/// The memory of one stream. An arena that has been retired may serve another stream. Its count of frees goes
/// on, so that the marks of its last stream say nothing about the new one.
template <class Runtime>
struct alignas(cache_line) Arena {
  static constexpr std::uint64_t eager_marks = 1024;
  static constexpr std::uint64_t frees_for_a_mark = 1024;

  // `lock` guards the following members. The identity and the segments change only under the pool's lock as
  // well.
  SpinLock lock;
  bool marks_large = false;  ///< Whether another arena could want this arena's large blocks.
  std::optional<std::uint64_t> identity;
  std::uint64_t frees = 0;
  std::uint64_t marked = 0;  ///< The number of frees that a mark has been placed for.
  std::uint64_t mark_all_until = 0;
  std::uint64_t allocations = 0;
  std::size_t in_use = 0;
  std::size_t peak_in_use = 0;
  std::size_t largest_block = 0;
  BlockHeap heap;

  // The pool's lock guards the following members.
  /// Each of these blocks is held until the stream has reached the count of frees beside it.
  std::vector<std::pair<std::uint64_t, Block*>> waiting;
  std::size_t declared_uses = 0;  ///< The number of live blocks that will wait here when they are freed.
  std::size_t segments = 0;
  std::uint64_t calls_when_seen = 0;
  std::size_t newer_streams = 0;  ///< The streams that have come while the count of calls was that one.
  ThreadId thread{};              ///< The last thread that lacked memory in this arena.
  bool lost_memory = false;       ///< Whether another thread has taken over some of this arena's memory.
  bool tells_end = false;         ///< Whether the pool expects to learn of the stream's end.

  FreeMarks<Runtime> marks;

  void serve(std::uint64_t stream) noexcept {
    identity = stream;
    marked = frees;
    mark_all_until = frees + eager_marks;
    allocations = peak_in_use = largest_block = newer_streams = 0;
    calls_when_seen = UINT64_MAX;
    lost_memory = tells_end = false;
  }

  [[nodiscard]] STREAMGUARD_INLINE bool wants_mark() const noexcept {
    return frees != marked && (marked < mark_all_until || frees - marked >= frees_for_a_mark);
  }

  /// Makes the stream's next call mark all the stream's frees so far.
  void demand_mark() noexcept { mark_all_until = (std::max)(mark_all_until, frees); }

  /// Returns whether any stream may use the free block.
  [[nodiscard]] bool is_safe(const Block& block) const noexcept { return block.freed_at <= marks.reached(); }
  [[nodiscard]] bool is_settled() const noexcept { return frees <= marks.reached(); }

  STREAMGUARD_INLINE void hand_out(Block& block, void* stream) noexcept {
    block.live = true;
    block.orphaned = false;
    block.identity = identity;
    block.stream = stream;
    ++allocations;
    in_use += block.bytes;
    peak_in_use = (std::max)(peak_in_use, in_use);
    largest_block = (std::max)(largest_block, block.bytes);
    Runtime::note_block(block.pointer(), block.bytes, true);
  }

  STREAMGUARD_INLINE void take_back(Block& block) noexcept {
    block.live = false;
    in_use -= block.bytes;
  }

  /// Notes that the stream's work so far may use the block.
  STREAMGUARD_INLINE void note_free(Block& block) noexcept {
    block.freed_at = ++frees;
    if (!BlockHeap::shares_segment(block.bytes) && marks_large) demand_mark();
  }

  STREAMGUARD_INLINE void put(Block& block) noexcept {
    Runtime::note_block(block.pointer(), block.bytes, false);
    block.plain = true;
    heap.put(block);
  }

  void add_to(MemoryPoolStats& stats) const noexcept {
    stats.in_use += in_use;
    stats.allocations += allocations;
    stats.peak_in_use = (std::max)(stats.peak_in_use, peak_in_use);
    stats.largest_block = (std::max)(stats.largest_block, largest_block);
  }

  // The following functions need the pool's lock too. See Note [Streams that are gone].

  [[nodiscard]] std::uint64_t calls() const noexcept { return frees + allocations; }

  /// This function takes the arena's lock itself.
  void note_newer_stream() noexcept {
    const std::lock_guard<SpinLock> guard{lock};
    newer_streams = quiet_for() + 1;
    calls_when_seen = calls();
  }

  /// Returns the number of streams that have come since this one's last call.
  [[nodiscard]] std::size_t quiet_for() const noexcept {
    return calls() == calls_when_seen ? newer_streams : 0;
  }

  [[nodiscard]] bool is_forgettable() const noexcept { return !identity || quiet_for() >= 64; }
  [[nodiscard]] bool can_retire() const noexcept {
    return is_settled() && waiting.empty() && is_forgettable();
  }

  /// Another shared object may destroy an OwnedStream unseen, so even its arena is not waited for without
  /// end.
  [[nodiscard]] bool is_stranded() const noexcept {
    return !is_settled() && marked < frees && (!identity || quiet_for() >= (tells_end ? 1024U : 4U));
  }

  /// Returns the bytes that wait for this stream alone.
  [[nodiscard]] std::size_t waiting_bytes() const noexcept {
    std::size_t bytes = 0;
    for (const auto& [count, block] : waiting) bytes += !block->live && block->holds == 1 ? block->bytes : 0;
    return bytes;
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
