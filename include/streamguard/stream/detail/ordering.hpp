#pragma once

// Functions that make one stream wait for another when either stream may be capturing.

#include <optional>
#include <utility>

#include "streamguard/stream/detail/recording_finder.hpp"
#include "streamguard/stream/detail/unique_handle.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Brings `branch` into the capture of `from`. The event is new: before HIP 6.4.1 an event that is recorded
/// into a capture with no nodes yet keeps the dependencies of its previous capture.
template <class Runtime>
Status fork_capture(StreamRef<Runtime> branch, StreamRef<Runtime> from) noexcept {
  if (branch.null()) return {Errc::stream_capturing, "the null stream cannot wait for a capturing stream"};
  if (!Runtime::forks_leave_capture()) {
    return error(Errc::unsupported, "this runtime would leave stream %p in the capture for ever",
                 branch.address());
  }
  return on_device<Runtime>(from.device, [&] {
    EventHandle<Runtime> event;
    STREAMGUARD_TRY(event.create(Runtime::create_event));
    STREAMGUARD_TRY(Runtime::record_event(event.get(), from.handle));
    return branch.use([&] { return Runtime::wait_event(branch.handle, event.get()); });
  });
}

template <class Runtime>
Status join_capture(StreamRef<Runtime> waiter, StreamRef<Runtime> producer) noexcept {
  return on_device<Runtime>(producer.device, [&] {
    typename Runtime::CaptureInfo into;
    typename Runtime::CaptureInfo from;
    STREAMGUARD_TRY(Runtime::open_capture(waiter.handle, into));
    STREAMGUARD_TRY(Runtime::open_capture(producer.handle, from));
    if (!from.graph || into.graph != from.graph) {
      return error(Errc::stream_capturing, "streams %p and %p are not in the same capture", waiter.address(),
                   producer.address());
    }
    return waiter.handle == producer.handle ? Status{}
                                            : Runtime::join_in_capture(waiter.handle, producer.handle);
  });
}

/// Tells a recording of the library about a fork, or a wait between devices. Where a capture does not span
/// devices, a replay would run another device's work on the capture's device, so the recording's end decides
/// whether to accept the wait. Any other capture has no such check at its end, so a fork to another device is
/// refused there.
template <class Runtime>
Status note_wait(StreamRef<Runtime> waiter, StreamRef<Runtime> producer, bool forks) noexcept {
  const bool crosses = !Runtime::captures_span_devices && waiter.device != producer.device;
  if (!crosses && !forks) return {};
  typename Runtime::CaptureInfo capture;
  STREAMGUARD_TRY(producer.use([&] { return Runtime::open_capture(producer.handle, capture); }));
  if (const auto recording = RecordingFinder<Runtime>{}.find(capture.graph)) {
    recording->has_outside_parts = true;
    return without_throwing([&] {
      if (crosses) recording->note_crossing(producer.device, capture);
      return Status{};
    });
  }
  if (!crosses || !forks) return {};
  return error(Errc::not_replayable,
               "stream %p of device %d cannot join a capture on device %d: a replay would run its work there",
               waiter.address(), waiter.device.value(), producer.device.value());
}

/// The action that is refused when a capturing stream would wait for work outside its capture. A replay could
/// not repeat such a wait, and on CUDA the attempt invalidates the capture.
constexpr const char* wait_for_outside_work = "wait for work outside the capture on";

inline Status capture_ended(const void* stream) noexcept {
  return error(Errc::invalid_state, "the capture on stream %p has ended; record again", stream);
}

/// Makes `waiter` follow all that `producer` has captured so far.
template <class Runtime>
Status wait_in_capture(StreamRef<Runtime> waiter, StreamRef<Runtime> producer) noexcept {
  CaptureState waiting{};
  CaptureState producing{};
  STREAMGUARD_TRY(waiter.capture_state(waiting));
  STREAMGUARD_TRY(producer.capture_state(producing));
  if (producing == CaptureState::none) {
    if (waiting != CaptureState::none) return waiter.refuse(waiting, wait_for_outside_work);
    return capture_ended(producer.address());
  }
  if (producing != CaptureState::active) return producer.refuse(producing, "wait for");
  STREAMGUARD_TRY(note_wait(waiter, producer, waiting == CaptureState::none));
  if (waiting == CaptureState::none) return fork_capture(waiter, producer);
  return waiting == CaptureState::active ? join_capture(waiter, producer)
                                         : waiter.refuse(waiting, "queue a wait on");
}

/// Adds a node, made by `add(node, place)`, to an open capture as the stream's next operation.
template <class Runtime, class Add>
Status append_to_capture(StreamRef<Runtime> stream, const Add& add) {
  typename Runtime::CaptureInfo capture;
  STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
  if (!capture.graph) return stream.refuse(CaptureState::invalidated, "add work to");
  typename Runtime::Node node = nullptr;
  STREAMGUARD_TRY(add(node, typename Runtime::Graphs::Place{capture.graph, capture.tips, capture.tip_count}));
  return Runtime::Graphs::continue_after(stream.handle, &node, 1);
}

/// Gives an id that tells the captures on one stream apart. The stream must be capturing.
template <class Runtime>
Status capture_id(StreamRef<Runtime> stream, unsigned long long& id) noexcept {
  typename Runtime::CaptureInfo capture;
  STREAMGUARD_TRY(stream.use([&] { return Runtime::open_capture(stream.handle, capture); }));
  id = capture.id;
  return {};
}

/// A point inside a capture. A wait for the point covers all that the point's stream has captured by then.
template <class Runtime>
class CaptureMark {
 public:
  /// Sets `mark` to the current point of a stream, which must be capturing. After an error `mark` is
  /// unchanged.
  static Status place(StreamRef<Runtime> stream, const RecordingFinder<Runtime>& finder,
                      std::optional<CaptureMark>& mark) noexcept {
    typename Runtime::CaptureInfo capture;
    STREAMGUARD_TRY(stream.use([&] { return Runtime::open_capture(stream.handle, capture); }));
    return without_throwing([&] {
      const auto recording = finder.find(capture.graph);
      mark = CaptureMark{stream, capture.id, recording ? recording->watch() : Liveness{}};
      return Status{};
    });
  }

  /// Fails if the recording has ended, and makes no runtime call. The check can detect only the end of a
  /// capture that the library records.
  Status require_open() const noexcept {
    return recording_.ended() ? capture_ended(stream_.address()) : Status{};
  }

  /// Forks `waiter` into the capture, or joins the marked stream to `waiter`. Call `require_open` first. A
  /// later capture on the same stream does not count as this capture. The waiter's device must be current.
  Status precede(StreamRef<Runtime> waiter) const noexcept {
    CaptureState state{};
    unsigned long long now = id_;
    STREAMGUARD_TRY(stream_.capture_state(state));
    if (state == CaptureState::active) STREAMGUARD_TRY(capture_id(stream_, now));
    return now == id_ ? wait_in_capture(waiter, stream_) : capture_ended(stream_.address());
  }

 private:
  CaptureMark(StreamRef<Runtime> stream, unsigned long long id, Liveness recording) noexcept
      : stream_(stream), id_(id), recording_(std::move(recording)) {}

  StreamRef<Runtime> stream_;
  unsigned long long id_;
  /// This flag is set if the library records the capture, whose streams may be destroyed when it ends.
  Liveness recording_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
