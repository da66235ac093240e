// Graph capture that the host drives, which it does from 1.26 on.
#include <set>

#include "host.hpp"
#include "support/threads.hpp"

namespace test {

#if ORT_API_VERSION < 26

GPU_TEST("A host that cannot replay a whole run runs it eagerly, and the log says so") {
  for (const char* plugin : {ELEMENTWISE_PLUGIN, COMPILING_PLUGIN}) {
    Host host{plugin};
    Ort::Session session = host.session(relu_model(), with_graphs());
    CHECK_THAT(host.take_log(), ContainsSubstring("need ONNX Runtime 1.26"));
    for (int i = 0; i < 6; ++i)
      CHECK(run(session, {ramp(i)}).values == host.expected(relu_model(), {ramp(i)}).values);
  }
}

#else

/// Makes the eager runs that come before a recording.
inline void warm_up(Bound& io, const Ort::RunOptions& options = {}) {
  for (int i = 0; i < 2; ++i) io.run(options);
  io.clear();
}

GPU_TEST("After its warm-ups two runs of an id are recorded, and later ones replay it") {
  Host host;
  const UserStream stream;
  const int device = device_count() - 1;
  for (const auto& [options, ordinal] :
       {std::pair{with_graphs(), device}, std::pair{with_graphs(stream.options()), 0}}) {
    Ort::Session session = host.session(gpu_model(), options, ordinal);
    Bound io{host, session, ramp(1), ordinal};
    warm_up(io);
    for (int i = 0; i < 2; ++i) io.run();
    CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
    const Floats later = ramp(2);
    std::copy(later.begin(), later.end(), io.x.begin());
    const tap::Log log;
    io.run();
    CHECK(io.result() == host.expected(gpu_model(), {later}).values);
    CHECK(log.count("LaunchKernel") == 0);
    CHECK(log.devices("GraphLaunch") == std::vector{ordinal});
  }
}

GPU_TEST("An application that binds a new input for each run gets each its own answer") {
  Host host;
  Ort::Session session = host.session(gpu_model(), with_graphs());
  Bound io{host, session, ramp(1)};
  const std::int64_t count = length;
  std::vector<Buffer<float> > inputs;
  for (int request = 1; request <= 8; ++request) {
    const Floats values = ramp(request);
    const auto& input = inputs.emplace_back(0, length);
    std::copy(values.begin(), values.end(), input.begin());
    io.binding.BindInput("x", Ort::Value::CreateTensor(host.memory(0), input.data(), length, &count, 1));
    io.run();
    CHECK(io.result() == host.expected(gpu_model(), {values}).values);
  }
}

GPU_TEST("Each id has its graph, and a replay harms no tensor of an eager run") {
  Host host;
  Ort::Session session = host.session(gpu_model(), with_graphs());
  Bound first{host, session, ramp(1)};
  Bound second{host, session, ramp(2)};
  for (int i = 0; i < 4; ++i) {
    first.run(graph_id("1"));
    second.run(graph_id("2"));
  }

  const std::int64_t count = length;
  const auto input = Ort::Value::CreateTensor(host.memory(0), second.x.data(), length, &count, 1);
  std::vector<Ort::Value> kept;
  for (int i = 0; i < 8; ++i) {
    Ort::IoBinding binding{session};
    binding.BindInput("x", input);
    binding.BindOutput("y", host.memory(0));
    session.Run(graph_id("-1"), binding);
    kept.push_back(std::move(binding.GetOutputValues().at(0)));
  }
  first.clear();
  second.clear();
  first.run(graph_id("1"));
  CHECK(first.result() == host.expected(gpu_model(), {ramp(1)}).values);
  CHECK(second.result() == untouched);
  const Floats expected = host.expected(gpu_model(), {ramp(2)}).values;
  for (const Ort::Value& output : kept) {
    Floats actual(length);
    CHECK(GPU(Memcpy)(actual.data(), output.GetTensorData<float>(), length * sizeof(float),
                      GPU(MemcpyDefault)) == GPU(Success));
    CHECK(actual == expected);
  }
}

GPU_TEST("A graph run with host tensors or on another stream is refused") {
  Host host;
  Ort::SyncStream other = host.device(0).CreateSyncStream();
  Ort::Session session = host.session(gpu_model(), with_graphs());
  CHECK_FAILS("bind inputs and outputs", run(session, {ramp(1)}));
  CHECK_FAILS("no error", run(session, {ramp(1)}, graph_id("-1")));
  Bound io{host, session, ramp(1)};
  Ort::RunOptions options;
  options.SetSyncStream(other);
  CHECK_FAILS("needs gpu_graph_id -1", io.run(options));
}

GPU_TEST("A run whose capture fails is right, is made once, and logs why it was eager") {
  Host host;
  const UserStream stream;
  for (const char* call : {"StreamBeginCapture", "StreamEndCapture", "GraphInstantiate", "LaunchKernel"}) {
    for (const Options& options : {with_graphs(), with_graphs(stream.options())}) {
      CAPTURE(call, options.size());
      Ort::Session session = host.session(doubling_model(), options);
      Bound io{host, session, Floats(length, 1)};
      io.bind_in_place(host);
      for (int runs = 1; runs <= 8; ++runs) {
        const tap::Fault fault{call, runs == 3 ? 1 : 0};
        io.run();
        CHECK(fault.fired() == (runs == 3));
        CHECK(io.x[0] == static_cast<float>(1 << runs));
        CHECK(tap::live().captures == 0);
      }
      CHECK_THAT(host.take_log(),
                 ContainsSubstring("runs eagerly") &&
                     ContainsSubstring(std::string{call} == "LaunchKernel" ? "launch_failed" : call));
    }
  }
}

GPU_TEST("A model that can never be captured answers every request, and logs why") {
  Host host{COMPILING_PLUGIN};
  const UserStream stream;
  Ort::Session session = host.session(doubling_model(), with_graphs(stream.options()));
  Bound io{host, session, Floats(length, 1)};
  io.bind_in_place(host);
  host.probe.in_kernel = [&](void*) {
    GPU(StreamCaptureStatus) status{};
    must(GPU(StreamIsCapturing)(stream.handle, &status));
    if (status != GPU(StreamCaptureStatusNone)) throw std::runtime_error{"this kernel cannot be captured"};
  };
  const tap::Log log;
  for (int runs = 1; runs <= 20; ++runs) {
    io.run();
    CHECK(io.x[0] == static_cast<float>(1 << runs));
  }
  CHECK(log.count("GraphLaunch") == 0);
  CHECK(log.count("StreamBeginCapture") <= 3);
  CHECK_THAT(host.take_log(),
             ContainsSubstring("runs eagerly") && ContainsSubstring("this kernel cannot be captured"));
}

GPU_TEST("A request that fails eagerly too gets its error, and the model still gets its graph") {
  Host host{COMPILING_PLUGIN};
  Ort::Session session = host.session(relu_model(), with_graphs());
  Bound io{host, session, ramp(1)};
  warm_up(io);
  host.probe.in_kernel = [](void*) { throw std::runtime_error{"a bad request"}; };
  for (int i = 0; i < 4; ++i) CHECK_FAILS("a bad request", io.run());
  CHECK(tap::live().captures == 0);
  CHECK(tap::live().execs == 0);
  host.probe.in_kernel = nullptr;
  for (int i = 0; i < 4; ++i) io.run();
  io.clear();
  CHECK(host.scratch_of([&] { io.run(); }) == nullptr);
  CHECK(io.result() == host.expected(relu_model(), {ramp(1)}).values);
  CHECK(host.take_log().empty());
}

GPU_TEST("A session whose stream a failed capture has ruined goes on with another") {
  Host host;
  Ort::Session session = host.session(gpu_model(), with_graphs());
  Bound io{host, session, ramp(1)};
  warm_up(io);
  {
    const tap::StuckCaptures stuck;
    const tap::Fault fault{"StreamEndCapture", 1, tap::error::capture_invalidated};
    io.run();
    CHECK(fault.fired());
    CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
  }
  for (const char* id : {"-1", "0", "0", "1", "1", "1", "1"}) {
    io.clear();
    io.run(graph_id(id));
    io.binding.SynchronizeOutputs();
    CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
  }
  CHECK(tap::live().execs >= 1);
}

GPU_TEST("Each Run advances state that is updated in place once, whether it warms up, records or replays") {
  constexpr int warmups = 2;
  for (const char* plugin : {ELEMENTWISE_PLUGIN, COMPILING_PLUGIN}) {
    Host host{plugin};
    Ort::Session session = host.session(doubling_model(), with_graphs());
    Bound io{host, session, Floats(length, 1)};
    io.bind_in_place(host);
    for (int runs = 1; runs <= 5; ++runs) {
      CAPTURE(plugin, runs);
      const tap::Log log;
      io.run();
      CHECK(io.x[0] == static_cast<float>(1 << runs));
      CHECK(log.count("StreamBeginCapture") == (runs == warmups + 1 || runs == warmups + 2 ? 1 : 0));
      CHECK(log.count("GraphLaunch") == (runs > warmups ? 1 : 0));
    }
  }
}

GPU_TEST("The graph of a run that was terminated is never replayed, however often that happens") {
  Host host{COMPILING_PLUGIN};
  const Model model = Model{}.input("x").node("a", "Add", {"x", "x"}).node("y", "Relu", {"a"});
  const Floats expected = host.expected(model, {ramp(1)}).values;
  for (const bool on_own_thread : {false, true}) {
    Ort::Session session = host.session(model, with_graphs());
    Bound io{host, session, ramp(1)};
    const auto terminate_thrice = [&] {
      for (int i = 0; i < 3; ++i) {
        Ort::RunOptions options;
        host.probe.in_kernel = [&](void*) { options.SetTerminate(); };
        CHECK_FAILS("terminate", io.run(options));
      }
      host.probe.in_kernel = nullptr;
    };
    on_own_thread ? on_new_thread(terminate_thrice) : terminate_thrice();
    void* last_kernel = nullptr;
    for (int i = 0; i < (on_own_thread ? 14 : 6); ++i) {
      io.clear();
      last_kernel = host.scratch_of([&] { io.run(); });
      CHECK(io.result() == expected);
    }
    CHECK(last_kernel == nullptr);  // It has come to replay a whole one.
  }
}

GPU_TEST("A graph's scratch is its own, until the graph is evicted or released") {
  Host host{COMPILING_PLUGIN};  // It keeps two graphs.
  for (const Options& source : scratch_sources) {
    CAPTURE(source.at("scratch"), source.size());
    Ort::Session session = host.session(relu_model(), with_graphs(source));
    Bound io{host, session, ramp(1)};
    void* previous = nullptr;  // Of the latest graph.
    std::set<void*> of_graphs;
    const auto record = [&](int id) {
      const Ort::RunOptions options = graph_id(std::to_string(id).c_str());
      const bool shared = source.at("scratch") == "local";  // All use the value of their stream.
      for (int i = 0; i < 2; ++i) CHECK((host.scratch_of([&] { io.run(options); }) != previous || shared));
      void* const used = host.scratch_of([&] { io.run(options); });
      CHECK((used != previous || shared));
      of_graphs.insert(previous = used);
      for (int i = 0; i < 17; ++i) io.run(options);  // Or else the cache would find that it thrashes.
    };
    for (int id = 0; id < 12; ++id) record(id);
    if (source.at("scratch") != "allocator")
      CHECK(of_graphs.size() <= 4);  // That waits for the device instead.
    io.clear();
    CHECK(host.scratch_of([&] { io.run(graph_id("10")); }) == nullptr);
    CHECK(io.result() == host.expected(relu_model(), {ramp(1)}).values);
#if ORT_API_VERSION >= 27
    session.ReleaseCapturedGraph(10);
    session.ReleaseCapturedGraph(11);
    Ort::RunOptions shrink = graph_id("-1");
    shrink.AddConfigEntry("memory.enable_memory_arena_shrinkage", "gpu:0");
    io.run(shrink);
    CHECK(tap::live().execs == 0);
    if (source.at("scratch") != "local") CHECK(host.statistic(session, "TotalAllocated") == 0);
#endif
  }
}

GPU_TEST("A run follows the stream in its options, although a replay is not told of that") {
  Host host;
  Ort::Session session = host.session(gpu_model(), with_graphs());
  Ort::Session ignoring = host.session(gpu_model(), with_graphs({{"graph_ignores_run_streams", "1"}}));
  Bound io{host, session, ramp(1)};
  Bound ignoring_io{host, ignoring, ramp(2)};
  for (int i = 0; i < 4; ++i) {
    io.run();
    ignoring_io.run();
  }
  Ort::SyncStream other = host.device(0).CreateSyncStream();
  const auto handle = static_cast<GPU(Stream_t)>(other.GetHandle());
  Ort::RunOptions options = no_wait();
  options.SetSyncStream(other);
  tap::Log log;
  io.run(options);
  CHECK(log.count("GraphLaunch") == 1);  // The stream is idle.
  CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);

