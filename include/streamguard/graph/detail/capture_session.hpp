#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/core/detail/scope_exit.hpp"
#include "streamguard/core/detail/thread_id.hpp"
#include "streamguard/graph/detail/capture_streams.hpp"
#include "streamguard/graph/detail/event_order.hpp"
#include "streamguard/graph/detail/inspection.hpp"
#include "streamguard/graph/record_options.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// One recording from its beginning to its end, however the recording ends. Each eager step ends a capture
/// and begins another capture.
template <class Runtime>
class CaptureSession final : Pausable<Runtime> {
 public:
  using Graphs = typename Runtime::Graphs;
  using Ref = StreamRef<Runtime>;

  /// Where a recording begins.
  struct Origin {
    std::optional<Ref> stream{};  ///< The stream, or nothing for a stream of the context.
    bool blocking = false;        ///< Whether that stream of the context is to be a blocking one.
    bool is_home = false;         ///< Whether the graph will be launched on `stream` alone.
    Lineage* lineage = nullptr;
    Look look = Look::closely;
    /// How the caller's stream stands. If this is null, the session looks at `stream` itself.
    const WatchedStream<Runtime>* caller = nullptr;
    /// What receives the participants when the recording ends, however it ends, or null.
    Participants* participants = nullptr;
  };

  CaptureSession(SharedContext<Runtime> context, const RecordOptions& options)
      : context_(std::move(context)), options_(options), watch_(*context_), streams_(*context_, watch_) {}
  CaptureSession(const CaptureSession&) = delete;
  CaptureSession& operator=(const CaptureSession&) = delete;
  ~CaptureSession() {
    report<Runtime>(abort());
    if (is_open()) abandon();
  }

  [[nodiscard]] bool is_open() const noexcept {
    return phase_ == Phase::capturing || phase_ == Phase::interrupted;
  }
  [[nodiscard]] Ref stream() const noexcept { return streams_.origin(); }
  [[nodiscard]] Process process() const noexcept { return context_->process(); }
  [[nodiscard]] bool was_invalidated() const noexcept { return invalidated_; }
  [[nodiscard]] const Escape& escape() const noexcept { return watch_.escape(); }
  [[nodiscard]] const SharedQueue<Runtime>& queue() const noexcept { return context_->queue; }
  [[nodiscard]] OpenRecording<Runtime>& open_recording() noexcept { return open_; }
  [[nodiscard]] EventOrder<Runtime>& event_order() noexcept { return event_order_; }

  Status require_open() const noexcept {
    return is_open() ? Status{} : Status{Errc::invalid_state, "the recording has ended"};
  }

  Status require_member(Ref member) const noexcept {
    STREAMGUARD_TRY(member.require_on(stream().device, "the recording"));
    CaptureState state{};
    typename Runtime::CaptureInfo capture;
    STREAMGUARD_TRY(Runtime::capture_state(member.handle, state));
    if (state == CaptureState::invalidated) return member.refuse(state, "fork or join");
    if (state == CaptureState::active) STREAMGUARD_TRY(Runtime::open_capture(member.handle, capture));
    if (capture.graph && capture.graph == open_.graph) return {};
    return error(Errc::invalid_argument, "stream %p is not part of this recording", member.address());
  }

  Status begin(const Origin& origin) {
    const auto granted = options_.capabilities ? *options_.capabilities : graph_capabilities<Runtime>();
    if (!granted) return granted.error();
    captured_.capabilities = *granted;
    return on_device<Runtime>(stream().device, [&] {
      STREAMGUARD_TRY(choose_streams(origin));
      if (origin.is_home) STREAMGUARD_TRY(origin.stream->identify(open_.home.emplace()));
      open_.stream = stream().handle;
      open_.lineage = origin.lineage;
      open_.session = this;
      participants_ = origin.participants;
      queue()->recordings.list(open_, listing_);
      Status status = begin_capture();
      if (!is_open()) listing_.close();
      return status;
    });
  }

