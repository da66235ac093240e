#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/memory/detail/captured_memory.hpp"
#include "streamguard/stream/detail/queue_state.hpp"
#include "streamguard/stream/detail/stream_observers.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Where and when a PoolBuffer was made, which tells the recordings that may use it.
struct BufferOrigin {
  ThreadId thread{};
  const void* stream = nullptr;
  std::uint64_t moment = UINT64_MAX;  ///< The moment, as RecordingFinder::now gives it.
};

/// What the holders of a MemoryPool share. Thread-safe.
template <class Runtime>
class PoolState final : public std::enable_shared_from_this<PoolState<Runtime>>, StreamObserver {
  using Heap = PoolHeap<Runtime>;
  using Arena = typename Heap::Arena;
  using Captured = CapturedMemory<Runtime>;
  using Capture = typename Runtime::CaptureInfo;

 public:
  using Ref = StreamRef<Runtime>;

  PoolState(DeviceId device, const MemoryPoolOptions& options, RecordingFinder<Runtime> finder,
            const MemoryHolders<Runtime>& holders)
      : kind(options.kind),
        release_threshold(options.release_threshold),
        shares_scratch_(options.graphs_share_scratch),
        finder_(std::move(finder)),
        holders_(holders),
        heap_(device, options, false, holders.pools) {
    observe();
  }
  PoolState(const PoolState&) = delete;
  PoolState& operator=(const PoolState&) = delete;
  ~PoolState() { stop_observing(); }

  const MemoryKind kind;
  const std::size_t release_threshold;

  [[nodiscard]] Process process() const noexcept { return heap_.process(); }
  [[nodiscard]] DeviceId device() const noexcept { return heap_.device; }

  STREAMGUARD_INLINE Status allocate(Ref stream, std::size_t wanted, void*& pointer) {
    if (wanted > max_bytes) return too_large(wanted);
    const std::size_t bytes = BlockHeap::round_up(wanted, BlockHeap::alignment);
    StreamEntry<Runtime> entry;
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(
        enter(entry, stream, CallRules{"allocate on", OnPending::return_erasable}.on_the_host(), identity));
    if (entry.capturing()) return allocate_in_capture(stream, bytes, pointer);
    if (Arena* arena = kind == MemoryKind::device ? heap_.arenas.try_lock(identity) : nullptr) {
      std::unique_lock<SpinLock> guard{arena->lock, std::adopt_lock};
      if (Block* block = arena->heap.best_fit(bytes)) {
        arena->heap.prepare();
        arena->heap.take(*block, bytes);
        arena->hand_out(*block, stream.handle);
        pointer = block->pointer();
        mark_if_due(*arena, std::move(guard), stream);
        return {};
      }
    }
    return allocate_slowly(stream, identity, bytes, pointer);
  }

  STREAMGUARD_INLINE Status free(Ref stream, void* pointer) {
    StreamEntry<Runtime> entry;
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(
        enter(entry, stream, CallRules{"free memory on", OnPending::always_go_on}.on_the_host(), identity));
    if (entry.capturing()) return free_in_capture(stream, pointer, entry.pending());
    if (Arena* arena = heap_.arenas.try_lock(identity)) {
      std::unique_lock<SpinLock> guard{arena->lock, std::adopt_lock};
      if (Block* block = arena->heap.find(pointer); block && block->live && block->plain) {
        arena->take_back(*block);
        arena->note_free(*block);
        arena->put(*block);
        mark_if_due(*arena, std::move(guard), stream);
        return {};
      }
    }
    return free_slowly(stream, identity, pointer);
  }