  const Gate gate{std::chrono::seconds{5}};
  gate.hold(handle);
  REQUIRE(GPU(MemcpyAsync)(io.x.data(), ignoring_io.x.data(), io.x.bytes(), GPU(MemcpyDefault), handle) ==
          GPU(Success));
  io.run(options);
  log.clear();
  ignoring_io.run(no_wait());
  CHECK(log.count("GraphLaunch") == 1);
  gate.open();
  REQUIRE(GPU(StreamSynchronize)(handle) == GPU(Success));
  CHECK(io.result() == host.expected(gpu_model(), {ramp(2)}).values);
}

GPU_TEST("A copy that the host gives no stream follows the graph that made the tensor") {
  Host host;
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), with_graphs(stream.options()));
  Bound io{host, session, ramp(1)};
  warm_up(io);
  io.binding.BindOutput("y", host.memory(0));
  io.run(no_wait());
  const std::int64_t count = length;
  std::vector<Ort::Value> copy;
  copy.push_back(Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions{}, &count, 1));
  const tap::Log log;
  CHECK(host.env.CopyTensors(io.binding.GetOutputValues(), copy, nullptr).IsOK());
  CHECK(log.count("StreamSynchronize", stream.handle) == 1);
}

GPU_TEST("A model with nodes on the CPU is recorded only if the options allow that") {
  Host host;
  const Model model = relu_model().input("s").node("t", "Abs", {"s"}).output("t");
  CHECK_FAILS("cannot use the graph capture", host.session(model, with_graphs()));
  CHECK_FAILS("no error", host.session(model, with_graphs({{"graph_allows_cpu_nodes", "1"}})));
}

