#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/stream/tracker.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// What the holders of a ReleaseQueue share.
template <class Runtime>
class QueueState : public Tracker<Runtime> {
 public:
  using NativeGraph = typename Runtime::NativeGraph;
  using Tracker<Runtime>::Tracker;

  [[nodiscard]] Process process() const noexcept { return process_; }

  /// Until `end_recording`, what work captured into `graph` needs is added to `resources`.
  void begin_recording(NativeGraph graph, Resources& resources) {
    const std::lock_guard<std::mutex> lock{recordings_mutex_};
    recordings_.emplace_back(graph, &resources);
  }

  void end_recording(const Resources& resources) noexcept {
    const std::lock_guard<std::mutex> lock{recordings_mutex_};
    const auto is_it = [&](const auto& recording) { return recording.second == &resources; };
    recordings_.erase(std::remove_if(recordings_.begin(), recordings_.end(), is_it), recordings_.end());
  }

  /// Calls `add(resources)` of the recording that `stream` captures into, if this queue knows one.
  template <class Add>
  Status keep_in_recording(StreamRef<Runtime> stream, const Add& add) {
    typename Runtime::Capture capture;
    STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    const std::lock_guard<std::mutex> lock{recordings_mutex_};
    for (const auto& [graph, resources] : recordings_) {
      if (graph != capture.graph) continue;
      add(*resources);
      return {};
    }
    return error(
        Errc::attachments_not_kept,
        "the capture on stream %p was not begun by a recorder that shares this ReleaseQueue, so nothing "
        "could keep the attached objects alive for its replays",
        stream.address());
  }

  /// Holds the Owned that `take()` returns until the stream's work so far is done. After an error `take` has
  /// not been called.
  template <class Take>
  Status release_after(StreamRef<Runtime> stream, const Take& take) {
    STREAMGUARD_TRY(stream.require_on(this->device(), "the release queue"));
    return on_device<Runtime>(stream.device, [&] {
      CaptureState state{};
      STREAMGUARD_TRY(Runtime::capture_state(stream.handle, state));
      if (state == CaptureState::active) {
        return keep_in_recording(stream, [&](Resources& resources) { resources.emplace_back(take()); });
      }
      if (state != CaptureState::none) return stream.refuse(state, "release an object behind");
      report<Runtime>(this->collect());
      typename Tracker<Runtime>::Completion completion;
      STREAMGUARD_TRY(this->prepare(completion, stream.handle));
      STREAMGUARD_TRY(this->try_mark(completion, stream.handle));
      Owned payload = take();
      this->retire(completion, payload);
      return Status{};
    });
  }

 private:
  const Process process_ = Process::of_runtime();
  std::mutex recordings_mutex_;
  std::vector<std::pair<NativeGraph, Resources*>> recordings_;
};

template <class Runtime>
using SharedQueue = std::shared_ptr<QueueState<Runtime>>;

}  // namespace detail

/// Keeps objects alive until queued work is done with them. Later calls free what is finished, on the calling
/// thread, with the device selected and in relaxed capture mode.
///
/// Copies share one queue, as do the recorders, graphs, caches, command buffers and providers made with it.
/// The last of them waits for what is left. An object in the queue must therefore not hold any of those.
/// All but `close` is thread-safe.
template <class Runtime>
class ReleaseQueue {
 public:
  /// Creates nothing in the runtime until the queue is first used.
  static Result<ReleaseQueue> create(DeviceId device) {
    STREAMGUARD_TRY(detail::require_device<Runtime>(device));
    return ReleaseQueue{{new detail::QueueState<Runtime>{device}, detail::DeleteUnlessForked{}}};
  }

  explicit operator bool() const noexcept { return state_ != nullptr; }
  [[nodiscard]] DeviceId device() const noexcept { return device_; }

  /// Takes a std::unique_ptr or std::shared_ptr, and drops it once the work now on `stream` is done. The
  /// stream may be destroyed first. In a recording that shares this queue, the graph keeps it instead; in
  /// any other capture the call is refused. After an error the caller still has the pointer.
  template <class Pointer>
  Status release_after(BorrowedStream<Runtime> stream, Pointer&& pointer) const {
    detail::require_resource<Pointer>();
    if (!state_) return detail::closed("ReleaseQueue");
    return state_->release_after(detail::ref(stream),
                                 [&] { return detail::own_resource(std::forward<Pointer>(pointer)); });
  }

  /// How many entries wait to be freed. Makes no runtime call.
  [[nodiscard]] std::size_t pending() const noexcept { return state_ ? state_->pending() : 0; }

  /// Frees what is finished, without waiting. Safe under capture.
  Status collect() const noexcept { return state_ ? state_->collect() : detail::closed("ReleaseQueue"); }

  /// Blocks until every entry is finished, and frees those that no other thread is freeing. Safe under
  /// capture.
  Status drain() const noexcept { return state_ ? state_->drain() : detail::closed("ReleaseQueue"); }

  /// Lets go of the queue, and waits if this was its last holder.
  Status close() noexcept {
    const auto state = std::move(state_);
    if (!state) return {};
    if (state->process().forked()) return detail::forked("ReleaseQueue");
    return state.use_count() == 1 ? state->drain() : Status{};
  }

 private:
  friend detail::Access;

  explicit ReleaseQueue(detail::SharedQueue<Runtime> state) noexcept
      : device_(state ? state->device() : DeviceId{-1}), state_(std::move(state)) {}

  DeviceId device_;
  detail::SharedQueue<Runtime> state_;
};

namespace detail {

/// The queue that a user passed to some `create`, or a new one.
template <class Runtime>
Result<SharedQueue<Runtime>> queue_for(DeviceId device, const std::optional<ReleaseQueue<Runtime>>& given) {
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

/// A closed queue if `state` is null.
template <class Runtime>
ReleaseQueue<Runtime> public_queue(SharedQueue<Runtime> state) noexcept {
  return Access::make<ReleaseQueue<Runtime>>(std::move(state));
}

}  // namespace detail

STREAMGUARD_END_NAMESPACE
