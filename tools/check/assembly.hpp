// Takes the text of an instruction apart.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "effects.hpp"

namespace vgpu::check {

/// As in "global_load_dword v0, v[2:3], off offset:16 glc". It refers to the text.
class Assembly {
 public:
  explicit Assembly(std::string_view text);

  /// Whether the name begins with one of these.
  template <class... Prefixes>
  [[nodiscard]] bool is(Prefixes... prefixes) const {
    return (begins_with(prefixes) || ...);
  }
  [[nodiscard]] bool has(std::string_view part) const { return name_.find(part) != std::string_view::npos; }

  [[nodiscard]] std::size_t operands() const { return count_; }
  /// Empty beyond the last.
  [[nodiscard]] std::string_view text(std::size_t index) const {
    return index < count_ ? operands_[index] : std::string_view{};
  }
  /// None unless the operand is a register.
  [[nodiscard]] Cells cells(std::size_t index) const;
  [[nodiscard]] std::optional<std::int64_t> number(std::size_t index) const;

  /// Returns what follows the modifier, as "16" does "offset:", or nothing if there is no such modifier.
  [[nodiscard]] std::optional<std::string_view> modifier(std::string_view name) const;
  [[nodiscard]] std::int64_t offset() const;

 private:
  [[nodiscard]] bool begins_with(std::string_view prefix) const {
    return name_.substr(0, prefix.size()) == prefix;
  }

  std::string_view name_;
  std::array<std::string_view, 6> operands_{};
  std::size_t count_ = 0;
  std::string_view modifiers_;
};

}  // namespace vgpu::check
