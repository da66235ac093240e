// Where the branches of a graph run when the runtime is trusted only with chains.
#include <chrono>
#include <future>
#include <mutex>
#include <set>

#include "helpers.hpp"

namespace graph_test {
namespace {

using streamguard::Priority;

sg::RecordOptions on_the_baseline() {
  sg::RecordOptions options;
  options.capabilities = sg::GraphCapabilities{};
  return options;
}

sg::OwnedStream stream_at(Priority priority) { return must(sg::OwnedStream::create(gpu0, {{}, priority})); }

/// The streams on which one launch of `graph` runs its pieces.
std::set<GPU(Stream_t)> lanes_of(const sg::Graph& graph, sg::BorrowedStream stream) {
  const tap::Log log;
  must(graph.launch(stream));
  must(stream.sync());
  std::set<GPU(Stream_t)> lanes;
  for (const tap::Record& record : log.records()) {
    if (record.name == "GraphLaunch")
      lanes.insert(static_cast<GPU(Stream_t)>(const_cast<void*>(record.handles.at(0))));
  }
  return lanes;
}

/// Four kernels that depend on nothing.
sg::CommandBuffer four_roots(int* cells) {
  sg::CommandBufferOptions options;
  options.capabilities = sg::GraphCapabilities{};
  auto buffer = must(sg::CommandBuffer::create(gpu0, options));
  for (int i = 0; i < 4; ++i) must(buffer.add_kernel({test::add, {}, cells + i, 1}));
  must(buffer.finalize());
  return buffer;
}

/// Streams at the gate that fill every hardware queue that a side stream can have.
std::vector<sg::OwnedStream> stuck_at(const test::Gate& gate) {
  std::vector<sg::OwnedStream> stuck;
  stuck.reserve(8);
  for (int i = 0; i < 8; ++i) stuck.push_back(stream_at(Priority::low));
  for (const auto& stream : stuck) gate.hold(stream.get());
  return stuck;
}

GPU_TEST("No branch is more urgent than the stream of its launch, whatever had that handle before") {
  const Rig rig;
  const auto graph = must(rig.recorder.record(diamond(rig.cell), on_the_baseline()));
  for (const Priority priority : {Priority::high, Priority::normal, Priority::low}) {
    const auto stream = stream_at(priority);
    const auto lanes = lanes_of(graph, stream);
    CHECK(lanes.size() == (test::Runtime::forks_leave_capture() ? 2U : 1U));
    for (const auto lane : lanes)
      CHECK(must(must(sg::StreamValidator{gpu0}.validate(lane)).priority()) >= must(stream.priority()));
  }
  CHECK(rig.cells[3] == 3);
}

#if !defined(STREAMGUARD_TEST_CUDA)
GPU_TEST("On a stream with a CU mask the branches run as a chain") {
  const Rig rig;
  const auto graph = must(rig.recorder.record(diamond(rig.cell), on_the_baseline()));
  rig.run(graph);
  hipStream_t masked = nullptr;
  const std::uint32_t mask = 0xff;
  must(hipExtStreamCreateWithCUMask(&masked, 1, &mask));
  const auto owner = must(sg::OwnedStream::adopt(gpu0, masked));
  CHECK(lanes_of(graph, owner) == std::set{masked});
  CHECK((rig.cells[1] == 2 && rig.cells[2] == 2 && rig.cells[3] == 2));
}

GPU_TEST("Also in such a chain a timer on a branch follows only what it depends on") {
  if (!test::Runtime::forks_leave_capture()) SKIP("a fork is the stream that it came from");
  const Rig rig;
  hipStream_t masked = nullptr;
  const std::uint32_t mask = 0xff;
  must(hipExtStreamCreateWithCUMask(&masked, 1, &mask));
  const auto owner = must(sg::OwnedStream::adopt(gpu0, masked));
  const auto timer = must(sg::Timer::create(gpu0));
  auto event = must(sg::Event::create(gpu0));
  const test::Gate gate;
  const auto graph = rig.record([&](sg::Recording& recording) {
    must(timer.start(recording.stream()));
    const auto fork = must(recording.fork());
    must(recording.record_external(event));
    gate.hold(recording.stream().get());
    add_on(fork, rig.cell, 1);
    return timer.stop(fork);
  });
  must(graph.launch(owner));
  CHECK_OK(timer.elapsed());
  CHECK((rig.cells[0] == 1 && !gate.expired()));
  gate.open();
}
#endif

GPU_TEST("Command buffers with default queues share their side streams and their capture stream") {
  const Rig rig;
  std::vector<sg::CommandBuffer> buffers;
  std::size_t streams_for_one = 0;
  for (int i = 0; i < 5; ++i) {
    buffers.push_back(four_roots(rig.cell));
    for (const auto stream : {rig.stream, rig.other}) {
      must(buffers.back().submit(stream));
      must(GPU(DeviceSynchronize)());
    }
    must(buffers.emplace_back(must(sg::CommandBuffer::create(gpu0))).add_trace(adding(rig.cell, 1)));
    if (i == 0) streams_for_one = tap::live().streams;
  }
  CHECK(tap::live().streams == streams_for_one);
  CHECK(streams_for_one == 2 + 3 + 1 + test::probe_streams);
  CHECK(rig.cells[3] == 10);
}

GPU_TEST("A stream gets no side streams that are busy for another") {
  const Rig rig;
  const auto graph = must(rig.recorder.record(diamond(rig.cell), on_the_baseline()));
  const auto buffer = four_roots(rig.cell + 4);
  const auto held = stream_at(Priority::normal);
  const test::Gate gate;
  gate.hold(held.get());
  must(buffer.submit(held));
  const tap::Log log;
  must(graph.launch(rig.stream));
  CHECK(log.count("StreamCreate") == (test::Runtime::forks_leave_capture() ? 1U : 0U));
  gate.open();
}

GPU_TEST("An error that a side stream gives up when it is asked fails the launch") {
  const Rig rig;
  const auto buffer = four_roots(rig.cell);
  must(buffer.submit(rig.stream));
  const char* const query = !hip_before(602) && hip_before(700) ? "EventElapsedTime" : "StreamQuery";
  const tap::Fault fault{query};
  CHECK(mentions(buffer.submit(rig.other), query));
}

GPU_TEST("Side streams serve the next stream as soon as the last one has been waited for") {
  const Rig rig;
  const auto buffer = four_roots(rig.cell);
  must(buffer.submit(rig.stream));
  must(rig.stream.sync());
  const tap::Log log;
  for (const auto stream : {rig.other, rig.stream, rig.other}) {
    must(buffer.submit(stream));
    must(stream.sync());
  }
  CHECK(log.count("StreamCreate") == 0);
  CHECK(rig.cells[3] == 4);
}

GPU_TEST("A launch with branches of kernels makes no call on its side streams but to run and order them") {
  const Rig rig;
  const auto buffer = four_roots(rig.cell);
  must(buffer.submit(rig.stream));
  const tap::Log log;
  must(buffer.submit(rig.stream));
  INFO(log.names());
  CHECK(log.count("StreamQuery") == 0);
  CHECK(log.count("StreamGetCUMask") == (test::is_cuda ? 0U : 1U));
  CHECK(log.creations() == 0);
}

GPU_TEST("After an update in place the stream of a launch still follows every branch") {
  const Rig rig;
  const auto held_on_branch = [&](const test::Gate& gate) {
    return [&](sg::Recording& recording) {
      const auto side = must(recording.fork());
      add_on(recording.stream(), rig.cell, 1);
      gate.hold(side.get());
      add_on(side, rig.cell + 1, 1);
    };
  };
  const test::Gate before;
  const test::Gate after;
  before.open();
  auto graph = must(rig.recorder.record(held_on_branch(before)));
  rig.run(graph);
  CHECK(must(rig.recorder.update(graph, held_on_branch(after))) == same_shape_update());
  must(graph.launch(rig.stream));
  CHECK(code(rig.stream.sync_for(std::chrono::milliseconds{20})) == Errc::timed_out);
  after.open();
  CHECK((rig.result() == 2 && rig.cells[1] == 2));
}

GPU_TEST("Closing the last idle buffer waits for no stream that is stuck") {
  NEED_INDEPENDENT_WAITS();
  if (hip_before(600)) SKIP("HIP 5 waits for a hardware queue whenever it destroys a stream or a graph");
  const Rig rig;
  auto buffer = four_roots(rig.cell);
  auto branch = must(sg::CommandBuffer::create(gpu0, {sg::CommandBufferMode::nested}));
  sg::CommandBufferOptions on_host;
  on_host.capabilities = sg::GraphCapabilities{};
  auto deciding = must(sg::CommandBuffer::create(gpu0, on_host));
  must(deciding.add_case(rig.cell + 7, {&branch}));
  must(deciding.finalize());
  must(buffer.submit(rig.stream));
  must(deciding.submit(rig.stream));
  CHECK(rig.result() == 1);

  const test::Gate gate;
  const auto stuck = stuck_at(gate);
  const std::size_t streams = tap::live().streams;
  CHECK_OK(buffer.close());
  CHECK_OK(deciding.close());
  CHECK(tap::live().streams == streams - 3);
  CHECK_FALSE(gate.expired());
  gate.open();
}

GPU_TEST("Closing waits for no such stream either if a branch ends in a trace or an event") {
  NEED_INDEPENDENT_WAITS();
  if (hip_before(600)) SKIP("HIP 5 waits for a hardware queue whenever it destroys a stream or a graph");
  const Rig rig;
  auto event = must(sg::Event::create(gpu0));
  sg::CommandBufferOptions options;
  options.capabilities = sg::GraphCapabilities{};
  auto buffer = must(sg::CommandBuffer::create(gpu0, options));
  for (int i = 0; i < 3; ++i) must(buffer.add_trace(adding(rig.cell + i, 1)));
  auto first = must(sg::Event::create(gpu0));
  must(buffer.add_event_record(first, {must(buffer.add_kernel({test::add, {}, rig.cell + 3, 1}))}));
  must(buffer.add_event_record(event, {must(buffer.add_kernel({test::add, {}, rig.cell + 4, 1}))}));
  must(buffer.finalize());
  must(buffer.submit(rig.stream));
  CHECK(rig.result() == 1);

  const test::Gate gate;
  const auto stuck = stuck_at(gate);
  const std::size_t streams = tap::live().streams;
  CHECK_OK(buffer.close());
  CHECK_OK(first.close());
  CHECK_OK(event.close());
  CHECK(tap::live().streams <= streams - 3);
  CHECK_FALSE(gate.expired());
  gate.open();
}

GPU_TEST("Branches do not wait for a host callback of another stream") {
  if (test::is_cuda || hip_before(604)) SKIP("only from HIP 6.4 on is a raw launch free of the callbacks");
  const Rig rig;
  const auto buffer = four_roots(rig.cell);
  must(buffer.submit(rig.stream));
  CHECK(rig.result() == 1);

  struct Callback {
    std::promise<void> entered;
    std::promise<void> released;
  } callback;
  const auto block = [](GPU(Stream_t), GPU(Error_t), void* data) {
    static_cast<Callback*>(data)->entered.set_value();
    static_cast<Callback*>(data)->released.get_future().wait();
  };
  const auto unrelated = stream_at(Priority::high);
  must(GPU(StreamAddCallback)(unrelated.get(), block, &callback, 0));
  callback.entered.get_future().wait();
  must(buffer.submit(rig.stream));
  must(buffer.submit(rig.stream));
  CHECK_OK(rig.stream.sync_for(std::chrono::seconds{5}));
  callback.released.set_value();
  must(unrelated.sync());
}

GPU_TEST("A timer or an outside event on a branch follows only what it depends on") {
  if (!test::Runtime::forks_leave_capture()) SKIP("a fork is the stream that it came from");
  for (const bool baseline : {false, true}) {
    CAPTURE(baseline);
    const Rig rig;
    const auto timer = must(sg::Timer::create(gpu0));
    auto event = must(sg::Event::create(gpu0));
    const test::Gate gate;
    const auto graph = must(rig.recorder.record(
        [&](sg::Recording& recording) {
          must(timer.start(recording.stream()));
          const auto fork = must(recording.fork());
          gate.hold(recording.stream().get());
          add_on(fork, rig.cell, 1);
          must(timer.stop(fork));
          must(recording.record_external(event, fork));
        },
        baseline ? on_the_baseline() : sg::RecordOptions{}));
    must(graph.launch(rig.stream));
    CHECK_OK(timer.elapsed());
    CHECK_OK(event.sync());
    CHECK((rig.cells[0] == 1 && !gate.expired()));
    gate.open();
    must(rig.stream.sync());
  }
}

GPU_TEST("An event that a branch has recorded serves raw calls after its graph has gone") {
  const Rig rig;
  auto first = must(sg::Event::create(gpu0));
  auto second = must(sg::Event::create(gpu0));
  const std::size_t streams = tap::live().streams;
  auto buffer = must(sg::CommandBuffer::create(gpu0));
  must(buffer.add_event_record(first, {must(buffer.add_kernel({test::add, {}, rig.cell, 1}))}));
  must(buffer.add_event_record(second, {must(buffer.add_kernel({test::add, {}, rig.cell + 1, 1}))}));
  must(buffer.finalize());
  must(buffer.submit(rig.stream));
  must(buffer.close());
  // On HIP such a call reads the event's stream.
  CHECK(tap::live().streams == streams + (test::is_cuda ? 0 : 1));
  must(GPU(EventSynchronize)(second.get()));
  CHECK(rig.cells[1] == 1);
}

GPU_TEST("A chain that records many events is one executable graph") {
  const Rig rig;
  std::vector<sg::Event> events;
  events.reserve(16);
  for (int i = 0; i < 16; ++i) events.push_back(must(sg::Event::create(gpu0)));
  const auto graph = rig.record([&](sg::Recording& recording) {
    for (sg::Event& event : events) {
      add_on(recording.stream(), rig.cell, 1);
      must(recording.record_external(event));
    }
    return Status{};
  });
  CHECK(tap::live().execs == 1);
  const test::Gate gate;
  gate.hold(rig.stream.get());
  must(graph.launch(rig.stream));
  for (const sg::Event* event : {&events.front(), &events.back()}) CHECK_FALSE(must(event->query()));
  must(rig.other.wait(events.front()));
  CHECK_FALSE(must(rig.other.query()));
  gate.open();
  must(events.back().sync());
  CHECK(rig.cells[0] == 16);
}

GPU_TEST("Requests that each destroy their own stream launch one graph in order") {
  constexpr int threads = 8;
  constexpr int rounds = 60;
  const Rig rig;
  const auto graph = rig.record(adding_safely(rig.cell, 1));
  const tap::Log log;
  test::in_threads(threads, [&](int /*index*/) {
    for (int round = 0; round < rounds; ++round) {
      const auto stream = stream_at(Priority::normal);
      must(graph.launch(stream));
    }
  });
  // On HIP any other wait reads the stream of the launch before, which may be going.
  CHECK(log.count("StreamWaitEvent") == 0);
  CHECK(log.count("GraphLaunch") == std::size_t{threads} * rounds);
  CHECK(rig.run(graph) == threads * rounds + 1);
}

GPU_TEST("A graph waits for an event whose stream is gone without a node that would read that stream") {
  const Rig rig;
  auto event = must(sg::Event::create(gpu0));
  auto buffer = must(sg::CommandBuffer::create(gpu0));
  const tap::Log log;
  must(buffer.add_kernel({test::mul, {}, rig.cell, 3}, {must(buffer.add_event_wait(event))}));
  must(buffer.finalize());
  CHECK(log.count("GraphAddEventWaitNode") == (test::is_cuda ? 1U : 0U));
  const auto graph = rig.record([&](sg::Recording& recording) { return buffer.submit(recording.stream()); });
  for (const bool as_graph : {false, true}) {
    rig.cells[0] = 0;
    auto producer = stream_at(Priority::normal);
    add_on(producer, rig.cell, 5);
    must(event.record(producer));
    must(producer.close());
    must(as_graph ? graph.launch(rig.stream) : buffer.submit(rig.stream));
    CHECK(rig.result() == 15);
  }
}

}  // namespace
}  // namespace graph_test
