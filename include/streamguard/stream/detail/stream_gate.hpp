#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <utility>

#include "streamguard/core/detail/cache_line_size.hpp"
#include "streamguard/core/detail/deadline.hpp"
#include "streamguard/core/detail/hash.hpp"
#include "streamguard/core/detail/thread_id.hpp"
#include "streamguard/core/detail/unlink.hpp"
#include "streamguard/stream/detail/stream_ref.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Sharing a stream that is recorded]
// A cache records the caller's own stream. Meanwhile another thread's work on that stream would fall into the
// graph, and its wait would break the capture. So each call on a stream is a Use, and each such recording a
// Claim. A Use waits for another thread's Claim. A Claim gives the present Uses a moment to end, and is
// refused if they do not, since a call that was not asked to wait must not wait for the GPU.
//
// A Use writes to a cache line of its own thread and then reads the count of Claims, and a Claim does the
// reverse, so one of them sees the other. Each shared object has its own table, for the reason in
// Note [Finding a recording].

/// Keeps the library's calls on a stream apart from another thread's recording of that stream.
class StreamGate {
  struct Table;

 public:
  /// A hash of a stream, or 0 for a view that needs no gate.
  using Tag = std::uint32_t;

  template <class Runtime>
  STREAMGUARD_INLINE static Tag tag_of(StreamRef<Runtime> stream) noexcept {
    if (stream.is_recorded() || handle_of(stream.handle) == SpecialStream::per_thread) return 0;
    return stream.null() ? null_tag(stream.device) : hash(reinterpret_cast<std::uintptr_t>(stream.handle));
  }
  static Tag null_tag(DeviceId device) noexcept {
    return hash(static_cast<std::uint64_t>(device.value()) + 1);
  }

  /// One thread's recording of a stream, or a thread that waits for such a recording to end.
  class Claim {
   public:
    /// Tells whether the work from before the recording is done.
    using Poll = Status (*)(const void* context, bool& done);

    Claim() = default;
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { end(); }

    /// Returns false if other threads are using the stream. `null` is the tag of the null stream if the
    /// stream is a blocking one, whose capture excludes the null stream too, and otherwise 0. With
    /// `takes_all` the other threads' work is meant for the recording, and only their runs and waits are kept
    /// out.
    bool begin(Tag tag, Tag null, bool takes_all) noexcept {
      constexpr std::chrono::milliseconds moment{2};
      Table& all = table();
      {
        const std::lock_guard<std::mutex> lock{all.mutex};
        for (const Claim* other = all.first; other; other = other->next_) {
          if (other->tag_ != 0 && other->tag_ == tag) return false;
        }
        takes_all_ = takes_all;
        list(tag, null, true);
      }
      const Status left = Deadline{moment}.poll("", [&](bool& done) {
        done = all.overflow.load() == 0 && !all.any([&](std::uint64_t use) {
          return !is_own(use) && (tag_in(use) == tag || tag_in(use) == null);
        });
        return Status{};
      });
      if (!left.ok()) end();
      return left.ok();
    }

    /// Lets a wait on another thread return once `poll` says so, in place of waiting for the recording.
    void offer(Poll poll, const void* context) noexcept {
      const std::lock_guard<std::mutex> lock{table_->mutex};
      poll_ = poll;
      context_ = context;
    }

    void end() noexcept {
      if (!table_) return;
      const std::lock_guard<std::mutex> lock{table_->mutex};
      unlink_node(table_->first, *this, &Claim::next_);
      count(-1);
      table_ = nullptr;
    }

   private:
    friend StreamGate;

    /// The caller holds the table's lock.
    void list(Tag tag, Tag null, bool records) noexcept {
      table_ = &table();
      tag_ = tag;
      null_ = null;
      records_ = records;
      thread_ = this_thread();
      since_ = Clock::now();
      next_ = std::exchange(table_->first, this);
      count(1);
    }

    void count(int change) const noexcept {
      for (const Tag tag : {tag_, null_}) {
        if (records_ && tag != 0) table_->claims_of(tag) += change;
      }
    }

    Table* table_ = nullptr;
    Claim* next_ = nullptr;
    Tag tag_ = 0;
    Tag null_ = 0;
    ThreadId thread_{};
    bool records_ = false;
    bool takes_all_ = false;
    Clock::time_point since_{};
    Poll poll_ = nullptr;
    const void* context_ = nullptr;
  };

