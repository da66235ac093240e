// How much a graph holds, and where its blocks lie.
#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include "memory/helpers.hpp"

namespace test::memory {
namespace {

/// Temporaries of random sizes and lifetimes. Each carries a stamp, which is added to `sum` before its free.
struct Temporaries {
  void operator()(View stream) const {
    std::mt19937 random{seed};
    std::vector<sg::PoolBuffer> alive;
    for (int i = 1; i <= count || !alive.empty();) {
      if (i <= count && alive.size() <= random() % 8) {
        const std::size_t bytes = (std::size_t{4096} << random() % 12) + 256 * (random() % 1024);
        const auto& buffer = alive.emplace_back(must(scene.pool.make_buffer(stream, bytes)));
        queue(stream, set, last_word(buffer), i++);
        pass_on(stream, buffer.data(), last_word(buffer));
        continue;
      }
      std::swap(alive[random() % alive.size()], alive.back());
      must(launch(stream.get(), sum_predecessors, sum, sum, alive.back().data<int>(), last_word(alive.back()),
                  nullptr));
      alive.pop_back();
    }
  }

  static int* last_word(const sg::PoolBuffer& buffer) {
    const std::size_t ints = buffer.size() / sizeof(int);
    return buffer.data<int>() + ints - 1;
  }

  static constexpr int count = 60;
  static constexpr int total = count * (count + 3);

