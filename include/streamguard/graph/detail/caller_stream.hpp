#pragma once

#include <chrono>
#include <optional>

#include "streamguard/stream/detail/queue_state.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Work that escapes]
// HIP runs some calls at once in place of capturing them, and so it does all work on the null stream. A
// stream that was idle before a recording and is busy after it has had such work, or another thread's. The
// null stream shows that of other threads, and on HIP 6 that of every blocking stream. The recorded stream
// gets a marker when another thread waits for the device. So the body is blamed only if all then stays quiet
// for about a hundred times as long as the recording took, or if the recorded stream shows the sign twice.
//
// Work that has run ahead of the recorded work is out of order, unless it was on the null stream and the
// recorded stream is not a blocking one. Those two streams have no order to break.

/// What a recording has left out. That is `unknown` if a stream was busy already, and `unclear` if a look at
/// a stream has lost its race.
enum class Escape { none, unknown, unclear, suspected, out_of_order };

/// The caller's stream while a cache records it. The device must be current, and the stream must have been
/// entered.
template <class Runtime>
class CallerStream {
 public:
  using Ref = StreamRef<Runtime>;

  /// How closely to look for work that escapes.
  enum class Look { never, at_once, closely };

  CallerStream(Ref stream, Tracker<Runtime>& tracker) noexcept : stream_(stream), earlier_work_(tracker) {}

  /// Keeps the other threads' calls off the stream until `release`, and notes how the streams stand. Leaves
  /// `granted` false if other threads are using the stream.
  Status claim(Look look, bool takes_all, bool& granted) {
    auto flags = StreamFlags::blocking;
    if (!stream_.special()) STREAMGUARD_TRY(Runtime::stream_flags(stream_.handle, flags));
    blocking_ = flags == StreamFlags::blocking;
    const StreamGate::Tag null = blocking_ ? StreamGate::null_tag(stream_.device) : 0;
    if (!claim_.begin(StreamGate::tag_of(stream_), null, takes_all)) return {};
    if (look != Look::never) {
      const std::chrono::microseconds patience{look == Look::closely ? 200 : 0};
      STREAMGUARD_TRY(relaxed<Runtime>([&] {
        STREAMGUARD_TRY(wait_until_idle(stream_, patience, own_));
        return look == Look::closely && !stream_.null() ? wait_until_idle(null_stream(), patience, null_)
                                                        : Status{};
      }));
    }
    if (own_ != Activity::idle) {
      STREAMGUARD_TRY(earlier_work_.prepare(stream_));
      STREAMGUARD_TRY(earlier_work_.try_mark(stream_));
    }
    claim_.offer(&poll_earlier_work, this);
    look_ = look;
    since_ = Clock::now();
    granted = true;
    return {};
  }

  /// Notes how the stream stands while a private one is recorded in its place. Other threads may use it, so
  /// work on it is never more than a suspicion.
  Status watch() noexcept {
    watches_ = true;
    return relaxed<Runtime>([&] { return wait_until_idle(stream_, std::chrono::microseconds{200}, own_); });
  }

  /// Tells what has escaped since `claim`. `doubted` says that the recording before has left a doubt. The
  /// stream is not capturing. See Note [Work that escapes].
  Status find_escape(bool doubted, Escape& escape, Status& reason) noexcept {
    escape = null_ == Activity::idle || (own_ == Activity::idle && (watches_ || stream_.null()))
                 ? Escape::none
                 : Escape::unknown;
    if (own_ != Activity::idle && null_ != Activity::idle) return {};
    return relaxed<Runtime>([&] {
      auto own = Activity::unknown;
      auto null = Activity::unknown;
      if (own_ == Activity::idle) STREAMGUARD_TRY(look_at(stream_, stream_.null() ? null : own));
      if (null_ == Activity::idle) STREAMGUARD_TRY(look_at(null_stream(), null));
      if (own == Activity::idle_now || null == Activity::idle_now) escape = Escape::unclear;
      if (own != Activity::busy && null != Activity::busy) return Status{};
      bool blamed = own == Activity::busy && doubted && !watches_;
      if (!blamed && look_ == Look::closely && (own == Activity::busy || blocking_))
        STREAMGUARD_TRY(stays_quiet(own == Activity::busy ? stream_ : null_stream(), blamed));
      escape = blamed ? Escape::out_of_order : Escape::suspected;
      reason = describe_escape(own == Activity::busy);
      return Status{};
    });
  }

