// The CUDA driver's functions, which callers get from the runtime by name. The tap hands out wrappers.
#include <cudaTypedefs.h>

#include <atomic>

#include "entry_point.hpp"

namespace tap::detail {
namespace {

/// One version of one driver function. Versions of a function may differ in their parameters.
struct DriverFunction {
  std::string_view symbol;
  unsigned since;
  void* (*wrap)(void* real);
};

/// `line` tells apart functions with the same name in the tap and the same type.
template <int line, Id id, class Pointer>
struct Wrapper;

template <int line, Id id, class... Parameters>
struct Wrapper<line, id, CUresult (*)(Parameters...)> {
  using Pointer = CUresult (*)(Parameters...);
  static inline std::atomic<Pointer> real{nullptr};

  static CUresult call(Parameters... arguments) {
    const auto forward = [&]() -> int { return real.load(std::memory_order_relaxed)(arguments...); };
    return static_cast<CUresult>(intercept(id, false, forward, arguments...));
  }

  static void* wrap(void* function) {
    real = reinterpret_cast<Pointer>(function);
    return reinterpret_cast<void*>(&call);
  }
};

#define DRIVER(symbol, since, name) \
  DriverFunction { #symbol, since, &Wrapper < __LINE__, Id::name, PFN_##symbol##_v##since> ::wrap }

// Every version that a request for CUDA 11.3 to 13.0 can yield, oldest first.
constexpr std::array driver_functions {
  DRIVER(cuInit, 2000, Init), DRIVER(cuDriverGetVersion, 2020, DriverGetVersion),
      DRIVER(cuDeviceGet, 2000, DeviceGet), DRIVER(cuDeviceGetCount, 2000, GetDeviceCount),
      DRIVER(cuDeviceTotalMem, 3020, DeviceGetAttribute),
      DRIVER(cuDeviceGetAttribute, 2000, DeviceGetAttribute), DRIVER(cuCtxGetCurrent, 4000, GetDevice),
      DRIVER(cuCtxGetDevice, 2000, GetDevice), DRIVER(cuCtxSetCurrent, 4000, SetDevice),
      DRIVER(cuCtxPushCurrent, 4000, SetDevice), DRIVER(cuCtxPopCurrent, 4000, SetDevice),
      DRIVER(cuCtxSynchronize, 2000, DeviceSynchronize),
      DRIVER(cuCtxGetStreamPriorityRange, 5050, DeviceGetStreamPriorityRange),
      DRIVER(cuDevicePrimaryCtxRetain, 7000, PrimaryCtxRetain),
      DRIVER(cuDevicePrimaryCtxRelease, 11000, PrimaryCtxRelease),
      DRIVER(cuDevicePrimaryCtxGetState, 7000, PrimaryCtxGetState),
      DRIVER(cuStreamCreate, 2000, StreamCreate), DRIVER(cuStreamCreateWithPriority, 5050, StreamCreate),
      DRIVER(cuStreamDestroy, 4000, StreamDestroy), DRIVER(cuStreamGetCtx, 9020, StreamGetDevice),
      DRIVER(cuStreamGetCtx, 12050, StreamGetDevice), DRIVER(cuStreamGetDevice, 12080, StreamGetDevice),
      DRIVER(cuStreamGetFlags, 5050, StreamGetFlags), DRIVER(cuStreamGetPriority, 5050, StreamGetPriority),
      DRIVER(cuStreamGetId, 12000, StreamGetId), DRIVER(cuStreamQuery, 2000, StreamQuery),
      DRIVER(cuStreamSynchronize, 2000, StreamSynchronize), DRIVER(cuStreamWaitEvent, 3020, StreamWaitEvent),
      DRIVER(cuStreamAddCallback, 5000, StreamAddCallback), DRIVER(cuLaunchHostFunc, 10000, LaunchHostFunc),
      DRIVER(cuEventCreate, 2000, EventCreate), DRIVER(cuEventDestroy, 4000, EventDestroy),
      DRIVER(cuEventRecord, 2000, EventRecord), DRIVER(cuEventRecordWithFlags, 11010, EventRecord),
      DRIVER(cuEventQuery, 2000, EventQuery), DRIVER(cuEventSynchronize, 2000, EventSynchronize),
      DRIVER(cuEventElapsedTime, 2000, EventElapsedTime), DRIVER(cuEventElapsedTime, 12080, EventElapsedTime),
      DRIVER(cuThreadExchangeStreamCaptureMode, 10010, ThreadExchangeStreamCaptureMode),
      DRIVER(cuStreamBeginCapture, 10010, StreamBeginCapture),
      DRIVER(cuStreamBeginCaptureToGraph, 12030, StreamBeginCapture),
      DRIVER(cuStreamEndCapture, 10000, StreamEndCapture),
      DRIVER(cuStreamIsCapturing, 10000, StreamIsCapturing),
      DRIVER(cuStreamGetCaptureInfo, 11030, StreamGetCaptureInfo),
      DRIVER(cuStreamGetCaptureInfo, 12030, StreamGetCaptureInfo),
      DRIVER(cuStreamUpdateCaptureDependencies, 11030, StreamUpdateCaptureDependencies),
      DRIVER(cuStreamUpdateCaptureDependencies, 12030, StreamUpdateCaptureDependencies),
      DRIVER(cuMemAlloc, 3020, Malloc), DRIVER(cuMemFree, 3020, Free),
      DRIVER(cuMemHostAlloc, 2020, HostMalloc), DRIVER(cuMemFreeHost, 2000, HostFree),
      DRIVER(cuMemGetAllocationGranularity, 10020, DeviceGetAttribute),
      DRIVER(cuMemAddressReserve, 10020, MemAddressReserve), DRIVER(cuMemAddressFree, 10020, MemAddressFree),
      DRIVER(cuMemCreate, 10020, MemCreate), DRIVER(cuMemRelease, 10020, MemRelease),
      DRIVER(cuMemMap, 10020, MemMap), DRIVER(cuMemSetAccess, 10020, MemSetAccess),
      DRIVER(cuMemUnmap, 10020, MemUnmap),
      DRIVER(cuGraphNodeGetDependencies, 12030, GraphNodeGetDependencies),
      DRIVER(cuMemGetAddressRange, 3020, MemGetAddressRange),
      DRIVER(cuPointerGetAttribute, 4000, PointerGetAttributes),
      DRIVER(cuPointerGetAttributes, 7000, PointerGetAttributes), DRIVER(cuMemcpy, 4000, Memcpy),
      DRIVER(cuMemcpyAsync, 4000, MemcpyAsync), DRIVER(cuMemsetD8Async, 3020, MemsetAsync),
      DRIVER(cuMemsetD16Async, 3020, MemsetAsync), DRIVER(cuMemsetD32Async, 3020, MemsetAsync),
      DRIVER(cuLaunchKernel, 4000, LaunchKernel), DRIVER(cuLaunchKernelEx, 11060, LaunchKernel),
      DRIVER(cuFuncGetAttribute, 2020, FuncGetAttributes), DRIVER(cuFuncSetAttribute, 9000, FuncSetAttribute),
      DRIVER(cuFuncGetParamInfo, 12040, FuncGetParamInfo),
      DRIVER(cuKernelGetFunction, 12000, GetFuncBySymbol), DRIVER(cuModuleLoad, 2000, ModuleLoad),
      DRIVER(cuModuleLoadData, 2000, ModuleLoad), DRIVER(cuModuleUnload, 2000, ModuleUnload),
      DRIVER(cuModuleGetFunction, 2000, ModuleGetFunction), DRIVER(cuGraphCreate, 10000, GraphCreate),
      DRIVER(cuGraphClone, 10000, GraphClone), DRIVER(cuGraphDestroy, 10000, GraphDestroy),
      DRIVER(cuGraphInstantiateWithFlags, 11040, GraphInstantiate),
      DRIVER(cuGraphExecDestroy, 10000, GraphExecDestroy), DRIVER(cuGraphLaunch, 10000, GraphLaunch),
      DRIVER(cuGraphUpload, 11010, GraphUpload), DRIVER(cuGraphExecUpdate, 10020, GraphExecUpdate),
      DRIVER(cuGraphExecUpdate, 12000, GraphExecUpdate), DRIVER(cuGraphAddNode, 12020, GraphAddNode),
      DRIVER(cuGraphAddNode, 12030, GraphAddNode), DRIVER(cuGraphAddEmptyNode, 10000, GraphAddEmptyNode),
      DRIVER(cuGraphAddKernelNode, 10000, GraphAddKernelNode),
      DRIVER(cuGraphAddKernelNode, 12000, GraphAddKernelNode),
      DRIVER(cuGraphAddMemcpyNode, 10000, GraphAddMemcpyNode),
      DRIVER(cuGraphAddMemsetNode, 10000, GraphAddMemsetNode),
      DRIVER(cuGraphAddChildGraphNode, 10000, GraphAddChildGraphNode),
      DRIVER(cuGraphGetNodes, 10000, GraphGetNodes), DRIVER(cuGraphGetEdges, 10000, GraphGetEdges),
      DRIVER(cuGraphGetEdges, 12030, GraphGetEdges),
      DRIVER(cuGraphAddDependencies, 10000, GraphAddDependencies),
      DRIVER(cuGraphAddDependencies, 12030, GraphAddDependencies),
      DRIVER(cuGraphRemoveDependencies, 10000, GraphRemoveDependencies),
      DRIVER(cuGraphRemoveDependencies, 12030, GraphRemoveDependencies),
      DRIVER(cuGraphNodeGetType, 10000, GraphNodeGetType),
      DRIVER(cuGraphKernelNodeGetParams, 10000, GraphKernelNodeGetParams),
      DRIVER(cuGraphKernelNodeGetParams, 12000, GraphKernelNodeGetParams),
      DRIVER(cuGraphKernelNodeSetParams, 10000, GraphKernelNodeSetParams),
      DRIVER(cuGraphKernelNodeSetParams, 12000, GraphKernelNodeSetParams),
      DRIVER(cuGraphKernelNodeGetAttribute, 11000, GraphKernelNodeGetAttribute),
      DRIVER(cuGraphKernelNodeSetAttribute, 11000, GraphKernelNodeSetAttribute),
      DRIVER(cuGraphExecKernelNodeSetParams, 10010, GraphExecKernelNodeSetParams),
      DRIVER(cuGraphExecKernelNodeSetParams, 12000, GraphExecKernelNodeSetParams),
      DRIVER(cuGraphExecMemcpyNodeSetParams, 10020, GraphExecMemcpyNodeSetParams),
      DRIVER(cuGraphExecMemsetNodeSetParams, 10020, GraphExecMemsetNodeSetParams),
      DRIVER(cuGraphNodeSetEnabled, 11060, GraphNodeSetEnabled),
#if CUDA_VERSION >= 13000
      DRIVER(cuCtxGetDevice, 13000, GetDevice), DRIVER(cuCtxSynchronize, 13000, DeviceSynchronize),
#endif
};

/// A function that is not in the table is handed out as it is. The coverage test keeps the library from
/// using one. Those for per-thread default streams are too: they give the null handle another meaning.
void* wrap(std::string_view symbol, unsigned version, unsigned long long flags, void* real) {
  const DriverFunction* match = nullptr;
  for (const DriverFunction& function : driver_functions) {
    if (function.symbol == symbol && function.since <= version) {
      match = &function;
    }
  }
  return match != nullptr && flags != cudaEnablePerThreadDefaultStream ? match->wrap(real) : real;
}

}  // namespace

// Asks the driver, which neither touches the last error nor creates a context.
int current_device() {
  static const auto get = [] {
    void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
    return reinterpret_cast<PFN_cuCtxGetDevice_v2000>(driver != nullptr ? dlsym(driver, "cuCtxGetDevice")
                                                                        : nullptr);
  }();
  CUdevice device = -1;
  return get != nullptr && get(&device) == CUDA_SUCCESS ? device : -1;
}

}  // namespace tap::detail

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned version,
                                                        unsigned long long flags,
                                                        cudaDriverEntryPointQueryResult* status) {
  using namespace tap::detail;
  constexpr const char* self = "cudaGetDriverEntryPointByVersion";
  static const auto forward = forward_to(next_definition<decltype(cudaGetDriverEntryPointByVersion)>(self),
                                         self, Id::GetDriverEntryPoint);
  const cudaError_t result = forward(symbol, function, version, flags, status);
  if (result == cudaSuccess && *function != nullptr) {
    *function = wrap(symbol, version, flags, *function);
  }
  return result;
}
