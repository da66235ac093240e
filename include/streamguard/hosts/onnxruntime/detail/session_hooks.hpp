#pragma once

#include <cstddef>
#include <utility>

#include "streamguard/hosts/onnxruntime/detail/allocator.hpp"
#include "streamguard/hosts/onnxruntime/detail/sync_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// The hooks of an OrtEp that its Session answers. `find` returns that session.
template <class Runtime, const SharedSession<Runtime>& (*find)(const OrtEp*) noexcept>
class SessionHooks {
 public:
  static void set(OrtEp& hooks, const Session<Runtime>& session) noexcept {
    hooks.GetName = [](const OrtEp* base) noexcept { return find(base)->plugin->info.name.c_str(); };
    set_resource_hooks(hooks);
    set_run_hooks(hooks);
    if (session.graphs) set_graph_hooks(hooks);
  }

 private:
  /// Implements a hook by calling `work(session)`.
  template <class Work>
  static OrtStatus* answer(const OrtEp* base, const Work& work) noexcept {
    return plugin::answer(find(base)->plugin->api, [&] { return work(*find(base)); });
  }

  static void set_resource_hooks(OrtEp& hooks) noexcept {
    hooks.CreateAllocator = [](OrtEp* base, const OrtMemoryInfo* info, OrtAllocator** made) noexcept {
      return answer(base, [&](Session<Runtime>& session) -> Status {
        const auto& plugin = session.plugin;
        const OrtMemoryDevice* memory = plugin->ep_api.MemoryInfo_GetMemoryDevice(info);
        if (plugin->gpu_of(memory) != &plugin->gpu(session.streams.device()))
          return {Errc::wrong_device, "the memory is not the provider's"};
        const MemoryKind kind = plugin->kind_of(memory);
        return hand_over<TensorAllocator<Runtime>>(
            made, plugin, kind == MemoryKind::pinned ? session.pinned_memory : session.device_memory, kind);
      });
    };
    hooks.CreateSyncStreamForDevice = [](OrtEp* base, const OrtMemoryDevice*,
                                         OrtSyncStreamImpl** made) noexcept {
      return answer(base, [&](Session<Runtime>& session) {
        auto stream = session.acquire();
        if (!stream) return stream.error();
        return hand_over<SyncStream<Runtime>>(made, session.plugin, find(base), *std::move(stream),
                                              session.streams.release_queue());
      });
    };
    hooks.SetDynamicOptions = [](OrtEp* base, const char* const* keys, const char* const* values,
                                 std::size_t count) noexcept {
      return answer(base, [&](Session<Runtime>& session) {
        for (std::size_t i = 0; i < count; ++i)
          STREAMGUARD_TRY(session.set_dynamic_option(keys[i], values[i]));
        return Status{};
      });
    };
  }

  static void set_run_hooks(OrtEp& hooks) noexcept {
    hooks.OnRunStart = [](OrtEp* base, const OrtRunOptions* options) noexcept {
      return answer(base, [&](Session<Runtime>& session) { return session.start_run(options); });
    };
    hooks.OnRunEnd = [](OrtEp* base, const OrtRunOptions*, bool sync) noexcept {
      return answer(base,
                    [&](Session<Runtime>& session) { return session.end_run(sync ? Sync::yes : Sync::no); });
    };
    hooks.IsConcurrentRunSupported = [](OrtEp* base, bool* supported) noexcept -> OrtStatus* {
      *supported = !find(base)->graphs;
      return nullptr;
    };
#if ORT_API_VERSION >= 25
    hooks.Sync = [](OrtEp* base) noexcept {
      return answer(base, [](Session<Runtime>& session) { return session.sync(); });
    };
#endif
  }

  static void set_graph_hooks([[maybe_unused]] OrtEp& hooks) noexcept {
#if ORT_API_VERSION >= 26
    hooks.IsGraphCaptureEnabled = [](const OrtEp* base) noexcept {
      return find(base)->graphs->confirm_run();
    };
    hooks.IsGraphCaptured = [](const OrtEp* base, int id) noexcept {
      bool captured = false;  // An eager run is always correct.
      report<Runtime>(without_throwing([&] {
        captured = find(base)->graphs->can_replay(id);
        return Status{};
      }));
      return captured;
    };
    hooks.ReplayGraph = [](OrtEp* base, int id) noexcept {
      return answer(base, [&](Session<Runtime>& session) { return session.replay(id); });
    };
    hooks.GetGraphCaptureNodeAssignmentPolicy = [](const OrtEp* base) noexcept {
      return find(base)->graphs->options.allow_cpu_nodes
                 ? OrtGraphCaptureNodeAssignmentPolicy_ALLOW_CPU_FOR_SHAPES
                 : OrtGraphCaptureNodeAssignmentPolicy_ALL_NODES_ON_EP;
    };
#endif
#if ORT_API_VERSION >= 27
    hooks.ReleaseCapturedGraph = [](OrtEp* base, int id) noexcept {
      return answer(base, [&](Session<Runtime>& session) {
        session.graphs->release(id);
        return Status{};
      });
    };
#endif
  }
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
