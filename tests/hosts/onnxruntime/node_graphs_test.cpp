// The graphs of a CompilingProvider's fused nodes, which ask nothing of the application.
#include <list>

#include "host.hpp"

namespace test {

GPU_TEST("Each fused node has one graph for each shape, also around a node on the CPU") {
  Host host{FUSING_PLUGIN};
  const UserStream stream;
  for (const Options& options : {with_graphs(), with_graphs(stream.options({{"fork", "1"}}))}) {
    Ort::Session session = host.session(split_model(), options);
    std::list<Bound> requests;
    for (const std::size_t count : {0U, 5U, 300U, 1000U})
      requests.emplace_back(host, session, ramp(0, count));
    tap::Log log;
    for (int round = 0; round < 60; ++round) {
      if (round == 55) log.clear();
      for (Bound& io : requests) {
        const Floats input = ramp(round, io.x.size());
        std::copy(input.begin(), input.end(), io.x.begin());
        io.run();
        REQUIRE(io.result() == host.expected(split_model(), {input}).values);
      }
    }
    CHECK(log.count("GraphLaunch") == 5UL * 3 * 2);
    CHECK(log.count("LaunchKernel") + log.count("StreamBeginCapture") == 0);
    CHECK(tap::live().execs == 3UL * 2);
    CHECK(host.take_log().empty());
    CHECK_THAT(host.take_log(ORT_LOGGING_LEVEL_INFO), ContainsSubstring("[1000] replays as a graph"));
  }
}

GPU_TEST("A replay does not wait unless its run does, and the id -1 is eager") {
  Host host{FUSING_PLUGIN};
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), with_graphs(stream.options()));
  Bound io{host, session, ramp(1)};
  for (int i = 0; i < 4; ++i) io.run();
  io.clear();
  const Gate gate;
  gate.hold(stream.handle);
  const tap::Log log;
  for (int i = 0; i < 3; ++i) io.run(no_wait());
  CHECK(log.count("GraphLaunch", stream.handle) == 3);
  CHECK(log.host_waits() + log.creations() + log.count("Memcpy") == 0);
  CHECK(io.result() == untouched);
  gate.open();
  stream.sync();
  CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
  io.run(graph_id("-1"));
  CHECK(log.count("GraphLaunch") == 3);
  CHECK(log.count("LaunchKernel") == 4);
}

GPU_TEST("Tensors that rotate through 300 addresses need one graph") {
  Host host{FUSING_PLUGIN};
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), with_graphs(stream.options()));
  std::list<Bound> requests;
  std::vector<Floats> expected;
  expected.reserve(41);
  for (int seed = 0; seed < 41; ++seed) expected.push_back(host.expected(gpu_model(), {ramp(seed)}).values);
  for (int i = 0; i < 300; ++i) requests.emplace_back(host, session, ramp(i % 41));
  const tap::Log log;
  for (int round = 0; round < 2; ++round) {
    for (Bound& io : requests) io.run(no_wait());
    stream.sync();
    std::size_t i = 0;
    for (const Bound& io : requests) {
      REQUIRE(io.result() == expected[i++ % 41]);
      io.clear();
    }
  }
  CHECK(log.count("GraphInstantiate") == 1);
  CHECK(log.count("GraphLaunch") >= 8);  // Whether it goes on to replay depends on the clock.
}

GPU_TEST("A binding that changes after any number of runs gets its own answer, and no old one is written") {
  Host host{FUSING_PLUGIN};
  Ort::Session session = host.session(gpu_model(), with_graphs());
  std::list<Bound> requests;
  int seed = 0;
  for (const int runs : {6, 1, 2, 3, 50, 1, 1, 20}) {
    Bound& io = requests.emplace_back(host, session, ramp(++seed));
    const Floats expected = host.expected(gpu_model(), {ramp(seed)}).values;
    for (int i = 0; i < runs; ++i) {
      io.run();
      REQUIRE(io.result() == expected);
      io.clear();
    }
    for (const Bound& each : requests) CHECK(each.result() == untouched);
  }
  CHECK(tap::live().execs <= 1);
}

