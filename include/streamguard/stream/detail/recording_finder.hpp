#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>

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
  struct List;

  struct Link {
    OpenRecording<Runtime>* recording = nullptr;
    const void* queue = nullptr;
    std::uint64_t number = 0;  ///< The recordings of a list are numbered from 1.
    List* list = nullptr;
    Link* next = nullptr;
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

  /// Lets finders find a recording, from `open` until `close`.
  class Listing {
   public:
    Listing() = default;
    Listing(const Listing&) = delete;
    Listing& operator=(const Listing&) = delete;
    ~Listing() { close(); }

    /// `finder` is the finder of the recording's queue.
    void open(OpenRecording<Runtime>& recording, const RecordingFinder& finder) noexcept {
      Link* link = links_;
      for (List* list : finder.lists()) {
        if (list) list->insert(*link++, recording, finder.queue_);
      }
    }

    void close() noexcept {
      for (Link& link : links_) {
        if (link.list) link.list->remove(link);
      }
    }

   private:
    Link links_[2];
  };

  /// `queue` identifies a release queue, and is never dereferenced.
  explicit RecordingFinder(void* queue = nullptr) noexcept : queue_(queue) {}

  /// Returns the recording that is building `graph`, if there is one.
  [[nodiscard]] Found find(typename Runtime::NativeGraph graph) const noexcept {
    Found found;
    for (List* list : lists()) {
      if (!list || !graph) continue;
      std::unique_lock<std::mutex> lock{list->mutex};
      const Link* link = list->first;
      while (link && link->recording->graph != graph) link = link->next;
      if (!link) continue;
      found.recording_ = link->recording;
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
  [[nodiscard]] std::uint64_t now() const noexcept { return home_->begun.load(std::memory_order_relaxed); }

  /// Calls `visit(recording, is_later_on_queue)` once or twice for each open recording. The flag tells
  /// whether the recording shares this finder's queue and began after `moment`.
  template <class Visit>
  void for_each(std::uint64_t moment, const Visit& visit) const {
    for (List* list : lists()) {
      if (!list || list->open.load(std::memory_order_relaxed) == 0) continue;
      const std::lock_guard<std::mutex> lock{list->mutex};
      for (const Link* link = list->first; link; link = link->next)
        visit(*link->recording, list == home_ && link->queue == queue_ && link->number > moment);
    }
  }

 private:
  struct List {
    void insert(Link& link, OpenRecording<Runtime>& recording, const void* queue) noexcept {
      const std::lock_guard<std::mutex> lock{mutex};
      link = {&recording, queue, ++begun, this, first};
      first = &link;
      ++open;
    }

    void remove(Link& link) noexcept {
      const std::lock_guard<std::mutex> lock{mutex};
      Link** place = &first;
      while (*place != &link) place = &(*place)->next;
      *place = link.next;
      link = {};
      --open;
    }

    std::mutex mutex;
    Link* first = nullptr;
    std::atomic<std::size_t> open{0};
    std::atomic<std::uint64_t> begun{0};
  };

  STREAMGUARD_LOCAL static List& own_list() noexcept {
    static List list;
    return list;
  }

  /// Returns the lists to search. The second list is null if it would be the same as the first.
  [[nodiscard]] std::array<List*, 2> lists() const noexcept {
    return {home_, &own_list() == home_ ? nullptr : &own_list()};
  }

  List* home_ = &own_list();
  const void* queue_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
