#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <new>
#include <utility>

#include "streamguard/core/detail/abandoned.hpp"
#include "streamguard/core/detail/cache_line.hpp"
#include "streamguard/stream/detail/device_wait.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Pinned words]
// Unpinning memory waits for the whole device, and a stream may still be waiting for a word long after its
// holder has gone. So words are recycled, and a shared object has as many pages of them as it has ever needed
// at once. The pages are the library's own memory, which the library pins again if a device reset has
// unpinned them. See Note [Kept until unloading].

/// A cache line of pinned memory.
struct alignas(cache_line) PinnedCell {
  // The host watches the selector while a device writes it. That race is intended, so TSan must not see the
  // host's side.
  [[nodiscard]] STREAMGUARD_NO_TSAN std::uint32_t load_selector() const noexcept { return selector; }
  STREAMGUARD_NO_TSAN void store_selector(std::uint32_t value) noexcept { selector = value; }

  [[nodiscard]] bool has_reached(std::uint64_t value) const noexcept {
    return count.load(std::memory_order_acquire) >= value;
  }

  /// Streams write the count. The count only ever rises, so a wait that comes late still ends.
  std::atomic<std::uint64_t> count{0};
  volatile std::uint32_t selector = 0;  ///< See Note [Deciding on the host].

  // These members serve while the cell has no holder.
  std::uint64_t awaited = 0;  ///< The latest count whose write was queued.
  PinnedCell* next = nullptr;
};

/// The pages of one shared object. Thread-safe.
template <class Runtime>
class PinnedPages {
 public:
  PinnedPages() = default;
  PinnedPages(const PinnedPages&) = delete;
  PinnedPages& operator=(const PinnedPages&) = delete;
  /// Waits for each device that has used a page. After an error the remaining pages stay, since a stream may
  /// still use them.
  STREAMGUARD_LOCAL ~PinnedPages() {
    if (pages_ && Runtime::can_unpin() && !has_abandoned()) report<Runtime>(free_pages());
  }

  /// Takes a cell whose count is reached, for streams of `device`. Some device must be current.
  Status take(DeviceId device, PinnedCell*& taken) noexcept {
    note_use_on(device);
    const std::lock_guard<std::mutex> lock{mutex_};
    PinnedCell* cell = pop_reached();
    if (!cell && add_page()) cell = pop_reached();
    if (!cell) return no_host_memory();
    auto* const page =
        reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(cell) / page_bytes * page_bytes);
    bool pinned = false;
    Status status = is_pinned(page, pinned);
    if (status.ok() && !pinned) status = relaxed<Runtime>([&] { return Runtime::pin(page, page_bytes); });
    if (status.ok()) {
      taken = cell;
    } else {
      push(*cell);
    }
    return status;
  }

  void give_back(PinnedCell& cell, std::uint64_t awaited) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    cell.awaited = awaited;
    push(cell);
  }

  /// Takes over the pages of an object that has no user.
  void adopt(PinnedPages& other) noexcept {
    devices_ |= other.devices_;
    const std::lock_guard<std::mutex> lock{mutex_};
    while (other.pages_) insert(*std::exchange(other.pages_, other.pages_->next));
  }

  /// Notes that a stream of the device may write or wait for a cell.
  void note_use_on(DeviceId device) noexcept { devices_.fetch_or(bit_of(device), std::memory_order_relaxed); }

 private:
  static constexpr std::size_t page_bytes = 4096;

  struct alignas(page_bytes) Page {
    PinnedCell cells[page_bytes / sizeof(PinnedCell) - 1];
    Page* next = nullptr;
  };

  /// Devices beyond the 64th share bits with other devices.
  static std::uint64_t bit_of(DeviceId device) noexcept { return std::uint64_t{1} << (device.value() % 64); }

  void push(PinnedCell& cell) noexcept {
    cell.next = nullptr;
    (first_free_ ? last_free_->next : first_free_) = &cell;
    last_free_ = &cell;
    ++free_cells_;
  }

  /// Removes and returns the first cell whose count is reached, or null. A cell that a stream has yet to
  /// write goes to the back.
  PinnedCell* pop_reached() noexcept {
    for (std::size_t left = free_cells_; left > 0; --left) {
      PinnedCell& cell = *std::exchange(first_free_, first_free_->next);
      --free_cells_;
      if (cell.has_reached(cell.awaited)) return &cell;
      push(cell);
    }
    return nullptr;
  }

  void insert(Page& page) noexcept {
    page.next = std::exchange(pages_, &page);
    for (PinnedCell& cell : page.cells) push(cell);
  }

  bool add_page() noexcept {
    auto* const page = new (std::nothrow) Page;
    if (page) insert(*page);
    return page != nullptr;
  }

  static Status is_pinned(const void* page, bool& pinned) noexcept {
    MemoryPlace place;
    STREAMGUARD_TRY(Runtime::locate(page, place));
    pinned = place.kind != MemoryPlace::Kind::pageable;
    return {};
  }

  STREAMGUARD_COLD Status free_pages() noexcept {
    int devices = 0;
    STREAMGUARD_TRY(Runtime::device_count(devices));
    DeviceId last_used{0};
    for (int i = 0; i < devices; ++i) {
      if ((devices_ & bit_of(DeviceId{i})) == 0) continue;
      last_used = DeviceId{i};
      STREAMGUARD_TRY(wait_for_device<Runtime>(last_used));
    }
    return relaxed_on<Runtime>(last_used, [this] {
      while (pages_) {
        bool pinned = false;
        STREAMGUARD_TRY(is_pinned(pages_, pinned));
        if (pinned) STREAMGUARD_TRY(Runtime::unpin(pages_));
        delete std::exchange(pages_, pages_->next);
      }
      return Status{};
    });
  }

  std::atomic<std::uint64_t> devices_{0};

  std::mutex mutex_;
  Page* pages_ = nullptr;
  PinnedCell* first_free_ = nullptr;
  PinnedCell* last_free_ = nullptr;
  std::size_t free_cells_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
