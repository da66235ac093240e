#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <utility>

#include "streamguard/graph/detail/caller_stream.hpp"
#include "streamguard/graph/detail/recorded_call.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Clears the stack that the caller's next call will use. A kernel's arguments are copied with their padding,
/// which otherwise holds what earlier calls have left there, and makes equal recordings differ.
STREAMGUARD_NOINLINE inline void clear_stack() noexcept {
  char room[16384];
  // The compiler must not drop the call.
  void* (*volatile const clear)(void*, int, std::size_t) = std::memset;
  clear(room, 0, sizeof room);
}

/// One call that records a cache's key. A turn has two forms. `run` records a body, which it calls again only
/// if the recording is not right for even one launch. From `begin` to `end` the turn records whatever its
/// holder queues, which cannot be repeated.
///
/// If the turn is dropped before it is concluded, the key's next call takes another turn.
template <class Runtime>
class RecordingTurn {
 public:
  using Ref = StreamRef<Runtime>;
  using KeyTurn = typename CacheState<Runtime>::Table::Turn;

  RecordingTurn(std::shared_ptr<CacheState<Runtime>> cache, KeyTurn key, Ref stream)
      : cache_(std::move(cache)), key_(std::move(key)), stream_(stream), history_(cache_->history_of(key_)) {}

  [[nodiscard]] Process process() const noexcept { return cache_->process(); }

  /// Returns whether the capture has left the caller's stream beyond repair, so that the work has not run.
  [[nodiscard]] bool left_stream_unusable() const noexcept { return stream_unusable_; }

  /// Makes a stream that replaces the caller's follow the work from before the recording.
  Status precede(Ref replacement) {
    return on_device<Runtime>(stream_.device, [&] { return caller_.precede(replacement); });
  }

  // With a body

  /// Queues the body's work once. The turn records the caller's stream if it `is_exclusive`, and otherwise a
  /// private stream.
  Status run(BodyRef<Runtime> body, bool is_exclusive) {
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(stream_, {"run work on"}));
    std::optional<Verifier<Runtime>> verifier;
    if (cache_->options.verify && !history_.verified) {
      const Status began = verifier.emplace(key_.key, stream_).begin();
      if (!began.ok()) key_.fail(began);
      if (!began.ok()) return run_eagerly(stream_, body);
    }
    if (is_exclusive && !claim(false)) return run_eagerly(stream_, body);
    if (!is_exclusive) report<Runtime>(caller_.share(look_));

