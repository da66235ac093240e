#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "streamguard/graph/detail/recording_turn.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Launches repeating work as a graph, with the results of eager calls. The least recently used key makes
/// room for a new key, and gives up its graph when memory runs out. Keys can be forgotten with launches in
/// flight. Every member but `close` is thread-safe.
///
/// While a call records a stream, other threads' calls of the library on that stream wait, and fail with
/// `stream_capturing` after 5 s. Their waits and queries need only the work from before the recording. A call
/// that is about to record gives their calls 2 ms to end, and is eager otherwise.
template <class Runtime>
class GraphCache : public detail::Handle<detail::CacheState<Runtime>>, detail::MoveOnly {
  using Base = detail::Handle<detail::CacheState<Runtime>>;

 public:
  /// Creates a cache whose graphs share `queue`, or a new queue if none is given.
  static Result<GraphCache> create(DeviceId device, const GraphCacheOptions& options = {},
                                   const std::optional<ReleaseQueue<Runtime>>& queue = {}) {
    STREAMGUARD_TRY(detail::validate(options));
    auto context = detail::CaptureContext<Runtime>::create(device, queue);
    if (!context) return context.error();
    return GraphCache{State::create(*std::move(context), options)};
  }

  /// Returns the queue that the cache shares with its graphs.
  [[nodiscard]] ReleaseQueue<Runtime> release_queue() const noexcept {
    return detail::public_queue<Runtime>(state_ ? state_->context->queue : nullptr);
  }

  /// Queues the body's work on `stream` exactly once, and does not wait. After its warm-up the body (see
  /// Recording) is recorded in every call, and a kept graph that does the same is launched, so the work may
  /// change in any way and at any time. Work that keeps changing runs eagerly where that is cheaper.
  ///
  /// If a recording fails, or the body fails or throws inside it, the body is called a second time, eagerly,
  /// and a later call tries again. A recording that is right for one launch is launched instead. After
  /// `capture_empty` the body is not called again, since its work has run elsewhere. If the runtime refuses a
  /// replay, that call fails and later calls are eager. Inside a caller's capture the body runs inline.
  template <class Body>
  Status run(BorrowedStream<Runtime> stream, Body&& body) const {
    return run(detail::KeyForms::nameless(detail::BodyRef<Runtime>{body}.type()), stream, body);
  }

  /// Queues the body's work as the overload with no key does, but skips the body once two recordings in a row
  /// were equal. From then on the key has to hold all that changes the work. If the two differ, the body is
  /// recorded in every call, and `fallback_reason` names the kernel and the argument.
  ///
  /// Once a pool's block or an undeclared allocation that the graph points into has been freed, the key is
  /// recorded again before it replays. Memory that no key declares may be a library's scratch, so the graphs
  /// of this cache that share such memory run in order, on whatever streams. Unless the memory is a pool's,
  /// the cache's eager calls keep that order too.
  template <class Body>
  Status run(const GraphKey& key, BorrowedStream<Runtime> stream, Body&& body) const {
    if (!state_) return closed();
    const detail::BodyRef<Runtime> work{body};
    const bool is_exclusive = state_->options.exclusive_streams && !detail::ref(stream).is_shared();
    typename State::SharedTurn turn;
    STREAMGUARD_TRY(state_->run_or_take_turn(key, detail::ref(stream), work, turn));
    return turn ? turn->run(work, is_exclusive) : Status{};
  }

  /// Launches the graph of a confirmed key, or fails with `not_found`. Any recording or allocation may evict
  /// the graph, so be ready to call `run` instead.
  Status replay(const GraphKey& key, BorrowedStream<Runtime> stream) const {
    return state_ ? state_->replay(key, detail::ref(stream)) : closed();
  }

  /// Returns whether the key's calls replay. That is so once it is confirmed, and also while it is recorded
  /// in every call and keeps its graphs. `replay` takes only the first kind.
  [[nodiscard]] bool is_recorded(const GraphKey& key) const {
    return state_ && (state_->contains(key) || state_->is_compared(key));
  }

  /// Returns why the key runs eagerly or is recorded in every call, or success if nothing is amiss.
  Status fallback_reason(const GraphKey& key) const { return state_ ? state_->reason(key) : Status{}; }

  /// Returns the latest reason why a call with no key has run eagerly after its warm-up, or success.
  Status fallback_reason() const { return state_ ? state_->reason_without_key() : Status{}; }

  /// Forgets the key. Returns false if the key was not known.
  bool erase(const GraphKey& key) const { return state_ && state_->erase(key); }

  /// Forgets every key with this id, and returns how many there were.
  std::size_t erase_id(std::int64_t id) const { return state_ ? state_->erase_id(id) : 0; }

  /// Forgets every key that declares any of these bytes or whose graph points into them, and returns how many
  /// there were. This is for memory that goes back to an allocator which the library cannot watch. A size of
  /// 0, here or in a key, counts as the byte at that address.
  std::size_t erase_buffer(const void* address, std::size_t bytes) const {
    return state_ ? state_->erase_buffer(detail::Range::of(address, bytes)) : 0;
  }

  /// Forgets every key.
  void clear() const {
    if (state_) state_->clear();
  }

  /// Switches between graphs and eager runs. Recorded graphs are kept while graphs are off.
  void set_enabled(bool enabled) const {
    if (state_) state_->set_enabled(enabled);
  }

  /// Returns the number of keys that the cache knows.
  [[nodiscard]] std::size_t size() const { return state_ ? state_->size() : 0; }

  /// Returns the bytes that the cache's graphs hold, as `max_bytes` counts them: their blocks of pools, and
  /// an estimate of what the runtime takes. Shared scratch counts once, and attachments do not count.
  [[nodiscard]] std::size_t bytes() const noexcept { return state_ ? state_->evictor.bytes.kept() : 0; }

  /// Returns the counts of what the cache's calls have done so far.
  [[nodiscard]] GraphCacheCounters counters() const {
    return state_ ? state_->counters() : GraphCacheCounters{};
  }

 private:
  using State = detail::CacheState<Runtime>;

  explicit GraphCache(std::shared_ptr<State> state) noexcept : Base("GraphCache", std::move(state)) {}

  using Base::closed;
  using Base::state_;
};

STREAMGUARD_END_NAMESPACE
