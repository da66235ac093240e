#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/core/detail/cache_line.hpp"
#include "streamguard/core/detail/scope_exit.hpp"
#include "streamguard/graph/detail/launch_order.hpp"
#include "streamguard/graph/detail/layout.hpp"
#include "streamguard/graph/detail/nesting.hpp"
#include "streamguard/graph/graph_update.hpp"
#include "streamguard/stream/detail/queue_state.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Running ahead]
// An executable graph that is replaced or dropped waits in the tracker for its launches, so a host that runs
// ahead of the GPU could pile up gigabytes of them. Once the tracker is *crowded*, a new version is therefore
// *deferred*: it is laid out, but not instantiated. Its first launch on a stream that is not crowded
// instantiates it. Until then a launch makes the plain call of each node, and so waits for nothing, since
// the stream may be held until the host does something else. Only a version with a node that no call can
// replace has to wait for room. A cache defers nothing, and runs the body eagerly in place of recording it.

/// What an Executable does with a new version while the tracker is crowded.
enum class WhenCrowded : bool { instantiate, defer };

/// An Instance with the rules for launching, changing and dropping it while launches are in flight, for
/// Graph, GraphCache and CommandBuffer. The class is thread-safe. Every launch writes to the object, so it
/// shares no cache line with another thread's graph.
template <class Runtime>
class alignas(cache_line) Executable {
 public:
  using Graphs = typename Runtime::Graphs;
  using Shared = std::shared_ptr<Executable>;

  /// One version of the work, which lasts until its launches are done. The members are in reverse order of
  /// destruction.
  struct Version {
    Resources attached;  ///< What stays through updates. Only the last version has any.
    /// The sequences of the undeclared memory, or null. These stay through updates too.
    std::shared_ptr<const Sequences<Runtime>> memory;
    Resources resources;           ///< What the commands of a buffer need.
    SharedWork<Runtime> recorded;  ///< The recording, or null for a command buffer.
    Instance<Runtime> instance;
    /// All the work as one graph, once `native_form` has been asked for that graph.
    Instance<Runtime> whole;
  };

  /// Creates an executable that has no work until `replace` or `update` succeeds.
  static Shared create(SharedQueue<Runtime> queue, WhenCrowded when_crowded = WhenCrowded::instantiate) {
    Shared made =
        share_on_own_line(std::unique_ptr<Executable, DeleteUnlessForked>{new Executable{std::move(queue)}});
    made->self_ = made;
    made->when_crowded_ = when_crowded;
    return made;
  }

  static Result<Shared> create(SharedQueue<Runtime> queue, SharedWork<Runtime> recorded) {
    Shared made = create(std::move(queue), WhenCrowded::defer);
    STREAMGUARD_TRY(made->update(std::move(recorded)).error());
    return made;
  }

  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  /// Frees everything now if no launch is unfinished, and otherwise leaves everything to the queue.
  ~Executable() {
    report<Runtime>(clean_up_on<Runtime>(device(), [&] { return retire(); }));
    report<Runtime>(collect(queue_));
  }

  [[nodiscard]] DeviceId device() const noexcept { return device_; }
  [[nodiscard]] Process process() const noexcept { return process_; }
  [[nodiscard]] const SharedQueue<Runtime>& queue() const noexcept { return queue_; }

  /// Returns `use(version)`, under the lock.
  template <class Use>
  auto with_version(const Use& use) const {
    const std::lock_guard<std::recursive_mutex> lock{mutex_};
    return use(*version_);
  }

  /// Takes no lock, so the caller must make sure that nobody can update the executable meanwhile.
  [[nodiscard]] bool has_host_steps() const noexcept { return !version_->instance.steps.empty(); }

  /// Returns whether other work can take this graph over without keeping objects alive or waiting for another
  /// stream.
  [[nodiscard]] bool is_reusable_on(StreamRef<Runtime> stream) const {
    const std::unique_lock<std::recursive_mutex> lock{mutex_, std::try_to_lock};
    return lock && !keeps_objects() && order_.is_confined_to(stream);
  }

  /// What a launch leaves with its caller.
  struct Launched {
    /// A share of the executable, because a step on the host runs a user's code. See Note [Closing].
    Shared self;
    bool refused = false;  ///< Whether the runtime failed the launch itself.
  };

