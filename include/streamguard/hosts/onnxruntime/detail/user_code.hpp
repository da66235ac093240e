#pragma once

// How the plugin calls its author's code.

#include <exception>
#include <functional>
#include <new>

#include "streamguard/stream/detail/stream_entry.hpp"
#include "streamguard/stream/scoped_device.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// Returns what `work` returns, or an error with the text of what it throws.
template <class Work>
Status catching(const Work& work) noexcept {
#if defined(__cpp_exceptions)
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return no_host_memory();
  } catch (const std::exception& thrown) {
    return {Errc::runtime_error, thrown.what()};
  } catch (const char* thrown) {
    return {Errc::runtime_error, thrown ? thrown : ""};
  } catch (...) {
    return {Errc::runtime_error, "the provider threw something that is not a std::exception"};
  }
#else
  return work();
#endif
}

/// Calls `work` with the device selected, catches what it throws, and leaves the thread on its own device.
template <class Runtime>
STREAMGUARD_NOINLINE Status call_on(DeviceId device, const std::function<Status()>& work) noexcept {
  report_pending_error<Runtime>("a hook");
  ScopedDevice<Runtime> guard{device};
  STREAMGUARD_TRY(guard.status());
  Status status = catching(work);
  report_pending_error<Runtime>("the end of a hook");
  keep_first(status, guard.close());
  return status;
}

/// The same for a hook that cannot fail: `work` returns nothing, and runs even if the device is lost.
template <class Runtime, class Work>
void call_regardless(DeviceId device, const Work& work) noexcept {
  const ScopedDevice<Runtime> guard{device};
  report<Runtime>(catching([&] {
    work();
    return Status{};
  }));
}

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
