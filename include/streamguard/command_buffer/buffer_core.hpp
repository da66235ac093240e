#pragma once

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/command_buffer/lowering.hpp"
#include "streamguard/graph/executable.hpp"
#include "streamguard/graph/recording.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A command buffer's state machine. An update changes the program alone and logs what it replaced;
/// `finalize` then brings the executable graph along, or undoes the whole update.
template <class Runtime>
class BufferCore {
 public:
  using Op = Operation<Runtime>;
  using Entry = typename Program<Runtime>::Entry;

  BufferCore(Workshop<Runtime> shared, CommandBufferOptions chosen)
      : workshop(std::move(shared)), options(chosen) {}

  Workshop<Runtime> workshop;
  const CommandBufferOptions options;
  CommandBufferState state = CommandBufferState::create;
  Program<Runtime> program;

  [[nodiscard]] Process process() const noexcept { return process_; }

  Status require(CommandBufferState expected, const char* action) const noexcept {
    if (state == expected) return {};
    constexpr const char* names[] = {"create", "finalized", "update"};
    return error(Errc::invalid_state, "cannot %s: the buffer's state is %s, and that needs %s", action,
                 names[static_cast<int>(state)], names[static_cast<int>(expected)]);
  }

  Status require_nestable(const BufferCore* child) const noexcept {
    if (!child) return closed("nested CommandBuffer");
    if (child == this) return {Errc::invalid_argument, "a buffer cannot be nested in itself"};
    if (child->options.mode != CommandBufferMode::nested) {
      return {Errc::invalid_argument, "only a buffer created with CommandBufferMode::nested can be nested"};
    }
    if (child->state == CommandBufferState::update)
      return {Errc::invalid_state, "the nested buffer is being updated"};
    if (child->workshop.device() != workshop.device()) {
      return error(Errc::wrong_device, "the nested buffer is on device %d, not on device %d",
                   child->workshop.device().value(), workshop.device().value());
    }
    if (child->program.depth < Program<Runtime>::max_depth) return {};
    return error(Errc::limit_exceeded, "buffers nest at most %zu deep", Program<Runtime>::max_depth);
  }

  void attach(std::shared_ptr<const void> resource) {
    if (executable_) executable_->attach(resource);
    program.attached.push_back(std::move(resource));
  }

  Status begin_update() noexcept {
    STREAMGUARD_TRY(require(CommandBufferState::finalized, "begin an update"));
    state = CommandBufferState::update;
    old_priority_ = program.priority;
    return {};
  }

  /// Returns `change(entry)`. If that fails, so does `finalize`, unless the command is then updated after
  /// all.
  template <class Change>
  Status update(Command command, CommandKind kind, const Change& change) {
    STREAMGUARD_TRY(require(CommandBufferState::update, "update a command"));
    STREAMGUARD_TRY(program.require_own(command));
    const Entry& entry = *program.find(command);
    const auto index = static_cast<Index>(command.index());
    ScopeExit on_exception{[&] { refuse(index, {Errc::invalid_state, "its update threw"}); }};
    const Status status = entry.kind == kind
                              ? change(entry)
                              : error(Errc::incompatible, "it cannot change its kind to %s", to_string(kind));
    on_exception.dismiss();
    if (status.ok()) {
      refusals_.erase(index);
      return {};
    }
    refuse(index, status);
    return program.blame(index, status);
  }

  /// The fast path of an update: whether it is legal and changes nothing.
  template <class Work>
  [[nodiscard]] bool already_does(Command command, const Work& work) const noexcept {
    const Entry* entry =
        state == CommandBufferState::update && refusals_.empty() ? program.find(command) : nullptr;
    return entry && does(entry->first, work);
  }

  template <class Work>
  void assign(Index step, const Work& work) {
    if (!does(step, work)) edit(step).work = work;
  }

  /// A priority that was set on the nested command itself stays, unless the child's steps have their own.
  Status swap_nested(const Entry& entry, const Program<Runtime>& child) {
    if (!program.fits(entry, child)) {
      return {Errc::incompatible, "the new buffer's commands or dependencies differ from the old one's"};
    }
    if (!program.steps[entry.first].operation.template as<Glue>()->keeps(child.attached)) {
      edit(entry.first).work = Glue::keeping(child.attached);
    }
    const std::optional<int> outer =
        child.priority ? child.priority : program.steps[entry.last].operation.priority;
    for (Index step = entry.first + 1; step < entry.last; ++step) {
      const Op& next = child.steps[step - entry.first - 1].operation;
      const std::optional<int> priority = next.priority ? next.priority : outer;
      const Op& present = program.steps[step].operation;
      if (!(present.work == next.work) || present.priority != priority) edit(step) = {next.work, priority};
    }
    return {};
  }

  template <class Body>
  Result<Trace<Runtime>> trace(const GraphKey* key, Body& body, RecordOptions record) const {
    using Content = typename Trace<Runtime>::Content;
    auto blueprint = capture(workshop, body, record, Role::child);
    if (!blueprint) return blueprint.error();
    std::optional<GraphKey> kept;
    if (key) kept = *key;
    return Trace<Runtime>{
        std::shared_ptr<const Content>{new Content{*std::move(blueprint), std::move(kept)}}};
  }

  Status set_priority(std::optional<Command> command, [[maybe_unused]] Priority priority) {
    if (command) STREAMGUARD_TRY(program.require_own(*command));
    if constexpr (Runtime::Graphs::has_node_priority) {
      PriorityRange range;
      STREAMGUARD_TRY(on_device<Runtime>(workshop.device(), [&] { return Runtime::priority_range(range); }));
      const int level = range.clamp(priority);
      const bool whole_update = state == CommandBufferState::finalized;
      if (whole_update) STREAMGUARD_TRY(begin_update());
      if (command) {
        const Entry& entry = *program.find(*command);
        for (Index step = entry.first; step <= entry.last; ++step) {
          if (program.steps[step].operation.priority != level) edit(step).priority = level;
        }
      } else {
        program.priority = level;
      }
      if (whole_update) return finalize();
    }
    return {};
  }

