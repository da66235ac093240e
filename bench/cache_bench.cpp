// What it costs that a cache's replays do what the body would have done, for a chain of 256 kernels.
#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "common.hpp"
#include "support/buffer.hpp"

namespace bench {
namespace {

struct CacheBench : OnDevice {
  static constexpr std::size_t length = 256;
  static constexpr int batch = 2;
  static constexpr int launches = test::is_cuda ? 32 : 8;  // A virtual GPU holds few behind its gate.

  const test::Buffer<int> memory{device.value(), length};
  const sg::OwnedStream stream = take(sg::OwnedStream::create(device));
  int step = 0;

  /// The kernel in the middle stores `step`.
  void chain(sg::BorrowedStream on, const std::function<int*(std::size_t)>& cell) const {
    for (std::size_t i = 0; i < length; ++i)
      ok(test::launch(on.get(), test::set, cell(i), i == length / 2 ? step : 0));
  }

  [[nodiscard]] auto body() const {
    return [this](sg::BorrowedStream on) {
      for (std::size_t i = 0; i < length; ++i)
        ok(test::launch(on.get(), test::set, &memory[i], i == length / 2 ? step : 0));
    };
  }

  template <class Call>
  [[nodiscard]] Case host_time(Call call) const {
    return queueing(batch, stream.borrow(), call);
  }

  /// The mean of the host's time for so many calls in a row, so that the rare dear call counts too.
  [[nodiscard]] double mean_of(int calls, const std::function<void(int)>& call) const {
    const Case frame = host_time([] {});
    std::chrono::duration<double, std::nano> total{};
    for (int i = 0; i < calls; ++i) {
      if (frame.prepare) frame.prepare();
      const auto start = std::chrono::steady_clock::now();
      call(i);
      total += std::chrono::steady_clock::now() - start;
      frame.settle();
    }
    return total.count() / calls;
  }

  /// Compares the first 1,000 calls of new caches with eager calls, in turn.
  void compare_with_eager(const char* family, const sg::GraphCacheOptions& options,
                          const std::function<void(const sg::GraphCache&, int)>& call) {
    constexpr int parts = 10;
    Samples ours;
    Samples eager;
    for (int round = 0; round < (quick() ? 1 : 5); ++round) {
      const auto cache = take(sg::GraphCache::create(device, options));
      Samples sums(2);
      for (int part = 0; part < (quick() ? 1 : parts); ++part) {
        sums[0] += mean_of(100, [&](int i) { call(cache, 100 * part + i); });
        sums[1] += mean_of(100, [&](int /*i*/) { body()(stream); });
      }
      ours.push_back(sums[0] / parts);
      eager.push_back(sums[1] / parts);
    }
    figure(family, ours, eager, at_most(1.15));
  }

  /// What no library can do without: raw calls that capture the body, read it, and launch an earlier graph.
  void capture_read_and_replay(GPU(GraphExec_t) earlier) const {
    GPU(Graph_t) graph = nullptr;
    ok(GPU(StreamBeginCapture)(stream.get(), GPU(StreamCaptureModeThreadLocal)));
    body()(stream);
    ok(GPU(StreamEndCapture)(stream.get(), &graph));
    GPU(GraphNode_t) nodes[length];
    std::size_t count = length;
    ok(GPU(GraphGetNodes)(graph, nodes, &count));
    test::KernelNodeParams params{};
    for (const auto node : nodes) ok(GPU(GraphKernelNodeGetParams)(node, &params));
    ok(GPU(GraphLaunch)(earlier, stream.get()));
    ok(GPU(GraphDestroy)(graph));
  }

