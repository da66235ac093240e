// Looks that show whether a stream has had work. The device must be current, and the thread in relaxed mode.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>

#include "streamguard/core/detail/share.hpp"
#include "streamguard/graph/detail/escape.hpp"
#include "streamguard/stream/detail/stream_gate.hpp"
#include "streamguard/stream/owned_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

inline Sign sign_of(Activity activity) noexcept {
  if (!activity.is_known) return Sign::unseen;
  if (activity.is_busy) return Sign::work;
  return activity.has_flushed ? Sign::unclear : Sign::none;
}

template <class Runtime>
Status look_at(StreamRef<Runtime> stream, Activity& activity) noexcept {
  activity = {};
  if constexpr (Runtime::shows_finished_work) {
    StreamGate::Use use;  // A query of the null stream would break the capture of a blocking stream.
    auto state = CaptureState::none;
    if (stream.null() && !use.try_enter(stream)) return {};
    STREAMGUARD_TRY(Runtime::capture_state(stream.handle, state));
    if (state == CaptureState::none) return Runtime::look_at_stream(stream.handle, false, activity);
  }
  return {};
}

/// Calls `look(activity)` for as long as the stream `is_busy`, or is not, but at most for `time` after the
/// first look. The looks never thin out, as those of `Deadline::poll` do: work may come and go between two of
/// them.
template <class Look>
Status look_while(bool is_busy, Clock::duration time, Activity& activity, const Look& look) noexcept {
  STREAMGUARD_TRY(look(activity));
  if (time == Clock::duration::zero()) return {};
  const Deadline deadline{time};
  for (bool last = false; !last && activity.is_known && activity.is_busy == is_busy;) {
    Deadline{std::chrono::microseconds{50}}.spin();
    last = deadline.passed();
    STREAMGUARD_TRY(look(activity));
  }
  return {};
}

/// Shows the work of a device's null stream, whose own query shows that of every blocking stream too. The
/// probe is a blocking stream that follows the null stream and nothing else. It has a hardware queue to
/// itself, so its wait holds up no other stream. The class is thread-safe.
template <class Runtime>
class NullProbe {
 public:
  /// A look uses up the sign of work that is over, so the probe counts what all threads' looks have found.
  struct Finds {
    std::uint64_t work = 0;
    std::uint64_t unclear = 0;
  };

  explicit NullProbe(OwnedStream<Runtime> stream) noexcept : stream_(std::move(stream)) {}

  static Result<std::shared_ptr<NullProbe>> create([[maybe_unused]] DeviceId device) {
    typename Runtime::Stream raw = nullptr;
    if constexpr (Runtime::shows_finished_work) STREAMGUARD_TRY(Runtime::create_lone_stream(raw));
    return share<NullProbe>(Access::make<OwnedStream<Runtime>>(raw, device, std::uint64_t{0}));
  }

  Status look(Activity& activity) noexcept {
    if constexpr (Runtime::shows_finished_work)
      STREAMGUARD_TRY(Runtime::look_at_stream(stream_.get(), true, activity));
    if (sign_of(activity) == Sign::work) ++work_;
    if (sign_of(activity) == Sign::unclear) ++unclear_;
    return {};
  }

  [[nodiscard]] Finds finds() const noexcept { return {work_, unclear_}; }

  /// Gives the sign of work since `before`, when the null stream was idle.
  Status look_since(Finds before, Sign& sign) noexcept {
    Activity activity;
    STREAMGUARD_TRY(look(activity));
    sign = sign_of(activity);
    if (unclear_ != before.unclear) sign = Sign::unclear;
    if (work_ != before.work) sign = Sign::work;
    return {};
  }

  /// Finds out whether the null stream gets no more work for a while. That shows only once the work so far is
  /// done, so work that takes long counts as the last.
  STREAMGUARD_COLD Status stays_quiet(bool& quiet) noexcept {
    using std::chrono::milliseconds;
    Activity activity;
    STREAMGUARD_TRY(look_while(true, milliseconds{100}, activity,
                               [&](Activity& seen) { return look_at(ref(stream_.borrow()), seen); }));
    quiet = activity.is_busy;
    if (quiet) return {};
    const std::uint64_t before = work_;
    STREAMGUARD_TRY(
        look_while(false, milliseconds{50}, activity, [&](Activity& seen) { return look(seen); }));
    quiet = activity.is_known && work_ == before;
    return {};
  }

 private:
  OwnedStream<Runtime> stream_;
  std::atomic<std::uint64_t> work_{0};
  std::atomic<std::uint64_t> unclear_{0};
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
