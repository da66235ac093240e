// Prints each GPU's architecture and memory, and whether it can allocate half of that and more than all of
// it.
#include <hip/hip_runtime_api.h>

#include <cstdio>

namespace {

bool fits(std::size_t bytes) {
  void* memory = nullptr;
  return hipMalloc(&memory, bytes) == hipSuccess && hipFree(memory) == hipSuccess;
}

}  // namespace

int main() {
  int count = 0;
  if (hipGetDeviceCount(&count) != hipSuccess) return 1;
  for (int gpu = 0; gpu < count; ++gpu) {
    hipDeviceProp_t properties{};
    std::size_t available = 0;
    std::size_t total = 0;
    if (hipSetDevice(gpu) != hipSuccess || hipGetDeviceProperties(&properties, gpu) != hipSuccess) return 1;
    if (hipMemGetInfo(&available, &total) != hipSuccess) return 1;
    std::printf("GPU %d: %zu MiB, half %s, more %s\n", gpu, total >> 20, fits(total / 2) ? "fits" : "fails",
                fits(total + 4096) ? "fits" : "fails");
    std::printf("It is a %s.\n", properties.gcnArchName);
  }
}
