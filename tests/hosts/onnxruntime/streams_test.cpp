// Which stream the work goes to, and when the host waits.
#include <future>
#include <streamguard/ep/provider_config.hpp>

#include "host.hpp"

namespace test {

/// A Buffer would not do as a copy's source: on a real GPU it is pinned, and a copy between two of those
/// blocks.
inline std::shared_ptr<void> upload(const Floats& values) {
  void* memory = nullptr;
  must(GPU(Malloc)(&memory, values.size() * sizeof(float)));
  std::shared_ptr<void> held{memory, GPU(Free)};
  must(GPU(Memcpy)(memory, values.data(), values.size() * sizeof(float), GPU(MemcpyDefault)));
  must(GPU(DeviceSynchronize)());
  return held;
}

GPU_TEST("A run follows the work queued on the user's stream, and waits for it") {
  Host host;
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), stream.options());
  Bound io{host, session, ramp(1)};
  io.run();
  const Floats later = ramp(2);
  const auto staged = upload(later);

  const Gate gate;
  gate.hold(stream.handle);
  REQUIRE(GPU(MemcpyAsync)(io.x.data(), staged.get(), io.x.bytes(), GPU(MemcpyDefault), stream.handle) ==
          GPU(Success));
  const tap::Log log;
  auto running = std::async(std::launch::async, [&] {
    io.run();
    return io.result();
  });
  CHECK(log.wait_for("StreamSynchronize", stream.handle));
  gate.open();
  CHECK(running.get() == host.expected(gpu_model(), {later}).values);
  CHECK(log.count("LaunchKernel", stream.handle) == 4);
  CHECK(log.count("StreamCreate") == 0);
}

GPU_TEST("A CPU node reads an input on the GPU only after the user's stream, or the run's, has written it") {
  Host host;
  const UserStream stream;
  const Model model = Model{}.input("x").node("a", "Abs", {"x"}).node("y", "Neg", {"a"});
  Ort::Session session = host.session(model, stream.options());
  Ort::SyncStream of_run = host.device(0).CreateSyncStream();
  const Floats later = ramp(2);
  const auto staged = upload(later);
  for (const auto writer : {stream.handle, static_cast<GPU(Stream_t)>(of_run.GetHandle())}) {
    Ort::RunOptions options;
    if (writer != stream.handle) options.SetSyncStream(of_run);
    const Buffer<float> x{0, length};
    const std::int64_t count = length;
    const auto input = Ort::Value::CreateTensor(host.memory(0), x.data(), x.size(), &count, 1);

    const Gate gate;
    gate.hold(writer);
    REQUIRE(GPU(MemcpyAsync)(x.data(), staged.get(), x.bytes(), GPU(MemcpyDefault), writer) == GPU(Success));
    const tap::Log log;
    auto running = std::async(std::launch::async, [&] {
      const char* const feed = "x";
      const char* const fetch = "y";
      const auto outputs = session.Run(options, &feed, &input, 1, &fetch, 1);
      const auto* data = outputs.at(0).GetTensorData<float>();
      return Floats(data, data + length);
    });
    CHECK(log.wait_for("StreamSynchronize", writer));
    gate.open();
    CHECK(running.get() == host.expected(model, {later}).values);
  }
}

GPU_TEST("With synchronization disabled no run waits, although tensors are freed") {
  Host host;
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(length), stream.options());
  Bound first{host, session, ramp(1)};
  Bound second{host, session, ramp(2)};
  first.run();
  first.clear();

  const Gate gate{std::chrono::seconds{5}};
  gate.hold(stream.handle);
  const tap::Log log;
  first.run(no_wait());
  second.run(no_wait());
  CHECK(log.host_waits() == 0);
  CHECK(log.count("Free") == 0);
  CHECK(first.result() == untouched);
  gate.open();
  stream.sync();
  CHECK_FALSE(gate.expired());
  CHECK(first.result() == host.expected(gpu_model(), {ramp(1)}).values);
  CHECK(second.result() == host.expected(gpu_model(), {ramp(2)}).values);
}

