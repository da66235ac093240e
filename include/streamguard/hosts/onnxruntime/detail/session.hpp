#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "streamguard/hosts/onnxruntime/detail/external_allocator.hpp"
#include "streamguard/hosts/onnxruntime/detail/session_graphs.hpp"
#include "streamguard/hosts/onnxruntime/detail/stream_sharing.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// The state behind one OrtEp.
template <class Runtime>
class Session {
 public:
  using Stream = BorrowedStream<Runtime>;
  using Entry = OpenRun<Runtime>;

  using Body = std::function<Status(Stream)>;

  /// `selected` is the GPU of the OrtEpDevice that the application chose.
  static Result<std::shared_ptr<Session>> open(const SharedPlugin<Runtime>& plugin, const Log<Runtime>& log,
                                               DeviceId selected, const OptionMap& text, bool compiles) {
    STREAMGUARD_TRY_ASSIGN(const auto options, ProviderOptions::parse(text, {{}, plugin->info.null_stream}));
    if (options.device() != selected) {
      return error(Errc::wrong_device, "device_id is %d, but the selected OrtEpDevice is device %d",
                   options.device().value(), selected.value());
    }
    Warnings warnings = options.warnings();
    const auto* user_stream = reinterpret_cast<const void*>(options.user_compute_stream());
    // These options are equal, but have no warnings for `Runtime::report`.
    const auto quiet = options.has_user_compute_stream() ? ProviderOptions{selected, user_stream}
                                                         : ProviderOptions{selected};
    STREAMGUARD_TRY_ASSIGN(auto streams, ProviderStreams<Runtime>::create(quiet, plugin->info.config));
    auto session = share<Session>(plugin, log, std::move(streams));
    STREAMGUARD_TRY(session->create_pools(text, warnings));
    STREAMGUARD_TRY(session->create_graphs(text, warnings, compiles));
    log.warn_of(warnings);
    log.inform("options: device_id=" + signed_decimal(selected.value()) +
               " has_user_compute_stream=" + (options.has_user_compute_stream() ? "1" : "0") +
               " user_compute_stream=" + decimal(options.user_compute_stream()));
    return session;
  }

  Session(SharedPlugin<Runtime> owner, const Log<Runtime>& own_log, ProviderStreams<Runtime> made)
      : plugin(std::move(owner)), log(own_log), streams(std::move(made)) {}

  const SharedPlugin<Runtime> plugin;
  const Log<Runtime> log;
  ProviderStreams<Runtime> streams;
  SharedPool<Runtime> device_memory;
  SharedPool<Runtime> pinned_memory;
  std::optional<SessionGraphs<Runtime>> graphs;  ///< The graphs of whole runs, which the host replays.
  std::atomic<bool> has_stream_locals{false};
  std::atomic<std::size_t> capture_era{0};  ///< It rises when the application releases its captures.

  [[nodiscard]] bool has_user_stream() const noexcept { return streams.options().has_user_compute_stream(); }

  /// Whether this thread's kernel, which is a fused node, is to use a graph of its own.
  [[nodiscard]] bool wants_node_graphs() noexcept {
    return has_node_graphs_ && plugin->runs.allow_graphs(this);
  }

  Result<RunStream<Runtime>> acquire() {
    return graphs ? streams.acquire(graphs->stream()) : sharing_.acquire(streams);
  }

  Status start_run(const OrtRunOptions* options) {
    report_pending_error<Runtime>("a run");
    discard_abandoned_run();
    Entry run{this};
    if (has_user_stream()) {
      const auto user = streams.acquire();
      if (!user) return user.error();
      run.user = user->stream();
    }
    if (graphs || has_node_graphs_) STREAMGUARD_TRY(read_graph_id(options, run.graph));
    if (has_graph_hooks && graphs) STREAMGUARD_TRY(graphs->begin(run));
    ScopeExit on_exception{[&] { discard(run); }};
    plugin->runs.add(run);
    on_exception.dismiss();
    return {};
  }

