// A plugin as a user would write it. Any error ends the process with its message.
#include "robustness/plugin.hpp"

#include <cstdlib>
#include <memory>
#include <optional>

#if defined(STREAMGUARD_TEST_CUDA)
#include <streamguard/cuda.hpp>
namespace sg = streamguard::cuda;
#else
#include <streamguard/hip.hpp>
namespace sg = streamguard::hip;
#endif

// Code that is never called counts too: one symbol that g++ makes unique in the process pins the plugin.
template class streamguard::OwnedStream<sg::Runtime>;
template class streamguard::Capture<sg::Runtime>;
template class streamguard::GraphRecorder<sg::Runtime>;
template class streamguard::Graph<sg::Runtime>;
template class streamguard::GraphCache<sg::Runtime>;
template class streamguard::CommandBuffer<sg::Runtime>;
template class streamguard::Allocator<sg::Runtime>;
template class streamguard::Notification<sg::Runtime>;
template class streamguard::ProviderStreams<sg::Runtime>;
template class streamguard::RunWork<sg::Runtime>;
template class streamguard::StreamLocal<sg::Runtime, int>;

namespace robustness {

struct Graphs {
  sg::ReleaseQueue queue;
  sg::GraphRecorder recorder;
  sg::Graph graph;
  sg::GraphCache cache;
  sg::CommandBuffer buffer;
  sg::Command command;
  sg::ProviderStreams provider;
};

struct Parcel {
  /// A Kernel holds code of the plugin that made it, so each makes its own.
  [[nodiscard]] sg::Kernel kernel() const { return {add, {}, counter, 1}; }

  void (*add)(int*, int);
  int* counter;
  sg::OwnedStream stream;
  sg::Event event;
  sg::EventPool events;
  sg::StreamPool streams;
  std::optional<Graphs> graphs;
  sg::PoolBuffer buffer{};
};

namespace {

void insist(const sg::Status& status) {
  if (status.ok()) return;
  sg::Runtime::report(status);
  std::abort();
}

auto body_of(const Parcel& parcel) {
  return [&parcel](sg::BorrowedStream stream) { return parcel.kernel().launch(stream); };
}

Parcel* make(int ordinal, void (*add)(int*, int), int* counter) {
  const sg::DeviceId device{ordinal};
  return new Parcel{add,
                    counter,
                    *sg::OwnedStream::create(device),
                    *sg::Event::create(device),
                    *sg::EventPool::create(device),
                    *sg::StreamPool::create(),
                    std::nullopt};
}

void add_graphs(Parcel* parcel) {
  const sg::DeviceId device = parcel->stream.device();
  const auto queue = *sg::ReleaseQueue::create(device);
  auto recorder = *sg::GraphRecorder::create(device, queue);
  auto graph = *recorder.record(body_of(*parcel));
  sg::CommandBufferOptions in_chains;
  in_chains.capabilities = *sg::graph_capabilities()->with("-branches");
  auto buffer = *sg::CommandBuffer::create(device, in_chains, queue);
  const auto command = *buffer.add_kernel(parcel->kernel());
  // This branch takes side streams, which the event then keeps.
  insist(buffer.add_event_record(parcel->event).error());
  insist(buffer.finalize());
  const auto options =
      *sg::ProviderOptions::parse(sg::ProviderOptions{device, parcel->stream.get()}.to_map());
  parcel->graphs = Graphs{queue,
                          std::move(recorder),
                          std::move(graph),
                          *sg::GraphCache::create(device, {4, 0}, queue),
                          std::move(buffer),
                          command,
                          *sg::ProviderStreams::create(options, {}, queue)};
}

int use_graphs(Graphs& graphs, const Parcel& parcel) {
  const auto stream = parcel.stream.borrow();
  insist(graphs.recorder.update(graphs.graph, body_of(parcel)).error());
  insist(graphs.graph.launch(stream));
  insist(graphs.cache.run(sg::GraphKey{1}, stream, body_of(parcel)));
  insist(graphs.cache.fallback_reason(sg::GraphKey{1}));
  insist(graphs.buffer.begin_update());
  insist(graphs.buffer.update_kernel(graphs.command, parcel.kernel()));
  insist(graphs.buffer.finalize());
  insist(graphs.buffer.submit(stream));
  auto run = graphs.provider.begin_run();
  insist(run->launch(body_of(parcel)));
  insist(run->end(sg::Sync::no));
  insist(graphs.queue.release_after(stream, std::make_unique<int>()));
  insist(graphs.queue.drain());
  return 4;
}

int use(Parcel* parcel) {
  const auto stream = parcel->stream.borrow();
  const auto lease = parcel->streams.acquire(stream.device());
  insist(parcel->kernel().launch(lease->borrow()));
  insist(parcel->events.wait(stream, lease->borrow()));
  const int added = 1 + (parcel->graphs ? use_graphs(*parcel->graphs, *parcel) : 0);
  insist(parcel->event.record(stream));
  insist(parcel->event.sync());
  return added;
}

void destroy(Parcel* parcel) { delete parcel; }

bool keeps_dropped_buffer(Parcel* parcel, void (*drop)(Parcel*)) {
  const auto pool = *sg::MemoryPool::create(parcel->stream.device());
  parcel->buffer = *pool.make_buffer(parcel->stream, 256);
  void* const block = parcel->buffer.data();
  const auto graph = *parcel->graphs->recorder.record([&](sg::BorrowedStream stream) {
    insist(stream.fill(block, std::uint32_t{7}, 1));
    drop(parcel);
  });
  return pool.make_buffer(parcel->stream, 256).value().data() != block;
}

void drop_buffer(Parcel* parcel) { parcel->buffer = {}; }

void submit(Parcel* parcel) {
  insist(parcel->graphs->buffer.submit(parcel->stream));
  insist(parcel->stream.sync());
}

void decide(Parcel* parcel) {
  const sg::DeviceId device = parcel->stream.device();
  sg::CommandBufferOptions options;
  options.capabilities = sg::GraphCapabilities{};
  auto buffer = *sg::CommandBuffer::create(device, options);
  options.mode = sg::CommandBufferMode::nested;
  auto branch = *sg::CommandBuffer::create(device, options);
  insist(branch.add_kernel(parcel->kernel()).error());
  insist(branch.finalize());
  insist(buffer.add_case(parcel->counter, {&branch}).error());
  insist(buffer.finalize());
  insist(buffer.submit(parcel->stream));
  insist(parcel->stream.sync());
}

sg::BorrowedStream view(void* stream, int device) {
  return *sg::StreamValidator{sg::DeviceId{device}}.validate(static_cast<sg::Runtime::Stream>(stream));
}

void order(void* waiter, int waiter_device, void* producer, int producer_device) {
  auto event = *sg::Event::create(sg::DeviceId{producer_device});
  insist(event.record(view(producer, producer_device)));
  insist(view(waiter, waiter_device).wait(event));
}

void abandon(void* stream, int device) {
  sg::OwnedStream::adopt(sg::DeviceId{device}, view(stream, device).get()).value().abandon();
}

}  // namespace
}  // namespace robustness

extern "C" __attribute__((visibility("default")))
const robustness::PluginApi robustness_plugin{robustness::make,
                                              robustness::add_graphs,
                                              robustness::use,
                                              robustness::destroy,
                                              robustness::keeps_dropped_buffer,
                                              robustness::drop_buffer,
                                              robustness::submit,
                                              robustness::decide,
                                              robustness::order,
                                              robustness::abandon};