  /// What a Use is for, which matters only beside a Claim that takes all threads' work.
  enum class Purpose { work, run, provider_wait };

  /// Keeps other threads from beginning to record a stream, from `enter` until `leave`.
  class Use {
   public:
    Use() = default;
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    STREAMGUARD_INLINE ~Use() { leave(); }

    /// Waits until no other thread records the stream. Fails with `stream_capturing` if that takes too long.
    template <class Runtime>
    STREAMGUARD_INLINE Status enter(StreamRef<Runtime> stream, Purpose purpose = Purpose::work) noexcept {
      const Tag tag = tag_of(stream);
      return is_clear(tag) ? Status{} : wait(tag, stream.address(), purpose, {}, nullptr);
    }

    /// Does what `enter` does, for a call that waits for the stream. If the work from before another thread's
    /// recording is done first, the call sets `done`, and the stream is not entered.
    template <class Runtime>
    Status enter_to_wait(StreamRef<Runtime> stream, Deadline deadline, bool& done,
                         Purpose purpose = Purpose::work) noexcept {
      const Tag tag = tag_of(stream);
      return is_clear(tag) ? Status{} : wait(tag, stream.address(), purpose, deadline, &done);
    }

    /// Returns false, and does not wait, if another thread records the stream.
    template <class Runtime>
    bool try_enter(StreamRef<Runtime> stream) noexcept {
      const Tag tag = tag_of(stream);
      return is_clear(tag) || wait(tag, nullptr, Purpose::work, Deadline{Clock::duration{}}, nullptr).ok();
    }

    STREAMGUARD_INLINE void leave() noexcept {
      if (slot_) std::exchange(slot_, nullptr)->store(0, std::memory_order_release);
      if (STREAMGUARD_UNLIKELY(overflow_ != nullptr)) --*std::exchange(overflow_, nullptr);
    }

   private:
    STREAMGUARD_INLINE bool is_clear(Tag tag) noexcept {
      if (tag == 0) return true;
      publish(tag);
      return table().claims_of(tag).load() == 0;
    }

    STREAMGUARD_INLINE void publish(Tag tag) noexcept {
      const std::uint64_t use = std::uint64_t{static_cast<std::uint32_t>(this_thread())} << 32U | tag << 1U;
      Table& all = table();
      const std::size_t first = Table::first_slot();
      for (std::size_t i = 0; i < Table::slot_count; ++i) {
        Slot& slot = all.slots[(first + i) % Table::slot_count];
        std::uint64_t free = 0;
        if (slot.load(std::memory_order_relaxed) != 0 || !slot.compare_exchange_strong(free, use)) continue;
        slot_ = &slot;
        return;
      }
      ++*(overflow_ = &all.overflow);
    }

    STREAMGUARD_COLD Status wait(Tag tag, const void* stream, Purpose purpose, Deadline deadline,
                                 bool* earlier_work_done) noexcept {
      // A body may be waiting for this thread, and a host may never end the run that it has begun.
      constexpr std::chrono::seconds patience{5};
      Table& all = table();
      Claim waiter;  // While a thread is listed as waiting, no new Claim can overtake it.
      bool published = true;
      return deadline.poll("another thread's recording", [&](bool& passed) -> Status {
        if (!std::exchange(published, false)) publish(tag);
        const std::lock_guard<std::mutex> lock{all.mutex};
        const Claim* claim = all.find_other(tag, purpose);
        // While this thread has an earlier Use, a Claim is only waiting, and has to wait for this Use too.
        std::size_t own = 0;
        all.any([&](std::uint64_t use) { return (own += is_own(use) && tag_in(use) == tag ? 1 : 0) > 1; });
        passed = !claim || (own > 1 && !claim->takes_all_);
        if (passed) return {};
        leave();
        if (!waiter.table_) waiter.list(tag, 0, false);
        if (earlier_work_done && claim->poll_ && claim->tag_ == tag) {
          STREAMGUARD_TRY(claim->poll_(claim->context_, passed));
          *earlier_work_done = passed;
          return {};
        }
        if (Clock::now() - claim->since_ < patience && !(claim->takes_all_ && purpose == Purpose::run))
          return {};
        return error(Errc::stream_capturing, "another thread is recording stream %p%s", stream,
                     claim->tag_ == tag ? "" : " or a blocking stream");
      });
    }

