#pragma once

#include <cstdlib>
#include <optional>
#include <type_traits>
#include <utility>

#include "streamguard/core/detail/access.hpp"
#include "streamguard/core/status.hpp"

STREAMGUARD_BEGIN_NAMESPACE

namespace detail {

/// Base of the types that lend out views of what they own.
struct OwnerOfViews {};

}  // namespace detail

/// A value or the error that took its place. Using the value of an error prints the error and aborts, in
/// every build.
template <class T>
class STREAMGUARD_MUST_USE Result {
 public:
  /// Holds a copy of the value.
  Result(const T& value) : value_(value) {}
  /// Holds the value.
  Result(T&& value) : value_(std::move(value)) {}

  /// Builds the value in place, for types that cannot move.
  template <class... Args>
  explicit Result(std::in_place_t, Args&&... args) : value_(std::in_place, std::forward<Args>(args)...) {}

  /// Holds an error. Success, which would leave the Result with neither a value nor an error, becomes
  /// `invalid_argument`.
  Result(Status error) noexcept : error_(std::move(error)) {
    if (error_.ok()) error_ = Status{Errc::invalid_argument, "a Result needs a value or an error"};
  }

  /// Whether the Result holds a value.
  [[nodiscard]] bool has_value() const noexcept { return value_.has_value(); }
  /// Returns `has_value()`. The conversion does not compile for a `Result<bool>`, where it would be mistaken
  /// for the value.
  explicit operator bool() const noexcept {
    static_assert(!std::is_same_v<T, bool>,
                  "streamguard: a Result<bool> is ambiguous here; write has_value() or *result");
    return has_value();
  }

  /// The error, or success if there is a value.
  Status error() const noexcept { return error_; }
  /// Does what `error` does, so that `STREAMGUARD_TRY` takes a Result.
  explicit operator Status() const noexcept { return error_; }

  /// Returns the value, or aborts if there is none.
  T& value() & noexcept { return checked(*this); }
  const T& value() const& noexcept { return checked(*this); }
  T&& value() && noexcept { return std::move(checked(*this)); }

  /// Does what `value()` does.
  T& operator*() & noexcept { return checked(*this); }
  const T& operator*() const& noexcept { return checked(*this); }
  T&& operator*() && noexcept { return std::move(checked(*this)); }

  /// A pointer to `value()`.
  T* operator->() & noexcept { return &checked(*this); }
  const T* operator->() const& noexcept { return &checked(*this); }
  T* operator->() && noexcept {
    // The pointer would hide that the owner is a temporary, and so would bypass the owner's own refusal.
    static_assert(!std::is_base_of_v<detail::OwnerOfViews, T>,
                  "streamguard: a view of a temporary owner would dangle; give the Result a name first");
    return &checked(*this);
  }

#if defined(__cpp_exceptions)
  /// Returns the value. If there is no value, the call throws as Status::or_throw does.
  template <class Exception = std::runtime_error, class... Leading>
  T& or_throw(Leading&&... leading) & {
    error_.or_throw<Exception>(std::forward<Leading>(leading)...);
    return value();
  }
  template <class Exception = std::runtime_error, class... Leading>
  const T& or_throw(Leading&&... leading) const& {
    error_.or_throw<Exception>(std::forward<Leading>(leading)...);
    return value();
  }
  template <class Exception = std::runtime_error, class... Leading>
  T or_throw(Leading&&... leading) && {
    return std::move(or_throw<Exception>(std::forward<Leading>(leading)...));
  }
#endif

 private:
  template <class Self>
  static auto& checked(Self& self) noexcept {
    if (!self.value_)
      detail::abort_on(detail::annotate(self.error_, "the value of a failed Result was used"));
    return *self.value_;
  }

  std::optional<T> value_;
  Status error_;
};

namespace detail {

/// The value that STREAMGUARD_TRY_ASSIGN gives its target. A named Result keeps its own value.
template <class T>
const T& take_value(const Result<T>& result) noexcept {
  return *result;
}

/// A Run, which users cannot move, hands its state over to the new Run through a constructor of its own.
template <class T>
decltype(auto) take_value(Result<T>&& result) noexcept {
  if constexpr (std::is_move_constructible_v<T>) {
    return *std::move(result);
  } else {
    return T{Internal{}, *result};
  }
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
