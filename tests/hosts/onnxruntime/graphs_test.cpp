// Graph capture that the host drives, which it does from 1.26 on.
#include "host.hpp"
#include "support/api.hpp"

namespace test {

inline Options with_graphs(Options options = {}) {
  options["enable_graph_capture"] = "1";
  return options;
}

#if ORT_API_VERSION < 26

GPU_TEST("Graph capture is refused by a plugin built for a host without it") {
  Host host;
  CHECK_FAILS("needs a plugin built for ONNX Runtime 1.26", host.session(gpu_model(), with_graphs()));
}

#else

inline Ort::RunOptions graph_id(const char* id) {
  Ort::RunOptions options;
  options.AddConfigEntry("gpu_graph_id", id);
  return options;
}

GPU_TEST("The first run of an id records a graph, and later ones replay it") {
  Host host;
  const UserStream stream;
  const int device = device_count() - 1;
  for (const auto& [options, ordinal] :
       {std::pair{with_graphs(), device}, std::pair{with_graphs(stream.options()), 0}}) {
    Ort::Session session = host.session(gpu_model(), options, ordinal);
    Bound io{host, session, ramp(1), ordinal};
    io.run();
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

GPU_TEST("Each id has its graph, and a replay harms no tensor of an eager run") {
  Host host;
  Ort::Session session = host.session(gpu_model(), with_graphs());
  Bound first{host, session, ramp(1)};
  Bound second{host, session, ramp(2)};
  first.run(graph_id("1"));
  second.run(graph_id("2"));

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

GPU_TEST("A capture that fails says why, keeps no graph, and is tried again") {
  Host host;
  for (const char* call : {"StreamBeginCapture", "StreamEndCapture", "GraphInstantiate"}) {
    Ort::Session session = host.session(gpu_model(), with_graphs());
    Bound io{host, session, ramp(1)};
    {
      const tap::Fault fault{call};
      CHECK_FAILS(call, io.run());
    }
    CHECK(tap::live().captures == 0);
    CHECK(tap::live().execs == 0);
    io.run();
    io.clear();
    io.run();
    CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
    CHECK(tap::live().execs == 1);
  }
}

GPU_TEST("A kernel that fails while it is recorded leaves no capture and no graph") {
  Host host;
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), with_graphs(stream.options()));
  Bound io{host, session, ramp(1)};
  io.run(graph_id("-1"));
  {
    // The warm-ups reuse that run's memory, so the next allocation is the capture's.
    const tap::Log log;
    const tap::Fault fault{"Malloc"};
    CHECK_FAILS("allocating 1200 bytes", io.run());
    CHECK(log.count("StreamBeginCapture") == 1);
  }
  CHECK(tap::live().captures == 0);
  CHECK(tap::live().execs == 0);
  io.run();
  io.clear();
  io.run();
  CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
}

GPU_TEST("A graph is recorded again if the run before it was terminated") {
  Host host;
  Ort::Session session = host.session(gpu_model(), with_graphs());
  Bound io{host, session, ramp(1)};
  Ort::RunOptions terminated;
  terminated.SetTerminate();
  CHECK_FAILS("terminate", io.run(terminated));
  CHECK_FAILS("terminate", io.run(terminated));
  const tap::Log log;
  io.run();
  CHECK(log.count("StreamBeginCapture") == 2);
  io.clear();
  io.run();
  CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
}

/// Leaves the capture of id 2 open. `elsewhere` is a stream of another device.
inline void abandon_a_capture(Bound& io, Ort::SyncStream& elsewhere) {
  // The host refuses this stream after OnRunStart, and then calls no OnRunEnd.
  Ort::RunOptions refused = graph_id("2");
  Ort::RunOptions terminated = graph_id("2");
  refused.SetSyncStream(elsewhere);
  terminated.SetTerminate();
  CHECK_FAILS("terminate", io.run(terminated));
  CHECK_FAILS("terminate", io.run(terminated));
  CHECK_FAILS("No matching stream", io.run(refused));
  CHECK(tap::live().captures == 1);
}

GPU_TEST("A capture that the host abandons harms neither another session nor the next replay") {
  NEED_GPUS(2);
  Host host;
  Ort::SyncStream elsewhere = host.device(1).CreateSyncStream();
  Ort::Session session = host.session(gpu_model(), with_graphs());
  Bound io{host, session, ramp(1)};
  io.run(graph_id("1"));
  abandon_a_capture(io, elsewhere);
  CHECK_FAILS("no error", host.session(constant_model()));
  {
    Ort::SyncStream own = host.device(0).CreateSyncStream();
    const std::int64_t count = length;
    std::vector<Ort::Value> copy;
    copy.push_back(Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions{}, &count, 1));
    for (int i = 0; i < 2; ++i) CHECK(host.env.CopyTensors(io.binding.GetOutputValues(), copy, own).IsOK());
    // A raw wait would be refused beside the capture.
    CHECK_OK(
        sg::StreamValidator{sg::DeviceId{0}}.validate(static_cast<GPU(Stream_t)>(own.GetHandle()))->sync());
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
