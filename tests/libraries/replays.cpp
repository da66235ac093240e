#include "replays.hpp"

#include <algorithm>
#include <cstdint>
#include <exception>

namespace test::libraries {
namespace {

constexpr int calls_of_a_cache = 8;  // enough for its warm-up, its recording and several replays

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error{otherwise};
}

/// The work on one set of tensors, as a body, with what it launches when it is called eagerly.
class Call {
 public:
  Call(const Rig& rig, const Work& work, const Tensors& tensors, const Traits& traits)
      : rig_{rig}, work_{work}, tensors_{tensors}, traits_{traits} {
    run_eagerly();  // A library's first call may tune, or fill tables.
    eager_ = run_eagerly();
    require(!eager_.empty(), "an eager call launches nothing");
    require(
        std::all_of(eager_.begin(), eager_.end(), [](const Launch& each) { return each.gpu == gpu.value(); }),
        "an eager call launches on another GPU");
    expect_launches((*this)(rig_.stream.borrow()), "a further eager call");
  }

  sg::Status operator()(sg::BorrowedStream stream) const { return work_(stream.get(), tensors_); }

  [[nodiscard]] sg::GraphKey key() const { return tensors_.key(); }
  [[nodiscard]] const Launches& eager() const { return eager_; }

  /// Throws unless `status` is success, and what has been launched meanwhile is what an eager call launches.
  void expect_launches(const sg::Status& status, const std::string& when) const {
    const std::string found = difference(finish(), eager_);
    status.or_throw();
    require(found.empty(), "in " + when + ", " + found);
  }

 private:
  Launches run_eagerly() const {
    (*this)(rig_.stream.borrow()).or_throw();
    return finish();
  }

  [[nodiscard]] Launches finish() const {
    Launches launches = rig_.finish();
    for (Launch& each : launches) {
      if (traits_.unset_byte.value_or(SIZE_MAX) < each.arguments.size())
        each.arguments[*traits_.unset_byte] = 0;
    }
    return launches;
  }

  const Rig& rig_;
  const Work& work_;
  const Tensors& tensors_;
  const Traits& traits_;
  Launches eager_;
};

/// Each member is one way, and throws if it goes wrong.
struct Ways {
  const Rig& rig;
  const Call& call;
  const Call& moved;  // the same on other tensors
  bool survives_capture;
  sg::RecordOptions record;

  void no_key() const {
    const auto cache = sg::GraphCache::create(gpu, cache_options()).or_throw();
    repeat([&] { return cache.run(rig.stream.borrow(), call); });
    expect_outcome(cache.counters(), cache.fallback_reason());
    moved.expect_launches(cache.run(rig.stream.borrow(), moved), "a call with other tensors");
  }

  void cache() const {
    const auto cache = sg::GraphCache::create(gpu, cache_options()).or_throw();
    repeat([&] { return cache.run(call.key(), rig.stream.borrow(), call); });
    expect_outcome(cache.counters(), cache.fallback_reason(call.key()));
  }

  void provider() const {
    const auto provider = rig.provider(cache_options());
    repeat([&] {
      auto run = provider.begin_run();
      run.or_throw().fail(run->launch_graph(call.key(), call));
      return run->end(sg::Sync::no);
    });
    expect_outcome(provider.graph_counters(), provider.fallback_reason(call.key()));
  }

  /// As a host does whose run is no single body.
  void providers_run() const {
    const auto provider = rig.provider(cache_options());
    repeat([&] {
      auto run = provider.begin_run();
      const bool recorded = provider.has_graph(call.key());
      run.or_throw().fail(recorded ? run->replay(call.key()) : run->begin_graph(call.key()));
      if (!recorded) run->fail(run->launch(call));
      return run->end(sg::Sync::no);
    });
    expect_outcome(provider.graph_counters(), provider.fallback_reason(call.key()));
  }

  void trace() const {
    auto buffer = sg::CommandBuffer::create(gpu).or_throw();
    if (!is_recorded(buffer.add_trace(call, {}, record).error())) return;
    submit(buffer, call);
  }

