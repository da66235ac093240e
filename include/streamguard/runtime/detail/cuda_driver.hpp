#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>

#include "streamguard/core/detail/macros.hpp"

#if CUDART_VERSION < 12080
#error "streamguard needs CUDA 12.8 or later"
#endif

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The driver functions in use. They cost a fraction of their runtime equivalents, create no context
/// implicitly, and include the only query of a stream's device that leaves a capture intact.
///
/// They are looked up through the runtime, so that a program links no driver and starts without one.
class CudaDriver {
 public:
  STREAMGUARD_LOCAL static CudaDriver& get() noexcept {
    static CudaDriver driver;
    return driver;
  }

  /// A function that, where there is no driver, returns the reason.
  template <class... Args>
  class Entry {
   public:
    // The version selects the signature, so the version stays fixed when the headers change.
    explicit Entry(const char* name, unsigned version = 12000) noexcept {
      void* found = nullptr;
      const cudaError_t error =
          cudaGetDriverEntryPointByVersion(name, &found, version, cudaEnableLegacyStream, nullptr);
      if (error == cudaSuccess) {
        function_ = reinterpret_cast<Function>(found);
      } else {
        missing_ = error;
        static_cast<void>(cudaGetLastError());
      }
    }

    // The driver and the runtime number their errors alike.
    cudaError_t operator()(Args... args) const noexcept {
      return function_ ? static_cast<cudaError_t>(function_(args...)) : missing_;
    }

   private:
    using Function = CUresult(CUDAAPI*)(Args...);
    Function function_ = nullptr;
    cudaError_t missing_ = cudaErrorInsufficientDriver;
  };

  const Entry<CUcontext*> get_context{"cuCtxGetCurrent"};
  const Entry<CUcontext> set_context{"cuCtxSetCurrent"};
  const Entry<CUcontext*, CUdevice> retain_primary{"cuDevicePrimaryCtxRetain"};
  const Entry<CUdevice*> context_device{"cuCtxGetDevice"};
  const Entry<std::size_t*, CUdevice> total_memory{"cuDeviceTotalMem"};
  const Entry<CUstream, CUcontext*> stream_context{"cuStreamGetCtx"};
  const Entry<CUstream, unsigned long long*> stream_id{"cuStreamGetId"};
  const Entry<CUstream> destroy_stream{"cuStreamDestroy"};
  const Entry<CUstream, CUstreamCaptureStatus*> is_capturing{"cuStreamIsCapturing"};
  const Entry<CUevent> destroy_event{"cuEventDestroy"};
  const Entry<CUevent, CUstream> record_event{"cuEventRecord"};
  const Entry<CUstream, CUevent, unsigned> wait_event{"cuStreamWaitEvent"};
  const Entry<CUdeviceptr, unsigned short, std::size_t, CUstream> fill_16{"cuMemsetD16Async"};
  const Entry<CUdeviceptr, unsigned, std::size_t, CUstream> fill_32{"cuMemsetD32Async"};
  const Entry<void*, CUpointer_attribute, CUdeviceptr> pointer_attribute{"cuPointerGetAttribute"};
  const Entry<unsigned, CUpointer_attribute*, void**, CUdeviceptr> pointer_attributes{
      "cuPointerGetAttributes"};
  const Entry<CUgraphNode, CUDA_KERNEL_NODE_PARAMS*> kernel_node{"cuGraphKernelNodeGetParams"};
  const Entry<CUgraphNode, CUkernelNodeAttrID, CUkernelNodeAttrValue*> kernel_node_attribute{
      "cuGraphKernelNodeGetAttribute"};
  const Entry<CUgraphExec, CUstream> launch_graph{"cuGraphLaunch"};
  const Entry<CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream,
              void**, void**>
      launch_kernel{"cuLaunchKernel"};
  const Entry<CUgraphNode*, CUgraph, const CUgraphNode*, std::size_t, const CUDA_KERNEL_NODE_PARAMS*>
      add_kernel_node{"cuGraphAddKernelNode"};
  const Entry<CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS*> set_kernel_node{
      "cuGraphExecKernelNodeSetParams"};
  // The runtime's equivalent in CUDA 12.8 fails on a conditional node.
  const Entry<CUgraphNode, CUgraphNodeType*> node_type{"cuGraphNodeGetType"};

  const Entry<CUgraphNode*, CUgraph, const CUgraphNode*, const CUgraphEdgeData*, std::size_t,
              CUgraphNodeParams*>
      add_node{"cuGraphAddNode", 12030};
  // The runtime's equivalents of these six functions have other parameters in CUDA 12 than in 13.
  const Entry<CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
              const CUgraphEdgeData**, std::size_t*>
      capture_info{"cuStreamGetCaptureInfo", 12030};
  const Entry<CUstream, CUgraphNode*, const CUgraphEdgeData*, std::size_t, unsigned> update_tips{
      "cuStreamUpdateCaptureDependencies", 12030};
  const Entry<CUgraph, CUgraphNode*, CUgraphNode*, CUgraphEdgeData*, std::size_t*> edges{"cuGraphGetEdges",
                                                                                         12030};
  const Entry<CUgraphNode, CUgraphNode*, CUgraphEdgeData*, std::size_t*> dependencies{
      "cuGraphNodeGetDependencies", 12030};
  const Entry<CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*, std::size_t> add_edges{
      "cuGraphAddDependencies", 12030};
  const Entry<CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*, std::size_t>
      remove_edges{"cuGraphRemoveDependencies", 12030};
  const Entry<int*, CUfunction_attribute, CUfunction> get_attribute{"cuFuncGetAttribute"};
  const Entry<CUfunction, CUfunction_attribute, int> set_attribute{"cuFuncSetAttribute"};
  const Entry<CUfunction, std::size_t, std::size_t*, std::size_t*> parameter{"cuFuncGetParamInfo", 12040};
  const Entry<const char**, CUfunction> function_name{"cuFuncGetName", 12030};
  const Entry<CUfunction*, CUkernel> kernel_function{"cuKernelGetFunction"};

  static constexpr int max_devices = 128;

  /// The primary context of each device that has been selected. A context's handle never changes, not even in
  /// a device reset, so each entry is a constant looked up once. Each context stays retained, as the runtime
  /// itself retains it.
  std::atomic<CUcontext> primary[max_devices] = {};

 private:
  CudaDriver() = default;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
