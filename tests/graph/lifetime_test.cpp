// A graph may go at any time. What it needs lives until its last launch is done, and is freed once.
#include <optional>
#include <thread>

#include "helpers.hpp"

namespace graph_test {

GPU_TEST("A graph that was never launched is freed at once, with no wait or event") {
  const Rig rig;
  int freed = 0;
  auto graph = rig.record(attaching(freed, diamond(rig.cell)));
  must(graph.attach(std::make_shared<Witness>(freed)));
  CHECK(freed == 0);
  const tap::Log log;
  CHECK_OK(graph.close());
  CHECK(freed == 2);
  CHECK(tap::live().execs == 0);
  CHECK(log.host_waits() + log.creations() + log.count("EventQuery") == 0);
}

GPU_TEST("A graph dropped in flight keeps its attachments until its launches are done") {
  const Rig rig;
  int freed = 0;
  auto graph = rig.record(attaching(freed, diamond(rig.cell)));
  must(graph.attach(std::make_unique<Witness>(freed)));
  const std::size_t pieces = tap::live().execs;
  rig.run(graph);
  const test::Gate gate;
  gate.hold(rig.other.get());
  must(graph.launch(rig.other));
  must(graph.launch(rig.stream));

  const tap::Log log;
  SECTION("closed") { CHECK_OK(graph.close()); }
  SECTION("replaced") { graph = rig.record(adding(rig.cell, 1)); }
  CHECK_OK(rig.queue.collect());
  CHECK(freed == 0);
  CHECK(log.host_waits() == 0);
  CHECK(log.count("GraphExecDestroy") == 0);

  gate.open();
  CHECK_OK(rig.queue.drain());
  CHECK(rig.cells[3] == 3);
  CHECK(freed == 2);
  CHECK(log.count("GraphExecDestroy") == pieces);
  CHECK(log.count("DeviceSynchronize") == 0);
}

GPU_TEST("A later launch frees what has finished") {
  const Rig rig;
  int freed = 0;
  const auto next = rig.record(adding(rig.cell, 1));
  {
    const test::Gate gate;
    gate.hold(rig.stream.get());
    must(rig.record(attaching(freed, adding(rig.cell, 1))).launch(rig.stream));
  }
  must(GPU(DeviceSynchronize)());
  CHECK(freed == 0);
  CHECK(rig.run(next) == 2);
  CHECK(freed == 1);
}

GPU_TEST("The last holder of a queue waits for the launches, and for nothing else") {
  const Rig rig;
  int freed = 0;
  auto graph = must(must(sg::GraphRecorder::create(gpu0)).record(attaching(freed, diamond(rig.cell))));
  // At this priority it shares a hardware queue neither with the launch stream nor with a branch.
  const auto other = must(sg::OwnedStream::create(gpu0, {{}, streamguard::Priority::high}));
  const test::Gate unrelated;
  unrelated.hold(other.get());
  const test::Gate gate;
  gate.hold(rig.stream.get());
  must(graph.launch(rig.stream));

  const tap::Log log;
  bool waited = false;
  std::thread opener{[&] {
    // The wait is a long series of polls.
    while (!waited && !gate.expired()) {
      waited = log.count(test::mark_poll) > 10;
      std::this_thread::yield();
    }
    gate.open();
  }};
  CHECK_OK(graph.close());
  CHECK(rig.cells[3] == 1);
  opener.join();
  CHECK(waited);
  CHECK(freed == 1);
  CHECK_FALSE(unrelated.expired());
}

GPU_TEST("A graph outlives the stream of its last launch, even if a new one captures at that address") {
  const Rig rig;
  int freed = 0;
  auto graph = rig.record(attaching(freed, diamond(rig.cell)));
  auto owner = must(sg::OwnedStream::create(gpu0));
  must(graph.launch(owner.borrow()));
  must(owner.close());
  owner = must(sg::OwnedStream::create(gpu0));

  RawCapture raw{owner.get()};
  add_on(owner.borrow(), rig.cell + 4, 1);
  must(graph.launch(rig.stream));
  must(graph.close());
  must(rig.queue.drain());
  raw.replay();
  CHECK(freed == 1);
  CHECK(rig.cells[3] == 2);
  CHECK(rig.cells[4] == 1);
}

GPU_TEST("Graphs, streams, pools and caches can be dropped during a capture") {
  const Rig rig;
  int freed = 0;
  std::optional stream{must(sg::OwnedStream::create(gpu0))};
  std::optional events{must(sg::EventPool::create(gpu0))};
  std::optional cache{rig.cache(0)};
  std::vector<sg::Graph> graphs;
  const Body body = attaching(freed, diamond(rig.cell + 4));
  graphs.push_back(rig.record(body));
  graphs.push_back(rig.record(body));
  graphs.push_back(must(must(sg::GraphRecorder::create(gpu0)).record(body)));
  must(graphs[1].launch(rig.stream));
  must(graphs[2].launch(rig.stream));
  must(cache->run(GraphKey{}, rig.stream, body));
  must(events->wait(stream->borrow(), rig.stream));

  const auto drop_all = [&] {
    add_on(rig.stream, rig.cell, 1);
    graphs.clear();
    cache.reset();
    events.reset();
    stream.reset();
    must(rig.queue.drain());
    add_on(rig.stream, rig.cell, 2);
  };
  SECTION("begun by the library") {
    auto capture = must(rig.recorder.begin(rig.stream));
    drop_all();
    rig.run(must(capture.end()));
  }
  SECTION("begun by a raw call, in global mode") {
    RawCapture raw{rig.stream.get()};
    drop_all();
    raw.replay();
  }
  CHECK(rig.result() == 3);
  CHECK(rig.cells[7] == 3);
  CHECK(freed == 4);
}

GPU_TEST("An attachment may free device memory while its thread captures") {
  const Rig rig;
  auto graph = rig.record(adding(rig.cell, 1));
  must(graph.attach(std::make_unique<Ints>(0)));
  auto capture = must(rig.recorder.begin(rig.stream));
  add_on(rig.stream, rig.cell, 1);
  const tap::Log log;
  must(graph.close());
  CHECK(log.count("Free") + log.count("HostFree") == 1);
  CHECK(rig.run(must(capture.end())) == 1);
}

GPU_TEST("A recording keeps the attachments of a graph that is launched into it") {
  const Rig rig;
  int freed = 0;
  auto inner = rig.record(attaching(freed, adding(rig.cell, 1)));
  must(inner.attach(std::make_unique<Witness>(freed)));
  auto outer = rig.record([&](sg::Recording& recording) { return inner.launch(recording.stream()); });
  must(inner.close());
  CHECK(rig.run(outer) == 1);
  CHECK(freed == 0);
  must(outer.close());
  must(rig.queue.drain());
  CHECK(freed == 2);
}

GPU_TEST("Any recording keeps a graph's attachments, while a raw capture refuses the graph and survives") {
  const Rig rig;
  int freed = 0;
  auto graph = rig.record(attaching(freed, adding(rig.cell, 100)));
  RawCapture raw{rig.stream.get()};
  CHECK(graph.launch(rig.stream).code() == Errc::attachments_not_kept);
  add_on(rig.stream, rig.cell, 1);
  raw.replay();
  CHECK(rig.result() == 1);

  const auto stranger = must(sg::GraphRecorder::create(gpu0));
  const Body nest = [&](sg::Recording& recording) { return graph.launch(recording.stream()); };
  auto outer = must(stranger.record(nest));
  must(graph.close());
  CHECK((rig.run(outer) == 101 && freed == 0));
  must(outer.close());
  must(stranger.release_queue().drain());
  CHECK(freed == 1);
}

GPU_TEST("A cache may be closed or replaced by its own body, eager step or deleter") {
  const Rig rig;
  enum Who { body, step, deleter };
  for (const Who who : {body, step, deleter}) {
    for (int last = 1; last <= (who == step ? 3 : 2); ++last) {  // A warm-up, the recording call and a hit.
      CAPTURE(who, last);
      auto cache = must(sg::GraphCache::create(gpu0, {1, 1}));
      const int before = rig.result();
      int call = 0;
      const auto close_if = [&](Who now) {
        if (now != who || call != last) return;
        must(cache.close());
        if (last == 2) cache = rig.cache(0);
      };
      const Body work = [&](sg::Recording& recording) {
        add_on(recording.stream(), rig.cell, 1);
        close_if(body);
        must(recording.eager([&](sg::BorrowedStream) { close_if(step); }));
        add_on(must(recording.fork()), rig.cell, 10);
        return Status{};
      };
      while (call < last) {
        const test::Gate gate;
        gate.hold(rig.other.get());
        must(cache.release_queue().release_after(
            rig.other, std::shared_ptr<int>{rig.cell, [&](int*) { close_if(deleter); }}));
        gate.open();
        must(rig.other.sync());
        ++call;
        CHECK(rig.run(cache, GraphKey{}, work) == before + 11 * call);
      }
      CHECK(cache.size() == 0);
    }
  }
}

GPU_TEST("A recorder or a graph may be closed by its own body, eager step or deleter") {
  const Rig rig;
  auto recorder = must(sg::GraphRecorder::create(gpu0));
  std::optional<sg::Graph> graph;
  const Body closing = doing([&](sg::BorrowedStream stream) {
    must(recorder.close());
    graph.reset();
    add_on(stream, rig.cell, 1);
  });
  graph = must(recorder.record(closing));
  CHECK(rig.run(*graph) == 1);

  recorder = must(sg::GraphRecorder::create(gpu0));
  CHECK_OK(recorder.update(*graph, closing));
  CHECK_FALSE(graph.has_value());

  graph = must(must(sg::GraphRecorder::create(gpu0)).record(Body{[&](sg::Recording& recording) {
    must(recording.eager([&](sg::BorrowedStream) { graph.reset(); }));
    return diamond(rig.cell)(recording);
  }}));
  CHECK(rig.run(*graph) == 2);
  CHECK_FALSE(graph.has_value());

  graph = rig.record(adding(rig.cell, 1));
  const test::Gate gate;
  gate.hold(rig.other.get());
  must(rig.queue.release_after(rig.other, std::shared_ptr<int>{rig.cell, [&](int*) { graph.reset(); }}));
  gate.open();
  must(rig.other.sync());
  CHECK(rig.run(*graph) == 3);
  CHECK_FALSE(graph.has_value());
}

GPU_TEST("A refused attachment stays with the caller") {
  const Rig rig;
  int freed = 0;
  auto graph = rig.record(adding(rig.cell, 1));
  must(graph.close());
  auto witness = std::make_unique<Witness>(freed);
  CHECK(graph.attach(std::move(witness)).code() == Errc::invalid_state);
  CHECK(freed == 0);

  auto capture = must(rig.recorder.begin(rig.stream));
  must(capture.abort());
  // NOLINTNEXTLINE(bugprone-use-after-move): it was refused
  CHECK(capture.recording().attach(std::move(witness)).code() == Errc::invalid_state);
  CHECK(witness != nullptr);  // NOLINT(bugprone-use-after-move)
}

}  // namespace graph_test