GPU_TEST("Teardown leaves the user's stream untouched and alive") {
  const UserStream stream;
  const Buffer<int> value{0};
  tap::Log log;
  {
    Host host;
    Ort::Session session = host.session(split_model(), stream.options());
    run(session, {ramp(1)});
    CHECK(log.count("LaunchKernel", stream.handle) == 2);
    log.clear();
  }
  CHECK_FALSE(log.touched(stream.handle));
  CHECK(launch(stream.handle, set, value.data(), 7) == GPU(Success));
  stream.sync();
  CHECK(value[0] == 7);
}

GPU_TEST("Concurrent models with a stream each do not hold each other up") {
  Host host;
  const UserStream held;
  const UserStream open;
  Ort::Session slow = host.session(gpu_model(), held.options());
  Ort::Session fast = host.session(gpu_model(), open.options());
  Bound slow_io{host, slow, ramp(1)};
  Bound fast_io{host, fast, ramp(2)};

  const Gate gate{std::chrono::seconds{5}};
  gate.hold(held.handle);
  const tap::Log log;
  auto running = std::async(std::launch::async, [&] { slow_io.run(); });
  CHECK(log.wait_for("StreamSynchronize", held.handle));
  fast_io.run();
  CHECK(fast_io.result() == host.expected(gpu_model(), {ramp(2)}).values);
  CHECK(slow_io.result() == untouched);
  gate.open();
  running.get();
  CHECK(slow_io.result() == host.expected(gpu_model(), {ramp(1)}).values);
}

GPU_TEST("Sessions without a user's stream each have their own") {
  Host host;
  Ort::Session first = host.session(gpu_model());
  Ort::Session second = host.session(gpu_model());
  const tap::Log log;
  run(first, {ramp(1)});
  run(second, {ramp(1)});
  CHECK(log.count("StreamCreate") == 2);
  CHECK(log.count("LaunchKernel") == 8);
  CHECK(log.count("LaunchKernel", nullptr) == 0);
}

GPU_TEST("A model on two streams orders them on the device, and frees no tensor that either may still use") {
  Host host;
  Ort::Session session = host.two_stream_session();
  Bound io{host, session, ramp(1)};
  Bound later{host, session, ramp(2)};
  tap::Log log;
  io.run();
  const auto records = log.records();
  const auto is_launch = [](const tap::Record& record) { return record.name == "LaunchKernel"; };
  const void* const consumer = std::find_if(records.rbegin(), records.rend(), is_launch)->handles.at(0);
  {
    const void* const producer = std::find_if(records.begin(), records.end(), is_launch)->handles.at(0);
    const Gate gate;
    gate.hold(static_cast<GPU(Stream_t)>(const_cast<void*>(producer)));
    log.clear();
    io.run(no_wait());
    CHECK(log.count(mark_follow) > 0);
  }
  io.run();

  // The Relu of the second run goes ahead, while the first run's Mul has yet to read its own.
  const Gate gate{std::chrono::seconds{5}};
  gate.hold(static_cast<GPU(Stream_t)>(const_cast<void*>(consumer)));
  log.clear();
  io.run(no_wait());
  later.run(no_wait());
  for (const tap::Record& record : log.records()) {
    if (is_launch(record) && record.handles.at(0) != consumer)
      CHECK(GPU(StreamSynchronize)(static_cast<GPU(Stream_t)>(const_cast<void*>(record.handles[0]))) ==
            GPU(Success));
  }
  CHECK(log.count("Free") == 0);
  gate.open();
  later.run();
  CHECK_FALSE(gate.expired());
  CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
  CHECK(later.result() == host.expected(gpu_model(), {ramp(2)}).values);
}

