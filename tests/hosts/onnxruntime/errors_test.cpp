// Bad options, and failures in hooks whose errors the host would lose.
#include "host.hpp"
#include "support/threads.hpp"

namespace test {

GPU_TEST("A stream of another device is refused") {
  NEED_GPUS(2);
  Host host;
  const UserStream stream{1};
  CHECK_FAILS("is on device 1, not on device 0", host.session(gpu_model(), stream.options(), 0));
  CHECK_FAILS("no error", host.session(gpu_model(), stream.options(), 1));
}

GPU_TEST("A device_id that is not the selected device's is refused") {
  Host host;
  CHECK_FAILS("device_id is 1, but the selected OrtEpDevice is device 0",
              host.session(gpu_model(), {{"device_id", "1"}}));
}

GPU_TEST("Malformed options are refused by name, and unknown ones are left to the plugin") {
  Host host;
  CHECK_FAILS("user_compute_stream is \"ff\"", host.session(gpu_model(), {{"user_compute_stream", "ff"}}));
  CHECK_FAILS("enable_graph_capture is \"on\"", host.session(gpu_model(), {{"enable_graph_capture", "on"}}));
  CHECK_FAILS("no error", host.session(gpu_model(), {{"colour", "blue"}}));
}

GPU_TEST("A session takes only one of the plugin's devices") {
  NEED_GPUS(2);
  Host host;
  Ort::SessionOptions settings;
  settings.AppendExecutionProvider_V2(host.env, {host.device(0), host.device(1)}, Options{});
  const std::string model = gpu_model().bytes();
  CHECK_FAILS("one OrtEpDevice", Ort::Session{host.env, model.data(), model.size(), settings});
}

GPU_TEST("An error that the host only logs fails its run, and not the next") {
  Host host;
  Ort::Session session = host.session(split_model());
  const Floats expected = host.expected(split_model(), {ramp(1)}).values;
  for (const char* call : {mark_place, mark_wait}) {
    for (const bool wait : {true, false}) {
      CAPTURE(call, wait);
      Bound io{host, session, ramp(1)};
      const tap::Log log;
      {
        const tap::Fault fault{call, 100};
        CHECK_FAILS(call, io.run(wait ? Ort::RunOptions{} : no_wait()));
      }
      CHECK(log.count("LaunchKernel") == 1);  // The kernel that depends on the CPU's node is skipped.
      CHECK(run(session, {ramp(1)}).values == expected);
    }
  }
}

GPU_TEST("Such an error fails the run although no hook but OnRunEnd follows it") {
  Host host;
  Ort::Session session = host.session(Model{}.input("x").node("n", "Neg", {"x"}).node("y", "Abs", {"n"}));
  const tap::Fault fault{mark_wait};
  CHECK_FAILS(mark_wait, run(session, {ramp(1)}, no_wait()));
}

GPU_TEST("Such an error on a pool thread fails the run") {
  Host host;
  const UserStream stream;
  const Model model = Model{}.input("x").node("n", "Neg", {"x"}).node("y", "Abs", {"n"});
  Ort::Session session = host.session(model, stream.options(), 0, ORT_PARALLEL);
  Bound io{host, session, ramp(1)};
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  io.binding.BindOutput("y", cpu);
  io.run();

  // The CPU's node cannot wait for work that is being captured.
  GPU(Graph_t) graph = nullptr;
  REQUIRE(GPU(StreamBeginCapture)(stream.handle, GPU(StreamCaptureModeRelaxed)) == GPU(Success));
  CHECK_FAILS("the host cannot wait for a point inside a capture", io.run(no_wait()));
  REQUIRE(GPU(StreamEndCapture)(stream.handle, &graph) == GPU(Success));
  CHECK(GPU(GraphDestroy)(graph) == GPU(Success));
}

GPU_TEST("A failed flush of the inputs fails the run") {
  Host host;
  Ort::Session session = host.two_stream_session();
  const tap::Fault fault{"StreamSynchronize"};
  CHECK_FAILS("StreamSynchronize", run(session, {ramp(1)}, no_wait()));
}

GPU_TEST("A failed wait for a stream fails the run") {
  Host host;
  const UserStream stream;
  for (const Options& options : {Options{}, stream.options()}) {
    Ort::Session session = host.session(gpu_model(), options);
    Bound io{host, session, ramp(1)};
    const tap::Fault fault{"StreamSynchronize"};
    CHECK_FAILS("StreamSynchronize", io.run());
  }
}

GPU_TEST("A failed launch, allocation or stream creation fails its run, and not the next") {
  Host host;
  const Floats expected = host.expected(gpu_model(), {ramp(1)}).values;
  for (const auto& [call, text] : Options{{"LaunchKernel", "launch_failed"},
                                          {"Malloc", "allocating 1280 bytes"},
                                          {"StreamCreate", "StreamCreate"}}) {
    Ort::Session session = host.session(gpu_model());
    const std::string part = text;
    const Buffer<float> x{0, length};
    const Floats input = ramp(1);
    std::copy(input.begin(), input.end(), x.begin());
    const std::int64_t count = length;
    const auto value = Ort::Value::CreateTensor(host.memory(0), x.data(), length, &count, 1);
    const char* const feed = "x";
    const char* const fetch = "y";
    {
      const tap::Fault fault{call};
      CHECK_FAILS(part, session.Run({}, &feed, &value, 1, &fetch, 1));
    }
    CHECK(run(session, {input}).values == expected);
  }
}

GPU_TEST("An input that gets no memory fails its run") {
  Host host;
  Ort::Session session = host.session(gpu_model());
  const tap::Fault fault{"Malloc"};
  CHECK_FAILS("Allocation failed", run(session, {ramp(1)}));
}

GPU_TEST("A run that the host abandons does not fail the thread's other sessions") {
  Host host;
  for (const ExecutionMode mode : {ORT_SEQUENTIAL, ORT_PARALLEL}) {
    Ort::Session session = host.session(gpu_model(), {}, 0, mode);
    {
      const tap::Fault fault{"StreamCreate"};  // The host then calls no OnRunEnd.
      CHECK_FAILS("StreamCreate", run(session, {ramp(1)}));
    }
    on_new_thread([&] { run(session, {ramp(1)}); });
    {
      const tap::Fault fault{"Malloc"};
      OrtAllocator* const shared = host.env.GetSharedAllocator(host.memory(0));
      CHECK(shared->Alloc(shared, 4) == nullptr);
    }
    CHECK_FAILS("no error", host.session(constant_model()));
  }
}

GPU_TEST("When memory runs out, idle blocks are freed and the allocation is repeated") {
  Host host;
  // With so low a limit the pool takes segments on every runtime.
  Ort::Session session = host.session(relu_model(), {{"arena.max_mem", "0x3000000"}});
  run(session, {ramp(1, 10)});
  const Floats large = ramp(1, 270'000);
  // The second attempt asks for less, and the third gives back what is known to be idle. The fourth waits.
  const tap::Fault fault{"Malloc", 3, tap::error::out_of_memory};
  CHECK((run(session, {large}).values == host.expected(relu_model(), {large}).values));
  CHECK(host.statistic(session, "NumArenaShrinkages") == 1);
}

GPU_TEST("Whichever call of the runtime fails, a run fails or is right, and the next one is right") {
  Host host{COMPILING_PLUGIN};
  const Model model =
      Model{}.input("x").node("r", "Relu", {"x"}).node("s", "Sign", {"r"}).node("y", "Relu", {"s"});
  const Floats expected = host.expected(model, {ramp(1)}).values;
  Ort::Session session = host.session(model);
  int failures = 0;
  for (int call = 1;; ++call) {
    Floats result = expected;
    std::string name;
    {
      const tap::Fault fault{call};
      failures += error_of([&] { result = run(session, {ramp(1)}).values; }) != "no error";
      name = fault.name();
    }
    if (name.empty()) break;
    CAPTURE(call, name);
    CHECK((result == expected && run(session, {ramp(1)}).values == expected));
    CHECK(host.statistic(session, "InUse") == 0);
  }
  CHECK(failures > 20);
  host.probe.reports.clear();
}

GPU_TEST("A run whose kernel fails still waits for the work before it") {
  Host host;
  const UserStream stream;
  const Model model =
      Model{}.input("x").constant("c", {1, 2}).node("n", "Neg", {"x"}).node("y", "Add", {"n", "c"});
  Ort::Session session = host.session(model, stream.options());
  Bound io{host, session, ramp(1)};
  const tap::Log log;
  CHECK_FAILS("the shapes do not broadcast", io.run());
  CHECK(log.count("LaunchKernel", stream.handle) == 1);
  CHECK(log.count("StreamSynchronize", stream.handle) == 1);
}

}  // namespace test
