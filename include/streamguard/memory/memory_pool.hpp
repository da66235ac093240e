#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "streamguard/memory/pool_buffer.hpp"
#include "streamguard/stream/release_queue.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Device or pinned memory, allocated and freed in stream order. A freed block of device memory serves its
/// stream again at once, and another stream once the work before the free is done. Pinned memory always waits
/// for that work, since the host uses it at once. A stream may be destroyed at any time.
///
/// A block that a capture allocates, frees or declares belongs to that graph for as long as the graph can
/// run. The pool knows how long that is if the library records the capture. For any other capture the pool
/// keeps the block until `release_captures`. Within a recording, freed blocks merge and serve again as they
/// do eagerly, and a block that a fork has freed or declared serves again once that fork is joined. A graph
/// that you launch inside a capture brings its blocks with it, so do not run two graphs at once that both
/// contain it; record the body into each of them.
///
/// Copies share one pool, as do its buffers and graphs. The last of these holders frees all the pool's
/// memory, which waits for the whole device. All members but `close` are thread-safe.
template <class Runtime>
class MemoryPool : public detail::Handle<detail::PoolState<Runtime>> {
  using Base = detail::Handle<detail::PoolState<Runtime>>;
  using Stream = BorrowedStream<Runtime>;

 public:
  /// Reserves nothing yet. `queue` ties the pool to the recordings of that queue, whichever thread or plugin
  /// begins them. The pool does not keep the queue alive.
  static Result<MemoryPool> create(DeviceId device, const MemoryPoolOptions& options = {},
                                   const std::optional<ReleaseQueue<Runtime>>& queue = {}) {
    STREAMGUARD_TRY_ASSIGN(const auto finder, detail::finder_for<Runtime>(device, queue));
    if (!options.source.allocate != !options.source.free) {
      return Status{Errc::invalid_argument, "a MemorySource needs both allocate and free"};
    }
    if (options.graphs_share_scratch && options.kind == MemoryKind::pinned) {
      return Status{Errc::invalid_argument,
                    "graphs cannot share pinned blocks, since the host fills them out of turn"};
    }
    if (options.grows_in_place.value_or(false) &&
        (options.kind == MemoryKind::pinned || options.source.free)) {
      return Status{Errc::invalid_argument, "only the runtime's device memory can grow in place"};
    }
    const auto graphs = queue ? detail::Access::state(*queue)->holders : detail::MemoryHolders<Runtime>{};
    return MemoryPool{detail::share_state(new State{device, options, finder, graphs})};
  }

  /// Allocates a block for work that is queued on `stream` from now on, aligned to 256 bytes and not cleared.
  /// A size of zero gives a null pointer. When memory runs out, the call frees what is idle and evicts cached
  /// graphs, which waits for the whole device, before it fails with `out_of_memory`. It also waits in place
  /// of growing, in the case that `publish_frees` describes.
  Result<void*> allocate(Stream stream, std::size_t bytes) const {
    void* block = nullptr;
    if (!state_) return closed();
    if (bytes > 0) STREAMGUARD_TRY(state_->allocate(detail::ref(stream), bytes, block));
    return block;
  }

  /// Gives a block back behind the work that is on `stream` now. Never waits. A null pointer is ignored, and
  /// a pointer that is not a live block of this pool fails with `invalid_argument`.
  Status free(Stream stream, void* block) const {
    if (!state_) return closed();
    return block ? state_->free(detail::ref(stream), block) : Status{};
  }

  /// Does what `allocate` does, and returns an owner of the block.
  Result<PoolBuffer<Runtime>> make_buffer(Stream stream, std::size_t bytes) const {
    const auto block = allocate(stream, bytes);
    if (!block) return block.error();
    return detail::Access::make<PoolBuffer<Runtime>>(state_, *block, bytes,
                                                     state_->origin_on(detail::ref(stream)));
  }

  /// Declares that work on a second stream uses the block, whether that work is queued before or after this
  /// call. Once freed, the block is held until that stream has passed the pool's next call on it. This only
  /// delays reuse: the wait between the two streams is still yours to queue.
  Status use_on(Stream stream, const void* block) const {
    if (!state_) return closed();
    return block ? state_->use_on(detail::ref(stream), block) : Status{};
  }

  /// Lets other streams have all that waits for `stream`, once that stream's work so far is done. Never
  /// waits. An OwnedStream or a thread that ends does this by itself, so call it before you destroy any other
  /// stream or leave it idle.
  ///
  /// The pool learns how far a stream has come only in calls that name the stream, and takes it for gone when
  /// four new streams have come since its last call. The buffers that were dropped after that call are
  /// *stranded*: only a wait for the device shows that they are idle. So is a dropped buffer that was made in
  /// a recorder's graph, since any stream may have used it. Once 64 MiB are stranded, or a sixteenth of the
  /// pool if that is more, or 1,024 blocks, the pool waits for the device in place of growing.
  Status publish_frees(Stream stream) const {
    return state_ ? state_->publish_frees(detail::ref(stream)) : closed();
  }

  /// Queues a copy from any host memory without blocking. The pool must be a pinned pool. The source is read
  /// before the call returns. A replay could not read the source again, so in a capture the call fails with
  /// `not_replayable`, and so does the recording.
  Status upload(Stream stream, void* to, const void* from, std::size_t bytes) const {
    if (!state_) return closed();
    if (state_->kind != MemoryKind::pinned)
      return {Errc::invalid_argument, "only a pinned pool can stage an upload"};
    if (bytes == 0) return {};
    if (!to || !from)
      return detail::error(Errc::invalid_argument, "an upload of %zu bytes has a null pointer", bytes);
    STREAMGUARD_TRY(state_->require_uploadable(detail::ref(stream)));
    auto staged = make_buffer(stream, bytes);
    if (!staged) return staged.error();
    std::memcpy(staged->data(), from, bytes);
    STREAMGUARD_TRY(stream.copy(to, staged->data(), bytes));
    return staged->free(stream);
  }

  /// Gives idle memory back until at most `bytes` are reserved, or none is idle. If there is memory to give
  /// back, the call may wait for the whole device. A pool that grows in place gives back idle pages, in
  /// pieces of up to 32 MiB. Any other gives back the segments that are wholly idle.
  Status trim(std::size_t bytes = 0) const { return state_ ? state_->trim(bytes) : closed(); }

  /// Trims to the release threshold. The call does nothing below the threshold, so call it wherever you wait
  /// anyway.
  Status release_excess() const { return state_ ? state_->trim(state_->release_threshold) : closed(); }

  /// Says that the graphs of all the captures that the library did not record will never run again, so that
  /// their blocks can serve others.
  void release_captures() const noexcept {
    if (state_) state_->release_captures();
  }

  /// Returns the pool's statistics, which are all zero once the pool is closed.
  [[nodiscard]] MemoryPoolStats stats() const noexcept {
    return state_ ? state_->stats() : MemoryPoolStats{};
  }

 private:
  friend detail::Access;
  using State = detail::PoolState<Runtime>;

  explicit MemoryPool(std::shared_ptr<State> state) noexcept : Base("MemoryPool", std::move(state)) {}

  using Base::closed;
  using Base::state_;
};

STREAMGUARD_END_NAMESPACE
