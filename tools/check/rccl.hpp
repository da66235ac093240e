// RCCL has one kernel, whose argument lists the collectives, sends and receives of a launch.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "kernel_name.hpp"

namespace vgpu::check {

bool is_rccls(const KernelName& kernel);

struct RcclBuffer {
  std::uint16_t offset;  // of its address in the argument
  bool is_written;
};

/// Returns none for a list that was too long for the argument, and so lies in memory.
std::vector<RcclBuffer> find_rccl_buffers(std::string_view argument);

}  // namespace vgpu::check
