#pragma once

#if defined(_WIN32)
#include <thread>
#else
#include <sched.h>
#include <unistd.h>
#endif

#include <chrono>

#include "streamguard/core/status.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

using Clock = std::chrono::steady_clock;

/// The time at which a host wait gives up. By default the wait never gives up.
class Deadline {
 public:
  Deadline() noexcept = default;

  /// A timeout of zero or less, or one that is not a number, leaves time for one poll.
  template <class Rep, class Period>
  explicit Deadline(std::chrono::duration<Rep, Period> timeout) noexcept {
    // The timeout is converted to floating point, where `hours::max()` cannot overflow.
    const std::chrono::duration<double> seconds = timeout;
    if (seconds.count() > a_century) return;
    seconds_ = seconds.count() > 0 ? seconds.count() : 0;
    end_ = Clock::now() + std::chrono::ceil<Clock::duration>(std::chrono::duration<double>{seconds_});
  }

  [[nodiscard]] bool endless() const noexcept { return seconds_ < 0; }
  [[nodiscard]] bool passed() const noexcept { return !endless() && Clock::now() >= end_; }

  /// Yields until the deadline has passed.
  void spin() const noexcept {
    while (!passed()) rest(0);
  }

  /// Calls `look(done)` until a call sets `done` or fails. `what` names the work in the error `timed_out`.
  template <class Look>
  Status poll(const char* what, const Look& look) const {
    for (const Clock::time_point start = Clock::now();;) {
      // The clock is read first, so that work which ends in time is never reported late.
      const bool last = passed();
      bool done = false;
      STREAMGUARD_TRY(look(done));
      if (done) return {};
      if (last) return error(Errc::timed_out, "%s was not done after %g ms", what, seconds_ * 1000);
      rest(std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - start).count());
    }
  }

 private:
  static constexpr double a_century = 3.2e9;

  // The runtimes' own waits spin, and so does this wait for a millisecond. From then on this wait sleeps for
  // a thirty-second of the time so far, and at most for a millisecond.
  static void rest(long long waited_us) noexcept {
    const auto pause_us = static_cast<unsigned>(waited_us < 32'000 ? waited_us / 32 : 1000);
#if defined(_WIN32)
    if (waited_us < 1000) return std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::microseconds{pause_us});
#else
    if (waited_us < 1000) {
      ::sched_yield();
    } else {
      ::usleep(pause_us);
    }
#endif
  }

  double seconds_ = -1;
  Clock::time_point end_{};
};

/// A Deadline that the compiler knows to be endless. See Note [Pay for what is used].
struct NoDeadline : Deadline {};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
