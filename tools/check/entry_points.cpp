// The functions of HIP that the checker stands in front of, each with its meaning, and the four of its own.
#include <atomic>

#include "checker.hpp"
#include "hip_module.hpp"
#include "lasting.hpp"
#include "meanings.hpp"

// HIP 5 calls some of these itself, which is then a part of the program's call.
#define VGPU_DEFINE(symbol, name, per_thread, meaning)                                                    \
  extern "C" Error symbol(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, \
                          Word k, Word l, Word m, Word n) {                                               \
    static std::atomic<void*> next{nullptr};                                                              \
    if (next.load(std::memory_order_relaxed) == nullptr)                                                  \
      next.store(find_next(#symbol), std::memory_order_relaxed);                                          \
    const Request r{#name,                                                                                \
                    next.load(std::memory_order_relaxed),                                                 \
                    __builtin_return_address(0),                                                          \
                    per_thread,                                                                           \
                    {a, b, c, d, e, f, g, h, i, j, k, l, m, n}};                                          \
    return Call::current() != nullptr || r.function == nullptr ? invoke(r.function, r.words) : (meaning); \
  }
#define VGPU_CALL(name, meaning) VGPU_DEFINE(name, name, false, meaning)
#define VGPU_CALL_AND_SPT(name, meaning) VGPU_CALL(name, meaning) VGPU_DEFINE(name##_spt, name, true, meaning)

namespace vgpu::check {

// Kernels. A dim3 takes two words.
VGPU_CALL_AND_SPT(hipLaunchKernel, launch(r, 7))
VGPU_CALL_AND_SPT(hipLaunchCooperativeKernel, launch(r, 7))
VGPU_CALL(hipModuleLaunchKernel, launch_from_module(r, false))
VGPU_CALL(hipModuleLaunchCooperativeKernel, launch(r, 8))
VGPU_CALL(hipLaunchKernelExC, launch_with_config(r))
VGPU_CALL(hipDrvLaunchKernelEx, launch_with_config(r))
VGPU_CALL(hipExtLaunchKernel, launch_with_events(r, 7, 8))
VGPU_CALL(hipExtModuleLaunchKernel, launch_from_module(r, true))
VGPU_CALL(hipHccModuleLaunchKernel, launch_from_module(r, true))
// Older headers give these two the linkage of C++.
VGPU_DEFINE(_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j,
            hipExtModuleLaunchKernel, false, launch_from_module(r, true))
VGPU_DEFINE(_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_,
            hipHccModuleLaunchKernel, false, launch_from_module(r, true))

// Captures and graphs.
VGPU_CALL_AND_SPT(hipStreamBeginCapture, begin_capture(r))
VGPU_CALL(hipStreamBeginCaptureToGraph, begin_capture(r))
VGPU_CALL_AND_SPT(hipStreamEndCapture, end_capture(r))
VGPU_CALL(hipThreadExchangeStreamCaptureMode, exchange_capture_mode(r))
VGPU_CALL(hipGraphInstantiate, instantiate_graph(r))
VGPU_CALL(hipGraphInstantiateWithFlags, instantiate_graph(r))
VGPU_CALL(hipGraphInstantiateWithParams, instantiate_graph(r))
VGPU_CALL(hipGraphExecUpdate, change_graph(r))
VGPU_CALL(hipGraphExecNodeSetParams, change_graph(r))
VGPU_CALL(hipGraphExecKernelNodeSetParams, change_graph(r))
VGPU_CALL(hipGraphExecMemcpyNodeSetParams, change_graph(r))
VGPU_CALL(hipGraphExecMemcpyNodeSetParams1D, change_graph(r))
VGPU_CALL(hipGraphExecMemcpyNodeSetParamsFromSymbol, change_graph(r))
VGPU_CALL(hipGraphExecMemcpyNodeSetParamsToSymbol, change_graph(r))
VGPU_CALL(hipGraphExecMemsetNodeSetParams, change_graph(r))
VGPU_CALL(hipGraphExecChildGraphNodeSetParams, change_graph(r))
VGPU_CALL(hipDrvGraphExecMemcpyNodeSetParams, change_graph(r))
VGPU_CALL(hipDrvGraphExecMemsetNodeSetParams, change_graph(r))
VGPU_CALL_AND_SPT(hipGraphLaunch, launch_graph(r))
VGPU_CALL(hipGraphExecDestroy, destroy_graph(r))

// Callbacks and values.
VGPU_CALL_AND_SPT(hipLaunchHostFunc, call_back(r, false))
VGPU_CALL_AND_SPT(hipStreamAddCallback, call_back(r, true))
VGPU_CALL(hipStreamWriteValue32, launch(r, 0))
VGPU_CALL(hipStreamWriteValue64, launch(r, 0))
VGPU_CALL(hipStreamWaitValue32, launch(r, 0))
VGPU_CALL(hipStreamWaitValue64, launch(r, 0))
VGPU_CALL(hipStreamBatchMemOp, launch(r, 0))

// Copies.
VGPU_CALL_AND_SPT(hipMemcpy, copy(r, CopyForm::linear))
VGPU_CALL(hipMemcpyHtoD, copy(r))
VGPU_CALL(hipMemcpyDtoH, copy(r))
VGPU_CALL(hipMemcpyDtoD, copy(r))
VGPU_CALL(hipMemcpyPeer, copy(r))
VGPU_CALL_AND_SPT(hipMemcpyToSymbol, copy(r))
VGPU_CALL_AND_SPT(hipMemcpyFromSymbol, copy(r))
VGPU_CALL_AND_SPT(hipMemcpy2D, copy(r, CopyForm::rectangle))
VGPU_CALL(hipMemcpyParam2D, copy(r))
VGPU_CALL(hipDrvMemcpy2DUnaligned, copy(r))
VGPU_CALL_AND_SPT(hipMemcpy3D, copy(r))
VGPU_CALL(hipMemcpy3DPeer, copy(r))
VGPU_CALL(hipDrvMemcpy3D, copy(r))
VGPU_CALL(hipMemcpyWithStream, copy(r, CopyForm::linear, 4))
VGPU_CALL_AND_SPT(hipMemcpyAsync, copy_async(r, 4, CopyForm::linear))
VGPU_CALL(hipMemcpyHtoDAsync, copy_async(r, 3))
VGPU_CALL(hipMemcpyDtoHAsync, copy_async(r, 3))
VGPU_CALL(hipMemcpyDtoDAsync, copy_async(r, 3))
VGPU_CALL(hipMemcpyPeerAsync, copy_async(r, 5))
VGPU_CALL_AND_SPT(hipMemcpyToSymbolAsync, copy_async(r, 5))
VGPU_CALL_AND_SPT(hipMemcpyFromSymbolAsync, copy_async(r, 5))
VGPU_CALL_AND_SPT(hipMemcpy2DAsync, copy_async(r, 7, CopyForm::rectangle))
VGPU_CALL(hipMemcpyParam2DAsync, copy_async(r, 1))
VGPU_CALL_AND_SPT(hipMemcpy3DAsync, copy_async(r, 1))
VGPU_CALL(hipMemcpy3DPeerAsync, copy_async(r, 1))
VGPU_CALL(hipDrvMemcpy3DAsync, copy_async(r, 1))
VGPU_CALL(hipMemcpyBatchAsync, copy_async(r, 8))
VGPU_CALL(hipMemcpy3DBatchAsync, copy_async(r, 4))

// Fills. The structs of hipMemset3DAsync go on the stack, which leaves its stream the second word.
VGPU_CALL_AND_SPT(hipMemset, fill(r))
VGPU_CALL(hipMemsetD8, fill(r))
VGPU_CALL(hipMemsetD16, fill(r))
VGPU_CALL(hipMemsetD32, fill(r))
VGPU_CALL_AND_SPT(hipMemset2D, fill(r))
VGPU_CALL(hipMemsetD2D8, fill(r))
VGPU_CALL(hipMemsetD2D16, fill(r))
VGPU_CALL(hipMemsetD2D32, fill(r))
VGPU_CALL_AND_SPT(hipMemset3D, fill(r))
VGPU_CALL_AND_SPT(hipMemsetAsync, launch(r, 3))
VGPU_CALL(hipMemsetD8Async, launch(r, 3))
VGPU_CALL(hipMemsetD16Async, launch(r, 3))
VGPU_CALL(hipMemsetD32Async, launch(r, 3))
VGPU_CALL_AND_SPT(hipMemset2DAsync, launch(r, 5))
VGPU_CALL(hipMemsetD2D8Async, launch(r, 5))
VGPU_CALL(hipMemsetD2D16Async, launch(r, 5))
VGPU_CALL(hipMemsetD2D32Async, launch(r, 5))
VGPU_CALL_AND_SPT(hipMemset3DAsync, launch(r, 1))

// Streams and devices. A query that succeeds is as good as a wait.
VGPU_CALL(hipStreamCreate, create_stream(r, false))
VGPU_CALL(hipExtStreamCreateWithCUMask, create_stream(r, false))
VGPU_CALL(hipStreamCreateWithFlags, create_stream(r, true))
VGPU_CALL(hipStreamCreateWithPriority, create_stream(r, true))
VGPU_CALL(hipStreamDestroy, destroy_stream(r))
VGPU_CALL_AND_SPT(hipStreamSynchronize, wait_for_stream(r))
VGPU_CALL_AND_SPT(hipStreamQuery, wait_for_stream(r))
VGPU_CALL(hipDeviceSynchronize, wait_for_device(r, false))
VGPU_CALL(hipDeviceReset, wait_for_device(r, true))
VGPU_CALL(hipDeviceEnablePeerAccess, set_peer_access(r, true))
VGPU_CALL(hipDeviceDisablePeerAccess, set_peer_access(r, false))

// Events.
VGPU_CALL_AND_SPT(hipEventRecord, record_event(r))
VGPU_CALL(hipEventRecordWithFlags, record_event(r))
VGPU_CALL(hipEventDestroy, destroy_event(r))
VGPU_CALL_AND_SPT(hipStreamWaitEvent, make_stream_wait(r))
VGPU_CALL(hipEventSynchronize, wait_for_events(r, 0, 0))
VGPU_CALL(hipEventQuery, wait_for_events(r, 0, 0))
VGPU_CALL(hipEventElapsedTime, wait_for_events(r, 1, 2))

// Memory.
VGPU_CALL(hipMalloc, allocate(r))
VGPU_CALL(hipExtMallocWithFlags, allocate(r))
VGPU_CALL(hipMallocManaged, allocate(r))
VGPU_CALL(hipHostMalloc, allocate(r))
VGPU_CALL(hipHostAlloc, allocate(r))
VGPU_CALL(hipMallocHost, allocate(r))
VGPU_CALL(hipMemAllocHost, allocate(r))
VGPU_CALL(hipMallocPitch, allocate_pitched(r))
VGPU_CALL(hipMemAllocPitch, allocate_pitched(r))
VGPU_CALL(hipMalloc3D, allocate_3d(r))
VGPU_CALL(hipMallocAsync, allocate_async(r, 2))
VGPU_CALL(hipMallocFromPoolAsync, allocate_async(r, 3))
VGPU_CALL(hipHostRegister, adopt_memory(r))
VGPU_CALL(hipMemMap, adopt_memory(r))
VGPU_CALL(hipHostUnregister, disown_memory(r))
VGPU_CALL(hipFree, free_memory(r))
VGPU_CALL(hipHostFree, free_memory(r))
VGPU_CALL(hipFreeHost, free_memory(r))
VGPU_CALL(hipFreeAsync, free_async(r))

// For a pool that carves blocks out of allocations, which finds these with dlsym. A use is one of freed
// memory if it is submitted between a block's free and its next allocation, whichever stream it is on. So the
// stream is not asked about, and the thread's last error stays as it is.

extern "C" void streamguard_check_allocated(const void* block, std::size_t bytes, void* /*hip_stream*/) {
  const Call call{Call::Kind::other, "streamguard_check_allocated", &Site::here(__builtin_return_address(0))};
  the<Checker>().block_allocated(call, Range::of(block, bytes));
}

extern "C" void streamguard_check_freed(const void* block, std::size_t bytes, void* /*hip_stream*/) {
  const Call call{Call::Kind::other, "streamguard_check_freed", &Site::here(__builtin_return_address(0))};
  the<Checker>().block_freed(call, Range::of(block, bytes));
}

// For a program that has made sure that a graph's addresses are still the right ones. This thread's launches
// mean the present blocks of the range, until a call with no bytes takes the latest range back.
extern "C" void streamguard_check_meant(const void* start, std::size_t bytes) {
  the<Checker>().graph_means(Range::of(start, bytes));
}

// The checker cannot see the host's loads. A thread that has read at least `value` from a word that streams
// write says so with this call, which orders the host behind the write of exactly that value.
extern "C" void streamguard_check_saw(const void* host_address, std::uint64_t value) {
  the<Checker>().host_saw(host_address, value);
}

}  // namespace vgpu::check
