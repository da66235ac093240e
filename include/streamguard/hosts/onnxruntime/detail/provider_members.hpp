#pragma once

// The members of ort::Provider. See Note [Compiling the layer once].

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "streamguard/hosts/onnxruntime/detail/factory.hpp"
#include "streamguard/hosts/onnxruntime/detail/fusion.hpp"
#include "streamguard/hosts/onnxruntime/detail/kernels.hpp"
#include "streamguard/hosts/onnxruntime/detail/own_hooks.hpp"
#include "streamguard/hosts/onnxruntime/detail/session_hooks.hpp"
#include "streamguard/stream/stream_local.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace ort {

template <class R>
Provider<R>::Provider() noexcept : OrtEp{} {}

template <class R>
Provider<R>::~Provider() {
  fusion_.reset();
  kernels_.reset();
  if (session_) detail::report<R>(detail::without_throwing([&] { return session_->close(); }));
}

template <class R>
const OrtApi& Provider<R>::api() const noexcept {
  return session_->plugin->api;
}

template <class R>
int Provider<R>::host_version() const noexcept {
  return session_->plugin->host_version;
}

template <class R>
const ProviderStreams<R>& Provider<R>::streams() const noexcept {
  return session_->streams;
}

template <class R>
const MemoryPool<R>& Provider<R>::pool() const noexcept {
  return session_->device_memory->pool;
}

template <class R>
const MemoryPool<R>& Provider<R>::pinned_pool() const noexcept {
  return session_->pinned_memory->pool;
}

template <class R>
void Provider<R>::note_stream_local() const noexcept {
  session_->has_stream_locals = true;
}

template <class R>
const OrtLogger* Provider<R>::logger() const noexcept {
  return session_->log.logger;
}

template <class R>
void Provider<R>::warn(const std::string& text) const {
  session_->log.warn(text);
}

template <class R>
OrtKernelRegistry* Provider<R>::kernels() const noexcept {
  return kernels_->registry();
}

template <class R>
Status Provider<R>::add_kernel(const OrtKernelDef* definition,
                               std::function<Result<KernelFunction>(const OrtKernelInfo*)> make) {
  return kernels_->add(definition, std::move(make));
}

template <class R>
OrtStatus* Provider<R>::guarded(const std::function<Status()>& work) const noexcept {
  return to_ort(api(), detail::plugin::call_on<R>(streams().device(), work));
}

template <class R>
OrtStatus* Provider<R>::compute_on_stream(const OrtKernelContext* context,
                                          const std::function<Status(BorrowedStream<R>)>& body) const {
  return to_ort(api(), session_->compute(context, body));
}

template <class R>
OrtStatus* Provider<R>::compute_in_recording(const OrtKernelContext* context, detail::BodyRef<R> body) const {
  return to_ort(api(), session_->compute(context, body));
}

template <class R>
void Provider<R>::compile_with(std::function<bool(const OrtNode*)> claims,
                               std::function<Result<Compiler<R>>(const OrtGraph*)> compile) noexcept {
  claims_ = std::move(claims);
  compile_ = std::move(compile);
  make_fusion_ = [](Provider& provider) {
    return detail::share<Fusion>(*provider.session_, std::move(provider.claims_),
                                 std::move(provider.compile_));
  };
  fusion_hooks_.GetCapability = [](OrtEp* base, const OrtGraph* graph,
                                   OrtEpGraphSupportInfo* support) noexcept {
    return to_ort(self(base).api(), self(base).fusion_->claim(graph, support));
  };
  fusion_hooks_.Compile = [](OrtEp* base, const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
                             OrtNodeComputeInfo** made, OrtNode** /*contexts*/) noexcept {
    return to_ort(self(base).api(), self(base).fusion_->compile(graphs, fused, count, made));
  };
  fusion_hooks_.ReleaseNodeComputeInfos = [](OrtEp* base, OrtNodeComputeInfo** nodes,
                                             std::size_t count) noexcept {
    self(base).fusion_->release(nodes, count);
  };
}

template <class R>
void Provider<R>::set_hooks(OrtEp& hooks) const noexcept {
  hooks.ort_version_supported = ORT_API_VERSION;
  detail::plugin::SessionHooks<R, &session_of>::set(hooks, *session_);
  hooks.GetKernelRegistry = [](OrtEp* base, const OrtKernelRegistry** registry) noexcept -> OrtStatus* {
    *registry = self(base).kernels();
    return nullptr;
  };
  if (fusion_) {
    hooks.GetCapability = fusion_hooks_.GetCapability;
    hooks.Compile = fusion_hooks_.Compile;
    hooks.ReleaseNodeComputeInfos = fusion_hooks_.ReleaseNodeComputeInfos;
  }
  if (hooks.GetCapability) return;
  hooks.GetCapability = [](OrtEp* base, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    const auto& plugin = *session_of(base)->plugin;
    return detail::plugin::answer(plugin.api, [&] {
      return detail::plugin::Partition{plugin.api, plugin.info.name, {}, support}.divide(graph);
    });
  };
}

template <class R>
Status Provider<R>::open(SharedSession session, OptionMap options, const std::function<Status()>& set_up) {
  session_ = std::move(session);
  session_options_ = std::move(options);
  kernels_ = std::make_unique<detail::plugin::Kernels<R>>(*session_);
  own_hooks_ = std::make_unique<detail::plugin::OwnHooks<R>>();
  STREAMGUARD_TRY(kernels_->open());
  if (make_fusion_) fusion_ = make_fusion_(*this);
  OrtEp standard{};
  set_hooks(standard);
  set_hooks(*this);
  STREAMGUARD_TRY(set_up());
  own_hooks_->template take<&own_hooks_of>(*this, standard, api(), streams().device());
  return {};
}

template <class R>
OrtStatus* Provider<R>::open_factory(const detail::plugin::ProviderClass<R>& provided, PluginInfo& info,
                                     const OrtApiBase& host, const OrtLogger* logger, OrtEpFactory** made,
                                     std::size_t capacity, std::size_t& count) {
  return detail::plugin::Factory<R>::open(provided, std::move(info), host, logger, made, capacity, count);
}

template <class R>
void Provider<R>::close_factory(OrtEpFactory* factory) noexcept {
  delete static_cast<detail::plugin::Factory<R>*>(factory);
}

}  // namespace ort
STREAMGUARD_END_NAMESPACE
