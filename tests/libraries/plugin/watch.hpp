// What the plugin asks of HIP and MIGraphX. The program defines some of their functions, and passes the calls
// on.
#pragma once

#include <atomic>

namespace test::libraries {

struct Watch {
  std::atomic<int> compilations{0};
  std::atomic<int> instantiations{0};
  std::atomic<int> graph_launches{0};
  std::atomic<const void*> last_awaited{
      nullptr};  ///< The stream of the latest hipStreamSynchronize to begin.
  /// While it is set, MIGraphX compiles for its reference target in place of the GPU. That one computes, on
  /// the CPU and with none of the GPU's kernels.
  std::atomic<bool> use_reference{false};
};

inline Watch watch;

}  // namespace test::libraries
