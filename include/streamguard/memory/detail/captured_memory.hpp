#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "streamguard/memory/detail/scratch_layout.hpp"
#include "streamguard/stream/detail/open_recording.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// What a pool has given to one capture, and keeps for its graph. The caller holds the pool's lock, except
/// when it calls the functions of a Participant.
template <class Runtime>
class CapturedMemory final : public Participant {
 public:
  using Capture = typename Runtime::CaptureInfo;
  using Stream = typename Runtime::Stream;

  /// `pool` keeps the heap alive, unless the heap's owner keeps this object. `recording` is null for a
  /// capture that the pool cannot follow.
  CapturedMemory(std::shared_ptr<const void> pool, PoolHeap<Runtime>& heap, MemoryKind kind,
                 std::shared_ptr<Scratch<Runtime>> scratch, const OpenRecording<Runtime>* recording) noexcept
      : pool_(std::move(pool)),
        heap_(heap),
        scratch_(std::move(scratch)),
        reuses_(kind == MemoryKind::device),
        origin_(recording ? recording->stream : nullptr),
        home_(recording ? recording->home : Identity{}),
        layout_(heap, *scratch_, reuses_ && !shares() ? home_ : Identity{}) {}

  ~CapturedMemory() override { CapturedMemory::discard(); }

  /// Returns the sequence of the shared scratch if the next allocation will be the first to use that scratch.
  [[nodiscard]] Counted<Sequence<Runtime>> sequence_to_join() const noexcept {
    return scratch_->sharers.count(this) == 0 ? scratch_->sequence : nullptr;
  }

  Result<Block*> allocate(PoolLock& lock, std::size_t bytes, Stream stream, const Capture& capture) {
    if (shares()) scratch_->sharers.insert(this);
    Blocks one;
    auto node = one.extract(one.emplace(nullptr, Lanes{}).first);
    const std::uint32_t lane = layout_.enter(stream, capture);
    STREAMGUARD_TRY_ASSIGN(Block* const block, layout_.place(lock, bytes, lane, capture));
    heap_.set_live(lock, *block, true, stream);
    if (stream == origin_) block->identity = home_;
    node.key() = block;
    live_.insert(std::move(node));
    return block;
  }

  [[nodiscard]] bool has(const Block& block) const noexcept {
    return !has_ended_ && live_.count(const_cast<Block*>(&block)) > 0;
  }

  /// Notes that the graph uses a block from outside.
  void keep(const PoolLock& lock, Block& block) {
    if (kept_.insert(&block).second) heap_.hold(lock, block);
  }

  /// Notes that a stream of the capture uses the block.
  void use(const PoolLock& lock, Block& block, Stream stream, const Capture& capture) {
    if (!has(block)) return keep(lock, block);
    const std::uint32_t lane = layout_.enter(stream, capture);
    Lanes& users = live_.find(&block)->second;
    if (std::find(users.begin(), users.end(), lane) == users.end()) users.push_back(lane);
  }

  /// Frees a block for which `has` is true. `capture` is null if the call does not name the stream, which is
  /// then the block's own. The recording may reuse a block that is freed `in_order`.
  void free(const PoolLock& lock, Block& block, Stream stream, const Capture* capture, bool in_order) {
    const auto own = live_.find(&block);
    const std::uint32_t lane = capture ? layout_.enter(stream, *capture) : layout_.lane_of(block.stream);
    layout_.prepare_free(lane, own->second);
    heap_.hold_for_users(lock, block);
    heap_.set_live(lock, block, false);
    // What the host writes to pinned memory is in no stream's order.
    const bool is_reusable = reuses_ && in_order && block.holds == 1;
    if (is_reusable) layout_.free(block, lane, own->second);
    live_.erase(own);
  }

  Status note_stream(void* stream) override {
    Capture capture;
    STREAMGUARD_TRY(Runtime::open_capture(static_cast<Stream>(stream), capture));
    const PoolLock lock = heap_.lock();
    layout_.enter(stream, capture);
    return {};
  }

