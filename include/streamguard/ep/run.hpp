#pragma once

#include <cstdint>
#include <utility>

#include "streamguard/core/thread_key.hpp"
#include "streamguard/ep/run_work.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// A provider's stream, for hosts that split a run across hooks and threads. It keeps no device selected, so
/// launch work through `launch`. It may serve many runs, change threads between calls, and outlive its
/// provider. One thread at a time. An error that no `end_run` has returned is reported when it is destroyed.
template <class Runtime>
class RunStream : public detail::RunWork<Runtime> {
 public:
  explicit operator bool() const noexcept { return this->state() != nullptr; }

  /// Empties this thread's last-error slot, and reports what was in it. Refused while a run on another
  /// thread records the same stream.
  Status start_run() {
    if (!*this) return this->ended();
    detail::report_pending_error<Runtime>("a run");
    return this->state()->core->recorded.require_free(this->state()->stream);
  }

  /// Returns the run's first error. Waits for the stream only if asked, which is refused inside a caller's
  /// capture.
  Status end_run(Sync sync) { return *this ? this->state()->end(sync) : this->ended(); }

 private:
  friend detail::Access;
  explicit RunStream(detail::SlotLease<detail::RunState<Runtime>> slot) noexcept
      : detail::RunWork<Runtime>(std::move(slot)) {}
};

/// One run as a scope: the provider's device is current from `begin_run` until `end`. It cannot move, and
/// belongs to its thread. Destroying it ends it without a wait and reports any error.
template <class Runtime>
class Run : public detail::RunWork<Runtime> {
 public:
  Run(detail::Internal, detail::SlotLease<detail::RunState<Runtime>> slot,
      detail::DeviceSwitch<Runtime> entered) noexcept
      : detail::RunWork<Runtime>(std::move(slot)), switch_(entered) {}
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  STREAMGUARD_INLINE ~Run() {
    if (this->state()) end_unasked();
  }

  /// As RunStream::end_run. It then gives the stream back and restores the device.
  STREAMGUARD_INLINE Status end(Sync sync) {
    if (!this->state()) return this->ended();
    if (thread_ != detail::thread_key()) {
      return {Errc::wrong_thread,
              "a Run must end on the thread that began it; use acquire() to change threads"};
    }
    Status status = this->state()->end(sync);
    this->give_back();
    detail::keep_first(status, switch_.leave_checked());
    return status;
  }

 private:
  STREAMGUARD_COLD void end_unasked() noexcept {
    if (this->state()->core->process().forked()) return;
    this->state()->cut_short();
    detail::report<Runtime>(end(Sync::no));
  }

  detail::DeviceSwitch<Runtime> switch_;
  const std::uint64_t thread_ = detail::thread_key();
};

STREAMGUARD_END_NAMESPACE
