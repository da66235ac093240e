// Events from outside a graph, and timers.
#include <chrono>

#include "helpers.hpp"

namespace graph_test {
namespace {

using namespace std::chrono_literals;

GPU_TEST("Each launch waits for the latest record of an outside event") {
  const Rig rig;
  enum Place { first, middle, on_fork, after_step };
  for (const Place place : {first, middle, on_fork, after_step}) {
    auto ready = must(sg::Event::create(gpu0));
    const auto cache = rig.cache(1);
    const Body body = [&](sg::Recording& recording) {
      if (place != first) add_on(recording.stream(), rig.cell + 1, 1);
      if (place == after_step) must(recording.eager([](sg::BorrowedStream) {}));
      const auto on = place == on_fork ? must(recording.fork()) : recording.stream();
      must(place == on_fork ? recording.wait_external(ready, on) : recording.wait_external(ready));
      if (place == on_fork) add_on(recording.stream(), rig.cell + 1, 1);
      mul_on(on, rig.cell, 3);
      return Status{};
    };
    rig.cells[0] = 1;
    CHECK(rig.run(rig.record(body)) == 3);  // An event that was never recorded holds nothing up.
    for (int call = 1; call <= 4; ++call) {
      CAPTURE(place, call);
      const test::Gate gate;
      gate.hold(rig.other.get());
      must(test::launch(rig.other.get(), test::set, rig.cell, call));
      must(ready.record(rig.other));
      must(cache.run(GraphKey{}, rig.stream, body));
      CHECK(rig.stream.sync_for(2ms).code() == Errc::timed_out);
      gate.open();
      CHECK(rig.result() == 3 * call);
    }
    CHECK(cache.counters().hits == 2);
  }
}

GPU_TEST("Each launch records an outside event, for the host and for other streams") {
  const Rig rig;
  for (const bool on_fork : {false, true}) {
    auto done = must(sg::Event::create(gpu0));
    const auto cache = rig.cache(1);
    const Body body = [&](sg::Recording& recording) {
      const auto on = on_fork ? must(recording.fork()) : recording.stream();
      add_on(on, rig.cell, 1);
      must(on_fork ? recording.record_external(done, on) : recording.record_external(done));
      add_on(recording.stream(), rig.cell + 2, 1);
      return Status{};
    };
    rig.cells[0] = 0;
    for (int call = 1; call <= 4; ++call) {
      CAPTURE(on_fork, call);
      const test::Gate gate;
      gate.hold(rig.stream.get());
      must(cache.run(GraphKey{}, rig.stream, body));
      must(rig.other.wait(done));
      must(test::launch(rig.other.get(), test::sum_predecessors, rig.cell + 1, rig.cell, nullptr, nullptr,
                        nullptr));
      CHECK_FALSE(must(done.query()));
      CHECK(rig.other.sync_for(2ms).code() == Errc::timed_out);
      gate.open();
      must(done.sync());
      CHECK(rig.cells[0] == call);
      must(rig.other.sync());
      CHECK(rig.cells[1] == call + 1);
      must(rig.stream.sync());
    }
    CHECK(cache.counters().hits == 2);
  }
}

GPU_TEST("Uses of one outside event on different forks keep the order in which they were made") {
  const Rig rig;
  // Either stream may be the one whose work is queued first.
  for (const std::size_t first : {0U, 1U}) {
    for (const bool records_first : {true, false}) {
      CAPTURE(first, records_first);
      auto event = must(sg::Event::create(gpu0));
      const test::Gate gate;
      const auto graph = rig.record([&](sg::Recording& recording) {
        const std::array lanes{recording.stream(), must(recording.fork())};
        const auto recorder = lanes.at(records_first ? first : 1 - first);
        const auto waiter = lanes.at(records_first ? 1 - first : first);
        for (int i = 0; i < 16; ++i) add_on(lanes.at(1 - first), rig.cell + 1, 1);
        if (records_first) {
          gate.hold(recorder.get());
          add_on(recorder, rig.cell, 1);
          must(recording.record_external(event, recorder));
        }
        must(recording.wait_external(event, waiter));
        mul_on(waiter, rig.cell, 3);
        return records_first ? Status{} : recording.record_external(event, recorder);
      });
      rig.cells[0] = 0;
      if (!records_first) {
        gate.hold(rig.other.get());
        add_on(rig.other, rig.cell, 1);
        must(event.record(rig.other));
      }
      must(graph.launch(rig.stream));
      CHECK(rig.stream.sync_for(10ms).code() == Errc::timed_out);
      gate.open();
      CHECK(rig.result() == 3);
      must(rig.other.sync());
    }
  }
}

GPU_TEST("An outside event that a graph could not use fails the recording, even if the body ignores that") {
  const Rig rig;
  auto event = must(sg::Event::create(gpu0));
  enum Mistake { stream_outside, recorded_inside, closed, other_device };
  for (const auto& [mistake, expected] : {std::pair{stream_outside, Errc::invalid_argument},
                                          {recorded_inside, Errc::invalid_state},
                                          {closed, Errc::invalid_state},
                                          {other_device, Errc::wrong_device}}) {
    if (mistake == other_device && test::device_count() < 2) continue;
    if (mistake == closed) must(event.close());
    if (mistake == other_device) event = must(sg::Event::create(gpu1));
    const Body body = [&, made = mistake](sg::Recording& recording) {
      add_on(recording.stream(), rig.cell, 1);
      if (made == recorded_inside) must(event.record(recording.stream()));
      const auto on = made == stream_outside ? rig.other : recording.stream();
      static_cast<void>(made == other_device ? recording.record_external(event, on)
                                             : recording.wait_external(event, on));
      return Status{};
    };
    CHECK(code(rig.recorder.record(body)) == expected);
  }
}

GPU_TEST("A branch may wait for its own event, and two branches for each other's") {
  const Rig rig;
  auto event = must(sg::Event::create(gpu0));
  const auto graph = rig.record([&](sg::Recording& recording) {
    const std::array sides{must(recording.fork()), must(recording.fork())};
    for (const auto& [from, to] :
         {std::pair{sides[0], sides[0]}, {sides[0], sides[1]}, {sides[1], sides[0]}}) {
      add_on(from, rig.cell, 1);
      must(event.record(from));
      must(to.wait(event));
      mul_on(to, rig.cell, 2);
    }
    return Status{};
  });
  CHECK(rig.run(graph) == 14);
}

GPU_TEST("A timer gives each call's own time: eager, recorded and replayed, with its stream gone") {
  const Rig rig;
  enum Form { whole, around_step, on_fork, started_outside, stopped_outside };
  for (const Form form : {whole, around_step, on_fork, started_outside, stopped_outside}) {
    const auto timer = must(sg::Timer::create(gpu0));
    for (const std::size_t warmups : {1U, 0U}) {
      const auto cache = rig.cache(warmups);
      // It lets go by itself, so the first call takes this long, and the others need not.
      constexpr auto held = 20ms;
      const test::Gate gate{held};
      const Body body = [&](sg::Recording& recording) {
        if (form != started_outside) must(timer.start(recording.stream()));
        const auto on = form == on_fork ? must(recording.fork()) : recording.stream();
        gate.hold(on.get());
        if (form == around_step) must(recording.eager([](sg::BorrowedStream) {}));
        if (form == on_fork) add_on(recording.stream(), rig.cell, 1);
        return form == stopped_outside ? Status{} : timer.stop(on);
      };
      for (int call = 0; call < 3; ++call) {
        CAPTURE(form, warmups, call);
        auto owner = must(sg::OwnedStream::create(gpu0));
        const auto began = std::chrono::steady_clock::now();
        if (form == started_outside) must(timer.start(owner.borrow()));
        must(cache.run(GraphKey{}, owner.borrow(), body));
        if (form == stopped_outside) must(timer.stop(owner.borrow()));
        if (call == 2) must(owner.close());
        const double took = must(timer.elapsed()).count();
        const sg::Timer::Duration at_most = std::chrono::steady_clock::now() - began + 1ms;
        CHECK(took >= (call == 0 ? 0.9 * held.count() : 0));
        CHECK(took <= at_most.count());
      }
      CHECK(cache.counters().hits == 2 - warmups);
    }
  }
}

GPU_TEST("A timer refuses by name what it cannot tell, and waits with a deadline") {
  const Rig rig;
  auto timer = must(sg::Timer::create(gpu0));
  CHECK(code(timer.elapsed()) == Errc::invalid_state);
  CHECK(timer.stop(rig.stream).code() == Errc::invalid_state);
  if (test::device_count() > 1)
    CHECK(timer.start(sg::BorrowedStream::null(gpu1)).code() == Errc::wrong_device);
  CHECK(code(sg::Timer::create(DeviceId{test::device_count()})) == Errc::no_such_device);
  {
    RawCapture raw{rig.stream.get()};
    CHECK(timer.start(rig.stream).code() == Errc::attachments_not_kept);
    add_on(rig.stream, rig.cell, 1);
    raw.replay();
  }
  const auto graph = rig.record(doing([&](sg::BorrowedStream stream) {
    must(timer.start(stream));
    add_on(stream, rig.cell, 1);
    must(timer.stop(stream));
  }));
  CHECK(mentions(timer.elapsed().error(), "has not been launched"));
  rig.run(graph);

  const test::Gate gate;
  gate.hold(rig.stream.get());
  must(graph.launch(rig.stream));
  CHECK(code(timer.elapsed_for(1ms)) == Errc::timed_out);
  gate.open();
  CHECK_OK(timer.elapsed_for(1h));
  const test::Gate pause{2ms};
  pause.hold(rig.stream.get());
  must(timer.start(rig.stream));
  CHECK(mentions(timer.elapsed().error(), "before its latest start"));

  must(timer.close());
  CHECK(timer.start(rig.stream).code() == Errc::invalid_state);
  CHECK(rig.run(graph) == 4);
}

GPU_TEST(
    "A timer can be read while a stream captures, and follows another thread's recording through its queue") {
  const Rig rig;
  const auto timer = must(sg::Timer::create(gpu0, rig.queue));
  must(timer.start(rig.stream));
  must(timer.stop(rig.stream));
  auto capture = must(rig.recorder.begin(rig.stream, {CaptureMode::global}));
  CHECK_OK(timer.elapsed());
  on_new_thread([&] { must(timer.start(rig.stream)); });
  add_on(rig.stream, rig.cell, 1);
  must(timer.stop(rig.stream));
  CHECK(rig.run(must(capture.end())) == 1);
  CHECK_OK(timer.elapsed());
}

/// Its GPU's timestamps are a little reversed.
struct Skewed : test::Runtime {
  static Status elapsed(Event /*start*/, Event /*stop*/, float& milliseconds) noexcept {
    milliseconds = -0.002F;
    return {};
  }
};

GPU_TEST("A time that is slightly negative is zero") {
  const auto stream = must(streamguard::OwnedStream<Skewed>::create(gpu0));
  auto timer = must(streamguard::Timer<Skewed>::create(gpu0));
  must(timer.start(stream));
  must(timer.stop(stream));
  CHECK(must(timer.elapsed()).count() == 0);
  must(timer.close());
  test::destroy_closed_events_of<Skewed>();
}

GPU_TEST("Threads may start and stop one timer at once") {
  const Rig rig;
  const auto timer = must(sg::Timer::create(gpu0));
  test::in_threads(2, [&](int /*index*/) {
    for (int i = 0; i < 50; ++i) {
      must(timer.start(rig.stream));
      must(timer.stop(rig.stream));
    }
  });
  CHECK_OK(timer.elapsed());
}

}  // namespace
}  // namespace graph_test
