// Shapes of graph that some HIP runs out of order or crashes on, and branches that have to overlap.
#include <algorithm>
#include <thread>

#include "random_work.hpp"

namespace graph_test {
namespace {

/// Each part's predecessors, which come before it.
using Dag = std::vector<std::vector<std::size_t>>;

Work work_of(Work::Kind kind, const Dag& dag, const Work& part = {}) {
  Work work{kind, {}, 1};
  for (const auto& inputs : dag) work.parts.emplace_back(part).after = inputs;
  return work;
}

/// A lead chain, parallel chains and a tail chain.
Dag paths(std::size_t width, std::size_t length, std::size_t ends) {
  Dag dag;
  const auto chain = [&](std::vector<std::size_t> after, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      dag.push_back(after);
      after = {dag.size() - 1};
    }
    return after;
  };
  const auto lead = chain({}, ends);
  std::vector<std::size_t> last;
  last.reserve(width);
  for (std::size_t i = 0; i < width; ++i) last.push_back(chain(lead, length).front());
  chain(last, ends);
  return dag;
}

/// Forks of three, one of which leads straight to a join.
Dag row_of_forks(std::size_t count) {
  Dag dag{{}};
  for (std::size_t last = 0; last < 4 * count; last += 4)
    dag.insert(dag.end(), {{last}, {last, last + 1}, {last}, {last + 2, last + 3}});
  return dag;
}

std::size_t edges_in(const std::string& dot) {
  return static_cast<std::size_t>(std::count(dot.begin(), dot.end(), '>'));
}

}  // namespace

GPU_TEST("Shapes that break a HIP scheduler run in order, as recordings and as buffers", "[order]") {
  WorkBuilder builder;
  const auto stream = builder.rig.stream;
  const Work child = work_of(Work::Kind::wired, {{}});
  Dag fan(14, {0});
  fan.front().clear();
  const std::tuple<const char*, Dag, Work> shapes[] = {
      {"two roots", {{}, {}}, {}},
      {"13 leaves", fan, {}},
      {"a row of forks", row_of_forks(6), {}},
      {"more forks than can be pieces", row_of_forks(30), {}},
      {"four paths", paths(4, 4, 4), {}},
      {"8 children", paths(1, 8, 0), child},
      {"100 children", paths(1, 100, 0), child},
      {"a diamond of diamonds", paths(2, 1, 1), work_of(Work::Kind::forked, paths(2, 1, 1))},
  };
  for (const auto& [name, dag, part] : shapes) {
    INFO(name);
    Work work = work_of(Work::Kind::wired, dag, part);
    builder.expect(work);
    const auto graph = builder.record(work);
    const auto buffer = builder.build(work);
    const auto native = graph.native_executable();
    CHECK(graph.node_count() == dag.size());
    CHECK(builder.fault_of(stream, [&] { must(graph.launch(stream)); }) == no_fault);
    CHECK(builder.fault_of(stream, [&] { must(buffer.submit(stream)); }) == no_fault);
    CHECK(builder.fault_of(stream, [&] { must(GPU(GraphLaunch)(native, stream.get())); }) == no_fault);
  }
}

GPU_TEST("A diamond runs on each stream after others were destroyed") {
  const Rig rig;
  std::vector<sg::OwnedStream> streams;
  streams.reserve(16);
  for (int i = 0; i < 16; ++i) streams.push_back(must(sg::OwnedStream::create(gpu0)));
  // A graph's own streams would then all get the hardware queue that has lost its users.
  for (const int gone : {12, 8, 4}) streams.erase(streams.begin() + gone);
  const auto graph = rig.record(diamond(rig.cell));
  for (const auto& stream : streams) must(graph.launch(stream.borrow()));
  must(streams.back().sync());
  CHECK(std::vector(rig.cell, rig.cell + 4) == std::vector(4, 13));
}

GPU_TEST("A graph shows the edges that really run") {
  WorkBuilder builder;
  builder.options.capabilities = sg::GraphCapabilities{};
  Work kept = work_of(Work::Kind::wired, paths(4, 4, 4));
  Work chained = work_of(Work::Kind::wired, row_of_forks(30));
  builder.expect(kept);
  CHECK(edges_in(builder.build(kept).plan_to_dot()) == 26);
  CHECK(edges_in(builder.record(kept).to_dot()) == (hip_before(507) ? 23 : 26));
  builder.expect(chained);
  const auto buffer = builder.build(chained);
  CHECK(edges_in(buffer.to_dot()) == 180);
  CHECK(edges_in(buffer.plan_to_dot()) == 120);
}