  void updated_trace() const {
    auto buffer = sg::CommandBuffer::create(gpu).or_throw();
    const sg::Command trace = buffer.add_trace(moved, {}, record).or_throw();
    submit(buffer, moved);
    buffer.begin_update().or_throw();
    buffer.update_trace(trace, call, record).or_throw();
    submit(buffer, call);
  }

  void updated_graph() const {
    const auto recorder = sg::GraphRecorder::create(gpu).or_throw();
    auto graph = recorder.record(moved, record);
    if (!is_recorded(graph.error())) return;
    launch(*graph, moved);
    recorder.update(*graph, call, record).or_throw();
    launch(*graph, call);
  }

  /// A graph that is launched into a recording is copied node by node.
  void nested_graph() const {
    const auto recorder = sg::GraphRecorder::create(gpu).or_throw();
    const auto inner = recorder.record(call, record).or_throw();
    launch(recorder.record([&](sg::BorrowedStream stream) { return inner.launch(stream); }).or_throw(), call);
  }

  void nested_buffer() const {
    sg::CommandBufferOptions options;
    options.mode = sg::CommandBufferMode::nested;
    auto inner = sg::CommandBuffer::create(gpu, options).or_throw();
    inner.add_trace(call, {}, record).or_throw();
    auto outer = sg::CommandBuffer::create(gpu).or_throw();
    outer.add_nested(inner).or_throw();
    submit(outer, call);
  }

 private:
  [[nodiscard]] sg::GraphCacheOptions cache_options() const {
    sg::GraphCacheOptions options;
    options.record = record;
    return options;
  }

  void repeat(const std::function<sg::Status()>& run) const {
    for (int i = 1; i <= calls_of_a_cache; ++i) call.expect_launches(run(), "call " + std::to_string(i));
  }

  /// Without this, a cache that never replayed would pass.
  void expect_outcome(const sg::GraphCacheCounters& counters, const sg::Status& fallback_reason) const {
    if (survives_capture) {
      fallback_reason.or_throw();
      require(counters.hits >= 2, "it did not replay");
    } else {
      require(counters.hits == 0 && !fallback_reason.ok(), "it did not fall back with a reason");
    }
  }

  [[nodiscard]] bool is_recorded(const sg::Status& recording) const {
    require(rig.finish().empty(), "recording launched something");
    if (survives_capture) recording.or_throw();
    require(recording.ok() == survives_capture, "it was not refused");
    return recording.ok();
  }

  void submit(sg::CommandBuffer& buffer, const Call& expected) const {
    buffer.finalize().or_throw();
    for (const char* when : {"the first submit", "the second submit"})
      expected.expect_launches(buffer.submit(rig.stream.borrow()), when);
  }

  void launch(const sg::Graph& graph, const Call& expected) const {
    for (const char* when : {"the first launch", "the second launch"})
      expected.expect_launches(graph.launch(rig.stream.borrow()), when);
  }
};

}  // namespace

Faults compare_replays(const Rig& rig, const Work& work, const Traits& traits) {
  const Call call{rig, work, rig.tensors, traits};
  const Call moved{rig, work, rig.other_tensors, traits};
  require(!difference(call.eager(), moved.eager()).empty(),
          "the launches do not show which tensors they use");

  Faults faults;
  const Ways ways{rig, call, moved, traits.survives_capture, traits.record};
  const auto attempt = [&](const char* name, void (Ways::*way)() const) {
    try {
      (ways.*way)();
    } catch (const std::exception& error) {
      faults[name] = error.what();
      static_cast<void>(rig.finish());
    }
  };
  attempt("cache", &Ways::cache);
  attempt("no key", &Ways::no_key);
  attempt("provider", &Ways::provider);
  attempt("trace", &Ways::trace);
  attempt("updated graph", &Ways::updated_graph);
  if (traits.survives_capture) {
    attempt("provider's run",
            &Ways::providers_run);  // It is documented to fail the run whose capture breaks.
    attempt("updated trace", &Ways::updated_trace);
    attempt("nested graph", &Ways::nested_graph);
    attempt("nested buffer", &Ways::nested_buffer);
  }
  // This also binds a handle to the rig's stream again, in place of one that is gone.
  call.expect_launches(call(rig.stream.borrow()), "an eager call after the replays");
  return faults;
}

}  // namespace test::libraries
