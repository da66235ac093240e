// What models compute, and where their tensors live.
#include <thread>

#include "host.hpp"

namespace test {

GPU_TEST("A model runs on the GPU and agrees with the CPU provider") {
  Host host;
  Ort::Session session = host.session(gpu_model());
  const tap::Log log;
  CHECK(run(session, {ramp(1)}).values == host.expected(gpu_model(), {ramp(1)}).values);
  CHECK(log.count("LaunchKernel") == 4);
}

GPU_TEST("Broadcasts, constants, scalars and empty tensors agree with the CPU provider") {
  Host host;
  const Model model = Model{}
                          .input("a")
                          .input("b")
                          .constant("c", {3})
                          .node("s", "Add", {"a", "b"})
                          .node("y", "Mul", {"s", "c"});
  Ort::Session session = host.session(model);
  const std::vector<std::vector<Tensor>> cases{{{ramp(1, 8), {2, 1, 4}}, {ramp(2, 3), {3, 1}}},
                                               {{ramp(3, 1), {}}, ramp(4, 5)},
                                               {{{}, {0, 4}}, ramp(5, 4)},
                                               {ramp(6, 270'000), ramp(7, 1)}};
  for (const auto& inputs : cases) {
    const Tensor actual = run(session, inputs);
    const Tensor expected = host.expected(model, inputs);
    CHECK(actual.shape == expected.shape);
    CHECK((actual.values == expected.values));
  }
}

GPU_TEST("A model split between the plugin and the CPU agrees with the CPU provider") {
  Host host;
  for (const ExecutionMode mode : {ORT_SEQUENTIAL, ORT_PARALLEL}) {
    Ort::Session session = host.session(split_model(), {}, 0, mode);
    for (int seed = 0; seed < 3; ++seed) {
      const tap::Log log;
      CHECK(run(session, {ramp(seed)}).values == host.expected(split_model(), {ramp(seed)}).values);
      CHECK(log.count("LaunchKernel") == 2);
      CHECK(log.count("MemcpyAsync") == 4);
      // The CPU's node is a null consumer, which is the host and not the null stream.
      CHECK(log.count(mark_wait) > 0);
      CHECK(log.count(mark_follow) == 0);
    }
  }
}

GPU_TEST("The plugin offers each GPU, and loading it creates nothing") {
  const tap::Log log;
  const Host host;
  REQUIRE(static_cast<int>(host.devices().size()) == std::min(device_count(), 8));
  for (int i = 0; i < static_cast<int>(host.devices().size()); ++i) {
    CHECK(host.device(i).EpMetadata().GetValue("device_id") == std::to_string(i));
    CHECK(host.memory(i).GetDeviceId() == i);

    // The host's policies rank the GPUs by these.
    std::string address(32, '\0');
    DeviceProperties properties{};
    REQUIRE(GPU(DeviceGetPCIBusId)(address.data(), static_cast<int>(address.size()), i) == GPU(Success));
    REQUIRE(GPU(GetDeviceProperties)(&properties, i) == GPU(Success));
    auto hardware = host.device(i).Device().Metadata().GetKeyValuePairs();
    CHECK(hardware["pci_bus_id"] == address.substr(0, address.find('\0')));
    CHECK(hardware["Discrete"] == (properties.integrated != 0 ? "0" : "1"));
  }
  CHECK(log.creations() == 0);
}

GPU_TEST("A run from a thread on another device works and allocates on the provider's") {
  NEED_GPUS(3);
  Host host;
  for (const ExecutionMode mode : {ORT_SEQUENTIAL, ORT_PARALLEL}) {
    Ort::Session session = host.session(split_model(), {}, 1, mode);
    const tap::Log log;
    Floats result;
    std::string error;
    int device_after = -1;
    std::thread{[&] {
      static_cast<void>(GPU(SetDevice)(2));
      error = error_of([&] { result = run(session, {ramp(1)}).values; });
      static_cast<void>(GPU(GetDevice)(&device_after));
    }}.join();
    CHECK(error == "no error");
    CHECK(result == host.expected(split_model(), {ramp(1)}).values);
    CHECK(device_after == 2);
    for (const char* call : {"Malloc", "StreamCreate", mark_place, "MemcpyAsync", "LaunchKernel"}) {
      CAPTURE(call);
      CHECK(log.count(call) > 0);
      CHECK(log.devices(call) == std::vector<int>(log.count(call), 1));
    }
  }
}

GPU_TEST("Bound inputs and outputs are used in place") {
  Host host;
  Ort::Session session = host.session(gpu_model());
  Bound io{host, session, ramp(1)};
  const tap::Log log;
  io.run();
  CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
  CHECK(log.count("MemcpyAsync") == 0);
}

GPU_TEST("A bound input is copied to the provider's device, and a bound output is allocated there") {
  NEED_VIRTUAL_GPUS();
  NEED_GPUS(2);
  Host host;
  Floats input = ramp(1);
  const std::int64_t count = length;
  Ort::Session session = host.session(gpu_model(), {}, 1);
  Ort::IoBinding binding{session};
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  binding.BindInput("x", Ort::Value::CreateTensor(cpu, input.data(), length, &count, 1));
  binding.BindOutput("y", host.memory(1));
  session.Run({}, binding);
  const auto outputs = binding.GetOutputValues();
  const auto* data = outputs.at(0).GetTensorData<float>();
  REQUIRE(vgpu::device_of(data) == 1);
  CHECK(Floats(data, data + length) == host.expected(gpu_model(), {input}).values);
}

GPU_TEST("The environment allocates and copies without a session") {
  NEED_GPUS(2);
  Host host;
  const std::int64_t count = length;
  const auto on = [&](OrtAllocator* allocator) {
    std::vector<Ort::Value> one;
    one.push_back(Ort::Value::CreateTensor<float>(allocator, &count, 1));
    return one;
  };
  Ort::AllocatorWithDefaultOptions cpu;
  auto source = on(cpu);
  auto first = on(host.env.GetSharedAllocator(host.memory(0)));
  auto second = on(host.env.GetSharedAllocator(host.memory(1)));
  auto back = on(cpu);
  const Floats values = ramp(1);
  std::copy(values.begin(), values.end(), source[0].GetTensorMutableData<float>());
  CHECK(host.env.CopyTensors(source, first, nullptr).IsOK());
  CHECK(host.env.CopyTensors(first, second, nullptr).IsOK());
  CHECK(host.env.CopyTensors(second, back, nullptr).IsOK());
  CHECK(std::equal(values.begin(), values.end(), back[0].GetTensorData<float>()));
  if (on_virtual_gpus()) CHECK(vgpu::device_of(second[0].GetTensorData<float>()) == 1);
}

GPU_TEST("Steady runs create and free nothing in the runtime") {
  Host host;
  for (const Model& model : {gpu_model(length), split_model()}) {
    Ort::Session session = host.session(model);
    for (int i = 0; i < 3; ++i) run(session, {ramp(0)});  // The host plans memory from the first run.
    const tap::Log log;
    for (int seed = 1; seed < 4; ++seed) run(session, {ramp(seed)});
    CHECK(log.count("LaunchKernel") > 0);
    CHECK(log.creations() == 0);
    CHECK(log.count("Free") == 0);
  }
}

GPU_TEST("The host's policies take the plugin for a GPU, and not for a CPU") {
  Host host;
  for (const auto policy :
       {OrtExecutionProviderDevicePolicy_PREFER_GPU, OrtExecutionProviderDevicePolicy_PREFER_CPU}) {
    Ort::SessionOptions settings;
    settings.SetEpSelectionPolicy(policy);
    Ort::Session session = host.open(gpu_model(), settings);
    const tap::Log log;
    run(session, {ramp(1)});
    CHECK(log.count("LaunchKernel") == (policy == OrtExecutionProviderDevicePolicy_PREFER_GPU ? 4 : 0));
  }
}

GPU_TEST("A plugin that was built for the oldest host runs on this one") {
  Host host{OLDEST_PLUGIN};
  Ort::Session session = host.session(split_model());
  CHECK(run(session, {ramp(1)}).values == host.expected(split_model(), {ramp(1)}).values);
}

}  // namespace test
