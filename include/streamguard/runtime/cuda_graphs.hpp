#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "streamguard/runtime/cuda.hpp"
#include "streamguard/runtime/graph_types.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// CUDA's graphs. The members mean what those of HipGraphs mean.
struct CudaGraphs {
  using Stream = Cuda::Stream;
  using Graph = Cuda::NativeGraph;
  using Node = Cuda::Node;
  using Exec = cudaGraphExec_t;
  using Event = Cuda::Event;
  using Place = Placement<Graph, Node>;

  /// CUDA orders the launches of one executable graph, and `follow_launches` finds their end afterwards.
  static constexpr bool tracks_launches = true;
  static constexpr bool has_node_priority = true;
  static constexpr bool children_can_branch = true;
  static constexpr bool can_branch(const GraphProfile&) noexcept { return true; }
  static constexpr bool host_nodes_run_once() noexcept { return false; }
  static constexpr bool captures_module_launches() noexcept { return true; }
  static constexpr bool can_update(const GraphProfile&) noexcept { return true; }
  static constexpr bool can_update_child(const GraphProfile&) noexcept { return true; }
  static constexpr bool can_change_kernel() noexcept { return true; }
  static constexpr bool can_fill(const Memset&) noexcept { return true; }
  static constexpr std::size_t update_budget(std::size_t) noexcept { return SIZE_MAX; }

  // Capture

  static Status begin_capture(Stream stream, CaptureMode mode) noexcept {
    return Cuda::check(cudaStreamBeginCapture(stream, Cuda::native_mode(mode)), "cudaStreamBeginCapture",
                       stream);
  }
  static Status continue_after(Stream stream, Node node) noexcept {
    return Cuda::check(
        cudaStreamUpdateCaptureDependencies(stream, &node, nullptr, 1, cudaStreamSetCaptureDependencies),
        "cudaStreamUpdateCaptureDependencies", stream);
  }
  static Status end_capture(Stream stream, Graph /*building*/, Graph& graph) noexcept {
    Graph captured = nullptr;
    STREAMGUARD_TRY(Cuda::check(cudaStreamEndCapture(stream, &captured), "cudaStreamEndCapture", stream));
    graph = captured;
    return {};
  }

  // Graphs

  static Status create_graph(Graph& graph) noexcept {
    return Cuda::check(cudaGraphCreate(&graph, 0), "cudaGraphCreate");
  }
  static Status clone_graph(Graph& clone, Graph graph) noexcept {
    return Cuda::check(cudaGraphClone(&clone, graph), "cudaGraphClone", graph);
  }
  static Status destroy_graph(Graph graph) noexcept {
    return Cuda::check(cudaGraphDestroy(graph), "cudaGraphDestroy", graph);
  }
  static Status child_graph(Node node, Graph& child) noexcept {
    return Cuda::check(cudaGraphChildGraphNodeGetGraph(node, &child), "cudaGraphChildGraphNodeGetGraph",
                       node);
  }
  static Status nodes(Graph graph, std::vector<Node>& found) {
    return fetch_all(found, [&](Node* out, std::size_t& count) {
      return Cuda::check(cudaGraphGetNodes(graph, out, &count), "cudaGraphGetNodes", graph);
    });
  }
  static Status edges(Graph graph, std::vector<Node>& from, std::vector<Node>& to) {
    to.clear();
    return fetch_all(from, [&](Node* out, std::size_t& count) {
      to.resize(count);
      std::vector<cudaGraphEdgeData> data(count);  // Left out, the query fails if an edge carries data.
      return Cuda::check(
          cudaGraphGetEdges(graph, out, out ? to.data() : nullptr, out ? data.data() : nullptr, &count),
          "cudaGraphGetEdges", graph);
    });
  }
  static Status describe(Node node, NodeKind& kind, std::uintptr_t& variant) noexcept {
    cudaGraphNodeType type{};
    STREAMGUARD_TRY(Cuda::check(cudaGraphNodeGetType(node, &type), "cudaGraphNodeGetType", node));
    kind = kind_of(type);
    variant = static_cast<std::uintptr_t>(type);
    return {};
  }

