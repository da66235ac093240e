#include <algorithm>
#include <array>

#include "stream/helpers.hpp"

namespace test {
namespace {

GPU_TEST("Leases are exclusive, a full pool refuses, and a returned stream is reused without a wait") {
  const auto pool = must(sg::StreamPool::create(2));
  const auto kept = must(pool.acquire(gpu0));
  const Gate gate;
  Native returned = nullptr;
  const tap::Log log;
  {
    const auto lease = must(pool.acquire(gpu0));
    returned = lease.get();
    CHECK(returned != kept.get());
    CHECK(code(pool.acquire(gpu0)) == sg::Errc::pool_exhausted);
    hold(gate, lease.borrow());
  }
  const auto again = must(pool.acquire(gpu0));
  CHECK(again.get() == returned);
  CHECK(log.host_waits() == 0);
  CHECK(log.creations() == 1);
  CHECK_FALSE(must(again.borrow().query()));
}

GPU_TEST("A pool keeps devices, flags and effective priorities apart") {
  const tap::PriorityRange range{0, -2};
  const auto pool = must(sg::StreamPool::create(1));
  std::vector<sg::StreamLease> leases;
  for (int device = 0; device < std::min(device_count(), 2); ++device) {
    for (const auto flags : {sg::StreamFlags::non_blocking, sg::StreamFlags::blocking}) {
      for (const int level : {0, -1, -2}) {
        leases.push_back(must(pool.acquire(sg::DeviceId{device}, {flags, sg::Priority{level}})));
        const auto stream = leases.back().borrow();
        unsigned native_flags = 0;
        must(GPU(StreamGetFlags)(stream.get(), &native_flags));
        CHECK((native_flags == GPU(StreamNonBlocking)) == (flags == sg::StreamFlags::non_blocking));
        CHECK(must(sg::StreamValidator::device_of(stream.get())).value() == device);
        CHECK(static_cast<int>(must(stream.priority())) == level);
      }
    }
  }
  for (const auto named : {sg::Priority::low, sg::Priority::high}) {
    CHECK(code(pool.acquire(gpu0, {sg::StreamFlags::blocking, named})) == sg::Errc::pool_exhausted);
  }
}

GPU_TEST("A stream pool refuses a bad capacity or device, and survives a failed creation") {
  CHECK(code(sg::StreamPool::create(0)) == sg::Errc::invalid_argument);
  const auto pool = must(sg::StreamPool::create(1));
  CHECK(code(pool.acquire(missing_gpu())) == sg::Errc::no_such_device);
  CHECK(code(pool.acquire(sg::DeviceId{-1})) == sg::Errc::no_such_device);
  const tap::Fault fault{"StreamCreate", 1, tap::error::out_of_memory};
  CHECK(code(pool.acquire(gpu0)) == sg::Errc::out_of_memory);
  CHECK_OK(pool.acquire(gpu0));
}

GPU_TEST("Closing a stream pool destroys the idle streams, and a lease outlives it") {
  auto pool = must(sg::StreamPool::create());
  const auto lease = must(pool.acquire(last_gpu()));
  CHECK_OK(pool.acquire(last_gpu()));
  CHECK(tap::live().streams == 2);
  CHECK(pool);
  CHECK_OK(pool.close());
  CHECK_FALSE(pool);
  CHECK(tap::live().streams == 1);
  CHECK(code(pool.acquire(gpu0)) == sg::Errc::invalid_state);
  CHECK(lease.device() == last_gpu());
  CHECK_OK(lease.borrow().sync());
}

GPU_TEST("Assigning to a lease returns its stream, and a moved-from lease lends nothing") {
  const auto pool = must(sg::StreamPool::create(2));
  auto first = must(pool.acquire(gpu0));
  auto second = must(pool.acquire(gpu0));
  second = std::move(first);
  CHECK(first.borrow().sync().code() == sg::Errc::invalid_state);  // NOLINT(bugprone-use-after-move)
  CHECK_OK(pool.acquire(gpu0));
}

GPU_TEST("Threads never share a leased stream, and are not refused while one is free") {
  constexpr int threads = 4;
  const auto pool = must(sg::StreamPool::create(threads));
  std::array<std::atomic<Native>, threads> held{};
  std::atomic<int> refused{0};
  std::atomic<int> shared{0};
  in_threads(threads, [&](int index) {
    std::atomic<Native>& mine = held[static_cast<std::size_t>(index)];
    for (int round = 0; round < 5000; ++round) {
      const auto lease = pool.acquire(gpu0);
      refused += !lease;
      if (!lease) continue;
      mine = lease->get();
      for (const auto& other : held) shared += &other != &mine && other == lease->get();
      mine = nullptr;
    }
  });
  CHECK(refused == 0);
  CHECK(shared == 0);
  CHECK(tap::live().streams <= threads);
}

// CTest runs this again with one and with four hardware queues.
GPU_TEST("Forks and joins over 64 pooled streams finish on any number of hardware queues", "[queues]") {
  constexpr std::size_t width = 64;
  const auto streams = must(sg::StreamPool::create(width));
  const auto events = must(sg::EventPool::create(gpu0));
  const Buffer<int> values{0, width};
  const auto trunk = make_stream();
  const tap::Log log;
  for (int run = 0; run < 1000; ++run) {
    std::vector<sg::StreamLease> branches;
    while (branches.size() < width) branches.push_back(must(streams.acquire(gpu0)));
    if (run % 500 != 0) continue;
    const Gate gate;
    hold(gate, trunk.borrow());
    for (int& value : values) queue(trunk.borrow(), add, &value, 1);
    for (std::size_t i = 0; i < width; ++i) {
      REQUIRE_OK(events.wait(branches[i].borrow(), trunk.borrow()));
      queue(branches[i].borrow(), mul, &values[i], 10);
    }
    for (const auto& branch : branches) REQUIRE_OK(events.wait(trunk.borrow(), branch.borrow()));
    CHECK(blocks_until_open(gate, "StreamSynchronize", [&] { CHECK_OK(trunk.sync()); }));
  }
  CHECK(std::vector<int>(values.begin(), values.end()) == std::vector<int>(width, 110));
  CHECK(log.count("StreamCreate") == width);
}

}  // namespace
}  // namespace test
