#pragma once

#include <utility>

#include "streamguard/core/status.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Owns a runtime object for which null means none. Its holder is responsible for the device, the capture
/// mode and Note [Fork].
template <class Runtime, class Native, Status (*Destroy)(Native) noexcept>
class UniqueHandle {
 public:
  UniqueHandle() noexcept = default;
  UniqueHandle(UniqueHandle&& other) noexcept : native_(other.release()) {}
  UniqueHandle& operator=(UniqueHandle&& other) noexcept {
    UniqueHandle taken{std::move(other)};
    std::swap(native_, taken.native_);
    return *this;
  }
  ~UniqueHandle() { report<Runtime>(close()); }

  /// Takes what `make(native)` creates. After a failure the runtime may have written garbage to `native`.
  template <class Make>
  Status create(const Make& make) {
    Native made = nullptr;
    STREAMGUARD_TRY(make(made));
    report<Runtime>(close());
    native_ = made;
    return {};
  }

  explicit operator bool() const noexcept { return native_ != nullptr; }
  [[nodiscard]] Native get() const noexcept { return native_; }
  Native release() noexcept { return std::exchange(native_, nullptr); }
  Status close() noexcept { return native_ ? Destroy(release()) : Status{}; }

 private:
  Native native_ = nullptr;
};

/// An event for the length of one call, or for a stream that outlives it. Any other event is a LastingEvent.
template <class Runtime>
using EventHandle = UniqueHandle<Runtime, typename Runtime::Event, &Runtime::destroy_event>;

template <class Runtime>
using GraphHandle = UniqueHandle<Runtime, typename Runtime::NativeGraph, &Runtime::Graphs::destroy_graph>;

}  // namespace detail
STREAMGUARD_END_NAMESPACE
