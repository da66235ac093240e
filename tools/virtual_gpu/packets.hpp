// What the packets in a queue's ring mean.
#pragma once

#include <limits>

#include "common.hpp"
#include "newer_hsa.hpp"
#include "signals.hpp"

namespace vgpu {

/// All kinds have the header first and the completion signal last.
union Packet {
  std::uint32_t first_word;  // the header, and a vendor's format
  hsa_kernel_dispatch_packet_t dispatch;
  ExtendedDispatch extended;
  hsa_barrier_and_packet_t barrier;
  hsa_amd_barrier_value_packet_t value_barrier;
};

inline int type_of(std::uint32_t header) { return static_cast<int>(header & 0xffU); }

/// No packet begins with a word of 0, so a fresh ring needs no filling and costs only the pages in use. The
/// header alone is 0 in a vendor's packet with neither fence nor barrier bit.
inline bool is_written(const Packet& packet) {
  const std::uint32_t word = __atomic_load_n(&packet.first_word, __ATOMIC_ACQUIRE);
  return word != 0 && type_of(word) != HSA_PACKET_TYPE_INVALID;
}

inline void invalidate(Packet& packet) {
  __atomic_store_n(&packet.first_word, HSA_PACKET_TYPE_INVALID, __ATOMIC_RELAXED);
}

/// Returns 0 unless the packet is a vendor's.
inline int format_of(const Packet& packet) {
  return type_of(packet.barrier.header) == HSA_PACKET_TYPE_VENDOR_SPECIFIC ? packet.extended.format : 0;
}

inline bool is_extended_dispatch(const Packet& packet) {
  return format_of(packet) == ExtendedDispatch::own_format;
}

inline bool is_launch(const Packet& packet) {
  return type_of(packet.barrier.header) == HSA_PACKET_TYPE_KERNEL_DISPATCH || is_extended_dispatch(packet);
}

/// On AMD's data-centre GPUs, HIP writes these in place of barriers with at most one dependency.
inline bool is_plain_value_barrier(const Packet& packet) {
  const hsa_amd_barrier_value_packet_t& barrier = packet.value_barrier;
  return format_of(packet) == HSA_AMD_PACKET_TYPE_BARRIER_VALUE &&
         (barrier.signal.handle == 0 || (barrier.cond == HSA_SIGNAL_CONDITION_LT && barrier.value == 1));
}

template <class Visit>
void for_each_dependency(const Packet& packet, const Visit& visit) {
  const auto visit_if_set = [&](hsa_signal_t dependency) {
    if (dependency.handle != 0) {
      visit(Signal::of(dependency));
    }
  };
  if (type_of(packet.barrier.header) == HSA_PACKET_TYPE_BARRIER_AND) {
    for (const hsa_signal_t dependency : packet.barrier.dep_signal) {
      visit_if_set(dependency);
    }
  } else if (is_plain_value_barrier(packet)) {
    visit_if_set(packet.value_barrier.signal);
  } else if (is_extended_dispatch(packet)) {
    visit_if_set(packet.extended.dependency);
  }
}

inline Signal* completion_of(const Packet& packet) {
  return from_handle<Signal>(packet.barrier.completion_signal.handle);
}

inline bool has_barrier_bit(const Packet& packet) {
  return (packet.barrier.header >> HSA_PACKET_HEADER_BARRIER & 1) != 0;
}

/// Returns the same launch with its grid in threads. Clusters mean nothing to threads that run one by one.
inline hsa_kernel_dispatch_packet_t plain_form(const Packet& packet) {
  const ExtendedDispatch& extended = packet.extended;
  const auto threads = [&](std::size_t axis, std::uint64_t clusters) {
    const std::uint64_t count = clusters * extended.cluster[axis] * extended.block[axis];
    if (count > std::numeric_limits<std::uint32_t>::max()) {
      fatal("virtual GPUs do not support a launch of " + std::to_string(count) + " threads in one dimension");
    }
    return static_cast<std::uint32_t>(count);
  };
  hsa_kernel_dispatch_packet_t plain = packet.dispatch;  // All else that a launch reads is in the same place.
  plain.grid_size_x = threads(0, extended.clusters_x);
  plain.grid_size_y = threads(1, extended.clusters_y);
  plain.grid_size_z = threads(2, extended.clusters_z);
  return plain;
}

}  // namespace vgpu