  const Scene& scene;
  unsigned seed;
  int* sum = scene.words.data();
};

GPU_TEST("A graph holds little more than its eager peak, and equal calls give an equal graph") {
  for (unsigned seed = 0; seed < setting("STREAMGUARD_TEST_SEEDS", 6); ++seed) {
    CAPTURE(seed);
    const Scene s;
    const auto cache = must(sg::GraphCache::create(gpu0));
    const Temporaries body{s, seed};
    body(s.a);
    const std::size_t eager = s.pool.stats().reserved;
    for (int call = 0; call < 6; ++call) must(cache.run(sg::GraphKey{1}, s.a, body));
    must(s.a.sync());
    CHECK(s.words[0] == 7 * Temporaries::total);
    CHECK_OK(cache.replay(sg::GraphKey{1}, s.a));
    CHECK(cache.counters().records == 1);
    CHECK(s.pool.stats().held <= eager);
    CHECK(s.pool.stats().reserved <= eager + eager / 4);
    must(s.a.sync());
  }
}

GPU_TEST("Growing temporaries merge in a recording") {
  const Scene s;
  const auto graph = must(s.record([&](sg::Recording& recording) {
    for (std::size_t i = 1; i <= 64; ++i) must(s.pool.make_buffer(recording.stream(), i * mib / 4));
  }));
  CHECK(s.pool.stats().held == 17 * mib);
}

GPU_TEST("Two growing temporaries at a time hold no more than they reserve eagerly") {
  const auto grow = [](const Scene& s, View stream) {
    std::array<sg::PoolBuffer, 2> alive;
    for (std::size_t i = 1; i <= 64; ++i) {
      alive.at(i % 2) = {};
      alive.at(i % 2) = must(s.pool.make_buffer(stream, i * mib));
    }
  };
  const Scene eager;
  grow(eager, eager.a);
  const Scene s;
  const auto graph = must(s.record([&](sg::Recording& recording) { grow(s, recording.stream()); }));
  CHECK(s.pool.stats().held <= eager.pool.stats().reserved / 4 * 5);
}

GPU_TEST("Shared scratch fits a tiny limit") {
  sg::MemoryPoolOptions options = sharing();
  options.limit = 8192;
  const Scene s{options};
  CHECK_OK(s.record([&](sg::Recording& recording) { s.touch(recording.stream(), 4096); }).error());
}

GPU_TEST("A cache's graph takes the blocks of its warm-up, which its stream may still be using") {
  if (!is_cuda && runtime_version() < 507) SKIP("this runtime holds only a few launches behind a gate");
  const Scene s;
  const auto cache = must(sg::GraphCache::create(gpu0));
  const Gate gate;
  hold(gate, s.a);
  for (int call = 0; call < 5; ++call) {
    must(cache.run(sg::GraphKey{1}, call < 4 ? s.a : s.b, [&](View stream) {
      const auto scratch = must(s.pool.make_buffer(stream, 20 * mib));
      pass_on(stream, scratch.data(), s.words.data());
      pass_on(stream, s.words.data(), scratch.data());
    }));
  }
  CHECK((s.pool.stats().reserved == 20 * mib && s.pool.stats().held == 20 * mib));
  // A graph that may be launched anywhere does not.
  void* const busy = s.touch(s.a, 20 * mib);
  // The graph outlasts the wait at the gate, since on HIP 5 destroying it waits for a hardware queue.
  const auto graph =
      must(s.record([&](sg::Recording& recording) { CHECK(s.touch(recording.stream(), 20 * mib) != busy); }));
  gate.open();
  must(s.b.sync());
  CHECK(s.words[0] == 10);
}

GPU_TEST("A block that a fork uses serves again once that work is joined, and each node is read once") {
  for (const bool joins : {true, false}) {
    CAPTURE(joins);
    const Scene s;
    bool forks = false;
    const tap::Log log;
    const auto graph = must(s.record([&](sg::Recording& recording) {
      const View stream = recording.stream();
      const View branch = must(recording.fork());
      forks = branch != stream;
      for (int i = 0; i < 100; ++i) {
        const auto buffer = must(s.pool.make_buffer(stream, 4096));
        must(s.pool.use_on(branch, buffer.data()));
        queue(branch, set, buffer.data<int>(), 1);
        if (joins) must(recording.join(branch));
        queue(stream, add, s.words.data(), 1);
      }
    }));
    CHECK(s.pool.stats().held == (!forks ? 1U : joins ? 2U : 100U) * std::size_t{4096});
    CHECK(log.count("GraphNodeGetDependencies") <= std::size_t{2} * 200);
  }
}

GPU_TEST("A fork gets what was freed before it began, and its own blocks come back with the join") {
  const Scene s;
  must(s.record([&](sg::Recording& recording) {
          const View stream = recording.stream();
          const auto use = [&](View on) {
            const auto buffer = must(s.pool.make_buffer(on, 4096));
            queue(on, set, buffer.data<int>(), 1);
            return buffer.data();
          };
          void* const first = use(stream);
          const View branch = must(recording.fork());
          CHECK(use(branch) == first);
          const auto beside = must(s.pool.make_buffer(stream, 4096));
          CHECK((beside.data() == first) == (branch == stream));
          must(recording.join(branch));
          if (branch != stream) CHECK(use(stream) == first);
        }).error());
}

/// Runs shapes of 2 to 64 MiB, each with two temporaries, and returns what is then held.
std::size_t held_by_shapes(bool ascending) {
  const Scene s{sharing()};
  const auto cache = must(sg::GraphCache::create(gpu0, {}, s.recorder.release_queue()));
  const auto run = [&](int shape) {
    must(cache.run(sg::GraphKey{shape}, s.a, [&](View stream) {
      const auto one = must(s.pool.make_buffer(stream, static_cast<std::size_t>(shape) * mib));
      const auto other = must(s.pool.make_buffer(stream, static_cast<std::size_t>(shape) * mib));
      pass_on(stream, one.data(), s.words.data());
      pass_on(stream, other.data(), one.data());
      pass_on(stream, s.words.data(), other.data());
    }));
  };
  std::size_t held = 0;
  for (int pass = 0; pass < 2; ++pass) {
    for (int i = 1; i <= 32; ++i) {
      for (int call = 0; call < 4; ++call) run(ascending ? i : 33 - i);
    }
    must(s.recorder.release_queue().drain());
    held = std::max(held, s.pool.stats().held);
  }
  for (int shape = 1; shape <= 32; ++shape) CHECK(cache.is_recorded(sg::GraphKey{shape}));
  must(s.a.sync());
  CHECK(s.words[0] == 3 * 2 * 32 * 4);
  return held;
}

GPU_TEST("Shapes that only grow share their scratch as well as those that come largest first") {
  CHECK(held_by_shapes(false) == 64 * mib);
  CHECK(held_by_shapes(true) <= 80 * mib);
}

GPU_TEST(
    "Shared scratch shrinks with its largest graph, and in place grows under graphs that the user holds") {
  const Scene s{sharing()};
  std::vector<sg::Graph> graphs;
  for (std::size_t bytes = 2 * mib; bytes <= 60 * mib; bytes += 2 * mib)
    graphs.push_back(must(s.record([&](sg::Recording& recording) { s.touch(recording.stream(), bytes); })));
  CHECK(s.pool.stats().held <= (s.grows_in_place ? 60 : 3 * 60) * mib);
  graphs.erase(graphs.begin() + 2, graphs.end());
  CHECK(s.pool.stats().held == 4 * mib);
}

}  // namespace
}  // namespace test::memory
