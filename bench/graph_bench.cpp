// Launching graphs, plainly and through the cache, and the command buffer's updates and schedules.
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

  template <class Launch>
  [[nodiscard]] Case end_to_end(Launch launch) const {
    return repeat(2, [this, launch] {
      launch();
      ok(GPU(StreamSynchronize)(stream.get()));
    });
  }
};

/// The same shape through raw forks, inside somebody else's capture.
[[maybe_unused]] void emit_raw(const Topology& topology, int size, GPU(Stream_t) origin,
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
  const auto relay = take(sg::Event::create(device));
  const auto marker = take(sg::Event::create(device));
  for (const int size : quick() ? std::vector{32} : std::vector{32, 256, 1024}) {
    for (const Topology& topology : topologies) {
      const sg::Graph graph = record(topology, size);
      const auto ours = [&] { ok(graph.launch(stream.borrow())); };
      const auto raw = [&, exec = graph.native_executable()] { ok(GPU(GraphLaunch)(exec, stream.get())); };
      const auto by_hand = [&] {
        auto capture = GPU(StreamCaptureStatusNone);
        ensure_device();
        ok(GPU(StreamIsCapturing)(stream.get(), &capture));
        raw();
        ok(GPU(EventRecord)(relay.get(), stream.get()));
        ok(GPU(StreamWaitEvent)(lanes[0].get(), relay.get(), 0));
        ok(GPU(EventRecord)(marker.get(), lanes[0].get()));
      };
      const std::string variant = topology.label(size);
      if constexpr (!test::is_cuda) {
        const auto times = interleave({host_time(ours), host_time(raw), host_time(by_hand)}, 2);
        figure("Graph::launch / same calls by hand", times[0], times[2], at_most(1.10), variant);
        figure("Graph::launch / bare launch", times[0], times[1], {}, variant);
        ok(lanes[0].borrow().sync());
        continue;
      }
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

TEST_CASE_METHOD(GraphBench, "Cache hit") {
  constexpr std::size_t entries = 1000;
  constexpr std::size_t buffers = 8;
  constexpr int length = 32;
  const test::Buffer<int> memory{device.value(), entries + buffers};
  const auto cache = take(sg::GraphCache::create(device, {entries, 0}));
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
  using Tips = std::vector<sg::Command>;
  auto buffer =
      take(sg::CommandBuffer::create(device, {sg::CommandBufferMode::primary, sg::CommandSchedule::serial}));
  const auto chain = [&](Tips& tips, int length) {
    for (int i = 0; i < length; ++i) tips = {take(buffer.add_kernel({test::noop, {}}, tips))};
  };
  topology.emit(
      size, Tips{}, chain, [](const Tips& tips) { return tips; },
      [](Tips& into, const Tips& lane) { into.insert(into.end(), lane.begin(), lane.end()); });
  ok(buffer.finalize());
  return buffer;
}

TEST_CASE_METHOD(GraphBench, "Serial schedule") {
  if (!test::is_cuda && test::runtime_version() < 603)
    SKIP("the recorder makes chains of these before HIP 6.3");
  const int size = quick() ? 32 : 256;
  for (const Topology& topology : topologies) {
    if (topology.lanes == 1) continue;
    const sg::Graph branching = record(topology, size);
    const sg::CommandBuffer serial = build_serial(topology, size);
    const auto raw = [&] { ok(GPU(GraphLaunch)(branching.native_executable(), stream.get())); };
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
