#pragma once

#include <memory>
#include <utility>

#include "streamguard/graph/detail/executable.hpp"
#include "streamguard/graph/detail/graph_table.hpp"
#include "streamguard/graph/detail/run_body.hpp"
#include "streamguard/graph/detail/verifier.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

inline Status validate(const GraphCacheOptions& options) noexcept {
  return options.capacity > 0 ? Status{}
                              : Status{Errc::invalid_argument, "a GraphCache needs a capacity of 1 or more"};
}

template <class Runtime>
class RecordingTurn;

/// The keys and graphs of a GraphCache or of a provider, and every call with a key except the call that
/// records the key, which is a RecordingTurn. The class is thread-safe.
template <class Runtime>
class CacheState : public std::enable_shared_from_this<CacheState<Runtime>> {
 public:
  using Ref = StreamRef<Runtime>;
  using Table = GraphTable<Executable<Runtime>>;
  using SharedTurn = std::shared_ptr<RecordingTurn<Runtime>>;

  CacheState(SharedContext<Runtime> shared, const GraphCacheOptions& chosen)
      : context(std::move(shared)),
        options(chosen),
        table_(chosen.capacity, chosen.warmups, chosen.enabled) {}

  const SharedContext<Runtime> context;
  const GraphCacheOptions options;

  [[nodiscard]] DeviceId device() const noexcept { return context->device(); }
  [[nodiscard]] Process process() const noexcept { return context->process(); }

  /// Replays the key or runs the body directly. If the key is to be recorded instead, the call runs nothing
  /// and sets `turn`.
  Status run_or_take_turn(const GraphKey& key, Ref stream, BodyRef<Runtime> body, SharedTurn& turn) {
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(stream, device(), "the graph cache", {"run work on"}));
    if (entry.capturing()) return this->shared_from_this()->run_in_capture(stream, body);
    if (const auto graph = table_.hit(key))
      return queue_graph(key, *graph, stream, &GraphCacheCounters::hits);
    return this->shared_from_this()->run_miss(key, stream, body, turn);
  }

  /// Takes a turn for a caller with no body, whose own work on the stream is recorded. Returns null if that
  /// work is to run eagerly.
  Result<SharedTurn> take_turn(const GraphKey& key, Ref stream) {
    CaptureState state{};
    STREAMGUARD_TRY(stream.capture_state(state));
    if (state != CaptureState::none) {
      table_.count_bypass();
      return SharedTurn{};
    }
    auto step = next(key, stream);
    if (step.graph) table_.count_bypass(&GraphCacheCounters::hits);
    return step.turn ? make_turn(*std::move(step.turn), stream) : SharedTurn{};
  }

  Status replay(const GraphKey& key, Ref stream) {
    STREAMGUARD_TRY(stream.require_on(device(), "the graph cache"));
    if (const auto graph = table_.hit(key)) return launch(key, *graph, stream, &GraphCacheCounters::hits);
    return error(Errc::not_found, "no graph is recorded for this key (id %lld)",
                 static_cast<long long>(key.id()));
  }

  /// Launches the key's graph, which the caller holds. The call has already been counted in `counted`.
  Status launch(const GraphKey& key, Executable<Runtime>& graph, Ref stream,
                typename Table::Counter counted) {
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(graph.enter(entry, stream));
    return entry.capturing() ? graph.add_to_capture(stream) : queue_graph(key, graph, stream, counted);
  }

  /// Runs the body eagerly, and keeps `attached` until the work is done.
  Status run_eagerly(Ref stream, BodyRef<Runtime> body, Resources attached = {}) {
    report<Runtime>(collect(context->queue));
    return run_directly(*context->queue, stream, false, body, std::move(attached));
  }

  // Dropping a graph runs users' destructors, so each function below that may drop a graph holds a share of
  // this object. See Note [Closing].

  [[nodiscard]] bool contains(const GraphKey& key) const { return table_.contains(key); }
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

  typename Table::Step next(const GraphKey& key, Ref stream) {
    return table_.next(key, [&](const Executable<Runtime>& graph) { return graph.is_reusable_on(stream); });
  }

  SharedTurn make_turn(typename Table::Turn key_turn, Ref stream) {
    return share_state(new RecordingTurn<Runtime>{this->shared_from_this(), std::move(key_turn), stream});
  }

  /// The stream has been entered, and is not capturing. If the runtime refuses the launch, the key becomes
  /// eager.
  STREAMGUARD_INLINE Status queue_graph(const GraphKey& key, Executable<Runtime>& graph, Ref stream,
                                        typename Table::Counter counted) {
    const auto self = graph.has_host_steps() ? this->shared_from_this() : nullptr;
    typename Executable<Runtime>::Launched launched;
    Status status = graph.queue_work(stream, {}, launched);
    if (launched.refused) table_.refuse(key, graph, status, counted);
    report<Runtime>(collect(graph.queue()));
    return status;
  }

  STREAMGUARD_NOINLINE Status run_in_capture(Ref stream, BodyRef<Runtime> body) {
    table_.count_bypass();
    return run_directly(*context->queue, stream, true, body);
  }

  STREAMGUARD_NOINLINE Status run_miss(const GraphKey& key, Ref stream, BodyRef<Runtime> body,
                                       SharedTurn& turn) {
    report_pending_error<Runtime>("a cached body");
    auto step = next(key, stream);
    if (step.graph) return queue_graph(key, *step.graph, stream, &GraphCacheCounters::hits);
    if (step.turn) {
      turn = make_turn(*std::move(step.turn), stream);
      return {};
    }
    if (!step.warms_up || !options.verify) return run_eagerly(stream, body);
    return warm_up_for_verifier(key, stream, body, static_cast<const Contents*>(step.note.get()));
  }

  /// Runs the body eagerly, and notes for the Verifier what the run changed.
  Status warm_up_for_verifier(const GraphKey& key, Ref stream, BodyRef<Runtime> body,
                              const Contents* earlier) {
    Verifier<Runtime> verifier{key, stream};
    const auto originals = share<Contents>();
    Status noted = verifier.begin();
    STREAMGUARD_TRY(run_eagerly(stream, body));
    if (noted.ok()) noted = without_throwing([&] { return verifier.take_originals(earlier, *originals); });
    table_.set_note(key, noted.ok() ? originals : nullptr, noted);
    return {};
  }

  Table table_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
