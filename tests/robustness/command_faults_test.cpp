// The fault sweep over the command buffer.
#include "robustness/sweep.hpp"
#include "support/crowd.hpp"

namespace robustness {
namespace {

/// A whole update. After a failed change, `finalize` itself has to refuse.
Status finishing(sg::CommandBuffer& buffer, const std::function<Status()>& change) {
  must(buffer.begin_update());
  Status status = catching(change);
  const Status finished = catching([&] { return buffer.finalize(); });
  expect(status.ok() || !finished.ok(), "a failed change fails the update");
  keep(status, finished);
  return status;
}

sg::CommandBuffer nested_adding(const Trial& t, int* to, int by) {
  auto nested = must(sg::CommandBuffer::create(t.device, {sg::CommandBufferMode::nested}));
  must(nested.add_kernel(adding(to, by)));
  return nested;
}

/// A While that runs once, around a Case around a repeat that adds 1 to the counter. It uses the ints up
/// to 3.
class Loops {
 public:
  std::optional<sg::CommandBuffer> buffer;

  Loops(Trial& trial, const char* capabilities) : t_{trial} {
    sg::CommandBufferOptions options;
    options.capabilities = must(must(sg::graph_capabilities()).with(capabilities));
    buffer = must(sg::CommandBuffer::create(t_.device, options));
    must(repeat_.add_repeat(1, nested_adding(t_, t_.memory, 1)));
    must(body_.add_case(&t_.memory[2], {&repeat_}));
  }

  Status build() {
    if (buffer->size() == 0) STREAMGUARD_TRY(buffer->add_memset(&t_.memory[1], 2U, 1).error());
    const auto* const predicate = reinterpret_cast<const bool*>(&t_.memory[1]);
    if (buffer->size() == 1)
      STREAMGUARD_TRY(buffer->add_while(predicate, condition_, body_, buffer->commands()).error());
    return buffer->finalize();
  }

 private:
  Trial& t_;
  sg::CommandBuffer condition_ = nested_adding(t_, &t_.memory[1], -1);
  sg::CommandBuffer repeat_ = nested_adding(t_, &t_.memory[3], 0);
  sg::CommandBuffer body_ = nested_adding(t_, &t_.memory[3], 0);
};

template <bool ByHost>
void sweep_loops() {
  static constexpr const char* way = ByHost ? "-conditionals" : "";
  sweep("add_while and finalize", [](Trial& t) {
    Loops loops{t, way};
    if (!t.attempt([&] { return loops.build(); }, Excuse::rebuild).ok()) must(loops.build());
    must(loops.buffer->submit(t.stream));
    expect(t.take_count() == 1, "the loop ran once");
  });
  sweep("submit of a While", [](Trial& t) {
    Loops loops{t, way};
    must(loops.build());
    t.attempt_addition([&] { return loops.buffer->submit(t.stream); });
  });
  sweep("rebind of a While", [](Trial& t) {
    Loops loops{t, way};
    auto& buffer = *loops.buffer;
    must(loops.build());
    const auto move = [&] {
      return finishing(buffer, [&] { return buffer.rebind(&t.memory[4], t.memory, 16); });
    };
    const bool moved = t.attempt(move, Excuse::rebuild).ok();
    must(finishing(buffer, [] { return Status{}; }));
    must(buffer.submit(t.stream));
    expect(t.take_count() == (moved ? 0 : 1) && t.memory[4] == (moved ? 1 : 0), "all has moved, or nothing");
    must(move());
    must(buffer.submit(t.stream));
    expect(t.take_count() == 0 && t.memory[4] == (moved ? 2 : 1), "the next rebind works");
  });
  sweep_teardown("a CommandBuffer with a While", [](Trial& t) {
    Loops loops{t, way};
    must(loops.build());
    must(loops.buffer->submit(t.stream));
    t.attempt_teardown(loops.buffer);
    expect(*t.memory == 1, "the last holder waited");
  });
}

/// A buffer whose commands all depend on one number, so that a mix of two versions shows.
class Commands {
 public:
  std::optional<sg::CommandBuffer> buffer;

