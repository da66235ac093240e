#pragma once

// All that the library knows about versions of HIP. No other header compares a version, except to ask whether
// HIP's own headers declare a function. A version is what hipRuntimeGetVersion gives.
//
// Note [Trust only what was shown]
// Each of 6.3, 6.4 and 7.2 breaks graphs in its own way, so a list of defects would always be a release late.
// A capability is therefore granted only to the exact releases on which its test in tools/capabilities has
// passed, which hip_release.hpp tells apart. The opposite rule holds for quirks: each quirk enables a defence
// that is harmless where it is not needed.

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

constexpr int hip_version(int major, int minor, int build = 0) noexcept {
  return major * 10'000'000 + minor * 100'000 + build;
}

struct TestedHip {
  int version;
  const char* release;
  const char* capabilities;  ///< The capabilities, as GraphCapabilities::with reads them.
  /// The GNU build id of the tested library, for a version that other releases are known to share.
  const char* build_id = nullptr;
};

// Each capability is withheld for these reasons:
//   branches       No release has this capability. Before 6.3 an edge from a fork to a join is dropped. 6.3
//                  and 6.4 lose edges of wide forks and of children. 6.4 crashes when its streams share a
//                  hardware queue, and leaks signals. On 7.2 only one root waits for the stream, and later
//                  work misses leaves.
//   children       7.2 crashes from 16 children, or 8 that alternate with other nodes.
//   allocations    5.2 leaves allocations out of a capture. 5.7 loses track of small ones. On 7.2 each
//                  replay takes new memory.
//   copy_updates   7.2 keeps the old copy, runs none or crashes when the kind of memory changes. On 5.2
//                  an update would get past the defence for `foreign_copies_escape`.
//   child_updates  These updates always fail on 5.2. 7.2 crashes, as for `children`.
//   host_nodes     On 5.2 a host node runs ahead of its dependencies from the second launch on. On 7.2 no
//                  system fence precedes a host node, so the node can read stale pinned memory.
// clang-format off
#define STREAMGUARD_HIP_UPDATES "kernel_updates fill_updates device_copy_updates recording_updates "
constexpr TestedHip tested_hips[] = {
    {hip_version(5, 2, 21153), "5.2.3", STREAMGUARD_HIP_UPDATES "children"},
    {hip_version(5, 7, 31921), "5.7.1", STREAMGUARD_HIP_UPDATES "copy_updates children child_updates host_nodes"},
    {hip_version(6, 3, 42134), "6.3.3", STREAMGUARD_HIP_UPDATES "copy_updates children child_updates allocations host_nodes"},
    {hip_version(6, 4, 43484), "6.4.3", STREAMGUARD_HIP_UPDATES "copy_updates children child_updates allocations host_nodes"},
    {hip_version(7, 2, 53211), "7.2.4", STREAMGUARD_HIP_UPDATES, "afd62b782919369ab4ab8a50bbd60edabfe475db"},
};
#undef STREAMGUARD_HIP_UPDATES
// clang-format on

// No release is trusted to map memory into reserved addresses, since a report from AMD's GPUs stands against
// each one. docs/runtimes.md lists the reports.
constexpr bool hip_maps_memory_reliably = false;

#if defined(_WIN32)
constexpr bool on_windows = true;
#else
constexpr bool on_windows = false;
#endif

struct HipQuirks {
  constexpr explicit HipQuirks(int loaded) noexcept : version(loaded) {}

  [[nodiscard]] constexpr bool before(int major, int minor) const noexcept {
    return version < hip_version(major, minor);
  }

  int version;

  // Errors, waits and memory

  /// Any successful call empties the last-error slot, and "not ready" is stored there.
  bool calls_erase_last_error = before(7, 0);
  /// While any capture is open, even a relaxed thread cannot wait for or query another stream. This was seen
  /// on 5.7.
  bool waits_ignore_relaxed_mode = before(6, 2);
  /// The kinds of memory have other numbers, and asking about pageable memory is an error.
  bool old_memory_types = before(6, 0);
  /// HIP does not track the packet of an event. A stream that ends with one queues another packet when it is
  /// destroyed, even after a wait for the stream. This was seen on 6.4.
  bool destroy_queues_a_packet = !before(6, 2) && before(7, 0);
  /// A thread that gives up one of HIP's locks wakes the next thread, which may have taken the lock and ended
  /// by then. The wake-up then writes to freed memory.
  bool locks_wake_dead_threads = !before(6, 4) && before(7, 0);
  /// A fill of narrow elements that stops short of its first 8-byte boundary never ends. This was seen on
  /// 5.2.
  bool short_fills_overrun = before(5, 7);
  /// A write of a value, or a wait for one, crashes on the handle of the per-thread stream. This was seen on
  /// 5.2.
  bool values_crash_per_thread = before(5, 7);
  /// Unregistering memory aborts if a GPU sees it at the host's address. This was seen on 5.2.
  bool unpinning_aborts = before(5, 7);
  /// Mapped memory cannot serve as a pool's blocks. 5.2 and 5.7 map none, 6.3 refuses a fill that reaches
  /// from one mapping into the next, and 6.4 now and then crashes when reserved addresses are freed.
  bool mappings_fail = before(7, 0);

