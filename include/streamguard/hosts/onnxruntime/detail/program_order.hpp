#pragma once

#include <chrono>
#include <mutex>
#include <optional>

#include "streamguard/stream/borrowed_stream.hpp"
#include "streamguard/stream/detail/sequence.hpp"
#include "streamguard/stream/detail/stream_entry.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

// Note [Programs are not re-entrant]
// A compiled program may have one scratch buffer, and a stream of its own that it forks from the run's. Its
// eager runs are then ordered by that stream, but a replay bypasses it. And from the fork to the end of a
// capture that stream is part of the capture, so it would swallow the work of any other run.

/// Keeps the work of a session's programs in order, on whatever streams. Only one thread may use the object
/// at a time, and the device must be current.
template <class Runtime>
class ProgramOrder {
 public:
  using Ref = StreamRef<Runtime>;

  explicit ProgramOrder(DeviceId device) : sequence_(Counted<Sequence<Runtime>>::make(device)) {}

  /// Waits until the programs are in no capture of the application's but the stream's own. `lock` keeps other
  /// threads from this object, and is released meanwhile. See Note [Programs are not re-entrant].
  Status wait_for_capture(Ref stream, std::unique_lock<std::mutex>& lock) {
    if (!capture_) return {};
    const void* const captured = capture_->stream.address();
    const std::chrono::seconds patience{capture_->thread == this_thread() ? 0 : 5};
    Status waited = Deadline{patience}.poll("", [&](bool& done) {
      if (!lock) lock.lock();
      bool is_open = false;
      if (capture_) STREAMGUARD_TRY(is_in_capture(capture_->stream, is_open));
      if (is_open) STREAMGUARD_TRY(is_in_capture(stream, done));
      if (!is_open) capture_.reset();
      done = done || !is_open;
      if (!done) lock.unlock();
      return Status{};
    });
    if (waited.code() != Errc::timed_out) return waited;
    return error(Errc::stream_capturing,
                 "the session's programs are in the application's capture of stream %p until that ends",
                 captured);
  }

  /// Returns `work(capturing)`, which queues work on the stream. `capturing` tells whether the application is
  /// capturing it. The launches of that graph are the application's to order.
  template <class Work>
  Status run(Ref stream, const Work& work) {
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(stream, {"run a program on"}));
    if (entry.capturing()) {
      typename Runtime::CaptureInfo capture;
      STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
      capture_ = Capture{stream, capture.id};
      return work(true);
    }
    InSequences<Runtime> in_order{&sequence_, 1, stream};
    STREAMGUARD_TRY(in_order.enter());
    Status status = work(false);
    keep_first(status, in_order.leave());
    return status;
  }

 private:
  /// A capture of the application's that a program has run in. Its stream outlives the session.
  struct Capture {
    Ref stream;
    unsigned long long id;
    ThreadId thread = this_thread();
  };

  /// A capture that has failed tells no id, and may be that one.
  Status is_in_capture(Ref stream, bool& inside) const noexcept {
    CaptureState state{};
    typename Runtime::CaptureInfo capture;
    STREAMGUARD_TRY(stream.capture_state(state));
    if (state == CaptureState::active) STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    inside = state == CaptureState::invalidated || (capture.graph && capture.id == capture_->id);
    return {};
  }

  const Counted<Sequence<Runtime>> sequence_;
  std::optional<Capture> capture_;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
