#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "streamguard/core/cache_line.hpp"
#include "streamguard/graph/blueprint.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// How a graph took on a new recording.
enum class GraphUpdate { in_place, rebuilt };

namespace detail {

/// An instantiated graph with its launch path and lifetime rules, for Graph, GraphCache and CommandBuffer.
/// Thread-safe. Its launches are ordered with each other, so one completion stands for them all.
/// Every launch writes to it, so it shares no cache line with another thread's graph.
template <class Runtime>
class alignas(cache_line) Executable {
 public:
  using Graphs = typename Runtime::Graphs;
  using Exec = typename Graphs::Exec;
  using Pointer = std::unique_ptr<Executable, DeleteUnlessForked>;

  static Result<Pointer> create(SharedQueue<Runtime> queue, Blueprint<Runtime> blueprint) {
    Pointer made{new Executable{std::move(queue)}};
    STREAMGUARD_TRY(made->replace(std::move(blueprint)));
    return made;
  }

  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable() { report<Runtime>(close()); }

  [[nodiscard]] DeviceId device() const noexcept { return queue_->device(); }
  [[nodiscard]] Process process() const noexcept { return queue_->process(); }

  /// Returns `read(blueprint, exec)`.
  template <class Read>
  auto inspect(const Read& read) const {
    const std::lock_guard<std::mutex> lock{mutex_};
    return read(parts_->blueprint, parts_->exec.get());
  }

  void attach(std::shared_ptr<const void> resource) {
    const std::lock_guard<std::mutex> lock{mutex_};
    parts_->attached.push_back(std::move(resource));
  }

  /// Whether other work can take this graph over without keeping objects alive or waiting for another stream.
  [[nodiscard]] bool is_reusable_on(StreamRef<Runtime> stream) const {
    const std::lock_guard<std::mutex> lock{mutex_};
    return parts_->blueprint.resources.empty() && (!launched_ || last_stream_ == stream.handle);
  }

  /// If the stream is capturing, returns `in_capture()` instead, with the device selected and no lock held.
  template <class InCapture>
  Status launch(StreamRef<Runtime> stream, const InCapture& in_capture) {
    STREAMGUARD_TRY(stream.require_on(device(), "the graph"));
    DeviceScope<Runtime> scope;
    STREAMGUARD_TRY(scope.enter(device()));
    CaptureState state{};
    STREAMGUARD_TRY(Runtime::capture_state(stream.handle, state));
    if (state == CaptureState::active) return in_capture();
    if (state != CaptureState::none) return stream.refuse(state, "launch a graph on");
    report<Runtime>(queue_->collect());
    const std::lock_guard<std::mutex> lock{mutex_};
    return enqueue(stream.handle);
  }

  /// If the stream is capturing, the graph becomes part of that capture.
  Status launch(StreamRef<Runtime> stream) {
    return launch(stream, [&] { return add_to_capture(stream); });
  }

  /// `current` stands in for a blueprint that `patch` has outdated.
  Status add_to_capture(StreamRef<Runtime> stream, const Blueprint<Runtime>* current = nullptr) const {
    const std::lock_guard<std::mutex> lock{mutex_};
    if (broken_) return refusal();
    return (current ? *current : parts_->blueprint).add_to_capture(stream, *queue_, parts_->attached);
  }

  /// Takes on `next`, in place if that is valid; queued launches keep what they had. After an error the graph
  /// refuses to launch until an update succeeds.
  Result<GraphUpdate> update(Blueprint<Runtime> next) {
    auto how = GraphUpdate::in_place;
    const Status status = take_on(std::move(next), [&](Handover& handover) {
      if (update_in_place(handover)) return Status{};
      how = GraphUpdate::rebuilt;
      return rebuild(handover, true);
    });
    if (status.ok()) return how;
    const std::lock_guard<std::mutex> lock{mutex_};
    broken_ = true;
    return status;
  }

  /// Instantiates `next`, so that `patch` can name its nodes. After an error nothing has changed.
  Status replace(Blueprint<Runtime> next) {
    return take_on(std::move(next), [&](Handover& handover) { return rebuild(handover, true); });
  }

