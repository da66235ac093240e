#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/command_buffer/detail/buffer_graph.hpp"
#include "streamguard/command_buffer/detail/kept_traces.hpp"
#include "streamguard/graph/detail/meant_memory.hpp"
#include "streamguard/graph/detail/run_body.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A command buffer's state machine. An update changes the program alone and logs what it replaced;
/// `finalize` then applies the update to the graph, or undoes the whole update.
template <class Runtime>
class BufferState {
 public:
  using Op = Operation<Runtime>;
  using Entry = typename Program<Runtime>::Entry;
  using Bodies = std::vector<const BufferState*>;

  /// `chosen.capabilities` must be set.
  BufferState(SharedContext<Runtime> shared, const CommandBufferOptions& chosen)
      : context(std::move(shared)), options(chosen) {}

  const SharedContext<Runtime> context;
  const CommandBufferOptions options;
  CommandBufferState state = CommandBufferState::create;
  Program<Runtime> program;

  [[nodiscard]] DeviceId device() const noexcept { return context->device(); }
  [[nodiscard]] Process process() const noexcept { return context->process(); }

  /// Returns null unless this is a primary buffer that has been finalized.
  [[nodiscard]] const BufferGraph<Runtime>* graph() const noexcept { return graph_.get(); }

  Status require(CommandBufferState expected, const char* action) const noexcept {
    if (state == expected) return {};
    constexpr const char* names[] = {"create", "finalized", "update"};
    const char* cure = "call finalize first";
    if (expected == CommandBufferState::create) cure = "commands are added before the first finalize";
    if (expected == CommandBufferState::update)
      cure = state == CommandBufferState::create ? "call finalize and begin_update first"
                                                 : "call begin_update first";
    return error(Errc::invalid_state, "cannot %s: the buffer's state is %s; %s", action,
                 names[static_cast<int>(state)], cure);
  }

  void attach(Attachment attachment) {
    make_room(program.attached);
    if (graph_) graph_->attach(attachment.box());
    program.attached.push_back(attachment.take());
  }

  // Adding

  /// Checks that `count` commands can be added now, and returns the steps that they would follow.
  Result<std::vector<Index>> admit(std::size_t count, Dependencies after) const {
    STREAMGUARD_TRY(require(CommandBufferState::create, "add a command"));
    return program.admit(count, after);
  }

  template <class Work>
  Result<Command> add(CommandKind kind, const Work& work, Dependencies after) {
    STREAMGUARD_TRY(require(CommandBufferState::create, "add a command"));
    STREAMGUARD_TRY(Op::validate(work));
    auto steps = program.admit(1, after);
    if (!steps) return steps.error();
    return program.add(kind, {work}, *std::move(steps));
  }

  Result<Command> add_nested(const BufferState* child, Dependencies after) {
    STREAMGUARD_TRY(require(CommandBufferState::create, "add a command"));
    STREAMGUARD_TRY(require_nestable(child));
    auto steps = program.admit(1 + child->program.total, after);
    if (!steps) return steps.error();
    return program.nest(child->program, *std::move(steps));
  }

  /// `build(child)` gets a new nested buffer, which this buffer keeps for `update_child`.
  template <class Build>
  Result<Command> add_child(const Build& build, Dependencies after) {
    STREAMGUARD_TRY(admit(1, after).error());
    CommandBufferOptions nested = options;
    nested.mode = CommandBufferMode::nested;
    const auto child = share_state(new BufferState{context, nested});
    STREAMGUARD_TRY(build(child));
    if (child->state == CommandBufferState::create) STREAMGUARD_TRY(child->finalize());
    const auto kept = children_.insert({static_cast<Index>(program.commands.size()), child}).first;
    ScopeExit on_failure{[&] { children_.erase(kept); }};
    auto command = add_nested(child.get(), after);
    if (command) on_failure.dismiss();
    return command;
  }

  Result<Command> add_control(CommandKind kind, Control control, const Bodies& bodies, Dependencies after) {
    STREAMGUARD_TRY(require(CommandBufferState::create, "add a command"));
    std::vector<const Program<Runtime>*> programs;
    STREAMGUARD_TRY(complete(control, bodies, programs));
    auto steps = program.admit(Program<Runtime>::size_of(control, programs), after);
    if (!steps) return steps.error();
    return program.add_control(kind, control, programs, *std::move(steps));
  }

  /// Captures `body` on `stream`, or else on a stream of the context.
  Result<Trace<Runtime>> trace(const GraphKey* key, std::optional<StreamRef<Runtime>> stream,
                               BodyRef<Runtime> body, const RecordOptions& record) const {
    auto recorded = capture(context, body, record, stream);
    if (!recorded) return recorded.error();
    return trace_of(*std::move(recorded), {}, key);
  }

