#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/core/detail/attachment.hpp"
#include "streamguard/core/detail/liveness.hpp"
#include "streamguard/core/detail/thread_id.hpp"
#include "streamguard/stream/detail/sequence.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The memory that a pool keeps for one graph.
struct HeldMemory {
  /// Graphs that name the same scratch overlap in it, and together hold about as much as the largest of them.
  const void* scratch = nullptr;
  std::size_t bytes = 0;
  /// Whether a later graph has moved the scratch, so that a new recording of this one would free memory.
  bool is_outgrown = false;
  std::size_t own_bytes = 0;  ///< The further bytes, which no other graph overlaps.
};

/// An object that keeps something for one recording and needs to know when the recording ends. The
/// participant then lives as long as the graph.
class Participant {
 public:
  Participant() = default;
  Participant(const Participant&) = delete;
  Participant& operator=(const Participant&) = delete;
  virtual ~Participant() = default;

  /// Is called in a call that names a stream of the recording, before another stream follows that stream.
  virtual Status note_stream(void* /*stream*/) { return {}; }

  /// Is called when the recording ends. An error fails the recording. `needed` is all that the recording
  /// keeps alive, including what the graphs inside it need.
  virtual Status end(const Resources& needed) noexcept = 0;

  /// Is called after `end`, from any thread. Takes the pool's lock.
  [[nodiscard]] virtual HeldMemory held() const noexcept { return {}; }

  /// Is called after `end`. Fails if the eager work that the pool has seen might not fit beside the graph.
  virtual Status require_room_beside() noexcept { return {}; }

  /// Returns whether a block that the graph keeps has been freed since its recording. Takes no lock.
  [[nodiscard]] virtual bool has_lost_block() const noexcept { return false; }

  /// Is called after `end` if the graph has not run and never will. The participant gives back the scratch.
  virtual void discard() noexcept {}
};

/// Participants, each with the identity of its owner.
using Participants = std::vector<std::pair<const void*, std::shared_ptr<Participant>>>;

/// What the participants of one key's recordings have in common, so that equal calls get equal addresses.
/// Only one of those recordings is open at a time.
class Lineage {
 public:
  /// Returns what the living participants of `owner` share, which `make()` gives if there are none.
  template <class Kind, class Make>
  std::shared_ptr<Kind> shared(const void* owner, const Make& make) {
    const auto is_gone = [](const auto& each) { return each.second.expired(); };
    shared_.erase(std::remove_if(shared_.begin(), shared_.end(), is_gone), shared_.end());
    for (const auto& [whose, weak] : shared_) {
      if (auto known = whose == owner ? weak.lock() : nullptr) return std::static_pointer_cast<Kind>(known);
    }
    make_room(shared_);
    std::shared_ptr<Kind> made = make();
    shared_.emplace_back(owner, made);
    return made;
  }

 private:
  std::vector<std::pair<const void*, std::weak_ptr<void>>> shared_;
};

/// A recording whose streams can leave the capture for a while.
template <class Runtime>
class Pausable {
 public:
  Pausable() = default;
  Pausable(const Pausable&) = delete;
  Pausable& operator=(const Pausable&) = delete;

  /// Returns whether the recording can pause, and `stream` would capture again afterwards.
  virtual Result<bool> can_pause(StreamRef<Runtime> stream) = 0;
  /// Call `resume` afterwards, even if this function fails.
  virtual Status pause() noexcept = 0;
  virtual Status resume() noexcept = 0;

 protected:
  ~Pausable() = default;
};

/// What a graph depends on besides its nodes and the objects that it keeps.
template <class Runtime>
struct Ties {
  Sequences<Runtime> scratch;  ///< The sequence of each pool whose shared scratch the graph uses.
  /// Flags that end with the StreamLocal values of the recorded stream that the graph uses.
  std::vector<Liveness> stream_values;
};

/// An Event that a graph records or waits for.
template <class Runtime>
struct OutsideEvent {
  typename Runtime::Event handle;
  SharedMark<Runtime> mark;
  bool records;
};

template <class Runtime>
using OutsideEvents = std::vector<OutsideEvent<Runtime>>;

/// Notes that the events which a graph records are handed out. Call this function for events whose nodes the
/// runtime itself will run.
template <class Runtime>
void hand_out(const OutsideEvents<Runtime>& events) noexcept {
  for (const OutsideEvent<Runtime>& event : events) {
    if (event.records) event.mark->hand_out();
  }
}

/// What others may add to a capture whose graph the library will own. Any thread that can name one of the
/// capture's streams may add to it.
template <class Runtime>
class OpenRecording {
 public:
  using NativeGraph = typename Runtime::NativeGraph;
  using Node = typename Runtime::Node;

  /// A node that a stream of another device waited for, or that was waited for on such a stream.
  struct Crossing {
    Node node;
    bool foreign;
  };

  explicit OpenRecording(DeviceId on) noexcept : device(on) {}

  const DeviceId device;
  const ThreadId thread = this_thread();  ///< The thread that began the recording.

  // The next four members are set before others can find the recording.
  typename Runtime::Stream stream = nullptr;  ///< The stream that the recording began on.
  /// The identity of that stream, if the graph will be launched there and may use its StreamLocal values.
  std::optional<std::uint64_t> home;
  Lineage* lineage = nullptr;  ///< The lineage, or null unless a cache makes the recording.
  Pausable<Runtime>* session = nullptr;

