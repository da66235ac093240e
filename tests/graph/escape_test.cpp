// Work that runs at once in place of being captured, and other work that must not be taken for it.
#include <atomic>
#include <optional>

#include "helpers.hpp"

namespace graph_test {
namespace {

/// The longest time for which escaped work is held, should a call wait for it. No look comes that late.
constexpr std::chrono::milliseconds longest_hold{200};

/// A body that adds 1 to a cell, and copies `from[0]` to `to[0]` in a way that no capture takes. The copy
/// takes long enough to be seen.
struct Leaky {
  enum Form { null_stream, peer_copy, peer_copy_on_a_fork };

  explicit Leaky(Form how) : form{how} { rig.cells[1] = -1; }

  Status operator()(sg::Recording& recording) {
    add_on(recording.stream(), rig.cell, 1);
    if (form != null_stream) {
      const auto on = form == peer_copy ? recording.stream() : must(recording.fork());
      return sg::check(GPU(MemcpyPeerAsync)(to.data(), 0, from.data(), 0, to.bytes(), on.get()));
    }
    slow->hold(nullptr);
    return sg::check(test::launch(nullptr, test::sum_predecessors, to.data(), from.data(), rig.cell + 1,
                                  nullptr, nullptr));
  }

  void prepare(int value) {
    finish();
    from[0] = value;
    slow.emplace(longest_hold);
  }

  void finish() const {
    if (slow) slow->open();
    must(GPU(DeviceSynchronize)());
  }

  /// Makes `calls` calls with a new value in each, and returns how many were refused. No other may be wrong.
  template <class Call>
  int refusals_in(int calls, const Call& run) {
    int refusals = 0;
    for (int call = 1; call <= calls; ++call) {
      CAPTURE(call);
      prepare(call);
      const Status status = run();
      finish();
      refusals += status.ok() ? 0 : 1;
      CHECK((status.ok() ? to[0] == call : mentions(status, "later calls are eager")));
    }
    CHECK(rig.cells[0] == calls);
    return refusals;
  }

