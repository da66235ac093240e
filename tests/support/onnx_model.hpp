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

  /// In the shape of an input, an extent that each run chooses.
  static constexpr std::size_t batch = SIZE_MAX;

  /// Replaces set 14.
  Model& operator_set(std::uint64_t version) {
    operator_set_ = version;
    return *this;
  }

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

  /// The attributes of a node are a sum of these.
  static std::string integer(const std::string& name, std::int64_t value) {
    return attribute(name, 2, number(3, static_cast<std::uint64_t>(value)));
  }
  static std::string integers(const std::string& name, const Shape& values) {
    std::string fields;
    for (const std::size_t value : values) fields += number(8, value);
    return attribute(name, 7, fields);
  }
  static std::string real(const std::string& name, float value) {
    return attribute(
        name, 1, varint(2U << 3U | 5U) + std::string{reinterpret_cast<const char*>(&value), sizeof value});
  }
  static std::string word(const std::string& name, const std::string& value) {
    return attribute(name, 3, text(4, value));
  }
  [[nodiscard]] std::string as_attribute(const std::string& name, const std::string& output) const {
    return attribute(name, graph_attribute, text(6, graph(output)));
  }

  /// An If whose branches both negate `operand`. The condition is a scalar.
  Model& branch(const std::string& output, const std::string& condition, const std::string& operand) {
    std::string attributes;
    for (const char* name : {"then_branch", "else_branch"}) {
      const std::string result = output + name;
      attributes += Model{}.node(result, "Neg", {operand}).as_attribute(name, result);
    }
    return node(output, "If", {condition}, attributes);
  }

  /// Besides "y", which is always an output.
  Model& output(const std::string& name) {
    graph_ += text(12, tensor(name, {}));
    return *this;
  }

  [[nodiscard]] std::string bytes() const {
    return number(1, 8) + text(7, graph("y")) + text(8, number(2, operator_set_));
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
  static std::string attribute(const std::string& name, std::uint64_t type, const std::string& value) {
    return text(5, text(1, name) + value + number(20, type));
  }
  static std::string tensor(const std::string& name, const Shape& shape) {
    std::string lengths;
    for (const std::size_t length : shape)
      lengths += text(1, length == batch ? text(2, "batch") : number(1, length));
    return text(1, name) + text(2, text(1, number(1, float_type) + (shape.empty() ? "" : text(2, lengths))));
  }

  std::string graph_;
  std::uint64_t operator_set_ = 14;
};

}  // namespace test
