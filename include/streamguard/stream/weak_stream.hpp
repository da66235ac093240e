#pragma once

#include <utility>

#include "streamguard/core/detail/liveness.hpp"
#include "streamguard/stream/borrowed_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Knows whether an OwnedStream still owns its stream, which the runtime cannot tell: a new stream nearly
/// always takes a destroyed stream's address. A WeakStream makes no runtime call and does not keep the stream
/// alive.
template <class Runtime>
class WeakStream {
 public:
  /// Whether the owner has closed or released the stream.
  [[nodiscard]] bool expired() const noexcept { return !state_.alive(); }

  /// Returns a view, or fails with `owner_gone`. Nothing stops another thread from closing the owner just
  /// afterwards.
  Result<BorrowedStream<Runtime>> borrow() const noexcept {
    if (!expired()) return stream_;
    return detail::error(Errc::owner_gone, "the owner of stream %p on device %d is gone",
                         static_cast<const void*>(stream_.get()), stream_.device().value());
  }

 private:
  friend detail::Access;

  WeakStream(BorrowedStream<Runtime> stream, detail::Liveness liveness) noexcept
      : stream_(stream), state_(std::move(liveness)) {}

  BorrowedStream<Runtime> stream_;
  detail::Liveness state_;
};

STREAMGUARD_END_NAMESPACE
