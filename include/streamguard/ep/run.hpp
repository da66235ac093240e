#pragma once

#include <chrono>
#include <utility>

#include "streamguard/core/detail/thread_id.hpp"
#include "streamguard/ep/run_work.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// A provider's stream, for frameworks that split a run across hooks and threads. A RunStream keeps no device
/// selected, so launch work through `launch`. It may serve many runs, change threads between calls, and
/// outlive its provider. Only one thread may use it at a time. An error that no `end_run` has returned is
/// reported when the RunStream is destroyed.
template <class Runtime>
class RunStream : public RunWork<Runtime> {
 public:
  /// Returns false once the RunStream is moved from.
  explicit operator bool() const noexcept { return this->state() != nullptr; }

  /// Empties this thread's last-error slot, and reports what was in it. The call waits while another thread
  /// records the same stream.
  Status start_run() {
    if (!*this) return this->ended();
    detail::report_pending_error<Runtime>("a run");
    return detail::StreamGate::Use{}.enter(this->state()->stream, detail::StreamGate::Purpose::run);
  }

  /// Returns the run's first error. Waits for the stream only if asked, and that wait is refused inside a
  /// caller's capture.
  Status end_run(Sync sync) { return end_until(sync, detail::NoDeadline{}); }

  /// Behaves like `end_run(Sync::yes)`, but fails with `timed_out` once `timeout` has passed. The run is then
  /// still open.
  template <class Rep, class Period>
  Status end_run_for(std::chrono::duration<Rep, Period> timeout) {
    return end_until(Sync::yes, detail::Deadline{timeout});
  }

  /// Gives the stream back, and leaks what ProviderStreams::abandon leaks. This function is for a RunStream
  /// that has outlived its provider, and whose destructor would therefore wait for a GPU that hangs.
  void abandon() noexcept {
    if (*this) detail::abandon_share(this->state()->provider);
    this->give_back();
  }

 private:
  friend detail::Access;
  explicit RunStream(detail::SlotLease<detail::RunState<Runtime>> slot) noexcept
      : RunWork<Runtime>(std::move(slot)) {}

  template <class Limit>
  STREAMGUARD_INLINE Status end_until(Sync sync, Limit deadline) {
    if (!*this) return this->ended();
    auto& run = *this->state();
    if (run.is_done() && sync == Sync::no) return {};
    const typename detail::RunState<Runtime>::Pin pin{run};
    STREAMGUARD_TRY(run.conclude(sync, deadline));
    return run.take_outcome();
  }
};

/// One run as a scope: the provider's device is current from `begin_run` until `end`. A Run cannot move, and
/// belongs to its thread. The destructor ends the run without a wait and reports any error.
template <class Runtime>
class Run : public RunWork<Runtime> {
 public:
  /// Only ProviderStreams::begin_run calls this constructor.
  Run(detail::Internal, detail::SlotLease<detail::RunState<Runtime>> slot,
      detail::DeviceSwitch<Runtime> entered) noexcept
      : RunWork<Runtime>(std::move(slot)), switch_(entered) {}
  /// Only STREAMGUARD_TRY_ASSIGN calls this constructor, which leaves `other` ended.
  Run(detail::Internal, Run& other) noexcept
      : RunWork<Runtime>(static_cast<RunWork<Runtime>&&>(other)),
        switch_(other.switch_),
        thread_(other.thread_) {}
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  /// Ends a run that is still open without a wait, and reports its error.
  STREAMGUARD_INLINE ~Run() {
    if (this->state()) end_unasked();
  }

  /// Ends the run as RunStream::end_run does, and then gives the stream back and restores the device.
  STREAMGUARD_INLINE Status end(Sync sync) { return end_until(sync, detail::NoDeadline{}); }

  /// Behaves like `end(Sync::yes)`, but fails with `timed_out` once `timeout` has passed. The run is then
  /// still open.
  template <class Rep, class Period>
  Status end_for(std::chrono::duration<Rep, Period> timeout) {
    return end_until(Sync::yes, detail::Deadline{timeout});
  }

 private:
  template <class Limit>
  STREAMGUARD_INLINE Status end_until(Sync sync, Limit deadline) {
    if (!this->state()) return this->ended();
    if (thread_ != detail::this_thread()) {
      return {Errc::wrong_thread,
              "a Run must end on the thread that began it; use acquire() to change threads"};
    }
    if (!this->state()->is_done() || sync == Sync::yes) return finish(sync, deadline);
    this->give_back();
    return switch_.leave_checked();
  }

  /// The run is over before any deleter runs, since a deleter may destroy this object.
  template <class Limit>
  STREAMGUARD_NOINLINE Status finish(Sync sync, Limit deadline) noexcept {
    auto& run = *this->state();
    const typename detail::RunState<Runtime>::Pin pin{run};
    Status status = run.conclude(sync, deadline);
    if (status.code() == Errc::timed_out) return status;
    auto selected = switch_;
    this->give_back();
    detail::keep_first(status, run.take_outcome());
    detail::keep_first(status, selected.leave_checked());
    return status;
  }

  STREAMGUARD_COLD void end_unasked() noexcept {
    if (this->state()->provider->process().forked()) return;
    this->state()->cut_short();
    detail::report<Runtime>(end(Sync::no));
  }

  detail::DeviceSwitch<Runtime> switch_;
  const detail::ThreadId thread_ = detail::this_thread();
};

STREAMGUARD_END_NAMESPACE
