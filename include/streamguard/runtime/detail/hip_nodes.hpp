#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "streamguard/runtime/detail/hip_capture.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Functions that make, edit and describe HIP's graphs, node by node.
struct HipNodes : HipCapture {
  using Event = Hip::Event;
  using Place = Placement<Graph, Node>;

  static Status create_graph(Graph& graph) noexcept {
    return Hip::check(hipGraphCreate(&graph, 0), "hipGraphCreate");
  }
  static Status clone_graph(Graph& clone, Graph graph) noexcept {
    return Hip::check(hipGraphClone(&clone, graph), "hipGraphClone", graph);
  }
  static Status destroy_node(Node node) noexcept {
    return Hip::check(hipGraphDestroyNode(node), "hipGraphDestroyNode", node);
  }
  static Status child_graph(Node node, Graph& child) noexcept {
    return Hip::check(hipGraphChildGraphNodeGetGraph(node, &child), "hipGraphChildGraphNodeGetGraph", node);
  }

  static Status rewire(Graph graph, const std::vector<Node>& from, const std::vector<Node>& to,
                       const std::vector<Node>& order) noexcept {
    if (!from.empty()) {
      STREAMGUARD_TRY(Hip::check(hipGraphRemoveDependencies(graph, from.data(), to.data(), from.size()),
                                 "hipGraphRemoveDependencies", graph));
    }
    if (order.size() < 2) return {};
    return Hip::check(hipGraphAddDependencies(graph, order.data(), order.data() + 1, order.size() - 1),
                      "hipGraphAddDependencies", graph);
  }

  STREAMGUARD_INLINE static Status read_kind(Node node, NodeKind& kind) noexcept {
    int type = 0;
    STREAMGUARD_TRY(type_of(node, type));
    kind = kind_of(type);
    return {};
  }

  static Status describe(Node node, NodeKind& kind, std::uintptr_t& variant) noexcept {
    int type = 0;
    STREAMGUARD_TRY(type_of(node, type));
    kind = kind_of(type);
    variant = static_cast<std::uintptr_t>(type);
    // Nothing tells whether a launch is cooperative, but one kernel is launched in one way.
    if (kind == NodeKind::kernel &&
        (Hip::quirks().new_kernel_overruns || Hip::quirks().updates_keep_launch_kind)) {
      hipKernelNodeParams params{};
      STREAMGUARD_TRY(read(node, params));
      variant = reinterpret_cast<std::uintptr_t>(params.func) + (params.kernelParams ? 0U : 1U);
    }
    return {};
  }

  static Status read_fill(Node node, Memset& memset) noexcept {
    hipMemsetParams params{};
    STREAMGUARD_TRY(read(node, params));
    memset = memset_of(params);
    return {};
  }

  static Status read_host_call(Node node, HostCall& call) noexcept {
    hipHostNodeParams params{};
    STREAMGUARD_TRY(Hip::check(hipGraphHostNodeGetParams(node, &params), "hipGraphHostNodeGetParams", node));
    call = {params.fn, params.userData};
    return {};
  }

  static Status read_event(Node node, NodeKind kind, Event& event) noexcept {
    return kind == NodeKind::event_record ? Hip::check(hipGraphEventRecordNodeGetEvent(node, &event),
                                                       "hipGraphEventRecordNodeGetEvent", node)
                                          : Hip::check(hipGraphEventWaitNodeGetEvent(node, &event),
                                                       "hipGraphEventWaitNodeGetEvent", node);
  }

  static Status read_allocation([[maybe_unused]] Node node, Allocation& allocation) noexcept {
    allocation = {};
#if HIP_VERSION >= 50500000
    int type = 0;
    STREAMGUARD_TRY(type_of(node, type));
    if (type == free_type) {
      void* address = nullptr;
      STREAMGUARD_TRY(
          Hip::check(hipGraphMemFreeNodeGetParams(node, &address), "hipGraphMemFreeNodeGetParams", node));
      allocation.address = address;
    } else {
      hipMemAllocNodeParams params{};
      STREAMGUARD_TRY(
          Hip::check(hipGraphMemAllocNodeGetParams(node, &params), "hipGraphMemAllocNodeGetParams", node));
      allocation = {params.dptr, params.bytesize};
    }
#endif
    return {};
  }