  explicit Commands(Trial& trial) : buffer{must(sg::CommandBuffer::create(trial.device))}, t_{trial} {
    fill_ = must(buffer->add_memset(&t_.memory[4], std::uint32_t{1}, 2));
    copy_ = must(buffer->add_copy(&t_.memory[6], &t_.memory[4], sizeof(int), {fill_}));
    kernel_ = must(buffer->add_kernel(adding(t_.memory, 1), {copy_}));
    nested_ = must(buffer->add_nested(child(1), {kernel_}));
  }

  /// Goes from version 1 to version 2.
  Status update() {
    return finishing(*buffer, [&] {
      must(buffer->update_memset(fill_, &t_.memory[4], std::uint32_t{2}, 2));
      must(buffer->update_copy(copy_, &t_.memory[7], &t_.memory[4], sizeof(int)));
      must(buffer->update_kernel(kernel_, adding(t_.memory, 2)));
      return buffer->update_nested(nested_, second_child_);
    });
  }

  /// The version that a submission runs, or 0 if the buffer says that it cannot run.
  int run() {
    std::fill_n(t_.memory, 8, 0);
    const Status status = buffer->submit(t_.stream);
    if (status.code() == Errc::invalid_state) return 0;
    must(status);
    const int version = t_.take_count();
    expect(version == 1 || version == 2, "the kernel ran once");
    expect(t_.memory[1] == version && t_.memory[5 + version] == version, "all commands are of one version");
    return version;
  }

 private:
  [[nodiscard]] sg::CommandBuffer child(int version) const {
    auto nested = nested_adding(t_, &t_.memory[1], version);
    must(nested.attach(t_.resource()));
    return nested;
  }

