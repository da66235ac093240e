#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "streamguard/runtime/detail/hip_arguments.hpp"
#include "streamguard/runtime/detail/hip_reader.hpp"
#include "streamguard/runtime/detail/hip_release.hpp"
#include "streamguard/runtime/detail/large_stack.hpp"
#include "streamguard/runtime/graph_capabilities.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// HIP's graphs, as runtime/detail/contract.hpp defines them.
struct HipGraphs : HipNodes {
  using Exec = hipGraphExec_t;
  using Reader = HipReader;

  // What the loaded runtime does

  STREAMGUARD_LOCAL static GraphCapabilities shown_capabilities() {
    static const GraphCapabilities shown =
        *GraphCapabilities{}.with(shown_on_loaded_hip(Hip::quirks().version));
    return shown;
  }

  static constexpr bool orders_launches = false;

  /// Each takes about 5 MiB on 6.4, and 128 KiB on 7.2.
  static constexpr bool execs_are_costly = true;

  /// Node priorities are refused by HIP 6 and unused after that.
  static constexpr bool has_node_priority = false;

  static constexpr bool has_conditional_nodes = false;
  static constexpr bool tells_argument_sizes = false;
  /// A small copy is a kernel that releases its write only to its own GPU.
  static constexpr bool readbacks_need_fence = true;

  static bool can_edit_clones() noexcept { return !Hip::quirks().clones_share_nodes; }

  /// A child that the caller puts beside a branch runs on the wrong stream, unless no capture can branch.
  static bool can_nest_in_any_capture(const GraphCapabilities& granted) noexcept {
    return (granted.children && granted.branches) || !Hip::forks_leave_capture();
  }

  static bool can_branch(const GraphProfile& graph) noexcept {
    // A launch recurses along paths on the caller's stack, and takes time quadratic in the branches of a
    // join. An event would keep a bare pointer to one of the graph's own streams, and outlive it.
    return graph.longest_path <= safe_recursion && graph.branches <= 1024 &&
           !graph.has(NodeKind::event_record);
  }

  static constexpr bool frees_outside_memory = false;

  static bool loses_pinned_fills() noexcept { return Hip::quirks().loses_pinned_fills; }

  static bool drops_partial_blocks() noexcept { return Hip::quirks().captures_drop_partial_blocks; }

  /// With 6.4 and 7.2 on virtual GPUs a graph took 128 KiB of device memory, and each kernel up to 0.6 KiB
  /// there and 2.4 KiB on the host. A graph's own stream took 5 MiB of pinned memory.
  static std::size_t bytes_of_graph(std::size_t nodes) noexcept {
    return (128 + (Hip::quirks().graphs_own_streams ? 5120 : 0) + 3 * nodes) << 10U;
  }

  /// Capturing and destroying a node cost as much as its launch would.
  static constexpr bool is_patching_cheaper(std::size_t /*nodes*/, std::size_t /*changed*/) noexcept {
    return false;
  }

  /// An update's time grows faster than the graph. At 256 nodes it is three times that of a new graph.
  static constexpr bool is_update_cheaper(std::size_t nodes) noexcept { return nodes < 64; }

  /// Each update takes new device memory for its arguments, which is freed only with the graph. Rebuilding
  /// only after this many updates adds a few percent.
  static constexpr std::size_t update_budget(std::size_t node_count) noexcept {
    return 1024 + 32 * node_count;
  }

  /// HIP counts a dimension's threads in 32 bits, and some of its calls drop the rest silently.
  static Status validate(const LaunchConfig& config) noexcept {
    const auto& [grid, block, shared_bytes] = config;
    const auto fits = [](std::uint64_t blocks, unsigned threads) { return blocks * threads <= UINT32_MAX; };
    if (fits(grid.x, block.x) && fits(grid.y, block.y) && fits(grid.z, block.z)) return {};
    return error(Errc::invalid_argument,
                 "a grid of (%u, %u, %u) blocks of (%u, %u, %u) has 2^32 threads or more in one dimension",
                 grid.x, grid.y, grid.z, block.x, block.y, block.z);
  }

  // Executable graphs

