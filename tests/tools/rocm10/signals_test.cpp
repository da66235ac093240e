// Signals as ROCm 10's HIP makes and reads them.
#include <hsa/amd_hsa_signal.h>

#include "raw.hpp"
#include "virtual_gpu/virtual_gpu.hpp"

namespace vgpu_test {
namespace {

TEST_CASE("A signal's handle points to an amd_signal_t, whose value can be read and written in place") {
  const RawSignal signal{7};
  auto& shared = *reinterpret_cast<amd_signal_t*>(static_cast<hsa_signal_t>(signal).handle);
  CHECK(shared.kind == AMD_SIGNAL_KIND_USER);
  CHECK(shared.event_id == 0);
  CHECK(hsa_signal_value_t{shared.value} == 7);
  shared.value = 1;
  REQUIRE(hsa_signal_load_relaxed(signal) == 1);

  char bytes[2] = {};
  const auto request = copy_request(vgpu::CopyRequest::linear, &bytes[0], &bytes[1], 1, signal);
  HSA_OK(copy_batch(&request, 1, 0, nullptr));
  REQUIRE(signal.finishes());
  hsa_amd_profiling_async_copy_time_t time{};
  HSA_OK(hsa_amd_profiling_get_async_copy_time(signal, &time));
  CHECK(hsa_signal_value_t{shared.value} == 0);
  CHECK(shared.start_ts == time.start);
  CHECK(shared.end_ts == time.end);
}

TEST_CASE("The signals of a batch have their own values, and outlive the batch") {
  const hsa_signal_value_t values[] = {1, 0, 5};
  hsa_signal_t signals[3] = {};
  std::uint64_t batch = 0;
  const auto create = [&](std::uint32_t count, hsa_agent_t owner) {
    return create_signal_batch(count, values, 0, nullptr, 0, first_pool(owner), &batch, signals);
  };
  const long before = vgpu::live_signals();
  CHECK(create(3, gpu_agent(0)) != HSA_STATUS_SUCCESS);
  CHECK(create(0, agents().front()) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
  HSA_OK(create(3, agents().front()));
  HSA_OK(destroy_signal_batch(batch));
  REQUIRE(vgpu::live_signals() == before + 3);
  for (std::size_t i = 0; i < 3; ++i) {
    CHECK(hsa_signal_load_relaxed(signals[i]) == values[i]);
    HSA_OK(hsa_signal_destroy(signals[i]));
  }
}

}  // namespace
}  // namespace vgpu_test
