#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "streamguard/graph/detail/evictor.hpp"
#include "streamguard/graph/detail/meant_memory.hpp"
#include "streamguard/graph/detail/run_body.hpp"
#include "streamguard/graph/detail/verifier.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

inline Status validate(const GraphCacheOptions& options) noexcept {
  return options.capacity > 0 ? Status{}
                              : Status{Errc::invalid_argument, "a GraphCache needs a capacity of 1 or more"};
}

/// Returns whether a graph's own blocks may be why one of its eager steps has run out of memory.
template <class Launched>
bool starves_step(const Status& status, const Launched& launched, const GraphCost& cost) noexcept {
  return status.code() == Errc::out_of_memory && launched.self && !launched.refused && cost.has_blocks();
}

inline Status no_room_for_step(const Status& status) noexcept {
  return annotate(status, "an eager step does not fit beside its graph");
}

template <class Runtime>
class RecordingTurn;

/// The keys and graphs of a GraphCache or of a provider, and every call except those that record, each of
/// which is a RecordingTurn. The class is thread-safe.
template <class Runtime>
class CacheState : public std::enable_shared_from_this<CacheState<Runtime>> {
 public:
  using Ref = StreamRef<Runtime>;
  using Confirmed = ConfirmedGraph<Runtime>;
  using Table = GraphTable<Confirmed>;
  using SharedTurn = std::shared_ptr<RecordingTurn<Runtime>>;

  static std::shared_ptr<CacheState> create(SharedContext<Runtime> context,
                                            const GraphCacheOptions& options) {
    auto made = share_state(new CacheState{std::move(context), options});
    const auto& queue = made->context->queue;
    queue->holders.list({made, &made->evictor}, made->device(), made->listing_);
    // The queue may be of another shared object, where this one's pools would not find it.
    queue->holders.list({queue, &queue->tracker}, made->queue_listing_);
    return made;
  }

  const SharedContext<Runtime> context;
  const GraphCacheOptions options;
  const std::shared_ptr<MemoryOrder<Runtime>> order = share<MemoryOrder<Runtime>>(device());
  Evictor<Runtime> evictor{table_, device(), options.max_bytes};

  [[nodiscard]] DeviceId device() const noexcept { return context->device(); }
  [[nodiscard]] Process process() const noexcept { return context->process(); }

