// Whether HIP replays stream-ordered allocations.
#include "probe.hpp"

namespace capabilities {
namespace {

long bytes_in_use() {
  if (vgpu::active()) return vgpu::allocated_bytes();
  std::size_t free = 0;
  std::size_t total = 0;
  raw(hipMemGetInfo(&free, &total));
  return static_cast<long>(total - free);
}

}  // namespace

void probe_allocations() {
  constexpr std::size_t large = std::size_t{16} << 20U;
  hipStream_t stream = new_stream();
  int* const sum = new_pinned<int>();
  for (const std::size_t bytes : {std::size_t{256}, sizeof(int), large}) {
    const auto record = [&] {
      return capture(stream, [&] {
        void* memory = nullptr;
        raw(hipMallocAsync(&memory, bytes, stream));
        auto* scratch = static_cast<int*>(memory);
        launch(stream, kernel::set, scratch, 9);
        launch(stream, kernel::sum_and_one, sum, sum, scratch, nullptr, nullptr);
        raw(hipFreeAsync(memory, stream));
      });
    };
    // Makes a graph, launches it and destroys it. Returns the memory in use before that last step.
    const auto cycle = [&](int launches, bool waits) {
      *sum = 0;
      hipGraph_t graph = record();
      std::size_t nodes = 0;
      raw(hipGraphGetNodes(graph, nullptr, &nodes));
      expect(nodes == 4, "the capture leaves the allocation out");
      hipGraphExec_t exec = instantiate(graph);
      for (int i = 0; i < launches; ++i) {
        raw(hipGraphLaunch(exec, stream));
        if (waits) raw(hipStreamSynchronize(stream));
      }
      raw(hipStreamSynchronize(stream));
      expect(*sum == 10 * launches, "a replay gave a wrong result");
      const long used = bytes_in_use();
      raw(hipGraphExecDestroy(exec));
      raw(hipGraphDestroy(graph));
      return used;
    };
    const std::string what = "an allocation of " + std::to_string(bytes) + " bytes";
    trying("replays of " + what);
    const long level = cycle(3, true) + 2 * static_cast<long>(large);
    const long grown = cycle(12, true) - level;
    expect(grown <= 0, "12 replays take " + std::to_string((grown >> 20) + 32) + " MiB more than 3");
    trying("graph after graph with " + what);
    for (int i = 0; i < 8; ++i) expect(cycle(1, true) <= level, "each graph leaves memory behind");
    trying("queued replays of " + what);
    cycle(6, false);
  }
}

}  // namespace capabilities
