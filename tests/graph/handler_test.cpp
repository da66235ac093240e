// The cache and an event pool as a GPU backend of XLA drives a custom call: its threads share one compute
// stream, capture on private ones, and come and go.
#include <cstdint>

#include "helpers.hpp"

namespace graph_test {
namespace {

/// cells[0] += 1 beside cells[1] += 1, then cells[2] = 1 + cells[0] + cells[1].
Status fork_and_join(sg::BorrowedStream stream, sg::BorrowedStream side, const sg::EventPool& events,
                     int* cells) {
  if (!test::Runtime::forks_leave_capture()) side = stream;
  STREAMGUARD_TRY(events.wait(side, stream));
  STREAMGUARD_TRY((sg::Kernel{test::add, {}, cells, 1}.launch(side)));
  STREAMGUARD_TRY((sg::Kernel{test::add, {}, cells + 1, 1}.launch(stream)));
  STREAMGUARD_TRY(events.wait(stream, side));
  return sg::Kernel{test::sum_predecessors, {}, cells + 2, cells, cells + 1, nullptr, nullptr}.launch(stream);
}

GPU_TEST("Short-lived threads fork from one shared stream while others fork inside their own captures",
         "[handler]") {
  constexpr int threads = 4;
  constexpr int generations = 10;
  constexpr int calls = 8;
  const Rig rig;
  const Ints cells{0, std::size_t{3} * threads};
  const auto cache = rig.cache(2, 16);
  const auto events = must(sg::EventPool::create(gpu0));

  const auto handler = [&](const sg::OwnedStream& host_stream, int generation, int* own) {
    thread_local const auto side = must(sg::OwnedStream::create(gpu0));
    const auto stream = must(sg::StreamValidator{gpu0}.validate(host_stream.get()));
    must(cache.run(GraphKey{generation}.buffer(own, 3 * sizeof(int)), stream,
                   [&](sg::BorrowedStream on) { return fork_and_join(on, side.borrow(), events, own); }));
  };
  for (int generation = 0; generation < generations; ++generation) {
    test::in_threads(threads, [&](int index) {
      int* const own = &cells[3 * static_cast<std::size_t>(index)];
      const auto tracing = must(sg::OwnedStream::create(gpu0));
      for (int call = 0; call < calls; ++call) {
        if (index % 2 == 0) {
          handler(rig.owner, generation, own);
        } else {
          auto capture = must(rig.recorder.begin(tracing.borrow()));
          handler(tracing, generation, own);
          must(must(capture.end()).launch(rig.stream));
        }
      }
    });
  }

  must(rig.stream.sync());
  constexpr int each = generations * calls;
  for (const int* own = cells.begin(); own != cells.end(); own += 3) {
    CHECK(std::vector<int>(own, own + 3) == std::vector{each, each, 1 + 2 * each});
  }
  const auto counters = cache.counters();
  // A call that finds the shared stream in use is not recorded, and counts as a bypass too.
  CHECK(counters.bypasses >= std::uint64_t{each} * threads / 2);
  CHECK(counters.records > 0);
  CHECK(counters.fallbacks == 0);
}

}  // namespace
}  // namespace graph_test
