// Empty commands, empty buffers and empty traces.

#include "command_buffer/helpers.hpp"

namespace test::commands {

GPU_TEST("An empty command can come before a kernel") {
  Rig rig;
  must(rig.buffer.add_kernel(adding(rig.x, 3), {must(rig.buffer.add_empty())}));
  CHECK(rig.run() == 3);
}

GPU_TEST("An empty command can be the only one, and gets no second") {
  Rig rig;
  must(rig.buffer.add_empty());
  const tap::Log log;
  rig.run();
  CHECK(rig.buffer.size() == 1);
  CHECK(instantiated(log).nodes == 1);
  CHECK(log.count("GraphLaunch") == 1);
}

GPU_TEST("Empty commands can form a chain") {
  Rig rig;
  auto last = must(rig.buffer.add_empty());
  for (int i = 0; i < 3; ++i) last = must(rig.buffer.add_empty({last}));
  must(rig.buffer.add_kernel(adding(rig.x, 3), {last}));
  const tap::Log log;
  CHECK(rig.run() == 3);
  CHECK(instantiated(log).nodes == 5);
  CHECK(instantiated(log).is_chain);
}

GPU_TEST("An empty command is a barrier between two kernels") {
  Rig rig;
  const auto barrier = must(rig.buffer.add_empty({must(rig.buffer.add_kernel(setting(rig.x, 3)))}));
  must(rig.buffer.add_kernel(multiplying(rig.x, 5), {barrier}));
  const tap::Log log;
  CHECK(rig.run() == 15);
  CHECK(instantiated(log).is_chain);
}

GPU_TEST("Finalizing a buffer with no commands inserts an empty one, which is like any other") {
  Rig rig;
  CHECK(rig.buffer.size() == 0);
  const tap::Log log;
  rig.run();
  CHECK(log.count("GraphAddEmptyNode") == 1);
  CHECK(instantiated(log).nodes == 1);
  REQUIRE(rig.buffer.size() == 1);
  const auto inserted = rig.buffer.commands().front();
  CHECK(must(rig.buffer.describe(inserted)).kind == sg::CommandKind::empty);
  must(rig.buffer.set_label(inserted, "idle"));
  CHECK_THAT(rig.buffer.to_dot(), ContainsSubstring(R"(n0 [label="idle\nempty"])"));
}

GPU_TEST("A finalize that fails takes its empty command back") {
  Rig rig;
  {
    const tap::Fault fault{"GraphInstantiate"};
    CHECK(code(rig.buffer.finalize()) == Errc::runtime_error);
  }
  CHECK(rig.buffer.size() == 0);
  must(rig.buffer.add_kernel(adding(rig.x, 1)));
  CHECK(rig.run() == 1);
}

GPU_TEST("A trace that captures nothing is an error by default") {
  Rig rig;
  CHECK(code(rig.buffer.add_trace(launching({}))) == Errc::capture_empty);
  CHECK(rig.buffer.size() == 0);
  const auto trace = must(rig.buffer.add_trace(launching({adding(rig.x, 1)})));
  must(rig.buffer.finalize());
  must(rig.buffer.begin_update());
  CHECK(code(rig.buffer.update_trace(trace, launching({}))) == Errc::capture_empty);
}

GPU_TEST("An empty trace is by option a no-op that keeps the order, and can gain work later") {
  Rig rig;
  const auto trace = must(
      rig.buffer.add_trace(launching({}), {must(rig.buffer.add_kernel(setting(rig.x, 3)))}, allow_empty));
  must(rig.buffer.add_kernel(multiplying(rig.x, 5), {trace}));
  const tap::Log log;
  CHECK(rig.run() == 15);
  CHECK(instantiated(log).is_chain);
  must(rig.buffer.begin_update());
  must(rig.buffer.update_trace(trace, launching({adding(rig.x, 1)})));
  CHECK(rig.run() == 20);
  must(rig.buffer.begin_update());
  must(rig.buffer.update_trace(trace, launching({}), allow_empty));
  CHECK(rig.run() == 15);
}

GPU_TEST(
    "A nested buffer that is empty, or holds an empty trace, keeps the order and can be the only command") {
  sg::CommandBuffer children[] = {nested_buffer(), nested_buffer(), nested_buffer()};
  must(children[1].finalize());
  must(children[2].add_trace(launching({}), {}, allow_empty));
  for (const auto& child : children) {
    Rig between;
    const auto nested =
        must(between.buffer.add_nested(child, {must(between.buffer.add_kernel(setting(between.x, 3)))}));
    must(between.buffer.add_kernel(multiplying(between.x, 5), {nested}));
    const tap::Log log;
    CHECK(between.run() == 15);
    CHECK(instantiated(log).is_chain);

    Rig alone;
    must(alone.buffer.add_nested(child));
    alone.run();
    CHECK(instantiated(log).nodes == 1);
  }
}

}  // namespace test::commands