  Status finalize() {
    if (state == CommandBufferState::finalized)
      return {Errc::invalid_state, "the buffer is already finalized"};
    return state == CommandBufferState::create ? finish_creation() : finish_update();
  }

  void cancel_update() {
    for (auto& [step, before] : undo_) std::swap(program.steps[step].operation, before);
    program.priority = old_priority_;
    leave_update();
  }

  Status submit(StreamRef<Runtime> stream) const {
    if (options.mode == CommandBufferMode::nested)
      return {Errc::invalid_state, "a nested buffer cannot be submitted"};
    STREAMGUARD_TRY(require(CommandBufferState::finalized, "submit"));
    return executable_->launch(stream, [&] {
      return relaxed<Runtime>([&] {
        // Patches reach only the executable graph, so a copy has to come from the program.
        std::vector<typename Runtime::Node> nodes;
        const auto current = Lowering<Runtime>::lower(program, options.schedule, Role::child, nodes);
        return current ? executable_->add_to_capture(stream, &*current) : current.error();
      });
    });
  }

  Status close() noexcept {
    Status status = close_state(executable_, "CommandBuffer");
    keep_first(status, public_queue(std::move(workshop.queue)).close());
    return status;
  }

 private:
  // Not operator[], whose `std::piecewise_construct` would keep a plugin from being unloaded.
  void refuse(Index command, const Status& why) {
    if (state == CommandBufferState::update) refusals_.insert({command, why}).first->second = why;
  }

  template <class Work>
  [[nodiscard]] bool does(Index step, const Work& work) const noexcept {
    const Work* present = program.steps[step].operation.template as<Work>();
    return present && *present == work;
  }

  /// The step's operation, for changing. In an update its first version is logged.
  Op& edit(Index step) {
    Op& operation = program.steps[step].operation;
    if (state == CommandBufferState::update) {
      logged_.resize(program.steps.size());
      if (!logged_[step]) undo_.emplace_back(step, operation);
      logged_[step] = true;
    }
    return operation;
  }

  Status finish_creation() {
    const bool was_empty = program.commands.empty();
    if (was_empty) program.add(CommandKind::empty, {}, {});
    Status status = options.mode == CommandBufferMode::primary ? build() : Status{};
    if (status.ok()) {
      state = CommandBufferState::finalized;
    } else if (was_empty) {
      program.steps.clear();
      program.commands.clear();
      program.total = 0;
    }
    return status;
  }

  Status finish_update() {
    ScopeExit roll_back{[this] { cancel_update(); }};
    if (!refusals_.empty()) {
      const auto& [command, refusal] = *std::min_element(
          refusals_.begin(), refusals_.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
      return annotate(program.blame(command, refusal), "the whole update is undone");
    }
    const bool same_priority = program.priority == old_priority_;
    if (executable_ && (outdated_ || !same_priority || !(undo_.empty() || patch()))) {
      outdated_ = true;
      STREAMGUARD_TRY(build());
      outdated_ = false;
    }
    roll_back.dismiss();
    leave_update();
    return {};
  }

  void leave_update() {
    for (const auto& logged : undo_) logged_[logged.first] = false;
    undo_.clear();
    if (!refusals_.empty()) refusals_.clear();  // Clearing takes time for every bucket.
    state = CommandBufferState::finalized;
  }

  bool patch() {
    bool new_resources = false;
    std::size_t cost = 0;
    for (const auto& [step, before] : undo_) {
      const Op& after = program.steps[step].operation;
      if (!Lowering<Runtime>::can_patch(before, after, program.priority.has_value())) return false;
      new_resources = new_resources || before.resources() || after.resources();
      const auto* traced = after.template as<Trace<Runtime>>();
      cost += traced ? traced->content->blueprint.shape.nodes.size() : 1;
    }
    std::optional<Resources> resources;
    if (new_resources) resources = program.resources();
    return executable_->patch(cost, std::move(resources), [&](auto exec) {
      for (const auto& logged : undo_) {
        STREAMGUARD_TRY(
            Lowering<Runtime>::patch(exec, nodes_[logged.first], program.steps[logged.first].operation));
      }
      return Status{};
    });
  }

  Status build() {
    std::vector<typename Runtime::Node> nodes;
    auto blueprint = relaxed_on<Runtime>(workshop.device(), [&] {
      return Lowering<Runtime>::lower(program, options.schedule, Role::primary, nodes);
    });
    if (!blueprint) return blueprint.error();
    if (executable_) {
      STREAMGUARD_TRY(executable_->replace(*std::move(blueprint)));
    } else {
      auto made = Executable<Runtime>::create(workshop.queue, *std::move(blueprint));
      if (!made) return made.error();
      executable_ = *std::move(made);
      for (const auto& resource : program.attached) executable_->attach(resource);
    }
    nodes_ = std::move(nodes);
    return {};
  }

  const Process process_ = Process::of_runtime();
  typename Executable<Runtime>::Pointer executable_;
  std::vector<typename Runtime::Node> nodes_;  ///< By step.
  std::vector<std::pair<Index, Op>> undo_;
  std::vector<bool> logged_;
  /// By command. A std::map crashes clang 15 here when it compiles HIP as C++20.
  std::unordered_map<Index, Status> refusals_;
  std::optional<int> old_priority_;
  bool outdated_ = false;  ///< A rebuild failed, perhaps after a partial patch, so the next update rebuilds.
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