GPU_TEST("Tensors in ordinary memory, and state that is updated in place, are right with graphs on") {
  Host host{FUSING_PLUGIN};
  Ort::Session session = host.session(gpu_model(), with_graphs());
  const tap::Log log;
  for (int i = 0; i < 20; ++i)
    CHECK(run(session, {ramp(i)}).values == host.expected(gpu_model(), {ramp(i)}).values);
  CHECK(log.count("GraphLaunch") > 0);

  Ort::Session doubling = host.session(doubling_model(), with_graphs());
  std::list<Bound> states;
  for (int i = 0; i < 2; ++i) states.emplace_back(host, doubling, Floats(length, 1)).bind_in_place(host);
  for (int runs = 1; runs <= 20; ++runs) {
    for (Bound& io : states) {
      io.run();
      CHECK(io.x[0] == static_cast<float>(1 << runs));
    }
  }
}

GPU_TEST("A program that cannot be captured answers every request, and the log says why once") {
  Host host{FUSING_PLUGIN};
  const UserStream stream;
  host.probe.in_program = [](GPU(Stream_t) on) {
    if (GPU(StreamSynchronize)(on) != GPU(Success)) throw std::runtime_error{"it waits for its stream"};
  };
  const Floats expected = host.expected(gpu_model(), {ramp(1)}).values;
  for (const Options& options : {with_graphs(), with_graphs(stream.options())}) {
    Ort::Session session = host.session(gpu_model(), options);
    Bound io{host, session, ramp(1)};
    const tap::Log log;
    for (int i = 0; i < 100; ++i) {
      io.clear();
      io.run();
      REQUIRE(io.result() == expected);
    }
    CHECK(log.count("GraphLaunch") == 0);
    CHECK(log.count("StreamBeginCapture") <= 4);
    const std::string warnings = host.take_log();
    CHECK_THAT(warnings, ContainsSubstring("[300] runs eagerly: "));
    CHECK(std::count(warnings.begin(), warnings.end(), '\n') == 1);
  }
}

GPU_TEST("With no memory for staging, a program whose tensors move runs eagerly") {
  Host host{FUSING_PLUGIN};
  Ort::Session session = host.session(gpu_model(), with_graphs({{"arena.max_mem", "1024"}}));
  std::list<Bound> requests;
  for (int i = 0; i < 20; ++i) {
    Bound& io = requests.emplace_back(host, session, ramp(i));
    io.run();
    CHECK(io.result() == host.expected(gpu_model(), {ramp(i)}).values);
  }
  CHECK_THAT(host.take_log(), ContainsSubstring("no memory to stage"));
}

GPU_TEST("Whichever call fails on a program's way to its graph, a run fails or is right, and nothing leaks") {
  Host host{FUSING_PLUGIN};
  const Floats expected = host.expected(gpu_model(), {ramp(1)}).values;
  const bool moves = GENERATE(false, true);
  int failures = 0;
  for (int call = 1;; ++call) {
    Ort::Session session = host.session(gpu_model(), with_graphs());
    std::list<Bound> requests;
    for (int i = 0; i < (moves ? 2 : 1); ++i) requests.emplace_back(host, session, ramp(1));
    int wrong = 0;
    const auto next_run = [&] {
      requests.splice(requests.end(), requests, requests.begin());
      requests.front().clear();
      requests.front().run();
      wrong += requests.front().result() != expected;
    };
    for (int i = 0; i < (moves ? 9 : 0); ++i) next_run();  // These are eager, and timed.
    std::string name;
    {
      const tap::Fault fault{call};
      for (int i = 0; i < 5; ++i) failures += error_of(next_run) != "no error";
      name = fault.name();
    }
    if (name.empty()) break;
    CAPTURE(moves, call, name);
    static_cast<void>(GPU(GetLastError)());
    CHECK(tap::live().captures == 0);
    must(GPU(DeviceSynchronize)());
    for (int i = 0; i < 3; ++i) CHECK_FAILS("no error", next_run());
    CHECK(wrong == 0);
  }
  CHECK(failures > 20);
  host.probe.reports.clear();
}

}  // namespace test
