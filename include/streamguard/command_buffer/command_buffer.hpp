#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "streamguard/command_buffer/detail/buffer_state.hpp"
#include "streamguard/graph/graph.hpp"
#include "streamguard/stream/timer.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// A graph built from explicit commands, modelled on XLA's. The buffer has these states:
///
///     create --finalize--> finalized --begin_update--> update --finalize, cancel_update--> finalized
///
/// Commands are added in `create`, submitted in `finalized` and *restated*, which means given new arguments,
/// in `update`. A call in the wrong state fails with `invalid_state`. Edges never change after the first
/// `finalize`. The runtime first sees the commands' pointers in `finalize`, and its errors name the command.
///
/// A refused call leaves the buffer as it was. The buffer may be destroyed at any time, as a Graph may. The
/// const members are thread-safe with each other.
///
/// Beyond 65,536 commands or 32 levels of nesting, the call that adds fails with `limit_exceeded`. Building
/// takes time and memory in proportion to the commands and their dependencies, and the longest chain works
/// from a thread with a 256 KiB stack.
template <class Runtime>
class CommandBuffer : public detail::Handle<detail::BufferState<Runtime>>, detail::MoveOnly {
  using Base = detail::Handle<detail::BufferState<Runtime>>;
  using State = detail::BufferState<Runtime>;
  using Program = detail::Program<Runtime>;
  using Op = detail::Operation<Runtime>;
  using Form = detail::Control::Form;
  using Stream = BorrowedStream<Runtime>;

 public:
  /// The bodies of a Case.
  using Branches = std::vector<const CommandBuffer*>;

  /// The most commands that a buffer can hold, nested commands included.
  static constexpr std::size_t max_commands = Program::max_commands;
  /// The greatest depth to which buffers can be nested in each other.
  static constexpr std::size_t max_depth = Program::max_depth;

  /// Returns whether a priority takes effect. Setting a priority succeeds even where it has no effect. It has
  /// none on HIP.
  static constexpr bool supports_priority() noexcept { return Runtime::Graphs::has_node_priority; }

  /// Creates a buffer that shares `queue`, or that has a new queue if none is given.
  static Result<CommandBuffer> create(DeviceId device, CommandBufferOptions options = {},
                                      const std::optional<ReleaseQueue<Runtime>>& queue = {}) {
    auto context = detail::CaptureContext<Runtime>::create(device, queue);
    if (!context) return context.error();
    const auto granted = options.capabilities ? *options.capabilities : graph_capabilities<Runtime>();
    if (!granted) return granted.error();
    options.capabilities = *granted;
    return CommandBuffer{detail::share_state(new State{*std::move(context), options})};
  }

  // Adding, in state `create`

  /// Adds a command that does no work and only gathers dependencies.
  Result<Command> add_empty(Dependencies after = {}) {
    return add(CommandKind::empty, detail::Nothing{}, after);
  }

  /// Launches the kernel, whose arguments are copied now.
  Result<Command> add_kernel(const Kernel<Runtime>& kernel, Dependencies after = {}) {
    const auto& given = detail::Access::state(kernel);
    if (!state_ || given.form != detail::KernelState::Form::addresses)
      return add(CommandKind::kernel, given, after);
    const auto owned = with_own_arguments(given);
    return owned ? add(CommandKind::kernel, *owned, after) : owned.error();
  }

  /// Copies between ranges that do not overlap. A size of zero makes an empty command.
  ///
  /// Every launch uses both ranges, so pageable memory must last as long as the buffer, and it makes `submit`
  /// block. If a copy from pageable memory has dependencies and was added after a host callback, `submit`
  /// waits for the commands ahead of it, since the runtime would read the memory too early. A capture refuses
  /// such a buffer.
  Result<Command> add_copy(void* to, const void* from, std::size_t bytes, Dependencies after = {}) {
    return add(CommandKind::copy, detail::Copy{to, from, bytes}, after);
  }

