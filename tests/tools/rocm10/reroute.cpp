#include "reroute.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

namespace vgpu_test {
namespace {

// HIP's own threads ring too, and do so until the process ends.
std::mutex queues_mutex;
std::array<hsa_queue_t*, 512> queues_of_hip{};
std::size_t queues_made = 0;

template <class Function>
Function* real(Function& /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void extend(hsa_kernel_dispatch_packet_t& slot) {
  if ((slot.header & 0xff) != HSA_PACKET_TYPE_KERNEL_DISPATCH ||
      slot.grid_size_x % slot.workgroup_size_x != 0)
    return;
  vgpu::ExtendedDispatch extended{};
  std::memcpy(&extended, &slot, sizeof slot);
  extended.header = slot.header & 0xff00;
  extended.format = 3;
  extended.setup = static_cast<std::uint8_t>(slot.setup);
  extended.clusters_x = slot.grid_size_x / slot.workgroup_size_x;
  extended.clusters_y = static_cast<std::uint16_t>(slot.grid_size_y / slot.workgroup_size_y);
  extended.clusters_z = static_cast<std::uint16_t>(slot.grid_size_z / slot.workgroup_size_z);
  extended.cluster = {1, 1, 1};
  extended.hints = 0;
  extended.dependency = {};
  std::memcpy(&slot, &extended, sizeof slot);
  ++rerouted().launches;
  rerouted().last_kernel = extended.kernel;
}

}  // namespace

Rerouted& rerouted() {
  static Rerouted all;
  return all;
}

hsa_status_t copy_on_engine(void* to, hsa_agent_t to_agent, const void* from, hsa_agent_t from_agent,
                            std::size_t size, std::uint32_t count, const hsa_signal_t* dependencies,
                            hsa_signal_t done) __asm__("hsa_amd_memory_async_copy_on_engine");
hsa_status_t copy_on_engine(void* to, hsa_agent_t to_agent, const void* from, hsa_agent_t from_agent,
                            std::size_t size, std::uint32_t count, const hsa_signal_t* dependencies,
                            hsa_signal_t done) {
  return hsa_amd_memory_async_copy(to, to_agent, from, from_agent, size, count, dependencies, done);
}

extern "C" {

hsa_status_t hsa_amd_memory_async_copy(void* dst, hsa_agent_t /*dst_agent*/, const void* src,
                                       hsa_agent_t /*src_agent*/, size_t size, uint32_t num_dep_signals,
                                       const hsa_signal_t* dep_signals, hsa_signal_t completion_signal) {
  const std::size_t sizes[] = {size / 2, size - size / 2};
  void* targets[] = {dst, static_cast<char*>(dst) + sizes[0]};
  const void* sources[] = {src, static_cast<const char*>(src) + sizes[0]};
  const auto request =
      copy_request(rerouted().copy_type, targets, sources, as_number(sizes), completion_signal, 2);
  ++rerouted().batches;
  return copy_batch(&request, 1, num_dep_signals, dep_signals);
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t /*type*/,
                              void (* /*callback*/)(hsa_status_t, hsa_queue_t*, void*), void* /*data*/,
                              uint32_t /*private_segment_size*/, uint32_t /*group_segment_size*/,
                              hsa_queue_t** queue) {
  auto request = queue_request(size, vgpu::QueueRequest::ring_on_device);
  const hsa_status_t status = create_queues(agent, &request, 1);
  const std::lock_guard lock{queues_mutex};
  *queue = queues_of_hip.at(queues_made++) = request.made;
  return status;
}

hsa_status_t hsa_queue_destroy(hsa_queue_t* queue) {
  {
    const std::lock_guard lock{queues_mutex};
    std::replace(queues_of_hip.begin(), queues_of_hip.end(), queue, static_cast<hsa_queue_t*>(nullptr));
  }
  return real(hsa_queue_destroy, "hsa_queue_destroy")(queue);
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t* queue, uint64_t value) {
  for (;;) {
    const std::uint64_t first = hsa_queue_load_write_index_scacquire(queue);
    if (hsa_queue_cas_write_index_screlease(queue, first, first + value) == first) return first;
  }
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  {
    const std::lock_guard lock{queues_mutex};
    for (const hsa_queue_t* queue : queues_of_hip) {
      if (queue != nullptr && queue->doorbell_signal.handle == signal.handle)
        extend(static_cast<hsa_kernel_dispatch_packet_t*>(queue->base_address)[value % queue->size]);
    }
  }
  real(hsa_signal_store_screlease, "hsa_signal_store_screlease")(signal, value);
}

}  // extern "C"
}  // namespace vgpu_test
