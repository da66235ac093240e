#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <utility>

#include "streamguard/core/detail/slot_pool.hpp"
#include "streamguard/stream/event.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Exclusive use of a pooled event. The lease may outlive its pool. A moved-from lease must not be
/// dereferenced.
template <class Runtime>
class EventLease {
 public:
  /// Returns false once the lease is moved from.
  explicit operator bool() const noexcept { return static_cast<bool>(slot_); }
  /// The event, which goes back to the pool with the lease.
  Event<Runtime>& operator*() const noexcept { return *operator->(); }
  /// Returns a pointer to the event.
  Event<Runtime>* operator->() const noexcept {
    if (!slot_) detail::abort_on(detail::closed("EventLease"));
    return slot_.operator->();
  }

 private:
  friend detail::Access;
  explicit EventLease(detail::SlotLease<Event<Runtime>> slot) noexcept : slot_(std::move(slot)) {}

  detail::SlotLease<Event<Runtime>> slot_;
};

/// Recycles the events of one device. The pool keeps at most `capacity` events; beyond that number it creates
/// events and destroys them after use. The pool never blocks and never polls. All members but `close` are
/// thread-safe.
template <class Runtime>
class EventPool {
 public:
  /// Creates a pool, but no event yet. The capacity is from 1 to 65535.
  static Result<EventPool> create(DeviceId device, std::size_t capacity = 64) {
    STREAMGUARD_TRY(detail::require_capacity(capacity, "the capacity of an EventPool"));
    STREAMGUARD_TRY(detail::require_device<Runtime>(device));
    return EventPool{device, capacity};
  }

  /// Returns false once the pool is closed or moved from.
  explicit operator bool() const noexcept { return slots_ != nullptr; }
  /// The device of the pool's events.
  [[nodiscard]] DeviceId device() const noexcept { return device_; }

  /// Leases an event. The event must be recorded before anything else is asked of it. Do not record its raw
  /// handle in a capture: on CUDA the next lessee can crash.
  Result<EventLease<Runtime>> acquire() const {
    if (!slots_) return detail::closed("EventPool");
    auto slot = slots_->acquire();
    STREAMGUARD_TRY(fill(slot));
    detail::Access::state(*slot.value()).make_stale();
    return detail::Access::make<EventLease<Runtime>>(std::move(slot));
  }

  /// Later work on `waiter`, of any device, waits for the work queued so far on `producer`, of the pool's
  /// device. The host does not wait, and after warm-up nothing is created.
  ///
  /// A capturing `producer` forks `waiter` into its capture, or is joined by a `waiter` that is already in
  /// the capture. A capturing `waiter` cannot wait for work outside its capture.
  Status wait(BorrowedStream<Runtime> waiter, BorrowedStream<Runtime> producer) const {
    if (!slots_) return detail::closed("EventPool");
    const auto to = detail::ref(waiter);
    const auto from = detail::ref(producer);
    if (waiter == producer) return from.require_on(device_, "the event pool");
    detail::StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(
        entry.enter(from, device_, "the event pool", detail::CallRules{"order"}.on_any_device(), &to));
    // A pooled event must stay out of captures. Another thread could take the event while the capture still
    // holds it, which crashes CUDA. HIP crashes at the end of a capture whose branches wait for each other's
    // events.
    if (entry.capturing()) return detail::wait_in_capture(to, from);

    // The caller has named both streams, so the runtime's own calls are safe.
    const auto slot = slots_->acquire();
    STREAMGUARD_TRY(fill(slot));
    auto& mark = *detail::Access::state(*slot.value()).mark();
    STREAMGUARD_TRY(mark.record_event(from));
    return to.use([&] { return Runtime::wait_event(to.handle, mark.event()); });
  }

  /// Destroys the idle events. Leased events are destroyed with their leases.
  Status close() noexcept {
    Status status;
    if (!slots_) return status;
    if (process_.forked()) status = detail::forked("EventPool");
    slots_->close([&](Event<Runtime>& event) { detail::keep_first(status, event.close()); });
    slots_.reset();
    return status;
  }

 private:
  using Slots = detail::SlotPool<Event<Runtime>>;

  EventPool(DeviceId device, std::size_t capacity)
      : device_(device), process_(detail::Process::of_runtime()), slots_(std::make_unique<Slots>(capacity)) {}

  // A lessee may have closed its event, or assigned another event to it.
  Status fill(const typename Slots::Lease& slot) const noexcept {
    return slot.value() && *slot.value() && slot->device() == device_ ? Status{} : refill(slot);
  }

  STREAMGUARD_COLD Status refill(const typename Slots::Lease& slot) const noexcept {
    slot.value().reset();
    return slot.fill([&] { return Event<Runtime>::create(device_); });
  }

  DeviceId device_;
  detail::Process process_;
  std::unique_ptr<Slots> slots_;
};

STREAMGUARD_END_NAMESPACE
