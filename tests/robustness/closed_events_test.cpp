// To destroy an event, HIP uses the stream of its last record, which another thread may be destroying.
#include <map>
#include <vector>

#include "robustness/everything.hpp"

#if !defined(STREAMGUARD_TEST_CUDA)

namespace robustness {
namespace {

/// The stream of the last record of each event that the log shows destroyed.
std::vector<const void*> streams_of_destroyed_events(const tap::Log& log) {
  std::map<const void*, const void*> last_stream;
  std::vector<const void*> streams;
  for (const tap::Record& call : log.records()) {
    if (call.name == "EventRecord") last_stream[call.handles.at(1)] = call.handles.at(0);
    if (call.name != "EventDestroy") continue;
    if (auto last = last_stream.extract(call.handles.at(0))) streams.push_back(last.mapped());
  }
  return streams;
}

void close_a_recorded_event(View stream) { must(must(sg::Event::create(stream.device())).record(stream)); }

/// Records each kind of event that the library keeps beyond a call.
void use_every_event(View stream, View peer, int* cells) {
  const sg::DeviceId device = stream.device();
  const test::Gate gate;
  hold(gate, stream);
  auto event = must(sg::Event::create(device));
  must(event.record(stream));
  must(peer.wait(event));
  must(must(sg::EventPool::create(device)).wait(peer, stream));
  const auto timer = must(sg::Timer::create(device));
  must(timer.start(stream));
  must(timer.stop(stream));
  gate.open();

  const auto pool = must(sg::MemoryPool::create(device));
  must(pool.free(stream, must(pool.allocate(stream, 256))));
  must(pool.publish_frees(stream));

  sg::CommandBufferOptions options;
  options.capabilities = sg::GraphCapabilities{};
  auto buffer = must(sg::CommandBuffer::create(device, options));
  const auto branch = must(sg::CommandBuffer::create(device, {sg::CommandBufferMode::nested}));
  const sg::Command roots[] = {must(buffer.add_kernel(adding(cells, 1))),
                               must(buffer.add_kernel(adding(cells + 1, 1)))};
  must(buffer.add_case(cells, {&branch}, {roots[0], roots[1]}));
  must(buffer.finalize());
  must(buffer.submit(stream));
  must(stream.sync());
  must(peer.sync());
}

GPU_TEST("No event is destroyed while it names a stream that the caller has not just passed") {
  const test::Buffer<int> cells{0, 2};
  const auto stream = must(sg::OwnedStream::create(test::gpu0));
  const auto peer = must(sg::OwnedStream::create(last_device()));
  const tap::Log log;
  use_every_event(stream, peer, cells.data());
  // An event that closed early may have been moved to one of the two streams by a later call.
  const auto calls = log.records();
  std::map<const void*, std::size_t> recorded_at;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const auto& handles = calls[i].handles;
    if (calls[i].name == "EventRecord" && (handles.at(0) == stream.get() || handles.at(0) == peer.get()))
      recorded_at[handles.at(1)] = i;
    if (calls[i].name != "EventDestroy") continue;
    if (const auto record = recorded_at.extract(handles.at(0))) CHECK(record.mapped() == i - 1);
  }
  CHECK(recorded_at.size() >= 5);
}

GPU_TEST("A closed event is destroyed on the stream of the next first record on its device") {
  const auto first = must(sg::OwnedStream::create(test::gpu0));
  const auto second = must(sg::OwnedStream::create(test::gpu0));
  const auto peer = must(sg::OwnedStream::create(last_device()));
  const tap::Log log;
  close_a_recorded_event(first);
  if (last_device() != test::gpu0) close_a_recorded_event(peer);
  CHECK(log.count("EventDestroy") == 0);
  const std::size_t kept = tap::live().events;
  for (int i = 0; i < 3; ++i) close_a_recorded_event(second);
  CHECK(streams_of_destroyed_events(log) == std::vector<const void*>(3, second.get()));
  CHECK(tap::live().events == kept);
}

GPU_TEST("At most 256 closed events are kept") {
  const auto stream = must(sg::OwnedStream::create(test::gpu0));
  std::vector<sg::Event> events;
  while (events.size() < 300) must(events.emplace_back(must(sg::Event::create(test::gpu0))).record(stream));
  events.clear();
  CHECK(tap::live().events == 256);
}

GPU_TEST("An event that was never recorded, or whose handle a user has, is destroyed at once") {
  const auto stream = must(sg::OwnedStream::create(test::gpu0));
  auto unused = must(sg::Event::create(test::gpu0));
  auto exposed = must(sg::Event::create(test::gpu0));
  must(exposed.record(stream));
  must(hipEventSynchronize(exposed.get()));
  must(unused.close());
  must(exposed.close());
  CHECK(tap::live().events == 0);
}

GPU_TEST("A closed event that cannot be moved is destroyed anyway, and the first record is made again") {
  const auto stream = must(sg::OwnedStream::create(test::gpu0));
  close_a_recorded_event(stream);
  auto event = must(sg::Event::create(test::gpu0));
  const tap::Fault fault{"EventRecord"};
  CHECK(event.record(stream).code() == Errc::runtime_error);
  CHECK_OK(event.sync());
  CHECK(tap::live().events == 1);
}

}  // namespace
}  // namespace robustness

#endif
