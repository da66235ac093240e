// The layouts of HSA's structures that ROCm 10 uses and that the headers up to ROCm 7.2 lack.
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace vgpu {

/// This is hsa_amd_queue_create_desc_t, with the parameters of a compute queue.
struct QueueRequest {
  enum : std::uint16_t { known_version = 1 };
  enum : std::uint16_t { ring_on_device = 1 };  // a flag
  enum : std::uint8_t { compute = 0 };          // an engine

  std::uint16_t version;
  std::uint16_t flags;
  std::uint8_t engine;
  std::uint32_t ring_bytes;
  std::uint32_t priority;
  void (*on_error)(hsa_status_t, hsa_queue_t*, void*);
  void* error_data;
  hsa_queue_t* made;
  const std::uint32_t* unit_mask;
  hsa_queue_type32_t type;
  std::array<std::uint32_t, 11> unread;
};

/// This is hsa_amd_ext_kernel_dispatch_packet_t. Its grid is made of clusters, which are made of blocks.
struct ExtendedDispatch {
  enum : std::uint8_t { own_format = 3 };

  std::uint16_t header;
  std::uint8_t format;
  std::uint8_t setup;
  std::array<std::uint16_t, 3> block;
  std::uint16_t reserved;
  std::uint32_t clusters_x;
  std::uint16_t clusters_y;
  std::uint16_t clusters_z;
  std::array<std::uint8_t, 3> cluster;
  std::uint8_t hints;
  std::uint32_t private_bytes;
  std::uint32_t shared_bytes;
  std::uint64_t kernel;
  void* arguments;
  hsa_signal_t dependency;
  hsa_signal_t completion;
};

/// This is hsa_amd_memory_copy_rect_ptr_t.
struct BoxCorner {
  hsa_pitched_ptr_t memory;
  hsa_dim3_t offset;
};

/// This is hsa_amd_memory_copy_op_t. Unless `entries` is 0, `from`, `to` and `size` are the addresses of
/// arrays of that length. A broadcast has an array only in `to`.
struct CopyRequest {
  enum : std::uint16_t { known_version = 1 };
  enum : std::uint16_t { linear = 0, broadcast = 1, swap = 2, boxes = 6 };  // the types

  /// The engine can wait for a word of memory before the copy, and change one after it.
  struct WordAction {
    std::uint16_t kind;  // 0 for none
    void* address;
    std::uint64_t value;
  };

  std::uint16_t version;
  std::uint16_t type;
  std::uint16_t entries;
  hsa_signal_t completion;
  void* from;
  std::uint64_t from_agent;
  std::uint64_t to_agent;
  void* to;
  std::uint64_t size;
  std::uint64_t size_of_to;  // in a single swap
  WordAction before;
  std::uint64_t mask;
  WordAction after;
  std::uint64_t reserved;
};

}  // namespace vgpu
