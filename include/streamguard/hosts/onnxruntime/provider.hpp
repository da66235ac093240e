#pragma once

#include <cstddef>
#include <utility>

#include "streamguard/hosts/onnxruntime/detail/allocator.hpp"
#include "streamguard/hosts/onnxruntime/detail/copy_kernel.hpp"
#include "streamguard/hosts/onnxruntime/detail/sync_stream.hpp"
#include "streamguard/stream/stream_local.hpp"

STREAMGUARD_BEGIN_NAMESPACE

namespace detail::plugin {
template <class Derived>
class Factory;
}

namespace ort {

/// The base of a plugin's OrtEp, of which each session has one. The base fills in the hooks for streams,
/// memory, runs and graphs. A derived class is default-constructible and has a member
///
///     Status setup(const OptionMap& options);
///
/// that sets GetCapability, and adds to `kernels()` or sets Compile. The options are the session's for this
/// provider, without their prefix. The members below work from `setup` on, on any thread.
template <class R>
class Provider : public OrtEp {
 public:
  /// `Hip`, `Cuda`, or a class derived from one of them.
  using Runtime = R;

  Provider(const Provider&) = delete;
  Provider& operator=(const Provider&) = delete;

  /// The host's functions.
  [[nodiscard]] const OrtApi& api() const noexcept { return session_->plugin->api; }

  /// The session's streams and graphs.
  [[nodiscard]] const ProviderStreams<Runtime>& streams() const noexcept { return session_->streams; }

  /// The session's device memory, which the `arena.*` options govern. Use it for a kernel's scratch memory.
  [[nodiscard]] const MemoryPool<Runtime>& pool() const noexcept { return session_->device_memory->pool; }

  /// The session's pinned memory.
  [[nodiscard]] const MemoryPool<Runtime>& pinned_pool() const noexcept {
    return session_->pinned_memory->pool;
  }

  /// Creates state for each of the session's streams and graphs; see StreamLocal::create. Call it in `setup`.
  /// The device's work is then finished before the derived class is destroyed. A graph's value outlives that
  /// class.
  template <class T, class Make>
  Result<StreamLocal<Runtime, T>> make_stream_local(Make make) const {
    session_->has_stream_locals = true;
    return StreamLocal<Runtime, T>::create(streams().device(), std::move(make), streams().release_queue());
  }

  /// The session's logger.
  [[nodiscard]] const OrtLogger* logger() const noexcept { return logger_; }

  /// All of the session's configuration entries, under their full names.
  [[nodiscard]] const OptionMap& session_options() const noexcept { return session_options_; }

  /// The provider's kernel registry, which starts with the kernels that copy between this provider's nodes
  /// and the CPU's.
  [[nodiscard]] OrtKernelRegistry* kernels() const noexcept { return kernels_.get(); }

  /// Implements a Compute hook. Calls `body` (see Recording) on the kernel context's stream with the device
  /// selected, and checks its launches. The body is skipped if the run has already failed. An output that
  /// could not be allocated has null data: return any error, and the cause takes its place.
  template <class Body>
  [[nodiscard]] OrtStatus* compute(const OrtKernelContext* context, Body&& body) const {
    return to_ort(api(), session_->compute(context, body));
  }

 protected:
  /// No member works before `setup`.
  Provider() noexcept : OrtEp{} {}

  /// Frees the session's memory, which waits for the device. The destructor does not touch a user's stream.
  ~Provider() {
    kernels_.reset();
    if (session_) detail::report<Runtime>(detail::without_throwing([&] { return session_->close(); }));
  }

 private:
  template <class Derived>
  friend class detail::plugin::Factory;

  static const Provider& self(const OrtEp* base) noexcept { return *static_cast<const Provider*>(base); }

  using Session = detail::plugin::Session<Runtime>;

  /// Implements a hook by calling `work(session)`.
  template <class Work>
  static OrtStatus* answer(const OrtEp* base, const Work& work) noexcept {
    return detail::plugin::answer(self(base).api(), [&] { return work(*self(base).session_); });
  }

  Status attach(detail::plugin::SharedSession<Runtime> session, const OrtLogger* logger, OptionMap options) {
    session_ = std::move(session);
    logger_ = logger;
    session_options_ = std::move(options);
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEp* base) noexcept { return self(base).session_->plugin->info.name.c_str(); };
    GetKernelRegistry = [](OrtEp* base, const OrtKernelRegistry** registry) noexcept -> OrtStatus* {
      *registry = self(base).kernels();
      return nullptr;
    };
    set_resource_hooks();
    set_run_hooks();
    set_graph_hooks();

