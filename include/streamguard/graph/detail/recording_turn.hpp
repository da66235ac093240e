#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "streamguard/graph/detail/cache_state.hpp"
#include "streamguard/graph/detail/stream_claims.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The one call that records a cache's key, up to the first launch. A turn has two forms. `run` records a
/// body, which it can call again if the recording fails. From `begin` to `end` the turn records whatever its
/// holder queues, which cannot be repeated, so what was captured is launched unless the launch could be
/// wrong.
///
/// If the turn is dropped before the key has a graph or has failed, the key's next call takes another turn.
template <class Runtime>
class RecordingTurn {
 public:
  using Ref = StreamRef<Runtime>;
  using KeyTurn = typename CacheState<Runtime>::Table::Turn;

  RecordingTurn(std::shared_ptr<CacheState<Runtime>> cache, KeyTurn key, Ref stream) noexcept
      : cache_(std::move(cache)), key_(std::move(key)), stream_(stream) {}

  [[nodiscard]] Process process() const noexcept { return cache_->process(); }

  /// Returns the work that was on the stream before the stream was recorded in place, or null if the stream
  /// was not recorded in place.
  [[nodiscard]] const Notification<Runtime>* earlier_work() const noexcept { return claim_.earlier_work(); }
  /// Returns whether the capture has left the caller's stream beyond repair, so that the work has not run.
  [[nodiscard]] bool left_stream_unusable() const noexcept { return stream_unusable_; }

  // With a body

  /// Queues the body's work once. With `claims` the turn records the caller's stream itself, and otherwise a
  /// private stream.
  Status run(BodyRef<Runtime> body, StreamClaims<Runtime>* claims) {
    std::optional<Verifier<Runtime>> verifier;
    if (cache_->options.verify) {
      const Status began = verifier.emplace(key_.key, stream_).begin();
      if (!began.ok()) {
        key_.fail(began);
        return run_eagerly(stream_, body);
      }
    }
    if (claims) report<Runtime>(claims->claim(stream_, queue(), claim_));
    if (claims && !claim_) {
      key_.postpone();
      return run_eagerly(stream_, body);
    }

    bool body_failed = false;
    const Result<GraphUpdate> built = build(record(body, body_failed));
    if (built && !verifier) return keep_and_launch(*built);
    // The body's work went to another stream and has run, so another call would repeat that work.
    if (built.error().code() == Errc::capture_empty && !body_failed)
      return attached_.empty() ? Status{} : queue()->release_or_wait(stream_, attached_);
    if (stream_unusable_) return built.error();
    if (built && verify(*built, *verifier, body)) return {};
    if (verifier) STREAMGUARD_TRY(with_retry([&] { return verifier->undo(); }));
    return run_eagerly(stream_, body);
  }

  /// Runs the body on `stream`, with whatever the body has handed to the failed recording.
  Status run_eagerly(Ref stream, BodyRef<Runtime> body) {
    return cache_->run_eagerly(stream, body, std::move(attached_));
  }

  // Without a body

  /// Begins to record the caller's stream. If the recording does not begin, nothing is lost: the work runs
  /// eagerly.
  bool begin(StreamClaims<Runtime>& claims) {
    Status status =
        cache_->options.verify
            ? Status{Errc::not_replayable,
                     "it cannot be verified, since begin_graph has no body to run again; use launch_graph"}
            : claims.claim(stream_, queue(), claim_);
    if (status.ok() && !claim_) return false;
    if (status.ok()) status = begin_session();
    if (!status.ok()) key_.fail(status);
    return status.ok();
  }

  /// Returns the session, which exists once `begin` has succeeded.
  [[nodiscard]] CaptureSession<Runtime>& session() noexcept { return *session_; }

  /// Notes that some of the work may be missing, so the rest runs once and the key's next call records again.
  void cut_short() noexcept { complete_ = false; }
  /// Does what `cut_short` does, and also makes the key stay eager.
  void give_up(const Status& reason) noexcept {
    key_.fail(reason);
    cut_short();
  }

  /// Ends the capture and launches it. `failure` is the holder's own error. On the wrong thread the session
  /// stays open.
  Status end(const Status& failure) noexcept {
    Result<SharedWork<Runtime>> recorded = end_session(failure);
    if (session_->is_open()) return recorded.error();
    claim_.end();
    bool ran = false;
    Status status = without_throwing([&] { return launch_captured(std::move(recorded), ran); });
    key_.postpone();
    if (ran) return status;
    if (status.code() == Errc::capture_empty) return failure;
    return annotate(status, "this run's work was being recorded, and has not run");
  }

