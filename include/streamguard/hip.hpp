#pragma once

// Everything but hosts/, on HIP, under the short names of streamguard::hip.

#include "streamguard/api.hpp"
#include "streamguard/hip_stream.hpp"
#include "streamguard/runtime/hip_graphs.hpp"
#include "streamguard/runtime/hip_mapping.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace hip {
STREAMGUARD_OTHER_NAMES(::streamguard::Hip, inline)
}  // namespace hip
STREAMGUARD_END_NAMESPACE
