#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "streamguard/graph/detail/contents.hpp"
#include "streamguard/graph/detail/host_step.hpp"
#include "streamguard/graph/detail/signatures.hpp"
#include "streamguard/stream/detail/open_recording.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Reads the parts of a recording into its Contents. A function fails with `unsupported` if the runtime does
/// not tell all that a node does. The device must be current, and the thread in relaxed mode.
template <class Runtime>
class ContentsReader {
 public:
  using Native = typename Runtime::NativeGraph;

  /// Empties `contents`, and keeps its memory.
  ContentsReader(Contents<Runtime>& contents, Signatures<Runtime>& signatures) noexcept
      : contents_(contents), signatures_(signatures), words_(contents.words), frame_(contents.frame) {
    signatures.begin_recording();
    contents.entries.clear();
    contents.renamed = false;
    words_.clear();
    frame_.clear();
  }

  Status add_graph(Native graph, const OutsideEvents<Runtime>& events) {
    typename Graphs::Reader reader{graph};
    has_module_kernels_ = false;
    const std::size_t first = contents_.entries.size();
    STREAMGUARD_TRY(add_nodes(graph, reader));
    // A new Event may have the handle of one that is gone, but not its mark, which the old graph keeps.
    for (const auto& event : events) frame_.push_back(word_of(event.mark.get()));
    const std::size_t told = frame_.size();
    STREAMGUARD_TRY(reader.describe_rest(has_module_kernels_, frame_));
    for (std::size_t i = first; frame_.size() > told && i < contents_.entries.size(); ++i)
      contents_.entries[i].plain = false;
    return {};
  }

  void add_step(const HostStep<Runtime>& step) {
    const std::string_view bytes = step.bytes();
    begin(NodeKind::host_step, nullptr, {});
    add_argument(bytes.data(), bytes.size());
    end();
  }

 private:
  using Graphs = typename Runtime::Graphs;
  using Node = typename Runtime::Node;
  using Reader = typename Graphs::Reader;

  static std::uint64_t word_of(const void* address) noexcept {
    return reinterpret_cast<std::uintptr_t>(address);
  }
  static std::uint64_t word_of(unsigned high, unsigned low) noexcept {
    return std::uint64_t{high} << 32U | low;
  }

  Status add_nodes(Native graph, Reader& reader) {
    GraphListing<Node> listing;
    STREAMGUARD_TRY(Graphs::list(graph, listing));
    frame_.push_back(listing.nodes.size());
    for (const Node node : listing.nodes) {
      NodeKind kind{};
      STREAMGUARD_TRY(Graphs::read_kind(node, kind));
      STREAMGUARD_TRY(kind == NodeKind::kernel ? add_kernel(node) : add_other(node, kind, reader));
    }
    frame_.push_back(listing.is_chain_in_order() ? UINT64_MAX : listing.from.size());
    if (frame_.back() != UINT64_MAX) add_edges(listing);
    return {};
  }

  void add_edges(const GraphListing<Node>& listing) {
    const auto& [nodes, from, to] = listing;
    std::unordered_map<Node, Index> index(nodes.size());
    for (Index i = 0; i < nodes.size(); ++i) index.insert({nodes[i], i});
    for (std::size_t i = 0; i < from.size(); ++i)
      frame_.push_back(word_of(index.find(from[i])->second, index.find(to[i])->second));
    std::sort(frame_.end() - static_cast<std::ptrdiff_t>(from.size()), frame_.end());
  }

  STREAMGUARD_INLINE Status add_kernel(Node node) {
    KernelCall call;
    STREAMGUARD_TRY(Graphs::read_kernel(node, call, frame_));
    const auto& [grid, block, shared_bytes] = call.config;
    begin(NodeKind::kernel, node,
          {word_of(grid.x, grid.y), word_of(grid.z, block.x), word_of(block.y, block.z), shared_bytes});
    STREAMGUARD_TRY(signatures_.for_each_argument(
        call, [this](const void* data, std::size_t bytes) { add_argument(data, bytes); }));
    frame_.push_back(signatures_.identity() + (call.packed ? 1 : 0));
    has_module_kernels_ = has_module_kernels_ || call.module;
    end(true);
    return {};
  }

