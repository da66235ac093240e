// Launching graphs, plainly and through the cache, and the command buffer's updates and schedules.
#include <algorithm>
#include <array>

#include "common.hpp"
#include "peers.hpp"
#include "support/buffer.hpp"
#include "topologies.hpp"

namespace bench {
namespace {

// Few enough launches that no queue fills up and makes the host wait.
constexpr int launch_batch = test::is_cuda ? 8 : 4;

void launch_chain(GPU(Stream_t) stream, int length) {
  for (int i = 0; i < length; ++i) ok(test::launch(stream, test::noop));
}

struct GraphBench : OnDevice {
  const sg::OwnedStream stream = take(sg::OwnedStream::create(device));
  const sg::GraphRecorder recorder = take(sg::GraphRecorder::create(device));
  const std::function<void()> settle = [this] { ok(stream.sync()); };

  [[nodiscard]] sg::Graph record(const Topology& topology, int size) const {
    return take(recorder.record([&](sg::Recording& recording) {
      topology.emit(
          size, recording.stream(),
          [](sg::BorrowedStream lane, int length) { launch_chain(lane.get(), length); },
          [&](sg::BorrowedStream lane) { return take(recording.fork(lane)); },
          [&](sg::BorrowedStream into, sg::BorrowedStream lane) { ok(recording.join(into, lane)); });
    }));
  }

  template <class Launch>
  [[nodiscard]] Case host_time(Launch launch) const {
    return queueing(launch_batch, stream.borrow(), launch);
  }

  [[nodiscard]] std::vector<Samples> beside_bare_launch(const sg::Graph& graph) const {
    const auto exec = graph.native_executable();
    return interleave({host_time([&] { ok(graph.launch(stream.borrow())); }),
                       host_time([&] { ok(GPU(GraphLaunch)(exec, stream.get())); })});
  }

  template <class Launch>
  [[nodiscard]] Case end_to_end(Launch launch) const {
    return repeat(2, [this, launch] {
      launch();
      ok(GPU(StreamSynchronize)(stream.get()));
    });
  }
};

/// The shape as one graph of the runtime, with its branches.
class RawBranching {
 public:
  RawBranching(const Topology& topology, int size) {
    GPU(Graph_t) graph = nullptr;
    ok(GPU(GraphCreate)(&graph, 0));
    void* no_arguments[1] = {};
    test::KernelNodeParams params{};
    params.func = reinterpret_cast<void*>(test::noop);
    params.gridDim = params.blockDim = {1, 1, 1};
    params.kernelParams = no_arguments;
    topology.emit_nodes<GPU(GraphNode_t)>(size, [&](const auto& after) {
      GPU(GraphNode_t) node = nullptr;
      ok(GPU(GraphAddKernelNode)(&node, graph, after.data(), after.size(), &params));
      return node;
    });
    ok(test::graph_instantiate(&exec_, graph));
    ok(GPU(GraphDestroy)(graph));
  }
  RawBranching(const RawBranching&) = delete;
  RawBranching& operator=(const RawBranching&) = delete;
  ~RawBranching() { CHECK(GPU(GraphExecDestroy)(exec_) == GPU(Success)); }

  void launch(GPU(Stream_t) stream) const { ok(GPU(GraphLaunch)(exec_, stream)); }

