// The memory that a cache's graphs hold, and how they give it up.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "helpers.hpp"
#include "virtual_gpu/virtual_gpu.hpp"

namespace graph_test {
namespace {

constexpr std::size_t mib = std::size_t{1} << 20U;

sg::MemoryPool pool_of(std::size_t limit = SIZE_MAX, bool shares_scratch = false) {
  sg::MemoryPoolOptions options;
  options.limit = limit;
  options.graphs_share_scratch = shares_scratch;
  return must(sg::MemoryPool::create(gpu0, options));
}

/// A cache with no warm-up.
sg::GraphCache cache_of(std::size_t max_bytes = SIZE_MAX) {
  sg::GraphCacheOptions options;
  options.warmups = 0;
  options.max_bytes = max_bytes;
  return must(sg::GraphCache::create(gpu0, options));
}

/// Adds 1 to the cell, with one temporary at a time of each size.
Body with_scratch(const sg::MemoryPool& pool, int* cell, std::vector<std::size_t> sizes) {
  return [&pool, cell, sizes = std::move(sizes)](sg::Recording& recording) -> Status {
    for (const std::size_t bytes : sizes) {
      STREAMGUARD_TRY_ASSIGN(const auto scratch, pool.make_buffer(recording.stream(), bytes));
      STREAMGUARD_TRY(recording.stream().fill(scratch.data(), std::uint32_t{1}, 16));
    }
    return adding_safely(cell, 1)(recording);
  };
}

void keep(const Rig& rig, const sg::GraphCache& cache, int id, const Body& body) {
  for (int call = 0; call < 12 && !cache.is_recorded(GraphKey{id}); ++call)
    rig.run(cache, GraphKey{id}, body);
  REQUIRE(cache.is_recorded(GraphKey{id}));
}

/// The ids below 10 that have a graph, as in "023".
std::string kept(const sg::GraphCache& cache) {
  std::string ids;
  for (int id = 0; id < 10; ++id) ids += cache.is_recorded(GraphKey{id}) ? std::to_string(id) : "";
  return ids;
}

/// Others may need a real device. On HIP 5 a free can return before the memory is to be had, also with no
/// graph.
bool can_fill_device() { return test::on_virtual_gpus() && !hip_before(600); }

std::size_t free_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  must(GPU(MemGetInfo)(&free, &total));
  return free;
}

/// Stands for a pool in the recordings that it joins.
struct Lender {
  struct Loan final : streamguard::detail::Participant {
    Loan(Lender& from, std::size_t size) : lender{from}, bytes{size} {}
    Status end(const streamguard::detail::Resources& /*needed*/) noexcept override { return {}; }
    [[nodiscard]] streamguard::detail::HeldMemory held() const noexcept override {
      return {&lender, bytes, bytes < lender.largest};
    }
    void discard() noexcept override { ++lender.discards; }

    Lender& lender;
    std::size_t bytes;
  };

  /// `work`, which borrows so many bytes of shared scratch when it is recorded.
  Body lending(std::size_t bytes, Body work) {
    return [this, bytes, work = std::move(work)](sg::Recording& recording) {
      if (auto* session = streamguard::detail::Access::state(recording).session) {
        auto& open = session->open_recording();
        largest = std::max(largest, bytes);
        const auto first = [&] { return ++lineages, std::make_shared<int>(); };
        if (open.lineage) shared.push_back(open.lineage->shared<int>(this, first));
        open.participant<Loan>(this, [&] { return std::make_shared<Loan>(*this, bytes); });
        open.add(streamguard::detail::Sequences<test::Runtime>{sequence});
      }
      return work(recording);
    };
  }

  using Sequence = streamguard::detail::Counted<streamguard::detail::Sequence<test::Runtime>>;
  Sequence sequence = Sequence::make(gpu0);
  std::vector<std::shared_ptr<int>> shared;
  std::size_t largest = 0;
  int discards = 0;
  int lineages = 0;
};

}  // namespace

