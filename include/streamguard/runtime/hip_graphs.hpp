#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "streamguard/runtime/graph_types.hpp"
#include "streamguard/runtime/hip_capture.hpp"
#include "streamguard/runtime/large_stack.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// HIP's graphs. Every call expects the graph's device to be current.
struct HipGraphs : HipCapture {
  using Exec = hipGraphExec_t;
  using Event = Hip::Event;
  using Place = Placement<Graph, Node>;

  // What the loaded runtime can be trusted with

  /// HIP neither orders the launches of one executable graph nor tells when they are done, so each launch
  /// has to be tracked.
  static constexpr bool tracks_launches = false;

  /// Node priorities are refused by HIP 6 and unused after that.
  static constexpr bool has_node_priority = false;

  /// Whether the scheduler keeps every edge of a branching graph. If not, the graph has to become a chain.
  static bool can_branch(const GraphProfile& graph) noexcept {
    // A child neither waits for a node on another branch nor is waited for, and a launch recurses along
    // paths on the caller's stack.
    if (graph.has_child || graph.longest_path > safe_recursion) return false;
    // An event would keep a bare pointer to one of the graph's own streams, and outlive it.
    if (graph.has_event_record) return false;
    // Instantiating, launching and destroying all take time quadratic in the branches that meet in a join.
    if (graph.branches > 1024) return false;
    // Successors are dealt out to four streams. From the fifth on they rely on the wait of the one before
    // them on their stream, which is not queued yet if that one is a join.
    if (Hip::version() >= 603) return graph.widest_fork_to_join <= 4;
    // The older scheduler drops an edge from a fork to a join, and creates a stream for each branch.
    if (graph.widest_fork_to_join > 0 || graph.branches > 64) return false;
    // In HIP 5 only one root waits for earlier work on the launch stream.
    return graph.roots == 1 || Hip::version() >= 600;
  }

  /// A child's branches escape the waits of its parent.
  static constexpr bool children_can_branch = false;

  /// In HIP 5.2 a clone's nodes still count as the original's, so it takes no new edge.
  static bool can_rewire_clones() noexcept { return Hip::version() >= 507; }

  /// In HIP 5.2 a host node runs at once, ahead of its dependencies, in every launch after the first.
  static bool host_nodes_run_once() noexcept { return Hip::version() < 507; }

  /// HIP 5.2 runs a module launch at once even on a capturing stream.
  static bool captures_module_launches() noexcept { return Hip::version() >= 507; }

  /// An update reports success but keeps the old arguments inside a child (HIP 6.3), and a launch that is
  /// already queued calls a host node's new function. After HIP 5.2 no query tells a 1D copy from a 3D one,
  /// yet an update casts one to the other.
  static bool can_update(const GraphProfile& graph) noexcept {
    return !graph.has_child && !graph.has_host && (!graph.has_copy || Hip::version() < 503);
  }

  /// Updating a child always fails in HIP 5.2. It pairs nodes by age, which is their order only in a graph
  /// that was recorded as a chain.
  static bool can_update_child(const GraphProfile& child) noexcept {
    return Hip::version() >= 600 && child.is_chain() && !child.rewired && can_update(child);
  }

  /// HIP 5.2 overruns a buffer when a node's new kernel takes more arguments than the old one.
  static bool can_change_kernel() noexcept { return Hip::version() >= 507; }

  /// HIP 5.2 fills without end when a fill of narrow elements stops short of its first 8-byte boundary.
  static bool can_fill(const Memset& memset) noexcept {
    const std::size_t head = (8 - reinterpret_cast<std::uintptr_t>(memset.to) % 8) % 8;
    return Hip::version() >= 507 || memset.count * memset.element_bytes >= head;
  }

  /// How many node updates an executable graph may take before it is rebuilt. Each one takes new device
  /// memory for its arguments, which is freed only with the graph. Rebuilding this rarely adds a few percent.
  static constexpr std::size_t update_budget(std::size_t node_count) noexcept {
    return 1024 + 32 * node_count;
  }

  // Graphs

  static Status create_graph(Graph& graph) noexcept {
    return Hip::check(hipGraphCreate(&graph, 0), "hipGraphCreate");
  }
  static Status clone_graph(Graph& clone, Graph graph) noexcept {
    return Hip::check(hipGraphClone(&clone, graph), "hipGraphClone", graph);
  }
  static Status child_graph(Node node, Graph& child) noexcept {
    return Hip::check(hipGraphChildGraphNodeGetGraph(node, &child), "hipGraphChildGraphNodeGetGraph", node);
  }

