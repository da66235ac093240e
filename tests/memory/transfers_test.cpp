// Copies, fills, copies between devices and uploads.
#include <algorithm>
#include <cstring>
#include <vector>

#include "memory/helpers.hpp"

namespace test::memory {
namespace {

GPU_TEST("Fills and copies run in stream order on any device, and in a recording") {
  const sg::DeviceId device = last_gpu();
  const auto stream = make_stream(device);
  const auto pool = must(sg::MemoryPool::create(device));
  const auto block = must(pool.make_buffer(stream.borrow(), 32));
  const Buffer<std::uint32_t> seen{device.value(), 8};
  const auto work = [&](View on) {
    auto* const words = block.data<std::uint32_t>();
    must(on.fill(words, std::uint32_t{0x01020304}, 8));
    must(on.fill(words + 2, std::uint16_t{0x0506}, 4));
    must(on.fill(words + 4, std::uint8_t{7}, 8));
    must(on.fill(nullptr, std::uint8_t{0}, 0));
    must(on.copy(nullptr, nullptr, 0));
    must(on.copy(words, words, 32));
    must(on.copy(words, words + 4, 4));
    must(on.copy(seen.data(), words, 28));
  };
  const auto graph = must(must(sg::GraphRecorder::create(device)).record(work));
  for (const bool recorded : {false, true}) {
    must(stream.borrow().fill(block.data(), std::uint8_t{0}, 32));
    recorded ? must(graph.launch(stream.borrow())) : work(stream.borrow());
    must(stream.sync());
    CHECK(std::vector(seen.begin(), seen.end()) ==
          std::vector<std::uint32_t>{0x07070707, 0x01020304, 0x05060506, 0x05060506, 0x07070707, 0x07070707,
                                     0x01020304, 0});
    std::fill(seen.begin(), seen.end(), 0);
  }
}

GPU_TEST("A transfer with bad arguments is refused by name") {
  const Scene s;
  const Scene staging{pinned()};
  char* block = static_cast<char*>(s.get(s.a, 64));
  const std::vector<Errc> seen{code(s.a.copy(nullptr, block, 1)),
                               code(s.a.copy(block, nullptr, 1)),
                               code(s.a.copy(block + 7, block, 8)),
                               code(s.a.copy(block, block + 7, 8)),
                               code(s.a.fill(nullptr, std::uint8_t{0}, 1)),
                               code(s.a.fill(block + 2, std::uint32_t{0}, 4)),
                               code(s.a.fill(block, std::uint16_t{0}, SIZE_MAX)),
                               code(s.pool.upload(s.a, block, "text", 4)),
                               code(staging.pool.upload(s.a, nullptr, "text", 4)),
                               code(staging.pool.upload(s.a, block, nullptr, 4))};
  CHECK(seen == std::vector(10, Errc::invalid_argument));
  CHECK_OK(s.a.copy(block + 8, block, 8));
}

GPU_TEST("An upload does not block, and has read its source when it returns") {
  const Scene s;
  const Scene staging{pinned()};
  constexpr std::size_t count = mib;
  std::vector<int> source(count);
  int* target = static_cast<int*>(s.get(s.a, count * sizeof(int)));
  // Some runtimes wait as they prepare for their first copy.
  must(staging.pool.upload(s.a, target, source.data(), count * sizeof(int)));
  must(s.a.sync());
  const Gate gate;
  hold(gate, s.a);
  for (std::size_t i = 0; i < 6; ++i) {
    source.back() = static_cast<int>(10 * i);
    must(staging.pool.upload(s.a, target, source.data(), count * sizeof(int)));
    pass_on(s.a, &s.words[i], target + count - 1);
  }
  CHECK_FALSE(gate.expired());
  gate.open();
  must(s.a.sync());
  CHECK(std::vector(s.words.begin(), s.words.end()) == std::vector{1, 11, 21, 31, 41, 51, 0, 0});
  CHECK(staging.pinned_down() == 0);
}

GPU_TEST("A cached body that uploads stays eager, even if it ignores the refusal") {
  const Scene s{pinned()};
  const auto cache = must(sg::GraphCache::create(gpu0));
  for (int step = 1; step <= 5; ++step) {
    must(cache.run(sg::GraphKey{}, s.a, [&](View stream) {
      static_cast<void>(s.pool.upload(stream, s.words.data(), &step, sizeof step));
      pass_on(stream, &s.words[1], s.words.data());
    }));
    must(s.a.sync());
    CHECK(s.words[1] == step + 1);
  }
  CHECK(code(cache.fallback_reason(sg::GraphKey{})) == Errc::not_replayable);
}

std::shared_ptr<int> device_word(sg::DeviceId device) {
  const auto allocator = must(sg::Allocator::create(device));
  return {static_cast<int*>(must(allocator.allocate(sizeof(int)))),
          [allocator](int* word) { static_cast<void>(allocator.free(word)); }};
}

GPU_TEST("A copy between devices follows both streams, and both follow it") {
  const std::array devices{gpu0, last_gpu()};
  const auto copier = must(sg::PeerCopier::create(devices[0], devices[1]));
  for (std::size_t turn = 0; turn < 4; ++turn) {
    CAPTURE(turn);
    // On real GPUs a Buffer is host memory, and a copy between two of those would block.
    const auto from = device_word(devices.at(turn % 2));
    const auto to = device_word(devices.at(1 - turn % 2));
    const Buffer<int> result{devices.at(1 - turn % 2).value()};
    const auto source = make_stream(devices.at(turn % 2));
    const auto target = make_stream(devices.at(1 - turn % 2));
    const auto copy = [&] { must(copier.copy(target.borrow(), to.get(), source.borrow(), from.get(), 4)); };
    copy();
    must(target.sync());
    const Gate gate;
    hold(gate, turn < 2 ? source.borrow() : target.borrow());
    queue(source.borrow(), set, from.get(), 5);
    queue(target.borrow(), set, to.get(), -1);
    copy();
    queue(source.borrow(), set, from.get(), 100);
    queue(target.borrow(), mul, to.get(), 3);
    pass_on(target.borrow(), result.data(), to.get());
    CHECK_FALSE(*(turn < 2 ? target : source).query());
    CHECK_FALSE(gate.expired());
    gate.open();
    must(source.sync());
    must(target.sync());
    CHECK(result[0] == 16);
  }
}

GPU_TEST("A copier works inside a capture, and refuses to cross its edge") {
  const Scene s;
  auto copier = must(sg::PeerCopier::create(gpu0, gpu0));
  const auto copy = [&](View to, View from) {
    return code(copier.copy(to, &s.words[1], from, &s.words[0], 4));
  };
  CHECK(capture_survives(s.a, [&] {
    CHECK(copy(s.a, s.b) == Errc::stream_capturing);
    CHECK(copy(s.b, s.a) == Errc::stream_capturing);
  }));
  const auto graph = must(s.record([&](sg::Recording& recording) {
    const View branch = must(recording.fork());
    queue(branch, set, &s.words[0], 4);
    CHECK(copy(recording.stream(), branch) == Errc::ok);
    queue(recording.stream(), add, &s.words[1], 1);
  }));
  must(graph.launch(s.a));
  must(s.a.sync());
  CHECK(s.words[1] == 5);
  CHECK(copy(View::null(gpu1), s.a) == Errc::wrong_device);
  must(copier.close());
  CHECK(copy(s.a, s.b) == Errc::invalid_state);
}

GPU_TEST(
    "Where a captured copy leaks, the library's own do not, and a body that makes raw ones turns eager") {
  const bool leaks = !is_cuda && runtime_version() >= 700;
  const Scene s;
  const auto memory = must(s.pool.make_buffer(s.a, 8));
  auto* const words = memory.data<int>();
  for (const bool raw : {false, true}) {
    CAPTURE(raw);
    const auto cache = must(sg::GraphCache::create(gpu0));
    const tap::Log log;
    // The other runtimes have no count to reach.
    for (int call = 0; call < (leaks ? 140 : 6); ++call) {
      must(cache.run(s.a, [&](View stream) {
        for (int i = 0; i < 64; ++i) {
          if (raw) must(GPU(MemcpyAsync)(words + 1, words, 4, GPU(MemcpyDefault), stream.get()));
          if (!raw) must(stream.copy(words + 1, words, 4));
        }
      }));
      must(s.a.sync());
    }
    if (leaks) CHECK((log.count("GraphAddMemcpyNode") >= std::size_t{64} * 100) == !raw);
    CHECK(mentions(cache.fallback_reason(), "leaks") == (leaks && raw));
  }
}

}  // namespace
}  // namespace test::memory
