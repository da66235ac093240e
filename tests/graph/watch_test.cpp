// The memory that a cached graph points into and its key does not declare.
#include <optional>

#include "helpers.hpp"

namespace graph_test {
namespace {

sg::GraphCache cache_with(const sg::GraphChecks& checks) {
  sg::GraphCacheOptions options;
  options.checks = checks;
  return must(sg::GraphCache::create(gpu0, options));
}

void confirm(const sg::GraphCache& cache, const GraphKey& key, sg::BorrowedStream stream, const Body& body) {
  for (int call = 0; call < 12 && !cache.is_recorded(key); ++call) {
    must(cache.run(key, stream, body));
    must(stream.sync());
  }
  REQUIRE(cache.is_recorded(key));
}

}  // namespace

GPU_TEST("A graph never writes to a pool's block that has been freed, unless that check is off") {
  for (const bool watches : {true, false}) {
    const Rig rig;
    const auto pool = must(sg::MemoryPool::create(gpu0));
    const auto cache = cache_with({true, watches});
    auto workspace = must(pool.make_buffer(rig.stream, 256));
    const Body body = doing([&](sg::BorrowedStream on) {
      must(test::launch(on.get(), test::set, workspace.data<int>() + 1, 9));
    });
    confirm(cache, GraphKey{1}, rig.stream, body);
    const void* const old = workspace.data();
    workspace = must(pool.make_buffer(rig.stream, 4096));
    const auto heir = must(pool.make_buffer(rig.stream, 256));
    REQUIRE(heir.data() == old);
    must(rig.stream.fill(heir.data(), 1U, 2));
    CHECK(cache.is_recorded(GraphKey{1}) == !watches);
    CHECK(cache.replay(GraphKey{1}, rig.stream).ok() == !watches);
    must(cache.run(GraphKey{1}, rig.stream, body));
    must(rig.stream.copy(rig.cell, heir.data<int>() + 1, sizeof(int)));
    CHECK(rig.result() == (watches ? 1 : 9));
    confirm(cache, GraphKey{1}, rig.stream, body);
    CHECK_OK(cache.fallback_reason(GraphKey{1}));
  }
}

GPU_TEST("A graph never writes to an allocation that a library has replaced, even at the same address") {
  const Rig rig;
  const auto cache = cache_with({});
  std::optional<Ints> workspace{std::in_place, 0, 64};
  const Body body = doing([&](sg::BorrowedStream on) { add_on(on, workspace->data() + 3, 1); });
  for (int round = 0; round < 3; ++round) {
    confirm(cache, GraphKey{1}, rig.stream, body);
    workspace.reset();
    const Ints heir{0, 64};
    workspace.emplace(0, 64);
    CHECK(!cache.is_recorded(GraphKey{1}));
    rig.run(cache, GraphKey{1}, body);
    CHECK((heir[3] == 0 && (*workspace)[3] == 1));
  }
}

GPU_TEST("A key is no longer confirmed once host memory that its graph uses is unregistered") {
  NEED_VIRTUAL_GPUS();
  if (hip_before(507)) SKIP("this runtime's own call aborts when it unregisters the memory");
  const Rig rig;
  const auto cache = cache_with({});
  alignas(4096) static int page[1024];
  must(GPU(HostRegister)(page, sizeof page, 0));
  confirm(cache, GraphKey{1}, rig.stream, adding(page + 5, 1));
  must(GPU(HostUnregister)(page));
  CHECK(!cache.is_recorded(GraphKey{1}));
}

GPU_TEST("Work that points into the same undeclared memory runs in order, and declaring it lifts that") {
  NEED_INDEPENDENT_WAITS();
  enum Form { two_graphs, graph_then_eager, eager_then_graph, declared, check_off };
  for (const Form form : {two_graphs, graph_then_eager, eager_then_graph, declared, check_off}) {
    CAPTURE(form);
    const Rig rig;
    const auto held = must(sg::OwnedStream::create(gpu0, {{}, sg::Priority::high}));
    const auto cache = cache_with({true, true, form != check_off});
    const auto key = [&](int id) {
      return form == declared ? GraphKey{id}.buffer(rig.cell, rig.cells.bytes()) : GraphKey{id};
    };
    const Body first = adding(rig.cell, 1);
    const Body second = doing([&](sg::BorrowedStream on) { mul_on(on, rig.cell, 10); });
    if (form != eager_then_graph) confirm(cache, key(1), held, first);
    if (form != graph_then_eager) confirm(cache, key(2), rig.stream, second);
    rig.cells[0] = 1;
    const test::Gate gate;
    gate.hold(held.get());
    must(cache.run(key(1), held, first));
    must(cache.run(key(2), rig.stream, second));
    const Status waited = rig.stream.sync_for(std::chrono::milliseconds{form >= declared ? 10'000 : 30});
    CHECK(waited.ok() == (form >= declared));
    gate.open();
    must(held.sync());
    CHECK(rig.result() == (form >= declared ? 11 : 20));
  }
}

}  // namespace graph_test
