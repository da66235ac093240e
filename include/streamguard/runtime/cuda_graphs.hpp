#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "streamguard/runtime/detail/cuda_kernels.hpp"
#include "streamguard/runtime/graph_capabilities.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// CUDA's graphs, as runtime/detail/contract.hpp defines them.
struct CudaGraphs : CudaKernels {
  using Event = Cuda::Event;
  using CudaKernels::add;
  using CudaKernels::update;

  /// CUDA documents all of these capabilities, and refuses an update that it cannot make.
  static GraphCapabilities shown_capabilities() noexcept {
    GraphCapabilities all;
    GraphCapabilities::for_each(
        [&](const char* /*name*/, bool GraphCapabilities::*flag) { all.*flag = true; });
    return all;
  }

  static constexpr bool orders_launches = true;
  static constexpr bool execs_are_costly = false;
  static constexpr bool has_node_priority = true;
  static constexpr bool has_conditional_nodes = true;
  static constexpr bool tells_argument_sizes = true;
  static constexpr bool readbacks_need_fence = false;
  static constexpr bool can_edit_clones() noexcept { return true; }
  static constexpr bool can_nest_in_any_capture(const GraphCapabilities&) noexcept { return true; }
  static constexpr bool can_branch(const GraphProfile&) noexcept { return true; }
  static constexpr bool frees_outside_memory = true;
  static constexpr bool loses_pinned_fills() noexcept { return false; }
  static constexpr bool drops_partial_blocks() noexcept { return false; }
  /// A capture costs a fraction of what the launches would, beyond a fixed cost of several launches.
  static constexpr bool is_patching_cheaper(std::size_t nodes, std::size_t changed) noexcept {
    return nodes >= 8 + changed / 2;
  }
  static constexpr bool is_update_cheaper(std::size_t) noexcept { return true; }
  /// On an H100 with CUDA 13.0 a graph took 108 KiB, and each kernel 2.6 KiB on the device and 7.6 KiB on the
  /// host.
  static constexpr std::size_t bytes_of_graph(std::size_t nodes) noexcept {
    return (108 + 10 * nodes) << 10U;
  }
  static constexpr bool can_change_kernel() noexcept { return true; }
  static constexpr std::size_t update_budget(std::size_t) noexcept { return SIZE_MAX; }

  static Status validate(const LaunchConfig& config) noexcept {
    const Dim3& grid = config.grid;
    if (grid.x <= INT32_MAX && grid.y <= UINT16_MAX && grid.z <= UINT16_MAX) return {};
    return error(Errc::invalid_argument, "a grid of (%u, %u, %u) blocks exceeds (2^31 - 1, 65535, 65535)",
                 grid.x, grid.y, grid.z);
  }

  // Capture

