#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "streamguard/runtime/cuda.hpp"
#include "streamguard/runtime/detail/graph_types.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// CUDA's kernels, as launches and as nodes, and the conditional nodes that a kernel of the library decides.
/// Only the driver takes module functions, so both kinds of kernel go through the driver.
struct CudaKernels {
  using Stream = Cuda::Stream;
  using Graph = Cuda::NativeGraph;
  using Node = Cuda::Node;
  using Exec = cudaGraphExec_t;
  using Place = Placement<Graph, Node>;

  static Status is_module_function(const void* function, bool& of_module) noexcept {
    CUfunction found = nullptr;
    const cudaError_t error = cudaGetFuncBySymbol(&found, function);
    const Status status = Cuda::check(error, "cudaGetFuncBySymbol", function);
    // CUDA does not document which of these errors it gives for an address that it has not registered.
    of_module = error == cudaErrorInvalidDeviceFunction || error == cudaErrorSymbolNotFound ||
                error == cudaErrorInvalidSymbol || error == cudaErrorInvalidResourceHandle ||
                error == cudaErrorInvalidValue;
    return of_module ? Status{} : status;
  }

  static Status argument_sizes(const KernelCall& call, std::vector<std::size_t>& sizes) {
    CUfunction function = nullptr;
    STREAMGUARD_TRY(resolve(call, function));
    for (std::size_t offset = 0, size = 0;; sizes.push_back(size)) {
      const cudaError_t error = Cuda::driver().parameter(function, sizes.size(), &offset, &size);
      if (error == cudaErrorInvalidValue) return {};  // There is no such parameter.
      STREAMGUARD_TRY(Cuda::check_driver(error, "cuFuncGetParamInfo", call.function));
    }
  }

  static Status read_kernel(Node node, KernelCall& call, Details& details) {
    CUDA_KERNEL_NODE_PARAMS p{};
    CUkernelNodeAttrValue value{};
    STREAMGUARD_TRY(
        Cuda::check_driver(Cuda::driver().kernel_node(node, &p), "cuGraphKernelNodeGetParams", node));
    if (!p.func) {
      STREAMGUARD_TRY(
          Cuda::check_driver(Cuda::driver().kernel_function(&p.func, p.kern), "cuKernelGetFunction"));
    }
    const LaunchConfig config{
        {p.gridDimX, p.gridDimY, p.gridDimZ}, {p.blockDimX, p.blockDimY, p.blockDimZ}, p.sharedMemBytes};
    call = {p.func, config, true, p.kernelParams};
    if (!call.arguments) call.take_packed(p.extra, CU_LAUNCH_PARAM_END);
    STREAMGUARD_TRY(Cuda::check_driver(
        Cuda::driver().kernel_node_attribute(node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &value),
        "cuGraphKernelNodeGetAttribute", node));
    const auto& cluster = value.clusterDim;
    if ((cluster.x | cluster.y | cluster.z) > 1)
      details.insert(details.end(), {cluster.x, cluster.y, cluster.z});
    return {};
  }

  static const char* kernel_name(const KernelCall& call) noexcept {
    CUfunction function = nullptr;
    const char* name = nullptr;
    return resolve(call, function).ok() && Cuda::driver().function_name(&name, function) == cudaSuccess
               ? name
               : nullptr;
  }

  static Status launch_kernel(Stream stream, KernelCall call) noexcept {
    return with_params(call, [&](const CUDA_KERNEL_NODE_PARAMS& p) {
      return Cuda::check_driver(
          Cuda::driver().launch_kernel(p.func, p.gridDimX, p.gridDimY, p.gridDimZ, p.blockDimX, p.blockDimY,
                                       p.blockDimZ, p.sharedMemBytes, stream, p.kernelParams, p.extra),
          "cuLaunchKernel", stream);
    });
  }

  static Status add(Node& node, const Place& at, KernelCall call) noexcept {
    return with_params(call, [&](const CUDA_KERNEL_NODE_PARAMS& params) {
      return Cuda::check_driver(Cuda::driver().add_kernel_node(&node, at.graph, at.after, at.count, &params),
                                "cuGraphAddKernelNode", call.function);
    });
  }

