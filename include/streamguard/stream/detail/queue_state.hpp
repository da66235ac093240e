#pragma once

#include <memory>
#include <utility>

#include "streamguard/core/detail/handle.hpp"
#include "streamguard/stream/detail/give_way.hpp"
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

  static std::shared_ptr<QueueState> create(DeviceId device) {
    auto made = share_state(new QueueState{device});
    made->holders.list({made, &made->tracker}, made->listing_);
    return made;
  }

  const RecordingFinder<Runtime> recordings{this};
  const MemoryHolders<Runtime> holders{};

 private:
  mutable std::mutex side_streams_mutex_;
  mutable SharedSideStreams<Runtime> side_streams_;

 public:
  Tracker<Runtime> tracker;  // The tracker waits for the launches before the side streams are released.

  [[nodiscard]] DeviceId device() const noexcept { return tracker.device(); }
  [[nodiscard]] Process process() const noexcept { return process_; }

  /// Returns the device's side streams. The queue takes its share of them at the first call.
  const SharedSideStreams<Runtime>& side_streams() const {
    const std::lock_guard<std::mutex> lock{side_streams_mutex_};
    if (!side_streams_) side_streams_ = SharedSideStreams<Runtime>::get(device());
    return side_streams_;
  }

  /// Keeps the object until the stream's work so far is done, or with the recording that the stream is in.
  /// After an error the object has not been taken.
  Status release_after(StreamRef<Runtime> stream, Attachment object) {
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(stream, device(), "the release queue", {"release an object behind"}));
    if (entry.capturing()) return recordings.keep(stream, object);
    report<Runtime>(tracker.collect());
    auto spare_entry = tracker.make_spare_entry();
    Marker<Runtime> marker{tracker};
    STREAMGUARD_TRY(marker.prepare(stream));
    STREAMGUARD_TRY(marker.try_mark(stream));
    tracker.retire(std::move(spare_entry), marker.share(), object.take());
    return {};
  }

  /// Does what `release_after` does, for objects that cannot go back to a caller. If that fails, the only way
  /// left to know that the work is done is to wait for the stream.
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
  typename MemoryHolders<Runtime>::template Listing<Tracker<Runtime>> listing_;
};

template <class Runtime>
using SharedQueue = std::shared_ptr<QueueState<Runtime>>;

/// Frees what is finished. The deleters may close whatever holds `queue`, so call this function last.
template <class Runtime>
STREAMGUARD_INLINE Status collect(const SharedQueue<Runtime>& queue) noexcept {
  if (queue->tracker.pending() == 0) return {};
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a deleter may reset `queue`
  const SharedQueue<Runtime> held = queue;
  return held->tracker.collect();
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
