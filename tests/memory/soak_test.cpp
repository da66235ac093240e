// A server's soak. STREAMGUARD_TEST_REQUESTS sets its length; the benchmarks time a long one.
#include <algorithm>

#include "memory/helpers.hpp"
// This comment keeps the server after the library.
#include "support/server.hpp"

namespace test::memory {
namespace {

GPU_TEST("A server with growing shapes, short-lived streams and graphs stays level, also at a pool's limit") {
  constexpr std::size_t max_bytes = 160 * mib;
  const unsigned rounds = setting("STREAMGUARD_TEST_REQUESTS", 3000) / Server::requests_in_a_round;
  for (const std::size_t limit : {SIZE_MAX, 96 * mib}) {
    // At its limit the pool frees memory that cached graphs copy, and dropping a graph uploads it.
    if (limit != SIZE_MAX && under_compute_sanitizer())
      SKIP(
          "its part with a limit: compute-sanitizer crashes in the upload of a graph that copies freed "
          "memory");
    CAPTURE(limit);
    Server server{limit, max_bytes};
    tap::Live most;
    for (unsigned round = 0; round < rounds; ++round) {
      server.serve_round();
      most.execs = std::max(most.execs, tap::live().execs);
      most.events = std::max(most.events, tap::live().events);
    }
    CHECK(server.cache.counters().hits > 0);
    CHECK(server.cache.counters().memory_evictions > 0);
    CHECK(server.pool.stats().peak_reserved <= std::min(limit, 4 * max_bytes));
    CHECK(server.pinned.stats().peak_reserved <= 4 * mib);
    CHECK(most.execs <= 64);
    CHECK(most.events <= 600);
    server.cache.clear();
    must(server.cache.release_queue().drain());
    must(server.pool.trim());
    CHECK(server.pool.stats().reserved == 0);
  }
}

}  // namespace
}  // namespace test::memory
