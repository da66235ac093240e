#pragma once

// Everything but hosts/, on CUDA, under the short names of streamguard::cuda.

#include "streamguard/api.hpp"
#include "streamguard/cuda_stream.hpp"
#include "streamguard/runtime/cuda_graphs.hpp"
#include "streamguard/runtime/cuda_mapping.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace cuda {
STREAMGUARD_OTHER_NAMES(::streamguard::Cuda, inline)
}  // namespace cuda
STREAMGUARD_END_NAMESPACE
