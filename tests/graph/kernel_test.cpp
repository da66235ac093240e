#include <cstddef>

#include "helpers.hpp"

namespace graph_test {
namespace {

struct AddArguments {
  int* cell;
  int by;
};

sg::Kernel module_kernel(int* cell, int by) {
  const AddArguments arguments{cell, by};
  return sg::Kernel::packed(test::module_add(), {}, &arguments, offsetof(AddArguments, by) + sizeof by);
}

}  // namespace

GPU_TEST("A kernel is launched with its configuration and a copy of its arguments") {
  const Rig rig;
  const test::Buffer<test::LaunchReport> report{0};
  const test::Buffer<test::MixedArguments> echo{0};
  const sg::Kernel shaped{test::report_launch, {{2, 3, 4}, {5, 6, 7}, 64}, report.data()};
  const sg::Kernel mixed{test::echo_arguments, {}, 'c', echo.data(), 2, 0.5, {'t', 1.5, 3}, 4, 1ULL << 40U};
  const Body body = doing([&](sg::BorrowedStream stream) {
    must(shaped.launch(stream));
    must(mixed.launch(stream));
    must(sg::Kernel{test::noop, {}}.launch(stream));
  });
  rig.run(rig.record(body));
  const test::LaunchReport& r = report[0];
  CHECK(std::vector{r.grid_x, r.grid_y, r.grid_z, r.block_x, r.block_y, r.block_z, r.dynamic_shared_bytes} ==
        std::vector{2U, 3U, 4U, 5U, 6U, 7U, 64U});
  const test::MixedArguments& m = echo[0];
  CHECK((m.c == 'c' && m.s == 2 && m.d == 0.5 && m.i == 4 && m.u == 1ULL << 40U));
  CHECK((m.payload.tag == 't' && m.payload.weight == 1.5 && m.payload.count == 3));
}

GPU_TEST("A module kernel on a capturing stream is recorded in its place, not run") {
  const Rig rig;
  const auto around = [&](const sg::Kernel& kernel) {
    return doing([&rig, kernel](sg::BorrowedStream stream) {
      add_on(stream, rig.cell, 1);
      mul_on(stream, rig.cell, 2);
      must(kernel.launch(stream));
      mul_on(stream, rig.cell, 10);
    });
  };
  auto graph = rig.record(around(module_kernel(rig.cell, 3)));
  must(GPU(DeviceSynchronize)());
  CHECK(rig.cells[0] == 0);
  CHECK(graph.node_count() == 4);
  CHECK(rig.run(graph) == 50);

  rig.update(graph, around(module_kernel(rig.cell, 4)));
  CHECK(rig.run(graph) == 1060);
  must(module_kernel(rig.cell, 5).launch(rig.stream));
  CHECK(rig.result() == 1065);
}

GPU_TEST("A kernel that cannot run is refused before the runtime sees it") {
  const Rig rig;
  const test::Function function = test::module_add();
  const tap::Log log;
  CHECK(sg::Kernel{test::noop, {0, 1}}.launch(rig.stream).code() == Errc::invalid_argument);
  CHECK(sg::Kernel::packed(nullptr, {}, nullptr, 0).launch(rig.stream).code() == Errc::invalid_argument);
  CHECK(sg::Kernel::packed(function, {}, nullptr, 12).launch(rig.stream).code() == Errc::invalid_argument);
  CHECK(log.total() == 0);
}

GPU_TEST("A kernel's launch returns an earlier launch's error instead of erasing it") {
  const Rig rig;
  bad_launch(rig.stream);
  CHECK(sg::Kernel{test::add, {}, rig.cell, 1}.launch(rig.stream).code() == Errc::launch_failed);
  CHECK(rig.result() == 0);
}

GPU_TEST("A kernel runs on its stream's device") {
  NEED_GPUS(2);
  NEED_VIRTUAL_GPUS();
  const Rig rig{gpu1};
  const tap::Log log;
  must(sg::Kernel{test::report_device, {}, rig.cell}.launch(rig.stream));
  CHECK(log.devices("LaunchKernel") == std::vector{1});
  CHECK(rig.result() == 1);
}

}  // namespace graph_test
