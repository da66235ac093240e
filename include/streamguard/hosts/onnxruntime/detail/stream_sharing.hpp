#pragma once

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <vector>

#include "streamguard/ep/provider_streams.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// The host asks for a stream for each concurrent run of each subgraph, and keeps them all. So when the
/// provider has no stream left, the streams that the provider gave out are shared in turn. The class is
/// thread-safe.
template <class Runtime>
class StreamSharing {
 public:
  Result<RunStream<Runtime>> acquire(const ProviderStreams<Runtime>& provider) {
    const std::lock_guard<std::mutex> lock{mutex_};
    auto stream = provider.acquire();
    if (stream && std::find(given_.begin(), given_.end(), stream->stream()) == given_.end()) {
      given_.push_back(stream->stream());
    }
    if (stream.error().code() != Errc::pool_exhausted || given_.empty()) return stream;
    return provider.acquire(given_[shares_++ % given_.size()]);
  }

 private:
  std::mutex mutex_;
  std::vector<BorrowedStream<Runtime>> given_;
  std::size_t shares_ = 0;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
