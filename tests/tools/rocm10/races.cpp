// Usage: rocm10_races SCENARIO planted|mended
// One stream does newer work, and another copies the last byte that it writes. Only "mended" orders the two.
#include <cstdio>
#include <string>

#include "builtins.hpp"
#include "reroute.hpp"
#include "support/buffer.hpp"

namespace {

using namespace vgpu_test;

void must(hipError_t error) { test::detail::check(error, "a call of HIP"); }

hipStream_t new_stream() {
  hipStream_t stream = nullptr;
  must(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string scenario = argv[1];
  const bool mended = std::string{argv[2]} == "mended";
  constexpr std::size_t bytes = std::size_t{4} << 20U;  // HIP gives a copy of this size to the engine.
  const test::Buffer<unsigned char> memory{0, bytes};
  const test::Buffer<unsigned char> other{0, 64};
  const test::Buffer<std::uint64_t> count{0};
  void* pinned = nullptr;
  must(test::pinned_alloc(&pinned, bytes));
  hipStream_t writer = new_stream();
  hipStream_t reader = new_stream();
  hipStream_t third = new_stream();
  unsigned char* const last = memory.end() - 1;
  const BatchEntry entries[] = {{&other[8], memory.data(), 1, 4, 0}, {&other[8], last - 6, 1, 4, 3}};

  if (scenario == "fill" || scenario == "count") {
    must(launch_fill(writer, last - 100, 101, &other[8], 1));
  } else if (scenario == "batch_kernel") {
    must(launch_copies(writer, entries, 2));
  } else if (scenario == "batch_engine") {
    must(hipMemcpyAsync(memory.data(), pinned, bytes, hipMemcpyHostToDevice, writer));
  } else if (scenario == "swap") {  // It writes its source too.
    rerouted().copy_type = vgpu::CopyRequest::swap;
    must(hipMemcpyAsync(pinned, memory.data(), bytes, hipMemcpyDeviceToHost, writer));
  }
  if (scenario == "count") {  // The writer adds first, and the reader waits for the sum.
    must(launch_increment(mended ? writer : third, nullptr, count.data(), 1));
    while (__atomic_load_n(count.data(), __ATOMIC_ACQUIRE) == 0) {
    }
    must(launch_increment(third, nullptr, count.data(), 1));
    must(launch_wait_for_at_least(reader, count.data(), 2));
  } else if (mended) {
    must(hipStreamSynchronize(writer));
  }
  std::printf("%d in batches, %d in extended dispatches\n", rerouted().batches, rerouted().launches);
  const BatchEntry read{last, other.data(), 0, 4, 1};
  must(launch_copies(reader, &read, 1));
  must(hipDeviceSynchronize());
  must(test::pinned_free(pinned));
  for (hipStream_t stream : {writer, reader, third}) must(hipStreamDestroy(stream));
}
