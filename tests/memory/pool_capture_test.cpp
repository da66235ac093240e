// The pool under capture.
#include <array>
#include <vector>

#include "memory/helpers.hpp"

namespace test::memory {
namespace {

constexpr std::size_t whole =
    20 * mib;  // A block that fills its segment, so any overlap is an equal address.

/// Records `*to = *from + 2`, by way of scratch that it frees again.
sg::Graph through_scratch(const Scene& s, int* to, const int* from, void*& scratch,
                          std::size_t bytes = whole) {
  return must(s.record([&](sg::Recording& recording) {
    const auto buffer = must(s.pool.make_buffer(recording.stream(), bytes));
    scratch = buffer.data();
    pass_on(recording.stream(), scratch, from);
    pass_on(recording.stream(), to, scratch);
  }));
}

GPU_TEST("A block belongs to its graph for as long as that can run, and to nobody else") {
  const Scene s;
  std::array<void*, 2> scratch{};
  std::optional graph{through_scratch(s, &s.words[1], &s.words[0], scratch[0])};
  const auto second = through_scratch(s, &s.words[2], &s.words[1], scratch[1]);
  CHECK(scratch[0] != scratch[1]);
  CHECK(s.pool.stats().held == 2 * whole);
  CHECK(s.pinned_down() == 2 * whole);
  must(graph->launch(s.a));
  must(s.a.sync());
  const Gate gate;
  hold(gate, s.a);
  must(graph->launch(s.a));
  graph.reset();
  must(s.recorder.release_queue().collect());
  CHECK(s.get(s.b, whole) != scratch[0]);
  gate.open();
  must(s.recorder.release_queue().drain());
  CHECK(s.words[1] == 2);
  CHECK(s.get(s.b, whole) == scratch[0]);
}

GPU_TEST("A recording reuses a block on the stream that freed it, and on no other") {
  const Scene s;
  const Scene host{pinned()};
  must(s.record([&](sg::Recording& recording) {
          const View stream = recording.stream();
          const View branch = must(recording.fork());
          void* block = s.get(stream, whole);
          queue(stream, set, static_cast<int*>(block), 1);
          must(s.pool.free(stream, block));
          CHECK((s.touch(branch, whole) == block) == (branch == stream));
          CHECK(s.get(stream, whole) == block);
          must(s.pool.use_on(branch, block));
          queue(branch, add, static_cast<int*>(block), 1);
          must(s.pool.free(stream, block));
          CHECK((s.touch(stream, whole) == block) == (branch == stream));
          CHECK(host.touch(stream, 256) != host.touch(stream, 256));
          queue(branch, add, s.words.data(), 1);
        }).error());
  CHECK(s.pinned_down() + host.pinned_down() == 0);
}

GPU_TEST("A graph keeps a block that it frees, declares, or leaves allocated") {
  enum Way { frees, drops, declares, leaves };
  for (const Way way : {frees, drops, declares, leaves}) {
    CAPTURE(way);
    const Scene s;
    sg::PoolBuffer buffer = way == leaves ? sg::PoolBuffer{} : must(s.pool.make_buffer(s.a, whole));
    std::optional graph{must(s.record([&](sg::Recording& recording) {
      if (way == leaves) buffer = must(s.pool.make_buffer(recording.stream(), whole));
      queue(recording.stream(), set, buffer.data<int>(), 1);
      if (way == frees) must(buffer.free(recording.stream()));
      if (way == drops) buffer = {};
      if (way == declares) must(s.pool.use_on(recording.stream(), buffer.data()));
    }))};
    must(buffer.free(s.a));
    CHECK(s.pinned_down() == whole);
    graph.reset();
    CHECK(s.pinned_down() == 0);
  }
}

GPU_TEST("A block that a recording frees also waits for the work from before it") {
  const Scene s;
  void* block = s.get(s.a, whole);
  const Gate gate;
  hold(gate, s.a);
  const auto given_up = s.recorder.record([&](View stream) {
    must(s.pool.free(stream, block));
    return sg::Status{Errc::unsupported, "the body gives up"};
  });
  CHECK(code(given_up) == Errc::unsupported);
  must(s.pool.publish_frees(s.a));
  CHECK(s.get(s.b, whole) != block);
  gate.open();
  must(s.a.sync());
  CHECK(s.get(s.b, whole) == block);
}

GPU_TEST("Graphs that never run at once share their scratch") {
  const Scene s{sharing()};
  std::array<void*, 3> scratch{};
  std::vector<sg::Graph> buckets;
  buckets.reserve(3);
  for (std::size_t i = 0; i < 3; ++i)
    buckets.push_back(through_scratch(s, &s.words[i + 1], &s.words[i], scratch.at(i), whole >> 3 * i));
  CHECK((scratch[1] == scratch[0] && scratch[2] == scratch[0]));
  for (const sg::Graph& graph : buckets) must(graph.launch(s.a));
  must(s.a.sync());
  CHECK(s.words[3] == 6);

  // A block from outside goes with the one graph that used it.
  void* outside = s.get(s.a, whole);
  must(s.record([&](sg::Recording& recording) { must(s.pool.free(recording.stream(), outside)); }).error());
  buckets.erase(buckets.begin() + 1);
  CHECK(s.pinned_down() == whole);

  void* left = nullptr;
  const sg::Status refusal =
      s.record([&](sg::Recording& recording) { left = s.get(recording.stream(), 256); }).error();
  CHECK((refusal.code() == Errc::not_replayable && mentions(refusal, address_of(left))));
  must(s.pool.free(s.a, left));
  buckets.clear();
  CHECK(s.pinned_down() == 0);
}

GPU_TEST("Graphs that share scratch run in order, on whatever streams") {
  const Scene s{sharing()};
  void* scratch = nullptr;
  const auto first = through_scratch(s, &s.words[1], &s.words[0], scratch);
  const auto second = through_scratch(s, &s.words[2], &s.words[1], scratch);
  const auto held = must(sg::OwnedStream::create(gpu0, {{}, sg::Priority::high}));
  const Gate gate;
  gate.hold(held.get());
  must(first.launch(held));
  must(second.launch(s.b));
  CHECK(!s.b.sync_for(std::chrono::milliseconds{30}).ok());
  gate.open();
  must(s.b.sync());
  CHECK(s.words[2] == 4);
}

GPU_TEST("Two traces that share scratch do not overlap, though nothing orders them") {
  const Scene s{sharing()};
  auto buffer = must(sg::CommandBuffer::create(gpu0));
  const std::array<Gate, 2> pauses{Gate{std::chrono::milliseconds{20}}, Gate{std::chrono::milliseconds{20}}};
  for (std::size_t i = 0; i < 2; ++i) {
    s.words[i] = 10 * static_cast<int>(i);
    must(buffer.add_trace([&](View on) {
      const auto scratch = must(s.pool.make_buffer(on, whole));
      pass_on(on, scratch.data(), &s.words[i]);
      pauses.at(i).hold(on.get());
      pass_on(on, &s.words[i], scratch.data());
    }));
  }
  must(buffer.finalize());
  must(buffer.submit(s.a));
  must(s.a.sync());
  CHECK((s.words[0] == 2 && s.words[1] == 12));
}

GPU_TEST("An eager step cannot overwrite the scratch that its graph shares") {
  const Scene s{sharing()};
  const auto cache = must(sg::GraphCache::create(gpu0));
  void* block = nullptr;
  const auto inner = through_scratch(s, &s.words[3], &s.words[2], block);
  const auto around = [&](const std::function<sg::Status(View)>& step) {
    return [&s, step](sg::Recording& recording) {
      const auto scratch = must(s.pool.make_buffer(recording.stream(), whole));
      pass_on(recording.stream(), scratch.data(), &s.words[0]);
      must(recording.eager(step));
      pass_on(recording.stream(), &s.words[0], scratch.data());
    };
  };
  const auto cached = [&](View on) {
    return cache.run(sg::GraphKey{2}, on,
                     [&](View in) { return in.fill(must(s.pool.make_buffer(in, whole)).data(), 77U, 1); });
  };
  for (int call = 0; call < 10; ++call) must(cache.run(sg::GraphKey{1}, s.a, around(cached)));
  must(s.a.sync());
  CHECK(s.words[0] == 20);
  CHECK(cache.is_recorded(sg::GraphKey{1}));
  const auto outer = must(s.record(around([&](View on) { return inner.launch(on); })));
  CHECK(mentions(outer.launch(s.a), "scratch"));
}

GPU_TEST("A graph cannot hold another with which it shares scratch") {
  const Scene s{sharing()};
  void* scratch = nullptr;
  const auto inner = through_scratch(s, &s.words[1], &s.words[0], scratch);
  const auto outer = [&](std::size_t bytes) {
    return s.record([&](sg::Recording& recording) {
      const auto buffer = must(s.pool.make_buffer(recording.stream(), bytes));
      must(inner.launch(recording.stream()));
    });
  };
  const sg::Status refusal = outer(256).error();
  CHECK((refusal.code() == Errc::not_replayable && mentions(refusal, "shares scratch")));
  CHECK_OK(outer(0));
}

GPU_TEST("The pool follows a recording of another thread, with its queue or without") {
  const Scene s;
  const auto stranger = must(sg::MemoryPool::create(gpu0));
  must(s.record([&](sg::Recording& recording) {
          on_new_thread([&] {
            s.touch(recording.stream(), whole);
            must(must(stranger.make_buffer(recording.stream(), whole)).free(recording.stream()));
          });
        }).error());
  CHECK(s.pinned_down() == 0);
  CHECK((stranger.stats().held == 0 && stranger.stats().allocations == 1));
}

GPU_TEST("A recording keeps a buffer that it may use, whichever thread drops that") {
  enum Tie { made_by_its_thread, dropped_by_its_thread, made_on_its_stream, older_on_its_queue };
  for (const auto mode : {sg::CaptureMode::this_thread, sg::CaptureMode::relaxed}) {
    for (const Tie tie :
         {made_by_its_thread, dropped_by_its_thread, made_on_its_stream, older_on_its_queue}) {
      CAPTURE(mode, tie);
      const Scene s;
      const auto pool = tie == older_on_its_queue ? s.pool : must(sg::MemoryPool::create(gpu0));
      const View home = tie == made_on_its_stream ? s.a : s.b;
      const auto on_thread = [](bool own, const std::function<void()>& work) {
        own ? work() : on_new_thread(work);
      };
      sg::PoolBuffer buffer;
      on_thread(tie == made_by_its_thread, [&] { buffer = must(pool.make_buffer(home, 256)); });
      void* const block = buffer.data();
      auto capture = must(s.recorder.begin(s.a, {mode}));
      must(s.a.fill(block, std::uint32_t{7}, 1));
      on_thread(tie == dropped_by_its_thread, [&] { buffer = {}; });
      auto graph = must(capture.end());
      CHECK(must(pool.make_buffer(home, 256)).data() != block);
      must(graph.close());
      must(pool.trim());
      CHECK(pool.stats().reserved == 0);
    }
  }
}

GPU_TEST("A recording does not keep the temporaries that other threads have meanwhile") {
  const Scene s;
  const auto graph = must(s.record([&](sg::Recording& /*recording*/) {
    on_new_thread([&] {
      for (int i = 0; i < 100; ++i) must(s.pool.make_buffer(s.b, mib));
    });
  }));
  CHECK(s.pinned_down() == 0);
}

GPU_TEST("A capture that the pool cannot follow keeps its blocks until they are released") {
  const Scene s{sharing()};
  void* earlier = s.get(s.a, whole);
  std::array<void*, 2> scratch{};
  for (void*& block : scratch) {
    RawCapture capture{s.a.get()};
    block = s.touch(s.a, whole);
    CHECK(s.touch(s.a, whole) == block);
    must(s.pool.free(s.a, std::exchange(earlier, nullptr)));
    queue(s.a, set, static_cast<int*>(block), 1);
    capture.replay();
  }
  CHECK(scratch[0] != scratch[1]);
  CHECK(s.pinned_down() == 3 * whole);
  s.pool.release_captures();
  CHECK(s.pinned_down() == 0);
}

GPU_TEST("No call of the pool harms a capture") {
  const Scene s;
  CHECK(capture_survives(s.a, [&] {
    for (const sg::MemoryPoolOptions& options : {limited(30 * mib), pinned()}) {
      const auto pool = must(sg::MemoryPool::create(gpu0, options));
      for (const std::size_t bytes : {whole, 30 * mib}) must(must(pool.make_buffer(s.b, bytes)).free(s.b));
      must(pool.publish_frees(s.b));
      must(pool.publish_frees(s.a));
      must(pool.trim());
      must(pool.allocate(s.a, 256).error());
    }
  }));
}

GPU_TEST("A pool at its limit waits for the earlier work of a stream that is capturing") {
  const Scene s{limited(whole)};
  const Gate gate;
  hold(gate, s.a);
  must(s.pool.make_buffer(s.a, whole));
  CHECK(capture_survives(s.a, [&] { CHECK(blocks_until_open(gate, "Free", [&] { s.touch(s.b, whole); })); }));
}

GPU_TEST("The marks of a stream do not touch a capture that it is in later") {
  const Scene s;
  void* block = s.touch(s.a, whole);
  must(s.a.sync());
  CHECK(capture_survives(s.a, [&] { CHECK(s.get(s.b, whole) == block); }));
}

GPU_TEST("A launch that failed in a recording is not lost in the pool") {
  sg::MemoryPoolOptions options;
  options.source = {[](std::size_t) { return nullptr; }, [](void*, std::size_t) {}};
  const Scene s{options};
  const auto graph = s.recorder.record([&](View stream) {
    const tap::Fault fault{"LaunchKernel"};
    static_cast<void>(launch(stream.get(), noop));
    return s.pool.allocate(stream, 256).error();
  });
  CHECK(code(graph) == Errc::launch_failed);
}

GPU_TEST("A cache forgets the graphs of a freed buffer, and their scratch comes back") {
  const Scene s;
  sg::GraphCacheOptions options;
  options.warmups = 1;
  const auto cache = must(sg::GraphCache::create(gpu0, options, s.recorder.release_queue()));
  auto buffer = must(s.pool.make_buffer(s.a, 1024));
  queue(s.a, set, buffer.data<int>(), 0);
  const auto key = sg::GraphKey{}.buffer(buffer.data(), 4);
  for (int i = 0; i < 4; ++i) {
    must(cache.run(key, s.a, [&](View stream) {
      const auto scratch = must(s.pool.make_buffer(stream, whole));
      pass_on(stream, scratch.data(), buffer.data());
      pass_on(stream, buffer.data(), scratch.data());
    }));
  }
  pass_on(s.a, s.words.data(), buffer.data());
  CHECK(cache.counters().hits == 2);
  CHECK(cache.erase_buffer(buffer.data(), buffer.size()) == 1);
  must(buffer.free(s.a));
  CHECK(code(cache.replay(key, s.a)) == Errc::not_found);
  CHECK(s.pinned_down() == 0);
  CHECK(s.words[0] == 9);
}

}  // namespace
}  // namespace test::memory