 private:
  [[nodiscard]] const SharedQueue<Runtime>& queue() const noexcept { return cache_->context->queue; }

  Status begin_session() {
    session_.emplace(cache_->context, cache_->options.record);
    return session_->begin(claim_ ? std::optional{stream_} : std::nullopt);
  }

  Result<SharedWork<Runtime>> end_session(Status failure) {
    auto recorded = session_->end(std::move(failure), cache_->options.verify ? Sync::yes : Sync::no);
    stream_unusable_ = claim_ && recorded.error().code() == Errc::stream_unusable;
    return recorded;
  }

  Result<SharedWork<Runtime>> record(BodyRef<Runtime> body, bool& body_failed) {
    const ScopedDevice<Runtime> guard{stream_.device};
    STREAMGUARD_TRY(guard.status());
    const ScopeExit close_capture{[this] { session_.reset(); }};
    STREAMGUARD_TRY(begin_session());
    auto recording = Access::make<Recording<Runtime>>(*session_);
    Status outcome = body(recording);
    body_failed = !outcome.ok();
    attached_ = session_->open_recording().copy_resources();
    return end_session(std::move(outcome));
  }

  /// Makes `key_.graph` ready to launch, or else concludes the key's turn.
  Result<GraphUpdate> build(Result<SharedWork<Runtime>> recorded) {
    Status status = recorded ? (*recorded)->hazard : recorded.error();
    auto how = GraphUpdate::rebuilt;
    if (status.ok()) {
      status = without_throwing([&]() -> Status {
        key_.list_uses((*recorded)->uses);
        if (!key_.graph || !key_.graph->is_reusable_on(stream_))
          key_.graph = Executable<Runtime>::create(queue());
        STREAMGUARD_TRY_ASSIGN(how, key_.graph->update(*std::move(recorded)));
        return {};
      });
    }
    if (status.ok()) return how;
    // A race inside the runtime and a lack of host memory say nothing about the work, unless these errors
    // keep recurring.
    constexpr std::size_t max_attempts = 4;
    const bool transient = key_.attempt < max_attempts && status.native() == 0 &&
                           (status.code() == Errc::unavailable || status.code() == Errc::out_of_memory);
    if (transient) {
      key_.postpone();
    } else {
      key_.fail(status);
    }
    return status;
  }

  Status keep_and_launch(GraphUpdate built) {
    key_.commit(built == GraphUpdate::in_place);
    attached_.clear();
    return cache_->launch(key_.key, *key_.graph, stream_, &GraphCacheCounters::records);
  }

  /// Concludes the key's turn. Returns true if the buffers then hold the effect of one run.
  bool verify(GraphUpdate built, Verifier<Runtime>& verifier, BodyRef<Runtime> body) {
    bool done = false;
    ScopeExit on_exception{[&] { report<Runtime>(verifier.undo()); }};
    const Status verdict = verifier.compare(
        static_cast<const typename Verifier<Runtime>::Contents*>(key_.note.get()),
        [&] { return key_.graph->launch(stream_); }, [&] { return cache_->run_eagerly(stream_, body); },
        done);
    on_exception.dismiss();
    if (verdict.ok()) {
      key_.commit(built == GraphUpdate::in_place);
    } else {
      key_.fail(verdict);
    }
    return done;
  }

  /// Launches the recording, and keeps it if it is complete and can replay. After an error that precedes the
  /// launch, `ran` is false.
  Status launch_captured(Result<SharedWork<Runtime>> recorded, bool& ran) {
    if (complete_ && (!recorded || (*recorded)->hazard.ok())) {
      STREAMGUARD_TRY_ASSIGN(const GraphUpdate built, build(std::move(recorded)));
      ran = true;
      return keep_and_launch(built);
    }
    STREAMGUARD_TRY_ASSIGN(SharedWork<Runtime> work, std::move(recorded));
    if (complete_) key_.fail(work->hazard);
    if (!work->safe_once) return work->hazard;
    STREAMGUARD_TRY_ASSIGN(const auto graph, Executable<Runtime>::create(queue(), std::move(work)));
    ran = true;
    return graph->launch(stream_);
  }

  const std::shared_ptr<CacheState<Runtime>> cache_;
  KeyTurn key_;
  const Ref stream_;
  typename StreamClaims<Runtime>::Claim claim_;
  std::optional<CaptureSession<Runtime>> session_;
  Resources attached_;  ///< What the body has handed to the recording, which an eager call still uses.
  bool complete_ = true;
  bool stream_unusable_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
