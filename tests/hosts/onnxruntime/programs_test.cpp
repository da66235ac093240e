// A program has one scratch buffer, so its runs and replays must be kept apart and in order.
#include <atomic>
#include <future>
#include <list>

#include "host.hpp"
#include "support/threads.hpp"

namespace test {

GPU_TEST("A run on another stream follows the program's earlier work, eager or replayed") {
  Host host{FUSING_PLUGIN};
  const UserStream stream;
  Ort::SyncStream other = host.device(0).CreateSyncStream();
  const auto other_handle = static_cast<GPU(Stream_t)>(other.GetHandle());
  Ort::RunOptions elsewhere = no_wait();
  elsewhere.SetSyncStream(other);
  for (const Options& options : {Options{}, with_graphs(), with_graphs({{"fork", "1"}})}) {
    CAPTURE(options.size());
    Ort::Session session = host.session(gpu_model(), stream.options(options));
    Bound io{host, session, ramp(1)};
    for (int i = 0; i < 6; ++i) io.run();
    const Gate gate;
    gate.hold(stream.handle);
    io.run(no_wait());
    io.clear();
    const tap::Log log;
    io.run(elsewhere);
    CHECK(log.count("GraphLaunch") == (options.empty() ? 0 : 1));
    // On HIP a graph also follows its own last launch.
    CHECK(log.count(mark_follow, other_handle) == (options.empty() || is_cuda ? 1 : 2));
    CHECK(log.host_waits() == 0);
    CHECK(io.result() == untouched);
    gate.open();
    must(GPU(StreamSynchronize)(other_handle));
    CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
  }
}

GPU_TEST("Threads that share a program are never in it at once, and each gets its own answers") {
  Host host{FUSING_PLUGIN};
  const UserStream stream;
  constexpr std::size_t threads = 3;
  std::vector<Floats> expected;
  while (expected.size() < threads)
    expected.push_back(host.expected(gpu_model(), {ramp(static_cast<int>(expected.size()))}).values);
  std::atomic<int> inside{0};
  std::atomic<int> overlaps{0};
  host.probe.in_program = [&](auto) {
    overlaps += inside++;
    std::this_thread::yield();
    --inside;
  };
  for (const Options& options : {Options{}, with_graphs(), with_graphs({{"fork", "1"}}),
                                 with_graphs(stream.options({{"fork", "1"}}))}) {
    CAPTURE(options.size());
    Ort::Session session = host.session(gpu_model(), options);
    std::list<Bound> requests;
    while (requests.size() < threads)
      requests.emplace_back(host, session, ramp(static_cast<int>(requests.size())));
    std::atomic<int> wrong{0};
    const tap::Log log;
    in_threads(threads, [&](int thread) {
      Bound& io = *std::next(requests.begin(), thread);
      for (int i = 0; i < 60; ++i) {
        io.clear();
        io.run(graph_id(i % 5 == 4 ? "-1" : "0"));
        wrong += io.result() != expected[static_cast<std::size_t>(thread)];
      }
    });
    CHECK(wrong == 0);
    CHECK(overlaps == 0);
    CHECK((log.count("GraphLaunch") == 0) == options.empty());
    CHECK(host.take_log().empty());
  }
}

GPU_TEST("While a program is in the application's capture, no other run is swallowed by it") {
  Host host{FUSING_PLUGIN};
  const UserStream stream;
  Ort::SyncStream other = host.device(0).CreateSyncStream();
  Ort::RunOptions elsewhere;
  elsewhere.SetSyncStream(other);
  Ort::Session session = host.session(gpu_model(), with_graphs(stream.options({{"fork", "1"}})));
  Bound captured{host, session, ramp(1)};
  Bound eager{host, session, ramp(2)};
  captured.run();
  eager.run(elsewhere);
  captured.clear();
  eager.clear();

  RawCapture capture{stream.handle, GPU(StreamCaptureModeThreadLocal)};
  for (int i = 0; i < 2; ++i) captured.run(no_wait());
  CHECK_FAILS("in the application's capture", eager.run(elsewhere));
  const tap::Log log;
  auto waiting = std::async(std::launch::async, [&] { eager.run(elsewhere); });
  CHECK(log.wait_for("StreamIsCapturing", stream.handle));
  CHECK(log.count("LaunchKernel") == 0);
  const RawGraph graph = capture.end();
  waiting.get();
  CHECK(eager.result() == host.expected(gpu_model(), {ramp(2)}).values);
  CHECK(captured.result() == untouched);

  INFO("The application's graph keeps its program, however many other shapes come");
  const Visits visits{host};
  for (std::size_t count = 1; count <= 8; ++count) run(session, {ramp(1, count)});
  graph.run(stream.handle);
  CHECK(captured.result() == host.expected(gpu_model(), {ramp(1)}).values);
  captured.run();
  CHECK(visits.count("compiler") == 8);
}

GPU_TEST("A program that has never run is refused in the application's capture, which goes on") {
  Host host{FUSING_PLUGIN};
  const UserStream stream;
  for (const Model& model : {gpu_model(), gpu_model(length)}) {
    Ort::Session session = host.session(model, stream.options());
    Bound io{host, session, ramp(1)};
    const Visits visits{host};
    RawCapture capture{stream.handle};
    CHECK_FAILS("has to run once before the application captures it", io.run(no_wait()));
    capture.end();
    CHECK(visits.count("compiler") + visits.count("program") == 0);
    io.run();
    io.clear();
    capture_run(io, stream).run(stream.handle);
    CHECK(io.result() == host.expected(model, {ramp(1)}).values);
  }
}

GPU_TEST("A recording leaves alone what another thread queues on the user's stream") {
  Host host{FUSING_PLUGIN};
  const UserStream stream;
  const Buffer<float> other{0, length};
  Ort::Session session = host.session(gpu_model(), with_graphs(stream.options()));
  Bound io{host, session, ramp(1)};
  const auto feed = [&](auto) {
    on_new_thread([&] { must(GPU(MemsetAsync)(other.data(), 0, other.bytes(), stream.handle)); });
  };
  const tap::Log log;
  for (int i = 0; i < 200; ++i) {
    const bool feeds = i < 4;
    host.probe.in_program = feed;
    if (!feeds) host.probe.in_program = nullptr;
    other[0] = 1;
    io.clear();
    io.run();
    REQUIRE(other[0] == (feeds ? 0 : 1));
    REQUIRE(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
  }
  CHECK(log.count("GraphLaunch") > 100);
  host.take_log();
}

GPU_TEST("No program is recorded while another session makes a kernel") {
  Host host{FUSING_PLUGIN};
  Ort::Session session = host.session(gpu_model(), with_graphs());
  Bound io{host, session, ramp(1)};
  const tap::Log log;
  host.probe.reached = [&](const std::string& place) {
    if (place != "kernel's maker") return;
    on_new_thread([&] {
      for (int i = 0; i < 6; ++i) io.run();
    });
  };
  host.session(gpu_model(), {{"kernel", "1"}});
  CHECK(log.count("StreamBeginCapture") == 0);
  CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
  io.run();
  CHECK(log.count("StreamBeginCapture") == 1);
  host.probe.reached = nullptr;
}

GPU_TEST("One session compiles while another records") {
  Host host{FUSING_PLUGIN};
  Ort::Session recording = host.session(gpu_model(), with_graphs());
  Ort::Session compiling = host.session(constant_model());  // Its compiler makes a plain copy.
  Bound recorded{host, recording, ramp(1)};
  Bound compiled{host, compiling, ramp(2)};
  for (int i = 0; i < 2; ++i) recorded.run();
  std::future<void> other;
  std::atomic<bool> started{false};
  host.probe.in_program = [&](auto) {
    if (started.exchange(true)) return;
    other = std::async(std::launch::async, [&] { compiled.run(); });
    CHECK(other.wait_for(std::chrono::milliseconds{100}) == std::future_status::timeout);
  };
  for (int i = 0; i < 3; ++i) recorded.run();
  other.get();
  CHECK(recorded.result() == host.expected(gpu_model(), {ramp(1)}).values);
  CHECK(compiled.result() == host.expected(constant_model(), {ramp(2)}).values);
  CHECK(host.take_log().empty());
}

}  // namespace test
