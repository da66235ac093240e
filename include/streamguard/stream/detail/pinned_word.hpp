#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <new>
#include <utility>

#include "streamguard/core/detail/cache_line.hpp"
#include "streamguard/stream/detail/thread_state.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Pinned words]
// Freeing pinned memory waits for the whole device, and a stream may still be waiting for a word long after
// its holder has gone. So words are recycled and never freed. A shared object has as many pages of words as
// it has ever needed at once. The pages are the library's own memory, which the library pins again if a
// device reset has unpinned them.

/// Exclusive use of a cache line of pinned memory. Its holder may outlive the plugin that took it.
template <class Runtime>
class PinnedWord {
  struct FreeList;

 public:
  struct alignas(cache_line) Cell {
    /// Whether no stream has a write of the count queued.
    [[nodiscard]] bool is_reached() const noexcept {
      return count.load(std::memory_order_acquire) >= awaited;
    }

    // The host watches the selector while a device writes it. That race is intended, so TSan must not see the
    // host's side.
    [[nodiscard]] STREAMGUARD_NO_TSAN std::uint32_t load_selector() const noexcept { return selector; }
    STREAMGUARD_NO_TSAN void store_selector(std::uint32_t value) noexcept { selector = value; }

    /// Streams write the count. The count only ever rises, so a wait that comes late still ends.
    std::atomic<std::uint64_t> count{0};
    std::uint64_t awaited = 0;            ///< The latest count whose write was queued.
    volatile std::uint32_t selector = 0;  ///< See Note [Deciding on the host].
    FreeList* home = nullptr;
    Cell* next = nullptr;
  };

  PinnedWord() noexcept = default;
  PinnedWord(PinnedWord&& other) noexcept : cell_(std::exchange(other.cell_, nullptr)) {}
  PinnedWord& operator=(PinnedWord&& other) noexcept {
    PinnedWord taken{std::move(other)};
    std::swap(cell_, taken.cell_);
    return *this;
  }
  ~PinnedWord() {
    if (!cell_) return;
    const std::lock_guard<std::mutex> lock{cell_->home->mutex};
    cell_->home->push(*cell_);
  }

  explicit operator bool() const noexcept { return cell_ != nullptr; }
  Cell* operator->() const noexcept { return cell_; }

  /// Takes a cell whose count is reached, unless this object already has a cell. A device must be current.
  STREAMGUARD_LOCAL Status take() noexcept {
    static auto* const list = new (std::nothrow) FreeList;
    if (cell_) return {};
    if (!list) return no_memory();
    const std::lock_guard<std::mutex> lock{list->mutex};
    Cell* cell = list->pop_reached();
    if (!cell && list->add_page()) cell = list->pop_reached();
    if (!cell) return no_memory();
    Status status = require_pinned(*cell);
    if (status.ok()) {
      cell_ = cell;
    } else {
      list->push(*cell);
    }
    return status;
  }

 private:
  static constexpr std::size_t page_bytes = 4096;

  struct alignas(page_bytes) Page {
    Cell cells[page_bytes / sizeof(Cell)];
  };

  struct FreeList {
    void push(Cell& cell) noexcept {
      cell.next = nullptr;
      (first ? last->next : first) = &cell;
      last = &cell;
      ++size;
    }

    /// Removes and returns the first cell whose count is reached, or null. A cell that a stream has yet to
    /// write goes to the back.
    Cell* pop_reached() noexcept {
      for (std::size_t left = size; left > 0; --left) {
        Cell& cell = *std::exchange(first, first->next);
        --size;
        if (cell.is_reached()) return &cell;
        push(cell);
      }
      return nullptr;
    }

    bool add_page() noexcept {
      auto* const page = new (std::nothrow) Page;
      if (!page) return false;
      for (Cell& cell : page->cells) {
        cell.home = this;
        push(cell);
      }
      return true;
    }

    std::mutex mutex;
    Cell* first = nullptr;
    Cell* last = nullptr;
    std::size_t size = 0;
  };

  static Status no_memory() noexcept { return {Errc::out_of_memory, "the host is out of memory"}; }

  static Status require_pinned(Cell& cell) noexcept {
    MemoryPlace place;
    STREAMGUARD_TRY(Runtime::locate(&cell, place));
    if (place.kind != MemoryPlace::Kind::pageable) return {};
    auto* const page =
        reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(&cell) / page_bytes * page_bytes);
    return relaxed<Runtime>([&] { return Runtime::pin(page, page_bytes); });
  }

  Cell* cell_ = nullptr;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
