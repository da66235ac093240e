// A library that is stripped, and that calls HIP from deep within a function that it does not export.
#include <hip/hip_runtime_api.h>

extern "C" __attribute__((visibility("default"))) int deep_bystander() { return 0; }

namespace {

__attribute__((noinline)) int descend(int depth, void* data, hipStream_t stream) {
  const volatile int result =
      depth == 0 ? hipMemsetAsync(data, 0, 64, stream) : descend(depth - 1, data, stream);
  return result;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int deep_fill(void* data, hipStream_t stream) {
  const volatile int result = descend(100, data, stream);
  return result;
}
