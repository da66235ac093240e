#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "streamguard/graph/detail/capture_context.hpp"
#include "streamguard/graph/record_options.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Work that escapes]
// HIP runs some calls at once in place of capturing them, and so it does all work on the null stream. A
// stream that was idle before a recording and is busy after it has had such work, or another thread's.
//
// A recorded stream has one other way to become busy. If its last batch is still open, as it is after the
// record of an event, any thread's wait for the device queues a marker on it. So the escape is certain only
// if the stream was drained before, or if the look itself has had to flush it.
//
// The null stream is every thread's, so the body is blamed only if that stream then gets no more work. To
// find that out takes time, which is spent only where a call would have to fail.

/// How long to wait for a stream to become idle, so that later work shows.
enum class Look { never, at_once, closely, patiently };

/// Returns `wanted`, unless there is nothing to look for.
template <class Runtime>
Look look_for(const RecordOptions& options, Look wanted) noexcept {
  return Runtime::shows_finished_work && !options.accept.escaped_work ? wanted : Look::never;
}

/// A stream whose work is over still looks busy at first.
constexpr Clock::duration patience(Look look) noexcept {
  if (look == Look::patiently) return std::chrono::milliseconds{20};
  return std::chrono::microseconds{look == Look::closely ? 200 : 0};
}

/// How a stream stood before a recording. The stream is not capturing, and its device is current.
template <class Runtime>
struct WatchedStream {
  StreamRef<Runtime> stream;
  bool is_blocking = false;
  bool is_shared = false;  ///< Whether other threads may queue work on it meanwhile.
  bool was_idle = false;
  bool was_drained = false;

  Status read_flags() noexcept {
    auto flags = StreamFlags::blocking;
    if (!stream.special()) STREAMGUARD_TRY(Runtime::stream_flags(stream.handle, flags));
    is_blocking = flags == StreamFlags::blocking;
    return {};
  }

  Status look(Look how) noexcept { return how == Look::never ? Status{} : wait_until_idle(patience(how)); }

  /// Drains an idle stream with a mark. The stream counts as busy if that mark is held up.
  Status drain([[maybe_unused]] Marker<Runtime>& marker) {
    was_drained = false;
    if constexpr (Runtime::shows_finished_work) {
      if (!was_idle || stream.null() || !Runtime::streams_can_count()) return {};
      STREAMGUARD_TRY(marker.prepare(stream));
      STREAMGUARD_TRY(marker.try_mark(stream));
      STREAMGUARD_TRY(wait_until_idle(patience(Look::patiently)));
      was_drained = was_idle;
    }
    return {};
  }

 private:
  Status wait_until_idle(Clock::duration time) noexcept {
    Activity activity;
    STREAMGUARD_TRY(relaxed<Runtime>([&] {
      return look_while(true, time, activity, [&](Activity& seen) { return look_at(stream, seen); });
    }));
    was_idle = activity.is_idle();
    return {};
  }
};

/// Looks for work that runs at once while a body is called. The device must be current.
template <class Runtime>
class EscapeWatch {
 public:
  using Ref = StreamRef<Runtime>;
  using Watched = WatchedStream<Runtime>;

  explicit EscapeWatch(const CaptureContext<Runtime>& context) noexcept : context_(context) {}

  /// Returns what the calls of `end` have found.
  [[nodiscard]] const Escape& escape() const noexcept { return escape_; }

  Status begin(Look look) {
    if (look == Look::never) return {};
    STREAMGUARD_TRY(context_.streams->find_probe(probe_));
    return look_at_null(look);
  }

  /// Adds a stream that has been looked at.
  void add(const Watched& watched) {
    if (probe_ && !watched.stream.null()) streams_.push_back(watched);
  }

  /// Adds a stream of the user's that is about to be captured.
  Status add_given(Ref stream) {
    if (!probe_) return {};
    Watched watched{stream};
    STREAMGUARD_TRY(watched.read_flags());
    STREAMGUARD_TRY(look_closely(watched));
    add(watched);
    return {};
  }