  Result<Ref> fork(Ref from) {
    Ref branch = from;
    STREAMGUARD_TRY(step([&] {
      STREAMGUARD_TRY(require_member(from));
      STREAMGUARD_TRY(open_.note_stream(from.handle));
      return streams_.fork(from, branch);
    }));
    return branch;
  }

  Status join(Ref into, Ref branch) {
    return step([&] {
      STREAMGUARD_TRY(require_member(into));
      STREAMGUARD_TRY(require_member(branch));
      STREAMGUARD_TRY(open_.note_stream(branch.handle));
      return streams_.join(into, branch);
    });
  }

  /// Runs a helper's calls and notes the first error, because those calls would erase the last error and a
  /// body may ignore their result.
  template <class Work>
  Status step(const Work& work) {
    STREAMGUARD_TRY(require_open());
    Status status = Runtime::take_last_error();
    if (status.ok()) status = on_device<Runtime>(stream().device, [&] { return without_throwing(work); });
    keep_first(failure_, status);
    return status;
  }

  /// The streams capture again afterwards even if this call fails, since the body would otherwise run its
  /// work at once.
  Status add_host_step(std::shared_ptr<HostStep<Runtime>> host_step) {
    return step([&] {
      STREAMGUARD_TRY(require_own_thread());
      STREAMGUARD_TRY(failure_);
      Status status = relaxed<Runtime>([&] { return without_throwing([&] { return add_captured_part(); }); });
      keep_first(status, capture_again({}));
      if (status.ok()) captured_.parts.push_back({{}, {}, {}, std::move(host_step)});
      return status;
    });
  }

  /// Ends the recording. `body` is the outcome of the user's code. With Sync::yes the call waits for what the
  /// runtime ran in place of recording it.
  Result<CapturedWork<Runtime>> end(Status body, Sync uncaptured_work = Sync::no) noexcept {
    STREAMGUARD_TRY(require_own_thread());
    keep_first(failure_, std::move(body));
    keep_first(failure_, Runtime::take_last_error());
    Status closing = clean_up_on<Runtime>(stream().device, [&] {
      keep_first(failure_, without_throwing([&] { return add_captured_part(); }));
      if (failure_.ok() && captured_.parts.empty())
        failure_ = without_throwing([&] { return add_empty_part(); });
      keep_first(failure_, watch_.end());
      if (uncaptured_work == Sync::yes) keep_first(failure_, streams_.sync());
      return conclude(true);
    });
    if (closing.code() == Errc::stream_unusable) return closing;
    keep_first(failure_, std::move(closing));
    if (!failure_.ok()) return failure_;
    return std::move(captured_);
  }

  /// Ends the recording, and refuses it if it has a hazard that the options do not accept.
  Result<SharedWork<Runtime>> finish(Status body) {
    STREAMGUARD_TRY_ASSIGN(auto captured, end(std::move(body)));
    if (!captured.ties.scratch.empty()) drop_outgrown_graphs(queue()->holders, stream().device);
    Escape found = escape();
    STREAMGUARD_TRY(EscapeWatch<Runtime>::blame_null_work(*context_, found));
    if (found.is_certain) return name_hazard(found.reason, "escaped_work");
    SharedWork<Runtime> work;
    STREAMGUARD_TRY(clean_up_on<Runtime>(stream().device, [&]() -> Status {
      STREAMGUARD_TRY_ASSIGN(auto inspected,
                             Inspection<Runtime>::inspect(std::move(captured), *context_, options_.accept));
      STREAMGUARD_TRY(inspected->refusal);
      work = std::move(inspected);
      return {};
    }));
    return work;
  }

