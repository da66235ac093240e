// What the robustness tests share. Nothing here uses Catch2's macros, so any thread may call it.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "support/api.hpp"
#include "support/buffer.hpp"
#include "support/gate.hpp"
#include "support/kernels.hpp"
#include "support/must.hpp"

namespace robustness {

using test::give_up;
using test::must;
using test::Where;

using Status = sg::Status;
using Errc = sg::Errc;
using View = sg::BorrowedStream;
using Body = std::function<Status(sg::Recording&)>;

inline void expect(bool holds, const char* claim, Where where = Where{}) {
  if (!holds) give_up(std::string{"expected that "} + claim, where);
}

/// Keeps the first error. Both arguments have run.
inline void keep(Status& first, const Status& next) {
  if (first.ok()) first = next;
}

inline sg::Kernel adding(int* counter, int by) { return {test::add, {}, counter, by}; }

/// A gate's launch needs the stream's device to be current.
inline void hold(const test::Gate& gate, View stream) {
  const sg::ScopedDevice guard{stream.device()};
  gate.hold(stream.get());
}

inline sg::DeviceId last_device() { return sg::DeviceId{std::min(test::device_count(), 4) - 1}; }

/// Gives the calling thread a device and a capture mode, and tells whether it still has them.
class ThreadSetting {
 public:
  ThreadSetting(int device, GPU(StreamCaptureMode) mode) : device_{device}, mode_{mode}, outer_mode_{mode} {
    must(GPU(GetDevice)(&outer_device_));
    must(GPU(SetDevice)(device));
    must(GPU(ThreadExchangeStreamCaptureMode)(&outer_mode_));
  }
  ThreadSetting(const ThreadSetting&) = delete;
  ThreadSetting& operator=(const ThreadSetting&) = delete;
  ~ThreadSetting() {
    static_cast<void>(GPU(ThreadExchangeStreamCaptureMode)(&outer_mode_));
    static_cast<void>(GPU(SetDevice)(outer_device_));
  }

  void expect_intact(Where where = Where{}) const {
    // First, because before HIP 7 any other call erases it.
    expect(GPU(GetLastError)() == GPU(Success), "no error is left pending", where);
    int device = -1;
    must(GPU(GetDevice)(&device));
    expect(device == device_, "the device is restored", where);
    auto mode = mode_;
    must(GPU(ThreadExchangeStreamCaptureMode)(&mode));
    expect(mode == mode_, "the capture mode is restored", where);
  }

 private:
  int device_;
  GPU(StreamCaptureMode) mode_;
  int outer_device_ = 0;
  GPU(StreamCaptureMode) outer_mode_;
};

}  // namespace robustness
