#pragma once

#include <algorithm>
#include <vector>

#include "streamguard/graph/detail/signatures.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Sets `hazard`, unless it is set, if the capture may have dropped the partial last block of a launch.
/// `whole` lists the launches that had none. A child was looked at when it was recorded. The device must be
/// current.
template <class Runtime>
Status find_partial_block(typename Runtime::NativeGraph graph, std::vector<typename Runtime::Node> whole,
                          Signatures<Runtime>& signatures, Status& hazard) {
  using Graphs = typename Runtime::Graphs;
  if (!Graphs::drops_partial_blocks()) return {};
  std::vector<typename Runtime::Node> nodes;
  STREAMGUARD_TRY(Graphs::nodes(graph, nodes));
  std::sort(whole.begin(), whole.end());
  for (auto node = nodes.begin(); node != nodes.end() && hazard.ok(); ++node) {
    NodeKind kind{};
    KernelCall call;
    Details unused;
    STREAMGUARD_TRY(Graphs::read_kind(*node, kind));
    if (kind != NodeKind::kernel || std::binary_search(whole.begin(), whole.end(), *node)) continue;
    STREAMGUARD_TRY(Graphs::read_kernel(*node, call, unused));
    STREAMGUARD_TRY(signatures.classify(call));
    const Dim3 block = call.config.block;
    if (!call.module || block.x * block.y * block.z == 1) continue;
    const char* name = Graphs::kernel_name(call);
    hazard =
        error(Errc::not_replayable,
              "this runtime's capture drops a partial last block, and does not show whether the launch of "
              "%.200s had one",
              name ? name : "a module's kernel");
  }
  return {};
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
