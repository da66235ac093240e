#pragma once

#include <cstdint>
#include <utility>

#include "streamguard/core/detail/kept_share.hpp"
#include "streamguard/stream/detail/pinned_pages.hpp"
#include "streamguard/stream/detail/stream_ref.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Exclusive use of a cell of pinned memory. Its holder may outlive the plugin that took it. See Note [Pinned
/// words].
template <class Runtime>
class PinnedWord {
 public:
  PinnedWord() noexcept = default;
  PinnedWord(PinnedWord&& other) noexcept { swap(other); }
  PinnedWord& operator=(PinnedWord&& other) noexcept {
    PinnedWord{std::move(other)}.swap(*this);
    return *this;
  }
  ~PinnedWord() {
    if (cell_) pages_->give_back(*cell_, awaited_);
  }

  explicit operator bool() const noexcept { return cell_ != nullptr; }
  PinnedCell* operator->() const noexcept { return cell_; }

  /// Takes a cell whose count is reached, unless this object already has a cell. `device` is the one
  /// whose streams will write the cell. Some device must be current.
  Status take(DeviceId device) noexcept {
    if (cell_) return {};
    if (!pages_) pages_ = KeptShare<PinnedPages<Runtime>>::get();
    if (!pages_) return no_host_memory();
    STREAMGUARD_TRY(pages_->take(device, cell_));
    awaited_ = cell_->awaited;
    return {};
  }

  /// Returns whether a stream has a write of the count queued.
  [[nodiscard]] bool is_pending() const noexcept { return !cell_->has_reached(awaited_); }

  /// Returns the opposite of `is_pending`, for a caller that then relies on the work before the count.
  [[nodiscard]] bool is_reached() const noexcept {
    if (is_pending()) return false;
    Runtime::note_count(&cell_->count, awaited_);
    return true;
  }

  /// Queues a write of the next count on a stream of the device that took the cell. After an error nothing
  /// has changed.
  STREAMGUARD_INLINE Status raise(typename Runtime::Stream stream) noexcept {
    STREAMGUARD_TRY(Runtime::write_count(stream, &cell_->count, awaited_ + 1));
    ++awaited_;
    return {};
  }

  /// Makes later work on `waiter` follow the latest `raise`.
  Status precede(StreamRef<Runtime> waiter) const noexcept {
    return Runtime::wait_for_count(waiter.handle, count_for(waiter.device), awaited_);
  }

  /// Returns the address of the count, for a wait on a stream of the device.
  [[nodiscard]] void* count_for(DeviceId device) const noexcept {
    pages_->note_use_on(device);
    return &cell_->count;
  }

 private:
  void swap(PinnedWord& other) noexcept {
    std::swap(cell_, other.cell_);
    std::swap(awaited_, other.awaited_);
    std::swap(pages_, other.pages_);
  }

  PinnedCell* cell_ = nullptr;
  /// The latest count whose write was queued. It is kept here because a device's write to the cell takes the
  /// cell out of the host's cache.
  std::uint64_t awaited_ = 0;
  KeptShare<PinnedPages<Runtime>> pages_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
