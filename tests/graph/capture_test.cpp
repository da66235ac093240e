// What can go wrong while a cache records the caller's own stream.
#include <atomic>
#include <optional>
#include <stdexcept>

#include "helpers.hpp"
#include "support/known_leak.hpp"

#if !defined(STREAMGUARD_TEST_CUDA)
#include "tools/hip_ext.hpp"
#endif

namespace graph_test {
namespace {

bool is_captured(sg::BorrowedStream stream) { return must(stream.is_capturing()); }

}  // namespace

GPU_TEST("What a handle sends to the caller's stream is in every replay") {
  for (const bool has_key : {false, true}) {
    const Rig rig;
    const auto cache = rig.cache(2);
    const Body body = doing([&, bound = rig.stream.get()](sg::BorrowedStream on) {
      add_on(on, rig.cell, 1);
      must(test::launch(bound, test::mul, rig.cell, 2));
    });
    for (int call = 1; call <= 8; ++call) {
      must(has_key ? cache.run(GraphKey{1}, rig.stream, body) : cache.run(rig.stream, body));
      CHECK(rig.result() == (2 << call) - 2);
    }
    CHECK(cache.counters().hits == 5);
  }
}

GPU_TEST("Another thread's call on a stream that is being recorded waits, and stays out of the graph") {
  const Rig rig;
  const auto cache = rig.hasty_cache();
  std::atomic<bool> queued{false};
  std::thread other;
  Status status;
  must(cache.run(GraphKey{1}, rig.stream, [&](sg::BorrowedStream on) {
    add_on(on, rig.cell, 1);
    other = std::thread{[&] {
      status = sg::Kernel{test::add, {}, rig.cell + 1, 1}.launch(rig.stream);
      queued = true;
    }};
    on_new_thread([&] { CHECK_OK(rig.stream.sync()); });
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    CHECK(!queued);
  }));
  other.join();
  CHECK_OK(status);
  must(cache.replay(GraphKey{1}, rig.stream));
  CHECK((rig.result() == 2 && rig.cells[1] == 1));
}

GPU_TEST("Threads that share a stream through the library each get their own work, once") {
  const Rig rig;
  const auto cache = rig.cache(1, 64);
  const auto calls_of = [&](int thread) {
    int* const cell = rig.cell + thread;
    for (int call = 0; call < 200; ++call) {
      const Body body = adding_safely(cell, 1, 2);
      if (thread == 0) must(cache.run(rig.stream, body));
      if (thread == 1 || thread == 2) must(cache.run(GraphKey{thread}.value(call / 20), rig.stream, body));
      if (thread == 3) must(sg::Kernel{test::add, {}, cell, 2}.launch(rig.stream));
      if (call % 7 == thread) must(rig.stream.sync());
    }
  };
  // On a busy machine the threads may leave the stream no time to be recorded in.
  for (int round = 1; round <= 10 && cache.counters().hits == 0; ++round) {
    test::in_threads(4, calls_of);
    must(rig.stream.sync());
    CHECK(std::vector<int>(rig.cell, rig.cell + 4) == std::vector<int>(4, 400 * round));
  }
  CHECK(cache.counters().hits > 0);
}

GPU_TEST("A body that fails or throws only inside a capture has its work done once in each call") {
  for (const bool throws : {false, true}) {
    const Rig rig;
    const auto cache = rig.cache(2);
    const Body body = [&](sg::Recording& recording) {
      add_on(recording.stream(), rig.cell, 1);
      if (!is_captured(recording.stream())) return Status{};
      if (throws) throw std::runtime_error{"no workspace"};
      return Status{Errc::runtime_error, "no workspace"};
    };
    for (int call = 1; call <= 8; ++call) CHECK(rig.run(cache, GraphKey{1}, body) == call);
    const Status reason = cache.fallback_reason(GraphKey{1});
    CHECK((mentions(reason, "inside a capture") && mentions(reason, "no workspace")));
    CHECK(rig.still_works());
  }
}

GPU_TEST("An exception of the body's own reaches the caller, and the key is recorded later") {
  const Rig rig;
  const auto cache = rig.cache(0);
  const Body throwing = doing([](sg::BorrowedStream /*stream*/) { throw std::range_error{"its own"}; });
  CHECK_THROWS_AS(cache.run(GraphKey{1}, rig.stream, throwing), std::range_error);
  for (int call = 1; call <= 3; ++call) CHECK(rig.run(cache, GraphKey{1}, adding(rig.cell, 1)) == call);
  CHECK(cache.is_recorded(GraphKey{1}));
}

GPU_TEST("A key whose capture was broken once is recorded again later") {
  const Rig rig;
  const auto cache = rig.cache(0);
  {
    std::optional<tap::Fault> fault;  // Old runtimes never invalidate a capture.
    if (hip_before(602)) fault.emplace("StreamEndCapture", 1, tap::error::capture_invalidated);
    const Body broken = doing([&](sg::BorrowedStream on) {
      add_on(on, rig.cell, 1);
      if (!fault && is_captured(on)) static_cast<void>(forbidden_call());
    });
    CHECK(rig.run(cache, GraphKey{1}, broken) == 1);
  }
  CHECK(mentions(cache.fallback_reason(GraphKey{1}), "another thread"));
  for (int call = 2; call <= 10; ++call) CHECK(rig.run(cache, GraphKey{1}, adding(rig.cell, 1)) == call);
  CHECK(cache.is_recorded(GraphKey{1}));
  CHECK_OK(cache.fallback_reason(GraphKey{1}));
}

GPU_TEST("A recording that is right for one launch is launched, and the body is not called again") {
  if (hip_before(600)) SKIP("this runtime's graphs cannot allocate");
  const Rig rig;
  const auto cache = rig.cache(0);
  std::string calls;
  void* result = nullptr;
  const test::KnownLeak known;  // HIP 7.2 never releases what such a launch allocates.
  rig.run(cache, GraphKey{1}, noting(calls, doing([&](sg::BorrowedStream on) {
                                       if (result == nullptr) must(GPU(MallocAsync)(&result, 4096, on.get()));
                                       must(test::launch(on.get(), test::set, static_cast<int*>(result), 7));
                                     })));
  must(rig.stream.copy(rig.cell, result, sizeof(int)));
  CHECK((rig.result() == 7 && calls == "c"));
  CHECK(cache.fallback_reason(GraphKey{1}).code() == Errc::not_replayable);
  must(GPU(FreeAsync)(result, rig.stream.get()));
  must(rig.stream.sync());
}

GPU_TEST("A body may free a stream-ordered allocation from outside, or else its call is refused by name") {
  if (hip_before(600)) SKIP("this runtime's graphs cannot allocate");
  for (const bool replaces : {false, true}) {
    const Rig rig;
    const auto cache = rig.cache(0);
    const tap::Untracked untracked;  // An allocation that is captured and never launched takes no memory.
    void* input = nullptr;
    must(GPU(MallocAsync)(&input, 256, rig.stream.get()));
    void* output = nullptr;
    const Status status = cache.run(rig.stream, [&](sg::BorrowedStream on) {
      add_on(on, rig.cell, 1);
      STREAMGUARD_TRY(sg::check(GPU(FreeAsync)(input, on.get())));
      return replaces ? sg::check(GPU(MallocAsync)(&output, 512, on.get())) : Status{};
    });
    CHECK(status.ok() == (test::is_cuda || !replaces));
    CHECK((status.ok() || mentions(status, "what it has allocated does not exist")));
    CHECK(rig.result() == (status.ok() ? 1 : 0));
    if (replaces) must(GPU(FreeAsync)(status.ok() ? output : input, rig.stream.get()));
    must(rig.stream.sync());
  }
}

#if !defined(STREAMGUARD_TEST_CUDA)

GPU_TEST("A raw launch of a module's kernel stays eager where a capture drops a partial block") {
  if (hip_before(507)) SKIP("this runtime does not capture such a launch");
  const Rig rig;
  const auto function = test::module_add();
  const Body body = doing([&](sg::BorrowedStream on) {
    int* cell = rig.cell;
    int by = 0;
    void* arguments[] = {static_cast<void*>(&cell), &by};
    must(hipExtModuleLaunchKernel(function, 4, 1, 1, 2, 1, 1, 0, on.get(), arguments, nullptr, nullptr,
                                  nullptr, 0));
  });
  for (const bool vouched : {false, true}) {
    sg::GraphCacheOptions options;
    options.record.accept.partial_blocks = vouched;
    const auto cache = must(sg::GraphCache::create(gpu0, options));
    std::string calls;
    for (int call = 0; call < 6; ++call) rig.run(cache, GraphKey{1}, noting(calls, body));
    const bool refused = hip_before(700) && !vouched;
    CHECK(calls == (refused ? "eeceeee" : "eecc"));
    CHECK(mentions(cache.fallback_reason(GraphKey{1}), "partial last block") == refused);
    CHECK(code(rig.recorder.record(body, options.record)) == (refused ? Errc::not_replayable : Errc::ok));
  }
}

#endif

}  // namespace graph_test