    std::atomic<std::uint64_t>* slot_ = nullptr;
    std::atomic<std::size_t>* overflow_ = nullptr;
  };

  /// Waits until no other thread has its turn on the stream, and keeps the turn for as long as this thread's
  /// present Uses of the stream last. A thread with no Use, which is in no body or run, takes no turn.
  STREAMGUARD_NOINLINE static Status take_turn(Tag tag, Deadline deadline = {}) noexcept {
    Table& all = table();
    const auto has_turn = [tag](std::uint64_t use) { return tag_in(use) == tag && (use & turn) != 0; };
    const std::uint64_t first = all.slots[Table::first_slot()].load(std::memory_order_relaxed);
    if (tag == 0 || (is_own(first) && has_turn(first))) return {};
    return deadline.poll("another thread's use of a StreamLocal", [&](bool& done) {
      const std::lock_guard<std::mutex> lock{all.mutex};
      bool in_use = false;
      bool taken = false;
      all.any([&](std::uint64_t use) {
        in_use = in_use || (is_own(use) && tag_in(use) == tag);
        taken = taken || (!is_own(use) && has_turn(use));
        return false;
      });
      done = !in_use || !taken;
      for (std::size_t i = 0; in_use && !taken && i < Table::slot_count; ++i) {
        const std::uint64_t use = all.slots[i].load(std::memory_order_relaxed);
        if (is_own(use) && tag_in(use) == tag) all.slots[i].store(use | turn, std::memory_order_relaxed);
      }
      return Status{};
    });
  }

  /// From now on an eager step may ask for a turn. A launch with such steps then takes the turn before the
  /// graph's lock, since a thread that has the turn may want that lock.
  static void expect_turns() noexcept { table().expects_turns = true; }
  static bool expects_turns() noexcept { return table().expects_turns; }

 private:
  /// A slot is 0, or holds a Use's thread, its tag, and whether it has the turn.
  using Slot = std::atomic<std::uint64_t>;
  static constexpr std::uint64_t turn = 1;

  /// The table needs no constructor and no destructor, so static objects can use it from start to end.
  struct Table {
    static constexpr std::size_t slot_count = 1024;
    static constexpr std::size_t counter_count = 64;

    struct alignas(cache_line) Counter {
      std::atomic<int> claims{0};
    };

    static std::size_t first_slot() noexcept {
      return static_cast<std::size_t>(this_thread()) * (cache_line / sizeof(Slot)) % slot_count;
    }

    std::atomic<int>& claims_of(Tag tag) noexcept { return counters[(tag >> 16U) % counter_count].claims; }

    template <class Matches>
    bool any(const Matches& matches) const noexcept {
      for (const Slot& slot : slots) {
        const std::uint64_t use = slot.load();
        if (use != 0 && matches(use)) return true;
      }
      return false;
    }

    /// The caller holds the lock.
    [[nodiscard]] const Claim* find_other(Tag tag, Purpose purpose) const noexcept {
      for (const Claim* claim = first; claim; claim = claim->next_) {
        if (claim->records_ && claim->thread_ != this_thread() &&
            (claim->tag_ == tag || claim->null_ == tag) && !(claim->takes_all_ && purpose == Purpose::work))
          return claim;
      }
      return nullptr;
    }

    alignas(cache_line) Slot slots[slot_count]{};
    Counter counters[counter_count]{};
    std::atomic<std::size_t> overflow{0};  ///< The number of Uses that found no slot.
    std::atomic<bool> expects_turns{false};
    std::mutex mutex;
    Claim* first = nullptr;
  };

  STREAMGUARD_LOCAL STREAMGUARD_INLINE static Table& table() noexcept {
    static Table all;
    return all;
  }

  static constexpr Tag hash(std::uint64_t number) noexcept {
    return static_cast<Tag>(scatter(number) >> 33U) | 1U;
  }
  static constexpr Tag tag_in(std::uint64_t use) noexcept { return static_cast<Tag>(use) >> 1U; }
  static bool is_own(std::uint64_t use) noexcept {
    return static_cast<ThreadId>(use >> 32U) == this_thread();
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
