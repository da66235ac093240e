#pragma once

#include <type_traits>
#include <utility>

#include "streamguard/core/scope_exit.hpp"
#include "streamguard/graph/capture_session.hpp"
#include "streamguard/stream/scoped_device.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// What a body may do besides launching work. A body takes either this, by reference, or a BorrowedStream,
/// and returns a Status or nothing. Not thread-safe.
///
/// A GraphCache also passes one when it runs the body directly. Then, and on HIP 5.2, a fork is the stream
/// that it came from: the order is kept and the branches do not overlap.
template <class Runtime>
class Recording {
  using Stream = BorrowedStream<Runtime>;

 public:
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() = default;

  /// All the work has to go to this stream or to its forks.
  [[nodiscard]] Stream stream() const noexcept { return detail::view(stream_); }

  /// A stream whose work follows what `from` has so far. It is joined at the end, and valid until then.
  Result<Stream> fork() { return fork(stream()); }
  Result<Stream> fork(Stream from) {
    if (!session_) return from;
    const auto branch = session_->fork(detail::ref(from));
    if (!branch) return branch.error();
    return detail::view(*branch);
  }

  /// Later work on `into` follows what `branch` has so far. Both stay usable.
  Status join(Stream branch) { return join(stream(), branch); }
  Status join(Stream into, Stream branch) {
    return session_ ? session_->join(detail::ref(into), detail::ref(branch)) : Status{};
  }

  /// Takes a std::unique_ptr or std::shared_ptr, and keeps it for as long as this work can still run. After
  /// an error the caller still has the pointer.
  template <class Pointer>
  Status attach(Pointer&& pointer) {
    detail::require_resource<Pointer>();
    if (session_) STREAMGUARD_TRY(session_->require_open());
    const auto take = [&] { return detail::own_resource(std::forward<Pointer>(pointer)); };
    if (!resources_) return queue_.release_after(stream_, take);
    resources_->emplace_back(take());
    return {};
  }

 private:
  friend detail::Access;

  explicit Recording(detail::CaptureSession<Runtime>& session) noexcept
      : stream_(session.stream()),
        queue_(*session.queue()),
        resources_(&session.resources()),
        session_(&session) {}

  /// For a body that runs directly. Without `resources`, the stream is in a caller's capture.
  Recording(detail::StreamRef<Runtime> stream, detail::QueueState<Runtime>& queue,
            detail::Resources* resources) noexcept
      : stream_(stream), queue_(queue), resources_(resources) {}

  detail::StreamRef<Runtime> stream_;
  detail::QueueState<Runtime>& queue_;
  detail::Resources* resources_;
  detail::CaptureSession<Runtime>* session_ = nullptr;
};

namespace detail {

template <class Body, class Argument>
Status call_with(Body& body, Argument&& argument) {
  using Returned = std::invoke_result_t<Body&, Argument>;
  static_assert(std::is_void_v<Returned> || std::is_convertible_v<Returned, Status>,
                "streamguard: a body returns a Status or nothing");
  if constexpr (std::is_void_v<Returned>) {
    body(std::forward<Argument>(argument));
    return {};
  } else {
    return body(std::forward<Argument>(argument));
  }
}

template <class Runtime, class Body>
Status call_body(Body& body, Recording<Runtime>& recording) {
  if constexpr (std::is_invocable_v<Body&, BorrowedStream<Runtime>>) {
    return call_with(body, recording.stream());
  } else {
    static_assert(std::is_invocable_v<Body&, Recording<Runtime>&>,
                  "streamguard: a body takes a BorrowedStream or a Recording&");
    return call_with(body, recording);
  }
}

/// Captures `body` on a stream of the workshop.
template <class Runtime, class Body>
Result<Blueprint<Runtime>> capture(const Workshop<Runtime>& workshop, Body& body, RecordOptions options,
                                   Role role, Resources* attached = nullptr) {
  report_pending_error<Runtime>("a recording");
  const ScopedDevice<Runtime> guard{workshop.device()};
  STREAMGUARD_TRY(guard.status());
  CaptureSession<Runtime> session{workshop, options};
  STREAMGUARD_TRY(session.begin(std::nullopt));
  auto recording = Access::make<Recording<Runtime>>(session);
  Status outcome = call_body(body, recording);
  if (attached) *attached = session.resources();
  return session.end(std::move(outcome), role);
}

/// Runs `body` on `stream` itself, eagerly or as part of a caller's capture.
template <class Runtime, class Body>
Status run_directly(QueueState<Runtime>& queue, StreamRef<Runtime> stream, bool capturing, Body& body,
                    Resources resources = {}) {
  const ScopedDevice<Runtime> guard{stream.device};
  STREAMGUARD_TRY(guard.status());
  stream.may_capture = stream.may_capture || capturing;
  const auto release = [&] {
    if (resources.empty()) return Status{};
    Status status = with_retry([&] {
      return queue.release_after(stream,
                                 [&] { return own(std::make_unique<Resources>(std::move(resources))); });
    });
    if (!resources.empty())
      static_cast<void>(view(stream).sync());  // The last way to know that they are unused.
    return status;
  };
  ScopeExit on_exception{[&] { report<Runtime>(release()); }};
  auto recording = Access::make<Recording<Runtime>>(stream, queue, capturing ? nullptr : &resources);
  Status status = call_body(body, recording);
  on_exception.dismiss();
  keep_first(status, Runtime::take_last_error());
  keep_first(status, release());
  return status;
}

}  // namespace detail

STREAMGUARD_END_NAMESPACE