  /// An update in place needs equal kinds and equal variants.
  static Status describe(Node node, NodeKind& kind, std::uintptr_t& variant) noexcept {
    hipGraphNodeType type{};
    STREAMGUARD_TRY(Hip::check(hipGraphNodeGetType(node, &type), "hipGraphNodeGetType", node));
    kind = kind_of(static_cast<int>(type));
    variant = static_cast<std::uintptr_t>(type);
    if (kind == NodeKind::kernel && !can_change_kernel()) {
      hipKernelNodeParams params{};
      STREAMGUARD_TRY(
          Hip::check(hipGraphKernelNodeGetParams(node, &params), "hipGraphKernelNodeGetParams", node));
      variant = reinterpret_cast<std::uintptr_t>(params.func) + (params.kernelParams ? 0U : 1U);
    }
    return {};
  }

  /// Replaces the edges `from[i]` to `to[i]` by a chain through `order`.
  static Status rewire(Graph graph, const std::vector<Node>& from, const std::vector<Node>& to,
                       const std::vector<Node>& order) noexcept {
    if (!from.empty()) {
      STREAMGUARD_TRY(Hip::check(hipGraphRemoveDependencies(graph, from.data(), to.data(), from.size()),
                                 "hipGraphRemoveDependencies", graph));
    }
    return Hip::check(hipGraphAddDependencies(graph, order.data(), order.data() + 1, order.size() - 1),
                      "hipGraphAddDependencies", graph);
  }

  // Nodes

  static Status add_empty(Node& node, const Place& at) noexcept {
    return Hip::check(hipGraphAddEmptyNode(&node, at.graph, at.after, at.count), "hipGraphAddEmptyNode");
  }
  static Status add(Node& node, const Place& at, KernelCall call) noexcept {
    KernelParams params{call};
    const auto lock = lock_kernel_arguments();
    return Hip::check(hipGraphAddKernelNode(&node, at.graph, at.after, at.count, &params.native),
                      "hipGraphAddKernelNode", call.function);
  }
  static Status add(Node& node, const Place& at, const Copy& copy) noexcept {
    return Hip::check(hipGraphAddMemcpyNode1D(&node, at.graph, at.after, at.count, copy.to, copy.from,
                                              copy.bytes, hipMemcpyDefault),
                      "hipGraphAddMemcpyNode1D", copy.to);
  }
  static Status add(Node& node, const Place& at, const Memset& memset) noexcept {
    const auto params = memset_params<hipMemsetParams>(memset);
    return Hip::check(hipGraphAddMemsetNode(&node, at.graph, at.after, at.count, &params),
                      "hipGraphAddMemsetNode", memset.to);
  }
  static Status add(Node& node, const Place& at, const HostCall& call) noexcept {
    const hipHostNodeParams params{call.function, call.data};
    return Hip::check(hipGraphAddHostNode(&node, at.graph, at.after, at.count, &params),
                      "hipGraphAddHostNode");
  }
  static Status add_event_record(Node& node, const Place& at, Event event) noexcept {
    return Hip::check(hipGraphAddEventRecordNode(&node, at.graph, at.after, at.count, event),
                      "hipGraphAddEventRecordNode", event);
  }
  static Status add_event_wait(Node& node, const Place& at, Event event) noexcept {
    return Hip::check(hipGraphAddEventWaitNode(&node, at.graph, at.after, at.count, event),
                      "hipGraphAddEventWaitNode", event);
  }
  /// The child is copied. It must have a node: an empty one crashes HIP 5.
  static Status add_child(Node& node, const Place& at, Graph child) noexcept {
    return Hip::check(hipGraphAddChildGraphNode(&node, at.graph, at.after, at.count, child),
                      "hipGraphAddChildGraphNode", child);
  }

  // Executable graphs

