#include "tables.hpp"

namespace vgpu::check {
namespace {

constexpr std::size_t entry_bytes = sizeof(std::uintptr_t);
constexpr std::size_t longest_gap = 16 * entry_bytes;

/// Queued work may be writing there, and then the word is as good as any other.
__attribute__((no_sanitize("address", "thread", "undefined"), noinline)) std::uintptr_t peek(
    const void* place) {
  return *static_cast<const volatile std::uintptr_t*>(place);
}

}  // namespace

// The search ends after a stretch without addresses, so ordinary data costs next to nothing.
void Tables::note_upload(Range to, const char* from, const Allocations& allocations) {
  for (std::size_t at = 0, limit = longest_gap; at < limit && to.begin + at + entry_bytes <= to.end;
       at += entry_bytes) {
    if (const std::uintptr_t address = peek(from + at); allocations.at(address) != nullptr) {
      entries_[to.begin + at] = address;
      limit = at + longest_gap;
    }
  }
}

std::uintptr_t Tables::entry(std::uintptr_t place, const Allocations& allocations) const {
  if (const auto found = entries_.find(place); found != entries_.end()) {
    return found->second;
  }
  // The host writes a table in pinned memory by itself.
  const Allocation* const holder = allocations.at(place).get();
  const bool is_pinned = holder != nullptr && holder->gpu < 0 && !holder->life.freed &&
                         place + sizeof place <= holder->life.range.end;
  return is_pinned ? peek(reinterpret_cast<const void*>(place)) : 0;
}

bool Tables::goes_on(std::uintptr_t place, const Allocations& allocations) const {
  for (std::uintptr_t at = place + entry_bytes; at < place + longest_gap; at += entry_bytes) {
    if (allocations.at(entry(at, allocations)) != nullptr) return true;
  }
  return false;
}

}  // namespace vgpu::check
