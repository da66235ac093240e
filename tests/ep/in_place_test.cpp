// Recording the run's own stream, to which library handles are bound.
#include "ep/rig.hpp"

namespace test::ep {
namespace {

/// Makes the open capture fail so that its stream is beyond repair.
class Ruin {
 public:
  void strike(sg::BorrowedStream stream) {
    if (is_cuda || runtime_version() >= 602) {
      static_cast<void>(GPU(StreamSynchronize)(stream.get()));
    } else {
      fault_.emplace("StreamEndCapture", 1, tap::error::capture_invalidated);  // These never invalidate.
    }
  }

 private:
  tap::StuckCaptures stuck_;
  std::optional<tap::Fault> fault_;
};

GPU_TEST("What a handle sends to the run's stream inside launch_graph is in every replay") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig rig{mode, one_warmup()};
    auto stream = must(rig.provider.acquire());
    const sg::BorrowedStream bound = stream.stream();
    const Body body = [&](sg::BorrowedStream on) {
      must(queue_add(bound, rig.counter.data(), 100));
      return rig.adding(1)(on);
    };
    for (int run = 1; run <= 4; ++run) {
      must(stream.launch_graph(sg::GraphKey{1}, body));
      must(stream.end_run(Sync::yes));
      CHECK(rig.counter[0] == 101 * run);
    }
    CHECK(rig.body_calls == 3);
  }
}

GPU_TEST("A user's stream that is not exclusive is not recorded by launch_graph") {
  sg::ProviderConfig config = hasty(no_warmup());
  config.exclusive_streams = false;
  config.graphs.record.accept.escaped_work = true;
  Rig rig{Mode::user_stream, config};
  const Body body = [&](sg::BorrowedStream on) {
    on_new_thread([&] { must(queue_add(rig.user.borrow(), rig.counter.data(), 100)); });
    return rig.adding(1)(on);
  };
  for (int run = 0; run < 3; ++run) must(rig.run_graph(sg::GraphKey{1}, body, Sync::yes));
  CHECK(rig.counter[0] == 103);
}

GPU_TEST("While launch_graph records a stream, other threads wait for its earlier work and harm nothing") {
  Rig rig{Mode::own_streams, hasty(no_warmup())};
  auto notification = must(rig.provider.create_notification());
  must(rig.run(rig.adding(10), Sync::no));
  must(notification.activate(rig.next_stream()));
  const Body body = [&](sg::BorrowedStream on) {
    on_new_thread([&] {
      must(notification.wait_on(rig.user.borrow()));
      must(rig.provider.sync());
      must(rig.provider.sync_for(std::chrono::minutes{1}));
    });
    CHECK(rig.counter[0] == 10);
    return rig.adding(1)(on);
  };
  CHECK_OK(rig.run_graph(sg::GraphKey{1}, body, Sync::yes));
  CHECK((rig.provider.has_graph(sg::GraphKey{1}) && rig.counter[0] == 11));
}

GPU_TEST("The stream that replaces a ruined one follows its earlier work, and keeps the body's objects") {
  for (const bool one_body : {true, false}) {
    CAPTURE(one_body);
    std::atomic<int> freed{0};
    Rig rig{Mode::own_streams, no_warmup()};
    auto stream = must(rig.provider.acquire());
    const sg::BorrowedStream ruined = stream.stream();
    const Gate gate;
    hold(gate, ruined);
    Ruin ruin;
    const Body body = [&](sg::BorrowedStream on) {
      if (on != ruined) return rig.adding(1)(on);
      must(stream.release_after(counted(freed)));
      ruin.strike(on);
      return sg::Status{};
    };
    const tap::Log log;
    if (one_body) {
      CHECK_OK(stream.launch_graph(sg::GraphKey{1}, body));
      CHECK(freed == 0);
    } else {
      must(stream.begin_graph(sg::GraphKey{1}));
      static_cast<void>(stream.launch(body));
      CHECK(code(stream.end_run(Sync::no)) == Errc::stream_unusable);
      must(stream.launch(body));
    }
    CHECK(stream.stream() != ruined);
    CHECK(log.count(mark_follow, stream.stream().get()) > 0);
    CHECK(code(rig.provider.sync_for(std::chrono::milliseconds{20})) == Errc::timed_out);
    gate.open();
    CHECK_OK(stream.end_run(Sync::yes));
    CHECK(rig.counter[0] == 1);
  }
}

GPU_TEST("A copy from pageable memory ends a split run's recording, and every run copies its own data") {
  Rig rig{Mode::own_streams, no_warmup()};
  for (int value = 10; value <= 30; value += 10) {
    auto run = rig.provider.begin_run();
    must(run->begin_graph(sg::GraphKey{1}));
    must(run->launch(rig.adding(100)));
    must(run->copy_async(rig.counter.data(), std::make_unique<int>(value).get(), sizeof value));
    must(run->launch(rig.adding(1)));
    must(run->end(Sync::yes));
    CHECK(rig.counter[0] == value + 1);
  }
  CHECK(code(rig.provider.fallback_reason(sg::GraphKey{1})) == Errc::not_replayable);
}

GPU_TEST("Releasing a buffer's graphs forgets the keys that overlap it, and no others") {
  Rig rig{Mode::own_streams, hasty(no_warmup())};
  const std::array<char, 16> bytes{};
  const auto low = sg::GraphKey{1}.buffer(bytes.data(), 8);
  const auto high = sg::GraphKey{1}.buffer(&bytes[8], 8);
  for (const auto& key : {low, high}) must(rig.run_graph(key, rig.adding(1), Sync::yes));
  CHECK(rig.provider.release_graphs_of(&bytes[7], 1) == 1);
  CHECK((!rig.provider.has_graph(low) && rig.provider.has_graph(high)));
}

}  // namespace
}  // namespace test::ep
