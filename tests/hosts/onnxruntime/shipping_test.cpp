// What a plugin needs to be shipped: aliases, metadata, another's allocator, warnings, and staying loaded.
#include <dlfcn.h>

#include <set>

#include "host.hpp"

namespace test {

/// An application's allocator, with the functions' types that ONNX Runtime's own providers take.
struct External {
  static inline std::set<void*> blocks;
  static inline std::set<int> devices;
  static inline int emptyings = 0;

  External() {
    devices.clear();
    emptyings = 0;
  }

  static void* allocate(std::size_t bytes) {
    int device = -1;
    void* memory = nullptr;
    must(GPU(GetDevice)(&device));
    must(GPU(Malloc)(&memory, bytes));
    devices.insert(device);
    return *blocks.insert(memory).first;
  }
  static void free(void* memory) {
    CHECK(blocks.erase(memory) == 1);
    must(GPU(Free)(memory));
  }
  static void empty_cache() { ++emptyings; }

  template <class Function>
  static std::string address(Function* function) {
    return std::to_string(reinterpret_cast<std::uintptr_t>(function));
  }
};

GPU_TEST("An alias stands for its option, and two different values of one option are refused") {
  Host host{FUSING_PLUGIN};
  for (const Options& options : {Options{{"hip_graph_enable", "1"}, {"branch", "1"}},
                                 with_graphs({{"hip_graph_enable", "True"}, {"branch", "1"}})}) {
    Ort::Session session = host.session(gpu_model(), options);
    Bound io{host, session, ramp(1)};
    const tap::Log log;
    io.run();
    CHECK(log.count("StreamWaitEvent") == 2);  // The provider's own option has arrived.
    for (int i = 0; i < 4; ++i) io.run();
    CHECK(log.count("GraphLaunch") > 0);
  }
  CHECK_FAILS("they are one option", host.session(gpu_model(), with_graphs({{"hip_graph_enable", "0"}})));
  CHECK(host.take_log().empty());
  host.session(gpu_model(), {{"hipGraphEnable", "1"}});
  CHECK_THAT(host.take_log(), ContainsSubstring("hip_graph_enable"));
}

GPU_TEST("Each device has the plugin's metadata, which cannot replace its ordinal") {
  Host host{FUSING_PLUGIN};
  const int last = device_count() - 1;
  auto metadata = host.device(last).EpMetadata().GetKeyValuePairs();
  CHECK(metadata["name"] == "GPU " + std::to_string(last));
  CHECK(metadata["device_id"] == std::to_string(last));
}

GPU_TEST("Warnings go to the log of their own session") {
  Host host{FUSING_PLUGIN};
  std::string lines;
  const auto note = [](void* into, OrtLoggingLevel level, const char*, const char*, const char*,
                       const char* text) {
    if (level == ORT_LOGGING_LEVEL_WARNING) *static_cast<std::string*>(into) += text;
  };
  Ort::SessionOptions settings;
  Ort::ThrowOnError(Ort::GetApi().SetUserLoggingFunction(settings, note, &lines));
  settings.SetLogSeverityLevel(ORT_LOGGING_LEVEL_WARNING)
      .AppendExecutionProvider_V2(
          host.env, {host.device(0)},
          Options{{"warning", "the provider's own"}, {"has_user_compute_stream", "1"}});
  host.open(relu_model(), settings);
  CHECK_THAT(lines, ContainsSubstring("the provider's own") && ContainsSubstring("uses its own streams"));
  CHECK(host.take_log().empty());

  host.env.CreateSharedAllocator(host.device(0), OrtDeviceMemoryType_DEFAULT, OrtDeviceAllocator,
                                 Ort::KeyValuePairs{Options{{"arena.extend_strategy", "1"}}});
  CHECK_THAT(host.take_log(), ContainsSubstring("arena.extend_strategy"));
}

GPU_TEST("Device memory comes from the application's allocator or the plugin's, and all of it goes back") {
  const bool by_options = GENERATE(false, true);
  const External external;
  const int device = device_count() - 1;
  {
    Host host{FUSING_PLUGIN, by_options ? Probe{} : Probe{false, External::allocate, External::free}};
    const Options options{{"gpu_external_alloc", External::address(External::allocate)},
                          {"gpu_external_free", External::address(External::free)},
                          {"gpu_external_empty_cache", External::address(External::empty_cache)}};
    Ort::Session session = host.session(split_model(), with_graphs(by_options ? options : Options{}), device);
    for (int i = 0; i < 8; ++i)
      CHECK(run(session, {ramp(i)}).values == host.expected(split_model(), {ramp(i)}).values);
    CHECK_FALSE(External::blocks.empty());
    CHECK(External::devices == std::set{device});
  }
  CHECK(External::blocks.empty());
  CHECK((External::emptyings > 0) == by_options);
}

GPU_TEST("Half an allocator is refused, and one that has no memory or throws fails the run") {
  Host host{FUSING_PLUGIN};
  const std::string free = External::address(External::free);
  CHECK_FAILS("needs both", host.session(relu_model(), {{"gpu_external_free", free}}));
  CHECK_FAILS("gpu_external_alloc is \"malloc\"",
              host.session(relu_model(), {{"gpu_external_alloc", "malloc"}, {"gpu_external_free", free}}));
  using Allocate = void* (*)(std::size_t);
  for (const Allocate allocate :
       {Allocate{[](std::size_t) -> void* { return nullptr; }},
        Allocate{[](std::size_t) -> void* { throw std::runtime_error{"it is full"}; }}}) {
    Ort::Session session = host.session(
        relu_model(), {{"gpu_external_alloc", External::address(allocate)}, {"gpu_external_free", free}});
    CHECK_FAILS("llocation failed", run(session, {ramp(1)}));
  }
  CHECK_THAT(Catch::Detail::stringify(std::exchange(host.probe.reports, {})),
             ContainsSubstring("it is full"));
}

GPU_TEST("A plugin is unloaded, unless it asks to stay") {
  // A copy stays loaded, so that the other cases still unload theirs.
  const std::string copy =
      std::filesystem::temp_directory_path() / ("staying" + std::to_string(getpid()) + ".so");
  std::filesystem::copy_file(FUSING_PLUGIN, copy, std::filesystem::copy_options::overwrite_existing);
  for (const bool stays : {false, true}) {
    { const Host host{copy.c_str(), Probe{stays}}; }
    CHECK((dlopen(copy.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) == stays);
  }
  std::filesystem::remove(copy);
}

}  // namespace test
