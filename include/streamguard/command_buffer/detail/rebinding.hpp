#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "streamguard/command_buffer/detail/hidden_uses.hpp"
#include "streamguard/command_buffer/detail/program.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Buffers that move at once.
class Moves {
 public:
  struct Move {
    Range before;
    std::uintptr_t now;
  };

  /// The moves, sorted by old address. No move is empty or has the same old and new address.
  std::vector<Move> all;

  Status read(const BufferMove* given, std::size_t count) {
    for (const BufferMove* move = given; move != given + count; ++move) {
      if (move->bytes == 0 || move->now == move->before) continue;
      const Range before = Range::of(move->before, move->bytes);
      if (!move->now || !move->before || before.bytes != move->bytes ||
          Range::of(move->now, move->bytes).bytes != move->bytes) {
        return error(Errc::invalid_argument, "cannot rebind %zu bytes from %p to %p: null or too many",
                     move->bytes, move->before, move->now);
      }
      all.push_back({before, reinterpret_cast<std::uintptr_t>(move->now)});
    }
    std::sort(all.begin(), all.end(),
              [](const Move& a, const Move& b) { return a.before.start < b.before.start; });
    const auto twice = std::adjacent_find(
        all.begin(), all.end(), [](const Move& a, const Move& b) { return a.before.overlaps(b.before); });
    if (twice == all.end()) return {};
    return error(Errc::invalid_argument, "the memory at %p is moved twice", twice[1].before.address());
  }

  /// Returns a move that overlaps the range, or null if no part of the range moves.
  [[nodiscard]] const Move* find(Range range) const noexcept {
    const auto move = std::partition_point(
        all.begin(), all.end(), [&](const Move& each) { return each.before.end() <= range.start; });
    return move != all.end() && move->before.overlaps(range) ? &*move : nullptr;
  }

  /// Returns the users of the moved memory, sorted and without repeats.
  [[nodiscard]] std::vector<Index> users_in(const RangeIndex<Index>& index) const {
    std::vector<Index> users;
    for (const Move& move : all) {
      const std::vector<Index> some = index.users_of(move.before);
      users.insert(users.end(), some.begin(), some.end());
    }
    std::sort(users.begin(), users.end());
    users.erase(std::unique(users.begin(), users.end()), users.end());
    return users;
  }

  /// Moves the range. If only a part of the range moves, the call fails and leaves the range unchanged.
  Status apply(Range& range) const noexcept {
    const Move* move = find(range);
    if (move && !move->before.contains(range)) {
      return error(Errc::invalid_argument,
                   "it uses %zu bytes at %p, which lie only partly in the %zu bytes that moved from %p",
                   range.bytes, range.address(), move->before.bytes, move->before.address());
    }
    if (move) range.start = range.start - move->before.start + move->now;
    return {};
  }
};

/// Which memory the steps of a program use, and how one step is changed when that memory moves.
template <class Runtime>
class Uses {
 public:
  using Op = Operation<Runtime>;
  using Arguments = KernelState::Arguments;

  explicit Uses(const CaptureContext<Runtime>& context) noexcept : hidden(context) {}

  HiddenUses<Runtime> hidden;

  /// Says that a step is about to change.
  void touch(Index step) noexcept {
    if (step >= is_outdated_.size() || is_outdated_[step]) return;
    is_outdated_[step] = true;
    outdated_.push_back(step);
  }

  /// Returns the steps that use moved memory. Only the first call looks at every step.
  Result<std::vector<Index>> steps_using(const Program<Runtime>& program, const Moves& moves) {
    ScopeExit on_failure{[this] {
      index_ = {};
      listed_.clear();
      is_outdated_.clear();
      outdated_.clear();
    }};
    if (listed_.empty()) {
      listed_.resize(program.steps.size());
      is_outdated_.resize(program.steps.size());
      outdated_.reserve(program.steps.size());
      for (Index step = 0; step < program.steps.size(); ++step) touch(step);
    }
    for (const Index step : outdated_) STREAMGUARD_TRY(list(step, program.steps[step].operation));
    outdated_.clear();
    on_failure.dismiss();
    return moves.users_in(index_);
  }