  /// Sets `count` elements of the pattern's type, which is `std::uint8_t`, `std::uint16_t` or
  /// `std::uint32_t`. A count of zero makes an empty command.
  template <class Pattern>
  Result<Command> add_memset(void* to, Pattern pattern, std::size_t count, Dependencies after = {}) {
    return add(CommandKind::memset, detail::fill_of(to, pattern, count), after);
  }

  /// Calls `callback(data)` in each launch, on a thread of the runtime. The callback must not call the
  /// runtime.
  Result<Command> add_host_callback(void (*callback)(void*), void* data, Dependencies after = {}) {
    return add(CommandKind::host_callback, detail::HostCall{callback, data}, after);
  }

  /// Records the event in each launch. The event must outlive the buffer's last launch; attaching its owner
  /// ensures that.
  Result<Command> add_event_record(const Event<Runtime>& event, Dependencies after = {}) {
    const auto work = record_of(event);
    return work ? add(CommandKind::event_record, *work, after) : work.error();
  }

  /// Waits in each launch for the event's latest record. The event must outlive the buffer's last launch.
  Result<Command> add_event_wait(const Event<Runtime>& event, Dependencies after = {}) {
    const auto work = wait_for(event);
    return work ? add(CommandKind::event_wait, *work, after) : work.error();
  }

  /// Starts the timer in each launch. The buffer keeps what it needs of the timer. The command's kind is
  /// `event_record`.
  Result<Command> add_timer_start(const Timer<Runtime>& timer, Dependencies after = {}) {
    return add_timer(timer, false, after);
  }

  /// Stops the timer in each launch. Make this command follow the command that starts the timer.
  Result<Command> add_timer_stop(const Timer<Runtime>& timer, Dependencies after = {}) {
    return add_timer(timer, true, after);
  }

  /// Copies the commands that `child`, a buffer in nested mode, has now. `child` need not be finalized. It
  /// may be destroyed afterwards. The commands become part of this buffer's graph, so nesting adds no child
  /// graph to a launch.
  Result<Command> add_nested(const CommandBuffer& child, Dependencies after = {}) {
    return state_ ? state_->add_nested(child.state_.get(), after) : closed();
  }

  /// Nests a new buffer that `build(CommandBuffer&)` fills, and keeps it for `update_child`. The callback
  /// returns a Status or nothing.
  template <class Build>
  Result<Command> add_child(Build&& build, Dependencies after = {}) {
    return state_ ? hold()->add_child(lend_to(build), after) : closed();
  }

  /// Captures `body` now, as GraphRecorder::record does. A body that queues nothing fails with
  /// `capture_empty`, unless the options have `allow_empty`.
  template <class Body>
  Result<Command> add_trace(Body&& body, Dependencies after = {}, RecordOptions options = {}) {
    return add_traced(nullptr, {}, body, after, options);
  }

  /// Captures `body` now and stores the trace under a key, for `update_trace`. The key must hold everything
  /// that the body's work depends on. Its buffers count as declared.
  template <class Body>
  Result<Command> add_trace(const GraphKey& key, Body&& body, Dependencies after = {},
                            RecordOptions options = {}) {
    return add_traced(&key, {}, body, after, options);
  }

  /// Captures `body` on the caller's own stream, to which the caller's library handles are bound. No other
  /// thread may use that stream meanwhile.
  template <class Body>
  Result<Command> add_trace_on(Stream stream, const std::optional<GraphKey>& key, Body&& body,
                               Dependencies after = {}, RecordOptions options = {}) {
    return add_traced(key ? &*key : nullptr, detail::ref(stream), body, after, options);
  }

  /// Adds what `graph` does now as a trace, with its attachments.
  Result<Command> add_graph(const Graph<Runtime>& graph, Dependencies after = {}) {
    const auto trace = trace_of(graph);
    return trace ? add(CommandKind::trace, *trace, after) : trace.error();
  }

