#include "value_order.hpp"

#include <algorithm>
#include <utility>

namespace vgpu::check {
namespace {

constexpr std::size_t most_writes_kept = 256;

}  // namespace

void ValueOrder::submitted(const Work& work, Point& position) {
  Pending& pending = pending_[work.id] = {position, nullptr, {}, work.accesses.size()};
  if (work.value_waits != 0) {
    pending.end = Timeline::unknown();
    timeline_.advance(position, {pending.end});
  }
}

// A word may pass from stream to stream, so a later write need not follow an earlier one. The oldest entry
// therefore takes in each write that is dropped, and stands for all of them.
void ValueOrder::remember(const void* address, Write write) {
  std::deque<Write>& writes = writes_[reinterpret_cast<std::uintptr_t>(address)];
  writes.push_front(std::move(write));
  if (writes.size() > most_writes_kept) {
    const Point dropped = std::move(writes.back().point);
    writes.pop_back();
    writes.back().point = Timeline::after_both(writes.back().point, dropped);
  }
}

// A wait for a rising count may see any later write by luck. It is owed only the first that would have ended
// it.
Point ValueOrder::writer_of(const ValueOperation& wait, std::uint64_t word) {
  const std::deque<Write>& writes = writes_[reinterpret_cast<std::uintptr_t>(wait.address)];
  if (writes.empty() || writes.front().word != word) {
    return timeline_.host();
  }
  std::size_t first = 0;
  while (first + 1 < writes.size() && writes[first + 1].word < writes[first].word &&
         wait.ends_at(writes[first + 1].word)) {
    ++first;
  }
  return writes[first].point;
}

void ValueOrder::reached(const void* id, const ValueOperation& operation, std::uint64_t word) {
  const auto entry = pending_.find(id);
  if (entry == pending_.end()) {
    return;
  }
  Pending& pending = entry->second;
  if (operation.kind == ValueOperation::Kind::write) {
    // A sum stands for the writes that went into it too.
    const std::deque<Write>& writes = writes_[reinterpret_cast<std::uintptr_t>(operation.address)];
    const bool joins = operation.adds && !writes.empty();
    remember(operation.address,
             {word, joins ? Timeline::after_both(writes.front().point, pending.start) : pending.start});
  } else {
    pending.writers.push_back(writer_of(operation, word));
  }
  if (--pending.operations_left == 0) {
    if (pending.end != nullptr) {
      timeline_.settle(pending.end, pending.writers);
    }
    pending_.erase(entry);
  }
}

void ValueOrder::host_saw(const void* address, std::uint64_t value) {
  const auto entry = writes_.find(reinterpret_cast<std::uintptr_t>(address));
  if (entry == writes_.end()) {
    return;
  }
  const std::deque<Write>& writes = entry->second;
  const auto write =
      std::find_if(writes.begin(), writes.end(), [value](const Write& each) { return each.word == value; });
  if (write != writes.end()) {
    timeline_.host_waited_for(write->point);
  } else if (writes.size() == most_writes_kept) {
    timeline_.host_waited_for(writes.back().point);
  }
}

void ValueOrder::forget(Range range) {
  writes_.erase(writes_.lower_bound(range.begin), writes_.lower_bound(range.end));
}

}  // namespace vgpu::check
