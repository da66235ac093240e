// The memory of a queue's packets.
#pragma once

#include <sys/mman.h>

#include <memory>

#include "agents.hpp"
#include "memory.hpp"
#include "packets.hpp"

namespace vgpu {

class Ring {
 public:
  /// `size` is a power of two, and `holder` a GPU or the host. Returns null if there is too little memory.
  static std::unique_ptr<Ring> create(std::uint32_t size, int holder) {
    const std::size_t bytes = size * sizeof(Packet);
    void* const memory =
        mmap(nullptr, 2 * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
      return nullptr;
    }
    if (holder != host) {
      if (!charge(holder, bytes)) {
        munmap(memory, 2 * bytes);
        return nullptr;
      }
      add_mapping(memory, bytes, holder, false);
    }
    return std::unique_ptr<Ring>{new Ring{static_cast<Packet*>(memory), size, holder}};
  }

  ~Ring() {
    const std::size_t bytes = size_ * sizeof(Packet);
    if (holder_ != host) {
      remove_mappings(packets_, bytes);
      refund(holder_, bytes);
    }
    munmap(packets_, 2 * bytes);
  }

  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  [[nodiscard]] std::uint32_t size() const { return size_; }
  [[nodiscard]] Packet& slot(std::uint64_t index) const { return packets_[index & (size_ - 1)]; }

  /// The observer knows a launch by its address until it has run. So the plain form of an extended dispatch
  /// has a slot of its own, in a second ring behind the first.
  [[nodiscard]] const hsa_kernel_dispatch_packet_t& launch(std::uint64_t index) const {
    Packet* const packet = &slot(index);
    return is_extended_dispatch(*packet) ? packet[size_].dispatch = plain_form(*packet) : packet->dispatch;
  }

 private:
  Ring(Packet* packets, std::uint32_t size, int holder) : packets_{packets}, size_{size}, holder_{holder} {}

  Packet* packets_;
  std::uint32_t size_;
  int holder_;
};

}  // namespace vgpu
