#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <utility>

#include "streamguard/ep/detail/run_state.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// The base of Run and RunStream, so that a function which takes a `RunWork&` serves both. Each member
/// selects the provider's device and restores the caller's. An error is returned at once, and the run's first
/// error is returned again by the run's end. An error that is pending on the thread in any of these calls
/// becomes the run's.
template <class Runtime>
class RunWork : detail::OwnerOfViews {
 public:
  RunWork(const RunWork&) = delete;
  RunWork& operator=(const RunWork&) = delete;

  /// The provider's device.
  [[nodiscard]] DeviceId device() const noexcept { return device_; }

  /// The stream that receives all of the run's work.
  [[nodiscard]] BorrowedStream<Runtime> stream() const& noexcept {
    return slot_ ? detail::view(slot_->stream) : detail::closed_view<Runtime>(device_);
  }
  void stream() const&& = delete;

  /// Calls `body` (see Recording) and then checks its launches. On some runtimes any later call would erase a
  /// failure, so this function catches more than the run's end can.
  template <class Body>
  Status launch(Body&& body) {
    return step([&](State& run) { return run.launch(body); });
  }

  /// Behaves like GraphCache::run with no key, with the provider's cache.
  template <class Body>
  Status launch_graph(Body&& body) {
    return launch_graph(detail::KeyForms::nameless(detail::BodyRef<Runtime>{body}.type()), body);
  }

  /// Behaves like GraphCache::run, with the provider's cache. The key's id is the `gpu_graph_id`; -1 always
  /// runs eagerly. If the body gets another stream while it is recorded, as for the null stream, `stream()`
  /// and the other members use that stream too.
  template <class Body>
  Status launch_graph(const GraphKey& key, Body&& body) {
    if (key.id() == RunOptions::no_graph) return launch(body);
    return step([&](State& run) { return run.launch_graph(key, detail::BodyRef<Runtime>{body}); });
  }

  /// Launches the key's graph, or fails with `not_found`.
  Status replay(const GraphKey& key) {
    return step([&](State& run) { return run.provider->graphs().replay(key, run.stream); });
  }

  /// Serves frameworks whose run is not a single body. Counts the key's warm-up runs, and after them records
  /// the stream until the run's end, which must be on this thread and launches the work once. The key has a
  /// graph to replay once two recordings in a row were equal, and later runs are eager unless they replay it.
  /// While the stream is recorded:
  ///
  /// - If the run fails, its work has not run. The end says so, and the next runs with the key are eager, so
  ///   run it again.
  /// - If the run is destroyed without an end, a body throws, or `copy_async` meets pageable memory, the work
  ///   runs once and no graph is kept.
  /// - Whatever any thread queues on the stream is recorded, so a run that begins there on another thread
  ///   fails with `stream_capturing`. If another thread's run is already open there, this run is eager.
  /// - Another thread's ProviderStreams::sync waits for the work from before the recording.
  Status begin_graph(const GraphKey& key) {
    return step([&](State& run) { return run.begin_graph(key); });
  }

  /// Copies between any two kinds of memory. With pageable host memory the runtime may block, and the run is
  /// not kept as a graph.
  Status copy_async(void* to, const void* from, std::size_t bytes) {
    return step([&](State& run) { return run.copy(to, from, bytes); });
  }

  /// Waits for the stream if it is the provider's own. A user's stream is not touched.
  Status flush() { return flush_until({}); }

  /// Behaves like `flush`, but fails with `timed_out` once `timeout` has passed. The timeout does not become
  /// the run's error.
  template <class Rep, class Period>
  Status flush_for(std::chrono::duration<Rep, Period> timeout) {
    return flush_until(detail::Deadline{timeout});
  }

  /// Behaves like ReleaseQueue::release_after. Later runs free what is finished, even if none of them waits.
  /// In a capture that the library does not record, the call fails with `attachments_not_kept`, and so does
  /// `free_pinned_after`.
  template <class Pointer>
  Status release_after(Pointer&& pointer) {
    detail::require_resource<Pointer>();
    return step([&](State& run) {
      return run.provider->queue->release_after(run.stream,
                                                detail::Attachment::of(std::forward<Pointer>(pointer)));
    });
  }

  /// Gives a block from the provider's `allocate_pinned` back once the stream has passed this point. After an
  /// error the caller still owns the block.
  Status free_pinned_after(void* memory) {
    return step([&](State& run) {
      if (!memory) return Status{};
      const auto block = detail::share<detail::PassedBlock<Runtime>>(run.provider->allocator.heap());
      STREAMGUARD_TRY(block->take(memory));
      detail::ScopeExit on_failure{[&] { block->give_back(); }};
      STREAMGUARD_TRY(run.provider->queue->release_after(run.stream, detail::Attachment::of(block)));
      on_failure.dismiss();
      return Status{};
    });
  }

  /// Makes the run's end return `error`, for hooks whose own errors the framework only logs.
  void fail(Status error) noexcept {
    if (slot_) {
      static_cast<void>(slot_->note(std::move(error)));
    } else {
      detail::report<Runtime>(error);
    }
  }

 protected:
  /// @cond
  using State = detail::RunState<Runtime>;

  explicit RunWork(detail::SlotLease<State> slot) noexcept
      : device_(slot->stream.device), slot_(std::move(slot)) {}
  RunWork(RunWork&&) noexcept = default;
  RunWork& operator=(RunWork&& other) noexcept {
    if (this == &other) return *this;
    give_back();
    device_ = other.device_;
    slot_ = std::move(other.slot_);
    return *this;
  }
  ~RunWork() { give_back(); }

  static Status ended() noexcept {
    return {Errc::invalid_state, "this run has ended, or its stream was moved away"};
  }

  [[nodiscard]] State* state() const noexcept { return slot_ ? slot_.operator->() : nullptr; }

  STREAMGUARD_INLINE void give_back() noexcept {
    if (slot_) State::give_back(std::move(slot_));
  }
  /// @endcond

 private:
  Status flush_until(detail::Deadline deadline) {
    Status late;
    Status status = step([&](State& run) {
      if (run.owns_stream && !run.is_recording()) {
        Status waited = run.provider->waits.wait(run.stream, deadline);
        if (waited.code() == Errc::timed_out) std::swap(late, waited);
        if (!waited.ok()) return waited;
      }
      return detail::collect(run.provider->queue);
    });
    return status.ok() ? late : status;
  }

  template <class Work>
  Status step(const Work& work) {
    if (!slot_) return ended();
    slot_->note_last_error();
    State& run = *state();
    const typename State::Pin pin{run};
    detail::ScopeExit on_exception{[&] { run.cut_short(); }};
    Status status = work(run);
    on_exception.dismiss();
    return run.note(std::move(status));
  }

  DeviceId device_;
  detail::SlotLease<State> slot_;
};

STREAMGUARD_END_NAMESPACE
