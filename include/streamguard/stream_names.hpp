#pragma once

// The four stream types, and their short names for one runtime. The macro is not part of the API.

#include "streamguard/stream/borrowed_stream.hpp"
#include "streamguard/stream/owned_stream.hpp"
#include "streamguard/stream/scoped_device.hpp"
#include "streamguard/stream/stream_holder.hpp"
#include "streamguard/stream/stream_validator.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a specifier
#define STREAMGUARD_STREAM_NAMES(R, FUNCTION)                                                           \
  using Runtime = R;                                                                                    \
  using Errc = ::streamguard::Errc;                                                                     \
  using Status = ::streamguard::Status;                                                                 \
  template <class T>                                                                                    \
  using Result = ::streamguard::Result<T>;                                                              \
  using DeviceId = ::streamguard::DeviceId;                                                             \
  using Priority = ::streamguard::Priority;                                                             \
  using Sync = ::streamguard::Sync;                                                                     \
  using StreamFlags = ::streamguard::StreamFlags;                                                       \
  using StreamOptions = ::streamguard::StreamOptions;                                                   \
  using CaptureMode = ::streamguard::CaptureMode;                                                       \
  using ScopedDevice = ::streamguard::ScopedDevice<R>;                                                  \
  using BorrowedStream = ::streamguard::BorrowedStream<R>;                                              \
  using OwnedStream = ::streamguard::OwnedStream<R>;                                                    \
  using WeakStream = ::streamguard::WeakStream<R>;                                                      \
  using StreamHolder = ::streamguard::StreamHolder<R>;                                                  \
  using StreamValidator = ::streamguard::StreamValidator<R>;                                            \
  FUNCTION Status set_device(DeviceId device) noexcept { return ::streamguard::set_device<R>(device); } \
  /* The result of a raw call as a Status. A failure is taken out of the last-error slot. */            \
  FUNCTION Status check(typename R::Error error, const char* call = "a runtime call") noexcept {        \
    return R::check(error, call);                                                                       \
  }
// NOLINTEND(bugprone-macro-parentheses)
