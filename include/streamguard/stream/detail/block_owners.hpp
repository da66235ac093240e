#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "streamguard/core/detail/liveness.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// An address that a graph names, and what a pool has found out about it.
struct NamedAddress {
  std::uintptr_t address = 0;
  bool declared = false;  ///< Whether the graph's key declares the address.
  bool pooled = false;
  std::uintptr_t block = 0;  ///< The start of the live block that holds the address, or 0.
};

/// A pool, as a graph sees it. The runtime knows only a pool's segments, and not when a block is freed.
class BlockOwner {
 public:
  BlockOwner() = default;
  BlockOwner(const BlockOwner&) = delete;
  BlockOwner& operator=(const BlockOwner&) = delete;

  /// Fills in those of the sorted addresses that are this pool's. If `watch` has been started, freeing any of
  /// their live blocks ends it.
  virtual void find_blocks(std::vector<NamedAddress>& addresses, const Liveness& watch) = 0;

 protected:
  ~BlockOwner() = default;
};

/// Finds the pools, in the same way as a RecordingFinder finds recordings. See Note [Finding a recording].
class BlockOwners {
  struct List;

  struct Link {
    BlockOwner* owner = nullptr;
    List* list = nullptr;
    Link* next = nullptr;
  };

 public:
  /// Lets graphs find a pool, from `open` until `close`.
  class Listing {
   public:
    Listing() = default;
    Listing(const Listing&) = delete;
    Listing& operator=(const Listing&) = delete;
    ~Listing() { close(); }

    void open(BlockOwner& owner, const BlockOwners& finder) noexcept {
      Link* link = links_;
      for (List* list : finder.lists()) {
        if (!list) continue;
        const std::lock_guard<std::mutex> lock{list->mutex};
        *link = {&owner, list, list->first};
        list->first = link++;
      }
    }

    void close() noexcept {
      for (Link& link : links_) {
        if (!link.list) continue;
        const std::lock_guard<std::mutex> lock{link.list->mutex};
        Link** place = &link.list->first;
        while (*place != &link) place = &(*place)->next;
        *place = link.next;
        link = {};
      }
    }

   private:
    Link links_[2];
  };

  void find_blocks(std::vector<NamedAddress>& addresses, const Liveness& watch) const {
    for (List* list : lists()) {
      if (!list || addresses.empty()) continue;
      const std::lock_guard<std::mutex> lock{list->mutex};
      for (const Link* link = list->first; link; link = link->next)
        link->owner->find_blocks(addresses, watch);
    }
  }

 private:
  struct List {
    std::mutex mutex;
    Link* first = nullptr;
  };

  STREAMGUARD_LOCAL static List& own_list() noexcept {
    static List list;
    return list;
  }

  [[nodiscard]] std::array<List*, 2> lists() const noexcept {
    return {home_, &own_list() == home_ ? nullptr : &own_list()};
  }

  List* home_ = &own_list();
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
