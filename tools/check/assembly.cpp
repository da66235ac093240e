#include "assembly.hpp"

#include <algorithm>
#include <charconv>

namespace vgpu::check {
namespace {

/// Reads the number that `text` begins with. The disassembler prints negative literals as 32 bits of hex.
std::optional<std::int64_t> leading_number(std::string_view text) {
  const bool negative = text.substr(0, 1) == "-";
  text.remove_prefix(negative ? 1 : 0);
  const bool is_hex = text.substr(0, 2) == "0x";
  text.remove_prefix(is_hex ? 2 : 0);
  std::uint32_t bits = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), bits, is_hex ? 16 : 10).ec != std::errc{}) {
    return std::nullopt;
  }
  const std::int64_t value = static_cast<std::int32_t>(bits);
  return negative ? -value : value;
}

}  // namespace

Assembly::Assembly(std::string_view text) {
  const auto take_word = [&text] {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    return word;
  };
  name_ = take_word();
  for (bool more = !text.empty(); more && count_ < operands_.size(); ++count_) {
    std::string_view& operand = operands_[count_] = take_word();
    more = !operand.empty() && operand.back() == ',';
    operand.remove_suffix(more ? 1 : 0);
  }
  modifiers_ = text;
}

Cells Assembly::cells(std::size_t index) const {
  constexpr int vcc = 106;
  const std::string_view word = text(index);
  if (word.substr(0, 3) == "vcc") {
    return {word == "vcc_hi" ? vcc + 1 : vcc, word == "vcc" ? 2 : 1};
  }
  if (word.size() < 2 || (word[0] != 's' && word[0] != 'v' && word[0] != 'a')) {
    return {};
  }
  const bool is_range = word[1] == '[';
  const auto first = leading_number(word.substr(is_range ? 2 : 1));
  const auto last = is_range ? leading_number(word.substr(word.find(':') + 1)) : first;
  const int bank = word[0] == 's' ? 0 : word[0] == 'v' ? Cells::first_vector : Cells::first_accumulator;
  if (!first || !last || bank + *last >= Cells::first_spill) {
    return {};
  }
  return {bank + static_cast<int>(*first), static_cast<int>(*last - *first) + 1};
}

std::optional<std::int64_t> Assembly::number(std::size_t index) const {
  return text(index) == "null" || text(index) == "off" ? 0 : leading_number(text(index));
}

std::optional<std::string_view> Assembly::modifier(std::string_view name) const {
  const std::size_t at = modifiers_.find(name);
  return at != std::string_view::npos ? std::optional{modifiers_.substr(at + name.size())} : std::nullopt;
}

std::int64_t Assembly::offset() const { return leading_number(modifier("offset:").value_or("")).value_or(0); }

}  // namespace vgpu::check
