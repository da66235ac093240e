// The library and the raw calls, as the benchmarks use them. Both sides check every result.
#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#if defined(STREAMGUARD_TEST_CUDA)
#include <streamguard/cuda.hpp>
namespace sg = streamguard::cuda;
#else
#include <streamguard/hip.hpp>
namespace sg = streamguard::hip;
#endif

#include "harness.hpp"
#include "support/catch.hpp"
#include "support/gate.hpp"
#include "support/kernels.hpp"
#include "support/vendor.hpp"
#include "virtual_gpu/virtual_gpu.hpp"

namespace bench {

inline constexpr sg::DeviceId device{0};

[[noreturn]] __attribute__((cold, noinline)) inline void give_up(const sg::Status& status) {
  throw std::runtime_error{status.message()};
}

inline void ok(const sg::Status& status) {
  if (!status.ok()) give_up(status);
}

inline void ok(GPU(Error_t) error) {
  if (error != GPU(Success)) give_up(sg::check(error));
}

template <class T>
void ok(const sg::Result<T>& result) {
  if (!result) give_up(result.error());
}

template <class T>
T take(sg::Result<T> result) {
  ok(result);
  return *std::move(result);
}

inline int current_device() {
  int current = -1;
  ok(GPU(GetDevice)(&current));
  return current;
}

/// A hand-written get-and-compare.
inline void ensure_device() {
  if (current_device() != device.value()) ok(GPU(SetDevice)(device.value()));
}

/// Times the queueing of work on `stream`, and drains the stream after each sample. A virtual GPU is held at
/// a gate meanwhile, since its threads would compete with the one that is timed.
template <class Operation>
Case queueing(int batch, sg::BorrowedStream stream, Operation operation) {
  const auto gate = std::make_shared<std::optional<test::Gate>>();
  Case result = repeat(batch, std::move(operation), [gate, stream] {
    gate->reset();
    ok(stream.sync());
  });
  // HIP 5.2 holds too little behind a gate.
  if (vgpu::active() && test::runtime_version() >= 507)
    result.prepare = [gate, stream] { gate->emplace().hold(stream.get()); };
  return result;
}

/// The device is current in every benchmark.
struct OnDevice {
  OnDevice() {
    ok(GPU(SetDevice)(device.value()));
    test::preload_kernels();
  }
};

}  // namespace bench