  /// Runs the branch that `*index` names in each launch, and the last branch if the index is negative or too
  /// large. The index lies in device or pinned memory. The branches are copied as by `add_nested`.
  Result<Command> add_case(const std::int32_t* index, const Branches& branches, Dependencies after = {}) {
    return add_control(CommandKind::case_of, {Form::case_of_index, index, 0, {}}, branches, after);
  }

  /// Runs the branch that `*predicate` chooses in each launch: false runs the first branch, and true the
  /// second. The rules of the overload for an index apply.
  template <class Bool, std::enable_if_t<std::is_same_v<Bool, bool>, int> = 0>
  Result<Command> add_case(const Bool* predicate, const Branches& branches, Dependencies after = {}) {
    return add_control(CommandKind::case_of, {Form::case_of_bool, predicate, 0, {}}, branches, after);
  }

  /// Runs `condition`, and then `body` and `condition` again for as long as `condition` leaves `*predicate`
  /// true. The body may never run. If the host decides and the predicate does not reach it, `submit` fails
  /// with `runtime_error`.
  Result<Command> add_while(const bool* predicate, const CommandBuffer& condition, const CommandBuffer& body,
                            Dependencies after = {}) {
    return add_control(CommandKind::while_loop, {Form::while_loop, predicate, 0, {}}, {&condition, &body},
                       after);
  }

  /// Runs `body` `count` times. A repeat takes no decision, so `submit` waits only if the stream's queue
  /// fills up.
  Result<Command> add_repeat(std::size_t count, const CommandBuffer& body, Dependencies after = {}) {
    return add_control(CommandKind::repeat, {Form::repeat, nullptr, count, {}}, {&body}, after);
  }

  // States

  /// Ends `create` or `update`. A buffer with no commands gets an empty command. The first Case or While that
  /// is finalized on each NVIDIA GPU may wait for the running kernels, while the driver loads the library's
  /// own.
  ///
  /// An update takes effect as a whole, and queued launches keep their old arguments. If any call of the
  /// update has failed, this call undoes the update and returns that error. Refused arguments do not count
  /// once their command has been restated. If the runtime fails partway, `submit` is refused until an update
  /// succeeds; an empty update restores the old commands.
  Status finalize() { return state_ ? hold()->finalize() : closed(); }

  /// Goes from `finalized` to `update`.
  Status begin_update() { return state_ ? state_->begin_update() : closed(); }

  /// Undoes the changes since `begin_update`.
  Status cancel_update() { return state_ ? hold()->cancel_update() : closed(); }

  /// Queues the commands as Graph::launch does. Every root follows the work that is already on the stream. If
  /// `is_host_driven()` is true, this call blocks until the last decision, for which it waits for all
  /// commands that were added ahead of it, but never for the whole device. Inside a capture it fails with
  /// `stream_capturing`.
  Status submit(Stream stream) const { return state_ ? state_->submit(detail::ref(stream), {}) : closed(); }

  /// Submits the buffer as `submit` does, but fails with `timed_out` if a decision is still open, a repeat
  /// is not all queued, or the stream has no room for another graph, once `timeout` has passed. What was
  /// queued by then stays queued, the rest never runs, and the buffer can be submitted again.
  template <class Rep, class Period>
  Status submit_for(Stream stream, std::chrono::duration<Rep, Period> timeout) const {
    return state_ ? state_->submit(detail::ref(stream), detail::Deadline{timeout}) : closed();
  }

  // Updating, in state `update`. Restating a command unchanged costs a comparison and no runtime call.

  /// Restates an `add_kernel`.
  Status update_kernel(Command command, const Kernel<Runtime>& kernel) {
    const auto& given = detail::Access::state(kernel);
    if (given.form != detail::KernelState::Form::addresses)
      return update(command, CommandKind::kernel, given);
    return restate(command, CommandKind::kernel, [&] { return with_own_arguments(given); });
  }

