#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "streamguard/core/detail/counted.hpp"
#include "streamguard/stream/detail/give_way.hpp"
#include "streamguard/stream/detail/open_recording.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The bytes that some graphs hold between them. The class is thread-safe.
class Tally {
  /// The identity of some scratch, which is 0 for memory that is not shared, and the bytes.
  using Amounts = std::multiset<std::pair<std::uintptr_t, std::size_t>>;

 public:
  /// One graph's part of a tally, which counts for as long as this object lives.
  class Part {
   public:
    explicit Part(Counted<Tally> tally) noexcept : tally_(std::move(tally)) {}
    Part(const Part&) = delete;
    Part& operator=(const Part&) = delete;
    ~Part() {
      for (const auto amount : amounts_) tally_->remove(amount);
    }

    void add(const HeldMemory& held) {
      make_room(amounts_);
      amounts_.push_back(tally_->add(reinterpret_cast<std::uintptr_t>(held.scratch), held.bytes));
    }

   private:
    const Counted<Tally> tally_;
    std::vector<Amounts::iterator> amounts_;
  };

  [[nodiscard]] std::size_t total() const noexcept { return total_.load(std::memory_order_relaxed); }

 private:
  [[nodiscard]] std::size_t largest(std::uintptr_t scratch) const noexcept {
    const auto after = amounts_.upper_bound({scratch, SIZE_MAX});
    return after != amounts_.begin() && std::prev(after)->first == scratch ? std::prev(after)->second : 0;
  }

  Amounts::iterator add(std::uintptr_t scratch, std::size_t bytes) {
    const std::lock_guard<std::mutex> lock{mutex_};
    const std::size_t covered = scratch == 0 ? 0 : (std::min)(bytes, largest(scratch));
    const auto amount = amounts_.insert({scratch, bytes});
    total_ += bytes - covered;
    return amount;
  }

  void remove(Amounts::iterator amount) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    const auto [scratch, bytes] = *amount;
    amounts_.erase(amount);
    total_ -= bytes - (scratch == 0 ? 0 : (std::min)(bytes, largest(scratch)));
  }

  std::mutex mutex_;
  Amounts amounts_;
  std::atomic<std::size_t> total_{0};
};

/// What one graph of a cache holds. The object lives for as long as the cache keeps the graph, and does not
/// change once it is shared.
struct GraphCost {
  using Suit = GraphHolder::Suit;

  explicit GraphCost(Counted<Tally> tally) noexcept : part(std::move(tally)) {}

  Tally::Part part;
  Participants participants;
  std::vector<std::size_t> pooled;  ///< The bytes of each participant.
  std::size_t bytes = 0;            ///< The bytes of the participants and of the runtime.
  /// Whether the graph keeps objects whose memory is not counted, such as attachments.
  bool keeps_more = false;
  std::vector<Liveness> stream_values;  ///< See Ties::stream_values.

  /// Returns whether the graph will never be launched as it is, since it keeps memory or a StreamLocal value
  /// that is gone.
  [[nodiscard]] bool is_stale() const noexcept {
    const auto has_ended = [](const Liveness& value) { return value.ended(); };
    const auto has_lost = [](const auto& each) { return each.second->has_lost_block(); };
    return std::any_of(stream_values.begin(), stream_values.end(), has_ended) ||
           std::any_of(participants.begin(), participants.end(), has_lost);
  }

  [[nodiscard]] bool has_blocks() const noexcept {
    return std::any_of(pooled.begin(), pooled.end(), [](std::size_t each) { return each > 0; });
  }

  /// Takes the pools' locks.
  [[nodiscard]] bool is_outgrown() const noexcept {
    return std::any_of(participants.begin(), participants.end(),
                       [](const auto& each) { return each.second->held().is_outgrown; });
  }

  /// Returns how well dropping the graph would serve, and adds the bytes that may come back to `expected`.
  Suit suit(const Shortage& shortage, std::size_t& expected) const noexcept {
    std::size_t own = shortage.is_within_pool ? 0 : bytes;
    for (std::size_t i = 0; shortage.is_within_pool && i < participants.size(); ++i)
      own += participants[i].first == shortage.pool ? pooled[i] : 0;
    expected += own;
    if (own > 0) return Suit::certain;
    return keeps_more ? Suit::possible : Suit::useless;
  }
};

/// Counts the bytes of one cache's graphs against its bound. The class is thread-safe.
template <class Runtime>
class GraphBytes {
 public:
  /// A `bound` of 0 stands for a quarter of the device's memory.
  GraphBytes(DeviceId device, std::size_t bound) : device_(device), bound_(bound) {}

  /// Returns the bytes of the graphs that the cache keeps.
  [[nodiscard]] std::size_t kept() const noexcept { return kept_->total(); }

  /// Returns the further bytes of the graphs that were dropped, and wait for their launches.
  [[nodiscard]] std::size_t leaving() const noexcept {
    const std::size_t all = alive_->total();
    return all - (std::min)(all, kept());
  }

  /// The bound is known once a graph has been counted.
  [[nodiscard]] std::size_t bound() const noexcept { return bound_.load(std::memory_order_relaxed); }

  /// Returns the part that a graph's recording is to keep, so that the graph counts until it is freed.
  [[nodiscard]] Counted<Tally::Part> make_part() const { return Counted<Tally::Part>::make(alive_); }

  /// Counts a new graph, whose recording keeps `alive` and so many objects in all.
  Result<Counted<GraphCost>> count(Tally::Part& alive, const Participants& participants, std::size_t objects,
                                   std::size_t runtime_bytes) {
    if (bound() == 0) {
      std::size_t total = 0;
      STREAMGUARD_TRY(Runtime::device_memory(device_, total));
      bound_ = total / 4;
    }
    auto cost = Counted<GraphCost>::make(kept_);
    const auto add = [&](const HeldMemory& held) {
      alive.add(held);
      cost->part.add(held);
      cost->bytes += held.bytes;
    };
    add({nullptr, runtime_bytes});
    cost->participants = participants;
    for (const auto& each : participants) {
      const HeldMemory held = each.second->held();
      add(held);
      add({nullptr, held.own_bytes});
      cost->pooled.push_back(held.bytes + held.own_bytes);
      if (cost->pooled.back() > 0) --objects;
    }
    cost->keeps_more = objects > 0;
    return cost;
  }

 private:
  const DeviceId device_;
  std::atomic<std::size_t> bound_;
  const Counted<Tally> kept_ = Counted<Tally>::make();
  const Counted<Tally> alive_ = Counted<Tally>::make();
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
