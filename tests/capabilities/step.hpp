// The kernel of every node whose order is checked.
#pragma once

#include "../../tools/capabilities/footprint.hpp"
#include "support/vendor.hpp"

#if defined(__HIP__) || defined(__CUDACC__)
#define CAPABILITY_TEST_KERNEL __global__
#else
#define CAPABILITY_TEST_KERNEL
#endif

namespace capability_test {

using capabilities::Footprint;

/// Launch it with one thread. `clock` is in device memory, where atomic operations work on every GPU.
CAPABILITY_TEST_KERNEL void step(Footprint* footprint, unsigned* clock, unsigned label, unsigned salt);

}  // namespace capability_test
