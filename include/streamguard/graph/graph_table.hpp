#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/core/cache_line.hpp"
#include "streamguard/core/status.hpp"
#include "streamguard/core/striped_lock.hpp"
#include "streamguard/graph/graph_key.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Each call of a cache counts as one of the first five.
struct GraphCacheCounters {
  std::uint64_t hits = 0;       ///< Replayed.
  std::uint64_t warmups = 0;    ///< Ran eagerly before the key was recorded.
  std::uint64_t records = 0;    ///< Recorded and launched.
  std::uint64_t fallbacks = 0;  ///< The key's capture failed, in this call or before.
  std::uint64_t bypasses = 0;   ///< Graphs were off, the stream was capturing, or the key was being recorded.
  std::uint64_t updates = 0;    ///< Records that updated an evicted graph in place and so instantiated none.
  std::uint64_t evictions = 0;
};

namespace detail {

/// A cache's bookkeeping: which keys are known, and what the next call with each does. Thread-safe, and no
/// graph is destroyed under its lock.
template <class Graph>
class GraphTable {
 public:
  using Shared = std::shared_ptr<Graph>;
  enum class Action { replay, record, eager };

  struct Step {
    Action action = Action::eager;
    Shared graph;  ///< To replay, or an evicted one that the recording may update.
    std::uint64_t ticket = 0;
  };

  GraphTable(std::size_t capacity, std::size_t warmups, bool enabled)
      : capacity_(capacity), warmups_(warmups), enabled_(enabled) {}

  /// The key's graph, if it has one. Counts a hit. See Note [Hits share nothing].
  Shared hit(const GraphKey& key) {
    const Reader local{lock_};
    const auto found = enabled_ ? index_.find(&key) : index_.end();
    if (found == index_.end() || found->second->phase != Phase::ready) return nullptr;
    Entry& entry = *found->second;
    const std::uint64_t now = ++local->hits;
    if (entry.last_hit.load(std::memory_order_relaxed) != 0) {
      entry.last_hit.store(now, std::memory_order_relaxed);
    } else if (entry.last_hit.exchange(now, std::memory_order_relaxed) == 0) {
      entry.next_hit = std::exchange(local->first_hit, &entry);
    }
    return entry.graph;
  }

  void count_bypass(bool instead_of_hit) {
    const auto lock = write();
    ++counters_.bypasses;
    if (instead_of_hit) --counters_.hits;
  }

  /// After `record`, call `succeed`, `fail` or `postpone`. A new key inherits the graph that it evicts if
  /// `is_reusable(graph)`.
  template <class IsReusable>
  Step next(const GraphKey& key, const IsReusable& is_reusable) {
    Entries evicted;
    const auto lock = write();
    if (!enabled_) return eager(counters_.bypasses);
    Entry* entry = touch(key);
    if (!entry) entry = &insert(key, evicted, is_reusable);
    switch (entry->phase) {
      case Phase::ready:
        ++counters_.hits;
        return {Action::replay, entry->graph, 0};
      case Phase::recording:
        return eager(counters_.bypasses);
      case Phase::failed:
        return eager(counters_.fallbacks);
      case Phase::warming:
        break;
    }
    if (entry->calls++ < warmups_) return eager(counters_.warmups);
    entry->phase = Phase::recording;
    entry->ticket = ++tickets_;
    return {Action::record, std::move(entry->graph), entry->ticket};
  }

  // The key may have been evicted or erased while it was being recorded.

  void succeed(const GraphKey& key, const Step& step, bool updated) {
    const auto lock = write();
    ++counters_.records;
    if (updated) ++counters_.updates;
    if (Entry* entry = conclude(key, step, Phase::ready)) entry->graph = step.graph;
  }

  void fail(const GraphKey& key, const Step& step, const Status& reason) {
    const auto lock = write();
    ++counters_.fallbacks;
    if (Entry* entry = conclude(key, step, Phase::failed)) entry->failure = reason;
  }

  /// The next call with the key tries again.
  void postpone(const GraphKey& key, const Step& step) {
    const auto lock = write();
    ++counters_.bypasses;
    conclude(key, step, Phase::warming);
  }

  [[nodiscard]] bool contains(const GraphKey& key) const {
    const Reader reading{lock_};
    const auto found = index_.find(&key);
    return enabled_ && found != index_.end() && found->second->phase == Phase::ready;
  }

  Status failure(const GraphKey& key) const {
    const Reader reading{lock_};
    const auto found = index_.find(&key);
    return found == index_.end() ? Status{} : found->second->failure;
  }

  bool erase(const GraphKey& key) {
    Entries erased;
    const auto lock = write();
    const auto found = index_.find(&key);
    if (found != index_.end()) remove(found->second, erased);
    return !erased.empty();
  }

