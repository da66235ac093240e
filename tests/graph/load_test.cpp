// The runtime's signals and device memory stay level however long a graph or a cache is used.
#include <algorithm>

#include "helpers.hpp"

namespace graph_test {
namespace {

struct Growth {
  long signals = 0;
  long bytes = 0;
};

/// How far the peaks of the last two thirds of `count` steps exceed those of the first.
Growth growth_over(const Rig& rig, int count, const std::function<void(int)>& step) {
  Growth early;
  Growth late;
  for (int i = 0; i < count; ++i) {
    step(i);
    if (i % 20 != 19) continue;
    must(rig.stream.sync());
    must(rig.queue.drain());
    // HIP's own thread may be the last to let go of an executable graph.
    if (i >= count / 3 && late.bytes <= early.bytes)
      test::eventually([&] { return vgpu::allocated_bytes() <= early.bytes; });
    Growth& peak = i < count / 3 ? early : late;
    peak.signals = std::max(peak.signals, vgpu::live_signals());
    peak.bytes = std::max(peak.bytes, vgpu::allocated_bytes());
  }
  return {late.signals - early.signals, late.bytes - early.bytes};
}

/// Enough for a graph to be rebuilt within the first third of a test, so that its peak is seen there.
constexpr int nodes = 4;

/// HIP's pools of signals grow a little when work happens to pile up. A leak of one in each step is far more.
constexpr long signal_noise = 256;

/// HIP 5 leaks signals with each executable graph. This is what `graphs` of them leak without the library.
long leaked_by_raw_graphs(const Rig& rig, const sg::Graph& like, std::uint64_t graphs) {
  if (!hip_before(600)) return 0;
  const long before = vgpu::live_signals();
  for (std::uint64_t i = 0; i < graphs; ++i) {
    GPU(GraphExec_t) exec = nullptr;
    must(test::graph_instantiate(&exec, like.native()));
    must(GPU(GraphLaunch)(exec, rig.stream.get()));
    must(rig.stream.sync());
    must(GPU(GraphExecDestroy)(exec));
  }
  return vgpu::live_signals() - before;
}

}  // namespace

GPU_TEST("Signals and bytes stay level over 10,000 launches", "[load]") {
  NEED_VIRTUAL_GPUS();
  const Rig rig;
  const Body branching = doing([&](sg::BorrowedStream stream) {
    add_on(stream, rig.cell, 1);
    const Node root = capture_of(stream).tips[0];
    std::vector<Node> leaves;
    for (int branch = 1; branch <= 3; ++branch) {
      continue_after(stream, {root});
      add_on(stream, rig.cell + branch, 1);
      leaves.push_back(capture_of(stream).tips[0]);
    }
    continue_after(stream, leaves);
  });
  for (const Body& body : {adding(rig.cell, 1), branching}) {
    const auto graph = rig.record(body);
    const int before = rig.result();
    const Growth ours = growth_over(rig, 10'000, [&](int) { must(graph.launch(rig.stream)); });
    CHECK(rig.result() == before + 10'000);
    Growth raw;
    if (hip_before(600) && ours.signals > signal_noise) {
      raw = growth_over(rig, 10'000,
                        [&](int) { must(GPU(GraphLaunch)(graph.native_executable(), rig.stream.get())); });
    }
    // A leak of one in each launch would be over 6,000. On a busy machine each branch's pool grows too.
    CHECK(ours.signals <= std::max(raw.signals, 0L) + 12 * signal_noise);
    CHECK(ours.bytes <= 0);
  }
}

GPU_TEST("Signals and bytes stay level over 10,000 updates, nearly all of them in place", "[load]") {
  const Rig rig;
  auto graph = rig.record(adding(rig.cell, 0, nodes));
  std::uint64_t rebuilds = 0;
  const Growth growth = growth_over(rig, 10'000, [&](int i) {
    if (rig.update(graph, adding(rig.cell, i, nodes)) == GraphUpdate::rebuilt) ++rebuilds;
    must(graph.launch(rig.stream));
  });
  CHECK(rig.result() == nodes * 49'995'000);
  CHECK((rebuilds < 100) == (same_shape_update() == GraphUpdate::in_place));
  CHECK(growth.signals <= leaked_by_raw_graphs(rig, graph, rebuilds) + 4 * signal_noise);
  CHECK(growth.bytes <= 0);
}

GPU_TEST("A cache stays within its capacity over 1,000 keys, and keeps the hot one", "[load]") {
  const Rig rig;
  constexpr std::size_t capacity = 8;
  constexpr int calls = 17;  // So many calls pay for a key's graph.
  const auto cache = rig.hasty_cache(capacity);
  const GraphKey hot{-1};
  std::size_t most_graphs = 0;
  const Growth growth = growth_over(rig, 1000, [&](int i) {
    for (int call = 0; call < calls; ++call)
      must(cache.run(GraphKey{i}, rig.stream, adding(rig.cell, i, nodes)));
    must(rig.stream.sync());  // Or else the launches pile up, and HIP's pools of signals grow.
    if (i % 4 != 0) return;
    must(cache.run(hot, rig.stream, adding(rig.cell + 1, 1)));
    must(rig.queue.drain());
    most_graphs = std::max(most_graphs, tap::live().execs);
  });
  CHECK(rig.result() == nodes * calls * 499'500);
  CHECK(rig.cells[1] == 250);
  CHECK(most_graphs == capacity);
  const auto counters = cache.counters();
  CHECK(counters.records == 1001);
  CHECK(counters.evictions == 1001 - capacity);
  const auto like = rig.record(adding(rig.cell, 1, nodes));
  // HIP 6.4's pools have grown by 0 to 1,200 here. A leak of one in each launch would be over 11,000.
  CHECK(growth.signals <=
        leaked_by_raw_graphs(rig, like, counters.records - counters.updates) + 16 * signal_noise);
  CHECK(growth.bytes <= 0);
}

GPU_TEST("Signals and bytes stay level when each graph is made, launched and dropped", "[load]") {
  const Rig rig;
  constexpr int cycles = 600;
  const Body body = diamond(rig.cell);
  const Growth growth = growth_over(rig, cycles, [&](int) { must(rig.record(body).launch(rig.stream)); });
  CHECK(rig.cells[3] == cycles);
  const tap::Log log;
  const auto like = rig.record(body);
  const std::size_t pieces = log.count("GraphInstantiate");
  CHECK(growth.signals <= leaked_by_raw_graphs(rig, like, pieces * cycles) + signal_noise);
  CHECK(growth.bytes <= 0);
}

GPU_TEST("Two hundred forks in turn take two streams") {
  const Rig rig;
  const tap::Log log;
  const auto graph = rig.record([&](sg::Recording& recording) {
    for (int i = 0; i < 200; ++i) {
      const auto branch = must(recording.fork());
      add_on(branch, rig.cell, 1);
      must(recording.join(branch));
    }
    return Status{};
  });
  CHECK(log.count("StreamCreate") <= 2 + test::probe_streams);
  CHECK(rig.run(graph) == 200);
}

}  // namespace graph_test
