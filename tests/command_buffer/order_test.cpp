// Schedules, and a buffer's place among the other work of its stream.
#include <memory>
#include <thread>

#include "command_buffer/helpers.hpp"

namespace test::commands {
namespace {

/// Gives a command that fails to wait the time to overtake.
sg::Kernel dawdling() { return {noop, {1024, 256}}; }

}  // namespace

GPU_TEST("Every root waits for earlier work on the stream, and later work waits for every leaf") {
  // On HIP 5.2 each launch of a host node drops the one before, and that waits for a hardware queue.
  const bool relaunch_waits = !is_cuda && runtime_version() < 507;
  const std::chrono::milliseconds patience =
      relaunch_waits ? std::chrono::milliseconds{100} : Gate::default_deadline;
  for (const sg::CommandSchedule schedule : both_schedules) {
    Rig rig{schedule};
    const Buffer<int> sum{0};
    int* const copied = &rig.memory[6];
    int* const called = &rig.memory[8];
    int* const source = &rig.memory[10];
    must(rig.buffer.add_kernel(multiplying(rig.x, 5)));
    must(rig.buffer.add_kernel(multiplying(rig.y, 7)));
    must(rig.buffer.add_memset(rig.z, std::uint32_t{9}, 1));
    const Staging staging{sizeof(int)};
    const auto staged = must(rig.buffer.add_copy(staging.get(), source, sizeof(int)));
    must(rig.buffer.add_copy(copied, staging.get(), sizeof(int), {staged}));
    must(rig.buffer.add_host_callback(double_it, called));
    must(rig.buffer.finalize());
    for (int round = 0; round < 3; ++round) {
      std::fill(rig.memory.begin(), rig.memory.end(), -1);
      const Gate gate{patience};
      gate.hold(rig.stream.get());
      must(dawdling().launch(rig.stream.borrow()));
      must(sg::Kernel{fill_index, {1, 16}, rig.x, 16}.launch(rig.stream.borrow()));
      rig.submit();
      must(sg::Kernel{sum_predecessors, {}, sum.data(), rig.y, rig.z, copied, called}.launch(
          rig.stream.borrow()));
      gate.open();
      must(rig.stream.sync());
      CHECK(Ints{*rig.x, *rig.y, *rig.z, *copied, *called, sum[0]} == Ints{0, 14, 9, 10, 16, 50});
    }
  }
}

GPU_TEST("A copy from pageable memory sees what the callback before it wrote, after an update too") {
  for (const bool at_first : {true, false}) {
    CAPTURE(at_first);
    Rig rig;
    const auto pageable = std::make_unique<int>(1);
    const Staging staging{sizeof(int)};
    const auto slowly = [](void* number) {
      std::this_thread::sleep_for(std::chrono::milliseconds{5});
      double_it(number);
    };
    const auto doubled = must(rig.buffer.add_host_callback(slowly, pageable.get()));
    const auto copy =
        must(rig.buffer.add_copy(staging.get(), at_first ? pageable.get() : rig.y, sizeof(int), {doubled}));
    must(rig.buffer.add_copy(rig.x, staging.get(), sizeof(int), {copy}));
    must(rig.buffer.finalize());
    must(rig.buffer.begin_update());
    must(rig.buffer.update_copy(copy, staging.get(), pageable.get(), sizeof(int)));
    CHECK(rig.run() == 2);
    CHECK(rig.run() == 4);

    const RawCapture capture{rig.stream.get()};
    CHECK(naming(rig.buffer.submit(rig.stream.borrow()), "pageable") == Errc::stream_capturing);
  }
}

GPU_TEST("Pageable memory that a copy fills is read in its turn, by a copy and by a callback") {
  Rig rig;
  const auto pageable = std::make_unique<int>(0);
  const Staging first{sizeof(int)};
  const Staging second{sizeof(int)};
  sg::CommandBuffer& buffer = rig.buffer;
  auto last = must(buffer.add_kernel(dawdling()));
  last = must(buffer.add_kernel(adding(rig.x, 1), {last}));
  last = must(buffer.add_copy(first.get(), rig.x, sizeof(int), {last}));
  last = must(buffer.add_copy(pageable.get(), first.get(), sizeof(int), {last}));
  last = must(buffer.add_copy(second.get(), pageable.get(), sizeof(int), {last}));
  last = must(buffer.add_copy(rig.y, second.get(), sizeof(int), {last}));
  must(buffer.add_host_callback(negate_it, pageable.get(), {last}));
  for (int round = 1; round <= 3; ++round) {
    rig.run();
    CHECK(Ints{*rig.y, *pageable} == Ints{round, -round});
  }
}

GPU_TEST("Every successor of a fork waits for it, even beside successors that are joins") {
  for (const std::size_t joins : {1U, 4U}) {
    const Buffer<int> seen{0, 2 * joins};
    Rig rig;
    const auto fork = must(rig.buffer.add_kernel(setting(rig.x, 3)));
    const auto other = must(rig.buffer.add_kernel(setting(rig.y, 5)));
    Ints expected;
    for (std::size_t i = 0; i < seen.size(); ++i) {
      const bool joining = i < joins;
      const sg::Command after[] = {fork, other};
      must(rig.buffer.add_kernel(
          {sum_predecessors, {}, &seen[i], rig.x, joining ? rig.y : nullptr, nullptr, nullptr},
          {after, joining ? 2U : 1U}));
      expected.push_back(joining ? 9 : 4);
    }
    must(rig.buffer.finalize());
    const Gate gate;
    gate.hold(rig.stream.get());
    must(dawdling().launch(rig.stream.borrow()));
    rig.submit();
    gate.open();
    must(rig.stream.sync());
    CHECK(Ints(seen.begin(), seen.end()) == expected);
  }
}

GPU_TEST("Independent commands overlap under the concurrent schedule") {
  const Buffer<detail::GateSlot> slot{0};
  Rig rig;
  const auto root = must(rig.buffer.add_empty());
  constexpr std::uint64_t ten_seconds = 10'000'000'000;
  must(rig.buffer.add_kernel({detail::wait_at_gate, {}, slot.data(), 1, ten_seconds}, {root}));
  must(rig.buffer.add_kernel(setting(reinterpret_cast<int*>(&slot[0].released), 1), {root}));
  preload_kernels();
  rig.run();
  CHECK(slot[0].released == 1);
  CHECK(slot[0].expired == 0);
}

GPU_TEST("The serial schedule makes one chain in the order of insertion, nested commands included") {
  Rig rig{sg::CommandSchedule::serial};
  auto child = nested_buffer();
  must(child.add_kernel(multiplying(rig.x, 5)));
  must(child.add_kernel(adding(rig.x, 2)));
  const auto root = must(rig.buffer.add_kernel(setting(rig.x, 3)));
  must(rig.buffer.add_nested(child, {root}));
  must(rig.buffer.add_kernel(multiplying(rig.x, 10), {root}));
  const tap::Log log;
  CHECK(rig.run() == 170);
  CHECK(instantiated(log).nodes == 4);
  CHECK(instantiated(log).is_chain);
}

GPU_TEST("Threads can submit one buffer at once, and its launches do not overlap") {
  Rig rig;
  const auto copy =
      must(rig.buffer.add_kernel({sum_predecessors, {}, rig.y, rig.x, nullptr, nullptr, nullptr}));
  must(rig.buffer.add_kernel({sum_predecessors, {}, rig.x, rig.y, nullptr, nullptr, nullptr}, {copy}));
  must(rig.buffer.finalize());
  const auto other = must(sg::OwnedStream::create(gpu0));
  std::thread thread{[&] {
    for (int i = 0; i < 50; ++i) must(rig.buffer.submit(other.borrow()));
  }};
  for (int i = 0; i < 50; ++i) rig.submit();
  thread.join();
  must(other.sync());
  CHECK(rig.run() == 202);
}

GPU_TEST("A submit into a capture is recorded in its place, with the latest arguments, and does not run") {
  Rig rig;
  const auto root = must(rig.buffer.add_kernel(multiplying(rig.x, 2)));
  const auto left = must(rig.buffer.add_copy(rig.y, rig.x, sizeof(int), {root}));
  const auto right = must(rig.buffer.add_trace(launching({adding(rig.z, 1)}), {root}));
  must(rig.buffer.add_kernel(adding(rig.x, 1), {left, right}));
  must(rig.buffer.finalize());
  must(rig.buffer.begin_update());
  must(rig.buffer.update_kernel(root, multiplying(rig.x, 5)));
  must(rig.buffer.finalize());

  const auto recorder = must(sg::GraphRecorder::create(gpu0));
  const tap::Log log;
  const auto graph = must(recorder.record(Body{[&](sg::Recording& recording) {
    must(setting(rig.x, 3).launch(recording.stream()));
    must(rig.buffer.submit(recording.stream()));
    return multiplying(rig.x, 10).launch(recording.stream());
  }}));
  CHECK(log.count("GraphLaunch") == 0);
  must(rig.buffer.close());
  for (const int launches : {1, 2}) {
    must(graph.launch(rig.stream.borrow()));
    must(rig.stream.sync());
    CHECK(rig.xyz() == Ints{160, 15, launches});
  }
}

GPU_TEST("A buffer with attachments joins only a capture that can keep them") {
  auto attached = std::make_shared<int>();
  Rig rig;
  must(rig.buffer.add_kernel(adding(rig.x, 1)));
  must(rig.buffer.attach(attached));
  must(rig.buffer.finalize());
  const Body submit = [&](sg::Recording& recording) { return rig.buffer.submit(recording.stream()); };
  {
    const RawCapture raw{rig.stream.get()};
    CHECK(rig.buffer.submit(rig.stream).code() == Errc::attachments_not_kept);
  }
  const auto graph = must(must(sg::GraphRecorder::create(gpu0)).record(submit));
  must(rig.buffer.close());
  CHECK(attached.use_count() > 1);
}

GPU_TEST("A buffer's whole life leaves a caller's global capture intact") {
  Rig rig;
  const auto captured = must(sg::OwnedStream::create(gpu0));
  RawCapture capture{captured.get()};
  const auto kernel = must(rig.buffer.add_kernel(adding(rig.x, 1)));
  const auto trace = must(rig.buffer.add_trace(launching({multiplying(rig.x, 2)}), {kernel}));
  CHECK(rig.run() == 2);
  must(rig.buffer.begin_update());
  must(rig.buffer.update_kernel(kernel, adding(rig.x, 3)));
  must(rig.buffer.update_trace(trace, launching({multiplying(rig.x, 4)})));
  CHECK(rig.run() == 20);
  must(rig.buffer.submit(captured.borrow()));
  must(rig.buffer.close());

  CHECK(*rig.x == 20);
  capture.replay();
  CHECK(*rig.x == 92);
}

}  // namespace test::commands