  // Nodes

  static Status add_empty(Node& node, const Place& at) noexcept {
    return Cuda::check(cudaGraphAddEmptyNode(&node, at.graph, at.after, at.count), "cudaGraphAddEmptyNode");
  }
  static Status add(Node& node, const Place& at, KernelCall call) noexcept {
    return with_params(call, [&](const CUDA_KERNEL_NODE_PARAMS& params) {
      return Cuda::check_driver(Cuda::driver().add_kernel_node(&node, at.graph, at.after, at.count, &params),
                                "cuGraphAddKernelNode", call.function);
    });
  }
  static Status add(Node& node, const Place& at, const Copy& copy) noexcept {
    return Cuda::check(cudaGraphAddMemcpyNode1D(&node, at.graph, at.after, at.count, copy.to, copy.from,
                                                copy.bytes, cudaMemcpyDefault),
                       "cudaGraphAddMemcpyNode1D", copy.to);
  }
  static Status add(Node& node, const Place& at, const Memset& memset) noexcept {
    const auto params = memset_params<cudaMemsetParams>(memset);
    return Cuda::check(cudaGraphAddMemsetNode(&node, at.graph, at.after, at.count, &params),
                       "cudaGraphAddMemsetNode", memset.to);
  }
  static Status add(Node& node, const Place& at, const HostCall& call) noexcept {
    const cudaHostNodeParams params{call.function, call.data};
    return Cuda::check(cudaGraphAddHostNode(&node, at.graph, at.after, at.count, &params),
                       "cudaGraphAddHostNode");
  }
  static Status add_event_record(Node& node, const Place& at, Event event) noexcept {
    return Cuda::check(cudaGraphAddEventRecordNode(&node, at.graph, at.after, at.count, event),
                       "cudaGraphAddEventRecordNode", event);
  }
  static Status add_event_wait(Node& node, const Place& at, Event event) noexcept {
    return Cuda::check(cudaGraphAddEventWaitNode(&node, at.graph, at.after, at.count, event),
                       "cudaGraphAddEventWaitNode", event);
  }
  static Status add_child(Node& node, const Place& at, Graph child) noexcept {
    return Cuda::check(cudaGraphAddChildGraphNode(&node, at.graph, at.after, at.count, child),
                       "cudaGraphAddChildGraphNode", child);
  }
  static Status set_priority(Node kernel, int priority) noexcept {
    cudaKernelNodeAttrValue value{};
    value.priority = priority;
    return Cuda::check(cudaGraphKernelNodeSetAttribute(kernel, cudaLaunchAttributePriority, &value),
                       "cudaGraphKernelNodeSetAttribute", kernel);
  }

  // Executable graphs

  /// Without `node_priorities` every kernel takes the priority of the launch stream.
  static Status instantiate(Exec& exec, Graph graph, const GraphProfile&, DeviceId,
                            bool node_priorities) noexcept {
    const unsigned long long flags = node_priorities ? cudaGraphInstantiateFlagUseNodePriority : 0;
    return Cuda::check(cudaGraphInstantiateWithFlags(&exec, graph, flags), "cudaGraphInstantiateWithFlags",
                       graph);
  }
  static Status destroy_exec(Exec exec) noexcept {
    return Cuda::check(cudaGraphExecDestroy(exec), "cudaGraphExecDestroy", exec);
  }
  static Status launch(Exec exec, Stream stream) noexcept {
    return Cuda::check_driver(Cuda::driver().launch_graph(exec, stream), "cuGraphLaunch", stream);
  }

  /// Makes `stream` wait for every launch so far. An upload is ordered behind them and runs nothing.
  static Status follow_launches(Exec exec, Stream stream) noexcept {
    return Cuda::check(cudaGraphUpload(exec, stream), "cudaGraphUpload", exec);
  }

