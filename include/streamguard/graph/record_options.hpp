#pragma once

#include <optional>

#include "streamguard/core/types.hpp"
#include "streamguard/runtime/graph_capabilities.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// How a body is recorded.
struct RecordOptions {
  CaptureMode mode = CaptureMode::this_thread;  ///< Whose unsafe calls break the capture.
  /// Whether a capture with no operations is accepted, as a no-op that keeps its place in the order. By
  /// default such a capture is an error, because the work usually went to another stream.
  bool allow_empty = false;
  /// What the runtime is trusted with when it runs this recording. The default is `graph_capabilities()`.
  std::optional<GraphCapabilities> capabilities{};
};

STREAMGUARD_END_NAMESPACE
