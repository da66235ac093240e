#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/ep/allocator.hpp"
#include "streamguard/ep/provider_options.hpp"
#include "streamguard/ep/recorded_streams.hpp"
#include "streamguard/graph/graph_cache.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// What a provider's author chooses, where ProviderOptions holds what its user chooses.
struct ProviderConfig {
  StreamOptions streams{};       ///< Of the provider's own streams.
  std::size_t max_streams = 64;  ///< Own streams. With that many runs at once, another is refused.
  GraphCacheOptions graphs{};
};

namespace detail {

/// Queues a copy between any two kinds of memory. The stream's device must be current.
template <class Runtime>
Status copy_on(StreamRef<Runtime> stream, void* to, const void* from, std::size_t bytes) noexcept {
  if (bytes == 0) return {};
  if (!to || !from) return error(Errc::invalid_argument, "a copy of %zu bytes has a null pointer", bytes);
  return to == from ? Status{} : Runtime::copy_async(to, from, bytes, stream.handle);
}

/// What a provider shares with its streams and runs, which may outlive it.
template <class Runtime>
class ProviderCore {
 public:
  using Ref = StreamRef<Runtime>;

  ProviderCore(ProviderOptions chosen, const ProviderConfig& config, std::optional<Ref> borrowed,
               const Allocator<Runtime>& memory, Workshop<Runtime> workshop)
      : options(std::move(chosen)),
        user_stream(borrowed),
        allocator(memory),
        graphs(std::move(workshop), config.graphs),
        stream_options_(config.streams) {}

  const ProviderOptions options;
  const std::optional<Ref> user_stream;
  const Allocator<Runtime> allocator;
  CacheState<Runtime> graphs;
  RecordedStreams<Runtime> recorded;

  [[nodiscard]] Process process() const noexcept { return graphs.process(); }
  [[nodiscard]] DeviceId device() const noexcept { return options.device(); }
  [[nodiscard]] QueueState<Runtime>& queue() const noexcept { return *graphs.workshop.queue; }

  /// Creates a stream that lives as long as this object.
  STREAMGUARD_COLD Status add_stream(Ref& stream) {
    auto owned = OwnedStream<Runtime>::create(device(), stream_options_);
    if (!owned) return owned.error();
    const std::lock_guard<std::mutex> lock{mutex_};
    stream = {streams_.emplace_back(*std::move(owned)).get(), device(), true};
    return {};
  }

  /// Takes an unusable stream out of service. It is destroyed only with this object, since a host may still
  /// hold its handle.
  void drop_stream(Ref& stream) {
    const std::lock_guard<std::mutex> lock{mutex_};
    unusable_.push_back(std::exchange(stream, ref(closed_view<Runtime>(device()))).handle);
  }

  /// Waits for the user's stream, or for all of the provider's own.
  Status sync_streams() {
    Status status = user_stream ? recorded.sync(*user_stream) : Status{};
    for (std::size_t next = 0; const auto stream = own_stream(next);)
      keep_first(status, recorded.sync(ref(*stream)));
    return status;
  }

  Status close() noexcept {
    Status status = graphs.close();
    for (OwnedStream<Runtime>& stream : streams_) keep_first(status, stream.close());
    return status;
  }

 private:
  std::optional<BorrowedStream<Runtime>> own_stream(std::size_t& next) {
    const std::lock_guard<std::mutex> lock{mutex_};
    while (next < streams_.size()) {
      const auto stream = streams_[next++].borrow();
      if (std::find(unusable_.begin(), unusable_.end(), stream.get()) == unusable_.end()) return stream;
    }
    return std::nullopt;
  }

  const StreamOptions stream_options_;
  std::mutex mutex_;
  std::vector<OwnedStream<Runtime>> streams_;
  std::vector<typename Runtime::Stream> unusable_;
};

}  // namespace detail

STREAMGUARD_END_NAMESPACE