  /// Ends this thread's run. With Sync::yes it also waits for a user's stream and after a failed kernel,
  /// where Flush does not.
  Status end_run(Sync sync) {
    auto own = plugin->runs.take_own(this);
    if (own.empty()) return {Errc::invalid_state, "OnRunEnd came without an OnRunStart on this thread"};
    Entry& run = own.front();
    if (has_graph_hooks && graphs) run.failure = graphs->end(run);
    if (sync == Sync::yes) {
      for (const Stream& stream : run.streams) keep_first(run.failure, stream.sync());
    }
    keep_first(run.failure, streams.release_queue().collect());
    if (sync == Sync::yes && run.failure.ok()) return release_excess();
    return run.failure;
  }

  /// `body` takes a stream or a Recording, and returns a Status.
  template <class AnyBody>
  Status compute(const OrtKernelContext* context, const AnyBody& body) {
    report_pending_error<Runtime>("a kernel");
    if (graphs && plugin->runs.will_repeat(this)) return {};
    using Argument = std::conditional_t<std::is_same_v<AnyBody, Body>, Stream, Recording<Runtime>&>;
    const Status status = without_throwing([&] {
      auto stream = begin_kernel(context);
      if (!stream) return stream.error();
      static_cast<void>(
          stream->launch([&](Argument given) { return catching([&] { return body(given); }); }));
      return stream->end_run(Sync::no);
    });
    if (status.ok()) return {};
    Status cause = plugin->runs.fail_kernel(this, status);
    return plugin->runs.will_repeat(this) ? Status{} : cause;
  }

  Status replay(int id) {
    discard_abandoned_run();
    return graphs->replay(id);
  }

  /// After a replay only the graphs' stream is waited for: a wait for the null stream would wait for every
  /// blocking stream too.
  Status sync() { return graphs && graphs->take_replay() ? graphs->stream().sync() : streams.sync(); }

  /// The host gives every provider every key.
  Status set_dynamic_option(const char* key, const char* value) {
    const OptionMap text{{key, value}};
    const Option option{text, "ep.dynamic.", "release_captures"};
    if (!option) return {};
    const auto on = parse_bool(normalized(option.text()));
    if (!on) return option.refuse("0, 1, true or false");
    return *on ? release_captures() : Status{};
  }

  /// Waits for the device, if the session has a StreamLocal, before the provider's own members are destroyed,
  /// since queued work may use them.
  Status finish_work() const noexcept { return has_stream_locals ? gpu().wait_for_all_work() : Status{}; }

  /// Tensors that outlive the session keep their pool.
  Status close() {
    for (Entry& abandoned : plugin->runs.take_all(this)) discard(abandoned);
    graphs.reset();
    Status status = streams.close();
    if (captured_) keep_first(status, release_captures());
    for (SharedPool<Runtime>* memory : {&device_memory, &pinned_memory}) {
      if (memory->use_count() > 1) keep_first(status, (*memory)->pool.trim());
      memory->reset();
    }
    keep_first(status, gpu().staging.release_excess());
    return status;
  }

 private:
  /// Without them the code that records a run is left out, which is half of a plugin's.
  static constexpr bool has_graph_hooks = ORT_API_VERSION >= 26;

  [[nodiscard]] const Gpu<Runtime>& gpu() const noexcept { return plugin->gpu(streams.device()); }

  Status create_pools(const OptionMap& text, Warnings& warnings) {
    const auto options = ArenaOptions::parse(text, warnings);
    if (!options) return options.error();
    MemorySource source = plugin->info.memory;
    STREAMGUARD_TRY(read_external_allocator<Runtime>(text, streams.device(), warnings, source));
    auto device = plugin->pools.create(streams.release_queue(), MemoryKind::device, *options, source, this);
    if (!device) return device.error();
    auto pinned = plugin->pools.create(streams.release_queue(), MemoryKind::pinned, {}, {}, this);
    if (!pinned) return pinned.error();
    device_memory = *std::move(device);
    pinned_memory = *std::move(pinned);
    return {};
  }

