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
///
/// A pool that grows in place reserves addresses and maps memory at their end, so that all freed neighbours
/// merge. Its blocks of up to 1 MiB still get segments. A pool that grows in segments makes one allocation
/// for each growth, with up to half again as much if buffers are growing, and merges blocks only within a
/// segment. The default is in place on CUDA, if all visible GPUs can reach this one. It is segments on HIP,
/// for pinned memory, with a `source`, and with a `limit` under 64 MiB.
///
/// With `graphs_share_scratch`, the shared blocks are as large as the largest graph needs, in whatever order
/// the graphs come. In segments they have to move as they grow, and a cache then records the smaller graphs
/// again. A Graph that you hold keeps its old blocks, so record those largest first. Such graphs run one
/// after the other, from whatever streams and threads, and a command buffer with two such traces runs as one
/// chain. Since another graph may overwrite any block, a recording fails with `not_replayable` if it leaves
/// one allocated, or if it uses the pool and launches another of its graphs. Inside an eager step of such a
/// graph, a cache runs work that shares the blocks eagerly, and the launch of such a Graph is refused.
struct MemoryPoolOptions {
  MemoryKind kind = MemoryKind::device;      ///< The kind of memory that the pool hands out.
  std::size_t limit = SIZE_MAX;              ///< The most that the pool reserves, in bytes.
  std::size_t release_threshold = SIZE_MAX;  ///< What `release_excess` lets the pool keep reserved, in bytes.
  /// Whether the graphs with blocks of this pool share those blocks, as suits shape buckets on one stream.
  /// Such graphs run one after the other, and a recording must free each block that it allocates.
  bool graphs_share_scratch = false;
  MemorySource source{};  ///< The source of the pool's memory, which by default is the runtime.
  /// Whether the pool grows in place, or else in segments. Set it to false if you share blocks with another
  /// process, since mapped memory has no IPC handle.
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
