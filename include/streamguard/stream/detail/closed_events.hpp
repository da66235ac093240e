#pragma once

#include <algorithm>
#include <cstddef>
#include <mutex>

#include "streamguard/stream/detail/stream_ref.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Destroying an event]
// To destroy an event, HIP looks up the stream that the event was last recorded on, and then uses that
// stream. Another thread can destroy the stream in between. Recording the event elsewhere does not touch the
// old stream. So an event that is closed waits on a list, and the first record of a later event moves it to a
// stream that the caller has just named, and destroys it there. An event is destroyed where it is only if it
// is the oldest of a full list, or if its plugin is unloaded. See Note [Kept until unloading].

/// The closed events of one shared object. Thread-safe.
template <class Runtime>
class ClosedEvents {
 public:
  using Event = typename Runtime::Event;

  ClosedEvents() = default;
  ClosedEvents(const ClosedEvents&) = delete;
  ClosedEvents& operator=(const ClosedEvents&) = delete;
  ~ClosedEvents() { destroy_all(); }

  Status add(Event event, int device) noexcept {
    std::unique_lock<std::mutex> lock{mutex_};
    Event oldest = size_ == capacity ? remove(0) : nullptr;
    entries_[size_++] = {event, device};
    lock.unlock();
    return oldest ? Runtime::destroy_event(oldest) : Status{};
  }

  /// Destroys the latest event of the stream's device, if there is one. The stream is not capturing.
  Status destroy_one_on(StreamRef<Runtime> stream) noexcept {
    Event event = take(stream.device.value());
    if (!event) return {};
    Status status = Runtime::record_event(event, stream.handle);
    keep_first(status, Runtime::destroy_event(event));
    return status;
  }

  /// No other thread may be using this object.
  void destroy_all() noexcept {
    while (size_ > 0) report<Runtime>(Runtime::destroy_event(remove(size_ - 1)));
  }

  /// Takes over the events of an object that has no user.
  void adopt(ClosedEvents& other) noexcept {
    for (std::size_t i = 0; i < other.size_; ++i)
      report<Runtime>(add(other.entries_[i].event, other.entries_[i].device));
    other.size_ = 0;
  }

 private:
  static constexpr std::size_t capacity = 256;

  struct Entry {
    Event event;
    int device;
  };

  Event take(int device) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    for (std::size_t i = size_; i-- > 0;) {
      if (entries_[i].device == device) return remove(i);
    }
    return nullptr;
  }

  Event remove(std::size_t index) noexcept {
    Event event = entries_[index].event;
    std::copy(entries_ + index + 1, entries_ + size_, entries_ + index);
    --size_;
    return event;
  }

  std::mutex mutex_;
  Entry entries_[capacity]{};  ///< The oldest comes first.
  std::size_t size_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
