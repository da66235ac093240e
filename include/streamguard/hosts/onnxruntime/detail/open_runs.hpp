#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/core/detail/thread_id.hpp"
#include "streamguard/ep/run.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

// Note [Finding a hook's run]
// OnRunEnd must wait for the run's streams and return its errors, but the host passes it neither, and tells
// no other hook which run that hook serves. OnRunStart and OnRunEnd come on the caller's thread, and in
// sequential mode so do the other hooks, so the thread identifies the run. In parallel mode kernels and
// notifications come on pool threads, and what they do counts for every open run of their session. So a
// thread has
//   its own run      the latest that it began;
//   its candidates   its own run of a session, or else all the open runs of that session;
//   served runs      the candidates of the kernels that it has had.
//
// The host skips OnRunEnd if it cannot set up a run's streams or notifications. So a run that its own thread
// has not served may be over, and its failure must not stop what that thread does next.

template <class Runtime>
class Session;

/// A run from OnRunStart to OnRunEnd. Only OpenRuns changes a run while the run is listed.
template <class Runtime>
struct OpenRun {
  using Stream = BorrowedStream<Runtime>;

  const Session<Runtime>* session = nullptr;
  std::optional<Stream> user{};  ///< The session's user stream, which may hold inputs.

  int graph = RunOptions::no_graph;  ///< The run's `gpu_graph_id`, if the session has graphs.

  // These members are for a run that warms up or records a graph of the whole run.
  std::optional<Stream> graph_stream{};
  std::shared_ptr<RunStream<Runtime>> recording{};  ///< The recording, or null in a warm-up.
  bool is_refused = false;                          ///< Whether the failure is no fault of the recording's.
  Status repeats{};  ///< Why the host is repeating this run. See Note [Repeating a run].

  ThreadId thread = this_thread();
  std::vector<ThreadId> workers{};    ///< The threads that serve the run.
  std::vector<Stream> streams{};      ///< The streams that may have the run's work.
  std::optional<Stream> capturing{};  ///< The stream of the run's latest kernel, if that stream is capturing.
  Status failure{};

  [[nodiscard]] bool will_repeat() const noexcept { return recording && !failure.ok() && !is_refused; }

  void refuse(const char* why) noexcept {
    keep_first(failure, {Errc::invalid_argument, why});
    is_refused = true;
  }
};

/// Where the runs that a thread serves may have used a tensor that it frees.
template <class Runtime>
struct TensorUse {
  std::vector<BorrowedStream<Runtime>> streams{};  ///< The list is empty if each run has only one stream.
  std::optional<BorrowedStream<Runtime>> capturing{};
  const Session<Runtime>* capturer = nullptr;
};

/// The open runs of all of a plugin's sessions, and which of them is charged with an error. The class is
/// thread-safe.
template <class Runtime>
class OpenRuns {
 public:
  using Entry = OpenRun<Runtime>;
  using Stream = BorrowedStream<Runtime>;
  using SessionId = const Session<Runtime>*;

  void add(Entry run) {
    const Lock lock{mutex_};
    runs_.push_front(std::move(run));
  }

  // These functions remove runs and give them to the caller.

  /// Takes this thread's run of the session, if the thread has one.
  std::list<Entry> take_own(SessionId session) noexcept {
    return take_if([&](const Entry& run) { return run.session == session && run.thread == this_thread(); });
  }

  std::list<Entry> take_all(SessionId session) noexcept {
    return take_if([&](const Entry& run) { return run.session == session; });
  }

  /// Takes this thread's abandoned runs, of any session, that have left a capture open on a user's stream.
  std::list<Entry> take_recordings_of(std::uintptr_t stream) noexcept {
    return take_if([&](const Entry& run) {
      return run.thread == this_thread() && run.workers.empty() && run.recording &&
             reinterpret_cast<std::uintptr_t>(run.graph_stream->get()) == stream;
    });
  }

  // Errors that a hook cannot return, or that the host only logs.

  /// Charges the thread's own run, for a hook that comes on the caller's thread.
  void charge_own(const Status& error) noexcept {
    if (error.ok()) return;
    const Lock lock{mutex_};
    if (Entry* run = own(nullptr)) keep_first(run->failure, error);
  }

  /// Charges the thread's candidates, for a hook of a session. An error of a hook that has no session can
  /// only be charged to the thread's own run.
  void charge_candidates(SessionId session, const Status& error) noexcept {
    if (error.ok()) return;
    const Lock lock{mutex_};
    for_candidates(session, [&](Entry& run) { keep_first(run.failure, error); });
  }

  /// Charges the runs that the thread serves. The application may call the hook too, so the error is reported
  /// if the thread serves no run.
  void charge_served(const Status& error) noexcept {
    if (error.ok()) return;
    bool charged = false;
    {
      const Lock lock{mutex_};
      for_served([&](Entry& run) {
        charged = true;
        keep_first(run.failure, error);
      });
    }
    if (!charged) report<Runtime>(error);
  }

  /// Whether no candidate has the `gpu_graph_id` that asks for an eager run.
  bool allow_graphs(SessionId session) noexcept {
    return !any_candidate(session, [](const Entry& run) { return run.graph == RunOptions::no_graph; });
  }

