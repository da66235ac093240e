// ONNX Runtime with a plugin loaded, as an application uses it.
#pragma once

#include <onnxruntime_cxx_api.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "model.hpp"
#include "probe.hpp"
#include "support/buffer.hpp"
#include "support/fixture.hpp"
#include "support/gate.hpp"
#include "support/raw_capture.hpp"
#include "support/user_stream.hpp"

namespace test {

using Catch::Matchers::ContainsSubstring;
using Floats = std::vector<float>;

inline constexpr std::size_t length = 300;

/// Whole numbers of both signs, on which every operator is exact.
inline Floats ramp(int seed, std::size_t count = length) {
  Floats values(count);
  for (std::size_t i = 0; i < count; ++i)
    values[i] = static_cast<float>((static_cast<int>(i) * 7 + seed) % 41 - 20);
  return values;
}

struct Tensor {
  Tensor(Floats flat) : values(std::move(flat)), shape{static_cast<std::int64_t>(values.size())} {}
  Tensor(Floats flat, std::vector<std::int64_t> extents)
      : values(std::move(flat)), shape(std::move(extents)) {}

  Floats values;
  std::vector<std::int64_t> shape;
};

/// Takes its inputs from host memory, and brings "y" back there.
inline Tensor run(Ort::Session& session, std::vector<Tensor> inputs, const Ort::RunOptions& options = {}) {
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  const std::vector<std::string> names = session.GetInputNames();
  std::vector<const char*> feeds;
  std::vector<Ort::Value> values;
  for (Tensor& input : inputs) {
    feeds.push_back(names.at(feeds.size()).c_str());
    values.push_back(Ort::Value::CreateTensor(cpu, input.values.data(), input.values.size(),
                                              input.shape.data(), input.shape.size()));
  }
  const char* const fetch = "y";
  const auto outputs = session.Run(options, feeds.data(), values.data(), values.size(), &fetch, 1);
  const auto info = outputs.at(0).GetTensorTypeAndShapeInfo();
  const auto* data = outputs[0].GetTensorData<float>();
  return {Floats(data, data + info.GetElementCount()), info.GetShape()};
}

inline Ort::RunOptions no_wait() {
  Ort::RunOptions options;
  options.AddConfigEntry("disable_synchronize_execution_providers", "1");
  return options;
}

inline Options with_graphs(Options options = {}) {
  options["enable_graph_capture"] = "1";
  return options;
}

inline Ort::RunOptions graph_id(const char* id) {
  Ort::RunOptions options;
  options.AddConfigEntry("gpu_graph_id", id);
  return options;
}

/// The message of what `action` throws, or "no error".
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Ort::Exception& error) {
    return error.what();
  }
  return "no error";
}

#define CHECK_FAILS(part, ...)                                          \
  do {                                                                  \
    const std::string message = ::test::error_of([&] { __VA_ARGS__; }); \
    CAPTURE(message);                                                   \
    CHECK(message.find(part) != std::string::npos);                     \
  } while (false)

/// Unloads the plugin at its end, after which the fixture must find nothing left.
class Host {
 public:
  explicit Host(const char* plugin = ELEMENTWISE_PLUGIN, Probe initial = {}) : probe{std::move(initial)} {
    env.RegisterExecutionProviderLibrary(name_.c_str(), plugin);
  }
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host() {
    const Ort::Status ignored{Ort::GetApi().UnregisterExecutionProviderLibrary(env, name_.c_str())};
    for (const std::string& report : probe.reports) FAIL_CHECK("nobody expected the report: " << report);
  }

  [[nodiscard]] std::vector<Ort::ConstEpDevice> devices() const {
    auto all = env.GetEpDevices();
    const auto foreign = [](Ort::ConstEpDevice device) {
      return std::string{device.EpVendor()} != "streamguard";
    };
    all.erase(std::remove_if(all.begin(), all.end(), foreign), all.end());
    return all;
  }

  [[nodiscard]] Ort::ConstEpDevice device(int ordinal) const {
    return devices().at(static_cast<std::size_t>(ordinal));
  }

  [[nodiscard]] Ort::ConstMemoryInfo memory(int ordinal) const {
    return device(ordinal).GetMemoryInfo(OrtDeviceMemoryType_DEFAULT);
  }

  [[nodiscard]] Ort::ConstMemoryInfo pinned() const {
    return device(0).GetMemoryInfo(OrtDeviceMemoryType_HOST_ACCESSIBLE);
  }

  /// With the option "shared", the session uses the environment's allocators.
  Ort::Session session(const Model& model, const Options& options = {}, int ordinal = 0,
                       ExecutionMode mode = ORT_SEQUENTIAL) {
    Ort::SessionOptions settings;
    if (options.count("shared") != 0) settings.AddConfigEntry("session.use_env_allocators", "1");
    settings.SetExecutionMode(mode).SetInterOpNumThreads(2).SetLogSeverityLevel(ORT_LOGGING_LEVEL_INFO);
    settings.AppendExecutionProvider_V2(env, {device(ordinal)}, options);
    return open(model, settings);
  }

