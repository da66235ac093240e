#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "streamguard/hosts/onnxruntime/detail/plugin.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

// Note [One Run, one run]
// The host's Run is, on one thread:
//   IsGraphCaptured?  yes: ReplayGraph, and from 1.28 on Sync if the options ask for a wait.
//                     no:  OnRunStart, the kernels, OnRunEnd.
//   If that succeeded, IsGraphCaptureEnabled? If yes and there is no graph yet, all of this again.
// Each repetition would advance state that the model updates in place. So IsGraphCaptureEnabled returns true
// only while the session is initialized, and the warm-ups are the application's own first runs.
//
// The call of IsGraphCaptureEnabled is also the only sign that a run was complete: OnRunEnd is not told of a
// termination, or of another provider's failure. So a new graph is not replayed until that call has come.

// Note [Repeating a run]
// If a recording fails, none of the run's work has been done, and only the host can queue it again. So the
// run's remaining kernels are skipped, every hook reports success, and this once IsGraphCaptureEnabled
// returns true. The host then repeats the run, which is eager. An error that was not the capture's comes
// again there.

/// The graphs of whole runs, which the host replays. A replay names no stream, so all the graphs use one
/// stream. The host never has two of the session's runs open. Newer hosts hold the session's mutex during a
/// replay too, but older ones replay on any thread at any time.
template <class Runtime>
class SessionGraphs {
 public:
  using Stream = BorrowedStream<Runtime>;
  using Entry = OpenRun<Runtime>;

  SessionGraphs(Plugin<Runtime>& plugin, const Log<Runtime>& log, const ProviderStreams<Runtime>& streams,
                RunStream<Runtime> lease, const GraphOptions& chosen)
      : options(chosen),
        plugin_(plugin),
        log_(log),
        streams_(streams),
        lease_(share<RunStream<Runtime>>(std::move(lease))),
        stream_(lease_->stream()) {}

  const GraphOptions options;

  [[nodiscard]] Stream stream() noexcept {
    const Lock lock{mutex_};
    return stream_;
  }

  /// Whether the host is to replay. If not, and there is a graph, the run is eager.
  bool can_replay(int id) {
    release_if([](const NewGraph& graph) { return graph.thread == this_thread(); });
    take_pin();
    const auto* graphs = Access::state(streams_)->used_graphs();
    Pin pin{graphs ? graphs->pin(GraphKey{id}) : nullptr};
    if (!pin.graph || !has_confirmed_graph(id)) return false;
    // The run's options may name one of these streams, and only a kernel would be told.
    const std::vector<Stream> others = possible_run_streams();
    if (!std::all_of(others.begin(), others.end(),
                     [](Stream other) { return value_or(other.query(), false); }))
      return false;
    const Lock lock{mutex_};
    pins_.push_back(std::move(pin));
    return true;
  }

  /// The answer to IsGraphCaptureEnabled. See Note [One Run, one run].
  bool confirm_run() noexcept {
    take_pin();
    const Lock lock{mutex_};
    erase_if(new_graphs_, [](const NewGraph& graph) { return graph.thread == this_thread(); });
    erase_if(replayers_, [](ThreadId thread) { return thread == this_thread(); });
    return !has_run_ || find_repeat() != repeats_.end();
  }

  Status begin(Entry& run) {
    {
      const Lock lock{mutex_};
      has_run_ = true;
      if (const auto repeat = find_repeat(); repeat != repeats_.end()) {
        run.repeats = std::move(repeat->cause);
        repeats_.erase(repeat);
      }
    }
    // A graph is released once its thread has had time to confirm it, since that thread may never call again.
    release_if([](NewGraph& graph) { return graph.runs_left-- == 0; });
    STREAMGUARD_TRY_ASSIGN(auto probe, streams_.acquire(stream()));
    STREAMGUARD_TRY(probe.start_run());
    const GraphKey key{run.graph};
    if (run.graph == RunOptions::no_graph || !run.repeats.ok()) return {};
    if (streams_.has_graph(key) || !failure_of(key).ok()) return {};
    run.streams.push_back(run.graph_stream.emplace(stream()));

    // Only the lease can replace a stream of the provider's that a failed capture has left unusable.
    auto recording = owns_stream() ? lease_ : share<RunStream<Runtime>>(std::move(probe));
    const Status begun = recording->begin_graph(key);
    if (begun.ok() && Access::run(*recording).is_recording()) {
      run.recording = std::move(recording);
      return {};
    }
    warn_of(run.graph, failure_of(key));
    return recording->end_run(Sync::no);
  }

  /// Returns what OnRunEnd is to return for the run. See Note [Repeating a run].
  Status end(Entry& run) {
    const bool is_complete = run.failure.ok();
    Status status = run.recording ? end_recording(run) : run.failure;
    if (status.ok()) warn_of(run.graph, run.repeats);
    // A request that fails eagerly too says nothing about the model.
    if (!is_complete && !status.ok() && (run.is_refused || !run.repeats.ok())) release(run.graph);
    return status;
  }

  /// Replays the graph. Waits for the replay unless the host will wait, and always waits if the caller may be
  /// about to wait for another stream.
  Status replay(int id) {
    auto pin = take_pin();
    const bool wait = plugin_.host_version < 28 || !possible_run_streams().empty();
    auto run = streams_.begin_run(stream());
    if (!run) return run.error();
    static_cast<void>(run->replay(GraphKey{id}));
    pin.reset();
    STREAMGUARD_TRY(run->end(wait ? Sync::yes : Sync::no));
    const Lock lock{mutex_};
    replayers_.push_back(this_thread());
    return {};
  }