  /// Whether something holds a point of the capture, or has forked a stream that the session does not know.
  std::atomic<bool> has_outside_parts{false};

  /// The graph that is being built, which changes at each eager step.
  std::atomic<NativeGraph> graph{nullptr};

  void add(Attachment& attachment) {
    const std::lock_guard<std::mutex> lock{mutex_};
    attachment.add_to(resources_);
  }

  void add(const Resources& more) {
    const std::lock_guard<std::mutex> lock{mutex_};
    append(resources_, more);
  }

  void add(const OutsideEvents<Runtime>& more) {
    const std::lock_guard<std::mutex> lock{mutex_};
    events_.insert(events_.end(), more.begin(), more.end());
  }

  void add(const Sequences<Runtime>& scratch) {
    const std::lock_guard<std::mutex> lock{mutex_};
    ties_.scratch.insert(ties_.scratch.end(), scratch.begin(), scratch.end());
  }

  void add_stream_value(std::shared_ptr<const void> value, const Liveness& liveness) {
    const std::lock_guard<std::mutex> lock{mutex_};
    if (std::find(resources_.begin(), resources_.end(), value) != resources_.end()) return;
    make_room(resources_);
    ties_.stream_values.push_back(liveness);
    resources_.push_back(std::move(value));
  }

  /// Notes a launch of a module function that is known to have only whole blocks.
  void add_whole_launch(Node node) {
    const std::lock_guard<std::mutex> lock{mutex_};
    whole_launches_.push_back(node);
  }

  [[nodiscard]] std::vector<Node> take_whole_launches() noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    return std::exchange(whole_launches_, {});
  }

  [[nodiscard]] Ties<Runtime> take_ties() noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    return std::exchange(ties_, {});
  }

  [[nodiscard]] OutsideEvents<Runtime> take_events() noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    return std::exchange(events_, {});
  }

  [[nodiscard]] Resources copy_resources() {
    const std::lock_guard<std::mutex> lock{mutex_};
    return resources_;
  }

  [[nodiscard]] Resources take_resources() noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    return std::exchange(resources_, {});
  }

  /// Returns the participant of `owner`, or null.
  template <class Kind>
  std::shared_ptr<Kind> find_participant(const void* owner) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    return std::static_pointer_cast<Kind>(participant_of(owner));
  }

  /// Returns the participant of `owner`, which `make()` gives the first time. The participant must keep its
  /// owner alive.
  template <class Kind, class Make>
  std::shared_ptr<Kind> participant(const void* owner, const Make& make) {
    const std::lock_guard<std::mutex> lock{mutex_};
    if (auto known = participant_of(owner)) return std::static_pointer_cast<Kind>(known);
    make_room(participants_);
    make_room(resources_);
    std::shared_ptr<Kind> made = make();
    participants_.emplace_back(owner, made);
    resources_.push_back(made);
    return made;
  }

  /// See Participant::note_stream.
  Status note_stream(typename Runtime::Stream member) {
    const std::lock_guard<std::mutex> lock{mutex_};
    for (const auto& each : participants_) STREAMGUARD_TRY(each.second->note_stream(member));
    return {};
  }

  /// Returns a flag that tells when the recording has ended, after which the recording's streams may be gone.
  [[nodiscard]] Liveness watch() {
    const std::lock_guard<std::mutex> lock{mutex_};
    liveness_.start();
    has_outside_parts = true;
    return liveness_;
  }

  /// Fails the recording for work that is missing from it, even if the body ignores the error.
  void fail(const Status& why) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    keep_first(failure_, why);
  }

  /// Ends the recording, and gives its participants. Call this function only when no finder can reach the
  /// recording any more.
  Status end(Participants& ended) noexcept {
    liveness_.end();
    ended = std::exchange(participants_, {});
    for (const auto& each : ended) keep_first(failure_, each.second->end(resources_));
    return failure_;
  }

  /// Notes that a stream of another device is about to wait for a stream of the device `producer`.
  void note_crossing(DeviceId producer, const typename Runtime::CaptureInfo& capture) {
    const std::lock_guard<std::mutex> lock{mutex_};
    make_room(crossings_, capture.tip_count + 1);
    // The null entry makes the crossing visible even if the capture has no nodes yet.
    crossings_.push_back({nullptr, producer != device});
    for (std::size_t i = 0; i < capture.tip_count; ++i)
      crossings_.push_back({capture.tips[i], producer != device});
  }

  [[nodiscard]] std::vector<Crossing> take_crossings() noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    return std::exchange(crossings_, {});
  }

 private:
  std::shared_ptr<Participant> participant_of(const void* owner) const noexcept {
    for (const auto& [whose, known] : participants_) {
      if (whose == owner) return known;
    }
    return nullptr;
  }

  std::mutex mutex_;
  Resources resources_;
  OutsideEvents<Runtime> events_;
  Ties<Runtime> ties_;
  std::vector<Node> whole_launches_;
  std::vector<Crossing> crossings_;
  Participants participants_;
  Liveness liveness_;
  Status failure_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
