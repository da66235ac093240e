// HIP 7 mode: the changes of HIP 7.1, imposed on a real 6.x runtime. They come from AMD's source and
// changelog, not from a run. The calls that 7.1 refuses are here. Three smaller changes ask hip7() where
// their subject lives: errors that persist (last_error.cpp), stream handles that are no longer checked
// (ledger.cpp) and the version (overrides.cpp).
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "../support/vendor.hpp"
#include "core.hpp"

namespace tap {
namespace detail::hip7_rules {
namespace {

using ledger::Capture;

/// From HIP 6.2 on, querying a capturing stream invalidates its capture, whichever thread asks.
void invalidate(void* stream) { static_cast<void>(GPU(StreamQuery)(static_cast<GPU(Stream_t)>(stream))); }

template <class Match>
bool invalidate_captures(Match match) {
  bool any = false;
  for (const Capture& capture : ledger::captures()) {
    if (match(capture)) {
      invalidate(capture.stream);
      any = true;
    }
  }
  return any;
}

/// Asks the runtime, because the ledger does not know the streams that have joined a capture.
bool is_capturing(void* stream) {
  auto status = GPU(StreamCaptureStatusNone);
  return !is_null_or_legacy(stream) &&
         GPU(StreamIsCapturing)(static_cast<GPU(Stream_t)>(stream), &status) == GPU(Success) &&
         status != GPU(StreamCaptureStatusNone);
}

/// A thread in thread-local mode should see its own captures only, but HIP 7.1 shows it global ones too.
bool is_visible(const Capture& capture) {
  return this_thread().mode != Mode::relaxed &&
         (capture.mode == Mode::global ||
          (capture.mode == Mode::thread_local_only && capture.thread == this_thread().serial));
}

int refuse_event_query(void* event) {
  const bool breaks = !is_null_or_legacy(ledger::last_stream(event)) && invalidate_captures(is_visible);
  return breaks ? error::capture_unsupported : 0;
}

/// The null stream would have to wait for the blocking streams of its device, and cannot if one captures.
int refuse_null_stream_work() {
  const bool breaks = invalidate_captures(
      [](const Capture& capture) { return capture.blocking && capture.device == current_device(); });
  return breaks ? error::capture_implicit : 0;
}

}  // namespace

int refusal(const Call& call) {
  if (call.id == Id::EventQuery) {
    return refuse_event_query(call.events[0]);
  }
  if (!call.stream || role_of(call.id) != Role::enqueues) {
    return 0;
  }
  void* const stream = *call.stream;
  if (is_null_or_legacy(stream)) {
    return refuse_null_stream_work();
  }
  if (call.id == Id::LaunchKernel) {
    const std::optional<ledger::Stream> known = ledger::find_stream(stream);
    return known && known->device != current_device() ? error::invalid_handle : 0;
  }
  if (call.id == Id::StreamAddCallback && is_capturing(stream)) {
    invalidate(stream);
    return error::capture_unsupported;
  }
  return 0;
}

}  // namespace detail::hip7_rules

bool hip7() {
  static const bool on = [] {
    const char* value = std::getenv("STREAMGUARD_TEST_HIP7");  // NOLINT(concurrency-mt-unsafe)
    if (!detail::is_hip || value == nullptr || std::string_view{value} != "1") {
      return false;
    }
    const detail::Inside inside;
    if (test::runtime_version() < 602) {
      static_cast<void>(std::fputs(
          "STREAMGUARD_TEST_HIP7=1 needs HIP 6.2 or later: older runtimes cannot invalidate a capture.\n",
          stderr));
      std::_Exit(EXIT_FAILURE);
    }
    return true;
  }();
  return on;
}

}  // namespace tap