  [[nodiscard]] bool watches() const noexcept { return watches_; }

  void release() noexcept { claim_.end(); }

  /// Makes another stream follow the work that this one had before the recording.
  Status precede(Ref other) {
    STREAMGUARD_TRY(earlier_work_.prepare(other));
    return earlier_work_.precede(other);
  }

 private:
  [[nodiscard]] Ref null_stream() const noexcept {
    return ref(BorrowedStream<Runtime>::null(stream_.device));
  }

  /// The null stream must not be looked at beside the capture of a blocking stream.
  static Status look_at(Ref stream, Activity& activity) noexcept {
    StreamGate::Use use;
    auto state = CaptureState::none;
    activity = Activity::unknown;
    if (stream.null() && !use.try_enter(stream)) return {};
    STREAMGUARD_TRY(Runtime::capture_state(stream.handle, state));
    return state == CaptureState::none ? Runtime::look_at_stream(stream.handle, activity) : Status{};
  }

  /// A stream whose work is over still looks busy at first, so it is looked at again. Each look at the null
  /// stream may queue a packet, so there are few.
  static Status wait_until_idle(Ref stream, Clock::duration patience, Activity& activity,
                                Clock::duration interval = std::chrono::microseconds{50}) noexcept {
    STREAMGUARD_TRY(look_at(stream, activity));
    for (auto looks = patience / interval; looks > 0 && activity == Activity::busy; --looks) {
      pause(interval);
      STREAMGUARD_TRY(look_at(stream, activity));
    }
    if (activity == Activity::idle_now) activity = Activity::idle;
    return {};
  }

  static void pause(Clock::duration time) noexcept {
    static_cast<void>(Deadline{time}.poll("", [](bool& /*done*/) { return Status{}; }));
  }

  /// Finds out whether the stream becomes idle, and no other thread then shows itself.
  STREAMGUARD_COLD Status stays_quiet(Ref stream, bool& quiet) const noexcept {
    using std::chrono::microseconds;
    constexpr Clock::duration shortest = std::chrono::milliseconds{25};
    const Clock::duration span = (std::clamp)(100 * (Clock::now() - since_), shortest, 4 * shortest);
    auto activity = Activity::unknown;
    STREAMGUARD_TRY(wait_until_idle(stream, span, activity, microseconds{1000}));
    quiet = activity == Activity::idle;
    for (const auto end = Clock::now() + span; quiet && Clock::now() < end; pause(microseconds{50})) {
      STREAMGUARD_TRY(look_at(stream, activity));
      quiet = activity != Activity::busy && !StreamGate::has_other_users();
    }
    return {};
  }

  STREAMGUARD_COLD Status describe_escape(bool on_own_stream) const noexcept {
    if (watches_) {
      return error(
          Errc::not_replayable,
          "stream %p had work while a private stream was recorded in its place; if that work was the "
          "body's, set exclusive_streams",
          stream_.address());
    }
    if (on_own_stream) {
      return error(
          Errc::not_replayable,
          "stream %p had work that its capture left out; if that was a call of the body's, such as a "
          "peer copy, make it an eager step",
          stream_.address());
    }
    return error(
        Errc::not_replayable,
        "the null stream had work while stream %p was recorded, which no capture takes; if that work "
        "was the body's, queue it on the stream that the body is given",
        stream_.address());
  }

  static Status poll_earlier_work(const void* context, bool& done) noexcept {
    const auto& self = *static_cast<const CallerStream*>(context);
    const Mark<Runtime>* mark = self.earlier_work_.latest();
    done = !mark;
    return done ? Status{} : relaxed_on<Runtime>(self.stream_.device, [&] { return mark->poll(done); });
  }

  const Ref stream_;
  Marker<Runtime> earlier_work_;
  StreamGate::Claim claim_;  // The claim ends before the mark goes, which other threads poll through it.
  Look look_ = Look::never;
  bool watches_ = false;
  bool blocking_ = false;
  Activity own_ = Activity::unknown;
  Activity null_ = Activity::unknown;
  Clock::time_point since_{};
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
