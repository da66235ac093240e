// The memory pool. On CUDA its peer is PyTorch's caching allocator.
#include <atomic>
#include <chrono>
#include <cstddef>
#include <thread>
#include <vector>

#include "common.hpp"
#include "peers.hpp"
#include "support/threads.hpp"

namespace bench {
namespace {

/// The pool on one stream, as the workloads want it.
struct OnStream {
  [[nodiscard]] void* allocate(std::size_t bytes) const { return take(pool.allocate(stream, bytes)); }
  void free(void* block) const { ok(pool.free(stream, block)); }

  const sg::MemoryPool& pool;
  sg::BorrowedStream stream;
};

TEST_CASE_METHOD(OnDevice, "Pool: allocate and free") {
  const int batch = MixedSizes::count * (quick() ? 2 : 80);
  const auto stream = take(sg::OwnedStream::create(device));
  const auto pool = take(sg::MemoryPool::create(device));
  const MixedSizes sizes;
  const OnStream ours{pool, stream.borrow()};
  std::vector<Case> cases{{batch, [&](int count) { sizes.run(ours, count); }, [&] { ok(stream.sync()); }},
                          repeat(batch, [raw = stream.get()] {
                            GPU(StreamCaptureStatus) state{};
                            ok(GPU(StreamIsCapturing)(raw, &state));
                            ok(GPU(StreamIsCapturing)(raw, &state));
                          })};
  if constexpr (has_torch) cases.push_back(torch_allocations(batch, stream.get()));
  for (const Case& one : cases) one.run(batch);
  const auto times = interleave(cases);
  figure("pool allocate and free / asking twice about capture", times[0], times[1]);
  if (has_torch) figure("PyTorch allocate and free / pool", times[2], times[0], at_least(5));
}

/// The mean time of a call when that many threads allocate and free at once, each on its own stream.
double time_in_threads(const sg::MemoryPool& pool, const std::vector<sg::OwnedStream>& streams, int threads) {
  const int count = MixedSizes::count * (quick() ? 2 : 1000);
  std::atomic<int> ready{0};
  std::atomic<long long> nanoseconds{0};
  test::in_threads(threads, [&](int index) {
    const OnDevice selected;
    const MixedSizes sizes;
    const OnStream ours{pool, streams.at(static_cast<std::size_t>(index)).borrow()};
    for (++ready; ready < threads;) std::this_thread::yield();
    sizes.run(ours, count / 2);
    const auto start = std::chrono::steady_clock::now();
    sizes.run(ours, count);
    nanoseconds += std::chrono::nanoseconds{std::chrono::steady_clock::now() - start}.count();
  });
  return static_cast<double>(nanoseconds) / threads / count;
}

TEST_CASE_METHOD(OnDevice, "Pool: eight threads") {
  constexpr int threads = 8;
  if (!quick() && std::thread::hardware_concurrency() < threads) SKIP("needs eight cores");
  const auto pool = take(sg::MemoryPool::create(device));
  std::vector<sg::OwnedStream> streams;
  streams.reserve(threads);
  for (int i = 0; i < threads; ++i) streams.push_back(take(sg::OwnedStream::create(device)));
  static_cast<void>(time_in_threads(pool, streams, threads));
  Samples many;
  Samples one;
  for (int round = 0; round < (quick() ? 2 : 21); ++round) {
    many.push_back(time_in_threads(pool, streams, threads));
    one.push_back(time_in_threads(pool, streams, 1));
  }
  figure("pool call in eight threads / in one", many, one, at_most(1.5));
}

}  // namespace
}  // namespace bench
