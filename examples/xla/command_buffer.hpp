// The operations of XLA's stream_executor::CommandBuffer, over streamguard and with no vendor call.
//
// The class follows openxla/xla at 183fa00cb5d8 (22 August 2026). It also has what the XLA of jaxlib 0.11.2
// adds: CreateHost, and the copies to and from the host with their updates. Those five signatures come from a
// backend for that release, dfm/metal-pjrt-plugin, and were not compared with XLA's own header.
//
// This has not been built inside XLA. It keeps XLA's names, but takes plain pointers for DeviceAddress and
// returns streamguard's Status and Result for absl's. `Runtime` is streamguard::Hip or streamguard::Cuda.
// Include <streamguard/hip.hpp> or <streamguard/cuda.hpp> first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "stream.hpp"

namespace xla_backend {

template <class Runtime>
class CommandBuffer {
  using Buffer = streamguard::CommandBuffer<Runtime>;
  using Bodies = std::vector<std::unique_ptr<CommandBuffer>>;

 public:
  using Mode = streamguard::CommandBufferMode;
  using State = streamguard::CommandBufferState;
  using Priority = streamguard::Priority;

  /// XLA names a command by its address. One that was recorded through callbacks owns their buffers.
  struct Command {
    streamguard::Command handle;
    Bodies bodies;
  };
  using Commands = std::vector<const Command*>;
  using Created = Result<const Command*>;

  /// Records commands behind the given ones, and returns those that later work has to follow.
  using CreateCommands = std::function<Result<Commands>(CommandBuffer*, const Commands&)>;
  using UpdateCommands = std::function<Status(CommandBuffer*)>;

  /// The buffers of one executor share a queue, so that destroying one does not wait.
  static Result<std::unique_ptr<CommandBuffer>> Create(const streamguard::ReleaseQueue<Runtime>& queue,
                                                       const streamguard::CommandBufferOptions& options) {
    STREAMGUARD_TRY_ASSIGN(auto buffer, Buffer::create(queue.device(), options, queue));
    return std::unique_ptr<CommandBuffer>{new CommandBuffer{std::move(buffer)}};
  }

  /// An empty command has no use for a priority, in XLA's own class either.
  Created CreateEmptyCmd(const Commands& after, Priority /*priority*/ = Priority::normal) {
    return keep(buffer_.add_empty(handles(after)));
  }

  /// With the normal priority, the launch takes the buffer's.
  Created CreateLaunch(const Launch& launch, const Commands& after, Priority priority = Priority::normal) {
    STREAMGUARD_TRY(require_no_clusters(launch.cluster));
    STREAMGUARD_TRY_ASSIGN(const auto added, buffer_.add_kernel(launch.kernel<Runtime>(), handles(after)));
    if (priority != Priority::normal) STREAMGUARD_TRY(buffer_.set_priority(added, priority));
    return keep(added);
  }
  Status UpdateLaunch(const Command* command, const Launch& launch) {
    STREAMGUARD_TRY(cancel_on_error([&] { return require_no_clusters(launch.cluster); }));
    return buffer_.update_kernel(handle(command), launch.kernel<Runtime>());
  }

  /// The address of a `__global__` function stands for XLA's TypedKernel.
  template <class... Parameters, class... Arguments>
  Created CreateLaunch(void (*function)(Parameters...), Dim3 threads, Dim3 blocks,
                       const std::optional<Dim3>& cluster, const Commands& after, Arguments... arguments) {
    STREAMGUARD_TRY(require_no_clusters(cluster));
    return keep(buffer_.add_kernel({function, {blocks, threads}, arguments...}, handles(after)));
  }
  template <class... Parameters, class... Arguments>
  Status UpdateLaunch(const Command* command, void (*function)(Parameters...), Dim3 threads, Dim3 blocks,
                      const std::optional<Dim3>& cluster, Arguments... arguments) {
    STREAMGUARD_TRY(cancel_on_error([&] { return require_no_clusters(cluster); }));
    return buffer_.update_kernel(handle(command), {function, {blocks, threads}, arguments...});
  }

  Created CreateMemcpyD2D(void* to, const void* from, std::size_t bytes, const Commands& after) {
    return keep(buffer_.add_copy(to, from, bytes, handles(after)));
  }
  Status UpdateMemcpyD2D(const Command* command, void* to, const void* from, std::size_t bytes) {
    return buffer_.update_copy(handle(command), to, from, bytes);
  }

  /// Every launch uses the host's memory anew. Unless that memory is pinned, Submit may block.
  Created CreateMemcpyD2H(void* to, const void* from, std::size_t bytes, const Commands& after) {
    return CreateMemcpyD2D(to, from, bytes, after);
  }
  Status UpdateMemcpyD2H(const Command* command, void* to, const void* from, std::size_t bytes) {
    return UpdateMemcpyD2D(command, to, from, bytes);
  }
  Created CreateMemcpyH2D(void* to, const void* from, std::size_t bytes, const Commands& after) {
    return CreateMemcpyD2D(to, from, bytes, after);
  }
  Status UpdateMemcpyH2D(const Command* command, void* to, const void* from, std::size_t bytes) {
    return UpdateMemcpyD2D(command, to, from, bytes);
  }

