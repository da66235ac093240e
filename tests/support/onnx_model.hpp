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
  using Shape = std::vector<std::size_t>;

  /// A vector of `length` elements, or of any shape if that is 0.
  Model& input(const std::string& name, std::size_t length = 0) {
    return shaped_input(name, length == 0 ? Shape{} : Shape{length});
  }

  Model& shaped_input(const std::string& name, const Shape& shape) {
    graph_ += text(11, tensor(name, shape));
    return *this;
  }

  /// A vector, unless it is given a shape.
  Model& constant(const std::string& name, const std::vector<float>& values, const Shape& shape = {}) {
    const std::string raw{reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
    std::string lengths;
    for (const std::size_t length : shape.empty() ? Shape{values.size()} : shape)
      lengths += number(1, length);
    graph_ += text(5, lengths + number(2, float_type) + text(8, name) + text(9, raw));
    return *this;
  }

  Model& node(const std::string& output, const std::string& type, const std::vector<std::string>& operands,
              const std::string& attributes = {}) {
    std::string fields;
    for (const std::string& operand : operands) fields += text(1, operand);
    graph_ += text(1, fields + text(2, output) + text(3, output) + text(4, type) + attributes);
    return *this;
  }

  /// An If whose branches both negate `operand`. The condition is a scalar.
  Model& branch(const std::string& output, const std::string& condition, const std::string& operand) {
    std::string attributes;
    for (const char* name : {"then_branch", "else_branch"}) {
      const std::string result = output + name;
      const std::string graph = Model{}.node(result, "Neg", {operand}).graph(result);
      attributes += text(5, text(1, name) + text(6, graph) + number(20, graph_attribute));
    }
    return node(output, "If", {condition}, attributes);
  }

  /// Besides "y", which is always an output.
  Model& output(const std::string& name) {
    graph_ += text(12, tensor(name, {}));
    return *this;
  }

  [[nodiscard]] std::string bytes() const {
    return number(1, 8) + text(7, graph("y")) + text(8, number(2, 14));
  }

 private:
  static constexpr std::uint64_t float_type = 1;
  static constexpr std::uint64_t graph_attribute = 5;

  [[nodiscard]] std::string graph(const std::string& output) const {
    return graph_ + text(2, output + "_graph") + text(12, tensor(output, {}));
  }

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
  static std::string tensor(const std::string& name, const Shape& shape) {
    std::string lengths;
    for (const std::size_t length : shape) lengths += text(1, number(1, length));
    return text(1, name) + text(2, text(1, number(1, float_type) + (shape.empty() ? "" : text(2, lengths))));
  }

  std::string graph_;
};

}  // namespace test
