#include "scene.hpp"

namespace mistakes {
namespace {

unsigned* allocate(hipStream_t stream) {
  void* memory = nullptr;
  must(stream != nullptr ? hipMallocAsync(&memory, 64, stream) : hipMalloc(&memory, 64));
  return static_cast<unsigned*>(memory);
}

hipStream_t stream_of_gpu_1(Scene& s) {
  must(hipSetDevice(1));
  return s.new_stream();
}

}  // namespace

MISTAKE(one_byte_of_overlap) {
  auto* const arena = reinterpret_cast<char*>(s.data);
  must(hipMemsetAsync(arena, 0, s.mended ? 1024 : 1025, s.a));
  s.write(s.b, s.data + 256);
  s.write(s.a, s.data + 257);
}

MISTAKE(columns_overlap) {
  void* rows = nullptr;
  std::size_t pitch = 0;
  must(hipMallocPitch(&rows, &pitch, 128, 8));
  must(hipMemset2DAsync(rows, pitch, 0, s.mended ? 64 : 72, 8, s.a));
  must(hipMemcpy2DAsync(static_cast<char*>(rows) + pitch + 64, pitch, s.data, 64, 64, 7,
                        hipMemcpyDeviceToDevice, s.b));
  must(hipFree(rows));
}

MISTAKE(pointer_not_const) {
  s.read(s.a, s.data);
  if (s.mended) {
    s.read(s.b, s.data);
  } else {
    must(test::launch(s.b, test::add, reinterpret_cast<int*>(s.data), 0));
  }
}

// The next owner gets a part of the block that the kernel's pointer did not point to.
MISTAKE(block_reused) {
  carve(s.data, 128, s.a);
  carve(s.data + 128, 128, s.b);
  s.write(s.a, s.data);
  s.write(s.b, s.data + 128);
  give_back(s.data, 128, s.a);
  if (s.mended) s.make_wait(s.b, s.a);
  carve(s.data + 64, 64, s.b);
  s.write(s.b, s.data + 64);
}

MISTAKE(block_has_new_owner) {
  carve(s.data, 128, s.a);
  hipGraphExec_t graph = s.capture(s.a, [&] { s.write(s.a, s.data + 4); });
  must(hipGraphLaunch(graph, s.a));
  give_back(s.data, 128, s.a);
  carve(s.data, 128, s.a);
  if (s.mended) graph = s.capture(s.a, [&] { s.write(s.a, s.data + 4); });
  must(hipGraphLaunch(graph, s.a));
}

// A step that allocates its own block gets the same address for the same purpose, whoever calls it.
MISTAKE(block_of_each_step) {
  hipGraphExec_t graph = nullptr;
  const auto step = [&](std::size_t first) {
    carve(s.data + first, 128, s.a);
    if (graph == nullptr) graph = s.capture(s.a, [&] { s.write(s.a, s.data + 64); });
    must(hipGraphLaunch(graph, s.a));
    give_back(s.data + first, 128, s.a);
  };
  step(0);
  step(0);
  step(s.mended ? 0 : 32);
}

MISTAKE(block_freed) {
  carve(s.data, 128, s.a);
  s.write(s.a, s.data);
  give_back(s.data, 128, s.a);
  carve(s.data + 32, s.mended ? 96 : 32, s.a);
  s.write(s.a, s.data + 32);
  s.write(s.a, s.data + 64);
}

MISTAKE(block_freed_twice) {
  carve(s.data, 128, s.a);
  give_back(s.data, 128, s.a);
  if (s.mended) carve(s.data, 128, s.a);
  give_back(s.data, 128, s.a);
}

// The second allocation would have the first one's address, were that not set aside.
MISTAKE(freed) {
  unsigned* const first = allocate(nullptr);
  s.write(s.a, first);
  must(hipFree(first));
  unsigned* const second = allocate(nullptr);
  s.write(s.b, s.mended ? second : first);
  must(hipFree(second));
}

MISTAKE(freed_in_stream_too_early) {
  unsigned* const memory = allocate(s.a);
  s.make_wait(s.b, s.a);
  s.read(s.b, memory);
  if (s.mended) s.make_wait(s.a, s.b);
  must(hipFreeAsync(memory, s.a));
  must(hipStreamSynchronize(s.b));
}

MISTAKE(used_before_allocated) {
  unsigned* const memory = allocate(s.a);
  if (s.mended) s.make_wait(s.b, s.a);
  s.write(s.b, memory);
  s.make_wait(s.a, s.b);
  must(hipFreeAsync(memory, s.a));
}

MISTAKE(freed_while_another_gpu_uses_it) {
  void* pinned = nullptr;
  must(test::pinned_alloc(&pinned, 64));
  hipStream_t other = stream_of_gpu_1(s);
  s.read(other, static_cast<unsigned*>(pinned));
  if (s.mended) must(hipStreamSynchronize(other));
  must(hipHostFree(pinned));
}

// After the copy, HIP has in fact opened the memory to the other GPU.
MISTAKE(wrong_device) {
  hipStream_t other = stream_of_gpu_1(s);
  must(hipMemcpyPeerAsync(s.new_memory(), 1, s.data, 0, Scene::bytes, other));
  if (s.mended) must(hipDeviceEnablePeerAccess(0, 0));
  s.write(other, s.data);
  if (s.mended) must(hipDeviceDisablePeerAccess(0));
}

}  // namespace mistakes