  static Status update(Exec exec, Graph graph) noexcept {
    cudaGraphExecUpdateResultInfo result{};
    return Cuda::check(cudaGraphExecUpdate(exec, graph, &result), "cudaGraphExecUpdate", exec);
  }
  static Status update(Exec exec, Node node, KernelCall call) noexcept {
    return with_params(call, [&](const CUDA_KERNEL_NODE_PARAMS& params) {
      return Cuda::check_driver(Cuda::driver().set_kernel_node(exec, node, &params),
                                "cuGraphExecKernelNodeSetParams", exec);
    });
  }
  static Status update(Exec exec, Node node, const Copy& copy) noexcept {
    return Cuda::check(
        cudaGraphExecMemcpyNodeSetParams1D(exec, node, copy.to, copy.from, copy.bytes, cudaMemcpyDefault),
        "cudaGraphExecMemcpyNodeSetParams1D", exec);
  }
  static Status update(Exec exec, Node node, const Memset& memset) noexcept {
    const auto params = memset_params<cudaMemsetParams>(memset);
    return Cuda::check(cudaGraphExecMemsetNodeSetParams(exec, node, &params),
                       "cudaGraphExecMemsetNodeSetParams", exec);
  }
  static Status update_child(Exec exec, Node node, Graph child) noexcept {
    return Cuda::check(cudaGraphExecChildGraphNodeSetParams(exec, node, child),
                       "cudaGraphExecChildGraphNodeSetParams", exec);
  }

  // Kernels

  static Status launch_kernel(Stream stream, KernelCall call) noexcept {
    return with_params(call, [&](const CUDA_KERNEL_NODE_PARAMS& p) {
      return Cuda::check_driver(
          Cuda::driver().launch_kernel(p.func, p.gridDimX, p.gridDimY, p.gridDimZ, p.blockDimX, p.blockDimY,
                                       p.blockDimZ, p.sharedMemBytes, stream, p.kernelParams, p.extra),
          "cuLaunchKernel", stream);
    });
  }

 private:
  // Only the driver takes module functions, so both kinds of kernel go through it.
  template <class Use>
  static Status with_params(KernelCall& call, const Use& use) noexcept {
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, call.packed, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &call.packed_bytes, CU_LAUNCH_PARAM_END};
    CUDA_KERNEL_NODE_PARAMS params{};
    if (call.arguments) {
      STREAMGUARD_TRY(Cuda::check(cudaGetFuncBySymbol(&params.func, call.function), "cudaGetFuncBySymbol",
                                  call.function));
      params.kernelParams = call.arguments;
    } else {
      params.func = static_cast<CUfunction>(const_cast<void*>(call.function));
      if (call.packed_bytes > 0) params.extra = extra;
    }
    params.gridDimX = call.config.grid.x;
    params.gridDimY = call.config.grid.y;
    params.gridDimZ = call.config.grid.z;
    params.blockDimX = call.config.block.x;
    params.blockDimY = call.config.block.y;
    params.blockDimZ = call.config.block.z;
    params.sharedMemBytes = call.config.shared_bytes;
    return use(params);
  }

  static constexpr NodeKind kind_of(cudaGraphNodeType type) noexcept {
    // clang-format off
    switch (type) {
      case cudaGraphNodeTypeKernel: return NodeKind::kernel;
      case cudaGraphNodeTypeMemcpy: return NodeKind::copy;
      case cudaGraphNodeTypeMemset: return NodeKind::memset;
      case cudaGraphNodeTypeHost: return NodeKind::host;
      case cudaGraphNodeTypeGraph: return NodeKind::child;
      case cudaGraphNodeTypeEmpty: return NodeKind::empty;
      case cudaGraphNodeTypeWaitEvent: return NodeKind::event_wait;
      case cudaGraphNodeTypeEventRecord: return NodeKind::event_record;
      case cudaGraphNodeTypeMemAlloc: case cudaGraphNodeTypeMemFree: return NodeKind::allocation;
      default: return NodeKind::other;
    }
    // clang-format on
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
