#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "streamguard/graph/blueprint.hpp"
#include "streamguard/stream/ordering.hpp"
#include "streamguard/stream/slot_pool.hpp"

STREAMGUARD_BEGIN_NAMESPACE

struct RecordOptions {
  CaptureMode mode = CaptureMode::this_thread;
  /// Accept a capture with no operations, as a no-op that keeps its place in the order. By default it is an
  /// error, because the work usually went to another stream.
  bool allow_empty = false;
};

namespace detail {

/// What is needed to record on one device: a queue, and streams to capture on. Copies share both.
template <class Runtime>
struct Workshop {
  using Streams = SlotPool<OwnedStream<Runtime>>;
  static constexpr std::size_t max_idle_streams = 64;

  static Result<Workshop> create(DeviceId device, const std::optional<ReleaseQueue<Runtime>>& given) {
    auto shared = queue_for<Runtime>(device, given);
    if (!shared) return shared.error();
    return Workshop{*std::move(shared), std::shared_ptr<Streams>{new Streams{max_idle_streams}}};
  }

  [[nodiscard]] DeviceId device() const noexcept { return queue->device(); }

  SharedQueue<Runtime> queue;
  std::shared_ptr<Streams> streams;
};

/// One capture from its beginning to its end, however that comes.
template <class Runtime>
class CaptureSession {
 public:
  using Graphs = typename Runtime::Graphs;
  using Ref = StreamRef<Runtime>;

  CaptureSession(Workshop<Runtime> workshop, RecordOptions options) noexcept
      : workshop_(std::move(workshop)), options_(options), origin_{nullptr, workshop_.device(), true} {}
  CaptureSession(const CaptureSession&) = delete;
  CaptureSession& operator=(const CaptureSession&) = delete;
  ~CaptureSession() {
    report<Runtime>(abort());
    if (open_) abandon();
  }

  [[nodiscard]] bool is_open() const noexcept { return open_; }
  [[nodiscard]] Ref stream() const noexcept { return origin_; }
  [[nodiscard]] Process process() const noexcept { return workshop_.queue->process(); }
  [[nodiscard]] const SharedQueue<Runtime>& queue() const noexcept { return workshop_.queue; }
  [[nodiscard]] Resources& resources() noexcept { return resources_; }

  Status require_open() const noexcept {
    return open_ ? Status{} : Status{Errc::invalid_state, "the recording has ended"};
  }

  /// On `given`, or else on a stream of the workshop.
  Status begin(std::optional<Ref> given) {
    return on_device<Runtime>(origin_.device, [&] {
      STREAMGUARD_TRY(given ? use(*given) : lease(origin_));
      STREAMGUARD_TRY(Graphs::begin_capture(origin_.handle, options_.mode));
      open_ = true;
      typename Runtime::Capture capture;
      STREAMGUARD_TRY(Runtime::open_capture(origin_.handle, capture));
      building_ = capture.graph;
      workshop_.queue->begin_recording(building_, resources_);
      return Status{};
    });
  }

  /// Where the runtime cannot fork, `from` serves as its own branch, which keeps every ordering.
  Result<Ref> fork(Ref from) {
    Ref branch = from;
    STREAMGUARD_TRY(step([&] {
      STREAMGUARD_TRY(require_member(from));
      if (!Runtime::forks_leave_capture()) return Status{};
      STREAMGUARD_TRY(lease(branch));
      STREAMGUARD_TRY(fork_capture(branch, from));
      branches_.push_back(branch);
      return Status{};
    }));
    return branch;
  }

  Status join(Ref into, Ref branch) {
    return step([&] {
      STREAMGUARD_TRY(require_member(into));
      STREAMGUARD_TRY(require_member(branch));
      return into.handle == branch.handle ? Status{} : Runtime::join_in_capture(into.handle, branch.handle);
    });
  }

  /// Ends the capture. `body` is the outcome of the user's code.
  Result<Blueprint<Runtime>> end(Status body, Role role) {
    STREAMGUARD_TRY(require_own_thread());
    keep_first(failure_, std::move(body));
    keep_first(failure_, Runtime::take_last_error());
    Blueprint<Runtime> blueprint;
    Status closing = clean_up_on<Runtime>(origin_.device, [&] {
      keep_first(failure_, close(blueprint.graph));
      blueprint.resources = std::move(resources_);
      if (failure_.ok()) failure_ = complete(blueprint, role);
      if (!failure_.ok()) blueprint = {};
      return check_streams();
    });
    if (closing.code() == Errc::stream_unusable) return closing;
    keep_first(failure_, std::move(closing));
    if (!failure_.ok()) return failure_;
    return blueprint;
  }

  /// Ends the capture and drops its work. That the work was faulty is then no error.
  Status abort() noexcept {
    if (!open_) return {};
    STREAMGUARD_TRY(require_own_thread());
    keep_first(failure_, Runtime::take_last_error());
    return clean_up_on<Runtime>(origin_.device, [&] {
      GraphHandle<Runtime> graph;
      Status status = close(graph);
      if (status.code() == Errc::capture_invalidated || status.code() == Errc::capture_unjoined) status = {};
      keep_first(status, graph.close());
      resources_.clear();
      Status streams = check_streams();
      return streams.ok() ? status : streams;
    });
  }

