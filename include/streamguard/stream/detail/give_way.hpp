#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/stream/detail/block_owners.hpp"
#include "streamguard/stream/detail/tracker.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Graphs give way]
// A cache's graphs hold memory that eager calls would have given back, and can be recorded again. So whoever
// runs out of memory calls `give_way`, and tries again for as long as that returns true. The first call frees
// what nobody needs, which is in the release queues and idle in the pools. Later calls drop the graphs that
// were used least recently. Nothing tells whether the freed bytes are adjacent, so each call drops at least
// as much as all the calls before it.
//
// A graph that some call is using cannot go, and neither can the graphs of a key that is being recorded. That
// call may be further up this thread's stack, so the wait for it is short.

/// One request for memory that has failed. The same object serves all the attempts at that request.
struct Shortage {
  static constexpr std::size_t unknown = SIZE_MAX;

  DeviceId device;
  std::size_t bytes;  ///< The size of the request. If it is `unknown`, all the graphs go.
  /// The pool that asks, as it names itself to `OpenRecording::participant`, or null.
  const void* pool = nullptr;
  /// Whether only that pool's own blocks would help, as they do at its limit.
  bool is_within_pool = false;
  bool is_patient = true;  ///< Whether graphs that are in use are worth a short wait.

  std::size_t rounds = 0;
  std::size_t dropped = 0;
  std::size_t empty_waits = 0;
  bool is_hopeless = false;

  /// Returns the request's last error. A hopeless one loses the runtime's code, for which `give_way_after`
  /// would empty the caches.
  Status outcome(Status last) const noexcept {
    return is_hopeless ? Status{last.code(), last.text()} : std::move(last);
  }
};

/// A cache, as those who need memory see it. All members are thread-safe.
class GraphHolder {
 public:
  /// How well a key's graphs suit a shortage, from the best to the worst.
  enum class Suit { certain, possible, useless };

  /// The key that a cache would give up next.
  struct Offer {
    Suit suit = Suit::useless;
    Clock::time_point used_at{};
    bool has_more_soon =
        false;  ///< Whether other graphs are being recorded or used, or are about to be freed.
    bool has_recorded = false;  ///< Whether the cache has ever had a graph, which may have just gone.
  };

  GraphHolder() = default;
  GraphHolder(const GraphHolder&) = delete;
  GraphHolder& operator=(const GraphHolder&) = delete;

  virtual Offer offer(const Shortage& shortage) noexcept = 0;
  /// Drops the graphs of the least recently used key that suits so well. Returns the bytes that are expected
  /// to come back, which are 0 only if there was no such key.
  virtual std::size_t drop_oldest(const Shortage& shortage, Suit suit) noexcept = 0;
  /// Drops the graphs whose scratch has moved. See HeldMemory::is_outgrown.
  virtual void drop_outgrown() noexcept = 0;

 protected:
  ~GraphHolder() = default;
};

/// Finds the caches, release queues and pools, as Note [Finding a recording] says of recordings.
template <class Runtime>
class MemoryHolders {
  template <class T>
  struct Item {
    std::weak_ptr<T> object;
    DeviceId device{-1};
  };

 public:
  template <class T>
  using Listing = typename Directory<Item<T>>::Listing;
  template <class T>
  using Found = std::vector<std::shared_ptr<T>>;

  BlockOwners pools;

  void list(const std::shared_ptr<GraphHolder>& cache, DeviceId device,
            Listing<GraphHolder>& listing) const noexcept {
    listing.open({cache, device}, caches_);
  }
  void list(const std::shared_ptr<Tracker<Runtime>>& queue,
            Listing<Tracker<Runtime>>& listing) const noexcept {
    listing.open({queue, queue->device()}, queues_);
  }

  // The results have the oldest object first, and may have an object twice.
  [[nodiscard]] Found<GraphHolder> caches(DeviceId device) const { return find(caches_, device); }
  [[nodiscard]] Found<Tracker<Runtime>> queues(DeviceId device) const { return find(queues_, device); }

 private:
  template <class T>
  static Found<T> find(const Directory<Item<T>>& directory, DeviceId device) {
    Found<T> found;
    directory.for_each([&](const auto& link) {
      if (link.item.device != device) return;
      make_room(found);  // A share must not end under the list's lock.
      if (auto object = link.item.object.lock()) found.push_back(std::move(object));
    });
    std::reverse(found.begin(), found.end());
    return found;
  }

  Directory<Item<GraphHolder>> caches_;
  Directory<Item<Tracker<Runtime>>> queues_;
};

/// The steps of one call of `give_way`.
template <class Runtime>
class Relief {
 public:
  Relief(const MemoryHolders<Runtime>& holders, Shortage& shortage)
      : holders_(holders),
        shortage_(shortage),
        queues_(holders.queues(shortage.device)),
        caches_(holders.caches(shortage.device)) {}