  /// Restates an `add_copy`.
  Status update_copy(Command command, void* to, const void* from, std::size_t bytes) {
    return update(command, CommandKind::copy, detail::Copy{to, from, bytes});
  }

  /// Restates an `add_memset`.
  template <class Pattern>
  Status update_memset(Command command, void* to, Pattern pattern, std::size_t count) {
    return update(command, CommandKind::memset, detail::fill_of(to, pattern, count));
  }

  /// Restates an `add_host_callback`.
  Status update_host_callback(Command command, void (*callback)(void*), void* data) {
    return update(command, CommandKind::host_callback, detail::HostCall{callback, data});
  }

  /// Restates an `add_event_record`.
  Status update_event_record(Command command, const Event<Runtime>& event) {
    return restate(command, CommandKind::event_record, [&] { return record_of(event); });
  }

  /// Restates an `add_event_wait`.
  Status update_event_wait(Command command, const Event<Runtime>& event) {
    return restate(command, CommandKind::event_wait, [&] { return wait_for(event); });
  }

  /// Restates an `add_nested`. `child` must have the same kinds of commands, with the same dependencies, as
  /// the buffer that it replaces. It may be a new buffer, or the old one after a `finalize` and an update of
  /// its own. A `rebind` changes only this buffer's copy, so rebind `child` too before you pass it again.
  Status update_nested(Command command, const CommandBuffer& child) {
    return state_ ? hold()->update_nested(command, child.state_.get()) : closed();
  }

  /// Calls `change(CommandBuffer&)` with the buffer of an `add_child`, in state `update`, so that the
  /// callback can restate single commands.
  template <class Change>
  Status update_child(Command command, Change&& change) {
    return state_ ? hold()->update_child(command, lend_to(change)) : closed();
  }

  /// Captures `body` again; the shape of the trace may differ.
  template <class Body>
  Status update_trace(Command command, Body&& body, RecordOptions options = {}) {
    return retrace(command, nullptr, {}, body, options);
  }

  /// Captures `body` again, unless the command has kept a trace with this key: then `body` is not called. The
  /// command keeps the `max_traces` traces that it has used last.
  template <class Body>
  Status update_trace(Command command, const GraphKey& key, Body&& body, RecordOptions options = {}) {
    return retrace(command, &key, {}, body, options);
  }

  /// Does what `update_trace` does, but captures on the caller's own stream, as `add_trace_on` does.
  template <class Body>
  Status update_trace_on(Command command, Stream stream, const std::optional<GraphKey>& key, Body&& body,
                         RecordOptions options = {}) {
    return retrace(command, key ? &*key : nullptr, detail::ref(stream), body, options);
  }

  /// Makes a trace do what `graph` does now.
  Status update_graph(Command command, const Graph<Runtime>& graph) {
    return state_ ? hold()->restate_trace(command, nullptr, [&] { return trace_of(graph); }) : closed();
  }

  /// Restates an `add_case`, with as many branches. Each branch must fit as in `update_nested`.
  Status update_case(Command command, const std::int32_t* index, const Branches& branches) {
    return update_control(command, CommandKind::case_of, {Form::case_of_index, index, 0, {}}, branches);
  }

  /// Restates an `add_case` that has a bool predicate, under the same rules as for an index.
  template <class Bool, std::enable_if_t<std::is_same_v<Bool, bool>, int> = 0>
  Status update_case(Command command, const Bool* predicate, const Branches& branches) {
    return update_control(command, CommandKind::case_of, {Form::case_of_bool, predicate, 0, {}}, branches);
  }

  /// Restates an `add_while`. Both buffers must fit as in `update_nested`.
  Status update_while(Command command, const bool* predicate, const CommandBuffer& condition,
                      const CommandBuffer& body) {
    return update_control(command, CommandKind::while_loop, {Form::while_loop, predicate, 0, {}},
                          {&condition, &body});
  }

