// The vendor's runtime API under one spelling, so that one suite serves HIP and CUDA.
#pragma once

#include <cstddef>

#if defined(STREAMGUARD_TEST_CUDA)
#include <cuda.h>
#include <cuda_runtime_api.h>
#define GPU(Name) cuda##Name
#else
#include <hip/hip_runtime_api.h>
#define GPU(Name) hip##Name
#endif

namespace test {

#if defined(STREAMGUARD_TEST_CUDA)
inline constexpr bool is_cuda = true;
using Function = CUfunction;
using KernelNodeParams = cudaKernelNodeParams;
using DeviceProperties = cudaDeviceProp;
#else
inline constexpr bool is_cuda = false;
using Function = hipFunction_t;
using KernelNodeParams = hipKernelNodeParams;
using DeviceProperties = hipDeviceProp_t;
#endif

/// The streams that a device's recordings share to watch the null stream.
inline constexpr unsigned probe_streams = is_cuda ? 0 : 1;

/// The calls by which the library marks a point in a stream's work, makes another stream follow it, asks
/// about it, and waits for it. On HIP it reads memory, and only asks whether the runtime is alive.
inline constexpr const char* mark_place = is_cuda ? "EventRecord" : "StreamWriteValue";
inline constexpr const char* mark_follow = is_cuda ? "StreamWaitEvent" : "StreamWaitValue";
inline constexpr const char* mark_poll = is_cuda ? "EventQuery" : "GetDeviceCount";
inline constexpr const char* mark_wait = is_cuda ? "EventSynchronize" : mark_poll;
/// The call in which the host waits for an Event.
inline constexpr const char* event_wait = is_cuda ? "EventSynchronize" : "EventElapsedTime";

/// The number of GPUs, or 0 if the runtime cannot start.
inline int device_count() {
  int count = 0;
  return GPU(GetDeviceCount)(&count) == GPU(Success) ? count : 0;
}

/// major * 100 + minor of the runtime that is loaded, which may be newer than the headers.
inline int runtime_version() {
  int version = 0;
  if (GPU(RuntimeGetVersion)(&version) != GPU(Success)) {
    return 0;
  }
  constexpr int major_unit = is_cuda ? 1000 : 10'000'000;
  constexpr int minor_unit = is_cuda ? 10 : 100'000;
  return version / major_unit * 100 + version % major_unit / minor_unit;
}

/// Pinned, coherent host memory that every device can use at the same address.
inline GPU(Error_t) pinned_alloc(void** memory, std::size_t bytes) {
#if defined(STREAMGUARD_TEST_CUDA)
  return cudaHostAlloc(memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
#else
  return hipHostMalloc(memory, bytes, hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent);
#endif
}

inline GPU(Error_t) pinned_free(void* memory) {
#if defined(STREAMGUARD_TEST_CUDA)
  return cudaFreeHost(memory);
#else
  return hipHostFree(memory);
#endif
}

inline GPU(Error_t) graph_instantiate(GPU(GraphExec_t) * exec, GPU(Graph_t) graph) {
#if defined(STREAMGUARD_TEST_CUDA)
  return cudaGraphInstantiateWithFlags(exec, graph, 0);
#else
  return hipGraphInstantiate(exec, graph, nullptr, nullptr, 0);
#endif
}

/// Both vendors give the legacy stream handle 1, but HIP 5 has no name for it.
inline GPU(Stream_t) legacy_stream() { return reinterpret_cast<GPU(Stream_t)>(1); }

inline GPU(Stream_t) per_thread_stream() { return reinterpret_cast<GPU(Stream_t)>(2); }

/// Whether the runtime can map memory into addresses that it has reserved, well enough for a pool.
inline bool can_map_memory() { return is_cuda || runtime_version() >= 700; }

}  // namespace test
