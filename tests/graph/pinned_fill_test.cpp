// Fills of pinned memory, which HIP 6.4 makes when it instantiates a graph and never again.
#include "helpers.hpp"

namespace graph_test {
namespace {

std::shared_ptr<int> pinned_ints() {
  void* memory = nullptr;
  must(test::pinned_alloc(&memory, 256));
  std::memset(memory, 0, 256);
  return {static_cast<int*>(memory), test::pinned_free};
}

GPU_TEST("A recorded fill of pinned memory happens in each launch, in its place, and at no other time") {
  const Rig rig;
  const auto pinned = pinned_ints();
  int* const cells = pinned.get();
  for (const bool forked : {false, true}) {
    CAPTURE(forked);
    const auto graph = rig.record([&](sg::Recording& recording) {
      add_on(recording.stream(), cells, 100);
      const auto on = forked ? must(recording.fork()) : recording.stream();
      must(GPU(MemsetAsync)(cells, 1, 8, on.get()));
      must(on.fill(cells + 2, std::uint16_t{0x0203}, 4));
      add_on(on, cells, 1);
      add_on(recording.stream(), rig.cell, 1);
      return Status{};
    });
    const auto outer = rig.record([&](sg::Recording& recording) { return graph.launch(recording.stream()); });
    CHECK(cells[0] == 0);
    for (const sg::Graph* each : {&graph, &graph, &outer}) {
      must(each->launch(rig.stream));
      must(rig.stream.sync());
      CHECK(std::vector(cells, cells + 5) == std::vector{0x01010102, 0x01010101, 0x02030203, 0x02030203, 0});
      std::fill_n(cells, 5, 0);
    }
  }
}

GPU_TEST("A cache gives the right result for each call that fills pinned memory, in one row or several") {
  const Rig rig;
  const auto pinned = pinned_ints();
  int* const cells = pinned.get();
  const auto cache = must(sg::GraphCache::create(gpu0, {1, 1}));
  for (const int rows : {1, 2}) {
    if (rows > 1 && hip_before(600)) continue;  // It cannot capture such a fill.
    for (int call = 0; call < 4; ++call) {
      CAPTURE(rows, call);
      cells[0] = cells[32] = 0;
      rig.run(cache, GraphKey{rows}, [&](sg::Recording& recording) {
        const auto stream = recording.stream().get();
        return sg::check(rows == 1 ? GPU(MemsetAsync)(cells, 1, 64, stream)
                                   : GPU(Memset2DAsync)(cells, 128, 1, 128, 2, stream));
      });
      CHECK(std::vector{cells[0], cells[32]} == std::vector{0x01010101, rows == 1 ? 0 : 0x01010101});
    }
    const Status reason = cache.fallback_reason(GraphKey{rows});
    CHECK((reason.ok() || (rows > 1 && mentions(reason, "fill of pinned memory"))));
  }
}

GPU_TEST("A buffer's fill runs where it should as updates move it between device and pinned memory") {
  const Rig rig;
  const auto pinned = pinned_ints();
  int* const cells = pinned.get();
  auto buffer = must(sg::CommandBuffer::create(gpu0));
  const auto fill = must(buffer.add_memset(cells, std::uint32_t{5}, 2));
  must(buffer.finalize());
  std::uint32_t value = 5;
  for (int* const to : {cells, cells + 2, rig.cell, cells + 4}) {
    CAPTURE(value);
    if (to != cells) {
      must(buffer.begin_update());
      must(buffer.update_memset(fill, to, value, 2));
      must(buffer.finalize());
    }
    const auto nested =
        rig.record([&](sg::Recording& recording) { return buffer.submit(recording.stream()); });
    CHECK(to[1] == 0);
    for (int launch = 0; launch < 3; ++launch) {
      must(launch < 2 ? buffer.submit(rig.stream) : nested.launch(rig.stream));
      must(rig.stream.sync());
      CHECK(std::exchange(to[1], 0) == static_cast<int>(value));
    }
    ++value;
  }
}

/// Returns a caller's own graph that makes the fill between two kernels, and outlives the library's objects.
template <class Element>
test::RawGraph copied_fill(const Rig& rig, Element* to, Element pattern, std::size_t count, int* first) {
  const auto graph = rig.record(doing([&](sg::BorrowedStream on) {
    add_on(on, first, 100);
    must(on.fill(to, pattern, count));
    add_on(on, first, 1);
  }));
  RawCapture raw{rig.stream.get()};
  must(graph.launch(rig.stream));
  return raw.end();
}

GPU_TEST("A fill of pinned memory in a caller's own graph writes exactly its elements, in its place") {
  const Rig rig;
  constexpr std::size_t bytes = 1 << 18;
  void* memory = nullptr;
  must(test::pinned_alloc(&memory, bytes));
  const std::shared_ptr<void> owner{memory, test::pinned_free};
  const auto check = [&](auto pattern) {
    using Element = decltype(pattern);
    for (const std::size_t count : {8U, 16384U, 16385U, 50001U}) {
      CAPTURE(pattern, count);
      auto* const all = static_cast<Element*>(memory);
      const auto graph = copied_fill(rig, all, pattern, count, static_cast<int*>(memory));
      std::vector<Element> expected(bytes / sizeof pattern, 9);
      std::copy(expected.begin(), expected.end(), all);
      std::fill_n(expected.begin(), count, pattern);
      ++expected.front();
      graph.run(rig.stream.get());
      CHECK(std::equal(expected.begin(), expected.end(), all));
    }
  };
  check(std::uint8_t{0xab});
  check(std::uint16_t{0xabcd});
  check(std::uint32_t{0xabcd});
  check(std::uint32_t{0x89abcdef});
}

GPU_TEST("A new region of pinned memory in a caller's own graph takes no more memory than a known one") {
  const Rig rig;
  const auto pinned = pinned_ints();
  const auto allocations_for = [&](std::size_t count) {
    const auto graph = rig.record([&](sg::Recording& recording) {
      return recording.stream().fill(pinned.get(), std::uint32_t{1}, count);
    });
    const RawCapture raw{rig.stream.get()};
    const test::Allocations allocations;
    must(graph.launch(rig.stream));
    return allocations.count();
  };
  allocations_for(2);
  const std::size_t known = allocations_for(2);
  CHECK(allocations_for(37) == known);
}

GPU_TEST("The library's own graphs fill pinned memory without a host node") {
  const Rig rig;
  const auto pinned = pinned_ints();
  const tap::Log log;
  auto buffer = must(sg::CommandBuffer::create(gpu0));
  must(buffer.add_memset(pinned.get(), std::uint32_t{7}, 1));
  must(buffer.add_trace(
      [&](sg::BorrowedStream on) { return on.fill(pinned.get() + 1, std::uint32_t{8}, 1); }));
  must(buffer.finalize());
  CHECK((pinned.get()[0] == 0 && pinned.get()[1] == 0));
  must(buffer.submit(rig.stream));
  must(rig.stream.sync());
  CHECK((pinned.get()[0] == 7 && pinned.get()[1] == 8));
  CHECK(log.count("GraphAddHostNode") == 0);
}

}  // namespace
}  // namespace graph_test