  /// Restates an `add_repeat`. The body must fit as in `update_nested`.
  Status update_repeat(Command command, std::size_t count, const CommandBuffer& body) {
    return update_control(command, CommandKind::repeat, {Form::repeat, nullptr, count, {}}, {&body});
  }

  /// Says that the `bytes` at `before` are now at `now`. Every copy, memset, index, predicate and typed
  /// pointer argument in that range moves too, at any depth, and keeps its offset. The contents are not
  /// copied. A copy or a memset that lies only partly in the range is refused, so rebind whole allocations. A
  /// pointer just past the end is outside the range. The first rebind indexes the buffer, and from then on
  /// the library's time depends only on the commands that move.
  ///
  /// The call changes no packed or untyped argument, no pointer inside a struct, no callback's data and no
  /// trace, since only its value would tell such an address from a number. It does read them. If one lies in
  /// the moved range, or if a command has declared a buffer there, restate that command in the same update.
  /// Otherwise `finalize` fails with `incompatible`, names the command and undoes the update. It also does so
  /// if a later call of the update brings a moved address back. A command that cannot be read and declares
  /// nothing has to be restated after every rebind.
  Status rebind(const void* now, const void* before, std::size_t bytes) {
    const BufferMove move{now, before, bytes};
    return state_ ? state_->rebind(&move, 1) : closed();
  }

  /// Rebinds several buffers at once. The buffers may change places with each other. Separate calls would
  /// apply one after another.
  Status rebind(const std::vector<BufferMove>& moves) {
    return state_ ? state_->rebind(moves.data(), moves.size()) : closed();
  }

  // In any state

  /// Names all the buffers that a kernel, a trace or a host callback uses where `rebind` cannot see them:
  /// through an address that only memory holds, or through a typed integer argument. The declarations move
  /// with their buffers, so declare again only when you give the command different buffers.
  Status declare_buffers(Command command, const std::vector<BufferUse>& buffers) {
    return state_ ? state_->declare(command, buffers) : closed();
  }

  /// Sets the priority of all kernels that have no priority of their own. On a finalized buffer this call is
  /// a whole update.
  Status set_priority(Priority priority) {
    return state_ ? hold()->set_priority(std::nullopt, priority) : closed();
  }

  /// Sets the priority of the kernels of one command.
  Status set_priority(Command command, Priority priority) {
    return state_ ? hold()->set_priority(command, priority) : closed();
  }

  /// Returns the level in effect, after clamping. The result is empty if no priority was set, or if the
  /// runtime ignored the priority.
  [[nodiscard]] std::optional<Priority> priority() const noexcept {
    return state_ ? level(state_->program.priority) : std::nullopt;
  }

  /// Returns the level in effect for one command: the command's own level, or else the buffer's.
  [[nodiscard]] std::optional<Priority> priority(Command command) const noexcept {
    const auto* entry = state_ ? state_->program.find(command) : nullptr;
    if (!entry) return std::nullopt;
    const auto own = level(state_->program.steps[entry->last].operation.priority);
    return own ? own : priority();
  }

  /// Gives the command a label for errors and DOT output. A label is any text of at most 256 bytes.
  Status set_label(Command command, std::string_view label) {
    return state_ ? state_->program.set_label(command, label) : closed();
  }

  /// Keeps an object alive as Graph::attach does. A buffer in which this buffer is later nested keeps the
  /// object too.
  template <class Pointer>
  Status attach(Pointer&& pointer) {
    detail::require_resource<Pointer>();
    if (!state_) return closed();
    state_->attach(detail::Attachment::of(std::forward<Pointer>(pointer)));
    return {};
  }

  /// Returns the mode with which the buffer was created.
  [[nodiscard]] CommandBufferMode mode() const noexcept {
    return state_ ? state_->options.mode : CommandBufferMode::primary;
  }

