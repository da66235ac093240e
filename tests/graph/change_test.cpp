// Work that changes from call to call, with and without a key.
#include <algorithm>
#include <array>

#include "helpers.hpp"

namespace graph_test {
namespace {

Body storing(int* cell, int value, int nodes = 1) {
  return doing([=](sg::BorrowedStream stream) {
    for (int i = 1; i < nodes; ++i) add_on(stream, cell + 1, 1);
    must(test::launch(stream.get(), test::set, cell, value));
  });
}

sg::GraphCache cache_on_the_baseline() {
  sg::GraphCacheOptions options;
  options.record.capabilities = sg::GraphCapabilities{};
  return must(sg::GraphCache::create(gpu0, options));
}

}  // namespace

GPU_TEST("With no key, unchanged work is recorded in every call and its graph is built once") {
  const Rig rig;
  const auto cache = rig.cache(2);
  std::string calls;
  const tap::Log log;
  for (int i = 0; i < 8; ++i) must(cache.run(rig.stream, noting(calls, adding(rig.cell, 1, 3))));
  CHECK(rig.result() == 24);
  CHECK(calls == "eecccccc");
  CHECK(counted(cache) == "hits 5, warmups 2, records 1");
  CHECK(log.count("GraphInstantiate") == 1);
  CHECK_OK(cache.fallback_reason());
}

GPU_TEST("With no key, or a key that asks for it, a change after any number of calls takes effect") {
  for (const bool has_key : {false, true}) {
    const Rig rig;
    const auto cache = rig.cache(2);
    const auto run = [&](const Body& body) {
      must(has_key ? cache.run(GraphKey{1}.always_record(), rig.stream, body) : cache.run(rig.stream, body));
      return rig.result();
    };
    for (int i = 0; i < 30; ++i) CHECK(run(storing(rig.cell, 1)) == 1);
    CHECK(cache.counters().hits == 27);
    CHECK(run(storing(rig.cell, 2)) == 2);
    CHECK((run(storing(rig.cell + 2, 3)) == 2 && rig.cells[2] == 3));
    CHECK((run(storing(rig.cell, 4, 3)) == 4 && rig.cells[1] == 2));
    CHECK(run(adding(rig.cell, 1)) == 5);
    CHECK(run(storing(rig.cell, 1)) == 1);
  }
}

GPU_TEST("Every byte of every argument counts, and so does the shape of a launch") {
  const Rig rig;
  const test::Buffer<test::MixedArguments> echo{0};
  const test::Buffer<test::LaunchReport> report{0};
  test::MixedArguments now{};
  test::Shape shape;
  const std::function<void()> changes[] = {[&] { ++now.c; },
                                           [&] { now.s = 0x100; },
                                           [&] { now.d = 2; },
                                           [&] { ++now.payload.tag; },
                                           [&] { now.payload.count = 1 << 30; },
                                           [&] { now.i = 1 << 30; },
                                           [&] { now.u = std::uint64_t{1} << 63U; },
                                           [&] { shape.grid.z = 2; },
                                           [&] { shape.block.y = 2; },
                                           [&] { shape.dynamic_shared_bytes = 64; }};
  for (const auto& change : changes) {
    const auto cache = rig.cache(0);
    for (int call = 0; call < 3; ++call) {
      if (call == 2) change();
      must(cache.run(rig.stream, [&](sg::BorrowedStream on) {
        must(test::launch(on.get(), test::echo_arguments, now.c, echo.data(), now.s, now.d, now.payload,
                          now.i, now.u));
        must(test::launch(on.get(), shape, test::report_launch, report.data()));
      }));
    }
    must(rig.stream.sync());
    CAPTURE(&change - changes);
    CHECK(cache.counters().fallbacks == 0);
    const auto& seen = echo[0];
    CHECK((seen.c == now.c && seen.s == now.s && seen.d == now.d && seen.i == now.i && seen.u == now.u));
    CHECK((seen.payload.tag == now.payload.tag && seen.payload.count == now.payload.count));
    CHECK((report[0].grid_z == shape.grid.z && report[0].block_y == shape.block.y));
    CHECK(report[0].dynamic_shared_bytes == shape.dynamic_shared_bytes);
  }
}

GPU_TEST("A value that the key leaves out is noticed, and the reason names the kernel and the argument") {
  const Rig rig;
  const auto cache = rig.cache(2);
  for (int call = 1; call <= 8; ++call)
    CHECK(rig.run(cache, GraphKey{1}, storing(rig.cell, call, 2)) == call);
  const Status reason = cache.fallback_reason(GraphKey{1});
  CHECK(reason.code() == Errc::not_replayable);
  CHECK((mentions(reason, "operation 1 (kernel") && mentions(reason, "argument 1 changes")));
  CHECK((mentions(reason, "set") || hip_before(600)));
  CHECK(cache.is_recorded(GraphKey{1}));
  const Status replayed = cache.replay(GraphKey{1}, rig.stream);
  CHECK((replayed.code() == Errc::not_found && mentions(replayed, "argument 1 changes")));
}

GPU_TEST("A user can switch the confirmation of keys off") {
  const Rig rig;
  const auto cache = rig.hasty_cache();
  for (int call = 1; call <= 3; ++call) CHECK(rig.run(cache, GraphKey{1}, storing(rig.cell, call)) == 1);
}

GPU_TEST("Buffers that take turns get a graph each, and nothing is built or patched after that") {
  const Rig rig;
  for (const auto& cache : {rig.cache(2), cache_on_the_baseline()}) {
    std::fill(rig.cells.begin(), rig.cells.end(), 0);
    const auto rounds = [&](int count) {
      for (int i = 0; i < 3 * count; ++i)
        must(cache.run(GraphKey{1}, rig.stream, adding(rig.cell + i % 3, 1)));
    };
    rounds(10);
    const tap::Log log;
    rounds(10);
    CHECK((rig.result() == 20 && rig.cells[1] == 20 && rig.cells[2] == 20));
    CHECK(log.count("GraphLaunch") == 30);
    CHECK(log.count("GraphInstantiate") + log.count("GraphExecKernelNodeSetParams") == 0);
  }
}

GPU_TEST("A scalar that changes in every call is patched into one node, where the runtime is trusted to") {
  if (!must(sg::graph_capabilities()).kernel_updates) SKIP("needs the capability kernel_updates");
  const Rig rig;
  const auto cache = rig.cache(0);
  must(cache.run(rig.stream, storing(rig.cell, 0, 64)));
  const tap::Log log;
  for (int call = 1; call <= 6; ++call) {
    must(cache.run(rig.stream, storing(rig.cell, call, 64)));
    CHECK(rig.result() == call);
  }
  CHECK(log.count("GraphInstantiate") == 0);
  CHECK(log.count("GraphExecKernelNodeSetParams") == 6);
}

GPU_TEST("Work that never settles is seldom recorded, says why, and replays again once it has settled") {
  const Rig rig;
  const auto cache = cache_on_the_baseline();
  std::string calls;
  for (int call = 1; call <= 400; ++call) must(cache.run(rig.stream, noting(calls, adding(rig.cell, call))));
  CHECK(rig.result() == 400 * 401 / 2);
  CHECK(std::count(calls.begin(), calls.end(), 'c') <= 16);
  CHECK(mentions(cache.fallback_reason(), "argument 1 changes"));
  for (int call = 0; call < 1100; ++call) must(cache.run(rig.stream, noting(calls, adding(rig.cell, 0))));
  CHECK(cache.counters().hits >= 100);
}

GPU_TEST("A cache that thrashes stops building graphs, says so, and still records a key that stays") {
  const Rig rig;
  const auto cache = rig.cache(2, 4);
  for (int call = 0; call < 400; ++call) must(cache.run(GraphKey{call / 4}, rig.stream, adding(rig.cell, 1)));
  CHECK(rig.result() == 400);
  CHECK(cache.counters().records <= 12);
  const Status reason = cache.fallback_reason(GraphKey{99});
  CHECK((reason.code() == Errc::limit_exceeded && mentions(reason, "capacity of 4")));
  for (int call = 0; call < 80; ++call) rig.run(cache, GraphKey{-1}, adding(rig.cell, 1));
  CHECK(cache.is_recorded(GraphKey{-1}));
}

GPU_TEST("With no key, an eager step is the one of this call") {
  const Rig rig;
  const auto cache = rig.cache(0);
  for (int call = 1; call <= 6; ++call) {
    must(cache.run(rig.stream, [&](sg::Recording& recording) {
      add_on(recording.stream(), rig.cell + 1, 1);
      const std::vector<int> value{call};
      return recording.eager([&rig, value](sg::BorrowedStream on) { add_on(on, rig.cell, value[0]); });
    }));
  }
  CHECK((rig.result() == 21 && rig.cells[1] == 6));
  CHECK(cache.counters().hits == 5);
}

}  // namespace graph_test
