#include <algorithm>

#include "helpers.hpp"
#include "support/known_leak.hpp"

#if HIP_VERSION_MAJOR >= 7
#include "tools/hip_ext.hpp"
#endif

namespace graph_test {

GPU_TEST("New arguments update a graph in place, and an extra node rebuilds it") {
  const Rig rig;
  auto graph = rig.record(adding(rig.cell, 1, 2));
  CHECK(rig.run(graph) == 2);
  const tap::Log log;
  CHECK(rig.update(graph, adding(rig.cell, 10, 2)) == same_shape_update());
  CHECK(log.count("GraphInstantiate") == (same_shape_update() == GraphUpdate::in_place ? 0 : 1));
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
  SECTION("in place") { CHECK(rig.update(graph, diamond(rig.cell, 10)) == same_shape_update()); }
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
  CHECK(rig.update(graph, indices(64)) == same_shape_update());
  rig.run(graph);
  CHECK(data[63] == 63);

  rig.update(graph, doing([&](sg::BorrowedStream stream) {
               must(test::launch(stream.get(), test::sum_predecessors, rig.cell, &data[1], &data[2], &data[3],
                                 &data[4]));
             }));
  CHECK(rig.run(graph) == 11);
}

GPU_TEST("A restated copy runs, from any kinds of memory to any others") {
  NEED_VIRTUAL_GPUS();  // The host can read all their memory.
  NEED_GPUS(2);
  const Rig rig;
  constexpr std::size_t words = 16;
  const Ints here{0, 4 * words};
  const Ints there{1, 4 * words};
  void* memory = nullptr;
  must(test::pinned_alloc(&memory, here.bytes()));
  const std::unique_ptr<void, GPU(Error_t) (*)(void*)> pinned{memory, test::pinned_free};
  int* const kinds[] = {here.data(), static_cast<int*>(memory), there.data()};
  const auto finalize = [](sg::CommandBuffer& buffer, std::size_t to, std::size_t from) {
    const bool unordered = hip_before(507) && to + from >= 3;  // It touches the other GPU and not this one.
    REQUIRE(buffer.finalize().code() == (unordered ? Errc::unsupported : Errc::ok));
    return !unordered;
  };
  for (std::size_t choice = 0; choice < 81; ++choice) {
    CAPTURE(choice);
    int* const old_target = kinds[choice % 3];
    int* const old_source = kinds[choice / 3 % 3] + words;
    int* const target = kinds[choice / 9 % 3] + 2 * words;
    int* const source = kinds[choice / 27] + 3 * words;
    auto buffer = must(sg::CommandBuffer::create(gpu0, {}, rig.queue));
    const auto first = must(buffer.add_kernel({test::add, {}, rig.cell, 1}));
    const auto copy = must(buffer.add_copy(old_target, old_source, words * sizeof(int), {first}));
    must(buffer.add_kernel({test::add, {}, rig.cell, 1}, {copy}));
    if (!finalize(buffer, choice % 3, choice / 3 % 3)) continue;
    must(buffer.submit(rig.stream));
    must(rig.stream.sync());
    *old_target = *target = 0;
    *old_source = 5;
    *source = 7;
    must(buffer.begin_update());
    must(buffer.update_copy(copy, target, source, words * sizeof(int)));
    if (!finalize(buffer, choice / 9 % 3, choice / 27)) continue;
    must(buffer.submit(rig.stream));
    must(rig.stream.sync());
    CHECK(std::vector{*old_target, *target} == std::vector{0, 7});
  }
}

#if HIP_VERSION_MAJOR >= 7
GPU_TEST("An update, and a cache that reuses a graph, keep a launch's partial last block") {
  const Rig rig;
  const Ints data{0, 256};
  hipFunction_t function = nullptr;
  must(hipGetFuncBySymbol(&function, reinterpret_cast<const void*>(test::fill_index)));
  const auto in_threads = [&](unsigned threads) {
    return doing([&, threads](sg::BorrowedStream stream) {
      int* out = data.data();
      int limit = 256;
      void* arguments[] = {static_cast<void*>(&out), &limit};
      must(hipExtModuleLaunchKernel(function, threads, 1, 1, 64, 1, 1, 0, stream.get(), arguments, nullptr,
                                    nullptr, nullptr, 0));
    });
  };
  const auto threads_of = [&](const Status& launched) {
    must(launched);
    must(rig.stream.sync());
    const int last = *std::max_element(data.begin(), data.end());
    std::fill(data.begin(), data.end(), 0);
    return static_cast<unsigned>(last) + 1;
  };
  auto graph = rig.record(in_threads(128));
  const auto cache = rig.cache(0, 1);
  for (const unsigned threads : {100U, 128U, 100U, 70U}) {
    rig.update(graph, in_threads(threads));
    CHECK(threads_of(graph.launch(rig.stream)) == threads);
    // The graph has to pay off, or the cache would count as thrashing.
    for (int call = 0; call < 20; ++call)
      CHECK(threads_of(cache.run(GraphKey{threads}, rig.stream, in_threads(threads))) == threads);
  }
}
#endif

GPU_TEST("A launch with more threads than the runtime can count is refused, in an update too") {
  const Rig rig;
  const unsigned blocks = test::is_cuda ? 1U << 31U : (1U << 24U) + 1;
  const sg::Kernel huge{test::set, {blocks, 256}, rig.cell, 5};
  CHECK(huge.launch(rig.stream).code() == Errc::invalid_argument);
  auto buffer = must(sg::CommandBuffer::create(gpu0, {}, rig.queue));
  CHECK(code(buffer.add_kernel(huge)) == Errc::invalid_argument);
  const auto command = must(buffer.add_kernel({test::set, {}, rig.cell, 1}));
  must(buffer.finalize());
  must(buffer.begin_update());
  CHECK(buffer.update_kernel(command, huge).code() == Errc::invalid_argument);
  CHECK_FALSE(buffer.finalize().ok());
  must(buffer.submit(rig.stream));
  CHECK(rig.result() == 1);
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
  CHECK(refusal.fired() == (same_shape_update() == GraphUpdate::in_place));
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
  const test::KnownLeak known;  // HIP 7.2 never releases what such a launch allocates.
  sg::RecordOptions options;
  CHECK(rig.recorder.record(through_scratch(9)).has_value() == must(sg::graph_capabilities()).allocations);
  options.accept.allocations = true;
  auto graph = must(rig.recorder.record(through_scratch(9), options));
  CHECK(rig.run(graph) == 10);
  CHECK(rig.run(graph) == 20);
  CHECK(must(rig.recorder.update(graph, through_scratch(99), options)) == GraphUpdate::rebuilt);
  CHECK(rig.run(graph) == 120);
  const Body nest = [&](sg::Recording& recording) { return graph.launch(recording.stream()); };
  CHECK(code(rig.recorder.record(nest)) == Errc::unsupported);
}

}  // namespace graph_test
