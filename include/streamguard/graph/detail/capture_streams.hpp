#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/graph/detail/escape_watch.hpp"
#include "streamguard/stream/detail/ordering.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The streams of one capture: its origin and its forks. The device must be current.
template <class Runtime>
class CaptureStreams {
 public:
  using Ref = StreamRef<Runtime>;

  CaptureStreams(CaptureContext<Runtime>& context, EscapeWatch<Runtime>& watch) noexcept
      : context_(context), watch_(watch), origin_{nullptr, context.device()} {}

  [[nodiscard]] Ref origin() const noexcept { return origin_; }

  [[nodiscard]] bool has(Ref stream) const noexcept {
    const auto is_it = [&](const Branch& branch) { return branch.stream.handle == stream.handle; };
    return stream.handle == origin_.handle || std::any_of(branches_.begin(), branches_.end(), is_it);
  }

  /// Takes `given`, or else a stream of the context, which is a `blocking` one or not.
  Status choose_origin(std::optional<Ref> given, bool blocking) {
    if (!given) return lease(origin_, blocking);
    STREAMGUARD_TRY(given->require_on(origin_.device, "the recorder"));
    if (given->null()) return {Errc::invalid_argument, "the null stream cannot be captured"};
    origin_ = {given->handle, given->device, KnownIdentity::recorded};
    borrowed_ = true;
    StreamEntry<Runtime> entry;
    return entry.enter(*given, CallRules{"begin a capture on"}.outside_capture());
  }

  /// Where the runtime cannot fork, `from` serves as its own branch, which keeps every ordering. A branch
  /// whose work `from` has joined is used again, since reusing it adds no edge.
  Status fork(Ref from, Ref& stream) {
    stream = from;
    if (!Runtime::forks_leave_capture()) return {};
    std::vector<Node> tips;
    for (Branch& branch : branches_) {
      if (branch.joined_into != from.handle) continue;
      branch.joined_into = nullptr;
      STREAMGUARD_TRY(read_tips(branch.stream, tips));
      if (tips != branch.joined_tips) continue;
      stream = branch.stream;
      STREAMGUARD_TRY(read_tips(from, tips));
      return tips.empty() ? Status{}
                          : Runtime::Graphs::continue_after(stream.handle, tips.data(), tips.size());
    }
    make_room(branches_);
    STREAMGUARD_TRY(lease(stream));
    STREAMGUARD_TRY(fork_capture(stream, from));
    branches_.push_back({stream});
    return {};
  }

  Status join(Ref into, Ref stream) {
    if (into.handle == stream.handle) return {};
    STREAMGUARD_TRY(Runtime::join_in_capture(into.handle, stream.handle));
    for (Branch& branch : branches_) {
      if (branch.stream.handle != stream.handle) continue;
      branch.joined_into = nullptr;
      STREAMGUARD_TRY(read_tips(stream, branch.joined_tips));
      branch.joined_into = into.handle;
    }
    return {};
  }

  /// Joins every branch into the origin before the capture ends. `require_member(stream)` tells whether a
  /// branch is still in the capture.
  template <class Check>
  Status join_all(const Check& require_member) const noexcept {
    for (const Branch& branch : branches_) {
      STREAMGUARD_TRY(require_member(branch.stream));
      STREAMGUARD_TRY(Runtime::join_in_capture(origin_.handle, branch.stream.handle));
    }
    return {};
  }

  /// Forks every branch again after another capture has begun on the origin, so that the body can go on using
  /// its forks.
  Status fork_all() noexcept {
    for (Branch& branch : branches_) {
      STREAMGUARD_TRY(fork_capture(branch.stream, origin_));
      branch.joined_tips.clear();
    }
    return {};
  }

  /// Waits, after the capture, for whatever the runtime ran at once in place of recording it.
  Status sync() const noexcept {
    STREAMGUARD_TRY(view(origin_).sync());
    for (const Branch& branch : branches_) STREAMGUARD_TRY(view(branch.stream).sync());
    return {};
  }

  void give_back() noexcept { leases_.clear(); }

  /// Gives the streams back after a capture that failed with `cause`. Replaces the owned streams that the
  /// capture left unusable, and names an unusable borrowed stream in the error.
  Status give_back_checked(const Status& cause) noexcept {
    CaptureState state{};
    for (const auto& slot : std::exchange(leases_, {})) {
      if (!Runtime::capture_state(slot->get(), state).ok() || state != CaptureState::none)
        slot.value().reset();
    }
    if (!borrowed_) return {};
    STREAMGUARD_TRY(Runtime::capture_state(origin_.handle, state));
    if (state == CaptureState::none) return {};
    const Status named =
        error(Errc::stream_unusable, "stream %p on device %d cannot be repaired, so replace it%s%s",
              origin_.address(), origin_.device.value(),
              cause.ok() ? "" : "; its capture failed first: ", cause.text());
    return {named.code(), named.text(), cause.native()};
  }

  /// Gives up the streams of a capture that cannot be ended. The streams are still in that capture, so nobody
  /// else may have them.
  void abandon() noexcept {
    for (auto& slot : leases_) slot.abandon();
  }

 private:
  using Node = typename Runtime::Node;

  struct Branch {
    Ref stream;
    typename Runtime::Stream joined_into = nullptr;
    std::vector<Node> joined_tips{};
  };

  Status lease(Ref& stream, bool blocking = false) {
    make_room(leases_);
    auto slot = (blocking ? context_.streams->blocking_slots : context_.streams->slots).acquire();
    StreamOptions options;
    options.flags = blocking ? StreamFlags::blocking : StreamFlags::non_blocking;
    STREAMGUARD_TRY(slot.fill([&] { return OwnedStream<Runtime>::create(origin_.device, options); }));
    stream = ref(slot->borrow());
    leases_.push_back(std::move(slot));
    return watch_.add_private(stream, blocking);
  }

  static Status read_tips(Ref stream, std::vector<Node>& tips) {
    typename Runtime::CaptureInfo capture;
    STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    tips.assign(capture.tips, capture.tips + capture.tip_count);
    return {};
  }

  CaptureContext<Runtime>& context_;
  EscapeWatch<Runtime>& watch_;
  Ref origin_;
  bool borrowed_ = false;
  std::vector<SlotLease<OwnedStream<Runtime>>> leases_;
  std::vector<Branch> branches_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