  Trial& t_;
  sg::Command fill_, copy_, kernel_, nested_;
  sg::CommandBuffer second_child_ = child(2);
};

void attempt_buffer_update(Trial& t) {
  Commands commands{t};
  must(commands.buffer->finalize());
  expect(commands.run() == 1, "the buffer runs");
  const Status status = t.attempt([&] { return commands.update(); }, Excuse::rebuild);
  expect((commands.run() == 2) == status.ok(), "the new version runs exactly if the update succeeded");
  must(commands.update());
  expect(commands.run() == 2, "the next update works");
}

void count_call(void* counter) { __atomic_fetch_add(static_cast<int*>(counter), 1, __ATOMIC_RELAXED); }

}  // namespace

GPU_TEST("Building a command buffer survives each failing call", "[faults]") {
  sweep("CommandBuffer::create",
        [](Trial& t) { t.attempt_and_repeat([&] { return sg::CommandBuffer::create(t.device).error(); }); });
  sweep("finalize", [](Trial& t) {
    Commands commands{t};
    if (!t.attempt([&] { return commands.buffer->finalize(); }).ok()) must(commands.buffer->finalize());
    expect(commands.run() == 1, "the buffer runs");
  });
  sweep("finalize of an empty buffer", [](Trial& t) {
    auto buffer = must(sg::CommandBuffer::create(t.device));
    if (!t.attempt([&] { return buffer.finalize(); }).ok()) must(buffer.finalize());
    expect(buffer.size() == 1, "it has one empty command");
    must(buffer.submit(t.stream));
  });
  sweep("add_trace and finalize", [](Trial& t) {
    auto buffer = must(sg::CommandBuffer::create(t.device));
    const auto build = [&] {
      if (buffer.size() == 0) STREAMGUARD_TRY(buffer.add_trace(t.branching_adder()).error());
      return buffer.finalize();
    };
    if (!t.attempt(build).ok()) must(build());
    must(buffer.submit(t.stream));
    expect(t.take_count() == 1, "the trace was added once");
  });
  sweep("finalize and update with events and a host callback", [](Trial& t) {
    auto before = must(sg::Event::create(t.device));
    const auto after = must(sg::Event::create(t.device));
    const auto later = must(sg::Event::create(t.device));
    must(before.record(t.other));
    auto buffer = must(sg::CommandBuffer::create(t.device));
    const auto wait = must(buffer.add_event_wait(before));
    const auto call = must(buffer.add_host_callback(count_call, &t.memory[1], {wait}));
    const auto kernel = must(buffer.add_kernel(adding(t.memory, 1), {call}));
    const auto record = must(buffer.add_event_record(after, {kernel}));
    const auto update = [&] {
      if (buffer.state() == sg::CommandBufferState::create) STREAMGUARD_TRY(buffer.finalize());
      return finishing(buffer, [&] {
        must(buffer.update_event_wait(wait, before));
        must(buffer.update_host_callback(call, count_call, &t.memory[2]));
        return buffer.update_event_record(record, later);
      });
    };
    static_cast<void>(t.attempt(update, Excuse::rebuild));
    must(update());
    must(buffer.submit(t.stream));
    expect(t.take_count() == 1 && t.memory[1] == 0, "the old callback is gone");
    expect(__atomic_load_n(&t.memory[2], __ATOMIC_RELAXED) == 1, "the new callback ran");
  });
}

GPU_TEST("Submitting a command buffer survives each failing call", "[faults]") {
  sweep("submit", [](Trial& t) {
    Commands commands{t};
    must(commands.buffer->finalize());
    t.attempt_addition([&] { return commands.buffer->submit(t.stream); });
  });
  sweep("a second submit with a host callback", [](Trial& t) {
    auto buffer = must(sg::CommandBuffer::create(t.device));
    const auto call = must(buffer.add_host_callback(count_call, &t.memory[1]));
    must(buffer.add_kernel(adding(t.memory, 1), {call}));
    must(buffer.finalize());
    must(buffer.submit(t.stream));
    t.take_count();
    t.attempt_addition([&] { return buffer.submit(t.stream); });
  });
  sweep("submit inside a recording", [](Trial& t) {
    Commands commands{t};
    must(commands.buffer->finalize());
    const auto recorder = must(sg::GraphRecorder::create(t.device, commands.buffer->release_queue()));
    const Body body = [&](sg::Recording& recording) { return commands.buffer->submit(recording.stream()); };
    t.attempt_addition([&] {
      const auto graph = recorder.record(body);
      return graph ? graph->launch(t.stream) : graph.error();
    });
  });
  sweep_teardown("a CommandBuffer", [](Trial& t) {
    Commands commands{t};
    must(commands.buffer->finalize());
    must(commands.buffer->submit(t.stream));
    t.attempt_teardown(commands.buffer);
    expect(*t.memory == 1, "the last holder waited");
  });
}

#if !defined(STREAMGUARD_TEST_CUDA)
/// The buffer is finalized and submitted while many graphs wait behind a stream, which may be its own.
template <bool OnHeldStream>
void run_ahead(Trial& t) {
  const auto held = must(sg::OwnedStream::create(t.device, {{}, streamguard::Priority::high}));
  auto buffer = must(sg::CommandBuffer::create(t.device));
  must(buffer.add_kernel(adding(t.memory, 1), {must(buffer.add_copy(&t.memory[1], &t.memory[2], 4))}));
  const test::Gate gate;
  hold(gate, held);
  test::crowd(buffer.release_queue(), held);
  const View stream = OnHeldStream ? held.borrow() : t.stream;
  const auto run = [&] {
    if (buffer.state() == sg::CommandBufferState::create) STREAMGUARD_TRY(buffer.finalize());
    return buffer.submit(stream);
  };
  const Status status = t.attempt(run);
  gate.open();
  const int count = t.take_count();
  expect(count == 1 || (count == 0 && !status.ok()), "the work ran once, or not at all after an error");
  must(run());
  expect(t.take_count() == 1, "the next call runs the work once");
}

GPU_TEST("Running ahead of the GPU survives each failing call", "[faults]") {
  sweep("running ahead, by the calls of the nodes", run_ahead<true>);
  sweep("running ahead, by a graph that the launch instantiates", run_ahead<false>);
}
#endif

GPU_TEST("Cases and loops survive each failing call", "[faults]") {
  sweep_loops<true>();
  if constexpr (test::is_cuda) sweep_loops<false>();
}

GPU_TEST("Commands from a host's own objects survive each failing call", "[faults]") {
  sweep("add_child, untyped arguments and a declaration, and their update", [](Trial& t) {
    auto buffer = must(sg::CommandBuffer::create(t.device));
    int* to = &t.memory[1];
    const int by = 1;
    const void* const addresses[] = {&to, &by};
    const auto kernel =
        sg::Kernel::from_arguments(reinterpret_cast<const void*>(test::add), {}, addresses, 2);
    const auto build = [&](sg::CommandBuffer& child) {
      const auto added = child.add_kernel(kernel);
      return added ? child.declare_buffers(*added, {{to, 4}}) : added.error();
    };
    const auto change = [&](sg::CommandBuffer& child) {
      return child.update_kernel(child.commands()[0], kernel);
    };
    sg::Command child;
    const auto all = [&] {
      if (buffer.size() == 0) {
        const auto added = buffer.add_child(build);
        if (!added) return added.error();
        child = *added;
      }
      if (buffer.state() == sg::CommandBufferState::create) STREAMGUARD_TRY(buffer.finalize());
      to = t.memory;
      return finishing(buffer, [&] {
        STREAMGUARD_TRY(buffer.rebind(to, &t.memory[1], 4));
        return buffer.update_child(child, change);
      });
    };
    if (!t.attempt(all, Excuse::rebuild).ok()) must(all());
    must(buffer.submit(t.stream));
    expect(t.take_count() == 1 && t.memory[1] == 0, "the kernel ran once, on the moved buffer");
  });
  sweep("add_trace_on, add_graph and a timer", [](Trial& t) {
    auto buffer = must(sg::CommandBuffer::create(t.device));
    const auto timer = must(sg::Timer::create(t.device));
    const Body body = t.adder();
    const auto graph = must(must(sg::GraphRecorder::create(t.device)).record(t.branching_adder(2)));
    const auto build = [&] {
      if (buffer.size() == 0) STREAMGUARD_TRY(buffer.add_timer_start(timer).error());
      if (buffer.size() == 1)
        STREAMGUARD_TRY(buffer.add_trace_on(t.other, {}, body, buffer.commands()).error());
      if (buffer.size() == 2) STREAMGUARD_TRY(buffer.add_graph(graph, buffer.commands()).error());
      if (buffer.size() == 3) STREAMGUARD_TRY(buffer.add_timer_stop(timer, buffer.commands()).error());
      return Status{};
    };
    if (!t.attempt(build).ok()) must(build());
    must(buffer.finalize());
    must(buffer.submit(t.stream));
    must(timer.elapsed());
    expect(t.take_count() == 3, "each was added once");
  });
}

GPU_TEST("A command buffer's update is whole or absent after each failing call", "[faults]") {
  sweep("an update", attempt_buffer_update);
  sweep("an update that the runtime refuses halfway", [](Trial& t) {
    const tap::Fault refusal{"GraphExecKernelNodeSetParams", 1, tap::error::invalid_value};
    attempt_buffer_update(t);
  });
  sweep("update_trace", [](Trial& t) {
    auto buffer = must(sg::CommandBuffer::create(t.device));
    const auto trace = must(buffer.add_trace(sg::GraphKey{1}, t.adder(7)));
    must(buffer.finalize());
    const Body body = t.adder();
    const auto update_and_submit = [&] {
      STREAMGUARD_TRY(finishing(buffer, [&] { return buffer.update_trace(trace, sg::GraphKey{2}, body); }));
      return buffer.submit(t.stream);
    };
    t.attempt_addition(update_and_submit, Excuse::rebuild);
  });
  if (!sg::CommandBuffer::supports_priority()) return;  // Then setting one makes no call.
  sweep("set_priority", [](Trial& t) {
    Commands commands{t};
    must(commands.buffer->finalize());
    t.attempt_and_repeat([&] { return commands.buffer->set_priority(sg::Priority::high); });
    expect(commands.run() == 1, "the buffer runs");
  });
}

}  // namespace robustness
