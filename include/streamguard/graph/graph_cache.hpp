#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "streamguard/core/cache_line.hpp"
#include "streamguard/graph/executable.hpp"
#include "streamguard/graph/graph_table.hpp"
#include "streamguard/graph/recording.hpp"

STREAMGUARD_BEGIN_NAMESPACE

struct GraphCacheOptions {
  std::size_t capacity = 256;  ///< Keys, including those that are warming up or have failed.
  std::size_t warmups = 2;     ///< Eager calls before a key is recorded, in which allocations can settle.
  bool enabled = true;         ///< If false, every call runs eagerly.
  RecordOptions record{};
};

namespace detail {

/// The work of a GraphCache, in steps that a provider can also take one by one.
template <class Runtime>
struct CacheState {
  using Table = GraphTable<Executable<Runtime>>;
  using Step = typename Table::Step;
  using Action = typename Table::Action;
  using Ref = StreamRef<Runtime>;

  static Status validate(const GraphCacheOptions& options) noexcept {
    return options.capacity > 0
               ? Status{}
               : Status{Errc::invalid_argument, "a GraphCache needs a capacity of 1 or more"};
  }

  CacheState(Workshop<Runtime> shared, const GraphCacheOptions& options)
      : workshop(std::move(shared)),
        record_options(options.record),
        table(options.capacity, options.warmups, options.enabled) {}

  [[nodiscard]] Process process() const noexcept { return process_; }

  Status close() noexcept {
    table.clear();
    return public_queue(std::move(workshop.queue)).close();
  }

  template <class Body>
  Status run(const GraphKey& key, Ref stream, Body& body) {
    STREAMGUARD_TRY(stream.require_on(workshop.device(), "the graph cache"));
    const auto graph = table.hit(key);
    return graph ? replay(*graph, stream, body) : miss(key, stream, body);
  }

  Status replay(const GraphKey& key, Ref stream) {
    STREAMGUARD_TRY(stream.require_on(workshop.device(), "the graph cache"));
    const auto graph = table.hit(key);
    if (!graph)
      return error(Errc::not_found, "no graph is recorded for this key (id %lld)",
                   static_cast<long long>(key.id()));
    return graph->launch(stream);
  }

  Step next(const GraphKey& key, Ref stream) {
    return table.next(key, [&](const Executable<Runtime>& graph) { return graph.is_reusable_on(stream); });
  }

  /// Concludes a `record` step. On success `step.graph` is ready to launch.
  Status install(const GraphKey& key, Step& step, Ref stream, Result<Blueprint<Runtime>> recorded) {
    if (step.graph && !step.graph->is_reusable_on(stream)) step.graph = nullptr;
    const Result<GraphUpdate> built = recorded ? build(step.graph, *std::move(recorded)) : recorded.error();
    if (built) {
      table.succeed(key, step, *built == GraphUpdate::in_place);
    } else {
      table.fail(key, step, built.error());
    }
    return built.error();
  }

  Workshop<Runtime> workshop;
  const RecordOptions record_options;
  Table table;

 private:
  template <class Body>
  Status replay(Executable<Runtime>& graph, Ref stream, Body& body) {
    return graph.launch(stream, [&] {
      table.count_bypass(true);
      STREAMGUARD_TRY(Runtime::take_last_error());
      return run_directly(*workshop.queue, stream, true, body);
    });
  }

  template <class Body>
  Status miss(const GraphKey& key, Ref stream, Body& body) {
    Status pending = Runtime::take_last_error();
    CaptureState state{};
    Status asked = stream.capture_state(state);
    if (state == CaptureState::active) {
      table.count_bypass(false);
      // Work is missing from the caller's capture, whose end could no longer find that out.
      return pending.ok() ? run_directly(*workshop.queue, stream, true, body) : pending;
    }
    report_pending<Runtime>(pending, "a cached body");
    if (!asked.ok()) return asked;
    if (state != CaptureState::none) return stream.refuse(state, "run work on");

    Step step = next(key, stream);
    if (step.action == Action::replay) return replay(*step.graph, stream, body);
    Resources attached;  // What a failed recording was handed, which the eager call still uses.
    if (step.action == Action::record) {
      ScopeExit on_exception{[&] { table.postpone(key, step); }};
      bool body_failed = false;
      auto watched = [&](Recording<Runtime>& recording) {
        Status outcome = call_body(body, recording);
        body_failed = !outcome.ok();
        return outcome;
      };
      const Status status =
          install(key, step, stream, capture(workshop, watched, record_options, Role::primary, &attached));
      on_exception.dismiss();
      if (status.ok()) return step.graph->launch(stream);
      // Whatever the body did went elsewhere and has run, so another call would repeat it.
      if (status.code() == Errc::capture_empty && !body_failed) return {};
    }
    report<Runtime>(workshop.queue->collect());
    return run_directly(*workshop.queue, stream, false, body, std::move(attached));
  }