GPU_TEST("Work whose recording does not fit runs eagerly") {
  for (const bool is_limited : {true, false}) {
    if (!is_limited && !can_fill_device()) continue;
    const Rig rig;
    const std::size_t unit = is_limited ? 4 * mib : free_memory() / 16 / mib * mib;
    const auto pool = pool_of(is_limited ? 16 * unit : SIZE_MAX);
    const auto cache = cache_of();
    const Body body = [&](sg::Recording& recording) -> Status {
      const std::size_t extra = must(recording.stream().is_capturing()) ? 10 * unit : 0;
      STREAMGUARD_TRY_ASSIGN(const auto first, pool.make_buffer(recording.stream(), 9 * unit));
      STREAMGUARD_TRY_ASSIGN(const auto second, pool.make_buffer(recording.stream(), extra));
      return adding(rig.cell, 1)(recording);
    };
    std::string calls;
    for (int call = 1; call <= 24; ++call) REQUIRE(rig.run(cache, GraphKey{1}, noting(calls, body)) == call);
    CHECK(std::count(calls.begin(), calls.end(), 'c') == 3);
    CHECK(code(cache.fallback_reason(GraphKey{1})) == Errc::out_of_memory);

    const Body growing = with_scratch(pool, rig.cell, {3 * unit, 4 * unit, 5 * unit, 6 * unit, 7 * unit});
    for (int call = 1; call <= 8; ++call) REQUIRE(rig.run(cache, GraphKey{2}, growing) == 24 + call);
  }
}

GPU_TEST("Shapes whose graphs would take more than the device all run") {
  if (!can_fill_device()) SKIP("needs a virtual GPU whose frees take effect at once");
  for (const std::size_t max_bytes : {std::size_t{0}, SIZE_MAX}) {
    const Rig rig;
    const auto pool = pool_of();
    sg::GraphCacheOptions options;
    options.max_bytes = max_bytes;
    const auto cache = must(sg::GraphCache::create(gpu0, options));
    const std::size_t room = free_memory();
    const Body body = with_scratch(pool, rig.cell, {room / 10});
    for (int call = 0; call < 80; ++call) must(cache.run(GraphKey{call / 4}, rig.stream, body));
    CHECK(rig.result() == 80);
    CHECK(cache.counters().memory_evictions >= 10);
    CHECK((cache.bytes() <= room / 4) == (max_bytes == 0));
  }
}

GPU_TEST("At a pool's limit the least recently used graphs with its blocks go, from any cache") {
  const Rig rig;
  const auto pool = pool_of(64 * mib);
  const auto other_pool = pool_of();
  const auto first = cache_of();
  const auto second = cache_of();
  const Body body = with_scratch(pool, rig.cell, {16 * mib});
  keep(rig, first, 0, adding(rig.cell, 1));
  keep(rig, first, 1, with_scratch(other_pool, rig.cell, {16 * mib}));
  keep(rig, first, 2, body);
  keep(rig, second, 3, body);
  keep(rig, first, 4, body);
  keep(rig, second, 5, body);
  rig.run(first, GraphKey{2}, body);

  CHECK(code(pool.allocate(rig.stream, 65 * mib).error()) == Errc::out_of_memory);
  CHECK(code(other_pool.allocate(rig.stream, SIZE_MAX / 4).error()) == Errc::out_of_memory);
  CHECK(kept(first) + kept(second) == "012435");
  const auto block = must(pool.make_buffer(rig.stream, 16 * mib));
  CHECK(kept(first) + kept(second) == "01245");
  CHECK(mentions(second.fallback_reason(GraphKey{3}), "memory ran out"));
  CHECK(mentions(second.replay(GraphKey{3}, rig.stream), "memory ran out"));
  CHECK(code(pool.allocate(rig.stream, 64 * mib).error()) == Errc::out_of_memory);
  CHECK(kept(first) + kept(second) == "01");
}

GPU_TEST("An allocation waits for dropped graphs that are still running, and evicts no others") {
  const Rig rig;
  const auto pool = pool_of(64 * mib);
  const auto cache = cache_of();
  const Body body = with_scratch(pool, rig.cell, {32 * mib});
  keep(rig, cache, 0, body);
  std::optional graph{rig.record(body)};
  const test::Gate gate{std::chrono::milliseconds{300}};
  gate.hold(rig.other.get());
  must(graph->launch(rig.other));
  graph.reset();
  CHECK_OK(pool.make_buffer(rig.stream, 32 * mib).error());
  CHECK(gate.expired());
  CHECK(kept(cache) == "0");
}

