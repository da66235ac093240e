// What the tests of the stream layer share. Whatever sets a scene uses raw calls.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "support/allocations.hpp"
#include "support/api.hpp"
#include "support/buffer.hpp"
#include "support/devices.hpp"
#include "support/gate.hpp"
#include "support/kernels.hpp"
#include "support/messages.hpp"
#include "support/must.hpp"
#include "support/raw_capture.hpp"
#include "support/threads.hpp"

namespace test {

using Native = GPU(Stream_t);

inline sg::DeviceId missing_gpu() {
  const tap::Pause pause;
  return sg::DeviceId{device_count()};
}

/// Not the current device, wherever there is a choice.
inline sg::DeviceId last_gpu() { return sg::DeviceId{missing_gpu().value() - 1}; }

/// Makes raw calls on a device, unseen by the tap's log.
inline void on(sg::DeviceId device, const std::function<void()>& calls) {
  const tap::Pause pause;
  const int previous = current_device();
  must(GPU(SetDevice)(device.value()));
  calls();
  must(GPU(SetDevice)(previous));
}

inline sg::OwnedStream make_stream(sg::DeviceId device = gpu0, sg::StreamOptions options = {}) {
  if (is_cuda) on(device, preload_kernels);
  return must(sg::OwnedStream::create(device, options));
}

/// A stream that the library did not create.
class ForeignStream {
 public:
  explicit ForeignStream(sg::DeviceId device = gpu0) : device_{device} {
    on(device, [&] { must(GPU(StreamCreateWithFlags)(&native_, GPU(StreamNonBlocking))); });
  }
  ForeignStream(const ForeignStream&) = delete;
  ForeignStream& operator=(const ForeignStream&) = delete;
  ~ForeignStream() { static_cast<void>(GPU(StreamDestroy)(native_)); }

  [[nodiscard]] Native get() const { return native_; }
  [[nodiscard]] sg::BorrowedStream view() const {
    return must(sg::StreamValidator{device_}.validate(native_));
  }

 private:
  sg::DeviceId device_;
  Native native_ = nullptr;
};

inline void hold(const Gate& gate, sg::BorrowedStream stream) {
  on(stream.device(), [&] { gate.hold(stream.get()); });
}

/// Queues `set`, `add` or `mul`.
inline void queue(sg::BorrowedStream stream, void (*kernel)(int*, int), int* target, int operand) {
  on(stream.device(), [&] { must(launch(stream.get(), kernel, target, operand)); });
}

/// Runs `during` in the middle of a raw capture on `stream`. True if the graph then does all that it
/// captured.
inline bool capture_survives(sg::BorrowedStream stream, const std::function<void()>& during) {
  const Buffer<int> value{0};
  RawCapture capture{stream.get()};
  queue(stream, add, value.data(), 2);
  during();
  queue(stream, mul, value.data(), 3);
  const int early = value[0];
  capture.replay();
  return early == 0 && value[0] == 6;
}

/// Runs `call`, and opens the gate once the runtime call `wait` has been entered. True if `call` returned
/// only after that.
inline bool blocks_until_open(const Gate& gate, const char* wait, const std::function<void()>& call) {
  const tap::Log log;
  std::atomic<bool> returned{false};
  std::thread opener{[&] {
    while (!returned && !log.wait_for(wait, std::chrono::milliseconds{10})) continue;
    gate.open();
  }};
  call();
  const bool was_open = gate.is_open();
  returned = true;
  opener.join();
  return was_open && log.count(wait) > 0 && !gate.expired();
}

/// The categories reported since the last call, as in "no_such_device runtime_error".
inline std::string reported() {
  std::string names;
  for (const sg::Status& status : take_reports()) {
    names.append(names.empty() ? "" : " ").append(to_string(status.code()));
  }
  return names;
}

}  // namespace test
