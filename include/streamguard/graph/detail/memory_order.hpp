#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/graph/detail/executable.hpp"
#include "streamguard/graph/detail/memory_watch.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Undeclared memory]
// A library may own one scratch buffer, and keep its users apart by running all their work on a stream of its
// own. A replay bypasses that stream. So each block or allocation that a cache's graphs point into, and that
// their keys do not declare, belongs to a Sequence, and a launch enters the sequences of its graph. A graph
// puts all the memory that it is the first to name into one sequence, so a launch usually enters one or two.
//
// Nothing tells what an eager call uses. It therefore follows the graphs that name undeclared memory from
// outside the library's pools, and they follow it. A sequence of pooled blocks sleeps until a second graph
// joins it, so that a graph with blocks of its own costs no more than its launch.

/// Orders the work of one cache that may use the same undeclared memory. The class is thread-safe. The
/// streams are not capturing, and the device must be current.
template <class Runtime>
class MemoryOrder : public std::enable_shared_from_this<MemoryOrder<Runtime>> {
  struct Group;
  using SharedGroup = std::shared_ptr<Group>;

 public:
  using Ref = StreamRef<Runtime>;
  using Graph = typename Executable<Runtime>::Shared;

  /// One graph's place in the order. The graph keeps this object until its launches are done.
  class Member {
   public:
    explicit Member(std::shared_ptr<MemoryOrder> order) noexcept : order_(std::move(order)) {}
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member() {
      const std::lock_guard<std::mutex> lock{order_->mutex_};
      for (const std::uintptr_t start : starts_) {
        const auto named = order_->named_.find(start);
        if (--named->second.graphs == 0) order_->named_.erase(named);
      }
    }

    /// Makes the stream follow the eager calls that the graph's earlier launches have not followed.
    STREAMGUARD_INLINE Status follow_eager_calls(Ref stream) {
      return !foreign_ || followed_.load() == order_->eager_calls_.load()
                 ? Status{}
                 : order_->follow_eager(*this, stream);
    }

   private:
    friend MemoryOrder;
    const std::shared_ptr<MemoryOrder> order_;
    std::vector<std::uintptr_t> starts_;
    Sequences<Runtime> sequences_;
    SharedGroup own_;
    bool foreign_ = false;  ///< Whether some of the memory is not from the library's pools.
    std::atomic<std::uint64_t> followed_{0};
  };

  explicit MemoryOrder(DeviceId device) noexcept : device_(device) {}

  /// Gives the graph its place by its footprint, from its next launch on, which will be on `stream`. `member`
  /// is the place that it has had, or null, and is added to `retired`.
  Status place(const Graph& graph, const Footprint& footprint, Ref stream, std::shared_ptr<Member>& member,
               Resources& retired) {
    make_room(retired);
    std::shared_ptr<Member> next;
    if (!footprint.blocks.empty() || !footprint.allocations.empty()) {
      next = share<Member>(this->shared_from_this());
      if (member) next->own_ = member->own_;
      for (const SharedGroup& group : join(*next, graph, footprint)) {
        next->sequences_.push_back(group->sequence);
        STREAMGUARD_TRY(wake_if_shared(*group, graph, stream));
      }
      sort_sequences(next->sequences_);
    }
    retired.push_back(graph->run_in({next, next ? &next->sequences_ : nullptr}));
    member = std::move(next);
    return {};
  }

  /// Makes the stream follow the graphs whose memory its next eager call could use.
  Status follow_graphs(Ref stream) {
    Sequences<Runtime> pending;
    {
      const std::lock_guard<std::mutex> lock{mutex_};
      for (const auto& weak : foreign_) {
        const SharedGroup group = weak.lock();
        if (group && !group->sequence->is_settled()) pending.push_back(group->sequence);
      }
    }
    return follow(pending, stream);
  }

  /// Notes that an eager call has queued its work on the stream.
  Status note_eager_call(Ref stream) {
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(stream.identify(identity));
    const std::lock_guard<std::mutex> lock{mutex_};
    auto lane = lanes_.find(identity);
    if (lane == lanes_.end()) {
      STREAMGUARD_TRY(drop_finished_lanes());
      lane = lanes_.insert({identity, Counted<Sequence<Runtime>>::make(device_)}).first;
    }
    STREAMGUARD_TRY(lane->second->enter(stream, {}));
    Status status = lane->second->leave(stream);
    ++eager_calls_;
    return status;
  }

