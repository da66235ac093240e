#include <hip/hip_runtime.h>
#include <thrust/execution_policy.h>
#include <thrust/fill.h>

#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_reduce.hpp>
#include <rocprim/device/device_scan.hpp>

#include "primitives.hpp"

namespace test::libraries {

hipError_t reduce(hipStream_t stream, const Arrays& arrays) {
  std::size_t bytes = arrays.length * sizeof(float);
  return rocprim::reduce(arrays.scratch, bytes, arrays.in, arrays.out, arrays.length, rocprim::plus<float>{},
                         stream);
}

hipError_t scan(hipStream_t stream, const Arrays& arrays) {
  std::size_t bytes = arrays.length * sizeof(float);
  return rocprim::inclusive_scan(arrays.scratch, bytes, arrays.in, arrays.out, arrays.length,
                                 rocprim::plus<float>{}, stream);
}

hipError_t sort(hipStream_t stream, const Arrays& arrays) {
  std::size_t bytes = arrays.length * sizeof(float);
  const std::size_t keys = arrays.length / 4;  // The scratch must hold a copy of them, and more.
  return rocprim::radix_sort_keys(arrays.scratch, bytes, arrays.in, arrays.out, keys, 0, 32, stream);
}

hipError_t fill_with_thrust(hipStream_t stream, const Arrays& arrays) {
  auto* const out = reinterpret_cast<double*>(arrays.out);  // With floats, its argument would have padding.
  thrust::fill(thrust::hip::par_nosync.on(stream), out, out + arrays.length / 2, 1.0);
  return hipGetLastError();
}

}  // namespace test::libraries
