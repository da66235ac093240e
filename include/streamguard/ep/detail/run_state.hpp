#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include "streamguard/ep/detail/provider_state.hpp"
#include "streamguard/ep/run_options.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// One of a provider's streams and the run that is on it. The object stays in a pool's slot and holds the
/// provider's state between runs, so that a run touches no shared counter.
template <class Runtime>
class RunState {
 public:
  using Ref = StreamRef<Runtime>;
  using Lease = SlotLease<RunState>;

  /// Keeps the slot while a user's code runs, which may end, move or destroy the run. See Note [Closing].
  class Pin {
   public:
    explicit Pin(RunState& run) noexcept : run_(run) { ++run_.pins_; }
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    STREAMGUARD_INLINE ~Pin() {
      if (--run_.pins_ == 0 && run_.deferred_lease_)
        give_back(Lease::adopt(std::exchange(run_.deferred_lease_, nullptr)));
    }

   private:
    RunState& run_;
  };

  RunState(std::shared_ptr<ProviderState<Runtime>> state, bool own) noexcept
      : provider(std::move(state)), stream(ref(closed_view<Runtime>(provider->device()))), owns_stream(own) {}

  const std::shared_ptr<ProviderState<Runtime>> provider;
  Ref stream;
  const bool owns_stream;
  /// A Run's share of a stream that it does not own, since its raw calls must not fall into another's
  /// recording.
  StreamGate::Use use;

  /// Readies the slot for its next lessee and releases the slot, once no Pin is left.
  STREAMGUARD_INLINE static void give_back(Lease slot) noexcept {
    slot->use.leave();
    if (slot->pins_ > 0) {
      RunState& run = *slot.value();
      run.deferred_lease_ = slot.release();
    } else if (!slot->is_clean()) {
      slot->clean_up();
    }
  }

  /// Gives a stream to a slot that owns its stream, unless the slot already has one.
  Status ensure_stream() { return stream.closed() ? provider->add_stream(stream) : Status{}; }

  /// Keeps the run's first error, which the run's end returns.
  Status note(Status status) noexcept {
    if (!status.ok()) keep_first(failure_, status);
    return status;
  }

  /// Saves the thread's last error before the library's own calls, which would erase a failed launch.
  STREAMGUARD_INLINE void note_last_error() noexcept { keep_first(failure_, Runtime::take_last_error()); }

  template <class Body>
  Status launch(Body& body) {
    StreamGate::Use during;
    if (!owns_stream) STREAMGUARD_TRY(during.enter(stream));
    if constexpr (std::is_invocable_v<Body&, BorrowedStream<Runtime>>) {
      return run_directly(*provider->queue, stream, false, body);
    } else {
      CaptureState state{};
      STREAMGUARD_TRY(stream.capture_state(state));
      const auto recording = recording_;
      return run_directly(*provider->queue, stream, state != CaptureState::none, body, {},
                          recording ? &recording->session() : nullptr);
    }
  }

  Status launch_graph(const GraphKey& key, BodyRef<Runtime> body) {
    const auto on_bodys_stream = [&](Recording<Runtime>& recording) { return run_body(body, recording); };
    const BodyRef<Runtime> work{on_bodys_stream};
    std::shared_ptr<RecordingTurn<Runtime>> turn;
    STREAMGUARD_TRY(provider->graphs().run_or_take_turn(key, stream, work, turn));
    if (!turn) return {};
    const bool is_exclusive = provider->config.exclusive_streams && provider->config.graphs.exclusive_streams;
    Status status = turn->run(work, owns_stream || is_exclusive);
    if (!turn->left_stream_unusable() || !owns_stream) return status;
    STREAMGUARD_TRY(replace_stream(*turn));
    return on_device<Runtime>(stream.device, [&] { return turn->run_eagerly(stream, work); });
  }

  Status copy(void* to, const void* from, std::size_t bytes) {
    StreamGate::Use during;
    STREAMGUARD_TRY(during.enter(stream));
    return on_device<Runtime>(stream.device, [&] {
      if (recording_ && bytes > 0) STREAMGUARD_TRY(stop_recording_if_pageable(to, from));
      return copy_on(stream, recording_ != nullptr, to, from, bytes);
    });
  }

  /// Notes that some of the run's work may be missing, so what is being recorded will run once and not be
  /// kept.
  void cut_short() noexcept {
    if (recording_) recording_->cut_short();
  }

  /// Records the stream from here to the run's end if it is the key's turn.
  Status begin_graph(const GraphKey& key) {
    if (recording_) return {Errc::invalid_state, "this run is already being recorded"};
    if (key.id() == RunOptions::no_graph) return {};
    bool eager = false;
    STREAMGUARD_TRY_ASSIGN(auto turn, provider->graphs().take_turn(key, stream, eager));
    const auto& user_stream = provider->user_stream;
    const bool stays = provider->host_spreads_runs || (user_stream && user_stream->handle == stream.handle);
    if (turn && turn->begin(stays, provider->host_spreads_runs)) {
      recording_ = std::move(turn);
      identity_ = std::exchange(stream.known_identity, KnownIdentity::recorded);
    }
    if (recording_ || eager) end_graph_ = &RunState::end_graph;
    return {};
  }

  [[nodiscard]] bool is_recording() const noexcept { return recording_ != nullptr; }