  /// Adds a stream that has no other work, and that is about to be captured.
  Status add_private(Ref stream, bool is_blocking) {
    if (!probe_) return {};
    Watched watched{stream, is_blocking};
    Activity activity;
    STREAMGUARD_TRY(relaxed<Runtime>([&] { return look_at(stream, activity); }));
    watched.was_idle = !activity.is_busy;  // Some runtimes do not answer during a capture.
    watched.was_drained = activity.is_known;
    add(watched);
    return {};
  }

  /// Notes that the runtime itself may have queued work on the recorded streams.
  void excuse_streams() noexcept {
    for (Watched& watched : streams_) watched.was_idle = false;
  }

  /// Notes what has escaped since `begin` or `resume`. The streams have left the capture.
  Status end() noexcept {
    if (!probe_) return {};
    if (!std::exchange(has_ended_, true)) escape_ = {Sign::none, Sign::none};
    return relaxed<Runtime>([&] {
      auto null = Sign::unseen;
      if (null_was_idle_) STREAMGUARD_TRY(probe_->look_since(finds_, null));
      escape_.null = (std::max)(escape_.null, null);
      if (null == Sign::work && !escape_.is_certain) escape_.reason = null_work();
      for (const Watched& watched : streams_) {
        // A blocking stream waits for the null stream's work.
        Activity activity;
        if (watched.was_idle && (!watched.is_blocking || null == Sign::none))
          STREAMGUARD_TRY(look_at(watched.stream, activity));
        escape_.own = (std::max)(escape_.own, sign_of(activity));
        if (!activity.is_busy || escape_.is_certain) continue;
        escape_.is_certain = !watched.is_shared && (watched.was_drained || activity.has_flushed);
        escape_.reason = describe_work(watched);
      }
      return Status{};
    });
  }

  /// Begins again after `end`, when the streams have had work that is not the body's.
  Status resume() {
    if (!probe_) return {};
    for (Watched& watched : streams_) STREAMGUARD_TRY(look_closely(watched));
    return look_at_null(Look::closely);
  }

  /// Makes the escape certain if the null stream's work seems to have been the body's.
  static Status blame_null_work(const CaptureContext<Runtime>& context, Escape& escape) noexcept {
    if (escape.null != Sign::work || escape.is_certain) return {};
    escape.reason = null_work();
    return relaxed_on<Runtime>(context.device(),
                               [&] { return context.streams->probe()->stays_quiet(escape.is_certain); });
  }

 private:
  Status look_at_null(Look look) noexcept {
    Activity activity;
    STREAMGUARD_TRY(relaxed<Runtime>([&] {
      return look_while(true, patience(look), activity, [&](Activity& seen) { return probe_->look(seen); });
    }));
    finds_ = probe_->finds();
    null_was_idle_ = activity.is_idle();
    return {};
  }

  Status look_closely(Watched& watched) const {
    Marker<Runtime> marker{context_.queue->tracker};
    STREAMGUARD_TRY(watched.look(Look::closely));
    return watched.is_shared ? Status{} : watched.drain(marker);
  }

  static Status null_work() noexcept {
    return {Errc::not_replayable,
            "the null stream had work during the body, which no capture takes; if that work was the body's, "
            "queue it on the stream that the body is given"};
  }

  STREAMGUARD_COLD static Status describe_work(const Watched& watched) noexcept {
    return error(Errc::not_replayable,
                 "stream %p had work that the capture left out; if that was the body's, %s",
                 watched.stream.address(),
                 watched.is_shared ? "queue it on the stream that the body is given, or set exclusive_streams"
                                   : "such as a peer copy, make it an eager step");
  }

  const CaptureContext<Runtime>& context_;
  NullProbe<Runtime>* probe_ = nullptr;  ///< The probe, or null while the watch is off.
  typename NullProbe<Runtime>::Finds finds_;
  std::vector<Watched> streams_;
  Escape escape_;
  bool null_was_idle_ = false;
  bool has_ended_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
