#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "streamguard/ep/run.hpp"
#include "streamguard/stream/notification.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// The streams, memory and graphs of one execution provider. With a user's stream all work goes there;
/// otherwise each concurrent run gets a stream of its own.
///
/// Every member works from any thread, whatever its device, and all but `close` are thread-safe. Teardown
/// never touches a user's stream, but the last holder of the queue waits for what was handed to the queue. It
/// also destroys the provider's own streams, which waits on HIP, and frees the idle pinned blocks. To move
/// the other waits elsewhere, pass `create` a queue that you keep, and keep a copy of the allocator.
template <class Runtime>
class ProviderStreams : public detail::Handle<detail::ProviderState<Runtime>>, detail::MoveOnly {
  using Base = detail::Handle<detail::ProviderState<Runtime>>;

 public:
  /// Checks the device, and that a user's stream is on it. The per-thread stream is refused, because runs
  /// change threads.
  STREAMGUARD_COLD static Result<ProviderStreams> create(
      const ProviderOptions& options, const ProviderConfig& config = {},
      const std::optional<ReleaseQueue<Runtime>>& queue = {}) {
    STREAMGUARD_TRY(detail::require_capacity(config.max_streams, "max_streams"));
    STREAMGUARD_TRY(detail::validate(config.graphs));
    const auto allocator = Allocator<Runtime>::create(options.device());
    if (!allocator) return allocator.error();
    std::optional<Ref> user_stream;
    if (options.has_user_compute_stream()) {
      const auto raw = reinterpret_cast<typename Runtime::Stream>(options.user_compute_stream());
      const auto view = StreamValidator<Runtime>{options.device()}.validate(raw);
      if (!view) return detail::annotate(view.error(), "user_compute_stream");
      STREAMGUARD_TRY(require_shared(user_stream.emplace(detail::ref(*view))));
    }
    auto context = detail::CaptureContext<Runtime>::create(options.device(), queue);
    if (!context) return context.error();
    for (const auto& warning : options.warnings())
      Runtime::report({Errc::invalid_option, "warning: " + warning});
    return ProviderStreams{
        detail::share_state(new Shared{options, config, user_stream, *allocator, *context})};
  }

  /// The options as they were given.
  [[nodiscard]] const ProviderOptions& options() const noexcept { return options_; }

  /// Returns the provider's allocator. Aborts if the provider is closed or moved from.
  [[nodiscard]] Allocator<Runtime> allocator() const noexcept {
    if (!state_) detail::abort_on(closed());
    return state_->allocator;
  }

  /// The queue that the provider shares with its runs, graphs and notifications.
  [[nodiscard]] ReleaseQueue<Runtime> release_queue() const noexcept {
    return detail::public_queue<Runtime>(state_ ? state_->queue : nullptr);
  }

  /// Begins a run, which makes four runtime calls from here to `end(Sync::no)` if the device is current.
  /// Fails with `pool_exhausted` rather than block, and waits while another thread records a user's stream.
  /// Runs on the provider's own streams are not ordered with each other.
  STREAMGUARD_INLINE Result<Run<Runtime>> begin_run() const { return begin(nullptr); }

  /// Begins a run on a stream that the framework supplies for this run. The provider forgets the stream at
  /// the run's end, so `sync` and `copy` do not wait for that stream.
  Result<Run<Runtime>> begin_run(BorrowedStream<Runtime> stream) const { return begin(&stream); }

  /// Returns a stream as `begin_run` chooses it, but without a scope.
  Result<RunStream<Runtime>> acquire() const { return hand_out(nullptr); }

  /// Returns a RunStream for a stream that the framework supplies.
  Result<RunStream<Runtime>> acquire(BorrowedStream<Runtime> stream) const { return hand_out(&stream); }

  /// Waits for the device's null stream, and for the user's stream or all of the provider's own, since a
  /// non-blocking stream is not ordered with the null stream. A stream that is capturing is refused, unless
  /// another thread's run is recording that stream.
  Status sync() const { return sync_until(detail::NoDeadline{}); }

  /// Waits as `sync` does, but fails with `timed_out` once `timeout` has passed.
  template <class Rep, class Period>
  Status sync_for(std::chrono::duration<Rep, Period> timeout) const {
    return sync_until(detail::Deadline{timeout});
  }

  /// Waits for the provider's streams, copies in a run of its own, and waits for the copy. Like `replay` and
  /// a nested `begin_run`, it reports an error that is pending, so check your launches before you call it
  /// inside a run.
  Status copy(void* to, const void* from, std::size_t bytes) const {
    auto run = begin_run();
    if (!run) return run.error();
    STREAMGUARD_TRY(state_->sync_streams(detail::NoDeadline{}));
    static_cast<void>(run->copy_async(to, from, bytes));
    return run->end(Sync::yes);
  }

  /// Creates a notification that shares the provider's queue.
  Result<Notification<Runtime>> create_notification() const noexcept {
    return state_ ? Notification<Runtime>::create(release_queue()) : closed();
  }

  // Graphs by `gpu_graph_id`. A run's `launch_graph` or `begin_graph` records them.

  /// Whether the key is confirmed, so that `replay` would launch its graph.
  [[nodiscard]] bool has_graph(const GraphKey& key) const { return graphs() && graphs()->contains(key); }

  /// Performs a whole run that launches the key's graph. Fails with `not_found` if the key has no graph.
  Status replay(const GraphKey& key, Sync sync) const {
    auto run = begin_run();
    if (!run) return run.error();
    return run->end(run->replay(key).ok() ? sync : Sync::no);
  }