 private:
  struct Group {
    Counted<Sequence<Runtime>> sequence;
    /// The graph that has the sequence to itself while that sleeps.
    std::weak_ptr<Executable<Runtime>> first;
    std::atomic<bool> foreign{false};
  };

  struct Named {
    SharedGroup group;
    std::size_t graphs;
  };

  std::vector<SharedGroup> join(Member& member, const Graph& graph, const Footprint& footprint) {
    std::vector<SharedGroup> groups;
    member.foreign_ = !footprint.allocations.empty();
    member.starts_.reserve(footprint.blocks.size() + footprint.allocations.size());
    if (!member.own_) member.own_ = share<Group>(Counted<Sequence<Runtime>>::make(device_, false), graph);
    const std::lock_guard<std::mutex> lock{mutex_};
    for (const auto* starts : {&footprint.blocks, &footprint.allocations}) {
      for (const std::uintptr_t start : *starts) {
        Named& named = named_.insert({start, {member.own_, 0}}).first->second;
        ++named.graphs;
        member.starts_.push_back(start);
        if (std::find(groups.begin(), groups.end(), named.group) == groups.end())
          groups.push_back(named.group);
        if (starts == &footprint.blocks || named.group->foreign) continue;
        foreign_.erase(
            std::remove_if(foreign_.begin(), foreign_.end(), [](const auto& weak) { return weak.expired(); }),
            foreign_.end());
        foreign_.push_back(named.group);
        named.group->foreign = true;
      }
    }
    return groups;
  }

  /// A sequence that wakes has missed the launches of its first graph, so it begins behind them.
  static Status wake_if_shared(Group& group, const Graph& graph, Ref stream) {
    const Graph first = group.first.lock();
    if ((first == graph && !group.foreign) || !group.sequence->wake() || !first) return {};
    STREAMGUARD_TRY(first->precede(stream));
    InSequences<Runtime> in_order{&group.sequence, 1, stream};
    STREAMGUARD_TRY(in_order.enter());
    return in_order.leave();
  }

  STREAMGUARD_NOINLINE Status follow_eager(Member& member, Ref stream) {
    Sequences<Runtime> pending;
    std::unique_lock<std::mutex> lock{mutex_};
    const std::uint64_t calls = eager_calls_;
    for (const auto& lane : lanes_) {
      if (!lane.second->is_settled()) pending.push_back(lane.second);
    }
    lock.unlock();
    STREAMGUARD_TRY(follow(pending, stream));
    // The graph's launch on another thread may come first, and follows this stream only through the sequence.
    InSequences<Runtime> in_order{member.sequences_, stream};
    if (!pending.empty()) STREAMGUARD_TRY(in_order.enter());
    STREAMGUARD_TRY(in_order.leave());
    member.followed_ = calls;
    return {};
  }

  static Status follow(const Sequences<Runtime>& sequences, Ref stream) noexcept {
    std::uint64_t identity = 0;
    if (!sequences.empty()) STREAMGUARD_TRY(stream.identify(identity));
    for (const auto& sequence : sequences) STREAMGUARD_TRY(sequence->precede(stream, identity));
    return {};
  }

  /// Streams come and go, so the lanes of those whose work is done must not pile up.
  Status drop_finished_lanes() noexcept {
    constexpr std::size_t few = 16;
    for (auto lane = lanes_.begin(); lanes_.size() >= few && lane != lanes_.end();) {
      STREAMGUARD_TRY(lane->second->settle());
      lane = lane->second->is_settled() ? lanes_.erase(lane) : std::next(lane);
    }
    return {};
  }

  const DeviceId device_;
  std::atomic<std::uint64_t> eager_calls_{0};
  std::mutex mutex_;
  std::unordered_map<std::uintptr_t, Named> named_;  ///< Each block or allocation, by its start.
  std::vector<std::weak_ptr<Group>> foreign_;        ///< The groups with memory from outside the pools.
  /// The eager calls of each stream, by the stream's identity.
  std::unordered_map<std::uint64_t, Counted<Sequence<Runtime>>> lanes_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
