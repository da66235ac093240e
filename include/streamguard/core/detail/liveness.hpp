#pragma once

#include <atomic>

#include "streamguard/core/detail/counted.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A flag that an owner shares with those who may outlive it. Copies share one flag.
class Liveness {
 public:
  void start() {
    if (!flag_) flag_ = Counted<std::atomic<bool>>::make(true);
  }
  void end() noexcept {
    if (flag_) flag_->store(false, std::memory_order_release);
  }

  [[nodiscard]] bool alive() const noexcept { return flag_ && flag_->load(std::memory_order_acquire); }
  [[nodiscard]] bool ended() const noexcept { return flag_ && !alive(); }

  friend bool operator==(const Liveness& a, const Liveness& b) noexcept { return a.flag_ == b.flag_; }

 private:
  Counted<std::atomic<bool>> flag_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
