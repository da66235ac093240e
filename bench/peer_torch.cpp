#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAGuard.h>

#include <memory>

#include "peers.hpp"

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
  const auto run = [graph, stream](int count) {
    // Once for the batch, as in a program that stays on one stream.
    const c10::cuda::CUDAStreamGuard current{c10::cuda::getStreamFromExternal(stream, 0)};
    for (int i = 0; i < count; ++i) graph->replay();
  };
  return {batch, run, [stream] { C10_CUDA_CHECK(cudaStreamSynchronize(stream)); }};
}
