// Knowing when a stream's work is done, whatever becomes of the stream.
#include <thread>

#include "stream/helpers.hpp"

namespace test {
namespace {

using Tracker = streamguard::detail::Tracker<Runtime>;
using Marker = streamguard::detail::Marker<Runtime>;

/// Retires an object behind the marker's latest mark, and returns what tells when that is gone.
std::weak_ptr<int> retire(Tracker& tracker, Marker& marker) {
  const auto object = std::make_shared<int>();
  tracker.retire(Tracker::make_ticket(), marker.share(), object);
  return object;
}

sg::Status mark(Marker& marker, const sg::OwnedStream& stream) {
  must(marker.prepare(streamguard::detail::ref(stream.borrow())));
  return marker.mark(streamguard::detail::ref(stream.borrow()));
}

sg::Notification activated(sg::BorrowedStream stream) {
  auto notification = must(sg::Notification::create(must(sg::ReleaseQueue::create(stream.device()))));
  must(notification.activate(stream));
  return notification;
}

GPU_TEST("An object that is retired late is freed when its own mark is reached") {
  Tracker tracker{gpu0};
  const auto stream = make_stream();
  Marker early{tracker};
  Marker late{tracker};
  const Gate gate;
  must(mark(early, stream));
  must(mark(late, stream));
  const auto shared_before_gate = retire(tracker, late);
  hold(gate, stream.borrow());
  must(mark(late, stream));

  const auto behind_gate = retire(tracker, late);
  const auto before_gate = retire(tracker, early);
  CHECK(eventually(
      [&] { return tracker.collect().ok() && before_gate.expired() && shared_before_gate.expired(); }));
  CHECK_FALSE(behind_gate.expired());
}

GPU_TEST("A mark that fails is tried again, and after a second failure the host waits for the work") {
  Tracker tracker{gpu0};
  const auto stream = make_stream();
  Marker marker{tracker};
  const Gate gate;
  hold(gate, stream.borrow());
  {
    const tap::Fault once{"EventRecord"};
    CHECK(mark(marker, stream).code() == sg::Errc::runtime_error);
    CHECK(marker.latest() != nullptr);
  }
  const tap::Fault twice{"EventRecord", 2};
  CHECK(blocks_until_open(gate, "StreamSynchronize", [&] { CHECK_FALSE(mark(marker, stream).ok()); }));
}

GPU_TEST("Collecting asks once about a held stream, however many objects wait there") {
  const auto releases = must(sg::ReleaseQueue::create(gpu0));
  const auto stream = make_stream();
  const Gate gate;
  hold(gate, stream.borrow());
  const tap::Log log;
  for (int i = 0; i < 30; ++i) must(releases.release_after(stream.borrow(), std::make_shared<int>()));
  must(releases.collect());
  CHECK(log.count(mark_poll) == 30);
}

GPU_TEST("A notification is polled and waited for whatever its stream does next", "[queues]") {
  NEED_FULL_SPEED_GPU();
  enum Fate { stays, captures, is_being_destroyed, ends_with_its_thread };
  for (const Fate fate : {stays, captures, is_being_destroyed, ends_with_its_thread}) {
    CAPTURE(fate);
    // There every call on a stream, raw ones too, blocks while another stream is being destroyed.
    if (fate >= is_being_destroyed && !is_cuda && runtime_version() < 507) continue;
    const Buffer<int> value{0};
    auto producer = make_stream();
    // Its hardware queue is then another, so that only the wait orders the two.
    const auto consumer = make_stream(gpu0, {sg::StreamFlags::non_blocking, sg::Priority::high});
    const Gate gate;
    const tap::Log log;
    std::optional<sg::Notification> notification;
    std::atomic<bool> marked{false};
    std::thread owner{[&] {
      const auto stream =
          fate == ends_with_its_thread ? sg::BorrowedStream::per_thread(gpu0) : producer.borrow();
      hold(gate, stream);
      queue(stream, set, value.data(), 5);
      notification = activated(stream);
      marked = true;
      if (fate == is_being_destroyed) must(producer.close());  // On AMD this lasts until the gate opens.
    }};
    const Native handle = consumer.get();
    CHECK(
        eventually([&] { return marked && (fate != is_being_destroyed || log.count("StreamDestroy") > 0); }));
    std::optional<RawCapture> capture;
    if (fate == captures) {
      capture.emplace(producer.get());
      queue(producer.borrow(), add, value.data(), 100);
    }

    for (int i = 0; i < 20; ++i) CHECK_FALSE(must(notification->query()));
    CHECK_OK(notification->wait_on(consumer.borrow()));
    must(launch(handle, mul, value.data(), 3));
    CHECK(consumer.sync_for(std::chrono::milliseconds{20}).code() == sg::Errc::timed_out);
    gate.open();
    owner.join();
    CHECK_OK(notification->wait_on_host());
    CHECK(must(notification->query()));
    CHECK_OK(consumer.sync());
    if (capture) capture->replay();
    CHECK(value[0] == (fate == captures ? 115 : 15));
  }
}

GPU_TEST("A notification has nothing to do with a stream that takes its stream's handle") {
  const auto consumer = make_stream(gpu0, {sg::StreamFlags::non_blocking, sg::Priority::high});
  for (int round = 0; round < 4; ++round) {
    auto stream = make_stream();
    must(launch(stream.get(), noop));
    auto notification = activated(stream.borrow());
    must(stream.close());
    stream = make_stream();
    const Gate gate;
    hold(gate, stream.borrow());
    const auto use = [&] {
      must(notification.wait_on(consumer.borrow()));
      must(notification.wait_on_host());
      must(consumer.sync());
      CHECK((must(notification.query()) && !gate.expired()));
      if (round % 2 == 1) must(notification.activate(consumer.borrow()));
      gate.open();
    };
    if (round < 2) use();
    if (round >= 2) CHECK(capture_survives(stream.borrow(), use));
  }
}

GPU_TEST("The host cannot ask about a notification that was activated in a capture") {
  const auto stream = make_stream();
  auto notification = activated(stream.borrow());
  CHECK(capture_survives(stream.borrow(), [&] { must(notification.activate(stream.borrow())); }));
  CHECK(code(notification.query()) == sg::Errc::stream_capturing);
  CHECK(code(notification.wait_on_host_for(std::chrono::hours{1})) == sg::Errc::stream_capturing);
}

}  // namespace
}  // namespace test
