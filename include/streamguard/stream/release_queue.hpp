#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <utility>

#include "streamguard/stream/detail/queue_state.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Keeps objects alive until queued work is done with them. The library has no thread of its own, so later
/// calls on the queue free what is finished, and so do the launches and runs that share it, and any call that
/// runs out of memory. Your deleters run there on the calling thread, with the device selected and in relaxed
/// capture mode. One that calls `hipFree` or `hipHostFree` makes that call wait for the device, so return
/// such memory to a pool.
///
/// Copies share one queue, as do the recorders, graphs, caches, command buffers, notifications, StreamLocals
/// and providers made with it. The last of these holders waits for what is left, which includes the launches
/// of dropped graphs. An object in the queue must therefore not hold any of these holders. All members but
/// `close` are thread-safe.
///
/// The queue makes no stream depend on another. A stream that is stuck delays only the objects that are
/// behind it, and the streams that the runtime has put on the same hardware queue.
template <class Runtime>
class ReleaseQueue : public detail::Handle<detail::QueueState<Runtime>> {
  using Base = detail::Handle<detail::QueueState<Runtime>>;

 public:
  /// Creates nothing in the runtime until the queue is first used.
  STREAMGUARD_COLD static Result<ReleaseQueue> create(DeviceId device) {
    STREAMGUARD_TRY(detail::require_device<Runtime>(device));
    return ReleaseQueue{detail::QueueState<Runtime>::create(device)};
  }

  /// Takes a std::unique_ptr or std::shared_ptr, and drops it once the work now on `stream` is done. The
  /// stream may be destroyed first. In a recording of the library, the graph keeps the pointer instead; in
  /// any other capture the call is refused. After an error the caller still has the pointer.
  ///
  /// If the runtime refuses to mark the end of queued work, or the host twice has no memory to note it, the
  /// library waits for that work's stream and returns the error. It has no other way to know when the objects
  /// can be freed.
  template <class Pointer>
  Status release_after(BorrowedStream<Runtime> stream, Pointer&& pointer) const {
    detail::require_resource<Pointer>();
    if (!state_) return closed();
    return hold()->release_after(detail::ref(stream), detail::Attachment::of(std::forward<Pointer>(pointer)));
  }

  /// Returns how many entries wait to be freed. Makes no runtime call.
  [[nodiscard]] std::size_t pending() const noexcept { return state_ ? state_->tracker.pending() : 0; }

  /// Frees what is finished, without waiting. The call is safe under capture.
  Status collect() const noexcept { return state_ ? detail::collect(state_) : closed(); }

  /// Blocks until every entry is finished, and frees those that no other thread is freeing. The call is safe
  /// under capture.
  Status drain() const noexcept { return drain_until({}); }

  /// Does what `drain` does, but fails with `timed_out` once `timeout` has passed. What was finished by then
  /// is freed.
  template <class Rep, class Period>
  Status drain_for(std::chrono::duration<Rep, Period> timeout) const noexcept {
    return drain_until(detail::Deadline{timeout});
  }

 private:
  friend detail::Access;

  explicit ReleaseQueue(detail::SharedQueue<Runtime> state) noexcept
      : Base("ReleaseQueue", std::move(state)) {}

  Status drain_until(detail::Deadline deadline) const noexcept {
    return state_ ? hold()->tracker.drain(deadline) : closed();
  }

  using Base::closed;
  using Base::hold;
  using Base::state_;
};

namespace detail {

/// Returns the queue that a user passed to some `create`, or a new queue.
template <class Runtime>
STREAMGUARD_COLD Result<SharedQueue<Runtime>> queue_for(DeviceId device,
                                                        const std::optional<ReleaseQueue<Runtime>>& given) {
  if (!given) {
    const auto made = ReleaseQueue<Runtime>::create(device);
    if (!made) return made.error();
    return Access::state(*made);
  }
  if (!Access::state(*given)) return closed("ReleaseQueue");
  if (given->device() == device) return Access::state(*given);
  return error(Errc::wrong_device, "the release queue is on device %d, not on device %d",
               given->device().value(), device.value());
}

/// Returns the finder of the queue that a user passed to the `create` of an object that must not hold the
/// queue. Returns a finder without a queue if the user passed none.
template <class Runtime>
Result<RecordingFinder<Runtime>> finder_for(DeviceId device,
                                            const std::optional<ReleaseQueue<Runtime>>& given) {
  STREAMGUARD_TRY(require_device<Runtime>(device));
  if (!given) return RecordingFinder<Runtime>{};
  STREAMGUARD_TRY_ASSIGN(const auto queue, queue_for<Runtime>(device, given));
  return queue->recordings;
}

/// Returns the public object for `state`, which is a closed queue if `state` is null.
template <class Runtime>
ReleaseQueue<Runtime> public_queue(SharedQueue<Runtime> state) noexcept {
  return Access::make<ReleaseQueue<Runtime>>(std::move(state));
}

}  // namespace detail

STREAMGUARD_END_NAMESPACE
