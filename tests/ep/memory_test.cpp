// The allocator, copies, and objects that are freed behind a stream.
#include <chrono>
#include <cstdint>
#include <thread>

#include "ep/rig.hpp"

namespace test::ep {

GPU_TEST("Data goes from pinned memory through the device and back, in stream order and without a wait") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    const Rig rig{mode};
    const sg::Allocator allocator = rig.provider.allocator();
    auto* const host = static_cast<int*>(must(allocator.allocate_pinned(2 * sizeof(int))));
    auto* const device = static_cast<int*>(must(allocator.allocate(sizeof(int))));
    host[0] = host[1] = 0;
    auto stream = must(rig.provider.acquire());
    const Gate gate;
    hold(gate, stream.stream());

    const tap::Log log;
    CHECK_OK(stream.copy_async(device, &host[0], sizeof(int)));
    CHECK_OK(queue_add(stream.stream(), device, 1));
    CHECK_OK(stream.copy_async(&host[1], device, sizeof(int)));
    CHECK(log.count("MemcpyAsync", stream.stream().get()) == 2);
    CHECK(log.host_waits() == 0);
    host[0] = 41;
    gate.open();
    CHECK_OK(stream.end_run(Sync::yes));
    CHECK(host[1] == 42);
    CHECK_OK(allocator.free(device));
    CHECK_OK(allocator.free_pinned(host));
  }
}

GPU_TEST("A blocking copy waits for a write on a non-blocking stream, and avoids the null stream") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig rig{mode};
    auto writer = must(rig.provider.acquire());
    const Gate gate;
    hold(gate, writer.stream());
    REQUIRE_OK(writer.launch(rig.adding(7)));
    int seen = 0;
    const tap::Log log;
    CHECK(blocks_in("StreamSynchronize", writer.stream().get(), gate,
                    [&] { return rig.provider.copy(&seen, rig.counter.data(), sizeof seen); }));
    CHECK(seen == 7);
    CHECK(log.count("MemcpyAsync") == 1);
    CHECK(log.count("MemcpyAsync", nullptr) + log.count("Memcpy") == 0);
  }
}

GPU_TEST("Zero bytes need no memory and no call, and bad requests are refused") {
  const Rig rig{Mode::user_stream};
  const sg::Allocator allocator = rig.provider.allocator();
  auto stream = must(rig.provider.acquire());
  const tap::Log log;
  CHECK(must(allocator.allocate(0)) == nullptr);
  CHECK(must(allocator.allocate_pinned(0)) == nullptr);
  CHECK_OK(allocator.free(nullptr));
  CHECK_OK(allocator.free_pinned(nullptr));
  CHECK_OK(stream.free_pinned_after(nullptr));
  CHECK_OK(stream.copy_async(nullptr, nullptr, 0));
  CHECK(code(stream.copy_async(nullptr, rig.counter.data(), 4)) == Errc::invalid_argument);
  CHECK(code(stream.end_run(Sync::no)) == Errc::invalid_argument);
  CHECK(log.creations() + log.count("MemcpyAsync") + log.count("Free") + log.count("HostFree") == 0);

  void* const block = must(allocator.allocate_pinned(8));
  CHECK_OK(allocator.free_pinned(block));
  CHECK(code(allocator.free_pinned(block)) == Errc::invalid_argument);
  CHECK(code(sg::Allocator::create(sg::DeviceId{device_count()})) == Errc::no_such_device);
}

GPU_TEST("A request for more memory than there is fails, and says how much") {
  const sg::Allocator allocator = must(sg::Allocator::create(sg::DeviceId{provider_device()}));
  for (const std::size_t bytes : {std::size_t{1} << 60U, SIZE_MAX - 7, SIZE_MAX}) {
    for (const sg::Status& status :
         {allocator.allocate(bytes).error(), allocator.allocate_pinned(bytes).error()}) {
      CHECK(status.code() == Errc::out_of_memory);
      CHECK(contains(status.text(), std::to_string(bytes)));
    }
  }
}

GPU_TEST("A host buffer is freed once the stream has passed it, by runs that never wait") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    std::atomic<int> freed{0};
    Rig rig{mode};
    const sg::BorrowedStream stream = rig.next_stream();
    const Gate gate;
    hold(gate, stream);
    const tap::Log log;
    for (int i = 0; i < 3; ++i) {
      auto run = rig.provider.begin_run();
      CHECK_OK(run->release_after(counted(freed)));
      CHECK_OK(run->end(Sync::no));
    }
    CHECK(freed == 0);
    gate.open();
    const auto deadline = std::chrono::steady_clock::now() + tap::Log::default_deadline;
    while (freed < 3 && std::chrono::steady_clock::now() < deadline) {
      auto run = rig.provider.begin_run();
      if (!run->end(Sync::no).ok()) break;
      std::this_thread::yield();
    }
    CHECK(freed == 3);
    CHECK(log.host_waits() == 0);
  }
}