GPU_TEST("Graphs give way to a body, an eager step and a recorder, and keep the blocks of a running graph") {
  const Rig rig;
  const auto pool = pool_of(64 * mib);
  const auto cache = cache_of();
  const Body large = with_scratch(pool, rig.cell, {32 * mib});
  std::size_t wanted = 0;
  const Body stepping = [&](sg::Recording& recording) {
    STREAMGUARD_TRY(large(recording));
    return recording.eager([&](sg::BorrowedStream on) { return pool.make_buffer(on, wanted).error(); });
  };
  keep(rig, cache, 0, stepping);
  keep(rig, cache, 1, large);
  wanted = 32 * mib;
  rig.run(cache, GraphKey{0}, stepping);
  CHECK(kept(cache) == "0");
  wanted = 64 * mib;
  CHECK(code(cache.run(GraphKey{0}, rig.stream, stepping)) == Errc::out_of_memory);

  keep(rig, cache, 2, large);
  int before = rig.result();
  CHECK(rig.run(rig.record(with_scratch(pool, rig.cell, {64 * mib}))) == before + 1);
  CHECK(kept(cache).empty());

  // Here the graphs that have to go are those of the key that is being recorded.
  std::size_t bytes = 32 * mib;
  const auto changing = [&](sg::Recording& recording) {
    return with_scratch(pool, rig.cell, {bytes})(recording);
  };
  before = rig.result();
  for (int call = 0; call < 2; ++call) must(cache.run(rig.stream, changing));
  bytes = 64 * mib;
  must(cache.run(rig.stream, changing));
  CHECK(rig.result() == before + 3);
}

GPU_TEST("A key whose recording needs the memory of stale graphs gets it, although its body cannot fail") {
  const Rig rig;
  const auto pool = pool_of(64 * mib);
  const auto cache = cache_of();
  for (int id = 0; id < 3; ++id) keep(rig, cache, id, with_scratch(pool, rig.cell, {16 * mib}));
  const Body body = [&](sg::Recording& recording) {
    const auto scratch = pool.make_buffer(recording.stream(), 32 * mib).value();
    return adding(rig.cell, 1)(recording);
  };
  keep(rig, cache, 3, body);
  CHECK(kept(cache) == "23");
}

GPU_TEST("A body whose eager step would not fit beside its graph stays eager, or fails only once") {
  for (const bool is_foreseen : {true, false}) {
    CAPTURE(is_foreseen);
    const Rig rig;
    const auto pool = pool_of(48 * mib);
    const auto cache = rig.cache(is_foreseen ? 1 : 0);
    const Body body = [&](sg::Recording& recording) {
      STREAMGUARD_TRY(with_scratch(pool, rig.cell, {20 * mib})(recording));
      return recording.eager(
          [&pool](sg::BorrowedStream on) { return pool.make_buffer(on, 40 * mib).error(); });
    };
    int failures = 0;
    for (int call = 0; call < 8; ++call) failures += cache.run(GraphKey{1}, rig.stream, body).ok() ? 0 : 1;
    CHECK(failures == (is_foreseen ? 0 : 1));
    CHECK(mentions(cache.fallback_reason(GraphKey{1}), "eager step"));
  }
}

GPU_TEST("Graphs that keep a buffer which has been freed do not pile up, and a live one counts") {
  const Rig rig;
  const auto pool = pool_of();
  const auto cache = cache_of();
  std::vector<sg::PoolBuffer> outputs;
  for (int id = 0; id < 8; ++id) {
    const auto input = must(pool.make_buffer(rig.stream, 20 * mib));
    keep(rig, cache, id, [&](sg::Recording& recording) {
      STREAMGUARD_TRY(pool.use_on(recording.stream(), input.data()));
      return adding(rig.cell, 1)(recording);
    });
  }
  must(cache.release_queue().drain());
  CHECK(pool.stats().held <= 20 * mib);
  for (int call = 0; call < 3; ++call) {
    must(cache.run(rig.stream, [&](sg::BorrowedStream on) {
      outputs.push_back(must(pool.make_buffer(on, 20 * mib)));
      for (int i = 0; i <= call; ++i) STREAMGUARD_TRY(on.fill(outputs.back().data(), std::uint32_t{1}, 16));
      return Status{};
    }));
  }
  CHECK(cache.bytes() >= 60 * mib);
}