  /// Ends the capture and drops its work. A fault in the dropped work is not an error.
  Status abort() noexcept {
    if (!is_open()) return {};
    STREAMGUARD_TRY(require_own_thread());
    keep_first(failure_, Runtime::take_last_error());
    return clean_up_on<Runtime>(stream().device, [&] {
      GraphHandle<Runtime> graph;
      Status status = end_capture(graph);
      if (status.code() == Errc::capture_invalidated || status.code() == Errc::capture_unjoined) status = {};
      keep_first(status, graph.close());
      Status streams = conclude(false);
      return streams.ok() ? status : streams;
    });
  }

 private:
  /// The session is `interrupted` between two captures, and stays so if the second capture cannot begin.
  enum class Phase { unstarted, capturing, interrupted, ended };

  Status choose_streams(const Origin& origin) {
    STREAMGUARD_TRY(watch_.begin(look_for<Runtime>(options_, origin.look)));
    STREAMGUARD_TRY(streams_.choose_origin(origin.stream, origin.blocking));
    if (origin.caller) watch_.add(*origin.caller);
    return origin.stream && !origin.caller ? watch_.add_given(stream()) : Status{};
  }

  Status begin_capture() noexcept {
    if (phase_ != Phase::capturing) STREAMGUARD_TRY(Graphs::begin_capture(stream().handle, options_.mode));
    phase_ = Phase::capturing;
    typename Runtime::CaptureInfo capture;
    STREAMGUARD_TRY(Runtime::open_capture(stream().handle, capture));
    open_.graph = capture.graph;
    return {};
  }

  /// Begins the next capture, with `earlier` as its first node if that is set.
  Status capture_again(GraphHandle<Runtime> earlier) noexcept {
    Status status;
    if (phase_ == Phase::interrupted) status = with_retry([&] { return begin_capture(); });
    if (phase_ != Phase::capturing) return status;
    if (earlier) {
      keep_first(status, append_to_capture(stream(), [&](auto& node, const auto& at) {
                   return Graphs::add_child(node, at, earlier.get());
                 }));
    }
    keep_first(status, with_retry([&] { return streams_.fork_all(); }));
    return status;
  }

  /// What is captured so far has to become a child, which a stream-ordered allocation cannot.
  Result<bool> can_pause(Ref member) override {
    if (phase_ != Phase::capturing || open_.has_outside_parts || !streams_.has(member)) return false;
    STREAMGUARD_TRY_ASSIGN(const GraphProfile profile, kinds_in(open_.graph));
    return profile.can_nest();
  }

  static Result<GraphProfile> kinds_in(typename Runtime::NativeGraph graph) {
    std::vector<typename Runtime::Node> nodes;
    STREAMGUARD_TRY(Graphs::nodes(graph, nodes));
    GraphProfile profile;
    for (const auto node : nodes) {
      NodeKind kind{};
      STREAMGUARD_TRY(Graphs::read_kind(node, kind));
      profile.kinds |= GraphProfile::bit(kind);
    }
    return profile;
  }

  Status pause() noexcept override {
    captured_.paused = true;
    return step([&] {
      return relaxed<Runtime>([&] {
        GraphHandle<Runtime> graph;
        bool empty = false;
        Signatures<Runtime> signatures{context_->known_sizes};
        STREAMGUARD_TRY(end_capture(graph));
        STREAMGUARD_TRY(Graphs::is_empty(graph.get(), empty));
        STREAMGUARD_TRY(find_partial_block(graph.get(), open_.take_whole_launches(), signatures,
                                           captured_.cut_before_pause));
        if (!empty) before_pause_ = std::move(graph);
        return watch_.end();
      });
    });
  }

  Status resume() noexcept override {
    Status status = Runtime::take_last_error();
    keep_first(status, on_device<Runtime>(stream().device, [&] {
                 Status looked = without_throwing([&] { return watch_.resume(); });
                 keep_first(looked, capture_again(std::move(before_pause_)));
                 return looked;
               }));
    keep_first(failure_, status);
    return status;
  }

