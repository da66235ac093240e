// The library's own share of the time. It is measured on a runtime whose hot calls return at once, since
// subtracting the real calls' time would leave mostly their noise.
#include <malloc.h>

#include <thread>

#include "common.hpp"

namespace bench {
namespace {

namespace detail = streamguard::detail;

/// Opaque to the optimiser, as a real call is.
sg::Status nothing() noexcept {
  asm volatile("" ::: "memory");
  return {};
}

struct IdleGraphs : sg::Runtime::Graphs {
  using Real = sg::Runtime::Graphs;

  template <class Work>
  static sg::Status add(Node& /*node*/, const Place& /*at*/, const Work& /*work*/) noexcept {
    return nothing();
  }
  static sg::Status instantiate(Exec& exec, Graph graph, const detail::GraphProfile& /*profile*/,
                                sg::DeviceId on, bool priorities) noexcept {
    return Real::instantiate(exec, graph, {}, on, priorities);
  }
  static sg::Status launch(Exec /*exec*/, Stream /*stream*/) noexcept { return nothing(); }
};

struct Idle : sg::Runtime {
  using Graphs = IdleGraphs;

  static sg::Status take_last_error() noexcept { return nothing(); }
  static sg::Status take_erasable_error() noexcept { return nothing(); }
  static sg::Status save_device(DeviceState& state) noexcept {
    state = {};
    return nothing();
  }
  static bool is_selected(DeviceState /*state*/, sg::DeviceId /*device*/) noexcept { return true; }
  static sg::Status record_event(Event /*event*/, Stream /*stream*/) noexcept { return nothing(); }
  static sg::Status wait_event(Stream /*stream*/, Event /*event*/) noexcept { return nothing(); }
  static sg::Status write_count(Stream /*stream*/, void* address, std::uint64_t count) noexcept {
    static_cast<std::atomic<std::uint64_t>*>(address)->store(count, std::memory_order_release);
    return nothing();
  }
  static sg::Status capture_state(Stream /*stream*/, detail::CaptureState& state) noexcept {
    state = detail::CaptureState::none;
    return nothing();
  }
  static sg::Status capture_state_at_launch(Stream stream, detail::CaptureState& state) noexcept {
    return capture_state(stream, state);
  }
};

using idle = streamguard::Api<Idle>;

/// One operation is one command.
Case build_commands(int commands) {
  const auto build = [](int count) {
    auto buffer = take(idle::CommandBuffer::create(device));
    sg::Command last = take(buffer.add_kernel({test::set, {}, nullptr, 0}));
    for (int i = 1; i < count; ++i) last = take(buffer.add_kernel({test::set, {}, nullptr, 0}, {last}));
    ok(buffer.finalize());
  };
  return {commands, build};
}

TEST_CASE_METHOD(OnDevice, "Building and finalizing commands") {
  // Otherwise glibc may give only the larger case's memory back after each sample, and it alone faults pages
  // in.
  REQUIRE(mallopt(M_TRIM_THRESHOLD, 1 << 30) == 1);
  REQUIRE(mallopt(M_MMAP_THRESHOLD, 32 << 20) == 1);
  const int counts[] = {500, 5000, 60000};
  const auto times =
      interleave({build_commands(counts[0]), build_commands(counts[1]), build_commands(counts[2])}, 3);
  for (std::size_t i = 0; i < times.size(); ++i) {
    auto pair = std::pair{i, (i + 1) % times.size()};
    const std::string sizes =
        std::to_string(counts[pair.first]) + " and " + std::to_string(counts[pair.second]);
    if (median(times[pair.first]) < median(times[pair.second])) std::swap(pair.first, pair.second);
    figure("own share of each command, slower size / faster", times[pair.first], times[pair.second],
           at_most(2), sizes);
  }
}

constexpr std::size_t thread_count = 8;

/// Each of `threads` does the whole batch.
template <class Operation>
Case on_threads(std::size_t threads, const Operation& operation) {
  const auto run = [threads, operation](int count) {
    std::vector<std::thread> workers;
    workers.reserve(threads);
    for (std::size_t worker = 0; worker < threads; ++worker) {
      workers.emplace_back([&, worker] {
        ok(GPU(SetDevice)(device.value()));
        for (int i = 0; i < count; ++i) operation(worker);
      });
    }
    for (std::thread& worker : workers) worker.join();
  };
  return {quick() ? 100 : 200000, run};
}

template <class Operation>
void scaling(const char* variant, const Operation& operation) {
  const auto times = interleave({on_threads(thread_count, operation), on_threads(1, operation)}, 9);
  figure("own share, eight threads / one", times[0], times[1], at_most(1.5), variant);
}

TEST_CASE_METHOD(OnDevice, "Eight threads on separate streams") {
  if (!quick() && std::thread::hardware_concurrency() < thread_count) SKIP("needs eight cores");
  const auto body = [](idle::BorrowedStream stream) { ok(test::launch(stream.get(), test::noop)); };
  const auto provider = take(idle::ProviderStreams::create(sg::ProviderOptions{device}));
  const auto events = take(idle::EventPool::create(device));
  const auto pool = take(idle::StreamPool::create());
  const auto recorder = take(idle::GraphRecorder::create(device));
  const auto cache = take(idle::GraphCache::create(device, {thread_count, 0}));
  const auto idle_stream = take(idle::OwnedStream::create(device));
  std::vector<idle::OwnedStream> streams;
  std::vector<idle::Graph> graphs;
  for (std::size_t i = 0; i < thread_count; ++i) {
    streams.push_back(take(idle::OwnedStream::create(device)));
    graphs.push_back(take(recorder.record(body)));
  }

  scaling("runs of one provider", [&](std::size_t) {
    auto run = provider.begin_run();
    ok(run);
    ok(run->end(sg::Sync::no));
  });
  scaling("waits through one pool",
          [&](std::size_t i) { ok(events.wait(streams[i].borrow(), idle_stream.borrow())); });
  scaling("leases from one pool", [&](std::size_t) { ok(pool.acquire(device)); });
  scaling("launches", [&](std::size_t i) { ok(graphs[i].launch(streams[i].borrow())); });
  const auto run = [&](std::size_t i) { ok(cache.run(sg::GraphKey{}.value(i), streams[i].borrow(), body)); };
  // Recorded by one thread, the entries are neighbours on the heap.
  for (std::size_t i = 0; i < thread_count; ++i) run(i);
  scaling("hits in one cache", run);
}

}  // namespace
}  // namespace bench
