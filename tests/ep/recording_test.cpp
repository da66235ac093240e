// Graphs by gpu_graph_id, for hosts that begin and end a run in different hooks.
#include <optional>
#include <stdexcept>
#include <thread>

#include "ep/rig.hpp"

namespace test::ep {
namespace {

/// A stream in a run that is being recorded under id 1, and has added 1 to the counter.
sg::RunStream recording(Rig& rig) {
  auto stream = must(rig.provider.acquire());
  REQUIRE_OK(stream.start_run());
  REQUIRE_OK(stream.begin_graph(sg::GraphKey{1}));
  REQUIRE_OK(stream.launch(rig.adding(1)));
  REQUIRE(must(stream.stream().is_capturing()));
  return stream;
}

sg::Status hooked_run(Rig& rig) {
  auto run = rig.provider.begin_run();
  if (!run) return run.error();
  run->fail(run->begin_graph(sg::GraphKey{1}));
  run->fail(run->launch(rig.adding(1)));
  return run->end(Sync::yes);
}

}  // namespace

GPU_TEST("After its warm-up a split run is recorded on its own stream, and its end launches it once") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig rig{mode};
    const sg::GraphKey key{1};
    for (int i = 0; i < 3; ++i) CHECK_OK(hooked_run(rig));
    CHECK(rig.counter[0] == 3);
    rig.counter[0] = 2;

    auto stream = recording(rig);
    CHECK_OK(stream.flush());
    CHECK_FALSE(rig.provider.has_graph(key));
    CHECK(rig.counter[0] == 2);
    CHECK_OK(stream.end_run(Sync::yes));
    CHECK(rig.counter[0] == 3);
    CHECK(rig.provider.has_graph(key));
    CHECK_OK(rig.provider.replay(key, Sync::yes));
    CHECK(rig.counter[0] == 4);

    CHECK_OK(hooked_run(rig));  // A host that does not replay gets an eager run, and not both.
    CHECK(rig.counter[0] == 5);
    CHECK(rig.provider.graph_counters().records == 1);
  }
}

GPU_TEST("Recording a split run does not wait for earlier work") {
  Rig rig{Mode::user_stream, no_warmup()};
  const tap::Log log;
  CHECK_OK(recording(rig).end_run(Sync::no));
  CHECK(log.count("GraphLaunch", rig.user.get()) == 1);
  CHECK(log.host_waits() == 0);
}

GPU_TEST(
    "A split run that fails while it is recorded says that its work has not run, and later runs are eager") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig rig{mode, no_warmup()};
    auto stream = recording(rig);
    stream.fail({Errc::unsupported, "an operator failed"});
    CHECK(stream.end_run(Sync::yes).message() ==
          "unsupported: this run's work was being recorded, and has not run: an operator failed");
    CHECK(rig.counter[0] == 0);
    CHECK(code(rig.provider.fallback_reason(sg::GraphKey{1})) == Errc::unsupported);
    CHECK_OK(stream.begin_graph(sg::GraphKey{1}));
    CHECK_OK(stream.launch(rig.adding(1)));
    CHECK_OK(stream.end_run(Sync::yes));
    CHECK(rig.counter[0] == 1);
    CHECK(tap::live().execs == 0);
  }
}

GPU_TEST(
    "A stream that a failed capture ruins is replaced if it is the provider's, and named if it is the "
    "user's") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig rig{mode, no_warmup()};
    auto stream = recording(rig);
    const sg::BorrowedStream ruined = stream.stream();
    const tap::StuckCaptures stuck;
    std::optional<tap::Fault> fault;
    if (is_cuda || runtime_version() >= 602) {
      CHECK(GPU(StreamSynchronize)(ruined.get()) != GPU(Success));
    } else {
      fault.emplace("StreamEndCapture", 1, tap::error::capture_invalidated);  // These never invalidate.
    }
    CHECK(code(stream.end_run(Sync::yes)) == Errc::stream_unusable);
    CHECK((stream.stream() == ruined) == (mode == Mode::user_stream));
    if (mode == Mode::user_stream) continue;
    CHECK_OK(stream.launch(rig.adding(1)));
    CHECK_OK(rig.provider.sync());
    CHECK(rig.counter[0] == 1);
  }
}

GPU_TEST("A run that is cut short while it is recorded runs what it has, and leaves no partial graph") {
  Rig rig{Mode::own_streams, hasty(no_warmup())};
  SECTION("a scope that is left without an end") {
    auto run = rig.provider.begin_run();
    REQUIRE_OK(run->begin_graph(sg::GraphKey{1}));
    REQUIRE_OK(run->launch(rig.adding(1)));
  }
  SECTION("a stream that is dropped") { recording(rig); }
  SECTION("a body that throws") {
    auto stream = recording(rig);
    const Body throwing = [](sg::BorrowedStream) -> sg::Status { throw std::domain_error{"from the body"}; };
    CHECK_THROWS_AS(stream.launch(throwing), std::domain_error);
    CHECK_OK(stream.end_run(Sync::no));
  }
  CHECK_OK(rig.provider.sync());
  CHECK(rig.counter[0] == 1);
  CHECK_FALSE(rig.provider.has_graph(sg::GraphKey{1}));
  CHECK_OK(hooked_run(rig));
  CHECK(rig.provider.has_graph(sg::GraphKey{1}));
  CHECK(rig.counter[0] == 2);
}

