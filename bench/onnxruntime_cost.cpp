// Runs of a CompilingProvider inside ONNX Runtime, with graphs on and off.
#include <onnxruntime_cxx_api.h>

#include <list>

#include "common.hpp"
#include "hosts/onnxruntime/probe.hpp"
#include "support/onnx_model.hpp"

namespace bench {
namespace {

std::string chain_model(int kernels) {
  test::Model model = test::Model{}.input("x");
  const auto name = [&](int i) { return i == 0 ? "x" : i == kernels ? "y" : "t" + std::to_string(i); };
  for (int i = 0; i < kernels; ++i) model.node(name(i + 1), "Neg", {name(i)});
  return model.bytes();
}

std::string address_of(const void* object) {
  return std::to_string(reinterpret_cast<std::uintptr_t>(object));
}

/// A warm session on a user's stream, whose requests take turns.
class Server {
 public:
  Server(Ort::Env& env, const std::string& model, int addresses, const char* graphs) {
    const auto devices = env.GetEpDevices();
    const auto gpu = *std::find_if(devices.begin(), devices.end(), [](Ort::ConstEpDevice one) {
      return one.EpName() == std::string{"Fusing"};
    });
    const std::unordered_map<std::string, std::string> options{
        {"user_compute_stream", address_of(stream_.get())}, {"enable_graph_capture", graphs}};
    Ort::SessionOptions settings;
    settings.SetIntraOpNumThreads(1).AppendExecutionProvider_V2(env, {gpu}, options);
    session_ = Ort::Session{env, model.data(), model.size(), settings};
    memory_ = Ort::Allocator{session_, gpu.GetMemoryInfo(OrtDeviceMemoryType_DEFAULT)};
    const std::int64_t length = 1024;
    for (int i = 0; i < addresses; ++i) {
      Ort::IoBinding& request = requests_.emplace_back(session_);
      request.BindInput("x", Ort::Value::CreateTensor<float>(memory_, &length, 1));
      request.BindOutput("y", Ort::Value::CreateTensor<float>(memory_, &length, 1));
    }
    not_waiting_.AddConfigEntry("disable_synchronize_execution_providers", "1");
    for (int i = 0; i < 100; ++i) serve(waiting_);
  }

  Case queued() {
    return queueing(8, stream_, [this] { serve(not_waiting_); });
  }

  Case awaited() {
    return repeat(32, [this] { serve(waiting_); });
  }

 private:
  void serve(const Ort::RunOptions& options) {
    requests_.splice(requests_.end(), requests_, requests_.begin());
    session_.Run(options, requests_.front());
  }

  const sg::OwnedStream stream_ = take(sg::OwnedStream::create(device));
  Ort::RunOptions waiting_;
  Ort::RunOptions not_waiting_;
  Ort::Session session_{nullptr};
  Ort::Allocator memory_{nullptr};
  std::list<Ort::IoBinding> requests_;
};

}  // namespace

TEST_CASE_METHOD(OnDevice, "ONNX Runtime: a fused node") {
  test::Probe probe;
  Ort::Env env;
  env.RegisterExecutionProviderLibrary(address_of(&probe).c_str(), FUSING_PLUGIN);
  for (const int addresses : {1, 300}) {
    const std::string family = std::string{"fused node, graphs on / off, "} +
                               (addresses == 1 ? "tensors that stay" : "300 addresses in turn");
    const Target target = addresses == 1 ? Target{} : at_most(1.05);
    for (const int kernels : {2, 64}) {
      Server on{env, chain_model(kernels), addresses, "1"};
      Server off{env, chain_model(kernels), addresses, "0"};
      const std::string variant = std::to_string(kernels) + " kernels";
      const auto queued = interleave({on.queued(), off.queued()});
      figure(family, queued[0], queued[1], target, variant);
      if (vgpu::active()) continue;
      const auto awaited = interleave({on.awaited(), off.awaited()});
      figure(family + ", end to end", awaited[0], awaited[1], target, variant);
    }
  }
}

}  // namespace bench
