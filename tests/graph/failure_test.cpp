// However a capture fails, it is closed, nothing leaks, the first cause is reported, and the next one works.
#include <optional>
#include <stdexcept>

#include "helpers.hpp"

namespace graph_test {
namespace {

/// The outcome of `body` after some good work on two branches, on the caller's stream or the recorder's.
Status outcome_of(const Rig& rig, bool borrowed, const Body& body) {
  must(rig.queue.drain());
  int freed = 0;
  const Body whole = attaching(freed, [&](sg::Recording& recording) {
    add_on(recording.stream(), rig.cell, 1000);
    add_on(must(recording.fork()), rig.cell + 1, 1000);
    return body(recording);
  });
  Status status;
  if (borrowed) {
    auto capture = must(rig.recorder.begin(rig.stream));
    status = whole(capture.recording());
    if (status.ok()) status = capture.end().error();
  } else {
    status = rig.recorder.record(whole).error();
  }
  CHECK(freed == 1);
  CHECK(tap::live().captures == 0);
  CHECK(tap::live().graphs == 0);
  CHECK(GPU(GetLastError)() == GPU(Success));
  CHECK(rig.still_works());
  CHECK(rig.cells[0] < 1000);
  return status;
}

void expect_failure(Errc expected, const Body& body) {
  const Rig rig;
  CHECK(outcome_of(rig, false, body).code() == expected);
  CHECK(outcome_of(rig, true, body).code() == expected);
  rig.run(rig.record(diamond(rig.cell)));
  CHECK(rig.cells[3] == 1);
}

/// Ends a capture as invalidated on a runtime that never invalidates.
struct Invalidation {
  Invalidation() {
    if (hip_before(602)) fault.emplace("StreamEndCapture", 1, tap::error::capture_invalidated);
  }
  std::optional<tap::Fault> fault;
};

}  // namespace

GPU_TEST("A body's error ends the capture") {
  expect_failure(Errc::not_found, [](sg::Recording&) { return Status{Errc::not_found, "mine"}; });
}

GPU_TEST("A forbidden call ends the capture with a named error") {
  expect_failure(Errc::capture_invalidated,
                 doing([](sg::BorrowedStream) { CHECK(forbidden_call() != GPU(Success)); }));
}

GPU_TEST("A failed launch that the body ignored fails the recording, even after a helper's calls") {
  const auto refused_launch = [](sg::BorrowedStream stream) {
    const tap::Fault fault{"LaunchKernel", 1, tap::error::invalid_value};
    static_cast<void>(test::launch(stream.get(), test::noop));
  };
  expect_failure(Errc::launch_failed, doing(refused_launch));
  expect_failure(Errc::launch_failed, [&](sg::Recording& recording) {
    refused_launch(recording.stream());
    static_cast<void>(recording.fork());
    return Status{};
  });
}

GPU_TEST("The first cause is the one that is reported") {
  const Rig rig;
  const Status status = outcome_of(rig, false, [](sg::Recording&) {
    return Status{Errc::out_of_memory, "no workspace", static_cast<int>(forbidden_call())};
  });
  CHECK(status.message() == "out_of_memory: no workspace");
  CHECK(status.native() == tap::error::capture_unsupported);
}

GPU_TEST("An error from before the recording is reported, and not blamed on it") {
  const Rig rig;
  const Body body = adding(rig.cell, 1);
  bad_launch(rig.stream);
  CHECK(rig.run(rig.record(body)) == 1);
  const auto reports = test::take_reports();
  REQUIRE(reports.size() == 1);
  CHECK(mentions(reports[0], "already pending"));
}

GPU_TEST("An exception passes through and ends the capture") {
  const Rig rig;
  for (const bool invalidate : {false, true}) {
    int freed = 0;
    const Body body = attaching(freed, [&](sg::Recording& recording) -> Status {
      add_on(must(recording.fork()), rig.cell, 1000);
      if (invalidate) static_cast<void>(forbidden_call());
      throw std::logic_error{"mine"};
    });
    CHECK_THROWS_AS(rig.record(body), std::logic_error);
    CHECK(freed == 1);
    CHECK(tap::live().captures == 0);
    CHECK(rig.still_works());
  }
}

GPU_TEST("Aborting or dropping a capture discards its work") {
  const Rig rig;
  {
    auto capture = must(rig.recorder.begin(rig.stream));
    add_on(rig.stream, rig.cell, 1000);
    static_cast<void>(forbidden_call());
    CHECK_OK(capture.abort());
    CHECK_OK(capture.abort());
    capture = must(rig.recorder.begin(rig.stream));
    add_on(rig.stream, rig.cell, 1000);
  }
  CHECK(rig.result() == 0);
  CHECK(rig.still_works());
}

GPU_TEST("A raw wait inside a capture either fails the recording or leaves it whole") {
  const Rig rig;
  for (const bool borrowed : {false, true}) {
    GPU(Error_t) waited = GPU(Success);
    const Status status = outcome_of(
        rig, borrowed, doing([&](sg::BorrowedStream s) { waited = GPU(StreamSynchronize)(s.get()); }));
    CHECK(status.code() == (waited == GPU(Success) ? Errc::ok : Errc::capture_invalidated));
  }
}

GPU_TEST("The library refuses to wait for a capturing stream, and the capture survives") {
  const Rig rig;
  CHECK_OK(outcome_of(rig, true,
                      doing([](sg::BorrowedStream s) { CHECK(s.sync().code() == Errc::stream_capturing); })));
}

GPU_TEST("An unjoined raw fork is a named error, after which both streams work") {
  const Rig rig;
  GPU(Event_t) event = nullptr;
  must(GPU(EventCreateWithFlags)(&event, GPU(EventDisableTiming)));
  const Body body = doing([&](sg::BorrowedStream stream) {
    if (hip_before(503)) {
      // No call gets a forked stream out of the capture there, so the loose end is made without one.
      const auto at = capture_of(stream);
      Node node = nullptr;
      must(GPU(GraphAddEmptyNode)(&node, at.graph, at.tips, at.tip_count));
      return;
    }
    must(GPU(EventRecord)(event, stream.get()));
    must(GPU(StreamWaitEvent)(rig.other.get(), event, 0));
    add_on(rig.other, rig.cell, 1000);
  });
  for (const bool borrowed : {false, true}) {
    CHECK(outcome_of(rig, borrowed, body).code() == Errc::capture_unjoined);
    add_on(rig.other, rig.cell + 2, 1);
    CHECK_OK(rig.other.sync());
  }
  CHECK(rig.cells[2] == 2);
  must(GPU(EventDestroy)(event));
}

GPU_TEST("A raw fork that is joined twice is joined") {
  if (hip_before(503)) SKIP("this runtime never releases a raw fork");
  const Rig rig;
  GPU(Event_t) event = nullptr;
  must(GPU(EventCreateWithFlags)(&event, GPU(EventDisableTiming)));
  const auto graph = rig.recorder.record(doing([&](sg::BorrowedStream stream) {
    must(GPU(EventRecord)(event, stream.get()));
    must(GPU(StreamWaitEvent)(rig.other.get(), event, 0));
    add_on(rig.other, rig.cell, 1);
    must(GPU(EventRecord)(event, rig.other.get()));
    for (int i = 0; i < 2; ++i) must(GPU(StreamWaitEvent)(stream.get(), event, 0));
  }));
  must(GPU(EventDestroy)(event));
  REQUIRE_OK(graph);
  CHECK(rig.run(*graph) == 1);
}

GPU_TEST("A stream of the recorder that cannot be repaired is replaced") {
  const Rig rig;
  const void* stuck_stream = nullptr;
  {
    const tap::StuckCaptures stuck;
    const Invalidation invalidation;
    const tap::Log log;
    const auto graph = rig.recorder.record(doing([&](sg::BorrowedStream stream) {
      stuck_stream = stream.get();
      static_cast<void>(forbidden_call());
    }));
    CHECK(code(graph) == Errc::capture_invalidated);
    CHECK(log.count("StreamDestroy", stuck_stream) == 1);
  }
  CHECK(rig.still_works());
}

GPU_TEST("A caller's stream that cannot be repaired is named, with the first cause, and not destroyed") {
  const Rig rig;
  const tap::StuckCaptures stuck;
  const Invalidation invalidation;
  const tap::Log log;
  auto capture = must(rig.recorder.begin(rig.other));
  static_cast<void>(forbidden_call());
  const Status status = capture.end().error();
  CHECK(status.code() == Errc::stream_unusable);
  CHECK(mentions(status, address_of(rig.other.get())));
  CHECK(status.native() == tap::error::capture_unsupported);
  CHECK(log.count("StreamDestroy") == 0);
  CHECK(code(rig.recorder.begin(rig.other)) == Errc::capture_invalidated);
  CHECK(rig.record(adding(rig.cell, 1)).launch(rig.other).code() == Errc::capture_invalidated);
}

GPU_TEST("Another thread's use of the library leaves a capture intact, in every mode") {
  const Rig rig;
  const auto events = must(sg::EventPool::create(gpu0));
  for (const auto mode : {CaptureMode::this_thread, CaptureMode::global, CaptureMode::relaxed}) {
    auto old = rig.record(diamond(rig.cell + 4));
    auto capture = must(rig.recorder.begin(rig.stream, {mode}));
    add_on(rig.stream, rig.cell, 1);
    on_new_thread([&] {
      const auto event = must(events.acquire());
      must(event->record(rig.other));
      must(event->query());
      must(old.launch(rig.other));
      rig.update(old, adding(rig.cell + 4, 1));
      must(old.launch(rig.other));
      must(old.close());
      must(rig.queue.drain());
      must(rig.other.sync());
    });
    add_on(rig.stream, rig.cell, 1);
    rig.run(must(capture.end()));
  }
  CHECK(rig.cells[0] == 6);
  CHECK(rig.cells[4] == 6);
}

GPU_TEST("A capture that another thread's device-wide wait breaks is cleaned up like any other") {
  const Rig rig;
  GPU(Error_t) waited = GPU(Success);
  const Body body =
      doing([&](sg::BorrowedStream) { on_new_thread([&] { waited = GPU(DeviceSynchronize)(); }); });
  for (const bool borrowed : {false, true}) {
    const Status status = outcome_of(rig, borrowed, body);
    CHECK(status.code() == (waited == GPU(Success) ? Errc::ok : Errc::capture_invalidated));
  }
}

}  // namespace graph_test