  /// Launches a recording, or makes it part of the capture that the stream is in.
  Status launch(StreamRef<Runtime> stream) {
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(enter(entry, stream));
    return entry.capturing() ? add_to_capture(stream) : queue_and_collect(stream, {});
  }

  STREAMGUARD_INLINE Status enter(StreamEntry<Runtime>& entry, StreamRef<Runtime> stream) const noexcept {
    return entry.enter(stream, device(), "the graph", {"launch a graph on"});
  }

  /// Queues the work, and then frees what is finished, which may close whatever holds this object. The stream
  /// has been entered, and is not capturing.
  STREAMGUARD_INLINE Status queue_and_collect(StreamRef<Runtime> stream, Deadline deadline) {
    Launched launched;
    Status status = queue_work(stream, deadline, launched);
    report<Runtime>(collect(queue_));
    return status;
  }

  /// Queues the work and frees nothing, for a caller that has to know of a refusal before anything is freed.
  STREAMGUARD_INLINE Status queue_work(StreamRef<Runtime> stream, Deadline deadline, Launched& launched) {
    if (STREAMGUARD_UNLIKELY(has_steps_.load(std::memory_order_relaxed)) && StreamGate::expects_turns())
      STREAMGUARD_TRY(StreamGate::take_turn(StreamGate::tag_of(stream), deadline));
    STREAMGUARD_TRY(lock_until(mutex_, deadline));
    const std::lock_guard<std::recursive_mutex> lock{mutex_, std::adopt_lock};
    if (STREAMGUARD_UNLIKELY(state_ != State::ready)) return queue_unready(stream, deadline, launched);
    return in_sequences_ ? queue_in_sequences(stream, deadline, launched)
                         : queue_in_order(stream, deadline, launched, nullptr);
  }

  /// Makes later launches enter these sequences, and returns those that earlier launches have entered.
  std::shared_ptr<const void> run_in(std::shared_ptr<const Sequences<Runtime>> memory) noexcept {
    const std::lock_guard<std::recursive_mutex> lock{mutex_};
    if (memory && memory->empty()) memory.reset();
    version_->memory.swap(memory);
    note_version();
    return memory;
  }

  /// Swaps the steps on the host for as many others.
  void swap_steps(std::vector<std::shared_ptr<HostStep<Runtime>>>& steps) noexcept {
    const std::lock_guard<std::recursive_mutex> lock{mutex_};
    std::swap_ranges(steps.begin(), steps.end(), version_->instance.steps.begin());
  }

  /// Makes the stream follow every launch so far. The stream has been entered, and is not capturing.
  Status precede(StreamRef<Runtime> stream) {
    const std::lock_guard<std::recursive_mutex> lock{mutex_};
    return order_.precede(stream);
  }

  /// Makes a recording part of the capture that the stream is in. The stream has been entered.
  Status add_to_capture(StreamRef<Runtime> stream) const {
    const std::lock_guard<std::recursive_mutex> lock{mutex_};
    STREAMGUARD_TRY(require_intact());
    const RecordedWork<Runtime>& recorded = *version_->recorded;
    if (!recorded.whole()) return host_steps_in_capture(stream.address());
    GraphNeeds<Runtime> needs{recorded.resources, recorded.parts.front().source->events, recorded.scratch};
    append(needs.resources, version_->attached);
    return nest(*recorded.whole(), needs, recorded.capabilities, stream, queue_->recordings);
  }

  Status require_intact() const noexcept {
    if (state_ != State::broken) return {};
    return {Errc::invalid_state, "the last update failed; the graph cannot run until an update succeeds"};
  }

  /// Replaces the work with `next`, in place if that is valid; queued launches keep what they had. After an
  /// error the graph refuses to launch until an update succeeds.
  Result<GraphUpdate> update(SharedWork<Runtime> next) {
    auto how = GraphUpdate::in_place;
    STREAMGUARD_TRY(change([&](VersionSwap& old) {
      Version& fresh = *old.version;
      fresh.recorded = std::move(next);
      fresh.instance.scratch = fresh.recorded->scratch;
      Status status = Layout<Runtime>::make(GraphDef<Runtime>{*fresh.recorded}, fresh.instance);
      if (status.ok() && update_in_place(old)) return status;
      how = GraphUpdate::rebuilt;
      if (status.ok()) status = rebuild(old);
      if (!status.ok()) state_ = State::broken;
      return status;
    }));
    return how;
  }