  static Status add_empty(Node& node, const Place& at) noexcept {
    const auto lock = lock_node_ids();
    return Hip::check(hipGraphAddEmptyNode(&node, at.graph, at.after, at.count), "hipGraphAddEmptyNode");
  }
  static Status add(Node& node, const Place& at, KernelCall call) noexcept {
    return add(node, at, KernelParams{call}.native);
  }
  static Status add(Node& node, const Place& at, const Readback& readback) noexcept {
    return add(node, at, readback.copy);
  }
  static Status add(Node& node, const Place& at, const Copy& copy) noexcept {
    STREAMGUARD_TRY(require_ordered(copy, Errc::unsupported));
    const auto lock = lock_node_ids();
    return Hip::check(hipGraphAddMemcpyNode1D(&node, at.graph, at.after, at.count, copy.to, copy.from,
                                              copy.bytes, hipMemcpyDefault),
                      "hipGraphAddMemcpyNode1D", copy.to);
  }
  static Status add(Node& node, const Place& at, const Memset& memset) noexcept {
    return add(node, at, memset_params<hipMemsetParams>(memset));
  }
  static Status add(Node& node, const Place& at, const HostCall& call) noexcept {
    const hipHostNodeParams params{call.function, call.data};
    const auto lock = lock_node_ids();
    return Hip::check(hipGraphAddHostNode(&node, at.graph, at.after, at.count, &params),
                      "hipGraphAddHostNode");
  }
  static Status add_event_record(Node& node, const Place& at, Event event) noexcept {
    const auto lock = lock_node_ids();
    return Hip::check(hipGraphAddEventRecordNode(&node, at.graph, at.after, at.count, event),
                      "hipGraphAddEventRecordNode", event);
  }
  static Status add_event_wait(Node& node, const Place& at, Event event) noexcept {
    const auto lock = lock_node_ids();
    return Hip::check(hipGraphAddEventWaitNode(&node, at.graph, at.after, at.count, event),
                      "hipGraphAddEventWaitNode", event);
  }
  static Status add_child(Node& node, const Place& at, Graph child) noexcept {
    const auto lock = lock_node_ids();
    return Hip::check(hipGraphAddChildGraphNode(&node, at.graph, at.after, at.count, child),
                      "hipGraphAddChildGraphNode", child);
  }

  /// Adds the kernel to a graph that is then destroyed.
  static Status try_as_node(const KernelCall& call) noexcept {
    Graph scratch = nullptr;
    Node node = nullptr;
    STREAMGUARD_TRY(create_graph(scratch));
    Status status = add(node, {scratch}, call);
    keep_first(status, destroy_graph(scratch));
    return status;
  }

  // These functions read and add nodes with HIP's own parameter types.

  static Status read(Node node, hipKernelNodeParams& params) noexcept {
    return Hip::check(hipGraphKernelNodeGetParams(node, &params), "hipGraphKernelNodeGetParams", node);
  }
  static Status read(Node node, hipMemsetParams& params) noexcept {
    return Hip::check(hipGraphMemsetNodeGetParams(node, &params), "hipGraphMemsetNodeGetParams", node);
  }
  static Status read(Node node, hipMemcpy3DParms& params) noexcept {
    return Hip::check(hipGraphMemcpyNodeGetParams(node, &params), "hipGraphMemcpyNodeGetParams", node);
  }
  static Status add(Node& node, const Place& at, const hipKernelNodeParams& params) noexcept {
    const auto lock = lock_hip_if(Hip::quirks().threads_mix_arguments || Hip::quirks().node_ids_race);
    return Hip::check(hipGraphAddKernelNode(&node, at.graph, at.after, at.count, &params),
                      "hipGraphAddKernelNode", params.func);
  }
  static Status add(Node& node, const Place& at, const hipMemsetParams& params) noexcept {
    const auto lock = lock_node_ids();
    return Hip::check(hipGraphAddMemsetNode(&node, at.graph, at.after, at.count, &params),
                      "hipGraphAddMemsetNode", params.dst);
  }
  static Status add(Node& node, const Place& at, const hipMemcpy3DParms& params) noexcept {
    const auto lock = lock_node_ids();
    return Hip::check(hipGraphAddMemcpyNode(&node, at.graph, at.after, at.count, &params),
                      "hipGraphAddMemcpyNode", params.dstPtr.ptr);
  }