 private:
  Status use(Ref given) noexcept {
    STREAMGUARD_TRY(given.require_on(origin_.device, "the recorder"));
    if (given.null()) return {Errc::invalid_argument, "the null stream cannot be captured"};
    origin_.handle = given.handle;
    borrowed_ = true;
    return given.require_not_capturing("begin a capture on");
  }

  Status lease(Ref& stream) {
    auto slot = workshop_.streams->acquire();
    STREAMGUARD_TRY(slot.fill([&] { return OwnedStream<Runtime>::create(origin_.device); }));
    stream = {slot->get(), origin_.device, true};
    leases_.push_back(std::move(slot));
    return {};
  }

  /// Runs a helper's calls. They would erase the last error, and a body may ignore their result.
  template <class Work>
  Status step(const Work& work) {
    STREAMGUARD_TRY(require_open());
    Status status = Runtime::take_last_error();
    if (status.ok()) status = on_device<Runtime>(origin_.device, work);
    keep_first(failure_, status);
    return status;
  }

  Status require_member(Ref stream) const noexcept {
    STREAMGUARD_TRY(stream.require_on(origin_.device, "the recording"));
    CaptureState state{};
    typename Runtime::Capture capture;
    STREAMGUARD_TRY(Runtime::capture_state(stream.handle, state));
    if (state == CaptureState::invalidated) return stream.refuse(state, "fork or join");
    if (state == CaptureState::active) STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    if (capture.graph == building_) return {};
    return error(Errc::invalid_argument, "stream %p is not part of this recording", stream.address());
  }

  Status require_own_thread() const noexcept {
    STREAMGUARD_TRY(require_open());
    const bool any_thread = options_.mode == CaptureMode::relaxed && !origin_.special();
    if (any_thread || thread_ == std::this_thread::get_id()) return {};
    return error(Errc::wrong_thread,
                 "the capture on stream %p stays open: only the thread that began it can end it",
                 origin_.address());
  }

  Status close(GraphHandle<Runtime>& graph) {
    Status status;
    for (const Ref& branch : branches_) {
      if (!status.ok()) break;
      status = require_member(branch);
      if (status.ok()) status = Runtime::join_in_capture(origin_.handle, branch.handle);
    }
    open_ = false;
    workshop_.queue->end_recording(resources_);
    keep_first(status, graph.create(
                           [&](auto& made) { return Graphs::end_capture(origin_.handle, building_, made); }));
    ended_well_ = status.ok();
    return status;
  }

  Status complete(Blueprint<Runtime>& blueprint, Role role) const {
    std::vector<typename Runtime::Node> nodes;
    STREAMGUARD_TRY(Graphs::nodes(blueprint.graph.get(), nodes));
    if (nodes.empty() && !options_.allow_empty) {
      return error(Errc::capture_empty,
                   "nothing was captured on stream %p of device %d; did the work go to another stream?",
                   origin_.address(), origin_.device.value());
    }
    if (nodes.empty()) STREAMGUARD_TRY(Graphs::add_empty(nodes.emplace_back(), {blueprint.graph.get()}));
    STREAMGUARD_TRY(blueprint.read(role));
    return role == Role::child ? blueprint.require_nestable() : Status{};
  }

  /// Replaces the owned streams that a failed capture left unusable, and names a borrowed one.
  Status check_streams() noexcept {
    const auto leases = std::move(leases_);
    if (ended_well_) return {};
    CaptureState state{};
    for (const auto& slot : leases) {
      if (!Runtime::capture_state(slot->get(), state).ok() || state != CaptureState::none)
        slot.value().reset();
    }
    if (!borrowed_) return {};
    STREAMGUARD_TRY(Runtime::capture_state(origin_.handle, state));
    if (state == CaptureState::none) return {};
    const Status named =
        error(Errc::stream_unusable, "stream %p on device %d cannot be repaired, so replace it%s%s",
              origin_.address(), origin_.device.value(),
              failure_.ok() ? "" : "; its capture failed first: ", failure_.text());
    return {named.code(), named.text(), failure_.native()};
  }

  /// For a capture that this thread cannot end. Its streams are still in it, so nobody else may have them.
  void abandon() noexcept {
    workshop_.queue->end_recording(resources_);
    for (auto& slot : leases_) slot.abandon();
  }

  const Workshop<Runtime> workshop_;
  const RecordOptions options_;
  const std::thread::id thread_ = std::this_thread::get_id();
  Ref origin_;
  typename Runtime::NativeGraph building_ = nullptr;
  std::vector<SlotLease<OwnedStream<Runtime>>> leases_;
  std::vector<Ref> branches_;
  Resources resources_;
  Status failure_;  ///< The first cause.
  bool open_ = false;
  bool borrowed_ = false;
  bool ended_well_ = false;
};

}  // namespace detail

STREAMGUARD_END_NAMESPACE
