#include "memory_rules.hpp"

#include <algorithm>

#include "messages.hpp"

namespace vgpu::check {

void MemoryRules::allow_peer(int gpu, int owner, bool allowed) {
  if (allowed) {
    peers_.emplace(gpu, owner);
  } else {
    peers_.erase({gpu, owner});
  }
}

// HIP also opens ordinary memory to every GPU when it first copies it to one, which is nothing to rely on.
bool MemoryRules::may_use(int gpu, const Allocation& allocation, const void* address) const {
  return allocation.gpu < 0 || allocation.gpu == gpu || peers_.count({gpu, allocation.gpu}) != 0 ||
         (allocation.peers == Allocation::Peers::by_grant && inspection_.open_to_peers(address));
}

void MemoryRules::admit(const std::vector<Access>& accesses, Deed& deed) {
  const Access* source = nullptr;
  for (const Access& access : accesses) {
    admit_rows(access, deed);
    if (source != nullptr && access.extent.height == 1) {
      const Allocation* const from =
          allocations.at(reinterpret_cast<std::uintptr_t>(source->where.start)).get();
      const Range to = Range::of(access.where.start, access.extent.width);
      if ((from == nullptr || from->gpu < 0) && allocations.at(to.begin) != nullptr) {
        tables_.note_upload(to, source->where.start, allocations);
      }
    }
    source = access.mode == Access::Mode::read ? &access : nullptr;
  }
}

void MemoryRules::admit_rows(const Access& access, Deed& deed) {
  Extent extent = access.extent;
  if (access.where.row == extent.width) {  // no gaps between the rows
    extent = {extent.width * extent.height, 1, extent.depth};
  }
  const std::size_t touches = deed.touches.size();
  for (std::size_t z = 0; z < extent.depth && extent.width != 0; ++z) {
    for (std::size_t y = 0; y < extent.height; ++y) {
      const auto begin = reinterpret_cast<std::uintptr_t>(access.where.start) + z * access.where.slice +
                         y * access.where.row;
      admit({begin, begin + extent.width}, access.mode == Access::Mode::write, {}, deed);
    }
  }
  if (access.mode == Access::Mode::atomic) {
    deed.touches.resize(touches);  // It races with nothing.
  }
}

bool MemoryRules::admit(Range range, bool writes, Route route, Deed& deed) {
  Allocation* const allocation = allocations.at(range.begin).get();
  if (allocation == nullptr) {
    return false;
  }
  const Operation& operation = deed.operation;
  const bool is_kernel = operation.kind == Work::Kind::kernel;
  if (is_kernel && !amend(declared.use_of(*allocation, range), writes, route)) {
    return true;
  }
  if (const Life* const freed = allocation->freed_in(range)) {
    findings_.use_after_free({operation, writes, route}, *allocation, *freed,
                             std::max(range.begin, freed->range.begin));
    return true;
  }
  if (const Life* const former = graph_owners.former_owner(operation, *allocation, range.begin)) {
    findings_.new_owner({operation, writes, route}, *allocation, *former, range.begin);
  }
  if (is_kernel && !may_use(operation.gpu, *allocation, reinterpret_cast<const void*>(range.begin))) {
    findings_.wrong_gpu({operation, writes, route}, *allocation, range.begin);
  }
  if (writes) {
    tables_.overwritten(range);
  }
  deed.touches.push_back({allocation, range, writes, route});
  return true;
}

void MemoryRules::allocated(const std::shared_ptr<Allocation>& allocation) {
  allocations.add(allocation);
  tables_.overwritten(allocation->life.range);
}

void MemoryRules::find_races(const Deed& deed, Moment moment, const Clock& past, const Clock* forgettable) {
  for (const Deed::Touch& touch : deed.touches) {
    History& history = touch.allocation->history;
    const History::Record record{moment, {deed.operation, touch.writes, touch.route}};
    history.access(touch.range, record, past, races_);
    for (const History::Race& race : races_) {
      findings_.race(race.earlier, record.use, *touch.allocation, race.address);
    }
    races_.clear();
    if (forgettable != nullptr && history.crowded()) {
      history.forget(*forgettable);
    }
  }
}

Allocation* MemoryRules::holder_of_block(Range range, const Operation& operation) {
  Allocation* const allocation = allocations.at(range.begin).get();
  if (allocation != nullptr && range.begin < range.end && range.end <= allocation->life.range.end) {
    return allocation;
  }
  if (stray_blocks_.insert(operation.site).second) {
    say(std::string{"warning: "} + operation.call + " is ignored: its " +
        counted(range.end - range.begin, "byte", "bytes") + " are no part of one allocation from HIP");
  }
  return nullptr;
}

void MemoryRules::block_allocated(Range range, const Operation& operation) {
  if (Allocation* const allocation = holder_of_block(range, operation)) {
    allocation->set_block({range, operation, std::nullopt});
  }
}

void MemoryRules::block_freed(Range range, const Operation& operation) {
  Allocation* const allocation = holder_of_block(range, operation);
  if (allocation == nullptr) {
    return;
  }
  const Life* const block = allocation->block_at(range.begin);
  if (block != nullptr && block->freed) {
    findings_.use_after_free({operation, true}, *allocation, *block, range.begin);
    return;
  }
  const Life life{range, block != nullptr ? block->made : operation, operation};
  allocation->set_block(life);
  graph_owners.freed(life);
  tables_.overwritten(range);
  // The next owner may divide it differently.
  allocation->history.spread_kernels(range);
}

}  // namespace vgpu::check
