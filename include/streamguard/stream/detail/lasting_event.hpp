#pragma once

#include <atomic>
#include <utility>

#include "streamguard/core/detail/kept_share.hpp"
#include "streamguard/stream/detail/closed_events.hpp"
#include "streamguard/stream/detail/unique_handle.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Owns an event that may be closed while another thread destroys the stream that it was recorded on. See
/// Note [Destroying an event]. Only `create`, `close` and moves need the object to themselves.
template <class Runtime>
class LastingEvent {
 public:
  using Event = typename Runtime::Event;

  LastingEvent() noexcept = default;
  LastingEvent(LastingEvent&& other) noexcept { swap(other); }
  LastingEvent& operator=(LastingEvent&& other) noexcept {
    LastingEvent{std::move(other)}.swap(*this);
    return *this;
  }
  ~LastingEvent() { report<Runtime>(close()); }

  /// Takes what `make(event)` creates. The object has no event yet.
  template <class Make>
  Status create(const Make& make) {
    if constexpr (!Runtime::events_outlive_streams) {
      closed_events_ = KeptShare<ClosedEvents<Runtime>>::get();
      if (!closed_events_) return no_host_memory();
    }
    return event_.create(make);
  }

  explicit operator bool() const noexcept { return static_cast<bool>(event_); }
  [[nodiscard]] Event get() const noexcept { return event_.get(); }

  /// Notes that a user has the handle. A capture may then hold the event, and only destroying the event on
  /// the capture's stream takes it out of that capture.
  void expose() noexcept { exposed_.store(true, std::memory_order_relaxed); }

  /// Does the part of `record` that only a first record needs, which may queue a packet.
  STREAMGUARD_INLINE Status prepare([[maybe_unused]] StreamRef<Runtime> stream) noexcept {
    if constexpr (!Runtime::events_outlive_streams) {
      if (STREAMGUARD_UNLIKELY(device_.load(std::memory_order_relaxed) < 0)) return prepare_first(stream);
    }
    return {};
  }

  /// The stream is not capturing, and is on the event's device. A special stream needs that device current.
  STREAMGUARD_INLINE Status record(StreamRef<Runtime> stream) noexcept {
    STREAMGUARD_TRY(prepare(stream));
    return Runtime::record_event(get(), stream.handle);
  }

  Status close() noexcept {
    if constexpr (!Runtime::events_outlive_streams) {
      const int device = device_.exchange(-1, std::memory_order_relaxed);
      const bool exposed = exposed_.exchange(false, std::memory_order_relaxed);
      if (device >= 0 && !exposed) return closed_events_->add(event_.release(), device);
    }
    return event_.close();
  }

 private:
  STREAMGUARD_COLD Status prepare_first(StreamRef<Runtime> stream) noexcept {
    device_.store(stream.device.value(), std::memory_order_relaxed);
    return closed_events_->destroy_one_on(stream);
  }

  void swap(LastingEvent& other) noexcept {
    std::swap(closed_events_, other.closed_events_);
    std::swap(event_, other.event_);
    device_ = other.device_.exchange(device_);
    exposed_ = other.exposed_.exchange(exposed_);
  }

  KeptShare<ClosedEvents<Runtime>> closed_events_;
  EventHandle<Runtime> event_;
  std::atomic<int> device_{-1};  ///< The device, once a stream has been named for a record.
  std::atomic<bool> exposed_{false};
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