  /// Instantiates a buffer's commands, which `make(instance)` lays out. After an error nothing has changed.
  template <class Make>
  Status replace(Resources&& resources, const Make& make) {
    return change([&](VersionSwap& old) {
      old.version->resources = std::move(resources);
      STREAMGUARD_TRY(make(old.version->instance));
      return rebuild(old);
    });
  }

  /// Changes `count()` nodes through `apply(retired)`, if `count()` gives a number. New resources, if given,
  /// replace the buffer's resources. `apply` may move pieces to `retired` only if `retires` is set, and those
  /// pieces are freed when their launches are done. Returns false if the caller has to call `replace`
  /// instead.
  template <class Count, class Apply>
  bool patch(const Count& count, std::optional<Resources> resources, bool retires, const Apply& apply) {
    bool patched = false;
    const Status status = relaxed_on<Runtime>(device(), [&] {
      std::optional<VersionSwap> old;
      if (resources || retires) old.emplace(queue_->tracker);
      const std::lock_guard<std::recursive_mutex> lock{mutex_};
      const std::optional<std::size_t> nodes = count();
      if (!nodes || !is_within_update_budget(*nodes) || (retires && defers())) return Status{};
      if (old) STREAMGUARD_TRY(order_.mark_end(device(), old->mark));
      const State before = std::exchange(state_, State::broken);  // There is no rollback.
      STREAMGUARD_TRY(apply(old ? &old->version->instance : nullptr));
      if (resources) old->version->resources = std::exchange(version_->resources, *std::move(resources));
      note_version();
      updates_ += *nodes;
      state_ = before;
      patched = true;
      return Status{};
    });
    // Freeing the old pieces here spares the next launch a call that can wait.
    if (retires) report<Runtime>(collect(queue_));
    return status.ok() && patched;
  }

 private:
  using SharedMark = typename Tracker<Runtime>::SharedMark;

  enum class State { ready, deferred, running, broken };

  /// What it takes to leave a version to the queue, allocated beforehand. A version itself has a plain owner,
  /// since the plugin that made it may be gone. See Note [Unloadable plugins].
  struct DeferredFree {
    void hand_over(Tracker<Runtime>& tracker, SharedMark mark, std::unique_ptr<Version> version) noexcept {
      const std::size_t execs =
          Graphs::execs_are_costly ? version->instance.count_execs() + version->whole.count_execs() : 0;
      *box = std::move(version);
      tracker.retire(std::move(spare_entry), std::move(mark), std::move(box), execs);
    }

    typename Tracker<Runtime>::SpareEntry spare_entry = Tracker<Runtime>::make_spare_entry();
    std::shared_ptr<std::unique_ptr<Version>> box = share<std::unique_ptr<Version>>();
  };

  /// Brings a new version in and takes the old version out, to be freed behind `mark` if `mark` gets set.
  /// Declare this object before the lock, since freeing runs users' destructors.
  struct VersionSwap {
    explicit VersionSwap(Tracker<Runtime>& into) : tracker(into) {}
    VersionSwap(const VersionSwap&) = delete;
    VersionSwap& operator=(const VersionSwap&) = delete;
    ~VersionSwap() {
      if (mark) old_free.hand_over(tracker, std::move(mark), std::move(version));
    }

    Tracker<Runtime>& tracker;
    DeferredFree old_free;
    std::unique_ptr<Version> version = std::make_unique<Version>();
    SharedMark mark;
  };

  explicit Executable(SharedQueue<Runtime> queue) : queue_(std::move(queue)), order_(queue_->tracker) {}

  [[nodiscard]] bool defers() const noexcept {
    return when_crowded_ == WhenCrowded::defer && queue_->tracker.is_crowded();
  }

  STREAMGUARD_NOINLINE Status queue_unready(StreamRef<Runtime> stream, Deadline deadline,
                                            Launched& launched) {
    if (state_ != State::deferred) return state_ == State::running ? reentered() : require_intact();
    if constexpr (Graphs::execs_are_costly)
      STREAMGUARD_TRY(relaxed<Runtime>([&] { return prepare_deferred(stream, deadline); }));
    const ScopeExit restore{[this, before = state_] { state_ = before; }};
    return queue_in_sequences(stream, deadline, launched);
  }

