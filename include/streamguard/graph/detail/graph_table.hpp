#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/core/detail/cache_line.hpp"
#include "streamguard/core/detail/deadline.hpp"
#include "streamguard/core/detail/scope_exit.hpp"
#include "streamguard/core/detail/share.hpp"
#include "streamguard/core/detail/striped_lock.hpp"
#include "streamguard/core/status.hpp"
#include "streamguard/graph/detail/churn.hpp"
#include "streamguard/graph/detail/escape.hpp"
#include "streamguard/graph/graph_cache_options.hpp"
#include "streamguard/graph/graph_key.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A cache's bookkeeping: which keys are known, and what the next call with each key does. The class is
/// thread-safe, and no graph is destroyed under its lock. A test counts what the table visits through a Key
/// that derives from GraphKey.
template <class Graph, class Key = GraphKey>
class GraphTable {
  enum class Phase { warming, recording, ready, failed };
  struct alignas(cache_line) Entry;

 public:
  using Shared = std::shared_ptr<Graph>;
  using Counter = std::uint64_t GraphCacheCounters::*;
  using Note = std::shared_ptr<const void>;
  using History = std::shared_ptr<void>;

  /// The right to record a key. If the turn is dropped unconcluded, the next call with the key tries again.
  /// The key may be evicted or erased meanwhile.
  class Turn {
   public:
    Turn(GraphTable& table, Key recorded) noexcept : key(std::move(recorded)), table_(&table) {}
    Turn(Turn&& other) noexcept
        : key(std::move(other.key)),
          graph(std::move(other.graph)),
          note(std::move(other.note)),
          history(std::move(other.history)),
          home(other.home),
          is_compared(other.is_compared),
          table_(std::exchange(other.table_, nullptr)),
          number_(other.number_) {}
    Turn& operator=(Turn&&) = delete;
    ~Turn() { postpone(); }

    Key key;
    Shared graph;     ///< An evicted graph that the recording may update, or null.
    Note note;        ///< What `set_note` was given.
    History history;  ///< What the key's last turn has left here.
    /// If this is set, the key's graph runs only on the stream with this identity.
    std::optional<std::uint64_t> home;
    /// Whether the key's next call is recorded to be compared with the graphs that the key keeps.
    bool is_compared = false;

    /// Lets `erase_buffer` find the key by these ranges too, in place of what an earlier turn listed.
    void list_uses(const std::vector<Range>& uses) {
      std::vector<Range> undeclared;
      for (const Range use : uses) {
        bool declared = use.start == 0;
        for_each_buffer(key, [&](Range range) { declared = declared || not_empty(range).contains(use); });
        if (!declared) undeclared.push_back(use);
      }
      const auto lock = table_->write();
      Entry* entry = find_entry();
      if (!entry) return;
      table_->unlist_uses(*entry);
      entry->uses = std::move(undeclared);
      for (const Range use : entry->uses) table_->by_buffer_.insert(use, entry);
    }

    /// The key's hits launch `confirmed` from now on.
    void confirm(Shared confirmed, Counter counter, bool updated) noexcept {
      conclude(Phase::ready, counter, updated, [&](Entry& entry) {
        entry.graph = confirmed;
        entry.reason = {};
      });
    }

    /// The key has another turn after `rest` eager calls.
    void go_on(Counter counter, std::size_t rest, const Status& reason, bool updated = false) noexcept {
      conclude(Phase::warming, counter, updated, [&](Entry& entry) {
        entry.rest = rest;
        table_->give_reason(entry, reason);
      });
    }

    /// The key stays eager.
    void fail(const Status& reason) noexcept {
      conclude(Phase::failed, &GraphCacheCounters::fallbacks, false,
               [&](Entry& entry) { table_->give_reason(entry, reason); });
    }

    void postpone() noexcept {
      conclude(Phase::warming, &GraphCacheCounters::bypasses, false, [](Entry& /*entry*/) {});
    }

   private:
    friend GraphTable;

    /// Returns null if the key was forgotten since the turn began.
    [[nodiscard]] Entry* find_entry() const noexcept {
      Entry* entry = table_->find(key);
      return entry && entry->turn_number == number_ ? entry : nullptr;
    }