  Status use_on(Ref stream, const void* pointer) {
    StreamEntry<Runtime> entry;
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(enter(entry, stream,
                          CallRules{"declare a use on", OnPending::return_erasable}.on_the_host(), identity));
    std::shared_ptr<Captured> captured;
    Capture capture;
    if (entry.capturing()) STREAMGUARD_TRY(find_captured(stream, capture, captured));
    PoolLock lock = heap_.lock();
    STREAMGUARD_TRY_ASSIGN(Block* const block, heap_.find_live(lock, pointer));
    if (captured) {
      captured->use(lock, *block, stream.handle, capture);
      return {};
    }
    heap_.add_use(lock, *block, arena_for(lock, stream, identity));
    lock.unlock();
    return mark(stream, identity, false);
  }

  Status publish_frees(Ref stream) {
    StreamEntry<Runtime> entry;
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(enter(entry, stream,
                          CallRules{"publish the frees of", OnPending::return_erasable}.on_any_device(),
                          identity));
    return entry.capturing() ? Status{} : mark(stream, identity, true);
  }

  /// Allocates a block for a caller that names no stream. Rather than grow, the pool waits for the device if
  /// blocks that were freed without a known stream would then make room.
  Result<void*> allocate_unordered(std::size_t wanted) {
    if (wanted > max_bytes) return too_large(wanted);
    const std::size_t bytes = BlockHeap::round_up(wanted, BlockHeap::alignment);
    void* pointer = nullptr;
    STREAMGUARD_TRY(allocate_with(bytes, pointer, [&](PoolLock& lock) -> Result<Block*> {
      if (!heap_.has_room(heap_.common, bytes) && heap_.common.waiting_bytes() >= bytes)
        STREAMGUARD_TRY(heap_.settle(lock));
      return heap_.allocate(lock, std::nullopt, bytes, nullptr);
    }));
    return pointer;
  }

  [[nodiscard]] BufferOrigin origin_on(Ref stream) const noexcept {
    return {this_thread(), stream.address(), finder_.now()};
  }

  /// Frees a block without touching any stream: in the order of the stream that the block was allocated on if
  /// `on_own_stream`, and otherwise behind all work of the device. The open recordings that may use the block
  /// keep it.
  Status free_untouched(void* pointer, bool on_own_stream, const BufferOrigin& origin = {}) {
    const std::vector<Candidate> candidates = find_candidates(origin);
    PoolLock lock = heap_.lock();
    STREAMGUARD_TRY_ASSIGN(Block* const block, heap_.find_live(lock, pointer));
    Captured* allocated_by = nullptr;
    for (const auto& [captured, may_use] : candidates) {
      if (captured->has(*block)) {
        allocated_by = captured.get();
      } else if (may_use) {
        captured->keep(lock, *block);
      }
    }
    if (allocated_by) {
      allocated_by->free(lock, *block, nullptr, nullptr, on_own_stream);
    } else {
      heap_.free_behind(lock, *block, on_own_stream ? own_stream_of(lock, *block, origin) : &heap_.common);
    }
    return {};
  }

  /// If the stream captures, this call fails, and so does a recording of the library that the stream is in.
  Status require_uploadable(Ref stream) {
    StreamEntry<Runtime> entry;
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(
        enter(entry, stream, CallRules{"upload on", OnPending::return_any}.on_any_device(), identity));
    if (!entry.capturing()) return {};
    Status why{Errc::not_replayable, "a replay cannot repeat an upload; queue it before the graph"};
    STREAMGUARD_TRY(fail_recording(stream, why));
    return why;
  }

  Status trim(std::size_t bytes) {
    if (heap_.reserved() <= bytes) return {};
    PoolLock lock = heap_.lock();
    return heap_.trim(lock, bytes, true);
  }

  void release_captures() noexcept {
    PoolLock lock = heap_.lock();
    const auto released = std::exchange(unfollowed_, {});
    lock.unlock();
  }

  MemoryPoolStats stats() noexcept { return heap_.stats(heap_.lock()); }

  /// Returns the stream on which the live block that holds `pointer` was allocated.
  std::optional<void*> stream_of(const void* pointer) {
    std::optional<void*> stream;
    NamedAddress one[] = {{reinterpret_cast<std::uintptr_t>(pointer)}};
    heap_.for_each_block(heap_.lock(), one, [&](const NamedAddress& /*named*/, const Block& block) {
      // A block from a capture may have only the handle.
      if (block.live && (block.identity || block.stream)) stream = block.stream;
    });
    return stream;
  }

