#pragma once

#include <mutex>
#include <utility>

#include "streamguard/core/detail/counted.hpp"
#include "streamguard/stream/detail/unique_handle.hpp"
#include "streamguard/stream/owned_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Ending a side stream's work]
// Destroying an idle side stream must wait for nothing. But unless HIP has tracked a stream's last packet, it
// queues another one and waits for that, behind whatever else is on the hardware queue. On HIP 7 a wait for
// the stream, just before it is destroyed, prevents this.
//
// Where `streams_need_flush`, HIP tracks the end of a graph, but not an event that is recorded behind it. So
// the last graph on a side stream records the event with a node, which costs nothing. Where there is no graph
// that can take the node, `flush` queues two more packets.

/// An event that only the last node of one graph records.
template <class Runtime>
struct EndEvent {
  EventHandle<Runtime> event{};
  /// HIP's node does not lock the event, so this lock keeps a launch of the graph apart from a poll.
  std::mutex mutex{};
};

/// A stream for branches, which knows how its work ends. It allows one user at a time.
template <class Runtime>
class SideStream {
 public:
  using SharedEnd = Counted<EndEvent<Runtime>>;

  explicit SideStream(OwnedStream<Runtime> stream) noexcept : stream_(std::move(stream)) {}
  SideStream(SideStream&&) noexcept = default;
  SideStream& operator=(SideStream&&) = delete;
  /// The stream's work is done.
  ~SideStream() {
    if (!Runtime::events_outlive_streams && stream_ && !end_) report<Runtime>(stream_.sync());
  }

  [[nodiscard]] StreamRef<Runtime> get() const noexcept { return ref(stream_.borrow()); }

  /// Follows the last work of a launch. `end` is the event of the graph that was queued last, or null. The
  /// device must be current.
  Status finish(const SharedEnd& end) noexcept {
    if constexpr (!Runtime::events_outlive_streams) {
      if (end_ != end) end_ = end;
      if (end || !Runtime::streams_need_flush()) return {};
      if (!flush_event_) STREAMGUARD_TRY(flush_event_.create(Runtime::create_flush_event));
      return relaxed<Runtime>([&] { return Runtime::flush(stream_.get(), flush_event_.get()); });
    } else {
      return {};
    }
  }

  /// The thread must be in relaxed mode.
  Status is_idle(bool& idle) const noexcept {
    // Behind a graph, a query of the stream would queue a fence and find that unfinished.
    if (!end_) return Runtime::query_stream(stream_.get(), idle);
    // The event may have moved on to a later launch of its graph, but that launch follows this one.
    const std::unique_lock<std::mutex> lock{end_->mutex, std::try_to_lock};
    idle = false;
    return lock ? Runtime::poll_event(end_->event.get(), idle) : Status{};
  }

 private:
  OwnedStream<Runtime> stream_;
  EventHandle<Runtime> flush_event_;
  SharedEnd end_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
