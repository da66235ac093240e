// CMakeLists.txt builds this in the ways that real software is built.
#include <hip/hip_runtime.h>

__global__ void first(int* out) { *out = 1; }
__global__ void second(int* out) { *out = 2; }
__global__ void third(int* out) { *out = 3; }

int main() {
  for (const auto kernel : {first, second, third}) kernel<<<1, 1>>>(nullptr);
  return hipDeviceSynchronize() != hipSuccess;
}
