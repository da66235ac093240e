// Commands made from what a host already has: untyped arguments, its stream, a Graph, a callback, a Timer.
#include <memory>
#include <optional>

#include "command_buffer/helpers.hpp"

namespace test::commands {

GPU_TEST("Untyped arguments are copied by add_kernel and update_kernel, for either kind of function") {
  for (const void* function : {reinterpret_cast<const void*>(add), static_cast<const void*>(module_add())}) {
    for (const bool sized : {false, true}) {
      Rig rig;
      const auto with_kernel = [&](int* p, int by, const std::function<void(const sg::Kernel&)>& use) {
        void* const addresses[] = {&p, &by};
        const std::size_t sizes[] = {sizeof(int*), sizeof by};
        use(sized ? sg::Kernel::from_arguments(function, {}, addresses, 2, sizes)
                  : sg::Kernel::from_arguments(function, {}, addresses, 2));
        *static_cast<volatile int*>(&by) = -1;
      };
      std::optional<sg::CommandBuffer> child{nested_buffer()};
      sg::Command own;
      with_kernel(rig.x, 1, [&](const sg::Kernel& kernel) { own = must(rig.buffer.add_kernel(kernel)); });
      with_kernel(rig.y, 2, [&](const sg::Kernel& kernel) { must(child->add_kernel(kernel)); });
      must(rig.buffer.add_nested(*child));
      child.reset();
      rig.run();
      must(rig.buffer.begin_update());
      with_kernel(rig.z, 3, [&](const sg::Kernel& kernel) { must(rig.buffer.update_kernel(own, kernel)); });
      rig.run();
      RawCapture capture{rig.stream.get()};
      rig.submit();
      capture.replay();
      CHECK(rig.xyz() == Ints{1, 6, 6});
    }
  }
}

GPU_TEST("Looking up an untyped function does not swallow a failed launch") {
  Rig rig;
  const int by = 1;
  const void* const addresses[] = {&rig.x, &by};
  const auto kernel = sg::Kernel::from_arguments(module_add(), {}, addresses, 2);
  static_cast<void>(launch(rig.stream.get(), {1, 4096}, add, rig.x, 1));
  must(rig.buffer.add_kernel(kernel));
  CHECK(take_reports().size() == 1);
  CHECK(rig.run() == 1);
}

GPU_TEST("A trace on the caller's stream takes what a handle bound to it queues, and not what came before") {
  Rig rig;
  const auto own = must(sg::OwnedStream::create(gpu0));
  int by = 1;
  int calls = 0;
  const Body bound = [&](sg::Recording& recording) {
    calls += recording.stream() == own.borrow() ? 1 : 100;
    return adding(rig.x, by).launch(own.borrow());
  };
  must(adding(rig.y, 1).launch(own.borrow()));
  const auto trace = must(rig.buffer.add_trace_on(own.borrow(), sg::GraphKey{1}, bound));
  must(own.sync());
  CHECK(rig.run() == 1);
  for (const int key : {10, 1}) {
    must(rig.buffer.begin_update());
    must(rig.buffer.update_trace_on(trace, own.borrow(), sg::GraphKey{by = key}, bound));
    rig.run();
  }
  CHECK((rig.xyz() == Ints{12, 1, 0} && calls == 2));

  auto other = nested_buffer();
  RawCapture capture{own.get()};
  CHECK(code(other.add_trace_on(own.borrow(), {}, bound)) == Errc::stream_capturing);
  must(adding(rig.z, 1).launch(own.borrow()));
  capture.replay();
  CHECK((*rig.z == 1 && other.size() == 0));
}

GPU_TEST("A Graph becomes a command as it is then, with its attachments") {
  Rig rig;
  const auto recorder = must(sg::GraphRecorder::create(gpu0));
  const auto attached = std::make_shared<int>();
  auto graph = must(recorder.record(launching({adding(rig.x, 1), multiplying(rig.x, 2)})));
  must(graph.attach(attached));
  const auto command = must(rig.buffer.add_graph(graph, {must(rig.buffer.add_kernel(setting(rig.x, 1)))}));
  must(rig.buffer.add_kernel(multiplying(rig.x, 10), {command}));
  must(graph.close());
  CHECK(code(rig.buffer.add_graph(graph)) == Errc::invalid_state);
  CHECK((rig.run() == 40 && attached.use_count() > 1));
  must(rig.buffer.begin_update());
  must(rig.buffer.update_graph(command, must(recorder.record(launching({adding(rig.x, 6)})))));
  CHECK(rig.run() == 70);
  must(rig.buffer.close());
  CHECK(attached.use_count() == 1);
}

GPU_TEST("A stream, a Graph or a Timer of another device is refused") {
  NEED_GPUS(2);
  Rig rig;
  const auto stream = must(sg::OwnedStream::create(gpu1));
  const Body body = launching({{noop, {}}});
  CHECK(code(rig.buffer.add_trace_on(stream.borrow(), {}, body)) == Errc::wrong_device);
  CHECK(code(rig.buffer.add_graph(must(must(sg::GraphRecorder::create(gpu1)).record(body)))) ==
        Errc::wrong_device);
  CHECK(code(rig.buffer.add_timer_start(must(sg::Timer::create(gpu1)))) == Errc::wrong_device);
}

GPU_TEST("A child is built and updated through callbacks, and follows its parent's rebinds and cancels") {
  using Callback = std::function<sg::Status(sg::CommandBuffer&)>;
  Rig rig;
  auto& buffer = rig.buffer;
  sg::Command first;
  sg::Command inner;
  sg::Command second;
  const Callback failing = [](sg::CommandBuffer&) { return sg::Status{Errc::not_found, "no slice"}; };
  const Callback build_inner = [&](sg::CommandBuffer& grandchild) {
    second = must(grandchild.add_kernel(multiplying(rig.x, 2)));
    return sg::Status{};
  };
  const Callback build = [&](sg::CommandBuffer& child) {
    first = must(child.add_kernel(adding(rig.x, 1)));
    inner = must(child.add_child(build_inner, {first}));
    return sg::Status{};
  };
  const auto multiply = [&](int* p, int by) -> Callback {
    return [&, p, by](sg::CommandBuffer& child) {
      return child.update_child(inner, Callback{[&](sg::CommandBuffer& grandchild) {
                                  return grandchild.update_kernel(second, multiplying(p, by));
                                }});
    };
  };
  CHECK((code(buffer.add_child(failing)) == Errc::not_found && buffer.size() == 0));
  const auto cloned = must(buffer.add_nested(nested_buffer()));
  const auto moved = must(buffer.add_child(build));
  CHECK(rig.run() == 2);

  const tap::Log log;
  must(buffer.begin_update());
  must(buffer.update_child(moved, multiply(rig.x, 3)));
  CHECK(rig.run() == 9);
  CHECK(log.count("GraphExecKernelNodeSetParams") == (must(sg::graph_capabilities()).kernel_updates ? 1 : 0));

  must(buffer.begin_update());
  must(buffer.update_child(moved, multiply(rig.x, 100)));
  CHECK(naming(buffer.update_child(cloned, failing), "add_child") == Errc::incompatible);
  CHECK(code(buffer.update_child(moved, failing)) == Errc::not_found);
  CHECK_FALSE(buffer.finalize().ok());
  must(buffer.begin_update());
  must(buffer.rebind(rig.y, rig.x, sizeof(int)));
  must(buffer.update_child(moved, Callback{[&](sg::CommandBuffer& child) {
                             return child.update_kernel(first, adding(rig.y, 5));
                           }}));
  rig.run();
  CHECK(rig.xyz() == Ints{9, 15, 0});
}

GPU_TEST("A timer in a buffer waits for the commands that it spans, in each launch") {
  Rig rig;
  auto timer = must(sg::Timer::create(gpu0));
  auto timed = nested_buffer();
  CHECK(code(timed.add_timer_stop(timer)) == Errc::invalid_state);
  const auto work = must(timed.add_kernel(adding(rig.x, 1), {must(timed.add_timer_start(timer))}));
  must(timed.add_timer_stop(timer, {work}));
  must(rig.buffer.add_nested(timed));
  must(timed.close());
  must(rig.buffer.finalize());
  CHECK(code(timer.elapsed()) == Errc::invalid_state);
  for (const int launches : {1, 2}) {
    const Gate gate;
    gate.hold(rig.stream.get());
    rig.submit();
    CHECK(code(timer.elapsed_for(std::chrono::milliseconds{1})) == Errc::timed_out);
    gate.open();
    CHECK((must(timer.elapsed()).count() > 0 && *rig.x == launches));
  }
  must(timer.close());
  CHECK(rig.run() == 3);
}

}  // namespace test::commands