  /// Forgets every key with this id, even while the key's graph is being recorded or is running. Returns
  /// false if there was no such key.
  bool release_graph(std::int64_t id) const { return graphs() && graphs()->erase_id(id) > 0; }

  /// Forgets keys as GraphCache::erase_buffer does, and returns how many there were.
  std::size_t release_graphs_of(const void* address, std::size_t bytes) const {
    return graphs() ? graphs()->erase_buffer(detail::Range::of(address, bytes)) : 0;
  }

  /// Returns why the key runs eagerly or is recorded in every run, or success if nothing is amiss.
  Status fallback_reason(const GraphKey& key) const { return graphs() ? graphs()->reason(key) : Status{}; }

  /// Returns the latest reason why a `launch_graph` with no key has run eagerly after its warm-up, or
  /// success.
  Status fallback_reason() const { return graphs() ? graphs()->reason_without_key() : Status{}; }

  /// Returns the bytes that the provider's graphs hold, as `GraphCacheOptions::max_bytes` counts them.
  [[nodiscard]] std::size_t graph_bytes() const { return graphs() ? graphs()->evictor.bytes.kept() : 0; }

  /// What the runs' graph calls have done so far.
  [[nodiscard]] GraphCacheCounters graph_counters() const {
    return graphs() ? graphs()->counters() : GraphCacheCounters{};
  }

  /// Closes the provider. Runs and streams that are still in use keep what they need.
  Status close() noexcept {
    ProviderStreams closing{std::move(*this)};  // A deleter may destroy this object.
    closing.slots_.reset();
    return closing.Base::close();
  }

  /// Closes the provider and leaks its streams, graphs and memory, so that nothing waits for a GPU that
  /// hangs.
  void abandon() noexcept {
    Base::abandon();
    slots_.reset();
  }

 private:
  friend detail::Access;
  using Base::closed;
  using Base::hold;
  using Base::state_;
  using Shared = detail::ProviderState<Runtime>;
  using Ref = detail::StreamRef<Runtime>;
  using State = detail::RunState<Runtime>;
  using Lease = detail::SlotLease<State>;

  struct Slots {
    explicit Slots(std::size_t capacity) : own(capacity), borrowed(capacity) {}
    detail::SlotPool<State> own;
    /// These slots own no stream, so their pool need not refuse a run at the limit.
    detail::SlotPool<State> borrowed;
  };

  explicit ProviderStreams(std::shared_ptr<Shared> state)
      : Base("ProviderStreams", std::move(state)),
        options_(state_->options),
        slots_(std::make_unique<Slots>(state_->config.max_streams)) {}

  [[nodiscard]] auto* graphs() const noexcept { return state_ ? state_->used_graphs() : nullptr; }

  template <class Limit>
  Status sync_until(Limit deadline) const {
    if (!state_) return closed();
    Status status = state_->waits.wait(detail::ref(BorrowedStream<Runtime>::null(this->device())), deadline);
    detail::keep_first(status, state_->sync_streams(deadline));
    detail::keep_first(status, detail::collect(state_->queue));
    return status;
  }

  static Status require_shared(Ref stream) noexcept {
    if (detail::handle_of(stream.handle) != detail::SpecialStream::per_thread) return {};
    return {Errc::invalid_argument,
            "the per-thread stream cannot serve a provider: it differs on each thread"};
  }

  STREAMGUARD_INLINE Status lease(const BorrowedStream<Runtime>* given, Lease& slot) const {
    if (!state_) return closed();
    if (given) {
      STREAMGUARD_TRY(detail::ref(*given).require_on(this->device(), "the provider"));
      STREAMGUARD_TRY(require_shared(detail::ref(*given)));
    }
    if (given || state_->user_stream) {
      slot = slots_->borrowed.acquire();
      if (!slot.value()) fill(slot, false);
      slot->stream = given ? detail::ref(*given) : *state_->user_stream;
      return {};
    }
    slot = slots_->own.try_acquire();
    if (!slot) {
      return detail::error(Errc::pool_exhausted, "all %zu streams of the provider are in use",
                           slots_->own.capacity());
    }
    if (!slot.value()) fill(slot, true);
    return slot->ensure_stream();
  }

  STREAMGUARD_COLD void fill(const Lease& slot, bool own) const noexcept {
    slot.value().emplace(hold(), own);
  }

  Result<RunStream<Runtime>> hand_out(const BorrowedStream<Runtime>* given) const {
    Lease slot;
    STREAMGUARD_TRY(lease(given, slot));
    return detail::Access::make<RunStream<Runtime>>(std::move(slot));
  }

  STREAMGUARD_INLINE Result<Run<Runtime>> begin(const BorrowedStream<Runtime>* given) const {
    detail::report_pending_error<Runtime>("a run");
    Lease slot;
    detail::DeviceSwitch<Runtime> selected;
    STREAMGUARD_TRY(lease(given, slot));
    detail::ScopeExit on_failure{[&] { slot->use.leave(); }};
    if (!slot->owns_stream) STREAMGUARD_TRY(slot->use.enter(slot->stream, detail::StreamGate::Purpose::run));
    STREAMGUARD_TRY(selected.enter(this->device()));
    on_failure.dismiss();
    return Result<Run<Runtime>>{std::in_place, detail::Internal{}, std::move(slot), selected};
  }

  ProviderOptions options_;
  std::unique_ptr<Slots> slots_;
};

STREAMGUARD_END_NAMESPACE
