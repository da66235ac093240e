#pragma once

#include <algorithm>
#include <cstddef>

#include "streamguard/core/status.hpp"
#include "streamguard/graph/detail/pace.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Notices a cache that thrashes, which is to evict its keys before they have paid for their graphs. Such a
/// cache records only the keys that keep coming back.
class Churn {
 public:
  static constexpr std::size_t enough_hits = Pace::build;

  void note_eviction(bool was_recorded, std::size_t hits) noexcept {
    if (hits == 0) ++unused_;
    if (was_recorded && hits < enough_hits) wasted_ = (std::min)(wasted_ + 1, 2 * too_many);
    if (hits >= enough_hits) relent();
  }

  void note_hits() noexcept { unused_ = 0; }

  /// Returns whether a key that has had so many calls since its warm-up may be recorded.
  bool admits(std::size_t calls) noexcept {
    if (wasted_ < too_many) return true;
    if (calls < 4 * enough_hits) return false;
    relent();
    return true;
  }

  [[nodiscard]] bool thrashes() const noexcept { return wasted_ >= too_many || unused_ >= 2 * too_many; }

  [[nodiscard]] Status reason(std::size_t capacity) const noexcept {
    if (!thrashes()) return {};
    return error(
        Errc::limit_exceeded,
        "the cache thrashes: it evicts keys before their graphs have paid off; raise its capacity of %zu, "
        "or use fewer keys",
        capacity);
  }

 private:
  static constexpr std::size_t too_many = 2;

  void relent() noexcept { wasted_ -= wasted_ > 0 ? 1 : 0; }

  std::size_t wasted_ = 0;  ///< The graphs that went too soon, less those that did not.
  std::size_t unused_ = 0;  ///< The keys that went without a hit, since the cache's last hit.
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
