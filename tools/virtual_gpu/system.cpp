// Start-up, and the entry points for programs that ask about the virtual GPUs.
#include <hsa/hsa_ven_amd_loader.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "agents.hpp"
#include "architecture.hpp"
#include "capacity.hpp"
#include "common.hpp"
#include "fences.hpp"
#include "kernels.hpp"
#include "memory.hpp"
#include "notes.hpp"
#include "observer.hpp"
#include "queues.hpp"
#include "signals.hpp"
#include "stand_ins.hpp"
#include "virtual_gpu/abi.hpp"

namespace vgpu {
namespace {

std::atomic<bool> in_forked_child{false};

bool start() {
  pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });
  require_hip_to_know_architecture();
  const std::size_t count = gpu_capacities().size();
  say("running on " + counted(count, "virtual GPU", "virtual GPUs") + "; no AMD hardware is in use");
  return true;
}

// HIP frees a finished graph on its handler thread, often after the wait for the stream has returned.
template <long (*Count)()>
long once_settled() {
  settle_handlers();
  return Count();
}

}  // namespace

hsa_status_t unsupported(const std::string& what) {
  say("error: virtual GPUs do not support " + what);
  return HSA_STATUS_ERROR;
}

bool forked() { return in_forked_child.load(std::memory_order_relaxed); }

// A virtual GPU keeps no log, and has no fault or other event to report.
hsa_status_t enable_logging() VGPU_EXPORT_AS(hsa_amd_enable_logging);
hsa_status_t enable_logging() { return ok; }
hsa_status_t register_event_handler() VGPU_EXPORT_AS(hsa_amd_register_system_event_handler);
hsa_status_t register_event_handler() { return ok; }

extern "C" {

extern const detail::Api vgpu_api_4;
const detail::Api vgpu_api_4{device_holding,   once_settled<count_signals>,
                             count_queues,     once_settled<count_bytes>,
                             count_runs,       add_twin,
                             remove_twin,      forget_notes,
                             count_notes,      note_follows,
                             add_stand_in,     count_unreleased,
                             count_own_packets};

const Inspection* vgpu_observe(Observer* new_observer) {
  static constexpr Inspection inspection{device_holding, open_to_peers, gpu_at};
  observer = new_observer;
  return &inspection;
}

hsa_status_t hsa_init() {
  [[maybe_unused]] static const bool started = start();
  // As on a machine without a GPU. HIP 5.2 would crash if it started and then found none.
  return gpu_count() == 0 ? HSA_STATUS_ERROR_OUT_OF_RESOURCES : ok;
}

hsa_status_t hsa_shut_down() { return ok; }

hsa_status_t hsa_status_string(hsa_status_t status, const char** status_string) {
  *status_string = status == ok ? "success" : "a virtual GPU refused the call";
  return ok;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void* value) {
  // By number, because older headers lack some of the names.
  enum : unsigned {
    svm_supported = 0x201,
    svm_by_default = 0x202,
    dmabuf = 0x204,
    virtual_memory = 0x205,
    fabric_handles = 0x209,
    host_dmabuf = 0x20A,
  };
  unsigned number = 0;
  std::memcpy(&number, &attribute, sizeof number);
  switch (number) {
    case HSA_SYSTEM_INFO_TIMESTAMP:
      return answer(value, now());
    case HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY:
      return answer(value, ticks_per_second);
    case svm_supported:
    case svm_by_default:
    case dmabuf:
    case fabric_handles:
    case host_dmabuf:
      return answer(value, false);
    case virtual_memory:
      return answer(value, true);
    default:
      return unsupported("system attribute " + std::to_string(number));
  }
}

hsa_status_t hsa_system_extension_supported(uint16_t /*extension*/, uint16_t /*major*/, uint16_t /*minor*/,
                                            bool* result) {
  return answer(result, false);
}

hsa_status_t hsa_system_get_major_extension_table(uint16_t extension, uint16_t /*major*/, size_t table_length,
                                                  void* table) {
  std::memset(table, 0, table_length);
  if (extension != HSA_EXTENSION_AMD_LOADER) {
    return HSA_STATUS_ERROR;  // HIP asks for optional extensions and does without them
  }
  hsa_ven_amd_loader_1_00_pfn_t loader{};
  loader.hsa_ven_amd_loader_query_host_address = [](const void* device_address, const void** host_address) {
    *host_address = device_address;
    return ok;
  };
  std::memcpy(table, &loader, std::min(table_length, sizeof loader));
  return ok;
}

}  // extern "C"
}  // namespace vgpu