 private:
  enum class Marking { when_due, on_request, at_close };

  static constexpr std::size_t max_bytes = SIZE_MAX / 2;

  STREAMGUARD_COLD static Status too_large(std::size_t bytes) noexcept {
    return error(Errc::out_of_memory, "no device has %zu bytes; was the size negative?", bytes);
  }

  /// Gives the address of the block that `attempt(lock)` allocates. See Note [Graphs give way].
  template <class Attempt>
  Status allocate_with(std::size_t bytes, void*& pointer, const Attempt& attempt) {
    std::shared_ptr<PoolState> self;
    for (Shortage shortage{device(), bytes, &heap_};;) {
      PoolLock lock = heap_.lock();
      const Result<Block*> block = attempt(lock);
      if (block) pointer = (*block)->pointer();
      if (block || block.error().code() != Errc::out_of_memory || bytes > heap_.limit()) return block.error();
      shortage.is_within_pool = heap_.is_pinned || bytes > heap_.limit() - heap_.reserved();
      lock.unlock();
      self = this->shared_from_this();
      if (!give_way(holders_, shortage)) return shortage.outcome(block.error());
    }
  }

  /// Begins a call on the stream, and gives the stream's identity unless the stream captures.
  STREAMGUARD_INLINE Status enter(StreamEntry<Runtime>& entry, Ref stream, CallRules rules,
                                  std::uint64_t& identity) const noexcept {
    STREAMGUARD_TRY(entry.enter(stream, device(), "the memory pool", rules));
    return entry.capturing() ? Status{} : stream.identify(identity);
  }

  /// Places a mark if one is due. A failure is only reported, since the pool's call itself has succeeded, and
  /// a later mark will cover that call as well.
  STREAMGUARD_INLINE void mark_if_due(Arena& arena, std::unique_lock<SpinLock> guard, Ref stream) noexcept {
    if (arena.wants_mark()) report<Runtime>(place_mark(arena, std::move(guard), stream, Marking::when_due));
  }

  STREAMGUARD_NOINLINE Status place_mark(Arena& arena, std::unique_lock<SpinLock> guard, Ref stream,
                                         Marking why) noexcept {
    const std::uint64_t count = arena.frees;
    const std::uint64_t before = std::exchange(arena.marked, count);
    guard.unlock();
    bool placed = false;
    Status status = relaxed_on<Runtime>(device(), [&] {
      StreamGate::Use use;
      CaptureState state{};
      if (why == Marking::when_due) {
        // The call has not kept another thread from recording the stream.
        if (!use.try_enter(stream)) return Status{};
        STREAMGUARD_TRY(Runtime::capture_state_at_launch(stream.handle, state));
      } else if (why == Marking::at_close) {
        STREAMGUARD_TRY(query_closing(stream, placed));
        if (placed) arena.marks.advance_to(count);
      }
      if (placed || state != CaptureState::none) return Status{};
      return arena.marks.place(stream, count, why != Marking::when_due, placed);
    });
    if (!placed) {
      guard.lock();
      // Restoring the count makes the stream's next call try again.
      arena.marked = (std::min)(arena.marked, before);
    }
    return status;
  }

  Status mark(Ref stream, std::uint64_t identity, bool always) noexcept {
    Arena* arena = heap_.lock_arena(identity);
    if (!arena) return {};
    std::unique_lock<SpinLock> guard{arena->lock, std::adopt_lock};
    if (!always) {
      mark_if_due(*arena, std::move(guard), stream);
      return {};
    }
    return arena->frees > arena->marks.reached()
               ? place_mark(*arena, std::move(guard), stream, Marking::on_request)
               : Status{};
  }