  /// Replays the key or runs the body directly. If the call is to be recorded instead, it runs nothing and
  /// sets `turn`.
  Status run_or_take_turn(const GraphKey& key, Ref stream, BodyRef<Runtime> body, SharedTurn& turn) {
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(stream, device(), "the graph cache", {"run work on"}));
    if (entry.capturing()) return this->shared_from_this()->run_in_capture(stream, body);
    if (const auto hit = table_.hit(key)) {
      if (can_launch(*hit)) return queue_graph(key, *hit, stream);
      table_.uncount_hit();
    }
    return this->shared_from_this()->run_miss(key, stream, body, turn);
  }

  /// Takes a turn for a caller with no body, whose own work on the stream is recorded. Returns null if that
  /// work is not to be recorded, and then sets `eager` unless the work is part of a capture or graphs are
  /// off.
  Result<SharedTurn> take_turn(const GraphKey& key, Ref stream, bool& eager) {
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(stream, device(), "the graph cache", {"record a run on"}));
    if (entry.capturing()) {
      table_.count_bypass();
      return SharedTurn{};
    }
    GraphKey own = key;
    STREAMGUARD_TRY_ASSIGN(auto step, next(own, stream));
    if (step.graph) table_.uncount_hit(&GraphCacheCounters::bypasses);
    eager = step.enabled && options.checks.order_memory;
    if (eager) STREAMGUARD_TRY(order->follow_graphs(stream));
    return step.turn ? make_turn(*std::move(step.turn), stream) : SharedTurn{};
  }

  Status replay(const GraphKey& key, Ref stream) {
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(stream, device(), "the graph cache", {"launch a graph on"}));
    auto hit = table_.hit(key);
    if (!hit) return this->shared_from_this()->replay_at_home(key, stream, entry.capturing());
    if (!hit->watch.is_intact()) return lose_hit(key);
    return entry.capturing() ? hit->graph->add_to_capture(stream) : queue_graph(key, *hit, stream);
  }

  /// Runs the body eagerly, and keeps `attached` until the work is done. The stream has been entered.
  Status run_eagerly(Ref stream, BodyRef<Runtime> body, bool enabled, Resources attached = {}) {
    report<Runtime>(collect(context->queue));
    const auto run = [&] { return run_directly(*context->queue, stream, false, body, std::move(attached)); };
    return enabled ? as_eager_call(stream, run) : run();
  }

  /// Returns `queue()`, which queues work whose memory is unknown. See Note [Undeclared memory]. The stream
  /// has been entered.
  template <class Queue>
  Status as_eager_call(Ref stream, const Queue& queue) {
    if (!options.checks.order_memory) return queue();
    STREAMGUARD_TRY(order->follow_graphs(stream));
    const ScopeExit note{[&] {
      report<Runtime>(
          with_retry([&] { return without_throwing([&] { return order->note_eager_call(stream); }); }));
    }};
    return queue();
  }

  /// Notes the copies of a recording. Fails once the runtime has leaked too much for keys that are recorded
  /// in every call, if this recording has added to that.
  Status note_copies(std::size_t copies, bool is_repeated) noexcept {
    constexpr std::size_t most_leaked = 8192;
    const std::size_t leaked = Runtime::count_leaked(copies);
    if (!is_repeated || leaked == 0 || leaked_copies_.fetch_add(leaked) + leaked < most_leaked) return {};
    return {
        Errc::not_replayable,
        "this runtime leaks memory for each raw copy that it captures; use BorrowedStream::copy, or a key "
        "whose work stays the same"};
  }

  /// Returns the history that comes with the turn, which is a new one at the key's first turn.
  KeyHistory<Runtime>& history_of(typename Table::Turn& turn) const {
    if (!turn.history) {
      turn.history = std::shared_ptr<KeyHistory<Runtime>>{
          new KeyHistory<Runtime>{{further_graphs_, options.capacity},
                                  Signatures<Runtime>{context->known_sizes},
                                  Counted<Sequence<Runtime>>::make(device())}};
    }
    return *static_cast<KeyHistory<Runtime>*>(turn.history.get());
  }

  // Dropping a graph runs users' destructors, so each function below that may drop a graph holds a share of
  // this object. See Note [Closing].

  [[nodiscard]] bool contains(const GraphKey& key) const {
    const auto self = this->shared_from_this();
    const auto confirmed = table_.peek(key);
    DeviceScope<Runtime> scope;
    const Status entered = confirmed && confirmed->watch.has_allocations() ? scope.enter(device()) : Status{};
    report<Runtime>(entered);
    return confirmed && entered.ok() && confirmed->watch.is_intact();
  }
  /// Returns an object that keeps the key's graph from being evicted for its memory, or null if the key is
  /// not confirmed.
  [[nodiscard]] std::shared_ptr<const void> pin(const GraphKey& key) const { return table_.peek(key); }
  [[nodiscard]] bool is_compared(const GraphKey& key) const { return table_.is_compared(key); }
  Status reason(const GraphKey& key) const { return table_.reason(key); }
  Status reason_without_key() const { return table_.reason_without_key(); }
  /// Returns the reason why the key stays eager for good, or success.
  Status failure(const GraphKey& key) const { return table_.failure(key); }
  bool erase(const GraphKey& key) { return this->shared_from_this()->table_.erase(key); }
  std::size_t erase_id(std::int64_t id) { return this->shared_from_this()->table_.erase_id(id); }
  std::size_t erase_buffer(Range range) { return this->shared_from_this()->table_.erase_buffer(range); }
  void clear() { this->shared_from_this()->table_.clear(); }
  void set_enabled(bool enabled) { table_.set_enabled(enabled); }
  [[nodiscard]] std::size_t size() const { return table_.size(); }
  [[nodiscard]] GraphCacheCounters counters() { return table_.counters(); }

 private:
  using Contents = typename Verifier<Runtime>::Contents;

  CacheState(SharedContext<Runtime> shared, const GraphCacheOptions& chosen)
      : context(std::move(shared)),
        options(chosen),
        table_(chosen.capacity, chosen.warmups, chosen.enabled) {}

  /// Returns whether the dropped graphs that wait for their launches hold more than the bound. The host is
  /// then far ahead of the device, and loses nothing by eager calls.
  bool is_backed_up() noexcept {
    const auto is_over = [&] { return evictor.bytes.leaving() > evictor.bytes.bound(); };
    if (is_over()) report<Runtime>(collect(context->queue));
    return is_over();
  }

  /// Inside an eager step of a graph that shares scratch with this one, the body has to run eagerly.
  STREAMGUARD_INLINE static bool can_launch(const Confirmed& confirmed) noexcept {
    return confirmed.watch.is_intact() && (confirmed.scratch.empty() || !is_any_entered(confirmed.scratch));
  }

  /// Makes `key` this stream's own if it has no name, or if its graph stays on another stream.
  Status localize(GraphKey& key, Ref stream) {
    const auto home = KeyForms::is_nameless(key) ? std::nullopt : table_.home_of(key);
    if (!home && !KeyForms::is_nameless(key)) return {};
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(stream.identify(identity));
    if (home != identity) KeyForms::set_stream(key, identity);
    return {};
  }

  /// Returns what the call does. If that is a hit, the graph's memory is intact.
  Result<typename Table::Step> next(GraphKey& key, Ref stream) {
    STREAMGUARD_TRY(localize(key, stream));
    for (;;) {
      auto step =
          table_.next(key, [&](const Confirmed& evicted) { return evicted.graph->is_reusable_on(stream); });
      if (step.turn && (context->queue->tracker.is_crowded(stream) || is_backed_up())) step.turn.reset();
      if (!step.graph || step.graph->watch.is_intact()) return step;
      table_.withdraw(key, *step.graph);
    }
  }

  SharedTurn make_turn(typename Table::Turn key_turn, Ref stream) {
    return share_state(new RecordingTurn<Runtime>{this->shared_from_this(), std::move(key_turn), stream});
  }

  /// The stream has been entered, and is not capturing. If the runtime refuses the launch, the key becomes
  /// eager.
  STREAMGUARD_INLINE Status queue_graph(const GraphKey& key, Confirmed& confirmed, Ref stream) {
    Executable<Runtime>& graph = *confirmed.graph;
    const auto self = graph.has_host_steps() ? this->shared_from_this() : nullptr;
    if (!confirmed.watch.values.empty()) STREAMGUARD_TRY(StreamGate::take_turn(StreamGate::tag_of(stream)));
    if (confirmed.member) STREAMGUARD_TRY(confirmed.member->follow_eager_calls(stream));
    typename Executable<Runtime>::Launched launched;
    const MeantMemory<Runtime> meant{key};
    Status status = graph.queue_work(stream, {}, launched);
    if (launched.refused) table_.refuse(key, confirmed, annotate(status, "the runtime refused to replay it"));
    if (starves_step(status, launched, *confirmed.cost))
      table_.refuse(key, confirmed, no_room_for_step(status));
    report<Runtime>(collect(graph.queue()));
    return status;
  }

  STREAMGUARD_NOINLINE Status run_in_capture(Ref stream, BodyRef<Runtime> body) {
    table_.count_bypass();
    return run_directly(*context->queue, stream, true, body);
  }

  STREAMGUARD_NOINLINE Status run_miss(GraphKey key, Ref stream, BodyRef<Runtime> body, SharedTurn& turn) {
    report_pending_error<Runtime>("a cached body");
    STREAMGUARD_TRY_ASSIGN(auto step, next(key, stream));
    if (step.graph && !is_any_entered(step.graph->scratch)) return queue_graph(key, *step.graph, stream);
    if (step.graph) table_.uncount_hit(&GraphCacheCounters::bypasses);
    if (step.turn) {
      turn = make_turn(*std::move(step.turn), stream);
      return {};
    }
    if (step.warms_up && options.verify)
      return warm_up_for_verifier(key, stream, body, static_cast<const Contents*>(step.note.get()));
    return step.looks && !stream.null() ? warm_up(key, stream, body)
                                        : run_eagerly(stream, body, step.enabled);
  }

  /// Runs the body eagerly, and notes whether it uses the null stream, which an eager step may.
  Status warm_up(const GraphKey& key, Ref stream, BodyRef<Runtime> body) {
    const Look look = look_for<Runtime>(options.record, Look::closely);
    if (look == Look::never) return run_eagerly(stream, body, true);
    Escape escape;
    const auto watched = [&](Recording<Runtime>& recording) {
      EscapeWatch<Runtime> watch{*context};
      report<Runtime>(watch.begin(look));
      Status status = body(recording);
      auto& state = Access::state(recording);
      keep_first(state.failure, Runtime::take_last_error());
      report<Runtime>(watch.end());
      escape = state.has_steps ? Escape{Sign::none, Sign::none} : watch.escape();
      return status;
    };
    Status status = run_eagerly(stream, BodyRef<Runtime>{watched}, true);
    table_.note_null_stream(key, escape);
    return status;
  }

  STREAMGUARD_NOINLINE Status replay_at_home(GraphKey key, Ref stream, bool capturing) {
    const bool has_home = table_.home_of(key).has_value();
    if (has_home && !capturing) STREAMGUARD_TRY(localize(key, stream));
    if (const auto hit = capturing ? nullptr : table_.hit(key, true))
      return hit->watch.is_intact() ? queue_graph(key, *hit, stream) : lose_hit(key);
    const Status why = table_.reason(key);
    return error(
        Errc::not_found, "no graph is confirmed for this key (id %lld)%s%s%s",
        static_cast<long long>(key.id()),
        has_home ? " on this stream; one that uses a stream's StreamLocal value runs only there" : "",
        why.ok() ? "" : ": ", why.text());
  }

  STREAMGUARD_COLD Status lose_hit(const GraphKey& key) {
    table_.uncount_hit();
    return error(Errc::not_found, "the graph of this key (id %lld) points into memory that has been freed",
                 static_cast<long long>(key.id()));
  }

  /// Runs the body eagerly, and notes for the Verifier what the run changed.
  Status warm_up_for_verifier(const GraphKey& key, Ref stream, BodyRef<Runtime> body,
                              const Contents* earlier) {
    Verifier<Runtime> verifier{key, stream};
    const auto originals = share<Contents>();
    Status noted = verifier.begin();
    STREAMGUARD_TRY(run_eagerly(stream, body, true));
    if (noted.ok()) noted = without_throwing([&] { return verifier.take_originals(earlier, *originals); });
    table_.set_note(key, noted.ok() ? originals : nullptr, noted);
    return {};
  }

  const std::shared_ptr<std::atomic<std::size_t>> further_graphs_ = share<std::atomic<std::size_t>>(0U);
  std::atomic<std::size_t> leaked_copies_{0};
  Table table_;
  typename MemoryHolders<Runtime>::template Listing<GraphHolder> listing_;
  typename MemoryHolders<Runtime>::template Listing<Tracker<Runtime>> queue_listing_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
