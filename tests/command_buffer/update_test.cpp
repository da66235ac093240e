// What updates cost, and what is left after one fails.
#include <climits>
#include <memory>
#include <optional>

#include "command_buffer/helpers.hpp"
#include "support/allocations.hpp"

namespace test::commands {

GPU_TEST("Restating every kind of command unchanged makes no runtime call and no allocation") {
  const auto event = must(sg::Event::create(gpu0));
  Rig rig;
  auto& buffer = rig.buffer;
  const Body body = launching({adding(rig.x, 1)});
  const sg::Kernel packed = adding_from_module(rig.x, 1);
  auto child = nested_buffer();
  must(child.add_trace(body, {must(child.add_kernel(adding(rig.x, 1)))}));
  must(child.attach(std::make_shared<int>()));
  const sg::Command commands[] = {
      must(buffer.add_kernel(adding(rig.x, 1))),
      must(buffer.add_kernel(packed)),
      must(buffer.add_copy(rig.y, rig.x, 4)),
      must(buffer.add_memset(rig.z, std::uint16_t{1}, 4)),
      must(buffer.add_host_callback(double_it, rig.x)),
      must(buffer.add_event_record(event)),
      must(buffer.add_event_wait(event)),
      must(buffer.add_nested(child)),
      must(buffer.add_trace(sg::GraphKey{1}.buffer(rig.x, 4), body)),
  };
  must(buffer.finalize());

  const tap::Log log;
  const Allocations allocations;
  must(buffer.begin_update());
  must(buffer.update_kernel(commands[0], adding(rig.x, 1)));
  must(buffer.update_kernel(commands[1], packed));
  must(buffer.update_copy(commands[2], rig.y, rig.x, 4));
  must(buffer.update_memset(commands[3], rig.z, std::uint16_t{1}, 4));
  must(buffer.update_host_callback(commands[4], double_it, rig.x));
  must(buffer.update_event_record(commands[5], event));
  must(buffer.update_event_wait(commands[6], event));
  must(buffer.update_nested(commands[7], child));
  must(buffer.update_trace(commands[8], sg::GraphKey{1}.buffer(rig.x, 4), body));
  must(buffer.finalize());
  const std::size_t allocated = allocations.count();
  CHECK(allocated == 0);
  CHECK(log.names().empty());
}

GPU_TEST("Changing one kernel of many, nested or not, patches one node; in steady state nothing is created") {
  if (!must(sg::graph_capabilities()).kernel_updates) SKIP("every update is a rebuild");
  Rig rig;
  const auto child_adding = [&](int by) {
    auto child = nested_buffer();
    must(child.add_kernel(adding(rig.y, by), {must(child.add_kernel(adding(rig.z, 1)))}));
    return child;
  };
  const auto nested = must(rig.buffer.add_nested(child_adding(1)));
  std::vector<sg::Command> kernels;
  kernels.reserve(50);
  for (int i = 0; i < 50; ++i)
    kernels.push_back(must(rig.buffer.add_kernel(adding(rig.x, 1), {i == 0 ? nested : kernels.back()})));
  rig.run();
  const sg::CommandBuffer children[] = {child_adding(2), child_adding(3), child_adding(4)};
  for (int round = 0; round < 3; ++round) {
    const tap::Log log;
    const Allocations allocations;
    must(rig.buffer.begin_update());
    must(rig.buffer.update_nested(nested, children[round]));
    for (const sg::Command kernel : kernels) {
      must(rig.buffer.update_kernel(kernel, adding(rig.x, kernel == kernels[20] ? 100 + round : 1)));
    }
    rig.run();
    const std::size_t allocated = allocations.count();
    CHECK(log.count("GraphExecKernelNodeSetParams") == 2);
    CHECK(log.creations() == 0);
    if (round > 0) CHECK(allocated == 0);
  }
  CHECK(rig.xyz() == Ints{500, 10, 4});
}

GPU_TEST("A queued launch keeps its old arguments, whether the update patches the graph or rebuilds it") {
  for (const bool with_callback : {false, true}) {
    const Buffer<int> seen{0, 4};
    const Staging staging{seen.bytes()};
    int* const copies = static_cast<int*>(staging.get());
    Rig rig;
    auto& buffer = rig.buffer;
    const auto fill = must(buffer.add_memset(rig.x, std::uint32_t{1}, 1));
    const auto kernel = must(buffer.add_kernel(adding(rig.x, 10), {fill}));
    const auto trace = must(buffer.add_trace(launching({adding(rig.x, 100)}), {kernel}));
    const auto call =
        must(with_callback ? buffer.add_host_callback(double_it, rig.x, {trace}) : buffer.add_empty({trace}));
    const auto copy = must(buffer.add_copy(copies, rig.x, sizeof(int), {call}));
    must(buffer.finalize());
    const Gate gate;
    gate.hold(rig.stream.get());
    rig.submit();
    must(buffer.begin_update());
    must(buffer.update_memset(fill, rig.x, std::uint32_t{2}, 1));
    must(buffer.update_kernel(kernel, adding(rig.x, 20)));
    must(buffer.update_trace(trace, launching({adding(rig.x, 300)})));
    if (with_callback) must(buffer.update_host_callback(call, negate_it, rig.x));
    must(buffer.update_copy(copy, copies + 2, rig.x, sizeof(int)));
    must(buffer.finalize());
    rig.submit();
    CHECK_FALSE(gate.expired());
    gate.open();
    detail::check(GPU(MemcpyAsync)(seen.data(), copies, seen.bytes(), GPU(MemcpyDefault), rig.stream.get()),
                  "reading the copies");
    must(rig.stream.sync());
    CHECK(Ints{seen[0], seen[2]} == (with_callback ? Ints{222, -322} : Ints{111, 322}));
  }
}

namespace {

/// Sets x and y to 1, and is in an update that has set x to 2.
struct HalfUpdated : Rig {
  HalfUpdated() {
    run();
    must(buffer.begin_update());
    must(buffer.update_kernel(first, setting(x, 2)));
  }
  const sg::Command first = must(buffer.add_kernel(setting(x, 1)));
  const sg::Command second = must(buffer.add_kernel(setting(y, 1), {first}));
};

}  // namespace

GPU_TEST("A cancelled update leaves the buffer wholly old") {
  HalfUpdated rig;
  must(rig.buffer.update_kernel(rig.first, setting(rig.x, 3)));
  must(rig.buffer.cancel_update());
  CHECK(rig.run() == 1);
  must(rig.buffer.begin_update());
  must(rig.buffer.update_kernel(rig.first, setting(rig.x, 3)));
  CHECK(rig.run() == 3);
}

GPU_TEST("One refused command undoes the whole update") {
  for (const Errc expected : {Errc::invalid_argument, Errc::incompatible}) {
    HalfUpdated rig;
    const sg::Status status = expected == Errc::incompatible
                                  ? rig.buffer.update_copy(rig.second, rig.y, rig.x, 4)
                                  : rig.buffer.update_kernel(rig.second, {noop, {0, 1}});
    CHECK(status.code() == expected);
    CHECK(code(rig.buffer.finalize()) == expected);
    CHECK(rig.buffer.state() == sg::CommandBufferState::finalized);
    CHECK(rig.run() == 1);
  }
}

GPU_TEST("Stating a refused command again, even unchanged, saves the update") {
  HalfUpdated rig;
  CHECK(code(rig.buffer.update_kernel(rig.second, {noop, {0, 1}})) == Errc::invalid_argument);
  must(rig.buffer.update_kernel(rig.second, setting(rig.y, 1)));
  CHECK(rig.run() == 2);
}

GPU_TEST("If the runtime refuses half of an update, the buffer does not launch until an update succeeds") {
  if (!must(sg::graph_capabilities()).kernel_updates) SKIP("every update is a rebuild");
  HalfUpdated rig;
  must(rig.buffer.update_kernel(rig.second, oversized(rig.y)));
  const sg::Status status = rig.buffer.finalize();
  CHECK(status.native() != 0);
  CHECK_THAT(status.message(), ContainsSubstring("command 1 (kernel)"));
  CHECK(code(rig.buffer.submit(rig.stream.borrow())) == Errc::invalid_state);
  must(rig.buffer.begin_update());
  rig.run();
  CHECK(rig.xyz() == Ints{1, 1, 0});
}

GPU_TEST(
    "Whichever runtime call of an update fails, the buffer is wholly new, wholly old, or does not launch") {
  for (const bool rebuilds : {false, true}) {
    int failures = 0;
    for (bool fired = true; fired; failures += fired ? 1 : 0) {
      HalfUpdated rig;
      *rig.y = 0;
      must(rig.buffer.update_kernel(rig.second, rebuilds ? adding_from_module(rig.y, 2) : setting(rig.y, 2)));
      std::optional<tap::Fault> fault{std::in_place, failures + 1};
      const bool updated = rig.buffer.finalize().ok();
      fired = fault->fired();
      INFO(fault->name());
      fault.reset();
      static_cast<void>(take_reports());
      if (const sg::Status status = rig.buffer.submit(rig.stream.borrow()); !status.ok()) {
        CHECK((!updated && status.code() == Errc::invalid_state));
        must(rig.buffer.begin_update());
        rig.run();
      }
      must(rig.stream.sync());
      CHECK(rig.xyz() == (updated ? Ints{2, 2, 0} : Ints{1, 1, 0}));
    }
    CHECK(failures >= 4);
  }
}

GPU_TEST("Memory stays level over 10,000 updates, because HIP's graph is rebuilt now and then") {
  Rig rig;
  const auto kernel = must(rig.buffer.add_kernel(setting(rig.x, 0)));
  rig.run();
  const tap::Live before = tap::live();
  const tap::Log log;
  // HIP frees an old graph on a thread of its own, so the peaks vary and the floors do not.
  long floors[4] = {LONG_MAX, LONG_MAX, LONG_MAX, LONG_MAX};
  constexpr int updates = 10'000;
  for (int i = 1; i <= updates; ++i) {
    must(rig.buffer.begin_update());
    must(rig.buffer.update_kernel(kernel, setting(rig.x, i)));
    must(rig.buffer.finalize());
    if (i % 500 == 0 && rig.run() != i) FAIL("update " << i << " was lost");
    long& floor = floors[(i - 1) * 4 / updates];
    floor = std::min(floor, vgpu::allocated_bytes());
  }
  must(rig.buffer.release_queue().drain());
  CHECK(floors[3] <= floors[1]);
  CHECK(tap::live().execs == before.execs);
  CHECK(tap::live().graphs == before.graphs);
  CHECK(log.count("GraphInstantiate") >= (is_cuda ? 0 : 1));
  if (must(sg::graph_capabilities()).kernel_updates)
    CHECK(log.count("GraphInstantiate") <= (is_cuda ? 0 : updates / 1000));
}

}  // namespace test::commands
