// Eager steps: operators that cannot be captured, called in their place in every launch.
#include <chrono>
#include <random>
#include <stdexcept>

#include "helpers.hpp"

namespace graph_test {
namespace {

/// An operator that cannot be captured: it waits, notes cell[0] on the host, and then triples it.
std::function<void(sg::BorrowedStream)> peeking(int* cell, std::vector<int>& seen) {
  return [cell, &seen](sg::BorrowedStream stream) {
    must(stream.sync());
    seen.push_back(*cell);
    mul_on(stream, cell, 3);
  };
}

/// In `script`, '+' adds 1 and 'e' is a `peeking` step.
Body scripted(const std::string& script, int* cell, std::vector<int>& seen) {
  return [=, &seen](sg::Recording& recording) {
    for (const char action : script) {
      if (action == '+') add_on(recording.stream(), cell, 1);
      if (action == 'e') STREAMGUARD_TRY(recording.eager(peeking(cell, seen)));
    }
    return Status{};
  };
}

GPU_TEST("An eager step runs once in each launch and each cached call, between the work around it") {
  const Rig rig;
  for (const std::string script : {"+e+", "e+", "+e", "e", "ee", "++e+ee++e"}) {
    CAPTURE(script);
    std::vector<int> seen;
    const Body body = scripted(script, rig.cell, seen);
    const auto graph = rig.record(body);
    const auto baseline =
        must(rig.recorder.record(body, {CaptureMode::global, false, sg::GraphCapabilities{}}));
    auto capture = must(rig.recorder.begin(rig.other));
    must(body(capture.recording()));
    const auto captured = must(capture.end());
    CHECK(seen.empty());
    CHECK(graph.node_count() == script.size());
    CHECK(graph.native() == nullptr);

    const auto cache = rig.cache(1);
    for (const sg::Graph* launched : std::array<const sg::Graph*, 7>{&graph, &graph, &baseline, &captured}) {
      std::vector<int> expected;
      int value = rig.cells[0] = 1 + rig.result() % 7;
      for (const char action : script) value = action == '+' ? value + 1 : 3 * expected.emplace_back(value);
      CHECK((launched ? rig.run(*launched) : rig.run(cache, GraphKey{}, body)) == value);
      CHECK(std::exchange(seen, {}) == expected);
    }
    CHECK(counted(cache) == "hits 1, warmups 1, records 1");
  }
}

GPU_TEST("Open forks are joined before an eager step, and go on behind it") {
  const Rig rig;
  const auto cache = rig.cache(0);
  const test::Gate gate;
  const Body body = [&](sg::Recording& recording) {
    const auto side = must(recording.fork());
    add_on(recording.stream(), rig.cell + 1, 1);
    gate.hold(side.get());
    add_on(side, rig.cell, 1);
    must(recording.eager([&](sg::BorrowedStream stream) {
      if (!gate.is_open()) CHECK(stream.sync_for(std::chrono::milliseconds{5}).code() == Errc::timed_out);
      gate.open();
      mul_on(stream, rig.cell, 3);
    }));
    add_on(side, rig.cell, 10);
    return Status{};
  };
  CHECK(rig.run(cache, GraphKey{}, body) == 13);
  CHECK(rig.run(cache, GraphKey{}, body) == 52);
  CHECK(counted(cache) == "hits 1, records 1");
}

GPU_TEST("A stream of the caller's has to be joined before an eager step, and can be forked again after it") {
  if (!test::Runtime::forks_leave_capture()) SKIP("this runtime cannot fork");
  const Rig rig;
  const auto events = must(sg::EventPool::create(gpu0));
  for (const bool joined : {true, false}) {
    const auto cache = rig.cache(0);
    const Body body = [&](sg::Recording& recording) {
      for (int part = 0; part < 2; ++part) {
        must(events.wait(rig.other, recording.stream()));
        add_on(rig.other, rig.cell, 1);
        if (joined) must(events.wait(recording.stream(), rig.other));
        STREAMGUARD_TRY(recording.eager([](sg::BorrowedStream) {}));
      }
      return joined ? Status{} : events.wait(recording.stream(), rig.other);
    };
    rig.cells[0] = 0;
    for (int call = 1; call <= 2; ++call) CHECK(rig.run(cache, GraphKey{}, body) == 2 * call);
    CHECK(cache.fallback_reason(GraphKey{}).code() == (joined ? Errc::ok : Errc::capture_unjoined));
  }
}

GPU_TEST("Random forks, joins and eager steps give what the same calls give one after the other") {
  const Rig rig;
  auto* cells = reinterpret_cast<unsigned*>(rig.cell);
  for (unsigned seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    // Lane i writes cell i. It reads another's only between two joins, and a step reads and writes all.
    const Body body = [&](sg::Recording& recording) {
      std::mt19937 random{seed};
      std::vector lanes{recording.stream()};
      for (unsigned salt = 0; salt < 24; ++salt) {
        const std::size_t a = random() % lanes.size();
        const std::size_t b = random() % lanes.size();
        const auto action = random() % 8;
        if (action < 2 && lanes.size() < 4) lanes.push_back(must(recording.fork(lanes[a])));
        if (action == 2) must(recording.join(lanes[a], lanes[b]));
        must(test::launch(lanes[a].get(), test::combine, cells + a, cells + a,
                          action == 2 ? cells + b : nullptr, salt));
        if (action == 2) must(recording.join(lanes[b], lanes[a]));
        if (action != 3) continue;
        must(recording.eager([cells](sg::BorrowedStream stream) {
          for (unsigned i = 0; i < 4; ++i)
            must(test::launch(stream.get(), test::combine, cells + i, cells + i, cells + (i + 1) % 4, i));
        }));
      }
      return Status{};
    };
    const auto cache = rig.cache(1);
    std::vector<std::vector<int>> results;
    for (int call = 0; call < 3; ++call) {
      std::fill_n(rig.cell, 4, 1);
      rig.run(cache, GraphKey{}, body);
      results.emplace_back(rig.cell, rig.cell + 4);
    }
    CHECK(results == decltype(results)(3, results.front()));
    CHECK(cache.counters().hits == 1);
  }
}

GPU_TEST("A step that fails or throws ends that launch, and the next one works") {
  const Rig rig;
  const auto cache = rig.cache(0);
  enum { fine, error, bad, throws, relaunches } mode = fine;
  const Body body = [&](sg::Recording& recording) {
    add_on(recording.stream(), rig.cell, 1);
    must(recording.eager([&](sg::BorrowedStream stream) {
      if (mode == throws) throw std::logic_error{"mine"};
      if (mode == bad) bad_launch(stream);
      if (mode == relaunches) return cache.replay(GraphKey{}, stream);
      return mode == error ? Status{Errc::not_found, "mine"} : Status{};
    }));
    add_on(recording.stream(), rig.cell, 100);
    return Status{};
  };
  for (const auto& [next, expected] :
       {std::pair{error, Errc::not_found}, {bad, Errc::launch_failed}, {relaunches, Errc::invalid_state}}) {
    mode = next;
    CHECK(cache.run(GraphKey{}, rig.stream, body).code() == expected);
  }
  mode = throws;
  CHECK_THROWS_AS(rig.run(cache, GraphKey{}, body), std::logic_error);
  CHECK(rig.result() == 4);
  mode = fine;
  CHECK(rig.run(cache, GraphKey{}, body) == 105);
  CHECK(cache.is_recorded(GraphKey{}));
}

GPU_TEST("Work with an eager step is refused inside a capture, and a cache around it stays eager") {
  const Rig rig;
  std::vector<int> seen;
  const Body body = scripted("e+", rig.cell, seen);
  const auto graph = rig.record(body);
  const auto inner = rig.hasty_cache();
  rig.run(inner, GraphKey{1}, body);
  {
    RawCapture raw{rig.stream.get()};
    for (const Status& refused :
         {graph.launch(rig.stream), inner.replay(GraphKey{1}, rig.stream),
          inner.run(GraphKey{1}, rig.stream, body), inner.run(GraphKey{2}, rig.stream, body)}) {
      CHECK(refused.code() == Errc::stream_capturing);
    }
    add_on(rig.stream, rig.cell, 1);
    raw.replay();
  }
  const auto outer = rig.cache(0);
  CHECK(rig.run(outer, GraphKey{},
                [&](sg::Recording& recording) { return graph.launch(recording.stream()); }) == 7);
  CHECK(mentions(outer.fallback_reason(GraphKey{}), "steps on the host"));
  CHECK(seen == std::vector{0, 2});
}

GPU_TEST("A recording that fails around a step has run nothing, so the eager call runs it all once") {
  const Rig rig;
  for (const std::size_t broken : {0U, 1U}) {
    const auto cache = rig.cache(0);
    std::vector<int> seen;
    rig.cells[0] = 0;
    const Body body = [&](sg::Recording& recording) {
      const auto side = must(recording.fork());
      for (std::size_t part = 0; part < 2; ++part) {
        static_cast<void>(test::launch(side.get(), test::add, rig.cell, 1));
        if (part == broken) static_cast<void>(forbidden_call());
        static_cast<void>(recording.eager(peeking(rig.cell, seen)));
      }
      return Status{};
    };
    CHECK(rig.run(cache, GraphKey{}, body) == 12);
    CHECK(seen == std::vector{1, 4});
    CHECK(cache.fallback_reason(GraphKey{}).code() == Errc::capture_invalidated);
  }
}

GPU_TEST("A step's body lives until its launches are done, and an update replaces it") {
  const Rig rig;
  int freed = 0;
  const auto multiplying = [&](int by) {
    return [&, by](sg::Recording& recording) {
      add_on(recording.stream(), rig.cell, by);
      return recording.eager([cell = rig.cell, by, witness = std::make_unique<Witness>(freed)](
                                 sg::BorrowedStream stream) { mul_on(stream, cell, by); });
    };
  };
  auto graph = rig.record(multiplying(2));
  const test::Gate gate;
  gate.hold(rig.other.get());
  must(graph.launch(rig.other));
  rig.update(graph, multiplying(10));
  must(graph.launch(rig.stream));
  must(graph.close());
  must(rig.queue.collect());
  CHECK(freed == 0);
  gate.open();
  must(rig.queue.drain());
  CHECK(freed == 2);
  CHECK(rig.result() == 140);
}

GPU_TEST("What a step's body owns outlives its work when the cache runs eagerly, too") {
  int freed = 0;
  const Rig rig;
  const auto cache = rig.cache(1);
  const test::Gate gate;
  gate.hold(rig.stream.get());
  must(cache.run(GraphKey{}, rig.stream, Body{[&](sg::Recording& recording) {
                   return recording.eager([&, witness = std::make_unique<Witness>(freed)](
                                              sg::BorrowedStream stream) { add_on(stream, rig.cell, 1); });
                 }}));
  CHECK(freed == 0);
  gate.open();
  must(rig.queue.drain());
  CHECK(freed == 1);
  CHECK(rig.result() == 1);
}

GPU_TEST("A launch with a step that does not wait makes no wait and creates nothing") {
  const Rig rig;
  const auto graph = rig.record([&](sg::Recording& recording) {
    add_on(recording.stream(), rig.cell, 1);
    must(recording.eager([cell = rig.cell](sg::BorrowedStream stream) { add_on(stream, cell, 10); }));
    add_on(recording.stream(), rig.cell, 100);
    return Status{};
  });
  rig.run(graph);
  const test::Allocations allocations;
  must(graph.launch(rig.stream));
  const std::size_t allocated = allocations.count();
  const tap::Log log;
  must(graph.launch(rig.stream));
  CHECK(allocated + log.creations() + log.host_waits() == 0);
  CHECK(log.count("GraphLaunch") == 2);
  CHECK(rig.result() == 333);
}

}  // namespace
}  // namespace graph_test
