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
  void note_last_error() noexcept { keep_first(failure_, Runtime::take_last_error()); }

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
    const auto began = core->unless_syncing([&] { return open->session.begin(stream); });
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

  Status end(Sync sync) {
    note_last_error();
    if (recording_) keep_first(failure_, end_graph());
    if (sync == Sync::yes) keep_first(failure_, view(stream).sync());
    if (core->queue().pending() > 0) keep_first(failure_, core->queue().collect());
    return failure_.ok() ? Status{} : std::exchange(failure_, {});
  }

  /// Readies the slot for its next lessee.
  void reset() noexcept {
    if (failure_.ok() && !recording_) return;
    if (core->process().forked()) return;
    if (recording_) core->graphs.table.postpone(recording_->key, recording_->step);
    recording_.reset();
    report<Runtime>(std::exchange(failure_, {}));
  }

 private:
  struct OpenGraph {
    [[nodiscard]] Process process() const noexcept { return session.process(); }

    GraphKey key;
    typename Cache::Step step;
    CaptureSession<Runtime> session;
  };

  // Captured work has not run, so the new graph is launched once.
  Status end_graph() {
    auto recorded = recording_->session.end(failure_, Role::primary);
    if (recording_->session.is_open()) return recorded.error();
    const auto open = std::move(recording_);
    const Status status = core->graphs.install(open->key, open->step, stream, std::move(recorded));
    if (status.ok()) return Cache::launch(*open->step.graph, stream);
    if (status.code() == Errc::capture_empty) return {};
    if (status.code() == Errc::stream_unusable) failure_ = {};  // It names the first cause.
    if (status.code() == Errc::stream_unusable && owns_stream) {
      core->drop_stream(stream);
      report<Runtime>(ensure_stream());
    }
    return annotate(status, "this run's work was being recorded, and has not run");
  }

  Status failure_;
  std::unique_ptr<OpenGraph, DeleteUnlessForked> recording_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
