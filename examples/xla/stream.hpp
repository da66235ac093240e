// The stream, event and timer of an XLA backend, with XLA's names and no vendor call. See command_buffer.hpp.
// Include <streamguard/hip.hpp> or <streamguard/cuda.hpp> first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace xla_backend {

using streamguard::Result;
using streamguard::Status;

/// What XLA knows of a launch. The arguments come as addresses, without types or sizes.
struct Launch {
  const void* function = nullptr;
  streamguard::Dim3 threads;
  streamguard::Dim3 blocks;
  std::vector<const void*> argument_addresses;
  unsigned shared_bytes = 0;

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
    return Event{std::move(made)};
  }

  [[nodiscard]] State PollForStatus() const {
    const Result<bool> done = notification.query();
    if (!done.has_value()) return State::kError;
    return *done ? State::kComplete : State::kPending;
  }
  Status Synchronize() const { return notification.wait_on_host(); }

  streamguard::Notification<Runtime> notification;
};

/// It runs from its creation until it is read.
template <class Runtime>
struct EventBasedTimer {
  Result<typename streamguard::Timer<Runtime>::Duration> GetElapsedDuration() const {
    STREAMGUARD_TRY(timer.stop(stream));
    return timer.elapsed();
  }

  streamguard::Timer<Runtime> timer;
  streamguard::BorrowedStream<Runtime> stream;
};

template <class Runtime>
class Stream {
 public:
  static Result<Stream> Create(streamguard::DeviceId device) {
    STREAMGUARD_TRY_ASSIGN(auto owned, streamguard::OwnedStream<Runtime>::create(device));
    return Stream{std::move(owned)};
  }

  [[nodiscard]] streamguard::BorrowedStream<Runtime> borrow() const { return owned_; }

  Status LaunchKernel(const Launch& launch) { return launch.kernel<Runtime>().launch(owned_); }
  Status Memcpy(void* to, const void* from, std::size_t bytes) { return borrow().copy(to, from, bytes); }
  Status MemZero(void* to, std::size_t bytes) { return borrow().fill(to, std::uint8_t{0}, bytes); }
  Status Memset32(void* to, std::uint32_t pattern, std::size_t bytes) {
    if (bytes % 4 != 0) return {streamguard::Errc::invalid_argument, "Memset32 takes a multiple of 4 bytes"};
    return borrow().fill(to, pattern, bytes / 4);
  }
  Status DoHostCallback(std::function<void()> callback) { return owned_.add_callback(std::move(callback)); }
  Status RecordEvent(Event<Runtime>* event) { return event->notification.activate(owned_); }
  Status WaitFor(const Event<Runtime>* event) { return event->notification.wait_on(owned_); }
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
