#pragma once

#include <cstddef>
#include <utility>

#include "streamguard/stream/event_pool.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Copies between the streams of two devices, in the order of both streams. All members but `close` are
/// thread-safe.
template <class Runtime>
class PeerCopier {
 public:
  /// Creates a copier for copies in either direction between the two devices, which may be the same device.
  static Result<PeerCopier> create(DeviceId first, DeviceId second) {
    auto one = EventPool<Runtime>::create(first);
    if (!one) return one.error();
    auto other = EventPool<Runtime>::create(second);
    if (!other) return other.error();
    return PeerCopier{*std::move(one), *std::move(other)};
  }

  /// Returns false once the copier is closed or moved from.
  explicit operator bool() const noexcept { return static_cast<bool>(first_); }

  /// The copy follows the work that is on both streams now, and later work on both follows the copy. The host
  /// does not wait. In a capture, `to_stream` and `from_stream` must both be part of it. Otherwise the call
  /// fails with `stream_capturing`, so queue it between the graphs. Either buffer can be freed on its own
  /// stream straight after the call.
  Status copy(BorrowedStream<Runtime> to_stream, void* to, BorrowedStream<Runtime> from_stream,
              const void* from, std::size_t bytes) const {
    if (!*this) return detail::closed("PeerCopier");
    const bool forwards = from_stream.device() == first_.device();
    const EventPool<Runtime>& source = forwards ? first_ : second_;
    const EventPool<Runtime>& target = forwards ? second_ : first_;
    constexpr auto rules =
        detail::CallRules{"queue a copy on", detail::OnPending::return_any}.on_any_device();
    detail::StreamEntry<Runtime> at_source;
    detail::StreamEntry<Runtime> at_target;
    STREAMGUARD_TRY(
        at_source.enter(detail::ref(from_stream), source.device(), "an end of the copier", rules));
    STREAMGUARD_TRY(
        at_target.enter(detail::ref(to_stream), target.device(), "the other end of the copier", rules));
    if (at_source.capturing() != at_target.capturing()) {
      return detail::error(Errc::stream_capturing,
                           "cannot copy from stream %p to stream %p while only one captures",
                           detail::ref(from_stream).address(), detail::ref(to_stream).address());
    }
    STREAMGUARD_TRY(target.wait(from_stream, to_stream));
    STREAMGUARD_TRY(from_stream.copy(to, from, bytes));
    return source.wait(to_stream, from_stream);
  }

  /// Destroys the copier's events, without waiting for the copies.
  Status close() noexcept {
    Status status = first_.close();
    detail::keep_first(status, second_.close());
    return status;
  }

 private:
  PeerCopier(EventPool<Runtime> first, EventPool<Runtime> second) noexcept
      : first_(std::move(first)), second_(std::move(second)) {}

  EventPool<Runtime> first_;
  EventPool<Runtime> second_;
};

STREAMGUARD_END_NAMESPACE
