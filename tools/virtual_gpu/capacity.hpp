// How much memory each GPU has, which VGPU_MEMORY sets.
#pragma once

#include <cstddef>
#include <vector>

namespace vgpu {

/// In bytes, for each GPU. A bad value of VGPU_MEMORY ends the process.
const std::vector<std::size_t>& gpu_capacities();

}  // namespace vgpu
