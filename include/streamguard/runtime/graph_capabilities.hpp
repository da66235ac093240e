#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <string>
#include <string_view>

#include "streamguard/core/detail/text.hpp"
#include "streamguard/core/result.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// What the runtime's graphs are trusted with, beyond the baseline. A default object is the baseline: flat
/// chains launched on streams that events join, and a rebuild in place of an update. Results are the same
/// with any set that the runtime really has; a capability only saves time or memory, with two exceptions. A
/// cache records no stream-ordered allocations without `allocations`, and a few graphs are refused without
/// `host_nodes`.
struct GraphCapabilities {
  bool branches = false;  ///< The runtime keeps every edge of a graph with forks, joins, roots and leaves.
  bool children = false;  ///< The runtime runs a chain that holds any number of child graphs.
  /// The runtime replays stream-ordered allocations, and its memory use does not grow.
  bool allocations = false;
  bool kernel_updates = false;  ///< A kernel node of an executable graph can be changed.
  bool fill_updates = false;    ///< A memset node can be changed, to any size and alignment.
  /// A copy node that stays within the device's own memory can be changed.
  bool device_copy_updates = false;
  bool copy_updates = false;       ///< Any copy node can be changed, even from one kind of memory to another.
  bool child_updates = false;      ///< A child graph can be replaced by one of the same shape.
  bool recording_updates = false;  ///< A whole executable graph can take on a recording of the same shape.
  /// The runtime has nodes for Case and While. Granting this to HIP has no effect.
  bool conditionals = false;
  bool host_nodes = false;  ///< A host node runs after its dependencies, and sees what they wrote.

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

  /// Returns these capabilities after `changes`, which holds words between commas, semicolons or blanks,
  /// applied from left to right. `baseline` takes all away, a name or `+name` grants one, and `-name` takes
  /// one away. A name may be in either case and have `-` for `_`, and matching quotes may stand around a word
  /// or the whole. Anything else fails with `invalid_option`, and so does a name without a sign right after a
  /// `-name`.
  Result<GraphCapabilities> with(std::string_view changes) const {
    constexpr std::string_view separators = ",; \t\r\n";
    changes = unquoted(detail::trimmed(changes));
    GraphCapabilities result = *this;
    bool after_minus = false;
    for (std::size_t at = 0; (at = changes.find_first_not_of(separators, at)) != std::string_view::npos;) {
      const std::string_view word = changes.substr(at, changes.find_first_of(separators, at) - at);
      at += word.size();
      std::string_view name = unquoted(word);
      const bool minus = name.substr(0, 1) == "-";
      const bool has_sign = minus || name.substr(0, 1) == "+";
      if (has_sign) name.remove_prefix(1);
      if (spells(name, "baseline") && !minus) {
        result = {};
      } else if (const auto flag = flag_of(name)) {
        if (after_minus && !has_sign) return unclear(word);
        result.*flag = !minus;
      } else {
        return unknown(word);
      }
      after_minus = minus;
    }
    return result;
  }

  /// Returns the names of the capabilities that are granted, after `baseline`, in the form that `with` reads.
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
  /// Whether the granted capabilities differ.
  friend bool operator!=(const GraphCapabilities& a, const GraphCapabilities& b) noexcept {
    return !(a == b);
  }

 private:
  using Flag = bool GraphCapabilities::*;

  static std::string_view unquoted(std::string_view text) noexcept {
    const bool opens = text.substr(0, 1) == "\"" || text.substr(0, 1) == "'";
    return opens && text.find(text[0], 1) == text.size() - 1 ? text.substr(1, text.size() - 2) : text;
  }

  static bool spells(std::string_view typed, std::string_view name) noexcept {
    const auto same = [](char a, char b) { return detail::lower_case(a) == b || (a == '-' && b == '_'); };
    return std::equal(typed.begin(), typed.end(), name.begin(), name.end(), same);
  }

  static Flag flag_of(std::string_view typed) noexcept {
    Flag found = nullptr;
    for_each([&](const char* name, Flag flag) {
      if (spells(typed, name)) found = flag;
    });
    return found;
  }

  STREAMGUARD_COLD static Status unknown(std::string_view word) {
    std::string text = detail::in_quotes(word, 64, detail::Alphabet::ascii) +
                       " is no graph capability; expected baseline, or name, +name or -name with one of";
    for_each([&](const char* name, Flag /*flag*/) { text.append(" ").append(name); });
    return {Errc::invalid_option, text};
  }

  /// Whoever writes "-a,b" may mean to take both away.
  STREAMGUARD_COLD static Status unclear(std::string_view word) {
    return {Errc::invalid_option,
            detail::in_quotes(word) +
                " follows a word with a minus; put + before it to grant it, or - to take it away"};
  }
};

namespace detail {

/// Whether this shared object has not met `value` before. The table is lock-free and has no destructor, so
/// the table also works after a fork and at exit. Once the table is full, no value counts as new.
STREAMGUARD_LOCAL inline bool is_new_bad_setting(std::string_view value) noexcept {
  static std::atomic<std::size_t> seen[64];
  const std::size_t hash = std::hash<std::string_view>{}(value) | 1U;
  for (auto& slot : seen) {
    std::size_t held = 0;
    if (slot.compare_exchange_strong(held, hash)) return true;
    if (held == hash) break;
  }
  return false;
}

}  // namespace detail

/// Returns what is in effect wherever no option says otherwise: the capabilities that this exact release of
/// the runtime was shown to have, changed by the environment variable `STREAMGUARD_GRAPH_CAPABILITIES`. If
/// the variable does not parse, this function fails with `invalid_option`, and so does building any graph.
/// Each such value also goes to `Runtime::report` once, since a cache would otherwise stay eager without any
/// message.
template <class Runtime>
Result<GraphCapabilities> graph_capabilities() {
  constexpr const char* variable = "STREAMGUARD_GRAPH_CAPABILITIES";
  const char* changes = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): the library never sets one
  if (!changes) return Runtime::Graphs::shown_capabilities();
  auto capabilities = Runtime::Graphs::shown_capabilities().with(changes);
  if (capabilities) return capabilities;
  const Status refusal = detail::annotate(capabilities.error(), "%s", variable);
  if (detail::is_new_bad_setting(changes)) Runtime::report(refusal);
  return refusal;
}

STREAMGUARD_END_NAMESPACE
