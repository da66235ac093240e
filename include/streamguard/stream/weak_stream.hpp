#pragma once

#include <atomic>
#include <utility>

#include "streamguard/stream/borrowed_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A flag that an owner shares with its weak handles. It counts its own references, because <memory> alone
/// would break the include budget of the stream types.
class Liveness {
 public:
  Liveness() noexcept = default;
  Liveness(const Liveness& other) noexcept : shared_(other.shared_) {
    if (shared_) shared_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Liveness(Liveness&& other) noexcept : shared_(std::exchange(other.shared_, nullptr)) {}
  Liveness& operator=(Liveness other) noexcept {
    std::swap(shared_, other.shared_);
    return *this;
  }
  ~Liveness() {
    if (shared_ && shared_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) delete shared_;
  }

  void start() {
    if (!shared_) shared_ = new Shared;
  }
  void end() noexcept {
    if (shared_) shared_->alive.store(false, std::memory_order_release);
  }
  [[nodiscard]] bool alive() const noexcept {
    return shared_ && shared_->alive.load(std::memory_order_acquire);
  }

 private:
  struct Shared {
    std::atomic<long> references{1};
    std::atomic<bool> alive{true};
  };
  Shared* shared_ = nullptr;
};

}  // namespace detail

/// Knows whether an OwnedStream still owns its stream, which the runtime cannot tell: a new stream nearly
/// always takes a destroyed one's address. It makes no runtime call and does not keep the stream alive.
template <class Runtime>
class WeakStream {
 public:
  [[nodiscard]] bool expired() const noexcept { return !liveness_.alive(); }

  /// Fails with `owner_gone`. Nothing stops another thread from closing the owner just afterwards.
  Result<BorrowedStream<Runtime>> borrow() const noexcept {
    if (!expired()) return stream_;
    return detail::error(Errc::owner_gone, "the owner of stream %p on device %d is gone",
                         static_cast<const void*>(stream_.get()), stream_.device().value());
  }

 private:
  friend detail::Access;

  WeakStream(BorrowedStream<Runtime> stream, detail::Liveness liveness) noexcept
      : stream_(stream), liveness_(std::move(liveness)) {}

  BorrowedStream<Runtime> stream_;
  detail::Liveness liveness_;
};

STREAMGUARD_END_NAMESPACE
