#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <tuple>
#include <vector>

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Some bytes of memory, which may be anybody's.
struct Range {
  std::uintptr_t start = 0;
  std::size_t bytes = 0;

  /// Makes a range, which ends at the end of the address space at the latest.
  static Range of(const void* address, std::size_t bytes) noexcept {
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    return {start, (std::min)(bytes, std::size_t{UINTPTR_MAX - start})};
  }

  [[nodiscard]] void* address() const noexcept { return reinterpret_cast<void*>(start); }
  [[nodiscard]] std::uintptr_t end() const noexcept { return start + bytes; }
  [[nodiscard]] bool overlaps(Range other) const noexcept {
    return (std::max)(start, other.start) < (std::min)(end(), other.end());
  }
  [[nodiscard]] bool contains(Range other) const noexcept {
    return start <= other.start && other.end() <= end();
  }
  friend bool operator==(Range a, Range b) noexcept { return a.start == b.start && a.bytes == b.bytes; }
};

/// Finds who uses a range of memory, in time that depends on the number of those users. Ranges may overlap.
template <class User>
class RangeIndex {
 public:
  void insert(Range range, User user) {
    if (range.bytes > 0) entries_.insert({magnitude(range.bytes), range.start, range.bytes, user});
  }

  void erase(Range range, User user) noexcept {
    entries_.erase({magnitude(range.bytes), range.start, range.bytes, user});
  }

  /// Returns the users of the range, sorted and without repeats.
  [[nodiscard]] std::vector<User> users_of(Range range) const {
    std::vector<User> users;
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      // Ranges of one magnitude are shorter than twice that magnitude, so only those that start nearby can
      // overlap `range`.
      const std::size_t size = std::get<0>(*entry);
      const std::size_t reach = size - 1 + size;
      entry = entries_.lower_bound(
          {size, range.start - (std::min)(range.start, std::uintptr_t{reach}), 0, User{}});
      while (entry != entries_.end() && std::get<0>(*entry) == size) {
        const auto& [same, start, bytes, user] = *entry;
        if (start >= range.end()) {
          entry = entries_.lower_bound({size + 1, 0, 0, User{}});
        } else if (range.overlaps({start, bytes})) {
          users.push_back(user);
          ++entry;
        } else {
          entry = entries_.lower_bound({size, start, bytes + 1, User{}});
        }
      }
    }
    std::sort(users.begin(), users.end());
    users.erase(std::unique(users.begin(), users.end()), users.end());
    return users;
  }

 private:
  /// Returns the largest power of two that is no greater than `bytes`.
  static constexpr std::size_t magnitude(std::size_t bytes) noexcept {
    while ((bytes & (bytes - 1)) != 0) bytes &= bytes - 1;
    return bytes;
  }

  std::set<std::tuple<std::size_t, std::uintptr_t, std::size_t, User>> entries_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
