#include "support/fixture.hpp"

#include <atomic>
#include <cstdlib>

#include "support/gate.hpp"
#include "support/runtime.hpp"

namespace test {
namespace {

using ReportSource = std::vector<std::string> (*)();

std::atomic<ReportSource>& report_source() {
  static std::atomic<ReportSource> source{nullptr};
  return source;
}

std::vector<std::string> take_report_messages() {
  const ReportSource source = report_source();
  return source != nullptr ? source() : std::vector<std::string>{};
}

int current_device() {
  int device = -1;
  return GPU(GetDevice)(&device) == GPU(Success) ? device : -1;
}

GPU(StreamCaptureMode) exchange_mode(GPU(StreamCaptureMode) mode) {
  static_cast<void>(GPU(ThreadExchangeStreamCaptureMode)(&mode));
  return mode;
}

/// Linked behind the runtime, the tap would see nothing, and every check would pass.
bool tap_is_in_front() {
  const tap::Log log;
  current_device();
  return log.count("GetDevice") != 0;
}

/// On HIP 7.2 a destroyed stream keeps its hardware queue until HIP's own thread is done with it. Two new
/// streams may then get the same queue, and a gate on one would hold the other. `live_signals` waits for that
/// thread.
void let_earlier_streams_go() { static_cast<void>(vgpu::live_signals()); }

void fail_for(const std::vector<std::string>& problems) {
  for (const std::string& problem : problems) {
    FAIL_CHECK("After the test: " << problem);
  }
}

}  // namespace

void destroy_closed_events() {
  const tap::Pause pause;
  destroy_closed_events_of<Runtime>();
  destroy_closed_events_of<VendorRuntime>();
}

Fixture::Fixture() {
  const tap::Pause pause;
  destroy_closed_events();
  let_earlier_streams_go();
  device_ = current_device();
  mode_ = exchange_mode(GPU(StreamCaptureModeGlobal));
  exchange_mode(mode_);
  tap::write_off_leaks();
  tap::take_violations();
  take_report_messages();
  static_cast<void>(GPU(GetLastError)());
}

std::vector<std::string> Fixture::finish() const {
  const tap::Pause pause;
  std::vector<std::string> problems;
  // First, because before HIP 7 any other call erases it.
  if (const GPU(Error_t) error = GPU(GetLastError)(); error != GPU(Success)) {
    problems.push_back(std::string{"an error is pending: "} + GPU(GetErrorName)(error));
  }
  if (const int device = current_device(); device != device_) {
    problems.push_back("the device changed from " + std::to_string(device_) + " to " +
                       std::to_string(device));
    static_cast<void>(GPU(SetDevice)(device_));
  }
  if (const auto mode = exchange_mode(mode_); mode != mode_) {
    problems.push_back("the capture mode changed from " + std::to_string(mode_) + " to " +
                       std::to_string(mode));
  }
  destroy_closed_events();
  if (const tap::Live live = tap::live(); live != tap::Live{}) {
    problems.push_back("left behind: " + to_string(live));
  }
  if (detail::GateSlots::instance().take_overruns() > 0) {
    problems.emplace_back("the host waited for a stream that was held at a gate");
  }
  for (const std::string& violation : tap::take_violations()) {
    problems.push_back("violation: " + violation);
  }
  for (const std::string& report : take_report_messages()) {
    problems.push_back("unclaimed report: " + report);
  }
  tap::write_off_leaks();
  static_cast<void>(GPU(GetLastError)());
  return problems;
}

// The launcher sets this exactly when it puts the virtual GPUs beneath the runtime.
bool on_virtual_gpus() { return std::getenv("VGPU_COUNT") != nullptr; }  // NOLINT(concurrency-mt-unsafe)

void detail::run_checked(void (*body)()) {
  if (!tap_is_in_front()) {
    FAIL("The tap sees no calls: link it ahead of the vendor's runtime.");
  }
  const Fixture fixture;
  try {
    body();
  } catch (...) {
    fail_for(fixture.finish());
    throw;
  }
  fail_for(fixture.finish());
}

void detail::set_report_source(ReportSource take_messages) noexcept { report_source() = take_messages; }

}  // namespace test
