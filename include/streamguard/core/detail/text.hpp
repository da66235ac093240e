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

/// Whether a character shows as nothing or as a plain blank, or changes the direction of the text around it.
constexpr bool is_invisible(std::uint32_t point) noexcept {
  constexpr std::uint32_t ranges[][2] = {
      {0xa0, 0xa0},     {0xad, 0xad},     {0x34f, 0x34f},   {0x61c, 0x61c},     {0x115f, 0x1160},
      {0x1680, 0x1680}, {0x17b4, 0x17b5}, {0x180b, 0x180f}, {0x2000, 0x200f},   {0x2028, 0x202f},
      {0x205f, 0x206f}, {0x2800, 0x2800}, {0x3000, 0x3000}, {0x3164, 0x3164},   {0xfe00, 0xfe0f},
      {0xfeff, 0xfeff}, {0xffa0, 0xffa0}, {0xfff0, 0xfffb}, {0x1d173, 0x1d17a}, {0xe0000, 0xe0fff}};
  for (const auto& [first, last] : ranges) {
    if (point >= first && point <= last) return true;
  }
  return false;
}

/// The length of the printable UTF-8 character that `text` starts with, or 0 if it starts with none.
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
  const std::uint32_t smallest[] = {0xa0, 0x800, 0x10000};  // Below: control codes and overlong forms.
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  return point >= smallest[length - 2] && point <= 0x10ffff && !surrogate && !is_invisible(point) ? length
                                                                                                  : 0;
}

enum class Alphabet : bool { any, ascii };

/// A user's text as one line of visible UTF-8: any other byte becomes \xNN.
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

/// A user's text for a message: printable, in quotes, and cut short if it is long.
STREAMGUARD_COLD inline std::string in_quotes(std::string_view text, std::size_t max_shown = 64,
                                              Alphabet shown = Alphabet::any) {
  return '"' + printable(text.substr(0, max_shown), shown) + (text.size() > max_shown ? "\"..." : "\"");
}

/// The same for every way of typing a name: "Device ID", "'device-id'" and "deviceId" all give "deviceid".
inline std::string letters_and_digits(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    const bool low = text.substr(i, 2) == "\xef\xbc";
    if ((low || text.substr(i, 2) == "\xef\xbd") && i + 2 < text.size())  // The full-width forms of ASCII.
      c = static_cast<char>((text[i + 2] & 0x3f) + (low ? 0x20 : 0x60));
    if (c >= 'A' && c <= 'Z') result += static_cast<char>(c - 'A' + 'a');
    if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9')) result += c;
  }
  return result;
}

/// Whether `text` is `name` as somebody might type or paste it. Up to two of its letters may be from another
/// alphabet, in which they look the same.
inline bool is_near_miss(std::string_view text, std::string_view name) {
  const std::string typed = letters_and_digits(text);
  const std::string wanted = letters_and_digits(name);
  std::size_t foreign = 0;
  for (const char c : text) foreign += static_cast<unsigned char>(c) >= 0xc0 && foreign < 2 ? 1U : 0U;
  std::size_t found = 0;
  for (const char c : wanted) found += found < typed.size() && typed[found] == c ? 1U : 0U;
  return found == typed.size() && wanted.size() - found <= foreign;
}

/// Whether `text` is `name` with one letter dropped, doubled, or swapped with the next. Any other added or
/// changed letter may make a name that is meant, such as a plural.
inline bool is_slip(std::string_view text, std::string_view name) noexcept {
  std::size_t at = 0;
  while (at < text.size() && at < name.size() && text[at] == name[at]) ++at;
  const std::string_view typed = text.substr(at);
  const std::string_view wanted = name.substr(at);
  if (typed.size() < wanted.size()) return typed == wanted.substr(1);
  if (typed.size() > wanted.size()) return at > 0 && typed[0] == name[at - 1] && typed.substr(1) == wanted;
  return typed.size() >= 2 && typed[0] == wanted[1] && typed[1] == wanted[0] &&
         typed.substr(2) == wanted.substr(2);
}

constexpr char lower_case(char c) noexcept {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

/// Without the blanks at either end.
constexpr std::string_view trimmed(std::string_view text) noexcept {
  constexpr std::string_view blanks = " \t\r\n\v\f";
  text = text.substr(0, text.find_last_not_of(blanks) + 1);
  return text.empty() ? text : text.substr(text.find_first_not_of(blanks));
}

/// See Note [Unloadable plugins].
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
