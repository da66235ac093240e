#pragma once

#include <cstddef>

#include "streamguard/runtime/hip.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// HIP's calls for virtual memory. See MappingContract.
struct HipMapping {
  using Handle = hipMemGenericAllocationHandle_t;

  /// HIP 7.2 refuses access to a mapping whose size is not that of the first ones in its reservation.
  static constexpr bool maps_single_pages = true;

  static Status is_trusted(DeviceId /*device*/, bool& trusted) noexcept {
    trusted = hip_maps_memory_reliably;
    return {};
  }

  static Status page_size(DeviceId device, std::size_t& bytes) noexcept {
    if (Hip::quirks().mappings_fail)
      return {Errc::unsupported, "a pool cannot grow in place before HIP 7; leave grows_in_place unset"};
    const hipMemAllocationProp properties = properties_of(device);
    return Hip::check(hipMemGetAllocationGranularity(&bytes, &properties, hipMemAllocationGranularityMinimum),
                      "hipMemGetAllocationGranularity");
  }

  static Status can_access(DeviceId peer, DeviceId device, bool& can) noexcept {
    int flag = 0;
    Status status =
        Hip::check(hipDeviceCanAccessPeer(&flag, peer.value(), device.value()), "hipDeviceCanAccessPeer");
    can = flag != 0;
    return status;
  }

  static Status reserve(void*& start, std::size_t bytes) noexcept {
    return Hip::check(hipMemAddressReserve(&start, bytes, 0, nullptr, 0), "hipMemAddressReserve");
  }
  static Status unreserve(void* start, std::size_t bytes) noexcept {
    return Hip::check(hipMemAddressFree(start, bytes), "hipMemAddressFree", start);
  }

  static Status create(Handle& handle, std::size_t bytes, DeviceId device) noexcept {
    const hipMemAllocationProp properties = properties_of(device);
    return Hip::check(hipMemCreate(&handle, bytes, &properties, 0), "hipMemCreate");
  }
  static Status release(Handle handle) noexcept { return Hip::check(hipMemRelease(handle), "hipMemRelease"); }

  static Status map(void* start, std::size_t bytes, Handle handle) noexcept {
    return Hip::check(hipMemMap(start, bytes, 0, handle, 0), "hipMemMap", start);
  }
  static Status allow(void* start, std::size_t bytes, DeviceId device) noexcept {
    const hipMemAccessDesc access{properties_of(device).location, hipMemAccessFlagsProtReadWrite};
    return Hip::check(hipMemSetAccess(start, bytes, &access, 1), "hipMemSetAccess", start);
  }
  static Status unmap(void* start, std::size_t bytes) noexcept {
    return Hip::check(hipMemUnmap(start, bytes), "hipMemUnmap", start);
  }

 private:
  static hipMemAllocationProp properties_of(DeviceId device) noexcept {
    hipMemAllocationProp properties{};
    properties.type = hipMemAllocationTypePinned;
    properties.location = {hipMemLocationTypeDevice, device.value()};
    return properties;
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
