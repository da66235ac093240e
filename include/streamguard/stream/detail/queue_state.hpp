#pragma once

#include <memory>
#include <utility>

#include "streamguard/core/detail/handle.hpp"
#include "streamguard/core/detail/lazy.hpp"
#include "streamguard/stream/detail/recording_finder.hpp"
#include "streamguard/stream/detail/side_streams.hpp"
#include "streamguard/stream/detail/tracker.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// What the holders of a ReleaseQueue share.
template <class Runtime>
class QueueState {
 public:
  explicit QueueState(DeviceId on) : tracker(on) {}

  const RecordingFinder<Runtime> recordings{this};

 private:
  Lazy<SideStreams<Runtime>> side_streams_;

 public:
  Tracker<Runtime> tracker;  // It waits for the launches before the side streams go.

  [[nodiscard]] DeviceId device() const noexcept { return tracker.device(); }
  [[nodiscard]] Process process() const noexcept { return process_; }

  /// See Note [Pay for what is used].
  const std::shared_ptr<SideStreams<Runtime>>& side_streams() const {
    return side_streams_.get([this] { return SharedByDevice::get<SideStreams<Runtime>>(device()); });
  }

  /// Keeps the object until the stream's work so far is done, or with the recording that the stream is in.
  /// After an error it has not been taken.
  Status release_after(StreamRef<Runtime> stream, Attachment object) {
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(stream, device(), "the release queue", {"release an object behind"}));
    if (entry.capturing()) return recordings.keep(stream, object);
    report<Runtime>(tracker.collect());
    auto ticket = tracker.make_ticket();
    Marker<Runtime> marker{tracker};
    STREAMGUARD_TRY(marker.prepare(stream));
    STREAMGUARD_TRY(marker.try_mark(stream));
    tracker.retire(std::move(ticket), marker.share(), object.take());
    return {};
  }

  /// The same for objects that cannot go back to a caller. If that fails, the last way to know is to wait.
  STREAMGUARD_NOINLINE Status release_or_wait(StreamRef<Runtime> stream, Resources& resources) noexcept {
    std::shared_ptr<Resources> box;
    Status status = with_retry([&] {
      return without_throwing([&] {
        if (!box) box = share<Resources>();
        if (!resources.empty()) box->swap(resources);
        auto queued = release_after(stream, Attachment::of(box));
        if (queued.ok()) box.reset();
        return queued;
      });
    });
    if (box || !resources.empty()) static_cast<void>(view(stream).sync());
    return status;
  }

 private:
  const Process process_ = Process::of_runtime();
};

template <class Runtime>
using SharedQueue = std::shared_ptr<QueueState<Runtime>>;

/// Frees what is finished. The deleters may close whatever holds `queue`, so call this last.
template <class Runtime>
STREAMGUARD_INLINE Status collect(const SharedQueue<Runtime>& queue) noexcept {
  return queue->tracker.pending() == 0 ? Status{} : SharedQueue<Runtime> { queue } -> tracker.collect();
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
