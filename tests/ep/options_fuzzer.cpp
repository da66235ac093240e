// libFuzzer's entry point for the option parsers. An input is a byte of settings, then lines: the values of
// the five keys in the order of `keys` below, a further key, and a prefix. A value of "~" leaves its key out,
// and a setting turns carriage returns into line feeds.
#include <algorithm>
#include <array>
#include <cerrno>
#include <clocale>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cwchar>
#include <optional>
#include <string>
#include <string_view>

#include <strings.h>

#include "streamguard/ep/provider_options.hpp"
#include "streamguard/ep/run_options.hpp"

namespace {

namespace sg = streamguard;

using Text = std::optional<std::string>;
using Number = std::optional<unsigned long long>;

constexpr std::array keys{"device_id", "has_user_compute_stream", "user_compute_stream",
                          "disable_synchronize_execution_providers", "gpu_graph_id"};
constexpr std::size_t longest_value = 256;
constexpr std::size_t longest_message = 2048;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "It does not hold that %s.\n", what);
  std::abort();
}

// The reference, which leaves the work to the C library.

bool is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

std::string trimmed(std::string text) {
  if (text.size() > longest_value) return {};
  while (!text.empty() && is_blank(text.back())) text.pop_back();
  return {std::find_if_not(text.begin(), text.end(), is_blank), text.end()};
}

Number read_digits(const std::string& text, unsigned long long most) {
  if (text.empty() || text[0] < '0' || text[0] > '9') return std::nullopt;
  char* end = nullptr;
  errno = 0;
  const auto value = std::strtoull(text.c_str(), &end, strncasecmp(text.c_str(), "0x", 2) == 0 ? 16 : 10);
  const bool whole = errno == 0 && end == text.c_str() + text.size();
  return whole && value <= most ? Number{value} : std::nullopt;
}

Number read_number(const Text& text, unsigned long long most) {
  return text ? read_digits(trimmed(*text), most) : 0;
}

std::optional<long long> read_graph_id(const Text& text) {
  const std::string typed = text ? trimmed(*text) : "0";
  const bool negative = typed[0] == '-';
  const Number size = negative ? read_digits(typed.substr(1), 2147483648U) : read_digits(typed, 2147483647U);
  if (!size) return std::nullopt;
  return negative ? -static_cast<long long>(*size) : static_cast<long long>(*size);
}

std::optional<bool> read_flag(const Text& text) {
  const std::string typed = text ? trimmed(*text) : "0";
  if (typed.find('\0') != std::string::npos) return std::nullopt;
  if (typed == "1" || strcasecmp(typed.c_str(), "true") == 0) return true;
  if (typed == "0" || strcasecmp(typed.c_str(), "false") == 0) return false;
  return std::nullopt;
}

// The checks

void check_message(const std::string& message) {
  require(!message.empty() && message.size() <= longest_message, "a message is short");
  std::mbstate_t state{};
  for (std::size_t at = 0; at < message.size();) {
    wchar_t character = 0;
    const std::size_t length = std::mbrtowc(&character, &message[at], message.size() - at, &state);
    require(length >= 1 && length <= 4 && character <= 0x10ffff, "a message is valid UTF-8");
    require(character >= 0x20 && (character < 0x7f || character > 0x9f), "a message has no control code");
    at += length;
  }
}

void check_refusal(const sg::Status& status, const std::string& key, const std::string& value) {
  require(status.code() == sg::Errc::invalid_option, "what the reference refuses is refused");
  const std::string message = status.text();
  check_message(message);
  require(message.find("; expected ") != std::string::npos, "a refusal gives the expected form");
  const auto plain = [](const std::string& text) {
    return text.size() <= 64 &&
           std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; });
  };
  if (!plain(key)) return;
  require(message.rfind(key + " is \"" + (plain(value) ? value + '"' : ""), 0) == 0,
          "a refusal begins with the key and the value");
}

