// Telling other streams and the host that a stream has reached a point.
#include "ep/rig.hpp"

namespace test::ep {

GPU_TEST(
    "A stream of any device that waits for a notification follows the marked work, and the host goes on") {
  for (const int consumer_device : {provider_device(), 0}) {
    Rig rig{Mode::user_stream};
    const Buffer<int> seen{consumer_device};
    const sg::OwnedStream consumer = new_stream(consumer_device);
    auto notification = must(rig.provider.create_notification());
    const Gate gate;
    hold(gate, rig.user.borrow());
    REQUIRE_OK(rig.run(rig.adding(5), Sync::no));

    const tap::Log log;
    CHECK_OK(notification.activate(rig.user.borrow()));
    CHECK_OK(notification.wait_on(consumer.borrow()));
    {
      const sg::ScopedDevice guard{consumer.device()};
      CHECK(launch(consumer.get(), sum_predecessors, seen.data(), rig.counter.data(), nullptr, nullptr,
                   nullptr) == GPU(Success));
    }
    CHECK(log.host_waits() == 0);
    CHECK(log.count(mark_follow, consumer.get()) == 1);
    CHECK_FALSE(must(consumer.query()));
    gate.open();
    CHECK_OK(consumer.sync());
    CHECK(seen[0] == 6);
  }
}

GPU_TEST("The host waits for the work before the latest activation, and not for later work") {
  Rig rig{Mode::user_stream};
  auto notification = must(rig.provider.create_notification());
  REQUIRE_OK(notification.activate(rig.user.borrow()));
  const Gate before;
  const Gate after;
  hold(before, rig.user.borrow());
  REQUIRE_OK(rig.run(rig.adding(1), Sync::no));
  REQUIRE_OK(notification.activate(rig.user.borrow()));
  hold(after, rig.user.borrow());
  REQUIRE_OK(rig.run(rig.adding(2), Sync::no));
  CHECK(blocks_in(mark_wait, nullptr, before, [&] { return notification.wait_on_host(); }));
  CHECK(rig.counter[0] == 1);
  CHECK_FALSE(after.expired());
}

GPU_TEST("Waiting for a notification that was never activated does nothing") {
  const Rig rig{Mode::user_stream};
  const auto notification = must(rig.provider.create_notification());
  const tap::Log log;
  CHECK_OK(notification.wait_on(rig.user.borrow()));
  CHECK_OK(notification.wait_on_host());
  CHECK(log.host_waits() + log.count("StreamWaitEvent") == 0);
  CHECK(must(notification.query()));
}

GPU_TEST("A notification outlives its stream and its provider, and can be moved") {
  Rig rig{Mode::own_streams};
  auto original = must(rig.provider.create_notification());
  auto moved = must(rig.provider.create_notification());
  REQUIRE_OK(rig.run(rig.adding(1), Sync::no));
  REQUIRE_OK(original.activate(rig.next_stream()));
  moved = std::move(original);
  REQUIRE_OK(rig.provider.close());
  CHECK_OK(moved.wait_on(rig.user.borrow()));
  CHECK_OK(moved.wait_on_host());
  CHECK(must(moved.query()));
  CHECK(rig.counter[0] == 1);
  CHECK(code(original.wait_on_host()) == Errc::invalid_state);  // NOLINT(bugprone-use-after-move)
}

GPU_TEST("A notification refuses to be activated on another device's stream") {
  NEED_GPUS(2);
  const Rig rig{Mode::own_streams};
  const sg::OwnedStream other = new_stream(0);
  CHECK(code(must(rig.provider.create_notification()).activate(other.borrow())) == Errc::wrong_device);
}

}  // namespace test::ep
