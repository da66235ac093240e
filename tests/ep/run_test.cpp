// Where a run's work goes, when the host waits, and which errors come back.
#include "ep/rig.hpp"
#include "support/allocations.hpp"

namespace test::ep {

GPU_TEST("Work goes to the user's stream, after what is already queued there") {
  Rig rig{Mode::user_stream};
  const Gate gate;
  hold(gate, rig.user.borrow());
  REQUIRE_OK(queue_add(rig.user.borrow(), rig.counter.data(), 3));
  const tap::Log log;
  auto run = rig.provider.begin_run();
  CHECK(launch(run->stream().get(), mul, rig.counter.data(), 10) == GPU(Success));
  CHECK_OK(run->end(Sync::no));
  CHECK(log.count("LaunchKernel", rig.user.get()) == 1);
  CHECK(log.creations() == 0);
  gate.open();
  CHECK_OK(rig.user.sync());
  CHECK(rig.counter[0] == 30);
}

GPU_TEST("STREAMGUARD_TRY_ASSIGN begins a run, and one function serves a Run and a RunStream") {
  Rig rig{Mode::own_streams};
  const auto add_one = [&](sg::RunWork& run) { return run.launch(rig.adding(1)); };
  const auto three_runs = [&]() -> sg::Status {
    STREAMGUARD_TRY_ASSIGN(auto by_value, rig.provider.begin_run());
    CHECK(must(sg::StreamValidator::device_of(nullptr)) == rig.device);
    STREAMGUARD_TRY(add_one(by_value));
    STREAMGUARD_TRY(by_value.end(Sync::yes));
    CHECK(must(sg::StreamValidator::device_of(nullptr)) == sg::DeviceId{0});

    STREAMGUARD_TRY_ASSIGN(auto&& by_reference, rig.provider.begin_run(rig.user));
    STREAMGUARD_TRY(add_one(by_reference));
    STREAMGUARD_TRY(by_reference.end(Sync::yes));

    STREAMGUARD_TRY_ASSIGN(auto stream, rig.provider.acquire());
    STREAMGUARD_TRY(add_one(stream));
    return stream.end_run(Sync::yes);
  };
  CHECK_OK(three_runs());
  CHECK(rig.counter[0] == 3);
}

GPU_TEST("The end of a run waits only if asked") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig rig{mode};
    const sg::BorrowedStream stream = rig.next_stream();
    const Gate gate;
    hold(gate, stream);
    const tap::Log log;
    CHECK_OK(rig.run(rig.adding(1), Sync::no));
    { const auto dropped = rig.provider.begin_run(); }
    CHECK(log.host_waits() == 0);
    CHECK(rig.counter[0] == 0);
    CHECK(blocks_in("StreamSynchronize", stream.get(), gate,
                    [&] { return rig.run(rig.adding(2), Sync::yes); }));
    CHECK(rig.counter[0] == 3);
  }
}

GPU_TEST("Flush does not touch a user's stream") {
  const Rig rig{Mode::user_stream};
  auto stream = must(rig.provider.acquire());
  const Gate gate;
  hold(gate, rig.user.borrow());
  const tap::Log log;
  CHECK_OK(stream.flush());
  CHECK_FALSE(log.touched(rig.user.get()));
  CHECK(log.host_waits() == 0);
}

GPU_TEST("Flush waits for a stream of the provider's own") {
  Rig rig{Mode::own_streams};
  auto stream = must(rig.provider.acquire());
  const Gate gate;
  hold(gate, stream.stream());
  REQUIRE_OK(stream.launch(rig.adding(1)));
  CHECK(blocks_in("StreamSynchronize", stream.stream().get(), gate, [&] { return stream.flush(); }));
  CHECK(rig.counter[0] == 1);
}

GPU_TEST("sync waits for the null stream of the provider's device") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    const Rig rig{mode};
    const auto null = sg::BorrowedStream::null(rig.device);
    const Gate gate;
    hold(gate, null);
    REQUIRE_OK(queue_add(null, rig.counter.data(), 1));
    const tap::Log log;
    CHECK(blocks_in("StreamSynchronize", nullptr, gate, [&] { return rig.provider.sync(); }));
    CHECK(rig.counter[0] == 1);
    CHECK(log.count("StreamSynchronize", nullptr) == 1);
    CHECK(log.count("DeviceSynchronize") == 0);
  }
}

