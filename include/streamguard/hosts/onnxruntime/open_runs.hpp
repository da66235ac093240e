#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "streamguard/ep/run.hpp"
#include "streamguard/hosts/onnxruntime/block_cache.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

// Note [Finding a hook's run]
// OnRunEnd must wait for the run's streams and return its errors, but the host tells it neither, and tells no
// other hook which run it serves. OnRunStart and OnRunEnd come on the caller's thread, and in sequential mode
// so does the rest: the thread names the run. In parallel mode kernels and notifications come on pool
// threads, and what they do is charged to every open run of their session.
//
// The host skips OnRunEnd if it cannot set up a run's streams or notifications. So a run that has had no
// kernel may be over, and what its thread does outside that session must not fail because of it.

template <class Runtime>
struct OpenRun {
  const void* session = nullptr;
  std::thread::id thread = std::this_thread::get_id();
  std::vector<BorrowedStream<Runtime>> streams{};
  Status failure{};
  std::size_t kernels = 0;
  int graph = RunOptions::no_graph;               ///< The id that it warms up or records.
  std::optional<RunStream<Runtime>> recording{};  ///< Present if there is such an id.
  std::optional<BorrowedStream<Runtime>> user{};  ///< The session's user stream, which may hold inputs.
  BlockCache<Runtime>* graph_memory = nullptr;    ///< The session's, once a kernel was captured.

  [[nodiscard]] bool may_be_abandoned() const noexcept { return kernels == 0; }

  void use(BorrowedStream<Runtime> stream) {
    if (std::find(streams.begin(), streams.end(), stream) == streams.end()) streams.push_back(stream);
  }
};

/// The runs between OnRunStart and OnRunEnd, of all of a plugin's sessions. Thread-safe.
template <class Runtime>
class OpenRuns {
 public:
  using Entry = OpenRun<Runtime>;

  void add(Entry run) {
    const std::lock_guard<std::mutex> lock{mutex_};
    runs_.push_front(std::move(run));
  }

  /// Removes this thread's run of the session.
  std::optional<Entry> take(const void* session) {
    const std::lock_guard<std::mutex> lock{mutex_};
    const auto found = find(session);
    if (found == runs_.end()) return std::nullopt;
    std::optional<Entry> run{std::move(*found)};
    runs_.erase(found);
    return run;
  }

  /// Removes every thread's runs of the session.
  std::list<Entry> take_all(const void* session) {
    std::list<Entry> taken;
    const std::lock_guard<std::mutex> lock{mutex_};
    for (auto next = runs_.begin(); next != runs_.end();) {
      const auto run = next++;
      if (run->session == session) taken.splice(taken.end(), runs_, run);
    }
    return taken;
  }

  /// Visits the latest run that this thread began, if there is one.
  template <class Visit>
  void visit_own(const Visit& visit) {
    const std::lock_guard<std::mutex> lock{mutex_};
    if (const auto found = find(nullptr); found != runs_.end()) visit(*found);
  }

  /// Visits the runs that this thread may be working for. With a null session that is only its own.
  template <class Visit>
  void visit_candidates(const void* session, const Visit& visit) {
    const std::lock_guard<std::mutex> lock{mutex_};
    if (const auto found = find(session); found != runs_.end()) return visit(*found);
    for (Entry& run : runs_) {
      if (run.session == session) visit(run);
    }
  }

  /// Gives memory that is being freed to a run that is being captured on its device: this thread's run, or
  /// any if it has none, as a pool thread has. False if there is no such run.
  bool hold_for_capture(void* address, DeviceId device) {
    const std::lock_guard<std::mutex> lock{mutex_};
    const auto captured = [&](const Entry& run) {
      return run.graph_memory && run.graph_memory->device() == device;
    };
    auto run = find(nullptr);
    if (run == runs_.end()) run = std::find_if(runs_.begin(), runs_.end(), captured);
    if (run == runs_.end() || !captured(*run)) return false;
    run->graph_memory->hold(address, run->graph);
    return true;
  }

 private:
  auto find(const void* session) {
    return std::find_if(runs_.begin(), runs_.end(), [&](const Entry& run) {
      return run.thread == std::this_thread::get_id() && (!session || run.session == session);
    });
  }

  std::mutex mutex_;
  std::list<Entry> runs_;  ///< The latest first.
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
