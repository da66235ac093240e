#pragma once

#include "streamguard/stream/detail/thread_state.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Waits for all the work of a device. The function does so by freeing memory, since the runtime's own call
/// for that wait would invalidate other threads' captures.
template <class Runtime>
Status wait_for_device(DeviceId device) noexcept {
  return relaxed_on<Runtime>(device, [] {
    void* memory = nullptr;
    const Status status = Runtime::allocate(memory, 1);
    if (status.code() != Errc::out_of_memory) return status.ok() ? Runtime::free(memory) : status;
    // The wait is needed most when the device is full, so pinned memory is used instead.
    STREAMGUARD_TRY(Runtime::allocate_pinned(memory, 1));
    return Runtime::free_pinned(memory);
  });
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
