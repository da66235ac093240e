#pragma once

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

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

  /// Says that a step is about to change.
  void touch(Index step) noexcept {
    if (step >= is_outdated_.size() || is_outdated_[step]) return;
    is_outdated_[step] = true;
    outdated_.push_back(step);
  }

  /// Returns the steps that use moved memory. Only the first call looks at every step.
  std::vector<Index> steps_using(const Program<Runtime>& program, const Moves& moves) {
    ScopeExit on_exception{[this] { *this = {}; }};
    if (listed_.empty()) {
      listed_.resize(program.steps.size());
      is_outdated_.resize(program.steps.size());
      outdated_.reserve(program.steps.size());
      for (Index step = 0; step < program.steps.size(); ++step) touch(step);
    }
    for (const Index step : outdated_) list(step, program.steps[step].operation);
    outdated_.clear();
    on_exception.dismiss();
    std::vector<Index> steps;
    for (const auto& move : moves.all) {
      const std::vector<Index> some = index_.users_of(move.before);
      steps.insert(steps.end(), some.begin(), some.end());
    }
    Program<Runtime>::sort_unique(steps);
    return steps;
  }

  /// Moves the uses that can be moved, and adds the old ranges of the other declared uses to `stale`.
  static Status rebind(Op& operation, const Moves& moves, std::vector<Range>& stale) {
    Status status;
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
        if (hides(operation, before) || !(mentions(operation, before) || mentions(operation, range)))
          stale.push_back(before);
      }
      operation.declared = share<const std::vector<Range>>(std::move(declared));
    }
    for_each_traced(operation, [&](Range range) {
      if (moves.find(range)) stale.push_back(range);
    });
    if (const auto* kernel = operation.template as<KernelState>()) {
      kernel->for_each_pointer([&](std::uint64_t& word) {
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

  /// Returns whether the operation's arguments hold an address in `range` other than as a typed pointer.
  static bool hides(const Op& operation, Range range) noexcept {
    bool found = false;
    for_each_word(operation, false, [&](Range word) { found = found || range.contains(word); });
    return found;
  }

  /// Calls `visit(range)` for all the memory that a step may use and `rebind` does not change in the step's
  /// work.
  template <class Visit>
  static void for_each_fixed(const Op& operation, const Visit& visit) {
    if (operation.declared) std::for_each(operation.declared->begin(), operation.declared->end(), visit);
    for_each_traced(operation, visit);
    for_each_word(operation, false, visit);
  }

 private:
  /// An empty copy or fill still has an address.
  static constexpr std::size_t extent(std::size_t bytes) noexcept { return bytes > 0 ? bytes : 1; }

  /// Takes a callback's data, or any 8 bytes of a kernel's arguments, for an address. A wrong guess only ever
  /// leads to a refusal.
  template <class Visit>
  static void for_each_word(const Op& operation, bool with_pointers, const Visit& visit) {
    if (const auto* call = operation.template as<HostCall>()) visit(Range::of(call->data, 1));
    const auto* kernel = operation.template as<KernelState>();
    if (!kernel) return;
    const auto* bytes = reinterpret_cast<const char*>(kernel->arguments.data());
    std::bitset<KernelState::max_packed_bytes / 8> skipped;
    if (!with_pointers) {
      kernel->for_each_pointer([&](const std::uint64_t& word) {
        skipped[static_cast<std::size_t>(&word - kernel->arguments.data()) % skipped.size()] = true;
      });
    }
    for (std::size_t at = 0; at + 8 <= 8 * kernel->arguments.size(); at += 4) {
      std::uintptr_t word = 0;
      std::memcpy(&word, bytes + at, sizeof word);
      if (word != UINTPTR_MAX && !skipped[at / 8 % skipped.size()]) visit(Range{word, 1});
    }
  }

  static bool mentions(const Op& operation, Range range) noexcept {
    bool found = false;
    for_each_word(operation, true, [&](Range word) { found = found || range.contains(word); });
    return found;
  }

  template <class Visit>
  static void for_each_traced(const Op& operation, const Visit& visit) {
    const auto* trace = operation.template as<Trace<Runtime>>();
    if (!trace) return;
    if (trace->content->key) for_each_buffer(*trace->content->key, visit);
    for (const Range range : trace->content->recorded->uses) visit(range);
  }

  void list(Index step, const Op& operation) {
    std::vector<Range>& now = scratch_;
    now.clear();
    const auto add = [&](Range range) { now.push_back(range); };
    if (operation.declared) now = *operation.declared;
    for_each_traced(operation, add);
    if (const auto* kernel = operation.template as<KernelState>()) {
      kernel->for_each_pointer(
          [&](std::uint64_t word) { add(Range::of(reinterpret_cast<const void*>(word), 1)); });
    } else if (const auto* copy = operation.template as<Copy>()) {
      add(Range::of(copy->to, extent(copy->bytes)));
      add(Range::of(copy->from, extent(copy->bytes)));
    } else if (const auto* fill = operation.template as<Memset>()) {
      add(Range::of(fill->to, extent(fill->count * fill->element_bytes)));
    } else if (const auto* control = operation.template as<Control>()) {
      add(Range::of(control->selector, control->selector_bytes()));
    }
    for (const Range range : listed_[step]) index_.erase(range, step);
    for (const Range range : now) index_.insert(range, step);
    listed_[step] = now;
    is_outdated_[step] = false;
  }

  RangeIndex<Index> index_;
  std::vector<std::vector<Range>> listed_;  ///< The ranges in `index_` for each step.
  std::vector<bool> is_outdated_;
  std::vector<Index> outdated_;
  std::vector<Range> scratch_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
