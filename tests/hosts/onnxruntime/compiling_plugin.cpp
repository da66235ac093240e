// A provider that compiles each Relu of a vector, and computes it in two kernels with scratch memory between
// them. Its option "scratch" says where that comes from: "stream" (the default) or "allocator".
#include <algorithm>
#include <cstdint>
#include <streamguard/hip.hpp>
#include <streamguard/hosts/onnxruntime.hpp>

// After the library's header, which includes the C API that this wraps.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include "kernels.hpp"

namespace sg = streamguard::hip;
namespace ort = streamguard::ort;

namespace {

class CompilingProvider : public ort::Provider<sg::Runtime> {
 public:
  sg::Status setup(const sg::OptionMap& options) {
    Ort::InitApi(&api());
    from_allocator_ = options.count("scratch") != 0 && options.at("scratch") == "allocator";
    GetCapability = [](OrtEp* base, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
      return static_cast<CompilingProvider*>(base)->claim(graph, support);
    };
    Compile = [](OrtEp* base, const OrtGraph**, const OrtNode**, std::size_t count, OrtNodeComputeInfo** made,
                 OrtNode**) noexcept -> OrtStatus* {
      std::fill_n(made, count, &static_cast<CompilingProvider*>(base)->relu_);
      return nullptr;
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, std::size_t) noexcept {};

    const auto greeting = session_options().find("test.greeting");
    if (greeting == session_options().end()) return {};
    return ort::from_ort(
        api(), api().Logger_LogMessage(logger(), ORT_LOGGING_LEVEL_FATAL, greeting->second.c_str(), __FILE__,
                                       __LINE__, "setup"));
  }

 private:
  struct Relu : OrtNodeComputeInfo {
    explicit Relu(const CompilingProvider& of) : OrtNodeComputeInfo{}, provider(of) {
      ort_version_supported = ORT_API_VERSION;
      CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
        *state = nullptr;
        return nullptr;
      };
      ReleaseState = [](OrtNodeComputeInfo*, void*) {};
      Compute = [](OrtNodeComputeInfo* base, void*, OrtKernelContext* context) {
        const CompilingProvider& owner = static_cast<Relu*>(base)->provider;
        return owner.compute(context, [&](sg::BorrowedStream stream) { return owner.run(context, stream); });
      };
    }
    const CompilingProvider& provider;
  };

  OrtStatus* claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support) const {
    for (const Ort::ConstNode& node : Ort::ConstGraph{graph}.GetNodes()) {
      if (node.GetOperatorType() != "Relu") continue;
      const OrtNode* const one = node;
      if (OrtStatus* failed = api().GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, &one, 1, nullptr))
        return failed;
    }
    return nullptr;
  }

  sg::Status run(OrtKernelContext* raw, sg::BorrowedStream stream) const {
    const Ort::KernelContext context{raw};
    const Ort::ConstValue x = context.GetInput(0);
    const std::size_t count = x.GetTensorTypeAndShapeInfo().GetElementCount();
    Ort::UnownedValue y = context.GetOutput(0, {static_cast<std::int64_t>(count)});
    Ort::Allocator allocator{context.GetAllocator(*y.GetTensorMemoryInfo())};
    void* scratch = nullptr;
    if (from_allocator_) {
      scratch = allocator.Alloc(count * sizeof(float));
    } else if (OrtStatus* failed = api().KernelContext_GetScratchBuffer(raw, y.GetTensorMemoryInfo(),
                                                                        count * sizeof(float), &scratch)) {
      return ort::from_ort(api(), failed);
    }
    const auto relu = [&](const float* from, float* to) {
      launch({Operation::relu, {from, {1}}, {from, {1}}, to, count, 1, {count}}, stream.get());
    };
    relu(x.GetTensorData<float>(), static_cast<float*>(scratch));
    relu(static_cast<float*>(scratch), y.GetTensorMutableData<float>());
    allocator.Free(scratch);
    return {};
  }

  Relu relu_{*this};
  bool from_allocator_ = false;
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* host,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        std::size_t capacity, std::size_t* count) {
  ort::PluginInfo info{"Compiling", "streamguard"};
  info.vendor_id = 0x1234;
  return ort::create_factory<CompilingProvider>(info, host, factories, capacity, count);
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  return ort::release_factory<CompilingProvider>(factory);
}
#pragma GCC visibility pop
