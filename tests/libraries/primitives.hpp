// Calls of rocPRIM and rocThrust, which are templates that only hipcc can compile.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstddef>

namespace test::libraries {

/// Each array has `length` elements.
struct Arrays {
  float* in;
  float* out;
  float* scratch;
  std::size_t length;
};

hipError_t reduce(hipStream_t stream, const Arrays& arrays);
hipError_t scan(hipStream_t stream, const Arrays& arrays);
hipError_t sort(hipStream_t stream, const Arrays& arrays);
hipError_t fill_with_thrust(hipStream_t stream, const Arrays& arrays);

}  // namespace test::libraries
