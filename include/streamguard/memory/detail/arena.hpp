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

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Reuse in stream order]
// Each stream has an arena with whole segments and a lock of its own, so a stream can reuse a block that it
// frees at once, and threads share nothing. A segment goes to another arena only when a mark behind the
// segment's last free is reached.
//
// A stream can be marked only during a call that names it, and a mark costs more than the rest of the call.
// So an arena marks every free for a while after any stream has lacked memory, and otherwise only now and
// then, or when the block is large and the pool has other streams. What the last frees of a stream leave
// unmarked comes back at `publish_frees`, or when the pool next waits for the device.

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

/// The memory of one stream. An arena is never destroyed before its pool, but an empty arena may serve
/// another stream.
template <class Runtime>
struct alignas(cache_line) Arena {
  static constexpr std::uint64_t eager_marks = 1024;
  static constexpr std::uint64_t frees_for_a_mark = 1024;

  // `lock` guards the following members. The identity and the segments change only under the pool's lock as
  // well.
  SpinLock lock;
  std::optional<std::uint64_t> identity;
  BlockHeap heap;
  std::uint64_t frees = 0;
  std::uint64_t marked = 0;  ///< The number of frees that a mark has been placed for.
  std::uint64_t mark_all_until = 0;
  bool marks_large = false;  ///< Whether another arena could want this arena's large blocks.
  std::uint64_t allocations = 0;
  std::size_t in_use = 0;
  std::size_t peak_in_use = 0;
  std::size_t largest_block = 0;

  // The pool's lock guards the following members.
  /// Each of these blocks is held until the stream has reached the count of frees beside it.
  std::vector<std::pair<std::uint64_t, Block*>> waiting;
  std::size_t declared_uses = 0;  ///< The number of live blocks that will wait here when they are freed.
  std::size_t segments = 0;
  std::uint64_t calls_when_seen = 0;
  ThreadId thread{};          ///< The last thread that lacked memory in this arena.
  bool lost_segment = false;  ///< Whether another thread has taken over one of this arena's segments.

  FreeMarks<Runtime> marks;

  [[nodiscard]] STREAMGUARD_INLINE bool wants_mark() const noexcept {
    return frees != marked && (marked < mark_all_until || frees - marked >= frees_for_a_mark);
  }

  /// Makes the stream's next call mark all the stream's frees so far.
  void demand_mark() noexcept { mark_all_until = (std::max)(mark_all_until, frees); }

  STREAMGUARD_INLINE void hand_out(Block& block, void* stream) noexcept {
    block.live = true;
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
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
