#pragma once

// HIP's drawing of a graph, which is the only place where HIP tells a node's id, a 1D copy's addresses before
// HIP 7, a partial last block, and the depth of a fill. Whatever does not parse counts as not told.

#if !defined(_WIN32)
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "streamguard/core/detail/scope_exit.hpp"
#include "streamguard/core/detail/text.hpp"
#include "streamguard/runtime/detail/graph_types.hpp"
#include "streamguard/runtime/hip.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

class HipPrintout {
 public:
  struct PrintedCopy {
    Copy copy;
    bool linear = false;
  };

  /// Draws the graph with the parameters of its copies.
  Status read(hipGraph_t graph) {
    constexpr unsigned with_copies = 1U << 3U;
    std::string text;
    STREAMGUARD_TRY(print(graph, with_copies, text));
    parse(text);
    return {};
  }

  void parse(std::string_view text) {
    std::vector<std::string_view> names;
    for_each_node(text, [&](std::string_view name, std::string_view entry) {
      names.push_back(name);
      longest_entry_ = (std::max)(longest_entry_, entry.size());
      // The numbers are the id and the handle; the pitch, address and two sizes of the source, then of the
      // target; two positions; and the extent.
      const auto n = numbers_after("\nMEMCPY\n| {{ID", entry);
      if (n.size() != 19) return;
      const bool offset = std::any_of(&n[10], &n[16], [](std::uint64_t position) { return position != 0; });
      const Copy copy{reinterpret_cast<void*>(n[7]), reinterpret_cast<const void*>(n[3]), n[16]};
      copies_.insert({reinterpret_cast<hipGraphNode_t>(n[1]), {copy, !offset && n[17] == 1 && n[18] == 1}});
    });
    std::sort(names.begin(), names.end());
    repeats_an_id_ = std::adjacent_find(names.begin(), names.end()) != names.end();
  }

  [[nodiscard]] bool repeats_an_id() const noexcept { return repeats_an_id_; }

  /// Returns null if the drawing does not describe the copy.
  [[nodiscard]] const PrintedCopy* find_copy(hipGraphNode_t node) const {
    const auto found = copies_.find(node);
    return found == copies_.end() ? nullptr : &found->second;
  }

  /// Adds what the drawing tells of partial blocks and of the depth of fills, which is nothing if the
  /// parameters of each node say it all. `told` is false if there is no such drawing. Call this function
  /// after `read`.
  Status read_hidden(hipGraph_t graph, Details& hidden, bool& told) const {
    constexpr unsigned verbose = 1;
    // HIP formats a verbose entry, with the kernel's name, into 4,096 bytes and does not check the length.
    told = longest_entry_ > 0 && longest_entry_ < 3000;
    if (!told) return {};
    std::string text;
    STREAMGUARD_TRY(print(graph, verbose, text));
    told = parse_hidden(text, hidden);
    return {};
  }

  static bool parse_hidden(std::string_view text, Details& hidden) {
    bool told = !text.empty();
    std::uint64_t index = 0;
    for_each_node(text, [&](std::string_view /*name*/, std::string_view entry) {
      ++index;
      if (entry.find("\nKERNEL\n") != std::string_view::npos) {
        // The numbers are the grid, the block, from HIP 7 on the threads of a partial block, and the shared
        // memory.
        const auto n = numbers_after(R"(\<\<\<)", entry.substr(0, entry.find(R"(\>\>\>)")));
        told = told && (n.size() == 7 || n.size() == 10);
        if (n.size() == 10 && (n[6] | n[7] | n[8]) != 0)
          hidden.insert(hidden.end(), {index, n[6], n[7], n[8]});
      } else if (entry.find("| depth}") != std::string_view::npos) {
        const auto n = numbers_after("| depth}", entry);
        told = told && !n.empty();
        if (!n.empty() && n.back() != 1) hidden.insert(hidden.end(), {index, n.back()});
      }
    });
    return told;
  }

 private:
  /// An entry is `"graph_1_node_2"[...];` at the start of a line.
  template <class Visit>
  static void for_each_node(std::string_view text, const Visit& visit) {
    for (std::size_t at = 0; (at = text.find("\n\"graph_", at)) != std::string_view::npos;) {
      const std::size_t name_end = text.find('"', at + 2);
      if (name_end == std::string_view::npos) return;
      const std::string_view name = text.substr(at, name_end - at);
      at = name_end;
      if (text.substr(at, 2) == "\"[") visit(name, text.substr(at, text.find("];", at) - at));
    }
  }

  /// Returns the decimal numbers and addresses after `start`, among which "(nil)" is 0.
  static std::vector<std::uint64_t> numbers_after(std::string_view start, std::string_view entry) {
    const std::string rest{entry.substr((std::min)(entry.find(start), entry.size()))};
    std::vector<std::uint64_t> numbers;
    for (const char* at = rest.c_str(); *at != '\0';) {
      if (*at >= '0' && *at <= '9') {
        char* end = nullptr;
        const std::size_t digits = std::strspn(at, "0123456789ABCDEF");
        // Windows writes an address as 16 digits, with no 0x.
        numbers.push_back(std::strtoull(at, &end, at[1] == 'x' || (on_windows && digits == 16) ? 16 : 10));
        at = end;
      } else {
        if (std::strncmp(at++, "(nil)", 5) == 0) numbers.push_back(0);
      }
    }
    return numbers;
  }

  /// HIP draws only into a file. If no file can be created, or HIP is too old to draw, `text` stays empty.
  static Status print([[maybe_unused]] hipGraph_t graph, [[maybe_unused]] unsigned flags,
                      [[maybe_unused]] std::string& text) {
#if HIP_VERSION >= 50500000
#if defined(_WIN32)
    char name[L_tmpnam_s] = {};
    if (::tmpnam_s(name, sizeof name) != 0) return {};
    const ScopeExit remove_file{[&] { std::remove(name); }};
    const std::string path = name;
#else
    const int descriptor = ::memfd_create("graph", MFD_CLOEXEC);
    if (descriptor < 0) return {};
    const ScopeExit remove_file{[&] { ::close(descriptor); }};
    const std::string path = "/proc/self/fd/" + signed_decimal(descriptor);
#endif
    Status status =
        Hip::check(hipGraphDebugDotPrint(graph, path.c_str(), flags), "hipGraphDebugDotPrint", graph);
    if (!status.ok()) return status.native() == static_cast<int>(hipErrorOperatingSystem) ? Status{} : status;
    std::FILE* file = std::fopen(path.c_str(), "r");
    if (!file) return {};
    const ScopeExit close_file{[&] { std::fclose(file); }};
    char chunk[4096];
    while (const std::size_t size = std::fread(chunk, 1, sizeof chunk, file)) text.append(chunk, size);
#endif
    return {};
  }

  std::unordered_map<hipGraphNode_t, PrintedCopy> copies_;
  std::size_t longest_entry_ = 0;
  bool repeats_an_id_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