  STREAMGUARD_NOINLINE Status allocate_slowly(Ref stream, std::uint64_t identity, std::size_t bytes,
                                              void*& pointer) {
    STREAMGUARD_TRY(mark(stream, identity, false));
    return allocate_with(bytes, pointer, [&](PoolLock& lock) {
      arena_for(lock, stream, identity);
      // The host uses pinned memory at once, so the block has to be free for everybody.
      auto block = heap_.allocate(lock, heap_.is_pinned ? std::optional<std::uint64_t>{} : identity, bytes,
                                  stream.handle);
      if (block) (*block)->identity = identity;
      return block;
    });
  }

  STREAMGUARD_NOINLINE Status free_slowly(Ref stream, std::uint64_t identity, void* pointer) {
    PoolLock lock = heap_.lock();
    const auto block = heap_.find_live(lock, pointer);
    if (!block) return block.error();
    heap_.free_behind(lock, **block, &arena_for(lock, stream, identity));
    lock.unlock();
    return mark(stream, identity, false);
  }

  Arena& arena_for(const PoolLock& lock, Ref stream, std::uint64_t identity) {
    if (!heap_.arenas.find(identity)) report<Runtime>(heap_.collect(lock));
    Arena& arena = heap_.arena_for(lock, identity);
    arena.tells_end = arena.tells_end || stream.is_owned() || stream.special();
    if (is_per_thread(stream.address())) announce_at_thread_end<Runtime>(device());
    return arena;
  }

  static bool is_per_thread(const void* stream) noexcept {
    return handle_of(stream) == SpecialStream::per_thread;
  }

  /// Returns the arena of the stream that the block was allocated on, or null if that stream has no claim on
  /// it. A thread's other destructors may still use its stream after it has been announced. A recorder's
  /// block has no stream, since later work on any stream that launches its graph may use it.
  Arena* own_stream_of(const PoolLock& lock, const Block& block, const BufferOrigin& origin = {}) {
    const bool is_ending = is_per_thread(origin.stream) && origin.thread == this_thread();
    return block.orphaned && !is_ending ? nullptr : &heap_.arena_for(lock, block.identity);
  }

  /// See Note [Streams that are gone].
  void note_closing(const ClosingStream& closing) noexcept override {
    if (process().forked()) return;
    observe_closing<Runtime>(closing, device(),
                             [&](Ref stream, auto identity) { return close_arena(stream, identity); });
  }

  Status close_arena(Ref stream, std::uint64_t identity) {
    PoolLock lock = heap_.lock();
    Arena* const arena = heap_.arenas.find(identity);
    if (!arena) return {};
    heap_.close(lock, *arena);
    std::unique_lock<SpinLock> guard{arena->lock};
    lock.unlock();
    return arena->is_settled() ? Status{} : place_mark(*arena, std::move(guard), stream, Marking::at_close);
  }

  // Captures

  std::shared_ptr<Captured> participant_in(OpenRecording<Runtime>& recording) {
    return recording.template participant<Captured>(&heap_, [&] {
      return share<Captured>(this->shared_from_this(), heap_, kind, scratch_for(recording), &recording);
    });
  }

  /// A recording in an eager step of a graph that uses the shared scratch does not get that scratch.
  std::shared_ptr<Scratch<Runtime>> scratch_for(const OpenRecording<Runtime>& recording) {
    const auto make = [&] { return share<Scratch<Runtime>>(heap_); };
    if (shares_scratch_) {
      const PoolLock lock = heap_.lock();
      auto scratch = scratch_.lock();
      if (!scratch) {
        scratch = make();
        scratch->sequence = Counted<Sequence<Runtime>>::make(device());
        scratch_ = scratch;
      }
      if (!scratch->sequence->is_entered()) return scratch;
    }
    // The host writes to a pinned block at once, while an earlier graph may still be reading it.
    return recording.lineage && kind == MemoryKind::device
               ? recording.lineage->template shared<Scratch<Runtime>>(this, make)
               : make();
  }

