// Questions for the virtual GPUs. They are looked up at run time, so the same program runs on real GPUs.
// No function here calls HIP or waits for a GPU, and all are thread-safe. live_signals and allocated_bytes
// first let HIP's handler thread finish what is due, so they do wait for a host callback that is running.
#pragma once

#include "abi.hpp"

namespace vgpu {

/// Whether this process runs on virtual GPUs.
inline bool active() { return detail::api() != nullptr; }

/// The GPU whose memory holds `address`; -1 for host memory (pinned too), freed memory and real GPUs.
inline int device_of(const void* address) {
  const auto* api = detail::api();
  return api != nullptr ? api->device_of(address) : -1;
}

/// HSA signals that the runtime has created and not destroyed; 0 on real GPUs.
inline long live_signals() {
  const auto* api = detail::api();
  return api != nullptr ? api->live_signals() : 0;
}

/// Hardware queues; 0 on real GPUs. HIP keeps a destroyed stream's queue for the next stream.
inline long live_queues() {
  const auto* api = detail::api();
  return api != nullptr ? api->live_queues() : 0;
}

/// Packets that the calling thread's calls have put on hardware queues; 0 on real GPUs.
inline long queued_packets() {
  const auto* api = detail::api();
  return api != nullptr ? api->queued_packets() : 0;
}

/// Device and pinned memory, the runtime's own included; 0 on real GPUs.
inline long allocated_bytes() {
  const auto* api = detail::api();
  return api != nullptr ? api->allocated_bytes() : 0;
}

/// Launches that `device` has started of kernels called `name` in VGPU_KERNEL; 0 on real GPUs.
inline long kernel_runs(const char* name, int device) {
  const auto* api = detail::api();
  return api != nullptr ? api->kernel_runs(name, device) : 0;
}

/// The number of kernels that have ended on `device` since its last release at system scope; 0 on real GPUs.
/// A real GPU need not have shown the host what those kernels wrote. HIP's own kernels for copies, fills and
/// values count too, and a release on any of the GPU's queues resets the count.
///
/// The count ignores which memory a kernel wrote, its own fences and atomics, the scopes of acquires, and the
/// copy engine. A kernel is counted just after its writes appear, so a thread that polls memory must also
/// poll the count. After hipStreamWriteValue64 it is 1, for the write's own kernel, which a release precedes.
inline long unreleased_kernels(int device) {
  const auto* api = detail::api();
  return api != nullptr ? api->unreleased_kernels(device) : 0;
}

/// Discards what kernels have noted so far with vgpu::note.
inline void forget_notes() {
  if (const auto* api = detail::api()) {
    api->forget_notes();
  }
}

/// Launches that have noted `label`, however many of their threads did; 0 on real GPUs.
inline long noted(unsigned label) {
  const auto* api = detail::api();
  return api != nullptr ? api->noted(label) : 0;
}

/// Whether the packets guarantee that the launch which noted `later` started after the one which noted
/// `earlier` had ended. With several of either: whether one of `later` follows all of `earlier`. False if
/// either has not been noted, and so on real GPUs.
///
/// Two streams that share a hardware queue are ordered by it. So is all work submitted after HIP has seen
/// a launch finished; to ask what holds however long launches take, submit them while their stream is held.
inline bool follows(unsigned later, unsigned earlier) {
  const auto* api = detail::api();
  return api != nullptr && api->follows(later, earlier);
}

}  // namespace vgpu