  Result<GraphUpdate> build(typename Table::Shared& graph, Blueprint<Runtime> blueprint) {
    if (graph) return graph->update(std::move(blueprint));
    auto made = Executable<Runtime>::create(workshop.queue, std::move(blueprint));
    if (!made) return made.error();
    graph = share_on_own_line(*std::move(made));  // See Note [Hits share nothing].
    return GraphUpdate::rebuilt;
  }

  const Process process_ = Process::of_runtime();
};

}  // namespace detail

/// Runs work eagerly at first, then records it, then replays it. The least recently used key makes room for a
/// new one. All but `close` is thread-safe.
template <class Runtime>
class GraphCache {
 public:
  static Result<GraphCache> create(DeviceId device, const GraphCacheOptions& options = {},
                                   const std::optional<ReleaseQueue<Runtime>>& queue = {}) {
    STREAMGUARD_TRY(State::validate(options));
    auto workshop = detail::Workshop<Runtime>::create(device, queue);
    if (!workshop) return workshop.error();
    return GraphCache{*std::move(workshop), options};
  }

  explicit operator bool() const noexcept { return state_ != nullptr; }
  [[nodiscard]] DeviceId device() const noexcept { return device_; }
  [[nodiscard]] ReleaseQueue<Runtime> release_queue() const noexcept {
    return detail::public_queue<Runtime>(state_ ? state_->workshop.queue : nullptr);
  }

  /// Queues the body's work on `stream` exactly once, and does not wait. The body (see Recording) must use
  /// the stream that it is given, which is another one while it is recorded. A replay does not call it.
  ///
  /// If the capture fails, the body is called a second time, eagerly, as it is for that key from then on.
  /// Inside a caller's capture it runs inline.
  template <class Body>
  Status run(const GraphKey& key, BorrowedStream<Runtime> stream, Body&& body) const {
    return state_ ? state_->run(key, detail::ref(stream), body) : detail::closed("GraphCache");
  }

  /// Launches the key's graph, or fails with `not_found`.
  Status replay(const GraphKey& key, BorrowedStream<Runtime> stream) const {
    return state_ ? state_->replay(key, detail::ref(stream)) : detail::closed("GraphCache");
  }

  /// Whether the next call with this key would replay.
  [[nodiscard]] bool is_recorded(const GraphKey& key) const { return state_ && state_->table.contains(key); }

  /// Why the key runs eagerly, or success if its capture has not failed.
  Status fallback_reason(const GraphKey& key) const { return state_ ? state_->table.failure(key) : Status{}; }

  // Forgetting keys is safe with launches in flight.
  bool erase(const GraphKey& key) const { return state_ && state_->table.erase(key); }
  /// Forgets every key with this id, and returns how many there were.
  std::size_t erase_id(std::int64_t id) const { return state_ ? state_->table.erase_id(id) : 0; }
  void clear() const {
    if (state_) state_->table.clear();
  }

  /// The switch between graphs and eager runs. Recorded graphs are kept while it is off.
  void set_enabled(bool enabled) const {
    if (state_) state_->table.set_enabled(enabled);
  }

  [[nodiscard]] std::size_t size() const { return state_ ? state_->table.size() : 0; }
  [[nodiscard]] GraphCacheCounters counters() const {
    return state_ ? state_->table.counters() : GraphCacheCounters{};
  }

  /// Waits for launches in flight if this was the last holder of its queue.
  Status close() noexcept { return detail::close_state(state_, "GraphCache"); }

 private:
  using State = detail::CacheState<Runtime>;

  GraphCache(detail::Workshop<Runtime> workshop, const GraphCacheOptions& options)
      : device_(workshop.device()), state_(new State{std::move(workshop), options}) {}

  DeviceId device_;
  std::unique_ptr<State, detail::DeleteUnlessForked> state_;
};

STREAMGUARD_END_NAMESPACE
