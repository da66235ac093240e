#pragma once

#include <cstdint>
#include <utility>

#include "streamguard/core/detail/process.hpp"
#include "streamguard/stream/detail/directory.hpp"
#include "streamguard/stream/detail/stream_gate.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A stream that is about to be destroyed. One shared object may hold the streams of several runtimes.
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

  /// Is called while the stream still exists, and has had its last work. The call does not wait, and
  /// runs no user's destructor.
  virtual void note_closing(const ClosingStream& stream) noexcept = 0;

  /// Tells all the observers, with no lock held, since the runtime may block a call on the stream.
  static void tell_all(const ClosingStream& stream) noexcept {
    Observers{}.for_each_unlocked([&](StreamObserver* observer) { observer->note_closing(stream); });
  }

 protected:
  ~StreamObserver() = default;

  void observe() noexcept { listing_.open(this, {}); }

  /// The derived class's destructor calls this function first.
  void stop_observing() noexcept { listing_.close(); }

 private:
  using Observers = Directory<StreamObserver*>;

  Observers::Listing listing_;
};

/// Calls `close(stream, identity)` for an observer of `device`, unless the stream is another's or is
/// capturing.
template <class Runtime, class Close>
void observe_closing(const ClosingStream& closing, DeviceId device, const Close& close) noexcept {
  if (closing.vendor != Runtime::pci_vendor_id || closing.device != device) return;
  const StreamRef<Runtime> stream{static_cast<typename Runtime::Stream>(closing.handle), device,
                                  closing.identity};
  StreamGate::Use use;
  if (!use.try_enter(stream)) return;
  report<Runtime>(without_throwing([&] {
    CaptureState state{};
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(stream.use([&] { return Runtime::capture_state_at_launch(stream.handle, state); }));
    if (state != CaptureState::none) return Status{};
    STREAMGUARD_TRY(stream.identify(identity));
    return close(stream, identity);
  }));
}

/// An idle stream needs no mark, which could make its destruction wait for a shared hardware queue.
template <class Runtime>
Status query_closing(StreamRef<Runtime> stream, bool& is_idle) noexcept {
  return relaxed_on<Runtime>(stream.device, [&] { return Runtime::query_stream(stream.handle, is_idle); });
}

template <class Runtime>
void announce_closing(StreamRef<Runtime> stream) noexcept {
  const ClosingStream closing{Runtime::pci_vendor_id, stream.device, stream.handle, stream.known_identity};
  StreamObserver::tell_all(closing);
}

/// Has the calling thread announce its per-thread stream of a device when it ends. The thread has used that
/// stream, so the runtime's own object for it is older than this one, and goes later. Until then the loader
/// keeps this shared object.
template <class Runtime>
STREAMGUARD_LOCAL void announce_at_thread_end(DeviceId device) noexcept {
  constexpr int most = 64;
  static thread_local std::uint64_t devices = 0;
  struct AtEnd {
    AtEnd() = default;
    AtEnd(const AtEnd&) = delete;
    AtEnd& operator=(const AtEnd&) = delete;
    ~AtEnd() {
      const auto handle = stream_of<typename Runtime::Stream>(SpecialStream::per_thread);
      for (int id = 0; id < most && !process.forked(); ++id) {
        if ((devices >> id & 1U) != 0) announce_closing<Runtime>({handle, DeviceId{id}});
      }
    }
    const Process process = Process::of_runtime();
  };
  if (device.value() >= most || std::exchange(devices, devices | std::uint64_t{1} << device.value()) != 0)
    return;
  static thread_local const AtEnd at_end;
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