  Status end_capture(GraphHandle<Runtime>& graph) noexcept {
    if (phase_ != Phase::capturing) return {};
    Status status = streams_.join_all([&](Ref branch) { return require_member(branch); });
    phase_ = Phase::interrupted;
    event_order_.clear();
    const auto building = open_.graph.exchange(nullptr);
    keep_first(status, graph.create(
                           [&](auto& made) { return Graphs::end_capture(stream().handle, building, made); }));
    streams_need_check_ = streams_need_check_ || !status.ok();
    invalidated_ = invalidated_ || status.code() == Errc::capture_invalidated;
    return status;
  }

  /// Tells the watch if the capture of a stream-ordered allocation has made the streams look busy.
  Status excuse_allocations([[maybe_unused]] const GraphHandle<Runtime>& graph) {
    if constexpr (Runtime::shows_finished_work) {
      if (!graph || !Runtime::captured_allocations_queue_work()) return {};
      STREAMGUARD_TRY_ASSIGN(const GraphProfile profile, kinds_in(graph.get()));
      if (profile.has(NodeKind::allocation)) watch_.excuse_streams();
    }
    return {};
  }

  Status add_captured_part() {
    GraphHandle<Runtime> graph;
    STREAMGUARD_TRY(end_capture(graph));
    STREAMGUARD_TRY(excuse_allocations(graph));
    if (!failure_.ok()) return {};
    bool empty = false;
    STREAMGUARD_TRY(Graphs::is_empty(graph.get(), empty));
    auto crossings = open_.take_crossings();
    if (!empty) captured_.parts.push_back({std::move(graph), open_.take_events(), std::move(crossings)});
    return {};
  }

  Status add_empty_part() {
    if (!options_.allow_empty) {
      return error(Errc::capture_empty,
                   "nothing was captured on stream %p of device %d; did the work go to another stream?",
                   stream().address(), stream().device.value());
    }
    GraphHandle<Runtime> graph;
    STREAMGUARD_TRY(graph.create(Graphs::create_graph));
    captured_.parts.push_back({std::move(graph), open_.take_events()});
    return {};
  }

  Status end_participants() noexcept {
    Participants unwanted;
    return open_.end(participants_ ? *participants_ : unwanted);
  }

  Status conclude(bool keep) noexcept {
    phase_ = Phase::ended;
    listing_.close();
    keep_first(failure_, end_participants());
    captured_.resources = open_.take_resources();
    captured_.ties = open_.take_ties();
    captured_.whole_launches = open_.take_whole_launches();
    if (!keep || !failure_.ok()) const CapturedWork<Runtime> dropped = std::move(captured_);
    if (streams_need_check_) return streams_.give_back_checked(failure_);
    streams_.give_back();
    return {};
  }

  Status require_own_thread() const noexcept {
    STREAMGUARD_TRY(require_open());
    const bool any_thread = options_.mode == CaptureMode::relaxed && !stream().special();
    if (any_thread || open_.thread == this_thread()) return {};
    return error(Errc::wrong_thread,
                 "the capture on stream %p stays open: only the thread that began it can end it",
                 stream().address());
  }

  /// Gives up a capture that this thread cannot end.
  void abandon() noexcept {
    listing_.close();
    static_cast<void>(end_participants());
    streams_.abandon();
  }

  const SharedContext<Runtime> context_;
  const RecordOptions options_;
  EscapeWatch<Runtime> watch_;
  CaptureStreams<Runtime> streams_;
  EventOrder<Runtime> event_order_;
  OpenRecording<Runtime> open_{context_->device()};
  typename RecordingFinder<Runtime>::Listing listing_;
  CapturedWork<Runtime> captured_;
  Participants* participants_ = nullptr;
  GraphHandle<Runtime> before_pause_;
  Status failure_;  ///< The first error of the recording.
  Phase phase_ = Phase::unstarted;
  bool streams_need_check_ = false;
  bool invalidated_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