    Result<CapturedWork<Runtime>> captured = record(body, is_exclusive);
    if (const Status room = captured ? require_room_for_steps(*captured) : Status{}; !room.ok())
      captured = room;
    Status status = captured.error();
    if (captured) {
      RecordedCall<Runtime> call{*cache_, key_, history_, stream_, *std::move(captured), participants_};
      status = without_throwing([&] { return call.prepare(escape_.is_certain); });
      if (status.ok() && !verifier) return launch(call);
      if (!call.is_repeatable()) {
        key_.fail(status);
        return annotate(status, "this call's work has not run, and what it has allocated does not exist");
      }
      if (status.ok()) participants_.clear();  // The verifier launches the recording.
      if (status.ok() && verify(call, *verifier, body)) return {};
    }
    // The body's work went elsewhere and has run, so another call would repeat that work.
    const bool ran_elsewhere = status.code() == Errc::capture_empty && !body_failed_;
    if (!ran_elsewhere && !caller_.watched().is_blocking) blame_null_work();
    give_up_recording(status);
    if (ran_elsewhere || stream_unusable_ || (escape_.is_certain && !verifier)) {
      note_failure(ran_elsewhere || stream_unusable_ ? status : escape_.reason);
      if (!attached_.empty() && !stream_unusable_)
        STREAMGUARD_TRY(queue()->release_or_wait(stream_, attached_));
      if (ran_elsewhere) return {};
      return stream_unusable_ ? status : annotate(escape_.reason, "the rest of this call's work has not run");
    }
    if (verifier) STREAMGUARD_TRY(with_retry([&] { return verifier->undo(); }));
    // The eager run may need the memory of the key's other graphs, which can go once the turn is concluded.
    if (body_failed_ && !lacks_memory(status)) return blame_capture_or_body(status, body);
    if (!status.ok()) note_failure(status);
    return run_eagerly(stream_, body);
  }

  /// Runs the body on `stream`, with whatever the body has handed to the failed recording.
  Status run_eagerly(Ref stream, BodyRef<Runtime> body) {
    return cache_->run_eagerly(stream, body, true, std::move(attached_));
  }

  // Without a body

  /// Begins to record the caller's stream. If the recording does not begin, nothing is lost: the work runs
  /// eagerly. With `stays` the graph will be launched on this stream alone. For `takes_all`, see
  /// StreamGate::Claim.
  bool begin(bool stays, bool takes_all) {
    has_body_ = false;
    Status status;
    StreamEntry<Runtime> entry;
    if (cache_->options.verify) {
      status = {Errc::not_replayable,
                "it cannot be verified, since begin_graph has no body to run again; use launch_graph"};
    }
    if (status.ok()) status = entry.enter(stream_, {"begin a capture on"});
    if (status.ok() && !claim(takes_all)) return false;
    if (status.ok()) status = begin_session({stream_, false, stays});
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
    Result<CapturedWork<Runtime>> captured = end_session(failure);
    if (session_->is_open()) return captured.error();
    Status status = without_throwing([&] {
      STREAMGUARD_TRY(captured);
      StreamEntry<Runtime> entry;
      STREAMGUARD_TRY(entry.enter(stream_, {"launch a graph on"}));
      RecordedCall<Runtime> call{*cache_, key_, history_, stream_, *std::move(captured), participants_};
      STREAMGUARD_TRY(call.prepare(!complete_ || escape_.is_certain));
      ran_ = true;
      return launch(call);
    });
    if (!ran_) give_up_recording(status);
    if (!ran_ && complete_) note_failure(status);
    key_.postpone();
    if (ran_) return status;
    if (status.code() == Errc::capture_empty) return failure;
    return annotate(status, "this run's work was being recorded, and has not run");
  }

  /// Returns whether `end` has left all of the work undone, so that the holder can queue it again.
  [[nodiscard]] bool is_repeatable() const noexcept { return !ran_ && !escape_.is_certain; }

 private:
  using Origin = typename CaptureSession<Runtime>::Origin;

  [[nodiscard]] const SharedQueue<Runtime>& queue() const noexcept { return cache_->context->queue; }

  /// Only a look at an idle stream ends a doubt. A key that is recorded in every call otherwise gets only the
  /// look that costs no time, once it has had two.
  [[nodiscard]] Look choose_look() const noexcept {
    const bool settled = history_.recordings >= 2 && (history_.varies || KeyForms::always_records(key_.key));
    const Look usual = settled ? Look::at_once : Look::closely;
    return look_for<Runtime>(cache_->options.record, history_.has_doubt() ? Look::patiently : usual);
  }

  /// Concludes the key's turn if the stream cannot be had.
  bool claim(bool takes_all) {
    report<Runtime>(caller_.claim(look_, takes_all, claimed_));
    // Work that has escaped before would do so again, and this time unseen.
    const bool is_blind = claimed_ && history_.own_doubt.is_grave() && !caller_.watched().was_idle;
    if (claimed_ && !is_blind) return true;
    caller_.release();
    if (is_blind) {
      key_.go_on(&GraphCacheCounters::fallbacks, history_.pace.fail(4), may_escape());
      return false;
    }
    const std::size_t rest = history_.pace.lose(Pace::build);
    if (rest == 0) key_.postpone();
    if (rest > 0) {
      key_.go_on(&GraphCacheCounters::bypasses, rest,
                 error(Errc::stream_capturing,
                       "other threads kept using stream %p, so it could not be recorded", stream_.address()));
    }
    return false;
  }

  Status begin_session(Origin origin) {
    ++history_.recordings;
    origin.lineage = &history_.lineage;
    origin.look = look_;
    origin.participants = &participants_;
    origin.caller = &caller_.watched();
    session_.emplace(cache_->context, cache_->options.record);
    return session_->begin(origin);
  }

  Result<CapturedWork<Runtime>> end_session(Status failure) noexcept {
    auto captured = session_->end(std::move(failure), cache_->options.verify ? Sync::yes : Sync::no);
    if (session_->is_open()) return captured;
    stream_unusable_ = claimed_ && captured.error().code() == Errc::stream_unusable;
    broken_ = session_->was_invalidated();
    escape_ = session_->escape();
    // The null stream and a stream that is not a blocking one have no order to break.
    if (caller_.watched().is_blocking) blame_null_work();
    caller_.release();
    return captured;
  }

  void blame_null_work() noexcept {
    if (claimed_) report<Runtime>(EscapeWatch<Runtime>::blame_null_work(*cache_->context, escape_));
  }

  /// The null stream cannot be captured. On CUDA, work on it breaks the capture of a blocking stream.
  Result<CapturedWork<Runtime>> record(BodyRef<Runtime> body, bool is_exclusive) {
    const ScopeExit close_capture{[this] {
      session_.reset();
      caller_.release();
    }};
    const ScopedDevice<Runtime> guard{stream_.device};
    STREAMGUARD_TRY(guard.status());
    const bool in_place = is_exclusive && !stream_.null();
    STREAMGUARD_TRY(
        begin_session({in_place ? std::optional{stream_} : std::nullopt, is_exclusive, in_place}));
    auto recording = Access::make<Recording<Runtime>>(*session_);
    clear_stack();
    Status outcome = call_catching(body, recording);
    body_failed_ = !outcome.ok();
    attached_ = session_->open_recording().copy_resources();
    return end_session(std::move(outcome));
  }

  /// Some libraries throw when a capture refuses their call. If the exception is the body's own, the eager
  /// call throws it again.
  static Status call_catching(BodyRef<Runtime> body, Recording<Runtime>& recording) {
#if defined(__cpp_exceptions)
    try {
      return body(recording);
    } catch (const std::bad_alloc& thrown) {
      return error(Errc::out_of_memory, "the body threw: %s", thrown.what());
    } catch (const std::exception& thrown) {
      return error(Errc::capture_invalidated, "the body threw: %s", thrown.what());
    } catch (...) {
      if (!std::current_exception()) throw;  // The thread is being cancelled.
      return {Errc::capture_invalidated, "the body threw"};
    }
#else
    return body(recording);
#endif
  }

  Status launch(RecordedCall<Runtime>& call) {
    attached_.clear();
    participants_.clear();
    Status status = call.launch();
    if (!escape_.is_certain) {
      call.conclude(escape_);
      return status;
    }
    key_.fail(escape_.reason);
    keep_first(status, annotate(escape_.reason,
                                "this call's work may have run out of order, and later calls are eager"));
    return status;
  }

  /// An eager step cannot reuse the scratch of its graph, as it does in an eager call.
  Status require_room_for_steps(const CapturedWork<Runtime>& captured) noexcept {
    const auto is_step = [](const auto& part) { return part.step != nullptr; };
    if (history_.graphs.latest() || std::none_of(captured.parts.begin(), captured.parts.end(), is_step))
      return {};
    for (const auto& each : participants_) STREAMGUARD_TRY(each.second->require_room_beside());
    return {};
  }

  /// Follows a recording that has not run and never will. Its scratch is freed for the eager run, unless some
  /// of its work may have run outside the capture.
  void give_up_recording(const Status& failure) noexcept {
    const Participants participants = std::exchange(participants_, {});
    if (participants.empty()) return;
    if (failure.code() == Errc::capture_empty || escape_.shows_work() || stream_unusable_)
      return history_.end_lineage();
    had_participants_ = true;
    for (const auto& each : participants) each.second->discard();
  }

  /// Returns whether the runtime or a pool had no room for the recording, whose work can run eagerly instead.
  [[nodiscard]] bool lacks_memory(const Status& failure) const noexcept {
    if (failure.code() != Errc::out_of_memory || !has_body_ || broken_ || escape_.is_certain) return false;
    return failure.native() != 0 || (body_failed_ && had_participants_);
  }

  /// A body that fails eagerly too says nothing about its recording.
  Status blame_capture_or_body(const Status& failure, BodyRef<Runtime> body) {
    Status status = run_eagerly(stream_, body);
    if (status.ok()) {
      note_failure(failure);
    } else {
      const std::size_t rest = history_.pace.lose(Pace::build);
      key_.go_on(&GraphCacheCounters::fallbacks, rest, rest > 0 ? status : Status{});
    }
    return status;
  }

  /// Concludes the key's turn after a recording that has not been launched.
  void note_failure(const Status& failure) noexcept {
    if (lacks_memory(failure)) {
      return key_.go_on(&GraphCacheCounters::fallbacks, history_.pace.fail(4),
                        annotate(failure, "its recording does not fit"));
    }
    // A race inside the runtime and a lack of host memory say nothing about the work, unless they keep
    // recurring.
    constexpr std::size_t max_failures = 4;
    const Errc code = failure.code();
    const bool passing = failure.native() == 0 && (code == Errc::unavailable || code == Errc::out_of_memory);
    const bool few = ++history_.failures < max_failures;
    if (passing && few && !broken_) return key_.postpone();

    Status reason = failure;
    if (broken_ && !stream_unusable_) {
      const Status named = annotate(failure, "the body or another thread made a call that breaks a capture");
      reason = {Errc::capture_invalidated, named.text(), named.native()};
    } else if (body_failed_) {
      reason = annotate(failure, "the body fails only inside a capture");
    }
    // Nothing tells whose call has broken a capture. Without a body each further attempt may cost a run.
    const bool recurs_anyway = code == Errc::capture_empty && KeyForms::always_records(key_.key);
    if (stream_unusable_ || escape_.is_certain || !(recurs_anyway || (broken_ && (has_body_ || few))))
      return key_.fail(reason);
    key_.go_on(&GraphCacheCounters::fallbacks, history_.pace.fail(has_body_ ? 4 : 16), reason);
  }

  /// Concludes the key's turn. Returns true if the buffers then hold the effect of one run.
  bool verify(RecordedCall<Runtime>& call, Verifier<Runtime>& verifier, BodyRef<Runtime> body) {
    bool done = false;
    ScopeExit on_exception{[&] { report<Runtime>(verifier.undo()); }};
    Status verdict = escape_.is_certain ? escape_.reason : call.hazard();
    if (verdict.ok()) {
      verdict = verifier.compare(
          static_cast<const typename Verifier<Runtime>::Contents*>(key_.note.get()),
          [&] { return call.launch(); }, [&] { return cache_->run_eagerly(stream_, body, true); }, done);
    }
    on_exception.dismiss();
    history_.verified = true;
    key_.note.reset();
    if (!verdict.ok()) key_.fail(verdict);
    call.conclude(escape_);
    return done;
  }

  const std::shared_ptr<CacheState<Runtime>> cache_;
  KeyTurn key_;
  const Ref stream_;
  KeyHistory<Runtime>& history_;
  const Look look_ = choose_look();
  CallerStream<Runtime> caller_{stream_, queue()->tracker};
  Participants participants_;  ///< The participants of the ended recording, until it is launched or given up.
  std::optional<CaptureSession<Runtime>> session_;
  Resources attached_;  ///< What the body has handed to the recording, which an eager call still uses.
  Escape escape_;
  bool has_body_ = true;
  bool had_participants_ = false;
  bool claimed_ = false;
  bool complete_ = true;
  bool ran_ = false;
  bool body_failed_ = false;
  bool broken_ = false;  ///< Whether a call has invalidated the capture.
  bool stream_unusable_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