  /// Gives the version either the calls of its nodes, or its executable graphs. See Note [Running ahead].
  Status prepare_deferred(StreamRef<Runtime> stream, Deadline deadline) {
    if (queue_->tracker.is_crowded(stream)) {
      report_pending_error<Runtime>(
          "a graph's launch");  // Reading a module's kernel takes a call that fails.
      Status read = version_->instance.read_node_calls();
      if (read.code() != Errc::unsupported) return read;
      STREAMGUARD_TRY(wait_for_room(stream, deadline, read));
    }
    STREAMGUARD_TRY(version_->instance.instantiate(*queue_));
    note_version();
    state_ = State::ready;
    return {};
  }

  /// A wait with no deadline may be a deadlock, so one that takes long is reported, once for each graph.
  STREAMGUARD_COLD Status wait_for_room(StreamRef<Runtime> stream, Deadline deadline, const Status& why) {
    const auto wait = [&](Deadline until) {
      Status waited = until.poll("the work of the oldest", [&](bool& done) {
        done = !queue_->tracker.is_crowded(stream);
        return Status{};
      });
      if (waited.ok()) return waited;
      return annotate(waited, "a launch waits for room among the replaced graphs on stream %p, since %s",
                      stream.address(), why.text());
    };
    if (deadline.endless() && !has_reported_wait_) {
      const Status waited = wait(Deadline{std::chrono::seconds{5}});
      has_reported_wait_ = !waited.ok();
      report<Runtime>(waited);
    }
    return wait(deadline);
  }

  STREAMGUARD_NOINLINE Status queue_in_sequences(StreamRef<Runtime> stream, Deadline deadline,
                                                 Launched& launched) {
    const Sequences<Runtime> none;
    if (is_any_entered(version_->instance.scratch)) {
      return {
          Errc::not_replayable,
          "an eager step cannot launch a graph that shares scratch with the graph of the step; record one of "
          "them with a pool that does not share"};
    }
    InSequences<Runtime> scratch{version_->instance.scratch, stream};
    InSequences<Runtime> memory{version_->memory ? *version_->memory : none, stream};
    STREAMGUARD_TRY(scratch.enter(deadline));
    STREAMGUARD_TRY(memory.enter(deadline));
    Status status = queue_in_order(stream, deadline, launched, &memory);
    keep_first(status, memory.leave());
    keep_first(status, scratch.leave());
    return status;
  }

  STREAMGUARD_INLINE Status queue_in_order(StreamRef<Runtime> stream, Deadline deadline, Launched& launched,
                                           InSequences<Runtime>* memory) {
    typename LaunchOrder<Runtime>::Scope in_order{order_, stream, sole_};
    STREAMGUARD_TRY(in_order.begin());
    state_ = State::running;
    has_launched_ = true;
    const ScopeExit done{[this] { state_ = State::ready; }};
    bool in_step = false;
    Status status = sole_ ? Graphs::launch(sole_, stream.handle)
                          : run_plan({stream, *queue_, deadline, memory}, launched.self, in_step);
    launched.refused = !status.ok() && !in_step;
    keep_first(status, in_order.end(!status.ok()));
    return status;
  }

  STREAMGUARD_NOINLINE Status run_plan(Launch<Runtime> launch, Shared& self, bool& in_step) {
    if (has_host_steps()) self = self_.lock();
    Status status = version_->instance.run(launch);
    in_step = launch.in_step;
    return status;
  }

  [[nodiscard]] bool keeps_objects() const noexcept {
    return !version_->instance.steps.empty() ||
           (version_->recorded && !version_->recorded->resources.empty());
  }

  static Status reentered() noexcept {
    return {Errc::invalid_state, "a step on the host cannot launch or change the graph that runs it"};
  }

  template <class Change>
  Status change(const Change& apply) {
    Status status = relaxed_on<Runtime>(device(), [&] {
      VersionSwap old{queue_->tracker};
      const std::lock_guard<std::recursive_mutex> lock{mutex_};
      return state_ == State::running ? reentered() : apply(old);
    });
    report<Runtime>(collect(queue_));
    return status;
  }

  [[nodiscard]] bool is_within_update_budget(std::size_t count) const noexcept {
    return state_ == State::ready &&
           updates_ + count <= Graphs::update_budget(version_->instance.tasks.profile.nodes);
  }

