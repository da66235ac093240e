// Other libraries' ways to do the same, on CUDA. Each is defined only if the build found that library.
#pragma once

#include <functional>

#include "harness.hpp"
#include "memory_workloads.hpp"
#include "support/vendor.hpp"

namespace bench {

#if defined(STREAMGUARD_BENCH_CCCL)
inline constexpr bool has_cccl = true;
#else
inline constexpr bool has_cccl = false;
#endif

#if defined(STREAMGUARD_BENCH_TORCH)
inline constexpr bool has_torch = true;
#else
inline constexpr bool has_torch = false;
#endif

/// cuda::stream_ref::wait(stream_ref).
Case cccl_wait(int batch, GPU(Stream_t) waiter, GPU(Stream_t) producer);

/// c10::cuda::CUDAGuard.
Case torch_guard(int batch);

/// at::cuda::CUDAGraph::replay of what `work` queues, on `stream`.
Case torch_replay(int batch, GPU(Stream_t) stream, const std::function<void(GPU(Stream_t))>& work);

/// MixedSizes on c10::cuda::CUDACachingAllocator.
Case torch_allocations(int batch, GPU(Stream_t) stream);

}  // namespace bench
