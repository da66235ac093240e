#pragma once

#include <utility>

#include "streamguard/stream/detail/tracker.hpp"
#include "streamguard/stream/owned_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Orders the launches of one graph with each other, whatever their streams, so that one mark stands for them
/// all. Only one caller may use the object at a time, and the device must be current.
///
/// Each launch is marked, unless it is one executable graph of a runtime that orders such launches itself.
/// The end of such launches is marked only when the mark is needed.
template <class Runtime>
class LaunchOrder {
 public:
  using Graphs = typename Runtime::Graphs;
  using Exec = typename Graphs::Exec;
  using SharedMark = typename Tracker<Runtime>::SharedMark;

  explicit LaunchOrder(Tracker<Runtime>& tracker) noexcept : marker_(tracker) {}

  /// Returns whether a launch on this stream would wait for no other stream.
  [[nodiscard]] bool is_confined_to(StreamRef<Runtime> stream) const noexcept {
    return !launched_ || last_stream_ == stream.handle;
  }

  /// One launch. `sole` is the executable graph that is all of its work, or null.
  class Scope {
   public:
    Scope(LaunchOrder& order, StreamRef<Runtime> stream, Exec sole) noexcept
        : order_(order), stream_(stream), ordered_by_runtime_(Graphs::orders_launches ? sole : nullptr) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    /// Even a launch that throws may have queued some work.
    STREAMGUARD_INLINE ~Scope() {
      if (needs_mark_) report<Runtime>(order_.marker_.mark(stream_));
    }

    /// Makes the stream follow the earlier launches. After an error no work may be queued.
    STREAMGUARD_INLINE Status begin() {
      if (!ordered_by_runtime_ || ordered_by_runtime_ != order_.unmarked_) {
        STREAMGUARD_TRY(order_.marker_.prepare(stream_));
        STREAMGUARD_TRY(order_.marker_.precede(stream_));
      }
      order_.launched_ = true;
      order_.last_stream_ = stream_.handle;
      needs_mark_ = !ordered_by_runtime_;
      return {};
    }

    /// Marks the end of the work. Some of the work may be queued even if the launch has `failed`.
    STREAMGUARD_INLINE Status end(bool failed) noexcept {
      if (std::exchange(needs_mark_, false)) return order_.marker_.mark(stream_);
      if (!failed) order_.unmarked_ = ordered_by_runtime_;
      return {};
    }

   private:
    LaunchOrder& order_;
    const StreamRef<Runtime> stream_;
    const Exec ordered_by_runtime_;
    bool needs_mark_ = false;
  };

  /// Makes the stream follow every launch so far.
  Status precede(StreamRef<Runtime> stream) {
    if constexpr (Graphs::orders_launches) {
      if (unmarked_) return Graphs::follow_launches(unmarked_, stream.handle);
    }
    return marker_.latest() ? marker_.share()->precede(stream) : Status{};
  }

  /// Sets `mark` to a mark behind every launch so far, or to null if there was no launch. Call this before
  /// the launched graph is replaced.
  Status mark_end(DeviceId device, SharedMark& mark) {
    if constexpr (Graphs::orders_launches) {
      if (unmarked_) {
        // The stream that the launches went to may be gone. Destroying `follower` does not wait for its work.
        const auto follower = OwnedStream<Runtime>::create(device);
        if (!follower) return follower.error();
        STREAMGUARD_TRY(marker_.prepare(ref(follower->borrow())));
        STREAMGUARD_TRY(Graphs::follow_launches(unmarked_, follower->get()));
        STREAMGUARD_TRY(marker_.try_mark(ref(follower->borrow())));
        unmarked_ = nullptr;
      }
    }
    mark = marker_.share();
    return {};
  }

 private:
  Marker<Runtime> marker_;
  Exec unmarked_ = nullptr;  ///< The graph whose launches come after the mark, if there are any.
  /// This handle is only compared and never used, since the stream may be gone.
  typename Runtime::Stream last_stream_ = nullptr;
  bool launched_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
