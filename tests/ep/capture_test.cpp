// The provider inside a capture that its caller has begun.
#include "ep/rig.hpp"
#include "support/raw_capture.hpp"

namespace test::ep {
namespace {

enum class Caller { raw, library };

/// Captures `work` on the rig's user stream, checks that none of it ran, and launches it twice.
void capture_and_launch_twice(Rig& rig, Caller caller, const std::function<void()>& work) {
  INFO((caller == Caller::raw ? "a raw capture" : "a recorder's capture"));
  const sg::ScopedDevice guard{rig.device};
  const Stream stream = rig.user.get();
  const int before = rig.counter[0];
  if (caller == Caller::library) {
    const auto recorder = must(sg::GraphRecorder::create(rig.device));
    auto capture = recorder.begin(rig.user.borrow());
    REQUIRE_OK(capture);
    work();
    const sg::Graph graph = must(capture->end());
    CHECK_OK(rig.user.sync());
    CHECK(rig.counter[0] == before);
    for (int i = 0; i < 2; ++i) CHECK_OK(graph.launch(rig.user.borrow()));
    CHECK_OK(rig.user.sync());
    return;
  }
  RawCapture capture{stream};
  work();
  const RawGraph graph = capture.end();
  CHECK_OK(rig.user.sync());
  CHECK(rig.counter[0] == before);
  for (int i = 0; i < 2; ++i) graph.launch(stream);
  CHECK_OK(rig.user.sync());
}

}  // namespace

GPU_TEST("Eager runs, cached bodies and replays all become part of the caller's capture") {
  for (const Caller caller : {Caller::raw, Caller::library}) {
    Rig rig{Mode::user_stream, hasty(one_warmup())};
    const sg::GraphKey recorded{1};
    const sg::GraphKey due{2};
    for (int i = 0; i < 2; ++i) REQUIRE_OK(rig.run_graph(recorded, rig.adding(10), Sync::yes));
    REQUIRE_OK(rig.run_graph(due, rig.adding(100), Sync::yes));
    rig.counter[0] = 0;
    capture_and_launch_twice(rig, caller, [&] {
      CHECK_OK(rig.run(rig.adding(1), Sync::no));
      CHECK_OK(rig.run_graph(recorded, rig.adding(10), Sync::no));
      CHECK_OK(rig.provider.replay(recorded, Sync::no));
      CHECK_OK(rig.run_graph(due, rig.adding(100), Sync::no));
      auto run = rig.provider.begin_run();
      CHECK_OK(run->begin_graph(due));
      CHECK_OK(run->launch(rig.adding(100)));
      CHECK_OK(run->flush());
      CHECK_OK(run->end(Sync::no));
    });
    CHECK(rig.counter[0] == 2 * 221);
    CHECK_FALSE(rig.provider.has_graph(due));
    CHECK_OK(rig.run_graph(due, rig.adding(100), Sync::yes));
    CHECK(rig.provider.has_graph(due));
  }
}

GPU_TEST(
    "Whatever would wait or dangle inside the caller's capture is refused by name, and the capture "
    "survives") {
  for (const Caller caller : {Caller::raw, Caller::library}) {
    std::atomic<int> freed{0};
    Rig rig{Mode::user_stream};
    auto earlier = must(rig.provider.create_notification());
    auto inside = must(rig.provider.create_notification());
    REQUIRE_OK(earlier.activate(rig.user.borrow()));
    capture_and_launch_twice(rig, caller, [&] {
      int host = 0;
      CHECK(code(rig.run(rig.adding(1), Sync::yes)) == Errc::stream_capturing);
      CHECK(code(rig.provider.sync()) == Errc::stream_capturing);
      CHECK(code(rig.provider.copy(&host, rig.counter.data(), sizeof host)) == Errc::stream_capturing);
      CHECK_OK(earlier.wait_on_host());
      CHECK(code(earlier.wait_on(rig.user.borrow())) == Errc::stream_capturing);
      CHECK_OK(inside.activate(rig.user.borrow()));
      CHECK_OK(inside.wait_on(rig.user.borrow()));
      CHECK(code(inside.wait_on_host()) == Errc::stream_capturing);
      auto run = rig.provider.begin_run();
      const Errc kept = caller == Caller::raw ? Errc::attachments_not_kept : Errc::ok;
      CHECK(code(run->release_after(counted(freed))) == kept);
      CHECK(code(run->end(Sync::no)) == kept);
      CHECK(freed == (caller == Caller::raw ? 1 : 0));
    });
    CHECK(rig.counter[0] == 2);
  }
}

GPU_TEST("A notification activated in one capture does not fork a stream into the next") {
  for (const Caller caller : {Caller::raw, Caller::library}) {
    Rig rig{Mode::user_stream};
    const sg::OwnedStream consumer = new_stream();
    auto notification = must(rig.provider.create_notification());
    capture_and_launch_twice(rig, caller, [&] {
      CHECK_OK(rig.run(rig.adding(1), Sync::no));
      CHECK_OK(notification.activate(rig.user.borrow()));
    });
    capture_and_launch_twice(rig, caller, [&] {
      CHECK_OK(rig.run(rig.adding(10), Sync::no));
      CHECK(code(notification.wait_on(consumer.borrow())) == Errc::invalid_state);
      CHECK_FALSE(must(consumer.borrow().is_capturing()));
    });
    CHECK(rig.counter[0] == 22);
  }
}

GPU_TEST("Providers can be created, used and destroyed while the caller captures") {
  for (const Caller caller : {Caller::raw, Caller::library}) {
    std::atomic<int> freed{0};
    Rig rig{Mode::user_stream, one_warmup()};
    Rig other{Mode::own_streams, one_warmup()};
    for (Rig* old : {&rig, &other}) {
      for (int i = 0; i < 3; ++i) REQUIRE_OK(old->run_graph(sg::GraphKey{1}, old->adding(0), Sync::no));
      auto stream = must(old->provider.acquire());
      REQUIRE_OK(stream.release_after(counted(freed)));
      REQUIRE_OK(stream.free_pinned_after(must(old->provider.allocator().allocate_pinned(8))));
    }
    capture_and_launch_twice(rig, caller, [&] {
      CHECK_OK(other.run(other.adding(5), Sync::yes));
      CHECK_OK(other.provider.sync());
      CHECK_OK(other.provider.close());
      rig.provider = must(sg::ProviderStreams::create(rig.provider.options()));
      const sg::Allocator allocator = rig.provider.allocator();
      CHECK_OK(allocator.free(must(allocator.allocate(8))));
      CHECK_OK(allocator.free_pinned(must(allocator.allocate_pinned(8))));
      CHECK_OK(rig.run(rig.adding(1), Sync::no));
      CHECK_OK(rig.provider.close());
    });
    CHECK(rig.counter[0] == 2);
    CHECK(other.counter[0] == 5);
    CHECK(freed == 2);
  }
}

}  // namespace test::ep