  std::size_t erase_id(std::int64_t id) {
    return erase_if([id](const GraphKey& key) { return key.id() == id; });
  }

  void clear() {
    erase_if([](const GraphKey&) { return true; });
  }

  void set_enabled(bool enabled) {
    const auto lock = write();
    enabled_ = enabled;
  }

  [[nodiscard]] std::size_t size() const {
    const Reader reading{lock_};
    return index_.size();
  }

  [[nodiscard]] GraphCacheCounters counters() {
    const auto lock = write();
    return counters_;
  }

 private:
  enum class Phase { warming, recording, ready, failed };

  struct alignas(cache_line) Entry {
    explicit Entry(GraphKey identity) noexcept : key(std::move(identity)) {}
    Shared graph;
    std::atomic<std::uint64_t> last_hit{0};  ///< 0 unless it is on a stripe's list.
    Entry* next_hit = nullptr;
    Phase phase = Phase::warming;
    GraphKey key;
    std::size_t calls = 0;
    std::uint64_t ticket = 0;
    Status failure;
  };
  using Entries = std::list<Entry>;

  // Note [Hits share nothing]
  // Moving an entry to the front would make all threads write to one list. So a hit only notes the entry on
  // its own stripe of the lock, and the next writer moves the noted entries, in the order of their last hits.
  // That order is exact within a stripe. Between threads that have run at once it is approximate, though any
  // entry that was hit since the last write still comes before all that were not.
  // What a hit does write, the entry and its graph's reference count, is on cache lines of its own.
  struct Hits {
    std::uint64_t hits = 0;
    Entry* first_hit = nullptr;
  };
  using Lock = StripedLock<Hits>;
  using Reader = typename Lock::Reader;

  [[nodiscard]] std::unique_lock<Lock> write() {
    std::unique_lock<Lock> lock{lock_};
    for (auto& stripe : lock_.stripes()) {
      counters_.hits += std::exchange(stripe.local.hits, 0);
      for (Entry*& entry = stripe.local.first_hit; entry; entry = entry->next_hit) recent_.push_back(entry);
    }
    std::sort(recent_.begin(), recent_.end(),
              [](const Entry* a, const Entry* b) { return a->last_hit < b->last_hit; });
    for (Entry* entry : recent_) {
      entry->last_hit = 0;
      touch(entry->key);
    }
    recent_.clear();
    return lock;
  }

  // Not noexcept, so that the standard library keeps each hash in its node and need not visit other keys.
  struct ByValue {
    std::size_t operator()(const GraphKey* key) const { return key->hash(); }
    bool operator()(const GraphKey* a, const GraphKey* b) const { return *a == *b; }
  };

  template <class Matches>
  std::size_t erase_if(const Matches& matches) {
    Entries erased;
    const auto lock = write();
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto entry = next++;
      if (matches(entry->key)) remove(entry, erased);
    }
    return erased.size();
  }

  static Step eager(std::uint64_t& counter) noexcept {
    ++counter;
    return {};
  }

  Entry* touch(const GraphKey& key) {
    const auto found = index_.find(&key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &*found->second;
  }

  template <class IsReusable>
  Entry& insert(const GraphKey& key, Entries& evicted, const IsReusable& is_reusable) {
    Entries made;
    Entry& entry = made.emplace_back(key);
    index_.emplace(&entry.key, made.begin());
    entries_.splice(entries_.begin(), made);
    if (index_.size() > capacity_) {
      remove(std::prev(entries_.end()), evicted);
      ++counters_.evictions;
      Shared& graph = evicted.front().graph;
      if (graph.use_count() == 1 && is_reusable(*graph)) entry.graph = std::move(graph);
    }
    return entry;
  }

  void remove(typename Entries::iterator entry, Entries& into) {
    index_.erase(&entry->key);
    into.splice(into.end(), entries_, entry);
  }

  Entry* conclude(const GraphKey& key, const Step& step, Phase phase) {
    const auto found = index_.find(&key);
    if (found == index_.end() || found->second->ticket != step.ticket) return nullptr;
    found->second->phase = phase;
    return &*found->second;
  }

  const std::size_t capacity_;
  const std::size_t warmups_;
  mutable Lock lock_;
  bool enabled_;
  Entries entries_;  ///< Most recently used first.
  std::unordered_map<const GraphKey*, typename Entries::iterator, ByValue, ByValue> index_;
  std::vector<Entry*> recent_;  ///< Kept for its capacity.
  GraphCacheCounters counters_;
  std::uint64_t tickets_ = 0;
};

}  // namespace detail

STREAMGUARD_END_NAMESPACE
