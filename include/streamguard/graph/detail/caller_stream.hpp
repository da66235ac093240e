#pragma once

#include "streamguard/graph/detail/escape_watch.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The caller's stream while a cache records it. The device must be current, and the stream must have been
/// entered.
template <class Runtime>
class CallerStream {
 public:
  using Ref = StreamRef<Runtime>;

  CallerStream(Ref stream, Tracker<Runtime>& tracker) noexcept : own_{stream}, earlier_work_(tracker) {}

  [[nodiscard]] const WatchedStream<Runtime>& watched() const noexcept { return own_; }

  /// Keeps the other threads' calls off the stream until `release`, and notes how the stream stands. Leaves
  /// `granted` false if other threads are using the stream.
  Status claim(Look look, bool takes_all, bool& granted) {
    const Ref stream = own_.stream;
    STREAMGUARD_TRY(own_.read_flags());
    const StreamGate::Tag null = own_.is_blocking ? StreamGate::null_tag(stream.device) : 0;
    if (!claim_.begin(StreamGate::tag_of(stream), null, takes_all)) return {};
    STREAMGUARD_TRY(own_.look(look));
    if (!own_.was_idle) {
      STREAMGUARD_TRY(earlier_work_.prepare(stream));
      STREAMGUARD_TRY(earlier_work_.try_mark(stream));
    }
    if (look >= Look::closely) STREAMGUARD_TRY(own_.drain(earlier_work_));
    claim_.offer(&poll_earlier_work, this);
    granted = true;
    return {};
  }

  /// Notes how the stream stands while a private one is recorded in its place. Other threads may use it, so
  /// work on it is never more than a suspicion.
  Status share(Look look) noexcept {
    own_.is_shared = true;
    return own_.stream.null() ? Status{} : own_.look(look);
  }

  void release() noexcept { claim_.end(); }

  /// Makes another stream follow the work that this one had before the recording.
  Status precede(Ref other) {
    STREAMGUARD_TRY(earlier_work_.prepare(other));
    return earlier_work_.precede(other);
  }

 private:
  static Status poll_earlier_work(const void* context, bool& done) noexcept {
    const auto& self = *static_cast<const CallerStream*>(context);
    const Mark<Runtime>* mark = self.earlier_work_.latest();
    done = !mark;
    return done ? Status{} : relaxed_on<Runtime>(self.own_.stream.device, [&] { return mark->poll(done); });
  }

  WatchedStream<Runtime> own_;
  Marker<Runtime> earlier_work_;
  StreamGate::Claim claim_;  // The claim ends before the mark goes, which other threads poll through it.
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
