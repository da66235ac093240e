#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

#include "streamguard/memory/detail/captured_memory.hpp"
#include "streamguard/stream/detail/queue_state.hpp"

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
class PoolState : public std::enable_shared_from_this<PoolState<Runtime>> {
  using Heap = PoolHeap<Runtime>;
  using Arena = typename Heap::Arena;
  using Lock = typename Heap::Lock;
  using Captured = CapturedMemory<Runtime>;
  using User = std::pair<Block*, Arena*>;  ///< A live block, and a second stream that uses it.

 public:
  using Ref = StreamRef<Runtime>;

  PoolState(DeviceId device, const MemoryPoolOptions& options, RecordingFinder<Runtime> finder,
            const MemoryHolders<Runtime>& holders)
      : kind(options.kind),
        release_threshold(options.release_threshold),
        shares_scratch_(options.graphs_share_scratch),
        finder_(std::move(finder)),
        holders_(holders),
        heap_(device, options, false, holders.pools) {}

  const MemoryKind kind;
  const std::size_t release_threshold;

  [[nodiscard]] Process process() const noexcept { return heap_.process(); }
  [[nodiscard]] DeviceId device() const noexcept { return heap_.device(); }

  STREAMGUARD_INLINE Status allocate(Ref stream, std::size_t wanted, void*& pointer) {
    if (wanted > max_bytes) return too_large(wanted);
    const std::size_t bytes = BlockHeap::round_up(wanted, BlockHeap::alignment);
    StreamEntry<Runtime> entry;
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(enter(entry, stream, {"allocate on", OnPending::return_erasable}, identity));
    if (entry.capturing()) return allocate_in_capture(stream, bytes, pointer);
    if (Arena* arena = kind == MemoryKind::device ? heap_.try_lock_arena(identity) : nullptr) {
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
    return with_room(bytes, [&] { return allocate_slowly(stream, identity, bytes, pointer); });
  }

  STREAMGUARD_INLINE Status free(Ref stream, void* pointer) {
    StreamEntry<Runtime> entry;
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(enter(entry, stream, {"free memory on", OnPending::always_go_on}, identity));
    if (entry.capturing()) return free_in_capture(stream, pointer, entry.pending());
    if (Arena* arena = heap_.try_lock_arena(identity)) {
      std::unique_lock<SpinLock> guard{arena->lock, std::adopt_lock};
      if (Block* block = arena->heap.find(pointer); block && block->live && block->plain) {
        Heap::free_own(*arena, *block);
        mark_if_due(*arena, std::move(guard), stream);
        return {};
      }
    }
    return free_slowly(stream, identity, pointer);
  }

  Status use_on(Ref stream, const void* pointer) {
    StreamEntry<Runtime> entry;
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(enter(entry, stream, {"declare a use on", OnPending::return_erasable}, identity));
    std::shared_ptr<Captured> captured;
    if (entry.capturing()) STREAMGUARD_TRY(find_captured(stream, captured));
    Lock lock = heap_.lock();
    STREAMGUARD_TRY_ASSIGN(Block* const block, heap_.find_live(lock, pointer));
    if (captured) {
      captured->use(lock, *block);
      return {};
    }
    add_user(*block, heap_.arena_for(lock, identity));
    lock.unlock();
    return mark(stream, identity, false);
  }

  Status publish_frees(Ref stream) {
    StreamEntry<Runtime> entry;
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(enter(entry, stream, {"publish the frees of", OnPending::return_erasable}, identity));
    return entry.capturing() ? Status{} : mark(stream, identity, true);
  }

  /// Allocates a block for a caller that names no stream. Rather than grow, the pool waits for the device if
  /// blocks that were freed without a known stream would then make room.
  Result<void*> allocate_unordered(std::size_t wanted) {
    if (wanted > max_bytes) return too_large(wanted);
    const std::size_t bytes = BlockHeap::round_up(wanted, BlockHeap::alignment);
    void* pointer = nullptr;
    STREAMGUARD_TRY(with_room(bytes, [&]() -> Status {
      Lock lock = heap_.lock();
      if (!heap_.has_room(lock, std::nullopt, bytes) && heap_.has_waiting_for_device(lock, bytes))
        STREAMGUARD_TRY(heap_.settle(lock));
      STREAMGUARD_TRY_ASSIGN(const Block* block, heap_.allocate(lock, std::nullopt, bytes, nullptr));
      pointer = block->pointer();
      return {};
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
    Lock lock = heap_.lock();
    STREAMGUARD_TRY_ASSIGN(Block* const block, heap_.find_live(lock, pointer));
    Captured* allocated_by = nullptr;
    for (const auto& [captured, may_use] : candidates) {
      if (captured->has(*block)) {
        allocated_by = captured.get();
      } else if (may_use) {
        captured->use(lock, *block);
      }
    }
    if (allocated_by) return free_captured(lock, *allocated_by, *block, block->stream, on_own_stream);
    return free_behind(
        lock, *block,
        on_own_stream && block->identity ? heap_.arena_for(lock, *block->identity) : heap_.common());
  }

  /// If the stream captures, this call fails, and so does a recording of the library that the stream is in.
  Status require_uploadable(Ref stream) {
    StreamEntry<Runtime> entry;
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(enter(entry, stream, {"upload on", OnPending::return_any}, identity));
    if (!entry.capturing()) return {};
    Status why{Errc::not_replayable, "a replay cannot repeat an upload; queue it before the graph"};
    STREAMGUARD_TRY(fail_recording(stream, why));
    return why;
  }

  Status trim(std::size_t bytes) {
    if (heap_.reserved() <= bytes) return {};
    Lock lock = heap_.lock();
    return heap_.release_unused(lock, bytes, false);
  }

  void release_captures() noexcept {
    Lock lock = heap_.lock();
    const auto released = std::exchange(unfollowed_, {});
    lock.unlock();
  }

  MemoryPoolStats stats() noexcept { return heap_.stats(heap_.lock()); }
  std::optional<void*> stream_of(const void* pointer) { return heap_.stream_of(heap_.lock(), pointer); }

 private:
  static constexpr std::size_t max_bytes = SIZE_MAX / 2;

  STREAMGUARD_COLD static Status too_large(std::size_t bytes) noexcept {
    return error(Errc::out_of_memory, "no device has %zu bytes; was the size negative?", bytes);
  }

  /// Returns `attempt()`, which takes the pool's lock itself. See Note [Graphs give way].
  template <class Attempt>
  STREAMGUARD_NOINLINE Status with_room(std::size_t bytes, const Attempt& attempt) {
    Status status = attempt();
    if (status.code() != Errc::out_of_memory || bytes > heap_.limit()) return status;
    const auto self = this->shared_from_this();
    for (Shortage shortage{device(), bytes, &heap_}; status.code() == Errc::out_of_memory;
         status = attempt()) {
      shortage.is_within_pool = kind == MemoryKind::pinned || bytes > heap_.limit() - heap_.reserved();
      if (!give_way(holders_, shortage)) break;
    }
    return status;
  }

  /// Begins a call on the stream, and gives the stream's identity unless the stream captures.
  STREAMGUARD_INLINE Status enter(StreamEntry<Runtime>& entry, Ref stream, CallRules rules,
                                  std::uint64_t& identity) const noexcept {
    STREAMGUARD_TRY(entry.enter(stream, device(), "the memory pool", rules.on_any_device()));
    return entry.capturing() ? Status{} : stream.identify(identity);
  }

  /// Places a mark if one is due. A failure is only reported, since the pool's call itself has succeeded, and
  /// a later mark will cover that call as well.
  STREAMGUARD_INLINE void mark_if_due(Arena& arena, std::unique_lock<SpinLock> guard, Ref stream) noexcept {
    if (arena.wants_mark()) report<Runtime>(place_mark(arena, std::move(guard), stream, false));
  }

  STREAMGUARD_NOINLINE Status place_mark(Arena& arena, std::unique_lock<SpinLock> guard, Ref stream,
                                         bool always) noexcept {
    const std::uint64_t count = arena.frees;
    const std::uint64_t before = std::exchange(arena.marked, count);
    guard.unlock();
    bool placed = false;
    Status status =
        relaxed_on<Runtime>(device(), [&] { return arena.marks.place(stream, count, always, placed); });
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
    return arena->frees > arena->marks.reached() ? place_mark(*arena, std::move(guard), stream, true)
                                                 : Status{};
  }

  STREAMGUARD_NOINLINE Status allocate_slowly(Ref stream, std::uint64_t identity, std::size_t bytes,
                                              void*& pointer) {
    STREAMGUARD_TRY(mark(stream, identity, false));
    Lock lock = heap_.lock();
    // The host uses pinned memory at once, so the block has to be free for everybody.
    const auto block = heap_.allocate(
        lock, kind == MemoryKind::device ? std::optional{identity} : std::nullopt, bytes, stream.handle);
    if (!block) return block.error();
    (*block)->identity = identity;
    pointer = (*block)->pointer();
    return {};
  }

  STREAMGUARD_NOINLINE Status free_slowly(Ref stream, std::uint64_t identity, void* pointer) {
    Lock lock = heap_.lock();
    const auto block = heap_.find_live(lock, pointer);
    if (!block) return block.error();
    STREAMGUARD_TRY(free_behind(lock, **block, heap_.arena_for(lock, identity)));
    lock.unlock();
    return mark(stream, identity, false);
  }

  void add_user(Block& block, Arena& stream) {
    if (users_.count({&block, &stream}) > 0) return;
    auto node = spare_users_.extract(spare_users_.empty() ? spare_users_.emplace() : spare_users_.begin());
    node.value() = {&block, &stream};
    users_.insert(std::move(node));
    ++stream.declared_uses;
  }

  void remove_user(typename std::set<User>::iterator user) noexcept {
    --user->second->declared_uses;
    spare_users_.insert(users_.extract(user));
  }

  /// A second stream may be gone or capturing, so that stream is marked during its own next call. If this
  /// function throws, the block stays live, so the uses stay declared.
  void hold_for_users(const Lock& lock, Block& block, const Arena* except = nullptr) {
    for (auto user = users_.lower_bound({&block, nullptr}); user != users_.end() && user->first == &block;
         ++user) {
      if (user->second != except) heap_.hold_for(lock, block, *user->second);
    }
  }

  void forget_users(Block* block) noexcept {
    for (auto user = users_.lower_bound({block, nullptr}); user != users_.end() && user->first == block;)
      remove_user(user++);
  }

  Status free_behind(const Lock& lock, Block& block, Arena& stream) {
    hold_for_users(lock, block, &stream);
    if (!heap_.free_in_order(lock, block, stream)) {
      heap_.hold_for(lock, block, stream);
      heap_.set_live(lock, block, false);
    }
    forget_users(&block);
    return {};
  }

  // Captures

  std::shared_ptr<Captured> participant_in(OpenRecording<Runtime>& recording) {
    return recording.template participant<Captured>(&heap_, [&] {
      auto blocks = share<GraphBlocks<Runtime>>(heap_);
      if (shares_scratch_) blocks = shared_scratch(std::move(blocks));
      // The host writes to a pinned block at once, while an earlier graph may still be reading it.
      using Lenders = typename Captured::Lenders;
      auto lenders = recording.lineage && kind == MemoryKind::device
                         ? recording.lineage->template shared<Lenders>(this, [] { return share<Lenders>(); })
                         : nullptr;
      return share<Captured>(this->shared_from_this(), heap_, std::move(blocks), std::move(lenders));
    });
  }

  /// A recording in an eager step of a graph that uses the scratch gets `own` in its place.
  std::shared_ptr<GraphBlocks<Runtime>> shared_scratch(const std::shared_ptr<GraphBlocks<Runtime>>& own) {
    auto sequence = Counted<Sequence<Runtime>>::make(device());
    Lock lock = heap_.lock();
    const auto scratch = scratch_.lock();
    if (!scratch) {
      own->sequence = std::move(sequence);
      scratch_ = own;
    }
    lock.unlock();
    return scratch && !scratch->sequence->is_entered() ? scratch : own;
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
  Status find_captured(Ref stream, std::shared_ptr<Captured>& captured, bool allocates = false) {
    typename Runtime::CaptureInfo capture;
    STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    if (const auto recording = finder_.find(capture.graph)) {
      captured = participant_in(*recording);
      captured->can_fall_back = recording->can_fall_back;
      if (!allocates || !shares_scratch_) return {};
      Lock lock = heap_.lock();
      const auto sequence = captured->sequence_to_join();
      lock.unlock();
      if (sequence) recording->add(Sequences<Runtime>{sequence});
      return {};
    }
    const Lock lock = heap_.lock();
    auto& known = unfollowed_.insert({capture.id, nullptr}).first->second;
    if (!known) known = share<Captured>(nullptr, heap_, share<GraphBlocks<Runtime>>(heap_), nullptr);
    captured = known;
    return {};
  }

  Status fail_recording(Ref stream, const Status& why) const noexcept {
    typename Runtime::CaptureInfo capture;
    STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    if (const auto recording = finder_.find(capture.graph)) recording->fail(why);
    return {};
  }

  STREAMGUARD_NOINLINE Status allocate_in_capture(Ref stream, std::size_t bytes, void*& pointer) {
    std::shared_ptr<Captured> captured;
    STREAMGUARD_TRY(find_captured(stream, captured, true));
    const auto attempt = [&]() -> Status {
      Lock lock = heap_.lock();
      STREAMGUARD_TRY_ASSIGN(const Block* block, captured->allocate(lock, bytes, stream.handle));
      pointer = block->pointer();
      return {};
    };
    return captured->can_fall_back ? attempt() : with_room(bytes, attempt);
  }

  Status free_captured(const Lock& lock, Captured& captured, Block& block, void* stream, bool in_order) {
    const std::uint32_t holds = block.holds;
    hold_for_users(lock, block);
    forget_users(&block);
    block.lendable = block.lendable && block.holds == holds;
    // What the host writes to pinned memory is not in the stream's order.
    captured.free(lock, block, stream, in_order && kind == MemoryKind::device);
    return {};
  }

  /// After a `pending` error the capture lacks some work, which its end can no longer find out by itself.
  STREAMGUARD_NOINLINE Status free_in_capture(Ref stream, void* pointer, const Status& pending) {
    if (!pending.ok()) STREAMGUARD_TRY(fail_recording(stream, pending));
    std::shared_ptr<Captured> captured;
    STREAMGUARD_TRY(find_captured(stream, captured));
    const Lock lock = heap_.lock();
    STREAMGUARD_TRY_ASSIGN(Block* const block, heap_.find_live(lock, pointer));
    if (captured->has(*block)) return free_captured(lock, *captured, *block, stream.handle, true);
    // The graph may be destroyed without ever running, while work from before the capture still uses the
    // block.
    captured->use(lock, *block);
    return free_behind(lock, *block,
                       block->identity ? heap_.arena_for(lock, *block->identity) : heap_.common());
  }

  const bool shares_scratch_;
  const RecordingFinder<Runtime> finder_;
  const MemoryHolders<Runtime> holders_;
  Heap heap_;

  // The heap's lock guards the following members.
  std::set<User> users_;
  std::multiset<User> spare_users_;  ///< Spare nodes, kept so that the steady state allocates nothing.
  std::weak_ptr<GraphBlocks<Runtime>> scratch_;
  /// The memory of the captures that the pool cannot follow, by the capture's id.
  std::unordered_map<unsigned long long, std::shared_ptr<Captured>> unfollowed_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
