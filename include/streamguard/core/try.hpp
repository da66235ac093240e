// The macros that pass an error on. They serve any function that returns a Status or a Result.
#pragma once

#include "streamguard/core/detail/macros.hpp"

/// Returns the error of a Status or a Result from the enclosing function. A Result's value is dropped.
#define STREAMGUARD_TRY(...) STREAMGUARD_DETAIL_TRY(STREAMGUARD_DETAIL_NAME(tried_, __LINE__), __VA_ARGS__)

/// Returns the error of a Result from the enclosing function, or else gives its value to `target`, which is a
/// declaration such as `auto stream` or a variable that exists. It expands to several statements.
#define STREAMGUARD_TRY_ASSIGN(target, ...) \
  STREAMGUARD_DETAIL_TRY_ASSIGN(STREAMGUARD_DETAIL_NAME(tried_result_, __COUNTER__), target, __VA_ARGS__)

// Every compiler has __COUNTER__, but from version 22 a pedantic clang warns of it. No pragma inside the
// macro reaches a use in another macro's argument.
#if defined(__clang__) && __clang_major__ >= 22
#pragma clang diagnostic ignored "-Wc2y-extensions"
#endif

// Each use names a variable of its own, so that a lambda inside the expression may use the macros too.
#define STREAMGUARD_DETAIL_NAME(prefix, number) STREAMGUARD_DETAIL_PASTE(prefix, number)
#define STREAMGUARD_DETAIL_PASTE(prefix, number) prefix##number

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a new name and a declaration
#define STREAMGUARD_DETAIL_TRY(name, ...)                        \
  do {                                                           \
    auto name = static_cast<::streamguard::Status>(__VA_ARGS__); \
    if (STREAMGUARD_UNLIKELY(!name.ok())) return name;           \
  } while (false)

#define STREAMGUARD_DETAIL_TRY_ASSIGN(name, target, ...) \
  auto&& name = (__VA_ARGS__);                           \
  if (!name.has_value()) return name.error();            \
  target = ::streamguard::detail::take_value(static_cast<decltype(name)>(name))
// NOLINTEND(bugprone-macro-parentheses)