  static Status instantiate(Exec& exec, Graph graph, const GraphProfile& profile, DeviceId device,
                            bool /*node_priorities*/) noexcept {
    const auto work = [&] {
      return Hip::check(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0), "hipGraphInstantiate", graph);
    };
    if (profile.longest_path <= safe_recursion && !profile.has_child) return work();
    // HIP recurses once for each node on a path, at up to 280 bytes a time, and the caller may be a pool
    // thread with a small stack. A child's path is not in the profile, so the size is generous.
    return call_on_large_stack((std::size_t{64} << 20U) + 1024 * profile.longest_path, [&] {
      CaptureMode mode = CaptureMode::relaxed;
      STREAMGUARD_TRY(Hip::select_device(device));
      STREAMGUARD_TRY(Hip::exchange_capture_mode(mode));
      return work();
    });
  }
  static Status destroy_exec(Exec exec) noexcept {
    return Hip::check(hipGraphExecDestroy(exec), "hipGraphExecDestroy", exec);
  }
  static Status launch(Exec exec, Stream stream) noexcept {
    const auto lock = lock_kernel_arguments();
    return Hip::check(hipGraphLaunch(exec, stream), "hipGraphLaunch", stream);
  }

  /// There is no rollback: after a failure the graph holds a mix of old and new.
  static Status update(Exec exec, Graph graph) noexcept {
    Node failed = nullptr;
    hipGraphExecUpdateResult result{};
    const auto lock = lock_kernel_arguments();
    return Hip::check(hipGraphExecUpdate(exec, graph, &failed, &result), "hipGraphExecUpdate", exec);
  }
  static Status update(Exec exec, Node node, KernelCall call) noexcept {
    KernelParams params{call};
    const auto lock = lock_kernel_arguments();
    return Hip::check(hipGraphExecKernelNodeSetParams(exec, node, &params.native),
                      "hipGraphExecKernelNodeSetParams", exec);
  }
  static Status update(Exec exec, Node node, const Copy& copy) noexcept {
    return Hip::check(
        hipGraphExecMemcpyNodeSetParams1D(exec, node, copy.to, copy.from, copy.bytes, hipMemcpyDefault),
        "hipGraphExecMemcpyNodeSetParams1D", exec);
  }
  static Status update(Exec exec, Node node, const Memset& memset) noexcept {
    const auto params = memset_params<hipMemsetParams>(memset);
    return Hip::check(hipGraphExecMemsetNodeSetParams(exec, node, &params), "hipGraphExecMemsetNodeSetParams",
                      exec);
  }
  static Status update_child(Exec exec, Node node, Graph child) noexcept {
    return Hip::check(hipGraphExecChildGraphNodeSetParams(exec, node, child),
                      "hipGraphExecChildGraphNodeSetParams", exec);
  }

  // Kernels

  static Status launch_kernel(Stream stream, KernelCall call) noexcept {
    KernelParams params{call};
    const hipKernelNodeParams& native = params.native;
    const auto lock = lock_kernel_arguments();
    if (call.arguments) {
      return Hip::check(hipLaunchKernel(call.function, native.gridDim, native.blockDim, call.arguments,
                                        native.sharedMemBytes, stream),
                        "hipLaunchKernel", stream);
    }
    const auto& [grid, block, shared_bytes] = call.config;
    return Hip::check(
        hipModuleLaunchKernel(static_cast<hipFunction_t>(native.func), grid.x, grid.y, grid.z, block.x,
                              block.y, block.z, shared_bytes, stream, nullptr, native.extra),
        "hipModuleLaunchKernel", stream);
  }

 private:
  /// The longest path that HIP may recurse along on the caller's stack: about 280 KiB.
  static constexpr std::size_t safe_recursion = 1024;

  /// Points into itself and into the call.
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

  // HIP 5 passes a graph node's arguments through one unlocked buffer for each kernel, so two threads mix
  // them up; 6.3 locks it. This lock holds no state; it covers the calls made through this shared object.
  STREAMGUARD_LOCAL static std::unique_lock<std::mutex> lock_kernel_arguments() noexcept {
    static std::mutex mutex;
    return Hip::version() < 603 ? std::unique_lock<std::mutex>{mutex} : std::unique_lock<std::mutex>{};
  }

  // By number: the names differ between the headers, and HIP 5.2 gives 9 to 11 to its kinds of copy.
  static NodeKind kind_of(int type) noexcept {
    const bool old = Hip::version() < 503;
    if (old && type >= 9 && type <= 11) return NodeKind::copy;
    // clang-format off
    switch (old ? type - 1 : type) {
      case 0: return NodeKind::kernel;
      case 1: case 12: case 13: return NodeKind::copy;
      case 2: return NodeKind::memset;
      case 3: return NodeKind::host;
      case 4: return NodeKind::child;
      case 5: return NodeKind::empty;
      case 6: return NodeKind::event_wait;
      case 7: return NodeKind::event_record;
      case 10: case 11: return NodeKind::allocation;
      default: return NodeKind::other;
    }
    // clang-format on
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
