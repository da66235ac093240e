#pragma once

#include <optional>
#include <utility>

#include "streamguard/stream/owned_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// An owned or a borrowed stream, for code that decides at run time. The holder destroys only an owned
/// stream.
template <class Runtime>
class StreamHolder : detail::OwnerOfViews {
 public:
  /// Takes the stream over.
  StreamHolder(OwnedStream<Runtime>&& stream) noexcept
      : borrowed_(detail::closed_view<Runtime>(stream.device())), owned_(std::move(stream)) {}
  /// Refers to the stream without owning it.
  StreamHolder(BorrowedStream<Runtime> stream) noexcept : borrowed_(stream) {}
  /// Write `std::move(owner)` or `owner.borrow()`, to say which is meant.
  StreamHolder(const OwnedStream<Runtime>&) = delete;

  /// Returns false once the holder is closed, or its owned stream was moved away.
  explicit operator bool() const noexcept { return !detail::ref(borrow()).closed(); }
  /// Whether closing the holder would destroy a stream.
  [[nodiscard]] bool owns() const noexcept { return owned_ && *owned_; }
  /// The stream's device.
  [[nodiscard]] DeviceId device() const noexcept { return borrowed_.device(); }
  /// The handle, for raw calls.
  [[nodiscard]] typename Runtime::Stream get() const& noexcept { return borrow().get(); }
  /// A view, valid until the stream is destroyed.
  [[nodiscard]] BorrowedStream<Runtime> borrow() const& noexcept {
    return owned_ ? owned_->borrow() : borrowed_;
  }
  /// Does what `borrow` does, so that a named holder can be passed wherever a view is taken.
  operator BorrowedStream<Runtime>() const& noexcept { return borrow(); }
  void get() const&& = delete;
  void borrow() const&& = delete;
  operator BorrowedStream<Runtime>() const&& = delete;

  /// Destroys an owned stream, or forgets a borrowed one without a runtime call.
  Status close() noexcept {
    borrowed_ = detail::closed_view<Runtime>(device());
    return owned_ ? owned_->close() : Status{};
  }

  /// Does what `close` does, but leaks an owned stream, so that nothing waits for a GPU that hangs.
  void abandon() noexcept {
    if (owned_) owned_->abandon();
    static_cast<void>(close());
  }

 private:
  BorrowedStream<Runtime> borrowed_;
  std::optional<OwnedStream<Runtime>> owned_;
};

STREAMGUARD_END_NAMESPACE
