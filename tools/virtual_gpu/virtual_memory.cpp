// Address ranges and the memory mapped into them, on which HIP 6 builds allocations inside graphs.
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <utility>

#include "address_space.hpp"
#include "common.hpp"
#include "memory.hpp"
#include "observer.hpp"

namespace vgpu {
namespace {

/// Memory without an address. Its mappings keep the contents alive once the file is closed.
struct Backing {
  int file;
  std::size_t size;
  int device;
};

/// HIP lists such memory among its allocations, with the handle for an address. So, as in the real runtime,
/// handles lie where no pointer can, and as far apart as their sizes.
struct Backings {
  std::mutex mutex;
  std::map<std::uint64_t, Backing> by_handle;
  std::uint64_t next_handle = std::uint64_t{1} << 62;
};

bool failed(const void* mapping) { return mapping == MAP_FAILED; }

void* map_nothing(void* address, std::size_t size, int flags) {
  return mmap(address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
}

void forget(void* start, std::size_t size) {
  if (forked()) {
    return;
  }
  remove_mappings(start, size);
  if (observer != nullptr) {
    observer->recycled(start, size);
  }
}

}  // namespace

hsa_status_t reserve_range(void** range, std::size_t size, std::uint64_t hint, std::uint64_t flags)
    VGPU_EXPORT_AS(hsa_amd_vmem_address_reserve);
hsa_status_t reserve_range(void** range, std::size_t size, std::uint64_t hint, std::uint64_t /*flags*/) {
  void* const reserved = map_nothing(from_handle<void>(hint), size, 0);
  if (failed(reserved)) {
    return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  }
  *range = reserved;
  return ok;
}

hsa_status_t reserve_aligned(void** range, std::size_t size, std::uint64_t hint, std::uint64_t alignment,
                             std::uint64_t flags) VGPU_EXPORT_AS(hsa_amd_vmem_address_reserve_align);
hsa_status_t reserve_aligned(void** range, std::size_t size, std::uint64_t hint, std::uint64_t alignment,
                             std::uint64_t flags) {
  const std::size_t spare = alignment > page_size ? alignment - page_size : 0;
  const hsa_status_t status = reserve_range(range, size + spare, hint, flags);
  if (status == ok && spare != 0) {
    char* const start = static_cast<char*>(*range);
    const std::size_t before = (alignment - to_handle(start) % alignment) % alignment;
    munmap(start, before);
    munmap(start + before + size, spare - before);
    *range = start + before;
  }
  return status;
}

hsa_status_t free_range(void* range, std::size_t size) VGPU_EXPORT_AS(hsa_amd_vmem_address_free);
hsa_status_t free_range(void* range, std::size_t size) {
  forget(range, size);
  return munmap(range, size) == 0 ? ok : HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

hsa_status_t create_backing(hsa_amd_memory_pool_t pool, std::size_t size, int type, std::uint64_t flags,
                            std::uint64_t* handle) VGPU_EXPORT_AS(hsa_amd_vmem_handle_create);
hsa_status_t create_backing(hsa_amd_memory_pool_t pool, std::size_t size, int /*type*/,
                            std::uint64_t /*flags*/, std::uint64_t* handle) {
  const int device = device_of(pool);
  const int file = memfd_create("vgpu", MFD_CLOEXEC);
  if (file < 0) {
    say("error: no file descriptor is left for a virtual memory handle");
    return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  }
  if (ftruncate(file, static_cast<off_t>(size)) != 0 || !charge(device, size)) {
    close(file);
    return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  }
  auto& backings = the<Backings>();
  const std::lock_guard lock{backings.mutex};
  *handle = std::exchange(backings.next_handle, backings.next_handle + size);
  backings.by_handle.emplace(*handle, Backing{file, size, device});
  return ok;
}

hsa_status_t release_backing(std::uint64_t handle) VGPU_EXPORT_AS(hsa_amd_vmem_handle_release);
hsa_status_t release_backing(std::uint64_t handle) {
  if (forked()) {
    return ok;
  }
  auto& backings = the<Backings>();
  const std::lock_guard lock{backings.mutex};
  const auto entry = backings.by_handle.extract(handle);
  if (!entry) {
    return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  }
  close(entry.mapped().file);
  refund(entry.mapped().device, entry.mapped().size);
  return ok;
}

hsa_status_t map_backing(void* address, std::size_t size, std::size_t offset, std::uint64_t handle,
                         std::uint64_t flags) VGPU_EXPORT_AS(hsa_amd_vmem_map);
hsa_status_t map_backing(void* address, std::size_t size, std::size_t offset, std::uint64_t handle,
                         std::uint64_t /*flags*/) {
  auto& backings = the<Backings>();
  const std::lock_guard lock{backings.mutex};
  const auto found = backings.by_handle.find(handle);
  if (found == backings.by_handle.end()) {
    return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  }
  const Backing& backing = found->second;
  if (offset > backing.size || size > backing.size - offset ||
      failed(mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, backing.file,
                  static_cast<off_t>(offset)))) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  add_mapping(address, size, backing.device, true);
  return ok;
}

hsa_status_t unmap_backing(void* address, std::size_t size) VGPU_EXPORT_AS(hsa_amd_vmem_unmap);
hsa_status_t unmap_backing(void* address, std::size_t size) {
  forget(address, size);
  return failed(map_nothing(address, size, MAP_FIXED)) ? HSA_STATUS_ERROR_INVALID_ARGUMENT : ok;
}

/// As hsa_amd_memory_access_desc_t, which older headers lack.
struct Grant {
  int permissions;
  hsa_agent_t agent;
};

// As with pool memory, every agent can reach whatever is mapped.
hsa_status_t set_access(void* address, std::size_t size, const Grant* grants, std::size_t count)
    VGPU_EXPORT_AS(hsa_amd_vmem_set_access);
hsa_status_t set_access(void* address, std::size_t size, const Grant* grants, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    if (grants[i].permissions != 0) {
      open_to(grants[i].agent, address, size);
    }
  }
  return ok;
}

}  // namespace vgpu