  /// Changes `count` nodes through `apply(exec)`, and replaces the blueprint's resources if there are new
  /// ones. False if the caller has to `replace` instead.
  template <class Apply>
  bool patch(std::size_t count, std::optional<Resources> resources, const Apply& apply) {
    bool patched = false;
    const Status status = relaxed_on<Runtime>(device(), [&] {
      std::unique_ptr<Handover> old;
      if (resources) {
        old = std::make_unique<Handover>(*this, Blueprint<Runtime>{*std::move(resources), {}, {}, false});
      }
      const std::lock_guard<std::mutex> lock{mutex_};
      if (!can_absorb(count) || runs_once()) return Status{};
      if (old) STREAMGUARD_TRY(trail(old->completion));
      broken_ = true;  // There is no rollback.
      STREAMGUARD_TRY(apply(parts_->exec.get()));
      if (old) parts_->blueprint.resources.swap(old->parts().blueprint.resources);
      updates_ += count;
      broken_ = false;
      patched = true;
      return Status{};
    });
    return status.ok() && patched;
  }

  /// Frees everything now if no launch is unfinished, and otherwise leaves it to the queue. Never waits.
  Status close() noexcept {
    if (!parts_) return {};
    Status status = clean_up_on<Runtime>(device(), [&] { return retire(); });
    keep_first(status, queue_->collect());
    return status;
  }

 private:
  using Completion = typename Tracker<Runtime>::Completion;
  using Stream = typename Runtime::Stream;

  /// In reverse order of destruction.
  struct Parts {
    Resources attached;
    Blueprint<Runtime> blueprint;
    /// What `exec` was instantiated from, once an update has replaced it. Without it, compute-sanitizer
    /// crashes in later launches.
    GraphHandle<Runtime> original;
    UniqueHandle<Runtime, Exec, &Graphs::destroy_exec> exec;
  };

  /// Brings new parts in and takes the old ones out, to be freed behind `completion` if that gets marked.
  /// Declare it before the lock, since freeing runs users' destructors.
  struct Handover {
    Handover(Executable& owner, Blueprint<Runtime> next)
        : queue(*owner.queue_), payload(own(std::make_unique<Parts>())) {
      parts().blueprint = std::move(next);
    }
    Handover(const Handover&) = delete;
    Handover& operator=(const Handover&) = delete;
    ~Handover() { queue.retire(completion, payload); }

    [[nodiscard]] Parts& parts() const noexcept { return *static_cast<Parts*>(payload.get()); }

    Tracker<Runtime>& queue;
    Owned payload;
    Completion completion;
  };

  explicit Executable(SharedQueue<Runtime> queue)
      : queue_(std::move(queue)), parts_(std::make_unique<Parts>()) {}

  template <class Change>
  Status take_on(Blueprint<Runtime> next, const Change& change) {
    Status status = relaxed_on<Runtime>(device(), [&] {
      Handover handover{*this, std::move(next)};
      const std::lock_guard<std::mutex> lock{mutex_};
      return change(handover);
    });
    report<Runtime>(queue_->collect());
    return status;
  }

  static Status refusal() noexcept {
    return {Errc::invalid_state, "the last update failed; the graph cannot run until an update succeeds"};
  }

  [[nodiscard]] bool runs_once() const noexcept {
    return parts_->blueprint.shape.profile.has_host && Graphs::host_nodes_run_once();
  }

  [[nodiscard]] bool can_absorb(std::size_t count) const noexcept {
    return parts_->exec && !broken_ &&
           updates_ + count <= Graphs::update_budget(parts_->blueprint.shape.nodes.size());
  }

  Status enqueue(Stream stream) {
    if (broken_) return refusal();
    if (used_ && runs_once()) STREAMGUARD_TRY(renew());
    if constexpr (Graphs::tracks_launches) {
      // The runtime orders this graph's launches, but not behind those of the graph that it replaced.
      if (!used_ && completion_.marked()) STREAMGUARD_TRY(Runtime::wait_event(stream, completion_.event()));
      STREAMGUARD_TRY(Graphs::launch(parts_->exec.get(), stream));
      note_launch(stream);
      settled_ = false;
      return {};
    } else {
      STREAMGUARD_TRY(queue_->prepare(completion_, stream));
      if (completion_.marked() && (stream != last_stream_ || handle_of(stream) == Handle::per_thread)) {
        STREAMGUARD_TRY(Runtime::wait_event(stream, completion_.event()));
      }
      Status status = Graphs::launch(parts_->exec.get(), stream);
      note_launch(stream);  // Even a failed launch may have queued some nodes.
      keep_first(status, queue_->mark(completion_, stream));
      return status;
    }
  }

