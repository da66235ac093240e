#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "streamguard/command_buffer/command.hpp"
#include "streamguard/command_buffer/operation.hpp"
#include "streamguard/graph/dot.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A buffer's commands as plain data. Each command is one step, except a nested buffer, whose steps are
/// copied in between two of glue. Steps depend only on earlier ones, so their order is a dependency order.
template <class Runtime>
struct Program {
  static constexpr std::size_t max_commands = 65536;
  static constexpr std::size_t max_depth = 32;
  static constexpr std::size_t max_label_bytes = 256;

  struct Step {
    Operation<Runtime> operation;
    std::vector<Index> after;  ///< Sorted, without repeats.
    Index command;
  };

  struct Entry {
    CommandKind kind;
    Index first;  ///< Its steps. Other commands follow the last.
    Index last;
  };

  std::vector<Step> steps;
  std::vector<Entry> commands;
  std::vector<std::string> labels;  ///< By command, as far as any has one.
  std::optional<int> priority;      ///< Of the steps that have none.
  Resources attached;
  std::size_t total = 0;  ///< Commands, the nested ones included.
  std::size_t depth = 0;
  /// The address alone would let a new buffer accept a destroyed one's handles.
  const std::uint64_t id =
      (reinterpret_cast<std::uintptr_t>(this) * 0x9e3779b97f4a7c15U +
       static_cast<std::uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count())) |
      1U << 31U;

  [[nodiscard]] Command handle(Index command) const noexcept { return Access::make<Command>(id, command); }

  /// Null for another buffer's handle.
  [[nodiscard]] const Entry* find(Command command) const noexcept {
    const auto& state = Access::state(command);
    return state.buffer == id && state.index < commands.size() ? &commands[state.index] : nullptr;
  }

  Status require_own(Command command) const noexcept {
    return find(command) ? Status{}
                         : Status{Errc::foreign_command, "the command does not belong to this buffer"};
  }

  /// Checks that `count` more commands fit behind `dependencies`, and gives the steps that they follow.
  Result<std::vector<Index>> admit(std::size_t count, Dependencies dependencies) const {
    if (total + count > max_commands) {
      return error(Errc::limit_exceeded, "a buffer holds at most %zu commands, nested ones included",
                   max_commands);
    }
    std::vector<Index> after;
    for (const Command command : dependencies) {
      STREAMGUARD_TRY(require_own(command));
      after.push_back(find(command)->last);
    }
    sort_unique(after);
    return after;
  }

  Command add(CommandKind kind, Operation<Runtime> operation, std::vector<Index> after) {
    const Index step = push(std::move(operation), std::move(after));
    ++total;
    return conclude(kind, step);
  }

  Command nest(const Program& child, std::vector<Index> after) {
    const Index entry = push({Glue::keeping(child.attached), {}}, std::move(after));
    std::vector<bool> followed(child.steps.size());
    for (Index i = 0; i < child.steps.size(); ++i) {
      for (const Index earlier : child.steps[i].after) followed[earlier] = true;
      push(child.resolved(i), child.placed_after(i, entry));
    }
    std::vector<Index> leaves;
    for (Index i = 0; i < child.steps.size(); ++i) {
      if (!followed[i]) leaves.push_back(entry + 1 + i);
    }
    if (leaves.empty()) leaves.push_back(entry);
    push({Glue{}, {}}, std::move(leaves));
    total += 1 + child.total;
    depth = std::max(depth, child.depth + 1);
    return conclude(CommandKind::nested, entry);
  }

  /// Whether `child` has the kinds and edges of the buffer that `nested` was made from.
  [[nodiscard]] bool fits(const Entry& nested, const Program& child) const {
    if (child.steps.size() != nested.last - nested.first - 1) return false;
    for (Index i = 0; i < child.steps.size(); ++i) {
      const Step& step = steps[nested.first + 1 + i];
      if (step.operation.work.index() != child.steps[i].operation.work.index()) return false;
      if (!child.is_placed_after(i, nested.first, step.after)) return false;
    }
    return true;
  }

  /// What the steps keep alive.
  [[nodiscard]] Resources resources() const {
    Resources all;
    for (const Step& step : steps) {
      if (const Resources* some = step.operation.resources()) append(all, *some);
    }
    return all;
  }

  [[nodiscard]] std::string label(Index command) const {
    return command < labels.size() ? labels[command] : std::string{};
  }

  Status set_label(Command command, std::string_view text) {
    STREAMGUARD_TRY(require_own(command));
    if (text.size() > max_label_bytes) {
      return error(Errc::invalid_argument, "a label holds at most %zu bytes, not %zu", max_label_bytes,
                   text.size());
    }
    if (labels.size() <= command.index()) labels.resize(command.index() + 1);
    labels[command.index()] = text;
    return {};
  }

  /// Puts `command 3 (copy, "weights")` in front of an error.
  STREAMGUARD_COLD Status blame(Index command, const Status& cause) const {
    const std::string text = label(command).empty() ? "" : ", " + in_quotes(label(command));
    return annotate(cause, "command %u (%s%s)", command, to_string(commands[command].kind), text.c_str());
  }

  [[nodiscard]] CommandInfo describe(Index command) const {
    CommandInfo info{commands[command].kind, label(command), {}};
    for (const Index step : steps[commands[command].first].after)
      info.dependencies.push_back(handle(steps[step].command));
    return info;
  }

  [[nodiscard]] std::string to_dot() const {
    DotWriter dot;
    for (Index i = 0; i < commands.size(); ++i) dot.node(i, to_string(commands[i].kind), label(i));
    for (Index i = 0; i < commands.size(); ++i) {
      for (const Index step : steps[commands[i].first].after) dot.edge(steps[step].command, i);
    }
    return dot.finish();
  }

  static void sort_unique(std::vector<Index>& indices) {
    std::sort(indices.begin(), indices.end());
    indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
  }

 private:
  Index push(Operation<Runtime> operation, std::vector<Index> after) {
    steps.push_back({std::move(operation), std::move(after), static_cast<Index>(commands.size())});
    return static_cast<Index>(steps.size() - 1);
  }

  Command conclude(CommandKind kind, Index first) {
    commands.push_back({kind, first, static_cast<Index>(steps.size() - 1)});
    return handle(static_cast<Index>(commands.size() - 1));
  }

  /// A step as a parent takes it over, with this buffer's priority.
  [[nodiscard]] Operation<Runtime> resolved(Index step) const {
    Operation<Runtime> operation = steps[step].operation;
    if (!operation.priority) operation.priority = priority;
    return operation;
  }

  /// A step's dependencies once this buffer is nested behind the glue at `entry`.
  [[nodiscard]] std::vector<Index> placed_after(Index step, Index entry) const {
    std::vector<Index> after = steps[step].after;
    for (Index& earlier : after) earlier += entry + 1;
    if (after.empty()) after.push_back(entry);
    return after;
  }

  /// Whether `placed_after` would give `placed`. Allocates nothing.
  [[nodiscard]] bool is_placed_after(Index step, Index entry,
                                     const std::vector<Index>& placed) const noexcept {
    const std::vector<Index>& after = steps[step].after;
    if (after.empty()) return placed.size() == 1 && placed.front() == entry;
    return std::equal(after.begin(), after.end(), placed.begin(), placed.end(),
                      [&](Index own, Index moved) { return own + entry + 1 == moved; });
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
