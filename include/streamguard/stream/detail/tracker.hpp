#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <type_traits>
#include <utility>
#include <vector>

#include "streamguard/core/detail/counted.hpp"
#include "streamguard/core/detail/handle.hpp"
#include "streamguard/core/detail/share.hpp"
#include "streamguard/core/detail/unlink.hpp"
#include "streamguard/stream/borrowed_stream.hpp"
#include "streamguard/stream/detail/mark.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Recycles the marks of one device, and frees objects once a mark is reached. Thread-safe.
template <class Runtime>
class Tracker {
 public:
  using SharedMark = detail::SharedMark<Runtime>;

 private:
  struct Entry {
    // The identity and the time are those of the mark. They are not a std::pair, on which clang 15 crashes
    // when it compiles HIP as C++20.
    std::uint64_t identity;
    Clock::time_point time;
    mutable SharedMark mark;
    mutable std::shared_ptr<const void> payload;
    std::size_t weight = 0;  ///< What the payload's executable graphs count towards `crowd`.
    Entry* next = nullptr;   ///< The next entry that has a weight.

    friend bool operator<(const Entry& a, const Entry& b) noexcept {
      return a.identity != b.identity ? a.identity < b.identity : a.time < b.time;
    }
  };
  using Entries = std::multiset<Entry>;

 public:
  /// Room for one entry, taken beforehand so that `retire` cannot fail.
  using SpareEntry = typename Entries::node_type;

  explicit Tracker(DeviceId device) noexcept : device_(device) {}
  Tracker(const Tracker&) = delete;
  Tracker& operator=(const Tracker&) = delete;
  ~Tracker() { report<Runtime>(drain({})); }

  [[nodiscard]] DeviceId device() const noexcept { return device_; }
  [[nodiscard]] std::size_t pending() const noexcept { return pending_.load(std::memory_order_acquire); }

  // Marks. Every share of a mark goes back through `recycle`.

  /// Gives a mark that nobody else holds. The device must be current.
  Status take_mark(SharedMark& mark) {
    {
      const std::lock_guard<std::mutex> lock{mutex_};
      if (!spare_.empty()) {
        mark = std::move(spare_.back());
        spare_.pop_back();
        return {};
      }
      if (spare_.capacity() < max_spare_marks && ++made_ > spare_.capacity()) spare_.reserve(2 * made_);
    }
    SharedMark made = SharedMark::make(device_);
    STREAMGUARD_TRY(made->create());
    mark = std::move(made);
    return {};
  }

  void recycle(SharedMark& share) noexcept {
    if (!share) return;
    SharedMark last;  // If there is no room for the mark, it is destroyed outside the lock.
    const std::lock_guard<std::mutex> lock{mutex_};
    if (!share.unique()) return share.reset();
    last = std::move(share);
    if (spare_.size() < spare_.capacity()) spare_.push_back(std::move(last));
  }

  // Releasing

  static SpareEntry make_spare_entry() {
    Entries one;
    return one.extract(one.insert(Entry{}));
  }

  /// Keeps `payload` until the mark is reached. `execs` is the number of executable graphs in it.
  void retire(SpareEntry spare_entry, SharedMark mark, std::shared_ptr<const void> payload,
              std::size_t execs = 0) noexcept {
    const std::size_t weight = (std::min)(execs, max_weight);
    Entry& entry = spare_entry.value();
    entry = {mark->identity(), mark->time(), std::move(mark), std::move(payload), weight};
    const std::lock_guard<std::mutex> lock{mutex_};
    if (weight > 0) {
      entry.next = std::exchange(first_weighted_, &entry);
      weight_.fetch_add(weight, std::memory_order_relaxed);
    }
    entries_.insert(std::move(spare_entry));
    free_.store(&free_entries, std::memory_order_relaxed);
    pending_.fetch_add(1, std::memory_order_release);
  }

  /// Frees what is finished, without waiting. The caller must hold no lock, since this function runs users'
  /// destructors.
  Status collect() noexcept {
    return pending() == 0 ? Status{} : free_.load(std::memory_order_relaxed)(*this, nullptr);
  }

  /// Waits for all the entries that the tracker has now, and frees them.
  Status drain(Deadline deadline) noexcept {
    return pending() == 0 ? Status{} : free_.load(std::memory_order_relaxed)(*this, &deadline);
  }

  /// Returns whether too many executable graphs wait behind the stream's work, or with no stream behind that
  /// of all streams together. Frees nothing, and reports an error. The device must be current. See
  /// Note [Running ahead].
  [[nodiscard]] bool is_crowded(std::optional<StreamRef<Runtime>> stream = {}) noexcept {
    std::size_t unfinished = 0;
    if (weight_.load(std::memory_order_relaxed) >= crowd)
      report<Runtime>(weigh_unfinished(stream, unfinished));
    return unfinished >= crowd;
  }

 private:
  static constexpr std::size_t max_spare_marks = 256;
  static constexpr std::size_t crowd = 32;
  /// It takes several versions to make a crowd, however many pieces each has.
  static constexpr std::size_t max_weight = crowd / 4;

  STREAMGUARD_NOINLINE Status weigh_unfinished(std::optional<StreamRef<Runtime>> stream,
                                               std::size_t& sum) noexcept {
    std::uint64_t identity = 0;
    if (stream) STREAMGUARD_TRY(stream->identify(identity));
    return relaxed<Runtime>([&] {
      const std::lock_guard<std::mutex> lock{mutex_};
      for (const Entry* entry = first_weighted_; entry && sum < crowd; entry = entry->next) {
        bool done = true;
        if (!stream || entry->identity == identity) STREAMGUARD_TRY(entry->mark->poll(done));
        if (!done) sum += entry->weight;
      }
      return Status{};
    });
  }

