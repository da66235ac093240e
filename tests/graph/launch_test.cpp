#include <streamguard/runtime/detail/large_stack.hpp>

#include <atomic>
#include <cstdlib>

#include "helpers.hpp"

namespace graph_test {

GPU_TEST("A graph runs on every kind of stream of its device") {
  const DeviceId device{test::device_count() - 1};
  const Rig rig{device};
  const auto graph = rig.record(diamond(rig.cell));
  int launches = 0;
  for (const auto stream : {rig.stream, rig.other, sg::BorrowedStream::null(device),
                            sg::BorrowedStream::legacy(device), sg::BorrowedStream::per_thread(device)}) {
    must(graph.launch(stream));
    must(stream.sync());
    CHECK(rig.cells[3] == ++launches);
  }
}

GPU_TEST("A graph refuses another device's stream, and names both devices") {
  NEED_GPUS(2);
  const Rig rig{gpu1};
  const auto graph = rig.record(adding(rig.cell, 1));
  const tap::Log log;
  const Status status = graph.launch(sg::BorrowedStream::null(gpu0));
  CHECK(status.code() == Errc::wrong_device);
  CHECK(mentions(status, "is on device 0, but the graph is on device 1"));
  CHECK(log.total() == 0);
}

GPU_TEST("A launch follows the graph's earlier launch on another stream") {
  const Rig rig;
  auto graph = rig.record(adding(rig.cell, 1));
  const test::Gate gate;
  gate.hold(rig.stream.get());
  must(test::launch(rig.stream.get(), test::set, rig.cell, 10));
  must(graph.launch(rig.stream));
  int expected = 12;
  SECTION("as it is") {}
  SECTION("updated in place") {
    CHECK(rig.update(graph, adding(rig.cell, 2)) == same_shape_update());
    expected = 13;
  }
  SECTION("rebuilt") {
    CHECK(rig.update(graph, adding(rig.cell, 2, 2)) == GraphUpdate::rebuilt);
    expected = 15;
  }
  const tap::Log log;
  must(graph.launch(rig.other));
  CHECK_FALSE(must(rig.other.query()));
  CHECK((test::is_cuda || log.count(test::mark_follow, rig.other.get()) == 1));
  gate.open();
  must(rig.other.sync());
  CHECK(rig.cells[0] == expected);
}

GPU_TEST("A gated launch of one graph does not hold up another graph's") {
  NEED_INDEPENDENT_WAITS();
  const Rig rig;
  const auto held = rig.record(adding(rig.cell + 1, 1));
  const auto unheld = rig.record(adding(rig.cell, 1));
  const test::Gate gate;
  gate.hold(rig.other.get());
  must(held.launch(rig.other));
  CHECK(rig.run(unheld) == 1);
  CHECK(rig.cells[1] == 0);
}

GPU_TEST("A gated launch on one of three streams does not hold up the other two") {
  NEED_VIRTUAL_GPUS();
  const Rig rig;
  const auto third = must(sg::OwnedStream::create(gpu0));
  const sg::BorrowedStream streams[] = {rig.stream, rig.other, third.borrow()};
  const auto work_on = [&](sg::BorrowedStream stream) {
    add_on(stream, rig.cell + 1, 1);
    must(stream.sync());
  };
  // They take their hardware queues before any stream of the library does.
  for (const auto stream : streams) work_on(stream);
  const auto graph = rig.record(adding(rig.cell, 1));
  for (const auto gated : streams) {
    const test::Gate gate{std::chrono::seconds{5}};
    gate.hold(gated.get());
    must(graph.launch(gated));
    for (const auto stream : streams) {
      if (stream != gated) work_on(stream);
    }
    CHECK_FALSE(gate.expired());
    gate.open();
    must(gated.sync());
  }
  CHECK(rig.result() == 3);
}

GPU_TEST("Dropping finished graphs does not wait for an unrelated stream") {
  const Rig rig;
  std::vector<sg::Graph> graphs;
  for (int i = 0; i < 8; ++i) {
    rig.run(graphs.emplace_back(rig.record(diamond(rig.cell))));
    rig.run(graphs.emplace_back(rig.record(adding(rig.cell, 1))));
  }
  const auto other = must(sg::OwnedStream::create(gpu0, test::apart_from_graphs()));
  const test::Gate gate{std::chrono::seconds{5}};
  gate.hold(other.get());
  graphs.clear();
  if (test::is_cuda) must(rig.queue.drain());  // There the end of the launches is marked only now.
  CHECK(tap::live().execs == 0);
  CHECK_FALSE(gate.expired());
}

GPU_TEST("Threads that launch one graph, or graphs of one kernel, do not race") {
  const Rig rig;
  const auto shared = rig.record(diamond(rig.cell));
  constexpr int rounds = 100;
  std::atomic<int> failures{0};
  sg::RecordOptions options;  // HIP 5.2 has a launch on the per-thread stream marked on the null stream.
  options.accept.escaped_work = hip_before(507);
  test::in_threads(4, [&](int t) {
    const auto owner = must(sg::OwnedStream::create(gpu0));
    const auto stream = t < 2 ? owner.borrow() : sg::BorrowedStream::per_thread(gpu0);
    const auto mine = must(rig.recorder.record(adding_safely(rig.cell + 4 + t, t + 1, 4), options));
    for (int i = 0; i < rounds; ++i) {
      if (!shared.launch(stream).ok() || !mine.launch(stream).ok()) ++failures;
    }
    if (!stream.sync().ok()) ++failures;
  });
  CHECK(failures == 0);
  CHECK(std::vector<int>(rig.cells.begin(), rig.cells.end()) ==
        std::vector{400, 400, 400, 400, 400, 800, 1200, 1600});
}

GPU_TEST("A thousand launches behind a gate all return", "[signals]") {
  if (test::under_compute_sanitizer()) SKIP("compute-sanitizer blocks once some hundred launches are queued");
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  if (hip_before(507) && std::getenv("ROC_SIGNAL_POOL_SIZE") == nullptr) {
    SKIP("this runtime blocks once a stream's signals are all in use; plan_test_roomy gives it more");
  }
  const Rig rig;
  const auto graph = rig.record(adding(rig.cell, 1));
  rig.run(graph);
  const test::Gate gate;
  gate.hold(rig.stream.get());
  const tap::Log log;
  for (int i = 0; i < 1000; ++i) must(graph.launch(rig.stream));
  CHECK(rig.cells[0] == 1);
  CHECK_FALSE(gate.expired());
  CHECK(log.host_waits() == 0);
  CHECK(log.creations() == 0);
  gate.open();
  CHECK(rig.result() == 1001);
}

GPU_TEST("A launch makes a fixed list of runtime calls, whatever the graph's size") {
  const Rig rig;
#if defined(STREAMGUARD_TEST_CUDA)
  const std::string calls = "GetDevice StreamIsCapturing GraphLaunch";
#else
  const std::string query =
      test::Runtime::quirks().capture_query_visits_graphs ? "MemcpyAsync" : "StreamIsCapturing";
  const std::string calls =
      (hip_before(700) ? "GetLastError GetDevice " : "GetDevice ") + query + " GraphLaunch StreamWriteValue";
#endif
  for (const int nodes : {1, 10, 1000}) {
    const auto graph = rig.record(adding(rig.cell, 1, nodes));
    const int before = rig.run(graph);
    must(rig.recorder.release_queue().drain());  // A launch would also free the previous graph.
    const tap::Log log;
    must(graph.launch(rig.stream));
    CHECK(log.names() == calls);
    CHECK(rig.result() == before + nodes);
  }
}

GPU_TEST("Replays allocate, create and destroy nothing, on one stream or on two in turn") {
  const Rig rig;
  const auto graph = rig.record(diamond(rig.cell));
  const auto replay = [&] {
    for (int i = 0; i < 30; ++i) must(graph.launch(i % 3 == 0 ? rig.other : rig.stream));
  };
  replay();
  const test::Allocations allocations;
  replay();
  const std::size_t allocated = allocations.count();
  CHECK(allocated == 0);
  const tap::Live before = tap::live();
  const tap::Log log;
  replay();
  CHECK(log.creations() == 0);
  CHECK(log.host_waits() == 0);
  CHECK(tap::live() == before);
  CHECK(rig.result() == 90);
}

GPU_TEST("A graph launched into a capture becomes part of it, in order") {
  const Rig rig;
  auto inner = rig.record(diamond(rig.cell));
  const Body body = doing([&](sg::BorrowedStream stream) {
    add_on(stream, rig.cell, 2);
    mul_on(stream, rig.cell, 3);
    must(inner.launch(stream));
    mul_on(stream, rig.cell, 10);
  });
  const auto outer = rig.record(body);
  must(GPU(DeviceSynchronize)());
  CHECK(rig.cells[0] == 0);
  CHECK(outer.node_count() == 4);

  RawCapture raw{rig.stream.get()};
  must(inner.launch(rig.stream));
  must(inner.close());
  CHECK(rig.cells[0] == 0);
  raw.replay();
  CHECK(rig.run(outer) == 100);
  CHECK(rig.cells[2] == 2);
}

GPU_TEST("Graphs nest a hundred deep") {
  const Rig rig;
  auto graph = rig.record(adding(rig.cell, 1));
  for (int depth = 0; depth < 100; ++depth) {
    graph = rig.record(doing([&](sg::BorrowedStream stream) {
      must(graph.launch(stream));
      add_on(stream, rig.cell, 1);
    }));
  }
  CHECK(rig.run(graph) == 101);
}

GPU_TEST("A host node runs after its dependencies in every launch") {
  const Rig rig;
  auto recorded = rig.recorder.record(doing([&](sg::BorrowedStream stream) {
    add_on(stream, rig.cell, 1);
    const auto at = capture_of(stream);
    const GPU(HostNodeParams) params{[](void* cell) { *static_cast<int*>(cell) *= 2; }, rig.cell};
    Node node = nullptr;
    must(GPU(GraphAddHostNode)(&node, at.graph, at.tips, at.tip_count, &params));
    continue_after(stream, {node});
  }));
  if (!test::is_cuda && test::runtime_version() < 507) {  // There a recording cannot be cut at the node.
    CHECK(recorded.error().code() == sg::Errc::unsupported);
    return;
  }
  const auto graph = must(std::move(recorded));
  CHECK(rig.run(graph) == 2);
  const auto held = must(sg::OwnedStream::create(gpu0, test::apart_from_graphs()));
  const test::Gate gate;
  gate.hold(held.get());
  must(graph.launch(held.borrow()));
  must(graph.launch(held.borrow()));
  CHECK(rig.cells[0] == 2);
  gate.open();
  must(held.borrow().sync());
  CHECK(rig.cells[0] == 14);
}

GPU_TEST("A chain too long for the caller's stack is recorded, launched and destroyed") {
  constexpr std::size_t stack_bytes = std::size_t{1} << 20U;
  constexpr int nodes = 8000;  // HIP would need more than 1 MiB to instantiate it.
  const Rig rig;
  const std::function<Status()> work = [&] {
    return rig.record(adding(rig.cell, 1, nodes)).launch(rig.stream);
  };
  CHECK_OK(streamguard::detail::call_on_large_stack(stack_bytes, work));
  CHECK(rig.result() == nodes);
}

}  // namespace graph_test
