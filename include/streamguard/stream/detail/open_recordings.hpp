#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "streamguard/core/detail/liveness.hpp"
#include "streamguard/core/detail/resources.hpp"
#include "streamguard/stream/detail/stream_ref.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Whoever keeps something for one recording and needs to know its end. It then lives as long as the graph.
class Participant {
 public:
  Participant() = default;
  Participant(const Participant&) = delete;
  Participant& operator=(const Participant&) = delete;
  virtual ~Participant() = default;

  /// An error fails the recording. `needed` is all that it keeps alive, for the graphs inside it too.
  virtual Status end(const Resources& needed) noexcept = 0;
};

/// What others may add to a capture whose graph the library will own. Any thread that can name one of its
/// streams may do so.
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

  explicit OpenRecording(DeviceId device) noexcept : device_(device) {}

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

  [[nodiscard]] Resources copy_resources() {
    const std::lock_guard<std::mutex> lock{mutex_};
    return resources_;
  }

  [[nodiscard]] Resources take_resources() noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    return std::exchange(resources_, {});
  }

  /// The participant of `owner`, which `make()` gives the first time. It must keep its owner alive.
  template <class Kind, class Make>
  std::shared_ptr<Kind> participant(const void* owner, const Make& make) {
    const std::lock_guard<std::mutex> lock{mutex_};
    for (const auto& [whose, known] : participants_) {
      if (whose == owner) return std::static_pointer_cast<Kind>(known);
    }
    make_room(participants_);
    make_room(resources_);
    std::shared_ptr<Kind> made = make();
    participants_.emplace_back(owner, made);
    resources_.push_back(made);
    return made;
  }

  /// Tells when the recording has ended, after which its streams may be gone.
  [[nodiscard]] Liveness watch() {
    const std::lock_guard<std::mutex> lock{mutex_};
    liveness_.start();
    return liveness_;
  }

  /// Fails the recording for work that is missing from it, even if the body ignores the error.
  void fail(const Status& why) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    keep_first(failure_, why);
  }

  /// Nobody else can reach it any more.
  Status end() noexcept {
    liveness_.end();
    for (const auto& each : std::exchange(participants_, {}))
      keep_first(failure_, each.second->end(resources_));
    return failure_;
  }

  /// A stream of another device than `producer` is about to wait for it.
  void note_crossing(DeviceId producer, const typename Runtime::CaptureInfo& capture) {
    const std::lock_guard<std::mutex> lock{mutex_};
    make_room(crossings_, capture.tip_count + 1);
    crossings_.push_back({nullptr, producer != device_});  // So that it shows even if there are no nodes yet.
    for (std::size_t i = 0; i < capture.tip_count; ++i)
      crossings_.push_back({capture.tips[i], producer != device_});
  }

  [[nodiscard]] std::vector<Crossing> take_crossings() noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    return std::exchange(crossings_, {});
  }

  /// Makes it one of this thread's, until this thread calls `leave_thread`.
  void enter_thread() noexcept {
    list_ = &of_this_thread();
    next_ = std::exchange(*list_, this);
  }

  void leave_thread() noexcept {
    OpenRecording** link = std::exchange(list_, nullptr);
    while (link && *link != this) link = &(*link)->next_;
    if (link) *link = next_;
  }

  /// The recording of this thread that builds `building`, or null.
  static OpenRecording* on_this_thread(NativeGraph building) noexcept {
    OpenRecording* found = building ? of_this_thread() : nullptr;
    while (found && found->graph != building) found = found->next_;
    return found;
  }

  /// The innermost recording of this thread on the device, or null.
  static OpenRecording* on_this_thread(DeviceId device) noexcept {
    OpenRecording* found = of_this_thread();
    while (found && (found->device_ != device || !found->graph)) found = found->next_;
    return found;
  }

 private:
  STREAMGUARD_LOCAL static OpenRecording*& of_this_thread() noexcept {
    static thread_local OpenRecording* latest = nullptr;
    return latest;
  }

  const DeviceId device_;
  OpenRecording** list_ = nullptr;
  OpenRecording* next_ = nullptr;
  std::mutex mutex_;
  Resources resources_;
  std::vector<Crossing> crossings_;
  std::vector<std::pair<const void*, std::shared_ptr<Participant>>> participants_;
  Liveness liveness_;
  Status failure_;
};

/// The recordings that the holders of one queue have open, on any thread. Thread-safe.
template <class Runtime>
class OpenRecordings {
 public:
  using NativeGraph = typename Runtime::NativeGraph;

  void open(OpenRecording<Runtime>& recording) {
    const std::lock_guard<std::mutex> lock{mutex_};
    recordings_.push_back(&recording);
  }

  void close(const OpenRecording<Runtime>& recording) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    recordings_.erase(std::remove(recordings_.begin(), recordings_.end(), &recording), recordings_.end());
  }

  /// Calls `use(recording)` if one of these or of this thread's recordings builds `graph`, and tells whether.
  template <class Use>
  bool visit(NativeGraph graph, const Use& use) {
    auto* own = OpenRecording<Runtime>::on_this_thread(graph);
    if (own) use(*own);
    return own || visit_listed(graph, use);
  }

  /// Adds an Attachment or Resources to the one of these recordings that `stream` captures into.
  template <class Objects>
  Status keep(StreamRef<Runtime> stream, Objects& objects) {
    typename Runtime::CaptureInfo capture;
    STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    if (visit_listed(capture.graph, [&](OpenRecording<Runtime>& recording) { recording.add(objects); }))
      return {};
    return error(
        Errc::attachments_not_kept,
        "the capture on stream %p was not begun by a recorder that shares this ReleaseQueue, so nothing "
        "could keep the attached objects alive for its replays",
        stream.address());
  }

 private:
  template <class Use>
  bool visit_listed(NativeGraph graph, const Use& use) {
    const std::lock_guard<std::mutex> lock{mutex_};
    for (OpenRecording<Runtime>* recording : recordings_) {
      if (!graph || recording->graph != graph) continue;
      use(*recording);
      return true;
    }
    return false;
  }

  std::mutex mutex_;
  std::vector<OpenRecording<Runtime>*> recordings_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
