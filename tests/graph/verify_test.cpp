// GraphCacheOptions::verify finds what no inspection can, and leaves the effect of one run in each call.
#include <stdexcept>

#include "helpers.hpp"

#if !defined(STREAMGUARD_TEST_CUDA)
// Its header needs the HIP compiler.
#if HIP_VERSION_MAJOR >= 7
extern "C"
#endif
    hipError_t
    hipExtModuleLaunchKernel(hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                             std::size_t, hipStream_t, void**, void**, hipEvent_t, hipEvent_t, unsigned);
#endif

namespace graph_test {
namespace {

/// cell[0], cell[1] and cell[2], as three buffers.
GraphKey three_buffers(const int* cell) {
  return GraphKey{}.buffer(cell, 4).buffer(cell + 1, 4).buffer(cell + 2, 4);
}

GPU_TEST("A verified key replays, and each call has the effect of one run") {
  const Rig rig;
  for (const std::size_t warmups : {0U, 1U, 2U}) {
    const auto cache = rig.cache(warmups, 8, true);
    const int before = rig.result();
    // Buffers may overlap, be absent, and be the host's.
    static int on_host = 5;
    const auto key = three_buffers(rig.cell).buffer(rig.cell, 32).buffer(nullptr, 8).buffer(&on_host, 4);
    for (int call = 1; call <= 5; ++call) {
      rig.run(cache, key, diamond(rig.cell));
      CHECK(std::vector<int>(rig.cell, rig.cell + 4) == std::vector<int>(4, before + call));
    }
    CHECK(cache.counters().hits == 4 - warmups);
    CHECK(cache.counters().records == 1);
    const tap::Log log;
    must(cache.run(key, rig.stream, diamond(rig.cell)));
    CHECK(log.host_waits() == 0);
  }
}

GPU_TEST("Verifying names the buffer that a replay would leave stale, whatever warm-up left in it") {
  const Rig rig;
  // The input in each call. The last two calls come after the one that records.
  for (const std::vector<int>& inputs : std::vector<std::vector<int>>{
           {1, 2, 3}, {7, 7, 8, 9}, {7, 7, 7, 8, 9}, {0, 7, 7, 8, 9}, {7, 0, 0, 8, 9}}) {
    for (const bool stray : {false, true}) {  // The copy is dropped, or runs at once on another stream.
      CAPTURE(inputs, stray);
      sg::GraphCacheOptions options{8, inputs.size() - 3, true, {}, true};
      options.exclusive_streams = false;
      const auto cache = must(sg::GraphCache::create(gpu0, options));
      std::fill_n(rig.cell, 3, 0);
      const Body body = doing([&](sg::BorrowedStream stream) {
        add_on(stream, rig.cell, 1);
        const bool capturing = must(stream.is_capturing());
        if (!capturing || stray) must((capturing ? rig.stream : stream).copy(rig.cell + 2, rig.cell + 1, 4));
        if (capturing && stray) add_on(rig.stream, rig.cell, 100);
      });
      int calls = 0;
      for (const int input : inputs) {
        rig.cells[1] = input;
        rig.run(cache, three_buffers(rig.cell), body);
        CHECK(std::vector<int>(rig.cell, rig.cell + 3) == std::vector{++calls, input, input});
      }
      CHECK(mentions(cache.fallback_reason(three_buffers(rig.cell)),
                     "buffer 2 of the key (4 bytes at " + address_of(rig.cell + 2)));
    }
  }
}

GPU_TEST("A peer copy, which HIP leaves out of a capture, happens in every verified call") {
  NEED_GPUS(2);
  const Rig rig;
  const Ints remote{1};
  for (const int kernels : {0, 1}) {
    const auto cache = rig.cache(1, 8, true);
    const Body body = doing([&](sg::BorrowedStream stream) {
      if (kernels > 0) add_on(stream, rig.cell, 1);
      must(GPU(MemcpyPeerAsync)(remote.data(), 1, rig.cell, 0, 4, stream.get()));
    });
    for (int call = 1; call <= 4; ++call) {
      rig.cells[0] = 10 * call;
      rig.run(cache, GraphKey{}.buffer(rig.cell, 4).buffer(remote.data(), 4), body);
      CHECK(remote[0] == 10 * call + kernels);
    }
  }
}

#if !defined(STREAMGUARD_TEST_CUDA)
GPU_TEST("A partial last block, which some captures lose, runs in every verified call") {
  NEED_VIRTUAL_GPUS();  // Their threads take turns, so all may add to one cell.
  const Rig rig;
  const auto cache = rig.cache(1, 8, true);
  const test::Function add = test::module_add();
  const auto add_100 = [&](sg::BorrowedStream stream, int* cell) {
    int by = 1;
    std::array<void*, 2> arguments{&cell, &by};
    return hipExtModuleLaunchKernel(add, 100, 1, 1, 64, 1, 1, 0, stream.get(), arguments.data(), nullptr,
                                    nullptr, nullptr, 0);
  };
  if (add_100(rig.stream, rig.cell + 4) == hipErrorInvalidValue) {
    static_cast<void>(hipGetLastError());
    SKIP("this hipcc marks its kernels as taking only whole blocks");
  }
  const Body body = doing([&](sg::BorrowedStream stream) {
    add_on(stream, rig.cell, 1000);
    must(add_100(stream, rig.cell));
  });
  for (int call = 1; call <= 4; ++call) CHECK(rig.run(cache, three_buffers(rig.cell), body) == 1100 * call);
}
#endif

GPU_TEST("A key that cannot be verified stays eager, and says why") {
  const Rig rig;
  const std::pair<GraphKey, const char*> keys[] = {
      {GraphKey{}.value(1), "declares no buffer"},
      {GraphKey{}.buffer(nullptr, 4).buffer(rig.cell, 0), "declares no buffer"},
      {GraphKey{}.buffer(rig.cell, SIZE_MAX), "cannot be read"}};
  for (const std::size_t warmups : {0U, 1U}) {
    const auto cache = rig.cache(warmups, 8, true);
    for (const auto& [key, reason] : keys) {
      const int before = rig.result();
      for (int call = 1; call <= 3; ++call) CHECK(rig.run(cache, key, adding(rig.cell, 1)) == before + call);
      CHECK(mentions(cache.fallback_reason(key), reason));
    }
  }

  sg::ProviderConfig config;
  config.graphs = {8, 0, true, {}, true};
  const auto provider = must(sg::ProviderStreams::create(must(sg::ProviderOptions::parse({})), config));
  auto run = must(provider.acquire());
  must(run.begin_graph(three_buffers(rig.cell)));
  CHECK_FALSE(must(run.stream().is_capturing()));
  must(run.end_run(sg::Sync::yes));
  CHECK(mentions(provider.fallback_reason(three_buffers(rig.cell)), "use launch_graph"));
}

GPU_TEST("An exception while a key is verified leaves its buffers as they were") {
  const Rig rig;
  const auto cache = rig.cache(1, 8, true);
  const GraphKey key = three_buffers(rig.cell);
  rig.run(cache, key, adding(rig.cell, 1));
  const Body throwing = doing([&](sg::BorrowedStream stream) {
    add_on(stream, rig.cell, 10);
    if (!must(stream.is_capturing())) throw std::logic_error{"mine"};
  });
  CHECK_THROWS_AS(rig.run(cache, key, throwing), std::logic_error);
  CHECK(rig.result() == 1);
  CHECK(rig.run(cache, key, adding(rig.cell, 1)) == 2);
  CHECK(rig.run(cache, key, adding(rig.cell, 1)) == 3);
  CHECK(cache.is_recorded(key));
}

}  // namespace
}  // namespace graph_test
