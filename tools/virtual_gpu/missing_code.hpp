// Ends a program when it needs kernels that were not compiled for the virtual GPUs' architecture.
#pragma once

#include <string_view>

namespace vgpu {

/// Call it for each code object that HIP loads.
void end_if_placeholder(std::string_view code_object);

}  // namespace vgpu
