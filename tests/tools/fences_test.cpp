#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>

#include "helpers.hpp"
#include "support/known_leak.hpp"
#include "support/threads.hpp"

namespace vgpu_test {
namespace {

// These tests wait with `eventually`, since a call of HIP's could add a fence.
using test::eventually;

/// Whether GPU 0 reaches that count and keeps it. No length of the pause can fail a count that stays.
bool unreleased_settles_at(long count) {
  const auto is_there = [count] { return vgpu::unreleased_kernels(0) == count; };
  if (!eventually(is_there)) return false;
  std::this_thread::sleep_for(std::chrono::milliseconds{5});
  return is_there();
}

bool all_released() { return vgpu::unreleased_kernels(0) == 0; }

/// A copy is no atomic write, so watching its target is a race by design.
__attribute__((no_sanitize("thread"))) bool has_arrived(const volatile int& word) { return word != 0; }

/// Releases whatever earlier tests have left on the stream's GPU.
void start_released(const Stream& stream) {
  HIP_OK(test::launch(stream, test::noop));
  stream.sync();
}

struct FreePinned {
  void operator()(void* memory) const { CHECK(hipHostFree(memory) == hipSuccess); }
};

template <class T>
std::unique_ptr<T, FreePinned> pinned_zero() {
  void* memory = nullptr;
  HIP_OK(test::pinned_alloc(&memory, sizeof(T)));
  return std::unique_ptr<T, FreePinned>{new (memory) T{}};
}

/// What a callback finds.
struct Sight {
  const int* word;
  int value = 0;
  long unreleased = -1;

  static void take(void* self) {
    Sight& sight = *static_cast<Sight*>(self);
    sight.value = *sight.word;
    sight.unreleased = vgpu::unreleased_kernels(0);
  }
};

}  // namespace

TEST_CASE("Each GPU counts its own kernels until a release at system scope", "[fences]") {
  const Stream stream;
  HIP_OK(hipSetDevice(1));
  const Stream of_other_gpu;
  HIP_OK(hipSetDevice(0));
  start_released(stream);
  CHECK(vgpu::unreleased_kernels(0) == 0);
  for (int i = 0; i < 3; ++i) HIP_OK(test::launch(stream, test::noop));
  CHECK(unreleased_settles_at(3));

  HIP_OK(hipSetDevice(1));
  start_released(of_other_gpu);
  HIP_OK(hipSetDevice(0));
  CHECK(vgpu::unreleased_kernels(1) == 0);
  CHECK(vgpu::unreleased_kernels(0) == 3);
  CHECK(vgpu::unreleased_kernels(-1) == 0);
  CHECK(vgpu::unreleased_kernels(test::device_count()) == 0);

  stream.sync();
  CHECK(vgpu::unreleased_kernels(0) == 0);
}

TEST_CASE("No release precedes a host node on HIP 7.2, and one does before HIP 7", "[fences]") {
  const Stream stream;
  const auto word = pinned_zero<int>();
  Sight sight{word.get()};
  const Graph graph{[&](hipGraph_t empty) {
    int* target = word.get();
    int value = 42;
    void* arguments[] = {static_cast<void*>(&target), &value};
    hipKernelNodeParams kernel{};
    kernel.func = reinterpret_cast<void*>(test::set);
    kernel.gridDim = kernel.blockDim = dim3{1};
    kernel.kernelParams = arguments;
    const hipHostNodeParams host{Sight::take, &sight};
    hipGraphNode_t first = nullptr;
    hipGraphNode_t second = nullptr;
    HIP_OK(hipGraphAddKernelNode(&first, empty, nullptr, 0, &kernel));
    HIP_OK(hipGraphAddHostNode(&second, empty, &first, 1, &host));
  }};
  start_released(stream);
  graph.launch(stream);
  stream.sync();
  CHECK(sight.value == 42);  // The virtual GPUs have no cache that could hold it back.
  const int version = test::runtime_version();
  if (version < 700) CHECK(sight.unreleased == 0);
  if (version == 702) CHECK(sight.unreleased == 1);
}

TEST_CASE("A release precedes a stream's callback after a graph", "[fences]") {
  const Stream stream;
  const auto word = pinned_zero<int>();
  Sight sight{word.get()};
  const Graph graph{stream, [&] { HIP_OK(test::launch(stream, test::set, word.get(), 42)); }};
  graph.launch(stream);
  HIP_OK(hipStreamAddCallback(
      stream, [](hipStream_t, hipError_t, void* data) { Sight::take(data); }, &sight, 0));
  stream.sync();
  CHECK(sight.value == 42);
  CHECK(sight.unreleased == 0);
}

TEST_CASE("From HIP 6.4 a graph's small copy to the host is released only by a later call", "[fences]") {
  const bool records_event = GENERATE(false, true);
  CAPTURE(records_event);
  const test::Buffer<int> source{0};
  const auto word = pinned_zero<int>();
  const Stream stream;
  hipEvent_t event = nullptr;
  HIP_OK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
  const Graph graph{
      stream, [&] {
        HIP_OK(test::launch(stream, test::set, source.data(), 42));
        const test::KnownLeak known;  // HIP 7.2 loses one node each time that it captures a copy.
        HIP_OK(hipMemcpyAsync(word.get(), source.data(), sizeof(int), hipMemcpyDeviceToHost, stream));
      }};
  start_released(stream);
  graph.launch(stream);
  CHECK(eventually([&] { return has_arrived(*word); }));
  const int version = test::runtime_version();
  if (version < 604) CHECK(eventually(all_released));
  if (version == 604 || version == 702) CHECK(unreleased_settles_at(2));
  if (records_event) {
    HIP_OK(hipEventRecord(event, stream));
  } else {
    static_cast<void>(hipStreamQuery(stream));
  }
  CHECK(eventually(all_released));
  stream.sync();
  CHECK(*word == 42);
  HIP_OK(hipEventDestroy(event));
}

TEST_CASE("A release precedes a stream's write of a value, and none follows it", "[fences]") {
  const auto word = pinned_zero<std::uint64_t>();
  const Stream stream;
  start_released(stream);
  for (int i = 0; i < 3; ++i) HIP_OK(test::launch(stream, test::noop));
  CHECK(unreleased_settles_at(3));
  HIP_OK(hipStreamWriteValue64(stream, word.get(), 1, 0));
  CHECK(eventually([&] { return __atomic_load_n(word.get(), __ATOMIC_ACQUIRE) == 1; }));
  CHECK(unreleased_settles_at(1));
  stream.sync();
}

}  // namespace vgpu_test