/// Leaves the capture of id 2 open. `elsewhere` is a stream of another device.
inline void abandon_a_capture(Bound& io, Ort::SyncStream& elsewhere) {
  warm_up(io, graph_id("2"));
  // The host refuses this stream after OnRunStart, and then calls no OnRunEnd.
  Ort::RunOptions refused = graph_id("2");
  refused.SetSyncStream(elsewhere);
  CHECK_FAILS("No matching stream", io.run(refused));
  CHECK(tap::live().captures == 1);
}

GPU_TEST("A capture that the host abandons harms neither another session nor the next replay") {
  NEED_GPUS(2);
  Host host;
  Ort::SyncStream elsewhere = host.device(1).CreateSyncStream();
  Ort::Session session = host.session(gpu_model(), with_graphs());
  Bound io{host, session, ramp(1)};
  for (int i = 0; i < 4; ++i) io.run(graph_id("1"));
  abandon_a_capture(io, elsewhere);
  CHECK_FAILS("no error", host.session(constant_model()));
  {
    Ort::SyncStream own = host.device(0).CreateSyncStream();
    const std::int64_t count = length;
    std::vector<Ort::Value> copy;
    copy.push_back(Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions{}, &count, 1));
    for (int i = 0; i < 2; ++i) CHECK(host.env.CopyTensors(io.binding.GetOutputValues(), copy, own).IsOK());
    // A raw wait would be refused beside the capture, unless this thread is in relaxed mode.
    auto mode = GPU(StreamCaptureModeRelaxed);
    REQUIRE(GPU(ThreadExchangeStreamCaptureMode)(&mode) == GPU(Success));
    CHECK(GPU(StreamSynchronize)(static_cast<GPU(Stream_t)>(own.GetHandle())) == GPU(Success));
    REQUIRE(GPU(ThreadExchangeStreamCaptureMode)(&mode) == GPU(Success));
  }
  io.clear();
  io.run(graph_id("1"));
  CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
}

GPU_TEST("An abandoned capture does not swallow the run of another session on the same stream") {
  NEED_GPUS(2);
  Host host;
  const UserStream stream;
  Ort::SyncStream elsewhere = host.device(1).CreateSyncStream();
  Ort::Session recording = host.session(gpu_model(), with_graphs(stream.options()));
  Ort::Session eager = host.session(gpu_model(), stream.options());
  Bound recording_io{host, recording, ramp(1)};
  Bound eager_io{host, eager, ramp(2)};
  abandon_a_capture(recording_io, elsewhere);
  eager_io.run(no_wait());
  REQUIRE(tap::live().captures == 0);
  stream.sync();
  CHECK(eager_io.result() == host.expected(gpu_model(), {ramp(2)}).values);
  recording_io.run(graph_id("2"));
  CHECK(recording_io.result() == host.expected(gpu_model(), {ramp(1)}).values);
}

#endif

}  // namespace test