  Status create_graphs(const OptionMap& text, Warnings& warnings, bool compiles) {
    const auto options = GraphOptions::parse(text, warnings);
    if (!options || !options->enabled) return options.error();
    has_node_graphs_ = compiles;
    if (compiles) return {};
    if (!has_graph_hooks || plugin->host_version < 26) {
      warnings.emplace_back(
          "the model runs eagerly: graphs of whole runs need ONNX Runtime 1.26 or later, "
          "and a plugin that was built for it");
      return {};
    }
    STREAMGUARD_TRY_ASSIGN(auto stream, streams.acquire());
    Access::state(streams)->host_spreads_runs = true;
    graphs.emplace(*plugin, log, streams, std::move(stream), *options);
    return {};
  }

  Status read_graph_id(const OrtRunOptions* options, int& id) const {
    const char* text = options ? plugin->api.GetRunConfigEntry(options, RunOptions::graph_key) : nullptr;
    id = 0;
    if (!text || *text == '\0') return {};
    STREAMGUARD_TRY_ASSIGN(const auto parsed, RunOptions::parse({{RunOptions::graph_key, text}}));
    id = parsed.graph_id;
    return {};
  }

  Result<RunStream<Runtime>> begin_kernel(const OrtKernelContext* context) {
    void* handle = nullptr;
    STREAMGUARD_TRY(from_ort(plugin->api, plugin->api.KernelContext_GetGPUComputeStream(context, &handle)));
    const auto stream = plugin->streams.find(handle, streams.device());
    if (!stream) return error(Errc::invalid_stream, "the kernel's stream %p is not of this plugin", handle);
    const auto capturing = stream->is_capturing();
    if (!capturing.has_value()) return capturing.error();
    if (*capturing) {
      captured_ = true;
      device_memory->note_capture(this);
      pinned_memory->note_capture(this);
    }
    STREAMGUARD_TRY(plugin->runs.admit_kernel(this, *stream, *capturing));
    return streams.acquire(*stream);
  }

  /// Releases the memory of the graphs that the application has captured from this session. Those graphs will
  /// not be launched again, but may still be running.
  Status release_captures() {
    STREAMGUARD_TRY(gpu().wait_for_all_work());
    ++capture_era;
    return plugin->pools.for_each([&](TensorPool<Runtime>& memory) {
      memory.release_captures(this);
      return Status{};
    });
  }

  /// Releases the excess memory of the pools that a run may have used.
  Status release_excess() {
    return plugin->pools.for_each([&](TensorPool<Runtime>& memory) {
      const bool shared = !memory.session && memory.pool.device() == streams.device();
      return shared || &memory == device_memory.get() ? memory.pool.release_excess() : Status{};
    });
  }

  // See Note [Finding a hook's run].
  void discard_abandoned_run() noexcept {
    for (Entry& abandoned : plugin->runs.take_own(this)) discard(abandoned);
    if (!has_user_stream()) return;
    // A recording that is destroyed ends its capture, and keeps no graph.
    plugin->runs.take_recordings_of(streams.options().user_compute_stream()).clear();
  }

  void discard(Entry& run) noexcept {
    if (!has_graph_hooks || !run.recording) return;
    keep_first(run.failure, {Errc::invalid_state, "the host abandoned this run"});
    run.is_refused = true;
    // The host has given the caller its own error.
    static_cast<void>(without_throwing([&] { return graphs->end(run); }));
  }

  StreamSharing<Runtime> sharing_;
  std::atomic<bool> captured_{false};
  bool has_node_graphs_ = false;
};

template <class Runtime>
using SharedSession = std::shared_ptr<Session<Runtime>>;

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
