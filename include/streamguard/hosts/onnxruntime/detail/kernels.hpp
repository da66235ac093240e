#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <shared_mutex>
#include <utility>

#include "streamguard/hosts/onnxruntime/detail/data_transfer.hpp"
#include "streamguard/hosts/onnxruntime/detail/model.hpp"
#include "streamguard/hosts/onnxruntime/detail/session.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// A session's kernel registry, and the OrtKernelImpl of each kernel that is a plain function.
template <class Runtime>
class Kernels {
 public:
  using Stream = BorrowedStream<Runtime>;
  using Function = std::function<Status(OrtKernelContext*, Stream)>;
  using Make = std::function<Result<Function>(const OrtKernelInfo*)>;

  explicit Kernels(Session<Runtime>& session) noexcept : session_(session) {}

  [[nodiscard]] OrtKernelRegistry* registry() const noexcept { return registry_.get(); }

  /// Creates the registry with MemcpyFromHost and MemcpyToHost, which the host puts between the plugin's
  /// nodes and the CPU's. The host's own fallback kernels run on no stream, and can leave a GPU kernel's
  /// input in host memory.
  Status open() {
    OrtKernelRegistry* made = nullptr;
    STREAMGUARD_TRY(check(ep_api_.CreateKernelRegistry(&made)));
    registry_.reset(made);
    STREAMGUARD_TRY(add_copy(false));
    return add_copy(true);
  }

  Status add(const OrtKernelDef* definition, Make make) {
    if (!definition || !make) return {Errc::invalid_argument, "a kernel needs a definition and a function"};
    makers_.push_back({session_, std::move(make)});
    return check(ep_api_.KernelRegistry_AddKernel(registry(), definition, create, &makers_.back()));
  }

 private:
  struct Maker {
    Session<Runtime>& session;
    Make make;
  };

  struct Kernel : OrtKernelImpl {
    Kernel(Session<Runtime>& owner, Function given) noexcept
        : OrtKernelImpl{}, session(owner), function(std::move(given)) {
      ort_version_supported = ORT_API_VERSION;
      Release = [](OrtKernelImpl* base) noexcept {
        auto* self = static_cast<Kernel*>(base);
        call_regardless<Runtime>(self->session.streams.device(), [self] { delete self; });
      };
      Compute = [](OrtKernelImpl* base, OrtKernelContext* context) noexcept {
        const auto& self = *static_cast<Kernel*>(base);
        const auto body = [&self, context](Stream stream) { return self.function(context, stream); };
        return to_ort(self.session.plugin->api,
                      self.session.compute(context, typename Session<Runtime>::Body{body}));
      };
    }

    Session<Runtime>& session;
    const Function function;
  };

  static OrtStatus* ORT_API_CALL create(void* state, const OrtKernelInfo* info,
                                        OrtKernelImpl** made) noexcept {
    const Maker& maker = *static_cast<const Maker*>(state);
    std::unique_ptr<Kernel> kernel;
    const std::shared_lock<std::shared_mutex> no_recording{maker.session.plugin->recording};
    const Status status = call_on<Runtime>(maker.session.streams.device(), [&] {
      STREAMGUARD_TRY_ASSIGN(Function function, maker.make(info));
      kernel = std::make_unique<Kernel>(maker.session, std::move(function));
      return Status{};
    });
    if (status.ok()) *made = kernel.release();
    return to_ort(maker.session.plugin->api, status);
  }

  Status check(OrtStatus* status) const noexcept { return from_ort(api_, status); }

  Status add_copy(bool to_host) {
    OrtKernelDefBuilder* builder = nullptr;
    STREAMGUARD_TRY(check(ep_api_.CreateKernelDefBuilder(&builder)));
    const Held<OrtKernelDefBuilder> held_builder{builder, ep_api_.ReleaseKernelDefBuilder};
    STREAMGUARD_TRY(check(
        ep_api_.KernelDefBuilder_SetOperatorType(builder, to_host ? "MemcpyToHost" : "MemcpyFromHost")));
    STREAMGUARD_TRY(check(ep_api_.KernelDefBuilder_SetDomain(builder, "")));
    STREAMGUARD_TRY(check(ep_api_.KernelDefBuilder_SetSinceVersion(builder, 1, 1)));
    STREAMGUARD_TRY(
        check(ep_api_.KernelDefBuilder_SetExecutionProvider(builder, session_.plugin->info.name.c_str())));
    STREAMGUARD_TRY(check(to_host
                              ? ep_api_.KernelDefBuilder_SetOutputMemType(builder, 0, OrtMemTypeCPUOutput)
                              : ep_api_.KernelDefBuilder_SetInputMemType(builder, 0, OrtMemTypeCPUInput)));
    OrtKernelDef* definition = nullptr;
    STREAMGUARD_TRY(check(ep_api_.KernelDefBuilder_Build(builder, &definition)));
    const Held<OrtKernelDef> held_definition{definition, ep_api_.ReleaseKernelDef};
    return add(definition, [this, to_host](const OrtKernelInfo*) {
      return Function{[this, to_host](OrtKernelContext* context, Stream stream) {
        return copy(context, stream, to_host);
      }};
    });
  }

  Status copy(OrtKernelContext* context, Stream stream, bool to_host) const {
    const OrtValue* input = nullptr;
    STREAMGUARD_TRY(check(api_.KernelContext_GetInput(context, 0, &input)));
    ort::Shape shape;
    STREAMGUARD_TRY(read_shape(api_, input, shape));
    OrtValue* output = nullptr;
    STREAMGUARD_TRY(check(api_.KernelContext_GetOutput(context, 0, shape.data(), shape.size(), &output)));
    TensorCopy job;
    STREAMGUARD_TRY(job.describe(api_, output, input));
    return to_host ? stream.copy(job.to, job.from, job.bytes)
                   : job.upload(session_.plugin->gpu(stream.device()), stream);
  }

  Session<Runtime>& session_;
  const OrtApi& api_ = session_.plugin->api;
  const OrtEpApi& ep_api_ = session_.plugin->ep_api;
  std::list<Maker> makers_;
  Held<OrtKernelRegistry> registry_{nullptr, ep_api_.ReleaseKernelRegistry};
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
