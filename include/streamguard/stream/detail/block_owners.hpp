#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "streamguard/core/detail/liveness.hpp"
#include "streamguard/core/detail/scope_exit.hpp"
#include "streamguard/core/types.hpp"
#include "streamguard/stream/detail/directory.hpp"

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

  /// Gives idle memory back to `device`, unless the pool has none of its memory or is `asker`. Returns
  /// whether there was any. The call may wait for the device, and is made with no lock of a pool or a list.
  virtual bool give_back_idle(DeviceId device, const void* asker) noexcept = 0;

  /// Calls `give_back_idle` for each of the pools.
  static bool give_back_all_idle(const Directory<BlockOwner*>& pools, DeviceId device, const void* asker) {
    std::vector<BlockOwner*> visited;
    const ScopeExit leave{[&] {
      for (BlockOwner* pool : visited) --pool->visitors_;
    }};
    pools.for_each([&](const auto& link) {
      visited.push_back(link.item);
      ++link.item->visitors_;
    });
    bool any = false;
    for (; !visited.empty(); visited.pop_back()) {
      any = visited.back()->give_back_idle(device, asker) || any;
      --visited.back()->visitors_;
    }
    return any;
  }

 protected:
  ~BlockOwner() = default;

  /// Waits for the calls of `give_back_idle`. A pool's destructor does so once it has closed its listing.
  void wait_for_visitors() const noexcept { wait_for_none(visitors_); }

 private:
  std::atomic<std::size_t> visitors_{0};
};

using BlockOwners = Directory<BlockOwner*>;

}  // namespace detail
STREAMGUARD_END_NAMESPACE
