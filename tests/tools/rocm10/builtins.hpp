// Launches kernels that have the names and parameters of ROCm 10's own, with arguments such as its HIP
// passes.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace vgpu_test {

/// `pattern` must last until the fill has run.
hipError_t launch_fill(hipStream_t stream, unsigned char* to, std::size_t bytes, const unsigned char* pattern,
                       std::size_t pattern_bytes);

struct BatchEntry {
  const void* from;
  void* to;
  std::uint64_t units;
  std::uint32_t unit;
  std::uint32_t more_bytes;
};

hipError_t launch_copies(hipStream_t stream, const BatchEntry* entries, unsigned count);

// One of the two words is null.
hipError_t launch_increment(hipStream_t stream, std::uint32_t* narrow, std::uint64_t* wide, std::uint64_t by);
hipError_t launch_decrement(hipStream_t stream, std::uint32_t* narrow, std::uint64_t* wide, std::uint64_t by);

hipError_t launch_wait_for_at_least(hipStream_t stream, std::uint64_t* word, std::uint64_t value);

}  // namespace vgpu_test
