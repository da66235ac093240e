#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/core/detail/scope_exit.hpp"
#include "streamguard/stream/detail/queue_state.hpp"
#include "streamguard/stream/detail/stream_observers.hpp"
#include "streamguard/stream/scoped_device.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// What a StreamLocal shares with the graphs that use its values. Thread-safe.
template <class Runtime>
class LocalValues : public std::enable_shared_from_this<LocalValues<Runtime>> {
 public:
  using Ref = StreamRef<Runtime>;
  using Value = std::shared_ptr<void>;
  using Make = std::function<Result<Value>(BorrowedStream<Runtime>)>;

  LocalValues(DeviceId on, Make make, std::size_t capacity, RecordingFinder<Runtime> finder)
      : device(on), make_(std::move(make)), capacity_(capacity), finder_(std::move(finder)) {
    idle_.reserve(max_idle);
    StreamGate::expect_turns();
  }
  LocalValues(const LocalValues&) = delete;
  LocalValues& operator=(const LocalValues&) = delete;
  ~LocalValues() {
    report<Runtime>(destroy(values_));
    report<Runtime>(destroy(idle_));
  }

  const DeviceId device;

  [[nodiscard]] Process process() const noexcept { return process_; }

  Status get(Ref stream, void*& value) {
    STREAMGUARD_TRY(StreamGate::take_turn(StreamGate::tag_of(stream)));
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(
        entry.enter(stream, device, "the StreamLocal", {"get the state of", OnPending::return_erasable}));
    if (entry.capturing()) return this->shared_from_this()->get_in_capture(stream, value);
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(stream.identify(identity));
    return find_or_make(
        outside_capture(identity), [&] { return make(stream); },
        [&](const Kept& kept) { value = kept.value.get(); });
  }