  /// Calls `callback()` in each launch, on a thread of the runtime. The callback must not throw or call the
  /// runtime. It may be move-only, and lives until the last launch of any buffer that holds this command.
  template <class Callback>
  Created CreateHost(Callback callback, const Commands& after) {
    auto kept = std::make_unique<Callback>(std::move(callback));
    void* const data = kept.get();
    STREAMGUARD_TRY(buffer_.attach(std::move(kept)));
    const auto call = [](void* stored) { (*static_cast<Callback*>(stored))(); };
    return keep(buffer_.add_host_callback(call, data, handles(after)));
  }

  template <class BitPattern>
  Created CreateMemset(void* to, BitPattern pattern, std::size_t count, const Commands& after) {
    return keep(buffer_.add_memset(to, pattern, count, handles(after)));
  }
  template <class BitPattern>
  Status UpdateMemset(const Command* command, void* to, BitPattern pattern, std::size_t count) {
    return buffer_.update_memset(handle(command), to, pattern, count);
  }

  /// These two are refused, as in XLA's ROCm class, since a DNN graph wants to fill a raw graph itself.
  template <class DnnGraph>
  Created CreateDnnGraphCommand(DnnGraph& /*graph*/, Stream<Runtime>& /*stream*/,
                                const std::vector<void*>& /*operands*/, const Commands& /*after*/) {
    return Status{streamguard::Errc::unsupported, "CreateDnnGraphCommand: trace the graph's Execute instead"};
  }
  template <class DnnGraph>
  Status UpdateDnnGraphCommand(const Command* /*command*/, DnnGraph& /*graph*/, Stream<Runtime>& /*stream*/,
                               const std::vector<void*>& /*operands*/) {
    static_cast<void>(buffer_.cancel_update());
    return {streamguard::Errc::unsupported, "UpdateDnnGraphCommand: trace the graph's Execute instead"};
  }

  /// A cloned child.
  Created CreateChildCommand(const CommandBuffer& nested, const Commands& after) {
    return keep(buffer_.add_nested(nested.buffer_, handles(after)));
  }
  Status UpdateChildCommand(const Command* command, const CommandBuffer& nested) {
    return buffer_.update_nested(handle(command), nested.buffer_);
  }

  /// A moved child, whose commands are updated one by one.
  Created CreateChildCommand(const UpdateCommands& record, const Commands& after) {
    const CreateCommands create = [&](CommandBuffer* child, const Commands&) -> Result<Commands> {
      STREAMGUARD_TRY(record(child));
      return Commands{};
    };
    return create_holder({create},
                         [&](const auto& bodies) { return buffer_.add_nested(*bodies[0], handles(after)); });
  }
  Status UpdateChildCommand(const Command* command, const UpdateCommands& update) {
    return update_holder(command, {update}, [&](const auto& bodies) {
      return buffer_.update_nested(command->handle, *bodies[0]);
    });
  }

  /// `Index` is std::int32_t or bool.
  template <class Index>
  Created CreateCase(const Index* index, const std::vector<CreateCommands>& branches, const Commands& after) {
    return create_holder(branches,
                         [&](const auto& bodies) { return buffer_.add_case(index, bodies, handles(after)); });
  }
  template <class Index>
  Status UpdateCase(const Command* command, const Index* index, const std::vector<UpdateCommands>& branches) {
    return update_holder(command, branches, [&](const auto& bodies) {
      return buffer_.update_case(command->handle, index, bodies);
    });
  }

  /// Each callback is called once. XLA's own class records the condition twice.
  Created CreateWhile(const bool* predicate, const CreateCommands& condition, const CreateCommands& body,
                      const Commands& after) {
    return create_holder({condition, body}, [&](const auto& bodies) {
      return buffer_.add_while(predicate, *bodies[0], *bodies[1], handles(after));
    });
  }
  Status UpdateWhile(const Command* command, const bool* predicate, const UpdateCommands& condition,
                     const UpdateCommands& body) {
    return update_holder(command, {condition, body}, [&](const auto& bodies) {
      return buffer_.update_while(command->handle, predicate, *bodies[0], *bodies[1]);
    });
  }

  /// Records what `function` queues, which may be nothing. The stream that it gets is XLA's own, as on ROCm.
  Status Trace(Stream<Runtime>* stream, const std::function<Status(Stream<Runtime>*)>& function) {
    const auto body = [&](streamguard::BorrowedStream<Runtime>) { return function(stream); };
    const streamguard::RecordOptions options{streamguard::CaptureMode::this_thread, true};
    STREAMGUARD_TRY(buffer_.add_trace_on(stream->borrow(), std::nullopt, body, {}, options));
    return {};
  }

