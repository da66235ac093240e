#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <memory>

#include "streamguard/graph/detail/graph_bytes.hpp"
#include "streamguard/graph/detail/graph_table.hpp"
#include "streamguard/graph/detail/key_history.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Takes graphs from a cache's keys for the sake of their memory. The keys stay known, so that one which
/// keeps losing its graph is recorded less and less often. The class is thread-safe, and dropping a graph
/// runs users' destructors. See Note [Graphs give way].
template <class Runtime>
class Evictor final : public GraphHolder {
 public:
  using Table = GraphTable<ConfirmedGraph<Runtime>>;

  Evictor(Table& table, DeviceId device, std::size_t bound) : bytes(device, bound), table_(table) {}

  GraphBytes<Runtime> bytes;

  /// Brings the cache within its bound, but for the latest graph of the key whose turn the caller has.
  void keep_bound(KeyHistory<Runtime>& own) noexcept {
    const auto is_over = [&] { return bytes.kept() > bytes.bound(); };
    if (!is_over()) return;
    const Status reason =
        error(Errc::limit_exceeded,
              "its graph was evicted to keep the cache within %zu bytes; raise max_bytes", bytes.bound());
    while (is_over() && drop({DeviceId{-1}, 0}, Suit::certain, reason) > 0) continue;
    while (is_over() && own.graphs.drop_oldest_further()) table_.count_memory_evictions(1);
  }

  Offer offer(const Shortage& shortage) noexcept override {
    Offer best;
    bool has_graphs = false;
    const bool skipped = table_.visit_idle([&](const Idle& key) {
      has_graphs = has_graphs || key.graph() || (key.history() && history_of(key)->graphs.latest());
      std::size_t expected = 0;
      if (const Suit suit = suit_of(key, shortage, expected); suit < best.suit) best = {suit, key.used_at()};
      return best.suit == Suit::certain;
    });
    // Graphs count as kept until the thread that took them from the table has let them go.
    best.has_more_soon = skipped || bytes.leaving() > 0 || (!has_graphs && bytes.kept() > 0);
    best.has_recorded = table_.counters().records > 0;
    return best;
  }

  std::size_t drop_oldest(const Shortage& shortage, Suit suit) noexcept override {
    return drop(shortage, suit, {Errc::out_of_memory, "its graph was evicted because memory ran out"});
  }

  void drop_outgrown() noexcept override { drop_if(&GraphCost::is_outgrown); }

  /// Drops the graphs for which `test` is true, at no cost to their keys.
  void drop_if(bool (GraphCost::*test)() const noexcept) noexcept {
    const auto matches = [&](const Kept& kept) { return (*kept.cost.*test)(); };
    Graphs dropped;
    table_.visit_idle([&](const Idle& key) {
      KeyHistory<Runtime>* const history = history_of(key);
      const std::size_t before = dropped.size();
      if (history) history->take_graphs(dropped, matches);
      if (dropped.size() == before) return false;
      history->pace.refund((dropped.size() - before) * Pace::build);
      // The graph itself outlives this share, since `dropped` has it.
      if (key.graph()) key.unconfirm();
      return false;
    });
  }

 private:
  using Idle = typename Table::Idle;
  using Kept = KeptGraph<Runtime>;
  using Graphs = std::list<Kept>;

  static KeyHistory<Runtime>* history_of(const Idle& key) noexcept {
    return static_cast<KeyHistory<Runtime>*>(key.history());
  }

  /// A key with a graph and no history has inherited that graph.
  static Suit suit_of(const Idle& key, const Shortage& shortage, std::size_t& expected) noexcept {
    if (!key.history()) return key.graph() ? key.graph()->cost->suit(shortage, expected) : Suit::useless;
    Suit best = Suit::useless;
    for (const Kept& kept : history_of(key)->graphs.all())
      best = (std::min)(best, kept.cost->suit(shortage, expected));
    return best;
  }

  std::size_t drop(const Shortage& shortage, Suit suit, const Status& reason) noexcept {
    Graphs dropped;
    typename Table::Shared confirmed;
    std::size_t expected = 0;
    table_.visit_idle([&](const Idle& key) {
      std::size_t own = 0;
      if (suit_of(key, shortage, own) > suit) return false;
      // What an attachment holds is unknown, so one key is tried at first.
      expected = own > 0 ? own : (std::max)(shortage.bytes, std::size_t{1});
      if (key.history()) history_of(key)->take_graphs(dropped, [](const Kept& /*kept*/) { return true; });
      confirmed = key.history() ? key.evict(reason) : key.unconfirm();
      return true;
    });
    if (expected > 0) table_.count_memory_evictions((std::max)(dropped.size(), std::size_t{1}));
    return expected;
  }

  Table& table_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
