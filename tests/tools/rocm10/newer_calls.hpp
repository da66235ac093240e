// The functions that the headers at hand may lack, under names that no header has.
#pragma once

#include "../../../tools/virtual_gpu/newer_hsa.hpp"

namespace vgpu_test {

hsa_status_t create_queues(hsa_agent_t agent, vgpu::QueueRequest* requests,
                           std::uint32_t count) __asm__("hsa_amd_queue_create");
hsa_status_t describe_queue(hsa_queue_t* queue, unsigned attribute,
                            void* value) __asm__("hsa_amd_queue_get_info");
hsa_status_t copy_batch(const vgpu::CopyRequest* requests, std::uint32_t request_count, std::uint32_t count,
                        const hsa_signal_t* dependencies) __asm__("hsa_amd_memory_async_batch_copy");
hsa_status_t create_signal_batch(std::uint32_t count, const hsa_signal_value_t* values,
                                 std::uint32_t consumer_count, const hsa_agent_t* consumers,
                                 std::uint64_t attributes, hsa_amd_memory_pool_t pool, std::uint64_t* batch,
                                 hsa_signal_t* signals) __asm__("hsa_amd_signal_batch_create");
hsa_status_t destroy_signal_batch(std::uint64_t batch) __asm__("hsa_amd_signal_batch_destroy");

inline vgpu::QueueRequest queue_request(std::uint32_t packets, std::uint16_t flags = 0) {
  vgpu::QueueRequest request{};
  request.version = 1;
  request.flags = flags;
  request.ring_bytes = packets * 64;
  request.type = HSA_QUEUE_TYPE_MULTI;
  return request;
}

inline vgpu::CopyRequest copy_request(std::uint16_t type, void* to, void* from, std::uint64_t size,
                                      hsa_signal_t done, std::uint16_t entries = 0) {
  vgpu::CopyRequest request{};
  request.version = 1;
  request.type = type;
  request.entries = entries;
  request.completion = done;
  request.from = from;
  request.to = to;
  request.size = size;
  return request;
}

inline std::uint64_t as_number(const void* address) { return reinterpret_cast<std::uint64_t>(address); }

}  // namespace vgpu_test
