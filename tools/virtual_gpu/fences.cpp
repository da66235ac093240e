#include "fences.hpp"

#include <vector>

#include "agents.hpp"
#include "common.hpp"

namespace vgpu {
namespace {

struct AllFences {
  std::vector<Fences> by_device = std::vector<Fences>(static_cast<std::size_t>(gpu_count()));
};

int release_scope_of(std::uint16_t header) {
  constexpr int mask = (1 << HSA_PACKET_HEADER_WIDTH_SCRELEASE_FENCE_SCOPE) - 1;
  return (header >> HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE) & mask;
}

}  // namespace

Fences& Fences::of(int device) { return the<AllFences>().by_device[static_cast<std::size_t>(device)]; }

void Fences::packet_ended(std::uint16_t header, bool is_kernel) {
  if (release_scope_of(header) == HSA_FENCE_SCOPE_SYSTEM) {
    unreleased_.store(0, std::memory_order_relaxed);
  } else if (is_kernel) {
    unreleased_.fetch_add(1, std::memory_order_relaxed);
  }
}

long count_unreleased(int device) {
  return device >= 0 && device < gpu_count() ? Fences::of(device).unreleased_kernels() : 0;
}

}  // namespace vgpu
