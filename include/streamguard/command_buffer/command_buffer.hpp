#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "streamguard/command_buffer/buffer_core.hpp"
#include "streamguard/stream/event.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// A graph built from explicit commands, after XLA's: add commands, finalize, submit; then begin an update,
/// restate commands, finalize again. Edges never change after the first `finalize`.
///
/// A refused call leaves the buffer as it was. It may be destroyed at any time, as a Graph may. The const
/// members are thread-safe with each other.
template <class Runtime>
class CommandBuffer {
  using Core = detail::BufferCore<Runtime>;
  using Program = detail::Program<Runtime>;
  using Op = detail::Operation<Runtime>;

 public:
  static constexpr std::size_t max_commands = Program::max_commands;  ///< Nested commands count too.
  static constexpr std::size_t max_depth = Program::max_depth;

  /// Whether a priority takes effect. If not, setting one still succeeds.
  static constexpr bool supports_priority() noexcept { return Runtime::Graphs::has_node_priority; }
  /// HIP has no conditional nodes, and the library offers the same on every runtime.
  static constexpr bool supports_conditionals() noexcept { return false; }

  static Result<CommandBuffer> create(DeviceId device, CommandBufferOptions options = {},
                                      const std::optional<ReleaseQueue<Runtime>>& queue = {}) {
    auto workshop = detail::Workshop<Runtime>::create(device, queue);
    if (!workshop) return workshop.error();
    return CommandBuffer{*std::move(workshop), options};
  }

  // Adding, in state `create`. The runtime sees the pointers in `finalize`, whose errors name the command.

  Result<Command> add_empty(Dependencies after = {}) {
    return add(CommandKind::empty, detail::Nothing{}, after);
  }

  Result<Command> add_kernel(const Kernel<Runtime>& kernel, Dependencies after = {}) {
    return add(CommandKind::kernel, detail::Access::state(kernel), after);
  }

  /// Between device or pinned memory. The ranges must not overlap.
  Result<Command> add_copy(void* to, const void* from, std::size_t bytes, Dependencies after = {}) {
    return add(CommandKind::copy, detail::Copy{to, from, bytes}, after);
  }

  /// Sets `count` elements of the pattern's size, which is 1, 2 or 4 bytes.
  template <class Pattern>
  Result<Command> add_memset(void* to, Pattern pattern, std::size_t count, Dependencies after = {}) {
    return add(CommandKind::memset, fill(to, pattern, count), after);
  }

  /// Calls `callback(data)` in each launch, on a thread of the runtime. It must not call the runtime.
  Result<Command> add_host_callback(void (*callback)(void*), void* data, Dependencies after = {}) {
    return add(CommandKind::host_callback, detail::HostCall{callback, data}, after);
  }

  /// The event must outlive the buffer's last launch. Attaching its owner sees to that.
  Result<Command> add_event_record(const Event<Runtime>& event, Dependencies after = {}) {
    STREAMGUARD_TRY(usable(event, true));
    return add(CommandKind::event_record, typename Op::Record{event.get()}, after);
  }
  Result<Command> add_event_wait(const Event<Runtime>& event, Dependencies after = {}) {
    STREAMGUARD_TRY(usable(event, false));
    return add(CommandKind::event_wait, typename Op::Wait{event.get()}, after);
  }

  /// Copies the commands that `child`, a buffer in nested mode, has now. It need not be finalized.
  Result<Command> add_nested(const CommandBuffer& child, Dependencies after = {}) {
    STREAMGUARD_TRY(require(CommandBufferState::create, "add a command"));
    STREAMGUARD_TRY(core_->require_nestable(child.core_.get()));
    auto steps = core_->program.admit(1 + child.core_->program.total, after);
    if (!steps) return steps.error();
    return core_->program.nest(child.core_->program, *std::move(steps));
  }

  /// Captures `body` now, as GraphRecorder::record does. `key` is for `update_trace`.
  template <class Body>
  Result<Command> add_trace(Body&& body, Dependencies after = {}, RecordOptions options = {}) {
    return add_traced(nullptr, body, after, options);
  }
  template <class Body>
  Result<Command> add_trace(const GraphKey& key, Body&& body, Dependencies after = {},
                            RecordOptions options = {}) {
    return add_traced(&key, body, after, options);
  }

  /// These fail with `unsupported`. See `supports_conditionals`.
  Result<Command> add_case(const std::int32_t* /*index*/,
                           const std::vector<const CommandBuffer*>& /*branches*/,
                           Dependencies /*after*/ = {}) {
    return no_conditionals();
  }
  Result<Command> add_while(const bool* /*predicate*/, const CommandBuffer& /*condition*/,
                            const CommandBuffer& /*body*/, Dependencies /*after*/ = {}) {
    return no_conditionals();
  }

