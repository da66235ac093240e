// What may be done with memory: not after it is freed or has a new owner, not from another GPU, and not
// beside a write.
#pragma once

#include <set>
#include <utility>
#include <vector>

#include "allocations.hpp"
#include "declared.hpp"
#include "findings.hpp"
#include "graph_owners.hpp"
#include "observer.hpp"
#include "tables.hpp"
#include "timeline.hpp"

namespace vgpu::check {

class MemoryRules {
 public:
  MemoryRules(const Inspection& inspection, Findings& findings)
      : inspection_{inspection}, findings_{findings} {}

  Allocations allocations;
  Declared declared;
  GraphOwners graph_owners;

  void allow_peer(int gpu, int owner, bool allowed);

  /// Applies the rules that need no order, and adds to `deed` what has to be checked for races.
  void admit(const std::vector<Access>& accesses, Deed& deed);
  /// Does the same for one range, and returns whether that is the program's memory.
  bool admit(Range range, bool writes, Route route, Deed& deed);

  [[nodiscard]] std::uintptr_t table_entry(std::uintptr_t place) const {
    return tables_.entry(place, allocations);
  }

  [[nodiscard]] bool table_goes_on(std::uintptr_t place) const { return tables_.goes_on(place, allocations); }

  void allocated(const std::shared_ptr<Allocation>& allocation);

  /// `forgettable` may be null.
  void find_races(const Deed& deed, Moment moment, const Clock& past, const Clock* forgettable);

  /// For a pool that carves blocks out of allocations.
  void block_allocated(Range range, const Operation& operation);
  void block_freed(Range range, const Operation& operation);

 private:
  void admit_rows(const Access& access, Deed& deed);
  [[nodiscard]] bool may_use(int gpu, const Allocation& allocation, const void* address) const;
  Allocation* holder_of_block(Range range, const Operation& operation);

  const Inspection& inspection_;
  Findings& findings_;
  Tables tables_;
  std::set<std::pair<int, int>> peers_;  // a GPU, and one whose memory it may use
  std::vector<History::Race> races_;
  std::set<const Site*> stray_blocks_;
};

}  // namespace vgpu::check
