#pragma once

#include <cstddef>

#include "streamguard/runtime/cuda.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The CUDA driver's calls for virtual memory. See MappingContract.
struct CudaMapping {
  using Handle = CUmemGenericAllocationHandle;

  static constexpr bool maps_single_pages = false;

  static Status is_trusted(DeviceId device, bool& trusted) noexcept {
    int flag = 0;
    const cudaError_t error =
        calls().attribute(&flag, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device.value());
    trusted = flag != 0;
    return Cuda::check_driver(error, "cuDeviceGetAttribute");
  }

  static Status page_size(DeviceId device, std::size_t& bytes) noexcept {
    const CUmemAllocationProp properties = properties_of(device);
    return Cuda::check_driver(calls().granularity(&bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
                              "cuMemGetAllocationGranularity");
  }

  static Status can_access(DeviceId peer, DeviceId device, bool& can) noexcept {
    int flag = 0;
    Status status =
        Cuda::check(cudaDeviceCanAccessPeer(&flag, peer.value(), device.value()), "cudaDeviceCanAccessPeer");
    can = flag != 0;
    return status;
  }

  static Status reserve(void*& start, std::size_t bytes) noexcept {
    CUdeviceptr address = 0;
    const cudaError_t error = calls().reserve(&address, bytes, 0, 0, 0);
    start = reinterpret_cast<void*>(address);
    return Cuda::check_driver(error, "cuMemAddressReserve");
  }
  static Status unreserve(void* start, std::size_t bytes) noexcept {
    return Cuda::check_driver(calls().unreserve(address_of(start), bytes), "cuMemAddressFree", start);
  }

  /// A network card can register such memory only on request, unlike that of cudaMalloc.
  static Status create(Handle& handle, std::size_t bytes, DeviceId device) noexcept {
    int direct = 0;
    STREAMGUARD_TRY(Cuda::check_driver(
        calls().attribute(&direct, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED,
                          device.value()),
        "cuDeviceGetAttribute"));
    CUmemAllocationProp properties = properties_of(device);
    properties.allocFlags.gpuDirectRDMACapable = direct != 0 ? 1 : 0;
    return Cuda::check_driver(calls().create(&handle, bytes, &properties, 0), "cuMemCreate");
  }
  static Status release(Handle handle) noexcept {
    return Cuda::check_driver(calls().release(handle), "cuMemRelease");
  }

  static Status map(void* start, std::size_t bytes, Handle handle) noexcept {
    return Cuda::check_driver(calls().map(address_of(start), bytes, 0, handle, 0), "cuMemMap", start);
  }
  static Status allow(void* start, std::size_t bytes, DeviceId device) noexcept {
    const CUmemAccessDesc access{properties_of(device).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return Cuda::check_driver(calls().allow(address_of(start), bytes, &access, 1), "cuMemSetAccess", start);
  }
  static Status unmap(void* start, std::size_t bytes) noexcept {
    return Cuda::check_driver(calls().unmap(address_of(start), bytes), "cuMemUnmap", start);
  }

 private:
  template <class... Args>
  using Entry = CudaDriver::Entry<Args...>;
  using Flags = unsigned long long;

  struct Calls {
    const Entry<int*, CUdevice_attribute, CUdevice> attribute{"cuDeviceGetAttribute"};
    const Entry<std::size_t*, const CUmemAllocationProp*, CUmemAllocationGranularity_flags> granularity{
        "cuMemGetAllocationGranularity"};
    const Entry<CUdeviceptr*, std::size_t, std::size_t, CUdeviceptr, Flags> reserve{"cuMemAddressReserve"};
    const Entry<CUdeviceptr, std::size_t> unreserve{"cuMemAddressFree"};
    const Entry<Handle*, std::size_t, const CUmemAllocationProp*, Flags> create{"cuMemCreate"};
    const Entry<Handle> release{"cuMemRelease"};
    const Entry<CUdeviceptr, std::size_t, std::size_t, Handle, Flags> map{"cuMemMap"};
    const Entry<CUdeviceptr, std::size_t, const CUmemAccessDesc*, std::size_t> allow{"cuMemSetAccess"};
    const Entry<CUdeviceptr, std::size_t> unmap{"cuMemUnmap"};
  };

  STREAMGUARD_LOCAL static const Calls& calls() noexcept {
    static const Calls all;
    return all;
  }

  static CUdeviceptr address_of(void* pointer) noexcept { return reinterpret_cast<CUdeviceptr>(pointer); }

  static CUmemAllocationProp properties_of(DeviceId device) noexcept {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = device.value();
    return properties;
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