  // States

  /// Ends `create` or `update`. A buffer with no commands gets an empty one.
  ///
  /// An update takes effect as a whole, and queued launches keep their old arguments. If it fails, or if an
  /// update call refused its new arguments, the buffer is finalized and wholly old, or else refuses to be
  /// submitted until an update succeeds.
  Status finalize() { return core_ ? core_->finalize() : closed(); }

  Status begin_update() { return core_ ? core_->begin_update() : closed(); }

  /// Undoes the changes since `begin_update`.
  Status cancel_update() {
    STREAMGUARD_TRY(require(CommandBufferState::update, "cancel an update"));
    core_->cancel_update();
    return {};
  }

  /// As Graph::launch. Every root follows the work that is already on the stream.
  Status submit(BorrowedStream<Runtime> stream) const {
    return core_ ? core_->submit(detail::ref(stream)) : closed();
  }

  // Updating, in state `update`. Restating a command unchanged costs a comparison and no runtime call.

  Status update_kernel(Command command, const Kernel<Runtime>& kernel) {
    return update(command, CommandKind::kernel, detail::Access::state(kernel));
  }
  Status update_copy(Command command, void* to, const void* from, std::size_t bytes) {
    return update(command, CommandKind::copy, detail::Copy{to, from, bytes});
  }
  template <class Pattern>
  Status update_memset(Command command, void* to, Pattern pattern, std::size_t count) {
    return update(command, CommandKind::memset, fill(to, pattern, count));
  }
  Status update_host_callback(Command command, void (*callback)(void*), void* data) {
    return update(command, CommandKind::host_callback, detail::HostCall{callback, data});
  }
  Status update_event_record(Command command, const Event<Runtime>& event) {
    return change(command, CommandKind::event_record, typename Op::Record{event.get()}, usable(event, true));
  }
  Status update_event_wait(Command command, const Event<Runtime>& event) {
    return change(command, CommandKind::event_wait, typename Op::Wait{event.get()}, usable(event, false));
  }

  /// `child` must have the same kinds of commands, with the same dependencies, as the one that it replaces.
  Status update_nested(Command command, const CommandBuffer& child) {
    if (!core_) return closed();
    return core_->update(command, CommandKind::nested, [&](const auto& entry) {
      STREAMGUARD_TRY(core_->require_nestable(child.core_.get()));
      return core_->swap_nested(entry, child.core_->program);
    });
  }

  /// Captures `body` again; its shape may differ. With a key equal to the last one, `body` is not called.
  template <class Body>
  Status update_trace(Command command, Body&& body, RecordOptions options = {}) {
    return retrace(command, nullptr, body, options);
  }
  template <class Body>
  Status update_trace(Command command, const GraphKey& key, Body&& body, RecordOptions options = {}) {
    return retrace(command, &key, body, options);
  }

  // In any state

  /// For all kernels that have no priority of their own. On a finalized buffer this is a whole update.
  Status set_priority(Priority priority) {
    return core_ ? core_->set_priority(std::nullopt, priority) : closed();
  }
  /// For the kernels of one command.
  Status set_priority(Command command, Priority priority) {
    return core_ ? core_->set_priority(command, priority) : closed();
  }

  /// The level in effect, after clamping. None if none was set, or if the runtime ignored it.
  [[nodiscard]] std::optional<Priority> priority() const noexcept {
    return core_ ? level(core_->program.priority) : std::nullopt;
  }
  [[nodiscard]] std::optional<Priority> priority(Command command) const noexcept {
    const auto* entry = core_ ? core_->program.find(command) : nullptr;
    if (!entry) return std::nullopt;
    const auto own = level(core_->program.steps[entry->last].operation.priority);
    return own ? own : priority();
  }

  /// At most 256 bytes of any text, for errors and DOT output.
  Status set_label(Command command, std::string_view label) {
    return core_ ? core_->program.set_label(command, label) : closed();
  }

  /// As Graph::attach. A buffer that this one is later nested in keeps the object too.
  template <class Pointer>
  Status attach(Pointer&& pointer) {
    detail::require_resource<Pointer>();
    if (!core_) return closed();
    core_->attach(detail::share_resource(std::forward<Pointer>(pointer)));
    return {};
  }

  explicit operator bool() const noexcept { return core_ != nullptr; }
  [[nodiscard]] DeviceId device() const noexcept { return device_; }
  [[nodiscard]] CommandBufferMode mode() const noexcept {
    return core_ ? core_->options.mode : CommandBufferMode::primary;
  }
  [[nodiscard]] CommandBufferState state() const noexcept {
    return core_ ? core_->state : CommandBufferState::create;
  }
  [[nodiscard]] std::size_t size() const noexcept { return core_ ? core_->program.commands.size() : 0; }
  [[nodiscard]] ReleaseQueue<Runtime> release_queue() const noexcept {
    return detail::public_queue<Runtime>(core_ ? core_->workshop.queue : nullptr);
  }

