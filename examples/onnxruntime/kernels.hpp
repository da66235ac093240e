// The provider's GPU code, as the host compiler sees it.
#pragma once

#include <cstddef>

#if defined(ELEMENTWISE_CUDA)
#include <cuda_runtime_api.h>
using NativeStream = cudaStream_t;
#else
#include <hip/hip_runtime_api.h>
using NativeStream = hipStream_t;
#endif

// It is as wide as a pointer, since stray bytes in the padding of an argument would make two recordings
// differ.
enum class Operation : std::size_t { relu, neg, add, mul };

/// out = operation(a, b), with broadcasting. Dimensions are listed from the innermost outwards.
struct Elementwise {
  static constexpr std::size_t max_rank = 8;

  struct Input {
    const float* data;
    std::size_t strides[max_rank];  ///< 0 where the input is repeated.
  };

  Operation operation;
  Input a, b;
  float* out;
  std::size_t count;
  std::size_t rank;
  std::size_t extents[max_rank];
};

void launch(const Elementwise& job, NativeStream stream);
