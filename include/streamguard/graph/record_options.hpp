#pragma once

#include <optional>

#include "streamguard/core/types.hpp"
#include "streamguard/runtime/graph_capabilities.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// The reasons why a replay may not do what the recorded calls would have done. A recording with one of them
/// is refused, and a cache stays eager, unless you accept that hazard because you have seen to it yourself.
struct Hazards {
  /// A copy or a fill uses pageable host memory, which then has to live as long as the graph.
  bool pageable_memory = false;
  /// A module's kernel was launched by a raw call, on a runtime whose capture drops a partial last block.
  /// Accept this only if the threads of each such launch are a multiple of its block.
  bool partial_blocks = false;
  /// Stream-ordered allocations are not freed in the recording, or the runtime may leak in replaying them.
  bool allocations = false;
  bool other_devices = false;   ///< A copy or a fill of another device would run on the graph's device.
  bool unknown_copies = false;  ///< The runtime does not tell which memory a copy uses.
  /// Work has run at once in place of being captured. If this is accepted, the library does not look for it.
  bool escaped_work = false;
};

/// How a body is recorded.
struct RecordOptions {
  CaptureMode mode = CaptureMode::this_thread;  ///< Whose unsafe calls break the capture.
  /// Whether a capture with no operations is accepted, as a no-op that keeps its place in the order. By
  /// default such a capture is an error, because the work usually went to another stream.
  bool allow_empty = false;
  /// What the runtime is trusted with when it runs this recording. The default is `graph_capabilities()`.
  std::optional<GraphCapabilities> capabilities{};
  Hazards accept{};  ///< The hazards that are no reason to refuse the recording.
};

STREAMGUARD_END_NAMESPACE
