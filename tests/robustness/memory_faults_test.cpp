// The fault sweep over the memory pool, transfers and StreamLocal.
#include <cstddef>
#include <cstdint>

#include "robustness/sweep.hpp"
#include "support/devices.hpp"
#include "support/raw_capture.hpp"

namespace robustness::memory_faults {
namespace {

/// A block that fills its segment, so any overlap is an equal address.
constexpr std::size_t segment = std::size_t{10} << 20U;

sg::MemoryPool make_pool(const Trial& t, const sg::MemoryPoolOptions& options = {}) {
  return must(sg::MemoryPool::create(t.device, options));
}

Status allocate_and_free(const sg::MemoryPool& pool, View stream, std::size_t bytes) {
  auto buffer = pool.make_buffer(stream, bytes);
  return buffer ? buffer->free(stream) : buffer.error();
}

void expect_nothing_lost(const sg::MemoryPool& pool, Where where = Where{}) {
  must(pool.trim(), where);
  const sg::MemoryPoolStats stats = pool.stats();
  expect(stats.in_use + stats.held + stats.reserved == 0, "the pool gives all its memory back", where);
}

/// Attempts `release(pool, block)` on a block that the held `stream` uses, and repeats it after an error.
template <class Release>
void attempt_release(Trial& t, const Release& release) {
  const auto pool = make_pool(t);
  void* const block = must(pool.allocate(t.stream, segment));
  {
    const test::Gate gate;
    hold(gate, t.stream);
    const auto operation = [&] { return release(pool, block); };
    if (!t.attempt(operation).ok() && pool.stats().in_use > 0) must(operation());
    const auto second = must(pool.make_buffer(t.other, segment));
    expect(second.data() != block, "no other stream gets the block early");
  }
  expect_nothing_lost(pool);
}

/// Records `attempt(stream)`, which runs on the device that the sweep has selected, and then an addition.
template <class Attempt>
sg::Result<sg::Graph> record_around(const Trial& t, const Attempt& attempt) {
  const sg::DeviceId selected{test::current_device()};
  return must(sg::GraphRecorder::create(t.device)).record([&](View on) {
    const sg::ScopedDevice guard{selected};
    STREAMGUARD_TRY(attempt(on));
    return t.add(on);
  });
}

/// Attempts a recording with scratch of its own and a block from outside, which it frees.
void attempt_recording(Trial& t, bool shares) {
  sg::MemoryPoolOptions options;
  options.graphs_share_scratch = shares;
  const auto pool = make_pool(t, options);
  {
    auto outside = must(pool.make_buffer(t.stream, 256));
    const auto graph = record_around(t, [&](View on) {
      return t.attempt([&] {
        STREAMGUARD_TRY(allocate_and_free(pool, on, 256));
        STREAMGUARD_TRY(allocate_and_free(pool, on, 256));
        STREAMGUARD_TRY(pool.use_on(on, outside.data()));
        return outside.free(on);
      });
    });
    if (graph) must(graph->launch(t.stream));
    expect(t.take_count() == (graph ? 1 : 0), "a graph that was recorded runs");
  }
  expect_nothing_lost(pool);
}

/// A cache that records a key's first call.
sg::GraphCache make_cache(const Trial& t, std::size_t max_bytes) {
  sg::GraphCacheOptions options{8, 0};
  options.max_bytes = max_bytes;
  return must(sg::GraphCache::create(t.device, options));
}

Status run_with_scratch(const Trial& t, const sg::GraphCache& cache, int id, const sg::MemoryPool& pool) {
  return cache.run(sg::GraphKey{id}, t.stream, [&](View on) {
    STREAMGUARD_TRY(allocate_and_free(pool, on, segment));
    return t.add(on);
  });
}

using Values = sg::StreamLocal<std::shared_ptr<const void>>;

sg::Result<Values> make_values(const Trial& t) {
  return Values::create(t.device, [&t](View /*stream*/) { return t.resource(); });
}

}  // namespace

GPU_TEST("The memory pool survives each failing call", "[faults]") {
  sweep("MemoryPool::create",
        [](Trial& t) { t.attempt_and_repeat([&] { return sg::MemoryPool::create(t.device).error(); }); });
  sweep("a pool's first block", [](Trial& t) {
    const auto pool = make_pool(t);
    t.attempt_and_repeat([&] { return allocate_and_free(pool, t.stream, 256); });
    expect_nothing_lost(pool);
  });
  sweep("a pool's block from another stream", [](Trial& t) {
    const auto pool = make_pool(t);
    must(allocate_and_free(pool, t.other, segment));
    must(t.other.sync());
    t.attempt_and_repeat([&] { return allocate_and_free(pool, t.stream, segment); });
    expect_nothing_lost(pool);
  });
  sweep("a pool at its limit", [](Trial& t) {
    const auto pool = make_pool(t, {sg::MemoryKind::device, 2 * segment});
    static_cast<void>(must(pool.make_buffer(t.other, segment)));
    t.attempt_and_repeat([&] { return allocate_and_free(pool, t.stream, 2 * segment); });
    expect_nothing_lost(pool);
  });
  sweep("a pool that grows in place", [](Trial& t) {
    sg::MemoryPoolOptions options;
    options.grows_in_place = test::can_map_memory();
    const auto pool = make_pool(t, options);
    t.attempt_and_repeat([&] {
      STREAMGUARD_TRY(allocate_and_free(pool, t.stream, segment / 5));
      STREAMGUARD_TRY(allocate_and_free(pool, t.stream, 2 * segment / 5));
      return pool.trim();
    });
    expect_nothing_lost(pool);
  });
  sweep("closing a stream that has a pool's block", [](Trial& t) {
    const auto pool = make_pool(t);
    std::optional stream{must(sg::OwnedStream::create(t.device))};
    auto buffer = must(pool.make_buffer(*stream, 256));
    must(pool.use_on(*stream, must(pool.make_buffer(t.stream, 256)).data()));
    static_cast<void>(t.attempt([&] { return stream->close(); }));
    buffer = {};
    expect_nothing_lost(pool);
  });
  sweep("a pool's free and publish_frees", [](Trial& t) {
    attempt_release(t, [&](const sg::MemoryPool& pool, void* block) {
      STREAMGUARD_TRY(pool.free(t.stream, block));
      return pool.publish_frees(t.stream);
    });
  });
  sweep("a pool's block that a second stream uses", [](Trial& t) {
    attempt_release(t, [&](const sg::MemoryPool& pool, void* block) {
      STREAMGUARD_TRY(pool.use_on(t.stream, block));
      STREAMGUARD_TRY(pool.free(t.other, block));
      return pool.publish_frees(t.stream);
    });
  });
  sweep("trimming a pool", [](Trial& t) {
    const auto pool = make_pool(t);
    static_cast<void>(must(pool.make_buffer(t.stream, 256)));
    t.attempt_and_repeat([&] { return pool.trim(); });
    expect(pool.stats().reserved == 0, "the pool is empty");
  });
  sweep("a pool in a recording", [](Trial& t) { attempt_recording(t, false); });
  sweep("a pool that shares scratch", [](Trial& t) { attempt_recording(t, true); });
  sweep("a pool's block that a fork uses", [](Trial& t) {
    const auto pool = make_pool(t);
    const sg::DeviceId selected{test::current_device()};
    static_cast<void>(must(sg::GraphRecorder::create(t.device))
                          .record([&](sg::Recording& recording) {
                            const View fork = must(recording.fork());
                            const sg::ScopedDevice guard{selected};
                            for (int i = 0; i < 3; ++i) {
                              sg::PoolBuffer buffer;
                              const auto declare = [&]() -> Status {
                                STREAMGUARD_TRY_ASSIGN(buffer, pool.make_buffer(recording.stream(), 256));
                                STREAMGUARD_TRY(pool.use_on(fork, buffer.data()));
                                STREAMGUARD_TRY(fork.fill(buffer.data(), std::uint32_t{0}, 1));
                                return recording.join(fork);
                              };
                              STREAMGUARD_TRY(i < 2 ? declare() : t.attempt(declare));
                            }
                            return Status{};
                          })
                          .error());
    expect_nothing_lost(pool);
  });
  sweep("a pool in a capture that it cannot follow", [](Trial& t) {
    const auto pool = make_pool(t);
    void* block = nullptr;
    {
      const test::RawCapture capture{t.stream.get()};
      t.attempt_and_repeat([&] {
        if (block == nullptr) {
          const auto made = pool.allocate(t.stream, 256);
          STREAMGUARD_TRY(made.error());
          block = *made;
        }
        STREAMGUARD_TRY(pool.free(t.stream, block));
        block = nullptr;
        return Status{};
      });
    }
    pool.release_captures();
    expect_nothing_lost(pool);
  });
  sweep("destroying a pool's buffer", [](Trial& t) {
    const auto pool = make_pool(t, {sg::MemoryKind::pinned});
    auto buffer = must(pool.make_buffer(t.stream, 256));
    static_cast<void>(t.attempt([&] {
      buffer = {};
      return Status{};
    }));
    expect_nothing_lost(pool);
  });
  sweep_teardown("a pool", [](Trial& t) {
    std::optional pool{make_pool(t)};
    must(allocate_and_free(*pool, t.stream, 256));
    t.attempt_teardown(pool);
  });
}

GPU_TEST("Graphs that give way survive each failing call", "[faults]") {
  sweep("an allocation that evicts a graph", [](Trial& t) {
    const auto pool = make_pool(t, {sg::MemoryKind::device, segment});
    {
      const auto cache = make_cache(t, SIZE_MAX);
      must(run_with_scratch(t, cache, 1, pool));
      t.attempt_and_repeat([&] { return allocate_and_free(pool, t.stream, segment); });
      expect(cache.bytes() == 0 && t.take_count() == 1, "the graph has run, and is gone");
    }
    expect_nothing_lost(pool);
  });
  sweep("a recording that exceeds a cache's bytes", [](Trial& t) {
    const auto pool = make_pool(t);
    {
      const auto cache = make_cache(t, segment);
      must(run_with_scratch(t, cache, 1, pool));
      t.take_count();
      Status status{Errc::out_of_memory, "it threw"};
      static_cast<void>(t.attempt([&] {
        // A fallback to an eager run gives its reason in place of an error.
        status = run_with_scratch(t, cache, 2, pool);
        return status.ok() ? cache.fallback_reason(sg::GraphKey{2}) : status;
      }));
      const int count = t.take_count();
      expect(count == 1 || (count == 0 && !status.ok()), "the work ran once, or not at all after an error");
      expect(cache.bytes() < 2 * segment, "one graph is left");
    }
    expect_nothing_lost(pool);
  });
}

GPU_TEST("Transfers survive each failing call", "[faults]") {
  sweep("fill and copy", [](Trial& t) {
    const auto buffer = must(make_pool(t).make_buffer(t.stream, sizeof(int)));
    t.attempt_and_repeat([&] {
      STREAMGUARD_TRY(t.stream.fill(buffer.data(), std::uint32_t{7}, 1));
      return t.stream.copy(t.memory, buffer.data(), sizeof(int));
    });
    expect(t.take_count() == 7, "the pattern arrives");
  });
  sweep("upload", [](Trial& t) {
    const auto pool = make_pool(t, {sg::MemoryKind::pinned});
    const int source = 7;
    t.attempt_and_repeat([&] { return pool.upload(t.stream, t.memory, &source, sizeof source); });
    expect(t.take_count() == 7, "the source arrives");
    expect_nothing_lost(pool);
  });
  sweep("PeerCopier::create", [](Trial& t) {
    t.attempt_and_repeat([&] { return sg::PeerCopier::create(t.device, sg::DeviceId{0}).error(); });
  });
  sweep("PeerCopier::copy", [](Trial& t) {
    const auto copier = must(sg::PeerCopier::create(t.device, t.device));
    const auto buffer = must(make_pool(t).make_buffer(t.other, sizeof(int)));
    const auto copy = [&] {
      return copier.copy(t.other, buffer.data(), t.stream, &t.memory[1], sizeof(int));
    };
    must(copy());  // Some runtimes wait as they prepare for their first copy.
    t.attempt_ordering(copy);
  });
  // On HIP its events have been recorded, so closing it makes no call.
  if (!test::is_cuda) return;
  sweep_teardown("a PeerCopier", [](Trial& t) {
    std::optional copier{must(sg::PeerCopier::create(t.device, t.device))};
    must(copier->copy(t.other, nullptr, t.stream, nullptr, 0));
    t.attempt_teardown(copier);
  });
}

GPU_TEST("StreamLocal survives each failing call", "[faults]") {
  sweep("StreamLocal::create",
        [](Trial& t) { t.attempt_and_repeat([&] { return make_values(t).error(); }); });
  sweep("StreamLocal::get", [](Trial& t) {
    const auto values = must(make_values(t));
    t.attempt_and_repeat([&] { return values.get(t.stream).error(); });
    expect(t.resources() == 1, "the stream has one value");
  });
  sweep("StreamLocal::get in a recording", [](Trial& t) {
    const auto values = must(make_values(t));
    Status got;
    const auto graph =
        record_around(t, [&](View on) { return got = t.attempt([&] { return values.get(on).error(); }); });
    expect(graph.has_value() || !t.failed_call().empty(), "only a fault fails the recording");
    expect(!graph || (got.ok() && t.resources() == 1), "the graph has one value");
  });
  sweep("StreamLocal in a capture that it cannot follow", [](Trial& t) {
    const auto values = must(make_values(t));
    const test::RawCapture capture{t.stream.get()};
    t.attempt_and_repeat([&] {
      STREAMGUARD_TRY(values.get(t.stream).error());
      return values.release_captures();
    });
    expect(t.resources() == 0, "the value is released");
  });
  sweep("StreamLocal::erase", [](Trial& t) {
    const auto values = must(make_values(t));
    must(values.get(t.stream).error());
    const test::Gate gate;
    hold(gate, t.stream);
    static_cast<void>(t.attempt([&] { return values.erase(t.stream); }));
    expect(t.resources() == 1, "the value outlives the stream's work");
    must(values.erase(t.stream));
  });
  sweep("closing a stream that has a StreamLocal's value", [](Trial& t) {
    const auto values = must(make_values(t));
    auto stream = must(sg::OwnedStream::create(t.device));
    must(values.get(stream).error());
    static_cast<void>(t.attempt([&] { return stream.close(); }));
  });
  sweep_teardown("a StreamLocal", [](Trial& t) {
    std::optional values{must(make_values(t))};
    for (const View stream : {t.stream, t.other}) must(values->get(stream).error());
    must(values->erase(t.other));
    t.attempt_teardown(values);
  });
}

}  // namespace robustness::memory_faults
