#pragma once

#include <cstddef>
#include <cstdint>

#include "streamguard/graph/record_options.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// How a GraphCache, or a provider's cache, treats its keys.
struct GraphCacheOptions {
  /// The most keys that the cache holds, including keys that are warming up or have failed.
  std::size_t capacity = 256;
  /// The number of eager calls before a key is recorded, in which allocations can settle.
  std::size_t warmups = 2;
  bool enabled = true;     ///< If false, every call runs eagerly.
  RecordOptions record{};  ///< How the keys are recorded.
  /// Whether the cache, before it keeps a graph, compares a replay with an eager run over the key's buffers,
  /// which must include all that the work writes. Warm-up and recording calls then wait for the stream, and
  /// the recording call runs the work several times and puts the buffers back in between.
  bool verify = false;
};

/// The counters of a cache. Each call of a cache counts in one of the first five counters.
struct GraphCacheCounters {
  std::uint64_t hits = 0;     ///< Calls that replayed a graph.
  std::uint64_t warmups = 0;  ///< Calls that ran eagerly before the key was recorded.
  std::uint64_t records = 0;  ///< Calls that recorded and launched a graph.
  /// Calls whose key failed to record or cannot replay, as found in that call or before.
  std::uint64_t fallbacks = 0;
  /// Calls made while graphs were off, the stream was capturing, or the key's recording was under way or had
  /// to be postponed.
  std::uint64_t bypasses = 0;
  std::uint64_t updates = 0;  ///< Records that updated an evicted graph in place and so instantiated none.
  /// Keys that were evicted to make room. If only this counter rises, the capacity is too small.
  std::uint64_t evictions = 0;
};

STREAMGUARD_END_NAMESPACE
