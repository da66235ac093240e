#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

#include "streamguard/core/detail/abandoned.hpp"
#include "streamguard/core/detail/process.hpp"
#include "streamguard/stream/detail/stream_observers.hpp"
#include "streamguard/stream/stream_validator.hpp"
#include "streamguard/stream/weak_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// The sole owner of a stream. On HIP, destroying a stream waits for its queued work.
///
/// Once closed, released or moved from, the owner converts to false, its operations fail with
/// `invalid_state`, and `get()` gives a handle that no runtime accepts, never the null stream.
template <class Runtime>
class OwnedStream : detail::OwnerOfViews {
 public:
  /// The runtime's handle of a stream.
  using Native = typename Runtime::Stream;

  /// Creates a stream on `device`. A priority that the device lacks becomes the nearest one that it has. The
  /// call is safe under capture.
  static Result<OwnedStream> create(DeviceId device, StreamOptions options = {}) noexcept {
    detail::DeviceScope<Runtime> scope;
    STREAMGUARD_TRY(scope.enter(device));
    detail::PriorityRange range;
    if (options.priority != Priority::normal) STREAMGUARD_TRY(Runtime::priority_range(range));
    Native raw = nullptr;
    STREAMGUARD_TRY(Runtime::create_stream(raw, options.flags, range.clamp(options.priority)));
    std::uint64_t identity = 0;
    Status identified = Runtime::stream_identity(raw, identity);
    OwnedStream made{raw, device, identity};
    if (!identified.ok()) return identified;
    return made;
  }

  /// Takes over a stream of `device`. After an error the caller still owns the stream.
  static Result<OwnedStream> adopt(DeviceId device, Native raw) noexcept {
    if (detail::handle_of(raw) <= detail::SpecialStream::per_thread) {
      return Status{Errc::invalid_argument, "the null, legacy and per-thread streams cannot be owned"};
    }
    STREAMGUARD_TRY(StreamValidator<Runtime>{device}.validate(raw).error());
    return OwnedStream{raw, device, 0};
  }

  /// Leaves `other` closed. Views of the stream stay valid.
  OwnedStream(OwnedStream&& other) noexcept
      : stream_(other.take()), process_(other.process_), liveness_(std::move(other.liveness_)) {}
  /// Closes this owner first, and leaves `other` closed.
  OwnedStream& operator=(OwnedStream&& other) noexcept {
    if (this == &other) return *this;
    drop();
    stream_ = other.take();
    process_ = other.process_;
    liveness_ = std::move(other.liveness_);
    return *this;
  }
  /// Calls `close`, and reports its error.
  ~OwnedStream() { drop(); }

  /// Returns false once the owner is closed, released or moved from.
  explicit operator bool() const noexcept { return !detail::ref(stream_).closed(); }
  /// The handle, for raw calls.
  [[nodiscard]] Native get() const& noexcept { return stream_.get(); }
  /// The stream's device, also once the owner is closed.
  [[nodiscard]] DeviceId device() const noexcept { return stream_.device(); }

  /// Returns a view, which is valid until the stream is destroyed. Moving the owner does not affect the view.
  [[nodiscard]] BorrowedStream<Runtime> borrow() const& noexcept { return stream_; }
  /// Does what `borrow` does, so that a named owner can be passed wherever a view is taken.
  operator BorrowedStream<Runtime>() const& noexcept { return borrow(); }

  // A handle or a view that is taken from a temporary would dangle.
  void get() const&& = delete;
  void borrow() const&& = delete;
  operator BorrowedStream<Runtime>() const&& = delete;

  /// Returns a view that knows when the stream is gone. The first call allocates, and must not race with
  /// other uses of this owner.
  [[nodiscard]] WeakStream<Runtime> weak() & {
    if (*this) liveness_.start();
    return detail::Access::make<WeakStream<Runtime>>(stream_, liveness_);
  }

  /// Does what BorrowedStream::sync does.
  Status sync() const noexcept { return stream_.sync(); }
  /// Does what BorrowedStream::sync_for does.
  template <class Rep, class Period>
  Status sync_for(std::chrono::duration<Rep, Period> timeout) const noexcept {
    return stream_.sync_for(timeout);
  }
  /// Does what BorrowedStream::query does.
  Result<bool> query() const noexcept { return stream_.query(); }
  /// Does what BorrowedStream::priority does.
  Result<Priority> priority() const noexcept { return stream_.priority(); }
  /// Does what BorrowedStream::add_callback does.
  template <class Callback>
  Status add_callback(Callback&& callback) const {
    return stream_.add_callback(std::forward<Callback>(callback));
  }

  /// Gives the stream to the caller, who must destroy it.
  [[nodiscard]] Native release() noexcept {
    liveness_.end();
    return take().get();
  }

  /// Closes the owner and leaks the stream, so that nothing waits for a GPU that hangs.
  void abandon() noexcept {
    if (*this) detail::has_abandoned() = true;
    static_cast<void>(release());
  }

  /// Destroys the stream now, and returns what the destructor could only report. Closing twice is no error.
  Status close() noexcept {
    if (!*this) return {};
    const auto stream = detail::ref(stream_);
    static_cast<void>(release());
    if (process_.forked()) return detail::forked("OwnedStream");
    detail::announce_closing(stream);
    return Runtime::destroy_stream(stream.handle);
  }

 private:
  friend detail::Access;

  OwnedStream(Native raw, DeviceId device, std::uint64_t identity) noexcept
      : stream_(detail::view<Runtime>({raw, device, detail::as_known(identity)})),
        process_(detail::Process::of_runtime()) {}

  BorrowedStream<Runtime> take() noexcept {
    return std::exchange(stream_, detail::closed_view<Runtime>(device()));
  }

  void drop() noexcept {
    if (*this) detail::report_unless_forked<Runtime>(close());
  }

  BorrowedStream<Runtime> stream_;
  detail::Process process_;
  detail::Liveness liveness_;
};

STREAMGUARD_END_NAMESPACE
