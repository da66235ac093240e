#pragma once

// The provider options that ProviderOptions leaves to the plugin.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "streamguard/core/result.hpp"
#include "streamguard/ep/detail/option_text.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

using Warnings = std::vector<std::string>;

/// Whether two texts are one flag or one number, or else the same.
inline bool is_same_value(const std::string& a, const std::string& b) {
  const auto number = [](const std::string& text) {
    const auto flag = parse_bool(normalized(text));
    return flag ? std::optional<std::uint64_t>{*flag} : parse_unsigned(normalized(text), UINT64_MAX);
  };
  return a == b || (number(a) && number(a) == number(b));
}

/// Gives each option that has an alias for its key the key itself.
inline Status resolve_aliases(const OptionMap& aliases, OptionMap& text, Warnings& warnings) {
  for (const auto& [alias, key] : aliases) {
    const Option given{text, {}, alias};
    given.warn_if_misspelt(text, warnings);
    if (!given || alias == key) continue;
    const Option other{text, {}, key};
    if (other && !is_same_value(given.text(), other.text()))
      return {Errc::invalid_option,
              given.describe() + ", but " + other.describe() + ", and they are one option"};
    text.insert({key, given.text()});
    text.erase(alias);
  }
  return {};
}

struct GraphOptions {
  bool enabled = false;
  // These promises are for a host that replays whole runs.
  bool allow_cpu_nodes = false;
  bool ignore_run_streams = false;

  static Result<GraphOptions> parse(const OptionMap& text, Warnings& warnings) {
    GraphOptions options;
    for (const auto& [key, flag] : {std::pair{"enable_graph_capture", &options.enabled},
                                    std::pair{"graph_allows_cpu_nodes", &options.allow_cpu_nodes},
                                    std::pair{"graph_ignores_run_streams", &options.ignore_run_streams}}) {
      const Option option{text, {}, key};
      option.warn_if_misspelt(text, warnings);
      const auto on = option ? parse_bool(normalized(option.text())) : false;
      if (!on) return option.refuse("0, 1, true or false");
      *flag = *on;
    }
    return options;
  }
};

/// The keys are ONNX Runtime's own, also where they name CUDA.
struct ArenaOptions {
  std::size_t limit = SIZE_MAX;
  std::size_t initial_bytes = 0;
  std::size_t release_threshold = SIZE_MAX;
  std::size_t kept_on_shrink = 0;

  static Result<ArenaOptions> parse(const OptionMap& text, Warnings& warnings) {
    constexpr std::string_view prefix = "arena.";
    ArenaOptions options;
    const std::pair<std::string_view, std::size_t*> sizes[] = {
        {"max_mem", &options.limit},
        {"initial_chunk_size_bytes", &options.initial_bytes},
        {"cuda_mempool_release_threshold", &options.release_threshold},
        {"cuda_mempool_bytes_to_keep_on_shrink", &options.kept_on_shrink}};
    for (const auto& [name, size] : sizes) {
      const Option option{text, prefix, name};
      option.warn_if_misspelt(text, warnings);
      const std::string value = option ? normalized(option.text()) : "0";
      // As in ONNX Runtime, -1 and 0 ask for the default.
      const auto bytes = value == "-1" ? 0 : parse_unsigned(value, SIZE_MAX);
      if (!bytes) return option.refuse("a number of bytes");
      if (*bytes != 0) *size = static_cast<std::size_t>(*bytes);
    }
    if (options.initial_bytes > options.limit)
      return Option{text, prefix, "initial_chunk_size_bytes"}.refuse("no more than arena.max_mem");

    for (const auto& entry : text) {
      const std::string_view key = entry.first;
      const auto is_key = [&](const auto& size) { return key.substr(prefix.size()) == size.first; };
      if (key.substr(0, prefix.size()) == prefix && std::none_of(std::begin(sizes), std::end(sizes), is_key))
        warnings.push_back("the key " + in_quotes(key, 128, Alphabet::ascii) +
                           " has no effect on this plugin's memory pool");
    }
    return options;
  }
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