GPU_TEST("Many threads run one session at once") {
  Host host;
  const UserStream stream;
  const std::vector<Floats> expected{host.expected(split_model(), {ramp(0)}).values,
                                     host.expected(split_model(), {ramp(1)}).values,
                                     host.expected(split_model(), {ramp(2)}).values};
  for (const Options& options : {Options{}, stream.options()}) {
    for (const ExecutionMode mode : {ORT_SEQUENTIAL, ORT_PARALLEL}) {
      Ort::Session session = host.session(split_model(), options, 0, mode);
      const auto count_wrong = [&](std::size_t seed) {
        int wrong = 0;
        for (int i = 0; i < 10; ++i)
          wrong += run(session, {ramp(static_cast<int>(seed))}).values != expected[seed];
        return wrong;
      };
      std::vector<std::future<int>> threads(expected.size());
      for (std::size_t seed = 0; seed < threads.size(); ++seed)
        threads[seed] = std::async(std::launch::async, count_wrong, seed);
      for (auto& thread : threads) CHECK(thread.get() == 0);
    }
  }
}

GPU_TEST("In parallel mode the end of a run waits for the stream that pool threads used") {
  Host host;
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), stream.options(), 0, ORT_PARALLEL);
  Bound io{host, session, ramp(1)};
  const tap::Log log;
  io.run();
  CHECK(log.count("StreamSynchronize", stream.handle) == 1);
  CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
}

GPU_TEST("A stream on the run options replaces the session's, and shares no memory with it") {
  Host host;
  const UserStream stream;
  Ort::SyncStream other = host.device(0).CreateSyncStream();
  Ort::Session session = host.session(gpu_model(), stream.options());
  Bound held_io{host, session, ramp(1)};
  Bound io{host, session, ramp(2)};

  const Gate gate{std::chrono::seconds{5}};
  gate.hold(stream.handle);
  held_io.run(no_wait());
  Ort::RunOptions options;
  options.SetSyncStream(other);
  const tap::Log log;
  io.run(options);
  CHECK(io.result() == host.expected(gpu_model(), {ramp(2)}).values);
  CHECK(log.count("LaunchKernel", other.GetHandle()) == 4);
  CHECK_FALSE(log.touched(stream.handle));
  CHECK(log.count("Malloc") > 0);
  CHECK(held_io.result() == untouched);
}

GPU_TEST("A copy that the host gives no stream follows the run that made the tensor") {
  Host host;
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), stream.options());
  Bound io{host, session, ramp(1)};
  io.binding.BindOutput("y", host.memory(0));
  const std::int64_t count = length;
  std::vector<Ort::Value> copy;
  copy.push_back(Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions{}, &count, 1));

  const Gate gate;
  gate.hold(stream.handle);
  io.run(no_wait());
  const tap::Log log;
  auto copying = std::async(std::launch::async, [&] {
    return host.env.CopyTensors(io.binding.GetOutputValues(), copy, nullptr).IsOK();
  });
  CHECK(log.wait_for("StreamSynchronize", stream.handle));
  gate.open();
  CHECK(copying.get());
  const auto* data = copy[0].GetTensorData<float>();
  CHECK(Floats(data, data + length) == host.expected(gpu_model(), {ramp(1)}).values);
}

GPU_TEST("A model with more subgraphs than the session has streams shares them") {
  Host host;
  const std::size_t streams = streamguard::ProviderConfig{}.max_streams;
  const Model model = branching_model(streams + 6);
  Ort::Session session = host.session(model);
  const tap::Log log;
  CHECK(run(session, {ramp(1)}).values == host.expected(model, {ramp(1)}).values);
  CHECK(log.count("StreamCreate") == streams);
}

#if ORT_API_VERSION >= 25
GPU_TEST("Synchronizing bound outputs waits for the user's stream") {
  Host host;
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), stream.options());
  Bound io{host, session, ramp(1)};
  io.run(no_wait());
  const tap::Log log;
  io.binding.SynchronizeOutputs();
  CHECK(log.count("StreamSynchronize", stream.handle) == 1);
  CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
}
#endif

}  // namespace test
