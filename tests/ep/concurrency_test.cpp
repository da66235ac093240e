// Many runs and many providers at once.
#include <deque>
#include <set>

#include "ep/rig.hpp"

namespace test::ep {

GPU_TEST("Concurrent runs get streams of their own, and one that is held does not hold up another") {
  NEED_INDEPENDENT_WAITS();
  Rig rig{Mode::own_streams};
  auto held = must(rig.provider.acquire());
  auto other = must(rig.provider.acquire());
  REQUIRE(held.stream() != other.stream());
  const Gate gate;
  hold(gate, held.stream());
  CHECK_OK(other.launch(rig.adding(1)));
  CHECK_OK(other.flush());
  CHECK(rig.counter[0] == 1);
  CHECK_FALSE(gate.expired());
}

GPU_TEST("At its cap a provider refuses a run and does not block, but a user's stream has no cap") {
  sg::ProviderConfig config;
  config.max_streams = 2;
  const Rig own{Mode::own_streams, config};
  const Rig user{Mode::user_stream, config};
  std::vector<sg::RunStream> open;
  open.reserve(7);
  for (int i = 0; i < 5; ++i)
    CHECK(open.emplace_back(must(user.provider.acquire())).stream() == user.user.borrow());
  for (int i = 0; i < 2; ++i) open.push_back(must(own.provider.acquire()));
  CHECK(own.provider.begin_run().error().message() ==
        "pool_exhausted: all 2 streams of the provider are in use");
  const sg::BorrowedStream freed = open.back().stream();
  open.pop_back();
  CHECK(own.next_stream() == freed);
}

GPU_TEST("One provider serves concurrent runs, waits and graphs", "[queues]") {
  constexpr std::size_t threads = 4;
  constexpr int runs = 250;
  for (const Mode mode : modes) {
    INFO(name(mode));
    const Rig rig{mode};
    const Buffer<int> counters{rig.device.value(), threads};
    const tap::Log log;
    const auto serve = [&](std::size_t thread, int count) {
      // On HIP 5 a raw launch would race with another thread's replay of the same kernel.
      const sg::Kernel kernel{add, {}, &counters[thread], 1};
      const Body body = [&](sg::BorrowedStream stream) { return kernel.launch(stream); };
      const auto key = sg::GraphKey{1}.buffer(&counters[thread], sizeof(int));
      sg::Status status;
      for (int i = 0; i < count && status.ok(); ++i) {
        status = i % 10 == 0 ? rig.run_graph(key, body, Sync::yes) : rig.run(body, Sync::yes);
        if (status.ok() && i % 50 == 0) status = rig.provider.sync();
      }
      return status;
    };
    on_threads(threads, [&](std::size_t thread) { return serve(thread, runs - 70); });
    // A recording is put off while another thread waits for its stream, so each key gets its last runs alone.
    for (std::size_t i = 0; i < 70 * threads; ++i) must(serve(i % threads, 1));
    CHECK(std::vector<int>(counters.begin(), counters.end()) == std::vector<int>(threads, runs));
    CHECK(rig.provider.graph_counters().records == threads);
    // A few for each thread: to run on, to record on, and to follow graph launches.
    CHECK(log.count("StreamCreate") <= 4 * threads);
  }
}

GPU_TEST("Many providers run at once, each on its own user's stream") {
  NEED_INDEPENDENT_WAITS();
  std::deque<Rig> rigs;
  for (int i = 0; i < 6; ++i) rigs.emplace_back(Mode::user_stream, sg::ProviderConfig{}, i % device_count());
  const Gate gate;
  hold(gate, rigs[0].user.borrow());
  on_threads(rigs.size(), [&](std::size_t index) {
    sg::Status status;
    for (int i = 0; i < 20 && status.ok(); ++i) {
      status =
          rigs[index].run(rigs[index].adding(static_cast<int>(index) + 1), index == 0 ? Sync::no : Sync::yes);
    }
    return status;
  });
  for (std::size_t i = 0; i < rigs.size(); ++i) {
    CHECK(rigs[i].counter[0] == (i == 0 ? 0 : 20 * (static_cast<int>(i) + 1)));
  }
  gate.open();
  CHECK_OK(rigs[0].provider.sync());
  CHECK(rigs[0].counter[0] == 20);
}

// CTest also runs the cases with this tag on one hardware queue and on four.
GPU_TEST("Fork and join over 64 streams finishes without overlap, on a bounded number of streams",
         "[queues]") {
  constexpr std::size_t width = 64;
  const Rig rig{Mode::own_streams};
  const Buffer<int> results{rig.device.value(), width};
  const auto round = [&] {
    auto root = rig.provider.begin_run(rig.user.borrow());
    auto forked = must(rig.provider.create_notification());
    auto joined = must(rig.provider.create_notification());
    root->fail(queue_add(root->stream(), rig.counter.data(), 1));
    root->fail(forked.activate(root->stream()));
    std::vector<sg::RunStream> branches;
    std::set<Stream> distinct;
    for (int& result : results) {
      const sg::BorrowedStream branch = branches.emplace_back(must(rig.provider.acquire())).stream();
      distinct.insert(branch.get());
      root->fail(forked.wait_on(branch));
      root->fail(sg::check(
          launch(branch.get(), sum_predecessors, &result, rig.counter.data(), nullptr, nullptr, nullptr)));
      root->fail(joined.activate(branch));
      root->fail(joined.wait_on(root->stream()));
    }
    CHECK_OK(root->end(Sync::yes));
    CHECK(distinct.size() == width);
    CHECK(std::vector<int>(results.begin(), results.end()) == std::vector<int>(width, rig.counter[0] + 1));
  };
  for (int i = 0; i < 4; ++i) round();
  CHECK(rig.counter[0] == 4);
  CHECK(tap::live().streams <= 2 * width + 1);
}

}  // namespace test::ep
