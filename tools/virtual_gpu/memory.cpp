#include "memory.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <optional>

#include "address_space.hpp"
#include "agents.hpp"
#include "capacity.hpp"
#include "signals.hpp"

namespace vgpu {
namespace {

constexpr std::size_t host_capacity = std::size_t{256}
                                      << 30;  // HIP reserves much per stream and touches little
constexpr std::size_t shared_memory_size = std::size_t{64} << 10;

// A pool's handle is its agent's handle * pool_kinds + its kind.
enum PoolKind : std::uint64_t { fine, coarse, kernarg, group, pool_kinds };

std::size_t capacity(int device) {
  return device == host ? host_capacity : gpu_capacities()[static_cast<std::size_t>(device)];
}

struct Block {
  std::uint64_t base;
  std::size_t size;
  int device;
  bool is_mapping = false;  // into reserved addresses
  bool open_to_peers = false;
};

struct Ledger {
  std::mutex mutex;
  std::map<std::uint64_t, Block> blocks;  // by base
  std::map<int, std::size_t> used;        // by device
};

std::optional<Block> block_holding(const void* pointer) {
  const std::uint64_t address = to_handle(pointer);
  auto& ledger = the<Ledger>();
  const std::lock_guard lock{ledger.mutex};
  const auto next = ledger.blocks.upper_bound(address);
  if (next == ledger.blocks.begin()) {
    return std::nullopt;
  }
  const Block& block = std::prev(next)->second;
  return address - block.base < block.size ? std::optional{block} : std::nullopt;
}

std::uint32_t global_flags(std::uint64_t kind) {
  if (kind == kernarg) {
    return HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
  }
  return kind == coarse ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED
                        : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
}

}  // namespace

int device_of(hsa_amd_memory_pool_t pool) { return device_of(hsa_agent_t{pool.handle / pool_kinds}); }

bool can_hold_signals(hsa_amd_memory_pool_t pool) {
  return device_of(pool) == host && pool.handle % pool_kinds != coarse;
}

bool charge(int device, std::size_t bytes) {
  auto& ledger = the<Ledger>();
  const std::lock_guard lock{ledger.mutex};
  std::size_t& used = ledger.used[device];
  if (bytes > capacity(device) - used) {
    return false;
  }
  used += bytes;
  return true;
}

void refund(int device, std::size_t bytes) {
  auto& ledger = the<Ledger>();
  const std::lock_guard lock{ledger.mutex};
  ledger.used[device] -= bytes;
}

void add_mapping(void* base, std::size_t bytes, int device, bool reserved) {
  auto& ledger = the<Ledger>();
  const std::lock_guard lock{ledger.mutex};
  ledger.blocks[to_handle(base)] = {to_handle(base), bytes, device, reserved};
}

void remove_mappings(void* base, std::size_t bytes) {
  auto& ledger = the<Ledger>();
  const std::lock_guard lock{ledger.mutex};
  ledger.blocks.erase(ledger.blocks.lower_bound(to_handle(base)),
                      ledger.blocks.lower_bound(to_handle(base) + bytes));
}

void* allocate(int device, std::size_t bytes) {
  if (!charge(device, bytes)) {
    return nullptr;
  }
  void* const memory = take_pages(bytes);
  if (memory == nullptr) {
    refund(device, bytes);
  } else {
    add_mapping(memory, bytes, device, false);
  }
  return memory;
}

void open_to(hsa_agent_t agent, const void* start, std::size_t bytes) {
  auto& ledger = the<Ledger>();
  const std::lock_guard lock{ledger.mutex};
  const auto end = ledger.blocks.lower_bound(to_handle(start) + bytes);
  for (auto entry = ledger.blocks.lower_bound(to_handle(start)); entry != end; ++entry) {
    Block& block = entry->second;
    block.open_to_peers =
        block.open_to_peers || (device_of(agent) != host && device_of(agent) != block.device);
  }
}

bool open_to_peers(const void* address) {
  const auto block = block_holding(address);
  return block && block->open_to_peers;
}

std::size_t available_bytes(int device) {
  auto& ledger = the<Ledger>();
  const std::lock_guard lock{ledger.mutex};
  return capacity(device) - ledger.used[device];
}

bool overruns(const void* address, std::size_t bytes) {
  auto block = block_holding(address);
  if (!block) {
    return bytes > host_capacity;
  }
  // Mappings that touch are one run of memory.
  while (bytes > block->base + block->size - to_handle(address)) {
    const auto next = block_holding(from_handle<void>(block->base + block->size));
    if (!block->is_mapping || !next || !next->is_mapping) {
      return true;
    }
    block = next;
  }
  return false;
}

int device_holding(const void* address) {
  const auto block = block_holding(address);
  return block ? block->device : host;
}

long count_bytes() {
  auto& ledger = the<Ledger>();
  const std::lock_guard lock{ledger.mutex};
  std::size_t total = 0;
  for (const auto& [device, bytes] : ledger.used) {
    total += bytes;
  }
  return static_cast<long>(total);
}

extern "C" {

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent,
                                                hsa_status_t (*callback)(hsa_amd_memory_pool_t, void*),
                                                void* data) {
  const auto kinds =
      device_of(agent) == host ? std::array{fine, kernarg, coarse} : std::array{coarse, fine, group};
  for (const PoolKind kind : kinds) {
    if (const auto status = callback({agent.handle * pool_kinds + kind}, data); status != ok) {
      return status;
    }
  }
  return ok;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t memory_pool,
                                          hsa_amd_memory_pool_info_t attribute, void* value) {
  const std::uint64_t kind = memory_pool.handle % pool_kinds;
  // These go by number, because older headers lack the names.
  enum : unsigned { best_granule = 18, holds_signals = 19 };
  unsigned number = 0;
  std::memcpy(&number, &attribute, sizeof number);
  switch (number) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
      return answer(value, kind == group ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS:
      return answer(value, global_flags(kind));
    case HSA_AMD_MEMORY_POOL_INFO_SIZE:
      return answer(value, kind == group ? shared_memory_size : capacity(device_of(memory_pool)));
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE:
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT:
    case best_granule:
      return answer(value, page_size);
    case holds_signals:
      return answer(value, can_hold_signals(memory_pool));
    default:
      return unsupported("memory pool attribute " + std::to_string(number));
  }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t memory_pool,
                                                hsa_amd_agent_memory_pool_info_t attribute, void* value) {
  if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS) {
    return answer(value, device_of(agent) == device_of(memory_pool)
                             ? HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT
                             : HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT);
  }
  if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS) {
    return answer(value, 1U);
  }
  hsa_amd_memory_pool_link_info_t link{};
  link.link_type = HSA_AMD_LINK_INFO_TYPE_PCIE;
  link.numa_distance = 20;
  link.atomic_support_32bit = true;
  link.atomic_support_64bit = true;
  return answer(value, link);
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t memory_pool, size_t size, uint32_t /*flags*/,
                                          void** ptr) {
  if (size == 0) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  *ptr = allocate(device_of(memory_pool), size);
  return *ptr != nullptr ? ok : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

hsa_status_t hsa_amd_memory_pool_free(void* ptr) {
  if (ptr == nullptr || forked()) {
    return ok;
  }
  const auto block = block_holding(ptr);
  if (!block || block->base != to_handle(ptr)) {
    say("error: the runtime freed memory that is not allocated");
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  follow_handled_work();
  remove_mappings(ptr, block->size);
  refund(block->device, block->size);
  give_back_pages(ptr, block->size);
  return ok;
}

hsa_status_t hsa_amd_pointer_info(const void* ptr, hsa_amd_pointer_info_t* info, void* (* /*alloc*/)(size_t),
                                  uint32_t* num_agents_accessible, hsa_agent_t** accessible) {
  // The struct grows from release to release, and the caller says how much of it it knows.
  hsa_amd_pointer_info_t found{};
  found.size = std::min<std::uint32_t>(info->size, sizeof found);
  if (const auto block = block_holding(ptr)) {
    found.type = HSA_EXT_POINTER_TYPE_HSA;
    found.agentBaseAddress = from_handle<void>(block->base);
    found.hostBaseAddress = found.agentBaseAddress;
    found.sizeInBytes = block->size;
    found.agentOwner = agent_of(block->device);
  }
  std::memcpy(info, &found, found.size);
  if (num_agents_accessible != nullptr && accessible != nullptr) {
    *num_agents_accessible = 0;
    *accessible = nullptr;
  }
  return ok;
}

// Every agent can reach all memory already, so a grant is only noted, and pinning has nothing to do.

hsa_status_t hsa_amd_agents_allow_access(uint32_t num_agents, const hsa_agent_t* agents,
                                         const uint32_t* /*flags*/, const void* ptr) {
  std::for_each(agents, agents + num_agents, [ptr](hsa_agent_t agent) { open_to(agent, ptr, 1); });
  return ok;
}

hsa_status_t hsa_amd_memory_lock_to_pool(void* host_ptr, size_t /*size*/, hsa_agent_t* /*agents*/,
                                         int /*count*/, hsa_amd_memory_pool_t /*pool*/, uint32_t /*flags*/,
                                         void** agent_ptr) {
  *agent_ptr = host_ptr;
  return ok;
}

hsa_status_t hsa_amd_memory_unlock(void* /*host_ptr*/) { return ok; }
hsa_status_t hsa_memory_register(void* /*ptr*/, size_t /*size*/) { return ok; }
hsa_status_t hsa_memory_deregister(void* /*ptr*/, size_t /*size*/) { return ok; }

}  // extern "C"
}  // namespace vgpu
