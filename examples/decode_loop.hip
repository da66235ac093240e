// A decode loop on a GraphCache. Each step reads one state buffer and writes the other, and now and then both
// move to make room for a longer sequence. The cache sees that by itself, so the loop needs no key.
// Every step's result is checked against the host's own.

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>
#include <virtual_gpu/kernel.hpp>  // VGPU_KERNEL is a __global__ function that virtual GPUs can run too.

#if defined(__NVCC__)
#include <streamguard/cuda.hpp>
namespace sg = streamguard::cuda;
#define GPU(Name) cuda##Name
#else
#include <streamguard/hip.hpp>
namespace sg = streamguard::hip;
#define GPU(Name) hip##Name
#endif

constexpr unsigned layers = 6;
constexpr unsigned steps = 160;
constexpr unsigned bucket = 32;  // The state grows by this many elements, once in as many steps.

__host__ __device__ unsigned mix(unsigned value, unsigned salt) { return (value ^ value >> 7U) * 31 + salt; }

// What changes in every step, here the position, lives in device memory, so that the graphs stay the same.
VGPU_KERNEL(embed, (unsigned* out, const unsigned* in, const unsigned* position)) {
  const auto i = vgpu::global_index();
  out[i] = mix(in[i], *position);
}

VGPU_KERNEL(transform, (unsigned* state, unsigned layer)) {
  const auto i = vgpu::global_index();
  state[i] = mix(state[i], layer);
}

VGPU_KERNEL(advance, (unsigned* position)) { ++*position; }

namespace {

struct Free {
  void operator()(unsigned* memory) const { sg::check(GPU(Free)(memory)).or_abort(); }
};
using Buffer = std::unique_ptr<unsigned, Free>;

sg::Result<Buffer> zeros(std::size_t count, sg::BorrowedStream stream) {
  unsigned* memory = nullptr;
  STREAMGUARD_TRY(sg::check(GPU(Malloc)(&memory, count * sizeof(unsigned))));
  Buffer buffer{memory};
  STREAMGUARD_TRY(sg::check(GPU(MemsetAsync)(memory, 0, count * sizeof(unsigned), stream.get())));
  return buffer;
}

class Decoder {
 public:
  Decoder(const sg::GraphCache& cache, sg::BorrowedStream stream) : cache_{cache}, stream_{stream} {}

  sg::Status start() {
    STREAMGUARD_TRY_ASSIGN(in_, zeros(width_, stream_));
    STREAMGUARD_TRY_ASSIGN(out_, zeros(width_, stream_));
    STREAMGUARD_TRY_ASSIGN(position_, zeros(1, stream_));
    return {};
  }

  sg::Status grow() {
    STREAMGUARD_TRY_ASSIGN(Buffer larger, zeros(width_ + bucket, stream_));
    STREAMGUARD_TRY(sg::check(
        GPU(MemcpyAsync)(larger.get(), in_.get(), bytes(), GPU(MemcpyDeviceToDevice), stream_.get())));
    // Queued steps may still use the old buffers.
    STREAMGUARD_TRY(cache_.release_queue().release_after(stream_, std::move(in_)));
    STREAMGUARD_TRY(cache_.release_queue().release_after(stream_, std::move(out_)));
    width_ += bucket;
    in_ = std::move(larger);
    STREAMGUARD_TRY_ASSIGN(out_, zeros(width_, stream_));
    return {};
  }

  sg::Status step() {
    STREAMGUARD_TRY(cache_.run(stream_, [&](sg::BorrowedStream s) {
      const unsigned blocks = width_ / bucket;
      embed<<<blocks, bucket, 0, s.get()>>>(out_.get(), in_.get(), position_.get());
      for (unsigned layer = 0; layer < layers; ++layer) {
        transform<<<blocks, bucket, 0, s.get()>>>(out_.get(), layer);
      }
      advance<<<1, 1, 0, s.get()>>>(position_.get());
    }));
    std::swap(in_, out_);
    return {};
  }

  sg::Result<std::vector<unsigned>> state() const {
    std::vector<unsigned> values(width_);
    STREAMGUARD_TRY(sg::check(
        GPU(MemcpyAsync)(values.data(), in_.get(), bytes(), GPU(MemcpyDeviceToHost), stream_.get())));
    STREAMGUARD_TRY(stream_.sync());
    return values;
  }

 private:
  [[nodiscard]] std::size_t bytes() const { return width_ * sizeof(unsigned); }

  const sg::GraphCache& cache_;
  sg::BorrowedStream stream_;
  unsigned width_ = bucket;
  Buffer in_;
  Buffer out_;
  Buffer position_;
};

/// Whether the device agreed with the host after every step.
sg::Result<bool> decode(const sg::GraphCache& cache, sg::BorrowedStream stream) {
  Decoder decoder{cache, stream};
  STREAMGUARD_TRY(decoder.start());
  std::vector<unsigned> expected(bucket);
  for (unsigned position = 0; position < steps; ++position) {
    if (position == expected.size()) {
      STREAMGUARD_TRY(decoder.grow());
      expected.resize(position + bucket);
    }
    STREAMGUARD_TRY(decoder.step());
    for (unsigned& value : expected) {
      value = mix(value, position);
      for (unsigned layer = 0; layer < layers; ++layer) value = mix(value, layer);
    }
    STREAMGUARD_TRY_ASSIGN(const auto state, decoder.state());
    if (state != expected) return false;
  }
  return true;
}

}  // namespace

int main() {
  const sg::DeviceId device{0};
  const auto stream = sg::OwnedStream::create(device).value();
  const auto cache = sg::GraphCache::create(device).value();

  const bool correct = decode(cache, stream).value();
  const sg::GraphCacheCounters counters = cache.counters();
  std::printf("%u steps of %u kernels: %s\n", steps, layers + 2, correct ? "all correct" : "WRONG RESULT");
  const std::pair<const char*, unsigned long long> counts[] = {{"warm-ups", counters.warmups},
                                                               {"records", counters.records},
                                                               {"hits", counters.hits},
                                                               {"fallbacks", counters.fallbacks}};
  for (const auto& [name, count] : counts) std::printf("  %-10s %4llu\n", name, count);

  // Two calls warm up, and each width needs two graphs at most.
  return correct && counters.hits >= steps - 2 - 2 * steps / bucket ? EXIT_SUCCESS : EXIT_FAILURE;
}
