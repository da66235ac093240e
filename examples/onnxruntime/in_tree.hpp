// The stream of a provider inside ONNX Runtime's own tree, which keeps the host's Stream class and arena.
//
// This needs no header of ONNX Runtime's, and has not been built inside it.
#pragma once

#include <streamguard/hip_stream.hpp>
#include <utility>

namespace in_tree {

namespace sg = streamguard::hip;

/// The one stream of all runs of a session. It is a member of the provider.
class ProviderStream {
 public:
  /// A user's stream is checked, borrowed and never destroyed. With the flag on, null is the null stream.
  static sg::Result<ProviderStream> create(int device_id, bool has_user_compute_stream,
                                           void* user_compute_stream) {
    const sg::DeviceId device{device_id};
    if (has_user_compute_stream || user_compute_stream) {
      const auto raw = static_cast<hipStream_t>(user_compute_stream);
      STREAMGUARD_TRY_ASSIGN(const sg::BorrowedStream users, sg::StreamValidator{device}.validate(raw));
      return ProviderStream{users};
    }
    STREAMGUARD_TRY_ASSIGN(sg::OwnedStream own, sg::OwnedStream::create(device));
    return ProviderStream{std::move(own)};
  }

  /// The handle for the host's Stream objects, which must neither destroy it nor wait for it in Flush.
  [[nodiscard]] hipStream_t handle() const { return stream_.get(); }

  /// Calls `work(handle())`, which returns a Status, on the provider's device. The thread keeps its own.
  template <class Work>
  sg::Status on_device(Work&& work) const {
    sg::ScopedDevice scope{stream_.device()};
    STREAMGUARD_TRY(scope.status());
    STREAMGUARD_TRY(std::forward<Work>(work)(handle()));
    return scope.close();
  }

  /// Blocks until the stream's work is done if `sync_stream` is true, and otherwise makes no runtime call.
  sg::Status on_run_end(bool sync_stream) const {
    return sync_stream ? stream_.borrow().sync() : sg::Status{};
  }

 private:
  explicit ProviderStream(sg::StreamHolder stream) : stream_(std::move(stream)) {}

  sg::StreamHolder stream_;
};

}  // namespace in_tree
