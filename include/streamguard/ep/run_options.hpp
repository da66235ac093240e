#pragma once

#include <string>
#include <vector>

#include "streamguard/core/result.hpp"
#include "streamguard/core/types.hpp"
#include "streamguard/ep/detail/option_text.hpp"
#include "streamguard/ep/option_map.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// The run options `disable_synchronize_execution_providers` and `gpu_graph_id`. No member calls the runtime.
struct RunOptions {
  static constexpr int no_graph = -1;  ///< The id that is never recorded or replayed.
  /// The key of `sync`.
  static constexpr const char* sync_key = "disable_synchronize_execution_providers";
  /// The key of `graph_id`.
  static constexpr const char* graph_key = "gpu_graph_id";

  Sync sync = Sync::yes;  ///< Whether the run's end waits.
  int graph_id = 0;       ///< The id for the run's GraphKey.
  /// Warnings for the caller to show. They take no part in comparisons.
  std::vector<std::string> warnings{};

  /// Parses the options. As in ONNX Runtime, any text but exactly "0" disables the wait, even "false". Text
  /// that does not clearly ask to disable the wait gives a warning. Other keys are ignored.
  static Result<RunOptions> parse(const OptionMap& text) {
    RunOptions options;
    const detail::Option disable{text, {}, sync_key};
    const detail::Option graph{text, {}, graph_key};
    disable.warn_if_misspelt(text, options.warnings);
    graph.warn_if_misspelt(text, options.warnings);
    if (disable && disable.text() != "0") {
      if (disable.text().size() > detail::max_option_bytes) return disable.refuse("0 or 1");
      options.sync = Sync::no;
      if (detail::parse_bool(detail::normalized(disable.text())) != true) {
        options.warnings.push_back(disable.describe() + ", which disables the wait: only \"0\" keeps it");
      }
    }
    if (graph) {
      const auto id = detail::parse_int(detail::normalized(graph.text()));
      if (!id) return graph.refuse("a 32-bit integer, or -1 for no graph");
      options.graph_id = *id;
    }
    return options;
  }

  /// Returns both keys with their values. Parsing them gives equal options.
  [[nodiscard]] OptionMap to_map() const {
    return {{sync_key, sync == Sync::yes ? "0" : "1"}, {graph_key, detail::signed_decimal(graph_id)}};
  }

  /// Whether both objects have the same `sync` and `graph_id`.
  friend bool operator==(const RunOptions& a, const RunOptions& b) noexcept {
    return a.sync == b.sync && a.graph_id == b.graph_id;
  }
  friend bool operator!=(const RunOptions& a, const RunOptions& b) noexcept { return !(a == b); }
};

STREAMGUARD_END_NAMESPACE
