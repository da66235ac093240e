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

/// The uses of moved memory that the rebinds of one update could not follow. Each use is settled once its
/// step has been restated, and shows no use of memory that was left empty.
template <class Runtime>
class StaleUses {
 public:
  using Op = Operation<Runtime>;

  [[nodiscard]] bool empty() const noexcept { return uses_.empty(); }

  void add(Index step, Range range) { uses_.insert({step, {range, false}}); }

  void moved(Moves moves) { rebinds_.push_back(std::move(moves)); }
  [[nodiscard]] bool has_moves() const noexcept { return !rebinds_.empty(); }

  /// Notes that the step has new work.
  void restated(Index step) noexcept {
    if (empty()) return;
    for (auto [use, end] = uses_.equal_range(step); use != end; ++use) use->second.restated = true;
  }

  /// Notes that the step was restated unchanged. The user can do no more than that if the address is not part
  /// of the step.
  void confirmed(Index step, const Op& operation) noexcept {
    const auto* kernel = operation.template as<KernelState>();
    if (empty() || (kernel ? kernel->form == KernelState::Form::held : !operation.template as<HostCall>()))
      return;
    for (auto [use, end] = uses_.equal_range(step); use != end; ++use) {
      if (!Uses<Runtime>::names(operation, KernelState::Arguments::pointers, use->second.range))
        use->second.restated = true;
    }
  }

  /// Returns whether a trace uses moved memory that its key does not name, so that no key tells old from new.
  [[nodiscard]] bool escapes_key(Index step, const std::optional<GraphKey>& key) const noexcept {
    if (empty()) return false;
    const auto [begin, end] = uses_.equal_range(step);
    return std::any_of(begin, end, [&](const auto& use) {
      bool named = use.second.restated;
      if (key)
        for_each_buffer(*key, [&](Range buffer) { named = named || buffer.overlaps(use.second.range); });
      return !named;
    });
  }

  /// Names the first command that is still stale.
  Status check(const Program<Runtime>& program, Uses<Runtime>& all) const {
    Index first = no_index;
    Range range;
    std::vector<Range> fixed;
    for (auto entry = uses_.begin(), previous = uses_.end(); entry != uses_.end(); previous = entry++) {
      const Use& use = entry->second;
      if (previous == uses_.end() || previous->first != entry->first) {
        fixed.clear();
        STREAMGUARD_TRY(all.find_fixed(program.steps[entry->first].operation, fixed));
      }
      const auto is_left = [&](Range used) { return used.overlaps(use.range) && is_vacant(used); };
      if (entry->first >= first || (use.restated && std::none_of(fixed.begin(), fixed.end(), is_left)))
        continue;
      first = entry->first;
      range = use.range;
    }
    if (first == no_index) return {};
    return program.name_command_in(
        program.steps[first].command,
        range == HiddenUses<Runtime>::anywhere()
            ? Status{Errc::incompatible,
                     "the library cannot read which memory it uses; restate it after the rebind, or declare "
                     "its buffers"}
            : error(Errc::incompatible,
                    "it still uses the memory at %p, which has moved; restate it after the rebind",
                    range.address()));
  }

  /// Refuses a step that uses memory which has moved away in this update. Another buffer may have moved to
  /// that place and be meant, unless the step `is_old_copy`.
  Status require_moved(const Op& now, bool is_old_copy, Uses<Runtime>& all) const {
    const auto stays = [&](Range use) {
      const auto moves_it = [&](const Moves& moves) { return moves.find(use) != nullptr; };
      if (use == HiddenUses<Runtime>::anywhere()) return true;
      return is_old_copy ? std::none_of(rebinds_.begin(), rebinds_.end(), moves_it) : !is_vacant(use);
    };
    std::vector<Range> uses;
    STREAMGUARD_TRY(all.find_all(now, uses));
    const auto left = std::find_if_not(uses.begin(), uses.end(), stays);
    if (left == uses.end()) return {};
    return error(
        Errc::incompatible,
        "it was restated with the memory at %p, which a rebind of this update has moved; give it the new "
        "address, or restate it in a later update",
        left->address());
  }

  void clear() noexcept {
    if (!empty()) uses_ = {};
    rebinds_.clear();
  }

 private:
  struct Use {
    Range range;
    bool restated;
  };

  /// Returns whether a buffer has left the range, and no buffer has taken its place since.
  [[nodiscard]] bool is_vacant(Range range) const noexcept {
    if (range == HiddenUses<Runtime>::anywhere()) return false;
    const auto fills = [&](const Moves::Move& move) {
      return Range{move.now, move.before.bytes}.contains(range);
    };
    for (auto moves = rebinds_.rbegin(); moves != rebinds_.rend(); ++moves) {
      if (std::any_of(moves->all.begin(), moves->all.end(), fills)) return false;
      if (moves->find(range)) return true;
    }
    return false;
  }

  std::unordered_multimap<Index, Use> uses_;  ///< The uses of each step.
  std::vector<Moves> rebinds_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