GPU_TEST("sync waits for a user's non-blocking stream") {
  const Rig rig{Mode::user_stream};
  const Gate gate;
  hold(gate, rig.user.borrow());
  REQUIRE_OK(queue_add(rig.user.borrow(), rig.counter.data(), 1));
  CHECK(blocks_in("StreamSynchronize", rig.user.get(), gate, [&] { return rig.provider.sync(); }));
  CHECK(rig.counter[0] == 1);
}

GPU_TEST("sync waits for each of the provider's own streams, in use or given back") {
  Rig rig{Mode::own_streams};
  std::vector<sg::RunStream> open;
  std::vector<sg::BorrowedStream> streams;
  streams.reserve(3);
  for (int i = 0; i < 3; ++i) streams.push_back(open.emplace_back(must(rig.provider.acquire())).stream());
  open.pop_back();
  int expected = 0;
  for (const sg::BorrowedStream stream : streams) {
    const Gate gate;
    hold(gate, stream);
    REQUIRE_OK(queue_add(stream, rig.counter.data(), 1));
    CHECK(blocks_in("StreamSynchronize", stream.get(), gate, [&] { return rig.provider.sync(); }));
    CHECK(rig.counter[0] == ++expected);
  }
}

GPU_TEST("A run on a stream that the host supplies treats it as a user's") {
  Rig rig{Mode::own_streams};
  const Gate gate;
  hold(gate, rig.user.borrow());
  const tap::Log log;
  auto run = rig.provider.begin_run(rig.user.borrow());
  CHECK_OK(run->launch(rig.adding(1)));
  CHECK_OK(run->flush());
  CHECK_OK(run->end(Sync::no));
  CHECK_OK(rig.provider.close());
  CHECK(log.count("LaunchKernel", rig.user.get()) == 1);
  CHECK(log.host_waits() + log.creations() + log.count("StreamDestroy") == 0);
}

GPU_TEST("The provider's own streams have the flags and priority that it was given") {
  const tap::PriorityRange range{1, -1};
  sg::ProviderConfig config;
  for (const unsigned expected : {unsigned{GPU(StreamNonBlocking)}, unsigned{GPU(StreamDefault)}}) {
    const Rig rig{Mode::own_streams, config};
    unsigned flags = 99;
    CHECK(GPU(StreamGetFlags)(rig.next_stream().get(), &flags) == GPU(Success));
    CHECK(flags == expected);
    CHECK(static_cast<int>(must(rig.next_stream().priority())) == (expected == GPU(StreamDefault) ? -1 : 0));
    config.streams = {sg::StreamFlags::blocking, sg::Priority::high};
  }
}

GPU_TEST("A launch that failed inside a run is returned by its end, once") {
  for (const Mode mode : modes) {
    Rig rig{mode};
    for (const Sync sync : {Sync::no, Sync::yes}) {
      for (const bool more_steps : {false, true}) {
        CAPTURE(name(mode), sync == Sync::yes, more_steps);
        auto run = rig.provider.begin_run();
        launch_badly(run->stream());
        if (more_steps) {
          CHECK_OK(run->launch(rig.adding(1)));
          CHECK_OK(run->flush());
          run->fail({Errc::runtime_error, "not the first"});
        }
        const sg::Status status = run->end(sync);
        CHECK(status.code() == Errc::launch_failed);
        CHECK(status.native() == tap::error::invalid_value);
        CHECK_OK(rig.run(rig.adding(1), Sync::yes));
      }
    }
  }
}

GPU_TEST("An error that was pending before a run is reported, and is not the run's") {
  Rig rig{Mode::user_stream};
  launch_badly(rig.user.borrow());
  CHECK_OK(rig.run(rig.adding(1), Sync::yes));
  CHECK(contains(only_report(), "already pending when a run began"));

  int host = 0;
  launch_badly(rig.user.borrow());
  CHECK_OK(rig.provider.copy(&host, rig.counter.data(), sizeof host));
  CHECK(contains(only_report(), "already pending when a run began"));

  auto stream = must(rig.provider.acquire());
  launch_badly(rig.user.borrow());
  CHECK_OK(stream.start_run());
  CHECK_OK(stream.end_run(Sync::no));
  CHECK(contains(only_report(), "already pending when a run began"));
}

