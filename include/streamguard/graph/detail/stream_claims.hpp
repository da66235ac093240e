#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "streamguard/core/detail/thread_id.hpp"
#include "streamguard/stream/notification.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The streams that a provider's runs are recording in place, and what that means for the provider's other
/// threads: those threads must not add work to such a stream, and cannot wait for it directly. The class is
/// thread-safe.
template <class Runtime>
class StreamClaims {
  struct Entry {
    typename Runtime::Stream handle;
    ThreadId thread;
    std::shared_ptr<const Notification<Runtime>> earlier_work;
  };

 public:
  using Ref = StreamRef<Runtime>;

  /// Lists a stream from before its capture begins until after the capture has ended.
  class Claim {
   public:
    Claim() = default;
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { end(); }

    /// Returns whether the stream is claimed. No claim is granted while another thread waits for the stream:
    /// a capture that began between that thread's check and its wait would be invalidated.
    explicit operator bool() const noexcept { return owner_ != nullptr; }

    [[nodiscard]] const Notification<Runtime>* earlier_work() const noexcept { return earlier_work_.get(); }

    void end() noexcept {
      if (owner_) std::exchange(owner_, nullptr)->remove(*this);
    }

   private:
    friend StreamClaims;
    StreamClaims* owner_ = nullptr;
    std::shared_ptr<const Notification<Runtime>> earlier_work_;
  };

  /// Keeps the provider's runs from beginning to record a stream while this thread waits for it.
  class HostWait {
   public:
    HostWait(StreamClaims& owner, Ref stream) noexcept : owner_(owner), handle_(stream.handle) {
      const std::lock_guard<std::mutex> lock{owner_.mutex_};
      earlier_work_ = owner_.recorded_elsewhere(stream);
      next_ = std::exchange(owner_.waits_, this);
    }
    HostWait(const HostWait&) = delete;
    HostWait& operator=(const HostWait&) = delete;
    ~HostWait() {
      const std::lock_guard<std::mutex> lock{owner_.mutex_};
      HostWait** link = &owner_.waits_;
      while (*link != this) link = &(*link)->next_;
      *link = next_;
    }

    /// Returns null unless another thread is already recording the stream.
    [[nodiscard]] const Notification<Runtime>* earlier_work() const noexcept { return earlier_work_.get(); }

   private:
    friend StreamClaims;
    StreamClaims& owner_;
    typename Runtime::Stream handle_;
    std::shared_ptr<const Notification<Runtime>> earlier_work_;
    HostWait* next_ = nullptr;
  };

  static Status refusal(Ref stream) noexcept {
    return error(Errc::stream_capturing, "a run on another thread is recording stream %p", stream.address());
  }

  Status claim(Ref stream, const SharedQueue<Runtime>& queue, Claim& claim) {
    const auto earlier = share<Notification<Runtime>>(*Notification<Runtime>::create(public_queue(queue)));
    const std::lock_guard<std::mutex> lock{mutex_};
    for (const HostWait* each = waits_; each; each = each->next_) {
      if (each->handle_ == stream.handle) return {};
    }
    STREAMGUARD_TRY(earlier->activate(view(stream)));
    entries_.push_back({stream.handle, this_thread(), earlier});
    size_.store(entries_.size(), std::memory_order_relaxed);
    claim.owner_ = this;
    claim.earlier_work_ = earlier;
    return {};
  }

  /// Refuses a run that is about to begin on a stream that another thread is recording. The new run's work
  /// would become part of the other run's graph.
  STREAMGUARD_INLINE Status require_free(Ref stream) {
    return size_.load(std::memory_order_relaxed) == 0 ? Status{} : require_not_recorded(stream);
  }

 private:
  Status require_not_recorded(Ref stream) {
    const std::lock_guard<std::mutex> lock{mutex_};
    return recorded_elsewhere(stream) ? refusal(stream) : Status{};
  }

  void remove(const Claim& claim) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    entries_.erase(std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
      return entry.earlier_work == claim.earlier_work_;
    }));
    size_.store(entries_.size(), std::memory_order_relaxed);
  }

  std::shared_ptr<const Notification<Runtime>> recorded_elsewhere(Ref stream) const noexcept {
    for (const Entry& entry : entries_) {
      if (entry.handle == stream.handle && entry.thread != this_thread()) return entry.earlier_work;
    }
    return nullptr;
  }

  std::atomic<std::size_t> size_{0};
  std::mutex mutex_;
  std::vector<Entry> entries_;
  HostWait* waits_ = nullptr;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