  static Status update(Exec exec, Node node, KernelCall call, bool /*same_function*/) noexcept {
    return with_params(call, [&](const CUDA_KERNEL_NODE_PARAMS& params) {
      return Cuda::check_driver(Cuda::driver().set_kernel_node(exec, node, &params),
                                "cuGraphExecKernelNodeSetParams", exec);
    });
  }

  // Conditional nodes

  /// CUDA gives these errors for work that no body can hold, and for a driver that cannot compile the
  /// deciding kernel.
  static bool may_refuse_conditional(const Status& status) noexcept {
    return status.code() == Errc::unsupported || status.native() == static_cast<int>(cudaErrorInvalidValue);
  }

  static Status create_handle(Selector& selector, Graph graph) noexcept {
    cudaGraphConditionalHandle handle = 0;
    STREAMGUARD_TRY(Cuda::check(cudaGraphConditionalHandleCreate(&handle, graph, 0, 0),
                                "cudaGraphConditionalHandleCreate", graph));
    selector.handle = handle;
    return {};
  }

  static Status add(Node& node, const Place& at, const Selector& selector) noexcept {
    return with_decider(selector, [&](const KernelCall& call) { return add(node, at, call); });
  }

  static Status update(Exec exec, Node node, const Selector& selector) noexcept {
    return with_decider(selector, [&](const KernelCall& call) { return update(exec, node, call, true); });
  }

  static Status add_conditional(Node& node, const Place& at, const Selector& selector, bool loops,
                                Graph*& bodies) noexcept {
    CUgraphNodeParams params{};
    params.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
    params.conditional.handle = selector.handle;
    params.conditional.type = loops ? CU_GRAPH_COND_TYPE_WHILE : CU_GRAPH_COND_TYPE_SWITCH;
    params.conditional.size = loops ? 1 : selector.last + 1;
    STREAMGUARD_TRY(Cuda::save_device(params.conditional.ctx));
    STREAMGUARD_TRY(Cuda::check_driver(
        Cuda::driver().add_node(&node, at.graph, at.after, nullptr, at.count, &params), "cuGraphAddNode"));
    bodies = params.conditional.phGraph_out;
    return {};
  }

 protected:
  /// Fails with `unsupported` if the driver cannot compile the kernel.
  template <class Use>
  static Status with_reader(Copy copy, const Use& use) noexcept {
    CUfunction function = nullptr;
    STREAMGUARD_TRY(find_own(function, "streamguard_read"));
    std::uint32_t is_bool = copy.bytes == 1 ? 1 : 0;
    void* arguments[] = {&copy.to, &copy.from, &is_bool};
    return use(KernelCall{function, {}, true, arguments});
  }

 private:
  static Status resolve(const KernelCall& call, CUfunction& function) noexcept {
    function = static_cast<CUfunction>(const_cast<void*>(call.function));
    if (call.module) return {};
    return Cuda::check(cudaGetFuncBySymbol(&function, call.function), "cudaGetFuncBySymbol", call.function);
  }

