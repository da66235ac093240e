// A server's soak of 100,000 requests. Each figure compares its last half with the quarter before that.
#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "common.hpp"
// This comment keeps the server after the library.
#include "support/server.hpp"

namespace bench {
namespace {

struct Phase {
  double nanoseconds = 0;  ///< The median time of a request.
  double reserved = 0;     ///< The peaks, in MiB.
  double heap = 0;
};

Phase serve(test::Server& server, int requests) {
  constexpr double mebibyte = 1 << 20;
  Phase phase;
  Samples times;
  for (int done = 0; done < requests; done += test::Server::requests_in_a_round) {
    const auto start = std::chrono::steady_clock::now();
    server.serve_round();
    times.push_back(
        std::chrono::duration<double, std::nano>{std::chrono::steady_clock::now() - start}.count());
    phase.reserved = std::max(phase.reserved, static_cast<double>(server.pool.stats().reserved) / mebibyte);
    phase.heap = std::max(phase.heap, static_cast<double>(mallinfo2().uordblks) / mebibyte);
  }
  phase.nanoseconds = median(times) / test::Server::requests_in_a_round;
  return phase;
}

TEST_CASE_METHOD(OnDevice, "Soak") {
  const int quarter = quick() ? 100 : 25'000;
  for (const bool capped : {false, true}) {
    test::Server server{capped ? std::size_t{96} << 20U : SIZE_MAX, std::size_t{1} << 30U};
    serve(server, quarter);
    const Phase early = serve(server, quarter);
    const Phase late = serve(server, 2 * quarter);
    const char* const variant = capped ? "limit of 96 MiB" : "no limit";
    figure("soak, late / early time of a request", {late.nanoseconds}, {early.nanoseconds}, {}, variant);
    figure("soak, late / early memory of the pool", {late.reserved}, {early.reserved}, {}, variant, "MiB");
    figure("soak, late / early memory of the host", {late.heap}, {early.heap}, {}, variant, "MiB");
  }
}

}  // namespace
}  // namespace bench