  [[nodiscard]] bool has(std::uint64_t identity) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    return values_.count(outside_capture(identity)) > 0;
  }

  /// Removes and returns the value of a stream that is not capturing. Returns null if the stream has no
  /// value.
  Value take(std::uint64_t identity) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    auto node = values_.extract(outside_capture(identity));
    if (!node) return nullptr;
    node.mapped().liveness.end();
    return std::move(node.mapped().value);
  }

  /// Destroys the values of the captures that the library could not follow.
  Status release_captures() noexcept {
    std::map<Key, Kept> released;
    {
      const std::lock_guard<std::mutex> lock{mutex_};
      for (auto entry = values_.lower_bound({0, 0}); entry != values_.end();)
        released.insert(values_.extract(entry++));
    }
    return destroy(released);
  }

 private:
  static constexpr std::size_t max_idle = 16;

  /// A stream's identity, or a capture that the library cannot follow and a stream's handle.
  using Key = std::pair<std::optional<unsigned long long>, std::uint64_t>;

  /// A pair would take std::nullopt by reference. See Note [Unloadable plugins].
  static Key outside_capture(std::uint64_t identity) noexcept {
    return {typename Key::first_type{}, identity};
  }

  struct Kept {
    Value value;
    Liveness liveness{};  ///< This ends when the value is erased, though a graph may still have it.
  };

  struct Bound {
    typename Runtime::Stream stream;
    Value value;
  };

  /// The values of one graph, or of one lineage, for the streams that the graph is not launched on.
  /// Destroying a value may wait for the device, so the values go to later recordings where possible.
  class GraphValues final : public Participant {
   public:
    explicit GraphValues(std::shared_ptr<LocalValues> owner) noexcept : owner_(std::move(owner)) {}
    ~GraphValues() override {
      std::unique_lock<std::mutex> lock{owner_->mutex_};
      for (Bound& bound : values) {
        if (owner_->idle_.size() < max_idle) owner_->idle_.push_back(std::move(bound));
      }
      lock.unlock();
      report<Runtime>(owner_->destroy(values));
    }

    Status end(const Resources& /*needed*/) noexcept override { return {}; }

   private:
    const std::shared_ptr<LocalValues> owner_;

   public:
    std::vector<Bound> values;  ///< The owner's lock guards the values.
  };

  /// Runs the values' destructors with the device selected.
  template <class Container>
  Status destroy(Container& values) const noexcept {
    if (values.empty()) return {};
    return clean_up_on<Runtime>(device, [&] {
      values.clear();
      return Status{};
    });
  }

  /// Makes a value in relaxed mode, so that the user's function harms no capture.
  Result<Value> make(Ref stream) {
    const ScopedDevice<Runtime> guard{device};
    STREAMGUARD_TRY(guard.status());
    if (handle_of(stream.handle) == SpecialStream::per_thread) announce_at_thread_end<Runtime>(device);
    return relaxed<Runtime>([&] { return make_(view<Runtime>({stream.handle, stream.device})); });
  }

  /// Makes a value for a stream of a recording, so that what the user's function queues runs once. The graph
  /// follows that work only if the stream `is_home`, so the call waits for any other stream.
  Result<Value> make_beside(Pausable<Runtime>* session, Ref stream, bool is_home) {
    STREAMGUARD_TRY_ASSIGN(const bool can_pause, session ? session->can_pause(stream) : Result<bool>{false});
    if (!can_pause) return make_without_work(stream);
    ScopeExit on_exception{[&] { static_cast<void>(session->resume()); }};
    Status status = session->pause();
    Result<Value> made = status.ok() ? make(stream) : status;
    if (made && !is_home) status = view(stream).sync();
    on_exception.dismiss();
    keep_first(status, session->resume());
    return status.ok() || !made ? made : status;
  }

  /// Makes a value inside a recording that cannot pause.
  Result<Value> make_without_work(Ref stream) {
    typename Runtime::CaptureInfo capture;
    STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    const std::vector<typename Runtime::Node> tips(capture.tips, capture.tips + capture.tip_count);
    Result<Value> made = make(stream);
    STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    if (std::equal(tips.begin(), tips.end(), capture.tips, capture.tips + capture.tip_count)) return made;
    Status why{
        Errc::not_replayable,
        "making a StreamLocal's value queued work, which each replay would repeat; ask for the value on "
        "the recording's own thread and streams, before any event is used in the recording"};
    if (const auto recording = finder_.find(capture.graph)) recording->fail(why);
    return why;
  }

  /// Calls `use(kept)` under the lock.
  template <class MakeValue, class Use>
  Status find_or_make(const Key& key, const MakeValue& make_value, const Use& use) {
    std::unique_lock<std::mutex> lock{mutex_};
    if (const auto found = values_.find(key); found != values_.end()) {
      use(found->second);
      return {};
    }
    if (values_.size() >= capacity_) {
      return error(Errc::limit_exceeded,
                   "the StreamLocal already has values for %zu streams; erase those that are gone",
                   capacity_);
    }
    lock.unlock();
    const auto self = this->shared_from_this();  // See Note [Closing].
    const Result<Value> made = make_value();
    if (!made) return made.error();
    Kept kept{*made};
    kept.liveness.start();
    const std::lock_guard<std::mutex> again{mutex_};
    use(values_.insert({key, kept}).first->second);
    return {};
  }

  Status get_in_capture(Ref stream, void*& value) {
    typename Runtime::CaptureInfo capture;
    STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    std::shared_ptr<GraphValues> graph;
    Pausable<Runtime>* session = nullptr;  // Only this thread could end its own recording.
    std::optional<std::uint64_t> home;
    if (const auto recording = finder_.find(capture.graph)) {
      const auto fresh = [&] { return share<GraphValues>(this->shared_from_this()); };
      graph = recording->template participant<GraphValues>(this, [&] {
        return recording->lineage ? recording->lineage->template shared<GraphValues>(this, fresh) : fresh();
      });
      if (recording->thread == this_thread()) session = recording->session;
      if (recording->stream == stream.handle) home = recording->home;
    }
    if (graph)
      return home ? get_at_home(session, stream, *home, value) : get_own(session, stream, *graph, value);
    return find_or_make(
        {capture.id, reinterpret_cast<std::uintptr_t>(stream.handle)}, [&] { return make(stream); },
        [&](const Kept& kept) { value = kept.value.get(); });
  }

  /// A graph that stays on its stream uses that stream's value, as its body would.
  Status get_at_home(Pausable<Runtime>* session, Ref stream, std::uint64_t identity, void*& value) {
    Kept own;
    STREAMGUARD_TRY(find_or_make(
        outside_capture(identity), [&] { return make_beside(session, stream, true); },
        [&](const Kept& kept) { own = kept; }));
    typename Runtime::CaptureInfo capture;
    STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    const auto recording = finder_.find(capture.graph);
    if (!recording) return stream.refuse(CaptureState::invalidated, "get the state of");
    recording->add_stream_value(own.value, own.liveness);
    value = own.value.get();
    return {};
  }

  Status get_own(Pausable<Runtime>* session, Ref stream, GraphValues& graph, void*& value) {
    const auto is_bound = [&](const Bound& bound) { return bound.stream == stream.handle; };
    {
      const std::lock_guard<std::mutex> lock{mutex_};
      auto own = std::find_if(graph.values.begin(), graph.values.end(), is_bound);
      const auto idle = std::find_if(idle_.begin(), idle_.end(), is_bound);
      if (own == graph.values.end() && idle != idle_.end()) {
        own = graph.values.insert(own, *idle);
        idle_.erase(idle);
      }
      if (own != graph.values.end()) {
        value = own->value.get();
        return {};
      }
    }
    STREAMGUARD_TRY_ASSIGN(const Value made, make_beside(session, stream, false));
    const std::lock_guard<std::mutex> lock{mutex_};
    graph.values.push_back({stream.handle, made});
    value = made.get();
    return {};
  }

  const Process process_ = Process::of_runtime();
  const Make make_;
  const std::size_t capacity_;
  const RecordingFinder<Runtime> finder_;
  std::mutex mutex_;
  std::map<Key, Kept> values_;
  std::vector<Bound> idle_;
};

