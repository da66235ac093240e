#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "streamguard/hosts/onnxruntime/detail/fusion.hpp"
#include "streamguard/hosts/onnxruntime/detail/kernels.hpp"
#include "streamguard/hosts/onnxruntime/detail/own_hooks.hpp"
#include "streamguard/hosts/onnxruntime/detail/provider_class.hpp"
#include "streamguard/hosts/onnxruntime/detail/session_hooks.hpp"
#include "streamguard/stream/stream_local.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace ort {

// Note [Compiling the layer once]
// All of the plugin's code hangs on the members of Provider that are defined outside the class. They are not
// inline, so after `extern template class ort::Provider<Runtime>;` a file compiles none of it.

/// The base of a plugin's OrtEp, of which each session has one. The base fills in the hooks for streams,
/// memory, runs and graphs, and claims the nodes that `kernels()` has kernels for. A derived class is
/// default-constructible. It is made, set up and destroyed with the session's device selected, and so are the
/// hooks called that it has set by the end of `setup`. The members below work from `setup` on, on any thread.
template <class R>
class Provider : public OrtEp {
 public:
  /// `Hip`, `Cuda`, or a class derived from one of them.
  using Runtime = R;
  /// What one node does in each run. It is called as the body of `compute` is.
  using KernelFunction = std::function<Status(OrtKernelContext* context, BorrowedStream<R> stream)>;

  Provider(const Provider&) = delete;
  Provider& operator=(const Provider&) = delete;

  /// Does nothing. A derived class hides it with a public member that gets the session's options for this
  /// provider, without their prefix.
  Status setup(const OptionMap& /*options*/) { return {}; }

  /// The host's functions. Call none that is newer than `host_version()`.
  [[nodiscard]] const OrtApi& api() const noexcept { return session_->plugin->api; }

  /// The host's minor version, such as the 24 of 1.24.2.
  [[nodiscard]] int host_version() const noexcept { return session_->plugin->host_version; }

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
  [[nodiscard]] const OrtLogger* logger() const noexcept { return session_->log.logger; }

  /// Writes a warning to the session's log.
  void warn(const std::string& text) const { session_->log.warn(text); }

  /// All of the session's configuration entries, under their full names.
  [[nodiscard]] const OptionMap& session_options() const noexcept { return session_options_; }

  /// The provider's kernel registry, which starts with the kernels that copy between this provider's nodes
  /// and the CPU's. The host itself calls what is added here directly, so put such hooks inside `guarded` or
  /// `compute`.
  [[nodiscard]] OrtKernelRegistry* kernels() const noexcept { return kernels_->registry(); }

  /// Adds a kernel to the registry. Call it in `setup`. `make` is called for each node that the definition
  /// matches. It, and the destructor of what it returns, are called as the work of `guarded` is.
  Status add_kernel(const OrtKernelDef* definition,
                    std::function<Result<KernelFunction>(const OrtKernelInfo*)> make);

  /// Implements a Compute hook. Calls `body` (see Recording) on the kernel context's stream with the device
  /// selected, checks its launches, and turns an exception into an error. The body is skipped if the run has
  /// already failed. An output that could not be allocated has null data: return any error, and the cause
  /// takes its place.
  template <class Body>
  [[nodiscard]] OrtStatus* compute(const OrtKernelContext* context, Body&& body) const {
    if constexpr (std::is_invocable_v<Body&, BorrowedStream<R>>) {
      return compute_on_stream(context,
                               [&body](BorrowedStream<R> on) { return detail::call_with(body, on); });
    } else {
      return compute_in_recording(context, detail::BodyRef<R>{body});
    }
  }

  /// Implements any other hook. Calls `work` with the device selected, and turns an exception into an error.
  [[nodiscard]] OrtStatus* guarded(const std::function<Status()>& work) const noexcept;

 protected:
  /// No member works before `setup`.
  Provider() noexcept;

  /// Frees the session's memory, which waits for the device. The destructor does not touch a user's stream.
  ~Provider();

  /// @cond
  using Fusion = detail::plugin::Fusion<R>;
  void compile_with(detail::plugin::Partition::Claims claims, typename Fusion::Compile compile) noexcept;
  /// @endcond

 private:
  friend class detail::plugin::Factory<R>;
  friend struct detail::plugin::ProviderClass<R>;

  static OrtStatus* open_factory(const detail::plugin::ProviderClass<R>& provided, PluginInfo& info,
                                 const OrtApiBase& host, const OrtLogger* logger, OrtEpFactory** made,
                                 std::size_t capacity, std::size_t& count);
  static void close_factory(OrtEpFactory* factory) noexcept;

  static const Provider& self(const OrtEp* base) noexcept { return *static_cast<const Provider*>(base); }
  static const detail::plugin::SharedSession<R>& session_of(const OrtEp* base) noexcept {
    return self(base).session_;
  }
  static const detail::plugin::OwnHooks<R>& own_hooks_of(const OrtEp* base) noexcept {
    return self(base).own_hooks_;
  }

  Status open(detail::plugin::SharedSession<R> session, OptionMap options,
              const std::function<Status()>& set_up);
  void set_hooks(OrtEp& hooks) const noexcept;
  OrtStatus* compute_on_stream(const OrtKernelContext* context,
                               const std::function<Status(BorrowedStream<R>)>& body) const;
  OrtStatus* compute_in_recording(const OrtKernelContext* context, detail::BodyRef<R> body) const;

  detail::plugin::SharedSession<R> session_;
  std::unique_ptr<detail::plugin::Kernels<R>> kernels_;
  detail::plugin::OwnHooks<R> own_hooks_;
  OptionMap session_options_;

  // Only `compile_with` names the code for fused nodes. See Note [Pay for what is used].
  detail::plugin::Partition::Claims claims_;
  typename Fusion::Compile compile_;
  std::shared_ptr<Fusion> fusion_;
  std::shared_ptr<Fusion> (*make_fusion_)(Provider&) = nullptr;
  OrtEp fusion_hooks_{};
};

/// @cond
template <class R>
Provider<R>::Provider() noexcept : OrtEp{} {}

template <class R>
Provider<R>::~Provider() {
  fusion_.reset();
  kernels_.reset();
  if (session_) detail::report<R>(detail::without_throwing([&] { return session_->close(); }));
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
void Provider<R>::compile_with(detail::plugin::Partition::Claims claims,
                               typename Fusion::Compile compile) noexcept {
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
Status Provider<R>::open(detail::plugin::SharedSession<R> session, OptionMap options,
                         const std::function<Status()>& set_up) {
  session_ = std::move(session);
  session_options_ = std::move(options);
  kernels_ = std::make_unique<detail::plugin::Kernels<R>>(*session_);
  STREAMGUARD_TRY(kernels_->open());
  if (make_fusion_) fusion_ = make_fusion_(*this);
  OrtEp standard{};
  set_hooks(standard);
  set_hooks(*this);
  STREAMGUARD_TRY(set_up());
  own_hooks_.template take<&own_hooks_of>(*this, standard, api(), streams().device());
  return {};
}
/// @endcond

}  // namespace ort
STREAMGUARD_END_NAMESPACE