  void note_launch(Stream stream) noexcept {
    last_stream_ = stream;
    launched_ = used_ = true;
  }

  /// Puts `completion_` behind every launch so far, where the launches have not done so themselves.
  Status settle() {
    if constexpr (Graphs::tracks_launches) {
      if (settled_) return {};
      STREAMGUARD_TRY(queue_->prepare(completion_, last_stream_));
      STREAMGUARD_TRY(queue_->mark_behind(
          completion_, [&](Stream lane) { return Graphs::follow_launches(parts_->exec.get(), lane); }));
      settled_ = true;
    }
    return {};
  }

  /// Marks `behind` after every launch so far, if there was one.
  Status trail(Completion& behind) {
    STREAMGUARD_TRY(settle());
    return completion_.marked() ? queue_->duplicate(completion_, behind) : Status{};
  }

  bool update_in_place(Handover& handover) {
    Blueprint<Runtime>& now = parts_->blueprint;
    Blueprint<Runtime>& next = handover.parts().blueprint;
    const auto updatable = [](const Blueprint<Runtime>& blueprint) {
      const GraphProfile& profile = blueprint.shape.profile;
      return !profile.has_allocation && !blueprint.node_priorities && Graphs::can_update(profile);
    };
    // HIP would accept a rewired graph and keep the old edges.
    if (!can_absorb(next.shape.nodes.size()) || !(now.shape == next.shape)) return false;
    if (!updatable(now) || !updatable(next)) return false;
    if (!now.resources.empty() && !trail(handover.completion).ok()) return false;
    broken_ = !Graphs::update(parts_->exec.get(), next.graph.get()).ok();
    if (broken_) return false;
    updates_ += next.shape.nodes.size();
    if (!parts_->original) parts_->original = std::move(now.graph);
    std::swap(now, next);
    return true;
  }

  /// Instantiates the handover's blueprint, or with `replace` false the present one again.
  Status rebuild(Handover& handover, bool replace) {
    Parts& other = handover.parts();
    const Blueprint<Runtime>& source = replace ? other.blueprint : parts_->blueprint;
    STREAMGUARD_TRY(other.exec.create([&](Exec& made) {
      return Graphs::instantiate(made, source.graph.get(), source.shape.profile, device(),
                                 source.node_priorities);
    }));
    STREAMGUARD_TRY(trail(handover.completion));
    if (replace) std::swap(parts_->blueprint, other.blueprint);
    std::swap(parts_->exec, other.exec);
    std::swap(parts_->original, other.original);
    updates_ = 0;
    used_ = broken_ = false;
    return {};
  }

  Status renew() {
    return relaxed<Runtime>([&] {
      Handover old{*this, {}};
      return rebuild(old, false);
    });
  }

  Status retire() noexcept {
    Status status = with_retry([&] { return settle(); });
    bool done = !completion_.marked();
    if (!done) keep_first(status, Runtime::query_event(completion_.event(), done));
    if (!settled_) {
      // Nothing can tell when the launches end, and a leak is safer than freeing what they use.
      Parts* const abandoned = parts_.release();
      keep_first(status, abandoned->exec.close());
    } else if (done) {
      keep_first(status, parts_->exec.close());
      keep_first(status, parts_->blueprint.graph.close());
      parts_.reset();
    } else {
      Owned payload = own(std::move(parts_));
      queue_->retire(completion_, payload);
    }
    queue_->recycle(completion_);
    return status;
  }

  const SharedQueue<Runtime> queue_;
  mutable std::mutex mutex_;
  std::unique_ptr<Parts> parts_;  ///< Null once closed.
  Completion completion_;
  Stream last_stream_ = nullptr;  ///< Compared, never used: it may be gone.
  std::size_t updates_ = 0;       ///< Node updates since instantiation.
  bool launched_ = false;
  bool used_ = false;  ///< Launched since instantiation.
  bool settled_ = true;
  bool broken_ = false;
};

/// What `close()` of a public owner does with its state, which has `process()` and `close()`.
template <class Pointer>
Status close_state(Pointer& owner, const char* type) noexcept {
  const Pointer state = std::move(owner);
  if (!state) return {};
  return state->process().forked() ? forked(type) : state->close();
}

}  // namespace detail

STREAMGUARD_END_NAMESPACE
