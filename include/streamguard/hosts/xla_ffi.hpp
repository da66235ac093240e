#pragma once

// Lets an XLA FFI handler bind `Ctx<BorrowedStream>()` and return a Status. Include <streamguard/hip.hpp> or
// <streamguard/cuda.hpp> as well, and put XLA's headers (`jax.ffi.include_dir()`) on the system include path.

#if defined(__GNUC__) && !defined(__clang__)
// XLA's C API names struct members after their types. With -Wpedantic g++ makes that an error, even in a
// system header, and no pragma silences it.
__extension__ extern "C++" {
#include <xla/ffi/api/c_api.h>
}
#endif
// XLA's header does not compile with the macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max
#include <xla/ffi/api/ffi.h>
#pragma pop_macro("max")
#pragma pop_macro("min")

#include <optional>

#include "streamguard/stream/stream_validator.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

constexpr ::xla::ffi::ErrorCode ffi_category(Errc code) noexcept {
  using Category = ::xla::ffi::ErrorCode;
  switch (code) {
    case Errc::ok:
      return Category::kOk;
    case Errc::invalid_argument:
    case Errc::invalid_option:
    case Errc::no_such_device:
    case Errc::wrong_device:
    case Errc::invalid_stream:
    case Errc::foreign_command:
    case Errc::incompatible:
      return Category::kInvalidArgument;
    case Errc::invalid_state:
    case Errc::owner_gone:
    case Errc::stream_capturing:
    case Errc::wrong_thread:
    case Errc::attachments_not_kept:
    case Errc::not_replayable:
    case Errc::forked:
      return Category::kFailedPrecondition;
    case Errc::pool_exhausted:
    case Errc::out_of_memory:
    case Errc::limit_exceeded:
      return Category::kResourceExhausted;
    case Errc::unavailable:
      return Category::kUnavailable;
    case Errc::unsupported:
      return Category::kUnimplemented;
    case Errc::not_found:
      return Category::kNotFound;
    case Errc::timed_out:
      return Category::kDeadlineExceeded;
    case Errc::launch_failed:
    case Errc::capture_invalidated:
    case Errc::capture_unjoined:
    case Errc::capture_empty:
    case Errc::stream_unusable:
    case Errc::runtime_error:
      return Category::kInternal;
  }
  return Category::kUnknown;
}

template <class Runtime>
BorrowedStream<Runtime> shared_view(BorrowedStream<Runtime> stream) noexcept {
  return view<Runtime>({stream.get(), stream.device(), KnownIdentity::shared});
}

}  // namespace detail

/// Returns the status with XLA's category and the text of `message()`, for a handler that returns an
/// `ffi::Error`, an `ErrorOr` or a `Future`. Other handlers can return the Status itself. Success allocates
/// nothing.
///
/// - `INVALID_ARGUMENT` stands for `invalid_argument`, `invalid_option`, `no_such_device`, `wrong_device`,
///   `invalid_stream`, `foreign_command` and `incompatible`.
/// - `FAILED_PRECONDITION` stands for `invalid_state`, `owner_gone`, `stream_capturing`, `wrong_thread`,
///   `attachments_not_kept`, `not_replayable` and `forked`.
/// - `RESOURCE_EXHAUSTED` stands for `out_of_memory`, `pool_exhausted` and `limit_exceeded`.
/// - `DEADLINE_EXCEEDED` stands for `timed_out`, `UNAVAILABLE` for `unavailable`, `UNIMPLEMENTED` for
///   `unsupported`, and `NOT_FOUND` for `not_found`.
/// - `INTERNAL` stands for every other error.
inline ::xla::ffi::Error to_ffi_error(const Status& status) {
  if (status.ok()) return ::xla::ffi::Error::Success();
  return {detail::ffi_category(status.code()), status.message()};
}

STREAMGUARD_END_NAMESPACE

namespace xla::ffi {

/// XLA's stream, checked against XLA's device ordinal. Decoding never waits, selects no device and leaves
/// XLA's capture intact. After a refusal the handler is not called, and XLA fails with INVALID_ARGUMENT and
/// the reason. An error that was pending on the thread goes to `Runtime::report`, not to the handler's
/// launches.
///
/// XLA's other threads make raw calls on this stream, so a GraphCache records a private stream in its place.
///
/// XLA's ordinal is a logical one, which in JAX is the runtime's device number. If your framework splits one
/// GPU into several logical devices, bind `PlatformStream` and take the device from
/// StreamValidator::device_of. A cache then needs `exclusive_streams = false`.
template <class Runtime>
struct CtxDecoding<::streamguard::BorrowedStream<Runtime>> {
  using Type = ::streamguard::BorrowedStream<Runtime>;  ///< What the handler gets.

  /// XLA calls this function. The type of XLA's context has different names in different versions.
  template <class Context>
  static std::optional<Type> Decode(const XLA_FFI_Api* api, Context* context, DiagnosticEngine& diagnostic) {
    const auto raw = CtxDecoding<PlatformStream<typename Runtime::Stream>>::Decode(api, context, diagnostic);
    if (!raw) return std::nullopt;
    const auto ordinal = CtxDecoding<DeviceOrdinal>::Decode(api, context, diagnostic);
    if (!ordinal) return std::nullopt;

    ::streamguard::detail::report_pending_error<Runtime>("an XLA handler");
    const auto stream =
        ::streamguard::StreamValidator<Runtime>{::streamguard::DeviceId{*ordinal}}.validate(*raw);
    if (stream) return ::streamguard::detail::shared_view(*stream);
    diagnostic.Emit("streamguard refused XLA's stream: ") << stream.error().message();
    return std::nullopt;
  }
};

/// Lets a handler return a Status, as `to_ffi_error` converts it.
template <ExecutionStage stage>
struct ResultEncoding<stage, ::streamguard::Status> {
  /// XLA calls this function.
  template <class Context>
  static XLA_FFI_Error* Encode(const XLA_FFI_Api* api, Context* context,
                               const ::streamguard::Status& status) {
    return ResultEncoding<stage, Error>::Encode(api, context, ::streamguard::to_ffi_error(status));
  }
};

}  // namespace xla::ffi