GPU_TEST("Teardown waits for a buffer that the stream has not passed, but not on the user's stream") {
  std::atomic<int> freed{0};
  Rig rig{Mode::user_stream};
  const Gate gate;
  hold(gate, rig.user.borrow());
  REQUIRE_OK(must(rig.provider.acquire()).release_after(counted(freed)));
  const tap::Log log;
  CHECK(blocks_in(mark_poll, nullptr, gate, [&] { return rig.provider.close(); }));
  CHECK(freed == 1);
  CHECK_FALSE(log.touched(rig.user.get()));
}

GPU_TEST("With a queue that somebody else holds, teardown leaves the wait to them") {
  std::atomic<int> freed{0};
  const sg::OwnedStream user = new_stream();
  const auto queue = must(sg::ReleaseQueue::create(user.device()));
  auto provider =
      must(sg::ProviderStreams::create(sg::ProviderOptions{user.device(), user.get()}, {}, queue));
  const Gate gate;
  hold(gate, user.borrow());
  REQUIRE_OK(must(provider.acquire()).release_after(counted(freed)));
  CHECK_OK(provider.close());
  CHECK(freed == 0);
  gate.open();
  CHECK_OK(queue.drain());
  CHECK(freed == 1);
}

GPU_TEST("A pinned block is reused only after the stream has passed it, and only for a similar size") {
  const Rig rig{Mode::user_stream};
  const sg::Allocator allocator = rig.provider.allocator();
  void* const block = must(allocator.allocate_pinned(1000));
  auto stream = must(rig.provider.acquire());
  const Gate gate;
  hold(gate, stream.stream());
  const tap::Log log;
  REQUIRE_OK(stream.free_pinned_after(block));
  CHECK_OK(stream.end_run(Sync::no));
  CHECK(code(allocator.free_pinned(block)) == Errc::invalid_argument);
  std::vector<void*> others{must(allocator.allocate_pinned(1000))};
  gate.open();
  REQUIRE_OK(rig.provider.release_queue().drain());
  others.push_back(must(allocator.allocate_pinned(1001)));
  others.push_back(must(allocator.allocate_pinned(400)));
  CHECK(must(allocator.allocate_pinned(600)) == block);
  CHECK(log.count("HostMalloc") == 3);
  CHECK(log.count("HostFree") == 0);

  REQUIRE_OK(stream.free_pinned_after(block));
  REQUIRE_OK(rig.provider.release_queue().drain());
  CHECK_OK(allocator.trim());
  CHECK(log.count("HostFree", block) == 1);
  for (void* other : others) CHECK_OK(allocator.free_pinned(other));
}

GPU_TEST("Idle pinned memory beyond 64 MiB is freed when a new block is needed") {
  const Rig rig{Mode::user_stream};
  const sg::Allocator allocator = rig.provider.allocator();
  void* const large = must(allocator.allocate_pinned((std::size_t{64} << 20U) + 1));
  REQUIRE_OK(must(rig.provider.acquire()).free_pinned_after(large));
  REQUIRE_OK(rig.provider.release_queue().drain());
  const tap::Log log;
  void* const small = must(allocator.allocate_pinned(8));
  CHECK(log.count("HostFree", large) == 1);
  CHECK_OK(allocator.free_pinned(small));
}

GPU_TEST("After a failed handover the caller still has its memory") {
  std::atomic<int> freed{0};
  const Rig rig{Mode::user_stream};
  void* const block = must(rig.provider.allocator().allocate_pinned(8));
  std::shared_ptr<int> object = counted(freed);
  auto stream = must(rig.provider.acquire());
  {
    const tap::Fault fault{mark_place, 2, tap::error::out_of_memory};
    CHECK(code(stream.free_pinned_after(block)) == Errc::out_of_memory);
    CHECK(code(stream.release_after(std::move(object))) == Errc::out_of_memory);
  }
  CHECK(code(stream.end_run(Sync::yes)) == Errc::out_of_memory);
  CHECK(freed == 0);
  CHECK_OK(rig.provider.allocator().free_pinned(block));
}

}  // namespace test::ep
