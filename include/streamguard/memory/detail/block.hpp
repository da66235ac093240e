#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "streamguard/core/detail/cache_line.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A part of a segment. A block that is not free is taken. Each segment ends with a taken block of no bytes.
struct alignas(cache_line) Block {
  [[nodiscard]] void* pointer() const noexcept { return reinterpret_cast<void*>(address); }
  [[nodiscard]] std::uintptr_t end() const noexcept { return address + bytes; }
  [[nodiscard]] bool ends_segment() const noexcept { return bytes == 0; }
  [[nodiscard]] bool fills_segment() const noexcept { return !before && after->ends_segment(); }

  std::uintptr_t address = 0;
  std::size_t bytes = 0;
  Block* before = nullptr;  ///< The block's neighbours in the segment.
  Block* after = nullptr;
  /// The next block in the bucket while this block is taken, or the next spare block.
  Block* next = nullptr;
  Block* left = nullptr;  ///< The block's children while it is in a FreeBlocks.
  Block* right = nullptr;
  bool free = false;
  std::uint8_t bin = 0;  ///< The block's bin in a FreeBlocks.
  /// Small blocks have segments of their own, so that no small block keeps a large segment in use.
  bool for_small = false;

  // What the pool knows about a taken block.
  bool live = false;        ///< Whether the user has the block.
  bool plain = true;        ///< Whether only the stream that frees the block has a claim on it.
  bool orphaned = false;    ///< Whether the stream that the block was allocated on has been closed.
  bool left_graph = false;  ///< Whether a part of a graph's scratch has been in use outside its recording.

  /// The last free of any of these bytes, in the count of frees of the arena that has the segment.
  std::uint64_t freed_at = 0;
  /// The identity of the stream that the block was allocated on, or that its graph is first launched on.
  std::optional<std::uint64_t> identity;
  /// The handle of the stream that the block was allocated on, in a capture too. The stream may be gone.
  void* stream = nullptr;
  std::uint32_t holds = 0;  ///< The number of graphs and streams that keep the block from being reused.

  /// What an open recording knows about a part of its scratch.
  struct InRecording {
    std::uint32_t bin = 0;
    std::uint32_t lane = 0;
    std::uint32_t frees = 0;    ///< The count of its lane's frees when the block became spare.
    std::uint16_t awaited = 0;  ///< The number of other lanes that its lane has yet to follow.
    bool is_spare = false;
  } recorded;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
