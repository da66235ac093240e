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

  /// Notes a rebind. Call this after `add`. Rebinds ahead of the first stale use do not matter.
  void moved(Moves moves) {
    if (!empty()) rebinds_.push_back(std::move(moves));
  }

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
      if (!Uses<Runtime>::hides(operation, use->second.range)) use->second.restated = true;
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
  Status check(const Program<Runtime>& program) const {
    Index first = no_index;
    Range range;
    for (const auto& entry : uses_) {
      const Use& use = entry.second;
      bool stale = !use.restated;
      Uses<Runtime>::for_each_fixed(program.steps[entry.first].operation, [&](Range used) {
        stale = stale || (used.overlaps(use.range) && is_vacant(used));
      });
      if (!stale || entry.first >= first) continue;
      first = entry.first;
      range = use.range;
    }
    if (first == no_index) return {};
    return program.name_command_in(
        program.steps[first].command,
        error(Errc::incompatible,
              "it still uses the %zu bytes at %p, which have moved; restate it after the rebind", range.bytes,
              range.address()));
  }

  void clear() noexcept {
    if (!empty()) *this = {};
  }

 private:
  struct Use {
    Range range;
    bool restated;
  };

  /// Returns whether a buffer has left the range, and no buffer has taken its place since.
  [[nodiscard]] bool is_vacant(Range range) const noexcept {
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
