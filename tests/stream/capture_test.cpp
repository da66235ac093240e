// The stream layer around captures that the caller began by raw calls.
#include "stream/helpers.hpp"

namespace test {
namespace {

/// One of everything that touches no capturing stream. Returns the first error.
sg::Status use_everything() {
  const sg::ScopedDevice guard{last_gpu()};
  auto a = make_stream(gpu0, {sg::StreamFlags::non_blocking, sg::Priority::high});
  const auto streams = must(sg::StreamPool::create());
  const auto b = must(streams.acquire(gpu0));
  const auto events = must(sg::EventPool::create(gpu0));
  const auto event = must(events.acquire());
  auto releases = must(sg::ReleaseQueue::create(gpu0));
  for (const sg::Status& status :
       {guard.status(), events.wait(b.borrow(), a.borrow()), event->record(a.borrow()),
        event->query().error(), event->sync(), b.borrow().wait(*event), a.query().error(),
        a.add_callback(std::function<void()>{[] {}}), a.sync(),
        releases.release_after(b.borrow(), std::make_shared<int>()), releases.collect(), releases.close(),
        a.close()}) {
    if (!status.ok()) return status;
  }
  return {};
}

GPU_TEST("Creating, using and destroying other objects leaves a capture intact, from any thread") {
  const ForeignStream foreign;
  CHECK(capture_survives(foreign.view(), [] { CHECK_OK(use_everything()); }));
  CHECK(capture_survives(foreign.view(), [] { on_new_thread([] { CHECK_OK(use_everything()); }); }));
}

GPU_TEST("The host waits for other streams and their events during a capture") {
  const ForeignStream capturing;
  const ForeignStream other;
  const auto stream = other.view();
  const Buffer<int> value{0};
  auto event = must(sg::Event::create(gpu0));
  const Gate first;
  const Gate second;
  hold(first, stream);
  queue(stream, add, value.data(), 1);
  REQUIRE_OK(event.record(stream));
  hold(second, stream);
  queue(stream, add, value.data(), 1);

  const RawCapture capture{capturing.get()};
  CHECK_FALSE(must(stream.query()));
  CHECK(blocks_until_open(first, event_wait, [&] { CHECK_OK(event.sync()); }));
  CHECK(value[0] == 1);
  CHECK(blocks_until_open(second, "StreamSynchronize", [&] { CHECK_OK(stream.sync()); }));
  CHECK(value[0] == 2);
  CHECK(eventually([&] { return must(stream.query()); }));
  CHECK_OK(sg::BorrowedStream::null(gpu0).sync());
  CHECK(capturing.view().sync().code() == sg::Errc::stream_capturing);  // Neither ended nor invalidated.
}

GPU_TEST("The thread's capture mode is put back, also after a failure") {
  const auto stream = make_stream();
  auto mode = GPU(StreamCaptureModeThreadLocal);
  must(GPU(ThreadExchangeStreamCaptureMode)(&mode));
  CHECK_OK(use_everything());
  const tap::Fault fault{"StreamSynchronize"};
  CHECK(stream.sync().code() == sg::Errc::runtime_error);
  must(GPU(ThreadExchangeStreamCaptureMode)(&mode));
  CHECK(mode == GPU(StreamCaptureModeThreadLocal));
}

GPU_TEST("A capturing stream is validated, and its capture stays intact") {
  const ForeignStream foreign;
  CHECK(capture_survives(foreign.view(), [&] {
    CHECK(must(foreign.view().is_capturing()));
    CHECK(must(sg::StreamValidator::device_of(foreign.get())) == gpu0);
    CHECK_FALSE(sg::StreamValidator{gpu1}.validate(foreign.get()));
  }));
}

GPU_TEST("What would break a stream's capture is refused by name") {
  const auto stream = make_stream();
  const auto other = make_stream();
  const auto pool = must(sg::EventPool::create(gpu0));
  auto earlier = must(sg::Event::create(gpu0));
  auto outside = must(sg::Event::create(gpu0));
  REQUIRE_OK(earlier.record(stream.borrow()));
  REQUIRE_OK(outside.record(other.borrow()));
  CHECK(capture_survives(stream.borrow(), [&] {
    const tap::Log log;
    const auto capturing = stream.borrow();
    for (const sg::Status& status :
         {stream.sync(), stream.query().error(), stream.add_callback(std::function<void()>{[] {}}),
          capturing.wait(earlier), capturing.wait(outside), pool.wait(capturing, other.borrow())}) {
      CHECK(status.code() == sg::Errc::stream_capturing);
      CHECK(mentions(status, address_of(stream.get())));
    }
    CHECK(pool.wait(sg::BorrowedStream::null(gpu0), capturing).code() == sg::Errc::stream_capturing);
    CHECK(log.host_waits() == 0);
  }));
}

GPU_TEST("The null stream is left alone while a blocking stream captures") {
  const auto blocking = make_stream(gpu0, {sg::StreamFlags::blocking});
  const auto other = make_stream();
  const auto pool = must(sg::EventPool::create(gpu0));
  const auto null = sg::BorrowedStream::null(gpu0);
  // HIP 5.2 keeps the null stream out of captures, so there is nothing to refuse.
  const auto expected = !is_cuda && runtime_version() < 503 ? sg::Errc::ok : sg::Errc::stream_capturing;
  CHECK(capture_survives(blocking.borrow(), [&] {
    CHECK_FALSE(must(null.is_capturing()));
    CHECK(null.sync().code() == expected);
    CHECK(pool.wait(other.borrow(), null).code() == expected);
    CHECK(pool.wait(null, other.borrow()).code() == expected);
  }));
}

GPU_TEST("A wait forks a stream into a capture and joins it again") {
  const ForeignStream trunk;
  const auto branch = make_stream();
  const auto pool = must(sg::EventPool::create(gpu0));
  auto event = must(sg::Event::create(gpu0));
  std::function<sg::Status(sg::BorrowedStream, sg::BorrowedStream)> wait;
  SECTION("through a pool") {
    wait = [&](sg::BorrowedStream waiter, sg::BorrowedStream producer) {
      return pool.wait(waiter, producer);
    };
  }
  SECTION("through an event") {
    wait = [&](sg::BorrowedStream waiter, sg::BorrowedStream producer) {
      CHECK_OK(event.record(producer));
      return waiter.wait(event);
    };
  }
  if (!Runtime::forks_leave_capture()) {
    CHECK(capture_survives(
        trunk.view(), [&] { CHECK(wait(branch.borrow(), trunk.view()).code() == sg::Errc::unsupported); }));
    return;
  }
  const Buffer<int> value{0};
  for (const int expected : {7, 28}) {
    RawCapture capture{trunk.get()};
    queue(trunk.view(), add, value.data(), 2);
    CHECK_OK(wait(branch.borrow(), trunk.view()));
    CHECK(must(branch.borrow().is_capturing()));
    CHECK_OK(wait(trunk.view(), branch.borrow()));  // Joins nothing new.
    queue(branch.borrow(), mul, value.data(), 3);
    CHECK_OK(wait(trunk.view(), branch.borrow()));
    CHECK_OK(wait(trunk.view(), branch.borrow()));  // Nor does this.
    queue(trunk.view(), add, value.data(), 1);
    capture.replay();
    CHECK(value[0] == expected);
    CHECK_OK(branch.sync());
  }
}

GPU_TEST("A pool forks and joins any capture without its own events, which another thread may take next") {
  if (!Runtime::forks_leave_capture()) SKIP("this runtime cannot fork a capture");
  const auto trunk = make_stream();
  const auto branch = make_stream();
  const auto twig = make_stream();
  const auto outside = make_stream();
  const auto pool = must(sg::EventPool::create(gpu0, 1));
  const void* const pooled = must(pool.acquire())->get();
  const tap::Log log;
  CHECK(capture_survives(trunk.borrow(), [&] {
    CHECK_OK(pool.wait(branch.borrow(), trunk.borrow()));
    CHECK_OK(pool.wait(twig.borrow(), branch.borrow()));
    CHECK(pool.wait(branch.borrow(), outside.borrow()).code() == sg::Errc::stream_capturing);
    CHECK_OK(pool.wait(branch.borrow(), twig.borrow()));
    CHECK_OK(pool.wait(trunk.borrow(), branch.borrow()));
  }));
  CHECK_FALSE(log.touched(pooled));
  CHECK_OK(pool.wait(branch.borrow(), trunk.borrow()));
  CHECK(log.touched(pooled));
}

GPU_TEST("Streams of two captures cannot wait for each other") {
  const ForeignStream a;
  const ForeignStream b;
  const auto pool = must(sg::EventPool::create(gpu0));
  CHECK(capture_survives(a.view(), [&] {
    const RawCapture second{b.get()};
    CHECK(pool.wait(a.view(), b.view()).code() == sg::Errc::stream_capturing);
  }));
}

GPU_TEST("An event recorded in a capture serves neither the host nor a later wait, until recorded again") {
  const auto stream = make_stream();
  const auto other = make_stream();
  auto event = must(sg::Event::create(gpu0));
  CHECK(capture_survives(stream.borrow(), [&] {
    CHECK_OK(event.record(stream.borrow()));
    CHECK(event.sync().code() == sg::Errc::stream_capturing);
  }));
  CHECK(other.borrow().wait(event).code() == sg::Errc::invalid_state);
  CHECK_OK(event.record(stream.borrow()));
  CHECK_OK(event.sync());
}

GPU_TEST("An event recorded in one capture does not fork a stream into the next") {
  const auto stream = make_stream();
  const auto other = make_stream();
  auto event = must(sg::Event::create(gpu0));
  CHECK(capture_survives(stream.borrow(), [&] { CHECK_OK(event.record(stream.borrow())); }));
  CHECK(capture_survives(stream.borrow(), [&] {
    CHECK(other.borrow().wait(event).code() == sg::Errc::invalid_state);
    CHECK_FALSE(must(other.borrow().is_capturing()));
  }));
}

GPU_TEST("A stream whose capture has failed is refused as such") {
  if (!is_cuda && runtime_version() < 602) SKIP("this runtime never invalidates a capture");
  const auto stream = make_stream();
  auto event = must(sg::Event::create(gpu0));
  const auto releases = must(sg::ReleaseQueue::create(gpu0));
  {
    const RawCapture capture{stream.get()};
    CHECK(GPU(StreamQuery)(stream.get()) != GPU(Success));
    CHECK(must(stream.borrow().is_capturing()));
    CHECK(stream.sync().code() == sg::Errc::capture_invalidated);
    CHECK(event.record(stream.borrow()).code() == sg::Errc::capture_invalidated);
    CHECK(releases.release_after(stream.borrow(), std::make_shared<int>()).code() ==
          sg::Errc::capture_invalidated);
  }
  static_cast<void>(GPU(GetLastError)());
}

GPU_TEST("Another thread cycles an event pool during a capture, with events last recorded on that stream") {
  const ForeignStream foreign;
  const auto a = make_stream();
  const auto b = make_stream();
  const auto pool = must(sg::EventPool::create(gpu0, 1));
  REQUIRE_OK(pool.wait(a.borrow(), foreign.view()));
  CHECK(capture_survives(foreign.view(), [&] {
    on_new_thread([&] {
      for (int round = 0; round < 10; ++round) {
        CHECK_OK(pool.wait(a.borrow(), b.borrow()));
        const auto pooled = must(pool.acquire());
        CHECK_OK(pooled->record(a.borrow()));
        CHECK_OK(pooled->query());
        CHECK_OK(pool.wait(b.borrow(), a.borrow()));  // Beyond the capacity.
      }
    });
  }));
}

}  // namespace
}  // namespace test
