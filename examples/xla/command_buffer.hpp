// The operations of XLA's stream_executor::CommandBuffer, over streamguard and with no vendor call.
//
// The class follows openxla/xla at 183fa00cb5d8 (August 2026). It lacks what newer revisions add: copies to
// and from the host with their updates, CreateHost, and a stream for the callback of Trace. Its launches have
// no cluster dimensions and no priority.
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

  Created CreateEmptyCmd(const Commands& after) { return keep(buffer_.add_empty(handles(after))); }

  Created CreateLaunch(const Launch& launch, const Commands& after) {
    return keep(buffer_.add_kernel(launch.kernel<Runtime>(), handles(after)));
  }
  Status UpdateLaunch(const Command* command, const Launch& launch) {
    return buffer_.update_kernel(handle(command), launch.kernel<Runtime>());
  }

  Created CreateMemcpyD2D(void* to, const void* from, std::size_t bytes, const Commands& after) {
    return keep(buffer_.add_copy(to, from, bytes, handles(after)));
  }
  Status UpdateMemcpyD2D(const Command* command, void* to, const void* from, std::size_t bytes) {
    return buffer_.update_copy(handle(command), to, from, bytes);
  }

  template <class BitPattern>
  Created CreateMemset(void* to, BitPattern pattern, std::size_t count, const Commands& after) {
    return keep(buffer_.add_memset(to, pattern, count, handles(after)));
  }
  template <class BitPattern>
  Status UpdateMemset(const Command* command, void* to, BitPattern pattern, std::size_t count) {
    return buffer_.update_memset(handle(command), to, pattern, count);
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

  /// Records what `function` queues on XLA's own stream, which may be nothing.
  Status Trace(Stream<Runtime>* stream, const std::function<Status()>& function) {
    const auto body = [&](streamguard::BorrowedStream<Runtime>) { return function(); };
    const streamguard::RecordOptions options{streamguard::CaptureMode::this_thread, true};
    STREAMGUARD_TRY(buffer_.add_trace_on(stream->borrow(), std::nullopt, body, {}, options));
    return {};
  }

  Status SetPriority(streamguard::Priority priority) { return buffer_.set_priority(priority); }
  Status Finalize() { return buffer_.finalize(); }
  Status Update() { return buffer_.begin_update(); }
  Status Submit(Stream<Runtime>* stream) { return buffer_.submit(stream->borrow()); }

  [[nodiscard]] Mode mode() const { return buffer_.mode(); }
  [[nodiscard]] State state() const { return buffer_.state(); }
  [[nodiscard]] std::string ToString() const { return buffer_.to_dot(); }

  /// One object of each type, which lives until the buffer's last launch is done.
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
