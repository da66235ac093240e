// Helpers that call a body with its Recording, in a capture of its own, or directly.
#pragma once

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "streamguard/core/detail/scope_exit.hpp"
#include "streamguard/graph/recording.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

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

/// A reference to any body, so that the code around a body is compiled once.
template <class Runtime>
class BodyRef {
 public:
  template <class Body, std::enable_if_t<!std::is_same_v<std::remove_const_t<Body>, BodyRef>, int> = 0>
  explicit BodyRef(Body& body) noexcept
      : body_(const_cast<void*>(reinterpret_cast<const void*>(std::addressof(body)))),
        call_([](void* erased, Recording<Runtime>& recording) {
          return call_body(*reinterpret_cast<Body*>(erased), recording);
        }) {}

  Status operator()(Recording<Runtime>& recording) const { return call_(body_, recording); }

  /// Returns a number that is the same for all bodies of one type.
  [[nodiscard]] std::uintptr_t type() const noexcept { return reinterpret_cast<std::uintptr_t>(call_); }

 private:
  void* body_;
  Status (*call_)(void*, Recording<Runtime>&);
};

/// Records `body` on `stream`, or else on a stream of the context.
template <class Runtime>
Result<SharedWork<Runtime>> capture(SharedContext<Runtime> context, BodyRef<Runtime> body,
                                    const RecordOptions& options,
                                    std::optional<StreamRef<Runtime>> stream = {}) {
  report_pending_error<Runtime>("a recording");
  const ScopedDevice<Runtime> guard{context->device()};
  STREAMGUARD_TRY(guard.status());
  CaptureSession<Runtime> session{std::move(context), options};
  STREAMGUARD_TRY(session.begin({stream}));
  auto recording = Access::make<Recording<Runtime>>(session);
  return session.finish(body(recording));
}

/// Runs `body` on `stream` itself: eagerly, or as part of the capture that the stream is in, which may be
/// `session`.
template <class Runtime, class Body>
Status run_directly(QueueState<Runtime>& queue, StreamRef<Runtime> stream, bool capturing, Body& body,
                    Resources resources = {}, CaptureSession<Runtime>* session = nullptr) {
  const ScopedDevice<Runtime> guard{stream.device};
  STREAMGUARD_TRY(guard.status());
  const auto release = [&] {
    return resources.empty() ? Status{} : queue.release_or_wait(stream, resources);
  };
  ScopeExit on_exception{[&] { report<Runtime>(release()); }};
  auto recording = Access::make<Recording<Runtime>>(stream, queue, session, capturing ? nullptr : &resources);
  Status status = call_body(body, recording);
  on_exception.dismiss();
  keep_first(status, std::move(Access::state(recording).failure));
  keep_first(status, Runtime::take_last_error());
  keep_first(status, release());
  if (!capturing) give_way_after(status, queue.holders, stream.device);
  return status;
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
