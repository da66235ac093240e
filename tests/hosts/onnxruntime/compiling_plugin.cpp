// A provider on the C hooks. It compiles each Relu(x) and Add(x, x) of a vector, and computes it in two
// kernels with scratch memory between them. The second is always a Relu. Its option "scratch" says where that
// memory comes from: "context" (the default), "allocator", "pool" or "local".
#include <cstdint>
#include <optional>
#include <string>

#include "probed.hpp"

namespace {

using Workspace = sg::PoolBuffer<Probed>;
constexpr std::size_t workspace_bytes = 4096;

class CompilingProvider : public ort::Provider<Probed> {
 public:
  sg::Status setup(const sg::OptionMap& options) {
    Ort::InitApi(&api());
    probe->provider = this;
    if (options.count("scratch") != 0) scratch_ = options.at("scratch");
    if (scratch_ == "local") {
      const auto make = [this](Stream stream) { return pool().make_buffer(stream, workspace_bytes); };
      STREAMGUARD_TRY_ASSIGN(workspaces_, make_stream_local<Workspace>(make));
    }
    GetCapability = [](OrtEp* base, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
      reach("GetCapability");
      return static_cast<CompilingProvider*>(base)->claim(graph, support);
    };
    Compile = [](OrtEp* base, const OrtGraph** graphs, const OrtNode**, std::size_t count,
                 OrtNodeComputeInfo** made, OrtNode**) noexcept -> OrtStatus* {
      reach("Compile");
      auto& self = *static_cast<CompilingProvider*>(base);
      for (std::size_t i = 0; i < count; ++i)
        made[i] =
            Ort::ConstGraph{graphs[i]}.GetNodes().at(0).GetOperatorType() == "Add" ? &self.add_ : &self.relu_;
      return nullptr;
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, std::size_t) noexcept {
      reach("ReleaseNodeComputeInfos");
    };
    GetPreferredDataLayout = [](OrtEp* base, OrtEpDataLayout* layout) noexcept {
      *layout = OrtEpDataLayout_NCHW;
      return static_cast<CompilingProvider*>(base)->guarded([] {
        reach("guarded");
        return sg::Status{};
      });
    };

    const auto greeting = session_options().find("test.greeting");
    if (greeting == session_options().end()) return {};
    return ort::from_ort(
        api(), api().Logger_LogMessage(logger(), ORT_LOGGING_LEVEL_FATAL, greeting->second.c_str(), __FILE__,
                                       __LINE__, "setup"));
  }

 private:
  struct Node : OrtNodeComputeInfo {
    Node(const CompilingProvider& of, Operation first)
        : OrtNodeComputeInfo{}, provider(of), operation(first) {
      ort_version_supported = ORT_API_VERSION;
      CreateState = [](OrtNodeComputeInfo* base, OrtNodeComputeContext*, void** state) -> OrtStatus* {
        reach("CreateState");
        *state = base;  // The host releases no null state.
        return nullptr;
      };
      ReleaseState = [](OrtNodeComputeInfo*, void*) { reach("ReleaseState"); };
      Compute = [](OrtNodeComputeInfo* base, void*, OrtKernelContext* context) {
        reach("Compute");
        const Node& node = *static_cast<Node*>(base);
        return node.provider.compute(
            context, [&](Stream stream) { return node.provider.run(node.operation, context, stream); });
      };
    }
    const CompilingProvider& provider;
    Operation operation;
  };

  OrtStatus* claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support) const {
    for (const Ort::ConstNode& node : Ort::ConstGraph{graph}.GetNodes()) {
      if (node.GetOperatorType() != "Relu" && node.GetOperatorType() != "Add") continue;
      const OrtNode* const one = node;
      if (OrtStatus* failed = api().GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, &one, 1, nullptr))
        return failed;
    }
    return nullptr;
  }

  sg::Status run(Operation first, OrtKernelContext* raw, Stream stream) const {
    const Ort::KernelContext context{raw};
    const Ort::ConstValue x = context.GetInput(0);
    const std::size_t count = x.GetTensorTypeAndShapeInfo().GetElementCount();
    const std::size_t bytes = count * sizeof(float);
    Ort::UnownedValue y = context.GetOutput(0, {static_cast<std::int64_t>(count)});
    const auto compute_with = [&](void* memory) -> sg::Status {
      if (!memory || !y.GetTensorRawData()) return {sg::Errc::out_of_memory, "a tensor has no memory"};
      const auto* in = x.GetTensorData<float>();
      auto* scratch = static_cast<float*>(memory);
      launch({first, {in, {1}}, {in, {1}}, scratch, count, 1, {count}}, stream.get());
      if (probe->in_kernel) probe->in_kernel(scratch);
      launch({Operation::relu,
              {scratch, {1}},
              {scratch, {1}},
              y.GetTensorMutableData<float>(),
              count,
              1,
              {count}},
             stream.get());
      return {};
    };

    if (scratch_ == "local") {
      STREAMGUARD_TRY_ASSIGN(const auto* workspace, workspaces_->get(stream));
      return compute_with(workspace->data());
    }
    if (scratch_ == "pool") {
      STREAMGUARD_TRY_ASSIGN(const auto scratch, pool().make_buffer(stream, bytes));
      return compute_with(scratch.data());
    }
    Ort::Allocator allocator{context.GetAllocator(*y.GetTensorMemoryInfo())};
    void* scratch = nullptr;
    if (scratch_ == "allocator") {
      scratch = static_cast<OrtAllocator*>(allocator)->Alloc(allocator, bytes);
    } else if (OrtStatus* failed =
                   api().KernelContext_GetScratchBuffer(raw, y.GetTensorMemoryInfo(), bytes, &scratch)) {
      return ort::from_ort(api(), failed);
    }
    sg::Status status = compute_with(scratch);
    allocator.Free(scratch);
    return status;
  }

  Node relu_{*this, Operation::relu};
  Node add_{*this, Operation::add};
  std::string scratch_ = "context";
  std::optional<sg::StreamLocal<Probed, Workspace>> workspaces_;
};

}  // namespace

// The entry points, written by hand.
#pragma GCC visibility push(default)
extern "C" OrtStatus* CreateEpFactories(const char* registered_name, const OrtApiBase* host,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        std::size_t capacity, std::size_t* count) {
  find_probe(registered_name);
  ort::PluginInfo info{"Compiling", "streamguard"};
  info.vendor_id = 0x1234;
  info.null_stream = sg::NullStreamPolicy::borrow;
  info.config.max_streams = 2;
  info.config.graphs.capacity = 2;
  return ort::create_factory<CompilingProvider>(info, host, factories, capacity, count);
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  return ort::release_factory<CompilingProvider>(factory);
}
#pragma GCC visibility pop
