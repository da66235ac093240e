#pragma once

// The four stream types alone, on CUDA. This compiles much faster than <streamguard/cuda.hpp>.

#include "streamguard/runtime/cuda.hpp"
#include "streamguard/stream_names.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace cuda {
STREAMGUARD_STREAM_NAMES(::streamguard::Cuda, inline)
using ::streamguard::to_string;
}  // namespace cuda
STREAMGUARD_END_NAMESPACE
