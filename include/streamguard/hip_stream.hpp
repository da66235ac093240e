#pragma once

// The four stream types alone, on HIP. This compiles much faster than <streamguard/hip.hpp>.

#include "streamguard/runtime/hip.hpp"
#include "streamguard/stream_names.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace hip {
STREAMGUARD_STREAM_NAMES(::streamguard::Hip, inline)
using ::streamguard::to_string;
}  // namespace hip
STREAMGUARD_END_NAMESPACE