  static Result<Trace<Runtime>> trace_of(SharedWork<Runtime> recorded, Resources attached,
                                         const GraphKey* key) {
    STREAMGUARD_TRY(detail::require_nestable(recorded->profile()));
    append(attached, recorded->resources);
    using Content = typename Trace<Runtime>::Content;
    return Trace<Runtime>{share<const Content>(std::move(recorded), std::move(attached),
                                               key ? std::optional{*key} : std::nullopt)};
  }

  // Updating

  Status begin_update() {
    STREAMGUARD_TRY(require(CommandBufferState::finalized, "begin an update"));
    update_.begin();
    state = CommandBufferState::update;
    return {};
  }

  /// Returns whether an update of the command is legal and changes nothing. This is the fast path of an
  /// update.
  template <class Work>
  [[nodiscard]] bool is_unchanged(Command command, const Work& work) const noexcept {
    const Entry* entry = state == CommandBufferState::update && !update_.awaits_restatements()
                             ? program.find(command)
                             : nullptr;
    return entry && update_.is_unchanged(entry->first, work);
  }

  /// Gives the command the work that `make()`, a Result, holds. `make` may run a user's code.
  template <class Make>
  Status restate(Command command, CommandKind kind, const Make& make) {
    return update(command, kind, [&](const Entry& entry) {
      const auto work = make();
      if (!work) return work.error();
      STREAMGUARD_TRY(Op::validate(*work));
      STREAMGUARD_TRY(require(CommandBufferState::update, "update a command"));
      update_.assign(entry.first, *work);
      return Status{};
    });
  }

  /// Restates a trace. `make` is not called if the command has kept a trace with this key.
  template <class Make>
  Status restate_trace(Command command, const GraphKey* key, const Make& make) {
    return restate(command, CommandKind::trace, [&]() -> Result<Trace<Runtime>> {
      const Index step = program.find(command)->first;
      const auto index = static_cast<Index>(command.index());
      Trace<Runtime> present = *program.steps[step].operation.template as<Trace<Runtime>>();
      if (update_.stale().escapes_key(step, present.content->key)) {
        traces_.forget(index);
        return make();
      }
      if (key && present.content->key == *key) return present;
      auto next = key ? traces_.take(index, *key) : std::nullopt;
      Result<Trace<Runtime>> trace = next ? *std::move(next) : make();
      if (trace) traces_.keep(index, present, options.max_traces);
      return trace;
    });
  }

  Status update_nested(Command command, const BufferState* child) {
    return update(command, CommandKind::nested,
                  [&](const Entry& entry) { return assign_nested(entry, child); });
  }

  /// `change(child)` gets the buffer of `add_child` in state `update`, holding what the command in this
  /// buffer does now.
  template <class Change>
  Status update_child(Command command, const Change& change) {
    return update(command, CommandKind::nested, [&](const Entry& entry) {
      const auto found = children_.find(static_cast<Index>(command.index()));
      if (found == children_.end()) return Status{Errc::incompatible, "it was not made by add_child"};
      const auto child = found->second;
      STREAMGUARD_TRY(child->require(CommandBufferState::finalized, "update a child"));
      child->take_steps(program, entry.first + 1);
      STREAMGUARD_TRY(child->begin_update());
      const ScopeExit on_failure{[&] { static_cast<void>(child->cancel_update()); }};
      STREAMGUARD_TRY(change(child));
      if (child->state == CommandBufferState::update) STREAMGUARD_TRY(child->finalize());
      STREAMGUARD_TRY(require(CommandBufferState::update, "update a command"));
      return assign_nested(entry, child.get());
    });
  }

  /// `list()` gives the bodies, as a Result.
  template <class List>
  Status update_control(Command command, CommandKind kind, Control control, const List& list) {
    return update(command, kind, [&](const Entry& entry) {
      const Result<Bodies> bodies = list();
      if (!bodies) return bodies.error();
      std::vector<const Program<Runtime>*> programs;
      STREAMGUARD_TRY(complete(control, *bodies, programs));
      if (!control.has_shape_of(*program.steps[entry.first].operation.template as<Control>()))
        return other_shape();
      const auto for_each_body = [&](const auto& visit) {
        Index boundary = entry.first + 1;
        return std::all_of(programs.begin(), programs.end(), [&](const Program<Runtime>* body) {
          return visit(std::exchange(boundary, boundary + 1 + static_cast<Index>(body->steps.size())), *body);
        });
      };
      if (!for_each_body(
              [&](Index at, const auto& body) { return program.has_shape_at(at, body.steps.size(), body); }))
        return other_shape();
      update_.assign(entry.first, control);
      for_each_body([&](Index at, const auto& body) {
        update_.assign_copy(at, body, program.steps[entry.last].operation.priority);
        return true;
      });
      return Status{};
    });
  }

