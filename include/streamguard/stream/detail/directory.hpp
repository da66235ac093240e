#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "streamguard/core/detail/deadline.hpp"
#include "streamguard/core/detail/macros.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Lists items for the code that made this object and for the code that calls it, which may be two shared
/// objects. The class is thread-safe. See Note [Finding a recording].
template <class Item>
class Directory {
 public:
  struct List;

  struct Link {
    Item item{};
    std::uint64_t number = 0;  ///< The items of a list are numbered from 1.
    List* list = nullptr;
    Link* next = nullptr;
    Link** from = nullptr;  ///< The pointer that leads to this link.
    std::atomic<std::size_t>* visitors = nullptr;
  };

  struct List {
    std::mutex mutex;
    Link* first = nullptr;
    std::atomic<std::size_t> size{0};
    std::atomic<std::uint64_t> last_number{0};
  };

  /// Lists an item, from `open` until `close`.
  class Listing {
   public:
    Listing() = default;
    Listing(const Listing&) = delete;
    Listing& operator=(const Listing&) = delete;
    ~Listing() { close(); }

    void open(const Item& item, const Directory& directory) noexcept {
      Link* link = links_;
      for (List* list : directory.lists()) {
        if (!list) continue;
        const std::lock_guard<std::mutex> lock{list->mutex};
        *link = {item, ++list->last_number, list, list->first, &list->first, &visitors_};
        if (link->next) link->next->from = &link->next;
        list->first = link++;
        ++list->size;
      }
    }

    /// Waits for the visits that `for_each_unlocked` has begun.
    void close() noexcept {
      for (Link& link : links_) {
        if (!link.list) continue;
        const std::lock_guard<std::mutex> lock{link.list->mutex};
        *link.from = link.next;
        if (link.next) link.next->from = link.from;
        --link.list->size;
        link = {};
      }
      if (visitors_ == 0) return;
      static_cast<void>(Deadline{}.poll("another thread's call", [&](bool& done) {
        done = visitors_ == 0;
        return Status{};
      }));
    }

   private:
    Link links_[2];
    std::atomic<std::size_t> visitors_{0};
  };

  /// Returns the list of the code that made this object.
  [[nodiscard]] const List* home() const noexcept { return home_; }

  /// Returns the lists to search. The second list is null if it would be the same as the first.
  [[nodiscard]] std::array<List*, 2> lists() const noexcept {
    return {home_, &own_list() == home_ ? nullptr : &own_list()};
  }

  /// Calls `visit(link)` once or twice for each item, which stays listed meanwhile.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (List* list : lists()) {
      if (!list || list->size.load(std::memory_order_relaxed) == 0) continue;
      const std::lock_guard<std::mutex> lock{list->mutex};
      for (const Link* link = list->first; link; link = link->next) visit(*link);
    }
  }

  /// Calls `visit(item)` once or twice for each item, with no lock held, so the call may block. It must not
  /// throw, or close the item's listing.
  template <class Visit>
  void for_each_unlocked(const Visit& visit) const noexcept {
    for (List* list : lists()) {
      if (!list || list->size.load(std::memory_order_relaxed) == 0) continue;
      for (std::uint64_t before = UINT64_MAX;;) {
        std::unique_lock<std::mutex> lock{list->mutex};
        const Link* next = list->first;  // The newest comes first.
        while (next && next->number >= before) next = next->next;
        if (!next) break;
        const Link link = *next;
        before = link.number;
        ++*link.visitors;
        lock.unlock();
        visit(link.item);
        --*link.visitors;
      }
    }
  }

 private:
  STREAMGUARD_LOCAL static List& own_list() noexcept {
    static List list;
    return list;
  }

  List* home_ = &own_list();
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
