#pragma once

#include <cstddef>
#include <cstdint>

#include "streamguard/graph/record_options.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// What a cache does so that a replay does what the body would have done. Switch a check off only if you know
/// that your bodies do not need it.
struct GraphChecks {
  /// Whether a key's body is skipped only once two recordings in a row were equal. Otherwise one is enough.
  bool confirm_keys = true;
  /// Whether a graph is checked against a new recording once memory that it points into has been freed.
  bool watch_memory = true;
  /// Whether work that may use the same undeclared memory runs in order, on whatever streams.
  bool order_memory = true;
};

/// How a GraphCache, or a provider's cache, treats its keys.
struct GraphCacheOptions {
  /// The most keys that the cache holds, including keys that are warming up or have failed. Keys that are
  /// recorded in every call may have as many further graphs between them.
  std::size_t capacity = 256;
  /// The number of eager calls before a key is recorded, in which allocations can settle.
  std::size_t warmups = 2;
  bool enabled = true;     ///< If false, every call runs eagerly.
  RecordOptions record{};  ///< How the keys are recorded.
  /// Whether the cache, before it keeps a graph, compares a replay with an eager run over the key's buffers,
  /// which must include all that the work writes. Warm-up and recording calls then wait for the stream, and
  /// the recording call runs the work several times and puts the buffers back in between.
  bool verify = false;
  /// Whether the caller's stream itself is recorded, so that the work of library handles which are bound to
  /// it is in the graph. Other threads may use that stream only through the library. If this is false, the
  /// body gets a private stream while it is recorded, and work on any other stream is missing from the graph.
  bool exclusive_streams = true;
  GraphChecks checks{};  ///< The checks that are made.
  /// The most bytes that the cache's graphs hold, in pools' blocks and in the runtime. 0 stands for a quarter
  /// of the device's memory. The key that was recorded last keeps its graph even if that alone is larger.
  std::size_t max_bytes = 0;
};

/// The counters of a cache. Each call of a cache counts in one of the first five counters.
struct GraphCacheCounters {
  std::uint64_t hits = 0;     ///< Calls that launched a graph that was already kept.
  std::uint64_t warmups = 0;  ///< Calls that ran eagerly before the key was recorded.
  std::uint64_t records = 0;  ///< Calls that built and launched a new graph.
  /// Calls whose key failed to record, cannot replay or keeps changing, as found in that call or before.
  std::uint64_t fallbacks = 0;
  /// Calls made while graphs were off, the stream was capturing, or the key's recording was under way or had
  /// to be postponed.
  std::uint64_t bypasses = 0;
  std::uint64_t updates = 0;  ///< Records that updated an evicted graph in place and so instantiated none.
  /// Keys that were evicted to make room. If only this counter rises, the capacity is too small.
  std::uint64_t evictions = 0;
  /// Graphs that were evicted to stay within `max_bytes`, or because memory ran out.
  std::uint64_t memory_evictions = 0;
};

STREAMGUARD_END_NAMESPACE
