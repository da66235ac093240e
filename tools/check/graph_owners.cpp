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
  graphs_.emplace(graph, Graph{tick});
  made_.insert(tick);
}

void GraphOwners::graph_destroyed(const void* graph) {
  if (const auto found = graphs_.find(graph); found != graphs_.end()) {
    made_.erase(found->second.made);
    graphs_.erase(found);
  }
}

bool GraphOwners::has_graph_within(const Life& life) const {
  const auto next = made_.upper_bound(life.made.tick);
  return next != made_.end() && life.freed && *next < life.freed->tick;
}

void GraphOwners::freed(const Life& life) {
  if (!has_graph_within(life)) return;
  freed_.emplace(life.range.begin, life);
  largest_ = std::max(largest_, life.range.end - life.range.begin);
  if (freed_.size() <= crowded_above_) return;
  for (auto each = freed_.begin(); each != freed_.end();) {
    each = has_graph_within(each->second) ? std::next(each) : freed_.erase(each);
  }
  crowded_above_ = 2 * freed_.size();
}

const Life* GraphOwners::freed_owner(std::uintptr_t address, std::uint64_t tick) const {
  for (auto each = std::make_reverse_iterator(freed_.upper_bound(address));
       each != freed_.rend() && address - each->first < largest_; ++each) {
    const Life& life = each->second;
    if (address < life.range.end && life.made.tick < tick && life.freed && tick < life.freed->tick)
      return &life;
  }
  return nullptr;
}

const Life* GraphOwners::find(const Operation& launch, const Allocation& allocation, std::uintptr_t address) {
  const auto graph = graphs_.find(launch.graph);
  const Life& present = allocation.owner_at(address);
  if (graph == graphs_.end() || present.made.tick < graph->second.made) return nullptr;
  const auto [entry, is_new] = graph->second.owners.try_emplace(address, present);
  Life& owner = entry->second;
  if (const Life* const first = is_new ? freed_owner(address, graph->second.made) : nullptr) owner = *first;
  if (owner.made.tick == present.made.tick) return nullptr;
  const std::vector<Range>& meant = meant_[std::this_thread::get_id()];
  const bool is_meant = std::any_of(
      meant.begin(), meant.end(), [&](Range range) { return range.begin <= address && address < range.end; });
  if (!is_meant && !has_same_purpose(owner, present, launch)) return &owner;
  owner = present;
  return nullptr;
}

}  // namespace vgpu::check
