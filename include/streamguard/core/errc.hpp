#pragma once

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// The category of an error. Later releases may add values at the end.
enum class Errc {
  ok = 0,                ///< Success.
  invalid_argument,      ///< A null pointer, a zero dimension, a handle that cannot serve here.
  invalid_option,        ///< Option text that does not parse.
  invalid_state,         ///< The object is closed, moved from, busy, or in the wrong state for the call.
  no_such_device,        ///< The id names no device of this machine.
  wrong_device,          ///< Two objects that must share a device do not.
  invalid_stream,        ///< The runtime does not know the handle: destroyed, or never a stream.
  owner_gone,            ///< The owner of a WeakStream has closed or released the stream.
  pool_exhausted,        ///< Every stream that the pool may hold is in use.
  out_of_memory,         ///< The runtime, a pool or the host could not allocate.
  unavailable,           ///< No driver or no GPU, or the runtime is shutting down.
  unsupported,           ///< The loaded runtime cannot do this.
  launch_failed,         ///< A runtime call made by the caller's own code failed.
  stream_capturing,      ///< The call would break a capture that is open on the stream.
  capture_invalidated,   ///< A forbidden call broke the capture.
  capture_unjoined,      ///< A forked stream was not joined before the capture ended.
  capture_empty,         ///< The capture holds no operation.
  stream_unusable,       ///< A failed capture left a borrowed stream beyond repair.
  wrong_thread,          ///< A capture must end on the thread that began it.
  attachments_not_kept,  ///< The capture cannot keep alive what its work needs.
  foreign_command,       ///< The command belongs to another buffer.
  incompatible,          ///< An update changes what only a new buffer can change.
  limit_exceeded,        ///< A buffer, a StreamLocal or a cache has reached one of its limits.
  not_found,             ///< No graph has that key or id.
  forked,                ///< The object belongs to the parent process.
  runtime_error,         ///< Any other failure of the runtime; see Status::native().
  timed_out,       ///< The work was not done by the deadline. The work goes on, and the object stays usable.
  not_replayable,  ///< A replay of the recording would not do what the recorded calls did.
};

/// The enumerator's name.
constexpr const char* to_string(Errc code) noexcept {
  switch (code) {
    // clang-format off
    case Errc::ok: return "ok";
    case Errc::invalid_argument: return "invalid_argument";
    case Errc::invalid_option: return "invalid_option";
    case Errc::invalid_state: return "invalid_state";
    case Errc::no_such_device: return "no_such_device";
    case Errc::wrong_device: return "wrong_device";
    case Errc::invalid_stream: return "invalid_stream";
    case Errc::owner_gone: return "owner_gone";
    case Errc::pool_exhausted: return "pool_exhausted";
    case Errc::out_of_memory: return "out_of_memory";
    case Errc::unavailable: return "unavailable";
    case Errc::unsupported: return "unsupported";
    case Errc::launch_failed: return "launch_failed";
    case Errc::stream_capturing: return "stream_capturing";
    case Errc::capture_invalidated: return "capture_invalidated";
    case Errc::capture_unjoined: return "capture_unjoined";
    case Errc::capture_empty: return "capture_empty";
    case Errc::stream_unusable: return "stream_unusable";
    case Errc::wrong_thread: return "wrong_thread";
    case Errc::attachments_not_kept: return "attachments_not_kept";
    case Errc::foreign_command: return "foreign_command";
    case Errc::incompatible: return "incompatible";
    case Errc::limit_exceeded: return "limit_exceeded";
    case Errc::not_found: return "not_found";
    case Errc::forked: return "forked";
    case Errc::runtime_error: return "runtime_error";
    case Errc::timed_out: return "timed_out";
    case Errc::not_replayable: return "not_replayable";
      // clang-format on
  }
  return "unknown";
}

STREAMGUARD_END_NAMESPACE
