#pragma once

#include <utility>

#include "streamguard/hosts/onnxruntime/detail/session.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// An OrtSyncStreamImpl and its notifications. The host only logs what Flush, Activate and the waits return,
/// so their errors also go to the run. See Note [Finding a hook's run].
template <class Runtime>
class SyncStream : public OrtSyncStreamImpl {
 public:
  /// Without a session the stream belongs to the application, and may serve any session's run.
  SyncStream(SharedPlugin<Runtime> plugin, SharedSession<Runtime> session, RunStream<Runtime> lease,
             ReleaseQueue<Runtime> queue)
      : OrtSyncStreamImpl{},
        plugin_(std::move(plugin)),
        session_(std::move(session)),
        lease_(std::move(lease)),
        queue_(std::move(queue)) {
    using Base = OrtSyncStreamImpl;
    ort_version_supported = ORT_API_VERSION;
    Release = [](Base* base) noexcept { delete &self(base); };
    GetHandle = [](Base* base) noexcept -> void* { return self(base).lease_.stream().get(); };
    CreateNotification = [](Base* base, OrtSyncNotificationImpl** made) noexcept {
      return answer(self(base).plugin_->api, [&] {
        auto notification = Notification<Runtime>::create(self(base).queue_);
        if (!notification) return notification.error();
        return hand_over<SyncNotification>(made, self(base), *std::move(notification));
      });
    };
    Flush = [](Base* base) noexcept { return self(base).flush(); };
    OnSessionRunEnd = [](Base* base) noexcept {
      return to_ort(self(base).plugin_->api, self(base).queue_.collect());
    };
    plugin_->streams.add(this, lease_.stream(), !session_);
  }

  SyncStream(const SyncStream&) = delete;
  SyncStream& operator=(const SyncStream&) = delete;
  ~SyncStream() { plugin_->streams.remove(this); }

 private:
  /// The host releases a notification before the notification's stream.
  class SyncNotification : public OrtSyncNotificationImpl {
   public:
    SyncNotification(SyncStream& producer, Notification<Runtime> notification)
        : OrtSyncNotificationImpl{}, producer_(producer), notification_(std::move(notification)) {
      using Base = OrtSyncNotificationImpl;
      ort_version_supported = ORT_API_VERSION;
      Release = [](Base* base) noexcept { delete &self(base); };
      Activate = [](Base* base) noexcept { return self(base).activate(); };
      WaitOnDevice = [](Base* base, OrtSyncStream* consumer) noexcept { return self(base).wait(consumer); };
      WaitOnHost = [](Base* base) noexcept { return self(base).wait(nullptr); };
    }

   private:
    static SyncNotification& self(OrtSyncNotificationImpl* base) noexcept {
      return *static_cast<SyncNotification*>(base);
    }

    OrtStatus* activate() noexcept {
      return producer_.remember([&] { return notification_.activate(producer_.stream()); });
    }

    // A null consumer is a node on the CPU, not the null stream. The wait also happens on the host if the
    // consumer is another provider's stream.
    OrtStatus* wait(OrtSyncStream* consumer) noexcept {
      const auto stream = producer_.plugin_->find_stream(consumer, producer_.lease_.device());
      return producer_.remember(
          [&] { return stream ? notification_.wait_on(*stream) : notification_.wait_on_host(); });
    }

    SyncStream& producer_;
    Notification<Runtime> notification_;
  };

  static SyncStream& self(OrtSyncStreamImpl* base) noexcept { return *static_cast<SyncStream*>(base); }

  BorrowedStream<Runtime> stream() noexcept { return plugin_->streams.stream_of(this); }

  template <class Work>
  OrtStatus* remember(const Work& work) noexcept {
    const Status status = without_throwing(work);
    plugin_->runs.charge_candidates(session_.get(), status);
    return to_ort(plugin_->api, status);
  }

  // Flush is called on the caller's thread: after inputs are copied, and again after OnRunEnd, which has
  // waited.
  OrtStatus* flush() noexcept {
    Status status = lease_.end_run(Sync::no);
    const bool recorded = session_ && session_->graphs && value_or(stream().is_capturing(), false);
    if (!recorded && !(session_ && session_->has_user_stream())) keep_first(status, stream().sync());
    plugin_->runs.charge_own(status);
    return to_ort(plugin_->api, status);
  }

  const SharedPlugin<Runtime> plugin_;
  const SharedSession<Runtime> session_;
  RunStream<Runtime> lease_;
  const ReleaseQueue<Runtime> queue_;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