GPU_TEST("A request that no device could meet evicts nothing") {
  const Rig rig;
  const auto pool = pool_of();
  const auto cache = cache_of();
  keep(rig, cache, 0, with_scratch(pool, rig.cell, {mib}));
  CHECK(code(cache.run(GraphKey{1}, rig.stream, with_scratch(pool, rig.cell, {mib * mib * 4}))) ==
        Errc::out_of_memory);
  CHECK(kept(cache) == "0");
}

GPU_TEST("Keys that keep evicting each other are recorded less and less often") {
  for (const bool is_bounded : {true, false}) {
    const Rig rig;
    const auto pool = pool_of(is_bounded ? SIZE_MAX : 64 * mib);
    const auto cache = cache_of(is_bounded ? 64 * mib : SIZE_MAX);
    const Body body = with_scratch(pool, rig.cell, {48 * mib});
    for (int call = 0; call < 600; ++call) must(cache.run(GraphKey{call % 3}, rig.stream, body));
    CHECK(rig.result() == 600);
    CHECK(cache.counters().records <= 15);
    cache.erase(GraphKey{1});
    cache.erase(GraphKey{2});
    for (int call = 0; call < 1100 && kept(cache).empty(); ++call) rig.run(cache, GraphKey{0}, body);
    CHECK(kept(cache) == "0");
    CHECK_OK(cache.fallback_reason(GraphKey{0}));
  }
}

GPU_TEST("A full device takes memory from graphs and idle pools for an allocator, a pool and a raw call") {
  if (!can_fill_device()) SKIP("needs a virtual GPU whose frees take effect at once");
  const Rig rig;
  const auto pool = pool_of();
  const auto other_pool = pool_of();
  const auto cache = cache_of();
  const auto allocator = must(sg::Allocator::create(gpu0));
  const std::size_t most = free_memory() / 4 * 3;
  const Body body = with_scratch(pool, rig.cell, {most});

  must(pool.make_buffer(rig.stream, most));
  must(allocator.free(must(allocator.allocate(most))));
  keep(rig, cache, 0, body);
  must(allocator.free(must(allocator.allocate(most))));
  keep(rig, cache, 1, body);
  must(other_pool.make_buffer(rig.stream, most));
  must(other_pool.trim());

  const auto raw = [&](sg::BorrowedStream /*on*/) {
    void* memory = nullptr;
    if (GPU(Malloc)(&memory, most) == GPU(Success)) must(GPU(Free)(memory));
  };
  const Body stepping = [&](sg::Recording& recording) { return recording.eager(raw); };
  keep(rig, cache, 2, stepping);
  keep(rig, cache, 3, body);
  CHECK(!cache.run(GraphKey{2}, rig.stream, stepping).ok());
  CHECK_OK(cache.run(GraphKey{2}, rig.stream, stepping));
  keep(rig, cache, 4, body);
  cache.set_enabled(false);
  CHECK(!cache.run(rig.stream, raw).ok());
  CHECK_OK(cache.run(rig.stream, raw));
}

GPU_TEST("An instantiation that runs out of memory evicts a graph, or else leaves the key another chance") {
  const Rig rig;
  const auto cache = cache_of();
  const Body body = adding(rig.cell, 1);
  {
    const tap::Fault fault{"GraphInstantiate", 100, tap::error::out_of_memory};
    CHECK(rig.run(cache, GraphKey{0}, body) == 1);
    CHECK(code(cache.fallback_reason(GraphKey{0})) == Errc::out_of_memory);
  }
  for (int id = 0; id < 2; ++id) keep(rig, cache, id, body);
  must(cache.release_queue().drain());
  const tap::Fault fault{"GraphInstantiate", 1, tap::error::out_of_memory};
  CHECK_OK(rig.recorder.record(body).error());
  CHECK(kept(cache) == "1");
}

