#include "graph_owners.hpp"

#include <algorithm>

#include "source_lines.hpp"

namespace vgpu::check {
namespace {

/// A program that allocates, launches and frees in each step gets the same address for the same purpose. Its
/// allocations then have the same callers, but for those that led to the step.
bool has_same_purpose(const Life& former, const Life& present, const Operation& launch) {
  if (former.range.begin != present.range.begin) return false;
  if (former.made.site == present.made.site) return true;
  const auto is_same = [](const SourceLine& one, const SourceLine& other) {
    return one.place == other.place;
  };
  const std::vector<SourceLine>& then = source_lines(*former.made.site);
  const std::vector<SourceLine>& now = source_lines(*present.made.site);
  const std::vector<SourceLine>& step = source_lines(*launch.site);
  const auto end = std::mismatch(now.rbegin(), now.rend(), step.rbegin(), step.rend(), is_same).first.base();
  return std::mismatch(now.begin(), end, then.begin(), then.end(), is_same).first == end;
}

}  // namespace

void GraphOwners::mean(Range range) {
  std::vector<Range>& ranges = meant_[std::this_thread::get_id()];
  if (range.begin != range.end) {
    ranges.push_back(range);
  } else if (!ranges.empty()) {
    ranges.pop_back();
  }
}

void GraphOwners::graph_made(const void* graph, std::uint64_t tick) {
  graph_destroyed(graph);
  ticks_.emplace(graph, tick);
  by_tick_.try_emplace(tick);
}

void GraphOwners::graph_destroyed(const void* graph) {
  if (const auto found = ticks_.find(graph); found != ticks_.end()) {
    by_tick_.erase(found->second);
    ticks_.erase(found);
  }
}

void GraphOwners::put(Owners& owners, const Life& life) {
  auto each = owners.upper_bound(life.range.begin);
  while (each != owners.end() && each->second.range.begin < life.range.end) each = owners.erase(each);
  owners.emplace(life.range.end, life);
}

void GraphOwners::freed(const Life& life) {
  for (auto graph = by_tick_.upper_bound(life.made.tick); graph != by_tick_.end(); ++graph) {
    put(graph->second, life);
    any_freed_ = true;
  }
}

const Life* GraphOwners::find(const Operation& launch, const Allocation& allocation, std::uintptr_t address) {
  const auto tick = ticks_.find(launch.graph);
  if (tick == ticks_.end()) return nullptr;
  Owners& owners = by_tick_[tick->second];
  const auto former = owners.upper_bound(address);
  if (former == owners.end() || former->second.range.begin > address) return nullptr;
  const Life& present = allocation.owner_at(address);
  if (present.made.tick == former->second.made.tick) return nullptr;
  const std::vector<Range>& meant = meant_[std::this_thread::get_id()];
  const bool is_meant = std::any_of(
      meant.begin(), meant.end(), [&](Range range) { return range.begin <= address && address < range.end; });
  if (!is_meant && !has_same_purpose(former->second, present, launch)) return &former->second;
  put(owners, present);
  return nullptr;
}

}  // namespace vgpu::check
