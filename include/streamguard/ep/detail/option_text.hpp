#pragma once

// Functions that read option values as people type them, whatever the locale.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "streamguard/core/detail/text.hpp"
#include "streamguard/core/status.hpp"
#include "streamguard/ep/option_map.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

constexpr std::size_t max_option_bytes = 256;

/// Returns the text without surrounding blanks and in lower case. If the text is oversized, the result is
/// empty, which is never a valid value.
STREAMGUARD_COLD inline std::string normalized(std::string_view text) {
  if (text.size() > max_option_bytes) return {};
  std::string result{trimmed(text)};
  for (char& c : result) c = lower_case(c);
  return result;
}

/// Parses normalized text as decimal, or as hexadecimal after 0x. A leading zero does not mean octal.
inline std::optional<std::uint64_t> parse_unsigned(std::string_view text, std::uint64_t max) noexcept {
  const std::string_view digits = text.substr(0, 2) == "0x" ? "0123456789abcdef" : "0123456789";
  if (digits.size() == 16) text.remove_prefix(2);
  if (text.empty()) return std::nullopt;
  std::uint64_t value = 0;
  for (const char c : text) {
    const std::size_t digit = digits.find(c);
    if (digit == std::string_view::npos || value > (max - digit) / digits.size()) return std::nullopt;
    value = value * digits.size() + digit;
  }
  return value;
}

inline std::optional<int> parse_int(std::string_view text) noexcept {
  const bool negative = text.substr(0, 1) == "-";
  const auto magnitude =
      parse_unsigned(text.substr(negative ? 1 : 0), std::uint64_t{INT32_MAX} + (negative ? 1U : 0U));
  if (!magnitude) return std::nullopt;
  return static_cast<int>(static_cast<std::int64_t>(*magnitude) * (negative ? -1 : 1));
}

inline std::optional<bool> parse_bool(std::string_view text) noexcept {
  if (text == "1" || text == "true") return true;
  if (text == "0" || text == "false") return false;
  return std::nullopt;
}

/// Returns the same text for every way of typing a name: "Device ID", "'device-id'" and "deviceId" all give
/// "deviceid".
inline std::string letters_and_digits(std::string_view text) {
  std::string result;
  for (const char c : normalized(text)) {
    if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9')) result += c;
  }
  return result;
}

/// Whether `typed` is at most one edit away from `name`. A letter that is added or changed near either end
/// does not count unless the letter is doubled, since such an edit often gives a name that the user intends:
/// a plural, or "npu" for "gpu".
inline bool is_near_miss(std::string_view typed, std::string_view name) noexcept {
  const std::size_t shorter = (std::min)(typed.size(), name.size());
  std::size_t head = 0;
  std::size_t tail = 0;
  while (head < shorter && typed[head] == name[head]) ++head;
  while (head + tail < shorter && typed[typed.size() - 1 - tail] == name[name.size() - 1 - tail]) ++tail;
  const std::size_t added = typed.size() - head - tail;
  const std::size_t dropped = name.size() - head - tail;
  if (added == 2 && dropped == 2) return typed[head] == name[head + 1] && typed[head + 1] == name[head];
  if (added != 1 || dropped > 1) return added == 0 && dropped <= 1;
  return (head >= 3 && tail >= 3) || (dropped == 0 && head > 0 && typed[head] == typed[head - 1]);
}

/// One key of a map of options.
class Option {
 public:
  STREAMGUARD_COLD Option(const OptionMap& options, std::string_view prefix, std::string_view name)
      : key_(std::string{prefix}.append(name)), prefix_bytes_(prefix.size()) {
    const auto found = options.find(key_);
    if (found != options.end()) text_ = &found->second;
  }

  explicit operator bool() const noexcept { return text_ != nullptr; }
  [[nodiscard]] const std::string& text() const noexcept { return *text_; }

  /// Returns text such as `device_id is "one"`.
  [[nodiscard]] STREAMGUARD_COLD std::string describe() const {
    return printable(key_.substr(0, 128), Alphabet::ascii) + " is " + in_quotes(*text_, 64, Alphabet::ascii);
  }

  STREAMGUARD_COLD Status refuse(const char* expected) const {
    const std::string size =
        text_->size() > max_option_bytes ? " (" + decimal(text_->size()) + " bytes)" : "";
    return {Errc::invalid_option, describe() + size + "; expected " + expected};
  }

  /// Keys are exact, as in ONNX Runtime, but a near miss would otherwise give the default without a warning.
  STREAMGUARD_COLD void warn_if_misspelt(const OptionMap& options, std::vector<std::string>& warnings) const {
    if (text_ || key_.size() > max_option_bytes) return;
    for (const auto& entry : options) {
      if (entry.first.size() > max_option_bytes || !resembles(entry.first)) continue;
      warnings.push_back("the key " + in_quotes(entry.first, 128, Alphabet::ascii) + " is ignored; write " +
                         in_quotes(key_, 128, Alphabet::ascii));
      return;
    }
  }

 private:
  /// An edit counts only after the prefix, since another provider's prefix may differ from this provider's by
  /// a letter.
  [[nodiscard]] bool resembles(std::string_view other) const {
    const std::size_t at = prefix_bytes_;
    if (other.size() < at || normalized(other.substr(0, at)) != normalized(key_.substr(0, at)))
      return letters_and_digits(other) == letters_and_digits(key_);
    return is_near_miss(letters_and_digits(other.substr(at)), letters_and_digits(key_.substr(at)));
  }

  std::string key_;
  std::size_t prefix_bytes_;
  const std::string* text_ = nullptr;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
