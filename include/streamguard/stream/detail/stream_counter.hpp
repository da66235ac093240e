#pragma once

#include <cstdint>
#include <utility>

#include "streamguard/stream/detail/lasting_event.hpp"
#include "streamguard/stream/detail/pinned_word.hpp"
#include "streamguard/stream/detail/stream_ref.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A count in pinned memory that a stream raises behind its work, with the waits that need more than the
/// count. See Note [Knowing when work is done]. A counter allows one user at a time.
template <class Runtime, bool Needed = !Runtime::events_outlive_streams>
class StreamCounter {
 public:
  explicit StreamCounter(DeviceId device) noexcept : device_(device) {}
  StreamCounter(const StreamCounter&) = delete;
  StreamCounter& operator=(const StreamCounter&) = delete;
  ~StreamCounter() {
    if (waiter_.holds_objects())
      report<Runtime>(clean_up_on<Runtime>(device_, [&] { return waiter_.close(); }));
  }

  /// Returns whether the stream has written the count. Returns true also if the count was never raised.
  [[nodiscard]] bool is_reached() const noexcept { return !word_ || word_.is_reached(); }

  /// Takes what `raise` needs. Two streams that raised one count could pass each other, so another stream
  /// gets another word.
  Status prepare(std::uint64_t identity) noexcept {
    return word_ && (identity == identity_ || !word_.is_pending()) ? Status{} : next_.take(device_);
  }

  /// Queues a write of the next count on the stream. After an error nothing has changed.
  STREAMGUARD_INLINE Status raise(typename Runtime::Stream stream, std::uint64_t identity) noexcept {
    return word_ && identity == identity_ && !next_ ? word_.raise(stream) : raise_on_other(stream, identity);
  }

  /// Makes later work on `waiter` follow the latest `raise`.
  Status precede(StreamRef<Runtime> waiter) noexcept {
    if (is_reached()) return {};
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(waiter.identify(identity));
    if (waiter.device == device_ && identity == identity_) return {};
    STREAMGUARD_TRY(word_.precede(waiter));
    return waiter.device == device_ ? Status{} : acquire_from_peers(waiter);
  }

  /// Makes later work on `waiter` follow an event that the count may not stand for. The thread must be in
  /// relaxed mode.
  Status precede_by_event(StreamRef<Runtime> waiter, typename Runtime::Event event) noexcept {
    if (Runtime::streams_can_count()) STREAMGUARD_TRY(word_.take(device_));
    return waiter_.wait_for_event(waiter.handle, waiter.device, event,
                                  word_ ? word_.count_for(waiter.device) : nullptr);
  }

 private:
  STREAMGUARD_NOINLINE Status raise_on_other(typename Runtime::Stream stream,
                                             std::uint64_t identity) noexcept {
    STREAMGUARD_TRY(prepare(identity));
    STREAMGUARD_TRY((next_ ? next_ : word_).raise(stream));
    if (next_) word_ = std::move(next_);
    identity_ = identity;
    return {};
  }

  /// A wait for a count is a kernel, which does not drop what its GPU has cached of another GPU's memory.
  /// Recording an event does drop that data.
  Status acquire_from_peers(StreamRef<Runtime> waiter) noexcept {
    if (std::exchange(fence_device_, waiter.device) != waiter.device) STREAMGUARD_TRY(fence_.close());
    if (!fence_) STREAMGUARD_TRY(fence_.create(Runtime::create_event));
    return fence_.record(waiter);
  }

  const DeviceId device_;
  PinnedWord<Runtime> word_;
  PinnedWord<Runtime> next_;
  std::uint64_t identity_ = 0;  ///< The identity of the stream that raised the count last.
  typename Runtime::Waiter waiter_;
  LastingEvent<Runtime> fence_;
  DeviceId fence_device_{-1};
};

template <class Runtime>
class StreamCounter<Runtime, false> {
 public:
  explicit StreamCounter(DeviceId /*device*/) noexcept {}
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
