#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <utility>

#include "streamguard/core/detail/deadline.hpp"
#include "streamguard/stream/detail/lasting_event.hpp"
#include "streamguard/stream/detail/stream_ref.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// How far a stream is known to have come, in the count of its frees. No stream waits for these marks, so
/// they are plain events. Thread-safe. `poll`, `wait_for` and `place` need the device current and the thread
/// in relaxed mode.
template <class Runtime>
class FreeMarks {
 public:
  [[nodiscard]] std::uint64_t reached() const noexcept { return reached_.load(); }

  /// Returns the count of the latest mark.
  [[nodiscard]] std::uint64_t latest() const noexcept { return latest_.load(); }

  void advance_to(std::uint64_t count) noexcept {
    std::uint64_t known = reached();
    while (known < count && !reached_.compare_exchange_weak(known, count)) {
    }
  }

  /// Polls the marks, unless another thread holds the lock. A thread that is placing a mark has just polled,
  /// and the runtime may block that thread for a long time.
  Status poll() noexcept {
    const std::unique_lock<std::mutex> lock{mutex_, std::try_to_lock};
    return lock ? pass_reached() : Status{};
  }

  /// A mark with this count or a higher one has been placed.
  Status wait_for(std::uint64_t count) noexcept {
    return Deadline{}.poll("a stream's frees", [&](bool& done) {
      STREAMGUARD_TRY(poll());
      done = reached() >= count;
      return Status{};
    });
  }

  /// Places a mark on a stream that is not capturing and has had `count` frees. Unless `always` is set, a
  /// stream that makes no progress gets no mark.
  Status place(StreamRef<Runtime> stream, std::uint64_t count, bool always, bool& placed) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    // The events are created all at once, so that a stream which falls behind later creates nothing.
    for (Entry& entry : entries_) {
      if (!entry.event) STREAMGUARD_TRY(entry.event.create(Runtime::create_event));
    }
    STREAMGUARD_TRY(pass_reached());
    if (!always && since_progress_ >= max_without_progress) return {};
    // If no event is spare, the latest mark is moved.
    const std::size_t index = (std::min)(placed_, entries_.size() - 1);
    STREAMGUARD_TRY(entries_[index].event.record(stream));
    entries_[index].count = count;
    latest_ = count;
    placed_ = index + 1;
    ++since_progress_;
    placed = true;
    return {};
  }

 private:
  /// Each mark takes room in the stream's queue, and a full queue blocks the host.
  static constexpr std::size_t max_without_progress = 256;

  struct Entry {
    LastingEvent<Runtime> event;
    std::uint64_t count = 0;
  };

  Status pass_reached() noexcept {
    for (bool done = true; placed_ > 0; --placed_) {
      STREAMGUARD_TRY(Runtime::poll_event(entries_.front().event.get(), done));
      if (!done) break;
      advance_to(entries_.front().count);
      std::rotate(entries_.begin(), entries_.begin() + 1, entries_.end());
      since_progress_ = 0;
    }
    return {};
  }

  std::mutex mutex_;
  std::array<Entry, 4> entries_;  ///< The entries that are placed come first.
  std::size_t placed_ = 0;
  std::size_t since_progress_ = 0;
  std::atomic<std::uint64_t> reached_{0};
  std::atomic<std::uint64_t> latest_{0};
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
