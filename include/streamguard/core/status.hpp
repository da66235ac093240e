#pragma once

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "streamguard/core/detail/macros.hpp"
#include "streamguard/core/errc.hpp"
#include "streamguard/core/try.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Success, or an error with a category, the runtime's own code and a text that names the call and the
/// objects involved. Success owns no memory.
class STREAMGUARD_MUST_USE Status {
 public:
  /// Success.
  Status() noexcept = default;

  /// An error of your own, for example from the body of a recording.
  Status(Errc code, std::string_view text, int native = 0) noexcept
      : code_(code), native_(native), text_(code == Errc::ok ? nullptr : duplicate(text)) {}

  /// Copies the text. If the host is out of memory, the copy has only the codes.
  Status(const Status& other) noexcept
      : code_(other.code_), native_(other.native_), text_(other.text_ ? duplicate(other.text_) : nullptr) {}
  /// `other` keeps its codes and loses its text.
  Status(Status&& other) noexcept
      : code_(other.code_), native_(other.native_), text_(std::exchange(other.text_, nullptr)) {}
  Status& operator=(Status other) noexcept {
    code_ = other.code_;
    native_ = other.native_;
    std::swap(text_, other.text_);
    return *this;
  }
  ~Status() {
    if (STREAMGUARD_UNLIKELY(text_ != nullptr)) std::free(text_);
  }

  /// Whether this is success.
  [[nodiscard]] bool ok() const noexcept { return code_ == Errc::ok; }
  /// The category, which is `Errc::ok` for success.
  [[nodiscard]] Errc code() const noexcept { return code_; }

  /// The `hipError_t` or `cudaError_t` behind the error, or 0 if the library itself refused.
  [[nodiscard]] int native() const noexcept { return native_; }

  /// The category and the text, as in "wrong_device: stream 0x5612f0 is on device 0, not on device 1".
  [[nodiscard]] std::string message() const {
    std::string result = to_string(code_);
    if (text_) result.append(": ").append(text_);
    return result;
  }

  /// The text without the category. The text lives as long as this object, and `Result::error()` gives a
  /// temporary.
  [[nodiscard]] const char* text() const noexcept { return text_ ? text_ : ""; }

  /// Converts to a framework's own type of status. The result is `Host{}` for success, and otherwise
  /// `Host(leading..., message())`. For example, `status.as<absl::Status>(absl::StatusCode::kInternal)`.
  template <class Host, class... Leading>
  [[nodiscard]] Host as(Leading&&... leading) const {
    return ok() ? Host{} : Host(std::forward<Leading>(leading)..., message());
  }

  /// Prints the error and aborts, in every build, unless this is success.
  void or_abort() const noexcept;

#if defined(__cpp_exceptions)
  /// Throws `Exception(leading..., message())` if this is an error. This function exists only where
  /// exceptions do.
  template <class Exception = std::runtime_error, class... Leading>
  void or_throw(Leading&&... leading) const {
    if (!ok()) throw Exception(std::forward<Leading>(leading)..., message());
  }
#endif

 private:
  // If the host is out of memory, the error keeps its codes and loses only its text.
  STREAMGUARD_COLD static char* duplicate(std::string_view text) noexcept {
    auto* copy = static_cast<char*>(std::calloc(text.size() + 1, 1));
    if (copy && !text.empty()) std::memcpy(copy, text.data(), text.size());
    return copy;
  }

  Errc code_ = Errc::ok;
  int native_ = 0;
  char* text_ = nullptr;
};

namespace detail {

constexpr std::size_t max_error_text = 1024;

STREAMGUARD_COLD STREAMGUARD_PRINTF(2, 3) inline Status error(Errc code, const char* format, ...) noexcept {
  char text[max_error_text];
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  return {code, text};
}

/// Returns the same error with its context in front: "<context>: <text>".
STREAMGUARD_COLD STREAMGUARD_PRINTF(2, 3) inline Status
    annotate(const Status& cause, const char* format, ...) noexcept {
  char text[max_error_text];
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  const std::size_t used = std::strlen(text);
  std::snprintf(text + used, sizeof text - used, ": %s", cause.text());
  return {cause.code(), text, cause.native()};
}

/// The error of a runtime call, with the handle that the call was given, if any.
STREAMGUARD_COLD inline Status call_error(Errc code, int native, const char* native_name, const char* call,
                                          const void* handle) noexcept {
  const Status named = handle ? error(code, "%s(%p) returned %s (%d)", call, handle, native_name, native)
                              : error(code, "%s returned %s (%d)", call, native_name, native);
  return {code, named.text(), native};
}

inline Status closed(const char* type) noexcept {
  return error(Errc::invalid_state, "this %s is closed or moved from", type);
}

STREAMGUARD_COLD inline void print(const Status& status) noexcept {
  std::fprintf(stderr, "streamguard: %s: %s\n", to_string(status.code()), status.text());
}

[[noreturn]] STREAMGUARD_COLD inline void abort_on(const Status& status) noexcept {
  print(status);
  std::abort();
}

/// Keeps the first error of a sequence of steps that must all run.
STREAMGUARD_INLINE void keep_first(Status& first, Status next) noexcept {
  if (first.ok() && !next.ok()) first = std::move(next);
}

inline Status no_host_memory() noexcept { return {Errc::out_of_memory, "the host is out of memory"}; }

// Note [Out of host memory]
// A call that allocates lets std::bad_alloc pass, and leaves its object as it was: it allocates first, and
// changes things afterwards. Where nothing may be thrown, `without_throwing` turns the exception into an
// error.
template <class Work>
Status without_throwing(const Work& work) noexcept {
#if defined(__cpp_exceptions)
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return no_host_memory();
  }
#else
  return work();
#endif
}

/// Where this thread's next report goes in place of the hook, if anywhere.
STREAMGUARD_LOCAL inline Status*& report_sink() noexcept {
  static thread_local Status* sink = nullptr;
  return sink;
}

/// Runs `work`, and returns the first error that the destructors in it would have reported.
template <class Work>
Status returning_reports(const Work& work) noexcept {
  Status first;
  Status* const outer = std::exchange(report_sink(), &first);
  work();
  report_sink() = outer;
  return first;
}

template <class Runtime>
STREAMGUARD_COLD void report_failure(const Status& status) noexcept {
  if (Runtime::is_shutdown(status)) return;
  Status* const sink = report_sink();
  if (sink && sink->ok()) {
    *sink = status;
  } else {
    Runtime::report(status);
  }
}

/// Hands an error that has no caller to return to over to the runtime's hook.
template <class Runtime>
STREAMGUARD_INLINE void report(const Status& status) noexcept {
  if (!status.ok()) report_failure<Runtime>(status);
}

}  // namespace detail

inline void Status::or_abort() const noexcept {
  if (!ok()) detail::abort_on(*this);
}

STREAMGUARD_END_NAMESPACE
