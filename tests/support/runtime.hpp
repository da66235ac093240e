// The runtime of the tests, which collects reports.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#if defined(STREAMGUARD_TEST_CUDA)
#include <streamguard/runtime/cuda.hpp>
#else
#include <streamguard/runtime/hip.hpp>
#endif
#include <streamguard/stream/detail/lasting_event.hpp>

#include "support/fixture.hpp"
#include "virtual_gpu/virtual_gpu.hpp"

namespace test {

#if defined(STREAMGUARD_TEST_CUDA)
using VendorRuntime = streamguard::Cuda;
#else
using VendorRuntime = streamguard::Hip;
#endif

namespace detail {

struct Reports {
  std::mutex mutex;
  std::vector<streamguard::Status> list;
};

/// Never destroyed, because destructors of static objects may report.
inline Reports& reports() {
  static auto* const instance = new Reports;  // NOLINT(cppcoreguidelines-owning-memory)
  return *instance;
}

}  // namespace detail

/// What any thread has reported since the last call. A report that no test takes fails the test.
inline std::vector<streamguard::Status> take_reports() {
  std::vector<streamguard::Status> taken;
  taken.reserve(8);  // So that the next reports allocate nothing, which an AllocationFault could fail.
  const std::lock_guard lock{detail::reports().mutex};
  taken.swap(detail::reports().list);
  return taken;
}

struct Runtime : VendorRuntime {
#if !defined(STREAMGUARD_TEST_CUDA)
  /// While this is set, every look at a stream seems to have been preempted.
  static inline thread_local bool preempts_looks = false;

  /// The library takes a slow look at an idle stream for one that may have queued a marker, and then records
  /// once more. Virtual GPUs know whether it has queued one, so on them a test's counts do not depend on the
  /// machine's load.
  static streamguard::Status look_at_stream(Stream stream, bool follows_null,
                                            streamguard::detail::Activity& activity) noexcept {
    const long before = vgpu::queued_packets();
    streamguard::Status status = VendorRuntime::look_at_stream(stream, follows_null, activity);
    // Without direct dispatch, which counts need too, the marker would be queued by a thread of HIP's.
    const bool queued_nothing = vgpu::active() && streams_can_count() && vgpu::queued_packets() == before;
    if (queued_nothing && !activity.is_busy) activity.has_flushed = false;
    if (preempts_looks) activity.has_flushed = true;
    return status;
  }
#endif

  static void report(const streamguard::Status& status) noexcept {
    detail::set_report_source([] {
      std::vector<std::string> messages;
      for (const streamguard::Status& unclaimed : take_reports()) {
        messages.push_back(unclaimed.message());
      }
      return messages;
    });
    const std::lock_guard lock{detail::reports().mutex};
    detail::reports().list.push_back(status);
  }
};

/// The fixture does this for `Runtime` and `VendorRuntime`. See `destroy_closed_events`.
template <class AnyRuntime>
void destroy_closed_events_of() {
  streamguard::detail::KeptShare<streamguard::detail::ClosedEvents<AnyRuntime>>::get()->destroy_all();
}

}  // namespace test