GPU_TEST("An error that no end has returned is reported, and does not reach the next run") {
  Rig rig{Mode::own_streams};
  {
    auto run = rig.provider.begin_run();
    launch_badly(run->stream());
  }
  CHECK(contains(only_report(), "launch_failed"));
  must(rig.provider.acquire()).fail({Errc::runtime_error, "100% of %s"});
  CHECK(only_report() == "runtime_error: 100% of %s");
  CHECK_OK(rig.run(rig.adding(1), Sync::yes));
}

GPU_TEST("A run that has ended refuses further work") {
  Rig rig{Mode::own_streams};
  auto run = rig.provider.begin_run();
  REQUIRE_OK(run->end(Sync::no));
  CHECK(code(run->end(Sync::no)) == Errc::invalid_state);
  CHECK(code(run->launch(rig.adding(1))) == Errc::invalid_state);
  CHECK(code(run->stream().sync()) == Errc::invalid_state);
  CHECK(rig.body_calls == 0);
}

GPU_TEST("A run can be split across hooks that each have their own thread") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig rig{mode};
    auto stream = must(rig.provider.acquire());
    const Stream handle = stream.stream().get();
    const Body failing = [](sg::BorrowedStream on) {
      launch_badly(on);
      return sg::Status{};
    };
    for (const bool fails : {false, true, false}) {
      const Errc expected = fails ? Errc::launch_failed : Errc::ok;
      on_new_thread([&] { CHECK_OK(stream.start_run()); });
      on_new_thread([&] { CHECK(code(stream.launch(fails ? failing : rig.adding(1))) == expected); });
      on_new_thread([&] { CHECK(code(stream.end_run(Sync::yes)) == expected); });
      on_new_thread([&] { CHECK_OK(stream.flush()); });
    }
    CHECK(rig.counter[0] == 2);
    CHECK(stream.stream().get() == handle);
  }
}

GPU_TEST("A scoped run refuses to end on another thread, and can still end on its own") {
  const Rig rig{Mode::user_stream};
  auto run = rig.provider.begin_run();
  on_new_thread([&] { CHECK(code(run->end(Sync::no)) == Errc::wrong_thread); });
  CHECK_OK(run->end(Sync::no));
}

GPU_TEST("A run without a wait makes four runtime calls if its device is current, and five if not") {
  for (const Mode mode : modes) {
    const Rig rig{mode};
    const auto calls = [&] {
      const tap::Log log;
      auto run = rig.provider.begin_run();
      CHECK_OK(run->end(Sync::no));
      return log.names();
    };
    calls();
    if (rig.device.value() != 0) CHECK(calls() == "GetLastError GetDevice SetDevice GetLastError SetDevice");
    const sg::ScopedDevice guard{rig.device};
    CHECK(calls() == "GetLastError GetDevice GetLastError GetDevice");
  }
}

GPU_TEST("After warm-up, runs, waits and replays allocate nothing and create nothing") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig rig{mode, hasty(one_warmup())};
    const Buffer<int> copy{rig.device.value()};
    const Body body = rig.adding(1);
    const auto key = sg::GraphKey{1}.buffer(copy.data(), copy.bytes());
    const auto round = [&] {
      bool ok = rig.run(body, Sync::no).ok() && rig.run_graph(key, body, Sync::no).ok();
      ok = ok && rig.run_graph(key, body, Sync::yes).ok() && rig.provider.replay(key, Sync::no).ok();
      auto stream = rig.provider.acquire();
      auto notification = rig.provider.create_notification();
      return ok && stream->start_run().ok() &&
             stream->copy_async(copy.data(), rig.counter.data(), copy.bytes()).ok() &&
             notification->activate(stream->stream()).ok() && notification->wait_on(rig.user.borrow()).ok() &&
             notification->wait_on_host().ok() && stream->flush().ok() && stream->end_run(Sync::yes).ok() &&
             rig.provider.sync().ok();
    };
    REQUIRE(round());
    REQUIRE(round());
    int good = 0;
    const Allocations allocations;
    for (int i = 0; i < 20; ++i) good += round() ? 1 : 0;
    const std::size_t allocated = allocations.count();
    CHECK(allocated == 0);
    CHECK(good == 20);

    const tap::Log log;
    CHECK(round());
    CHECK(log.creations() == 0);
    CHECK(copy[0] == 23 * 4);
  }
}

}  // namespace test::ep
