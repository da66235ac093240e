// A host that replaces and drops graphs faster than the GPU runs them. On CUDA the runtime's own queue is the
// only bound.
#include <cstdlib>

#include "helpers.hpp"
#include "support/crowd.hpp"

#if !defined(STREAMGUARD_TEST_CUDA)
namespace graph_test {
namespace {

/// A stream that is held, and graphs on the baseline that share one queue.
struct Held : Rig {
  Held() { gate.hold(held.get()); }

  [[nodiscard]] sg::CommandBuffer buffer() const {
    sg::CommandBufferOptions options;
    options.capabilities = baseline.capabilities;
    return must(sg::CommandBuffer::create(gpu0, options, queue));
  }

  void finish() const {
    CHECK_FALSE(gate.expired());
    gate.open();
    must(held.sync());
  }

  sg::RecordOptions baseline = [] {
    sg::RecordOptions options;
    options.capabilities = sg::GraphCapabilities{};
    return options;
  }();
  sg::OwnedStream held = must(sg::OwnedStream::create(gpu0, {{}, streamguard::Priority::high}));
  test::Gate gate;
};

/// Calls `step(i)` far ahead of the GPU. Each step has to add `i` to the first cell and then triple it.
void check_running_ahead(const Held& rig, const std::function<void(int)>& step) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  if (hip_before(507) && std::getenv("ROC_SIGNAL_POOL_SIZE") == nullptr) {
    SKIP("this runtime blocks once a stream's signals are all in use; plan_test_roomy gives it more");
  }
  unsigned expected = 0;
  for (int i = 1; i <= 100; ++i) {
    step(i);
    expected = (expected + static_cast<unsigned>(i)) * 3;
  }
  CHECK(tap::live().execs <= 40);
  rig.finish();
  CHECK(static_cast<unsigned>(rig.cells[0]) == expected);
}

Body step_body(int* cell, int by) {
  return doing([=](sg::BorrowedStream stream) {
    add_on(stream, cell, by);
    mul_on(stream, cell, 3);
  });
}

GPU_TEST("A buffer with branches that is updated far ahead of the GPU holds few graphs", "[signals]") {
  const Held rig;
  auto buffer = rig.buffer();
  const auto add = must(buffer.add_kernel({test::add, {}, rig.cell, 0}));
  must(buffer.add_kernel({test::mul, {}, rig.cell, 3}, {add}));
  must(buffer.add_kernel({test::add, {}, rig.cell + 1, 1}));
  must(buffer.finalize());
  check_running_ahead(rig, [&](int i) {
    must(buffer.begin_update());
    must(buffer.update_kernel(add, {test::add, {}, rig.cell, i}));
    must(buffer.finalize());
    must(buffer.submit(rig.held));
  });
  CHECK(rig.cells[1] == 100);
}

GPU_TEST("A trace that is swapped far ahead of the GPU holds few graphs", "[signals]") {
  const Held rig;
  auto buffer = rig.buffer();
  const auto trace = must(buffer.add_trace(step_body(rig.cell, 0)));
  must(buffer.finalize());
  check_running_ahead(rig, [&](int i) {
    must(buffer.begin_update());
    must(buffer.update_trace(trace, step_body(rig.cell, i)));
    must(buffer.finalize());
    must(buffer.submit(rig.held));
  });
}

GPU_TEST("Repeats that are dropped far ahead of the GPU hold few graphs", "[signals]") {
  const Held rig;
  check_running_ahead(rig, [&](int i) {
    auto body = must(sg::CommandBuffer::create(gpu0, {sg::CommandBufferMode::nested}));
    must(body.add_kernel({test::add, {}, rig.cell, 1}));
    auto buffer = rig.buffer();
    const auto add = must(buffer.add_kernel({test::add, {}, rig.cell, i - 2}));
    must(buffer.add_kernel({test::mul, {}, rig.cell, 3}, {must(buffer.add_repeat(2, body, {add}))}));
    must(buffer.finalize());
    must(buffer.submit(rig.held));
  });
}

GPU_TEST("Recordings that are updated or dropped far ahead of the GPU hold few graphs", "[signals]") {
  const Held rig;
  auto graph = must(rig.recorder.record(step_body(rig.cell, 0), rig.baseline));
  check_running_ahead(rig, [&](int i) {
    if (i % 2 == 0) return must(rig.record(step_body(rig.cell, i)).launch(rig.held));
    must(rig.recorder.update(graph, step_body(rig.cell, i), rig.baseline));
    must(graph.launch(rig.held));
  });
}

GPU_TEST("A cache whose dropped graphs pile up runs eagerly, and records again afterwards", "[signals]") {
  const Held rig;
  const auto cache = rig.hasty_cache();
  check_running_ahead(rig, [&](int i) {
    must(cache.run(GraphKey{i}, rig.held, step_body(rig.cell, i)));
    cache.clear();
  });
  CHECK(counted(cache) == "records 32, bypasses 68");
  must(cache.run(GraphKey{0}, rig.held, adding(rig.cell, 1)));
  CHECK(cache.counters().records == 33);
}

GPU_TEST("A version that was never launched does not wait for earlier launches") {
  const Held rig;
  int freed = 0;
  auto graph = must(rig.recorder.record(attaching(freed, adding(rig.cell, 1)), rig.baseline));
  must(graph.launch(rig.held));
  for (int i = 0; i < 10; ++i)
    must(rig.recorder.update(graph, attaching(freed, adding(rig.cell, 2)), rig.baseline));
  CHECK(freed == 9);
  CHECK(tap::live().execs == 2);
  rig.finish();
  CHECK(rig.cells[0] == 1);
}

GPU_TEST("Each kind of command runs without a graph, until the stream has caught up", "[signals]") {
  const Held rig;
  const auto timer = must(sg::Timer::create(gpu0, rig.queue));
  int calls = 0;
  test::crowd(rig.queue, rig.held);
  const tap::Log log;
  auto buffer = must(sg::CommandBuffer::create(gpu0, {}, rig.queue));
  struct {
    int* cell;
    int by;
  } packed{rig.cell + 1, 5};
  auto last = must(buffer.add_timer_start(timer));
  last = must(buffer.add_memset(rig.cell, std::uint32_t{7}, 2, {last}));
  last = must(buffer.add_kernel(sg::Kernel::packed(test::module_add(), {}, &packed, sizeof packed), {last}));
  last = must(buffer.add_copy(rig.cell + 2, rig.cell + 1, sizeof(int), {last}));
  last = must(buffer.add_host_callback([](void* count) { ++*static_cast<int*>(count); }, &calls, {last}));
  must(buffer.add_timer_stop(timer, {last}));
  must(buffer.finalize());
  must(buffer.submit(rig.held));
  CHECK(log.count("GraphInstantiate") == 0);
  rig.finish();
  CHECK(std::vector{rig.cells[0], rig.cells[1], rig.cells[2], calls} == std::vector{7, 12, 12, 1});
  CHECK_OK(timer.elapsed());

  must(buffer.submit(rig.held));
  must(rig.held.sync());
  CHECK(log.count("GraphLaunch") > 0);
  CHECK(calls == 2);
}

GPU_TEST("Graphs that pile up behind one stream change nothing on another") {
  const Held rig;
  test::crowd(rig.queue, rig.held);
  const auto cache = rig.hasty_cache();
  const tap::Log log;
  CHECK(rig.run(rig.record(adding(rig.cell, 1))) == 1);
  CHECK(rig.run(cache, GraphKey{1}, adding(rig.cell, 1)) == 2);
  CHECK(log.count("GraphLaunch") == 2);
  rig.finish();
}

/// A buffer that no calls can replace, on a stream that has no room for it.
struct Waiting : Held {
  Waiting() {
    test::crowd(queue, held);
    must(pageable.add_copy(cell, &source, sizeof source));
    must(pageable.finalize());
  }

