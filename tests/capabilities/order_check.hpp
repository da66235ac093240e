// The order check of streamguard-capabilities, with the tests' kernels, on either runtime.
#pragma once

#include <cstdlib>

#include "../../tools/capabilities/order_check.hpp"
#include "step.hpp"
#include "support/buffer.hpp"
#include "support/gate.hpp"

namespace capability_test {

using capabilities::Labels;
using capabilities::max_labels;
using capabilities::only;

class TestedGpu {
  test::Buffer<Footprint> buffer_{0, max_labels};

 public:
  using Stream = GPU(Stream_t);
  using Gate = test::Gate;

  TestedGpu() {
    test::detail::check(GPU(Malloc)(reinterpret_cast<void**>(&clock), sizeof(unsigned)),
                        "allocating the clock");
    test::detail::check(GPU(Memset)(clock, 0, sizeof(unsigned)), "setting the clock");
    // CUDA loads a kernel at its first launch, which a gate would block.
    launch_step(nullptr, footprints, clock, 0, 0);
    test::detail::check(GPU(DeviceSynchronize)(), "loading the kernel");
  }
  ~TestedGpu() { static_cast<void>(GPU(Free)(clock)); }
  TestedGpu(const TestedGpu&) = delete;
  TestedGpu& operator=(const TestedGpu&) = delete;

  /// By default HIP 5.2 has too few signals for a gate.
  static bool can_hold() {
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    return vgpu::active() &&
           (test::runtime_version() >= 507 || std::getenv("ROC_SIGNAL_POOL_SIZE") != nullptr);
  }

  static void wait_for(Stream stream) {
    test::detail::check(GPU(StreamSynchronize)(stream), "waiting for the work");
  }

  static void launch_step(Stream stream, Footprint* footprint, unsigned* clock, unsigned label,
                          unsigned salt) {
    test::detail::check(test::launch(stream, step, footprint, clock, label, salt), "launching a step");
  }

  Footprint* footprints = buffer_.data();
  unsigned* clock = nullptr;
};

using OrderCheck = capabilities::OrderCheck<TestedGpu>;

}  // namespace capability_test