  /// Moves the executable graphs over to the pieces of the new version, which then takes the old version's
  /// place.
  bool update_in_place(VersionSwap& old) {
    Version& fresh = *old.version;
    auto& now = version_->instance.pieces;
    auto& next = fresh.instance.pieces;
    const std::size_t count = fresh.instance.tasks.profile.nodes;
    // HIP would accept a rewired graph and keep the old edges.
    if (!is_within_update_budget(count) || !fresh.recorded->capabilities.recording_updates ||
        !version_->recorded->has_shape_of(*fresh.recorded) || now.size() != next.size()) {
      return false;
    }
    for (std::size_t i = 0; i < now.size(); ++i) {
      if ((updates_ == 0 && !can_update(now[i])) || !can_update(next[i])) return false;
    }
    if ((keeps_objects() || !version_->whole.pieces.empty()) && !order_.mark_end(device(), old.mark).ok())
      return false;
    const State before = std::exchange(state_, State::broken);
    for (std::size_t i = 0; i < now.size(); ++i) {
      if (!Graphs::update(now[i].exec.get(), next[i].graph).ok()) return false;
    }
    for (std::size_t i = 0; i < now.size(); ++i) {
      next[i].exec = std::move(now[i].exec);
      next[i].original = now[i].original ? now[i].original : now[i].owner;
    }
    swap_in(old);
    updates_ += count;
    state_ = before;
    return true;
  }

  static bool can_update(const typename Instance<Runtime>::Piece& piece) {
    bool can = false;
    return !piece.call && Graphs::can_update(piece.graph, piece.profile, can).ok() && can;
  }

  Status rebuild(VersionSwap& old) {
    const bool deferred = defers();
    if (!deferred) STREAMGUARD_TRY(old.version->instance.instantiate(*queue_));
    if (!old.mark && has_launched_) STREAMGUARD_TRY(order_.mark_end(device(), old.mark));
    swap_in(old);
    updates_ = 0;
    has_launched_ = false;
    state_ = deferred ? State::deferred : State::ready;
    return {};
  }

  void swap_in(VersionSwap& old) noexcept {
    old.version->attached.swap(version_->attached);
    old.version->memory.swap(version_->memory);
    version_.swap(old.version);
    note_version();
  }

  void note_version() noexcept {
    sole_ = version_->instance.sole_exec();
    has_steps_.store(has_host_steps(), std::memory_order_relaxed);
    in_sequences_ = version_->memory || !version_->instance.scratch.empty();
  }

  Status retire() noexcept {
    SharedMark mark;
    const auto mark_end = [&] { return without_throwing([&] { return order_.mark_end(device(), mark); }); };
    Status status = mark_end();
    if (!status.ok() && !mark_end().ok()) {
      leak(std::move(version_));  // Nothing can tell when the launches end, and a leak is safer than a free.
      return status;
    }
    bool done = !mark;
    if (mark) keep_first(status, mark->poll(done));
    if (done) {
      queue_->tracker.recycle(mark);
      version_.reset();
    } else {
      last_free_.hand_over(queue_->tracker, std::move(mark), std::move(version_));
    }
    return status;
  }

  // What every launch uses comes first, so that a launch touches few cache lines.
  const SharedQueue<Runtime> queue_;
  const DeviceId device_ = queue_->device();
  State state_ = State::broken;
  bool in_sequences_ = false;
  bool has_launched_ = false;             ///< Whether there was a launch since the last rebuild.
  std::atomic<bool> has_steps_{false};    ///< What `has_host_steps` says, for a thread that has no lock yet.
  typename Graphs::Exec sole_ = nullptr;  ///< The version's `sole_exec`, unless the state is `broken`.
  mutable std::recursive_mutex mutex_;
  LaunchOrder<Runtime> order_;

  const Process process_ = Process::of_runtime();
  std::weak_ptr<Executable> self_;
  std::unique_ptr<Version> version_ = std::make_unique<Version>();
  DeferredFree last_free_;   ///< The deferred free for the last version.
  std::size_t updates_ = 0;  ///< The number of node updates since instantiation.
  WhenCrowded when_crowded_ = WhenCrowded::instantiate;
  bool has_reported_wait_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
