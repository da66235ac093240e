#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "streamguard/stream/detail/tracker.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Waits with a deadline for streams that other runs keep busy, which may never be found idle. The class
/// therefore marks the work queued so far. A mark that timed out serves the next wait too: new marks would
/// fill the queue of a stream that hangs, and then the runtime blocks. The class is thread-safe.
template <class Runtime>
class TimedWaits {
 public:
  explicit TimedWaits(Tracker<Runtime>& tracker) noexcept : tracker_(tracker) {}

  static Status wait(StreamRef<Runtime> stream, NoDeadline) noexcept { return view(stream).sync(); }

  Status wait(StreamRef<Runtime> stream, Deadline deadline) noexcept {
    if (deadline.endless()) return wait(stream, NoDeadline{});
    return name_if_late(without_throwing([&] { return wait_for_mark(stream, deadline); }), stream);
  }

 private:
  using SharedMark = typename Tracker<Runtime>::SharedMark;

  static constexpr std::size_t max_overdue = 256;

  Status wait_for_mark(StreamRef<Runtime> stream, Deadline deadline) {
    constexpr CallRules rules = CallRules{"wait for"}.outside_capture();
    StreamGate::Use use;
    bool done = false;
    STREAMGUARD_TRY(use.enter_to_wait(stream, deadline, done));
    if (done) return {};
    std::uint64_t identity = 0;
    {
      StreamEntry<Runtime> entry;
      STREAMGUARD_TRY(entry.enter(stream, rules));
      STREAMGUARD_TRY(stream.identify(identity));
    }
    SharedMark mark = take_overdue(identity);
    if (mark) STREAMGUARD_TRY(reach(mark, deadline));
    STREAMGUARD_TRY_ASSIGN(const bool idle, view(stream).query());
    if (idle) return {};
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(stream, rules));
    STREAMGUARD_TRY(tracker_.take_mark(mark));
    STREAMGUARD_TRY(mark->place(stream, identity));
    return reach(mark, deadline);
  }

  Status reach(SharedMark& mark, Deadline deadline) {
    Status status = mark->wait_on_host(deadline);
    if (status.code() != Errc::timed_out) {
      tracker_.recycle(mark);
      return status;
    }
    const std::lock_guard<std::mutex> lock{mutex_};
    if (overdue_.size() == max_overdue) overdue_.erase(overdue_.begin());
    overdue_.push_back(std::move(mark));
    return status;
  }

  SharedMark take_overdue(std::uint64_t identity) {
    const std::lock_guard<std::mutex> lock{mutex_};
    const auto found = std::find_if(overdue_.begin(), overdue_.end(),
                                    [&](const SharedMark& mark) { return mark->identity() == identity; });
    if (found == overdue_.end()) return {};
    SharedMark mark = std::move(*found);
    overdue_.erase(found);
    return mark;
  }

  Tracker<Runtime>& tracker_;
  std::mutex mutex_;
  std::vector<SharedMark> overdue_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
