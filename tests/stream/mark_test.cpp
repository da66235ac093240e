// Knowing when a stream's work is done, whatever becomes of the stream.
#include <mutex>
#include <optional>
#include <thread>

#include "stream/helpers.hpp"

namespace test {
namespace {

using Tracker = streamguard::detail::Tracker<Runtime>;
using Marker = streamguard::detail::Marker<Runtime>;

/// Retires an object behind the marker's latest mark, and returns what tells when that is gone.
std::weak_ptr<int> retire(Tracker& tracker, Marker& marker) {
  const auto object = std::make_shared<int>();
  tracker.retire(Tracker::make_spare_entry(), marker.share(), object);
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
    const tap::Fault once{mark_place};
    CHECK(mark(marker, stream).code() == sg::Errc::runtime_error);
    CHECK(marker.latest() != nullptr);
  }
  const tap::Fault twice{mark_place, 2};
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

/// A Notification or an Event, under one set of verbs.
struct Point {
  enum Kind { notification, event, event_with_raw_handle };

  Point(Kind kind, sg::BorrowedStream stream) {
    if (kind == notification) {
      as_notification = activated(stream);
      return;
    }
    as_event = must(sg::Event::create(stream.device()));
    if (kind == event_with_raw_handle) {
      must(GPU(EventRecord)(as_event->get(), stream.get()));
    } else {
      must(as_event->record(stream));
    }
  }

  [[nodiscard]] bool is_reached() const {
    return must(as_event ? as_event->query() : as_notification->query());
  }
  sg::Status precede(sg::BorrowedStream stream) const {
    return as_event ? stream.wait(*as_event) : as_notification->wait_on(stream);
  }
  sg::Status sync() const { return as_event ? as_event->sync() : as_notification->wait_on_host(); }

  std::optional<sg::Notification> as_notification;
  std::optional<sg::Event> as_event;
};

constexpr Point::Kind point_kinds[] = {Point::notification, Point::event, Point::event_with_raw_handle};

enum Fate { stays, captures, is_being_destroyed, ends_with_its_thread };

void check_point_despite(Point::Kind kind, Fate fate) {
  CAPTURE(kind, fate);
  const Buffer<int> value{0};
  auto producer = make_stream();
  // Its hardware queue is then another, so that only the wait orders the two.
  const auto consumer = make_stream(gpu0, {sg::StreamFlags::non_blocking, sg::Priority::high});
  const Gate gate;
  const tap::Log log;
  std::optional<Point> point;
  std::atomic<bool> marked{false};
  std::thread owner{[&] {
    const auto stream =
        fate == ends_with_its_thread ? sg::BorrowedStream::per_thread(gpu0) : producer.borrow();
    hold(gate, stream);
    queue(stream, set, value.data(), 5);
    point.emplace(kind, stream);
    marked = true;
    if (fate == is_being_destroyed) must(producer.close());  // On AMD this lasts until the gate opens.
  }};
  CHECK(eventually([&] { return marked && (fate != is_being_destroyed || log.count("StreamDestroy") > 0); }));
  std::optional<RawCapture> capture;
  if (fate == captures) {
    capture.emplace(producer.get());
    queue(producer, add, value.data(), 100);
  }

  for (int i = 0; i < 20; ++i) CHECK_FALSE(point->is_reached());
  CHECK_OK(point->precede(consumer));
  // On HIP that call reads the event's stream.
  CHECK(log.count("StreamWaitEvent") == (is_cuda ? 1U : 0U));
  must(launch(consumer.get(), mul, value.data(), 3));
  CHECK(consumer.sync_for(std::chrono::milliseconds{20}).code() == sg::Errc::timed_out);
  gate.open();
  owner.join();
  CHECK_OK(point->sync());
  CHECK(point->is_reached());
  CHECK_OK(consumer.sync());
  if (capture) capture->replay();
  CHECK(value[0] == (fate == captures ? 115 : 15));
}

GPU_TEST("An event or a notification is polled and waited for whatever its stream does next", "[queues]") {
  for (const Fate fate : {stays, captures, is_being_destroyed, ends_with_its_thread}) {
    // There every call on a stream, raw ones too, blocks while another stream is being destroyed.
    if (fate >= is_being_destroyed && !is_cuda && runtime_version() < 507) continue;
    if (fate == ends_with_its_thread && test::under_compute_sanitizer())
      SKIP("its last part: under compute-sanitizer a thread's end waits for its stream, and blocks launches");
    for (const Point::Kind kind : point_kinds) check_point_despite(kind, fate);
  }
}

GPU_TEST("Requests that each destroy their own stream stay in the order of their events or notifications") {
  constexpr int threads = 8;
  constexpr int rounds = 40;
  for (const Point::Kind kind : point_kinds) {
    CAPTURE(kind);
    const Buffer<int> value{0};
    std::mutex mutex;
    std::optional<Point> last;
    in_threads(threads, [&](int /*index*/) {
      for (int round = 0; round < rounds; ++round) {
        const auto stream = make_stream();
        const std::lock_guard lock{mutex};
        if (last) must(last->precede(stream));
        queue(stream, add, value.data(), 1);
        last.emplace(kind, stream);
      }
    });
    CHECK_OK(last->sync());
    CHECK(value[0] == threads * rounds);
  }
}

GPU_TEST("An event stands for its latest record, even if an earlier one is still held") {
  const auto held = make_stream();
  const auto free = make_stream(gpu0, {sg::StreamFlags::non_blocking, sg::Priority::high});
  const auto early = make_stream(gpu0, {sg::StreamFlags::non_blocking, sg::Priority::low});
  auto event = must(sg::Event::create(gpu0));
  const Gate gate;
  hold(gate, held);
  must(event.record(held));
  must(early.borrow().wait(event));
  must(event.record(free));
  CHECK_OK(event.sync());
  CHECK(early.sync_for(std::chrono::milliseconds{20}).code() == sg::Errc::timed_out);

  must(GPU(EventRecord)(event.get(), held.get()));
  must(free.borrow().wait(event));
  CHECK_FALSE(must(event.query()));
  CHECK(free.sync_for(std::chrono::milliseconds{20}).code() == sg::Errc::timed_out);
}

GPU_TEST("Events that come and go pin no more memory") {
  const auto stream = make_stream();
  const auto use_one = [&] {
    auto event = must(sg::Event::create(gpu0));
    must(event.record(stream));
    must(event.sync());
  };
  for (int i = 0; i < 300; ++i) use_one();
  const tap::Log log;
  for (int i = 0; i < 300; ++i) use_one();
  CHECK(log.count("HostRegister") + log.count("HostMalloc") == 0);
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
