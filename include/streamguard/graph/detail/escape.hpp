#pragma once

#include <cstddef>

#include "streamguard/core/status.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// What a stream shows of work that has escaped a capture, from the best news to the worst. The sign is
/// `unseen` if the stream was busy already, and `unclear` if the look has lost its race.
enum class Sign { none, unseen, unclear, work };

/// What a recording may have left out. See Note [Work that escapes].
struct Escape {
  Sign own = Sign::unseen;  ///< The worst sign of the recording's streams and the caller's.
  Sign null = Sign::unseen;
  bool is_certain = false;  ///< Whether the work is taken to be the body's.
  Status reason{};

  [[nodiscard]] bool shows_work() const noexcept { return own == Sign::work || null == Sign::work; }
};

/// Returns the reason for a doubt whose latest look has shown no work.
inline Status may_escape() noexcept {
  return {Errc::not_replayable, "some of its work may run at once in place of being captured"};
}

/// Adds up the signs that one stream gives in a key's calls. Only a clean look ends a doubt.
class Doubt {
 public:
  void note(Sign sign) noexcept {
    if (sign == Sign::none) {
      weight_ = 0;
      was_clean_ = true;
    } else if (sign == Sign::work) {
      weight_ = grave;
      was_clean_ = false;
    } else if (!was_clean_ && (weight_ > 0 || sign == Sign::unclear)) {
      ++weight_;
    }
  }

  /// Notes the sign of work that is recorded in every call. Such work may begin to escape in any call, and
  /// one lost race need not be remembered until the stream can be seen again.
  void note_anew(Sign sign) noexcept {
    was_clean_ = false;
    note(sign == Sign::unseen && weight_ <= 1 ? Sign::none : sign);
  }

  explicit operator bool() const noexcept { return weight_ > 0; }
  [[nodiscard]] bool is_grave() const noexcept { return weight_ >= grave; }

 private:
  static constexpr std::size_t grave = 8;

  std::size_t weight_ = 0;
  bool was_clean_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