GPU_TEST("A recorded run must end on its thread, and keeps its error until it does") {
  Rig rig{Mode::user_stream, no_warmup()};
  auto stream = recording(rig);
  CHECK(code(stream.begin_graph(sg::GraphKey{2})) == Errc::invalid_state);
  on_new_thread([&] { CHECK(code(stream.end_run(Sync::yes)) == Errc::wrong_thread); });
  CHECK(code(stream.end_run(Sync::yes)) == Errc::invalid_state);
  CHECK_FALSE(rig.provider.has_graph(sg::GraphKey{1}));
}

GPU_TEST("A stream that is dropped on another thread in mid-recording is reported, and serves no later run") {
  NEED_VIRTUAL_GPUS();
  Rig rig{Mode::own_streams, no_warmup()};
  std::optional stream{recording(rig)};
  const sg::BorrowedStream capturing = stream->stream();
  on_new_thread([&] { stream.reset(); });
  const auto reports = take_reports();
  REQUIRE_FALSE(reports.empty());
  CHECK(reports.front().code() == Errc::wrong_thread);
  CHECK(rig.next_stream() != capturing);
  CHECK_OK(hooked_run(rig));
  CHECK_OK(rig.provider.sync());
  CHECK(rig.counter[0] == 1);

  GPU(Graph_t) graph = nullptr;
  REQUIRE(GPU(StreamEndCapture)(capturing.get(), &graph) == GPU(Success));
  CHECK(GPU(GraphDestroy)(graph) == GPU(Success));
}

GPU_TEST("An id that is released while it is recorded still runs, and is not kept") {
  Rig rig{Mode::user_stream, no_warmup()};
  auto stream = recording(rig);
  on_new_thread([&] { CHECK(rig.provider.release_graph(1)); });
  CHECK_OK(stream.end_run(Sync::yes));
  CHECK(rig.counter[0] == 1);
  CHECK_FALSE(rig.provider.has_graph(sg::GraphKey{1}));
}

GPU_TEST("While a run records a stream, sync on another thread waits for the work from before") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig rig{mode, no_warmup()};
    const Gate gate;
    hold(gate, rig.next_stream());
    REQUIRE_OK(rig.run(rig.adding(10), Sync::no));
    auto stream = recording(rig);
    on_new_thread([&] { CHECK(blocks_in(mark_poll, nullptr, gate, [&] { return rig.provider.sync(); })); });
    CHECK(rig.counter[0] == 10);
    CHECK(code(rig.provider.sync()) == Errc::stream_capturing);
    CHECK_OK(stream.end_run(Sync::yes));
    CHECK(rig.counter[0] == 11);
  }
}

GPU_TEST("While another thread waits for the stream, a run's recording is put off") {
  for (const bool by_run : {false, true}) {
    Rig rig{Mode::user_stream, hasty(no_warmup())};
    auto stream = must(rig.provider.acquire());
    const Gate gate;
    hold(gate, rig.user.borrow());
    const tap::Log log;
    sg::Status synced;
    std::thread waiter{[&] { synced = by_run ? rig.run(rig.adding(1), Sync::yes) : rig.provider.sync(); }};
    CHECK(log.wait_for("StreamSynchronize", rig.user.get()));
    CHECK_OK(stream.begin_graph(sg::GraphKey{1}));
    CHECK(log.count("StreamBeginCapture") == 0);
    gate.open();
    waiter.join();
    CHECK_OK(synced);
    CHECK_OK(stream.end_run(Sync::no));
    CHECK_OK(hooked_run(rig));
    CHECK(rig.provider.has_graph(sg::GraphKey{1}));
  }
}

GPU_TEST("A split run that cannot be recorded goes on eagerly") {
  Rig rig{Mode::own_streams};
  rig.provider = must(sg::ProviderStreams::create(sg::ProviderOptions{rig.device, nullptr}, no_warmup()));
  CHECK_OK(hooked_run(rig));
  CHECK(rig.counter[0] == 1);
  CHECK(contains(rig.provider.fallback_reason(sg::GraphKey{1}).text(), "null stream"));
}

GPU_TEST("A split run that queues nothing succeeds, and its id stays eager") {
  const Rig rig{Mode::user_stream, no_warmup()};
  auto run = rig.provider.begin_run();
  CHECK_OK(run->begin_graph(sg::GraphKey{1}));
  CHECK_OK(run->end(Sync::yes));
  CHECK(code(rig.provider.fallback_reason(sg::GraphKey{1})) == Errc::capture_empty);
}

}  // namespace test::ep
