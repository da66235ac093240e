// Signals: the counters through which queues, copies and the host wait for each other.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "common.hpp"
#include "sanitizers.hpp"
#include "wakeup.hpp"
#include "worker.hpp"

namespace vgpu {

struct Condition {
  hsa_signal_condition_t comparison;
  std::int64_t operand;

  [[nodiscard]] bool holds(std::int64_t value) const;
};

/// What a dependency has to reach.
inline constexpr Condition finished{HSA_SIGNAL_CONDITION_EQ, 0};

/// Receives the stores to a queue's doorbell signal.
class Doorbell {
 public:
  virtual void ring(std::uint64_t packet_index) = 0;

 protected:
  ~Doorbell() = default;
};

/// The runtime holds one reference, and each queued packet, copy or handler that names the signal another,
/// so it is not reused under them. Its memory is recycled but never freed: a thread that has just changed
/// the value may still be looking for waiters when one of them destroys the signal.
class alignas(64) Signal {
 public:
  static Signal& create(std::int64_t value, Doorbell* doorbell = nullptr);
  static Signal& of(hsa_signal_t handle) { return *from_handle<Signal>(handle.handle); }
  [[nodiscard]] hsa_signal_t handle() const { return {to_handle(this)}; }

  void retain() {
    sanitizers::acquire(&references_);  // HIP passes a new signal to other threads where TSan cannot see it.
    references_.fetch_add(1, std::memory_order_relaxed);
  }
  void release();

  [[nodiscard]] std::int64_t load() const { return value_.load(); }
  /// HIP hands this out as memory for streams to write to and wait on.
  std::int64_t* value_address() { return reinterpret_cast<std::int64_t*>(&value_); }
  void store(std::int64_t value);
  void add(std::int64_t amount);

  /// Returns the last value seen, which meets the condition unless the deadline passed.
  std::int64_t wait(Condition condition, std::uint64_t deadline = never);

  /// Posts `job` to `worker` once, as soon as the condition holds.
  void when(Condition condition, Worker& worker, Worker::Job job);

  /// Posts every signal's jobs that are due, ahead of the threads that made them so.
  static void post_all_due_watches();

  /// Marks the end of work that began at `start`.
  void complete(std::uint64_t start);
  [[nodiscard]] std::uint64_t start_time() const { return start_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t end_time() const { return end_.load(std::memory_order_relaxed); }

 private:
  struct Watch {
    Condition condition;
    Worker* worker;
    Worker::Job job;
  };

  void changed();
  void post_due_watches();

  // The first 48 bytes are laid out as in amd_signal_t, since ROCm 10's HIP uses them without a call.
  [[maybe_unused]] std::int64_t kind_ = 1;  // This means that it is no hardware doorbell.
  std::atomic<std::int64_t> value_{0};
  [[maybe_unused]] std::array<std::uint64_t, 2> interrupt_{};
  std::atomic<std::uint64_t> start_{0};
  std::atomic<std::uint64_t> end_{0};
  std::atomic<int> references_{0};
  std::atomic<bool> watched_{false};
  Wakeup wakeup_;
  Doorbell* doorbell_ = nullptr;
  std::mutex watches_mutex_;
  std::vector<Watch> watches_;
};

/// Returns once the handlers that are due have run.
void settle_handlers();

/// Tells TSan that this thread follows the work whose handlers have begun. A free in HIP waits for every
/// stream. It reads no signal of work that a handler has marked as done, but a status that TSan cannot see.
void follow_handled_work();

long count_signals();

}  // namespace vgpu
