// The copy engine. A copy starts when its own dependencies are met, so a held stream delays no other's.
#include <algorithm>
#include <utility>
#include <vector>

#include "common.hpp"
#include "memory.hpp"
#include "newer_hsa.hpp"
#include "notes.hpp"
#include "observer.hpp"
#include "sanitizers.hpp"
#include "signals.hpp"
#include "transfer.hpp"

namespace vgpu {
namespace {

struct CopyThread : Worker {
  CopyThread() : Worker{"vgpu-copies"} {}
};

/// Holds a reference to each of its signals.
struct Copy {
  std::vector<Transfer> boxes;
  bool swaps;  // The two ends of each box exchange their bytes.
  std::vector<Signal*> dependencies;
  Signal* done;
  CopyOrder order;
};

void advance(Copy copy) {
  if (copy.dependencies.empty()) {
    const std::uint64_t start = now();
    for (const Transfer& box : copy.boxes) {
      copy.swaps ? box.swap_ends() : box.run();
    }
    copy.order.finish(*copy.done);
    copy.done->complete(start);
    copy.done->release();
    return;
  }
  Signal* const dependency = copy.dependencies.back();
  copy.dependencies.pop_back();
  dependency->when(finished, the<CopyThread>(), [dependency, rest = std::move(copy)]() mutable {
    sanitizers::acquire(dependency);
    rest.order.waited_for(*dependency);
    dependency->release();
    advance(std::move(rest));
  });
}

hsa_status_t submit(std::vector<Transfer> boxes, std::uint32_t count, const hsa_signal_t* dependencies,
                    hsa_signal_t done, bool swaps = false) {
  if (done.handle == 0) {
    return HSA_STATUS_ERROR_INVALID_SIGNAL;
  }
  Copy copy{std::move(boxes), swaps, {}, &Signal::of(done), {}};
  copy.done->retain();
  for (std::uint32_t i = 0; i < count; ++i) {
    copy.dependencies.push_back(&Signal::of(dependencies[i]));
    copy.dependencies.back()->retain();
  }
  if (observer != nullptr) {
    Work work;
    const Transfer& first = copy.boxes.front();
    work.reset(std::max({device_holding(first.to.start), device_holding(first.from.start), 0}), 0, copy.done);
    for (const Transfer& box : copy.boxes) {
      work.add(box);
      if (swaps) {
        work.add(Transfer{box.from, box.to, box.extent});
      }
    }
    work.waits_for.assign(copy.dependencies.begin(), copy.dependencies.end());
    observer->submitted(work);
  }
  if (count == 0) {
    the<CopyThread>().post([copy] { advance(copy); });
  } else {
    advance(std::move(copy));
  }
  return ok;
}

Transfer linear(void* to, const void* from, std::size_t size) {
  return {{static_cast<char*>(to)}, {static_cast<char*>(const_cast<void*>(from))}, {size}};
}

Pitched locate(const BoxCorner& corner) {
  const auto& [memory, offset] = corner;
  char* const start =
      static_cast<char*>(memory.base) + offset.x + offset.y * memory.pitch + offset.z * memory.slice;
  return {start, memory.pitch, memory.slice};
}

Transfer box_between(const BoxCorner& to, const BoxCorner& from, const hsa_dim3_t& size) {
  return {locate(to), locate(from), {size.x, size.y, size.z}};
}

hsa_status_t validate(const CopyRequest& request) {
  if (request.version != CopyRequest::known_version) {
    return unsupported("a batched copy of version " + std::to_string(request.version));
  }
  const bool needs_entries = request.type == CopyRequest::broadcast || request.type == CopyRequest::boxes;
  if (!needs_entries && request.type != CopyRequest::linear && request.type != CopyRequest::swap) {
    return unsupported("a batched copy of type " + std::to_string(request.type));
  }
  if (request.before.kind != 0 || request.after.kind != 0) {
    return unsupported("a batched copy that waits for a word of memory or changes one");
  }
  if (request.type == CopyRequest::swap && request.entries == 0 && request.size != request.size_of_to) {
    return unsupported("a swap of unequal sizes");
  }
  const bool complete = request.from != nullptr && request.to != nullptr && request.completion.handle != 0 &&
                        (!needs_entries || request.entries != 0);
  return complete ? ok : HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

std::vector<Transfer> boxes_of(const CopyRequest& request) {
  if (request.entries == 0) {
    return {linear(request.to, request.from, request.size)};
  }
  std::vector<Transfer> boxes;
  for (std::size_t i = 0; i < request.entries; ++i) {
    if (request.type == CopyRequest::boxes) {
      boxes.push_back(box_between(static_cast<BoxCorner*>(request.to)[i],
                                  static_cast<BoxCorner*>(request.from)[i],
                                  from_handle<hsa_dim3_t>(request.size)[i]));
    } else if (request.type == CopyRequest::broadcast) {
      boxes.push_back(linear(static_cast<void**>(request.to)[i], request.from, request.size));
    } else {
      boxes.push_back(linear(static_cast<void**>(request.to)[i], static_cast<void**>(request.from)[i],
                             from_handle<std::size_t>(request.size)[i]));
    }
  }
  return boxes;
}

}  // namespace

// HIP takes back all the signals of a batch that fails, so none of it may have begun.
hsa_status_t copy_batch(const CopyRequest* requests, std::uint32_t request_count, std::uint32_t count,
                        const hsa_signal_t* dependencies) VGPU_EXPORT_AS(hsa_amd_memory_async_batch_copy);
hsa_status_t copy_batch(const CopyRequest* requests, std::uint32_t request_count, std::uint32_t count,
                        const hsa_signal_t* dependencies) {
  if (requests == nullptr || request_count == 0) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  for (std::uint32_t i = 0; i < request_count; ++i) {
    if (const hsa_status_t status = validate(requests[i]); status != ok) {
      return status;
    }
  }
  std::for_each(requests, requests + request_count, [&](const CopyRequest& request) {
    submit(boxes_of(request), count, dependencies, request.completion, request.type == CopyRequest::swap);
  });
  return ok;
}

hsa_status_t copy_on_engine(void* to, hsa_agent_t to_agent, const void* from, hsa_agent_t from_agent,
                            std::size_t size, std::uint32_t count, const hsa_signal_t* dependencies,
                            hsa_signal_t done, int engine, bool force)
    VGPU_EXPORT_AS(hsa_amd_memory_async_copy_on_engine);
hsa_status_t copy_on_engine(void* to, hsa_agent_t /*to_agent*/, const void* from, hsa_agent_t /*from_agent*/,
                            std::size_t size, std::uint32_t count, const hsa_signal_t* dependencies,
                            hsa_signal_t done, int /*engine*/, bool /*force*/) {
  return submit({linear(to, from, size)}, count, dependencies, done);
}

hsa_status_t preferred_engines(hsa_agent_t to, hsa_agent_t from, std::uint32_t* mask)
    VGPU_EXPORT_AS(hsa_amd_memory_get_preferred_copy_engine);
hsa_status_t preferred_engines(hsa_agent_t /*to*/, hsa_agent_t /*from*/, std::uint32_t* mask) {
  return answer(mask, 0U);  // no preference
}

hsa_status_t free_engines(hsa_agent_t to, hsa_agent_t from, std::uint32_t* mask)
    VGPU_EXPORT_AS(hsa_amd_memory_copy_engine_status);
hsa_status_t free_engines(hsa_agent_t /*to*/, hsa_agent_t /*from*/, std::uint32_t* mask) {
  return answer(mask, 0b11U);
}

extern "C" {

hsa_status_t hsa_memory_copy(void* dst, const void* src, size_t size) {
  linear(dst, src, size).run();
  return ok;
}

hsa_status_t hsa_amd_memory_async_copy(void* dst, hsa_agent_t /*dst_agent*/, const void* src,
                                       hsa_agent_t /*src_agent*/, size_t size, uint32_t num_dep_signals,
                                       const hsa_signal_t* dep_signals, hsa_signal_t completion_signal) {
  return submit({linear(dst, src, size)}, num_dep_signals, dep_signals, completion_signal);
}

hsa_status_t hsa_amd_memory_async_copy_rect(const hsa_pitched_ptr_t* dst, const hsa_dim3_t* dst_offset,
                                            const hsa_pitched_ptr_t* src, const hsa_dim3_t* src_offset,
                                            const hsa_dim3_t* range, hsa_agent_t /*agent*/,
                                            hsa_amd_copy_direction_t /*direction*/, uint32_t num_dep_signals,
                                            const hsa_signal_t* dep_signals, hsa_signal_t completion_signal) {
  return submit({box_between({*dst, *dst_offset}, {*src, *src_offset}, *range)}, num_dep_signals, dep_signals,
                completion_signal);
}

}  // extern "C"
}  // namespace vgpu