GPU_TEST("A cache stays within its bytes, but for the graph that it recorded last") {
  const Rig rig;
  const auto pool = pool_of();
  const auto cache = cache_of(160 * mib);
  const Body body = with_scratch(pool, rig.cell, {64 * mib});
  keep(rig, cache, 0, body);
  const std::size_t each = cache.bytes();
  CHECK((each > 64 * mib && each < 80 * mib));
  keep(rig, cache, 1, body);
  rig.run(cache, GraphKey{0}, body);
  keep(rig, cache, 2, body);
  CHECK(kept(cache) == "02");
  CHECK(cache.bytes() == 2 * each);
  CHECK(mentions(cache.fallback_reason(GraphKey{1}), "max_bytes"));
  keep(rig, cache, 3, with_scratch(pool, rig.cell, {192 * mib}));
  CHECK(kept(cache) == "3");
  CHECK(cache.counters().memory_evictions == 3);
  cache.clear();
  CHECK(cache.bytes() == 0);
}

GPU_TEST("A cache counts shared scratch once, and the runtime's bytes for each graph of a key") {
  const Rig rig;
  const auto pool = pool_of(SIZE_MAX, true);
  const auto cache = cache_of();
  keep(rig, cache, 0, with_scratch(pool, rig.cell, {64 * mib}));
  const std::size_t runtime = cache.bytes() - 64 * mib;
  keep(rig, cache, 1, with_scratch(pool, rig.cell, {64 * mib}));
  CHECK(cache.bytes() == 64 * mib + 2 * runtime);

  const auto small = cache_of(runtime * 5 / 2);
  for (int nodes = 1; nodes <= 4; ++nodes)
    rig.run(small, GraphKey{0}.always_record(), adding(rig.cell, 1, nodes));
  CHECK(small.counters().memory_evictions == 2);
  CHECK(small.bytes() <= runtime * 5 / 2);
}

GPU_TEST("A cache's bytes are close to what the runtime takes for its graphs") {
  NEED_VIRTUAL_GPUS();
  if (hip_before(604)) SKIP("the estimate is for HIP 6.4 and later");
  const Rig rig;
  const auto cache = cache_of();
  keep(rig, cache, 0, adding(rig.cell, 1, 4));
  const long taken_before = vgpu::allocated_bytes();
  const std::size_t counted_before = cache.bytes();
  for (int id = 1; id <= 8; ++id) keep(rig, cache, id, adding(rig.cell, 1, 4));
  const long taken = vgpu::allocated_bytes() - taken_before;
  const auto counted = static_cast<long>(cache.bytes() - counted_before);
  CHECK(taken <= counted);
  CHECK(taken >= counted / 4 * 3);
}

GPU_TEST("A host that runs ahead holds at most twice a cache's bytes and a graph, and does not wait") {
  const Rig rig;
  const auto pool = pool_of();
  const auto cache = cache_of(64 * mib);
  const Body body = with_scratch(pool, rig.cell, {16 * mib});
  keep(rig, cache, 9, body);
  const int before = rig.result();
  const auto held = must(sg::OwnedStream::create(gpu0, test::apart_from_graphs()));
  {
    const test::Gate gate;
    gate.hold(held.get());
    for (int id = 10; id < 40; ++id) must(cache.run(GraphKey{id}, held, body));
    CHECK(pool.stats().held <= (2 * 64 + 16) * mib);
  }
  must(held.sync());
  CHECK(rig.result() == before + 30);
  keep(rig, cache, 0, body);
}

GPU_TEST("A graph whose scratch is outgrown goes, and its key records again at once however often") {
  const Rig rig;
  Lender lender;
  const auto first = cache_of();
  const auto second = cache_of();
  const Body body = [&](sg::Recording& recording) {
    return lender.lending(lender.largest, adding(rig.cell, 1))(recording);
  };
  keep(rig, first, 1, adding(rig.cell, 1));
  for (int round = 0; round < 12; ++round) {
    std::string calls;
    keep(rig, first, 0, noting(calls, body));
    CHECK(calls.find('e') == std::string::npos);
    const Body larger = lender.lending(lender.largest + mib, adding(rig.cell, 1));
    if (round % 2 == 0) rig.run(second, GraphKey{round}, larger);
    if (round % 2 == 1) rig.run(rig.record(larger));
    CHECK(kept(first) == "1");
    CHECK_OK(first.fallback_reason(GraphKey{0}));
  }
  CHECK(first.counters().memory_evictions == 0);

  const auto third = cache_of();
  const GraphKey key = GraphKey{0}.always_record();
  rig.run(third, key, body);
  const std::size_t before = third.bytes();
  rig.run(third, key, lender.lending(lender.largest + mib, adding(rig.cell, 1)));
  CHECK(third.bytes() == before + mib);
}