  /// Raises the limit to the most that the device allows, so that no thread can lower the limit for another
  /// thread.
  static Status allow_shared_memory(CUfunction function, unsigned bytes) noexcept {
    const auto read = [&](int& value, CUfunction_attribute attribute) {
      return Cuda::check_driver(Cuda::driver().get_attribute(&value, attribute, function),
                                "cuFuncGetAttribute", function);
    };
    int limit = 0;
    STREAMGUARD_TRY(read(limit, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
    if (bytes <= static_cast<unsigned>(limit)) return {};
    int fixed = 0;
    int device = 0;
    STREAMGUARD_TRY(read(fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
    STREAMGUARD_TRY(Cuda::current_device(device));
    STREAMGUARD_TRY(
        Cuda::check(cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
                    "cudaDeviceGetAttribute"));
    if (bytes > static_cast<unsigned>(limit - fixed)) {
      return error(Errc::invalid_argument,
                   "the kernel asks for %u bytes of dynamic shared memory, and the device allows it %d",
                   bytes, limit - fixed);
    }
    return Cuda::check_driver(Cuda::driver().set_attribute(
                                  function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, limit - fixed),
                              "cuFuncSetAttribute", function);
  }

  template <class Use>
  static Status with_params(KernelCall& call, const Use& use) noexcept {
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, call.packed, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &call.packed_bytes, CU_LAUNCH_PARAM_END};
    CUDA_KERNEL_NODE_PARAMS params{};
    STREAMGUARD_TRY(resolve(call, params.func));
    if (call.config.shared_bytes > 0)
      STREAMGUARD_TRY(allow_shared_memory(params.func, call.config.shared_bytes));
    params.kernelParams = call.arguments;
    if (call.packed_bytes > 0) params.extra = extra;
    params.gridDimX = call.config.grid.x;
    params.gridDimY = call.config.grid.y;
    params.gridDimZ = call.config.grid.z;
    params.blockDimX = call.config.block.x;
    params.blockDimY = call.config.block.y;
    params.blockDimZ = call.config.block.z;
    params.sharedMemBytes = call.config.shared_bytes;
    return use(params);
  }

  /// Only a kernel can set a conditional's value. The library's kernels are PTX text, so they need no device
  /// compiler. They are loaded once and are constants from then on, since unloading would wait for running
  /// kernels.
  STREAMGUARD_LOCAL static Status find_own(CUfunction& function, const char* name) noexcept {
    constexpr const char* ptx = R"(.version 8.0
.target sm_50
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.visible .entry streamguard_decide(.param .u64 handle, .param .u64 address, .param .u32 is_bool, .param .u32 last) {
  .reg .b64 %handle, %address;
  .reg .b32 %value, %last;
  .reg .pred %narrow;
  ld.param.u64 %handle, [handle];
  ld.param.u64 %address, [address];
  ld.param.u32 %value, [is_bool];
  ld.param.u32 %last, [last];
  setp.ne.u32 %narrow, %value, 0;
  @%narrow ld.volatile.u8 %value, [%address];
  @!%narrow ld.volatile.u32 %value, [%address];
  min.u32 %value, %value, %last;
  {
    .param .b64 first;
    .param .b32 second;
    st.param.b64 [first], %handle;
    st.param.b32 [second], %value;
    call.uni cudaGraphSetConditional, (first, second);
  }
  ret;
}
.visible .entry streamguard_read(.param .u64 to, .param .u64 from, .param .u32 is_bool) {
  .reg .b64 %to, %from;
  .reg .b32 %value;
  .reg .pred %narrow;
  ld.param.u64 %to, [to];
  ld.param.u64 %from, [from];
  ld.param.u32 %value, [is_bool];
  setp.ne.u32 %narrow, %value, 0;
  @%narrow ld.volatile.u8 %value, [%from];
  @!%narrow ld.volatile.u32 %value, [%from];
  @%narrow st.volatile.u8 [%to], %value;
  @!%narrow st.volatile.u32 [%to], %value;
  ret;
})";
    static std::atomic<cudaLibrary_t> loaded{nullptr};
    cudaLibrary_t library = loaded.load();
    if (!library) {
      STREAMGUARD_TRY(
          Cuda::check(cudaLibraryLoadData(&library, ptx, nullptr, nullptr, 0, nullptr, nullptr, 0),
                      "cudaLibraryLoadData"));
      loaded.store(library);
    }
    CUkernel kernel = nullptr;
    STREAMGUARD_TRY(Cuda::check(cudaLibraryGetKernel(&kernel, library, name), "cudaLibraryGetKernel"));
    return Cuda::check_driver(Cuda::driver().kernel_function(&function, kernel), "cuKernelGetFunction");
  }

  template <class Use>
  static Status with_decider(Selector selector, const Use& use) noexcept {
    CUfunction function = nullptr;
    STREAMGUARD_TRY(find_own(function, "streamguard_decide"));
    std::uint32_t is_bool = selector.is_bool ? 1 : 0;
    void* arguments[] = {&selector.handle, &selector.address, &is_bool, &selector.last};
    return use(KernelCall{function, {}, true, arguments});
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
