// Memory pools, and the ledger of who owns which address. Device memory is host memory.
#pragma once

#include <cstddef>

#include "common.hpp"

namespace vgpu {

int device_of(hsa_amd_memory_pool_t pool);

/// Signals are always in the host's fine-grained memory.
bool can_hold_signals(hsa_amd_memory_pool_t pool);

/// Takes `bytes` from a device's capacity, or returns false if it has too little left.
bool charge(int device, std::size_t bytes);
void refund(int device, std::size_t bytes);

/// Enters memory that was mapped, rather than allocated from a pool, in the ledger.
void add_mapping(void* base, std::size_t bytes, int device, bool reserved);
void remove_mappings(void* base, std::size_t bytes);

/// Null if there is too little. hsa_amd_memory_pool_free frees it.
void* allocate(int device, std::size_t bytes);

/// Notes that `agent` may use the blocks that begin in the range.
void open_to(hsa_agent_t agent, const void* start, std::size_t bytes);
bool open_to_peers(const void* address);

std::size_t available_bytes(int device);

/// Whether a range runs past the allocation that it starts in or, if there is none, past all host memory.
bool overruns(const void* address, std::size_t bytes);

int device_holding(const void* address);
long count_bytes();

}  // namespace vgpu
