#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "streamguard/core/owned.hpp"
#include "streamguard/core/process.hpp"
#include "streamguard/stream/owned_stream.hpp"
#include "streamguard/stream/unique_handle.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Knowing when work is done]
// On HIP an event is unsafe once its stream is destroyed or captures, and a user's stream may do either at
// any time. So a marker is relayed at once: record on the user's stream, make a private stream (a lane) wait
// for that, and record again there. Only the second event is ever polled. A lane puts everything behind its
// slowest wait, so each user's stream gets its own, up to `max_lanes`.

/// Follows work on streams that the library does not own, and frees objects once that work is done.
/// Thread-safe, except that a Completion has one user at a time.
template <class Runtime>
class Tracker {
  struct Marker;
  using Markers = std::list<Marker>;  // Splicing moves a marker without allocating.

 public:
  using Stream = typename Runtime::Stream;

  struct Lane {
    explicit Lane(OwnedStream<Runtime> owned) noexcept : stream(std::move(owned)) {}
    OwnedStream<Runtime> stream;
    EventHandle<Runtime> relay;
    std::atomic<Stream> serves{nullptr};  ///< Compared, never used: that stream may be gone.
    std::mutex mutex;                     ///< For the stream, `relay` and `marks`.
    std::uint64_t marks = 0;
    Markers pending;  ///< Oldest mark first. Under the tracker's mutex.
  };

  /// A movable point in some stream's work. Hand it back through `retire` or `recycle`.
  class Completion {
   public:
    [[nodiscard]] bool marked() const noexcept { return !marker_.empty() && marker_.front().lane; }
    [[nodiscard]] typename Runtime::Event event() const noexcept { return marker_.front().event.get(); }

    /// See Note [Fork].
    void abandon() noexcept {
      for (Marker& marker : marker_) marker.event.release();
    }

   private:
    friend Tracker;
    Markers marker_;        ///< None or one.
    Lane* next_ = nullptr;  ///< Where the next mark goes.
  };

  explicit Tracker(DeviceId device) noexcept : device_(device) {}
  Tracker(const Tracker&) = delete;
  Tracker& operator=(const Tracker&) = delete;
  ~Tracker() { report<Runtime>(drain()); }

  [[nodiscard]] DeviceId device() const noexcept { return device_; }
  [[nodiscard]] std::size_t pending() const noexcept { return pending_.load(std::memory_order_relaxed); }

  // Marking. The device must be current, and the stream must not be capturing.

  /// Creates what `mark` needs, so that this can fail before any work is queued.
  Status prepare(Completion& completion, Stream stream) {
    if (completion.marker_.empty()) STREAMGUARD_TRY(take_marker(completion));
    if (completion.next_ && completion.next_->serves.load(std::memory_order_relaxed) == stream) return {};
    return find_lane(stream, completion.next_);
  }

  /// Moves a prepared completion behind the work queued so far.
  Status try_mark(Completion& completion, Stream stream) noexcept {
    return place(completion, [&](Lane& lane) {
      if constexpr (Runtime::events_outlive_streams) {
        return Runtime::record_event(completion.event(), stream);
      } else {
        STREAMGUARD_TRY(Runtime::record_event(lane.relay.get(), stream));
        STREAMGUARD_TRY(Runtime::wait_event(lane.stream.get(), lane.relay.get()));
        return Runtime::record_event(completion.event(), lane.stream.get());
      }
    });
  }

  /// The same for work that needs following whatever happens. If the runtime refuses twice, the only way
  /// left to know that the work is done is to wait for it.
  Status mark(Completion& completion, Stream stream) noexcept {
    Status status = try_mark(completion, stream);
    if (!status.ok() && !try_mark(completion, stream).ok()) {
      static_cast<void>(view<Runtime>({stream, device_, false}).sync());
    }
    return status;
  }

  /// Moves a prepared completion behind whatever `follow(private_stream)` makes that stream wait for.
  template <class Follow>
  Status mark_behind(Completion& completion, const Follow& follow) noexcept {
    return place(completion, [&](Lane& lane) {
      STREAMGUARD_TRY(follow(lane.stream.get()));
      return Runtime::record_event(completion.event(), lane.stream.get());
    });
  }

  /// Marks `copy` no earlier than `original`, which must have been marked on a private stream.
  Status duplicate(const Completion& original, Completion& copy) {
    if (copy.marker_.empty()) STREAMGUARD_TRY(take_marker(copy));
    copy.next_ = original.marker_.front().lane;
    return mark_behind(copy, [](Stream) { return Status{}; });
  }

  // Releasing

  /// Takes `payload` until the completion is reached. If that was never marked, the caller keeps it.
  void retire(Completion& completion, Owned& payload) noexcept {
    if (!completion.marked()) return recycle(completion);
    Marker& marker = completion.marker_.front();
    marker.payload = std::move(payload);
    const std::lock_guard<std::mutex> lock{mutex_};
    Markers& queue = marker.lane->pending;
    auto position = queue.end();
    while (position != queue.begin() && std::prev(position)->number > marker.number) --position;
    queue.splice(position, completion.marker_);
    pending_.fetch_add(1, std::memory_order_relaxed);
  }

  void recycle(Completion& completion) noexcept { recycle(completion.marker_); }

