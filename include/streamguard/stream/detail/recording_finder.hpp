#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>

#include "streamguard/stream/detail/directory.hpp"
#include "streamguard/stream/detail/open_recording.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Finding a recording]
// Each shared object has one list of open recordings, since a variable that all shared objects had in common
// would keep plugins from unloading. A recording is on the list of the code that began it, and on the list of
// the code that made its release queue. A finder looks through the list of the code that asks, and through
// the list of the code that made the finder's queue, or that made the finder if it has no queue. So any
// thread finds any recording, unless the two sides have neither a shared object nor a queue in common.

/// The one way to find the recordings that the library has open. Thread-safe.
template <class Runtime>
class RecordingFinder {
  struct Item {
    OpenRecording<Runtime>* recording;
    const void* queue;
  };

 public:
  /// A recording that cannot end while this object exists, or no recording. No user's code may run while this
  /// object exists.
  class Found {
   public:
    explicit operator bool() const noexcept { return recording_ != nullptr; }
    OpenRecording<Runtime>* operator->() const noexcept { return recording_; }
    OpenRecording<Runtime>& operator*() const noexcept { return *recording_; }

   private:
    friend RecordingFinder;
    OpenRecording<Runtime>* recording_ = nullptr;
    std::unique_lock<std::mutex> lock_;
  };

  using Listing = typename Directory<Item>::Listing;

  /// `queue` identifies a release queue, and is never dereferenced.
  explicit RecordingFinder(void* queue = nullptr) noexcept : queue_(queue) {}

  /// Lets finders find a recording on this finder's queue, until the listing is closed.
  void list(OpenRecording<Runtime>& recording, Listing& listing) const noexcept {
    listing.open({&recording, queue_}, open_);
  }

  /// Returns the recording that is building `graph`, if there is one.
  [[nodiscard]] Found find(typename Runtime::NativeGraph graph) const noexcept {
    Found found;
    for (auto* list : open_.lists()) {
      if (!list || !graph) continue;
      std::unique_lock<std::mutex> lock{list->mutex};
      const auto* link = list->first;
      while (link && link->item.recording->graph != graph) link = link->next;
      if (!link) continue;
      found.recording_ = link->item.recording;
      found.lock_ = std::move(lock);
      break;
    }
    return found;
  }

  /// Gives an Attachment or Resources to the recording that `stream` captures into.
  template <class Objects>
  Status keep(StreamRef<Runtime> stream, Objects& objects) const {
    typename Runtime::CaptureInfo capture;
    STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    const Found recording = find(capture.graph);
    if (!recording) {
      return error(Errc::attachments_not_kept,
                   "the library does not record the capture on stream %p, so nothing could keep objects "
                   "alive for its replays",
                   stream.address());
    }
    recording->add(objects);
    return {};
  }

  /// Returns a moment that is after the beginning of every recording so far.
  [[nodiscard]] std::uint64_t now() const noexcept {
    return open_.home()->last_number.load(std::memory_order_relaxed);
  }

  /// Calls `visit(recording, is_later_on_queue)` once or twice for each open recording. The flag tells
  /// whether the recording shares this finder's queue and began after `moment`.
  template <class Visit>
  void for_each(std::uint64_t moment, const Visit& visit) const {
    open_.for_each([&](const auto& link) {
      visit(*link.item.recording,
            link.list == open_.home() && link.item.queue == queue_ && link.number > moment);
    });
  }

 private:
  Directory<Item> open_;
  const void* queue_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