  Status add_other(Node node, NodeKind kind, Reader& reader) {
    const std::size_t told = frame_.size();
    if (kind == NodeKind::copy) return add_copy(node, reader);
    if (kind == NodeKind::memset) {
      Memset fill;
      STREAMGUARD_TRY(reader.describe_fill(node, fill, frame_));
      const bool linear = frame_.size() == told;
      begin(kind, node, {word_of(fill.pattern, fill.element_bytes), fill.count});
      STREAMGUARD_TRY(add_address(fill.to));
      end(linear);
      return {};
    }
    begin(kind, node, {});
    if (kind == NodeKind::host) {
      HostCall call;
      STREAMGUARD_TRY(Graphs::read_host_call(node, call));
      frame_.push_back(reinterpret_cast<std::uintptr_t>(call.function));
      add_argument(static_cast<const void*>(&call.data), sizeof call.data);
    } else if (kind == NodeKind::event_record || kind == NodeKind::event_wait) {
      typename Runtime::Event event = nullptr;
      STREAMGUARD_TRY(Graphs::read_event(node, kind, event));
      frame_.push_back(word_of(event));
    } else if (kind == NodeKind::allocation) {
      Allocation allocation;
      STREAMGUARD_TRY(Graphs::read_allocation(node, allocation));
      if (allocation.bytes > 0) allocations_.push_back(allocation);
      contents_.renamed = true;
      frame_.insert(frame_.end(), {allocation.bytes, rename(word_of(allocation.address))});
    } else if (kind == NodeKind::conditional || kind == NodeKind::other) {
      return {Errc::unsupported,
              "it has a conditional node, or a kind of node that the library does not know"};
    }
    end();
    Native child = nullptr;
    if (kind == NodeKind::child) STREAMGUARD_TRY(Graphs::child_graph(node, child));
    return child ? add_nodes(child, reader) : Status{};
  }

  Status add_copy(Node node, Reader& reader) {
    const std::size_t told = frame_.size();
    Copy copy;
    STREAMGUARD_TRY(reader.describe_copy(node, copy, frame_));
    const bool linear = frame_.size() == told;
    begin(NodeKind::copy, node, {copy.bytes});
    STREAMGUARD_TRY(add_address(copy.to));
    STREAMGUARD_TRY(add_address(copy.from));
    end(linear);
    return {};
  }

  /// Adds an end of a copy or a fill. The kind of memory there decides whether the node can replay.
  Status add_address(const void* address) {
    MemoryPlace place;
    const bool own = rename(word_of(address)) != word_of(address);
    if (address && !own) STREAMGUARD_TRY(Runtime::locate(address, place));
    frame_.push_back(word_of(static_cast<unsigned>(place.kind), static_cast<unsigned>(place.device)));
    add_argument(static_cast<const void*>(&address), sizeof address);
    return {};
  }

  STREAMGUARD_INLINE void begin(NodeKind kind, Node node, std::initializer_list<std::uint64_t> settings) {
    const auto first = static_cast<Index>(words_.size());
    for (const std::uint64_t word : settings) words_.push_back(word);
    contents_.entries.push_back({kind, false, first, static_cast<Index>(words_.size()), 0, node});
  }

  STREAMGUARD_INLINE void add_argument(const void* data, std::size_t bytes) {
    words_.push_back(bytes);
    for (std::size_t at = 0; at < bytes; at += 8) {
      std::uint64_t word = 0;
      const char* const from = static_cast<const char*>(data) + at;
      // Nearly all arguments have 4 bytes or a multiple of 8, and a copy of a constant size is no call.
      if (bytes - at >= 8) {
        std::memcpy(&word, from, 8);
      } else {
        bytes - at == 4 ? std::memcpy(&word, from, 4) : std::memcpy(&word, from, bytes - at);
      }
      words_.push_back(contents_.renamed ? rename(word) : word);
    }
  }

  STREAMGUARD_INLINE void end(bool plain = false) {
    auto& entry = contents_.entries.back();
    entry.plain = plain;
    entry.end = static_cast<Index>(words_.size());
    frame_.push_back(word_of(static_cast<unsigned>(entry.kind), entry.end));
  }

  /// Returns a word that is no address for a place in one of the graph's own allocations, and otherwise
  /// `word`.
  [[nodiscard]] std::uint64_t rename(std::uint64_t word) const noexcept {
    for (std::size_t i = allocations_.size(); i-- > 0;) {
      const std::uint64_t offset = word - word_of(allocations_[i].address);
      if (offset <= allocations_[i].bytes) return ~(std::uint64_t{i} << 44U | offset);
    }
    return word;
  }

  Contents<Runtime>& contents_;
  Signatures<Runtime>& signatures_;
  Details& words_;
  Details& frame_;
  std::vector<Allocation> allocations_;
  bool has_module_kernels_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
