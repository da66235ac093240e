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
#include "streamguard/command_buffer/detail/operation.hpp"
#include "streamguard/core/detail/hash.hpp"
#include "streamguard/core/detail/scope_exit.hpp"
#include "streamguard/graph/detail/dot.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A buffer's commands as plain data. Each command is one step, except those that hold other buffers:
///   nested          a boundary, a copy of the buffer's steps, and a boundary
///   Case or loop    a Control, for each body a boundary and a copy of its steps, and a boundary
/// Steps depend only on earlier ones, so their order is a dependency order. An edge into or out of a body
/// means nothing.
template <class Runtime>
struct Program {
  static constexpr std::size_t max_commands = 65536;
  static constexpr std::size_t max_depth = 32;
  static constexpr std::size_t max_label_bytes = 256;

  struct Step {
    Operation<Runtime> operation;
    std::vector<Index> after;  ///< The steps that this step follows, sorted and without repeats.
    Index command;
    std::uint64_t source = 0;  ///< For the boundary before a copy, the id of the buffer that was last copied.
  };

  struct Entry {
    CommandKind kind;
    Index first;  ///< The command's steps run from `first` to `last`. Other commands follow `last`.
    Index last;
  };

  std::vector<Step> steps;
  std::vector<Entry> commands;
  std::vector<std::string> labels;  ///< The label of each command, up to the last command that has a label.
  std::optional<int> priority;      ///< The priority of the steps that have none of their own.
  Resources attached;
  std::size_t total = 0;  ///< The number of commands, nested commands included.
  std::size_t depth = 0;
  /// The buffer's identity. The address alone would let a new buffer accept a destroyed buffer's handles.
  const std::uint64_t id =
      (scatter(reinterpret_cast<std::uintptr_t>(this)) +
       static_cast<std::uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count())) |
      1U << 31U;

  [[nodiscard]] Command handle(Index command) const noexcept { return Access::make<Command>(id, command); }

  /// Returns null for another buffer's handle.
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

  // A function that adds a command changes nothing if it throws.

  Command add(CommandKind kind, Operation<Runtime> operation, std::vector<Index> after) {
    make_room(commands);
    return conclude(kind, push(std::move(operation), std::move(after)), 1);
  }

  Command nest(const Program& child, std::vector<Index> after) {
    return add_holder(CommandKind::nested, {&child}, 1 + child.total, [&] {
      const Index entry = push_copy(child, std::move(after));
      std::vector<bool> followed(child.steps.size());
      for (const Step& step : child.steps) {
        for (const Index earlier : step.after) followed[earlier] = true;
      }
      std::vector<Index> leaves;
      for (Index i = 0; i < child.steps.size(); ++i) {
        if (!followed[i]) leaves.push_back(entry + 1 + i);
      }
      return leaves.empty() ? std::vector<Index>{entry} : leaves;
    });
  }

  Command add_control(CommandKind kind, const Control& control, const std::vector<const Program*>& bodies,
                      std::vector<Index> after) {
    return add_holder(kind, bodies, size_of(control, bodies), [&] {
      const Index head = push({control}, std::move(after));
      for (const Program* body : bodies) push_copy(*body, {});
      return std::vector<Index>{head};
    });
  }

  /// Returns the size of a Case or a loop, in commands. A condition is built twice: ahead of the loop, and at
  /// the end of the loop's body.
  static std::size_t size_of(const Control& control, const std::vector<const Program*>& bodies) noexcept {
    std::size_t size = 1 + (control.form == Control::Form::while_loop ? bodies.front()->total : 0);
    for (const Program* body : bodies) size += (std::max)(body->total, std::size_t{1});
    return size;
  }

  /// Returns whether `child` has the kinds and edges of the buffer whose `length` steps follow the boundary
  /// at `entry`.
  [[nodiscard]] bool has_shape_at(Index entry, std::size_t length, const Program& child) const {
    if (child.steps.size() != length) return false;
    for (Index i = 0; i < length; ++i) {
      const Step& step = steps[entry + 1 + i];
      const Operation<Runtime>& other = child.steps[i].operation;
      if (step.operation.work.index() != other.work.index() || !child.is_placed_after(i, entry, step.after))
        return false;
      const auto* control = step.operation.template as<Control>();
      if (control && !control->has_shape_of(*other.template as<Control>())) return false;
    }
    return true;
  }

  /// Returns the objects that the steps keep alive.
  [[nodiscard]] Resources resources() const {
    Resources all;
    for (const Step& step : steps) {
      if (const Resources* some = step.operation.resources()) append(all, *some);
    }
    return all;
  }

  /// Returns the sequences of the shared scratch that the traces use, once for each trace.
  [[nodiscard]] Sequences<Runtime> scratch() const {
    Sequences<Runtime> all;
    for (const Step& step : steps) {
      if (const auto* recorded = step.operation.recorded())
        all.insert(all.end(), recorded->scratch.begin(), recorded->scratch.end());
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
  STREAMGUARD_COLD Status name_command_in(Index command, const Status& cause) const {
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

  /// Returns the boundary.
  Index push_copy(const Program& child, std::vector<Index> after) {
    const Index entry = push({NestBoundary::keeping(child.attached)}, std::move(after));
    steps[entry].source = child.id;
    for (Index i = 0; i < child.steps.size(); ++i) push(child.resolved(i), child.placed_after(i, entry));
    return entry;
  }

  /// `push_steps()` returns what the closing boundary follows.
  template <class PushSteps>
  Command add_holder(CommandKind kind, const std::vector<const Program*>& held, std::size_t size,
                     const PushSteps& push_steps) {
    const auto first = static_cast<Index>(steps.size());
    make_room(commands);
    ScopeExit on_exception{[&] { steps.erase(steps.begin() + first, steps.end()); }};
    push({NestBoundary{}}, push_steps());
    on_exception.dismiss();
    for (const Program* child : held) depth = (std::max)(depth, child->depth + 1);
    return conclude(kind, first, size);
  }

  Command conclude(CommandKind kind, Index first, std::size_t size) noexcept {
    commands.push_back({kind, first, static_cast<Index>(steps.size() - 1)});
    total += size;
    return handle(static_cast<Index>(commands.size() - 1));
  }

  /// Returns a step's operation as a parent copies it: with this buffer's priority, unless the step has its
  /// own.
  [[nodiscard]] Operation<Runtime> resolved(Index step) const {
    Operation<Runtime> operation = steps[step].operation;
    if (!operation.priority) operation.priority = priority;
    return operation;
  }

  /// Returns a step's dependencies once this buffer is nested behind the boundary at `entry`.
  [[nodiscard]] std::vector<Index> placed_after(Index step, Index entry) const {
    std::vector<Index> after = steps[step].after;
    for (Index& earlier : after) earlier += entry + 1;
    if (after.empty()) after.push_back(entry);
    return after;
  }

  /// Returns whether `placed_after` would give `placed`. Allocates nothing.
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
