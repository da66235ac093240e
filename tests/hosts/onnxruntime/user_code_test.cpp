// Wherever the host enters a provider, the session's device is selected, and an exception is an error.
#include <set>
#include <stdexcept>

#include "host.hpp"
#include "support/devices.hpp"

namespace test {

/// Opens a session on the last GPU, runs it often enough for a graph, and closes it.
inline void serve(Host& host, const Model& model, const Options& options,
                  ExecutionMode mode = ORT_SEQUENTIAL) {
  const int device = device_count() - 1;
  Ort::Session session = host.session(model, options, device, mode);
  Bound io{host, session, ramp(1), device};
  for (int i = 0; i < 6; ++i) io.run();
}

GPU_TEST("All of a provider's code has the session's device selected, and the thread keeps its own") {
  NEED_GPUS(2);
  using Places = std::set<std::string>;
  const auto places_on_the_last_gpu = [](const char* plugin, const Model& model, const Options& options) {
    Host host{plugin};
    std::mutex mutex;
    Places right;
    Places wrong;
    host.probe.reached = [&](const std::string& place) {
      const std::lock_guard lock{mutex};
      (current_device() == device_count() - 1 ? right : wrong).insert(place);
    };
    for (const ExecutionMode mode : {ORT_SEQUENTIAL, ORT_PARALLEL}) serve(host, model, options, mode);
    CAPTURE(wrong);
    CHECK(wrong.empty());
    CHECK(current_device() == 0);
    return right;
  };
  for (const Model& model : {gpu_model(), gpu_model(length)}) {
    CHECK(places_on_the_last_gpu(FUSING_PLUGIN, model, with_graphs({{"kernel", "1"}})) ==
          Places{"provider", "setup", "claims", "compile", "compiler", "program", "kernel's maker", "kernel",
                 "~kernel", "~program", "~compiler", "~provider"});
  }
  CHECK(places_on_the_last_gpu(COMPILING_PLUGIN, relu_model(), {}) ==
        Places{"GetCapability", "guarded", "Compile", "CreateState", "Compute", "ReleaseState",
               "ReleaseNodeComputeInfos"});
}

GPU_TEST("An exception from any of a provider's functions becomes an error with its text") {
  const std::map<const char*, std::vector<std::string>> places{
      {FUSING_PLUGIN,
       {"provider", "setup", "claims", "compile", "compiler", "program", "kernel's maker", "kernel"}},
      {COMPILING_PLUGIN, {"Compute"}}};
  for (const auto& [plugin, throwers] : places) {
    Host host{plugin};
    for (const std::string& thrower : throwers) {
      host.probe.reached = [&](const std::string& place) {
        if (place == thrower) throw std::domain_error{"thrown in " + place};
      };
      for (const Model& model : {gpu_model(), gpu_model(length)})
        CHECK_FAILS("thrown in " + thrower, serve(host, model, {{"kernel", "1"}}));
      CHECK(current_device() == 0);
    }
  }
}

GPU_TEST("Whatever a run throws, and in whichever run, the next one is right") {
  Host host{FUSING_PLUGIN};
  const Floats expected = host.expected(gpu_model(), {ramp(1)}).values;
  const std::map<std::string, void (*)()> throwers{
      {"some text", [] { throw std::runtime_error{"some text"}; }},
      {"memory", [] { throw std::bad_alloc{}; }},
      {"a literal", [] { throw "a literal"; }},
      {"not a std::exception", [] { throw 1; }}};
  for (const auto& thrower : throwers) {
    for (int bad_run = 0; bad_run < 4; ++bad_run) {  // Two warm up, and two are recorded.
      CAPTURE(thrower.first, bad_run);
      Ort::Session session = host.session(gpu_model(), with_graphs());
      Bound io{host, session, ramp(1)};
      for (int i = 0; i < bad_run; ++i) io.run();
      host.probe.in_program = [&](auto) { thrower.second(); };
      CHECK_FAILS(thrower.first, io.run());
      host.probe.in_program = nullptr;
      CHECK(tap::live().captures == 0);
      io.clear();
      io.run();
      CHECK(io.result() == expected);
    }
  }
}

GPU_TEST("`compute` and `guarded` turn an exception into an error") {
  Host host{COMPILING_PLUGIN};
  Ort::Session session = host.session(relu_model());
  host.probe.in_kernel = [](void*) { throw std::runtime_error{"thrown in the body"}; };
  CHECK_FAILS("thrown in the body", run(session, {ramp(1)}));

  OrtEp* const provider = host.probe.provider;
  OrtEpDataLayout layout{};
  host.probe.reached = [](const std::string& place) { throw std::runtime_error{"thrown in " + place}; };
  CHECK_FAILS("thrown in guarded", Ort::ThrowOnError(provider->GetPreferredDataLayout(provider, &layout)));
  host.probe.reached = nullptr;
}

}  // namespace test
