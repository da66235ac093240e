#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <new>
#include <utility>

#include "streamguard/core/detail/cache_line.hpp"
#include "streamguard/core/detail/process.hpp"
#include "streamguard/core/detail/unloading.hpp"
#include "streamguard/stream/detail/device_wait.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Pinned words]
// Unpinning memory waits for the whole device, and a stream may still be waiting for a word long after its
// holder has gone. So words are recycled, and a shared object has as many pages of them as it has ever needed
// at once. The pages are the library's own memory, which the library pins again if a device reset has
// unpinned them.
//
// A plugin's pages are freed once the plugin is unloaded and the last of their words is given back. Nothing
// is freed when the process exits, since that must not wait for a device that hangs.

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

/// The pages of one shared object, which that object and each cell in use hold a share of. Thread-safe.
template <class Runtime>
class PinnedPages {
 public:
  /// Takes a cell whose count is reached from this shared object's pages, for streams of `device`.
  STREAMGUARD_LOCAL static Status take(DeviceId device, PinnedPages*& pages, PinnedCell*& cell) noexcept {
    pages = share_own(device);
    if (!pages) return no_memory();
    pages->note_use_on(device);
    Status status = pages->pop_pinned(cell);
    if (!status.ok()) pages->release();
    return status;
  }

  void give_back(PinnedCell& cell, std::uint64_t awaited) noexcept {
    {
      const std::lock_guard<std::mutex> lock{mutex_};
      cell.awaited = awaited;
      push(cell);
    }
    release();
  }

  /// Notes that a stream of the device may write or wait for a cell.
  void note_use_on(DeviceId device) noexcept { devices_.fetch_or(bit_of(device), std::memory_order_relaxed); }

 private:
  friend AtUnload<PinnedPages>;

  static constexpr std::size_t page_bytes = 4096;

  struct alignas(page_bytes) Page {
    PinnedCell cells[page_bytes / sizeof(PinnedCell) - 1];
    Page* next = nullptr;
  };

  /// What a shared object knows of its pages. It needs no destructor, so static objects can use it to the
  /// end.
  struct Own {
    std::mutex mutex;
    PinnedPages* pages = nullptr;
  };

  STREAMGUARD_LOCAL static Own& own() noexcept {
    static Own state;
    return state;
  }

  STREAMGUARD_LOCAL static void release_own() noexcept {
    if (own().pages) std::exchange(own().pages, nullptr)->release();
  }

  /// Returns a new share of this shared object's pages, or null if the host is out of memory.
  STREAMGUARD_LOCAL static PinnedPages* share_own(DeviceId device) noexcept {
    if (!AtUnload<PinnedPages>::arrange()) return new (std::nothrow) PinnedPages{device};
    const std::lock_guard<std::mutex> lock{own().mutex};
    if (!own().pages) own().pages = new (std::nothrow) PinnedPages{device};
    if (own().pages) ++own().pages->shares_;
    return own().pages;
  }

  explicit PinnedPages(DeviceId device) noexcept : device_(device) {}

  static Status no_memory() noexcept { return {Errc::out_of_memory, "the host is out of memory"}; }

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

  Status pop_pinned(PinnedCell*& taken) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    PinnedCell* cell = pop_reached();
    if (!cell && add_page()) cell = pop_reached();
    if (!cell) return no_memory();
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

  bool add_page() noexcept {
    auto* const page = new (std::nothrow) Page;
    if (!page) return false;
    page->next = std::exchange(pages_, page);
    for (PinnedCell& cell : page->cells) push(cell);
    return true;
  }

  static Status is_pinned(const void* page, bool& pinned) noexcept {
    MemoryPlace place;
    STREAMGUARD_TRY(Runtime::locate(page, place));
    pinned = place.kind != MemoryPlace::Kind::pageable;
    return {};
  }

  void release() noexcept {
    if (--shares_ == 0) destroy();
  }

  /// After an error the remaining pages stay, since a stream may still use them.
  STREAMGUARD_COLD void destroy() noexcept {
    if (process_.forked() || !Runtime::can_unpin()) return;
    report<Runtime>(relaxed_on<Runtime>(device_, [this] { return free_pages(); }));
    delete this;
  }

  Status free_pages() noexcept {
    int devices = 0;
    STREAMGUARD_TRY(Runtime::device_count(devices));
    for (int i = 0; i < devices; ++i) {
      if ((devices_ & bit_of(DeviceId{i})) != 0) STREAMGUARD_TRY(wait_for_device<Runtime>(DeviceId{i}));
    }
    while (pages_) {
      bool pinned = false;
      STREAMGUARD_TRY(is_pinned(pages_, pinned));
      if (pinned) STREAMGUARD_TRY(Runtime::unpin(pages_));
      delete std::exchange(pages_, pages_->next);
    }
    return {};
  }

  const DeviceId device_;  ///< The first device that has used the pages.
  const Process process_ = Process::of_runtime();
  std::atomic<std::size_t> shares_{1};
  std::atomic<std::uint64_t> devices_{0};

  std::mutex mutex_;
  Page* pages_ = nullptr;
  PinnedCell* first_free_ = nullptr;
  PinnedCell* last_free_ = nullptr;
  std::size_t free_cells_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