    template <class Change>
    void conclude(Phase phase, Counter counter, bool updated, const Change& change) noexcept {
      if (!table_) return;
      const auto lock = table_->write();
      ++(table_->counters_.*counter);
      if (updated) ++table_->counters_.updates;
      if (Entry* entry = find_entry()) {
        entry->phase = phase;
        entry->is_compared = is_compared;
        if (phase == Phase::warming) entry->note = note;
        if (phase != Phase::failed) entry->history = history;
        if (home) entry->home = home;
        table_->has_homes_ = table_->has_homes_ || home;
        if (counter == &GraphCacheCounters::hits) note_hit(*entry);
        change(*entry);
      }
      table_ = nullptr;
    }

    GraphTable* table_;
    std::uint64_t number_ = 0;
  };

  /// With neither a graph nor a turn, the call is eager.
  struct Step {
    Shared graph{};
    std::optional<Turn> turn{};
    bool warms_up = false;
    Note note{};  ///< For a warm-up call, this is what `set_note` was given.
    bool enabled = true;
    bool looks = false;  ///< Whether a warm-up call is to give `note_null_stream` a sign.
  };

  /// A key whose graphs no call is using, as `visit_idle` shows it.
  class Idle {
   public:
    Idle(GraphTable& table, Entry& entry) noexcept : table_(table), entry_(entry) {}

    [[nodiscard]] const Graph* graph() const noexcept { return entry_.graph.get(); }
    [[nodiscard]] void* history() const noexcept { return entry_.history.get(); }
    [[nodiscard]] Clock::time_point used_at() const noexcept { return entry_.used_at; }

    /// Takes the key's graph, if it has one, so that its next call records.
    Shared unconfirm() const noexcept {
      if (entry_.phase == Phase::ready) entry_.phase = Phase::warming;
      return std::move(entry_.graph);
    }

    /// Does the same, but the key first rests unless its graphs have paid off.
    Shared evict(const Status& reason) const noexcept {
      if (entry_.hits >= Churn::enough_hits) entry_.pace = {};
      if (entry_.hits < Churn::enough_hits) entry_.rest = entry_.pace.fail(Churn::enough_hits);
      entry_.was_evicted = true;
      entry_.is_compared = false;
      table_.give_reason(entry_, reason);
      return unconfirm();
    }

   private:
    GraphTable& table_;
    Entry& entry_;
  };

  GraphTable(std::size_t capacity, std::size_t warmups, bool enabled)
      : capacity_(capacity), warmups_(warmups), enabled_(enabled) {}

  /// Returns the key's graph and counts a hit, if the key has a graph that runs on any stream, or with
  /// `at_home` any graph. See Note [Hits share nothing].
  Shared hit(const Key& key, bool at_home = false) {
    const Reader local{lock_};
    const auto found = enabled_ ? index_.find(&key) : index_.end();
    if (found == index_.end()) return nullptr;
    Entry& entry = *found->second;
    if (entry.phase != Phase::ready || (entry.home && !at_home)) return nullptr;
    ++local->hits;
    note_hit(entry);
    note_use(entry, local);
    return entry.graph;
  }

  /// Takes back the count of a hit that has launched nothing, and counts the call in `instead`.
  void uncount_hit(Counter instead = nullptr) noexcept {
    const auto lock = write();
    --counters_.hits;
    if (instead) ++(counters_.*instead);
  }

  /// Counts a call that ran no graph of the cache.
  void count_bypass() noexcept {
    const Reader local{lock_};
    ++local->bypasses;
  }

  /// Returns the identity of the only stream that the key's graph runs on, if there is one.
  std::optional<std::uint64_t> home_of(const Key& key) {
    const Reader local{lock_};
    const auto found = index_.find(&key);
    if (found == index_.end() || !found->second->home) return std::nullopt;
    note_use(*found->second, local);
    return found->second->home;
  }

  /// A new key inherits the graph that it evicts if `is_reusable(graph)`.
  template <class IsReusable>
  Step next(const Key& key, const IsReusable& is_reusable) {
    if (Shared graph = hit(key, true)) return {std::move(graph)};
    Step step;
    if (stays_eager(key, step.enabled)) return step;
    Entries evicted;
    const auto lock = write();
    Entry* entry = touch(key);
    if (entry && entry->phase == Phase::ready) {
      ++counters_.hits;
      return {entry->graph};
    }
    if (entry && entry->phase != Phase::warming) {
      ++(entry->phase == Phase::failed ? counters_.fallbacks : counters_.bypasses);
      return step;
    }
    if (!entry) entry = &insert(key, evicted, is_reusable);
    const std::size_t earlier = entry->calls++;
    if (earlier < warmups_ || (!entry->history && !churn_.admits(earlier - warmups_))) {
      ++counters_.warmups;
      return {{}, {}, true, entry->note, true, earlier < warmups_ && !churn_.thrashes()};
    }
    Turn& turn = step.turn.emplace(*this, key);
    turn.graph = std::move(entry->graph);
    turn.note = std::move(entry->note);
    turn.history = std::move(entry->history);
    turn.number_ = entry->turn_number = ++turns_;
    entry->phase = Phase::recording;
    if (std::exchange(entry->was_evicted, false)) entry->hits = 0;
    return step;
  }