  /// Confirms the key, and returns a case of its hits.
  [[nodiscard]] Case hits(const sg::GraphCache& cache, const sg::GraphKey& key,
                          const std::function<int*(std::size_t)>& cell) const {
    const auto call = [this, &cache, key, cell] {
      ok(cache.run(key, stream, [&](sg::BorrowedStream on) { chain(on, cell); }));
    };
    while (!cache.is_recorded(key)) {
      ok(cache.fallback_reason(key));
      call();
      ok(stream.sync());
    }
    return queueing(launches, stream.borrow(), call);
  }
};

TEST_CASE_METHOD(CacheBench, "A call with no key") {
  const auto unchanged = take(sg::GraphCache::create(device));
  const auto changing = take(sg::GraphCache::create(device));
  const auto graph = take(take(sg::GraphRecorder::create(device)).record(body()));
  const auto times = interleave({host_time([&] { body()(stream); }), host_time([&] {
                                   step = 0;
                                   ok(unchanged.run(stream, body()));
                                 }),
                                 host_time([&, next = 0]() mutable {
                                   step = ++next;
                                   ok(changing.run(stream, body()));
                                 }),
                                 host_time([&] { capture_read_and_replay(graph.native_executable()); })},
                                2);
  const bool hip_7 = !test::is_cuda && test::runtime_version() >= 700;
  if (test::is_cuda) {
    figure("eager calls / no key, unchanged", times[0], times[1], at_least(5));
    figure("eager calls / no key, one scalar changing", times[0], times[2], at_least(4));
  } else {
    figure("no key, unchanged / eager calls", times[1], times[0], hip_7 ? at_most(0.8) : Target{});
  }
  figure("no key, unchanged / raw calls that capture, read and replay", times[1], times[3]);
}

TEST_CASE_METHOD(CacheBench, "A cache that cannot win") {
  sg::GraphCacheOptions baseline;
  baseline.record.capabilities = sg::GraphCapabilities{};
  const auto changing = [&](const sg::GraphCache& cache, int call) {
    step = call;
    ok(cache.run(stream, body()));
  };
  compare_with_eager("no key, one scalar changing / eager calls", {}, changing);
  compare_with_eager("no key, one scalar changing, on the baseline / eager calls", baseline, changing);
  compare_with_eager(
      "room for 8 keys, and a new one every 4 calls / eager calls", {8},
      [&](const sg::GraphCache& cache, int call) { ok(cache.run(sg::GraphKey{call / 4}, stream, body())); });
}

TEST_CASE_METHOD(CacheBench, "What a hit watches") {
  const auto cache = take(sg::GraphCache::create(device));
  const auto pool = take(sg::MemoryPool::create(device));
  std::vector<sg::PoolBuffer> blocks;
  const auto allocator = take(sg::Allocator::create(device));
  std::vector<std::shared_ptr<void>> allocations;
  for (std::size_t i = 0; i < length; ++i) {
    blocks.push_back(take(pool.make_buffer(stream, sizeof(int))));
    allocations.emplace_back(take(allocator.allocate(sizeof(int))),
                             [&](void* gone) { ok(allocator.free(gone)); });
  }
  const auto graph = take(take(sg::GraphRecorder::create(device)).record(body()));
  const auto in_memory = [&](std::size_t i) { return &memory[i]; };
  const auto allocated = [&](std::size_t i) { return static_cast<int*>(allocations[i].get()); };
  const auto times =
      interleave({queueing(launches, stream.borrow(), [&] { ok(graph.launch(stream)); }),
                  hits(cache, sg::GraphKey{1}.buffer(memory.data(), memory.bytes()), in_memory),
                  hits(cache, sg::GraphKey{2}, [&](std::size_t i) { return blocks[i].data<int>(); }),
                  hits(cache, sg::GraphKey{3}, [&](std::size_t /*i*/) { return allocated(0); }),
                  hits(cache, sg::GraphKey{4}, allocated)},
                 2);
  figure("cache hit / Graph::launch", times[1], times[0], at_most(1.15), "declared memory");
  figure("cache hit / Graph::launch", times[2], times[0], at_most(1.15), "256 pooled blocks");
  figure("cache hit / Graph::launch, with one undeclared allocation", times[3], times[0]);
  Samples each;
  for (std::size_t i = 0; i < times[4].size(); ++i)
    each.push_back((times[4][i] - times[3][i]) / (length - 1));
  figure("each further allocation that a hit watches / 1 ns", each, Samples(each.size(), 1),
         at_most(test::is_cuda ? 60 : 200));
}

TEST_CASE_METHOD(CacheBench, "From the first call to a confirmed graph") {
  sg::GraphCacheOptions unchecked;
  unchecked.exclusive_streams = false;
  unchecked.checks = {false, false, false};
  unchecked.record.accept.escaped_work = true;
  const auto warm = take(sg::GraphRecorder::create(device));  // It keeps what all caches of a device share.
  const auto until_recorded = [&](const sg::GraphCacheOptions& options) {
    const auto cache = take(sg::GraphCache::create(device, options));
    double total = 0;
    while (!cache.is_recorded(sg::GraphKey{})) {
      ok(cache.fallback_reason(sg::GraphKey{}));
      total += mean_of(1, [&](int /*call*/) { ok(cache.run(sg::GraphKey{}, stream, body())); });
    }
    return total;
  };
  Samples checked;
  Samples plain;
  for (int round = 0; round < (quick() ? 1 : 41); ++round) {
    checked.push_back(until_recorded({}));
    plain.push_back(until_recorded(unchecked));
  }
  figure("first call to a confirmed graph / to a first graph with no checks", checked, plain, at_most(2));
}

}  // namespace
}  // namespace bench
