#include "virtual_gpu/kernel.hpp"

#include <chrono>
#include <thread>

#include "visit.hpp"

namespace graph_test {
namespace {

VGPU_FUNCTION void dawdle() {
#if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDACC__)
  const long long start = clock64();
  while (clock64() - start < 100'000) {
  }
#else
  std::this_thread::sleep_for(std::chrono::microseconds{400});
#endif
}

}  // namespace

VGPU_KERNEL(visit, (Board * board, unsigned node, Nodes inputs, unsigned salt)) {
  const unsigned value = value_of(*board, inputs, salt);
  if ((board->slow >> node & 1U) != 0) dawdle();
  board->values[node] = value;
}

}  // namespace graph_test
