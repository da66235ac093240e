#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "streamguard/graph/detail/capture_context.hpp"
#include "streamguard/graph/detail/escape.hpp"
#include "streamguard/graph/record_options.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Work that escapes]
// HIP runs some calls at once in place of capturing them, and so it does all work on the null stream. A
// stream that was idle before a recording and is busy after it has had such work, or another thread's.
//
// A recorded stream has one other way to become busy. If its last batch is still open, as it is after the
// record of an event, any thread's wait for the device queues a marker on it. So a close look drains the
// stream first, and only a drained or a private stream proves an escape.
//
// A query of the null stream shows the work of every blocking stream. So the library looks at a blocking
// stream of its own, the *probe*, which it lets follow the null stream and nothing else. The null stream is
// every thread's, so the body is blamed only if that stream then gets no more work for about a hundred times
// as long as the recording took.

/// How long to wait for a stream to become idle, so that later work shows.
enum class Look { never, at_once, closely };

/// How a stream stood before a recording.
template <class Runtime>
struct WatchedStream {
  StreamRef<Runtime> stream;
  bool is_blocking = false;
  bool was_idle = false;
  bool was_drained = false;

  /// The stream is not capturing.
  Status read_flags() noexcept {
    auto flags = StreamFlags::blocking;
    if (!stream.special()) STREAMGUARD_TRY(Runtime::stream_flags(stream.handle, flags));
    is_blocking = flags == StreamFlags::blocking;
    return {};
  }
};

/// Looks for work that runs at once while a body is called. The device must be current.
template <class Runtime>
class EscapeWatch {
 public:
  using Ref = StreamRef<Runtime>;
  using Watched = WatchedStream<Runtime>;

  /// Returns `wanted`, unless there is nothing to look for.
  static Look look_for(const RecordOptions& options, Look wanted) noexcept {
    return Runtime::shows_finished_work && !options.accept.escaped_work ? wanted : Look::never;
  }

  /// Notes whether a stream of the user's is idle.
  static Status look_before(Watched& watched, Look look) noexcept {
    if (look == Look::never) return {};
    return relaxed<Runtime>(
        [&] { return wait_until_idle(watched.stream, false, patience(look), watched.was_idle); });
  }

  /// Drains an idle stream with a mark. The stream counts as busy if that mark is held up.
  static Status drain(Watched& watched, Marker<Runtime>& marker) {
    if constexpr (Runtime::shows_finished_work) {
      if (!watched.was_idle || watched.stream.null() || !Runtime::streams_can_count()) return {};
      STREAMGUARD_TRY(marker.prepare(watched.stream));
      STREAMGUARD_TRY(marker.try_mark(watched.stream));
      STREAMGUARD_TRY(relaxed<Runtime>([&] {
        return wait_until_idle(watched.stream, false, std::chrono::milliseconds{5}, watched.was_idle);
      }));
      watched.was_drained = watched.was_idle;
    }
    return {};
  }

  /// Notes how the null stream stands.
  Status begin(const CaptureContext<Runtime>& context, Look look) {
    if (look == Look::never) return {};
    STREAMGUARD_TRY(context.streams->find_probe(probe_));
    STREAMGUARD_TRY(
        relaxed<Runtime>([&] { return wait_until_idle(probe_, true, patience(look), null_was_idle_); }));
    since_ = Clock::now();
    is_on_ = true;
    return {};
  }

  void add(const Watched& watched) {
    if (is_on_ && !watched.stream.null()) streams_.push_back(watched);
  }

  /// Adds a stream that nobody else uses, and that is not capturing yet.
  Status add_private(Ref stream, bool is_blocking) {
    Watched watched{stream, is_blocking, false, true};
    STREAMGUARD_TRY(look_before(watched, is_on_ ? Look::at_once : Look::never));
    add(watched);
    return {};
  }