  const Form form;
  const Rig rig;
  const Ints from{0, std::size_t{1} << 24U};
  const Ints to{0, from.size()};
  std::optional<test::Gate> slow;
};

sg::OwnedStream stream_with(sg::StreamFlags flags) { return must(sg::OwnedStream::create(gpu0, {flags})); }

}  // namespace

TEST_CASE("A lost race keeps a key from being confirmed, and only a clean look ends a doubt") {
  using streamguard::detail::Doubt;
  using streamguard::detail::Sign;
  Doubt keyed;
  Doubt unkeyed;
  for (int call = 0; call < 8; ++call) {
    CHECK(!keyed.is_grave());
    keyed.note(call == 0 ? Sign::unclear : Sign::unseen);
    unkeyed.note_anew(call == 0 ? Sign::unclear : Sign::unseen);
  }
  CHECK((keyed.is_grave() && !unkeyed));
  for (const Sign sign : {Sign::none, Sign::unclear}) {
    keyed.note(sign);
    unkeyed.note_anew(sign);
  }
  CHECK((!keyed && unkeyed));
  for (const Sign sign : {Sign::work, Sign::unseen}) unkeyed.note_anew(sign);
  CHECK(unkeyed.is_grave());
}

#if !defined(STREAMGUARD_TEST_CUDA)
GPU_TEST("Preempted looks put off a key's confirmation, and lose no work") {
  NEED_VIRTUAL_GPUS();
  const Rig rig;
  const auto cache = rig.cache(0);
  test::Runtime::preempts_looks = true;
  const streamguard::detail::ScopeExit restore{[] { test::Runtime::preempts_looks = false; }};
  for (int call = 1; call <= 3; ++call) CHECK(rig.run(cache, GraphKey{1}, adding(rig.cell, 1)) == call);
  CHECK_FALSE(cache.is_recorded(GraphKey{1}));
  test::Runtime::preempts_looks = false;
  CHECK(rig.run(cache, GraphKey{1}, adding(rig.cell, 1)) == 4);
  CHECK(cache.is_recorded(GraphKey{1}));
}
#endif

GPU_TEST("A body that uses the null stream in its warm-up gets the eager results, with no error") {
  for (const auto flags : {sg::StreamFlags::blocking, sg::StreamFlags::non_blocking}) {
    if (test::is_cuda && flags == sg::StreamFlags::non_blocking)
      continue;  // CUDA shows nothing of that work.
    Leaky body{Leaky::null_stream};
    const auto stream = stream_with(flags);
    const auto cache = body.rig.cache(2);
    CHECK(body.refusals_in(8, [&] { return cache.run(GraphKey{1}, stream, body); }) == 0);
    CHECK((test::is_cuda || mentions(cache.fallback_reason(GraphKey{1}), "null stream")));
  }
}

GPU_TEST("Work that a capture leaves out is never lost in silence") {
  for (const auto form : {Leaky::null_stream, Leaky::peer_copy, Leaky::peer_copy_on_a_fork}) {
    for (const bool exclusive : {true, false}) {
      CAPTURE(form, exclusive);
      if (test::is_cuda && form == Leaky::null_stream && !exclusive) continue;
      Leaky body{form};
      const auto stream = stream_with(sg::StreamFlags::blocking);
      sg::GraphCacheOptions options{8, 0};
      options.exclusive_streams = exclusive;
      const auto cache = must(sg::GraphCache::create(gpu0, options));
      CHECK(body.refusals_in(5, [&] { return cache.run(GraphKey{1}, stream, body); }) <= 1);
    }
  }
}

GPU_TEST("Work that begins to escape in a late call with no key is refused once") {
  for (const auto form : {Leaky::null_stream, Leaky::peer_copy}) {
    CAPTURE(form);
    Leaky leaky{form};
    const auto stream = stream_with(sg::StreamFlags::blocking);
    const auto cache = leaky.rig.cache(2);
    Body body = adding(leaky.rig.cell + 2, 1);
    for (int call = 0; call < 10; ++call) {
      must(cache.run(stream, body));
      must(stream.sync());
    }
    body = std::ref(leaky);
    const bool escapes = !test::is_cuda && (form == Leaky::null_stream || !hip_before(507));
    CHECK(leaky.refusals_in(8, [&] { return cache.run(stream, body); }) == (escapes ? 1 : 0));
  }
}

GPU_TEST("Watching the null stream holds up no stream that the null stream waits for") {
  NEED_INDEPENDENT_WAITS();
  const Rig rig;
  const auto cache = rig.cache(1, 16);
  std::vector<sg::OwnedStream> streams;
  streams.reserve(8);
  for (int i = 0; i < 8; ++i) streams.push_back(stream_with(sg::StreamFlags::non_blocking));
  const auto finishes = [&](const sg::OwnedStream& stream) {
    return stream.sync_for(std::chrono::milliseconds{500}).ok();
  };
  rig.run(cache, GraphKey{}, adding(rig.cell, 1));
  for (const auto& stream : streams) {
    const test::Gate gate;
    gate.hold(nullptr);
    add_on(stream, rig.cell, 1);
    if (finishes(stream)) {  // Otherwise it shares the null stream's hardware queue.
      must(cache.run(stream, adding(rig.cell, 1)));
      CHECK(finishes(stream));
    }
    gate.open();
    must(GPU(DeviceSynchronize)());
  }
}

GPU_TEST("An eager step may use the null stream, and the work around it replays") {
  const Rig rig;
  const auto cache = rig.cache(2);
  std::string calls;
  const Body body = noting(calls, [&](sg::Recording& recording) {
    add_on(recording.stream(), rig.cell, 1);
    return recording.eager([&](sg::BorrowedStream /*stream*/) {
      return sg::check(test::launch(nullptr, test::add, rig.cell + 1, 1));
    });
  });
  for (int call = 0; call < 6; ++call) {
    rig.run(cache, GraphKey{1}, body);
    must(GPU(DeviceSynchronize)());
  }
  CHECK((rig.cells[0] == 6 && rig.cells[1] == 6 && calls == "eecc"));
}

GPU_TEST("Another blocking stream's long work is not taken for work that has escaped") {
  const Rig rig;
  const auto mine = must(sg::OwnedStream::create(gpu0, {sg::StreamFlags::blocking, sg::Priority::high}));
  const auto theirs = must(sg::OwnedStream::create(gpu0, {sg::StreamFlags::blocking, sg::Priority::low}));
  const auto cache = rig.cache(1);
  for (int call = 0; call < 2; ++call) {
    const test::Gate gate;
    CHECK_OK(cache.run(GraphKey{1}, mine, [&](sg::BorrowedStream on) {
      add_on(on, rig.cell, 1);
      on_new_thread([&] { gate.hold(theirs.get()); });
    }));
    gate.open();
    must(GPU(DeviceSynchronize)());
  }
  CHECK(rig.cells[0] == 2);
}

GPU_TEST("Another thread's waits for the device are not taken for work that has escaped") {
  const Rig rig;
  const auto cache = rig.cache(0, 512);
  auto event = must(sg::Event::create(gpu0));
  int refusals = 0;
  for (int call = 0; call < 200; ++call) {
    void* memory = nullptr;
    must(GPU(Malloc)(&memory, 8));
    std::atomic<int> stage{0};
    std::thread other{[&] {
      while (stage == 0) std::this_thread::yield();
      stage = 2;
      static_cast<void>(GPU(Free)(memory));
    }};
    add_on(rig.stream, rig.cell, 0);
    must(GPU(EventRecord)(event.get(), rig.stream.get()));
    std::this_thread::sleep_for(std::chrono::microseconds{500});  // A wait would close the stream's batch.
    const Status status = cache.run(GraphKey{call}, rig.stream, [&](sg::BorrowedStream on) {
      add_on(on, rig.cell, 1);
      if (stage == 0) stage = 1;
      while (stage == 1) std::this_thread::yield();
      for (int i = 0; i < call % 50; ++i) add_on(on, rig.cell, 0);  // The look comes at various times.
    });
    other.join();
    refusals += status.ok() ? 0 : 1;
  }
  CHECK((refusals == 0 && rig.result() == 200));
}

#if !defined(STREAMGUARD_TEST_CUDA)

GPU_TEST("Work on the null stream is noticed while the recorded stream is busy") {
  Leaky body{Leaky::null_stream};
  const auto stream =
      must(sg::OwnedStream::create(gpu0, {sg::StreamFlags::non_blocking, sg::Priority::high}));
  const auto cache = body.rig.cache(0);
  CHECK(body.refusals_in(6, [&] {
    const test::Gate gate;
    gate.hold(stream.get());
    Status status = cache.run(GraphKey{1}, stream, body);
    gate.open();
    return status;
  }) == 0);
}

GPU_TEST("A recorder refuses a graph that lacks work of its body, unless that is accepted") {
  for (const auto form : {Leaky::null_stream, Leaky::peer_copy, Leaky::peer_copy_on_a_fork}) {
    CAPTURE(form);
    Leaky body{form};
    body.prepare(1);
    const auto graph = body.rig.recorder.record(body);
    body.finish();
    const bool has_escaped = body.to[0] == 1;
    CHECK((has_escaped || form != Leaky::null_stream));
    CHECK(mentions(graph.error(), "accept.escaped_work") == has_escaped);

    sg::RecordOptions options;
    options.accept.escaped_work = true;
    CHECK_OK(body.rig.recorder.record(body, options).error());

    body.prepare(2);
    auto capture = must(body.rig.recorder.begin(body.rig.stream));
    must(body(capture.recording()));
    CHECK(code(capture.end()) == (has_escaped ? Errc::not_replayable : Errc::ok));
    body.finish();
  }
}

GPU_TEST("A recorder sees escaped work on either side of a pause, and behind a recording inside its own") {
  for (const int when : {0, 1, 2}) {
    CAPTURE(when);
    Leaky body{Leaky::null_stream};
    body.prepare(1);
    const auto local = must(sg::StreamLocal<int>::create(gpu0, [](sg::BorrowedStream /*on*/) { return 1; }));
    const auto graph = body.rig.recorder.record([&](sg::Recording& recording) {
      if (when == 0) must(local.get(recording.stream()));
      must(body(recording));
      if (when == 1) must(local.get(recording.stream()));
      if (when == 2) must(body.rig.recorder.record(adding(body.rig.cell, 1)));
      if (when > 0) {  // The work is over before the last look.
        body.slow->open();
        std::this_thread::sleep_for(std::chrono::milliseconds{20});
      }
      return Status{};
    });
    CHECK(mentions(graph.error(), "null stream"));
    body.finish();
  }
}

GPU_TEST("A body whose recording fails is not called again if its work on the null stream has run") {
  Leaky leaky{Leaky::null_stream};
  leaky.prepare(1);
  std::string calls;
  const Body body = noting(calls, [&](sg::Recording& recording) {
    must(leaky(recording));
    return Status{Errc::runtime_error, "no workspace"};
  });
  const Status status = leaky.rig.cache(0).run(GraphKey{1}, leaky.rig.stream, body);
  CHECK((calls == "c" && mentions(status, "the rest of this call's work has not run")));
  leaky.finish();
}

GPU_TEST("Without exclusive streams, work that a handle sends to the caller's stream keeps its key eager") {
  const Rig rig;
  sg::GraphCacheOptions options;
  options.exclusive_streams = false;
  const auto cache = must(sg::GraphCache::create(gpu0, options));
  for (int call = 1; call <= 10; ++call) {
    const test::Gate slow{longest_hold};
    must(cache.run(GraphKey{1}, rig.stream, [&](sg::BorrowedStream on) {
      add_on(on, rig.cell, 1);
      slow.hold(rig.stream.get());
      add_on(rig.stream, rig.cell + 1, 1);
    }));
    slow.open();
    must(rig.stream.sync());
    CHECK((rig.cells[0] == call && rig.cells[1] == call));
  }
}

#endif

}  // namespace graph_test
