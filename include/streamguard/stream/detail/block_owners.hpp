#pragma once

#include <cstdint>
#include <vector>

#include "streamguard/core/detail/liveness.hpp"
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

 protected:
  ~BlockOwner() = default;
};

using BlockOwners = Directory<BlockOwner*>;

}  // namespace detail
STREAMGUARD_END_NAMESPACE
