// Memory of streams, threads and graphs that are gone.
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "memory/helpers.hpp"

namespace test::memory {
namespace {

/// The pool waits for the device by freeing memory.
std::size_t device_waits(const tap::Log& log) {
  return log.count("Free") + log.count("HostFree") + log.host_waits();
}

GPU_TEST("The buffers of a stream that was closed serve others, whether they go before it or after") {
  for (const bool outlives : {false, true}) {
    for (const sg::MemoryPoolOptions& options : {sg::MemoryPoolOptions{}, pinned()}) {
      CAPTURE(outlives, options.kind);
      const Scene s{options};
      std::vector<sg::OwnedStream> streams;
      streams.reserve(8);
      for (int i = 0; i < 8; ++i) streams.push_back(make_stream());
      const tap::Log log;
      for (sg::OwnedStream& stream : streams) {
        auto buffer = must(s.pool.make_buffer(stream, 32 * mib));
        if (!outlives) buffer = {};
        must(stream.close());
        on(gpu0, [] { must(GPU(DeviceSynchronize)()); });
      }
      CHECK(s.pool.stats().reserved == 32 * mib);
      CHECK(device_waits(log) == 0);
    }
  }
}

GPU_TEST("A stream that is being closed keeps its blocks until its work is done") {
  if (!is_cuda && runtime_version() < 507) SKIP("every call waits while this runtime destroys a stream");
  enum Way { dropped_before, dropped_after, declared };
  for (const Way way : {dropped_before, dropped_after, declared}) {
    CAPTURE(way);
    Scene s;
    const Gate gate;
    auto buffer = must(s.pool.make_buffer(way == declared ? s.b : s.a, 20 * mib));
    void* const block = buffer.data();
    if (way == declared) must(s.pool.use_on(s.a, block));
    hold(gate, s.a);
    if (way == dropped_before) buffer = {};
    const tap::Log log;
    std::thread closer{[&] { s.first.close().or_abort(); }};
    CHECK(log.wait_for("StreamDestroy"));
    buffer = {};
    CHECK(s.get(s.b, 20 * mib) != block);
    gate.open();
    closer.join();
    must(GPU(DeviceSynchronize)());
    CHECK(s.get(s.b, 20 * mib) == block);
  }
}

GPU_TEST("Threads that come and go leave nothing behind") {
  const Scene s;
  const tap::Log log;
  for (int i = 0; i < 200; ++i) {
    on_new_thread([&] { must(s.pool.make_buffer(View::per_thread(gpu0), 4096)); });
  }
  CHECK(s.pool.stats().reserved <= 8 * mib);
  CHECK(device_waits(log) == 0);
}

GPU_TEST("A thread that ends keeps its blocks until the work of its stream is done") {
  NEED_INDEPENDENT_WAITS();
  if (!is_cuda && runtime_version() < 507) SKIP("every call waits while this runtime destroys a stream");
  const Scene s;
  const Gate gate;
  std::atomic<void*> block{nullptr};
  std::thread ending{[&] {
    const auto buffer = s.pool.make_buffer(View::per_thread(gpu0), 20 * mib).value();
    hold(gate, View::per_thread(gpu0));
    block = buffer.data();
  }};
  REQUIRE(eventually([&] { return block != nullptr && s.pool.stats().in_use == 0; }));
  // A thread that does not wait for its stream has ended well within this time.
  const Gate pause{std::chrono::milliseconds{50}};
  const auto other = must(sg::OwnedStream::create(gpu0, {{}, sg::Priority::high}));
  pause.hold(other.get());
  must(other.sync());
  CHECK(s.get(other, 20 * mib) != block);
  gate.open();
  ending.join();
}

GPU_TEST("Streams that go unseen strand a bounded amount, which a wait for the device brings back") {
  const Scene s;
  std::list<ForeignStream> streams(24);
  for (; !streams.empty(); streams.pop_front()) must(s.pool.make_buffer(streams.front().view(), 32 * mib));
  CHECK(s.pool.stats().reserved <= 7 * (32 * mib));
}

GPU_TEST("Streams that go unseen leave a bounded number of arenas, although their blocks are tiny") {
  const Scene s{pinned()};
  std::list<ForeignStream> streams(200);
  void* const first = must(s.pool.make_buffer(streams.front().view(), 256)).data();
  const std::size_t before = tap::live().events;
  const tap::Log log;
  for (auto stream = std::next(streams.begin()); stream != streams.end(); ++stream) {
    CHECK(s.touch(stream->view(), 256) != first);
    CHECK(must(s.pool.make_buffer(stream->view(), 256)).data() != first);
  }
  CHECK(device_waits(log) == 0);
  CHECK(tap::live().events - before <= std::size_t{4} * 70);
  CHECK(s.pinned_down() == 0);
}

GPU_TEST("Streams that have an owner, or whose frees are marked, cause no wait however long they are quiet") {
  const Scene s;
  std::list<ForeignStream> foreign(10);
  std::vector<sg::OwnedStream> owned;
  const tap::Log log;
  for (const ForeignStream& stream : foreign) {
    must(s.pool.make_buffer(owned.emplace_back(make_stream()), 32 * mib));
    s.touch(stream.view(), 32 * mib);
  }
  CHECK(device_waits(log) == 0);
}

GPU_TEST("What an allocation does is the same however many streams the pool has seen") {
  const Scene s;
  void* const weights = s.get(s.a, 256);
  const auto request = [&] {
    const auto stream = make_stream();
    static_cast<void>(s.get(stream, 256));  // It outlasts its stream.
    must(s.pool.use_on(stream, weights));
    must(s.pool.make_buffer(stream, 4096));
    must(stream.sync());
  };
  for (int i = 0; i < 10; ++i) request();
  const tap::Log log;
  for (int i = 0; i < 100; ++i) request();
  // Each arena has four events, so a few arenas have served all the streams.
  CHECK(log.count("EventCreate") <= 8 + (is_cuda ? 0 : log.count("StreamDestroy")));
  CHECK(log.count(is_cuda ? "EventQuery" : "EventElapsedTime") <= 600);
  CHECK(s.pool.stats().reserved <= 8 * mib);
  must(s.pool.free(s.a, weights));
  must(s.a.sync());
  s.touch(s.a, 2 * mib);
  CHECK(s.pool.stats().held == 0);
}

GPU_TEST("A quiet stream is forgotten with its live blocks and uses, and may come back") {
  const Scene s;
  const ForeignStream quiet;
  void* const own = s.get(quiet.view(), 20 * mib);
  void* const used = s.get(s.a, 20 * mib);
  must(s.pool.use_on(quiet.view(), used));
  for (int i = 0; i < 70; ++i) {
    const auto stream = make_stream();
    static_cast<void>(s.get(stream, 256));
  }
  const Gate gate;
  hold(gate, quiet.view());
  must(s.pool.free(quiet.view(), own));
  must(s.pool.free(s.b, used));
  void* const next = s.get(s.b, 20 * mib);
  CHECK((next != own && next != used));
  gate.open();
  must(quiet.view().sync());
  CHECK(s.get(s.b, 20 * mib) == own);
  must(s.pool.trim());
  CHECK(s.pool.stats().held == 0);
}

GPU_TEST("What a forgotten stream has dropped serves nobody until the pool has waited for the device") {
  const Scene s;
  const ForeignStream quiet;
  void* const block = must(s.pool.make_buffer(quiet.view(), 20 * mib)).data();
  for (int i = 0; i < 70; ++i) {
    const auto stream = make_stream();
    s.touch(stream, 256);
  }
  CHECK(s.pool.stats().held == 20 * mib);
  CHECK(s.get(s.b, 20 * mib) != block);
  must(s.pool.trim());
  CHECK(s.pool.stats().held == 0);
}

GPU_TEST("A StreamLocal's workspace goes with its stream or thread, and with the graphs that stay there") {
  const Scene s;
  const auto local = must(sg::StreamLocal<sg::PoolBuffer>::create(
      gpu0, [&](View stream) { return s.pool.make_buffer(stream, 20 * mib); }));
  const auto cache = must(sg::GraphCache::create(gpu0));
  const auto converse = [&](View stream) {
    for (int call = 0; call < 5; ++call) {
      must(cache.run(sg::GraphKey{1}, stream,
                     [&](View on) { queue(on, set, must(local.get(on))->data<int>(), 1); }));
    }
    must(stream.sync());
  };
  std::list<sg::OwnedStream> streams;
  for (int i = 0; i < 8; ++i) streams.push_back(make_stream());
  for (; !streams.empty(); streams.pop_front()) {
    converse(streams.front());
    on_new_thread([&] { converse(View::per_thread(gpu0)); });
  }
  CHECK(cache.counters().records >= 16);
  CHECK(s.pool.stats().reserved <= 3 * (20 * mib));
}

GPU_TEST("A StreamLocal's value outlasts the work of a stream that is being closed") {
  if (!is_cuda && runtime_version() < 507) SKIP("every call waits while this runtime destroys a stream");
  Scene s;
  const auto object = std::make_shared<int>();
  const auto queue = s.recorder.release_queue();
  const auto local = must(sg::StreamLocal<std::shared_ptr<int>>::create(
      gpu0, [&](View) { return std::shared_ptr{object}; }, queue));
  must(local.get(s.a));
  const Gate gate;
  hold(gate, s.a);
  const tap::Log log;
  std::thread closer{[&] { s.first.close().or_abort(); }};
  CHECK(log.wait_for("StreamDestroy"));
  must(queue.collect());
  CHECK(object.use_count() == 2);
  gate.open();
  closer.join();
  must(queue.drain());
  CHECK(object.use_count() == 1);
}

GPU_TEST("The buffers that go with their graphs serve again, a cache's without a wait") {
  const Scene s;
  const auto cache = must(sg::GraphCache::create(gpu0, {}, s.recorder.release_queue()));
  const auto body = [&](sg::Recording& recording) {
    auto buffer = std::make_unique<sg::PoolBuffer>(must(s.pool.make_buffer(recording.stream(), 20 * mib)));
    queue(recording.stream(), set, buffer->data<int>(), 1);
    must(recording.attach(std::move(buffer)));
  };
  for (int round = 0; round < 12; ++round) {
    must(must(s.record(body)).launch(s.a));
    must(s.recorder.release_queue().drain());
  }
  CHECK(s.pool.stats().reserved <= 80 * mib);
  CHECK(s.pinned_down() == 0);
  const tap::Log log;
  // With no key, the pool hears of the stream only while it captures.
  for (int call = 0; call < 40; ++call) {
    must(cache.run(s.a, body));
    must(s.recorder.release_queue().drain());
    must(s.a.sync());
  }
  CHECK(s.pool.stats().reserved <= 80 * mib);
  CHECK(log.count("Free") == 0);
}

GPU_TEST(
    "A recorder's buffer waits for the work that follows the launch, whether it goes first or its graph") {
  for (const bool is_attached : {false, true}) {
    const Scene s;
    std::shared_ptr<sg::PoolBuffer> output;
    std::optional graph{must(s.record([&](sg::Recording& recording) {
      output = std::make_shared<sg::PoolBuffer>(must(s.pool.make_buffer(recording.stream(), 20 * mib)));
      queue(recording.stream(), set, output->data<int>(), 1);
      if (is_attached) must(recording.attach(output));
    }))};
    must(graph->launch(s.a));
    must(s.a.sync());
    if (!is_attached) graph.reset();
    must(s.recorder.release_queue().drain());
    const auto reader = must(sg::OwnedStream::create(gpu0, {{}, sg::Priority::high}));
    const Gate gate;
    hold(gate, reader);
    void* const block = output->data();
    output.reset();
    graph.reset();
    must(s.recorder.release_queue().drain());
    CHECK(s.get(s.b, 20 * mib) != block);
  }
}

GPU_TEST("A wait for the device that misses a closed stream does not release that stream's blocks") {
  NEED_INDEPENDENT_WAITS();
  if (!is_cuda && runtime_version() < 507) SKIP("every call waits while this runtime destroys a stream");
  Scene s{limited(20 * mib)};
  const Gate gate;
  hold(gate, s.a);
  must(s.pool.make_buffer(s.a, 20 * mib));
  const tap::Log log;
  std::thread closer{[&] { s.first.close().or_abort(); }};
  CHECK(log.wait_for("StreamDestroy"));
  // HIP has taken the stream off its list, and CUDA's wait covers it.
  const Gate pause{std::chrono::milliseconds{50}};
  const auto other = must(sg::OwnedStream::create(gpu0, {{}, sg::Priority::high}));
  pause.hold(other.get());
  must(other.sync());
  std::thread opener{[&] {
    static_cast<void>(log.wait_for("Free"));
    static_cast<void>(log.wait_for("GraphLaunch", std::chrono::milliseconds{100}));  // It never comes.
    gate.open();
  }};
  CHECK_OK(s.pool.allocate(other, 20 * mib).error());
  CHECK(gate.is_open());
  opener.join();
  closer.join();
}

}  // namespace
}  // namespace test::memory
