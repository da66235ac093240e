#include "allocations.hpp"

#include <utility>

namespace vgpu::check {

/// The first part that ends after `address`.
Allocation::Parts::const_iterator Allocation::first_after(std::uintptr_t address) const {
  const auto next = parts_.upper_bound(address);
  return next != parts_.begin() && std::prev(next)->second.end > address ? std::prev(next) : next;
}

void Allocation::set_block(const Life& block) {
  const Range range = block.range;
  for (auto part = first_after(range.begin); part != parts_.end() && part->first < range.end;) {
    const auto [begin, old] = *part;
    part = parts_.erase(part);
    if (begin < range.begin) {
      parts_.emplace(begin, Part{range.begin, old.block});
    }
    if (old.end > range.end) {
      parts_.emplace(range.end, old);
    }
  }
  parts_.emplace(range.begin, Part{range.end, block});
}

const Life* Allocation::block_at(std::uintptr_t address) const {
  const auto part = first_after(address);
  return part != parts_.end() && part->first <= address ? &part->second.block : nullptr;
}

const Life* Allocation::freed_in(Range range) const {
  if (life.freed) {
    return &life;
  }
  for (auto part = first_after(range.begin); part != parts_.end() && part->first < range.end; ++part) {
    if (part->second.block.freed) {
      return &part->second.block;
    }
  }
  return nullptr;
}

void Allocations::add(std::shared_ptr<Allocation> allocation) {
  const Range range = allocation->life.range;
  remove(range);
  by_end_.emplace(range.end, std::move(allocation));
}

bool Allocations::extend_mappings(Range range, int gpu) {
  const std::shared_ptr<Allocation> run = at(range.begin) != nullptr ? at(range.begin) : at(range.begin - 1);
  if (run == nullptr || !run->is_mapped || run->gpu != gpu) {
    return false;
  }
  if (range.end > run->life.range.end && at(range.end - 1) == nullptr) {
    by_end_.erase(std::exchange(run->life.range.end, range.end));
    by_end_.emplace(range.end, run);
  }
  return true;
}

void Allocations::remove(Range range) {
  auto entry = by_end_.upper_bound(range.begin);
  while (entry != by_end_.end() && entry->second->life.range.begin < range.end) {
    const Allocation& found = *entry->second;
    const bool stays = found.is_mapped && (found.life.range.begin < range.begin || entry->first > range.end);
    entry = stays ? std::next(entry) : by_end_.erase(entry);
  }
}

const std::shared_ptr<Allocation>& Allocations::at(std::uintptr_t address) const {
  const auto entry = by_end_.upper_bound(address);
  return entry != by_end_.end() && entry->second->life.range.begin <= address ? entry->second : none_;
}

}  // namespace vgpu::check
