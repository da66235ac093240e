#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <vector>

#include "streamguard/hosts/onnxruntime/detail/hooks.hpp"
#include "streamguard/hosts/onnxruntime/detail/user_code.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// The hooks that a provider's author has set on the OrtEp. The host gets others in their place, which select
/// the device. `Find` returns an OrtEp's OwnHooks.
template <class Runtime>
class OwnHooks {
 public:
  using Find = const OwnHooks& (*)(const OrtEp*) noexcept;

  /// Replaces each hook of `provider` that is not the one in `standard`.
  template <Find find>
  void take(OrtEp& provider, const OrtEp& standard, const OrtApi& api, DeviceId device) noexcept {
    own_ = provider;
    api_ = &api;
    device_ = device;
    replace<find, &OrtEp::GetName, &OrtEp::GetCapability, &OrtEp::GetPreferredDataLayout,
            &OrtEp::ShouldConvertDataLayoutForOp, &OrtEp::SetDynamicOptions, &OrtEp::OnRunStart,
            &OrtEp::OnRunEnd, &OrtEp::CreateAllocator, &OrtEp::CreateSyncStreamForDevice,
            &OrtEp::GetCompiledModelCompatibilityInfo, &OrtEp::GetKernelRegistry,
            &OrtEp::IsConcurrentRunSupported>(provider, standard);
#if ORT_API_VERSION >= 25
    replace<find, &OrtEp::Sync, &OrtEp::CreateProfiler>(provider, standard);
#endif
#if ORT_API_VERSION >= 26
    replace<find, &OrtEp::IsGraphCaptureEnabled, &OrtEp::IsGraphCaptured, &OrtEp::ReplayGraph,
            &OrtEp::GetGraphCaptureNodeAssignmentPolicy, &OrtEp::GetAvailableResource>(provider, standard);
#endif
#if ORT_API_VERSION >= 27
    replace<find, &OrtEp::OnSessionInitializationEnd, &OrtEp::GetDefaultMemoryDevice,
            &OrtEp::ReleaseCapturedGraph>(provider, standard);
#endif
    if (own_.Compile == standard.Compile || !own_.Compile || !own_.ReleaseNodeComputeInfos) return;
    provider.Compile = [](OrtEp* base, const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
                          OrtNodeComputeInfo** made, OrtNode** contexts) noexcept {
      return find(base).compile(base, graphs, fused, count, made, contexts);
    };
    provider.ReleaseNodeComputeInfos = [](OrtEp* base, OrtNodeComputeInfo** nodes,
                                          std::size_t count) noexcept {
      find(base).release(base, nodes, count);
    };
  }

 private:
  /// Stands for the author's OrtNodeComputeInfo.
  struct Node : OrtNodeComputeInfo {
    explicit Node(const OwnHooks& owner) noexcept : OrtNodeComputeInfo{}, hooks(owner) {
      using Base = OrtNodeComputeInfo;
      ort_version_supported = ORT_API_VERSION;
      CreateState = [](Base* base, OrtNodeComputeContext* context, void** state) {
        const Node& self = *static_cast<Node*>(base);
        return self.hooks.call([&] { return self.own->CreateState(self.own, context, state); });
      };
      Compute = [](Base* base, void* state, OrtKernelContext* context) {
        const Node& self = *static_cast<Node*>(base);
        return self.hooks.call([&] { return self.own->Compute(self.own, state, context); });
      };
      ReleaseState = [](Base* base, void* state) {
        const Node& self = *static_cast<Node*>(base);
        call_regardless<Runtime>(self.hooks.device_, [&] { self.own->ReleaseState(self.own, state); });
      };
    }

    const OwnHooks& hooks;
    OrtNodeComputeInfo* own = nullptr;
  };

  template <Find find, auto... hooks>
  static void replace(OrtEp& provider, const OrtEp& standard) noexcept {
    (replace_one<find, hooks>(provider.*hooks, standard.*hooks), ...);
  }

  template <Find find, auto hook, class Returned, class Base, class... Args>
  static void replace_one(Returned(ORT_API_CALL*& set)(Base*, Args...) noexcept,
                          Returned(ORT_API_CALL* standard)(Base*, Args...) noexcept) noexcept {
    if (!set || set == standard) return;
    set = [](Base* base, Args... args) noexcept {
      const OwnHooks& self = find(base);
      const ScopedDevice<Runtime> guard{self.device_};
      if constexpr (std::is_same_v<Returned, OrtStatus*>) {
        if (!guard.status().ok()) return to_ort(*self.api_, guard.status());
      }
      return (self.own_.*hook)(base, args...);
    };
  }

  /// `hook` returns an OrtStatus.
  template <class Hook>
  OrtStatus* call(const Hook& hook) const noexcept {
    OrtStatus* own = nullptr;
    const Status status = call_on<Runtime>(device_, [&] {
      own = hook();
      return Status{};
    });
    return own ? own : to_ort(*api_, status);
  }

  OrtStatus* compile(OrtEp* base, const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
                     OrtNodeComputeInfo** made, OrtNode** contexts) const noexcept {
    return call([&] {
      std::vector<std::unique_ptr<Node>> nodes(count);
      for (auto& node : nodes) node = std::make_unique<Node>(*this);
      OrtStatus* const status = own_.Compile(base, graphs, fused, count, made, contexts);
      // The host releases what was made even after an error.
      for (std::size_t i = 0; i < count; ++i) {
        nodes[i]->own = made[i];
        if (made[i]) made[i] = nodes[i].release();
      }
      return status;
    });
  }

  void release(OrtEp* base, OrtNodeComputeInfo** nodes, std::size_t count) const noexcept {
    std::transform(nodes, nodes + count, nodes, [](OrtNodeComputeInfo* node) {
      return std::unique_ptr<Node> { static_cast<Node*>(node) } -> own;
    });
    call_regardless<Runtime>(device_, [&] { own_.ReleaseNodeComputeInfos(base, nodes, count); });
  }

  OrtEp own_{};
  const OrtApi* api_ = nullptr;
  DeviceId device_{0};
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
