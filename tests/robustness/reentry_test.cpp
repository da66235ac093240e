// A user's body or deleter closes, replaces or destroys the object whose call runs it. The call goes on with
// what it needs, and the work runs once. A mistake here shows best under ASan.
#include <array>
#include <memory>

#include "robustness/basics.hpp"

namespace robustness {
namespace {

/// Each owner is on the heap, so that a use after its destruction is one of freed memory.
struct Owners {
  const sg::DeviceId device{0};
  const test::Buffer<int> counter{0};
  const sg::OwnedStream owned = must(sg::OwnedStream::create(device));
  const View stream = owned.borrow();
  const sg::GraphKey key{1};
  std::function<void()> strike = [] {};
  const Body add = [this](sg::Recording& recording) {
    return adding(counter.data(), 1).launch(recording.stream());
  };
  const Body add_and_strike = [this](sg::Recording& recording) {
    strike();
    return add(recording);
  };

  template <class T>
  static std::unique_ptr<T> boxed(sg::Result<T> made) {
    return std::make_unique<T>(must(std::move(made)));
  }

  std::unique_ptr<sg::ReleaseQueue> queue = boxed(sg::ReleaseQueue::create(device));
  std::unique_ptr<sg::GraphRecorder> recorder = boxed(sg::GraphRecorder::create(device, *queue));
  std::unique_ptr<sg::Graph> graph = boxed(recorder->record(add));
  std::unique_ptr<sg::GraphCache> cache = boxed(sg::GraphCache::create(device, {2, 0}, *queue));
  std::unique_ptr<sg::CommandBuffer> buffer = boxed(sg::CommandBuffer::create(device, {}, *queue));
  std::unique_ptr<sg::ProviderStreams> provider =
      boxed(sg::ProviderStreams::create(sg::ProviderOptions{device}, {{}, 4, {2, 0}}, *queue));
  std::unique_ptr<sg::RunStream> provided = boxed(provider->acquire());

  [[nodiscard]] std::shared_ptr<int> striking() {
    return {nullptr, [this](int*) { strike(); }};
  }

  /// A body whose eager step strikes in each launch.
  [[nodiscard]] Body with_eager_strike() {
    return [this](sg::Recording& recording) {
      STREAMGUARD_TRY(recording.eager([this](View) { strike(); }));
      return add(recording);
    };
  }

  /// A body whose graph strikes when it is dropped.
  [[nodiscard]] Body with_striking_object() {
    return [this](sg::Recording& recording) { return must(recording.attach(striking())), add(recording); };
  }

  /// Leaves an object in the queue whose work is done, for the next call to free.
  void plant_deleter() {
    must(queue->release_after(stream, striking()));
    must(stream.sync());
  }

  void close_all() {
    const sg::RunStream moved = std::move(*provided);
    for (const Status& status : {provider->close(), buffer->close(), cache->close(), graph->close(),
                                 recorder->close(), queue->close()})
      must(status);
  }

