#pragma once

#include <atomic>
#include <memory>

#include "streamguard/core/detail/macros.hpp"
#include "streamguard/core/detail/share.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Pay for what is used]
// A provider has a graph cache, a pinned pool and a release queue, and many programs use none of them. A
// member that is only destroyed still costs the compiler all of its destructor. So such a part is Lazy, or is
// reached through a function pointer that its first use sets. Likewise, a provider's waits are templates on
// the type of their deadline, so that only a program which gives a deadline compiles the polling.

/// A shared object that is made at its first use. A Lazy is thread-safe: if two objects are made at once, one
/// of them is dropped.
template <class T>
class Lazy {
 public:
  Lazy() = default;
  Lazy(const Lazy&) = delete;
  Lazy& operator=(const Lazy&) = delete;
  ~Lazy() { delete share_.load(std::memory_order_acquire); }

  /// Returns the object, or null until it is made.
  [[nodiscard]] T* find() const noexcept {
    const Share* share = share_.load(std::memory_order_acquire);
    return share ? share->get() : nullptr;
  }

  /// Returns the object, and makes it if there is none. `make()` gives a std::shared_ptr<T>.
  template <class Make>
  const std::shared_ptr<T>& get(const Make& make) const {
    const Share* share = share_.load(std::memory_order_acquire);
    return share ? *share : install(make());
  }

 private:
  using Share = std::shared_ptr<T>;

  STREAMGUARD_COLD const Share& install(Share made) const {
    auto share = std::make_unique<Share>(std::move(made));
    Share* first = nullptr;
    return share_.compare_exchange_strong(first, share.get(), std::memory_order_acq_rel) ? *share.release()
                                                                                         : *first;
  }

  mutable std::atomic<Share*> share_{nullptr};
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