GPU_TEST("Branches, commands and traces run side by side, with capabilities and on the baseline") {
  const Rig rig;
  const auto overlaps = [&](const test::Gate& gate, const Status& launched) {
    must(launched);
    while (__atomic_load_n(rig.cell + 1, __ATOMIC_ACQUIRE) == 0) std::this_thread::yield();
    const bool held = !gate.expired() && !must(rig.stream.query());
    gate.open();
    must(rig.stream.sync());
    rig.cells[1] = 0;
    return held;
  };
  for (const auto& granted : {must(sg::graph_capabilities()), sg::GraphCapabilities{}}) {
    CAPTURE(granted.to_string());
    for (const bool traced : {false, true}) {
      const test::Gate gate;
      auto buffer = must(sg::CommandBuffer::create(gpu0, {{}, {}, granted}, rig.queue));
      const auto root = must(buffer.add_kernel({test::add, {}, rig.cell, 1}));
      must(buffer.add_trace([&](sg::BorrowedStream on) { gate.hold(on.get()); }, {root}));
      must(traced ? buffer.add_trace(adding(rig.cell + 1, 1), {root})
                  : buffer.add_kernel({test::add, {}, rig.cell + 1, 1}, {root}));
      must(buffer.finalize());
      CHECK(overlaps(gate, buffer.submit(rig.stream)));
    }
    if (hip_before(503)) continue;  // There a fork is the stream that it came from.
    const test::Gate gate;
    const auto forked = [&](sg::Recording& recording) {
      add_on(recording.stream(), rig.cell, 1);
      gate.hold(must(recording.fork()).get());
      add_on(recording.stream(), rig.cell + 1, 1);  // A chain would put this behind the gate.
    };
    const auto graph = must(rig.recorder.record(forked, {CaptureMode::this_thread, false, granted}));
    CHECK(overlaps(gate, graph.launch(rig.stream)));
  }
}

GPU_TEST("A raw child graph with branches keeps its order, or is refused by name") {
  WorkBuilder builder;
  const Rig& rig = builder.rig;
  Work work = work_of(Work::Kind::wired, paths(3, 2, 1));
  builder.expect(work);
  const auto outer = rig.recorder.record(doing([&](sg::BorrowedStream stream) {
    GPU(Graph_t) inner = nullptr;
    Node node = nullptr;
    must(GPU(StreamBeginCapture)(rig.other.get(), GPU(StreamCaptureModeRelaxed)));
    builder.wire(work, rig.other);
    must(GPU(StreamEndCapture)(rig.other.get(), &inner));
    must(GPU(GraphAddChildGraphNode)(&node, capture_of(stream).graph, nullptr, 0, inner));
    must(GPU(GraphDestroy)(inner));
    continue_after(stream, {node});
  }));
  REQUIRE(code(outer) == (hip_before(507) ? Errc::unsupported : Errc::ok));
  if (outer) CHECK(builder.fault_of(rig.stream, [&] { must(outer->launch(rig.stream)); }) == no_fault);
}

// Hidden, and run with 64 hardware queues: with four, HIP 6.4 can crash on the caller's own diamond.
GPU_TEST("A graph launched into a caller's forked capture keeps its place", "[.][order]") {
  if (hip_before(503)) SKIP("this runtime never releases a raw fork");
  WorkBuilder builder;
  const Rig& rig = builder.rig;
  GPU(Event_t) event = nullptr;
  must(GPU(EventCreateWithFlags)(&event, GPU(EventDisableTiming)));
  const auto follow = [&](sg::BorrowedStream waiter, sg::BorrowedStream producer) {
    must(GPU(EventRecord)(event, producer.get()));
    must(GPU(StreamWaitEvent)(waiter.get(), event, 0));
  };
  // Parts 0 and 1 lead, 2 and 3 run beside 4 and 5, and 6 and 7 follow.
  Work work = work_of(Work::Kind::wired, paths(2, 2, 2), work_of(Work::Kind::wired, paths(2, 1, 0)));
  builder.expect(work);
  RawCapture capture{rig.stream.get(), GPU(StreamCaptureModeRelaxed)};
  for (std::size_t i = 0; i < work.parts.size(); ++i) {
    if (i == 2) follow(rig.other, rig.stream);
    if (i == 6) follow(rig.stream, rig.other);
    must(builder.record(work.parts[i]).launch(i == 4 || i == 5 ? rig.other : rig.stream));
  }
  const test::RawGraph raw = capture.end();
  CHECK(builder.fault_of(rig.stream, [&] { raw.launch(rig.stream.get()); }) == no_fault);
  must(GPU(EventDestroy)(event));
}

GPU_TEST("A rewired graph does not keep its old edges") {
  WorkBuilder builder;
  const Rig& rig = builder.rig;
  // Each node has as many predecessors in one as in the other, which is all that HIP compares.
  Work first = work_of(Work::Kind::wired, {{}, {0}, {0}, {1}, {2}, {3, 4}});
  Work second = work_of(Work::Kind::wired, {{}, {0}, {0}, {1}, {1}, {2, 4}});
  builder.expect(first);
  auto graph = builder.record(first);
  builder.expect(second);
  // Where a fork is the stream that it came from, both are one chain.
  CHECK(rig.update(graph, builder.body_of(second)) ==
        (hip_before(503) ? same_shape_update() : GraphUpdate::rebuilt));
  CHECK(builder.fault_of(rig.stream, [&] { must(graph.launch(rig.stream)); }) == no_fault);
}

}  // namespace graph_test
