#pragma once

// Making one stream wait for another when either may be capturing.

#include "streamguard/stream/stream_ref.hpp"
#include "streamguard/stream/unique_handle.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Brings `branch` into the capture of `from`. The event is new: before HIP 6.4.1 one that is recorded into a
/// capture with no nodes yet keeps the dependencies of its previous capture.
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
    typename Runtime::Capture into;
    typename Runtime::Capture from;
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

/// A replay could not repeat such a wait, and on CUDA the attempt invalidates the capture.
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
  if (waiting == CaptureState::none) return fork_capture(waiter, producer);
  return waiting == CaptureState::active ? join_capture(waiter, producer)
                                         : waiter.refuse(waiting, "queue a wait on");
}

/// Tells the captures on one stream apart. The stream must be capturing.
template <class Runtime>
Status capture_id(StreamRef<Runtime> stream, unsigned long long& id) noexcept {
  typename Runtime::Capture capture;
  STREAMGUARD_TRY(stream.use([&] { return Runtime::open_capture(stream.handle, capture); }));
  id = capture.id;
  return {};
}

/// The same wait for a mark made in capture `id`. A later capture on that stream is somebody else's.
template <class Runtime>
Status wait_for_mark(StreamRef<Runtime> waiter, StreamRef<Runtime> producer, unsigned long long id) noexcept {
  CaptureState state{};
  unsigned long long now = id;
  STREAMGUARD_TRY(producer.capture_state(state));
  if (state == CaptureState::active) STREAMGUARD_TRY(capture_id(producer, now));
  if (now == id) return wait_in_capture(waiter, producer);
  return capture_ended(producer.address());
}

/// Makes `waiter` follow an event that was recorded outside any capture.
template <class Runtime>
Status wait_outside_capture(StreamRef<Runtime> waiter, typename Runtime::Event event) noexcept {
  STREAMGUARD_TRY(waiter.require_not_capturing(wait_for_outside_work));
  return waiter.use([&] { return Runtime::wait_event(waiter.handle, event); });
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