  /// What the pool has given to an open recording, and whether that recording may use a block from outside.
  using Candidate = std::pair<std::shared_ptr<Captured>, bool>;

  /// The pool cannot see what a kernel uses. If every recording kept every buffer that is dropped while it is
  /// open, a graph would hold the temporaries of unrelated threads. So a recording keeps a buffer if the
  /// recording's thread made or drops the buffer, if the recording captures the buffer's stream, or if the
  /// recording shares the pool's queue and began after the buffer was made.
  std::vector<Candidate> find_candidates(const BufferOrigin& origin) {
    std::vector<Candidate> candidates;
    finder_.for_each(origin.moment, [&](OpenRecording<Runtime>& recording, bool is_later_on_queue) {
      if (recording.device != device()) return;
      const bool may_use = recording.thread == this_thread() || recording.thread == origin.thread ||
                           recording.stream == origin.stream || is_later_on_queue;
      make_room(candidates);
      auto captured =
          may_use ? participant_in(recording) : recording.template find_participant<Captured>(&heap_);
      if (captured) candidates.emplace_back(std::move(captured), may_use);
    });
    return candidates;
  }

  /// Finds what the pool has given to the capture that the stream is in.
  Status find_captured(Ref stream, Capture& capture, std::shared_ptr<Captured>& captured,
                       bool allocates = false) {
    STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    if (const auto recording = finder_.find(capture.graph)) {
      captured = participant_in(*recording);
      if (!allocates || !shares_scratch_) return {};
      PoolLock lock = heap_.lock();
      const auto sequence = captured->sequence_to_join();
      lock.unlock();
      if (sequence) recording->add(Sequences<Runtime>{sequence});
      return {};
    }
    // Destroying the new object takes the pool's lock.
    const auto made = share<Captured>(nullptr, heap_, kind, share<Scratch<Runtime>>(heap_), nullptr);
    const PoolLock lock = heap_.lock();
    captured = unfollowed_.insert({capture.id, made}).first->second;
    return {};
  }

  Status fail_recording(Ref stream, const Status& why) const noexcept {
    Capture capture;
    STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    if (const auto recording = finder_.find(capture.graph)) recording->fail(why);
    return {};
  }

  STREAMGUARD_NOINLINE Status allocate_in_capture(Ref stream, std::size_t bytes, void*& pointer) {
    std::shared_ptr<Captured> captured;
    Capture capture;
    STREAMGUARD_TRY(find_captured(stream, capture, captured, true));
    return allocate_with(bytes, pointer, [&](PoolLock& lock) {
      return captured->allocate(lock, bytes, stream.handle, capture);
    });
  }

  /// After a `pending` error the capture lacks some work, which its end can no longer find out by itself.
  STREAMGUARD_NOINLINE Status free_in_capture(Ref stream, void* pointer, const Status& pending) {
    if (!pending.ok()) STREAMGUARD_TRY(fail_recording(stream, pending));
    std::shared_ptr<Captured> captured;
    Capture capture;
    STREAMGUARD_TRY(find_captured(stream, capture, captured));
    const PoolLock lock = heap_.lock();
    STREAMGUARD_TRY_ASSIGN(Block* const block, heap_.find_live(lock, pointer));
    if (captured->has(*block)) {
      captured->free(lock, *block, stream.handle, &capture, true);
      return {};
    }
    // The graph may be destroyed without ever running, while work from before the capture still uses the
    // block.
    captured->keep(lock, *block);
    heap_.free_behind(lock, *block, own_stream_of(lock, *block));
    return {};
  }

  const bool shares_scratch_;
  const RecordingFinder<Runtime> finder_;
  const MemoryHolders<Runtime> holders_;
  Heap heap_;

  // The heap's lock guards the following members.
  std::weak_ptr<Scratch<Runtime>> scratch_;
  /// The memory of the captures that the pool cannot follow, by the capture's id.
  std::unordered_map<unsigned long long, std::shared_ptr<Captured>> unfollowed_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
