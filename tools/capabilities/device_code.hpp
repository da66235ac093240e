// The probes' kernels.
//
// Note [Kernels for any GPU]
// The build cannot know which GPU the command will meet. So it embeds the text of this file, after that of
// footprint.hpp, and hiprtc compiles the text for the GPU at hand. The host compiler makes the same functions
// into the twins that virtual GPUs run.
#pragma once

#if defined(__HIPCC_RTC__)
#define PROBE_KERNEL extern "C" __global__ void
#else
#include <chrono>
#include <thread>

#include "footprint.hpp"
#include "virtual_gpu/twin.hpp"
#define PROBE_KERNEL inline void
#endif

namespace capabilities {
namespace kernel {

using Nanoseconds = unsigned long long;

#if defined(__HIPCC_RTC__)

// This takes the constant clock to run at 100 MHz. Where it is slower, a delay only lasts longer.
__device__ inline Nanoseconds now() {
#if __clang_major__ >= 16
  return static_cast<Nanoseconds>(wall_clock64()) * 10;
#else
  return __builtin_amdgcn_s_memrealtime() * 10;
#endif
}
__device__ inline void rest() { __builtin_amdgcn_s_sleep(127); }
__device__ inline void dawdle() {
  for (const Nanoseconds start = now(); now() - start < 250000;) rest();
}
__device__ inline void note(unsigned /*label*/) {}
__device__ inline unsigned thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

#else

inline Nanoseconds now() {
  const std::chrono::nanoseconds time = std::chrono::steady_clock::now().time_since_epoch();
  return static_cast<Nanoseconds>(time.count());
}
inline void rest() { std::this_thread::sleep_for(std::chrono::microseconds{20}); }
/// Virtual GPUs need no delay, since they tell the order exactly.
inline void dawdle() {}
inline void note(unsigned label) { vgpu::detail::position.dispatch->note(label); }
inline unsigned thread_number() {
  const vgpu::detail::Position& at = vgpu::detail::position;
  return at.block.x * at.dispatch->block.x + at.thread.x;
}

#endif

PROBE_KERNEL set(int* cell, int value) { *cell = value; }

PROBE_KERNEL add(int* cell, int by) { *cell += by; }

PROBE_KERNEL multiply(int* cell, int by) { *cell *= by; }

/// Stores one more than the sum of the inputs that are not null.
PROBE_KERNEL sum_and_one(int* out, const int* a, const int* b, const int* c, const int* d) {
  *out = 1 + (a ? *a : 0) + (b ? *b : 0) + (c ? *c : 0) + (d ? *d : 0);
}

/// This is the only kernel that is launched with more than one thread.
PROBE_KERNEL fill_index(int* cells, int count) {
  const int i = static_cast<int>(thread_number());
  if (i < count) cells[i] = i;
}

/// `clock` is in device memory, where atomic operations work on every GPU.
PROBE_KERNEL step(Footprint* footprint, unsigned* clock, unsigned label, unsigned salt) {
  note(label);
  footprint->began = __atomic_fetch_add(clock, 1U, __ATOMIC_RELAXED);
  if (footprint->slow != 0) dawdle();
  footprint->salt = salt;
  ++footprint->runs;
  footprint->ended = __atomic_fetch_add(clock, 1U, __ATOMIC_RELAXED);
}

/// Each word holds the number of the latest gate to which that has happened.
struct GateWords {
  unsigned opened;
  unsigned expired;
};

PROBE_KERNEL wait_at_gate(GateWords* words, unsigned gate, Nanoseconds deadline) {
  for (const Nanoseconds start = now(); __atomic_load_n(&words->opened, __ATOMIC_ACQUIRE) < gate; rest()) {
    if (now() - start >= deadline) {
      __atomic_store_n(&words->expired, gate, __ATOMIC_RELEASE);
      return;
    }
  }
}

}  // namespace kernel
}  // namespace capabilities

#undef PROBE_KERNEL
