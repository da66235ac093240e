// A raw call has failed. No call on a stream may read that error and then drop it.
#include "robustness/everything.hpp"

namespace robustness {
namespace {

void fail_a_raw_call(View stream) {
  const tap::Fault fault{"LaunchKernel", 1, tap::error::invalid_value};
  static_cast<void>(test::launch(stream.get(), test::noop));
}

/// How often the error was returned, reported or left in the slot.
std::size_t sightings(const Status& returned) {
  const bool left = GPU(GetLastError)() == GPU(ErrorInvalidValue);
  return (returned.code() == Errc::launch_failed ? 1U : 0U) + (left ? 1U : 0U) + test::take_reports().size();
}

}  // namespace

GPU_TEST("A pending error is returned, reported or left in its slot, exactly once") {
  const test::Buffer<int> counter{0, 2};
  Everything all{test::gpu0, counter.data()};
  const View stream = all.stream;
  const auto timer = must(sg::Timer::create(test::gpu0));
  void* const block = must(all.pool.allocate(stream, 256));
  const std::size_t in_use = all.pool.stats().in_use;
  const std::pair<const char*, std::function<Status()>> calls[] = {
      {"sync", [&] { return stream.sync(); }},
      {"sync_for", [&] { return stream.sync_for(std::chrono::hours{1}); }},
      {"query", [&] { return stream.query().error(); }},
      {"add_callback", [&] { return stream.add_callback([] {}); }},
      {"fill", [&] { return stream.fill(counter.data() + 1, std::uint32_t{0}, 1); }},
      {"copy", [&] { return stream.copy(counter.data() + 1, counter.data(), 4); }},
      {"a kernel", [&] { return adding(counter.data(), 1).launch(stream); }},
      {"a graph", [&] { return all.graph.launch(stream); }},
      {"a buffer", [&] { return all.buffer.submit(stream); }},
      {"a cache hit", [&] { return all.cache.run(sg::GraphKey{1}, stream, all.body); }},
      {"a cache miss", [&] { return all.cache.run(sg::GraphKey{2}, stream, all.body); }},
      {"record", [&] { return all.event.record(stream); }},
      {"wait", [&] { return all.lease.borrow().wait(all.event); }},
      {"activate", [&] { return all.notification.activate(stream); }},
      {"wait_on", [&] { return all.notification.wait_on(all.lease); }},
      {"a pooled wait", [&] { return all.events.wait(all.lease, stream); }},
      {"release_after", [&] { return all.queue.release_after(stream, std::make_unique<int>()); }},
      {"a timer", [&] { return timer.start(stream); }},
      {"a StreamLocal", [&] { return all.local.get(stream).error(); }},
      {"publish_frees", [&] { return all.pool.publish_frees(stream); }},
      {"free", [&] { return all.pool.free(stream, block); }}};
  for (const auto& [name, call] : calls) {
    INFO(name);
    fail_a_raw_call(stream);
    CHECK(sightings(call()) == 1);
  }
  CHECK(all.pool.stats().in_use == in_use - 256);
  must(GPU(DeviceSynchronize)());
}

GPU_TEST("A free in a recording frees despite a pending error, and the recording fails") {
  const auto recorder = must(sg::GraphRecorder::create(test::gpu0));
  const auto pool = must(sg::MemoryPool::create(test::gpu0));
  const auto graph = recorder.record([&](View stream) {
    void* const block = must(pool.allocate(stream, 256));
    must(stream.fill(block, std::uint32_t{1}, 1));
    fail_a_raw_call(stream);
    return pool.free(stream, block);
  });
  CHECK(graph.error().code() == Errc::launch_failed);
  CHECK(pool.stats().in_use == 0);
  CHECK(test::take_reports().size() == 1);
}

}  // namespace robustness
