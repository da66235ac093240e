#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "streamguard/hosts/onnxruntime/detail/data_transfer.hpp"
#include "streamguard/hosts/onnxruntime/detail/session.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// The kernels MemcpyFromHost and MemcpyToHost, which the host puts between the plugin's nodes and the CPU's.
/// The host's own fallback kernels run on no stream, and can leave a GPU kernel's input in host memory.
template <class Runtime>
class CopyKernel : public OrtKernelImpl {
 public:
  static Status add_both(OrtKernelRegistry* registry, Session<Runtime>& session) {
    STREAMGUARD_TRY(add(registry, session, false));
    return add(registry, session, true);
  }

  CopyKernel(Session<Runtime>& session, bool to_host)
      : OrtKernelImpl{}, session_(session), to_host_(to_host) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtKernelImpl* base) noexcept { delete static_cast<CopyKernel*>(base); };
    Compute = [](OrtKernelImpl* base, OrtKernelContext* context) noexcept {
      const auto& self = *static_cast<CopyKernel*>(base);
      const auto body = [&](BorrowedStream<Runtime> stream) { return self.copy(context, stream); };
      return to_ort(self.session_.plugin->api, self.session_.compute(context, body));
    };
  }

 private:
  static Status add(OrtKernelRegistry* registry, Session<Runtime>& session, bool to_host) {
    const OrtEpApi& api = session.plugin->ep_api;
    const auto check = [&](OrtStatus* status) { return from_ort(session.plugin->api, status); };
    OrtKernelDefBuilder* builder = nullptr;
    STREAMGUARD_TRY(check(api.CreateKernelDefBuilder(&builder)));
    const Held<OrtKernelDefBuilder> held_builder{builder, api.ReleaseKernelDefBuilder};
    STREAMGUARD_TRY(
        check(api.KernelDefBuilder_SetOperatorType(builder, to_host ? "MemcpyToHost" : "MemcpyFromHost")));
    STREAMGUARD_TRY(check(api.KernelDefBuilder_SetDomain(builder, "")));
    STREAMGUARD_TRY(check(api.KernelDefBuilder_SetSinceVersion(builder, 1, 1)));
    STREAMGUARD_TRY(
        check(api.KernelDefBuilder_SetExecutionProvider(builder, session.plugin->info.name.c_str())));
    STREAMGUARD_TRY(check(to_host ? api.KernelDefBuilder_SetOutputMemType(builder, 0, OrtMemTypeCPUOutput)
                                  : api.KernelDefBuilder_SetInputMemType(builder, 0, OrtMemTypeCPUInput)));
    OrtKernelDef* definition = nullptr;
    STREAMGUARD_TRY(check(api.KernelDefBuilder_Build(builder, &definition)));
    const Held<OrtKernelDef> held_definition{definition, api.ReleaseKernelDef};
    return check(
        api.KernelRegistry_AddKernel(registry, definition, to_host ? create<true> : create<false>, &session));
  }

  template <bool ToHost>
  static OrtStatus* ORT_API_CALL create(void* state, const OrtKernelInfo* /*info*/,
                                        OrtKernelImpl** made) noexcept {
    auto& session = *static_cast<Session<Runtime>*>(state);
    return answer(session.plugin->api, [&] { return hand_over<CopyKernel>(made, session, ToHost); });
  }

  Status copy(OrtKernelContext* context, BorrowedStream<Runtime> stream) const {
    const OrtApi& api = session_.plugin->api;
    const OrtValue* input = nullptr;
    OrtTensorTypeAndShapeInfo* info = nullptr;
    STREAMGUARD_TRY(from_ort(api, api.KernelContext_GetInput(context, 0, &input)));
    STREAMGUARD_TRY(from_ort(api, api.GetTensorTypeAndShape(input, &info)));
    const Held<OrtTensorTypeAndShapeInfo> held_info{info, api.ReleaseTensorTypeAndShapeInfo};
    std::size_t rank = 0;
    STREAMGUARD_TRY(from_ort(api, api.GetDimensionsCount(info, &rank)));
    std::vector<std::int64_t> shape(rank);
    STREAMGUARD_TRY(from_ort(api, api.GetDimensions(info, shape.data(), rank)));
    OrtValue* output = nullptr;
    STREAMGUARD_TRY(from_ort(api, api.KernelContext_GetOutput(context, 0, shape.data(), rank, &output)));
    TensorCopy job;
    STREAMGUARD_TRY(job.describe(api, output, input));
    return to_host_ ? stream.copy(job.to, job.from, job.bytes)
                    : job.upload(session_.plugin->gpu(stream.device()), stream);
  }

  Session<Runtime>& session_;
  const bool to_host_;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
