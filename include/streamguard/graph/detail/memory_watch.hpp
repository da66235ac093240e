#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "streamguard/graph/graph_key.hpp"
#include "streamguard/stream/detail/block_owners.hpp"
#include "streamguard/stream/detail/stream_entry.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The memory that a graph points into and its key does not declare, as the start of each whole.
struct Footprint {
  std::vector<std::uintptr_t> blocks;       ///< The live blocks of the library's pools.
  std::vector<std::uintptr_t> allocations;  ///< The runtime's other allocations.
};

/// Finds what the sorted addresses point into. If `watch` has been started, freeing a pool's block among them
/// ends it; for a block that the key declares only with `watches_declared`. The device must be current.
template <class Runtime>
Status find_footprint(const std::vector<std::uintptr_t>& addresses, const GraphKey& key,
                      const BlockOwners& pools, const Liveness& watch, bool watches_declared,
                      Footprint& footprint) {
  std::vector<NamedAddress> named;
  named.reserve(addresses.size());
  for (const std::uintptr_t address : addresses) named.push_back({address});
  for_each_buffer(key, [&](Range range) {
    const auto first = std::lower_bound(addresses.begin(), addresses.end(), range.start) - addresses.begin();
    for (auto each = named.begin() + first;
         each != named.end() && not_empty(range).contains({each->address, 1}); ++each)
      each->declared = true;
  });
  if (!watches_declared) {
    named.erase(std::remove_if(named.begin(), named.end(), [](const auto& each) { return each.declared; }),
                named.end());
  }
  if (!named.empty()) pools.for_each([&](const auto& pool) { pool.item->find_blocks(named, watch); });

  Range latest;
  for (const NamedAddress& each : named) {
    if (each.declared || latest.contains({each.address, 1})) continue;
    if (each.block != 0 && (footprint.blocks.empty() || footprint.blocks.back() != each.block))
      footprint.blocks.push_back(each.block);
    if (each.pooled) continue;
    void* start = nullptr;
    std::size_t bytes = 0;
    STREAMGUARD_TRY(Runtime::find_allocation(reinterpret_cast<const void*>(each.address), start, bytes));
    if (bytes == 0) continue;
    latest = Range::of(start, bytes);
    footprint.allocations.push_back(latest.start);
  }
  return {};
}

/// Tells whether all that a graph points into is still what it was.
template <class Runtime>
class MemoryWatch {
 public:
  MemoryWatch() { blocks.start(); }
  MemoryWatch(const MemoryWatch&) = delete;
  MemoryWatch& operator=(const MemoryWatch&) = delete;
  ~MemoryWatch() { blocks.end(); }  // The pools then drop their copies of the flag.

  Liveness blocks;               ///< The flag that the pools end.
  std::vector<Liveness> values;  ///< The flags of the StreamLocal values.

  /// The device must be current.
  Status add_allocations(const std::vector<std::uintptr_t>& starts) {
    for (const std::uintptr_t start : starts) {
      auto& [address, identity] = allocations_.emplace_back(reinterpret_cast<const void*>(start), 0);
      STREAMGUARD_TRY(Runtime::allocation_identity(address, identity));
    }
    return {};
  }

  [[nodiscard]] bool has_allocations() const noexcept { return !allocations_.empty(); }

  /// After an error, which is reported, the answer is no. If there are allocations, the device must be
  /// current.
  [[nodiscard]] STREAMGUARD_INLINE bool is_intact() const noexcept {
    return blocks.alive() && ((values.empty() && allocations_.empty()) || is_rest_intact());
  }

 private:
  [[nodiscard]] STREAMGUARD_NOINLINE bool is_rest_intact() const noexcept {
    // The runtime answers for freed memory with an error, which would replace a pending error.
    if (has_allocations()) report_pending_error<Runtime>("a replay");
    for (const auto& [address, identity] : allocations_) {
      std::uint64_t now = 0;
      report<Runtime>(Runtime::allocation_identity(address, now));
      if (now != identity) return false;
    }
    return std::all_of(values.begin(), values.end(), [](const Liveness& value) { return value.alive(); });
  }

  std::vector<std::pair<const void*, std::uint64_t>> allocations_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
