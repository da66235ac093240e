#include "helpers.hpp"

namespace graph_test {

GPU_TEST("New arguments update a graph in place, and an extra node rebuilds it") {
  const Rig rig;
  auto graph = rig.record(adding(rig.cell, 1, 2));
  CHECK(rig.run(graph) == 2);
  const tap::Log log;
  CHECK(rig.update(graph, adding(rig.cell, 10, 2)) == GraphUpdate::in_place);
  CHECK(log.count("GraphInstantiate") == 0);
  CHECK(rig.run(graph) == 22);
  CHECK(rig.update(graph, adding(rig.cell, 100, 3)) == GraphUpdate::rebuilt);
  CHECK(graph.node_count() == 3);
  CHECK(rig.run(graph) == 322);
}

GPU_TEST("A queued launch keeps its arguments and attachments through an update") {
  const Rig rig;
  int old_freed = 0;
  int kept_freed = 0;
  auto graph = rig.record(attaching(old_freed, diamond(rig.cell)));
  must(graph.attach(std::make_unique<Witness>(kept_freed)));
  const test::Gate gate;
  gate.hold(rig.stream.get());
  must(graph.launch(rig.stream));
  const tap::Log log;
  SECTION("in place") { CHECK(rig.update(graph, diamond(rig.cell, 10)) == GraphUpdate::in_place); }
  SECTION("rebuilt") { CHECK(rig.update(graph, adding(rig.cell, 10)) == GraphUpdate::rebuilt); }
  must(graph.launch(rig.stream));
  CHECK(old_freed == 0);
  CHECK(log.host_waits() == 0);
  gate.open();
  CHECK(rig.result() == 11);
  must(rig.queue.drain());
  CHECK(old_freed == 1);
  CHECK(kept_freed == 0);
}

GPU_TEST("An update takes on new kernels, launch shapes, fills and copies") {
  const Rig rig;
  const Ints data{0, 64};
  const auto fill_and_copy = [&](int byte, int at, std::size_t count) {
    return doing([&rig, &data, byte, at, count](sg::BorrowedStream stream) {
      must(GPU(MemsetAsync)(&data[0] + at, byte, count * sizeof(int), stream.get()));
      if (byte < 3) return;
      must(GPU(MemcpyAsync)(rig.cell, &data[0] + at, count * sizeof(int), GPU(MemcpyDefault), stream.get()));
    });
  };
  auto graph = rig.record(fill_and_copy(1, 0, 2));
  rig.update(graph, fill_and_copy(2, 8, 4));
  rig.run(graph);
  CHECK(std::vector{data[0], data[11], data[12]} == std::vector{0, 0x02020202, 0});
  rig.update(graph, fill_and_copy(3, 16, 2));
  rig.update(graph, fill_and_copy(4, 24, 4));
  rig.run(graph);
  CHECK(std::vector{data[16], rig.cells[3], rig.cells[4]} == std::vector{0, 0x04040404, 0});

  const auto indices = [&](unsigned threads) {
    return doing([&data, threads](sg::BorrowedStream stream) {
      must(test::launch(stream.get(), test::Shape{{1}, {threads}}, test::fill_index, data.data(), 64));
    });
  };
  rig.update(graph, indices(4));
  CHECK(rig.update(graph, indices(64)) == GraphUpdate::in_place);
  rig.run(graph);
  CHECK(data[63] == 63);

  rig.update(graph, doing([&](sg::BorrowedStream stream) {
               must(test::launch(stream.get(), test::sum_predecessors, rig.cell, &data[1], &data[2], &data[3],
                                 &data[4]));
             }));
  CHECK(rig.run(graph) == 11);
}

GPU_TEST("An update reaches the arguments inside a child graph") {
  const Rig rig;
  auto inner = rig.record(adding(rig.cell, 1));
  const Body nest = [&](sg::Recording& recording) { return inner.launch(recording.stream()); };
  auto outer = rig.record(nest);
  rig.update(inner, adding(rig.cell, 10));
  CHECK(rig.run(outer) == 1);
  rig.update(outer, nest);
  CHECK(rig.run(outer) == 11);
}

GPU_TEST("A failed recording leaves the graph as it was") {
  const Rig rig;
  auto graph = rig.record(adding(rig.cell, 1));
  CHECK(code(rig.recorder.update(graph, adding(rig.cell, 1, 0))) == Errc::capture_empty);
  CHECK(rig.run(graph) == 1);
}

GPU_TEST("An update that the runtime refuses becomes a rebuild, and leaves no error behind") {
  const Rig rig;
  auto graph = rig.record(adding(rig.cell, 1));
  const tap::Fault refusal{"GraphExecUpdate"};
  CHECK(rig.update(graph, adding(rig.cell, 10)) == GraphUpdate::rebuilt);
  CHECK(GPU(GetLastError)() == GPU(Success));
  CHECK(refusal.fired());
  CHECK(rig.run(graph) == 10);
}

GPU_TEST("If the rebuild fails too, the old graph cannot be launched as if it were new") {
  const Rig rig;
  auto graph = rig.record(adding(rig.cell, 1));
  for (const int nodes : {1, 2}) {
    {
      const tap::Fault refusal{"GraphExecUpdate"};
      const tap::Fault no_memory{"GraphInstantiate", 1, tap::error::out_of_memory};
      CHECK(code(rig.recorder.update(graph, adding(rig.cell, 1000, nodes))) == Errc::out_of_memory);
    }
    CHECK(GPU(GetLastError)() == GPU(Success));
    CHECK(graph.launch(rig.stream).code() == Errc::invalid_state);
    const Body nest = [&](sg::Recording& recording) { return graph.launch(recording.stream()); };
    CHECK(code(rig.recorder.record(nest)) == Errc::invalid_state);
    CHECK(rig.update(graph, adding(rig.cell, 10)) == GraphUpdate::rebuilt);
    CHECK(rig.run(graph) == 10 * nodes);
  }
}

GPU_TEST("A graph with stream-ordered allocations is launched and rebuilt, but not nested") {
  if (hip_before(505)) SKIP("this runtime has no allocation nodes");
  const Rig rig;
  const auto through_scratch = [&](int value) {
    return doing([&rig, value](sg::BorrowedStream stream) {
      void* memory = nullptr;
      must(GPU(MallocAsync)(&memory, 256, stream.get()));  // HIP 5.7 loses track of a tiny one.
      auto* scratch = static_cast<int*>(memory);
      must(test::launch(stream.get(), test::set, scratch, value));
      must(test::launch(stream.get(), test::sum_predecessors, rig.cell, rig.cell, scratch, nullptr, nullptr));
      must(GPU(FreeAsync)(memory, stream.get()));
    });
  };
  auto graph = rig.record(through_scratch(9));
  CHECK(rig.run(graph) == 10);
  CHECK(rig.run(graph) == 20);
  CHECK(rig.update(graph, through_scratch(99)) == GraphUpdate::rebuilt);
  CHECK(rig.run(graph) == 120);
  const Body nest = [&](sg::Recording& recording) { return graph.launch(recording.stream()); };
  CHECK(code(rig.recorder.record(nest)) == Errc::unsupported);
}

}  // namespace graph_test