 private:
  GPU(GraphExec_t) exec_ = nullptr;
};

std::vector<int> sizes() { return quick() ? std::vector{32} : std::vector{32, 256, 1024}; }

#if defined(STREAMGUARD_TEST_CUDA)

/// The same shape through raw forks, inside somebody else's capture.
void emit_raw(const Topology& topology, int size, GPU(Stream_t) origin,
              const std::array<sg::StreamLease, 3>& lanes) {
  const auto events = take(sg::EventPool::create(device));
  const auto view = [](GPU(Stream_t) raw) { return take(sg::StreamValidator{device}.validate(raw)); };
  const auto join = [&](GPU(Stream_t) into, GPU(Stream_t) lane) { ok(events.wait(view(into), view(lane))); };
  std::size_t used = 0;
  const auto fork = [&](GPU(Stream_t) from) {
    join(lanes.at(used).get(), from);
    return lanes.at(used++).get();
  };
  topology.emit(size, origin, launch_chain, fork, join);
}

TEST_CASE_METHOD(GraphBench, "Graph launch") {
  const auto pool = take(sg::StreamPool::create());
  const std::array lanes{take(pool.acquire(device)), take(pool.acquire(device)), take(pool.acquire(device))};
  for (const int size : sizes()) {
    for (const Topology& topology : topologies) {
      const sg::Graph graph = record(topology, size);
      const auto ours = [&] { ok(graph.launch(stream.borrow())); };
      const auto raw = [&, exec = graph.native_executable()] { ok(GPU(GraphLaunch)(exec, stream.get())); };
      const std::string variant = topology.label(size);
      std::vector<Case> cases{host_time(ours), host_time(raw), end_to_end(ours), end_to_end(raw)};
      if constexpr (has_torch) {
        cases.push_back(torch_replay(launch_batch, stream.get(),
                                     [&](GPU(Stream_t) origin) { emit_raw(topology, size, origin, lanes); }));
      }
      const auto times = interleave(cases, 3);
      figure("Graph::launch / raw launch", times[0], times[1], at_most(1.25), variant);
      figure("Graph::launch / raw launch, end to end", times[2], times[3], at_most(1.02), variant);
      if (has_torch) figure("Graph::launch / PyTorch replay", times[0], times[4], at_most(1), variant);
    }
  }
}

#else

TEST_CASE_METHOD(GraphBench, "Graph launch of a chain") {
  for (const int size : sizes()) {
    const sg::Graph graph = record(topologies[0], size);
    const auto times = beside_bare_launch(graph);
    figure("Graph::launch / bare launch", times[0], times[1],
           at_most(size == 32 && test::runtime_version() >= 700 ? 1.45 : 1.3), topologies[0].label(size));
  }
}

/// What Graph::launch does, without the mark of its end.
void launch_unmarked(const sg::Graph& graph, sg::BorrowedStream stream) {
  namespace detail = streamguard::detail;
  const auto& executable = detail::Access::state(graph);
  detail::StreamEntry<sg::Runtime> entry;
  ok(executable->enter(entry, detail::ref(stream)));
  detail::Launch<sg::Runtime> launch{detail::ref(stream), *executable->queue(), {}};
  ok(executable->with_version([&](const auto& version) { return version.instance.run(launch); }));
}

TEST_CASE_METHOD(GraphBench, "Graph launch of long paths") {
  if (test::runtime_version() < 603) SKIP("a raw graph with branches is not reliable before HIP 6.3");
  const int size = quick() ? 32 : 256;
  const int version = test::runtime_version();
  const Target target = version >= 700 ? at_most(1.6) : version == 604 ? at_most(0.6) : Target{};
  for (const Topology& topology : topologies) {
    if (topology.lanes == 1) continue;
    const sg::Graph graph = record(topology, size);
    const RawBranching raw{topology, size};
    const auto times = interleave(
        {host_time([&] { launch_unmarked(graph, stream.borrow()); }),
         host_time([&] { ok(graph.launch(stream.borrow())); }), host_time([&] { raw.launch(stream.get()); })},
        2);
    figure("launch without its mark / raw branching graph", times[0], times[2], target, topology.label(size));
    figure("Graph::launch / raw branching graph", times[1], times[2], {}, topology.label(size));
  }
}

TEST_CASE_METHOD(GraphBench, "Graph launch beside 3,000 live graphs") {
  if (!quick() && !vgpu::active() && test::runtime_version() < 700)
    SKIP("they would take up to 16 GiB of the GPU");
  const std::size_t count = quick() ? 10 : 3000;
  std::vector<sg::Graph> graphs;
  graphs.reserve(count);
  while (graphs.size() < count) graphs.push_back(record(topologies[0], 1));
  const auto times = beside_bare_launch(graphs.front());
  figure("Graph::launch / bare launch, beside 3,000 graphs", times[0], times[1], at_most(3));
}

TEST_CASE_METHOD(GraphBench, "Memory for forks in turn") {
  if (!vgpu::active()) SKIP("only the virtual GPUs count the runtime's own memory");
  const auto mebibytes = [](int forks) {
    const auto fresh = take(sg::GraphRecorder::create(device));
    const long before = vgpu::allocated_bytes();
    long peak = 0;
    ok(fresh.record([&](sg::Recording& recording) {
      for (int i = 0; i < forks; ++i) {
        const auto branch = take(recording.fork());
        launch_chain(branch.get(), 1);
        ok(recording.join(branch));
      }
      peak = vgpu::allocated_bytes();
    }));
    return Samples{static_cast<double>(std::max(peak - before, 1L)) / (1 << 20)};
  };
  mebibytes(1);  // HIP keeps the hardware queues that this makes.
  const Samples two_streams = mebibytes(1);
  figure("memory for 200 forks in turn / for two streams", mebibytes(200), two_streams, at_most(1), {},
         "MiB");
}

#endif

TEST_CASE_METHOD(GraphBench, "Cache hit") {
  constexpr std::size_t entries = 1000;
  constexpr std::size_t buffers = 8;
  constexpr int length = 32;
  const test::Buffer<int> memory{device.value(), entries + buffers};
  sg::GraphCacheOptions options{entries, 0};
  options.max_bytes = SIZE_MAX;  // On some releases so many graphs exceed a virtual GPU's default.
  const auto cache = take(sg::GraphCache::create(device, options));
  const auto run = [&](std::size_t entry) {
    sg::GraphKey key;
    for (std::size_t i = 0; i < buffers; ++i) key.buffer(&memory[entry + i], sizeof(int));
    ok(cache.run(key, stream.borrow(), [](sg::BorrowedStream lane) { launch_chain(lane.get(), length); }));
  };
  for (std::size_t entry = 0; entry < (quick() ? 10 : entries); ++entry) {
    run(entry);
    settle();
  }
  const sg::Graph graph = record(topologies[0], length);
  const auto times =
      interleave({host_time([&] { run(5); }), host_time([&] { ok(graph.launch(stream.borrow())); })});
  REQUIRE(cache.counters().records == cache.size());
  figure("cache hit, key included / Graph::launch", times[0], times[1],
         test::is_cuda ? at_most(1.15) : Target{});
}

TEST_CASE_METHOD(GraphBench, "Restating 256 commands, with one changed") {
  constexpr std::size_t count = 256;
  const test::Buffer<int> memory{device.value(), count};
  int step = 0;
  const auto value = [&](std::size_t i) { return i == count / 2 ? step : 0; };

  auto buffer = take(sg::CommandBuffer::create(device));
  std::vector<sg::Command> commands;
  for (std::size_t i = 0; i < count; ++i) {
    const sg::Dependencies previous{commands.data() + (i == 0 ? 0 : i - 1), i == 0 ? 0U : 1U};
    commands.push_back(take(buffer.add_kernel({test::set, {}, &memory[i], 0}, previous)));
  }
  ok(buffer.finalize());
  const auto restate = [&] {
    ++step;
    ok(buffer.begin_update());
    for (std::size_t i = 0; i < count; ++i)
      ok(buffer.update_kernel(commands[i], {test::set, {}, &memory[i], value(i)}));
    ok(buffer.finalize());
    ok(buffer.submit(stream.borrow()));
  };

  // As in the published baselines, destroying the captured graph is not timed.
  std::vector<GPU(Graph_t)> captured;
  const auto capture = [&] {
    ok(GPU(StreamBeginCapture)(stream.get(), GPU(StreamCaptureModeThreadLocal)));
    for (std::size_t i = 0; i < count; ++i) ok(test::launch(stream.get(), test::set, &memory[i], value(i)));
    ok(GPU(StreamEndCapture)(stream.get(), &captured.emplace_back()));
    return captured.back();
  };
  GPU(GraphExec_t) exec = nullptr;
  ok(test::graph_instantiate(&exec, capture()));
  const auto recapture = [&] {
    ++step;
#if defined(STREAMGUARD_TEST_CUDA)
    cudaGraphExecUpdateResultInfo result{};
    ok(cudaGraphExecUpdate(exec, capture(), &result));
#else
    hipGraphNode_t failed = nullptr;
    hipGraphExecUpdateResult result{};
    ok(hipGraphExecUpdate(exec, capture(), &failed, &result));
#endif
    ok(GPU(GraphLaunch)(exec, stream.get()));
  };
  Case baseline = host_time(recapture);
  baseline.settle = [&, drain = baseline.settle] {
    drain();
    for (const auto graph : std::exchange(captured, {})) ok(GPU(GraphDestroy)(graph));
  };

  const auto times = interleave({baseline, host_time(restate)}, 2);
  restate();
  baseline.settle();
  ok(GPU(GraphExecDestroy)(exec));
  REQUIRE(memory[count / 2] == step);
  figure("re-capture, update, launch / restate, submit", times[0], times[1],
         test::is_cuda ? at_least(20) : Target{});
}

sg::CommandBuffer build_serial(const Topology& topology, int size) {
  auto buffer =
      take(sg::CommandBuffer::create(device, {sg::CommandBufferMode::primary, sg::CommandSchedule::serial}));
  topology.emit_nodes<sg::Command>(size, [&](const auto& after) {
    return take(buffer.add_kernel({test::noop, {}}, after));
  });
  ok(buffer.finalize());
  return buffer;
}

TEST_CASE_METHOD(GraphBench, "Serial schedule") {
  if (!test::is_cuda && test::runtime_version() < 603)
    SKIP("a raw graph with branches is not reliable before HIP 6.3");
  const int size = quick() ? 32 : 256;
  for (const Topology& topology : topologies) {
    if (topology.lanes == 1) continue;
    const RawBranching branching{topology, size};
    const sg::CommandBuffer serial = build_serial(topology, size);
    const auto raw = [&] { branching.launch(stream.get()); };
    const auto ours = [&] { ok(serial.submit(stream.borrow())); };
    std::vector<Case> cases{host_time(raw), host_time(ours)};
    if (test::is_cuda) cases.insert(cases.end(), {end_to_end(raw), end_to_end(ours)});
    const auto times = interleave(cases, 3);
    figure("raw branching graph / serial schedule", times[0], times[1], {}, topology.label(size));
    if (test::is_cuda)
      figure("serial schedule / raw branching graph, end to end", times[3], times[2], {},
             topology.label(size));
  }
}

}  // namespace
}  // namespace bench