  /// Returns the state, which determines the calls that the buffer accepts now.
  [[nodiscard]] CommandBufferState state() const noexcept {
    return state_ ? state_->state : CommandBufferState::create;
  }

  /// Returns the number of the buffer's own commands, without the commands nested in them.
  [[nodiscard]] std::size_t size() const noexcept { return state_ ? state_->program.commands.size() : 0; }

  /// Returns whether the host decides a Case or a While of the finalized buffer, so that `submit` blocks. The
  /// host decides where the runtime has no nodes for these commands, or where a body holds a callback, an
  /// event, a timer, an eager step or anything else that CUDA refuses there, or where CUDA's driver cannot
  /// compile PTX.
  [[nodiscard]] bool is_host_driven() const noexcept {
    return state_ && state_->graph() && state_->graph()->host_decides();
  }

  /// Checks the buffer's traces as Graph::check_replay checks a graph.
  Status check_replay() const {
    if (!state_) return closed();
    for (const auto& step : state_->program.steps) {
      const auto* recorded = step.operation.recorded();
      if (recorded && !recorded->hazard.ok())
        return state_->program.name_command_in(step.command, recorded->hazard);
    }
    return {};
  }

  /// Returns the queue that keeps what the buffer's launches need.
  [[nodiscard]] ReleaseQueue<Runtime> release_queue() const noexcept {
    return detail::public_queue<Runtime>(state_ ? state_->context->queue : nullptr);
  }

  /// Returns the buffer's commands in the order of insertion.
  [[nodiscard]] std::vector<Command> commands() const {
    std::vector<Command> all;
    all.reserve(size());
    for (detail::Index i = 0; i < size(); ++i) all.push_back(state_->program.handle(i));
    return all;
  }

  /// Describes a command. Fails with `foreign_command` for a command of another buffer.
  Result<CommandInfo> describe(Command command) const {
    if (!state_) return closed();
    STREAMGUARD_TRY(state_->program.require_own(command));
    return state_->program.describe(static_cast<detail::Index>(command.index()));
  }

  /// Returns the commands and their dependencies as given, for Graphviz.
  [[nodiscard]] std::string to_dot() const { return state_ ? state_->program.to_dot() : detail::to_dot({}); }

  /// Returns the nodes and edges as they really run. The graph is empty until a primary buffer is finalized.
  [[nodiscard]] std::string plan_to_dot() const {
    return state_ && state_->graph() ? state_->graph()->to_dot() : detail::to_dot({});
  }

 private:
  using Ref = detail::StreamRef<Runtime>;
  using Base::closed;
  using Base::hold;
  using Base::state_;

  explicit CommandBuffer(std::shared_ptr<State> state) noexcept : Base("CommandBuffer", std::move(state)) {}

  Status on_other_device(const char* object, DeviceId other) const noexcept {
    return detail::error(Errc::wrong_device, "the %s is on device %d, but the buffer is on device %d", object,
                         other.value(), this->device().value());
  }

  static std::optional<Priority> level(std::optional<int> value) noexcept {
    return value ? std::optional<Priority>{static_cast<Priority>(*value)} : std::nullopt;
  }

  template <class Callback>
  static auto lend_to(Callback& callback) {
    return [&callback](std::shared_ptr<State> state) {
      CommandBuffer child{std::move(state)};
      return detail::call_with(callback, child);
    };
  }

  Result<detail::KernelState> with_own_arguments(detail::KernelState kernel) const {
    STREAMGUARD_TRY(Op::validate(kernel));
    detail::report_pending_error<Runtime>("a kernel with untyped arguments");
    STREAMGUARD_TRY(
        detail::relaxed_on<Runtime>(this->device(), [&] { return kernel.own_arguments<Runtime>(); }));
    return kernel;
  }