  /// See Note [Repeating a run].
  bool will_repeat(SessionId session) noexcept {
    return any_candidate(session, [](const Entry& run) { return run.will_repeat(); });
  }

  /// Returns the cause of a kernel's failure. The host ends the run itself, but a graph's run has to know.
  Status fail_kernel(SessionId session, const Status& error) noexcept {
    Status cause;  // An earlier error, such as a failed allocation, is the likelier cause.
    const Lock lock{mutex_};
    for_served([&](const Entry& run) { keep_first(cause, run.failure); });
    keep_first(cause, error);
    for_candidates(session, [&](Entry& run) {
      if (run.graph_stream || !run.repeats.ok()) keep_first(run.failure, cause);
    });
    return cause;
  }

  // These functions admit work that is about to be queued. The work is refused once its run has failed, since
  // its inputs may not be ready.

  Status admit_kernel(SessionId session, Stream stream, bool capturing) {
    Status refusal;
    bool may_go_on = false;  // With several candidates, the failure may be another run's.
    const Lock lock{mutex_};
    for_candidates(session, [&](Entry& run) {
      if (run.graph_stream && *run.graph_stream != stream)
        run.refuse("a run on a stream of its own needs gpu_graph_id -1");
      add_once(run.streams, stream);
      add_once(run.workers, this_thread());
      run.capturing = capturing ? std::optional{stream} : std::nullopt;
      may_go_on = may_go_on || run.failure.ok();
      keep_first(refusal, run.failure);
    });
    return may_go_on ? Status{} : refusal;
  }

  /// What a copy without a stream has to follow.
  struct Earlier {
    std::vector<Stream> streams{};
    bool stream_unknown = false;  ///< The run has not shown yet whether its options name a stream.
    bool is_skipped = false;      ///< The host will repeat the run, so the copy is not to be made.
  };

  Result<Earlier> admit_copy(std::optional<Stream> stream, bool to_host, bool from_host) {
    const Lock lock{mutex_};
    Entry* run = own(nullptr);
    if (!run) return Earlier{};
    if (run->graph_stream && (to_host || from_host || !stream))
      run->refuse("a graph cannot repeat this copy; bind inputs and outputs to the GPU's memory");
    if (run->will_repeat()) return Earlier{{}, false, true};
    // A copy that may not be the run's goes ahead. If the copy was the run's, the run fails at its next step.
    if (contains(run->workers, run->thread)) STREAMGUARD_TRY(run->failure);
    if (stream) add_once(run->streams, *stream);
    if (stream || run->graph_stream) return Earlier{};
    Earlier earlier{run->streams, run->streams.empty()};
    if (earlier.stream_unknown && run->user && !from_host) earlier.streams.push_back(*run->user);
    return earlier;
  }

  TensorUse<Runtime> use_of_freed_tensor(DeviceId device) {
    TensorUse<Runtime> use;
    const Lock lock{mutex_};
    for_served([&](const Entry& run) {
      if (!use.capturing && run.capturing && run.capturing->device() == device) {
        use.capturing = run.capturing;
        use.capturer = run.session;
      }
      if (run.streams.size() < 2) return;
      for (const Stream& stream : run.streams) {
        if (stream.device() == device) add_once(use.streams, stream);
      }
    });
    return use;
  }

  /// Returns the stream that the session records for the run that this thread serves, if there is one.
  std::optional<Stream> recorded_stream(DeviceId device) {
    std::optional<Stream> found;
    const Lock lock{mutex_};
    for_served([&](const Entry& run) {
      if (run.recording && run.graph_stream->device() == device) found = run.graph_stream;
    });
    return found;
  }

 private:
  using Lock = std::lock_guard<std::mutex>;

  template <class T>
  static bool contains(const std::vector<T>& values, const T& value) noexcept {
    return std::find(values.begin(), values.end(), value) != values.end();
  }

  template <class T>
  static void add_once(std::vector<T>& values, const T& value) {
    if (!contains(values, value)) values.push_back(value);
  }

  template <class Matches>
  std::list<Entry> take_if(const Matches& matches) noexcept {
    std::list<Entry> taken;
    const Lock lock{mutex_};
    for (auto next = runs_.begin(); next != runs_.end();) {
      const auto run = next++;
      if (matches(*run)) taken.splice(taken.end(), runs_, run);
    }
    return taken;
  }

  /// Returns this thread's latest run of `session`, or of any session if `session` is null.
  Entry* own(SessionId session) noexcept {
    for (Entry& run : runs_) {
      if (run.thread == this_thread() && (!session || run.session == session)) return &run;
    }
    return nullptr;
  }

  template <class Visit>
  void for_candidates(SessionId session, const Visit& visit) {
    if (Entry* run = own(session)) return visit(*run);
    for (Entry& run : runs_) {
      if (run.session == session) visit(run);
    }
  }

  template <class Matches>
  bool any_candidate(SessionId session, const Matches& matches) noexcept {
    bool found = false;
    const Lock lock{mutex_};
    for_candidates(session, [&](const Entry& run) { found = found || matches(run); });
    return found;
  }

  template <class Visit>
  void for_served(const Visit& visit) {
    for (Entry& run : runs_) {
      if (contains(run.workers, this_thread())) visit(run);
    }
  }

  std::mutex mutex_;
  std::list<Entry> runs_;  ///< The open runs, with the latest first.
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