  void destroy_all() {
    provided.reset();
    provider.reset();
    buffer.reset();
    cache.reset();
    graph.reset();
    recorder.reset();
    queue.reset();
  }
};

struct Reentry {
  const char* name;
  int additions;
  Status (*call)(Owners&);
  bool drops_launched_graph = false;
};

const std::array<Reentry, 25> reentries{{
    {"record", 1, [](Owners& o) { return must(o.recorder->record(o.add_and_strike)).launch(o.stream); }},
    {"update", 0, [](Owners& o) { return o.recorder->update(*o.graph, o.add_and_strike).error(); }},
    {"a cache's body", 1, [](Owners& o) { return o.cache->run(o.key, o.stream, o.add_and_strike); }},
    {"add_trace", 0, [](Owners& o) { return o.buffer->add_trace(o.add_and_strike).error(); }},
    {"update_trace", 0,
     [](Owners& o) {
       const auto trace = must(o.buffer->add_trace(o.add));
       must(o.buffer->finalize());
       must(o.buffer->begin_update());
       return o.buffer->update_trace(trace, o.add_and_strike);
     }},
    {"a graph's eager step", 1,
     [](Owners& o) {
       *o.graph = must(o.recorder->record(o.with_eager_strike()));
       return o.graph->launch(o.stream);
     }},
    {"a cache's eager step", 1,
     [](Owners& o) { return o.cache->run(o.key, o.stream, o.with_eager_strike()); }},
    {"an update that drops an object", 0,
     [](Owners& o) {
       *o.graph = must(o.recorder->record(o.with_striking_object()));
       return o.recorder->update(*o.graph, o.add).error();
     }},
    {"a graph's close", 0, [](Owners& o) { return must(o.graph->attach(o.striking())), o.graph->close(); }},
    {"a cache's clear", 1,
     [](Owners& o) {
       must(o.cache->run(o.key, o.stream, o.with_striking_object()));
       must(o.stream.sync());
       return o.cache->clear(), Status{};
     },
     true},
    {"release_graph", 1,
     [](Owners& o) {
       must(o.provided->launch_graph(o.key, o.with_striking_object()));
       must(o.provided->flush());
       return o.provider->release_graph(o.key.id()), Status{};
     },
     true},
    {"submit", 1,
     [](Owners& o) {
       must(o.buffer->add_trace(o.add));
       must(o.buffer->finalize());
       return o.plant_deleter(), o.buffer->submit(o.stream);
     }},
    {"flush", 0, [](Owners& o) { return o.plant_deleter(), o.provided->flush(); }},
    {"a Run that its body ends", 1,
     [](Owners& o) {
       auto run = o.provider->begin_run();
       return run->launch(Body{[&](sg::Recording& recording) {
         return must(run->end(sg::Sync::no)), o.add_and_strike(recording);
       }});
     }},
    {"launch", 1, [](Owners& o) { return o.provided->launch(o.add_and_strike); }},
    {"launch_graph", 1, [](Owners& o) { return o.provided->launch_graph(o.key, o.add_and_strike); }},
    {"a body under begin_graph", 1,
     [](Owners& o) { return must(o.provided->begin_graph(o.key)), o.provided->launch(o.add_and_strike); }},
    {"collect", 0, [](Owners& o) { return o.plant_deleter(), o.queue->collect(); }},
    {"drain", 0, [](Owners& o) { return o.plant_deleter(), o.queue->drain(); }},
    {"release_after", 0,
     [](Owners& o) { return o.plant_deleter(), o.queue->release_after(o.stream, std::make_shared<int>()); }},
    {"a graph's launch", 1, [](Owners& o) { return o.plant_deleter(), o.graph->launch(o.stream); }},
    {"a cache's launch", 1,
     [](Owners& o) { return o.plant_deleter(), o.cache->run(o.key, o.stream, o.add); }},
    {"end_run", 0, [](Owners& o) { return o.plant_deleter(), o.provided->end_run(sg::Sync::yes); }},
    {"a provider's sync", 0, [](Owners& o) { return o.plant_deleter(), o.provider->sync(); }},
    {"a provider's copy", 0,
     [](Owners& o) { return o.plant_deleter(), o.provider->copy(nullptr, nullptr, 0); }},
}};

}  // namespace

GPU_TEST("A body or a deleter may close or destroy every owner, also the one whose call runs it") {
  for (const Reentry& reentry : reentries) {
    for (const auto end : {&Owners::close_all, &Owners::destroy_all}) {
      CAPTURE(reentry.name, end == &Owners::close_all);
      bool struck = false;
      Owners owners;
      owners.strike = [&] {
        if (!std::exchange(struck, true)) (owners.*end)();
      };
      const Status status = reentry.call(owners);
      // A call that was to change the object may say that it is gone.
      CHECK((status.ok() || (reentry.additions == 0 && status.code() == Errc::invalid_state)));
      must(GPU(DeviceSynchronize)());
      // CUDA marks the end of a graph's launches only when the graph is dropped, and a busy GPU passes that
      // mark late.
      if (test::is_cuda && !struck && reentry.drops_launched_graph) must(owners.queue->collect());
      CHECK((struck && owners.counter[0] == reentry.additions));
    }
  }
}

}  // namespace robustness
