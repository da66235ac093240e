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
///
/// **Capacity.** The least recently used key makes room, in an order that is approximate among concurrent
/// hits. A body with no key counts once for each stream. A cache that keeps evicting graphs before they have
/// paid off records a new key only after 64 more calls, and `fallback_reason` is then `limit_exceeded`.
///
/// **Memory.** Beyond `max_bytes` the least recently used keys lose their graphs. An evicted graph is freed
/// once its launches are done, and while such graphs hold more than `max_bytes` again, nothing is recorded.
/// When memory runs out, all the caches of the device give graphs up:
///
/// - If a pool, an Allocator or the building of a graph runs out, dropped graphs and idle pools free their
///   memory. Then the least recently used graphs go until the request fits; at a pool's limit, those with its
///   blocks go first. The request waits for all that the device's release queues hold, for those graphs'
///   launches, and for the whole device if a pool has idle memory.
/// - A recording that still does not fit frees its blocks, and the body runs eagerly.
/// - If an eager step does not fit beside the blocks of its own graph, the key stays eager. One call fails
///   first, unless the pool's peak so far has foretold it.
/// - A raw call in a body or an eager step, such as `hipMalloc`, fails once. All graphs then go and the pools
///   give back what is idle, so that the next call fits.
///
/// A graph stays while a call is using it or recording its key, and a request waits 100 ms for such a call. A
/// Graph that you hold and a command buffer's traces always stay. So do the graphs of another plugin's
/// caches, unless your pool was created with one of that plugin's release queues.
///
/// A key that has lost its graph is eager for 16 calls, and four times as long after each further loss,
/// unless the graph had 16 hits. Meanwhile `fallback_reason` is `limit_exceeded` or `out_of_memory`, and
/// `replay` fails with `not_found`. A key records again at once if its graph went because a pool's shared
/// scratch has moved, or because it kept a freed block when the cache built another graph with blocks.
///
/// **Verifying.** With `verify`, the call that records a key runs both a replay and the body from the same
/// contents of the key's buffers, and leaves them with the effect of one run. On a difference the key stays
/// eager, and `fallback_reason` names the buffer and the first byte. Hits cost nothing more.
///
/// - The work runs several times, eager steps included, and only the key's buffers are put back. Declare
///   every buffer that it updates, and let no other stream write them meanwhile. Do not verify work with
///   other effects, such as a collective operation.
/// - Warm-up and recording calls wait for the stream and keep several copies of the buffers on the host, so
///   verify in tests or during start-up.
/// - A missing write shows only if it changes its buffer in one of those calls, so warm up with realistic
///   data.
/// - Work whose bits differ from run to run stays eager, and so does a key that declares no buffer.
struct GraphCacheOptions {
  /// The most keys that the cache holds, including keys that are warming up or have failed. A key that is
  /// recorded in every call keeps up to 64 graphs, and all such keys together at most `capacity` further
  /// ones.
  std::size_t capacity = 256;
  /// The number of eager calls before a key is recorded, in which allocations can settle.
  std::size_t warmups = 2;
  bool enabled = true;     ///< If false, every call runs eagerly.
  RecordOptions record{};  ///< How the keys are recorded.
  /// Whether the cache compares a replay with an eager run before it keeps a graph.
  bool verify = false;
  /// Whether the caller's stream itself is recorded, so that the work of library handles which are bound to
  /// it is in the graph. Other threads may use that stream only through the library. If this is false, the
  /// body gets a private stream while it is recorded, and work on any other stream is missing from the graph.
  /// The stream of an XLA handler is always treated so.
  bool exclusive_streams = true;
  GraphChecks checks{};  ///< The checks that are made.
  /// The most bytes that the cache's graphs hold, in pools' blocks and in the runtime. 0 stands for a quarter
  /// of the device's memory, and `SIZE_MAX` lifts the bound. The key that was recorded last keeps its graph
  /// even if that alone is larger.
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
