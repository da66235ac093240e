// Holds a stream until the host lets it go.
#pragma once

#include <chrono>

#include "kernels.hpp"
#include "pinned.hpp"

namespace capabilities {

/// Only one gate may be closed at a time.
class Gate {
 public:
  /// `deadline` counts from when a stream reaches the gate, which then lets it go.
  explicit Gate(std::chrono::nanoseconds deadline = std::chrono::seconds{20})
      : deadline_{static_cast<kernel::Nanoseconds>(deadline.count())} {}
  ~Gate() { open(); }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;

  void hold(hipStream_t stream) const { launch(stream, kernel::wait_at_gate, words_, number_, deadline_); }
  void open() const { __atomic_store_n(&words_->opened, number_, __ATOMIC_RELEASE); }
  [[nodiscard]] bool expired() const {
    return __atomic_load_n(&words_->expired, __ATOMIC_ACQUIRE) == number_;
  }

 private:
  static kernel::GateWords* shared_words() {
    static auto* const words = new_pinned<kernel::GateWords>();
    return words;
  }

  static inline unsigned gates_made = 0;

  kernel::GateWords* words_ = shared_words();
  unsigned number_ = ++gates_made;
  kernel::Nanoseconds deadline_;
};

}  // namespace capabilities