  /// Frees the finished entries. The call waits only if there is a deadline, which may be endless.
  static Status free_entries(Tracker& self, const Deadline* deadline) noexcept {
    const Clock::time_point now = Clock::now();
    Status waited;
    Status status = clean_up_on<Runtime>(self.device_, [&] {
      bool finished = false;
      if (!deadline) return self.free_finished((Clock::time_point::max)(), false, finished);
      Status failure;
      waited = deadline->poll("the work that the release queue waits for", [&](bool& all) {
        keep_first(failure, self.free_finished(now, true, all));
        return Status{};
      });
      return failure;
    });
    return status.ok() ? waited : status;
  }

  /// Polls the first entries of each stream. `all` tells whether no entry from before `until` is left.
  Status free_finished(Clock::time_point until, bool draining, bool& all) noexcept {
    Status status;
    Entries finished;
    all = true;
    {
      const std::lock_guard<std::mutex> lock{mutex_};
      for (auto entry = entries_.begin(); entry != entries_.end();) {
        if (is_reached(*entry->mark, draining, status)) {
          if (entry->weight > 0) {
            unlink_node(first_weighted_, *entry);
            weight_.fetch_sub(entry->weight, std::memory_order_relaxed);
          }
          finished.insert(finished.end(), entries_.extract(entry++));
          continue;
        }
        all = all && entry->time > until;
        entry = entries_.upper_bound({entry->identity, (Clock::time_point::max)(), {}, {}});
      }
      pending_.fetch_sub(finished.size(), std::memory_order_relaxed);
    }
    for (const Entry& entry : finished) {
      entry.payload.reset();
      recycle(entry.mark);
    }
    return status;
  }

  /// A poll fails permanently only if the device is lost, and the device's work is then lost too. A drain has
  /// to end even then.
  static bool is_reached(const Mark<Runtime>& mark, bool draining, Status& first_error) noexcept {
    bool done = false;
    Status status = mark.poll(done);
    if (status.ok()) return done;
    keep_first(first_error, std::move(status));
    return draining && (!mark.poll(done).ok() || done);
  }

  const DeviceId device_;
  std::atomic<std::size_t> pending_{0};
  /// The first entry sets this pointer to `free_entries`. See Note [Pay for what is used].
  std::atomic<Status (*)(Tracker&, const Deadline*) noexcept> free_{nullptr};
  std::mutex mutex_;
  Entries entries_;
  Entry* first_weighted_ = nullptr;
  std::atomic<std::size_t> weight_{0};  ///< The sum of the entries' weights.
  std::vector<SharedMark> spare_;
  std::size_t made_ = 0;
};

/// The latest of a series of marks, such as the ends of one graph's launches. A marker allows one user at a
/// time, except that the const members are thread-safe with each other. Its tracker must outlive it.
template <class Runtime>
class Marker {
 public:
  using SharedMark = typename Tracker<Runtime>::SharedMark;

  explicit Marker(Tracker<Runtime>& tracker) noexcept : tracker_(&tracker) {}
  Marker(Marker&&) noexcept = default;
  Marker& operator=(Marker&&) = delete;
  ~Marker() { clear(); }

  /// Returns the latest mark, or null before the first mark.
  [[nodiscard]] const Mark<Runtime>* latest() const noexcept { return latest_.get(); }

  /// Returns a share of the latest mark, or null before the first mark. The shared mark stays where it is
  /// when the marker moves on.
  SharedMark share() noexcept {
    shared_ = true;
    return latest_;
  }

  /// Creates what `mark` needs, so that a failure can come before any work is queued. The stream is not
  /// capturing, and its device is current.
  STREAMGUARD_INLINE Status prepare(StreamRef<Runtime> stream) {
    STREAMGUARD_TRY(stream.identify(identity_));
    return is_on_this_stream() && !shared_ && !next_ ? Status{} : prepare_other_mark();
  }

  /// Makes the stream follow the latest mark, unless the stream does so anyway. Call `prepare` first.
  STREAMGUARD_INLINE Status precede(StreamRef<Runtime> stream) const noexcept {
    return !latest_ || is_on_this_stream() ? Status{} : latest_->precede(stream);
  }

  /// Moves the marker behind the work queued so far. Call `prepare` first. After an error nothing has
  /// changed.
  STREAMGUARD_INLINE Status try_mark(StreamRef<Runtime> stream) noexcept {
    STREAMGUARD_TRY((next_ ? next_ : latest_)->place(stream, identity_));
    if (next_) advance();
    return {};
  }

  /// Calls `try_mark`, and `place_again_or_wait` if that fails.
  STREAMGUARD_INLINE Status mark(StreamRef<Runtime> stream) noexcept {
    Status status = try_mark(stream);
    if (!status.ok()) place_again_or_wait<Runtime>(stream.handle, [&] { return try_mark(stream); });
    return status;
  }

  void clear() noexcept {
    if (latest_) tracker_->recycle(latest_);
    if (next_) tracker_->recycle(next_);
  }

 private:
  [[nodiscard]] bool is_on_this_stream() const noexcept {
    return latest_ && latest_->identity() == identity_;
  }

  STREAMGUARD_NOINLINE Status prepare_other_mark() {
    if (!next_ && (!latest_ || shared_)) STREAMGUARD_TRY(tracker_->take_mark(next_));
    return (next_ ? next_ : latest_)->prepare(identity_);
  }

  STREAMGUARD_NOINLINE void advance() noexcept {
    tracker_->recycle(latest_);
    latest_ = std::move(next_);
    shared_ = false;
  }

  Tracker<Runtime>* tracker_;
  SharedMark latest_;
  SharedMark next_;
  std::uint64_t identity_ = 0;  ///< The identity of the stream that `prepare` was last given.
  bool shared_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
