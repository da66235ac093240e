#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "streamguard/core/detail/share.hpp"
#include "streamguard/core/detail/shared_by_device.hpp"
#include "streamguard/stream/detail/lasting_event.hpp"
#include "streamguard/stream/detail/side_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Side streams]
// The branches of a graph that was cut into chains run on side streams. A set of side streams serves one
// launch stream until the set is idle. All that is launched on one stream is in order anyway, so sharing a
// set adds no dependency, and hundreds of graphs need no more streams than one does.
//
// A branch must not have more compute units or a higher priority than its launch stream has. So a stream with
// a CU mask gets no side streams, and other streams get side streams of the next lower priority. Before HIP
// 7.17 the lower priority also keeps a branch that waits off the hardware queues of the launch stream's
// peers. No result depends on these choices.

/// The side streams of one device. See Note [Spare streams]. Thread-safe.
template <class Runtime>
class SideStreams {
  struct Set;

 public:
  using Stream = typename Runtime::Stream;

  /// Exclusive use of the streams and events that serve one launch stream.
  class Lease {
   public:
    Lease() = default;
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      if (!set_) return;
      set_->mutex.unlock();
      --set_->users;
    }

    /// Returns false if the work has to run on the launch stream, which has a CU mask or has found every set
    /// busy.
    explicit operator bool() const noexcept { return set_ != nullptr; }
    [[nodiscard]] SideStream<Runtime>& stream(std::size_t index) const noexcept {
      return set_->streams[index];
    }
    [[nodiscard]] LastingEvent<Runtime>& event(std::size_t index) const noexcept {
      return set_->events[index];
    }

   private:
    friend SideStreams;
    Set* set_ = nullptr;
  };

  explicit SideStreams(DeviceId device) noexcept : device_(device) {}

  /// Leases a set, and creates the streams and events that the set lacks. The launch stream is not capturing,
  /// and its device is current.
  Status acquire(StreamRef<Runtime> launch, std::size_t streams, std::size_t events, Lease& lease) {
    Client client;
    bool confined = false;
    STREAMGUARD_TRY(launch.identify(client.identity));
    if (!launch.special()) {
      STREAMGUARD_TRY(is_confined(launch.handle, confined));
      STREAMGUARD_TRY(Runtime::stream_priority(launch.handle, client.level));
    }
    Set* set = nullptr;
    if (!confined) STREAMGUARD_TRY(reserve(client, set));
    if (!set) return {};
    set->mutex.lock();
    lease.set_ = set;

    const StreamOptions options{StreamFlags::non_blocking, static_cast<Priority>(client.level + 1)};
    while (set->streams.size() < streams) {
      STREAMGUARD_TRY_ASSIGN(auto stream, OwnedStream<Runtime>::create(device_, options));
      set->streams.emplace_back(std::move(stream));
    }
    while (set->events.size() < events) {
      LastingEvent<Runtime> event;
      STREAMGUARD_TRY(event.create(Runtime::create_event));
      set->events.push_back(std::move(event));
    }
    return {};
  }

 private:
  static constexpr std::size_t max_sets = 64;

  /// A launch stream. A later stream with the same identity may have another priority.
  struct Client {
    std::uint64_t identity = 0;
    int level = 0;
  };

  struct Set {
    Client client;  ///< The client changes under the lock of all sets, and only while there are no users.
    std::atomic<std::size_t> users{0};  ///< The threads that hold `mutex` or are about to.
    std::mutex mutex;
    std::vector<SideStream<Runtime>> streams;
    std::vector<LastingEvent<Runtime>> events;
  };

  /// Tells whether a stream may use only a part of the device.
  Status is_confined(Stream stream, bool& confined) noexcept {
    std::uint64_t all = all_units_.load(std::memory_order_relaxed);
    if (all == 0) {
      STREAMGUARD_TRY(Runtime::compute_units(nullptr, all));
      all_units_.store(all, std::memory_order_relaxed);
    }
    std::uint64_t own = 0;
    STREAMGUARD_TRY(Runtime::compute_units(stream, own));
    confined = own != all;
    return {};
  }

  /// Finds the client's set, an idle one or a new one, and counts the caller as its user.
  Status reserve(Client client, Set*& found) {
    const std::lock_guard<std::mutex> lock{mutex_};
    for (const auto& set : sets_) {
      if (set->client.identity == client.identity && set->client.level == client.level) found = set.get();
    }
    for (std::size_t tried = 0; !found && tried < sets_.size(); ++tried) {
      Set& set = *sets_[next_to_try_++ % sets_.size()];
      bool idle = false;
      if (set.client.level == client.level && set.users == 0) STREAMGUARD_TRY(is_idle(set, idle));
      if (idle) found = &set;
    }
    if (!found && sets_.size() < max_sets) found = sets_.emplace_back(std::make_unique<Set>()).get();
    if (!found) return {};
    found->client = client;
    ++found->users;
    return {};
  }

  /// A query may return the stream's own error and clear it, so a failed query fails the launch.
  static Status is_idle(const Set& set, bool& idle) noexcept {
    idle = true;
    return relaxed<Runtime>([&] {
      for (std::size_t i = 0; idle && i < set.streams.size(); ++i)
        STREAMGUARD_TRY(set.streams[i].is_idle(idle));
      return Status{};
    });
  }

  const DeviceId device_;
  std::atomic<std::uint64_t> all_units_{0};  ///< The null stream's `compute_units`, once they are known.
  std::mutex mutex_;
  std::vector<std::unique_ptr<Set>> sets_;
  std::size_t next_to_try_ = 0;
};

template <class Runtime>
using SharedSideStreams = SharedByDevice<SideStreams<Runtime>>;

}  // namespace detail
STREAMGUARD_END_NAMESPACE
