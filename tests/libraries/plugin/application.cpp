#include "application.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>

namespace test::libraries {
namespace {

// The host is loaded by its path, so that one program serves each release. Every Ort class needs this first.
const std::string loaded_version = [] {
  const char* const path = std::getenv("STREAMGUARD_TEST_HOST");  // NOLINT(concurrency-mt-unsafe)
  void* const host = path ? dlopen(path, RTLD_NOW) : nullptr;
  if (!host)
    throw std::runtime_error{path ? dlerror() : "set STREAMGUARD_TEST_HOST to the path of libonnxruntime.so"};
  const OrtApiBase* const base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(host, "OrtGetApiBase"))();
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  return base->GetVersionString();
}();

struct Host {
  Host() { env.RegisterExecutionProviderLibrary("migraphx", MIGRAPHX_PLUGIN); }

  static void log(void* self, OrtLoggingLevel level, const char*, const char*, const char*,
                  const char* text) {
    Host& host = *static_cast<Host*>(self);
    const std::lock_guard lock{host.mutex};
    host.lines[level] += std::string{text} + "\n";
  }

  std::mutex mutex;
  std::map<OrtLoggingLevel, std::string> lines;
  Ort::Env env{ORT_LOGGING_LEVEL_INFO, "test", log, this};
};

// It is never destroyed, and neither are the shared sessions, since HIP and MIGraphX would end before them.
Host& host() {
  static Host& one = *new Host;
  return one;
}

Ort::Session open_with(const Model& model, Ort::SessionOptions& settings) {
  settings.SetIntraOpNumThreads(1).SetLogSeverityLevel(ORT_LOGGING_LEVEL_INFO);
  const std::string bytes = model.bytes();
  return {host().env, bytes.data(), bytes.size(), settings};
}

}  // namespace

std::vector<float> numbers(std::size_t count, std::size_t seed) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<float>((i * 7 + seed * 5) % 23) / 32 - 0.3F;
  return values;
}

Model perceptron_model() {
  constexpr std::size_t hidden = 128;
  return Model{}
      .shaped_input("x", {Model::batch, width})
      .constant("w1", numbers(width * hidden, 1), {width, hidden})
      .constant("b1", numbers(hidden, 2))
      .constant("w2", numbers(hidden * width, 3), {hidden, width})
      .node("a", "MatMul", {"x", "w1"})
      .node("b", "Add", {"a", "b1"})
      .node("c", "Relu", {"b"})
      .node("d", "MatMul", {"c", "w2"})
      .node("y", "Tanh", {"d"});
}

Model product_model() {
  return Model{}
      .shaped_input("x", {Model::batch, width})
      .constant("w", numbers(width * width), {width, width})
      .node("y", "MatMul", {"x", "w"});
}

bool host_is_oldest() { return loaded_version.rfind("1.24.", 0) == 0; }

Ort::ConstEpDevice ep_device(int ordinal) {
  for (const Ort::ConstEpDevice& device : host().env.GetEpDevices()) {
    if (std::string{device.EpName()} == "MIGraphXExample" && ordinal-- == 0) return device;
  }
  throw std::out_of_range{"the plugin has no such device"};
}

std::string take_log(OrtLoggingLevel level) {
  Host& logger = host();
  const std::lock_guard lock{logger.mutex};
  return std::exchange(logger.lines[level], {});
}

Ort::Session open_session(const Model& model, const Options& options, int ordinal,
                          Ort::SessionOptions settings) {
  settings.AppendExecutionProvider_V2(host().env, {ep_device(ordinal)}, options);
  return open_with(model, settings);
}

Ort::Session open_cpu_session(const Model& model) {
  Ort::SessionOptions settings;
  return open_with(model, settings);
}

Ort::RunOptions run_options(const char* key, const char* value) {
  Ort::RunOptions options;
  options.AddConfigEntry(key, value);
  return options;
}

void Request::run(Ort::Session& session, const Ort::RunOptions& options) const {
  const Ort::ConstMemoryInfo memory = ep_device(device).GetMemoryInfo(OrtDeviceMemoryType_DEFAULT);
  const std::array<std::int64_t, 2> shape{static_cast<std::int64_t>(x.size() / width), width};
  const Ort::Value input = Ort::Value::CreateTensor(memory, x.data(), x.size(), shape.data(), shape.size());
  Ort::Value output = Ort::Value::CreateTensor(memory, y.data(), y.size(), shape.data(), shape.size());
  const std::array<const char*, 2> names{"x", "y"};
  session.Run(options, &names.front(), &input, 1, &names.back(), &output, 1);
}

Launches Request::launches(Ort::Session& session, const Ort::RunOptions& options) const {
  take_launches();
  run(session, options);
  return take_launches();
}

Served::Served(const Options& options) : session{open_session(perceptron_model(), stream.options(options))} {
  request.run(session, no_graph());
  eager = request.launches(session, no_graph());
  for (int i = 0; i < 6; ++i) request.run(session);
}

Served& served(bool graphs) {
  static std::array<Served*, 2> shared{};
  Served*& one = shared.at(graphs ? 1 : 0);
  if (!one) one = new Served{{{"enable_graph_capture", graphs ? "1" : "0"}, {"assume_whole_blocks", "1"}}};
  take_launches();
  return *one;
}

bool passes(const Launch& launch, const void* address) {
  return launch.arguments.find(reinterpret_cast<const char*>(&address), 0, sizeof address) !=
         std::string::npos;
}

}  // namespace test::libraries
