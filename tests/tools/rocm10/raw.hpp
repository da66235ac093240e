// Raw HSA for the tests.
#pragma once

#include <cstring>
#include <vector>

#include "newer_calls.hpp"
#include "support/catch.hpp"

#define HSA_OK(call) REQUIRE((call) == HSA_STATUS_SUCCESS)

namespace vgpu_test {

/// The CPU comes first.
inline std::vector<hsa_agent_t> agents() {
  HSA_OK(hsa_init());
  std::vector<hsa_agent_t> all;
  const auto keep = [](hsa_agent_t agent, void* kept) {
    static_cast<std::vector<hsa_agent_t>*>(kept)->push_back(agent);
    return HSA_STATUS_SUCCESS;
  };
  HSA_OK(hsa_iterate_agents(keep, &all));
  return all;
}

inline hsa_agent_t gpu_agent(std::size_t number) { return agents().at(number + 1); }

inline hsa_amd_memory_pool_t first_pool(hsa_agent_t agent) {
  hsa_amd_memory_pool_t pool{};
  const auto keep = [](hsa_amd_memory_pool_t first, void* kept) {
    *static_cast<hsa_amd_memory_pool_t*>(kept) = first;
    return HSA_STATUS_INFO_BREAK;
  };
  hsa_amd_agent_iterate_memory_pools(agent, keep, &pool);
  return pool;
}

class RawSignal {
 public:
  explicit RawSignal(hsa_signal_value_t value = 1) { HSA_OK(hsa_signal_create(value, 0, nullptr, &signal_)); }
  ~RawSignal() { hsa_signal_destroy(signal_); }
  RawSignal(const RawSignal&) = delete;
  RawSignal& operator=(const RawSignal&) = delete;

  operator hsa_signal_t() const { return signal_; }
  void finish() const { hsa_signal_store_relaxed(signal_, 0); }
  [[nodiscard]] bool finishes() const { return finishes_within(20'000); }
  /// The pause gives work that does not wait the time to show it. No length can fail work that does wait.
  [[nodiscard]] bool stays_unfinished() const { return !finishes_within(20); }

 private:
  [[nodiscard]] bool finishes_within(std::uint64_t milliseconds) const {
    return hsa_signal_wait_scacquire(signal_, HSA_SIGNAL_CONDITION_EQ, 0, milliseconds * 1'000'000,
                                     HSA_WAIT_STATE_BLOCKED) == 0;
  }

  hsa_signal_t signal_{};
};

/// Returns the answer to a query, which must have exactly the size of T.
template <class T, class Ask>
T answer_to(const Ask& ask) {
  std::array<unsigned char, sizeof(T) + 8> first{};
  auto second = first;
  second.fill(0x5a);
  HSA_OK(ask(first.data()));
  HSA_OK(ask(second.data()));
  std::size_t written = 0;
  for (std::size_t i = 0; i < first.size(); ++i) written += first[i] == second[i] ? 1U : 0U;
  CHECK(written == sizeof(T));
  T value{};
  std::memcpy(&value, first.data(), sizeof value);
  return value;
}

}  // namespace vgpu_test
