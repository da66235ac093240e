#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/core/detail/hash.hpp"
#include "streamguard/memory/detail/pool_heap.hpp"
#include "streamguard/stream/detail/open_recording.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The blocks that some graphs keep from all other work. The pool's lock guards this object, and the
/// destructor takes that lock itself.
template <class Runtime>
class GraphBlocks {
 public:
  using Lock = typename PoolHeap<Runtime>::Lock;

  explicit GraphBlocks(PoolHeap<Runtime>& heap) noexcept : heap_(heap) {}
  GraphBlocks(const GraphBlocks&) = delete;
  GraphBlocks& operator=(const GraphBlocks&) = delete;
  ~GraphBlocks() {
    if (held_.empty()) return;
    const Lock lock = heap_.lock();
    for (Block* block : held_) heap_.release(lock, *block);
  }

  /// The blocks that any later recording may use as scratch, by size.
  std::multimap<std::size_t, Block*> shared;
  std::set<const void*> sharers;  ///< The CapturedMemory of each graph that has used some of that scratch.
  Counted<Sequence<Runtime>> sequence;  ///< What keeps those graphs apart, or null if they share nothing.

  void hold(const Lock& lock, Block& block) {
    held_.push_back(&block);
    heap_.hold(lock, block);
  }

  void release_all(const Lock& lock) noexcept {
    shared.clear();
    for (Block* block : std::exchange(held_, {})) heap_.release(lock, *block);
  }

  [[nodiscard]] const std::vector<Block*>& held() const noexcept { return held_; }

 private:
  PoolHeap<Runtime>& heap_;
  std::vector<Block*> held_;
};

// Note [Equal calls, equal addresses]
// A cache compares a new recording of a key with those that it has kept, so the same allocations have to give
// the same addresses. Each recording therefore notes which block answered each series of requests, and a
// later recording of its lineage borrows that block, unless the block has been in any hands outside a
// recording. The cache launches the graphs of a lineage in order.

/// What a pool has given to one capture. A block that the capture frees serves the capture again on the same
/// stream. The caller holds the pool's lock, except when it calls `end`.
template <class Runtime>
class CapturedMemory final : public Participant {
 public:
  using Lock = typename PoolHeap<Runtime>::Lock;
  /// The recordings of a lineage that have ended. The pool's lock guards the list.
  using Lenders = std::vector<const CapturedMemory*>;

  /// `pool` keeps the heap alive, unless the heap's owner keeps this object. `lenders` may be null.
  CapturedMemory(std::shared_ptr<const void> pool, PoolHeap<Runtime>& heap,
                 std::shared_ptr<GraphBlocks<Runtime>> blocks, std::shared_ptr<Lenders> lenders) noexcept
      : pool_(std::move(pool)),
        heap_(heap),
        blocks_(std::move(blocks)),
        used_(heap),
        shares_(blocks_->sequence),
        lenders_(std::move(lenders)) {}

  ~CapturedMemory() override {
    if (!shares_ && !lenders_) return;
    const Lock lock = heap_.lock();
    blocks_->sharers.erase(this);
    if (lenders_) lenders_->erase(std::remove(lenders_->begin(), lenders_->end(), this), lenders_->end());
  }

  std::atomic<bool> can_fall_back{false};  ///< See OpenRecording::can_fall_back.

  [[nodiscard]] HeldMemory held() const noexcept override {
    const Lock lock = heap_.lock();
    HeldMemory held{shares_ ? static_cast<const void*>(blocks_.get()) : lenders_.get()};
    for (const Block* block : blocks_->held()) held.bytes += block->bytes;
    return held;
  }

  void discard() noexcept override {
    const Lock lock = heap_.lock();
    answers_.clear();
    if (shares_ && blocks_->sharers.size() > blocks_->sharers.count(this)) return;
    blocks_->release_all(lock);
  }

  /// Returns the sequence of the shared scratch if the next allocation will be the first to use that scratch.
  [[nodiscard]] Counted<Sequence<Runtime>> sequence_to_join() const noexcept {
    return shares_ && blocks_->sharers.count(this) == 0 ? blocks_->sequence : nullptr;
  }

  Result<Block*> allocate(Lock& lock, std::size_t bytes, void* stream) {
    if (shares_) blocks_->sharers.insert(this);
    Blocks one;
    auto node = one.extract(one.emplace(nullptr, Use{}).first);
    const std::uint64_t series = extend_hash(series_, bytes);
    Block** const answer = lenders_ ? &answers_.insert({series, nullptr}).first->second : nullptr;
    if (lenders_) make_room(*lenders_);
    Block* block = borrow(lock, series, bytes, stream, node.mapped().spare);
    if (!block) block = reuse(bytes, stream, node);
    if (block) {
      heap_.set_live(lock, *block, true, stream);
    } else {
      auto made = heap_.allocate(lock, std::nullopt, bytes, stream);
      if (!made) return made;
      block = *made;
      ScopeExit on_exception{[&] {
        heap_.hold(lock, *block);
        heap_.set_live(lock, *block, false);
        heap_.release(lock, *block);
      }};
      node.mapped().spare = make_spare();
      blocks_->hold(lock, *block);
      on_exception.dismiss();
      block->lendable = true;
    }
    if (answer) *answer = block;
    series_ = series;
    node.key() = block;
    live_.insert(std::move(node));
    return block;
  }