  /// Gives the type as a number, since the names differ between the headers.
  static Status type_of(Node node, int& type) noexcept {
    hipGraphNodeType native = hipGraphNodeTypeEmpty;
    STREAMGUARD_TRY(Hip::check(hipGraphNodeGetType(node, &native), "hipGraphNodeGetType", node));
    type = static_cast<int>(native);
    return {};
  }

  /// Refuses a copy that a graph of the current device would not keep in its order.
  static Status require_ordered(const Copy& copy, Errc refusal) noexcept {
    if (!Hip::quirks().foreign_copies_escape || !copy.to || !copy.from) return {};
    int own = 0;
    MemoryPlace to;
    MemoryPlace from;
    STREAMGUARD_TRY(Hip::current_device(own));
    STREAMGUARD_TRY(Hip::locate(copy.to, to));
    STREAMGUARD_TRY(Hip::locate(copy.from, from));
    const int writes = to.kind == MemoryPlace::Kind::device ? to.device : -1;
    const int reads = from.kind == MemoryPlace::Kind::device ? from.device : -1;
    const int runs_on = (std::max)(writes, reads);
    if (runs_on < 0 || runs_on == own || (writes >= 0 && reads >= 0 && writes != reads)) return {};
    return error(
        refusal,
        "this runtime would not wait for a copy on device %d in a graph of device %d; queue it outside",
        runs_on, own);
  }

  /// A 3D fill of one row in each slice shows only in its pitch.
  static bool is_one_row(const hipMemsetParams& fill) noexcept {
    return fill.height <= 1 && fill.pitch <= fill.width * fill.elementSize;
  }

  /// Among the old node types, 9 is a 1D copy, and 10 and 11 are such copies from and to a symbol.
  static bool is_old_linear_copy(int type) noexcept {
    return Hip::quirks().old_node_types && type >= 9 && type <= 11;
  }

 protected:
  /// HIP's parameters for a kernel call. The object points into itself and into the call.
  struct KernelParams {
    explicit KernelParams(KernelCall& call) noexcept
        : extra{HIP_LAUNCH_PARAM_BUFFER_POINTER, call.packed, HIP_LAUNCH_PARAM_BUFFER_SIZE,
                &call.packed_bytes, HIP_LAUNCH_PARAM_END} {
      const auto& [grid, block, shared_bytes] = call.config;
      native.func = const_cast<void*>(call.function);
      native.gridDim = {grid.x, grid.y, grid.z};
      native.blockDim = {block.x, block.y, block.z};
      native.sharedMemBytes = shared_bytes;
      native.kernelParams = call.arguments;
      native.extra = call.arguments ? nullptr : extra;
    }
    KernelParams(const KernelParams&) = delete;
    KernelParams& operator=(const KernelParams&) = delete;

    void* extra[5];
    hipKernelNodeParams native{};
  };

 private:
  static constexpr int free_type = 11;

  static NodeKind kind_of(int type) noexcept {
    if (is_old_linear_copy(type)) return NodeKind::copy;
    // clang-format off
    switch (Hip::quirks().old_node_types ? type - 1 : type) {
      case 0: return NodeKind::kernel;
      case 1: case 12: case 13: return NodeKind::copy;
      case 2: return NodeKind::memset;
      case 3: return NodeKind::host;
      case 4: return NodeKind::child;
      case 5: return NodeKind::empty;
      case 6: return NodeKind::event_wait;
      case 7: return NodeKind::event_record;
      case 10: case free_type: return NodeKind::allocation;
      default: return NodeKind::other;
    }
    // clang-format on
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
