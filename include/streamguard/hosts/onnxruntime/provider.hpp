#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "streamguard/graph/detail/body.hpp"
#include "streamguard/hosts/onnxruntime/detail/provider_class.hpp"
#include "streamguard/hosts/onnxruntime/program.hpp"

STREAMGUARD_BEGIN_NAMESPACE

// Note [Compiling the layer once]
// All of the plugin's code hangs on the members of Provider that detail/provider_members.hpp defines. A file
// that includes only <streamguard/hosts/onnxruntime_declarations.hpp> neither reads nor compiles any of it.

/// @cond
template <class Runtime>
class MemoryPool;
template <class Runtime>
class ProviderStreams;
template <class Runtime, class T>
class StreamLocal;

namespace detail {
template <class Runtime>
class BodyRef;
}

namespace detail::plugin {
template <class Runtime>
class Fusion;
template <class Runtime>
class Kernels;
template <class Runtime>
class OwnHooks;
template <class Runtime>
class Session;
}  // namespace detail::plugin
/// @endcond

namespace ort {

/// The base of a plugin's OrtEp, of which each session has one. The base fills in the hooks for streams,
/// memory, runs and graphs, and claims the nodes that `kernels()` has kernels for. A derived class is
/// default-constructible. It is made, set up and destroyed with the session's device selected, and so are the
/// hooks called that it has set by the end of `setup`. The members below work from `setup` on, on any thread.
///
/// **Errors.** ONNX Runtime only logs the errors of a stream's hooks, and an allocator cannot return one. The
/// base remembers such an error, skips the run's remaining kernels and copies, and fails the run with it. If
/// an input gets no memory, ONNX Runtime fails the run with a vaguer message, and the cause goes to
/// `Runtime::report`. In parallel execution mode a hook cannot tell which run it serves. Such an error then
/// fails every open run of the session, and each run waits for the streams of those that overlap it; a
/// session for each thread keeps them apart.
///
/// If ONNX Runtime cannot set up a run's streams, it fails the run and does not tell the plugin. A run that
/// was being recorded then leaves its stream capturing. Run the session again on the same thread, or close
/// it, before you use that stream yourself.
///
/// **Copies.** ONNX Runtime makes some copies without a stream, such as the one in `BindInput`. Those wait
/// for the stream on which the plugin allocated the tensor, and inside a run also for the run's streams. If
/// you write a tensor on some other stream, wait for that stream before you hand the tensor over.
///
/// **Graphs of whole runs.** The session then has one stream and takes one run at a time. A run is refused if
/// it would record a copy from or to the CPU, or has a stream in its options before its graph exists; bind
/// the tensors, or use the id -1. If a run is terminated while it is recorded, its graph is never replayed. A
/// graph's memory returns to the pool when the cache evicts the graph, or when the application calls
/// `ReleaseCapturedGraph`. No graph is evicted during a run that replays it. After an eviction the id's runs
/// are eager until it is recorded again.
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

  /// ONNX Runtime's functions. Call none that is newer than `host_version()`.
  [[nodiscard]] const OrtApi& api() const noexcept;

  /// ONNX Runtime's minor version, such as the 24 of 1.24.2.
  [[nodiscard]] int host_version() const noexcept;

  /// The session's streams and graphs.
  [[nodiscard]] const ProviderStreams<Runtime>& streams() const noexcept;

  /// The session's device memory, which the `arena.*` options govern. Use it for a kernel's scratch memory.
  /// `KernelContext_GetScratchBuffer` uses it too. Avoid an OrtAllocator's own `Alloc`: it names no stream,
  /// so its blocks are only reused after a wait for the device.
  [[nodiscard]] const MemoryPool<Runtime>& pool() const noexcept;

  /// The session's pinned memory.
  [[nodiscard]] const MemoryPool<Runtime>& pinned_pool() const noexcept;

  /// Creates state for each of the session's streams and graphs; see StreamLocal::create. Call it in `setup`.
  /// The device's work is then finished before the derived class is destroyed. A graph's value outlives that
  /// class, so its destructor must not use the class's members.
  template <class T, class Make>
  Result<StreamLocal<Runtime, T>> make_stream_local(Make make) const {
    note_stream_local();
    return StreamLocal<Runtime, T>::create(streams().device(), std::move(make), streams().release_queue());
  }

  /// The session's logger.
  [[nodiscard]] const OrtLogger* logger() const noexcept;

  /// Writes a warning to the session's log.
  void warn(const std::string& text) const;

  /// All of the session's configuration entries, under their full names.
  [[nodiscard]] const OptionMap& session_options() const noexcept { return session_options_; }

  /// The provider's kernel registry, which starts with the kernels that copy between this provider's nodes
  /// and the CPU's. ONNX Runtime itself calls what is added here directly, so put such hooks inside `guarded`
  /// or `compute`.
  [[nodiscard]] OrtKernelRegistry* kernels() const noexcept;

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
  void compile_with(std::function<bool(const OrtNode*)> claims,
                    std::function<Result<Compiler<R>>(const OrtGraph*)> compile) noexcept;
  /// @endcond

 private:
  friend class detail::plugin::Factory<R>;
  friend struct detail::plugin::ProviderClass<R>;
  using Fusion = detail::plugin::Fusion<R>;
  using SharedSession = std::shared_ptr<detail::plugin::Session<R>>;

  static OrtStatus* open_factory(const detail::plugin::ProviderClass<R>& provided, PluginInfo& info,
                                 const OrtApiBase& host, const OrtLogger* logger, OrtEpFactory** made,
                                 std::size_t capacity, std::size_t& count);
  static void close_factory(OrtEpFactory* factory) noexcept;

  static const Provider& self(const OrtEp* base) noexcept { return *static_cast<const Provider*>(base); }
  static const SharedSession& session_of(const OrtEp* base) noexcept { return self(base).session_; }
  static const detail::plugin::OwnHooks<R>& own_hooks_of(const OrtEp* base) noexcept {
    return *self(base).own_hooks_;
  }

  Status open(SharedSession session, OptionMap options, const std::function<Status()>& set_up);
  void note_stream_local() const noexcept;
  void set_hooks(OrtEp& hooks) const noexcept;
  OrtStatus* compute_on_stream(const OrtKernelContext* context,
                               const std::function<Status(BorrowedStream<R>)>& body) const;
  OrtStatus* compute_in_recording(const OrtKernelContext* context, detail::BodyRef<R> body) const;

  SharedSession session_;
  std::unique_ptr<detail::plugin::Kernels<R>> kernels_;
  std::unique_ptr<detail::plugin::OwnHooks<R>> own_hooks_;
  OptionMap session_options_;

  // Only `compile_with` names the code for fused nodes. See Note [Pay for what is used].
  std::function<bool(const OrtNode*)> claims_;
  std::function<Result<Compiler<R>>(const OrtGraph*)> compile_;
  std::shared_ptr<Fusion> fusion_;
  std::shared_ptr<Fusion> (*make_fusion_)(Provider&) = nullptr;
  OrtEp fusion_hooks_{};
};

}  // namespace ort
STREAMGUARD_END_NAMESPACE
