#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/hosts/onnxruntime/detail/open_runs.hpp"
#include "streamguard/hosts/onnxruntime/detail/options.hpp"
#include "streamguard/memory/memory_pool.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

// Note [Tensors in stream order]
// The host frees a tensor as soon as its last kernel is queued, and names no stream for that. So a block goes
// back in the order of the stream that it was allocated on, behind any other streams of the run that frees
// it. A block that was allocated without a stream goes back behind all work of the device. Whatever a
// captured run frees may be in its graph, and so lasts as long as that graph.

/// A MemoryPool that serves as an arena of the host. The class is thread-safe.
template <class Runtime>
class TensorPool {
 public:
  using Stream = BorrowedStream<Runtime>;
  using SessionId = const Session<Runtime>*;

  TensorPool(MemoryPool<Runtime> made, const ArenaOptions& chosen, SessionId owner) noexcept
      : pool(std::move(made)), options(chosen), session(owner), initial_bytes_(chosen.initial_bytes) {}

  const MemoryPool<Runtime> pool;
  const ArenaOptions options;
  const SessionId session;  ///< The owning session, or null for a pool of the environment.

  /// Allocates memory that no queued work uses.
  Result<void*> allocate(std::size_t bytes) {
    return bytes == 0 ? nullptr : state().allocate_unordered(bytes);
  }

  Result<void*> allocate(Stream stream, std::size_t bytes) {
    if (!ref(stream).null()) has_real_streams_.store(true, std::memory_order_relaxed);
    if (initial_bytes_.load(std::memory_order_relaxed) > 0) STREAMGUARD_TRY(reserve_initial_bytes(stream));
    return pool.allocate(stream, bytes);
  }

  /// Whether the pool has served any stream but the null stream.
  [[nodiscard]] bool has_real_streams() const noexcept { return has_real_streams_; }

  /// See Note [Tensors in stream order].
  Status free(void* address, const TensorUse<Runtime>& use) {
    Status status;
    for (const Stream& stream : use.streams) keep_first(status, pool.use_on(stream, address));
    if (status.ok() && use.capturing) {
      note_capture(use.capturer);
      status = pool.free(*use.capturing, address);
      if (status.ok()) return {};
    }
    keep_first(status, state().free_untouched(address, status.ok()));
    return status;
  }

  /// The handle of the stream on which the live block that holds `address` was allocated.
  std::optional<void*> stream_of(const void* address) { return state().stream_of(address); }

  /// Notes that a graph that is captured from the session may have blocks of this pool.
  void note_capture(SessionId by) {
    const std::lock_guard<std::mutex> lock{mutex_};
    if (std::find(capturers_.begin(), capturers_.end(), by) == capturers_.end()) capturers_.push_back(by);
  }

  /// Among the graphs that the pool could not follow, the pool cannot tell which one uses a block. So the
  /// blocks return to the pool once no session has such graphs.
  void release_captures(SessionId of) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    const auto found = std::find(capturers_.begin(), capturers_.end(), of);
    if (found == capturers_.end()) return;
    capturers_.erase(found);
    if (capturers_.empty()) pool.release_captures();
  }

 private:
  [[nodiscard]] auto& state() const noexcept { return *Access::state(pool); }

  /// Reserves the initial bytes on a stream, so that the stream's later blocks can use them at once. Nothing
  /// is reserved in a capture, since the graph would keep all of the bytes.
  Status reserve_initial_bytes(Stream stream) {
    const auto capturing = stream.is_capturing();
    if (!capturing.has_value() || *capturing) return capturing.error();
    const auto block = pool.allocate(stream, initial_bytes_.exchange(0));
    return block ? pool.free(stream, *block) : annotate(block.error(), "arena.initial_chunk_size_bytes");
  }

  std::atomic<std::size_t> initial_bytes_;
  std::atomic<bool> has_real_streams_{false};
  std::mutex mutex_;
  std::vector<SessionId> capturers_;
};

template <class Runtime>
using SharedPool = std::shared_ptr<TensorPool<Runtime>>;

/// All the pools of a plugin, which this list does not keep alive. The class is thread-safe.
template <class Runtime>
class TensorPools {
 public:
  /// Creates a pool that follows the recordings of `queue`.
  Result<SharedPool<Runtime>> create(const ReleaseQueue<Runtime>& queue, MemoryKind kind,
                                     const ArenaOptions& options, const MemorySource& source,
                                     const Session<Runtime>* session) {
    auto pool = MemoryPool<Runtime>::create(
        queue.device(), {kind, options.limit, options.release_threshold, false, source}, queue);
    if (!pool) return pool.error();
    auto made = share<TensorPool<Runtime>>(*std::move(pool), options, session);
    const std::lock_guard<std::mutex> lock{mutex_};
    const auto is_gone = [](const auto& each) { return each.expired(); };
    pools_.erase(std::remove_if(pools_.begin(), pools_.end(), is_gone), pools_.end());
    pools_.push_back(made);
    return made;
  }

  /// `visit` returns a Status, and may wait.
  template <class Visit>
  Status for_each(const Visit& visit) {
    std::unique_lock<std::mutex> lock{mutex_};
    const auto pools = pools_;
    lock.unlock();
    Status status;
    for (const auto& each : pools) {
      if (const auto pool = each.lock()) keep_first(status, visit(*pool));
    }
    return status;
  }

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<TensorPool<Runtime>>> pools_;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
