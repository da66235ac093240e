#include <hip/hip_runtime.h>

#include "builtins.hpp"

namespace vgpu_test {

using Byte = unsigned char;
using Word = std::uint64_t;

struct alignas(16) Tile {
  Word halves[2];
};

struct alignas(8) Counts {
  std::uint16_t head_bytes, words_before, words_after, tail_bytes;
};

// The virtual GPUs go by the name and the parameters, so these need no bodies.
extern "C" {
__global__ void __amd_rocclr_fillBufferUnAligned(void*, const Byte*, Tile, Word, Word, Word, Word, Word, Word,
                                                 Word, Byte*, Byte*, Byte*, Byte*, Counts) {}
__global__ void __amd_rocclr_copyBufferBatch(const BatchEntry*, unsigned, unsigned) {}
__global__ void __amd_rocclr_streamOpsIncrement(std::uint32_t*, Word*, Word) {}
__global__ void __amd_rocclr_streamOpsDecrement(std::uint32_t*, Word*, Word) {}
__global__ void __amd_rocclr_streamOpsWait(std::uint32_t*, Word*, Word, Word, Word) {}
}

// A fill is bytes up to a multiple of 8, at most one word up to a multiple of 16, tiles, at most one word,
// and bytes again. One that holds no whole word is all head. The rotations of the pattern are left at zero.
hipError_t launch_fill(hipStream_t stream, Byte* to, std::size_t bytes, const Byte* pattern,
                       std::size_t pattern_bytes) {
  const auto start = reinterpret_cast<Word>(to);
  Word head = -start % 8;
  if (bytes < head + 8) head = bytes;
  const Word before = bytes > head ? (start + head) % 16 : 0;
  const Word tiles = (bytes - head - before) / 16;
  const Word tail = (bytes - head) % 8;
  const Word after = bytes - head - before - 16 * tiles - tail;
  const Counts counts{static_cast<std::uint16_t>(head), static_cast<std::uint16_t>(before / 8),
                      static_cast<std::uint16_t>(after / 8), static_cast<std::uint16_t>(tail)};
  Byte* const tail_start = to + bytes - tail;
  __amd_rocclr_fillBufferUnAligned<<<1, 256, 0, stream>>>(
      to, pattern, {}, 0, 0, tiles, (tiles + 255) / 256, 256, pattern_bytes, bytes - tail, to + head,
      tail_start - after, tail_start, to + head + before, counts);
  return hipGetLastError();
}

hipError_t launch_copies(hipStream_t stream, const BatchEntry* entries, unsigned count) {
  __amd_rocclr_copyBufferBatch<<<dim3{2, count}, 512, 0, stream>>>(entries, 512, 1024);
  return hipGetLastError();
}

hipError_t launch_increment(hipStream_t stream, std::uint32_t* narrow, Word* wide, Word by) {
  __amd_rocclr_streamOpsIncrement<<<1, 1, 0, stream>>>(narrow, wide, by);
  return hipGetLastError();
}

hipError_t launch_decrement(hipStream_t stream, std::uint32_t* narrow, Word* wide, Word by) {
  __amd_rocclr_streamOpsDecrement<<<1, 1, 0, stream>>>(narrow, wide, by);
  return hipGetLastError();
}

hipError_t launch_wait_for_at_least(hipStream_t stream, Word* word, Word value) {
  __amd_rocclr_streamOpsWait<<<1, 1, 0, stream>>>(nullptr, word, value, 0, ~Word{0});
  return hipGetLastError();
}

}  // namespace vgpu_test
