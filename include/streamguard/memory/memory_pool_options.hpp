#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "streamguard/core/result.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Where the blocks of a MemoryPool lie.
enum class MemoryKind {
  device,  ///< The blocks lie in the device's memory.
  /// The blocks lie in host memory that the device can reach. The host may use a block as soon as the block
  /// is allocated.
  pinned,
};

/// A user's allocator that supplies a pool. Both functions are called with the device selected, in relaxed
/// capture mode, from any thread that uses the pool, and must not throw.
struct MemorySource {
  /// Gives memory that is aligned to 256 bytes and that no queued work uses, or null if there is none.
  std::function<void*(std::size_t bytes)> allocate{};
  /// Takes back memory that no queued work uses.
  std::function<void(void* memory, std::size_t bytes)> free{};
};

/// How a MemoryPool gets and keeps its memory.
struct MemoryPoolOptions {
  MemoryKind kind = MemoryKind::device;      ///< The kind of memory that the pool hands out.
  std::size_t limit = SIZE_MAX;              ///< The most that the pool reserves, in bytes.
  std::size_t release_threshold = SIZE_MAX;  ///< What `release_excess` lets the pool keep reserved, in bytes.
  /// Whether the graphs with blocks of this pool share those blocks, as suits shape buckets on one stream.
  /// Such graphs run one after the other, and a recording must free each block that it allocates.
  bool graphs_share_scratch = false;
  MemorySource source{};  ///< The source of the pool's memory, which by default is the runtime.
  /// Whether the pool maps device memory into addresses that it has reserved, so that all freed neighbours
  /// merge. Otherwise it takes separate segments. By default it does so where the runtime is trusted with it.
  std::optional<bool> grows_in_place{};
};

/// What a MemoryPool holds, in bytes, and what it has done.
struct MemoryPoolStats {
  std::size_t in_use = 0;    ///< The bytes that are allocated and not freed.
  std::size_t held = 0;      ///< The bytes that are freed, but kept for a graph or for another stream.
  std::size_t reserved = 0;  ///< The bytes that are taken from the source.
  /// The most that was in use. The value is exact for one stream, and may miss a short peak with several
  /// streams.
  std::size_t peak_in_use = 0;
  std::size_t peak_reserved = 0;         ///< The most that was reserved.
  std::size_t largest_block = 0;         ///< The size of the largest block ever allocated.
  std::uint64_t allocations = 0;         ///< Calls that gave a block.
  std::uint64_t source_allocations = 0;  ///< Calls that took memory from the source.
  std::uint64_t source_frees = 0;        ///< Calls that gave memory back to the source.
};

STREAMGUARD_END_NAMESPACE
