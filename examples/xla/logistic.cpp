// An XLA custom call for one step of the logistic map, y = (rate * x) * (1 - x). A GraphCache replays it,
// with a branch for each factor. logistic.py calls it from JAX.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>
#include <streamguard/hosts/xla_ffi.hpp>
#include <utility>

#include "kernels.hpp"

#if defined(LOGISTIC_CUDA)
#include <streamguard/cuda.hpp>
namespace sg = streamguard::cuda;
#else
#include <streamguard/hip.hpp>
namespace sg = streamguard::hip;
#endif
namespace ffi = xla::ffi;

namespace {

using Array = ffi::Buffer<ffi::F32>;

sg::Result<const sg::GraphCache*> cache_of(sg::DeviceId device) {
  // Never destroyed: XLA's threads may still call the handler while the process exits.
  static auto& caches = *new std::map<int, sg::GraphCache>;
  static std::mutex mutex;
  const std::lock_guard lock{mutex};
  if (const auto found = caches.find(device.value()); found != caches.end()) return &found->second;
  STREAMGUARD_TRY_ASSIGN(auto cache, sg::GraphCache::create(device));
  return &caches.emplace(device.value(), std::move(cache)).first->second;
}

struct Step {
  const float* x;
  float* y;
  float* scratch;
  std::size_t count;
  float rate;

  [[nodiscard]] sg::GraphKey key() const {
    const std::size_t bytes = count * sizeof(float);
    return sg::GraphKey{}.buffer(x, bytes).buffer(y, bytes).buffer(scratch, bytes).value(rate);
  }

  // The fork is a branch only in the cache's own graph. In XLA's capture it is XLA's stream, since HIP can
  // lose the order of a child graph with branches.
  sg::Status launch(sg::Recording& recording) const {
    const sg::BorrowedStream stream = recording.stream();
    STREAMGUARD_TRY_ASSIGN(const auto side, recording.fork());
    const sg::LaunchConfig config{static_cast<unsigned>(std::min<std::size_t>((count + 255) / 256, 4096)),
                                  256};
    STREAMGUARD_TRY(sg::Kernel{affine_kernel(), config, scratch, x, -1.0F, 1.0F, count}.launch(side));
    STREAMGUARD_TRY(sg::Kernel{affine_kernel(), config, y, x, rate, 0.0F, count}.launch(stream));
    STREAMGUARD_TRY(recording.join(side));
    return sg::Kernel{multiply_kernel(), config, y, scratch, count}.launch(stream);
  }
};

sg::Status logistic(sg::BorrowedStream stream, Array x, float rate, ffi::Result<Array> y,
                    ffi::Result<Array> scratch) {
  const Step step{x.typed_data(), y->typed_data(), scratch->typed_data(), x.element_count(), rate};
  if (y->element_count() != step.count || scratch->element_count() != step.count) {
    return {sg::Errc::invalid_argument, "both results must have as many elements as x"};
  }
  if (step.count == 0) return {};
  STREAMGUARD_TRY_ASSIGN(const auto* cache, cache_of(stream.device()));
  return cache->run(step.key(), stream, [&](sg::Recording& recording) { return step.launch(recording); });
}

auto binding() {
  return ffi::Ffi::Bind()
      .Ctx<sg::BorrowedStream>()
      .Arg<Array>()
      .Attr<float>("rate")
      .Ret<Array>()
      .Ret<Array>();
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(Logistic, logistic, binding());
XLA_FFI_DEFINE_HANDLER_SYMBOL(LogisticCapturable, logistic, binding(), {ffi::Traits::kCmdBufferCompatible});

/// What the device's cache has done so far, in the order of COUNTERS in logistic.py. False if there is no
/// such device.
extern "C" bool logistic_counters(int device, std::uint64_t* values) {
  const auto cache = cache_of(sg::DeviceId{device});
  if (!cache) return false;
  const sg::GraphCacheCounters c = (*cache)->counters();
  const std::uint64_t all[] = {c.hits, c.warmups, c.records, c.fallbacks, c.bypasses, c.updates, c.evictions};
  std::copy(std::begin(all), std::end(all), values);
  return true;
}
