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
