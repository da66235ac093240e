#include <dlfcn.h>

#include <array>
#include <atomic>
#include <deque>
#include <numeric>
#include <thread>
#include <vector>

#include "helpers.hpp"
#include "hip_ext.hpp"
#include "support/threads.hpp"
#include "virtual_gpu/stand_in.hpp"

void stood_in_for(int* p, double by);
void padded(char first, long second, short third);

namespace vgpu_test {

TEST_CASE("A kernel runs on its stream's GPU") {
  REQUIRE(vgpu::active());
  for (int device = test::device_count() - 1; device >= 0; --device) {
    HIP_OK(hipSetDevice(device));
    const test::Buffer<int> ran_on{device};
    const Stream stream;
    ran_on[0] = -2;
    const long before = vgpu::kernel_runs("report_device", device);
    HIP_OK(test::launch(stream, test::report_device, ran_on.data()));
    stream.sync();
    CHECK(ran_on[0] == device);
    CHECK(vgpu::kernel_runs("report_device", device) == before + 1);
  }
}

TEST_CASE("A twin runs once for each thread and sees the launch's shape") {
  const test::Shape shape{{3, 2, 4}, {5, 6, 7}, 96};
  constexpr int threads = 3 * 2 * 4 * 5 * 6 * 7;
  const test::Buffer<int> indices{0, threads + 1};
  const test::Buffer<test::LaunchReport> report{0};
  const Stream stream;
  test::preload_kernels();
  HIP_OK(test::launch(stream, shape, test::fill_index, indices.data(), threads + 1));
  HIP_OK(test::launch(stream, shape, test::add, &indices[threads], 1));
  HIP_OK(test::launch(stream, shape, test::report_launch, report.data()));
  stream.sync();
  std::vector<int> expected(threads + 1);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(std::equal(expected.begin(), expected.end(), indices.begin()));
  const auto& r = report[0];
  CHECK(std::array{r.grid_x, r.grid_y, r.grid_z, r.block_x, r.block_y, r.block_z, r.dynamic_shared_bytes} ==
        std::array{3U, 2U, 4U, 5U, 6U, 7U, 96U});
}

TEST_CASE("A launch that is sized in threads ends with a partial block") {
  const test::Buffer<int> total{0};
  const Stream stream;
  int* target = total.data();
  int by = 1;
  std::array<void*, 2> arguments{&target, &by};
  const hipError_t error = hipExtModuleLaunchKernel(test::module_add(), 100, 3, 1, 64, 2, 1, 0, stream,
                                                    arguments.data(), nullptr, nullptr, nullptr, 0);
  if (error == hipErrorInvalidValue && HIP_VERSION_MAJOR >= 6) {
    static_cast<void>(hipGetLastError());
    SKIP("this hipcc marks its kernels as taking only whole blocks");
  }
  HIP_OK(error);
  stream.sync();
  CHECK(total[0] == 300);
}

TEST_CASE("A stand-in is called once for a launch, in its place, and the last one given counts") {
  const test::Buffer<int> value{0};
  const Stream stream;
  for (const int step : {1, 2}) {
    REQUIRE(vgpu::stand_in("stood_in_for", [step](const vgpu::Launch& launch, int* p) {
      *p = *p * 100 + step * static_cast<int>(launch.grid.y * launch.block.x);
    }));
    HIP_OK(test::launch(stream, test::set, value.data(), 5));
    HIP_OK(test::launch(stream, test::Shape{{1, 3}, {4}}, stood_in_for, value.data(), 0.5));
    stream.sync();
    CHECK(value[0] == 500 + step * 12);
  }
}

TEST_CASE("A stand-in learns its kernel's name and the bytes of its arguments, with zeroes between them") {
  struct Seen {
    std::string name, symbol, arguments;
  };
  static Seen seen;
  REQUIRE(vgpu::stand_in("padded", [](const vgpu::Launch& launch) {
    seen = {launch.name, launch.symbol, {launch.arguments, launch.argument_bytes}};
  }));
  const Stream stream;
  HIP_OK(test::launch(stream, padded, 'a', 0x3837363534333231, 0x6362));
  stream.sync();
  CHECK(seen.name == "padded(char, long, short)");
  CHECK(seen.symbol == "_Z6paddedcls");
  CHECK(seen.arguments == "a" + std::string(7, '\0') + "12345678bc");
}

TEST_CASE("Arguments of mixed sizes and alignments reach the twin") {
  const test::Buffer<test::MixedArguments> out{0};
  const Stream stream;
  HIP_OK(test::launch(stream, test::echo_arguments, 'c', out.data(), -2, 0.5, {'t', 1.25, 7}, -9, ~0ULL - 1));
  stream.sync();
  CHECK(out[0].c == 'c');
  CHECK(out[0].s == -2);
  CHECK(out[0].d == 0.5);
  CHECK(out[0].payload.tag == 't');
  CHECK(out[0].payload.weight == 1.25);
  CHECK(out[0].payload.count == 7);
  CHECK(out[0].i == -9);
  CHECK(out[0].u == ~0ULL - 1);
}

TEST_CASE("A function from a loaded module has a twin on every GPU") {
  for (int device = test::device_count() - 1; device >= 0; --device) {
    HIP_OK(hipSetDevice(device));
    const test::Buffer<int> value{device};
    const Stream stream;
    int* target = value.data();
    int by = 5;
    std::array<void*, 2> arguments{&target, &by};
    HIP_OK(hipModuleLaunchKernel(test::module_add(), 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr));
    stream.sync();
    CHECK(value[0] == 5);
  }
}

TEST_CASE("A plugin brings its twins and can be unloaded and loaded again") {
  const test::Buffer<int> values{0, 6};
  values[5] = 1;
  for (const int expected : {3, 9}) {
    void* const plugin = dlopen(VGPU_TEST_PLUGIN, RTLD_NOW | RTLD_LOCAL);
    REQUIRE(plugin != nullptr);
    HIP_OK(
        reinterpret_cast<hipError_t (*)(int*, unsigned)>(dlsym(plugin, "triple_and_wait"))(values.data(), 6));
    CHECK(values[5] == expected);
    REQUIRE(dlclose(plugin) == 0);
    CHECK(dlopen(VGPU_TEST_PLUGIN, RTLD_NOW | RTLD_NOLOAD) == nullptr);
  }
}

TEST_CASE("A gate holds its streams, their copies and their waiters, and no other stream") {
  constexpr std::size_t count = 1 << 18;  // enough for the copy engine
  const test::Buffer<int> values{0, count};
  const test::Buffer<int> copy{1, count};
  const test::Buffer<int> other{0, count};
  std::deque<Stream> held(12);
  const Stream waiter;
  const Stream unrelated;
  hipEvent_t event = nullptr;
  HIP_OK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
  HIP_OK(hipMemcpyAsync(copy.data(), other.data(), copy.bytes(), hipMemcpyDefault, unrelated));
  unrelated.sync();

  const test::Gate gate;
  for (std::size_t i = 0; i < held.size(); ++i) {
    gate.hold(held[i]);
    HIP_OK(test::launch(held[i], test::set, &values[i], 2));
  }
  HIP_OK(hipEventRecord(event, held[0]));
  HIP_OK(hipStreamWaitEvent(waiter, event, 0));
  HIP_OK(test::launch(waiter, test::mul, values.data(), 3));
  HIP_OK(hipMemcpyAsync(copy.data(), values.data(), sizeof(int), hipMemcpyDefault, waiter));
  HIP_OK(test::launch(unrelated, test::set, other.data(), 1));
  HIP_OK(hipMemcpyAsync(&copy[1], other.data(), copy.bytes() - sizeof(int), hipMemcpyDefault, unrelated));
  unrelated.sync();
  CHECK(copy[1] == 1);
  CHECK(std::accumulate(values.begin(), values.begin() + held.size(), 0) == 0);
  CHECK(hipStreamQuery(waiter) == hipErrorNotReady);
  CHECK_FALSE(gate.is_open());

  gate.open();
  waiter.sync();
  CHECK(copy[0] == 6);
  CHECK(gate.is_open());
  CHECK_FALSE(gate.expired());
  HIP_OK(hipEventDestroy(event));
}

TEST_CASE("A gate lets go at its deadline and says so") {
  const Stream stream;
  const test::Gate gate{std::chrono::milliseconds{5}};
  gate.hold(stream);
  stream.sync();
  CHECK(gate.expired());
  CHECK_FALSE(gate.is_open());
}

TEST_CASE("A destroyed gate stays open for work that reaches it later") {
  const Stream stream;
  const test::Gate first;
  first.hold(stream);
  test::Gate{}.hold(stream);
  const test::Gate in_the_same_slot;
  first.open();
  stream.sync();
  CHECK_FALSE(in_the_same_slot.expired());
  CHECK_FALSE(in_the_same_slot.is_open());
}

TEST_CASE("A thousand graph launches and event records queue behind a gate") {
  const test::Buffer<int> total{0};
  const Stream stream;
  const Graph graph{stream, [&] {
                      for (int node = 0; node < 4; ++node) {
                        HIP_OK(test::launch(stream, test::add, total.data(), 1));
                      }
                    }};
  std::vector<hipEvent_t> events(1000);
  const test::Gate gate;
  gate.hold(stream);
  for (hipEvent_t& event : events) {
    HIP_OK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    graph.launch(stream);
    HIP_OK(hipEventRecord(event, stream));
  }
  CHECK_FALSE(gate.expired());
  CHECK(total[0] == 0);
  gate.open();
  stream.sync();
  CHECK(total[0] == 4000);
  for (hipEvent_t event : events) {
    HIP_OK(hipEventDestroy(event));
  }
}

TEST_CASE("Threads keep their streams' order through kernels, callbacks and every kind of wait", "[queues]") {
  constexpr unsigned rounds = 150;
  struct Lane {
    Stream stream;
    test::Buffer<unsigned> hash{0};
    unsigned expected = 0;
    int faults = 0;
  };
  // A callback runs instrumented code on another thread, so a race detector checks these waits too.
  const auto step = [](hipStream_t, hipError_t, void* hash) { ++*static_cast<unsigned*>(hash); };
  const auto drive = [&](Lane& lane) {
    const auto must = [&](hipError_t error) { lane.faults += error != hipSuccess ? 1 : 0; };
    unsigned* const hash = lane.hash.data();
    hipEvent_t event = nullptr;
    must(hipEventCreate(&event));
    for (unsigned round = 0; round < rounds; ++round) {
      *hash += round;
      must(test::launch(lane.stream, test::combine, hash, hash, nullptr, round));
      must(hipStreamAddCallback(lane.stream, step, hash, 0));
      must(test::launch(lane.stream, test::combine, hash, nullptr, hash, round));
      must(hipEventRecord(event, lane.stream));
      while (round % 3 == 2 && hipEventQuery(event) == hipErrorNotReady) {
        std::this_thread::yield();
      }
      if (round % 3 != 2) {
        must(round % 3 == 0 ? hipStreamSynchronize(lane.stream) : hipEventSynchronize(event));
      }
      lane.expected = test::combined(0, test::combined(lane.expected + round, 0, round) + 1, round);
      lane.faults += *hash != lane.expected ? 1 : 0;
    }
    must(hipEventDestroy(event));
  };
  test::preload_kernels();
  std::deque<Lane> lanes(6);
  test::in_threads(static_cast<int>(lanes.size()), [&](int i) { drive(lanes[static_cast<std::size_t>(i)]); });
  for (const Lane& lane : lanes) {
    CHECK(lane.faults == 0);
  }
}

TEST_CASE("Each thread's packets are counted") {
  test::preload_kernels();
  const auto launch_two = [] {
    for (int i = 0; i < 2; ++i) HIP_OK(test::launch(nullptr, test::noop));
  };
  launch_two();
  const long before = vgpu::queued_packets();
  test::on_new_thread(launch_two);
  CHECK(vgpu::queued_packets() == before);
  launch_two();
  CHECK(vgpu::queued_packets() >= before + 2);
  HIP_OK(hipDeviceSynchronize());
}

TEST_CASE("Signals, queues and bytes are counted and stay level as streams come and go") {
  const auto counts = [] {
    return std::array{vgpu::live_signals(), vgpu::live_queues(), vgpu::allocated_bytes()};
  };
  const auto cycle = [&] {
    // HIP pools ordinary queues, but a stream with a mask has one of its own.
    const std::uint32_t mask = 1;
    hipStream_t stream = nullptr;
    HIP_OK(hipExtStreamCreateWithCUMask(&stream, 1, &mask));
    HIP_OK(test::launch(stream, test::noop));
    HIP_OK(hipStreamSynchronize(stream));
    const auto during = counts();
    HIP_OK(hipStreamDestroy(stream));
    return during;
  };
  cycle();
  const auto before = counts();
  const auto during = cycle();
  constexpr long cycles = 50;
  for (long i = 0; i < cycles; ++i) {
    cycle();
  }
  // HIP 5 never destroys one of each stream's signals, nor 5.7 the queue of a stream with a mask.
  const int version = test::runtime_version();
  const std::array<long, 3> leaked{version < 600 ? cycles : 0, version == 507 ? cycles : 0, 0};
  // The handler thread may still hold the last stream's objects, but not those of fifty.
  for (std::size_t i = 0; i < before.size(); ++i) {
    CAPTURE(i);
    CHECK(during[i] > before[i]);
    CHECK(counts()[i] <= during[i] + leaked[i]);
  }
}

}  // namespace vgpu_test
