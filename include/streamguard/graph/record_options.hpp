#pragma once

#include <optional>

#include "streamguard/core/types.hpp"
#include "streamguard/runtime/graph_capabilities.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// The reasons why a replay may not do what the recorded calls would have done. A recording with one of them
/// is refused, and a cache stays eager, unless you accept that hazard because you have seen to it yourself.
///
/// Some recordings are refused whatever you accept: one with another GPU's kernel, and on HIP one with a
/// stream-ordered free of memory from outside. If that body also keeps a new allocation, a cache fails the
/// call. HIP does not tell which GPU a captured kernel was meant for, and the library knows only if its own
/// calls forked that GPU's stream, so do not fork across GPUs with a raw wait.
///
/// **Escaped work** is work that HIP runs at once in place of capturing it. Its sign is a stream that was
/// idle before the body and is busy after it:
///
/// - If the null stream had work in the warm-up of a body with no eager step, a cache goes on warming up
///   until a call shows none.
/// - If the recorded stream or a fork had work, a recorder or a trace refuses the graph. A cache fails that
///   call with `not_replayable`, since the work ran out of order, and later calls are eager.
/// - If the null stream had work and gets no more for 50 ms, a recorder or a trace refuses the graph. A cache
///   fails the call on a blocking stream or where the body would have to run again, and otherwise takes the
///   sign as unclear.
/// - If the sign is unclear, or the work may be another thread's, as it may without `exclusive_streams`, a
///   recorder or a trace keeps the graph. A cache launches the recording, is eager for a while, and looks
///   again.
///
/// There is no sign on a stream that was busy already, nor of null-stream work that is over and that any
/// blocking stream has waited for. A sign is unclear if the thread is preempted while it looks. CUDA gives
/// none: there a launch on the null stream breaks the capture of a blocking stream, and goes unnoticed beside
/// any other.
///
/// Looking makes a recorder, a trace, and a key's warm-up and first recordings wait: up to 0.4 ms for busy
/// streams, and up to 20 ms for an idle one to answer. After a sign they wait up to 0.15 s, and the next
/// recordings give each busy stream 20 ms. To see the null stream, the library keeps one stream with a
/// hardware queue of its own for each GPU, and closing that GPU's last recorder, cache or command buffer
/// waits for the null-stream work that they have seen.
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
