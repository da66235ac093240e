#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "streamguard/graph/detail/outline.hpp"
#include "streamguard/graph/detail/stream_call.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A fill in the form of a few host calls that own nothing, since a node may be copied into a capture that
/// the library cannot follow. All that a call knows is in its data word: an address of 48 bits, and 16 more.
/// So the first calls write one element, and each later call copies an element over those that follow it.
class HostFills {
 public:
  /// Gives the calls in their order. The fill must not be empty.
  static Status split(const Memset& fill, std::vector<HostCall>& calls) {
    std::uint64_t address = reinterpret_cast<std::uintptr_t>(fill.to);
    if ((address + fill.count * fill.element_bytes) >> address_bits != 0)
      return error(Errc::unsupported, "a host node cannot fill the pinned memory at %p, past 2^48", fill.to);
    const auto add = [&](void (*function)(void*), std::uint64_t at, std::uint64_t operand) {
      calls.push_back({function, reinterpret_cast<void*>(operand << address_bits | at)});
    };
    const unsigned bytes = fill.element_bytes;
    // The hosts of these runtimes are little-endian.
    add(bytes == 1 ? store<1> : bytes == 2 ? store<2> : store<4>, address, fill.pattern & UINT16_MAX);
    if (bytes == 4 && fill.pattern > UINT16_MAX) add(store<2>, address + 2, fill.pattern >> 16U);
    for (std::uint64_t left = fill.count - 1; left > 0;) {
      unsigned shift = 0;
      while (left >> shift >> digit_bits != 0) shift += digit_bits;
      const std::uint64_t digit = left >> shift;
      add(bytes == 1   ? spread<1>
          : bytes == 2 ? spread<2>
                       : spread<4>,
          address, std::uint64_t{shift / digit_bits} << digit_bits | digit);
      address += (digit << shift) * bytes;
      left -= digit << shift;
    }
    return {};
  }

 private:
  static constexpr unsigned address_bits = 48;
  /// A count is spread digit by digit. The operand holds one digit, and above that the digit's position.
  static constexpr unsigned digit_bits = 14;

  static unsigned char* address_in(void* data) noexcept {
    const std::uint64_t word = reinterpret_cast<std::uintptr_t>(data);
    return reinterpret_cast<unsigned char*>(word & ((std::uint64_t{1} << address_bits) - 1));
  }
  static std::uint64_t operand_in(void* data) noexcept {
    return std::uint64_t{reinterpret_cast<std::uintptr_t>(data)} >> address_bits;
  }

  template <std::size_t Bytes>
  static void store(void* data) {
    const std::uint64_t value = operand_in(data);
    std::memcpy(address_in(data), &value, Bytes);
  }

  template <std::size_t Bytes>
  static void spread(void* data) {
    const std::uint64_t operand = operand_in(data);
    const std::uint64_t copies = operand % (1U << digit_bits) << (operand >> digit_bits) * digit_bits;
    unsigned char* const first = address_in(data);
    for (std::size_t done = Bytes, total = Bytes * (1 + copies); done < total; done *= 2)
      std::memcpy(first + done, first, (std::min)(done, total - done));
  }
};

/// Makes host nodes of each fill that the runtime would lose, in a graph that the runtime will run
/// unchanged. See Note [Calls in place of nodes]. The device must be current.
template <class Runtime>
class PinnedFills {
 public:
  using Graphs = typename Runtime::Graphs;
  using Node = typename Runtime::Node;

  /// Replaces the fills, and reads the outline again if any fill was replaced.
  static Status replace_all(Outline<Runtime>& outline) {
    if (!Graphs::loses_pinned_fills() || !outline.shape.profile.has(NodeKind::memset)) return {};
    bool changed = false;
    STREAMGUARD_TRY(replace_in(outline, changed));
    if (!changed) return {};
    STREAMGUARD_TRY(outline.read(outline.graph));
    return typename Graphs::Reader{outline.graph}.require_sound();
  }

 private:
  static Status add_chain(const Outline<Runtime>& outline, const Memset& fill, Node& first, Node& last) {
    std::vector<HostCall> calls;
    STREAMGUARD_TRY(HostFills::split(fill, calls));
    STREAMGUARD_TRY(Graphs::add(first, {outline.graph}, calls.front()));
    last = first;
    for (std::size_t i = 1; i < calls.size(); ++i) {
      const Node previous = last;
      STREAMGUARD_TRY(Graphs::add(last, {outline.graph, &previous, 1}, calls[i]));
    }
    return {};
  }

  static Status replace_in(Outline<Runtime>& outline, bool& changed) {
    for (Outline<Runtime>& child : outline.children) STREAMGUARD_TRY(replace_in(child, changed));
    std::vector<Node> nodes = outline.nodes;  // The first node that takes each node's place.
    std::vector<Node> ends = outline.nodes;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (outline.shape.nodes[i].kind != NodeKind::memset) continue;
      Memset fill;
      MemoryPlace place;
      STREAMGUARD_TRY(Graphs::read_fill(nodes[i], fill));
      if (fill.count > 0) STREAMGUARD_TRY(Runtime::locate(fill.to, place));
      if (place.kind != MemoryPlace::Kind::pinned) continue;
      fill.to = place.on_host;
      STREAMGUARD_TRY(add_chain(outline, fill, nodes[i], ends[i]));
      changed = true;
    }
    for (const auto& [from, to] : outline.shape.edges) {
      if (nodes[from] != outline.nodes[from] || nodes[to] != outline.nodes[to])
        STREAMGUARD_TRY(Graphs::rewire(outline.graph, {}, {}, {ends[from], nodes[to]}));
    }
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (nodes[i] != outline.nodes[i]) STREAMGUARD_TRY(Graphs::destroy_node(outline.nodes[i]));
    }
    return {};
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