  Status end(const Resources& needed) noexcept override {
    const PoolLock lock = heap_.lock();
    close(lock);
    STREAMGUARD_TRY(without_throwing([&] { return watch_blocks(); }));
    const auto is_sharer = [this](const auto& object) { return scratch_->sharers.count(object.get()) > 0; };
    const auto is_other = [&](const auto& object) { return object.get() != this && is_sharer(object); };
    if (scratch_->sharers.count(this) > 0 && std::any_of(needed.begin(), needed.end(), is_other)) {
      return {Errc::not_replayable,
              "it holds a graph with which it shares scratch; record that with a pool that does not share"};
    }
    if (!shares() || live_.empty()) return {};
    return error(
        Errc::not_replayable,
        "it leaves the block at %p allocated, which other graphs of its pool would overwrite; allocate "
        "what must last from a pool that does not share scratch",
        live_.begin()->first->pointer());
  }

  [[nodiscard]] HeldMemory held() const noexcept override {
    const PoolLock lock = heap_.lock();
    return {scratch_.get(), bytes_, layout_.is_outgrown(), own_bytes_};
  }

  [[nodiscard]] bool has_lost_block() const noexcept override { return blocks_.ended(); }

  Status require_room_beside() noexcept override {
    if (bytes_ == 0) return {};
    std::size_t free = SIZE_MAX;
    if (reuses_)
      STREAMGUARD_TRY(relaxed_on<Runtime>(heap_.device, [&] { return Runtime::free_memory(free); }));
    const MemoryPoolStats now = heap_.stats(heap_.lock());
    const std::size_t room = now.reserved + (std::min)(free, heap_.limit() - now.reserved);
    if (now.peak_in_use + bytes_ <= room) return {};
    return error(Errc::limit_exceeded,
                 "its graph would hold %zu bytes, beside which the pool may have no room for its eager steps",
                 bytes_);
  }

  void discard() noexcept override {
    const PoolLock lock = heap_.lock();
    close(lock);
    for (const auto& each : std::exchange(live_, {})) heap_.release(lock, *each.first);
    for (Block* block : std::exchange(kept_, {})) heap_.release(lock, *block);
    layout_.leave(lock);
    scratch_->sharers.erase(this);
    bytes_ = own_bytes_ = 0;
    blocks_.end();  // The pool then drops its copies of the flag.
  }

 private:
  using Identity = std::optional<std::uint64_t>;
  using Lanes = std::vector<std::uint32_t>;
  /// The blocks that the recording has allocated and not freed, each with the lanes that have declared a use.
  using Blocks = std::map<Block*, Lanes>;

  [[nodiscard]] bool shares() const noexcept { return static_cast<bool>(scratch_->sequence); }

  /// No other graph of the scratch gets a block that this one leaves allocated.
  void close(const PoolLock& lock) noexcept {
    if (std::exchange(has_ended_, true)) return;
    for (const auto& each : live_) {
      heap_.hold(lock, *each.first);
      each.first->left_graph = true;
    }
    for (const auto& each : live_) own_bytes_ += each.first->bytes;
    bytes_ = layout_.close(lock) - own_bytes_;
    for (const Block* block : kept_) own_bytes_ += block->live ? 0 : block->bytes;
  }

  Status watch_blocks() {
    const auto watch = [&](Block& block) {
      if (!block.live) return;
      blocks_.start();
      const std::lock_guard<SpinLock> guard{heap_.arena_of(block).lock};
      heap_.watch(block, blocks_);
    };
    for (const auto& each : live_) watch(*each.first);
    for (Block* block : kept_) watch(*block);
    return {};
  }

  const std::shared_ptr<const void> pool_;
  PoolHeap<Runtime>& heap_;
  const std::shared_ptr<Scratch<Runtime>> scratch_;
  const bool reuses_;
  const Stream origin_;
  const Identity home_;  ///< The identity of `origin_`, if the graph is first launched there.
  ScratchLayout<Runtime> layout_;
  Blocks live_;
  std::set<Block*> kept_;
  Liveness blocks_;  ///< This ends when one of those blocks that outlived the recording is freed.
  std::size_t bytes_ = 0;
  std::size_t own_bytes_ = 0;
  bool has_ended_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