  /// Returns whether another attempt at the request is worthwhile.
  bool run() {
    const bool is_first = shortage_.rounds++ == 0;
    shortage_.is_hopeless = is_first && !can_ever_fit();
    if (shortage_.is_hopeless) return false;
    if (is_first && free_unused()) return true;
    const std::size_t before = shortage_.dropped;
    const std::size_t wanted = (std::max)({shortage_.bytes, before, std::size_t{1}});
    while (shortage_.dropped - before < wanted && drop_one()) continue;
    const bool waits = shortage_.dropped == before && shortage_.is_patient && is_contended_;
    const bool is_stuck = waits && !wait_for_others();
    if (shortage_.dropped == before && !waits) return false;
    free_unused();
    // After a wait that has dropped nothing, other threads may have made room, and may also take it first.
    constexpr std::size_t max_empty_waits = 8;
    if (shortage_.dropped == before)
      shortage_.is_patient = !is_stuck && ++shortage_.empty_waits < max_empty_waits;
    return true;
  }

 private:
  using Offer = GraphHolder::Offer;

  [[nodiscard]] bool can_ever_fit() const noexcept {
    if (caches_.empty() || shortage_.is_within_pool || shortage_.bytes == Shortage::unknown) return true;
    std::size_t total = SIZE_MAX;
    report<Runtime>(Runtime::device_memory(shortage_.device, total));
    return shortage_.bytes <= total;
  }

  /// Waits for what the queues hold, and returns whether they or the pools had anything to free.
  bool free_unused() {
    bool freed = false;
    for (const auto& queue : queues_) {
      freed = freed || queue->pending() > 0;
      report<Runtime>(queue->drain({}));
    }
    if (shortage_.is_within_pool) return freed;
    holders_.pools.for_each_unlocked(
        [&](BlockOwner* pool) { freed = pool->give_back_idle(shortage_.device, shortage_.pool) || freed; });
    return freed;
  }

  bool drop_one() noexcept {
    GraphHolder* chosen = nullptr;
    Offer best;
    has_more_soon_ = false;
    for (const auto& cache : caches_) {
      const Offer offer = cache->offer(shortage_);
      has_more_soon_ = has_more_soon_ || offer.has_more_soon;
      is_contended_ = is_contended_ || offer.has_more_soon || offer.has_recorded;
      if (offer.suit == GraphHolder::Suit::useless) continue;
      if (offer.suit > best.suit || (offer.suit == best.suit && offer.used_at >= best.used_at)) continue;
      best = offer;
      chosen = cache.get();
    }
    const std::size_t bytes = chosen ? chosen->drop_oldest(shortage_, best.suit) : 0;
    has_more_soon_ = has_more_soon_ || chosen;
    shortage_.dropped += bytes;
    return bytes > 0;
  }

  /// Returns false if the graphs stay in use for the whole wait. No cache shows a graph that another thread
  /// is just destroying, so each wait lasts twice as long as the one before at least.
  bool wait_for_others() noexcept {
    const auto earliest = Clock::now() + std::chrono::microseconds{200U << shortage_.empty_waits};
    const Status waited = Deadline{std::chrono::milliseconds{100}}.poll("a graph's use", [&](bool& done) {
      for (const auto& queue : queues_) report<Runtime>(queue->collect());
      done = drop_one() || (!has_more_soon_ && Clock::now() >= earliest);
      return Status{};
    });
    return waited.ok();
  }

  const MemoryHolders<Runtime>& holders_;
  Shortage& shortage_;
  const std::vector<std::shared_ptr<Tracker<Runtime>>> queues_;
  const std::vector<std::shared_ptr<GraphHolder>> caches_;
  bool has_more_soon_ = false;
  bool is_contended_ = false;
};

/// Frees memory that graphs hold, and returns whether another attempt at the request may succeed. See Note
/// [Graphs give way]. The call waits for the launches of what it frees, and harms no capture. It runs users'
/// destructors, so the caller holds a share of itself, and no lock but a graph's.
template <class Runtime>
STREAMGUARD_COLD bool give_way(MemoryHolders<Runtime> holders, Shortage& shortage) noexcept {
  // Other threads could record new graphs for ever.
  constexpr std::size_t max_rounds = 64;
  bool relieved = false;
  report<Runtime>(without_throwing([&] {
    relieved = shortage.rounds < max_rounds && Relief<Runtime>{holders, shortage}.run();
    return Status{};
  }));
  return relieved;
}

/// Returns `attempt()`, which is repeated while it runs out of memory and `give_way` finds more.
template <class Runtime, class Attempt>
Status with_room(const MemoryHolders<Runtime>& holders, Shortage shortage, const Attempt& attempt) {
  Status status = attempt();
  while (status.code() == Errc::out_of_memory && give_way(holders, shortage)) status = attempt();
  return shortage.outcome(std::move(status));
}

/// Follows a user's code whose raw call may have run out of memory, so that its next call fits. Nothing tells
/// how much that call asked for.
template <class Runtime>
void give_way_after(const Status& outcome, const MemoryHolders<Runtime>& holders, DeviceId device) noexcept {
  if (outcome.ok() || !Runtime::is_out_of_memory(outcome)) return;
  Shortage shortage{device, Shortage::unknown, nullptr, false, false};
  if (give_way(holders, shortage)) give_way(holders, shortage);
}

/// Follows a recording that may have moved a pool's shared scratch. The call does not wait, and runs users'
/// destructors.
template <class Runtime>
void drop_outgrown_graphs(const MemoryHolders<Runtime>& holders, DeviceId device) noexcept {
  report<Runtime>(without_throwing([&] {
    for (const auto& cache : holders.caches(device)) cache->drop_outgrown();
    return Status{};
  }));
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
