// MemoryPool as PyTorch's allocator, for torch.cuda.memory.CUDAPluggableAllocator. See torch_models.py.
#include <cstddef>
#include <streamguard/cuda.hpp>

namespace {

namespace sg = streamguard::cuda;

constexpr sg::DeviceId device{0};
const sg::MemoryPool* pool = nullptr;  // PyTorch frees tensors until the process ends.

sg::BorrowedStream view(cudaStream_t stream) { return sg::StreamValidator{device}.validate(stream).value(); }

}  // namespace

extern "C" {

void pool_create(bool segments_only) {
  sg::MemoryPoolOptions options;
  if (segments_only) options.grows_in_place = false;
  pool = new sg::MemoryPool{sg::MemoryPool::create(device, options).value()};
}

void* pool_allocate(std::size_t bytes, int /*device*/, cudaStream_t stream) {
  return pool->allocate(view(stream), bytes).value();
}

void pool_free(void* block, std::size_t /*bytes*/, int /*device*/, cudaStream_t stream) {
  pool->free(view(stream), block).or_abort();
}

std::size_t pool_peak_reserved() { return pool->stats().peak_reserved; }

}  // extern "C"
