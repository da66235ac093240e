// Usage: raw_hsa ask|launch
// Does to HSA what HIP would do with a kernel that it has found in a code object, and the virtual GPUs have
// not.
#include <hsa/hsa.h>

#include <string>

int main(int argc, char** argv) {
  hsa_agent_t gpu{};
  const auto keep_last = [](hsa_agent_t agent, void* last) {
    *static_cast<hsa_agent_t*>(last) = agent;
    return HSA_STATUS_SUCCESS;
  };
  if (argc != 2 || hsa_init() != HSA_STATUS_SUCCESS) return 1;
  hsa_iterate_agents(keep_last, &gpu);

  if (std::string{argv[1]} == "ask") {
    hsa_executable_t executable{};
    hsa_executable_symbol_t symbol{};
    hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr,
                              &executable);
    hsa_executable_get_symbol_by_name(executable, "unheard_of.kd", &gpu, &symbol);
    return 0;
  }
  hsa_queue_t* queue = nullptr;
  hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue);
  const auto index = hsa_queue_add_write_index_screlease(queue, 1);
  auto& packet = static_cast<hsa_kernel_dispatch_packet_t*>(queue->base_address)[index];
  packet.header = HSA_PACKET_TYPE_KERNEL_DISPATCH;
  hsa_signal_store_screlease(queue->doorbell_signal, static_cast<hsa_signal_value_t>(index));
  hsa_queue_destroy(queue);  // This waits for the packet.
}
