#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/command_buffer/detail/rebinding.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The traces with keys that a buffer's commands have had, except their current traces.
template <class Runtime>
class KeptTraces {
 public:
  /// Removes and returns the command's trace with this key, if there is one.
  std::optional<Trace<Runtime>> take(Index command, const GraphKey& key) noexcept {
    const auto kept = commands_.find(command);
    if (kept == commands_.end()) return std::nullopt;
    auto& traces = kept->second.traces;
    const auto found = std::find_if(traces.begin(), traces.end(),
                                    [&](const auto& trace) { return trace.content->key == key; });
    if (found == traces.end()) return std::nullopt;
    std::optional<Trace<Runtime>> taken{std::move(*found)};
    traces.erase(found);
    return taken;
  }

  /// Keeps the trace if it has a key. The command then has fewer than `most` kept traces.
  void keep(Index command, const Trace<Runtime>& trace, std::size_t most) {
    if (!trace.content->key || most < 2) return;
    const auto twin = take(command, *trace.content->key);
    Kept& kept = commands_.insert({command, {}}).first->second;
    if (!kept.outdated) outdated_.push_back(command);
    kept.outdated = true;
    kept.traces.push_back(trace);
    if (kept.traces.size() >= most) take(command, *kept.traces.front().content->key);
  }

  void forget(Index command) noexcept {
    std::vector<Trace<Runtime>> dropped;  // Dropping a trace runs users' destructors, so it comes last.
    if (const auto kept = commands_.find(command); kept != commands_.end()) dropped.swap(kept->second.traces);
  }

  /// Drops the traces that use moved memory which their key does not name. The key would otherwise select
  /// such a trace again, with its old addresses. The time depends on those traces, and on the traces kept
  /// since the last call.
  Status forget_stale(const Moves& moves, HiddenUses<Runtime>& hidden) {
    std::vector<Range> uses;
    for (; !outdated_.empty(); outdated_.pop_back()) {
      Kept& kept = commands_.find(outdated_.back())->second;
      for (const Range range : kept.listed) index_.erase(range, outdated_.back());
      kept.listed.clear();
      for (const auto& trace : kept.traces) STREAMGUARD_TRY(find_unnamed(trace, hidden, kept.listed));
      for (const Range range : kept.listed) index_.insert(range, outdated_.back());
      kept.outdated = false;
    }
    std::vector<Trace<Runtime>> dropped;
    for (const Index command : moves.users_in(index_)) {
      auto& traces = commands_.find(command)->second.traces;
      for (auto trace = traces.begin(); trace != traces.end();) {
        uses.clear();
        STREAMGUARD_TRY(find_unnamed(*trace, hidden, uses));
        const bool stale = std::any_of(uses.begin(), uses.end(), [&](Range use) { return moves.find(use); });
        if (stale) dropped.push_back(*trace);
        trace = stale ? traces.erase(trace) : trace + 1;
      }
    }
    return {};
  }

 private:
  struct Kept {
    std::vector<Trace<Runtime>> traces;  ///< The latest trace is last.
    std::vector<Range> listed;  ///< The command's ranges in `index_`, some of which may be out of use.
    bool outdated = false;      ///< Whether some of the traces are not listed.
  };

  /// For the nodes that cannot be read, the key is all that there is to go by.
  static Status find_unnamed(const Trace<Runtime>& trace, HiddenUses<Runtime>& hidden,
                             std::vector<Range>& unnamed) {
    std::vector<Range> uses;
    Status status = hidden.find(trace, uses);
    for (const Range use : uses) {
      bool named = false;
      for_each_buffer(*trace.content->key, [&](Range buffer) { named = named || buffer.overlaps(use); });
      if (!named) unnamed.push_back(use);
    }
    return status.code() == Errc::unsupported ? Status{} : status;
  }

  std::unordered_map<Index, Kept> commands_;
  std::vector<Index> outdated_;
  RangeIndex<Index> index_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