  static Status begin_capture(Stream stream, CaptureMode mode) noexcept {
    return Cuda::check(cudaStreamBeginCapture(stream, Cuda::native_mode(mode)), "cudaStreamBeginCapture",
                       stream);
  }
  static Status continue_after(Stream stream, const Node* tips, std::size_t count) noexcept {
    return Cuda::check_driver(Cuda::driver().update_tips(stream, const_cast<Node*>(tips), nullptr, count,
                                                         CU_STREAM_SET_CAPTURE_DEPENDENCIES),
                              "cuStreamUpdateCaptureDependencies", stream);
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
  static Status destroy_node(Node node) noexcept {
    return Cuda::check(cudaGraphDestroyNode(node), "cudaGraphDestroyNode", node);
  }
  /// An edge is only found together with its data, so this function asks for the edges again.
  static Status rewire(Graph graph, std::vector<Node> from, std::vector<Node> to,
                       const std::vector<Node>& order) {
    std::vector<CUgraphEdgeData> data;
    if (!from.empty()) {
      STREAMGUARD_TRY(edges_with_data(graph, from, to, data));
      STREAMGUARD_TRY(Cuda::check_driver(
          Cuda::driver().remove_edges(graph, from.data(), to.data(), data.data(), from.size()),
          "cuGraphRemoveDependencies", graph));
    }
    if (order.size() < 2) return {};
    return Cuda::check_driver(
        Cuda::driver().add_edges(graph, order.data(), order.data() + 1, nullptr, order.size() - 1),
        "cuGraphAddDependencies", graph);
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
  static Status list(Graph graph, GraphListing<Node>& listing) {
    std::vector<CUgraphEdgeData> data;
    STREAMGUARD_TRY(nodes(graph, listing.nodes));
    return edges_with_data(graph, listing.from, listing.to, data);
  }
  static Status is_empty(Graph graph, bool& empty) noexcept {
    std::size_t count = 0;
    const cudaError_t error = cudaGraphGetNodes(graph, nullptr, &count);
    empty = count == 0;
    return Cuda::check(error, "cudaGraphGetNodes", graph);
  }

  /// An edge with data lets a kernel begin before the one ahead of it has ended, so it does not count.
  static Status dependencies(Node node, std::vector<Node>& found) {
    std::vector<CUgraphEdgeData> data;
    STREAMGUARD_TRY(fetch_all(found, [&](Node* out, std::size_t& count) {
      data.resize(count);
      return Cuda::check_driver(Cuda::driver().dependencies(node, out, out ? data.data() : nullptr, &count),
                                "cuGraphNodeGetDependencies", node);
    }));
    std::size_t kept = 0;
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (data[i].from_port == 0 && data[i].type == 0) found[kept++] = found[i];
    }
    found.resize(kept);
    return {};
  }

  static Status describe(Node node, NodeKind& kind, std::uintptr_t& variant) noexcept {
    CUgraphNodeType type{};
    STREAMGUARD_TRY(Cuda::check(Cuda::driver().node_type(node, &type), "cuGraphNodeGetType", node));
    kind = kind_of(type);
    variant = static_cast<std::uintptr_t>(type);
    return {};
  }
  static Status read_kind(Node node, NodeKind& kind) noexcept {
    std::uintptr_t variant = 0;
    return describe(node, kind, variant);
  }
  static Status read_fill(Node node, Memset& memset) noexcept {
    cudaMemsetParams params{};
    STREAMGUARD_TRY(
        Cuda::check(cudaGraphMemsetNodeGetParams(node, &params), "cudaGraphMemsetNodeGetParams", node));
    memset = memset_of(params);
    return {};
  }
  static Status read_host_call(Node node, HostCall& call) noexcept {
    cudaHostNodeParams params{};
    STREAMGUARD_TRY(
        Cuda::check(cudaGraphHostNodeGetParams(node, &params), "cudaGraphHostNodeGetParams", node));
    call = {params.fn, params.userData};
    return {};
  }

  static Status read_event(Node node, NodeKind kind, Event& event) noexcept {
    return kind == NodeKind::event_record ? Cuda::check(cudaGraphEventRecordNodeGetEvent(node, &event),
                                                        "cudaGraphEventRecordNodeGetEvent", node)
                                          : Cuda::check(cudaGraphEventWaitNodeGetEvent(node, &event),
                                                        "cudaGraphEventWaitNodeGetEvent", node);
  }

  static Status read_allocation(Node node, Allocation& allocation) noexcept {
    cudaGraphNodeType type{};
    cudaMemAllocNodeParams params{};
    STREAMGUARD_TRY(Cuda::check(cudaGraphNodeGetType(node, &type), "cudaGraphNodeGetType", node));
    STREAMGUARD_TRY(type == cudaGraphNodeTypeMemFree
                        ? Cuda::check(cudaGraphMemFreeNodeGetParams(node, &params.dptr),
                                      "cudaGraphMemFreeNodeGetParams", node)
                        : Cuda::check(cudaGraphMemAllocNodeGetParams(node, &params),
                                      "cudaGraphMemAllocNodeGetParams", node));
    allocation = {params.dptr, params.bytesize};
    return {};
  }

  struct Reader {
    explicit Reader(Graph /*graph*/) noexcept {}

    static Status admit_copy(Node node, CopyReach& copy) noexcept {
      cudaMemcpy3DParms params{};
      STREAMGUARD_TRY(
          Cuda::check(cudaGraphMemcpyNodeGetParams(node, &params), "cudaGraphMemcpyNodeGetParams", node));
      copy = CopyReach::of(params);
      return {};
    }
    static Status describe_copy(Node node, Copy& copy, Details& details) {
      cudaMemcpy3DParms params{};
      STREAMGUARD_TRY(
          Cuda::check(cudaGraphMemcpyNodeGetParams(node, &params), "cudaGraphMemcpyNodeGetParams", node));
      copy = {params.dstPtr.ptr, params.srcPtr.ptr, params.extent.width};
      if (!is_linear_copy(params)) add_copy_details(params, details);
      return {};
    }
    static Status describe_fill(Node node, Memset& fill, Details& details) {
      cudaMemsetParams params{};
      STREAMGUARD_TRY(
          Cuda::check(cudaGraphMemsetNodeGetParams(node, &params), "cudaGraphMemsetNodeGetParams", node));
      fill = memset_of(params);
      if (params.height > 1) details.insert(details.end(), {params.width, params.height, params.pitch});
      return {};
    }
    static Status describe_rest(bool /*has_module_kernels*/, Details& /*details*/) noexcept { return {}; }
    static Status require_sound() noexcept { return {}; }
    static Status is_linear_fill(Node node, bool& linear) noexcept {
      cudaMemsetParams params{};
      const cudaError_t error = cudaGraphMemsetNodeGetParams(node, &params);
      linear = params.height <= 1;
      return Cuda::check(error, "cudaGraphMemsetNodeGetParams", node);
    }
    /// This function is never needed, since any capture can take a child.
    static Status add_copy_of(Node& /*node*/, const Place& /*at*/, Node /*original*/,
                              NodeKind /*kind*/) noexcept {
      return {Errc::unsupported, "nodes are not copied on CUDA"};
    }
  };

  // Nodes

  static Status add_empty(Node& node, const Place& at) noexcept {
    return Cuda::check(cudaGraphAddEmptyNode(&node, at.graph, at.after, at.count), "cudaGraphAddEmptyNode");
  }
  static Status add(Node& node, const Place& at, const Copy& copy) noexcept {
    return Cuda::check(cudaGraphAddMemcpyNode1D(&node, at.graph, at.after, at.count, copy.to, copy.from,
                                                copy.bytes, cudaMemcpyDefault),
                       "cudaGraphAddMemcpyNode1D", copy.to);
  }
  /// A kernel stores the value sooner than a copy node, which has to go through a copy engine.
  static Status add(Node& node, const Place& at, const Readback& readback) noexcept {
    Status status = with_reader(readback.copy, [&](const KernelCall& call) { return add(node, at, call); });
    return status.code() == Errc::unsupported ? add(node, at, readback.copy) : status;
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

  /// An upload is ordered behind the launches, and runs nothing.
  static Status follow_launches(Exec exec, Stream stream) noexcept {
    return Cuda::check(cudaGraphUpload(exec, stream), "cudaGraphUpload", exec);
  }

  static Status can_update(Graph /*graph*/, const GraphProfile& profile, bool& can) noexcept {
    can = profile.can_nest();
    return {};
  }
  static Status update(Exec exec, Graph graph) noexcept {
    cudaGraphExecUpdateResultInfo result{};
    return Cuda::check(cudaGraphExecUpdate(exec, graph, &result), "cudaGraphExecUpdate", exec);
  }
  static Status update(Exec exec, Node node, const Copy& copy) noexcept {
    return Cuda::check(
        cudaGraphExecMemcpyNodeSetParams1D(exec, node, copy.to, copy.from, copy.bytes, cudaMemcpyDefault),
        "cudaGraphExecMemcpyNodeSetParams1D", exec);
  }
  static Status update(Exec exec, Node node, const Readback& readback) noexcept {
    Status status =
        with_reader(readback.copy, [&](const KernelCall& call) { return update(exec, node, call, true); });
    return status.code() == Errc::unsupported ? update(exec, node, readback.copy) : status;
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

 private:
  /// Without room for the data, the query fails if an edge carries any.
  static Status edges_with_data(Graph graph, std::vector<Node>& from, std::vector<Node>& to,
                                std::vector<CUgraphEdgeData>& data) {
    to.clear();
    return fetch_all(from, [&](Node* out, std::size_t& count) {
      to.resize(count);
      data.resize(count);
      return Cuda::check_driver(
          Cuda::driver().edges(graph, out, out ? to.data() : nullptr, out ? data.data() : nullptr, &count),
          "cuGraphGetEdges", graph);
    });
  }

  static constexpr NodeKind kind_of(CUgraphNodeType type) noexcept {
    // clang-format off
    switch (type) {
      case CU_GRAPH_NODE_TYPE_KERNEL: return NodeKind::kernel;
      case CU_GRAPH_NODE_TYPE_MEMCPY: return NodeKind::copy;
      case CU_GRAPH_NODE_TYPE_MEMSET: return NodeKind::memset;
      case CU_GRAPH_NODE_TYPE_HOST: return NodeKind::host;
      case CU_GRAPH_NODE_TYPE_GRAPH: return NodeKind::child;
      case CU_GRAPH_NODE_TYPE_EMPTY: return NodeKind::empty;
      case CU_GRAPH_NODE_TYPE_WAIT_EVENT: return NodeKind::event_wait;
      case CU_GRAPH_NODE_TYPE_EVENT_RECORD: return NodeKind::event_record;
      case CU_GRAPH_NODE_TYPE_MEM_ALLOC: case CU_GRAPH_NODE_TYPE_MEM_FREE: return NodeKind::allocation;
      case CU_GRAPH_NODE_TYPE_CONDITIONAL: return NodeKind::conditional;
      default: return NodeKind::other;
    }
    // clang-format on
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
