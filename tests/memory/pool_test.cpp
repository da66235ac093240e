// The pool outside captures.
#include <array>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "memory/helpers.hpp"

namespace test::memory {
namespace {

GPU_TEST("A block serves its stream again at once, and another only when the work before its free is done") {
  for (const std::size_t bytes : {std::size_t{1}, mib, 3 * mib, 24 * mib}) {
    CAPTURE(bytes);
    const Scene s;
    const Gate gate;
    hold(gate, s.a);
    const tap::Log log;
    void* block = s.touch(s.a, bytes);
    CHECK(s.touch(s.a, bytes) == block);
    void* other = s.get(s.b, bytes);
    CHECK_FALSE(Span{other, bytes}.overlaps({block, bytes}));
    CHECK(log.host_waits() + log.count("Free") + log.count("StreamWaitEvent") + log.count("MallocAsync") ==
          0);
    CHECK_FALSE(gate.expired());
    const std::uint64_t grown = s.pool.stats().source_allocations;
    gate.open();
    must(s.a.sync());
    const auto third = make_stream();
    CHECK(s.get(third.borrow(), bytes) == block);
    CHECK(s.pool.stats().source_allocations == grown);
  }
}

GPU_TEST("A block stays with its stream however many others run short") {
  const Scene s;
  void* block = s.get(s.a, 256);
  std::vector<sg::OwnedStream> others;
  for (int i = 0; i < 3; ++i) static_cast<void>(s.get(others.emplace_back(make_stream()).borrow(), 256));
  const Gate gate;
  hold(gate, s.a);
  must(s.pool.free(s.a, block));
  CHECK(s.get(s.a, 256) == block);
}

GPU_TEST("No call waits, however many a held stream gets") {
  const Scene s;
  const Gate gate;
  hold(gate, s.a);
  const tap::Log log;
  // The oldest HIP holds only a few events behind a gate.
  const int count = is_cuda || runtime_version() >= 507 ? 5000 : 20;
  void* block = nullptr;
  for (int i = 0; i < count; ++i) block = s.touch(s.a, 512);
  CHECK(log.count("EventRecord") <= 256);
  CHECK_FALSE(gate.expired());
  gate.open();
  must(s.a.sync());
  // The stream's next call makes up for the marks that were left out.
  static_cast<void>(s.get(s.a, 2 * mib));
  must(s.a.sync());
  CHECK(s.get(s.b, 512) == block);
}

GPU_TEST("The last frees of a busy stream reach others once published, or unasked if they are large") {
  const Scene s;
  static_cast<void>(s.get(s.b, 256));
  void* large = s.touch(s.a, 24 * mib);

  const auto pass_time = [&] {
    for (int i = 0; i < 1100; ++i) {
      s.touch(s.a, 2 * mib);
      if (i % 16 == 0) must(s.a.sync());
    }
  };
  pass_time();
  s.touch(s.a, 24 * mib);
  must(s.a.sync());
  CHECK(s.get(s.b, 24 * mib) == large);
  void* medium = s.touch(s.a, 2 * mib);
  pass_time();
  must(s.pool.publish_frees(s.a));
  must(s.a.sync());
  CHECK(s.get(s.b, 2 * mib) == medium);
}

GPU_TEST("A block waits for a second stream that uses or frees it") {
  for (const bool declared : {true, false}) {
    CAPTURE(declared);
    const Scene s;
    const Gate gate;
    void* block = s.get(s.a, 2 * mib);
    if (declared) must(s.pool.use_on(s.b, block));
    hold(gate, s.b);  // After the declaration, which covers later work too.
    must(s.pool.free(declared ? s.a : s.b, block));
    must(s.pool.publish_frees(s.b));
    CHECK(s.pool.stats().held == 2 * mib);
    CHECK(s.get(s.a, 18 * mib) != block);
    void* other = s.get(s.a, 20 * mib);
    CHECK(other != block);
    gate.open();
    must(s.a.sync());
    must(s.b.sync());
    CHECK(s.get(s.a, 2 * mib) == block);
    CHECK(s.pool.stats().held == 0);
  }
}

GPU_TEST("A pinned block serves nobody, its own stream included, until the work before its free is done") {
  const Scene s{pinned()};
  const Gate gate;
  hold(gate, s.a);
  void* block = s.touch(s.a, 20 * mib);
  std::memset(block, 1, 16);
  CHECK(s.get(s.a, 20 * mib) != block);
  gate.open();
  must(s.a.sync());
  CHECK(s.get(s.b, 20 * mib) == block);
  CHECK(tap::live().pinned_allocations >= 2);
}

GPU_TEST("A stream that is gone, or a new one with its handle, causes no race") {
  NEED_INDEPENDENT_WAITS();
  const Scene s;
  const Gate gate;
  std::optional old{make_stream()};
  void* block = s.get(old->borrow(), 256);
  auto owned = must(s.pool.make_buffer(old->borrow(), 256));
  must(s.pool.use_on(old->borrow(), s.get(s.a, 256)));
  queue(old->borrow(), set, static_cast<int*>(block), 1);
  hold(gate, old->borrow());
  pass_on(old->borrow(), s.words.data(), block);
  must(s.pool.free(old->borrow(), block));
  if (!is_cuda) gate.open();  // HIP waits for a stream that it destroys.
  old.reset();
  const tap::Log log;
  owned = {};
  CHECK(log.total() == 0);
  const auto fresh = make_stream();
  for (const View stream : {fresh.borrow(), s.b}) {
    queue(stream, set, static_cast<int*>(s.get(stream, 256)), 7);
    must(stream.sync());
  }
  gate.open();
  must(GPU(DeviceSynchronize)());
  CHECK(s.words[0] == 2);
}

GPU_TEST("Many short-lived streams share their memory") {
  const Scene s;
  std::vector<sg::OwnedStream> streams;
  for (int i = 0; i < 40; ++i) {
    const View stream = streams.emplace_back(make_stream()).borrow();
    static_cast<void>(s.get(stream, 256));
    s.touch(stream, 24 * mib);
    must(stream.sync());
  }
  CHECK(s.pool.stats().reserved <= (24 + 2 * 17) * mib);
}

GPU_TEST("Threads stop taking segments from each other") {
  const Scene s;
  const auto turn = [&](View stream) {
    s.touch(stream, 256);
    must(stream.sync());
  };
  for (int round = 0; round < 3; ++round) {
    turn(s.a);
    on_new_thread([&] { turn(s.b); });
    CHECK(s.pool.stats().source_allocations == (round == 0 ? 1 : 2));
  }
}

GPU_TEST("The pool splits and merges blocks, counts them, and trims") {
  sg::MemoryPoolOptions options = in_segments();
  options.release_threshold = 20 * mib;
  const Scene s{options};
  std::array<char*, 4> blocks{};
  for (char*& block : blocks) block = static_cast<char*>(s.get(s.a, 5 * mib - 255));
  CHECK(blocks[3] == blocks[0] + 15 * mib);
  for (const std::size_t i : {0U, 2U, 3U, 1U}) must(s.pool.free(s.a, blocks.at(i)));
  CHECK(s.touch(s.a, 20 * mib) == blocks[0]);
  s.touch(s.a, 30 * mib);
  void* small = s.get(s.a, 1);
  const sg::MemoryPoolStats stats = s.pool.stats();
  const std::vector<std::size_t> seen{
      stats.in_use,        stats.held,          stats.reserved,    stats.peak_in_use,
      stats.peak_reserved, stats.largest_block, stats.allocations, stats.source_allocations,
      stats.source_frees};
  CHECK(seen == std::vector<std::size_t>{256, 0, 68 * mib, 30 * mib, 68 * mib, 30 * mib, 7, 3, 0});

  must(s.pool.trim(22 * mib));
  CHECK(s.pool.stats().reserved == 22 * mib);
  must(s.pool.release_excess());
  CHECK(s.pool.stats().reserved == 2 * mib);
  must(s.pool.free(s.a, small));
  const tap::Log log;
  must(s.pool.release_excess());
  CHECK(log.total() == 0);
  CHECK(s.pinned_down() == 0);
  CHECK(s.pool.stats().source_frees == 3);
}

GPU_TEST("Growing buffers reserve a small multiple of what they need") {
  const Scene s{in_segments()};
  void* buffer = nullptr;
  for (std::size_t bytes = 10 * mib; bytes <= 60 * mib; bytes += mib)
    must(s.pool.free(s.a, std::exchange(buffer, s.get(s.a, bytes))));
  // With no room for growth, it would be 1,810 MiB.
  CHECK(s.pool.stats().reserved <= 400 * mib);
}

GPU_TEST("Blocks of one size that all stay get no room for growth") {
  const Scene s;
  s.touch(s.a, 2 * mib);
  for (int i = 0; i < 8; ++i) static_cast<void>(s.get(s.a, 16 * mib));
  CHECK(s.pool.stats().reserved <= (8 * 16 + 4) * mib);
}

GPU_TEST("The pool can be filled to its limit, and fails by name beyond it") {
  for (const auto& [bytes, count] : {std::pair{3 * mib, 3U}, {mib / 4, 12U}, {std::size_t{256}, 5U}}) {
    const Scene s{limited(bytes * count)};
    for (unsigned i = 0; i < count; ++i) static_cast<void>(s.get(i % 2 == 0 ? s.a : s.b, bytes));
    const tap::Log log;
    CHECK(code(s.pool.allocate(s.a, bytes * count + 1)) == Errc::out_of_memory);
    CHECK(log.count("Free") == 0);  // Nothing could help, so it does not wait.
    const sg::Status refusal = s.pool.allocate(s.a, 1).error();
    CHECK((refusal.code() == Errc::out_of_memory && mentions(refusal, "limit")));
    CHECK(s.pool.stats().reserved == bytes * count);
  }
}

GPU_TEST("Out of memory, the pool frees what is idle and waits for what is not before it fails") {
  SECTION("at its limit") {
    const Scene s{limited(30 * mib)};
    const Gate gate;
    hold(gate, s.a);
    s.touch(s.a, 20 * mib);
    CHECK(blocks_until_open(gate, "Free", [&] { s.touch(s.b, 30 * mib); }));
  }
  SECTION("with a full device") {
    const Scene s{in_segments()};
    s.touch(s.a, 20 * mib);
    must(s.a.sync());
    const tap::Fault full{"Malloc", 2, tap::error::out_of_memory};
    static_cast<void>(s.get(s.a, 30 * mib));
    CHECK(s.pool.stats().reserved == 30 * mib);
  }
  SECTION("with a device that stays full") {
    const Scene s{in_segments()};
    void* block = s.get(s.a, 20 * mib);
    must(s.pool.use_on(s.b, block));
    must(s.pool.free(s.a, block));
    const tap::Fault full{"Malloc", 100, tap::error::out_of_memory};
    CHECK(s.get(s.a, 20 * mib) == block);
    const sg::Status refusal = s.pool.allocate(s.a, 4096).error();
    CHECK((refusal.code() == Errc::out_of_memory && mentions(refusal, "4096 bytes")));
  }
}

GPU_TEST("The pool names each misuse") {
  Scene s;
  char* live = static_cast<char*>(s.get(s.a, 1024));
  void* freed = s.touch(s.a, 1024);
  void* held = s.get(s.a, 2 * mib);
  must(s.pool.use_on(s.b, held));
  must(s.pool.free(s.a, held));
  for (void* wrong : std::array<void*, 4>{freed, held, live + 256, s.words.data()}) {
    for (const View stream : {s.a, s.b}) {
      const sg::Status status = s.pool.free(stream, wrong);
      CHECK((status.code() == Errc::invalid_argument && mentions(status, address_of(wrong))));
      CHECK(code(s.pool.use_on(stream, wrong)) == Errc::invalid_argument);
    }
  }
  CHECK(s.touch(s.a, 0) == nullptr);
  CHECK(s.pool.stats().in_use == 1024);

  sg::MemoryPoolOptions half_source;
  half_source.source.allocate = [](std::size_t) { return nullptr; };
  sg::MemoryPoolOptions shared_pinned = pinned();
  shared_pinned.graphs_share_scratch = true;
  must(s.second.close());
  std::vector<Errc> seen{code(s.pool.allocate(s.a, SIZE_MAX)),
                         code(s.pool.allocate(View::null(gpu1), 1)),
                         code(s.pool.free(s.second.borrow(), live)),
                         code(sg::MemoryPool::create(missing_gpu())),
                         code(sg::MemoryPool::create(gpu0, half_source)),
                         code(sg::MemoryPool::create(gpu0, shared_pinned))};
  CHECK(seen == std::vector{Errc::out_of_memory, Errc::wrong_device, Errc::invalid_state,
                            Errc::no_such_device, Errc::invalid_argument, Errc::invalid_argument});
  must(s.pool.close());
  seen = {
      code(s.pool.allocate(s.a, 1)),   code(s.pool.free(s.a, live)), code(s.pool.use_on(s.a, live)),
      code(s.pool.publish_frees(s.a)), code(s.pool.trim()),          code(s.pool.upload(s.a, live, live, 1))};
  CHECK(seen == std::vector(6, Errc::invalid_state));
}

GPU_TEST("The pool never swallows a failed launch") {
  const Scene s;
  void* block = s.get(s.a, 256);
  for (const bool frees : {false, true}) {
    {
      const tap::Fault fault{"LaunchKernel"};
      static_cast<void>(launch(s.a.get(), noop));
    }
    const Errc returned = frees ? code(s.pool.free(s.a, block)) : code(s.pool.allocate(s.a, 256));
    const bool told = frees ? reported() == "launch_failed" : returned == Errc::launch_failed;
    CHECK(told != (GPU(GetLastError)() != GPU(Success)));
  }
}

GPU_TEST("The pool can take its memory from a user's allocator") {
  const sg::DeviceId device = last_gpu();
  std::map<void*, std::size_t> given;
  std::size_t offset = 0;
  bool in_order = true;
  const Gate gate;
  sg::MemoryPoolOptions options;
  options.source.allocate = [&](std::size_t bytes) -> void* {
    void* memory = nullptr;
    if (bytes > 30 * mib || current_device() != device.value()) return nullptr;
    must(GPU(Malloc)(&memory, bytes + offset));
    return given.emplace(static_cast<char*>(memory) + offset, bytes).first->first;
  };
  options.source.free = [&](void* memory, std::size_t bytes) {
    in_order = in_order && given.at(memory) == bytes && (offset > 0 || gate.is_open());
    given.erase(memory);
    must(GPU(Free)(static_cast<char*>(memory) - offset));
  };
  const auto stream = make_stream(device);
  auto pool = must(sg::MemoryPool::create(device, options));
  CHECK(code(pool.allocate(stream.borrow(), 31 * mib)) == Errc::out_of_memory);
  offset = 8;
  CHECK(mentions(pool.allocate(stream.borrow(), 1).error(), "not aligned"));
  offset = 0;
  CHECK(given.count(must(pool.allocate(stream.borrow(), 1))) == 1);
  hold(gate, stream.borrow());
  CHECK(blocks_until_open(gate, "Free", [&] { must(pool.close()); }));
  CHECK((given.empty() && in_order));
}

GPU_TEST("A PoolBuffer owns its block, and keeps the pool") {
  Scene s;
  const Gate gate;
  hold(gate, s.a);
  auto buffer = must(s.pool.make_buffer(s.a, 100));
  void* block = buffer.data();
  sg::PoolBuffer moved{std::move(buffer)};
  CHECK((moved.data() == block && moved.size() == 100));
  moved = must(s.pool.make_buffer(s.a, 100));
  CHECK(s.get(s.b, 100) != block);
  buffer = must(s.pool.make_buffer(s.a, 100));
  CHECK(buffer.data() == block);
  must(s.pool.free(s.a, buffer.release()));
  CHECK(code(moved.free(View::null(gpu1))) == Errc::wrong_device);
  gate.open();
  const std::size_t before = tap::live().device_allocations;
  must(s.pool.close());
  CHECK(tap::live().device_allocations == before);
  must(moved.free(s.a));
  CHECK((moved.data() == nullptr && tap::live().device_allocations == before - 2));
}

GPU_TEST("The special streams are streams like any other") {
  const sg::DeviceId device = last_gpu();
  const auto pool = must(sg::MemoryPool::create(device));
  on(device, preload_kernels);
  const Gate gate;
  void* block = nullptr;
  for (const View stream : {View::per_thread(device), View::null(device)}) {
    hold(gate, stream);
    void* const before = std::exchange(block, must(pool.allocate(stream, 256)));
    must(pool.free(stream, block));
    CHECK(block != before);
    CHECK(must(pool.make_buffer(stream, 256)).data() == block);
  }
  CHECK(vgpu::device_of(block) == (vgpu::active() ? device.value() : -1));
}

GPU_TEST("After warm-up the pool creates nothing and allocates no host memory") {
  const Scene s;
  const auto staging = must(sg::MemoryPool::create(gpu0, pinned()));
  void* target = s.get(s.a, 256);
  // Whether a mark is reached decides which block comes back when, so no round may depend on the GPU's pace.
  const auto settle = [&] {
    for (const View stream : {s.a, s.b}) must(stream.sync());
  };
  const auto round = [&] {
    std::array<void*, 12> blocks{};
    for (std::size_t i = 0; i < blocks.size(); ++i) blocks.at(i) = s.get(s.a, std::size_t{700} << i);
    must(s.pool.use_on(s.b, blocks[0]));
    for (std::size_t i = 0; i < blocks.size(); ++i)
      must(s.pool.free(i == 1 ? s.b : s.a, blocks.at(i * 5 % 12)));
    static_cast<void>(must(s.pool.make_buffer(s.a, 64)));
    must(staging.upload(s.a, target, blocks.data(), sizeof blocks));
    settle();
    // This one goes back and forth between the streams.
    for (const View stream : {s.a, s.b}) {
      s.touch(stream, 24 * mib);
      must(stream.sync());
    }
  };
  for (int i = 0; i < 20; ++i) round();
  const Allocations allocations;
  for (int i = 0; i < 150; ++i) round();
  const std::size_t allocated = allocations.count();
  CHECK(allocated == 0);

  const tap::Log log;
  round();
  const Gate gate;
  hold(gate, s.a);
  for (int i = 0; i < 20; ++i) s.touch(s.a, 700);
  CHECK(log.creations() == 0);
}

GPU_TEST("A trim that can give nothing back does not wait") {
  const Scene s;
  void* const kept = s.get(s.a, 256);
  const Gate gate;
  hold(gate, s.a);
  s.touch(s.a, 256);
  must(s.pool.free(s.b, s.get(s.a, 256)));
  const tap::Log log;
  CHECK_OK(s.pool.trim());
  CHECK(log.count("Free") == 0);
  gate.open();
  must(s.pool.free(s.b, kept));
  CHECK(s.pinned_down() == 0);
}

}  // namespace
}  // namespace test::memory
