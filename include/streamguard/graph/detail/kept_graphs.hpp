#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "streamguard/graph/detail/contents.hpp"
#include "streamguard/graph/detail/memory_order.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A graph of a key, with what it does.
template <class Runtime>
struct KeptGraph {
  typename Executable<Runtime>::Shared graph;
  Contents<Runtime> contents{};
  /// Whether the graph is one executable graph, which was instantiated from the nodes of `contents`.
  bool patchable = false;
  std::shared_ptr<typename MemoryOrder<Runtime>::Member> member{};
  Counted<GraphCost> cost{};

  /// Returns whether the runtime is trusted to give the changed nodes what they have in `next`. The device
  /// must be current.
  [[nodiscard]] bool can_patch(const Contents<Runtime>& next, const std::vector<Index>& changed,
                               const GraphCapabilities& granted) const noexcept {
    return patchable && std::all_of(changed.begin(), changed.end(), [&](Index index) {
             const auto& entry = next.entries[index];
             if (!entry.plain) return false;
             if (entry.kind != NodeKind::copy)
               return entry.kind == NodeKind::kernel ? granted.kernel_updates : granted.fill_updates;
             return granted.copy_updates ||
                    (granted.device_copy_updates && is_on_device(copy_of(next, entry)));
           });
  }

  /// Makes the graph do what `next` does, and swaps their words. If this fails, the graph is of no more use.
  /// The device must be current, and the thread in relaxed mode.
  bool patch(Contents<Runtime>& next, const std::vector<Index>& changed) {
    const bool patched = graph->patch([&] { return std::optional{changed.size()}; }, std::nullopt, false,
                                      [&](Instance<Runtime>* /*retired*/) {
                                        const auto exec = graph->with_version(
                                            [](const auto& version) { return version.instance.sole_exec(); });
                                        for (const Index index : changed)
                                          STREAMGUARD_TRY(patch(exec, next, index));
                                        return Status{};
                                      });
    if (patched) contents.words.swap(next.words);
    return patched;
  }

 private:
  using Graphs = typename Runtime::Graphs;
  using Entry = typename Contents<Runtime>::Entry;

  static Copy copy_of(const Contents<Runtime>& of, const Entry& entry) noexcept {
    const std::uint64_t* argument = of.words.data() + entry.arguments;
    return {reinterpret_cast<void*>(argument[1]), reinterpret_cast<const void*>(argument[3]),
            of.words[entry.first]};
  }

  [[nodiscard]] bool is_on_device(const Copy& copy) const noexcept {
    MemoryPlace to;
    MemoryPlace from;
    return Runtime::locate(copy.to, to).ok() && Runtime::locate(copy.from, from).ok() &&
           to.is_on(graph->device()) && from.is_on(graph->device());
  }

  Status patch(typename Graphs::Exec exec, const Contents<Runtime>& next, Index index) const {
    const Entry& entry = next.entries[index];
    const auto node = contents.entries[index].node;
    if (entry.kind == NodeKind::copy) return Graphs::update(exec, node, copy_of(next, entry));
    if (entry.kind == NodeKind::memset) {
      Memset fill;
      STREAMGUARD_TRY(Graphs::read_fill(entry.node, fill));
      return Graphs::update(exec, node, fill);
    }
    KernelCall call;
    Details unused;
    STREAMGUARD_TRY(Graphs::read_kernel(entry.node, call, unused));
    return Graphs::update(exec, node, call, true);
  }
};

/// The graphs of one key, with the most recently used first. Each key may have one graph. The further graphs
/// of all keys are at most as many as the cache's capacity.
template <class Runtime>
class KeptGraphs {
 public:
  using Kept = KeptGraph<Runtime>;

  /// `further` counts the further graphs of all keys.
  KeptGraphs(std::shared_ptr<std::atomic<std::size_t>> further, std::size_t capacity) noexcept
      : further_(std::move(further)), capacity_(capacity) {}
  KeptGraphs(const KeptGraphs&) = delete;
  KeptGraphs& operator=(const KeptGraphs&) = delete;
  ~KeptGraphs() {
    if (!graphs_.empty()) *further_ -= graphs_.size() - 1;
  }

  /// Returns the most recently used graph, or null.
  [[nodiscard]] Kept* latest() noexcept { return graphs_.empty() ? nullptr : &graphs_.front(); }

  /// Returns a graph that differs from `contents` in nothing but its eager steps, or else the latest with the
  /// same frame, or else null. That graph becomes the latest, and `changed` lists its other differing
  /// entries.
  Kept* find(const Contents<Runtime>& contents, std::vector<Index>& changed) {
    const auto list_changes = [&](const Kept& kept) {
      contents.list_changes(kept.contents, changed);
      const auto is_step = [&](Index index) { return contents.entries[index].kind == NodeKind::host_step; };
      changed.erase(std::remove_if(changed.begin(), changed.end(), is_step), changed.end());
      return changed.empty();
    };
    const auto is_similar = [&](const Kept& kept) { return kept.contents.frame == contents.frame; };
    const auto similar = std::find_if(graphs_.begin(), graphs_.end(), is_similar);
    if (similar == graphs_.end()) return nullptr;
    auto found = std::find_if(similar, graphs_.end(),
                              [&](const Kept& kept) { return is_similar(kept) && list_changes(kept); });
    if (found == graphs_.end()) list_changes(*(found = similar));
    graphs_.splice(graphs_.begin(), graphs_, found);
    return latest();
  }

  /// Notes contents that no graph had, and returns whether they were noted not long ago. Contents that recur
  /// deserve a graph of their own.
  bool note_miss(const Contents<Runtime>& contents) noexcept {
    const std::uint64_t hash = contents.hash();
    if (std::find(misses_.begin(), misses_.end(), hash) != misses_.end()) return true;
    misses_[next_miss_++ % misses_.size()] = hash;
    return false;
  }

  /// Returns whether another graph would take the place of the least recently used one.
  [[nodiscard]] bool is_full() const noexcept {
    return !graphs_.empty() && (graphs_.size() >= most || *further_ >= capacity_);
  }

  Kept& add(Kept kept) {
    const bool full = is_full();
    graphs_.push_front(std::move(kept));
    if (full) graphs_.pop_back();
    if (!full && graphs_.size() > 1) ++*further_;
    return graphs_.front();
  }

  void drop_latest() noexcept {
    if (graphs_.size() > 1) --*further_;
    graphs_.pop_front();
  }

  /// Drops the least recently used graph, and returns true, unless it is the only one.
  bool drop_oldest_further() noexcept {
    if (graphs_.size() < 2) return false;
    --*further_;
    graphs_.pop_back();
    return true;
  }

  [[nodiscard]] const std::list<Kept>& all() const noexcept { return graphs_; }

  /// Moves the matching graphs to the end of `taken`.
  template <class Matches>
  void take(std::list<Kept>& taken, const Matches& matches) noexcept {
    for (auto next = graphs_.begin(); next != graphs_.end();) {
      const auto kept = next++;
      if (!matches(*kept)) continue;
      if (graphs_.size() > 1) --*further_;
      taken.splice(taken.end(), graphs_, kept);
    }
  }

 private:
  static constexpr std::size_t most = 64;

  const std::shared_ptr<std::atomic<std::size_t>> further_;
  const std::size_t capacity_;
  std::list<Kept> graphs_;
  std::array<std::uint64_t, most> misses_{};
  std::size_t next_miss_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
