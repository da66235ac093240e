// Kernels that have no twin.
#include <hip/hip_runtime.h>

__global__ void orphan(int* p) { *p = 1; }

__global__ void stood_in_for(int* p, double by) { *p = static_cast<int>(by); }

__global__ void padded(char /*first*/, long /*second*/, short /*third*/) {}

// The name of HIP's own copy kernel, with arguments that no known release gives it.
extern "C" __global__ void __amd_rocclr_copyBuffer(const int* from, int* to) { *to = *from; }
