#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/command_buffer/detail/stale_uses.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The changes to a program since an update began, with what they replaced and what was refused. Outside an
/// update changes are not logged.
template <class Runtime>
class ProgramUpdate {
 public:
  using Op = Operation<Runtime>;

  ProgramUpdate(Program<Runtime>& program, const CaptureContext<Runtime>& context) noexcept
      : program_(program), uses_(context) {}

  /// Returns each changed step, with its operation from before the update.
  [[nodiscard]] const std::vector<std::pair<Index, Op>>& changes() const noexcept { return undo_; }
  [[nodiscard]] bool changes_priority() const noexcept { return program_.priority != old_priority_; }
  /// Returns whether a restatement matters even if it changes nothing.
  [[nodiscard]] bool awaits_restatements() const noexcept { return refused_ || !stale_.empty(); }
  [[nodiscard]] const StaleUses<Runtime>& stale() const noexcept { return stale_; }
  [[nodiscard]] HiddenUses<Runtime>& hidden_uses() noexcept { return uses_.hidden; }

  void begin() noexcept {
    old_priority_ = program_.priority;
    open_ = true;
  }

  /// Returns the step's operation for the caller to change.
  Op& edit(Index step) {
    Op& operation = program_.steps[step].operation;
    if (open_ && logged_.empty()) logged_.resize(program_.steps.size());
    if (open_ && !logged_[step]) {
      undo_.emplace_back(step, operation);
      logged_[step] = true;
    }
    uses_.touch(step);
    return operation;
  }

  template <class Work>
  [[nodiscard]] bool is_unchanged(Index step, const Work& work) const noexcept {
    const Work* present = program_.steps[step].operation.template as<Work>();
    return present && *present == work;
  }

  template <class Work>
  void assign(Index step, const Work& work) {
    if (is_unchanged(step, work)) return stale_.confirmed(step, program_.steps[step].operation);
    edit(step).work = work;
    restated(step);
  }

  /// Replaces the steps behind the boundary at `entry` with the steps of `child`, which has the same shape. A
  /// priority that was set on the holding command, `outer`, stays unless the child's steps have their own.
  void assign_copy(Index entry, const Program<Runtime>& child, std::optional<int> outer) {
    if (!program_.steps[entry].operation.template as<NestBoundary>()->keeps(child.attached)) {
      edit(entry).work = NestBoundary::keeping(child.attached);
    }
    if (child.priority) outer = child.priority;
    const bool same_child = std::exchange(program_.steps[entry].source, child.id) == child.id;
    for (Index i = 0; i < child.steps.size(); ++i) {
      const Op& next = child.steps[i].operation;
      const Op& present = program_.steps[entry + 1 + i].operation;
      const std::optional<int> priority = next.priority ? next.priority : outer;
      const bool same = present.work == next.work;
      const auto declared = next.declared ? next.declared : present.declared;
      if (!same && same_child && stale_.has_moves()) recopied_.push_back(entry + 1 + i);
      if (!same || present.priority != priority || present.declared != declared)
        edit(entry + 1 + i) = {next.work, priority, declared};
      if (same) {
        stale_.confirmed(entry + 1 + i, next);
      } else {
        restated(entry + 1 + i);
      }
    }
  }

  /// Moves every use that can be moved. A command that cannot be moved counts as refused.
  Status rebind(Moves moves) {
    Status first;
    const auto steps = uses_.steps_using(program_, moves);
    if (!steps) refuse(no_index, steps.error());
    if (!steps) return steps.error();
    for (const Index step : *steps) {
      std::vector<Range> stale;
      const Status status = uses_.rebind(edit(step), moves, stale);
      for (const Range range : stale) stale_.add(step, range);
      if (status.ok()) continue;
      refuse(program_.steps[step].command, status);
      keep_first(first, program_.name_command_in(program_.steps[step].command, status));
    }
    stale_.moved(std::move(moves));
    return first;
  }

  /// Notes a refusal. The update then fails, unless the command is accepted later. With `no_index` the update
  /// fails in any case.
  void refuse(Index command, const Status& why) noexcept {
    if (!open_) return;
    refused_ = true;
    const auto note = [&] {
      refusals_.insert({command, why}).first->second = why;
      return Status{};
    };
    if (command == no_index || !without_throwing(note).ok()) keep_first(failure_, why);
  }

  void accept(Index command) noexcept {
    if (!refused_) return;
    refusals_.erase(command);
    refused_ = !refusals_.empty() || !failure_.ok();
  }

  /// Checks whether the update may take effect.
  Status check() {
    STREAMGUARD_TRY(failure_);
    if (!refusals_.empty()) {
      const auto first = std::min_element(refusals_.begin(), refusals_.end(),
                                          [](const auto& a, const auto& b) { return a.first < b.first; });
      return program_.name_command_in(first->first, first->second);
    }
    STREAMGUARD_TRY(stale_.check(program_, uses_));
    std::sort(recopied_.begin(), recopied_.end());
    // The operations are validated only now, since buffers that change places overlap between the rebinds.
    for (std::size_t i = 0; stale_.has_moves() && i < undo_.size(); ++i) {
      const auto& [index, before] = undo_[i];
      const auto& step = program_.steps[index];
      Status valid = step.operation.validate();
      if (valid.ok() && restated_after_rebind_) {
        const bool is_old_copy = std::binary_search(recopied_.begin(), recopied_.end(), index) &&
                                 before.work == step.operation.work;
        valid = stale_.require_moved(step.operation, is_old_copy, uses_);
      }
      if (!valid.ok()) return program_.name_command_in(step.command, valid);
    }
    return {};
  }

  void undo() noexcept {
    for (auto& [step, before] : undo_) {
      std::swap(program_.steps[step].operation, before);
      uses_.touch(step);
    }
    program_.priority = old_priority_;
  }

  /// Ends the update, which runs users' destructors.
  void end() noexcept {
    for (const auto& change : undo_) logged_[change.first] = false;
    if (!refusals_.empty()) refusals_.clear();  // Clearing takes time for every bucket.
    stale_.clear();
    recopied_.clear();
    failure_ = {};
    open_ = refused_ = restated_after_rebind_ = false;
    auto replaced = std::move(undo_);
    undo_.clear();
    replaced.clear();
    if (undo_.empty()) undo_.swap(replaced);  // The swap keeps the vector's capacity.
  }

 private:
  void restated(Index step) noexcept {
    stale_.restated(step);
    restated_after_rebind_ = stale_.has_moves();
  }

  Program<Runtime>& program_;
  Uses<Runtime> uses_;
  std::vector<std::pair<Index, Op>> undo_;
  std::vector<bool> logged_;
  std::vector<Index> recopied_;  ///< The steps that were copied again from the same buffer, after a rebind.
  /// The refusal of each command. A std::map crashes clang 15 here when it compiles HIP as C++20.
  std::unordered_map<Index, Status> refusals_;
  StaleUses<Runtime> stale_;
  Status failure_;
  std::optional<int> old_priority_;
  bool open_ = false;
  bool refused_ = false;
  bool restated_after_rebind_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