  /// Calls `visit(Idle)` under the lock, from the least recently used key on, until that returns true.
  /// Returns whether a key was left out because a call is using it.
  template <class Visit>
  bool visit_idle(const Visit& visit) noexcept {
    const auto lock = write();
    bool skipped = false;
    for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
      const bool in_use = entry->phase == Phase::recording || entry->graph.use_count() > 1;
      skipped = skipped || in_use;
      if (!in_use && visit(Idle{*this, *entry})) break;
    }
    return skipped;
  }

  void count_memory_evictions(std::size_t graphs) noexcept {
    const auto lock = write();
    counters_.memory_evictions += graphs;
  }

  /// Leaves a note for the key's next warm-up call, or its turn. After a `failure` the key stays eager.
  void set_note(const Key& key, Note note, const Status& failure) noexcept {
    const auto lock = write();
    Entry* entry = find(key);
    if (!entry || entry->phase != Phase::warming) return;
    entry->note.swap(note);
    if (failure.ok()) return;
    give_reason(*entry, failure);
    entry->phase = Phase::failed;
  }

  /// Notes what the null stream showed in a warm-up call. Once it has shown work, the last warm-up call is
  /// repeated, after longer and longer rests, so that such work is never recorded.
  void note_null_stream(const Key& key, const Escape& escape) noexcept {
    const auto lock = write();
    Entry* entry = find(key);
    if (!entry || entry->turn_number != 0 || entry->phase != Phase::warming) return;
    entry->null_doubt.note(escape.null);
    if (!entry->null_doubt) entry->reason = {};
    if (!entry->null_doubt.is_grave() || entry->calls < warmups_) return;
    entry->calls = warmups_ - 1;
    entry->rest = entry->pace.fail(1) - 1;
    if (escape.shows_work() || entry->reason.ok())
      give_reason(*entry, escape.shows_work() ? escape.reason : may_escape());
  }

  /// Makes the key eager from now on, because the launch of `graph`, which the caller holds, has failed.
  void refuse(const Key& key, const Graph& graph, const Status& reason) noexcept {
    History history;  // The history's graphs are destroyed outside the lock.
    const auto lock = write();
    --counters_.hits;
    ++counters_.fallbacks;
    Entry* entry = find(key);
    if (!entry || entry->graph.get() != &graph) return;
    entry->phase = Phase::failed;
    entry->reason = reason;
    entry->graph = nullptr;
    history.swap(entry->history);
  }

  /// Takes back a hit on `graph`, which the caller holds, and gives the key's next call a turn.
  void withdraw(const Key& key, const Graph& graph) noexcept {
    const auto lock = write();
    --counters_.hits;
    Entry* entry = find(key);
    if (!entry || entry->graph.get() != &graph) return;
    entry->phase = Phase::warming;
    entry->graph = nullptr;
  }

  /// Returns the graph that a hit would launch, or null.
  [[nodiscard]] Shared peek(const Key& key) const {
    const Reader reading{lock_};
    const auto found = index_.find(&key);
    return enabled_ && found != index_.end() && found->second->phase == Phase::ready ? found->second->graph
                                                                                     : nullptr;
  }

  /// Returns whether the key's latest turn has set `is_compared`.
  [[nodiscard]] bool is_compared(const Key& key) const {
    const Reader reading{lock_};
    const auto found = index_.find(&key);
    return enabled_ && found != index_.end() && found->second->is_compared;
  }

  /// Returns why the key has no graph that hits launch, if there is a reason besides its being new.
  Status reason(const Key& key) const {
    const Reader reading{lock_};
    const auto found = index_.find(&key);
    if (found == index_.end()) return churn_.reason(capacity_);
    const Entry& entry = *found->second;
    return entry.reason.ok() && entry.turn_number == 0 ? churn_.reason(capacity_) : entry.reason;
  }

  Status reason_without_key() const {
    const Reader reading{lock_};
    return reason_without_key_.ok() ? churn_.reason(capacity_) : reason_without_key_;
  }

  Status failure(const Key& key) const {
    const Reader reading{lock_};
    const auto found = index_.find(&key);
    return found == index_.end() || found->second->phase != Phase::failed ? Status{} : found->second->reason;
  }

  /// Forgets the key, on every stream.
  bool erase(const Key& key) {
    Entries erased;
    const auto lock = write();
    const auto found = index_.find(&key);
    if (found != index_.end()) remove(found->second, erased);
    if (has_homes_)
      erase_id(key.id(), erased, [&](const Key& made) { return KeyForms::stems_from(made, key); });
    return !erased.empty();
  }

  std::size_t erase_id(std::int64_t id) {
    Entries erased;
    const auto lock = write();
    erase_id(id, erased, [](const Key& /*key*/) { return true; });
    return erased.size();
  }

  std::size_t erase_buffer(Range range) {
    Entries erased;
    const auto lock = write();
    for (const Entry* entry : by_buffer_.users_of(not_empty(range)))
      remove(index_.find(&entry->key)->second, erased);
    return erased.size();
  }

  void clear() noexcept {
    Entries erased;
    const auto lock = write();
    while (!entries_.empty()) remove(entries_.begin(), erased);
    reason_without_key_ = {};
    churn_ = {};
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
  struct alignas(cache_line) Entry {
    explicit Entry(Key identity) noexcept : key(std::move(identity)) {}
    Shared graph;
    std::atomic<std::uint64_t> last_hit{0};  ///< The value is 0 unless the entry is on a stripe's list.
    Entry* next_hit = nullptr;
    std::atomic<std::size_t> hits{0};  ///< The count stops at what Churn asks for.
    Phase phase = Phase::warming;
    std::optional<std::uint64_t> home;
    Key key;
    std::atomic<std::size_t> rest{0};
    std::size_t calls = 0;
    Doubt null_doubt;  ///< What the warm-up calls have shown.
    Pace pace;         ///< The rests between warm-up calls, and after evictions for memory.
    bool is_compared = false;
    bool was_evicted = false;  ///< Whether `hits` counts for graphs that are gone.
    /// When a writer last learned of a use, which orders the keys of several caches.
    Clock::time_point used_at = Clock::now();
    std::uint64_t turn_number = 0;
    Status reason;
    Note note;
    History history;
    std::vector<Range> uses;  ///< The memory that the graph is known to touch outside the key's buffers.
  };
  using Entries = std::list<Entry>;

  // Note [Hits share nothing]
  // Moving an entry to the front would make all threads write to one list. So a hit only notes the entry on
  // its own stripe of the lock, and the next writer moves the noted entries, in the order of their last hits.
  // That order is exact within a stripe. Between threads that have run at once it is approximate, though any
  // entry that was hit since the last write still comes before all that were not.
  // What a hit does write, the entry and its graph's reference count, is on cache lines of its own.
  struct Hits {
    std::uint64_t uses = 0;
    std::uint64_t hits = 0;
    std::uint64_t fallbacks = 0;
    std::uint64_t bypasses = 0;
    Entry* first_hit = nullptr;
  };
  using Lock = StripedLock<Hits>;
  using Reader = typename Lock::Reader;

  STREAMGUARD_INLINE static void note_use(Entry& entry, const Reader& local) noexcept {
    const std::uint64_t now = ++local->uses;
    if (entry.last_hit.load(std::memory_order_relaxed) != 0) {
      entry.last_hit.store(now, std::memory_order_relaxed);
    } else if (entry.last_hit.exchange(now, std::memory_order_relaxed) == 0) {
      entry.next_hit = std::exchange(local->first_hit, &entry);
    }
  }

  STREAMGUARD_INLINE static void note_hit(Entry& entry) noexcept {
    const std::size_t hits = entry.hits.load(std::memory_order_relaxed);
    if (hits < Churn::enough_hits) entry.hits.store(hits + 1, std::memory_order_relaxed);
  }

  void give_reason(Entry& entry, const Status& reason) noexcept {
    entry.reason = reason;
    if (!reason.ok() && KeyForms::is_nameless(entry.key)) reason_without_key_ = reason;
  }

  /// Counts a call while graphs are off, or with a key that rests or has failed. Like a hit, such a call
  /// blocks no other thread.
  bool stays_eager(const Key& key, bool& enabled) {
    const Reader local{lock_};
    enabled = enabled_;
    if (!enabled) {
      ++local->bypasses;
      return true;
    }
    const auto found = index_.find(&key);
    if (found == index_.end()) return false;
    Entry& entry = *found->second;
    const std::size_t rest = entry.rest.load(std::memory_order_relaxed);
    if (entry.phase != Phase::failed && rest == 0) return false;
    if (rest > 0) entry.rest.store(rest - 1, std::memory_order_relaxed);
    ++local->fallbacks;
    note_use(entry, local);
    return true;
  }

  template <class Matches>
  void erase_id(std::int64_t id, Entries& erased, const Matches& matches) noexcept {
    for (auto next = by_id_.lower_bound({id, nullptr}); next != by_id_.end() && next->first == id;) {
      const Key& key = (next++)->second->key;
      if (matches(key)) remove(index_.find(&key)->second, erased);
    }
  }

  [[nodiscard]] std::unique_lock<Lock> write() noexcept {
    std::unique_lock<Lock> lock{lock_};
    for (auto& stripe : lock_.stripes()) {
      stripe.local.uses = 0;
      if (stripe.local.hits > 0) churn_.note_hits();
      counters_.hits += std::exchange(stripe.local.hits, 0);
      counters_.fallbacks += std::exchange(stripe.local.fallbacks, 0);
      counters_.bypasses += std::exchange(stripe.local.bypasses, 0);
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

  // The hash function is not noexcept, so that the standard library keeps each hash in its node and need not
  // visit other keys.
  struct ByValue {
    std::size_t operator()(const Key* key) const { return key->hash(); }
    bool operator()(const Key* a, const Key* b) const { return *a == *b; }
  };

  Entry* touch(const Key& key) {
    const auto found = index_.find(&key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    found->second->used_at = Clock::now();
    return &*found->second;
  }

  Entry* find(const Key& key) noexcept {
    const auto found = index_.find(&key);
    return found == index_.end() ? nullptr : &*found->second;
  }

  template <class IsReusable>
  Entry& insert(const Key& key, Entries& evicted, const IsReusable& is_reusable) {
    Entries made;
    Entry& entry = made.emplace_back(key);
    make_room(recent_, index_.size() + 1);
    ScopeExit on_exception{[&] { unlist(entry); }};
    by_id_.insert({key.id(), &entry});
    for_each_buffer(key, [&](Range range) { by_buffer_.insert(not_empty(range), &entry); });
    index_.emplace(&entry.key, made.begin());
    on_exception.dismiss();
    entries_.splice(entries_.begin(), made);
    if (index_.size() > capacity_) {
      remove(std::prev(entries_.end()), evicted);
      ++counters_.evictions;
      Entry& old = evicted.front();
      churn_.note_eviction(old.history != nullptr, old.hits);
      if (old.graph.use_count() == 1 && is_reusable(*old.graph)) entry.graph = std::move(old.graph);
    }
    return entry;
  }

  void unlist_uses(const Entry& entry) noexcept {
    for (const Range use : entry.uses) by_buffer_.erase(use, &entry);
  }

  void unlist(const Entry& entry) noexcept {
    unlist_uses(entry);
    by_id_.erase({entry.key.id(), &entry});
    for_each_buffer(entry.key, [&](Range range) { by_buffer_.erase(not_empty(range), &entry); });
    index_.erase(&entry.key);
  }

  void remove(typename Entries::iterator entry, Entries& into) noexcept {
    unlist(*entry);
    into.splice(into.end(), entries_, entry);
  }

  const std::size_t capacity_;
  const std::size_t warmups_;
  mutable Lock lock_;
  bool enabled_;
  Entries entries_;  ///< The entries, with the most recently used first.
  std::unordered_map<const Key*, typename Entries::iterator, ByValue, ByValue> index_;
  std::set<std::pair<std::int64_t, const Entry*>> by_id_;
  RangeIndex<const Entry*> by_buffer_;
  std::vector<Entry*> recent_;  ///< This vector has room for every entry, so that `write` allocates nothing.
  GraphCacheCounters counters_;
  std::uint64_t turns_ = 0;
  Churn churn_;
  Status reason_without_key_;
  bool has_homes_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
