#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "streamguard/core/detail/hash.hpp"
#include "streamguard/core/detail/share.hpp"
#include "streamguard/memory/detail/arena.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The arenas of a pool's streams. The caller holds the pool's lock, except for `try_lock`.
template <class Runtime>
class ArenaTable {
 public:
  using Arena = detail::Arena<Runtime>;

  /// Returns the stream's arena, locked, or null if the arena has to be looked up under the pool's lock.
  STREAMGUARD_INLINE Arena* try_lock(std::uint64_t identity) noexcept {
    const Hint* const first = hints_for(identity);
    for (const Hint* hint = first; hint != first + probes; ++hint) {
      Arena* arena = hint->identity.load(std::memory_order_relaxed) == identity
                         ? hint->arena.load(std::memory_order_acquire)
                         : nullptr;
      if (!arena) continue;
      arena->lock.lock();
      if (arena->identity == identity) return arena;
      arena->lock.unlock();
    }
    return nullptr;
  }

  /// Returns the arenas that serve a stream or wait for one.
  [[nodiscard]] const std::vector<Arena*>& active() const noexcept { return active_; }

  [[nodiscard]] Arena* find(std::uint64_t identity) const noexcept {
    const auto found = by_identity_.find(identity);
    return found == by_identity_.end() ? nullptr : found->second;
  }

  /// Gives the stream an arena. Every other stream that has made no call since the last new one gets quieter.
  Arena& add(std::uint64_t identity) {
    if (spare_.empty()) {
      make_room(all_);
      spare_.reserve(all_.capacity());
      active_.reserve(all_.capacity());
      spare_.push_back(all_.emplace_back(std::make_unique<Arena>()).get());
    }
    Arena& arena = *spare_.back();
    by_identity_.insert({identity, &arena});
    spare_.pop_back();
    if (forgotten_[slot_of(identity)] != identity) {
      for (Arena* other : active_) other->note_newer_stream();
    }
    active_.push_back(&arena);
    const std::lock_guard<SpinLock> guard{arena.lock};
    arena.serve(identity);
    return arena;
  }

  /// Lets `try_lock` find the arena.
  void hint_at(Arena& arena) noexcept {
    Hint* const first = hints_for(*arena.identity);
    Hint* const last = first + probes;
    Hint* hint = std::find_if(first, last, [&](const Hint& each) { return each.arena == &arena; });
    if (hint == last) hint = std::find_if(first, last, [](const Hint& each) { return !each.arena; });
    if (hint == last) hint = first + turn_++ % probes;
    hint->identity = *arena.identity;
    hint->arena = &arena;
  }

  /// Parts a locked arena from its stream. If that stream `may_return`, it will not count as a new one.
  void detach(Arena& arena, bool may_return) noexcept {
    const std::uint64_t identity = *arena.identity;
    if (may_return) forgotten_[slot_of(identity)] = identity;
    for (Hint* hint = hints_for(identity); hint != hints_for(identity) + probes; ++hint) {
      if (hint->arena == &arena) hint->arena = nullptr;
    }
    by_identity_.erase(identity);
    arena.identity.reset();
  }

  /// Keeps an empty arena without a stream for a later one. The last active arena takes its place.
  void recycle(std::size_t index) noexcept {
    spare_.push_back(std::exchange(active_[index], active_.back()));
    active_.pop_back();
  }

 private:
  static constexpr std::size_t probes = 4;

  struct Hint {
    std::atomic<std::uint64_t> identity{0};
    std::atomic<Arena*> arena{nullptr};
  };

  static std::size_t slot_of(std::uint64_t identity) noexcept { return scatter(identity) >> 56U; }
  Hint* hints_for(std::uint64_t identity) noexcept { return &hints_[slot_of(identity)]; }

  Hint hints_[256 + probes];
  std::vector<std::unique_ptr<Arena>> all_;  ///< A hint may be followed at any time, so no arena goes.
  std::vector<Arena*> active_;
  std::vector<Arena*> spare_;
  std::unordered_map<std::uint64_t, Arena*> by_identity_;
  /// Some of the streams that were forgotten. Many streams that take turns would otherwise all be new for
  /// ever.
  std::uint64_t forgotten_[256] = {};
  std::size_t turn_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
