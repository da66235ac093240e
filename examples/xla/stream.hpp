// The stream, event and timer of an XLA backend, with XLA's names and no vendor call. See command_buffer.hpp.
// Include <streamguard/hip.hpp> or <streamguard/cuda.hpp> first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace xla_backend {

using streamguard::Dim3;
using streamguard::Result;
using streamguard::Status;

/// The library launches no clusters of blocks. A cluster of one block is an ordinary launch.
inline Status require_no_clusters(const std::optional<Dim3>& cluster) {
  if (!cluster || (cluster->x == 1 && cluster->y == 1 && cluster->z == 1)) return {};
  return {streamguard::Errc::unsupported, "a launch cannot have cluster dimensions other than 1, 1, 1"};
}

/// What XLA knows of a launch. The arguments come as addresses, without types or sizes.
struct Launch {
  const void* function = nullptr;
  Dim3 threads;
  Dim3 blocks;
  std::vector<const void*> argument_addresses;
  unsigned shared_bytes = 0;
  std::optional<Dim3> cluster = std::nullopt;

  template <class Runtime>
  [[nodiscard]] streamguard::Kernel<Runtime> kernel() const {
    return streamguard::Kernel<Runtime>::from_arguments(function, {blocks, threads, shared_bytes},
                                                        argument_addresses.data(), argument_addresses.size());
  }
};

/// XLA polls an event after its stream is gone, which a Notification allows.
template <class Runtime>
struct Event {
  enum class State { kError, kPending, kComplete };

  static Result<Event> Create(const streamguard::ReleaseQueue<Runtime>& queue) {
    STREAMGUARD_TRY_ASSIGN(auto made, streamguard::Notification<Runtime>::create(queue));
    return Event{std::move(made), queue.device()};
  }

  [[nodiscard]] State PollForStatus() const {
    const Result<bool> done = notification.query();
    if (!done.has_value()) return State::kError;
    return *done ? State::kComplete : State::kPending;
  }
  Status Synchronize() const { return notification.wait_on_host(); }

  /// The stream is another framework's, and must be on the event's device.
  Status WaitForEventOnExternalStream(std::intptr_t stream) const {
    const streamguard::StreamValidator<Runtime> validator{device};
    STREAMGUARD_TRY_ASSIGN(const auto view,
                           validator.validate(reinterpret_cast<typename Runtime::Stream>(stream)));
    return notification.wait_on(view);
  }

  streamguard::Notification<Runtime> notification;
  streamguard::DeviceId device;
};

/// It runs from its creation until it is read, and can be read once.
template <class Runtime>
struct EventBasedTimer {
  Result<typename streamguard::Timer<Runtime>::Duration> GetElapsedDuration() {
    if (stopped) return Status{streamguard::Errc::invalid_state, "the timer has already been read"};
    STREAMGUARD_TRY(timer.stop(stream));
    stopped = true;
    return timer.elapsed();
  }

  streamguard::Timer<Runtime> timer;
  streamguard::BorrowedStream<Runtime> stream;
  bool stopped = false;
};

template <class Runtime>
class Stream {
 public:
  static Result<Stream> Create(streamguard::DeviceId device, streamguard::StreamOptions options = {}) {
    STREAMGUARD_TRY_ASSIGN(auto owned, streamguard::OwnedStream<Runtime>::create(device, options));
    return Stream{std::move(owned)};
  }

  [[nodiscard]] streamguard::BorrowedStream<Runtime> borrow() const { return owned_; }
  [[nodiscard]] void* platform_specific_handle() const { return owned_.get(); }
  Result<streamguard::Priority> priority() const { return owned_.priority(); }

  Status LaunchKernel(const Launch& launch) {
    STREAMGUARD_TRY(require_no_clusters(launch.cluster));
    return launch.kernel<Runtime>().launch(owned_);
  }
  Status Memcpy(void* to, const void* from, std::size_t bytes) { return borrow().copy(to, from, bytes); }
  Status MemZero(void* to, std::size_t bytes) { return borrow().fill(to, std::uint8_t{0}, bytes); }
  Status Memset32(void* to, std::uint32_t pattern, std::size_t bytes) {
    if (bytes % 4 != 0) return {streamguard::Errc::invalid_argument, "Memset32 takes a multiple of 4 bytes"};
    return borrow().fill(to, pattern, bytes / 4);
  }
  Status DoHostCallback(std::function<void()> callback) { return owned_.add_callback(std::move(callback)); }
  /// Nobody waits for the callback's result, so an error goes to `Runtime::report`.
  Status DoHostCallbackWithStatus(std::function<Status()> callback) {
    return owned_.add_callback([callback = std::move(callback)] {
      if (const Status status = callback(); !status.ok()) Runtime::report(status);
    });
  }
  Status RecordEvent(Event<Runtime>* event) { return event->notification.activate(owned_); }
  Status WaitFor(const Event<Runtime>* event) { return event->notification.wait_on(owned_); }
  /// Later work follows what is on `other` now. Each call has its own event, so threads need no lock.
  Status WaitFor(const Stream* other) {
    STREAMGUARD_TRY_ASSIGN(auto reached, streamguard::Event<Runtime>::create(other->owned_.device()));
    STREAMGUARD_TRY(reached.record(other->owned_));
    return borrow().wait(reached);
  }
  Status BlockHostUntilDone() { return owned_.sync(); }

  Result<EventBasedTimer<Runtime>> CreateEventBasedTimer() {
    STREAMGUARD_TRY_ASSIGN(auto timer, streamguard::Timer<Runtime>::create(owned_.device()));
    STREAMGUARD_TRY(timer.start(owned_));
    return EventBasedTimer<Runtime>{std::move(timer), owned_};
  }

 private:
  explicit Stream(streamguard::OwnedStream<Runtime> owned) : owned_(std::move(owned)) {}

  streamguard::OwnedStream<Runtime> owned_;
};

}  // namespace xla_backend
