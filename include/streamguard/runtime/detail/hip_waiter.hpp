#pragma once

#include <utility>

#include "streamguard/runtime/hip.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The wait for one event through a graph, which this class keeps for the next wait. Only one
/// thread may use a HipWaiter at a time.
class HipWaiter {
 public:
  [[nodiscard]] bool holds_objects() const noexcept { return exec_ != nullptr; }

  /// hipStreamWaitEvent reads the event's stream. The call refuses if that stream is capturing, and does not
  /// wait if another thread is destroying that stream. A graph of one wait node has neither fault. On HIP 7.2
  /// the node reads that stream too, but not if the node follows a kernel, so a wait that ends at once goes
  /// first.
  Status wait_for_event(hipStream_t stream, DeviceId device, hipEvent_t event, void* any_count) noexcept {
    if (std::exchange(device_, device) != device) STREAMGUARD_TRY(close());
    if (!exec_) STREAMGUARD_TRY(build(event));
    if (any_count) STREAMGUARD_TRY(Hip::wait_for_count(stream, any_count, 0));
    return Hip::check(hipGraphLaunch(exec_, stream), "hipGraphLaunch", stream);
  }

  /// Every runtime that was tested allows the graph to be destroyed while its launch is queued.
  Status close() noexcept {
    hipGraphExec_t exec = std::exchange(exec_, nullptr);
    return exec ? Hip::check(hipGraphExecDestroy(exec), "hipGraphExecDestroy", exec) : Status{};
  }

 private:
  STREAMGUARD_COLD Status build(hipEvent_t event) noexcept {
    hipGraph_t graph = nullptr;
    hipGraphNode_t node = nullptr;
    hipGraphExec_t exec = nullptr;
    STREAMGUARD_TRY(Hip::check(hipGraphCreate(&graph, 0), "hipGraphCreate"));
    auto lock = lock_hip_if(Hip::quirks().node_ids_race);
    Status status =
        Hip::check(hipGraphAddEventWaitNode(&node, graph, nullptr, 0, event), "hipGraphAddEventWaitNode");
    lock = {};
    if (status.ok())
      status = Hip::check(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0), "hipGraphInstantiate");
    if (status.ok()) exec_ = exec;
    keep_first(status, Hip::check(hipGraphDestroy(graph), "hipGraphDestroy", graph));
    return status;
  }

  hipGraphExec_t exec_ = nullptr;
  DeviceId device_{-1};
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