  /// Frees what is finished, without waiting. Call it with no lock held: it runs users' destructors.
  Status collect() noexcept {
    if (pending() == 0) return {};
    return clean_up_on<Runtime>(device_, [&] {
      Markers finished;
      Status status = take_finished(finished);
      free(finished);
      return status;
    });
  }

  /// Waits for everything and frees it. A wait fails for good only if the device is lost, and its work too.
  Status drain() noexcept {
    if (pending() == 0) return {};
    return clean_up_on<Runtime>(device_, [&] {
      Markers all;
      Status status = take_all_finished(all);
      free(all);
      return status;
    });
  }

 private:
  static constexpr std::size_t eager_lanes = 8;  ///< Created before an idle one is given to another stream.
  static constexpr std::size_t max_lanes = 64;
  static constexpr std::size_t max_spare_markers = 256;

  struct Marker {
    EventHandle<Runtime> event;
    Lane* lane = nullptr;  ///< Null until marked.
    std::uint64_t number = 0;
    Owned payload{nullptr, nullptr};
  };

  template <class Record>
  Status place(Completion& completion, const Record& record) noexcept {
    Lane& lane = *completion.next_;
    const std::lock_guard<std::mutex> lock{lane.mutex};
    STREAMGUARD_TRY(record(lane));
    completion.marker_.front().lane = &lane;
    completion.marker_.front().number = ++lane.marks;
    return {};
  }

  Status take_marker(Completion& completion) {
    Markers& marker = completion.marker_;
    {
      const std::lock_guard<std::mutex> lock{mutex_};
      if (!spare_.empty()) marker.splice(marker.end(), spare_, spare_.begin());
    }
    if (marker.empty()) {
      Markers made(1);
      STREAMGUARD_TRY(made.front().event.create(Runtime::create_event));
      marker.swap(made);
    }
    marker.front().lane = nullptr;
    return {};
  }

  Status find_lane(Stream stream, Lane*& found) {
    const std::lock_guard<std::mutex> lock{mutex_};
    const auto serves = [&](const auto& lane) {
      return lane->serves.load(std::memory_order_relaxed) == stream;
    };
    auto lane = std::find_if(lanes_.begin(), lanes_.end(), serves);
    if (lane == lanes_.end() && lanes_.size() >= eager_lanes) STREAMGUARD_TRY(find_idle_lane(lane));
    if (lane == lanes_.end() && lanes_.size() < max_lanes) {
      // HIP has hardware queues for each priority, so a lane's waits do not hold up streams of normal
      // priority.
      auto owned = OwnedStream<Runtime>::create(device_, {StreamFlags::non_blocking, Priority::low});
      if (!owned) return owned.error();
      auto made = std::make_unique<Lane>(*std::move(owned));
      if (!Runtime::events_outlive_streams) STREAMGUARD_TRY(made->relay.create(Runtime::create_event));
      lane = lanes_.insert(lanes_.end(), std::move(made));
    }
    found = lane != lanes_.end() ? lane->get() : lanes_[turn_++ % lanes_.size()].get();
    found->serves.store(stream, std::memory_order_relaxed);
    return {};
  }

  template <class Iterator>
  Status find_idle_lane(Iterator& found) {
    return relaxed<Runtime>([&] {
      for (std::size_t tried = 0; tried < lanes_.size() && found == lanes_.end(); ++tried) {
        const auto lane = lanes_.begin() + static_cast<std::ptrdiff_t>(turn_++ % lanes_.size());
        bool idle = (*lane)->pending.empty();
        if (idle) STREAMGUARD_TRY(Runtime::query_stream((*lane)->stream.get(), idle));
        if (idle) found = lane;
      }
      return Status{};
    });
  }

  Status take_finished(Markers& finished) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    for (const auto& lane : lanes_) {
      for (bool done = true; done && !lane->pending.empty();) {
        STREAMGUARD_TRY(Runtime::query_event(lane->pending.front().event.get(), done));
        if (done) finished.splice(finished.end(), lane->pending, lane->pending.begin());
      }
    }
    return {};
  }

  Status take_all_finished(Markers& all) noexcept {
    const std::lock_guard<std::mutex> in_turn{draining_};
    {
      const std::lock_guard<std::mutex> lock{mutex_};
      for (const auto& lane : lanes_) all.splice(all.end(), lane->pending);
    }
    Status status;
    for (const Marker& marker : all) {
      keep_first(status, with_retry([&] { return Runtime::sync_event(marker.event.get()); }));
    }
    return status;
  }

  void free(Markers& finished) noexcept {
    pending_.fetch_sub(finished.size(), std::memory_order_relaxed);
    for (Marker& marker : finished) marker.payload.reset();
    recycle(finished);
  }

  void recycle(Markers& markers) noexcept {
    if (markers.empty()) return;
    const std::lock_guard<std::mutex> lock{mutex_};
    spare_.splice(spare_.begin(), markers);
    while (spare_.size() > max_spare_markers) spare_.pop_back();
  }

  const DeviceId device_;
  std::atomic<std::size_t> pending_{0};
  std::mutex draining_;  ///< Keeps a second drain from returning while the first waits for its entries.
  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  Markers spare_;  // After the lanes, so that events are destroyed before the streams they point to.
  std::size_t turn_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
