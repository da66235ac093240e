#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "streamguard/core/detail/hash.hpp"
#include "streamguard/graph/detail/shape.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Calls `visit(address)` for any 8 of the bytes that could be an address. Libraries pass addresses inside
/// structs, in packed blocks and as plain numbers, so no type tells where they are.
template <class Visit>
void for_each_address_in(const void* data, std::size_t bytes, const Visit& visit) {
  constexpr std::uint64_t lowest = std::uint64_t{1} << 22U;
  constexpr std::uint64_t limit = std::uint64_t{1} << 48U;
  for (std::size_t at = 0; at + 8 <= bytes; ++at) {
    std::uint64_t word = 0;
    std::memcpy(&word, static_cast<const char*>(data) + at, sizeof word);
    if (word >= lowest && word < limit) visit(static_cast<std::uintptr_t>(word));
  }
}

/// All that a recording does, as numbers. Recordings with equal contents do the same, and those with equal
/// frames differ only in the values that their nodes were given.
template <class Runtime>
struct Contents {
  /// A node, or a step on the host. Its words are its settings, and then for each argument the number of
  /// bytes and those bytes. The settings of a kernel are its grid, block and shared memory, the arguments of
  /// a copy or a fill are its addresses, and the argument of an eager step is its function object.
  struct Entry {
    NodeKind kind;
    bool plain;  ///< Whether an update of the node could give it other words.
    Index first;
    Index arguments;
    Index end;
    typename Runtime::Node node;  ///< The node, which is valid for as long as its graph.
  };

  std::vector<Entry> entries;
  Details words;
  Details frame;  ///< The kinds of node, their kernels, the edges, and whatever else no update can change.
  /// Whether the addresses of the graph's own stream-ordered allocations are replaced by their order. Each
  /// recording has other such addresses, so no graph can stand in for another.
  bool renamed = false;

  [[nodiscard]] bool is_equal_at(const Contents& other, const Entry& entry) const noexcept {
    return std::equal(words.data() + entry.first, words.data() + entry.end, other.words.data() + entry.first);
  }

  /// Lists the entries that differ from those of a recording with the same frame.
  void list_changes(const Contents& other, std::vector<Index>& changed) const {
    changed.clear();
    if (words == other.words) return;
    for (Index i = 0; i < entries.size(); ++i) {
      if (!is_equal_at(other, entries[i])) changed.push_back(i);
    }
  }

  /// Calls `visit(first word, bytes)` for each argument of the entry.
  template <class Visit>
  void for_each_argument(const Entry& entry, const Visit& visit) const {
    for (std::size_t at = entry.arguments; at < entry.end; at += 1 + (words[at] + 7) / 8)
      visit(at + 1, static_cast<std::size_t>(words[at]));
  }

  template <class Visit>
  void for_each_address(const Entry& entry, const Visit& visit) const {
    for_each_argument(entry, [&](std::size_t first, std::size_t bytes) {
      for_each_address_in(words.data() + first, bytes, visit);
    });
  }

  /// Returns all that could be an address, sorted and without repeats.
  [[nodiscard]] std::vector<std::uintptr_t> addresses() const {
    std::vector<std::uintptr_t> all;
    for (const Entry& entry : entries)
      for_each_address(entry, [&](std::uintptr_t address) { all.push_back(address); });
    std::sort(all.begin(), all.end());
    all.erase(std::unique(all.begin(), all.end()), all.end());
    return all;
  }

  [[nodiscard]] std::uint64_t hash() const noexcept {
    std::uint64_t mixed = 0;
    for (const Details* part : {&frame, &words}) {
      for (const std::uint64_t word : *part) mixed = extend_hash(mixed, word);
    }
    return mixed;
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
