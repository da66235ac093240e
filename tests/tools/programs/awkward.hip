// Usage: awkward notes|absent|variable
// Its code object has a second metadata note, and lacks one of the program's kernels.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <string>

#if __clang_major__ >= 18
#define METADATA_VERSION "[1, 2]"
#else
#define METADATA_VERSION "[1, 1]"
#endif

__device__ int variable = 1;

// This note comes ahead of the one that the compiler writes for the kernels. Assembly kernels have such
// values.
__global__ void noted(int* out) {
#if defined(__HIP_DEVICE_COMPILE__)
  asm volatile(
      ".amdgpu_metadata\n"
      "amdhsa.version: " METADATA_VERSION
      "\n"
      "amdhsa.kernels: []\n"
      "custom.config: {small: -1, large: -100000, ratio: 0.3, flag: true}\n"
      ".end_amdgpu_metadata");
#endif
  *out = variable;
}

#if !defined(__HIP_DEVICE_COMPILE__)
__global__ void absent(int* out) { *out = 0; }
#endif

int main(int argc, char** argv) {
  const std::string what = argc > 1 ? argv[1] : "";
  int* out = nullptr;
  if (hipMalloc(&out, sizeof *out) != hipSuccess) return 1;
  // No error is looked at, as in many programs.
  if (what == "variable") static_cast<void>(hipMemcpyToSymbol(HIP_SYMBOL(variable), &argc, sizeof argc));
  if (what == "notes") noted<<<1, 1>>>(out);
#if !defined(__HIP_DEVICE_COMPILE__)
  if (what == "absent") absent<<<1, 1>>>(out);
#endif
  std::puts("went on");
  return hipFree(out) != hipSuccess;
}
