#pragma once

#include <algorithm>
#include <cstddef>

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Decides when a key rests, which is to run eagerly for a while because recording it does not pay. The class
/// counts calls and reads no clock, so that a program behaves the same in every run. Each rest is four times
/// as long as the one before, so the attempts in between soon cost next to nothing.
class Pace {
 public:
  /// The cost of building a graph, in replays that it takes to make up for it.
  static constexpr std::size_t build = 16;

  /// Notes a call that cost more than an eager one. Returns the number of eager calls that are to follow.
  [[nodiscard]] std::size_t lose(std::size_t cost) noexcept {
    debt_ += cost;
    if (debt_ <= credit) return 0;
    // After the rest, one graph may be built to see whether the next call matches it.
    debt_ = credit - build;
    return rest(64);
  }

  /// Notes a failed attempt, and returns the length of the rest, which is `first` if the key has had none.
  [[nodiscard]] std::size_t fail(std::size_t first) noexcept {
    debt_ = (std::max)(debt_, build);
    return rest(first);
  }

  /// Takes back the cost of graphs that were dropped through no fault of the key.
  void refund(std::size_t cost) noexcept { debt_ -= (std::min)(debt_, cost); }

  /// Notes a call that cost less than an eager one.
  void gain() noexcept {
    if (debt_ > 0 && --debt_ == 0) rest_ = 0;
  }

 private:
  static constexpr std::size_t credit = 6 * build;
  static constexpr std::size_t longest_rest = 16384;

  std::size_t rest(std::size_t first) noexcept {
    return rest_ = (std::max)(first, (std::min)(4 * rest_, longest_rest));
  }

  std::size_t debt_ = 0;
  std::size_t rest_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
