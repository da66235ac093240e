#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/core/detail/lazy.hpp"
#include "streamguard/ep/allocator.hpp"
#include "streamguard/ep/detail/timed_waits.hpp"
#include "streamguard/ep/provider_config.hpp"
#include "streamguard/ep/provider_options.hpp"
#include "streamguard/graph/detail/recording_turn.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// What a provider shares with its streams and runs, which may outlive it.
template <class Runtime>
class ProviderState {
 public:
  using Ref = StreamRef<Runtime>;

  ProviderState(ProviderOptions chosen, const ProviderConfig& given, std::optional<Ref> borrowed,
                const Allocator<Runtime>& memory, const SharedContext<Runtime>& context)
      : options(std::move(chosen)),
        config(given),
        user_stream(borrowed),
        allocator(memory),
        queue(context->queue),
        context_(context) {}

  const ProviderOptions options;
  const ProviderConfig config;
  const std::optional<Ref> user_stream;
  const Allocator<Runtime> allocator;
  const SharedQueue<Runtime> queue;

  /// Whether the host keeps each graph on one stream, and queues a recorded run's work from several threads
  /// through views of its own. This is set before the first run.
  bool host_spreads_runs = false;
  TimedWaits<Runtime> waits{queue->tracker};

  [[nodiscard]] Process process() const noexcept { return queue->process(); }
  [[nodiscard]] DeviceId device() const noexcept { return options.device(); }

  /// See Note [Pay for what is used].
  CacheState<Runtime>& graphs() const {
    return *graphs_.get([this] { return CacheState<Runtime>::create(context_, config.graphs); });
  }

  /// Returns null until a run has used the cache, so that a query of the cache allocates nothing.
  [[nodiscard]] CacheState<Runtime>* used_graphs() const noexcept { return graphs_.find(); }

  /// Creates a stream that lives as long as this object.
  STREAMGUARD_COLD Status add_stream(Ref& stream) {
    auto owned = OwnedStream<Runtime>::create(device(), config.streams);
    if (!owned) return owned.error();
    const Ref lent = ref(owned->borrow());
    const std::lock_guard<std::mutex> lock{mutex_};
    streams_.push_back({*std::move(owned), true});
    stream = lent;
    return {};
  }

  /// Takes an unusable stream out of service. The stream is destroyed only with this object, since a host may
  /// still hold its handle.
  void drop_stream(Ref& stream) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    for (Own& own : streams_) own.usable = own.usable && own.stream.get() != stream.handle;
    stream = ref(closed_view<Runtime>(device()));
  }

  /// Waits for the user's stream, or for all of the provider's own.
  template <class Limit>
  Status sync_streams(Limit deadline) {
    Status status = user_stream ? sync_stream(*user_stream, deadline) : Status{};
    for (std::size_t next = 0; const auto stream = own_stream(next);)
      keep_first(status, sync_stream(ref(*stream), deadline));
    return status;
  }

 private:
  struct Own {
    OwnedStream<Runtime> stream;
    bool usable;
  };

  /// If another thread records the stream, this function waits for the work from before the recording.
  template <class Limit>
  Status sync_stream(Ref stream, Limit deadline) noexcept {
    StreamGate::Use use;
    bool done = false;
    STREAMGUARD_TRY(use.enter_to_wait(stream, deadline, done, StreamGate::Purpose::provider_wait));
    return done ? Status{} : waits.wait(stream, deadline);
  }

  std::optional<BorrowedStream<Runtime>> own_stream(std::size_t& next) {
    const std::lock_guard<std::mutex> lock{mutex_};
    while (next < streams_.size()) {
      const Own& own = streams_[next++];
      if (own.usable) return own.stream.borrow();
    }
    return std::nullopt;
  }

  const SharedContext<Runtime> context_;
  Lazy<CacheState<Runtime>> graphs_;
  std::mutex mutex_;
  std::vector<Own> streams_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
