#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "streamguard/stream/detail/mark.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Locks the mutex, which another thread's launch may hold while it waits in a step on the host.
template <class Mutex>
STREAMGUARD_INLINE Status lock_until(Mutex& mutex, Deadline deadline) {
  if (deadline.endless()) {
    mutex.lock();
    return {};
  }
  return deadline.poll("another thread's launch", [&](bool& done) {
    done = mutex.try_lock();
    return Status{};
  });
}

/// Work that runs in the order in which it was queued, from whatever streams and threads, because it uses the
/// same memory. The class is thread-safe. The streams are not capturing, and the device must be current.
template <class Runtime>
class Sequence {
 public:
  using Ref = StreamRef<Runtime>;

  /// A sequence that is not `awake` orders nothing, and makes no runtime call.
  explicit Sequence(DeviceId device, bool awake = true) noexcept : mark_(device), awake_(awake) {}

  /// Returns whether this thread is between `enter` and `leave`.
  [[nodiscard]] bool is_entered() const noexcept { return holder_.load() == this_thread(); }

  /// Returns whether the sequence was asleep.
  bool wake() noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    return !std::exchange(awake_, true);
  }

  /// Makes the stream follow the sequence, and keeps other threads out until `leave`.
  Status enter(Ref stream, Deadline deadline) {
    STREAMGUARD_TRY(lock_until(mutex_, deadline));
    std::unique_lock<std::mutex> lock{mutex_, std::adopt_lock};
    if (awake_) {
      STREAMGUARD_TRY(stream.identify(identity_));
      if (!created_) STREAMGUARD_TRY(mark_.create());
      created_ = true;
      STREAMGUARD_TRY(mark_.prepare(identity_));
      if (pending_ && mark_.identity() != identity_) STREAMGUARD_TRY(mark_.precede(stream));
    }
    holder_.store(this_thread(), std::memory_order_relaxed);
    lock.release();
    return {};
  }

  /// Makes the stream's work so far the end of the sequence.
  Status leave(Ref stream) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_, std::adopt_lock};
    holder_.store({}, std::memory_order_relaxed);
    if (!awake_) return {};
    Status status = mark_.place(stream, identity_);
    if (!status.ok())
      place_again_or_wait<Runtime>(stream.handle, [&] { return mark_.place(stream, identity_); });
    pending_.store(true, std::memory_order_relaxed);
    return status;
  }

  /// Returns whether all the work is known to be done.
  [[nodiscard]] bool is_settled() const noexcept { return !pending_.load(std::memory_order_relaxed); }

  /// Makes the stream with this identity follow the sequence, without joining it.
  Status precede(Ref stream, std::uint64_t identity) noexcept {
    if (is_settled()) return {};
    const std::lock_guard<std::mutex> lock{mutex_};
    if (mark_.identity() == identity) return {};
    STREAMGUARD_TRY(settle_locked());
    return pending_ ? mark_.precede(stream) : Status{};
  }

  /// Finds out whether all the work is done.
  Status settle() noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    return settle_locked();
  }

 private:
  Status settle_locked() noexcept {
    bool done = true;
    if (pending_) STREAMGUARD_TRY(relaxed<Runtime>([&] { return mark_.poll(done); }));
    pending_ = !done;
    return {};
  }

  std::mutex mutex_;
  std::atomic<ThreadId> holder_{};
  std::atomic<bool> pending_{false};
  Mark<Runtime> mark_;
  std::uint64_t identity_ = 0;  ///< The identity of the holder's stream.
  bool created_ = false;
  bool awake_;
};

/// Sequences, in the order in which a thread may enter them.
template <class Runtime>
using Sequences = std::vector<Counted<Sequence<Runtime>>>;

/// Puts the sequences in that order, and returns whether one of them was listed twice.
template <class Runtime>
bool sort_sequences(Sequences<Runtime>& sequences) noexcept {
  std::sort(sequences.begin(), sequences.end(),
            [](const auto& a, const auto& b) { return std::less<>{}(a.get(), b.get()); });
  const std::size_t listed = sequences.size();
  sequences.erase(std::unique(sequences.begin(), sequences.end()), sequences.end());
  return sequences.size() < listed;
}

template <class Runtime>
bool is_any_entered(const Sequences<Runtime>& sequences) noexcept {
  return std::any_of(sequences.begin(), sequences.end(), [](const auto& each) { return each->is_entered(); });
}

/// A stream's place in several sequences, from `enter` until `leave` or the end of the scope.
template <class Runtime>
class InSequences {
 public:
  InSequences(const Counted<Sequence<Runtime>>* first, std::size_t count, StreamRef<Runtime> stream) noexcept
      : first_(first), count_(count), stream_(stream) {}
  InSequences(const Sequences<Runtime>& sequences, StreamRef<Runtime> stream) noexcept
      : InSequences(sequences.data(), sequences.size(), stream) {}
  InSequences(const InSequences&) = delete;
  InSequences& operator=(const InSequences&) = delete;
  ~InSequences() { report<Runtime>(leave()); }

  Status enter(Deadline deadline = {}) {
    for (; entered_ < count_; ++entered_) STREAMGUARD_TRY(first_[entered_]->enter(stream_, deadline));
    return {};
  }

  Status leave() noexcept {
    Status status;
    while (entered_ > 0) keep_first(status, first_[--entered_]->leave(stream_));
    return status;
  }

 private:
  const Counted<Sequence<Runtime>>* const first_;
  const std::size_t count_;
  const StreamRef<Runtime> stream_;
  std::size_t entered_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
