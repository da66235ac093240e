// Runs that an application captures into graphs of its own.
#include "host.hpp"

namespace test {

GPU_TEST("An application captures a run into a graph of its own") {
  Host host;
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), stream.options());
  Bound io{host, session, ramp(1)};
  io.run();
  io.clear();

  const tap::Log log;
  const RawGraph graph = capture_run(io, stream);
  CHECK(log.count("Malloc") > 0);  // The graph's tensors are not those of eager runs.
  CHECK(io.result() == untouched);
  graph.launch(stream.handle);
  stream.sync();
  CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
}

GPU_TEST("Two graphs of one session share no tensor, so they can run at once") {
  Host host;
  const UserStream stream;
  const UserStream other;
  Ort::Session session = host.session(gpu_model(), stream.options());
  Bound first{host, session, ramp(1)};
  Bound second{host, session, ramp(2)};
  const tap::Log log;
  const RawGraph first_graph = capture_run(first, stream);
  const std::size_t tensors = log.count("Malloc");
  const RawGraph second_graph = capture_run(second, stream);
  CHECK(tensors > 0);
  CHECK(log.count("Malloc") == 2 * tensors);

  first_graph.launch(stream.handle);
  second_graph.launch(other.handle);
  stream.sync();
  other.sync();
  CHECK(first.result() == host.expected(gpu_model(), {ramp(1)}).values);
  CHECK(second.result() == host.expected(gpu_model(), {ramp(2)}).values);
}

GPU_TEST("A graph keeps the tensors that it got from the environment's allocator") {
  Host host;
  const UserStream stream;
  for (const ExecutionMode mode : {ORT_SEQUENTIAL, ORT_PARALLEL}) {
    Ort::SessionOptions settings;
    settings.SetExecutionMode(mode).SetInterOpNumThreads(2).AddConfigEntry("session.use_env_allocators", "1");
    settings.AppendExecutionProvider_V2(host.env, {host.device(0)}, stream.options());
    Ort::Session session = host.open(gpu_model(), settings);
    Bound io{host, session, ramp(1)};
    tap::Log log;
    io.run();
    CHECK(log.count("Free") > 0);
    io.clear();

    log.clear();
    const RawGraph graph = capture_run(io, stream);
    REQUIRE(log.count("Free") == 0);
    graph.launch(stream.handle);
    stream.sync();
    CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
  }
}

}  // namespace test