/// What a StreamLocal holds. Graphs share the values, and must not hold the queue.
template <class Runtime>
class StreamLocalState final : StreamObserver {
 public:
  StreamLocalState(SharedQueue<Runtime> shared, std::shared_ptr<LocalValues<Runtime>> own) noexcept
      : queue(std::move(shared)), values(std::move(own)) {
    observe();
  }
  StreamLocalState(const StreamLocalState&) = delete;
  StreamLocalState& operator=(const StreamLocalState&) = delete;
  ~StreamLocalState() { stop_observing(); }

  [[nodiscard]] DeviceId device() const noexcept { return queue->device(); }
  [[nodiscard]] Process process() const noexcept { return queue->process(); }

  const SharedQueue<Runtime> queue;
  const std::shared_ptr<LocalValues<Runtime>> values;

 private:
  /// Leaves the stream's value to the queue. A mark that was never placed counts as reached.
  void note_closing(const ClosingStream& closing) noexcept override {
    if (process().forked()) return;
    observe_closing<Runtime>(closing, device(), [&](StreamRef<Runtime> stream, std::uint64_t identity) {
      if (!values->has(identity)) return Status{};
      bool is_idle = false;
      STREAMGUARD_TRY(query_closing(stream, is_idle));
      return on_device<Runtime>(device(), [&] {
        auto entry = queue->tracker.make_spare_entry();
        auto mark = SharedMark<Runtime>::make(device());
        STREAMGUARD_TRY(mark->create());
        if (!is_idle) STREAMGUARD_TRY(mark->prepare(identity));
        if (!is_idle) STREAMGUARD_TRY(mark->place(stream, identity));
        queue->tracker.retire(std::move(entry), std::move(mark), values->take(identity));
        return Status{};
      });
    });
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
