#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "streamguard/core/detail/cache_line.hpp"
#include "streamguard/core/detail/thread_hints.hpp"
#include "streamguard/core/status.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

constexpr std::size_t max_pool_capacity = 65535;

inline Status require_capacity(std::size_t capacity, const char* name) noexcept {
  if (capacity >= 1 && capacity <= max_pool_capacity) return {};
  return error(Errc::invalid_argument, "%s is %zu; expected 1 to %zu", name, capacity, max_pool_capacity);
}

/// Exclusive use of a place for one T. A slot belongs to whichever of its pool and its lease is destroyed
/// last.
template <class T>
class SlotLease {
 public:
  // A slot's state: two flags, and above them the number of leases so far.
  static constexpr std::uint64_t leased = 1;
  static constexpr std::uint64_t outlives_pool = 2;
  static constexpr std::uint64_t one_lease = 4;

  // Each slot has its own cache line, so that threads with a slot of their own share nothing.
  struct alignas(cache_line) Slot {
    explicit Slot(std::uint64_t initial) noexcept : state(initial) {}
    std::atomic<std::uint64_t> state;
    std::optional<T> value;  ///< The value is empty until a lessee fills the slot.
  };

  SlotLease() noexcept = default;
  explicit SlotLease(Slot* slot) noexcept : slot_(slot) {}
  SlotLease(SlotLease&& other) noexcept : slot_(std::exchange(other.slot_, nullptr)) {}
  SlotLease& operator=(SlotLease&& other) noexcept {
    SlotLease taken{std::move(other)};
    std::swap(slot_, taken.slot_);
    return *this;
  }
  STREAMGUARD_INLINE ~SlotLease() {
    if (slot_ && slot_->state.fetch_sub(leased, std::memory_order_acq_rel) & outlives_pool) destroy(slot_);
  }

  explicit operator bool() const noexcept { return slot_ != nullptr; }
  [[nodiscard]] std::optional<T>& value() const noexcept { return slot_->value; }
  T* operator->() const noexcept { return &*slot_->value; }

  /// Stores the value of `make()`, a Result, unless the slot already has one.
  template <class Make>
  Status fill(const Make& make) const {
    if (value()) return {};
    auto made = make();
    if (!made) return made.error();
    value().emplace(*std::move(made));
    return {};
  }

  /// Gives the slot up for good: it is neither reused nor destroyed.
  void abandon() noexcept { slot_ = nullptr; }

  /// Gives up the slot as an untyped pointer. This function is for a value that has to keep its own lease for
  /// a while, and whose type is incomplete where the value declares that member.
  void* release() noexcept { return std::exchange(slot_, nullptr); }
  static SlotLease adopt(void* released) noexcept { return SlotLease{static_cast<Slot*>(released)}; }

 private:
  STREAMGUARD_COLD static void destroy(Slot* slot) noexcept { delete slot; }

  Slot* slot_ = nullptr;
};

/// A fixed number of slots, leased without a lock. A thread tends to get the slot that it had last.
template <class T>
class SlotPool {
 public:
  using Lease = SlotLease<T>;

  explicit SlotPool(std::size_t capacity)
      : capacity_(capacity), slots_(std::make_unique<std::atomic<Slot*>[]>(capacity)) {}
  SlotPool(const SlotPool&) = delete;
  SlotPool& operator=(const SlotPool&) = delete;
  ~SlotPool() {
    close([](T&) {});
  }

  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }

  /// Leases a slot. Returns an empty lease only if there was a moment at which every slot was in use.
  STREAMGUARD_INLINE Lease try_acquire() {
    Slot* slot = slots_[hints_.get()].load(std::memory_order_acquire);
    std::uint64_t states = 0;
    return slot && claim(*slot, states) ? Lease{slot} : search();
  }

  /// Leases a slot. If every slot is in use, makes an extra slot that is destroyed with its lease.
  STREAMGUARD_INLINE Lease acquire() {
    Lease lease = try_acquire();
    return lease ? std::move(lease) : Lease{new Slot{Lease::leased | Lease::outlives_pool}};
  }

  /// Passes each idle value to `finish` and destroys it. Leased values are destroyed with their leases.
  template <class Finish>
  void close(const Finish& finish) noexcept {
    for (std::size_t i = 0; i < capacity_; ++i) {
      Slot* slot = slots_[i].exchange(nullptr, std::memory_order_acquire);
      if (!slot) break;
      if (slot->state.fetch_or(Lease::outlives_pool, std::memory_order_acq_rel) & Lease::leased) continue;
      if (slot->value) finish(*slot->value);
      delete slot;
    }
  }

 private:
  using Slot = typename Lease::Slot;

  /// If the slot is in use, adds its state to `states`.
  static bool claim(Slot& slot, std::uint64_t& states) noexcept {
    std::uint64_t state = slot.state.load();
    while (!(state & Lease::leased)) {
      if (slot.state.compare_exchange_weak(state, state + Lease::one_lease + Lease::leased)) return true;
    }
    states += state;
    return false;
  }

  // Slots fill from the front and are never removed. One pass can meet the same lessee in two slots and so
  // miss a free slot; two passes that meet the same leases cannot.
  STREAMGUARD_COLD Lease search() {
    for (std::uint64_t before = 0;;) {
      std::uint64_t states = 0;
      for (std::size_t i = 0; i < capacity_; ++i) {
        Slot& slot = slot_at(slots_[i]);
        if (!claim(slot, states)) continue;
        hints_.set(i);
        return Lease{&slot};
      }
      if (std::exchange(before, states) == states) return {};
    }
  }

  static Slot& slot_at(std::atomic<Slot*>& place) {
    Slot* found = place.load(std::memory_order_acquire);
    if (found) return *found;
    auto made = std::make_unique<Slot>(0U);
    return place.compare_exchange_strong(found, made.get()) ? *made.release() : *found;
  }

  const std::size_t capacity_;
  const std::unique_ptr<std::atomic<Slot*>[]> slots_;
  ThreadHints hints_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
