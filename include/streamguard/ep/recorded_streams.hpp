#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "streamguard/core/scope_exit.hpp"
#include "streamguard/ep/notification.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The streams that a provider's runs are recording in place, and what that means for its other threads: they
/// must not add work to such a stream, and cannot wait for it directly. Thread-safe.
template <class Runtime>
class RecordedStreams {
 public:
  using Ref = StreamRef<Runtime>;

  /// Returns `begin_capture()`, or nothing while another thread is in `sync`: a capture that began between
  /// its check and its wait would be invalidated. After a success, call `remove` once the capture has ended.
  template <class Begin>
  std::optional<Status> add(Ref stream, const SharedQueue<Runtime>& queue, const Begin& begin_capture) {
    // The tag of std::make_shared would keep a plugin from being unloaded.
    std::shared_ptr<Notification<Runtime>> earlier =
        std::make_unique<Notification<Runtime>>(*Notification<Runtime>::create(public_queue(queue)));
    const std::lock_guard<std::mutex> lock{mutex_};
    if (waiters_ > 0) return std::nullopt;
    entries_.reserve(entries_.size() + 1);
    STREAMGUARD_TRY(earlier->activate(view(stream)));
    STREAMGUARD_TRY(begin_capture());
    entries_.push_back({stream.handle, std::this_thread::get_id(), std::move(earlier)});
    size_.store(entries_.size(), std::memory_order_relaxed);
    return Status{};
  }

  void remove(Ref stream) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    entries_.erase(find(stream));
    size_.store(entries_.size(), std::memory_order_relaxed);
  }

  /// Waits for the stream. If another thread records it, that is the work from before the recording.
  Status sync(Ref stream) {
    std::unique_lock<std::mutex> lock{mutex_};
    const auto earlier = recorded_elsewhere(stream);
    ++waiters_;
    lock.unlock();
    const ScopeExit done{[&] {
      lock.lock();
      --waiters_;
    }};
    return earlier ? earlier->wait_on_host() : view(stream).sync();
  }

  /// For a run that is about to begin. Its work would become part of the other run's graph.
  STREAMGUARD_INLINE Status require_free(Ref stream) {
    return size_.load(std::memory_order_relaxed) == 0 ? Status{} : require_not_recorded(stream);
  }

 private:
  Status require_not_recorded(Ref stream) {
    const std::lock_guard<std::mutex> lock{mutex_};
    if (!recorded_elsewhere(stream)) return {};
    return error(Errc::stream_capturing, "a run on another thread is recording stream %p", stream.address());
  }

  struct Entry {
    typename Runtime::Stream handle;
    std::thread::id thread;
    std::shared_ptr<const Notification<Runtime>> earlier_work;
  };

  typename std::vector<Entry>::iterator find(Ref stream) noexcept {
    return std::find_if(entries_.begin(), entries_.end(),
                        [&](const Entry& entry) { return entry.handle == stream.handle; });
  }

  std::shared_ptr<const Notification<Runtime>> recorded_elsewhere(Ref stream) noexcept {
    const auto entry = find(stream);
    const bool elsewhere = entry != entries_.end() && entry->thread != std::this_thread::get_id();
    return elsewhere ? entry->earlier_work : nullptr;
  }

  std::atomic<std::size_t> size_{0};
  std::mutex mutex_;
  std::vector<Entry> entries_;
  int waiters_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
