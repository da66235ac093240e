// Memory pools, and the ledger of who owns which address. Device memory is host memory.
#pragma once

#include <cstddef>

#include "common.hpp"

namespace vgpu {

inline constexpr std::size_t page_size = 4096;

int device_of(hsa_amd_memory_pool_t pool);

/// Takes `bytes` from a device's capacity, or returns false if it has too little left.
bool charge(int device, std::size_t bytes);
void refund(int device, std::size_t bytes);

/// Enters memory that was mapped, rather than allocated from a pool, in the ledger.
void add_mapping(void* base, std::size_t bytes, int device);
void remove_mappings(void* base, std::size_t bytes);

std::size_t available_bytes(int device);

/// Whether a range runs past the allocation that it starts in or, if there is none, past all host memory.
bool overruns(const void* address, std::size_t bytes);

int device_holding(const void* address);
long count_bytes();

}  // namespace vgpu