  /// What the CPU provider computes.
  Tensor expected(const Model& model, std::vector<Tensor> inputs) {
    Ort::SessionOptions settings;
    Ort::Session reference = open(model, settings);
    return run(reference, std::move(inputs));
  }

  Ort::Session open(const Model& model, Ort::SessionOptions& settings) const {
    settings.SetIntraOpNumThreads(1).AddConfigEntry("session.inter_op.allow_spinning", "0");
    const std::string bytes = model.bytes();
    return {env, bytes.data(), bytes.size(), settings};
  }

  /// gpu_model() with its Relu on one stream of the provider, and the rest on another.
  Ort::Session two_stream_session() {
    const std::string path =
        std::filesystem::temp_directory_path() / ("streams" + std::to_string(getpid()) + ".json");
    std::ofstream{path}
        << R"({"type":"DeviceBasedPartitioner","streams":[["r"],["n","m","y"]],"devices":["1","1"]})";
    Ort::SessionOptions settings;
    settings.AddConfigEntry("session.node_partition_config_file", path.c_str());
    settings.AppendExecutionProvider_V2(env, {device(0)}, Options{});
    Ort::Session made = open(gpu_model(), settings);
    std::filesystem::remove(path);
    return made;
  }

  /// A statistic of the session's allocator of device memory.
  [[nodiscard]] long long statistic(const Ort::Session& of, const char* name) const {
    return std::stoll(Ort::Allocator{of, memory(0)}.GetStats().GetKeyValuePairs().at(name));
  }

  /// The scratch memory of the last kernel of the compiling plugin in `action`, or null if none ran.
  void* scratch_of(const std::function<void()>& action) {
    void* last = nullptr;
    probe.in_kernel = [&](void* scratch) { last = scratch; };
    action();
    probe.in_kernel = nullptr;
    return last;
  }

  /// Takes the library's lines of this level from the sessions' and the environment's logs.
  std::string take_log(OrtLoggingLevel level = ORT_LOGGING_LEVEL_WARNING) {
    const std::lock_guard lock{mutex_};
    return std::exchange(lines_[level], {});
  }

  Probe probe;

 private:
  static void note(void* self, OrtLoggingLevel level, const char* /*category*/, const char* /*id*/,
                   const char* place, const char* text) {
    Host& host = *static_cast<Host*>(self);
    const std::lock_guard lock{host.mutex_};
    if (std::string{place}.rfind("streamguard", 0) == 0) host.lines_[level] += std::string{text} + "\n";
  }

  const std::string name_ = std::to_string(reinterpret_cast<std::uintptr_t>(&probe));
  std::mutex mutex_;
  std::map<OrtLoggingLevel, std::string> lines_;

 public:
  Ort::Env env{ORT_LOGGING_LEVEL_WARNING, "test", note, this};
};

/// Counts how often the host enters each place of the provider.
class Visits {
 public:
  explicit Visits(Host& host) {
    host.probe.reached = [places = places_](const std::string& place) { places->insert(place); };
  }

  [[nodiscard]] int count(const std::string& place) const { return static_cast<int>(places_->count(place)); }

 private:
  std::shared_ptr<std::multiset<std::string>> places_ = std::make_shared<std::multiset<std::string>>();
};

/// A session's "x" and "y", bound to memory of a GPU that the test can look at.
struct Bound {
  Bound(const Host& host, Ort::Session& of, const Floats& input, int device = 0)
      : session(of), x{device, input.size()}, y{device, input.size()}, binding{of} {
    std::copy(input.begin(), input.end(), x.begin());
    const auto count = static_cast<std::int64_t>(input.size());
    binding.BindInput("x", Ort::Value::CreateTensor(host.memory(device), x.data(), x.size(), &count, 1));
    binding.BindOutput("y", Ort::Value::CreateTensor(host.memory(device), y.data(), y.size(), &count, 1));
  }

  /// Binds "y" to the memory of "x".
  void bind_in_place(const Host& host) {
    const auto count = static_cast<std::int64_t>(x.size());
    binding.BindOutput("y", Ort::Value::CreateTensor(host.memory(0), x.data(), x.size(), &count, 1));
  }

  void run(const Ort::RunOptions& options = {}) { session.Run(options, binding); }
  void clear() const { std::fill(y.begin(), y.end(), 0.0F); }
  [[nodiscard]] Floats result() const { return {y.begin(), y.end()}; }

  Ort::Session& session;
  Buffer<float> x;
  Buffer<float> y;
  Ort::IoBinding binding;
};

/// A run as a graph of the application's.
inline RawGraph capture_run(Bound& io, const UserStream& stream) {
  RawCapture capture{stream.handle};
  CHECK_FAILS("no error", io.run(no_wait()));
  return capture.end();
}

/// The sources of the compiling plugin's scratch memory.
inline const std::vector<Options> scratch_sources{
    {{"scratch", "context"}},   {{"scratch", "context"}, {"shared", "1"}},
    {{"scratch", "allocator"}}, {{"scratch", "allocator"}, {"shared", "1"}},
    {{"scratch", "pool"}},      {{"scratch", "local"}}};

inline const Floats untouched(length, 0.0F);

}  // namespace test