  /// Returns, once, whether the latest recording has ended with none of its work done.
  [[nodiscard]] bool take_repeatable() noexcept { return std::exchange(repeatable_, false); }

  /// Whether ending the run without a wait has nothing to do.
  [[nodiscard]] STREAMGUARD_INLINE bool is_done() noexcept {
    note_last_error();
    return is_clean() && provider->queue->tracker.pending() == 0;
  }

  /// Fails, and keeps the run's own error, only if the capture stays open or the wait times out.
  template <class Limit>
  Status conclude(Sync sync, Limit deadline) noexcept {
    if (end_graph_) STREAMGUARD_TRY((this->*end_graph_)(Attempt::repeatable));
    if (sync == Sync::no) return {};
    if (deadline.endless()) use.leave();  // The run has queued all its work, so others may have their turn.
    Status waited = provider->waits.wait(stream, deadline);
    if (waited.code() == Errc::timed_out) return waited;
    keep_first(failure_, std::move(waited));
    return {};
  }

  /// Returns the run's first error. Call it after `conclude`.
  Status take_outcome() noexcept {
    keep_first(failure_, collect(provider->queue));
    return std::exchange(failure_, {});
  }

 private:
  enum class Attempt { repeatable, last };

  [[nodiscard]] bool is_clean() const noexcept { return failure_.ok() && !end_graph_; }

  /// Runs a user's body with the run moved to the body's stream, which may be another stream while a cache
  /// records the body. The errors of the body's steps become the body's errors, so that they are forgotten if
  /// the body runs again eagerly.
  Status run_body(BodyRef<Runtime> body, Recording<Runtime>& recording) {
    const Ref outer = std::exchange(stream, ref(recording.stream()));
    Status earlier = std::exchange(failure_, {});
    const ScopeExit restore{[&] {
      stream = outer;
      keep_first(earlier, std::move(failure_));
      failure_ = std::move(earlier);
    }};
    Status status = body(recording);
    keep_first(failure_, std::move(status));
    return std::exchange(failure_, {});
  }

  /// Pageable memory may be gone by the run's end, so what was captured is launched now and the rest runs
  /// eagerly.
  Status stop_recording_if_pageable(const void* to, const void* from) {
    for (const void* address : {to, from}) {
      MemoryPlace place;
      if (address) STREAMGUARD_TRY(Runtime::locate(address, place));
      if (!address || place.kind != MemoryPlace::Kind::pageable) continue;
      recording_->give_up(error(
          Errc::not_replayable,
          "a copy uses pageable host memory at %p, which a replay would use after the call has returned",
          address));
      return (this->*end_graph_)(Attempt::repeatable);
    }
    return {};
  }

  /// Replaces a stream of the provider's that a recording has left unusable. The new stream waits for the
  /// work that was queued on the old stream before the recording.
  STREAMGUARD_COLD Status replace_stream(RecordingTurn<Runtime>& turn) noexcept {
    provider->drop_stream(stream);
    STREAMGUARD_TRY(without_throwing([&] { return ensure_stream(); }));
    return without_throwing([&] { return turn.precede(stream); });
  }

  STREAMGUARD_COLD void clean_up() noexcept {
    if (provider->process().forked()) return;
    cut_short();
    if (end_graph_) keep_first(failure_, (this->*end_graph_)(Attempt::last));
    report<Runtime>(std::exchange(failure_, {}));
  }

  /// Fails only if the capture stays open. Any other error becomes the run's.
  Status end_graph(Attempt attempt) noexcept {
    const auto recording = std::move(recording_);
    end_graph_ = nullptr;
    if (!recording) return end_eager_run();
    Status status = without_throwing([&] { return recording->end(failure_); });
    const bool stays_open = recording->session().is_open();
    if (stays_open && attempt == Attempt::repeatable) {
      recording_ = recording;
      end_graph_ = &RunState::end_graph;
      return status;
    }
    stream.known_identity = identity_;
    repeatable_ = !stays_open && recording->is_repeatable();
    // A capture that stays open now stays open permanently, since only another thread could end it.
    if (owns_stream && (stays_open || recording->left_stream_unusable()))
      report<Runtime>(replace_stream(*recording));
    if (stays_open) return status;
    failure_ = std::move(status);
    return {};
  }

  /// Lets the cache's graphs follow a run that `begin_graph` has left eager. See Note [Undeclared memory].
  Status end_eager_run() noexcept {
    keep_first(failure_, without_throwing([&] {
                 StreamEntry<Runtime> entry;
                 STREAMGUARD_TRY(entry.enter(stream, {"end a run on"}));
                 return entry.capturing() ? Status{} : provider->graphs().order->note_eager_call(stream);
               }));
    return {};
  }

  Status failure_;
  KnownIdentity identity_{};  ///< What `stream` had before its recording.
  std::shared_ptr<RecordingTurn<Runtime>> recording_;
  /// `begin_graph` sets this pointer until the run's end, so that a program which never calls `begin_graph`
  /// compiles no code for graphs.
  Status (RunState::*end_graph_)(Attempt) noexcept = nullptr;
  unsigned pins_ = 0;
  bool repeatable_ = false;
  /// The slot's own lease, if that was given back while the slot was pinned.
  void* deferred_lease_ = nullptr;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
