#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

#include "streamguard/core/detail/text.hpp"
#include "streamguard/core/result.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// What the runtime's graphs are trusted with, beyond the baseline. A default object is the baseline: flat
/// chains launched on streams that events join, and a rebuild in place of an update. Results are the same
/// with any set that the runtime really has; each capability only saves time or memory.
struct GraphCapabilities {
  bool branches = false;             ///< It keeps every edge of a graph with forks, joins, roots and leaves.
  bool children = false;             ///< It runs a chain that holds any number of child graphs.
  bool allocations = false;          ///< It replays stream-ordered allocations, and its memory stays level.
  bool kernel_updates = false;       ///< A kernel node of an executable graph can be changed.
  bool fill_updates = false;         ///< So can a memset node, to any size and alignment.
  bool device_copy_updates = false;  ///< So can a copy that stays within the device's own memory.
  bool copy_updates = false;         ///< So can any copy, from one kind of memory to another.
  bool child_updates = false;        ///< A child graph can be replaced by one of the same shape.
  bool recording_updates = false;    ///< A whole executable graph can take on a recording of the same shape.
  bool conditionals = false;         ///< It has nodes for Case and While. Granting this to HIP has no effect.
  bool host_nodes = false;           ///< A host node runs in its turn, and sees what the work before it wrote.

  /// Calls `visit(name, flag)` for each capability, where `flag` is a pointer to the member.
  template <class Visit>
  static constexpr void for_each(const Visit& visit) {
    visit("branches", &GraphCapabilities::branches);
    visit("children", &GraphCapabilities::children);
    visit("allocations", &GraphCapabilities::allocations);
    visit("kernel_updates", &GraphCapabilities::kernel_updates);
    visit("fill_updates", &GraphCapabilities::fill_updates);
    visit("device_copy_updates", &GraphCapabilities::device_copy_updates);
    visit("copy_updates", &GraphCapabilities::copy_updates);
    visit("child_updates", &GraphCapabilities::child_updates);
    visit("recording_updates", &GraphCapabilities::recording_updates);
    visit("conditionals", &GraphCapabilities::conditionals);
    visit("host_nodes", &GraphCapabilities::host_nodes);
  }

  /// These capabilities after `changes`: words between commas or blanks, applied in turn. `baseline` takes
  /// all away, a name or `+name` grants one, and `-name` takes one away. Fails with `invalid_option`.
  Result<GraphCapabilities> with(std::string_view changes) const {
    constexpr std::string_view separators = ",; \t\r\n";
    GraphCapabilities result = *this;
    for (std::size_t at = 0; (at = changes.find_first_not_of(separators, at)) != std::string_view::npos;) {
      const std::string_view word = changes.substr(at, changes.find_first_of(separators, at) - at);
      at += word.size();
      const std::string name = detail::letters_and_digits(word);
      bool known = name == "baseline" && word.front() != '-';
      if (known) result = {};
      for_each([&](std::string_view candidate, bool GraphCapabilities::*flag) {
        if (name != detail::letters_and_digits(candidate)) return;
        result.*flag = word.front() != '-';
        known = true;
      });
      if (!known) return unknown(word);
    }
    return result;
  }

  /// The names of those that are granted, after `baseline`, in the form that `with` reads.
  [[nodiscard]] std::string to_string() const {
    std::string text = "baseline";
    for_each([&](const char* name, bool GraphCapabilities::*flag) {
      if (this->*flag) text.append(",").append(name);
    });
    return text;
  }

  /// Whether the same capabilities are granted.
  friend bool operator==(const GraphCapabilities& a, const GraphCapabilities& b) noexcept {
    bool equal = true;
    for_each(
        [&](const char* /*name*/, bool GraphCapabilities::*flag) { equal = equal && a.*flag == b.*flag; });
    return equal;
  }
  /// Whether they differ.
  friend bool operator!=(const GraphCapabilities& a, const GraphCapabilities& b) noexcept {
    return !(a == b);
  }

 private:
  STREAMGUARD_COLD static Status unknown(std::string_view word) {
    std::string text = detail::in_quotes(word) + " is no graph capability; expected baseline";
    for_each([&](const char* name, bool GraphCapabilities::* /*flag*/) { text.append(", ").append(name); });
    return {Errc::invalid_option, text};
  }
};

/// What is in effect wherever no option says otherwise: the capabilities that this exact version of the
/// runtime was shown to have, changed by the environment variable `STREAMGUARD_GRAPH_CAPABILITIES`. If that
/// does not parse, this fails with `invalid_option`, and so does building any graph.
template <class Runtime>
Result<GraphCapabilities> graph_capabilities() {
  constexpr const char* variable = "STREAMGUARD_GRAPH_CAPABILITIES";
  const char* changes = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): the library never sets one
  auto capabilities = Runtime::Graphs::shown_capabilities().with(changes ? changes : "");
  if (capabilities) return capabilities;
  return detail::annotate(capabilities.error(), "%s", variable);
}

STREAMGUARD_END_NAMESPACE
