// The virtual GPUs have no caches, so a fence changes no memory here. They only count the kernels whose
// writes a real GPU could still be keeping from the host.
#pragma once

#include <atomic>
#include <cstdint>

namespace vgpu {

/// All queues of a GPU share one of these, as they share the cache that a release writes back.
class alignas(64) Fences {
 public:
  static Fences& of(int device);

  /// A queue calls this once a packet's work is done, and before it signals the packet's completion.
  void packet_ended(std::uint16_t header, bool is_kernel);

  [[nodiscard]] long unreleased_kernels() const { return unreleased_.load(std::memory_order_relaxed); }

 private:
  // The count is relaxed, so that TSan does not take it for order between queues.
  std::atomic<long> unreleased_{0};
};

/// Returns 0 if there is no such GPU.
long count_unreleased(int device);

}  // namespace vgpu
