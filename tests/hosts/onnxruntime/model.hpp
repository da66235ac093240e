// Small ONNX models, written as protobuf bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace test {

/// Operators of set 14 on float tensors. Inputs and outputs may have any shape.
class Model {
 public:
  /// A vector of `length` elements, or of any shape if that is 0.
  Model& input(const std::string& name, std::size_t length = 0) {
    graph_ += text(11, tensor(name, length));
    return *this;
  }

  Model& constant(const std::string& name, const std::vector<float>& values) {
    const std::string raw{reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
    graph_ += text(5, number(1, values.size()) + number(2, float_type) + text(8, name) + text(9, raw));
    return *this;
  }

  Model& node(const std::string& output, const std::string& type, const std::vector<std::string>& operands) {
    std::string fields;
    for (const std::string& operand : operands) fields += text(1, operand);
    graph_ += text(1, fields + text(2, output) + text(3, output) + text(4, type));
    return *this;
  }

  /// The only output is "y".
  [[nodiscard]] std::string bytes() const {
    return number(1, 8) + text(7, graph_ + text(2, "test") + text(12, tensor("y", 0))) +
           text(8, number(2, 14));
  }

 private:
  static constexpr std::uint64_t float_type = 1;

  static std::string varint(std::uint64_t value) {
    std::string out;
    for (; value >= 0x80; value >>= 7U) out += static_cast<char>(value | 0x80U);
    return out + static_cast<char>(value);
  }
  static std::string number(unsigned field, std::uint64_t value) {
    return varint(field << 3U) + varint(value);
  }
  static std::string text(unsigned field, const std::string& value) {
    return varint(field << 3U | 2U) + varint(value.size()) + value;
  }
  static std::string tensor(const std::string& name, std::size_t length) {
    const std::string shape = length == 0 ? "" : text(2, text(1, number(1, length)));
    return text(1, name) + text(2, text(1, number(1, float_type) + shape));
  }

  std::string graph_;
};

/// y = relu(x) * -x + x, in four kernels with three tensors between them.
inline Model gpu_model(std::size_t length = 0) {
  return Model{}
      .input("x", length)
      .node("r", "Relu", {"x"})
      .node("n", "Neg", {"x"})
      .node("m", "Mul", {"r", "n"})
      .node("y", "Add", {"m", "x"});
}

/// The plugin has no Abs, so that node runs on the CPU between two on the GPU.
inline Model split_model() {
  return Model{}.input("x").node("n", "Neg", {"x"}).node("a", "Abs", {"n"}).node("y", "Mul", {"a", "n"});
}

}  // namespace test