GPU_TEST("A failed recording's scratch is discarded before the eager run, and its attachments stay") {
  const Rig rig;
  Lender lender;
  const auto cache = cache_of();
  int freed = 0;
  const Body failing = [&](sg::Recording& recording) {
    if (must(recording.stream().is_capturing())) return Status{Errc::unavailable, "not now"};
    CHECK((lender.discards == 1 && freed == 0));
    return adding(rig.cell, 1)(recording);
  };
  CHECK(rig.run(cache, GraphKey{0}, lender.lending(mib, attaching(freed, failing))) == 1);

  // This work goes to another stream, where it may use the scratch.
  const Body elsewhere = doing([&](sg::BorrowedStream /*on*/) { add_on(rig.other, rig.cell + 1, 1); });
  rig.run(cache, GraphKey{1}, lender.lending(mib, elsewhere));
  must(rig.other.sync());
  CHECK(lender.discards == 1);
}

GPU_TEST("A recording that is not launched on its stream lends nothing to the next, and is not kept") {
  for (long failing = 1;; ++failing) {
    const Rig rig;
    Lender lender;
    const auto cache = rig.hasty_cache();
    std::optional<tap::Fault> fault;
    const Body body = lender.lending(mib, adding(rig.cell, 1));
    const tap::Log log;
    static_cast<void>(cache.run(GraphKey{0}, rig.stream, [&](sg::Recording& recording) {
      Status status = body(recording);
      if (!fault) fault.emplace(failing);
      return status;
    }));
    const bool launched = log.count("GraphLaunch") > 0;
    const bool fired = fault->fired();
    fault.reset();
    static_cast<void>(test::take_reports());

    if (!fired) break;
    if (launched) continue;
    CAPTURE(failing);
    CHECK(kept(cache).empty());
    CHECK(cache.bytes() == 0);
    rig.run(cache, GraphKey{0}, body);
    CHECK((lender.discards == 1 || lender.shared.size() == 1 || lender.lineages == 2));
  }
}

GPU_TEST("Threads whose eager work fits a pool all get their results, whatever their graphs hold") {
  constexpr std::size_t threads = 3;
  constexpr int calls = 400;
  const Rig rig;
  const auto pool = pool_of(threads * 16 * mib);
  const auto cache = rig.cache(1, threads);
  std::atomic<int> failures{0};
  std::array<sg::OwnedStream, threads> streams{must(sg::OwnedStream::create(gpu0)),
                                               must(sg::OwnedStream::create(gpu0)),
                                               must(sg::OwnedStream::create(gpu0))};
  test::in_threads(int{threads}, [&](int index) {
    const auto thread = static_cast<std::size_t>(index);
    int* const cell = rig.cell + thread;
    must(sg::Kernel{test::add, {}, cell, index * calls}.launch(streams.at(thread)));
    // The sum passes through the scratch, so a block that two streams use at once spoils it.
    const Body body = [&](sg::Recording& recording) -> Status {
      const auto on = recording.stream();
      STREAMGUARD_TRY_ASSIGN(const auto scratch, pool.make_buffer(on, 16 * mib));
      STREAMGUARD_TRY(on.copy(scratch.data(), cell, sizeof(int)));
      STREAMGUARD_TRY(on.fill(scratch.data<int>() + 64, std::uint32_t{1}, 100'000));
      STREAMGUARD_TRY(adding_safely(scratch.data<int>(), 1)(recording));
      return on.copy(cell, scratch.data(), sizeof(int));
    };
    for (int call = 0; call < calls; ++call) {
      const GraphKey key{index * calls + call / 24};
      if (!cache.run(key, streams.at(thread), body).ok()) ++failures;
    }
    must(streams.at(thread).sync());
  });
  CHECK(failures == 0);
  for (std::size_t thread = 0; thread < threads; ++thread)
    CHECK(rig.cells[thread] == static_cast<int>(thread + 1) * calls);
}

}  // namespace graph_test