  Status rebind(const BufferMove* given, std::size_t count) {
    STREAMGUARD_TRY(require(CommandBufferState::update, "rebind a buffer"));
    ScopeExit on_exception{[&] { update_.refuse(no_index, {Errc::invalid_state, "a rebind threw"}); }};
    Moves moves;
    Status status = moves.read(given, count);
    if (status.ok()) status = traces_.forget_stale(moves, update_.hidden_uses());
    status = status.ok() ? update_.rebind(std::move(moves)) : spoil_update(status);
    on_exception.dismiss();
    return status;
  }

  // In any state

  Status declare(Command command, const std::vector<BufferUse>& buffers) {
    STREAMGUARD_TRY(spoil_update(program.require_own(command)));
    const Entry& entry = *program.find(command);
    if (entry.kind != CommandKind::kernel && entry.kind != CommandKind::trace &&
        entry.kind != CommandKind::host_callback) {
      return spoil_update(
          error(Errc::invalid_argument,
                "only a kernel, a trace or a host callback has buffers to declare, not a command of kind %s",
                to_string(entry.kind)));
    }
    std::vector<Range> ranges;
    ranges.reserve(buffers.size());
    for (const BufferUse& buffer : buffers) ranges.push_back(Range::of(buffer.address, buffer.bytes));
    auto declared = share<const std::vector<Range>>(std::move(ranges));
    update_.edit(entry.first).declared = std::move(declared);
    return {};
  }

  Status set_priority(std::optional<Command> command, [[maybe_unused]] Priority priority) {
    if (command) STREAMGUARD_TRY(spoil_update(program.require_own(*command)));
    if constexpr (Runtime::Graphs::has_node_priority) {
      PriorityRange range;
      STREAMGUARD_TRY(spoil_update(
          on_device<Runtime>(context->device(), [&] { return Runtime::priority_range(range); })));
      const int level = range.clamp(priority);
      const bool whole_update = state == CommandBufferState::finalized;
      if (whole_update) STREAMGUARD_TRY(begin_update());
      const ScopeExit on_exception{[&] {
        if (whole_update) static_cast<void>(cancel_update());
      }};
      if (command) {
        const Entry& entry = *program.find(*command);
        for (Index step = entry.first; step <= entry.last; ++step) {
          if (program.steps[step].operation.priority != level) update_.edit(step).priority = level;
        }
      } else {
        program.priority = level;
      }
      if (whole_update) return finalize();
    }
    return {};
  }

  // States

  Status finalize() {
    if (state == CommandBufferState::finalized)
      return {Errc::invalid_state, "the buffer is already finalized"};
    is_fresh_.store(state == CommandBufferState::update, std::memory_order_relaxed);
    return state == CommandBufferState::create ? finish_creation() : finish_update();
  }

  Status cancel_update() noexcept {
    STREAMGUARD_TRY(require(CommandBufferState::update, "cancel an update"));
    update_.undo();
    leave_update();
    return {};
  }

  Status submit(StreamRef<Runtime> stream, Deadline deadline) const {
    if (options.mode == CommandBufferMode::nested)
      return {Errc::invalid_state, "a nested buffer cannot be submitted"};
    STREAMGUARD_TRY(require(CommandBufferState::finalized, "submit"));
    const MeantMemory<Runtime> meant{Runtime::is_checked() && is_fresh_.exchange(false)};
    return graph_->submit(stream, deadline);
  }

 private:
  /// Returns `status`. If that is an error of a call in an update, `finalize` undoes the whole update.
  Status spoil_update(Status status) noexcept {
    if (!status.ok()) update_.refuse(no_index, status);
    return status;
  }

  static Status other_shape() noexcept {
    return {Errc::incompatible, "the new buffer's commands or dependencies differ from the old one's"};
  }

  Status require_nestable(const BufferState* child) const noexcept {
    if (!child) return closed("nested CommandBuffer");
    if (child == this) return {Errc::invalid_argument, "a buffer cannot be nested in itself"};
    if (child->options.mode != CommandBufferMode::nested) {
      return {Errc::invalid_argument, "only a buffer created with CommandBufferMode::nested can be nested"};
    }
    if (child->state == CommandBufferState::update)
      return {Errc::invalid_state, "the nested buffer is being updated"};
    if (child->context->device() != context->device()) {
      return error(Errc::wrong_device, "the nested buffer is on device %d, not on device %d",
                   child->context->device().value(), context->device().value());
    }
    if (child->program.depth < Program<Runtime>::max_depth) return {};
    return error(Errc::limit_exceeded, "buffers nest at most %zu deep", Program<Runtime>::max_depth);
  }

