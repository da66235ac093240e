#pragma once

// Macros for the library's own use. None of them is part of the API.

#include "streamguard/version.hpp"

#if defined(__GNUC__) || defined(__clang__)
#define STREAMGUARD_COLD __attribute__((cold, noinline))
#define STREAMGUARD_NOINLINE __attribute__((noinline))
// This macro is for the few steps of a path on which a call costs as much as the work.
#define STREAMGUARD_INLINE __attribute__((always_inline)) inline
#define STREAMGUARD_UNLIKELY(condition) __builtin_expect(condition, 0)
#if defined(__MINGW32__) && !defined(__clang__)  // On MinGW, `printf` means a format without %zu.
#define STREAMGUARD_PRINTF(text, first) __attribute__((format(gnu_printf, text, first)))
#else
#define STREAMGUARD_PRINTF(text, first) __attribute__((format(printf, text, first)))
#endif
#else
#define STREAMGUARD_COLD
#define STREAMGUARD_NOINLINE
#define STREAMGUARD_INLINE inline
#define STREAMGUARD_UNLIKELY(condition) (condition)
#define STREAMGUARD_PRINTF(text, first)
#endif

#if defined(__GNUC__) && !defined(__NVCC__)
#define STREAMGUARD_NO_TSAN __attribute__((no_sanitize("thread")))
#else
#define STREAMGUARD_NO_TSAN
#endif

// The first macro is for functions that hold a static, and the second for a function that the loader calls
// when its shared object goes. See Note [Unloadable plugins].
#if defined(__GNUC__) && !defined(_WIN32)
#define STREAMGUARD_LOCAL __attribute__((visibility("hidden")))
#define STREAMGUARD_FINALIZER __attribute__((destructor))
#else
#define STREAMGUARD_LOCAL
#define STREAMGUARD_FINALIZER
#endif

// nvcc takes the reference that an assignment returns for a discarded value, and would warn on
// `status = f()`.
#if defined(__NVCC__)
#define STREAMGUARD_MUST_USE
#else
#define STREAMGUARD_MUST_USE [[nodiscard]]
#endif