  /// Moves the uses that can be moved, and adds the old ranges of the other uses to `stale`.
  Status rebind(Op& operation, const Moves& moves, std::vector<Range>& stale) {
    scratch_.clear();
    Status status = hidden.find(operation, scratch_);
    for (const Range range : scratch_) {
      if (moves.find(range)) stale.push_back(range);
    }
    const auto move = [&](const void* address, std::size_t bytes) {
      Range range = Range::of(address, bytes);
      keep_first(status, moves.apply(range));
      return range.address();
    };
    if (operation.declared) {
      std::vector<Range> declared = *operation.declared;
      for (Range& range : declared) {
        const Range before = range;
        if (!moves.find(before)) continue;
        static_cast<void>(moves.apply(range));  // A range that moves only in part is stale too.
        // A kernel is up to date if its typed pointers are all that name the buffer, or if the kernel was
        // restated first.
        if (names(operation, Arguments::pointers, before) ||
            !(names(operation, Arguments::none, before) || names(operation, Arguments::none, range)))
          stale.push_back(before);
      }
      operation.declared = share<const std::vector<Range>>(std::move(declared));
    }
    if (const auto* kernel = operation.template as<KernelState>()) {
      kernel->for_each(Arguments::pointers, [&](std::uint64_t& word) {
        word = reinterpret_cast<std::uintptr_t>(move(reinterpret_cast<const void*>(word), 1));
      });
    } else if (const auto* copy = operation.template as<Copy>()) {
      operation.work =
          Copy{move(copy->to, extent(copy->bytes)), move(copy->from, extent(copy->bytes)), copy->bytes};
    } else if (const auto* fill = operation.template as<Memset>()) {
      operation.work = Memset{move(fill->to, extent(fill->count * fill->element_bytes)), fill->pattern,
                              fill->element_bytes, fill->count};
    } else if (const auto* control = operation.template as<Control>()) {
      operation.work = Control{control->form, move(control->selector, control->selector_bytes()),
                               control->count, control->lengths};
    }
    return status;
  }

  /// Adds all the memory that a step may use and `rebind` does not change in the step's work. A number counts
  /// too, since the step may have declared a buffer that it passes so.
  Status find_fixed(const Op& operation, std::vector<Range>& uses) {
    for_each_word(operation, Arguments::pointers, [&](Range word) { uses.push_back(word); });
    return find_unmoved(operation, uses);
  }

  /// Adds all the memory that a step may use.
  Status find_all(const Op& operation, std::vector<Range>& uses) {
    const auto add = [&](const void* address, std::size_t bytes) {
      uses.push_back(Range::of(address, bytes));
    };
    if (const auto* kernel = operation.template as<KernelState>()) {
      kernel->for_each(Arguments::pointers,
                       [&](std::uint64_t word) { add(reinterpret_cast<const void*>(word), 1); });
    } else if (const auto* copy = operation.template as<Copy>()) {
      add(copy->to, extent(copy->bytes));
      add(copy->from, extent(copy->bytes));
    } else if (const auto* fill = operation.template as<Memset>()) {
      add(fill->to, extent(fill->count * fill->element_bytes));
    } else if (const auto* control = operation.template as<Control>()) {
      add(control->selector, control->selector_bytes());
    }
    return find_unmoved(operation, uses);
  }

  /// Returns whether the arguments other than the `skipped` ones hold an address in `range`.
  static bool names(const Op& operation, Arguments skipped, Range range) noexcept {
    bool found = false;
    for_each_word(operation, skipped, [&](Range word) { found = found || range.contains(word); });
    return found;
  }

 private:
  /// An empty copy or fill still has an address.
  static constexpr std::size_t extent(std::size_t bytes) noexcept { return bytes > 0 ? bytes : 1; }

  Status find_unmoved(const Op& operation, std::vector<Range>& uses) {
    if (operation.declared) uses.insert(uses.end(), operation.declared->begin(), operation.declared->end());
    return hidden.find(operation, uses);
  }

  Status list(Index step, const Op& operation) {
    scratch_.clear();
    STREAMGUARD_TRY(find_all(operation, scratch_));
    for (const Range range : listed_[step]) index_.erase(range, step);
    for (const Range range : scratch_) index_.insert(range, step);
    listed_[step] = scratch_;
    is_outdated_[step] = false;
    return {};
  }

  RangeIndex<Index> index_;
  std::vector<std::vector<Range>> listed_;  ///< The ranges in `index_` for each step.
  std::vector<bool> is_outdated_;
  std::vector<Index> outdated_;
  std::vector<Range> scratch_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
