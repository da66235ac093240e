#pragma once

#include <utility>

#include "streamguard/stream/detail/stream_gate.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Last error]
// A raw launch leaves its failure in the thread's last-error slot, which before HIP 7 any successful call
// empties. So the library reads the slot before its own first call, wherever a failure would otherwise be
// lost, and then returns or reports what it has read.
//   Where a body, a run or a recording begins, the error belongs to earlier code, and `report_pending_error`
//   reports it.
//   Where a body, a run or a recording ends, or takes a step, the error is its own, and its end returns the
//   first error.
//   Any other call on a stream leaves the error to StreamEntry.

template <class Runtime>
STREAMGUARD_INLINE void report_pending_error(const char* opening) noexcept {
  const Status pending = Runtime::take_last_error();
  if (!pending.ok())
    report<Runtime>(annotate(pending, "an error was already pending when %s began", opening));
}

/// What a call on a stream does about the failure of an earlier raw call. "Erasable" means that the runtime
/// would otherwise erase the failure.
enum class OnPending {
  /// The call reports an erasable failure and goes on. In a capture, which lacks the failed work, the call
  /// returns any failure.
  report,
  /// The call returns an erasable failure and does nothing else. In a capture the call returns any failure.
  return_erasable,
  return_any,    ///< The call returns any failure and does nothing else.
  always_go_on,  ///< The call reports what `report` would report or return, and goes on.
};

/// What a call asks of its stream.
struct CallRules {
  const char* action;  ///< The action, as in "cannot <action> stream 0x5612f0".
  OnPending pending = OnPending::report;
  bool refuses_capture = false;
  bool selects_device = true;
  bool touches_stream = true;

  /// Returns these rules for a call that no capture can take.
  [[nodiscard]] constexpr CallRules outside_capture() const noexcept {
    return {action, pending, true, selects_device};
  }
  /// Returns these rules for a call whose usual path needs no current device. The device is still selected
  /// for a special handle or a capture.
  [[nodiscard]] constexpr CallRules on_any_device() const noexcept {
    return {action, pending, refuses_capture, false};
  }
  /// Returns these rules for a call that leaves the stream alone unless it captures, and so needs neither the
  /// device nor the gate.
  [[nodiscard]] constexpr CallRules on_the_host() const noexcept {
    return {action, pending, refuses_capture, false, false};
  }
};

/// The beginning of every call on a stream. An entry checks the stream's device, takes the pending error,
/// selects the device and passes the StreamGate until the entry is destroyed, and asks about capture.
template <class Runtime>
class StreamEntry {
 public:
  using Ref = StreamRef<Runtime>;

  StreamEntry() = default;
  StreamEntry(const StreamEntry&) = delete;
  StreamEntry& operator=(const StreamEntry&) = delete;
  STREAMGUARD_INLINE ~StreamEntry() {
    if (!pending_.ok()) report_pending();
  }

  /// Begins a call of an object on `device`. `owner` names that object, as in "the graph". If the call has a
  /// `second` stream, of any device, the call counts as capturing when either stream captures.
  STREAMGUARD_INLINE Status enter(Ref stream, DeviceId device, const char* owner, const CallRules& rules,
                                  const Ref* second = nullptr) noexcept {
    STREAMGUARD_TRY(stream.require_on(device, owner));
    if (second) STREAMGUARD_TRY(second->require_open());

    keep_first(pending_, rules.pending == OnPending::return_any ? Runtime::take_last_error()
                                                                : Runtime::take_erasable_error());
    const bool returns =
        rules.pending == OnPending::return_any || rules.pending == OnPending::return_erasable;
    if (returns && !pending_.ok()) return take_pending();

    const bool selects = rules.selects_device || stream.special();
    if (selects) STREAMGUARD_TRY(scope_.enter(device));

    CaptureState state{};
    if (!rules.touches_stream && !selects) {
      STREAMGUARD_TRY(Runtime::capture_state_at_launch(stream.handle, state));
      if (state == CaptureState::none) return {};
    }
    STREAMGUARD_TRY(use_.enter(stream));
    STREAMGUARD_TRY(rules.refuses_capture ? Runtime::capture_state(stream.handle, state)
                                          : Runtime::capture_state_at_launch(stream.handle, state));
    if (STREAMGUARD_UNLIKELY(state != CaptureState::none)) {
      if (second) STREAMGUARD_TRY(second_use_.enter(*second));
      return enter_capture(stream, state, rules, selects);
    }
    return second ? enter_second(*second, rules, selects) : Status{};
  }

  /// Begins a call that serves a stream of any device.
  STREAMGUARD_INLINE Status enter(Ref stream, const CallRules& rules) noexcept {
    return enter(stream, stream.device, "", rules);
  }

  /// Whether the call has to add to a capture, which has not failed.
  [[nodiscard]] bool capturing() const noexcept { return capturing_; }
  /// The earlier failure that will be reported, if any.
  [[nodiscard]] const Status& pending() const noexcept { return pending_; }

 private:
  Status take_pending() noexcept { return std::exchange(pending_, {}); }

  Status enter_second(Ref stream, const CallRules& rules, bool selected) noexcept {
    STREAMGUARD_TRY(second_use_.enter(stream));
    CaptureState state{};
    STREAMGUARD_TRY(stream.use([&] { return Runtime::capture_state_at_launch(stream.handle, state); }));
    return state == CaptureState::none ? Status{} : enter_capture(stream, state, rules, selected);
  }

  STREAMGUARD_NOINLINE Status enter_capture(Ref stream, CaptureState state, CallRules rules,
                                            bool selected) noexcept {
    if (rules.refuses_capture || state != CaptureState::active) return stream.refuse(state, rules.action);
    keep_first(pending_, Runtime::take_last_error());
    if (!pending_.ok() && rules.pending != OnPending::always_go_on) return take_pending();
    capturing_ = true;
    return selected ? Status{} : scope_.enter(stream.device);
  }

  STREAMGUARD_COLD void report_pending() const noexcept {
    report<Runtime>(annotate(pending_, "an error was already pending when a call on a stream began"));
  }

  DeviceScope<Runtime> scope_;
  StreamGate::Use use_;
  StreamGate::Use second_use_;
  Status pending_;
  bool capturing_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
