#pragma once

#include <chrono>
#include <future>

#include "support/buffer.hpp"
#include "support/check.hpp"

namespace test::libraries {

/// Holds a stream until it is opened. A host that waits for the stream gets it back after a deadline.
/// test::Gate would not do, since it is a kernel, and kernels only enter the list of launches here.
class Hold {
 public:
  Hold(hipStream_t stream, int device) : word_{device} {
    detail::check(hipStreamWaitValue32(stream, word_.data(), 1, hipStreamWaitValueEq, ~0U),
                  "holding a stream");
    opener_ = std::async(std::launch::async, [this, asked = ask_.get_future()] {
      const bool in_time = asked.wait_for(std::chrono::seconds{20}) == std::future_status::ready;
      __atomic_store_n(word_.data(), 1U, __ATOMIC_RELEASE);
      return in_time;
    });
  }

  /// Whether the stream was still held.
  bool open() {
    ask_.set_value();
    return opener_.get();
  }

 private:
  Buffer<unsigned> word_;
  std::promise<void> ask_;
  std::future<bool> opener_;
};

inline int current_device() {
  int device = -1;
  detail::check(hipGetDevice(&device), "reading the device");
  return device;
}

}  // namespace test::libraries
