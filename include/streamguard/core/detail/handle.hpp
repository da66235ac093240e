#pragma once

#include <memory>
#include <new>
#include <utility>

#include "streamguard/core/detail/abandoned.hpp"
#include "streamguard/core/detail/access.hpp"
#include "streamguard/core/detail/shared_by_device.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Closing]
// The state of a public object is shared: with copies of that object, with what it has lent out, and with any
// of its own calls that runs a user's code, since a body or a deleter may close or move the object. The last
// holder destroys the state. So closing has one form, the destructors, and `close` returns what the
// destructors report.

/// In a child process the last share leaves the state alone. A State has `process()`. See Note [Fork].
template <class State>
std::shared_ptr<State> share_state(State* state) {
  return {state, DeleteUnlessForked{}};
}

/// Gives up an owning pointer without destroying it.
template <class Pointer>
void leak(Pointer pointer) noexcept {
  alignas(Pointer) unsigned char never_destroyed[sizeof(Pointer)];
  new (never_destroyed) Pointer(std::move(pointer));
}

/// Leaks a share, so that its state never has a last holder who would wait for the GPU.
template <class State>
void abandon_share(std::shared_ptr<State> share) noexcept {
  if (!share) return;
  has_abandoned() = true;
  SharedList::of_this_code().forget_all();
  leak(std::move(share));
}

/// The base of the public objects that are a share of a State, which has `device()` and `process()`.
template <class State>
class Handle {
 public:
  /// Returns false once the object is closed or moved from.
  explicit operator bool() const noexcept { return state_ != nullptr; }
  /// The device that the object serves, also once the object is closed.
  [[nodiscard]] DeviceId device() const noexcept { return device_; }

  /// Does now what the destructor would, and returns what the destructor could only report. Closing twice is
  /// no error.
  Status close() noexcept {
    std::shared_ptr<State> state = std::move(state_);
    if (!state) return {};
    if (state->process().forked()) return forked(type_);
    return returning_reports([&] { state.reset(); });
  }

  /// Closes the object and leaks what it holds, so that nothing waits for a GPU that hangs. What the object
  /// shares with other objects then never has a last holder.
  void abandon() noexcept { abandon_share(std::move(state_)); }

 protected:
  /// `type` is the public name, for errors.
  Handle(const char* type, std::shared_ptr<State> state) noexcept
      : type_(type), device_(state ? state->device() : DeviceId{-1}), state_(std::move(state)) {}
  Handle(const Handle&) noexcept = default;
  Handle(Handle&&) noexcept = default;
  Handle& operator=(const Handle&) noexcept = default;
  Handle& operator=(Handle&&) noexcept = default;
  ~Handle() = default;

  Status closed() const noexcept { return detail::closed(type_); }
  /// Returns another share of the state, for a call that runs a user's code.
  [[nodiscard]] std::shared_ptr<State> hold() const noexcept { return state_; }

 private:
  const char* type_;
  DeviceId device_;

 protected:
  std::shared_ptr<State> state_;
};

/// A base that removes the copy members from a Handle.
struct MoveOnly {
  MoveOnly() = default;
  MoveOnly(MoveOnly&&) = default;
  MoveOnly& operator=(MoveOnly&&) = default;
  ~MoveOnly() = default;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
