// The layouts that the virtual GPUs restate. Each number is compared with HSA's own header too, if that is
// new enough to have the structure.
#include "newer_calls.hpp"

#if HSA_AMD_INTERFACE_VERSION_MINOR >= 31
#define ALSO_IN_HEADER(condition) static_assert(condition)
#else
#define ALSO_IN_HEADER(condition) static_assert(true)
#endif

#define AT(offset, ours, theirs)                   \
  static_assert(offsetof(OURS, ours) == (offset)); \
  ALSO_IN_HEADER(offsetof(THEIRS, theirs) == (offset))
#define SIZE(bytes)                       \
  static_assert(sizeof(OURS) == (bytes)); \
  ALSO_IN_HEADER(sizeof(THEIRS) == (bytes))

#define OURS vgpu::QueueRequest
#define THEIRS hsa_amd_queue_create_desc_t
SIZE(96);
AT(2, flags, flags);
AT(4, engine, engine_type);
AT(8, ring_bytes, queue_size_bytes);
AT(32, made, queue);
AT(48, type, engine.compute.type);
#undef OURS
#undef THEIRS

#define OURS vgpu::ExtendedDispatch
#define THEIRS hsa_amd_ext_kernel_dispatch_packet_t
SIZE(64);
AT(2, format, amd_format);
AT(4, block, workgroup_size_x);
AT(12, clusters_x, cluster_count_x);
AT(16, clusters_y, cluster_count_y);
AT(18, clusters_z, cluster_count_z);
AT(20, cluster, cluster_size_x);
AT(28, shared_bytes, group_segment_size);
AT(32, kernel, kernel_object);
AT(40, arguments, kernarg_address);
AT(48, dependency, dep_signal);
#undef OURS
#undef THEIRS

#define OURS vgpu::CopyRequest
#define THEIRS hsa_amd_memory_copy_op_t
SIZE(128);
AT(2, type, type);
AT(4, entries, num_entries);
AT(8, completion, completion_signal);
AT(16, from, src);
AT(40, to, dst);
AT(48, size, size);
AT(56, size_of_to, dst_size);
AT(64, before, wait);
AT(96, after, signal);
#undef OURS
#undef THEIRS
