// Graphs by gpu_graph_id, for runs that are one body.
#include "ep/rig.hpp"

namespace test::ep {

GPU_TEST("Each graph id has two eager runs of its own, is recorded in the next two, and then replays") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig rig{mode};
    for (int run = 1; run <= 5; ++run) {
      for (const int id : {0, 7}) {
        CHECK(rig.provider.has_graph(sg::GraphKey{id}) == (run > 4));
        CHECK_OK(rig.run_graph(sg::GraphKey{id}, rig.adding(id == 0 ? 1 : 100), Sync::yes));
      }
      CHECK(rig.counter[0] == 101 * run);
      CHECK(rig.body_calls == 2 * std::min(run, 4));
    }
    const sg::GraphCacheCounters counters = rig.provider.graph_counters();
    CHECK(counters.warmups == 4);
    CHECK(counters.records == 2);
    CHECK(counters.hits == 4);
  }
}

GPU_TEST("Graph id -1 is never recorded, and no id is while graphs are off") {
  for (const bool enabled : {true, false}) {
    sg::ProviderConfig config = one_warmup();
    config.graphs.enabled = enabled;
    Rig rig{Mode::own_streams, config};
    const sg::GraphKey key{enabled ? sg::RunOptions::no_graph : 1};
    const tap::Log log;
    for (int i = 0; i < 3; ++i) {
      CHECK_OK(rig.run_graph(key, rig.adding(1), Sync::yes));
      auto run = rig.provider.begin_run();
      CHECK_OK(run->begin_graph(key));
      CHECK_OK(run->launch(rig.adding(1)));
      CHECK_OK(run->end(Sync::yes));
    }
    CHECK(rig.counter[0] == 6);
    CHECK(log.count("StreamBeginCapture") == 0);
    CHECK(code(rig.provider.replay(key, Sync::no)) == Errc::not_found);
  }
}

GPU_TEST("A replay waits only if asked") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig rig{mode, hasty(one_warmup())};
    const sg::GraphKey key{1};
    for (int i = 0; i < 2; ++i) REQUIRE_OK(rig.run_graph(key, rig.adding(1), Sync::yes));
    const sg::BorrowedStream stream = rig.next_stream();
    const Gate gate;
    hold(gate, stream);
    const tap::Log log;
    CHECK_OK(rig.provider.replay(key, Sync::no));
    CHECK_OK(rig.run_graph(key, rig.adding(1), Sync::no));
    CHECK(code(rig.provider.replay(sg::GraphKey{2}, Sync::yes)) == Errc::not_found);
    CHECK(log.count("GraphLaunch", stream.get()) == 2);
    CHECK(log.host_waits() == 0);
    CHECK(rig.counter[0] == 2);
    CHECK(blocks_in("StreamSynchronize", stream.get(), gate,
                    [&] { return rig.provider.replay(key, Sync::yes); }));
    CHECK(rig.counter[0] == 5);
  }
}

GPU_TEST("Releasing an id forgets all of its keys, also with a launch in flight, and no other id") {
  Rig rig{Mode::user_stream, hasty(one_warmup())};
  const sg::GraphKey keys[] = {sg::GraphKey{1}.value(1), sg::GraphKey{1}.value(2), sg::GraphKey{2}};
  for (const sg::GraphKey& key : keys) {
    for (int i = 0; i < 2; ++i) REQUIRE_OK(rig.run_graph(key, rig.adding(1), Sync::yes));
  }
  const Gate gate;
  hold(gate, rig.user.borrow());
  REQUIRE_OK(rig.provider.replay(keys[0], Sync::no));
  const tap::Log log;
  CHECK(rig.provider.release_graph(1));
  CHECK_FALSE(rig.provider.release_graph(1));
  CHECK(log.host_waits() == 0);
  for (const sg::GraphKey& key : keys) CHECK(rig.provider.has_graph(key) == (key.id() == 2));
  gate.open();
  CHECK_OK(rig.provider.release_queue().drain());
  CHECK(rig.counter[0] == 7);
  CHECK(tap::live().execs == 1);

  for (int i = 0; i < 3; ++i) CHECK_OK(rig.run_graph(keys[0], rig.adding(10), Sync::yes));
  CHECK(rig.counter[0] == 37);
}

GPU_TEST("What a body does through its run is part of the graph") {
  std::atomic<int> freed{0};
  Rig rig{Mode::user_stream, hasty(one_warmup())};
  const Buffer<int> copy{rig.device.value()};
  for (int i = 1; i <= 4; ++i) {
    auto run = rig.provider.begin_run();
    const Body body = [&](sg::BorrowedStream stream) {
      CHECK(run->stream() == stream);
      run->fail(run->launch(rig.adding(1)));
      run->fail(run->release_after(counted(freed)));
      return run->copy_async(copy.data(), rig.counter.data(), copy.bytes());
    };
    CHECK_OK(run->launch_graph(sg::GraphKey{1}, body));
    CHECK(run->stream() == rig.user.borrow());
    CHECK_OK(run->end(Sync::yes));
    CHECK(copy[0] == i);
  }
  CHECK(rig.body_calls == 2);
  CHECK_OK(rig.provider.release_queue().drain());
  CHECK(freed == 1);
  CHECK(rig.provider.release_graph(1));
  CHECK_OK(rig.provider.release_queue().drain());
  CHECK(freed == 2);
}

GPU_TEST("A body that cannot be recorded runs eagerly, once a run, and the reason is kept") {
  Rig rig{Mode::own_streams, one_warmup()};
  const sg::GraphKey key{1};
  for (int i = 1; i <= 4; ++i) {
    auto run = rig.provider.begin_run();
    const Body body = [&](sg::BorrowedStream stream) {
      static_cast<void>(run->flush());
      return queue_add(stream, rig.counter.data(), 1);
    };
    CHECK_OK(run->launch_graph(key, body));
    CHECK_OK(run->end(Sync::yes));
    CHECK(rig.counter[0] == i);
  }
  CHECK(code(rig.provider.fallback_reason(key)) == Errc::stream_capturing);
  CHECK_FALSE(rig.provider.has_graph(key));
}

GPU_TEST("A body's graph replays on the null stream, which cannot be captured itself") {
  Rig rig{Mode::own_streams};
  rig.provider = must(sg::ProviderStreams::create(sg::ProviderOptions{rig.device, nullptr}, one_warmup()));
  for (int i = 0; i < 4; ++i) CHECK_OK(rig.run_graph(sg::GraphKey{1}, rig.adding(1), Sync::yes));
  CHECK(rig.counter[0] == 4);
  CHECK(rig.body_calls == 3);
}

}  // namespace test::ep
