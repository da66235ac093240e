// The fault sweep over kernels, the recorder, captures, graphs and the cache.
#include "robustness/sweep.hpp"
#include "support/messages.hpp"

namespace robustness {
namespace {

/// Attempts to record `body`, which adds 1, and launches that graph or the next one.
void attempt_recording(Trial& t, const sg::GraphRecorder& recorder, const Body& body) {
  std::optional<sg::Graph> graph;
  const auto record = [&] {
    auto recorded = recorder.record(body);
    if (recorded) graph = std::move(*recorded);
    return recorded.error();
  };
  if (!t.attempt(record).ok()) must(record());
  expect(t.take_count() == 0, "recording runs nothing");
  must(graph->launch(t.stream));
  expect(t.take_count() == 1, "the graph does its work once");
}

/// Attempts to turn a graph that adds 1, with a launch held, into one that adds 10.
void attempt_update(Trial& t, const Body& before, const Body& after, Excuse excuse) {
  const auto recorder = must(sg::GraphRecorder::create(t.device));
  auto graph = must(recorder.record(before));
  const long attached = t.resources();
  // A failed update destroys the pieces that it had made, and for that HIP 5.7 waits for a hardware queue.
  const test::Gate gate{test::runtime_version() == 507 ? std::chrono::seconds{2}
                                                       : test::Gate::default_deadline};
  hold(gate, t.stream);
  must(graph.launch(t.stream));
  const Status status = t.attempt([&] { return recorder.update(graph, after).error(); }, excuse);
  must(recorder.release_queue().collect());
  expect(t.resources() >= attached * (status.ok() ? 2 : 1), "the held launch keeps its attachments");
  gate.open();
  expect(t.take_count() == 1, "the held launch keeps its arguments");

  const Status launched = graph.launch(t.stream);
  if (status.ok() || launched.code() != Errc::invalid_state) must(launched);
  const int count = t.take_count();
  expect(count == (status.ok() ? 10 : launched.ok() ? 1 : 0), "the graph is new, or unchanged, or refuses");
  must(recorder.update(graph, after));
  must(graph.launch(t.stream));
  expect(t.take_count() == 10, "the next update works");
}

/// Attempts to drop an open capture by `finish`.
void attempt_abort(Trial& t, Status (*finish)(std::optional<sg::Capture>&)) {
  const auto recorder = must(sg::GraphRecorder::create(t.device));
  std::optional capture{must(recorder.begin(t.stream))};
  must(t.branching_adder()(capture->recording()));
  static_cast<void>(t.attempt([&] { return finish(capture); }));
  expect(!must(t.stream.is_capturing()), "the capture has ended");
  const auto graph = must(recorder.record(t.branching_adder()));
  must(graph.launch(t.stream));
  expect(t.take_count() == 1, "the streams work, and the dropped work did not run");
}

/// Attempts the cache's next call with key 1. A fallback to an eager run gives its reason in place of an
/// error.
void attempt_cached(Trial& t, const sg::GraphCache& cache, const Body& body, Excuse excuse = Excuse::none,
                    const sg::GraphKey& key = sg::GraphKey{1}) {
  Status status{Errc::out_of_memory, "it threw"};
  static_cast<void>(t.attempt(
      [&] {
        status = cache.run(key, t.stream, body);
        const Status reason = cache.fallback_reason(key);
        return status.ok() && !test::mentions(reason, "from call to call") ? reason : status;
      },
      excuse));
  const int count = t.take_count();
  expect(count == 1 || (count == 0 && !status.ok()), "the work ran once, or not at all after an error");
  for (int i = 0; i < 2; ++i) must(cache.run(key, t.stream, body));
  expect(t.take_count() == 2, "later calls run the work once each");
}

/// Waits for its own stream, which invalidates the capture on the runtimes that notice.
Body spoiler(const Trial& t) {
  return [&t](sg::Recording& recording) {
    STREAMGUARD_TRY(t.branching_adder()(recording));
    static_cast<void>(GPU(StreamSynchronize)(recording.stream().get()));
    return Status{Errc::capture_invalidated, "the body waited"};
  };
}

sg::GraphCache cache_of_one(const Trial& t, std::size_t warmups) {
  return must(sg::GraphCache::create(t.device, {1, warmups}));
}

/// A cache with no warm-up, in which key 1 has had `calls` calls.
sg::GraphCache cache_after(const Trial& t, int calls, const Body& body) {
  auto cache = cache_of_one(t, 0);
  for (int i = 0; i < calls; ++i) must(cache.run(sg::GraphKey{1}, t.stream, body));
  t.take_count();
  return cache;
}

/// Attempts the next call of a verifying cache that has had `calls` of them.
void attempt_verified(Trial& t, int calls) {
  const auto cache = must(sg::GraphCache::create(t.device, {1, 1, true, {}, true}));
  const auto key = sg::GraphKey{}.buffer(t.memory, sizeof(int));
  t.memory[0] = 50;
  for (int i = 0; i < calls; ++i) must(cache.run(key, t.stream, t.adder()));
  t.take_count();
  attempt_cached(t, cache, t.adder(), Excuse::none, key);
}

/// Adds 1 in three parts: 4 on a fork, -5 in an eager step, and 2 on the same fork.
Body stepping_adder(const Trial& t) {
  return [&t](sg::Recording& recording) {
    const auto branch = recording.fork();
    STREAMGUARD_TRY(branch ? t.add(*branch, 4) : branch.error());
    STREAMGUARD_TRY(recording.eager([&t, kept = t.resource()](View on) { return t.add(on, -5); }));
    return t.add(*branch, 2);
  };
}

sg::Kernel module_adder(const Trial& t) {
  const sg::ScopedDevice guard{t.device};
  const struct {
    int* counter;
    int by;
  } arguments{t.memory, 1};
  return sg::Kernel::packed(test::module_add(), {}, &arguments, sizeof(int*) + sizeof(int));
}

}  // namespace

GPU_TEST("Kernels survive each failing call", "[faults]") {
  sweep("Kernel::launch", [](Trial& t) { t.attempt_addition([&] { return t.add(t.stream); }); });
  sweep("launching a module function", [](Trial& t) {
    const sg::Kernel kernel = module_adder(t);
    t.attempt_addition([&] { return kernel.launch(t.stream); });
  });
  sweep("recording a module function", [](Trial& t) {
    const sg::Kernel kernel = module_adder(t);
    attempt_recording(t, must(sg::GraphRecorder::create(t.device)),
                      [&](sg::Recording& recording) { return kernel.launch(recording.stream()); });
  });
}

GPU_TEST("Recording survives each failing call", "[faults]") {
  sweep("GraphRecorder::create",
        [](Trial& t) { t.attempt_and_repeat([&] { return sg::GraphRecorder::create(t.device).error(); }); });
  sweep("record",
        [](Trial& t) { attempt_recording(t, must(sg::GraphRecorder::create(t.device)), t.adder()); });
  sweep("record with a fork", [](Trial& t) {
    attempt_recording(t, must(sg::GraphRecorder::create(t.device)), t.branching_adder());
  });
  sweep("record with a fork that the end joins", [](Trial& t) {
    attempt_recording(t, must(sg::GraphRecorder::create(t.device)), [&](sg::Recording& recording) {
      const auto branch = recording.fork();
      return branch ? t.add(*branch) : branch.error();
    });
  });
  sweep("record with a graph, a release and events inside", [](Trial& t) {
    const auto recorder = must(sg::GraphRecorder::create(t.device));
    const auto inner = must(recorder.record(t.branching_adder()));
    const auto events = must(sg::EventPool::create(t.device));
    auto notification = must(sg::Notification::create(recorder.release_queue()));
    attempt_recording(t, recorder, [&](sg::Recording& recording) {
      STREAMGUARD_TRY(inner.launch(recording.stream()));
      STREAMGUARD_TRY(recorder.release_queue().release_after(recording.stream(), t.resource()));
      const auto branch = recording.fork();
      STREAMGUARD_TRY(branch.error());
      STREAMGUARD_TRY(notification.activate(recording.stream()));
      STREAMGUARD_TRY(notification.wait_on(*branch));
      return events.wait(recording.stream(), *branch);
    });
  });
  sweep("record with an eager step",
        [](Trial& t) { attempt_recording(t, must(sg::GraphRecorder::create(t.device)), stepping_adder(t)); });
  sweep("record with copies, outside events and a timer", [](Trial& t) {
    auto event = must(sg::Event::create(t.device));
    const auto timer = must(sg::Timer::create(t.device));
    attempt_recording(t, must(sg::GraphRecorder::create(t.device)), [&](sg::Recording& recording) {
      STREAMGUARD_TRY(timer.start(recording.stream()));
      STREAMGUARD_TRY(recording.wait_external(event));
      STREAMGUARD_TRY(recording.stream().fill(t.memory + 2, 1U, 2));
      STREAMGUARD_TRY(recording.stream().copy(t.memory, t.memory + 2, sizeof(int)));
      const auto branch = recording.fork();
      STREAMGUARD_TRY(branch ? recording.record_external(event, *branch) : branch.error());
      return timer.stop(recording.stream());
    });
    must(timer.elapsed());
  });
  sweep("record of an allowed empty body", [](Trial& t) {
    const auto recorder = must(sg::GraphRecorder::create(t.device));
    const Body nothing = [](sg::Recording&) { return Status{}; };
    t.attempt_and_repeat([&] { return recorder.record(nothing, {sg::CaptureMode::relaxed, true}).error(); });
  });
  sweep("record of a body that fails", [](Trial& t) {
    const auto recorder = must(sg::GraphRecorder::create(t.device));
    const Body failing = [&](sg::Recording& recording) {
      STREAMGUARD_TRY(t.branching_adder()(recording));
      return Status{Errc::invalid_argument, "the body gives up"};
    };
    static_cast<void>(t.attempt([&] { return recorder.record(failing).error(); }, Excuse::own_error));
    const auto graph = must(recorder.record(t.branching_adder()));
    must(graph.launch(t.stream));
    expect(t.take_count() == 1, "the next recording works");
  });
  sweep("record of a body that invalidates the capture", [](Trial& t) {
    const auto recorder = must(sg::GraphRecorder::create(t.device));
    static_cast<void>(t.attempt([&] { return recorder.record(spoiler(t)).error(); }, Excuse::own_error));
    const auto graph = must(recorder.record(t.branching_adder()));
    must(graph.launch(t.stream));
    expect(t.take_count() == 1, "the next recording works");
  });
  sweep_teardown("a GraphRecorder", [](Trial& t) {
    std::optional recorder{must(sg::GraphRecorder::create(t.device))};
    must(must(recorder->record(t.branching_adder())).launch(t.stream));
    t.attempt_teardown(recorder);
    expect(t.take_count() == 1, "the launch ran");
  });
}

GPU_TEST("A capture on the caller's stream survives each failing call", "[faults]") {
  sweep("begin and end", [](Trial& t) {
    const auto recorder = must(sg::GraphRecorder::create(t.device));
    t.attempt_addition([&] {
      auto capture = recorder.begin(t.stream);
      STREAMGUARD_TRY(capture.error());
      STREAMGUARD_TRY(t.branching_adder()(capture->recording()));
      const auto graph = capture->end();
      return graph ? graph->launch(t.stream) : graph.error();
    });
  });
  sweep("end into a graph", [](Trial& t) {
    const auto recorder = must(sg::GraphRecorder::create(t.device));
    auto graph = must(recorder.record(t.adder(7)));
    const auto update_and_launch = [&] {
      auto capture = recorder.begin(t.stream);
      STREAMGUARD_TRY(capture.error());
      STREAMGUARD_TRY(t.add(t.stream));
      STREAMGUARD_TRY(capture->end_update(graph).error());
      return graph.launch(t.stream);
    };
    t.attempt_addition(update_and_launch, Excuse::rebuild);
  });
  sweep("end of an invalidated capture", [](Trial& t) {
    const auto recorder = must(sg::GraphRecorder::create(t.device));
    const auto stream = must(sg::OwnedStream::create(t.device));
    auto capture = must(recorder.begin(stream.borrow()));
    static_cast<void>(spoiler(t)(capture.recording()));
    // Where the runtime did not notice the wait, this is the failure that the end finds.
    static_cast<void>(GPU(SetDevice)(-1));
    const Status status = t.attempt([&] { return capture.end().error(); }, Excuse::own_error);
    if (status.code() == Errc::stream_unusable) return;
    must(t.add(stream.borrow()));
    expect(t.take_count() == 1, "the stream works, since the end did not say otherwise");
  });
  sweep("abort", [](Trial& t) {
    attempt_abort(t, [](std::optional<sg::Capture>& capture) { return capture->abort(); });
  });
  sweep("destroying an open Capture", [](Trial& t) {
    attempt_abort(t, [](std::optional<sg::Capture>& capture) {
      capture.reset();
      return Status{};
    });
  });
}

GPU_TEST("Graphs survive each failing call, and free nothing early", "[faults]") {
  sweep("the first launch", [](Trial& t) {
    const auto graph = must(must(sg::GraphRecorder::create(t.device)).record(t.adder()));
    t.attempt_addition([&] { return graph.launch(t.stream); });
  });
  sweep("a launch behind one on another stream", [](Trial& t) {
    const auto recorder = must(sg::GraphRecorder::create(t.device));
    auto graph = must(recorder.record(t.adder()));
    must(graph.attach(t.resource()));
    const test::Gate gate;
    hold(gate, t.stream);
    must(graph.launch(t.stream));
    const Status status = t.attempt([&] { return graph.launch(t.other); });
    must(graph.close());
    must(recorder.release_queue().collect());
    expect(t.resources() == 1 && *t.memory == 0, "nothing runs or is freed ahead of the first launch");
    gate.open();
    must(recorder.release_queue().drain());
    const int when_freed = *t.memory;
    expect(t.take_count() == when_freed, "no launch outlasts the graph");
    expect(when_freed == 2 || (when_freed == 1 && !status.ok()), "each accepted launch ran");
  });
  sweep("a launch with an eager step", [](Trial& t) {
    const auto graph = must(must(sg::GraphRecorder::create(t.device)).record(stepping_adder(t)));
    const bool ok = t.attempt([&] { return graph.launch(t.stream); }).ok();
    const int count = t.take_count();
    expect(count == 1 || (!ok && (count == 0 || count == 4 || count == -1)), "a first part of the work ran");
    must(graph.launch(t.stream));
    expect(t.take_count() == 1, "the next launch runs all of it");
  });
  sweep("an update in place", [](Trial& t) { attempt_update(t, t.adder(1), t.adder(10), Excuse::rebuild); });
  sweep("an update that the runtime refuses to do in place", [](Trial& t) {
    const tap::Fault refusal{"GraphExecUpdate", 1, tap::error::invalid_value};
    attempt_update(t, t.adder(1), t.adder(10), Excuse::rebuild);
  });
  sweep("an update with attachments",
        [](Trial& t) { attempt_update(t, t.branching_adder(1), t.branching_adder(10), Excuse::rebuild); });
  sweep("an update to another shape",
        [](Trial& t) { attempt_update(t, t.adder(1), t.branching_adder(10), Excuse::none); });
  sweep_teardown("a Graph that is the last holder of its queue", [](Trial& t) {
    std::optional graph{must(must(sg::GraphRecorder::create(t.device)).record(t.branching_adder()))};
    must(graph->launch(t.stream));
    t.attempt_teardown(graph);
    expect(*t.memory == 1, "the last holder waited");
  });
  sweep_teardown("a Graph in flight", [](Trial& t) {
    const auto recorder = must(sg::GraphRecorder::create(t.device));
    std::optional graph{must(recorder.record(t.branching_adder()))};
    const test::Gate gate;
    hold(gate, t.stream);
    must(graph->launch(t.stream));
    t.attempt_teardown(graph);
    expect(t.resources() == 1, "the launch keeps its attachment");
    gate.open();
    expect(t.take_count() == 1, "the launch ran");
  });
}

GPU_TEST("Timers survive each failing call", "[faults]") {
  sweep("Timer::create",
        [](Trial& t) { t.attempt_and_repeat([&] { return sg::Timer::create(t.device).error(); }); });
  sweep("a Timer's start, stop and time", [](Trial& t) {
    const auto timer = must(sg::Timer::create(t.device));
    t.attempt_and_repeat([&] {
      STREAMGUARD_TRY(timer.start(t.stream));
      STREAMGUARD_TRY(timer.stop(t.stream));
      // Afterwards the number of polls is fixed.
      if (const tap::Pause pause; true) must(t.stream.sync());
      return timer.elapsed().error();
    });
  });
  sweep("a Timer's time with a deadline", [](Trial& t) {
    const auto timer = must(sg::Timer::create(t.device));
    bool stopped = false;
    must(timer.start(t.stream));
    t.attempt_timeout(t.stream, [&](auto timeout) {
      if (!stopped) STREAMGUARD_TRY(timer.stop(t.stream));
      stopped = true;
      return timer.elapsed_for(timeout).error();
    });
  });
  sweep_teardown("a Timer", [](Trial& t) {
    std::optional timer{must(sg::Timer::create(t.device))};
    t.attempt_teardown(timer);
  });
  sweep("a Timer's start after another has closed", [](Trial& t) {
    must(must(sg::Timer::create(t.device)).start(t.stream));
    const auto timer = must(sg::Timer::create(t.device));
    t.attempt_and_repeat([&] { return timer.start(t.other); });
  });
}

GPU_TEST("The graph cache survives each failing call", "[faults]") {
  sweep("GraphCache::create",
        [](Trial& t) { t.attempt_and_repeat([&] { return sg::GraphCache::create(t.device).error(); }); });
  sweep("a warm-up", [](Trial& t) { attempt_cached(t, cache_of_one(t, 1), t.branching_adder()); });
  sweep("a call that records", [](Trial& t) { attempt_cached(t, cache_of_one(t, 0), t.adder()); });
  sweep("a warm-up that is watched", [](Trial& t) { attempt_verified(t, 0); });
  sweep("a call that verifies", [](Trial& t) { attempt_verified(t, 1); });
  sweep("a call that records an undeclared fill", [](Trial& t) {
    const auto cache = cache_of_one(t, 0);
    attempt_cached(t, cache, [&](sg::Recording& recording) {
      STREAMGUARD_TRY(recording.stream().fill(t.memory + 2, 1U, 2));
      return t.add(recording.stream());
    });
    const bool recorded = cache.is_recorded(sg::GraphKey{1});
    expect(cache.erase_buffer(t.memory + 2, 4) == 1 || !recorded, "no graph hides what it fills");
  });
  sweep("a warm-up with an eager step", [](Trial& t) {
    attempt_cached(t, cache_of_one(t, 1), [&](sg::Recording& recording) {
      return recording.eager([&t, kept = t.resource()](View on) { return t.add(on); });
    });
  });
  sweep("a call that evicts", [](Trial& t) {
    const auto cache = cache_of_one(t, 0);
    must(cache.run(sg::GraphKey{2}, t.stream, t.adder(7)));
    t.take_count();
    attempt_cached(t, cache, t.adder(), Excuse::rebuild);
  });
  sweep("a call that confirms", [](Trial& t) { attempt_cached(t, cache_after(t, 1, t.adder()), t.adder()); });
  sweep("a hit", [](Trial& t) { attempt_cached(t, cache_after(t, 2, t.adder()), t.adder()); });
  sweep("a hit that follows another stream's work", [](Trial& t) {
    const auto cache = must(sg::GraphCache::create(t.device, {2, 1}));
    for (int i = 0; i < 3; ++i) must(cache.run(sg::GraphKey{1}, t.other, t.adder()));
    must(cache.run(sg::GraphKey{2}, t.other, t.adder()));
    t.take_count();
    attempt_cached(t, cache, t.adder());
  });
  sweep("a call that finds its key to vary", [](Trial& t) {
    const auto cache = cache_after(t, 1, t.adder(7));
    attempt_cached(t, cache, t.adder(), Excuse::rebuild);
  });
  sweep("a call with no key and an eager step", [](Trial& t) {
    const auto cache = cache_of_one(t, 0);
    const Body body = [&](sg::Recording& recording) {
      STREAMGUARD_TRY(t.add(recording.stream(), 0));
      return recording.eager([&t, kept = t.resource()](View on) { return t.add(on); });
    };
    must(cache.run(t.stream, body));
    t.take_count();
    Status status{Errc::out_of_memory, "it threw"};
    static_cast<void>(t.attempt(
        [&] { return (status = cache.run(t.stream, body)).ok() ? cache.fallback_reason() : status; }));
    const int count = t.take_count();
    expect(count == 1 || (count == 0 && !status.ok()), "the work ran once, or not at all after an error");
    must(cache.run(t.stream, body));
    expect(t.take_count() == 1, "the next call runs the work once");
  });
  sweep("GraphCache::replay", [](Trial& t) {
    const auto cache = cache_after(t, 2, t.adder());
    t.attempt_addition([&] {
      // After a refusal the key is eager, as a host that asks first finds out.
      const sg::GraphKey key{1};
      return cache.is_recorded(key) ? cache.replay(key, t.other) : cache.run(key, t.other, t.adder());
    });
  });
  sweep("a call inside a recording", [](Trial& t) {
    const auto cache = cache_of_one(t, 0);
    attempt_recording(t, must(sg::GraphRecorder::create(t.device, cache.release_queue())),
                      [&](sg::Recording& recording) {
                        return cache.run(sg::GraphKey{1}, recording.stream(), t.branching_adder());
                      });
  });
  sweep("erase, erase_id and clear", [](Trial& t) {
    const auto cache = must(sg::GraphCache::create(t.device, {3, 0}));
    for (int id = 1; id <= 3; ++id) must(cache.run(sg::GraphKey{id}, t.stream, t.adder()));
    t.take_count();
    static_cast<void>(t.attempt([&] {
      expect(cache.erase(sg::GraphKey{1}) && cache.erase_id(2) == 1, "the keys are found");
      cache.clear();
      return Status{};
    }));
    expect(cache.size() == 0, "the cache is empty");
    must(cache.run(sg::GraphKey{1}, t.stream, t.adder()));
    expect(t.take_count() == 1, "the cache works");
  });
  sweep("erase_buffer", [](Trial& t) {
    const auto cache = cache_of_one(t, 0);
    must(cache.run(sg::GraphKey{}.buffer(t.memory, 4), t.stream, t.adder()));
    t.take_count();
    t.attempt_and_repeat([&] { return cache.erase_buffer(t.memory, 4), Status{}; });
    expect(cache.size() == 0, "the cache is empty");
  });
  sweep_teardown("a GraphCache", [](Trial& t) {
    std::optional cache{cache_of_one(t, 0)};
    must(cache->run(sg::GraphKey{1}, t.stream, t.branching_adder()));
    t.attempt_teardown(cache);
    expect(*t.memory == 1, "the last holder waited");
  });
}

}  // namespace robustness
