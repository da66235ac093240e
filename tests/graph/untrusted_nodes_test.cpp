// Nodes that the runtime would run wrongly, in the library's own launches and in a caller's capture.
#include "helpers.hpp"
#include "virtual_gpu/virtual_gpu.hpp"

namespace graph_test {
namespace {

/// Notes how many kernels' writes a real GPU could still be holding back.
void note_unreleased(void* count) { *static_cast<long*>(count) = vgpu::unreleased_kernels(0); }

sg::CommandBuffer kernel_then_callback(int* cell, long* unreleased, sg::CommandBufferOptions options = {}) {
  auto buffer = must(sg::CommandBuffer::create(gpu0, options));
  must(buffer.add_host_callback(note_unreleased, unreleased,
                                {must(buffer.add_kernel({test::add, {}, cell, 1}))}));
  must(buffer.finalize());
  return buffer;
}

GPU_TEST("A system fence precedes a host callback of a buffer or of a recording") {
  NEED_VIRTUAL_GPUS();
  const Rig rig;
  long unreleased = -1;
  const auto buffer = kernel_then_callback(rig.cell, &unreleased);
  const auto recorded =
      rig.recorder.record([&](sg::Recording& recording) { return buffer.submit(recording.stream()); });
  for (int launch = 0; launch < 4; ++launch) {
    CAPTURE(launch);
    // A recording cannot be cut there, and the runtime's node runs out of turn.
    if (launch == 2 && hip_before(507)) {
      CHECK(mentions(recorded.error(), "host_nodes"));
      return;
    }
    unreleased = -1;
    must(launch < 2 ? buffer.submit(rig.stream) : recorded->launch(rig.stream));
    CHECK((rig.result() == launch + 1 && unreleased == 0));
  }
}

GPU_TEST("Without host_nodes a caller's capture refuses a host callback by name, and survives") {
  const Rig rig;
  long unreleased = -1;
  sg::CommandBufferOptions options;
  options.capabilities = must(must(sg::graph_capabilities()).with("-host_nodes"));
  const tap::Log log;
  const auto buffer = kernel_then_callback(rig.cell, &unreleased, options);
  must(buffer.submit(rig.stream));
  CHECK((rig.result() == 1 && unreleased == 0));
  CHECK(log.count("GraphAddHostNode") == 0);

  RawCapture raw{rig.stream.get()};
  const Status refusal = buffer.submit(rig.stream);
  CHECK((refusal.code() == Errc::unsupported && mentions(refusal, "host_nodes")));
  add_on(rig.stream, rig.cell, 10);
  raw.replay();
  CHECK(rig.result() == 11);
}

#if !defined(STREAMGUARD_TEST_CUDA)
GPU_TEST("No cooperative launch is tried where a capture would let it run") {
  if (!hip_before(604)) SKIP("this runtime captures a cooperative launch");
  const Rig rig;
  const auto graph = rig.record(adding(rig.cell, 1));
  RawCapture raw{rig.stream.get()};
  const tap::Log log;
  must(graph.launch(rig.stream));
  CHECK(log.count("LaunchKernel") == 0);
  raw.replay();
  CHECK(rig.result() == 1);
}

GPU_TEST("A cooperative launch is not copied into a caller's capture as a plain one") {
  if (hip_before(604)) SKIP("this runtime does not capture a cooperative launch");
  const Rig rig;
  int* cell = rig.cell;
  int by = 1;
  void* arguments[] = {&cell, &by};
  const auto plain = rig.record(adding(rig.cell, 10, 3));
  const auto cooperative = rig.record(doing([&](sg::BorrowedStream stream) {
    add_on(stream, rig.cell, 100);
    must(hipLaunchCooperativeKernel(reinterpret_cast<const void*>(test::add), dim3{1}, dim3{1}, arguments, 0,
                                    stream.get()));
  }));
  RawCapture raw{rig.stream.get()};
  const Status refusal = cooperative.launch(rig.stream);
  CHECK((refusal.code() == Errc::unsupported && mentions(refusal, "has a cooperative launch")));
  CHECK_OK(plain.launch(rig.stream));
  raw.replay();
  CHECK(rig.result() == 30);
  CHECK(rig.run(rig.record(
            [&](sg::Recording& recording) { return cooperative.launch(recording.stream()); })) == 131);
}
#else
GPU_TEST("A recording with a programmatic edge can be cut into chains") {
  const Rig rig;
  sg::RecordOptions options;
  options.capabilities = sg::GraphCapabilities{};
  const auto graph = must(rig.recorder.record(
      [&](sg::Recording& recording) {
        add_on(recording.stream(), rig.cell + 4, 1);
        CUgraphNode tip = capture_of(recording.stream()).tips[0];
        CUgraphEdgeData data{};
        data.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
        data.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
        must(test::Runtime::driver().update_tips(recording.stream().get(), &tip, &data, 1,
                                                 CU_STREAM_SET_CAPTURE_DEPENDENCIES));
        return diamond(rig.cell)(recording);
      },
      options));
  CHECK((rig.run(graph) == 1 && rig.cells[3] == 1 && rig.cells[4] == 1));
}
#endif

}  // namespace
}  // namespace graph_test
