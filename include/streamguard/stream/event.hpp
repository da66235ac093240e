#pragma once

#include <utility>

#include "streamguard/core/process.hpp"
#include "streamguard/stream/borrowed_stream.hpp"
#include "streamguard/stream/ordering.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

template <class Runtime>
struct EventState {
  enum class Phase : unsigned char {
    unknown,   ///< New, or recorded by a graph or a raw call.
    stale,     ///< Fresh from a pool. Its last stream may be gone, so it must not be touched.
    recorded,  ///< On `stream`.
    captured,  ///< It stands for what `stream` has captured. The runtime's event is not involved.
  };

  EventHandle<Runtime> handle;
  StreamRef<Runtime> stream;
  Process process;
  Phase phase = Phase::unknown;
  unsigned long long capture_id = 0;

  Status require_usable() const noexcept {
    if (!handle) return closed("Event");
    if (phase != Phase::stale) return {};
    return {Errc::invalid_state, "an event from a pool must be recorded with record() before it is used"};
  }
};

}  // namespace detail

/// A point in a stream's work, without timing. Not thread-safe against `record`.
///
/// The stream that it was last recorded on must outlive every wait and query, because HIP reads that stream
/// through a bare pointer. A Notification has no such rule.
template <class Runtime>
class Event : detail::Lender {
 public:
  static Result<Event> create(DeviceId device) noexcept {
    detail::EventHandle<Runtime> handle;
    STREAMGUARD_TRY(detail::on_device<Runtime>(device, [&] { return handle.create(Runtime::create_event); }));
    return Event{{std::move(handle), {nullptr, device, false}, detail::Process::of_runtime()}};
  }

  Event(Event&&) noexcept = default;
  Event& operator=(Event&& other) noexcept {
    if (this == &other) return *this;
    detail::report_unless_forked<Runtime>(close());
    state_ = std::move(other.state_);
    return *this;
  }
  ~Event() { detail::report_unless_forked<Runtime>(close()); }

  explicit operator bool() const noexcept { return static_cast<bool>(state_.handle); }
  [[nodiscard]] typename Runtime::Event get() const& noexcept { return state_.handle.get(); }
  void get() const&& = delete;
  [[nodiscard]] DeviceId device() const noexcept { return state_.stream.device; }

  /// Marks the work queued so far on a stream of the event's device. Inside a capture, a later wait covers
  /// all that the stream has captured by then, and only streams can wait.
  Status record(BorrowedStream<Runtime> view) noexcept {
    if (!*this) return detail::closed("Event");
    const auto stream = detail::ref(view);
    detail::CaptureState capture{};
    STREAMGUARD_TRY(stream.require_on(device(), "the event"));
    STREAMGUARD_TRY(stream.capture_state(capture));
    if (capture == detail::CaptureState::none) {
      STREAMGUARD_TRY(stream.use([&] { return Runtime::record_event(get(), stream.handle); }));
    } else if (capture != detail::CaptureState::active) {
      return stream.refuse(capture, "record an event on");
    } else {
      STREAMGUARD_TRY(detail::capture_id(stream, state_.capture_id));
    }
    state_.stream = stream;
    state_.phase = capture == detail::CaptureState::none ? Phase::recorded : Phase::captured;
    return {};
  }

  /// Blocks until the marked work is done. Refused while the event's stream captures.
  Status sync() const noexcept {
    return on_host([&] { return Runtime::sync_event(get()); });
  }

  /// Whether the marked work is done. Refused while the event's stream captures.
  Result<bool> query() const noexcept {
    bool done = false;
    STREAMGUARD_TRY(on_host([&] { return Runtime::query_event(get(), done); }));
    return done;
  }

  /// Destroys the event without waiting for it.
  Status close() noexcept {
    if (!*this || !state_.process.forked()) return state_.handle.close();
    state_.handle.release();
    return detail::forked("Event");
  }

 private:
  friend detail::Access;
  friend BorrowedStream<Runtime>;
  using Phase = typename detail::EventState<Runtime>::Phase;

  explicit Event(detail::EventState<Runtime> state) noexcept : state_(std::move(state)) {}

  template <class Call>
  Status on_host(const Call& call) const noexcept {
    STREAMGUARD_TRY(state_.require_usable());
    if (state_.phase == Phase::captured) {
      return {Errc::stream_capturing, "the host cannot wait for an event that was recorded in a capture"};
    }
    if (state_.phase == Phase::recorded)
      STREAMGUARD_TRY(state_.stream.require_not_capturing("poll an event of"));
    return detail::relaxed_on<Runtime>(device(), call);
  }

  Status precede(detail::StreamRef<Runtime> waiter) const noexcept {
    STREAMGUARD_TRY(state_.require_usable());
    STREAMGUARD_TRY(waiter.require_open());
    if (state_.phase == Phase::captured)
      return detail::wait_for_mark(waiter, state_.stream, state_.capture_id);
    // HIP refuses this from 5.7 on, so it is refused everywhere.
    if (state_.phase == Phase::recorded) {
      STREAMGUARD_TRY(state_.stream.require_not_capturing("wait for an earlier event of"));
    }
    return detail::wait_outside_capture(waiter, get());
  }

  detail::EventState<Runtime> state_;
};

STREAMGUARD_END_NAMESPACE