  [[nodiscard]] bool has(const Block& block) const noexcept {
    return live_.count(const_cast<Block*>(&block)) > 0;
  }

  /// Notes that the graph uses the block on any of its streams, without freeing the block.
  void use(const Lock& lock, Block& block) {
    const auto own = live_.find(&block);
    if (own == live_.end()) return used_.hold(lock, block);
    own->second.on_several_streams = true;
  }

  /// Frees a block for which `has` is true. With `reusable`, later work on `stream` may reuse the block.
  void free(const Lock& lock, Block& block, void* stream, bool reusable) noexcept {
    auto node = live_.extract(&block);
    Spare& spare = node.mapped().spare;
    spare.key() = block.bytes;
    spare.mapped() = &block;
    heap_.set_live(lock, block, false);
    block.stream = reusable && !node.mapped().on_several_streams ? stream : this;
    freed_.insert(std::move(spare));
  }

  Status end(const Resources& needed) noexcept override {
    const Lock lock = heap_.lock();
    const Blocks live = std::exchange(live_, {});
    for (const auto& each : live) each.first->lendable = false;
    if (!answers_.empty()) lenders_->push_back(this);
    if (shares_) blocks_->shared.merge(freed_);
    freed_.clear();
    const auto is_sharer = [this](const auto& object) { return blocks_->sharers.count(object.get()) > 0; };
    const auto is_other = [&](const auto& object) { return object.get() != this && is_sharer(object); };
    if (blocks_->sharers.count(this) > 0 && std::any_of(needed.begin(), needed.end(), is_other)) {
      return {Errc::not_replayable,
              "it holds a graph with which it shares scratch; record that with a pool that does not share"};
    }
    if (!shares_ || live.empty()) return {};
    return error(
        Errc::not_replayable,
        "it leaves the block at %p allocated, which other graphs of its pool would overwrite; allocate "
        "what must last from a pool that does not share scratch",
        live.begin()->first->pointer());
  }

 private:
  using BySize = std::multimap<std::size_t, Block*>;
  using Spare = BySize::node_type;

  struct Use {
    Spare spare;  ///< A node that is kept so that freeing allocates nothing.
    bool on_several_streams = false;
  };
  using Blocks = std::map<Block*, Use>;

  static Spare make_spare() {
    BySize one;
    return one.extract(one.insert({0, nullptr}));
  }

  /// Returns the block that an earlier recording got for this series of requests, if it is to be had. See
  /// Note [Equal calls, equal addresses].
  Block* borrow(const Lock& lock, std::uint64_t series, std::size_t bytes, void* stream, Spare& spare) {
    for (std::size_t i = 0; lenders_ && i < lenders_->size(); ++i) {
      const CapturedMemory& lender = *(*lenders_)[i];
      const auto answer = lender.answers_.find(series);
      Block* const block = answer == lender.answers_.end() ? nullptr : answer->second;
      if (!block || block->live || !block->lendable || block->bytes < bytes || lender.shares_ != shares_)
        continue;
      if (const auto own = find(freed_, *block); own != freed_.end()) {
        if (block->stream != stream) continue;
        spare = freed_.extract(own);
      } else if (shares_) {
        const auto common = find(blocks_->shared, *block);
        if (common == blocks_->shared.end()) continue;
        spare = blocks_->shared.extract(common);
      } else {
        spare = make_spare();
        blocks_->hold(lock, *block);
      }
      return block;
    }
    return nullptr;
  }

  static BySize::iterator find(BySize& blocks, const Block& block) noexcept {
    const auto [first, last] = blocks.equal_range(block.bytes);
    const auto found = std::find_if(first, last, [&](const auto& each) { return each.second == &block; });
    return found == last ? blocks.end() : found;
  }

  /// Blocks are not split here, so a block that may stay allocated is at most twice the size that was asked
  /// for.
  Block* reuse(std::size_t bytes, void* stream, typename Blocks::node_type& node) noexcept {
    auto own = freed_.lower_bound(bytes);
    while (own != freed_.end() && own->second->stream != stream) ++own;
    const auto common = blocks_->shared.lower_bound(bytes);
    Spare& spare = node.mapped().spare;
    if (common != blocks_->shared.end() && (own == freed_.end() || common->first < own->first)) {
      spare = blocks_->shared.extract(common);
    } else if (own != freed_.end() && (shares_ || own->first / 2 <= bytes)) {
      spare = freed_.extract(own);
    }
    return spare ? spare.mapped() : nullptr;
  }

  const std::shared_ptr<const void> pool_;
  PoolHeap<Runtime>& heap_;
  const std::shared_ptr<GraphBlocks<Runtime>> blocks_;
  /// The blocks from outside the capture, which are released with this graph even if it shares scratch.
  GraphBlocks<Runtime> used_;
  const bool shares_;
  const std::shared_ptr<Lenders> lenders_;
  std::uint64_t series_ = 0;  ///< A hash of the sizes that were asked for so far.
  std::unordered_map<std::uint64_t, Block*> answers_;
  Blocks live_;
  BySize freed_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
