#pragma once

#include <memory>
#include <utility>

#include "streamguard/ep/provider_core.hpp"
#include "streamguard/ep/run_options.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// One of a provider's streams and the run that is on it. It lives in a pool's slot and holds the provider's
/// core from there, so that a run touches no shared counter.
template <class Runtime>
class RunState {
 public:
  using Ref = StreamRef<Runtime>;
  using Cache = CacheState<Runtime>;

  RunState(std::shared_ptr<ProviderCore<Runtime>> provider, bool own) noexcept
      : core(std::move(provider)), stream(ref(closed_view<Runtime>(core->device()))), owns_stream(own) {}

  const std::shared_ptr<ProviderCore<Runtime>> core;
  Ref stream;
  const bool owns_stream;

  /// Gives an own slot its stream, unless it has one.
  Status ensure_stream() { return stream.closed() ? core->add_stream(stream) : Status{}; }

  /// Keeps the run's first error for its end.
  Status note(Status status) noexcept {
    if (!status.ok()) keep_first(failure_, status);
    return status;
  }

  /// Before calls of ours, which would erase a failed launch.
  STREAMGUARD_INLINE void note_last_error() noexcept { keep_first(failure_, Runtime::take_last_error()); }

  /// Runs a user's body with the run moved to the body's stream, which is another one while a cache records
  /// it. The errors of its steps become the body's, so that they are forgotten if it runs again eagerly.
  template <class Body>
  Status run_body(Body& body, Recording<Runtime>& recording) {
    const Ref outer = std::exchange(stream, ref(recording.stream()));
    Status earlier = std::exchange(failure_, {});
    const ScopeExit restore{[&] {
      stream = outer;
      keep_first(earlier, std::move(failure_));
      failure_ = std::move(earlier);
    }};
    Status status = call_body(body, recording);
    keep_first(failure_, std::move(status));
    return std::exchange(failure_, {});
  }

  /// Some of the run's work may be missing, so what is being recorded will run once and not be kept.
  void cut_short() noexcept {
    if (recording_) recording_->complete = false;
  }

  /// Records the stream from here to the run's end if it is the key's turn.
  Status begin_graph(const GraphKey& key) {
    if (recording_) return {Errc::invalid_state, "this run is already being recorded"};
    if (key.id() == RunOptions::no_graph) return {};
    CaptureState state{};
    STREAMGUARD_TRY(stream.capture_state(state));
    Cache& cache = core->graphs;
    if (state != CaptureState::none) {
      cache.table.count_bypass(false);
      return {};
    }
    auto step = cache.next(key, stream);
    if (step.action == Cache::Action::replay) cache.table.count_bypass(true);
    if (step.action != Cache::Action::record) return {};

    std::unique_ptr<OpenGraph, DeleteUnlessForked> open{
        new OpenGraph{key, std::move(step), {cache.workshop, cache.record_options}}};
    const auto began =
        core->recorded.add(stream, cache.workshop.queue, [&] { return open->session.begin(stream); });
    if (!began) {
      cache.table.postpone(key, open->step);
    } else if (!began->ok()) {
      cache.table.fail(key, open->step, *began);  // Nothing is lost: the run goes on eagerly.
    } else {
      recording_ = std::move(open);
    }
    return {};
  }

  [[nodiscard]] bool is_recording() const noexcept { return recording_ != nullptr; }

  STREAMGUARD_INLINE Status end(Sync sync) {
    note_last_error();
    return sync == Sync::no && is_clean() && core->queue().pending() == 0 ? Status{} : finish(sync);
  }

  /// Readies the slot for its next lessee.
  void reset() noexcept {
    if (!is_clean()) clean_up();
  }

 private:
  using SharedGraph = typename Cache::Table::Shared;

  [[nodiscard]] bool is_clean() const noexcept { return failure_.ok() && !recording_; }

  Status finish(Sync sync) {
    if (recording_) STREAMGUARD_TRY(end_graph());
    if (sync == Sync::yes) keep_first(failure_, view(stream).sync());
    keep_first(failure_, core->queue().collect());
    return std::exchange(failure_, {});
  }

  STREAMGUARD_COLD void clean_up() noexcept {
    if (core->process().forked()) return;
    cut_short();
    if (recording_) keep_first(failure_, end_graph());
    if (recording_) {  // Only another thread could end this capture, so the stream stays in it.
      core->graphs.table.postpone(recording_->key, recording_->step);
      core->recorded.remove(stream);
      recording_.reset();
      if (owns_stream) core->drop_stream(stream);
    }
    report<Runtime>(std::exchange(failure_, {}));
  }

  struct OpenGraph {
    [[nodiscard]] Process process() const noexcept { return session.process(); }

    GraphKey key;
    typename Cache::Step step;
    CaptureSession<Runtime> session;
    bool complete = true;
  };

  /// Fails only if the capture stays open. Any other error becomes the run's.
  Status end_graph() {
    auto recorded = recording_->session.end(failure_, Role::primary);
    if (recording_->session.is_open()) return recorded.error();
    core->recorded.remove(stream);
    const auto open = std::move(recording_);
    const auto graph =
        open->complete ? keep(*open, std::move(recorded)) : build_once(*open, std::move(recorded));
    if (graph) {
      failure_ = (*graph)->launch(stream);  // Captured work has not run.
    } else if (graph.error().code() != Errc::capture_empty) {
      failure_ = annotate(graph.error(), "this run's work was being recorded, and has not run");
    }
    if (failure_.code() == Errc::stream_unusable && owns_stream) {
      core->drop_stream(stream);
      report<Runtime>(ensure_stream());
    }
    return {};
  }

  Result<SharedGraph> keep(OpenGraph& open, Result<Blueprint<Runtime>> recorded) {
    STREAMGUARD_TRY(core->graphs.install(open.key, open.step, stream, std::move(recorded)));
    return open.step.graph;
  }

  /// A graph for one launch. The key's next run records again.
  Result<SharedGraph> build_once(OpenGraph& open, Result<Blueprint<Runtime>> recorded) {
    core->graphs.table.postpone(open.key, open.step);
    if (!recorded) return recorded.error();
    auto made = Executable<Runtime>::create(core->graphs.workshop.queue, *std::move(recorded));
    if (!made) return made.error();
    return SharedGraph{*std::move(made)};
  }

  Status failure_;
  std::unique_ptr<OpenGraph, DeleteUnlessForked> recording_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