  /// In the order of insertion.
  [[nodiscard]] std::vector<Command> commands() const {
    std::vector<Command> all;
    for (detail::Index i = 0; i < size(); ++i) all.push_back(core_->program.handle(i));
    return all;
  }

  Result<CommandInfo> describe(Command command) const {
    if (!core_) return closed();
    STREAMGUARD_TRY(core_->program.require_own(command));
    return core_->program.describe(static_cast<detail::Index>(command.index()));
  }

  /// The commands and their dependencies as given, for Graphviz.
  [[nodiscard]] std::string to_dot() const { return core_ ? core_->program.to_dot() : detail::to_dot({}); }

  /// Waits for launches in flight if this was the last holder of its queue.
  Status close() noexcept { return detail::close_state(core_, "CommandBuffer"); }

 private:
  CommandBuffer(detail::Workshop<Runtime> workshop, CommandBufferOptions options)
      : device_(workshop.device()), core_(new Core{std::move(workshop), options}) {}

  static Status closed() noexcept { return detail::closed("CommandBuffer"); }
  static Status no_conditionals() noexcept {
    return {Errc::unsupported, "conditional commands are not supported"};
  }

  static std::optional<Priority> level(std::optional<int> value) noexcept {
    return value ? std::optional<Priority>{static_cast<Priority>(*value)} : std::nullopt;
  }

  template <class Pattern>
  static detail::Memset fill(void* to, Pattern pattern, std::size_t count) noexcept {
    static_assert(std::is_same_v<Pattern, std::uint8_t> || std::is_same_v<Pattern, std::uint16_t> ||
                      std::is_same_v<Pattern, std::uint32_t>,
                  "streamguard: a memset pattern is a std::uint8_t, std::uint16_t or std::uint32_t");
    return {to, pattern, sizeof(Pattern), count};
  }

  Status require(CommandBufferState expected, const char* action) const noexcept {
    return core_ ? core_->require(expected, action) : closed();
  }

  Status usable(const Event<Runtime>& event, bool records) const noexcept {
    STREAMGUARD_TRY(detail::Access::state(event).require_usable());
    if (!records || event.device() == device_) return {};
    return detail::error(Errc::wrong_device, "the event is on device %d, but the buffer is on device %d",
                         event.device().value(), device_.value());
  }

  template <class Work>
  Result<Command> add(CommandKind kind, const Work& work, Dependencies after) {
    STREAMGUARD_TRY(require(CommandBufferState::create, "add a command"));
    STREAMGUARD_TRY(Op::validate(work));
    auto steps = core_->program.admit(1, after);
    if (!steps) return steps.error();
    return core_->program.add(kind, {work, {}}, *std::move(steps));
  }

  template <class Body>
  Result<Command> add_traced(const GraphKey* key, Body& body, Dependencies after, RecordOptions options) {
    STREAMGUARD_TRY(require(CommandBufferState::create, "add a command"));
    STREAMGUARD_TRY(core_->program.admit(1, after).error());
    const auto trace = core_->trace(key, body, options);
    return trace ? add(CommandKind::trace, *trace, after) : trace.error();
  }

  template <class Work>
  Status update(Command command, CommandKind kind, const Work& work) {
    return core_ && core_->already_does(command, work) ? Status{}
                                                       : change(command, kind, work, Op::validate(work));
  }

  template <class Work>
  Status change(Command command, CommandKind kind, const Work& work, const Status& validity) {
    if (!core_) return closed();
    return core_->update(command, kind, [&](const auto& entry) {
      if (validity.ok()) core_->assign(entry.first, work);
      return validity;
    });
  }

  template <class Body>
  Status retrace(Command command, const GraphKey* key, Body& body, RecordOptions options) {
    if (!core_) return closed();
    return core_->update(command, CommandKind::trace, [&](const auto& entry) {
      const auto& last =
          core_->program.steps[entry.first].operation.template as<detail::Trace<Runtime>>()->content->key;
      if (key && last == *key) return Status{};
      const auto trace = core_->trace(key, body, options);
      if (!trace) return trace.error();
      STREAMGUARD_TRY(
          require(CommandBufferState::update, "update a command"));  // The body may have ended the update.
      core_->assign(entry.first, *trace);
      return Status{};
    });
  }

  DeviceId device_;
  std::unique_ptr<Core, detail::DeleteUnlessForked> core_;
};

STREAMGUARD_END_NAMESPACE
