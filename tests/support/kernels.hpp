// The tests' kernels, declared so that sources built by the host compiler can launch them.
// A kernel's address has its true type and is what the vendor's launch and graph calls expect. Never call
// one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "vendor.hpp"

#if defined(__HIP__) || defined(__CUDACC__)
#define TEST_KERNEL __global__ void
#else
#define TEST_KERNEL void
#endif

namespace test {

// These do their work once in each thread, so launch them with one.
TEST_KERNEL noop();
TEST_KERNEL add(int* p, int by);
TEST_KERNEL set(int* p, int value);
TEST_KERNEL mul(int* p, int by);  ///< Wraps on overflow, as add does.

/// *out = combined(*a, *b, salt). A null input counts as 0, and `out` may be one of the inputs.
TEST_KERNEL combine(unsigned* out, const unsigned* a, const unsigned* b, unsigned salt);

/// *out = 1 + the sum of the inputs that are not null, wrapping on overflow.
TEST_KERNEL sum_predecessors(int* out, const int* a, const int* b, const int* c, const int* d);

/// *out = the virtual GPU that ran it; -1 on a real GPU.
TEST_KERNEL report_device(int* out);

/// p[i] = i for each thread i of the launch that is below n.
TEST_KERNEL fill_index(int* p, int n);

struct LaunchReport {
  unsigned grid_x, grid_y, grid_z;
  unsigned block_x, block_y, block_z;
  unsigned dynamic_shared_bytes;
};
TEST_KERNEL report_launch(LaunchReport* out);

struct alignas(16) Payload {
  char tag;
  double weight;
  int count;
};
struct MixedArguments {
  char c;
  double d;
  short s;
  Payload payload;
  int i;
  std::uint64_t u;
};
/// Stores its arguments in the members of the same names.
TEST_KERNEL echo_arguments(char c, MixedArguments* out, short s, double d, Payload payload, int i,
                           std::uint64_t u);

namespace detail {

/// Words shared between a Gate and its kernels. Tickets only grow, so a kernel that runs after its gate
/// is gone finds its ticket released even if another gate has the slot.
struct GateSlot {
  std::uint64_t released;
  std::uint64_t expired;
};
TEST_KERNEL wait_at_gate(GateSlot* slot, std::uint64_t ticket, std::uint64_t nanoseconds);

template <class T>
struct Exactly {
  using Type = T;
};

}  // namespace detail

/// The hash that `combine` computes. Changing the order of the inputs, or of two steps, changes it.
#if defined(__HIP__) || defined(__CUDACC__)
__host__ __device__
#endif
    constexpr unsigned
    combined(unsigned a, unsigned b, unsigned salt) {
  const unsigned mixed = (a * 0x9e3779b1U + b) * 0x85ebca6bU + salt;
  return mixed ^ (mixed >> 15);
}

struct Shape {
  dim3 grid;
  dim3 block;
  std::size_t dynamic_shared_bytes = 0;
};

/// One raw vendor launch, and no other call: the last-error slot is neither read nor cleared on top of it.
template <class... Args>
GPU(Error_t)
launch(GPU(Stream_t) stream, const Shape& shape, void (*kernel)(Args...),
       typename detail::Exactly<Args>::Type... arguments) {
  std::array<void*, sizeof...(Args) + 1> addresses{static_cast<void*>(&arguments)...};
  return GPU(LaunchKernel)(reinterpret_cast<const void*>(kernel), shape.grid, shape.block, addresses.data(),
                           shape.dynamic_shared_bytes, stream);
}

/// The same with one thread.
template <class... Args>
GPU(Error_t)
launch(GPU(Stream_t) stream, void (*kernel)(Args...), typename detail::Exactly<Args>::Type... arguments) {
  return test::launch(stream, Shape{}, kernel, arguments...);
}

/// `add` as a module function of the current device. The first call on a device loads the module, so make
/// it outside captures. Throws if the runtime refuses.
Function module_add();

/// Loads the kernels on the current device. CUDA does so at a kernel's first launch, and may wait for the
/// device then, which is a deadlock behind a gate. A Gate calls this there. Throws if the runtime refuses.
void preload_kernels();

}  // namespace test

#undef TEST_KERNEL