  Result<typename Op::Record> record_of(const Event<Runtime>& event) const noexcept {
    STREAMGUARD_TRY_ASSIGN(const auto use, detail::Access::state(event).give_to_graph(true, this->device()));
    return typename Op::Record{use.handle, use.mark};
  }

  Result<typename Op::Wait> wait_for(const Event<Runtime>& event) const noexcept {
    STREAMGUARD_TRY_ASSIGN(const auto use, detail::Access::state(event).give_to_graph(false, this->device()));
    return typename Op::Wait{use.handle, use.mark};
  }

  Result<detail::Trace<Runtime>> trace_of(const Graph<Runtime>& graph) const {
    const auto& executable = detail::Access::state(graph);
    if (!executable) return detail::closed("Graph");
    if (graph.device() != this->device()) return on_other_device("graph", graph.device());
    return executable->with_version([&](const auto& version) -> Result<detail::Trace<Runtime>> {
      STREAMGUARD_TRY(executable->require_intact());
      return State::trace_of(version.recorded, version.attached, nullptr);
    });
  }

  static Result<typename State::Bodies> states_of(const Branches& buffers) {
    typename State::Bodies states;
    for (const CommandBuffer* buffer : buffers) {
      if (!buffer) return detail::error(Errc::invalid_argument, "branch %zu is null", states.size());
      states.push_back(buffer->state_.get());
    }
    return states;
  }

  template <class Work>
  Result<Command> add(CommandKind kind, const Work& work, Dependencies after) {
    return state_ ? state_->add(kind, work, after) : closed();
  }

  Result<Command> add_timer(const Timer<Runtime>& timer, bool stops, Dependencies after) {
    const auto timing = detail::Access::state(timer);
    if (!state_ || !timing) return state_ ? detail::closed("Timer") : closed();
    if (timer.device() != this->device()) return on_other_device("timer", timer.device());
    STREAMGUARD_TRY(timing->require_turn(stops));
    detail::make_room(state_->program.attached);
    auto command = add(CommandKind::event_record, typename Op::Record{timing->events[stops].get()}, after);
    if (!command) return command;
    state_->program.attached.push_back(timing);
    timing->took_turn(stops, true);
    return command;
  }

  Result<Command> add_control(CommandKind kind, detail::Control control, const Branches& bodies,
                              Dependencies after) {
    const auto states = states_of(bodies);
    if (!states) return states.error();
    return state_ ? state_->add_control(kind, std::move(control), *states, after) : closed();
  }

  template <class Body>
  Result<Command> add_traced(const GraphKey* key, std::optional<Ref> stream, Body& body, Dependencies after,
                             const RecordOptions& options) {
    const auto state = hold();
    if (!state) return closed();
    STREAMGUARD_TRY(state->admit(1, after).error());
    const auto trace = state->trace(key, stream, detail::BodyRef<Runtime>{body}, options);
    return trace ? state->add(CommandKind::trace, *trace, after) : trace.error();
  }

  template <class Work>
  Status update(Command command, CommandKind kind, const Work& work) {
    if (state_ && state_->is_unchanged(command, work)) return {};
    return restate(command, kind, [&] { return Result<Work>{work}; });
  }

  template <class Make>
  Status restate(Command command, CommandKind kind, const Make& make) {
    return state_ ? state_->restate(command, kind, make) : closed();
  }

  Status update_control(Command command, CommandKind kind, detail::Control control, const Branches& bodies) {
    const auto list = [&] { return states_of(bodies); };
    return state_ ? hold()->update_control(command, kind, std::move(control), list) : closed();
  }

  template <class Body>
  Status retrace(Command command, const GraphKey* key, std::optional<Ref> stream, Body& body,
                 const RecordOptions& options) {
    const auto state = hold();
    if (!state) return closed();
    return state->restate_trace(
        command, key, [&] { return state->trace(key, stream, detail::BodyRef<Runtime>{body}, options); });
  }
};

STREAMGUARD_END_NAMESPACE
