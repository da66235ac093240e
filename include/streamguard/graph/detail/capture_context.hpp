#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "streamguard/core/detail/lazy.hpp"
#include "streamguard/core/detail/slot_pool.hpp"
#include "streamguard/graph/detail/signatures.hpp"
#include "streamguard/graph/detail/stream_looks.hpp"
#include "streamguard/stream/release_queue.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The streams that a device's recordings capture on. See Note [Spare streams].
template <class Runtime>
class CaptureStreamPool {
 public:
  explicit CaptureStreamPool(DeviceId device) : device_(device) {}

  SlotPool<OwnedStream<Runtime>> slots{64};
  SlotPool<OwnedStream<Runtime>> blocking_slots{8};

  /// Returns the probe, or null until `find_probe` has made it.
  [[nodiscard]] NullProbe<Runtime>* probe() const noexcept { return probe_.find(); }

  /// The device must be current.
  Status find_probe(NullProbe<Runtime>*& found) {
    if (!probe()) {
      STREAMGUARD_TRY_ASSIGN(auto made, NullProbe<Runtime>::create(device_));
      probe_.get([&] { return std::move(made); });
    }
    found = probe();
    return {};
  }

 private:
  const DeviceId device_;
  Lazy<NullProbe<Runtime>> probe_;
};

/// What is needed to record on one device: a queue, and streams to capture on.
template <class Runtime>
struct CaptureContext {
  using Shared = std::shared_ptr<CaptureContext>;

  STREAMGUARD_COLD static Result<Shared> create(DeviceId device,
                                                const std::optional<ReleaseQueue<Runtime>>& given) {
    auto shared = queue_for<Runtime>(device, given);
    if (!shared) return shared.error();
    return share_state(new CaptureContext{*std::move(shared)});
  }

  [[nodiscard]] DeviceId device() const noexcept { return queue->device(); }
  [[nodiscard]] Process process() const noexcept { return queue->process(); }

  const SharedQueue<Runtime> queue;
  const SharedByDevice<CaptureStreamPool<Runtime>> streams =
      SharedByDevice<CaptureStreamPool<Runtime>>::get(device());
  const SharedByDevice<KnownSizes> known_sizes = SharedByDevice<KnownSizes>::get(device());
};

template <class Runtime>
using SharedContext = std::shared_ptr<CaptureContext<Runtime>>;

}  // namespace detail
STREAMGUARD_END_NAMESPACE
