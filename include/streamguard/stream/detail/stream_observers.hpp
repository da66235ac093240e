#pragma once

#include "streamguard/stream/detail/directory.hpp"
#include "streamguard/stream/detail/stream_ref.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A stream that its owner is destroying. One shared object may hold the streams of several runtimes.
struct ClosingStream {
  unsigned vendor;
  DeviceId device;
  void* handle;
  KnownIdentity identity;
};

/// An object that keeps something for streams, and learns when an OwnedStream of its shared object goes.
class StreamObserver {
 public:
  StreamObserver() = default;
  StreamObserver(const StreamObserver&) = delete;
  StreamObserver& operator=(const StreamObserver&) = delete;

  /// Is called while the stream still exists, and has had its last work.
  virtual void note_closing(const ClosingStream& stream) noexcept = 0;
  /// Is called with the same object once the runtime has returned, and tells whether the work is done.
  virtual void note_closed(const ClosingStream& stream, bool is_done) noexcept = 0;

 protected:
  ~StreamObserver() = default;
};

using StreamObservers = Directory<StreamObserver*>;

template <class Runtime>
Status destroy_observed(StreamRef<Runtime> stream) noexcept {
  const ClosingStream closing{Runtime::pci_vendor_id, stream.device, stream.handle, stream.known_identity};
  StreamObservers{}.for_each([&](const auto& link) { link.item->note_closing(closing); });
  Status status = Runtime::destroy_stream(stream.handle);
  const bool is_done = Runtime::destroying_waits && status.ok();
  StreamObservers{}.for_each([&](const auto& link) { link.item->note_closed(closing, is_done); });
  return status;
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
