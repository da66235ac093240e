#include "onnx_writer.hpp"

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace {

// For each operator, its first and last version that mean for floats what they mean in this operator set.
constexpr int operator_set = 17;
const std::map<std::string, std::pair<int, int>> versions{{"Add", {7, 14}},
                                                          {"Sub", {7, 14}},
                                                          {"Mul", {7, 14}},
                                                          {"Relu", {6, 14}},
                                                          {"Sigmoid", {6, 13}},
                                                          {"Tanh", {6, 13}},
                                                          {"Softmax", {13, 13}},
                                                          {"Flatten", {1, 24}},
                                                          {"Gemm", {7, 13}},
                                                          {"MatMul", {1, 13}},
                                                          {"Conv", {1, 22}},
                                                          {"MaxPool", {1, 22}},
                                                          {"GlobalAveragePool", {1, 22}}};

// Protobuf's encoding. The numbers of the fields are those of onnx.proto.
std::string varint(std::uint64_t value) {
  return value < 128 ? std::string(1, static_cast<char>(value))
                     : static_cast<char>(value | 128U) + varint(value / 128);
}
std::string field(unsigned id, std::int64_t n) {
  return varint(id * 8ULL) + varint(static_cast<std::uint64_t>(n));
}
std::string field(unsigned id, const std::string& text) {
  return varint(id * 8ULL + 2) + varint(text.size()) + text;
}

// The prefix keeps a model's names apart from those of MIGraphX's own parameters.
std::string name_of(Ort::ConstValueInfo value) { return "onnx:" + value.GetName(); }

/// Returns nothing for an attribute that is not written, or whose value MIGraphX may read in its own way.
std::optional<std::string> write_attribute(Ort::ConstOpAttr attribute) {
  const std::string name = attribute.GetName();
  const OrtOpAttrType type = attribute.GetType();
  std::string bytes = field(1, name);
  if (std::int64_t n = 0; type == ORT_OP_ATTR_INT && attribute.GetValue(n).IsOK()) {
    if (name != "ceil_mode" || n == 0) return bytes + field(20, 2) + field(3, n);
  } else if (std::vector<std::int64_t> list;
             type == ORT_OP_ATTR_INTS && attribute.GetValueArray(list).IsOK()) {
    for (const std::int64_t each : list) bytes += field(8, each);
    return bytes + field(20, 7);
  } else if (float x = 0; type == ORT_OP_ATTR_FLOAT && attribute.GetValue(x).IsOK()) {
    return bytes + field(20, 1) + varint(2 * 8 + 5) +
           std::string(reinterpret_cast<const char*>(&x), sizeof x);
  } else if (std::string text; type == ORT_OP_ATTR_STRING && attribute.GetValue(text).IsOK()) {
    if (text == "NOTSET") return bytes + field(20, 3) + field(4, text);
  }
  return std::nullopt;
}

std::string write_constant(Ort::ConstValueInfo constant) {
  Ort::ConstValue value;
  Ort::ThrowOnError(constant.GetInitializer(value));
  std::string bytes = field(2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) + field(8, name_of(constant));
  for (const std::int64_t extent : value.GetTensorTypeAndShapeInfo().GetShape()) bytes += field(1, extent);
  return bytes + field(9, std::string(value.GetTensorData<char>(), value.GetTensorSizeInBytes()));
}

/// MIGraphX has no empty tensors, and it gives a scalar result one dimension.
bool is_float_tensor(Ort::ConstValueInfo value, std::size_t least_rank) {
  if (!value) return true;  // an optional one that is left out
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (!type || type.GetONNXType() != ONNX_TYPE_TENSOR) return false;
  const std::vector<std::int64_t> shape = type.GetTensorTypeAndShapeInfo().GetShape();
  return type.GetTensorTypeAndShapeInfo().GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT &&
         shape.size() >= least_rank && std::count(shape.begin(), shape.end(), 0) == 0;
}

}  // namespace

void use_host(const OrtApi& api) {
  [[maybe_unused]] static const bool once = [&] {
    Ort::InitApi(&api);
    return true;
  }();
}

bool can_write(const OrtNode* handle) {
  const Ort::ConstNode node{handle};
  const auto known = versions.find(node.GetOperatorType());
  if (known == versions.end() || !node.GetDomain().empty()) return false;
  bool fits = node.GetSinceVersion() >= known->second.first && node.GetSinceVersion() <= known->second.second;
  for (const auto& input : node.GetInputs()) fits = fits && is_float_tensor(input, 0);
  for (const auto& output : node.GetOutputs()) fits = fits && is_float_tensor(output, 1);
  for (const auto& attribute : node.GetAttributes()) fits = fits && write_attribute(attribute);
  return fits;
}

OnnxModel write_model(const OrtGraph* handle) {
  const Ort::ConstGraph subgraph{handle};
  OnnxModel model;
  std::string graph;
  std::set<std::string> constants;
  for (const auto& node : subgraph.GetNodes()) {
    std::string bytes = field(2, name_of(node.GetOutputs().at(0))) + field(4, node.GetOperatorType());
    for (const auto& input : node.GetInputs()) {
      if (!input) continue;  // Only the last input of these operators is optional.
      bytes += field(1, name_of(input));
      if (input.IsConstantInitializer() && constants.insert(name_of(input)).second)
        graph += field(5, write_constant(input));
    }
    for (const auto& attribute : node.GetAttributes()) bytes += field(5, write_attribute(attribute).value());
    graph += field(1, bytes);
  }
  const std::string float_tensor = field(2, field(1, field(1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT)));
  for (const auto& input : subgraph.GetInputs()) {
    if (input.IsConstantInitializer()) continue;
    graph += field(11, field(1, model.inputs.emplace_back(name_of(input))) + float_tensor);
  }
  for (const auto& output : subgraph.GetOutputs())
    graph += field(12, field(1, name_of(output)) + float_tensor);
  model.bytes = field(1, 8) + field(8, field(2, operator_set)) + field(7, graph);
  return model;
}
