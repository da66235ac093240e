#pragma once

// Helpers that call the code that users pass in.

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <string_view>
#include <type_traits>
#include <utility>

#include "streamguard/graph/detail/host_step.hpp"
#include "streamguard/stream/borrowed_stream.hpp"
#include "streamguard/stream/detail/queue_state.hpp"
#include "streamguard/stream/scoped_device.hpp"

STREAMGUARD_BEGIN_NAMESPACE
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

/// Calls the body of an eager step, and checks its launches. The last-error slot must be empty beforehand.
template <class Runtime, class Body>
Status call_eagerly(Body& body, StreamRef<Runtime> stream) {
  const ScopedDevice<Runtime> guard{stream.device};
  STREAMGUARD_TRY(guard.status());
  Status status = call_with(body, view(stream));
  keep_first(status, Runtime::take_last_error());
  return status;
}

template <class Runtime, class Body>
class EagerStep final : public HostStep<Runtime> {
 public:
  explicit EagerStep(Body body) : body_(std::move(body)) {}

  /// The memory is cleared, so that the bytes which a function object leaves unset are equal in equal steps.
  STREAMGUARD_NOINLINE static void* operator new(std::size_t bytes) {
    return std::memset(::operator new (bytes, std::align_val_t{alignof(EagerStep)}), 0, bytes);
  }
  STREAMGUARD_NOINLINE static void operator delete(void* memory) noexcept {
    ::operator delete (memory, std::align_val_t{alignof(EagerStep)});
  }

  Status run(Launch<Runtime>& launch) override {
    report_pending_error<Runtime>("an eager step");
    Status status = call_eagerly(body_, launch.stream);
    give_way_after(status, launch.queue.holders, launch.stream.device);
    return status;
  }

  [[nodiscard]] std::string_view bytes() const noexcept override {
    return {reinterpret_cast<const char*>(std::addressof(body_)), std::is_empty_v<Body> ? 0 : sizeof body_};
  }

 private:
  Body body_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
