// A program that links this has its HIP use the newer parts of HSA. Queues are made from descriptions, with
// their rings in device memory. Packets are claimed by comparing, launches are extended dispatches, and the
// engine's copies are batches of two entries.
#pragma once

#include "newer_calls.hpp"

namespace vgpu_test {

struct Rerouted {
  std::uint16_t copy_type = vgpu::CopyRequest::linear;  ///< The program may choose a swap.
  int batches = 0;
  int launches = 0;
  std::uint64_t last_kernel = 0;
};

Rerouted& rerouted();

}  // namespace vgpu_test