  /// Checks a Control and its bodies, and stores the lengths of the bodies in the Control.
  Status complete(Control& control, const Bodies& bodies,
                  std::vector<const Program<Runtime>*>& programs) const {
    if (bodies.empty()) return {Errc::invalid_argument, "a Case needs a branch"};
    if (control.form == Control::Form::case_of_bool && bodies.size() > 2) {
      return error(Errc::invalid_argument, "a bool chooses between 2 branches, not %zu", bodies.size());
    }
    for (const BufferState* body : bodies) {
      STREAMGUARD_TRY(require_nestable(body));
      programs.push_back(&body->program);
      control.lengths.push_back(static_cast<Index>(1 + body->program.steps.size()));
    }
    return Op::validate(control);
  }

  /// Returns `change(entry)`. If the change fails, so does `finalize`, unless the command is later updated
  /// successfully.
  template <class Change>
  Status update(Command command, CommandKind kind, const Change& change) {
    STREAMGUARD_TRY(require(CommandBufferState::update, "update a command"));
    STREAMGUARD_TRY(spoil_update(program.require_own(command)));
    const Entry& entry = *program.find(command);
    const auto index = static_cast<Index>(command.index());
    ScopeExit on_exception{[&] { update_.refuse(index, {Errc::invalid_state, "its update threw"}); }};
    const Status status = entry.kind == kind
                              ? change(entry)
                              : error(Errc::incompatible, "it cannot change its kind to %s", to_string(kind));
    on_exception.dismiss();
    if (status.ok()) {
      update_.accept(index);
      return {};
    }
    update_.refuse(index, status);
    return program.name_command_in(index, status);
  }

  Status assign_nested(const Entry& entry, const BufferState* child) {
    STREAMGUARD_TRY(require_nestable(child));
    if (!program.has_shape_at(entry.first, entry.last - entry.first - 1, child->program))
      return other_shape();
    update_.assign_copy(entry.first, child->program, program.steps[entry.last].operation.priority);
    return {};
  }

  /// Copies this buffer's steps back from the parent. The parent's copy is the valid one, since it may have
  /// been rebound, or the parent's update may have been undone.
  void take_steps(const Program<Runtime>& parent, Index first) {
    for (Index i = 0; i < program.steps.size(); ++i) {
      const Op& theirs = parent.steps[first + i].operation;
      const Op& ours = program.steps[i].operation;
      if (!(ours.work == theirs.work) || ours.declared != theirs.declared)
        update_.edit(i) = {theirs.work, ours.priority, theirs.declared};
    }
  }

  Status finish_creation() {
    const bool was_empty = program.commands.empty();
    if (was_empty) program.add(CommandKind::empty, {}, {});
    ScopeExit on_failure{[&] {
      if (!was_empty) return;
      program.steps.clear();
      program.commands.clear();
      program.total = 0;
    }};
    if (options.mode == CommandBufferMode::primary) {
      auto graph = std::make_unique<BufferGraph<Runtime>>(program, context->queue, *options.capabilities,
                                                          options.schedule == CommandSchedule::serial);
      STREAMGUARD_TRY(graph->build());
      for (const auto& object : program.attached) graph->attach(object);
      graph_ = std::move(graph);
    }
    on_failure.dismiss();
    state = CommandBufferState::finalized;
    return {};
  }

  Status finish_update() {
    ScopeExit roll_back{[this] { static_cast<void>(cancel_update()); }};
    const Status allowed = update_.check();
    if (!allowed.ok()) return annotate(allowed, "the whole update is undone");
    if (graph_) STREAMGUARD_TRY(graph_->follow(update_));
    roll_back.dismiss();
    leave_update();
    return {};
  }

  void leave_update() noexcept {
    state = CommandBufferState::finalized;
    update_.end();
  }

  ProgramUpdate<Runtime> update_{program, *context};
  KeptTraces<Runtime> traces_;
  /// The buffer of each `add_child` command.
  std::unordered_map<Index, std::shared_ptr<BufferState>> children_;
  std::unique_ptr<BufferGraph<Runtime>> graph_;
  mutable std::atomic<bool> is_fresh_{false};  ///< Whether no checked submit has followed the last update.
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
