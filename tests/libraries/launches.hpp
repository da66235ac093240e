// The launches that reach the virtual GPUs. The libraries' kernels compute nothing there, so this list is all
// that a test can judge their work by. It leaves out HIP's own kernels for copies and fills.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace test::libraries {

struct Launch {
  std::string kernel;
  std::array<unsigned, 3> threads;  // the grid, in a unit that shows a partial block
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  int gpu;
  std::string arguments;
};
using Launches = std::vector<Launch>;

/// Those that have run since the last call, in their order. It waits for nothing.
Launches take_launches();

/// The first way in which `got` is not `wanted`, as a sentence, or nothing if they are equal.
std::string difference(const Launches& got, const Launches& wanted);

}  // namespace test::libraries