    const OrtEpApi& ep_api = session_->plugin->ep_api;
    OrtKernelRegistry* registry = nullptr;
    STREAMGUARD_TRY(from_ort(api(), ep_api.CreateKernelRegistry(&registry)));
    kernels_ = {registry, ep_api.ReleaseKernelRegistry};
    return detail::plugin::CopyKernel<Runtime>::add_both(registry, *session_);
  }

  void set_resource_hooks() noexcept {
    CreateAllocator = [](OrtEp* base, const OrtMemoryInfo* info, OrtAllocator** made) noexcept {
      return answer(base, [&](Session& session) -> Status {
        const auto& plugin = session.plugin;
        const OrtMemoryDevice* memory = plugin->ep_api.MemoryInfo_GetMemoryDevice(info);
        if (plugin->gpu_of(memory) != &plugin->gpu(session.streams.device()))
          return {Errc::wrong_device, "the memory is not the provider's"};
        const MemoryKind kind = plugin->kind_of(memory);
        return detail::plugin::hand_over<detail::plugin::TensorAllocator<Runtime>>(
            made, plugin, kind == MemoryKind::pinned ? session.pinned_memory : session.device_memory, kind);
      });
    };
    CreateSyncStreamForDevice = [](OrtEp* base, const OrtMemoryDevice*, OrtSyncStreamImpl** made) noexcept {
      return answer(base, [&](Session& session) {
        auto stream = session.acquire();
        if (!stream) return stream.error();
        return detail::plugin::hand_over<detail::plugin::SyncStream<Runtime>>(
            made, session.plugin, self(base).session_, *std::move(stream), session.streams.release_queue());
      });
    };
    SetDynamicOptions = [](OrtEp* base, const char* const* keys, const char* const* values,
                           std::size_t count) noexcept {
      return answer(base, [&](Session& session) {
        for (std::size_t i = 0; i < count; ++i)
          STREAMGUARD_TRY(session.set_dynamic_option(keys[i], values[i]));
        return Status{};
      });
    };
  }

  void set_run_hooks() noexcept {
    OnRunStart = [](OrtEp* base, const OrtRunOptions* options) noexcept {
      return answer(base, [&](Session& session) { return session.start_run(options); });
    };
    OnRunEnd = [](OrtEp* base, const OrtRunOptions*, bool sync) noexcept {
      return answer(base, [&](Session& session) {
        return session.end_run(sync ? streamguard::Sync::yes : streamguard::Sync::no);
      });
    };
    IsConcurrentRunSupported = [](OrtEp* base, bool* supported) noexcept -> OrtStatus* {
      *supported = !self(base).session_->graphs;
      return nullptr;
    };
#if ORT_API_VERSION >= 25
    OrtEp::Sync = [](OrtEp* base) noexcept {
      return answer(base, [](Session& session) { return session.sync(); });
    };
#endif
  }

  void set_graph_hooks() noexcept {
    if (!session_->graphs) return;
#if ORT_API_VERSION >= 26
    IsGraphCaptureEnabled = [](const OrtEp* base) noexcept {
      return self(base).session_->graphs->confirm_run();
    };
    IsGraphCaptured = [](const OrtEp* base, int id) noexcept {
      bool captured = false;  // An eager run is always correct.
      detail::report<Runtime>(detail::without_throwing([&] {
        captured = self(base).session_->graphs->can_replay(id);
        return Status{};
      }));
      return captured;
    };
    ReplayGraph = [](OrtEp* base, int id) noexcept {
      return answer(base, [&](Session& session) { return session.replay(id); });
    };
    GetGraphCaptureNodeAssignmentPolicy = [](const OrtEp* base) noexcept {
      return self(base).session_->graphs->options.allow_cpu_nodes
                 ? OrtGraphCaptureNodeAssignmentPolicy_ALLOW_CPU_FOR_SHAPES
                 : OrtGraphCaptureNodeAssignmentPolicy_ALL_NODES_ON_EP;
    };
#endif
#if ORT_API_VERSION >= 27
    ReleaseCapturedGraph = [](OrtEp* base, int id) noexcept {
      return answer(base, [&](Session& session) {
        session.graphs->release(id);
        return Status{};
      });
    };
#endif
  }

  detail::plugin::SharedSession<Runtime> session_;
  detail::plugin::Held<OrtKernelRegistry> kernels_{nullptr, nullptr};
  const OrtLogger* logger_ = nullptr;
  OptionMap session_options_;
};

}  // namespace ort
STREAMGUARD_END_NAMESPACE