Text find(const sg::OptionMap& text, const std::string& key) {
  const auto found = text.find(key);
  return found != text.end() ? Text{found->second} : std::nullopt;
}

void check_provider_options(const sg::OptionMap& text, const sg::ParseOptions& how) {
  const auto options = sg::ProviderOptions::parse(text, how);
  const auto refused = [&](std::size_t key) {
    check_refusal(options.error(), how.prefix + keys.at(key), text.at(how.prefix + keys.at(key)));
  };
  const Number device = read_number(find(text, how.prefix + keys[0]), 32767);
  const auto flag = read_flag(find(text, how.prefix + keys[1]));
  const Number address = read_number(find(text, how.prefix + keys[2]), UINTPTR_MAX);
  if (!device) return refused(0);
  if (!flag) return refused(1);
  if (!address) return refused(2);
  const bool null_stream = *flag && *address == 0;
  if (null_stream && how.null_stream == sg::NullStreamPolicy::refuse) return refused(1);

  require(options.has_value(), "what the reference accepts is accepted");
  const bool borrows = *address != 0 || (null_stream && how.null_stream == sg::NullStreamPolicy::borrow);
  const sg::OptionMap expected{{how.prefix + keys[0], std::to_string(*device)},
                               {how.prefix + keys[1], borrows ? "1" : "0"},
                               {how.prefix + keys[2], std::to_string(*address)}};
  require(options->to_map(how.prefix) == expected, "the values are those of the reference");
  require(!null_stream || borrows || !options->warnings().empty(),
          "a flag that is turned off gives a warning");
  for (const std::string& warning : options->warnings()) check_message(warning);

  const auto again = sg::ProviderOptions::parse(expected, how);
  const std::hash<sg::ProviderOptions> hash;
  require(again && *again == *options && hash(*again) == hash(*options) && again->warnings().empty(),
          "provider options round-trip");
}

void check_run_options(const sg::OptionMap& text) {
  const auto options = sg::RunOptions::parse(text);
  const std::string disable = find(text, keys[3]).value_or("0");
  const auto id = read_graph_id(find(text, keys[4]));
  if (disable.size() > longest_value) return check_refusal(options.error(), keys[3], disable);
  if (!id) return check_refusal(options.error(), keys[4], text.at(keys[4]));

  require(options && options->graph_id == *id, "the graph id is that of the reference");
  require((options->sync == sg::Sync::yes) == (disable == "0"), "only \"0\" keeps the wait");
  require(disable == "0" || read_flag(disable) == true || !options->warnings.empty(),
          "a wait that is lost to unclear text gives a warning");
  for (const std::string& warning : options->warnings) check_message(warning);
  const auto again = sg::RunOptions::parse(options->to_map());
  require(again && *again == *options && again->warnings.empty(), "run options round-trip");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const bool utf8 = std::setlocale(LC_CTYPE, "C.UTF-8") != nullptr;
  require(utf8, "the locale C.UTF-8 exists");
  if (size == 0) return 0;
  const unsigned settings = data[0];

  std::array<Text, keys.size() + 2> lines;
  std::string_view rest{reinterpret_cast<const char*>(data) + 1, size - 1};
  for (Text& line : lines) {
    if (rest.empty()) break;
    const std::string_view typed = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), typed.size() + 1));
    if (typed != "~") line = typed;
    if (line && (settings & 4U) != 0) std::replace(line->begin(), line->end(), '\r', '\n');
  }

  const sg::ParseOptions how{lines.back().value_or(""),
                             static_cast<sg::NullStreamPolicy>((settings & 3U) % 3)};
  sg::OptionMap text;
  if (const Text& further = lines[keys.size()]) text[*further] = "1";
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (lines.at(i)) text[(i < 3 ? how.prefix : "") + keys.at(i)] = *lines.at(i);
  }
  check_provider_options(text, how);
  check_run_options(text);
  return 0;
}
