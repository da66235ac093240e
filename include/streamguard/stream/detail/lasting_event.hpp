#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <mutex>
#include <utility>

#include "streamguard/core/detail/unloading.hpp"
#include "streamguard/stream/detail/stream_ref.hpp"
#include "streamguard/stream/detail/unique_handle.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Destroying an event]
// To destroy an event, HIP looks up the stream that the event was last recorded on, and then uses that
// stream. Another thread can destroy the stream in between. Recording the event elsewhere does not touch the
// old stream. So an event that is closed waits on a list, and the first record of a later event moves it to a
// stream that the caller has just named, and destroys it there. The events that are left go when the plugin
// is unloaded.

/// The closed events of one shared object, the oldest first. Thread-safe.
template <class Event>
struct ClosedEventList {
  struct Entry {
    Event event = nullptr;
    int device = 0;
  };

  STREAMGUARD_LOCAL static ClosedEventList& own() noexcept {
    static ClosedEventList list;
    return list;
  }

  /// Adds an entry. Returns the oldest event if that has to make room, and otherwise null.
  Event add(Entry entry) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    Event oldest = size_ == capacity ? remove(entries_) : nullptr;
    entries_[size_++] = entry;
    return oldest;
  }

  /// Removes and returns the latest event of the device, or null. A negative number stands for any device.
  Event take(int device) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    for (std::size_t i = size_; i-- > 0;) {
      if (device < 0 || entries_[i].device == device) return remove(entries_ + i);
    }
    return nullptr;
  }

 private:
  static constexpr std::size_t capacity = 256;

  Event remove(Entry* entry) noexcept {
    Event event = entry->event;
    std::copy(entry + 1, entries_ + size_--, entry);
    return event;
  }

  std::mutex mutex_;
  Entry entries_[capacity]{};
  std::size_t size_ = 0;
};

/// Owns an event that may be closed while another thread destroys the stream that it was recorded on. See
/// Note [Destroying an event]. Only `expose` and `get` may be called at the same time as another member.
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
      if (STREAMGUARD_UNLIKELY(device_ < 0)) return destroy_one_on(stream);
    }
    return {};
  }

  /// The stream is not capturing, and is on the event's device. A special stream needs that device current.
  STREAMGUARD_INLINE Status record(StreamRef<Runtime> stream) noexcept {
    STREAMGUARD_TRY(prepare(stream));
    return Runtime::record_event(get(), stream.handle);
  }

  Status close() noexcept {
    const int device = std::exchange(device_, -1);
    const bool exposed = exposed_.exchange(false, std::memory_order_relaxed);
    if constexpr (!Runtime::events_outlive_streams) {
      if (device >= 0 && !exposed && AtUnload<LastingEvent>::arrange()) return keep(event_.release(), device);
    }
    return event_.close();
  }

  /// Destroys this shared object's closed events now, so no thread may be destroying their streams.
  STREAMGUARD_LOCAL static void release_own() noexcept {
    while (Event event = List::own().take(-1)) report<Runtime>(Runtime::destroy_event(event));
  }

 private:
  using List = ClosedEventList<Event>;

  static Status keep(Event event, int device) noexcept {
    Event oldest = List::own().add({event, device});
    return oldest ? Runtime::destroy_event(oldest) : Status{};
  }

  STREAMGUARD_COLD Status destroy_one_on(StreamRef<Runtime> stream) noexcept {
    const int device = stream.device.value();
    if (Event closed = List::own().take(device)) {
      Status status = Runtime::record_event(closed, stream.handle);
      keep_first(status, status.ok() ? Runtime::destroy_event(closed) : keep(closed, device));
      STREAMGUARD_TRY(std::move(status));
    }
    device_ = device;
    return {};
  }

  void swap(LastingEvent& other) noexcept {
    std::swap(event_, other.event_);
    std::swap(device_, other.device_);
    exposed_ = other.exposed_.exchange(exposed_);
  }

  EventHandle<Runtime> event_;
  int device_ = -1;  ///< The device, once a stream has been named for a record.
  std::atomic<bool> exposed_{false};
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
