// A pool that grows in place.
#include <array>
#include <utility>
#include <vector>

#include "memory/helpers.hpp"

namespace test::memory {
namespace {

GPU_TEST("A pool grows in place by default only where the runtime is trusted with it") {
  const auto pool = must(sg::MemoryPool::create(gpu0));
  const auto stream = make_stream();
  const tap::Log log;
  must(pool.make_buffer(stream, 3 * mib));
  CHECK(log.count("MemMap") == (is_cuda ? 1 : 0));
  CHECK(pool.stats().reserved == (is_cuda ? 4 : 20) * mib);

  sg::MemoryPoolOptions options = in_place();
  options.kind = sg::MemoryKind::pinned;
  CHECK(code(sg::MemoryPool::create(gpu0, options)) == Errc::invalid_argument);
  options = in_place();
  options.source = {[](std::size_t) { return nullptr; }, [](void*, std::size_t) {}};
  CHECK(code(sg::MemoryPool::create(gpu0, options)) == Errc::invalid_argument);
}

GPU_TEST("In place, a block can be filled across its mappings, or else it is refused by name") {
  const Scene s{in_place()};
  const auto buffer = s.pool.make_buffer(s.a, 40 * mib);
  if (can_map_memory()) {
    CHECK_OK(s.a.fill(buffer.value().data(), std::uint32_t{0}, 40 * mib / sizeof(std::uint32_t)));
  } else {
    CHECK(code(buffer) == Errc::unsupported);
    CHECK(s.pool.stats().reserved == 0);
  }
}

GPU_TEST("In place, freed neighbours merge whenever they were mapped, and kernels reach across the seams") {
  NEED_MAPPING();
  const Scene s{in_place()};
  std::array<char*, 3> blocks{};
  for (char*& block : blocks) block = static_cast<char*>(s.get(s.a, 24 * mib));
  for (char* block : blocks) must(s.pool.free(s.a, block));
  auto* const all = static_cast<int*>(s.get(s.a, 80 * mib));
  CHECK(static_cast<void*>(all) == blocks[0]);
  CHECK(s.pool.stats().peak_reserved == 80 * mib);
  must(s.a.fill(all, std::uint32_t{0}, 25 * mib / sizeof(int)));
  constexpr std::size_t ints_before_seam = 24 * mib / sizeof(int);
  int* const seam = all + ints_before_seam;
  queue(s.a, set, seam - 1, 1);
  pass_on(s.a, seam, seam - 1);
  must(s.a.copy(s.words.data(), seam - 1, 2 * sizeof(int)));
  must(s.a.sync());
  CHECK((s.words[0] == 1 && s.words[1] == 2));
}

GPU_TEST("In place, growing buffers reserve little more than they need, on one stream or on ever new ones") {
  NEED_MAPPING();
  for (const bool renews : {false, true}) {
    const Scene s{in_place()};
    for (std::size_t bytes = 10 * mib; bytes <= 60 * mib; bytes += mib) {
      const auto stream = make_stream();
      must(s.pool.make_buffer(renews ? stream.borrow() : s.a, bytes));
      must(stream.sync());
    }
    CHECK(s.pool.stats().peak_reserved == 60 * mib);
  }
}

GPU_TEST("In place, idle pages go back from between live blocks, and the pool grows on") {
  NEED_MAPPING();
  const Scene s{in_place()};
  s.touch(s.a, 200 * mib);
  auto* const low = static_cast<int*>(s.get(s.a, 2 * mib));
  void* const between = s.get(s.a, 160 * mib);
  auto* const high = static_cast<int*>(s.get(s.a, 2 * mib));
  queue(s.a, set, low, 1);
  pass_on(s.a, high, low);
  must(s.pool.free(s.a, between));
  must(s.pool.trim(195 * mib));
  CHECK((s.pool.stats().reserved >= 192 * mib && s.pool.stats().reserved < 195 * mib));
  CHECK(s.pinned_down() == (is_cuda ? 64 : 4) * mib);
  s.touch(s.a, 100 * mib);
  CHECK(s.pool.stats().reserved == (is_cuda ? 136 : 104) * mib);
  pass_on(s.a, s.words.data(), high);
  for (int* block : {low, high}) must(s.pool.free(s.a, block));
  const std::size_t before = tap::live().device_allocations;
  CHECK(s.pinned_down() == 0);
  CHECK(tap::live().device_allocations == before - 1);
  CHECK(s.words[0] == 3);
}

GPU_TEST("In place, a pool at its limit moves idle pages to where a block fits") {
  NEED_MAPPING();
  sg::MemoryPoolOptions options = in_place();
  options.limit = 96 * mib;
  const Scene s{options};
  std::array<void*, 6> blocks{};
  for (void*& block : blocks) block = s.get(s.a, 16 * mib);
  for (const std::size_t i : {0U, 2U, 4U}) must(s.pool.free(s.a, blocks.at(i)));
  CHECK_OK(s.pool.allocate(s.b, 48 * mib).error());
  CHECK(mentions(s.pool.allocate(s.a, 2 * mib).error(), "limit"));
  CHECK(s.pool.stats().peak_reserved == 96 * mib);
}

GPU_TEST("In place, a lack of memory maps nothing, and a lack of addresses gives a segment") {
  NEED_MAPPING();
  const Scene s{in_place()};
  {
    const tap::Fault full{"MemCreate", 100, tap::error::out_of_memory};
    CHECK(code(s.pool.allocate(s.a, 40 * mib)) == Errc::out_of_memory);
    CHECK(s.pool.stats().peak_reserved == 0);
  }
  const tap::Fault no_addresses{"MemAddressReserve", 100, tap::error::out_of_memory};
  s.touch(s.a, 3 * mib);
  CHECK(s.pool.stats().reserved == 20 * mib);
}

GPU_TEST("In place, every device that can reach a block may use it") {
  NEED_MAPPING();
  const Scene s{in_place()};
  const tap::Log log;
  auto* const block = static_cast<int*>(s.get(s.a, 2 * mib));
  CHECK(log.count("MemSetAccess") == static_cast<std::size_t>(missing_gpu().value()));
  const auto peer = make_stream(last_gpu());
  queue(s.a, set, block, 7);
  must(must(sg::PeerCopier::create(gpu0, last_gpu())).copy(s.a, s.words.data(), peer, block, sizeof(int)));
  must(s.a.sync());
  CHECK(s.words[0] == 7);
}

}  // namespace
}  // namespace test::memory