  /// Tells what has escaped since `begin`. Work on the null stream is a suspicion at most unless
  /// `blames_null`.
  Status end(bool blames_null, Escape& escape) noexcept {
    if (!is_on_) return {};
    return relaxed<Runtime>([&] {
      if (null_was_idle_) STREAMGUARD_TRY(look_after(probe_, true, escape.null));
      if (escape.null == Sign::work) escape.reason = describe_null_work();
      escape.own = Sign::none;
      for (const Watched& watched : streams_) {
        // A blocking stream waits for the null stream's work.
        auto sign = Sign::unseen;
        if (watched.was_idle && (!watched.is_blocking || escape.null == Sign::none))
          STREAMGUARD_TRY(look_after(watched.stream, false, sign));
        escape.own = (std::max)(escape.own, sign);
        if (sign != Sign::work || escape.is_certain) continue;
        escape.is_certain = watched.was_drained;
        escape.reason = describe_work(watched.stream);
      }
      if (escape.null != Sign::work || !blames_null || escape.is_certain) return Status{};
      escape.reason = describe_null_work();
      return stays_quiet(escape.is_certain);
    });
  }

 private:
  static constexpr Clock::duration interval = std::chrono::microseconds{50};

  /// A stream whose work is over still looks busy at first.
  static constexpr Clock::duration patience(Look look) noexcept {
    return look == Look::closely ? 4 * interval : Clock::duration{};
  }

  static Status look_at(Ref stream, bool follows_null, Activity& activity) noexcept {
    activity = Activity::unknown;
    if constexpr (Runtime::shows_finished_work) {
      StreamGate::Use use;  // A query of the null stream would break the capture of a blocking stream.
      auto state = CaptureState::none;
      if (stream.null() && !use.try_enter(stream)) return {};
      if (!follows_null) STREAMGUARD_TRY(Runtime::capture_state(stream.handle, state));
      if (state == CaptureState::none) return Runtime::look_at_stream(stream.handle, follows_null, activity);
    }
    return {};
  }

  static Status look_after(Ref stream, bool follows_null, Sign& sign) noexcept {
    auto activity = Activity::unknown;
    STREAMGUARD_TRY(look_at(stream, follows_null, activity));
    if (activity == Activity::idle) sign = Sign::none;
    if (activity == Activity::idle_now) sign = Sign::unclear;
    if (activity == Activity::busy) sign = Sign::work;
    return {};
  }

  static bool is_idle(Activity activity) noexcept {
    return activity == Activity::idle || activity == Activity::idle_now;
  }

  static Status wait_until_idle(Ref stream, bool follows_null, Clock::duration time, bool& idle) noexcept {
    auto activity = Activity::unknown;
    STREAMGUARD_TRY(look_while_busy(stream, follows_null, time, activity));
    idle = is_idle(activity);
    return {};
  }

  static Status look_while_busy(Ref stream, bool follows_null, Clock::duration time,
                                Activity& activity) noexcept {
    STREAMGUARD_TRY(look_at(stream, follows_null, activity));
    for (const auto end = Clock::now() + time; activity == Activity::busy && Clock::now() < end;) {
      pause();
      STREAMGUARD_TRY(look_at(stream, follows_null, activity));
    }
    return {};
  }

  static void pause() noexcept {
    static_cast<void>(Deadline{interval}.poll("", [](bool& /*done*/) { return Status{}; }));
  }

  /// Finds out whether the null stream gets no more work. That shows only once the work so far is done,
  /// so the body is blamed for work that takes long.
  STREAMGUARD_COLD Status stays_quiet(bool& quiet) const noexcept {
    constexpr Clock::duration longest = std::chrono::milliseconds{100};
    const Clock::duration span = (std::clamp)(100 * (Clock::now() - since_), longest / 4, longest);
    auto activity = Activity::unknown;
    STREAMGUARD_TRY(look_while_busy(probe_, false, longest, activity));
    quiet = activity == Activity::busy;
    if (quiet) return {};
    for (const auto end = Clock::now() + span; is_idle(activity) && Clock::now() < end; pause())
      STREAMGUARD_TRY(look_at(probe_, true, activity));
    quiet = is_idle(activity);
    return {};
  }

  STREAMGUARD_COLD static Status describe_null_work() noexcept {
    return {Errc::not_replayable,
            "the null stream had work during the body, which no capture takes; if that work was the body's, "
            "queue it on the stream that the body is given"};
  }

  STREAMGUARD_COLD static Status describe_work(Ref stream) noexcept {
    return error(
        Errc::not_replayable,
        "stream %p had work that the capture left out; if that was a call such as a peer copy, make it "
        "an eager step, and if it was a bound handle's, set exclusive_streams",
        stream.address());
  }

  std::vector<Watched> streams_;
  Ref probe_{nullptr, DeviceId{0}};
  Clock::time_point since_{};
  bool is_on_ = false;
  bool null_was_idle_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
