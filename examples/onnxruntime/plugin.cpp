// A plugin execution provider for ONNX Runtime that runs Relu, Neg, Add and Mul on a GPU. Everything about
// streams, devices and memory comes from ort::Provider.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <streamguard/hosts/onnxruntime.hpp>
#include <vector>

#include "kernels.hpp"

#if defined(ELEMENTWISE_CUDA)
#include <streamguard/cuda.hpp>
namespace sg = streamguard::cuda;
#else
#include <streamguard/hip.hpp>
namespace sg = streamguard::hip;
#endif
namespace ort = streamguard::ort;

// Returns the error of a call into ONNX Runtime. There must be an `api()` in scope.
#define TRY(call) STREAMGUARD_TRY(ort::from_ort(api(), (call)))

namespace {

template <class T>
using Held = std::unique_ptr<T, void (*)(T*)>;
using Shape = std::vector<std::int64_t>;

class ElementwiseProvider : public ort::Provider<sg::Runtime> {
 public:
  sg::Status setup(const sg::OptionMap& /*options*/) {
    STREAMGUARD_TRY(add_operator("Relu", Operation::relu, 1));
    STREAMGUARD_TRY(add_operator("Neg", Operation::neg, 1));
    STREAMGUARD_TRY(add_operator("Add", Operation::add, 2));
    return add_operator("Mul", Operation::mul, 2);
  }

 private:
  // The range is of the operators' own versions. None has changed since operator set 14.
  sg::Status add_operator(const char* name, Operation operation, std::size_t inputs) {
    const OrtEpApi& ep = *api().GetEpApi();
    const OrtDataType* type = nullptr;
    TRY(ep.GetTensorDataType(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &type));
    OrtKernelDefBuilder* builder = nullptr;
    TRY(ep.CreateKernelDefBuilder(&builder));
    const Held<OrtKernelDefBuilder> held_builder{builder, ep.ReleaseKernelDefBuilder};
    TRY(ep.KernelDefBuilder_SetOperatorType(builder, name));
    TRY(ep.KernelDefBuilder_SetDomain(builder, ""));
    TRY(ep.KernelDefBuilder_SetSinceVersion(builder, inputs == 1 ? 6 : 7, 14));
    TRY(ep.KernelDefBuilder_SetExecutionProvider(builder, GetName(this)));
    TRY(ep.KernelDefBuilder_AddTypeConstraint(builder, "T", &type, 1));
    OrtKernelDef* definition = nullptr;
    TRY(ep.KernelDefBuilder_Build(builder, &definition));
    const Held<OrtKernelDef> held_definition{definition, ep.ReleaseKernelDef};
    return add_kernel(definition, [this, operation, inputs](const OrtKernelInfo* /*node*/) {
      return KernelFunction{[this, operation, inputs](OrtKernelContext* context, sg::BorrowedStream stream) {
        return run(operation, inputs, context, stream);
      }};
    });
  }

  sg::Status read_input(OrtKernelContext* context, std::size_t index, const float*& data,
                        Shape& shape) const {
    const OrtValue* value = nullptr;
    TRY(api().KernelContext_GetInput(context, index, &value));
    const void* address = nullptr;
    TRY(api().GetTensorData(value, &address));
    data = static_cast<const float*>(address);
    OrtTensorTypeAndShapeInfo* info = nullptr;
    TRY(api().GetTensorTypeAndShape(value, &info));
    const Held<OrtTensorTypeAndShapeInfo> held{info, api().ReleaseTensorTypeAndShapeInfo};
    std::size_t rank = 0;
    TRY(api().GetDimensionsCount(info, &rank));
    shape.resize(rank);
    TRY(api().GetDimensions(info, shape.data(), rank));
    return {};
  }

  /// Fills in the job's extents and strides, and the output's shape.
  static sg::Status broadcast(const Shape& a, const Shape& b, Elementwise& job, Shape& out) {
    job.rank = (std::max)(a.size(), b.size());
    if (job.rank > Elementwise::max_rank)
      return {sg::Errc::unsupported, "a tensor has more than 8 dimensions"};
    out.resize(job.rank);
    job.count = 1;
    for (std::size_t axis = 0, step_a = 1, step_b = 1; axis < job.rank; ++axis) {
      const auto extent = [&](const Shape& shape) {
        return axis < shape.size() ? static_cast<std::size_t>(shape[shape.size() - 1 - axis]) : 1;
      };
      const std::size_t in_a = extent(a);
      const std::size_t in_b = extent(b);
      if (in_a != in_b && in_a != 1 && in_b != 1)
        return {sg::Errc::invalid_argument, "the shapes do not broadcast"};
      job.extents[axis] = in_a == 1 ? in_b : in_a;
      job.a.strides[axis] = in_a == 1 ? 0 : step_a;
      job.b.strides[axis] = in_b == 1 ? 0 : step_b;
      step_a *= in_a;
      step_b *= in_b;
      job.count *= job.extents[axis];
      out[job.rank - 1 - axis] = static_cast<std::int64_t>(job.extents[axis]);
    }
    return {};
  }

  sg::Status run(Operation operation, std::size_t inputs, OrtKernelContext* context,
                 sg::BorrowedStream stream) const {
    Elementwise job{};
    job.operation = operation;
    Shape a;
    Shape b;
    Shape out;
    STREAMGUARD_TRY(read_input(context, 0, job.a.data, a));
    STREAMGUARD_TRY(read_input(context, inputs - 1, job.b.data, b));
    STREAMGUARD_TRY(broadcast(a, b, job, out));

    OrtValue* output = nullptr;
    TRY(api().KernelContext_GetOutput(context, 0, out.data(), out.size(), &output));
    if (job.count == 0) return {};
    void* address = nullptr;
    TRY(api().GetTensorMutableData(output, &address));
    if (!address) return {sg::Errc::out_of_memory, "the output has no memory"};
    job.out = static_cast<float*>(address);
    launch(job, stream.get());
    return {};
  }
};

}  // namespace

STREAMGUARD_ORT_PLUGIN(ElementwiseProvider, ort::PluginInfo{"Elementwise", "streamguard", "1.0.0"})
