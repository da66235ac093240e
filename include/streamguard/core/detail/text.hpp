#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "streamguard/core/detail/macros.hpp"
#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Returns the length of the printable UTF-8 character that `text` starts with, or 0 if it starts with none.
/// A character that breaks the line or changes its direction is not printable.
inline std::size_t printable_length(std::string_view text) noexcept {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = 2U + (lead >= 0xe0 ? 1U : 0U) + (lead >= 0xf0 ? 1U : 0U);
  if (text.size() < length) return 0;
  std::uint32_t point = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0U) != 0x80U) return 0;
    point = point << 6U | (next & 0x3fU);
  }
  // Smaller code points are control codes or overlong forms.
  const std::uint32_t smallest[] = {0xa0, 0x800, 0x10000};
  const auto within = [point](std::uint32_t first, std::uint32_t last) {
    return point >= first && point <= last;
  };
  const bool steers =
      point == 0x61c || within(0x200b, 0x200f) || within(0x2028, 0x202e) || within(0x2060, 0x206f);
  return within(smallest[length - 2], 0xdffff) && !within(0xd800, 0xdfff) && !steers ? length : 0;
}

enum class Alphabet : bool { any, ascii };

/// Returns a user's text as one line of printable UTF-8: any other byte becomes \xNN.
STREAMGUARD_COLD inline std::string printable(std::string_view text, Alphabet shown = Alphabet::any) {
  std::string result;
  while (!text.empty()) {
    std::size_t length = printable_length(text);
    if (length > 1 && shown == Alphabet::ascii) length = 0;
    if (length == 0) {
      char escape[5];
      std::snprintf(escape, sizeof escape, "\\x%02x", static_cast<unsigned char>(text.front()));
      result += escape;
    }
    result += text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
}

/// Returns a user's text for a message: printable, in quotes, and cut short if it is long.
STREAMGUARD_COLD inline std::string in_quotes(std::string_view text, std::size_t max_shown = 64,
                                              Alphabet shown = Alphabet::any) {
  return '"' + printable(text.substr(0, max_shown), shown) + (text.size() > max_shown ? "\"..." : "\"");
}

constexpr char lower_case(char c) noexcept {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

/// Returns the text without the blanks at either end.
constexpr std::string_view trimmed(std::string_view text) noexcept {
  constexpr std::string_view blanks = " \t\r\n\v\f";
  text = text.substr(0, text.find_last_not_of(blanks) + 1);
  return text.empty() ? text : text.substr(text.find_first_not_of(blanks));
}

/// Replaces std::to_string. See Note [Unloadable plugins].
inline std::string decimal(std::uint64_t value) {
  char digits[24];
  std::snprintf(digits, sizeof digits, "%llu", static_cast<unsigned long long>(value));
  return digits;
}

inline std::string signed_decimal(int value) {
  const std::int64_t wide = value;
  return (wide < 0 ? "-" : "") + decimal(static_cast<std::uint64_t>(wide < 0 ? -wide : wide));
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
