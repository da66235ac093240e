#pragma once

// Functions that read the host's model.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/hosts/onnxruntime/detail/hooks.hpp"
#include "streamguard/hosts/onnxruntime/program.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// The inputs or outputs of a node. An optional one that is left out is null.
using Values = std::vector<const OrtValueInfo*>;

/// Adds what a pair of the host's functions count and list.
template <class Owner, class Count, class List, class Item>
Status add_listed(const OrtApi& api, const Owner* owner, Count count, List list,
                  std::vector<const Item*>& items) {
  const std::size_t before = items.size();
  std::size_t more = 0;
  STREAMGUARD_TRY(from_ort(api, count(owner, &more)));
  items.resize(before + more);
  return more == 0 ? Status{} : from_ort(api, list(owner, items.data() + before, more));
}

/// Adds the inputs of a node, and then what its subgraphs read from outside.
inline Status add_inputs(const OrtApi& api, const OrtNode* node, Values& values) {
  STREAMGUARD_TRY(add_listed(api, node, api.Node_GetNumInputs, api.Node_GetInputs, values));
  return add_listed(api, node, api.Node_GetNumImplicitInputs, api.Node_GetImplicitInputs, values);
}

inline Status add_outputs(const OrtApi& api, const OrtNode* node, Values& values) {
  return add_listed(api, node, api.Node_GetNumOutputs, api.Node_GetOutputs, values);
}

/// Returns null unless the value is known to be a tensor that a GPU's memory can hold.
inline const OrtTensorTypeAndShapeInfo* as_tensor(const OrtApi& api, const OrtValueInfo* value) noexcept {
  const OrtTypeInfo* type = nullptr;
  const OrtTensorTypeAndShapeInfo* tensor = nullptr;
  ONNXType kind = ONNX_TYPE_UNKNOWN;
  ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
  const auto succeeds = [&](OrtStatus* status) { return from_ort(api, status).ok(); };
  const bool is_tensor = succeeds(api.GetValueInfoTypeInfo(value, &type)) && type &&
                         succeeds(api.GetOnnxTypeFromTypeInfo(type, &kind)) && kind == ONNX_TYPE_TENSOR &&
                         succeeds(api.CastTypeInfoToTensorInfo(type, &tensor)) &&
                         succeeds(api.GetTensorElementType(tensor, &element));
  return is_tensor && element != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING ? tensor : nullptr;
}

inline Status read_shape(const OrtApi& api, const OrtValue* tensor, ort::Shape& shape) {
  ONNXTensorElementDataType element{};
  const std::int64_t* extents = nullptr;
  std::size_t rank = 0;
  STREAMGUARD_TRY(
      from_ort(api, api.GetTensorElementTypeAndShapeDataReference(tensor, &element, &extents, &rank)));
  shape.assign(extents, extents + rank);
  return {};
}

/// Returns the shapes of a node's inputs, if the model fixes all of them.
inline Result<std::optional<ort::Shapes>> fixed_input_shapes(const OrtApi& api, const OrtNode* node) {
  Values inputs;
  STREAMGUARD_TRY(add_inputs(api, node, inputs));
  ort::Shapes shapes;
  for (const OrtValueInfo* input : inputs) {
    const OrtTensorTypeAndShapeInfo* tensor = as_tensor(api, input);
    if (!tensor || !api.TensorTypeAndShape_HasShape(tensor)) return std::optional<ort::Shapes>{};
    std::size_t rank = 0;
    STREAMGUARD_TRY(from_ort(api, api.GetDimensionsCount(tensor, &rank)));
    ort::Shape& shape = shapes.emplace_back(rank);
    STREAMGUARD_TRY(from_ort(api, api.GetDimensions(tensor, shape.data(), rank)));
    if (std::any_of(shape.begin(), shape.end(), [](auto extent) { return extent < 0; }))
      return std::optional<ort::Shapes>{};
  }
  return std::optional{std::move(shapes)};
}

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
