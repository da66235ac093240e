#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "streamguard/core/detail/slot_pool.hpp"
#include "streamguard/stream/owned_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Exclusive use of a pooled stream. The lease may outlive its pool. Returning the stream does not wait, so
/// the next lessee's work follows whatever is still queued.
template <class Runtime>
class StreamLease : detail::OwnerOfViews {
 public:
  /// Returns false once the lease is abandoned or moved from.
  explicit operator bool() const noexcept { return static_cast<bool>(slot_); }
  /// The stream's device.
  [[nodiscard]] DeviceId device() const noexcept { return device_; }
  /// The handle, for raw calls.
  [[nodiscard]] typename Runtime::Stream get() const& noexcept { return borrow().get(); }
  /// A view, valid until the lease ends.
  [[nodiscard]] BorrowedStream<Runtime> borrow() const& noexcept {
    return slot_ ? slot_->borrow() : detail::closed_view<Runtime>(device_);
  }
  /// Does what `borrow` does, so that a named lease can be passed wherever a view is taken.
  operator BorrowedStream<Runtime>() const& noexcept { return borrow(); }
  void get() const&& = delete;
  void borrow() const&& = delete;
  operator BorrowedStream<Runtime>() const&& = delete;

  /// Ends the lease and leaks the stream, so that nobody inherits or waits for work that hangs. The pool
  /// makes a new stream in its place.
  void abandon() noexcept {
    if (!slot_) return;
    slot_->abandon();
    slot_.value().reset();
    slot_ = {};
  }

 private:
  friend detail::Access;
  explicit StreamLease(detail::SlotLease<OwnedStream<Runtime>> slot) noexcept
      : device_(slot->device()), slot_(std::move(slot)) {}

  DeviceId device_;
  detail::SlotLease<OwnedStream<Runtime>> slot_;
};

/// Recycles streams by device, flags and effective priority. The pool holds at most `capacity` streams of
/// each such kind, and refuses a request when all of them are leased; it never blocks. All members but
/// `close` are thread-safe.
template <class Runtime>
class StreamPool {
 public:
  /// Creates a pool, but no stream yet. The capacity is from 1 to 65535.
  static Result<StreamPool> create(std::size_t capacity = 64) {
    int device_count = 0;
    STREAMGUARD_TRY(detail::require_capacity(capacity, "the capacity of a StreamPool"));
    STREAMGUARD_TRY(Runtime::device_count(device_count));
    return StreamPool{capacity, static_cast<std::size_t>(device_count)};
  }

  /// Returns false once the pool is closed or moved from.
  explicit operator bool() const noexcept { return state_ != nullptr; }

  /// Leases an idle stream of the given kind, or a new stream. Fails with `pool_exhausted` if the pool may
  /// hold no more streams of that kind. The call is safe under capture.
  Result<StreamLease<Runtime>> acquire(DeviceId device, StreamOptions options = {}) const {
    if (!state_) return detail::closed("StreamPool");
    const auto index = static_cast<std::size_t>(device.value());
    if (index >= state_->devices.size()) return detail::require_device<Runtime>(device);
    std::atomic<Kinds*>& place = state_->devices[index];
    if (!place.load(std::memory_order_acquire)) STREAMGUARD_TRY(add_device(device, place));

    auto slot = place.load(std::memory_order_acquire)->of(options).try_acquire();
    if (!slot) {
      return detail::error(Errc::pool_exhausted, "all %zu streams of this kind on device %d are leased",
                           state_->capacity, device.value());
    }
    STREAMGUARD_TRY(slot.fill([&] { return OwnedStream<Runtime>::create(device, options); }));
    return detail::Access::make<StreamLease<Runtime>>(std::move(slot));
  }

  /// Destroys the idle streams, which on HIP waits for their work. Leased streams are destroyed with their
  /// leases.
  Status close() noexcept {
    Status status;
    if (!state_) return status;
    if (state_->process.forked()) status = detail::forked("StreamPool");
    for (const auto& place : state_->devices) {
      if (!place.load()) continue;
      for (const auto& slots : place.load()->slots) {
        slots->close([&](OwnedStream<Runtime>& stream) { detail::keep_first(status, stream.close()); });
      }
    }
    state_.reset();
    return status;
  }

  /// Closes the pool and leaks its streams, so that nothing waits for a GPU that hangs.
  void abandon() noexcept {
    if (state_.release()) detail::has_abandoned() = true;
  }

 private:
  using Slots = detail::SlotPool<OwnedStream<Runtime>>;

  /// One device's streams: for each priority level, the non-blocking ones and then the blocking ones.
  struct Kinds {
    detail::PriorityRange range;
    std::vector<std::unique_ptr<Slots>> slots;

    [[nodiscard]] Slots& of(StreamOptions options) const noexcept {
      const auto level = static_cast<std::size_t>(range.clamp(options.priority) - range.greatest);
      return *slots[2 * level + (options.flags == StreamFlags::blocking ? 1U : 0U)];
    }
  };

  struct State {
    State(std::size_t per_kind, std::size_t device_count) : capacity(per_kind), devices(device_count) {}
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State() {
      for (const auto& place : devices) delete place.load();
    }

    const std::size_t capacity;
    const detail::Process process = detail::Process::of_runtime();
    std::vector<std::atomic<Kinds*>> devices;
  };

  StreamPool(std::size_t capacity, std::size_t device_count)
      : state_(std::make_unique<State>(capacity, device_count)) {}

  Status add_device(DeviceId device, std::atomic<Kinds*>& place) const {
    auto kinds = std::make_unique<Kinds>();
    STREAMGUARD_TRY(
        detail::on_device<Runtime>(device, [&] { return Runtime::priority_range(kinds->range); }));
    for (int i = 0; i < 2 * (kinds->range.least - kinds->range.greatest + 1); ++i) {
      kinds->slots.push_back(std::make_unique<Slots>(state_->capacity));
    }
    Kinds* expected = nullptr;
    Kinds* mine = kinds.release();
    if (!place.compare_exchange_strong(expected, mine)) delete mine;
    return {};
  }

  std::unique_ptr<State> state_;
};

STREAMGUARD_END_NAMESPACE