  /// Whether this thread's Sync is the end of a replay, and not the application's own.
  bool take_replay() noexcept {
    const Lock lock{mutex_};
    return erase_if(replayers_, [](ThreadId thread) { return thread == this_thread(); });
  }

  void release(int id) {
    release_if([&](const NewGraph& graph) { return graph.id == id; });
    streams_.release_graph(id);
  }

 private:
  using Lock = std::lock_guard<std::mutex>;

  /// A recording whose run may have been cut short.
  struct NewGraph {
    int id;
    ThreadId thread = this_thread();
    int runs_left = 8;  ///< The number of later runs of the session for which the graph may stay unconfirmed.
  };

  /// Keeps a graph from giving way between the host's question and its replay, for which there is no eager
  /// run.
  struct Pin {
    std::shared_ptr<const void> graph;
    ThreadId thread = this_thread();
  };

  /// A run that the host is about to repeat.
  struct Repeat {
    Status cause;
    ThreadId thread = this_thread();
  };

  /// The caller holds the lock.
  auto find_repeat() noexcept {
    return std::find_if(repeats_.begin(), repeats_.end(),
                        [](const Repeat& repeat) { return repeat.thread == this_thread(); });
  }

  /// Returns this thread's pin, or null. It may be the graph's last holder, so it ends outside the lock.
  std::shared_ptr<const void> take_pin() noexcept {
    const Lock lock{mutex_};
    const auto pin = std::find_if(pins_.begin(), pins_.end(),
                                  [](const Pin& each) { return each.thread == this_thread(); });
    if (pin == pins_.end()) return nullptr;
    auto graph = std::move(pin->graph);
    pins_.erase(pin);
    return graph;
  }

  void warn_of(int id, const Status& reason) const {
    if (!reason.ok())
      log_.warn("the model runs eagerly for gpu_graph_id " + signed_decimal(id) + ": " + reason.message());
  }

  /// Ends the run's recording, and launches the recorded work unless the run has failed.
  Status end_recording(Entry& run) {
    const auto recording = std::move(run.recording);
    recording->fail(run.failure);
    // The graph is listed as new before the cache has it, or else another thread could replay the graph in
    // between.
    recording->fail(without_throwing([&] {
      const Lock lock{mutex_};
      new_graphs_.push_back({run.graph});
      return Status{};
    }));
    Status status = recording->end_run(Sync::no);
    const bool repeats = !status.ok() && !run.is_refused && Access::run(*recording).take_repeatable();
    if (recording == lease_) STREAMGUARD_TRY(follow_replaced_stream(run));
    if (!repeats) {
      if (!run.is_refused) warn_of(run.graph, failure_of(GraphKey{run.graph}));
      return status;
    }
    const Lock lock{mutex_};
    repeats_.push_back({std::move(status)});
    return {};
  }

  template <class T, class Matches>
  static bool erase_if(std::vector<T>& values, const Matches& matches) noexcept {
    const auto size = values.size();
    values.erase(std::remove_if(values.begin(), values.end(), matches), values.end());
    return values.size() < size;
  }

  /// Releases each matching graph under the lock, since another thread could otherwise treat the graph as
  /// confirmed.
  template <class Matches>
  void release_if(const Matches& matches) {
    const Lock lock{mutex_};
    for (auto graph = new_graphs_.begin(); graph != new_graphs_.end();) {
      const bool doomed = matches(*graph);
      if (doomed) streams_.release_graph(graph->id);
      graph = doomed ? new_graphs_.erase(graph) : graph + 1;
    }
  }

  /// Returns why the key will never have a graph. A key whose runs differ is recorded in each run instead.
  Status failure_of(const GraphKey& key) const {
    const auto* graphs = Access::state(streams_)->used_graphs();
    return graphs ? graphs->failure(key) : Status{};
  }

  bool has_confirmed_graph(int id) {
    const Lock lock{mutex_};
    return find_repeat() == repeats_.end() && streams_.has_graph(GraphKey{id}) &&
           std::none_of(new_graphs_.begin(), new_graphs_.end(),
                        [&](const NewGraph& graph) { return graph.id == id; });
  }

  [[nodiscard]] bool owns_stream() const noexcept { return !streams_.options().has_user_compute_stream(); }

  std::vector<Stream> possible_run_streams() {
    if (options.ignore_run_streams) return {};
    std::vector<Stream> others = plugin_.streams.of_application(streams_.device());
    erase_if(others, [own = stream()](Stream other) { return other == own; });
    return others;
  }

  Status follow_replaced_stream(Entry& run) {
    const Stream old = stream();
    const Stream now = lease_->stream();
    if (now == old || ref(now).closed()) return {};
    plugin_.streams.replace(old, now);
    erase_if(run.streams, [&](Stream used) { return used == old; });
    {
      const Lock lock{mutex_};
      stream_ = now;
    }
    return plugin_.gpu(now.device()).wait_for_all_work();  // The old stream may still have earlier runs.
  }

  Plugin<Runtime>& plugin_;
  const Log<Runtime>& log_;
  const ProviderStreams<Runtime>& streams_;
  const std::shared_ptr<RunStream<Runtime>> lease_;

  std::mutex mutex_;
  Stream stream_;
  bool has_run_ = false;
  std::vector<NewGraph> new_graphs_;
  std::vector<Repeat> repeats_;
  std::vector<Pin> pins_;
  std::vector<ThreadId> replayers_;  ///< The threads between ReplayGraph and the end of that Run.
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
