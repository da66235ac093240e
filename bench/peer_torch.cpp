#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <memory>

#include "peers.hpp"

namespace {

namespace caching = c10::cuda::CUDACachingAllocator;

struct TorchHeap {
  explicit TorchHeap(cudaStream_t on) : stream{on} {
    at::globalContext().lazyInitDevice(c10::DeviceType::CUDA);
  }

  [[nodiscard]] void* allocate(std::size_t bytes) const {
    return caching::raw_alloc_with_stream(bytes, stream);
  }
  static void free(void* block) { caching::raw_delete(block); }

  cudaStream_t stream;
};

}  // namespace

bench::Case bench::torch_guard(int batch) {
  return repeat(batch, [] { const c10::cuda::CUDAGuard guard{0}; });
}

bench::Case bench::torch_replay(int batch, cudaStream_t stream,
                                const std::function<void(cudaStream_t)>& work) {
  at::globalContext().lazyInitDevice(c10::DeviceType::CUDA);
  const auto graph = std::make_shared<at::cuda::CUDAGraph>();
  {
    const c10::cuda::CUDAStreamGuard capturing{c10::cuda::getStreamFromPool()};
    graph->capture_begin();
    work(capturing.current_stream());
    graph->capture_end();
  }
  Case result = repeat(
      batch, [graph] { graph->replay(); },
      [stream] {
        c10::cuda::setCurrentCUDAStream(c10::cuda::getDefaultCUDAStream());
        C10_CUDA_CHECK(cudaStreamSynchronize(stream));
      });
  result.prepare = [stream] { c10::cuda::setCurrentCUDAStream(c10::cuda::getStreamFromExternal(stream, 0)); };
  return result;
}

bench::Case bench::torch_allocations(int batch, cudaStream_t stream) {
  return {batch, [heap = TorchHeap{stream}, sizes = MixedSizes{}](int count) { sizes.run(heap, count); }};
}