  /// A launch that has a priority of its own keeps it.
  Status SetPriority(Priority priority) { return buffer_.set_priority(priority); }
  Status Finalize() { return buffer_.finalize(); }
  Status Update() { return buffer_.begin_update(); }
  Status Submit(Stream<Runtime>* stream) { return buffer_.submit(stream->borrow()); }

  [[nodiscard]] Mode mode() const { return buffer_.mode(); }
  [[nodiscard]] State state() const { return buffer_.state(); }
  [[nodiscard]] std::string ToString() const { return buffer_.to_dot(); }

  /// The library's buffer, for what XLA has no name for, such as `check_replay` and `priority`.
  [[nodiscard]] const Buffer& buffer() const { return buffer_; }

  /// One object of each type, which lives until the buffer's last launch is done. These three take no lock.
  /// Inside XLA the base class supplies them, with one.
  template <class Resource>
  [[nodiscard]] Resource* GetOrNullResource() const {
    for (const auto& [type, resource] : resources_) {
      if (type == &type_id<Resource>) return static_cast<Resource*>(resource);
    }
    return nullptr;
  }
  template <class Resource>
  Resource* GetOrCreateResource(const std::function<std::unique_ptr<Resource>()>& create) {
    if (auto* found = GetOrNullResource<Resource>()) return found;
    std::unique_ptr<Resource> made = create();
    Resource* const resource = made.get();
    if (!buffer_.attach(std::move(made)).ok()) return nullptr;
    resources_.emplace_back(&type_id<Resource>, resource);
    return resource;
  }
  template <class Resource, class... Arguments>
  Resource* GetOrConstructResource(Arguments&&... arguments) {
    return GetOrCreateResource<Resource>(
        [&] { return std::make_unique<Resource>(std::forward<Arguments>(arguments)...); });
  }

 private:
  template <class Resource>
  static inline char type_id = 0;

  explicit CommandBuffer(Buffer buffer) : buffer_(std::move(buffer)) {}

  /// The library refuses the handle of a null command, as it does another buffer's.
  static streamguard::Command handle(const Command* command) {
    return command ? command->handle : streamguard::Command{};
  }
  static std::vector<streamguard::Command> handles(const Commands& commands) {
    std::vector<streamguard::Command> all;
    for (const Command* command : commands) all.push_back(handle(command));
    return all;
  }
  static typename Buffer::Branches buffers(const Bodies& bodies) {
    typename Buffer::Branches all;
    for (const auto& body : bodies) all.push_back(&body->buffer_);
    return all;
  }

  Created keep(const Result<streamguard::Command>& added, Bodies bodies = {}) {
    STREAMGUARD_TRY_ASSIGN(const auto command, added);
    return &commands_.emplace_back(Command{command, std::move(bodies)});
  }

  /// Gives each callback a nested buffer of its own, and passes those to `add`.
  template <class Add>
  Created create_holder(const std::vector<CreateCommands>& callbacks, const Add& add) {
    Bodies bodies;
    for (const CreateCommands& create : callbacks) {
      STREAMGUARD_TRY_ASSIGN(auto body, Create(buffer_.release_queue(), {Mode::nested}));
      STREAMGUARD_TRY(create(body.get(), {}));
      STREAMGUARD_TRY(body->Finalize());
      bodies.push_back(std::move(body));
    }
    const Result<streamguard::Command> added = add(buffers(bodies));
    return keep(added, std::move(bodies));
  }

  /// Reopens each of those buffers for its callback. A failure cancels this buffer's whole update.
  template <class Restate>
  Status update_holder(const Command* command, const std::vector<UpdateCommands>& callbacks,
                       const Restate& restate) {
    return cancel_on_error([&]() -> Status {
      STREAMGUARD_TRY(buffer_.describe(handle(command)));
      if (command->bodies.size() != callbacks.size())
        return {streamguard::Errc::incompatible, "the command has another number of bodies"};
      for (std::size_t i = 0; i < callbacks.size(); ++i)
        STREAMGUARD_TRY(command->bodies[i]->update_with(callbacks[i]));
      return restate(buffers(command->bodies));
    });
  }

  Status update_with(const UpdateCommands& callback) {
    return cancel_on_error([&] {
      STREAMGUARD_TRY(Update());
      STREAMGUARD_TRY(callback(this));
      return Finalize();
    });
  }

  /// Runs the steps, and cancels this buffer's update if they fail.
  template <class Steps>
  Status cancel_on_error(const Steps& steps) {
    Status status = steps();
    if (!status.ok()) static_cast<void>(buffer_.cancel_update());
    return status;
  }

  Buffer buffer_;
  std::deque<Command> commands_;
  std::vector<std::pair<const char*, void*>> resources_;
};

}  // namespace xla_backend
