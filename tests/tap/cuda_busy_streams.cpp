// CUDA promises that destroying a busy stream returns at once, but under compute-sanitizer the call waits for
// the stream's work. There the tap keeps the promise, by putting the real call off until the stream is idle.
// The log, the faults and the ledger see the call when it is made.
#include <cudaTypedefs.h>
#include <dlfcn.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "../support/compute_sanitizer.hpp"
#include "../support/vendor.hpp"
#include "core.hpp"
#include "immortal.hpp"

namespace tap::detail {
namespace {

/// The streams that were busy when the program destroyed them.
struct BusyStreams {
  std::mutex mutex;
  std::vector<CUstream> streams;
};

/// Unlike the runtime's functions, the driver's do not touch the last error.
template <class Pointer>
Pointer from_driver(const char* symbol) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  return reinterpret_cast<Pointer>(dlsym(driver, symbol));
}

/// Harms no capture, of this stream or of another.
bool is_busy(CUstream stream) {
  static const auto is_capturing = from_driver<PFN_cuStreamIsCapturing_v10000>("cuStreamIsCapturing");
  static const auto query = from_driver<PFN_cuStreamQuery_v2000>("cuStreamQuery");
  static const auto exchange_mode =
      from_driver<PFN_cuThreadExchangeStreamCaptureMode_v10010>("cuThreadExchangeStreamCaptureMode");

  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  if (is_capturing(stream, &capture) != CUDA_SUCCESS || capture != CU_STREAM_CAPTURE_STATUS_NONE)
    return false;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  exchange_mode(&mode);
  const bool busy = query(stream) == CUDA_ERROR_NOT_READY;
  exchange_mode(&mode);
  return busy;
}

}  // namespace

bool put_off(const Call& call) {
  static const bool needed = test::under_compute_sanitizer();
  const bool resets = call.id == Id::DeviceReset;
  if (!needed || (call.id != Id::StreamDestroy && !resets)) return false;

  static const auto destroy = from_driver<PFN_cuStreamDestroy_v4000>("cuStreamDestroy_v2");
  auto& [mutex, streams] = immortal<BusyStreams>();
  const std::lock_guard lock{mutex};
  // A reset would leave dead handles in the list.
  const auto due = resets ? streams.begin() : std::partition(streams.begin(), streams.end(), is_busy);
  std::for_each(due, streams.end(), destroy);
  streams.erase(due, streams.end());
  if (resets) return false;

  auto* const stream = call.pointer<CUstream_st>(0);
  if (is_special(stream) || !is_busy(stream)) return false;
  streams.push_back(stream);
  return true;
}

}  // namespace tap::detail
