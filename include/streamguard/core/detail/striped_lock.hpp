#pragma once

#include <array>
#include <cstddef>
#include <mutex>

#include "streamguard/core/detail/cache_line.hpp"
#include "streamguard/core/detail/thread_hints.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A reader-writer lock whose readers share no cache line: each reader takes one stripe, and a writer takes
/// all stripes. A reader may write to its stripe's `Local`.
template <class Local>
class StripedLock {
 public:
  struct alignas(cache_line) Stripe {
    std::mutex mutex;
    Local local;
  };

  class Reader {
   public:
    explicit Reader(StripedLock& lock) : stripe_(lock.lock_one()) {}
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader() { stripe_.mutex.unlock(); }

    Local* operator->() const noexcept { return &stripe_.local; }

   private:
    Stripe& stripe_;
  };

  void lock() {
    for (Stripe& stripe : stripes_) stripe.mutex.lock();
  }
  void unlock() noexcept {
    for (Stripe& stripe : stripes_) stripe.mutex.unlock();
  }

  /// Returns all stripes. Only a writer may use them.
  [[nodiscard]] auto& stripes() noexcept { return stripes_; }

 private:
  // A thread that finds its stripe taken moves to another stripe and stays there.
  Stripe& lock_one() {
    const std::size_t first = hints_.get();
    for (std::size_t i = 0; i < stripes_.size(); ++i) {
      const std::size_t index = (first + i) % stripes_.size();
      if (!stripes_[index].mutex.try_lock()) continue;
      if (i > 0) hints_.set(index);
      return stripes_[index];
    }
    stripes_[first].mutex.lock();
    return stripes_[first];
  }

  std::array<Stripe, 16> stripes_{};
  ThreadHints hints_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
