#include <cuda/stream>

#include "peers.hpp"

bench::Case bench::cccl_wait(int batch, cudaStream_t waiter, cudaStream_t producer) {
  return repeat(batch, [a = cuda::stream_ref{waiter}, b = cuda::stream_ref{producer}] { a.wait(b); });
}