  int source = 5;
  sg::CommandBuffer pageable = buffer();
};

GPU_TEST("A launch that needs a graph waits for room until its deadline, and says why") {
  const Waiting rig;
  const Status late = rig.pageable.submit_for(rig.held, std::chrono::seconds{0});
  CHECK((late.code() == Errc::timed_out && mentions(late, "replaced graphs") && mentions(late, "pageable")));
  rig.finish();
  CHECK(rig.cells[0] == 0);
  must(rig.pageable.submit(rig.held));
  must(rig.held.sync());
  CHECK(rig.cells[0] == 5);
}

GPU_TEST("A long wait for room is reported, and goes on", "[load]") {
  const Waiting rig;
  Status submitted;
  std::thread host{[&] { submitted = rig.pageable.submit(rig.held); }};
  std::vector<Status> reports;
  while (reports.empty() && !rig.gate.expired()) reports = test::take_reports();
  rig.finish();
  host.join();
  must(rig.held.sync());
  CHECK((reports.size() == 1 && mentions(reports.front(), "replaced graphs")));
  CHECK((submitted.ok() && rig.cells[0] == 5));
}

GPU_TEST("A cooperative launch or a 2D fill is never replaced by a plain call") {
  if (hip_before(604)) SKIP("this runtime does not capture a cooperative launch");
  const Held rig;
  test::crowd(rig.queue, rig.held);
  for (const bool cooperative : {true, false}) {
    auto buffer = rig.buffer();
    must(buffer.add_trace([&](sg::BorrowedStream on) {
      const auto* const kernel = reinterpret_cast<const void*>(test::noop);
      void* none[] = {nullptr};
      return sg::check(cooperative ? hipLaunchCooperativeKernel(kernel, dim3{1}, dim3{1}, none, 0, on.get())
                                   : hipMemset2DAsync(rig.cell, 16, 1, 4, 2, on.get()));
    }));
    must(buffer.finalize());
    const Status late = buffer.submit_for(rig.held, std::chrono::seconds{0});
    CHECK((late.code() == Errc::timed_out && mentions(late, cooperative ? "cooperative" : "2D")));
  }
  rig.finish();
}

}  // namespace
}  // namespace graph_test
#endif
