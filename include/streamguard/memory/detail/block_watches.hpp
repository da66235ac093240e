#pragma once

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "streamguard/core/detail/liveness.hpp"
#include "streamguard/memory/detail/block.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The flags of the graphs that point into live blocks, which end when such a block is freed. The pool's lock
/// guards this object.
class BlockWatches {
 public:
  BlockWatches() = default;
  BlockWatches(const BlockWatches&) = delete;
  BlockWatches& operator=(const BlockWatches&) = delete;
  ~BlockWatches() {
    while (!watches_.empty()) end(*watches_.begin()->first);
  }

  /// Does nothing unless the flag is alive. The caller holds the lock of the block's arena too.
  void add(Block& block, const Liveness& watch) {
    if (!watch.alive()) return;
    block.plain = false;  // Only a free that takes the pool's lock comes here.
    std::vector<Liveness>& flags = watches_.insert({&block, {}}).first->second;
    if (!flags.empty() && flags.back() == watch) return;
    if (flags.size() == flags.capacity()) {
      flags.erase(
          std::remove_if(flags.begin(), flags.end(), [](const Liveness& flag) { return flag.ended(); }),
          flags.end());
    }
    flags.push_back(watch);
  }

  void end(const Block& block) noexcept {
    const auto found = watches_.empty() ? watches_.end() : watches_.find(&block);
    if (found == watches_.end()) return;
    for (Liveness& flag : found->second) flag.end();
    watches_.erase(found);
  }

 private:
  std::unordered_map<const Block*, std::vector<Liveness>> watches_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
