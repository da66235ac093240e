#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "streamguard/core/detail/cache_line.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

struct Segment;

/// A part of a segment. A block that is not free is taken.
struct alignas(cache_line) Block {
  [[nodiscard]] void* pointer() const noexcept { return reinterpret_cast<void*>(address); }

  std::uintptr_t address = 0;
  std::size_t bytes = 0;
  Segment* segment = nullptr;
  Block* before = nullptr;  ///< The block's neighbours in the segment.
  Block* after = nullptr;
  /// The next block in the bucket while this block is taken, or the next spare block.
  Block* next = nullptr;
  Block* left = nullptr;  ///< The block's children in its tree while it is free.
  Block* right = nullptr;
  bool free = false;

  // What the pool knows about a taken block.
  bool live = false;        ///< Whether the user has the block.
  bool plain = true;        ///< Whether only the stream that frees the block has a claim on it.
  bool lendable = false;    ///< Whether only recordings have used the block, each of which has freed it.
  std::uint32_t holds = 0;  ///< The number of graphs and streams that keep the block from being reused.
  /// The identity of the stream that the block was allocated on, outside a capture.
  std::optional<std::uint64_t> identity;
  /// The handle of the stream that the block was allocated on, in a capture too. The stream may be gone.
  void* stream = nullptr;
};

/// One allocation from the pool's source.
struct Segment {
  Segment(std::size_t size, bool of_small) : bytes(size), for_small(of_small), first(new Block) {
    first->bytes = size;
    first->segment = this;
  }
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment() {
    while (first) delete std::exchange(first, first->after);
  }

  [[nodiscard]] bool is_unused() const noexcept { return first->free && !first->after; }

  const std::size_t bytes;
  /// Small blocks have segments of their own, so that no small block keeps a large segment in use.
  const bool for_small;
  Block* first;
  /// The segment's last free, in the count of frees of the arena that has the segment.
  std::uint64_t last_free = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