  // Capture

  /// A fork enters itself in its own list instead of its parent's, so the fork captures for ever.
  bool forks_never_leave = before(5, 3);
  /// A capture with two leaves, or a tip that is listed twice, counts as unjoined unless its tips were
  /// replaced.
  bool tips_need_replacing = before(6, 0);
  /// The partial graph of an invalidated capture is forgotten. Later versions delete it.
  bool leaks_invalidated_graph = !before(6, 2) && before(6, 4);
  /// Capturing a stream-ordered allocation or free queues a marker on the stream. This was seen on 5.7.
  bool captured_allocations_queue_markers = before(6, 0);
  /// A module launch runs at once even on a capturing stream. This was seen on 5.2.
  bool module_launches_escape = before(5, 7);
  /// A captured module launch drops its partial last block, and nothing in the node shows that it had one.
  bool captures_drop_partial_blocks = before(7, 0);
  /// Each plain copy that is captured leaks a node of about 500 bytes. This was seen on 7.2, and not on 6.4.
  bool captures_leak_copies = !before(7, 0);
  /// A cooperative launch may become a node, as it does on 6.4.3.
  bool captures_cooperative_launches = !before(6, 4);
  /// A cooperative launch may run at once in a capture, as it does on 6.3.3. The releases between these two
  /// were not tested.
  bool cooperative_launches_escape = before(7, 0);
  /// Asking whether a stream captures visits every stream, and each executable graph owns a stream. A copy of
  /// no bytes answers at once, since it fails only in a capture. The library relies on that behaviour, so
  /// these are exact versions.
  bool capture_query_visits_graphs =
      version == hip_version(6, 3, 42134) || version == hip_version(6, 4, 43484);

  // Graphs

  /// Each executable graph owns a stream, even if it is a chain. This was seen on 6.4, and not on 7.2.
  bool graphs_own_streams = !before(6, 0) && before(7, 2);
  /// The node types have other numbers, and the kinds of copy have types of their own.
  bool old_node_types = before(5, 3);
  /// Asking a copy node for its parameters reads those of a 3D copy, whatever kind of copy the node is.
  bool copies_hide_parameters = before(7, 0);
  /// A copy node within another GPU, or between that GPU and the host, runs on that GPU's null stream, and
  /// nothing waits for the copy. This was seen on 5.2.
  bool foreign_copies_escape = before(5, 7);
  /// A pitched copy node trusts its stated kind of copy. This was seen on 6.4 and 7.2, while 5.7 refuses
  /// another kind.
  bool pitched_copies_trust_kind = !before(6, 0);
  /// A fill node of pinned memory runs when its graph is instantiated, and in no launch. This was seen on
  /// 6.4, and not on 6.3 or 7.2.
  bool loses_pinned_fills = !before(6, 4) && before(7, 2);
  /// A clone's nodes still count as the original's, so a clone cannot be edited. This was seen on 5.2.
  bool clones_share_nodes = before(5, 7);
  /// Updating a node to a kernel with more arguments overruns a buffer. This was seen on 5.2.
  bool new_kernel_overruns = before(5, 7);
  /// A kernel node holds more than its parameters: a partial last block, and whether the launch is
  /// cooperative. An update of a whole graph keeps the old values. This was seen on 7.2.
  bool updates_keep_launch_kind = !before(7, 0);
  /// A node's arguments pass through one unlocked buffer for each kernel, so two threads mix up their
  /// arguments.
  bool threads_mix_arguments = before(6, 3);
  /// Node ids come from an unlocked counter, and the scheduler drops what follows a repeated id. This was
  /// reported for 7.2.4 to 7.13, and the scheduler may have reached any earlier 7.x.
  bool node_ids_race = !before(7, 0) && before(7, 14);
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
