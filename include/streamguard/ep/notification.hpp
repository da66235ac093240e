#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "streamguard/stream/ordering.hpp"
#include "streamguard/stream/release_queue.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Tells other streams, or the host, that a stream has reached a point. Unlike an Event it stays valid when
/// that stream is destroyed or begins to capture. Its events are recycled through the queue. Waits are
/// thread-safe with each other, and waiting for one that was never activated does nothing.
template <class Runtime>
class Notification {
 public:
  static Result<Notification> create(const ReleaseQueue<Runtime>& queue) noexcept {
    if (!detail::Access::state(queue)) return detail::closed("ReleaseQueue");
    return Notification{detail::Access::state(queue)};
  }

  Notification(Notification&&) noexcept = default;
  Notification& operator=(Notification&& other) noexcept {
    Notification taken{std::move(other)};
    std::swap(queue_, taken.queue_);
    std::swap(completion_, taken.completion_);
    std::swap(captured_on_, taken.captured_on_);
    std::swap(capture_id_, taken.capture_id_);
    return *this;
  }
  ~Notification() {
    if (!queue_) return;
    if (queue_->process().forked()) {
      completion_.abandon();
    } else {
      queue_->recycle(completion_);
    }
  }

  /// Marks the work queued so far on a stream of the queue's device. Inside a capture, only streams can wait,
  /// and only until that capture ends.
  Status activate(BorrowedStream<Runtime> view) {
    if (!queue_) return closed();
    const auto stream = detail::ref(view);
    STREAMGUARD_TRY(stream.require_on(queue_->device(), "the notification"));
    return detail::on_device<Runtime>(stream.device, [&] {
      detail::CaptureState state{};
      STREAMGUARD_TRY(Runtime::capture_state(stream.handle, state));
      if (state == detail::CaptureState::active) {
        captured_on_ = stream;
        return detail::capture_id(stream, capture_id_);
      }
      if (state != detail::CaptureState::none) return stream.refuse(state, "activate a notification on");
      captured_on_.reset();
      STREAMGUARD_TRY(queue_->prepare(completion_, stream.handle));
      return queue_->mark(completion_, stream.handle);
    });
  }

  /// Later work on `consumer`, of any device, follows the marked work. The host does not wait.
  Status wait_on(BorrowedStream<Runtime> consumer) const noexcept {
    if (!queue_) return closed();
    const auto stream = detail::ref(consumer);
    STREAMGUARD_TRY(stream.require_open());
    return detail::on_device<Runtime>(stream.device, [&] {
      if (captured_on_) return detail::wait_for_mark(stream, *captured_on_, capture_id_);
      return completion_.marked() ? detail::wait_outside_capture(stream, completion_.event()) : Status{};
    });
  }

  /// Blocks until the marked work is done. Harms no capture.
  Status wait_on_host() const noexcept {
    if (!queue_) return closed();
    if (captured_on_)
      return {Errc::stream_capturing, "the host cannot wait for a notification inside a capture"};
    if (!completion_.marked()) return {};
    return detail::relaxed_on<Runtime>(queue_->device(),
                                       [&] { return Runtime::sync_event(completion_.event()); });
  }

 private:
  explicit Notification(detail::SharedQueue<Runtime> queue) noexcept : queue_(std::move(queue)) {}

  static Status closed() noexcept { return detail::closed("Notification"); }

  detail::SharedQueue<Runtime> queue_;
  typename detail::Tracker<Runtime>::Completion completion_;
  std::optional<detail::StreamRef<Runtime>> captured_on_;
  unsigned long long capture_id_ = 0;
};

STREAMGUARD_END_NAMESPACE