  static Status instantiate(Exec& exec, Graph graph, const GraphProfile& profile, DeviceId device,
                            bool /*node_priorities*/) noexcept {
    const auto work = [&] {
      return Hip::check(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0), "hipGraphInstantiate", graph);
    };
    if (profile.longest_path <= safe_recursion && !profile.has(NodeKind::child)) return work();
    return call_on_large_stack((std::size_t{8} << 20U) + 2048 * profile.nodes, [&] {
      CaptureMode mode = CaptureMode::relaxed;
      STREAMGUARD_TRY(Hip::select_device(device));
      STREAMGUARD_TRY(Hip::exchange_capture_mode(mode));
      return work();
    });
  }
  static Status destroy_exec(Exec exec) noexcept {
    return Hip::check(hipGraphExecDestroy(exec), "hipGraphExecDestroy", exec);
  }
  STREAMGUARD_INLINE static Status launch(Exec exec, Stream stream) noexcept {
    const auto lock = lock_kernel_arguments();
    return Hip::check(hipGraphLaunch(exec, stream), "hipGraphLaunch", stream);
  }

  // Updates

  /// Accepts only kernels, 1D fills and empty nodes. An update reports success but keeps the old arguments
  /// inside a child, casts a 1D copy to a 3D one, and ignores the kinds of node that it does not know. A
  /// launch that is already queued would call a host node's new function.
  static Status can_update(Graph graph, const GraphProfile& profile, bool& can) {
    constexpr std::uint32_t updatable = GraphProfile::bit(NodeKind::empty) |
                                        GraphProfile::bit(NodeKind::kernel) |
                                        GraphProfile::bit(NodeKind::memset);
    can = (profile.kinds & ~updatable) == 0;
    if (can && profile.has(NodeKind::memset)) STREAMGUARD_TRY(has_linear_fills(graph, can));
    if (can && Hip::quirks().updates_keep_launch_kind) return Reader{graph}.has_plain_nodes(can);
    return {};
  }

  static bool can_change_kernel() noexcept { return !Hip::quirks().new_kernel_overruns; }

  static Status update(Exec exec, Graph graph) noexcept {
    Node failed = nullptr;
    hipGraphExecUpdateResult result{};
    const auto lock = lock_kernel_arguments();
    return Hip::check(hipGraphExecUpdate(exec, graph, &failed, &result), "hipGraphExecUpdate", exec);
  }
  static Status update(Exec exec, Node node, KernelCall call, bool same_function) noexcept {
    // An update checks the launch against the limits of the old function, and drops a kernel that exceeds the
    // limits of the new function.
    if (!same_function) STREAMGUARD_TRY(try_as_node(call));
    KernelParams params{call};
    const auto lock = lock_kernel_arguments();
    return Hip::check(hipGraphExecKernelNodeSetParams(exec, node, &params.native),
                      "hipGraphExecKernelNodeSetParams", exec);
  }
  static Status update(Exec exec, Node node, const Readback& readback) noexcept {
    return update(exec, node, readback.copy);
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

  static Status is_module_function(const void* function, bool& of_module) noexcept {
    hipFuncAttributes attributes{};
    const hipError_t error = hipFuncGetAttributes(&attributes, function);
    const Status status = Hip::check(error, "hipFuncGetAttributes", function);
    of_module = error == hipErrorInvalidDeviceFunction || error == hipErrorInvalidSymbol;
    return of_module ? Status{} : status;
  }

  static Status argument_sizes(const KernelCall& call, std::vector<std::size_t>& sizes) {
    return HipArgumentSizes::find(call, sizes);
  }

  STREAMGUARD_INLINE static Status read_kernel(Node node, KernelCall& call, Details& /*details*/) noexcept {
    hipKernelNodeParams params{};
    STREAMGUARD_TRY(read(node, params));
    const dim3 grid = params.gridDim;
    const dim3 block = params.blockDim;
    call = {params.func, {{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, params.sharedMemBytes}};
    call.arguments = params.kernelParams;
    if (!call.arguments) call.take_packed(params.extra, HIP_LAUNCH_PARAM_END);
    return {};
  }

  static Status refuse_cooperative(Node kernel) { return HipCooperativeLaunch::refuse(kernel); }

  static const char* kernel_name(const KernelCall& call) noexcept {
    return call.module ? hipKernelNameRef(static_cast<hipFunction_t>(const_cast<void*>(call.function)))
                       : hipKernelNameRefByPtr(call.function, nullptr);
  }

  static Status launch_kernel(Stream stream, KernelCall call) noexcept {
    const HipQuirks& quirks = Hip::quirks();
    const bool escapes = call.module && quirks.module_launches_escape;
    auto capture = CaptureState::none;
    if (escapes || quirks.node_ids_race) STREAMGUARD_TRY(Hip::capture_state(stream, capture));
    const bool capturing = capture == CaptureState::active || capture == CaptureState::invalidated;
    if (capturing && escapes) return record_kernel(stream, call);

    KernelParams params{call};
    const hipKernelNodeParams& native = params.native;
    const auto lock = lock_hip_if(quirks.threads_mix_arguments || capturing);
    if (!call.module) {
      return Hip::check(hipLaunchKernel(call.function, native.gridDim, native.blockDim, call.arguments,
                                        native.sharedMemBytes, stream),
                        "hipLaunchKernel", stream);
    }
    const auto& [grid, block, shared_bytes] = call.config;
    return Hip::check(
        hipModuleLaunchKernel(static_cast<hipFunction_t>(native.func), grid.x, grid.y, grid.z, block.x,
                              block.y, block.z, shared_bytes, stream, native.kernelParams, native.extra),
        "hipModuleLaunchKernel", stream);
  }

 private:
  /// The longest path that HIP may recurse along on the caller's stack, which may be a pool thread's small
  /// one. The most that was seen is 336 bytes a node.
  static constexpr std::size_t safe_recursion = 256;

  STREAMGUARD_INLINE static std::unique_lock<std::mutex> lock_kernel_arguments() noexcept {
    return lock_hip_if(Hip::quirks().threads_mix_arguments);
  }

  static Status record_kernel(Stream stream, KernelCall call) noexcept {
    Hip::CaptureInfo capture;
    STREAMGUARD_TRY(Hip::open_capture(stream, capture));
    if (!capture.graph)
      return error(Errc::capture_invalidated, "the capture on stream %p has failed",
                   static_cast<void*>(stream));
    Node node = nullptr;
    STREAMGUARD_TRY(add(node, {capture.graph, capture.tips, capture.tip_count}, call));
    return continue_after(stream, &node, 1);
  }

  static Status has_linear_fills(Graph graph, bool& linear) {
    std::vector<Node> all;
    STREAMGUARD_TRY(nodes(graph, all));
    for (const Node node : all) {
      NodeKind kind{};
      std::uintptr_t variant = 0;
      hipMemsetParams params{};
      STREAMGUARD_TRY(describe(node, kind, variant));
      if (kind == NodeKind::memset) STREAMGUARD_TRY(read(node, params));
      if (!is_one_row(params)) linear = false;
    }
    return {};
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
