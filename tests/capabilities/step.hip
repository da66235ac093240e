#include "virtual_gpu/kernel.hpp"

#include "step.hpp"

namespace capability_test {
namespace {

VGPU_FUNCTION unsigned tick(unsigned* clock) {
#if defined(__CUDACC__)
  return atomicAdd(clock, 1U);
#else
  return __atomic_fetch_add(clock, 1U, __ATOMIC_RELAXED);
#endif
}

/// Virtual GPUs need no delay, since they tell the order exactly.
VGPU_FUNCTION void dawdle() {
#if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDACC__)
  // The difference is unsigned, so that the loop also ends where the counter is short and wraps.
  const long long start = clock64();
  while (static_cast<unsigned long long>(clock64() - start) < 500'000) {
  }
#endif
}

}  // namespace

VGPU_KERNEL(step, (Footprint * footprint, unsigned* clock, unsigned label, unsigned salt)) {
  vgpu::note(label);
  footprint->began = tick(clock);
  if (footprint->slow != 0) dawdle();
  footprint->salt = salt;
  ++footprint->runs;
  footprint->ended = tick(clock);
}

}  // namespace capability_test
