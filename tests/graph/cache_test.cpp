#include <algorithm>
#include <atomic>
#include <random>
#include <stdexcept>

#include "helpers.hpp"

namespace graph_test {

GPU_TEST("A cache warms up, records twice and replays, and the work happens once in each call") {
  const Rig rig;
  for (const std::size_t warmups : {0U, 1U, 3U}) {
    const auto cache = rig.cache(warmups);
    const int before = rig.result();
    std::string calls;
    for (int call = 1; call <= 6; ++call) {
      CHECK(cache.is_recorded(GraphKey{}) == (calls.find("cc") != std::string::npos));
      must(cache.run(GraphKey{}, rig.stream, noting(calls, diamond(rig.cell))));
      CHECK(rig.result() == before + call);
      CHECK(rig.cells[2] == before + call);
    }
    CHECK(calls == std::string(warmups, 'e') + "cc");
    CHECK(cache.counters().warmups == warmups);
    CHECK(cache.counters().hits == 5 - warmups);
  }
}

GPU_TEST("A replay sees new contents, and a moved or resized buffer is recorded again") {
  const Rig rig;
  const auto cache = rig.cache(0);
  const Ints x{0, 2};
  const Ints y{0, 2};
  const auto sum = [&](const Ints& in, std::size_t count) {
    must(cache.run(GraphKey{}.buffer(in.data(), count * sizeof(int)), rig.stream,
                   doing([&](sg::BorrowedStream stream) {
                     must(test::launch(stream.get(), test::sum_predecessors, rig.cell, &in[0],
                                       count > 1 ? &in[1] : nullptr, nullptr, nullptr));
                     add_on(stream, rig.cell + 1, 1);
                   })));
    return rig.result() - 1;
  };
  x[0] = 10;
  x[1] = 5;
  y[0] = 300;
  CHECK(sum(x, 1) == 10);
  x[0] = 20;
  CHECK(sum(x, 1) == 20);
  CHECK(sum(y, 1) == 300);
  CHECK(sum(x, 2) == 25);
  CHECK(rig.cells[1] == 4);
  CHECK(counted(cache) == "hits 1, records 3");
}

GPU_TEST("After a workspace is replaced, nothing writes to its old address") {
  const Rig rig;
  for (const std::size_t capacity : {1U, 8U}) {
    const auto cache = rig.hasty_cache(capacity);
    const Ints arena{0, 2};
    const auto use = [&](int* workspace) {
      must(cache.run(GraphKey{}.buffer(workspace, sizeof(int)), rig.stream, adding(workspace, 1)));
      must(rig.stream.sync());
    };
    use(&arena[0]);
    constexpr int canary = 77;
    arena[0] = canary;
    use(&arena[1]);
    use(&arena[1]);
    CHECK(arena[0] == canary);
    CHECK(arena[1] == 2);
    CHECK(cache.counters().updates ==
          (capacity == 1 && same_shape_update() == GraphUpdate::in_place ? 1 : 0));
  }
}

GPU_TEST("Keys differ by id, address, size, value and order, at any length") {
  const int a = 0;
  const int b = 0;
  const auto long_key = [](int last) {
    GraphKey key;
    for (int i = 0; i < 100; ++i) key.value(i);
    return key.value(last);
  };
  const std::vector<GraphKey> keys{GraphKey{},
                                   GraphKey{1},
                                   GraphKey{}.value(0),
                                   GraphKey{}.value(0.5),
                                   GraphKey{}.value(0.25),
                                   GraphKey{}.buffer(&a, 4),
                                   GraphKey{}.buffer(&a, 2),
                                   GraphKey{}.buffer(&b, 4),
                                   GraphKey{}.buffer(&a, 4).buffer(&b, 4),
                                   GraphKey{}.buffer(&b, 4).buffer(&a, 4),
                                   long_key(1),
                                   long_key(2)};
  for (const GraphKey& key : keys) CHECK(std::count(keys.begin(), keys.end(), key) == 1);
  CHECK(long_key(1) == keys[10]);
  CHECK(std::hash<GraphKey>{}(long_key(1)) == keys[10].hash());
}

GPU_TEST("After a failed capture the body is called again, eagerly, and the reason is kept") {
  const Rig rig;
  const auto cache = rig.cache(0);
  std::string calls;
  const Body allocating = noting(calls, doing([&](sg::BorrowedStream stream) {
                                   add_on(stream, rig.cell, 1);
                                   static_cast<void>(forbidden_call());
                                 }));
  for (int call = 1; call <= 3; ++call) {
    CHECK_OK(cache.run(GraphKey{}, rig.stream, allocating));
    CHECK(rig.result() == call);
  }
  CHECK(calls == "ceee");
  CHECK(cache.fallback_reason(GraphKey{}).code() == Errc::capture_invalidated);
  must(cache.run(GraphKey{1}, rig.stream, adding(rig.cell, 1)));
  CHECK_OK(cache.fallback_reason(GraphKey{1}));
  CHECK(counted(cache) == "records 1, fallbacks 3");

  const tap::Fault no_memory{"GraphInstantiate", 100, tap::error::out_of_memory};
  CHECK_OK(cache.run(GraphKey{2}, rig.stream, adding(rig.cell, 1)));
  CHECK(rig.result() == 5);
  CHECK(cache.fallback_reason(GraphKey{2}).code() == Errc::out_of_memory);
}

GPU_TEST("A body that ignores the private stream it is given still works once in each call") {
  int freed = 0;
  const Rig rig;
  sg::GraphCacheOptions options{8, 1};
  options.exclusive_streams = false;
  const auto cache = must(sg::GraphCache::create(gpu0, options, rig.queue));
  const Body body = attaching(freed, doing([&](sg::BorrowedStream) { add_on(rig.stream, rig.cell, 1); }));
  for (int call = 1; call <= 3; ++call) {
    const test::Gate gate;
    gate.hold(rig.stream.get());
    must(cache.run(GraphKey{}, rig.stream, body));
    CHECK(freed == call - 1);
    gate.open();
    CHECK(rig.result() == call);
    must(rig.queue.drain());
  }
  CHECK(cache.fallback_reason(GraphKey{}).code() == Errc::capture_empty);
}

GPU_TEST("A body's error or failed launch reaches the caller on every path") {
  const Rig rig;
  const auto cache = rig.cache(1);
  const Body failing = [](sg::Recording&) { return Status{Errc::capture_empty, "of some inner recording"}; };
  for (int call = 0; call < 3; ++call) {
    CHECK(cache.run(GraphKey{}, rig.stream, failing).code() == Errc::capture_empty);
    CHECK(cache.run(GraphKey{1}, rig.stream, doing(bad_launch)).code() == Errc::launch_failed);
  }
}

GPU_TEST("Inside a caller's capture the body runs inline, whether or not its key is recorded") {
  const Rig rig;
  const auto cache = rig.cache(0);
  std::string calls;
  const Body body = noting(calls, diamond(rig.cell));
  must(cache.run(GraphKey{1}, rig.stream, body));
  must(rig.stream.sync());
  RawCapture raw{rig.stream.get()};
  must(cache.run(GraphKey{1}, rig.stream, body));
  must(cache.run(GraphKey{2}, rig.stream, body));
  CHECK(rig.cells[0] == 1);
  raw.replay();
  CHECK(rig.result() == 3);
  CHECK(calls == "ccc");
  CHECK(counted(cache) == "records 1, bypasses 2");
}

GPU_TEST("A failed raw call in a recording fails the next cache call, and so the recording") {
  const Rig rig;
  const auto cache = rig.cache(0);
  const Body body = adding(rig.cell, 1);
  must(cache.run(GraphKey{1}, rig.stream, body));
  for (const int id : {1, 2}) {
    CAPTURE(id);
    Status cached;
    const auto graph = rig.recorder.record(Body{[&](sg::Recording& recording) {
      {
        const tap::Fault fault{"LaunchKernel", 1, tap::error::invalid_value};
        static_cast<void>(test::launch(recording.stream().get(), test::noop));
      }
      cached = cache.run(GraphKey{id}, recording.stream(), body);
      return cached;
    }});
    CHECK(cached.native() == tap::error::invalid_value);
    CHECK(graph.error().native() == tap::error::invalid_value);
  }
  CHECK(rig.result() == 1);
}

GPU_TEST("A cached body may use the same cache") {
  const Rig rig;
  const auto cache = rig.cache(1);
  const Body outer = [&](sg::Recording& recording) {
    return cache.run(GraphKey{2}, recording.stream(), adding(rig.cell, 1));
  };
  for (int call = 1; call <= 4; ++call) {
    must(cache.run(GraphKey{1}, rig.stream, outer));
    CHECK(rig.result() == call);
  }
  CHECK(counted(cache) == "hits 2, warmups 2, records 1, bypasses 2");
}

GPU_TEST("What a cached body attaches lives until its work is done, eager or evicted") {
  int freed = 0;  // It outlives the cache, whose last graph still has its object.
  const Rig rig;
  const auto cache = rig.cache(1, 1);
  const test::Gate gate;
  gate.hold(rig.stream.get());
  const tap::Log log;
  for (const int id : {1, 1, 1, 2, 2}) {
    must(cache.run(GraphKey{id}, rig.stream, attaching(freed, diamond(rig.cell))));
  }
  CHECK(counted(cache) == "hits 1, warmups 2, records 2, evictions 1");
  CHECK(freed == 0);
  CHECK(log.host_waits() == 0);
  gate.open();
  must(rig.queue.drain());
  CHECK(freed == 4);
  CHECK(rig.result() == 5);
}

GPU_TEST("What a body attached in a failed recording lives until the work of its eager call is done") {
  int freed = 0;
  const Rig rig;
  const auto cache = rig.cache(0);
  const Body failing = attaching(freed, [](sg::Recording&) { return Status{Errc::unsupported, "mine"}; });
  const Body body = [&](sg::Recording& recording) {
    if (must(recording.stream().is_capturing())) return failing(recording);
    CHECK(freed == 0);
    add_on(recording.stream(), rig.cell, 1);
    return Status{};
  };
  const test::Gate gate;
  gate.hold(rig.stream.get());
  must(cache.run(GraphKey{}, rig.stream, body));
  must(rig.queue.collect());
  CHECK(freed == 0);
  gate.open();
  must(rig.queue.drain());
  CHECK(freed == 1);
  CHECK(rig.result() == 1);
}

GPU_TEST("The least recently used key makes room, and its graph is updated for the new one") {
  const Rig rig;
  const auto cache = rig.hasty_cache(2);
  const test::Gate gate;
  gate.hold(rig.stream.get());
  for (const int id : {1, 10, 1, 100}) must(cache.run(GraphKey{id}, rig.stream, adding(rig.cell, id)));
  CHECK(cache.is_recorded(GraphKey{1}));
  CHECK_FALSE(cache.is_recorded(GraphKey{10}));
  CHECK(cache.size() == 2);
  CHECK(counted(cache) == (same_shape_update() == GraphUpdate::in_place
                               ? "hits 1, records 3, updates 1, evictions 1"
                               : "hits 1, records 3, evictions 1"));
  gate.open();
  CHECK(rig.result() == 112);
}

GPU_TEST("A new key on another stream does not wait for the graph that it evicts") {
  NEED_INDEPENDENT_WAITS();
  const Rig rig;
  const auto cache = rig.hasty_cache(1);
  const test::Gate gate;
  gate.hold(rig.other.get());
  must(cache.run(GraphKey{1}.buffer(rig.cell + 1, 4), rig.other, adding(rig.cell + 1, 1)));
  must(cache.run(GraphKey{2}.buffer(rig.cell, 4), rig.stream, adding(rig.cell, 1)));
  CHECK(rig.result() == 1);
  CHECK(rig.cells[1] == 0);
}

GPU_TEST("Keys can be replayed by name and forgotten") {
  const Rig rig;
  auto cache = rig.hasty_cache();
  for (const GraphKey& key : {GraphKey{1}, GraphKey{2}.value(1), GraphKey{2}.value(2), GraphKey{3}}) {
    must(cache.run(key, rig.stream, adding(rig.cell, 1)));
  }
  CHECK_OK(cache.replay(GraphKey{1}, rig.stream));
  CHECK(cache.erase(GraphKey{1}));
  CHECK_FALSE(cache.erase(GraphKey{1}));
  CHECK(cache.replay(GraphKey{1}, rig.stream).code() == Errc::not_found);
  CHECK(cache.erase_id(2) == 2);
  CHECK(cache.size() == 1);
  cache.clear();
  CHECK(cache.size() == 0);
  CHECK(cache);
  CHECK_OK(cache.close());
  CHECK_FALSE(cache);
  CHECK(cache.run(GraphKey{}, rig.stream, adding(rig.cell, 1)).code() == Errc::invalid_state);
  CHECK(rig.result() == 5);
  CHECK(code(sg::GraphCache::create(gpu0, {0})) == Errc::invalid_argument);
}

GPU_TEST("Forgetting a buffer forgets every key that overlaps it, with launches in flight") {
  const Rig rig;
  const auto cache = rig.hasty_cache();
  const auto key = [&](int first, std::size_t count) {
    return GraphKey{}.buffer(rig.cell + first, 4 * count);
  };
  const test::Gate gate;
  gate.hold(rig.stream.get());
  for (const GraphKey& each : {key(0, 2), key(1, 2), key(3, 0), key(0, 8).buffer(rig.cell, 32), key(4, 1)})
    must(cache.run(each, rig.stream, adding(rig.cell + 7, 1)));
  CHECK(cache.erase_buffer(rig.cell + 2, 8) == 3);
  CHECK((cache.is_recorded(key(0, 2)) && cache.is_recorded(key(4, 1))));
  CHECK(cache.erase_buffer(nullptr, 0) == 0);
  CHECK(cache.erase_buffer(rig.cell + 1, 0) == 1);
  CHECK(cache.erase_buffer(rig.cell, SIZE_MAX) == 1);
  gate.open();
  must(rig.stream.sync());
  CHECK(rig.cells[7] == 5);

  const Body freeing = doing([&](sg::BorrowedStream stream) {
    add_on(stream, rig.cell, 1);
    cache.erase_buffer(rig.cell, 4);
  });
  CHECK(rig.run(cache, key(0, 1), freeing) == 1);
  CHECK(cache.size() == 0);
}

GPU_TEST("Forgetting a buffer also forgets the graphs that copy or fill it without declaring it") {
  const Rig rig;
  const auto cache = rig.cache(0);
  const auto key = GraphKey{}.buffer(rig.cell, 4);
  const Body body = doing([&](sg::BorrowedStream stream) {
    must(stream.copy(rig.cell, rig.cell + 1, 4));
    must(stream.fill(rig.cell + 2, 7U, 2));
    must(stream.copy(rig.cell + 4, rig.cell, 4));
  });
  for (int cell = 0; cell <= 5; ++cell) {
    CAPTURE(cell);
    rig.run(cache, key, body);
    CHECK(cache.erase_buffer(rig.cell + cell, 4) == (cell < 5 ? 1 : 0));
  }
  cache.clear();
  CHECK(cache.erase_buffer(rig.cell, 32) == 0);
}

GPU_TEST("A cache knows the keys that a list would, through random calls and erasures") {
  const Rig rig;
  constexpr std::size_t capacity = 12;
  const auto cache = rig.cache(SIZE_MAX, capacity);
  static const std::array<char, 128> memory{};
  using Known = std::array<std::size_t, 3>;  // Id, start and size.
  std::vector<Known> model;                  // The latest use is last.
  const auto forget = [&](const std::function<bool(const Known&)>& matches) {
    const std::size_t before = model.size();
    model.erase(std::remove_if(model.begin(), model.end(), matches), model.end());
    return before - model.size();
  };
  const Body nothing = adding(rig.cell, 1, 0);
  std::mt19937 random{1};  // NOLINT(cert-msc32-c, cert-msc51-cpp): repeatable
  for (int step = 0; step < 4000; ++step) {
    const Known k{random() % 5, random() % 12 * 5, std::size_t{1} << random() % 5};
    const auto key = GraphKey{static_cast<int>(k[0])}.buffer(&memory[k[1]], k[2]);
    bool agrees = true;
    if (const auto action = random() % 24; action == 0) {
      agrees = cache.erase_id(key.id()) == forget([&](const Known& o) { return o[0] == k[0]; });
    } else if (action == 1) {
      agrees = cache.erase_buffer(&memory[k[1]], k[2]) ==
               forget([&](const Known& o) { return o[1] < k[1] + k[2] && k[1] < o[1] + o[2]; });
    } else if (const bool known = forget([&](const Known& o) { return o == k; }) > 0; action < 6) {
      agrees = cache.erase(key) == known;
    } else {
      must(cache.run(key, rig.stream, nothing));
      model.push_back(k);
      if (model.size() > capacity) model.erase(model.begin());
    }
    if (!agrees || cache.size() != model.size()) FAIL("they differ at step " << step);
  }
  CHECK(cache.counters().evictions > 100);
}

TEST_CASE("Forgetting an id looks at no other key") {
  static std::size_t looks = 0;
  struct WatchedKey : GraphKey {
    using GraphKey::GraphKey;
    // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the table is a template over its key
    [[nodiscard]] std::int64_t id() const { return ++looks, GraphKey::id(); }
    [[nodiscard]] std::size_t hash() const { return ++looks, GraphKey::hash(); }
    // NOLINTEND(bugprone-derived-method-shadowing-base-method)
  };
  constexpr std::size_t keys = 2000;
  streamguard::detail::GraphTable<int, WatchedKey> table{keys, 1, true};
  for (int id = 0; id < int{keys}; ++id) table.next(WatchedKey{id}, [](int /*graph*/) { return false; });
  looks = 0;
  std::size_t erased = 0;
  for (int id = 0; id < int{keys}; ++id) erased += table.erase_id(id);
  CHECK(erased == keys);
  CHECK(looks <= 8 * keys);
}

GPU_TEST("A replay that the runtime refuses is no hit, and its key works again at once") {
  const Rig rig;
  const Body body = adding(rig.cell, 1);
  for (const int good : {0, 1, 2}) {  // The recording call is refused, a hit is, and `replay` is.
    const auto cache = rig.cache(0);
    const int before = rig.result();
    for (int call = 0; call < good; ++call) rig.run(cache, GraphKey{}, body);
    const tap::Fault refusal{"GraphLaunch", 100, tap::error::invalid_value};
    const Status refused =
        good == 2 ? cache.replay(GraphKey{}, rig.stream) : cache.run(GraphKey{}, rig.stream, body);
    CHECK(refused.native() == tap::error::invalid_value);
    CHECK(rig.run(cache, GraphKey{}, body) == before + good + 1);
    CHECK(mentions(cache.fallback_reason(GraphKey{}), "refused to replay"));
    CHECK(counted(cache) ==
          std::array{"fallbacks 2", "records 1, fallbacks 2", "hits 1, records 1, fallbacks 2"}.at(
              static_cast<std::size_t>(good)));
  }
}

GPU_TEST("A recording that fails for a passing cause is tried again, but not for ever") {
  const Rig rig;
  for (const std::size_t failures : {2U, 100U}) {
    const auto cache = rig.cache(0);
    const int before = rig.result();
    std::string calls;
    const Body body = noting(calls, [&](sg::Recording& recording) {
      add_on(recording.stream(), rig.cell, 1);
      return calls.back() == 'c' && calls.size() < 2 * failures ? Status{Errc::out_of_memory, "mine"}
                                                                : Status{};
    });
    for (int call = 1; call <= 6; ++call) CHECK(rig.run(cache, GraphKey{}, body) == before + call);
    CHECK(calls == (failures == 2 ? "cececc" : "cecececeee"));
    CHECK(cache.fallback_reason(GraphKey{}).ok() == (failures == 2));
  }
}

GPU_TEST("While a key is recorded, other calls with it run eagerly, and a key that is forgotten stays so") {
  const Rig rig;
  const auto cache = rig.hasty_cache();
  const Body overtaken = doing([&](sg::BorrowedStream stream) {
    add_on(stream, rig.cell, 1);
    on_new_thread([&] {
      must(cache.run(GraphKey{}, rig.other, adding(rig.cell, 10)));
      cache.erase(GraphKey{});
      must(cache.run(GraphKey{}, rig.other, adding(rig.cell, 100)));
      must(rig.other.sync());
    });
  });
  CHECK(rig.run(cache, GraphKey{}, overtaken) == 111);
  CHECK(rig.run(cache, GraphKey{}, overtaken) == 211);
  CHECK(counted(cache) == "hits 1, records 2, bypasses 1");
}

GPU_TEST("One switch selects eager runs, with the same output") {
  const Rig rig;
  const auto cache = rig.cache(0);
  for (const int nodes : {1, 10, 1000}) {
    for (const bool enabled : {true, false, true}) {
      cache.set_enabled(enabled);
      const int before = rig.result();
      const tap::Log log;
      must(cache.run(GraphKey{nodes}, rig.stream, adding(rig.cell, 1, nodes)));
      CHECK(log.count("GraphLaunch") == (enabled ? 1 : 0));
      CHECK(rig.result() == before + nodes);
    }
  }
  CHECK(counted(cache) == "hits 3, records 3, bypasses 3");
}

GPU_TEST("A cache selects its device on every path, and refuses another device's stream") {
  NEED_GPUS(2);
  const Rig rig{gpu1};
  const auto cache = rig.cache(1);
  const tap::Log log;
  for (int call = 0; call < 3; ++call) must(cache.run(GraphKey{}, rig.stream, adding(rig.cell, 1)));
  CHECK(log.devices("LaunchKernel") == std::vector{1, 1, 1});
  CHECK(log.devices("GraphLaunch") == std::vector{1, 1});
  CHECK(cache.run(GraphKey{}, sg::BorrowedStream::null(gpu0), adding(rig.cell, 1)).code() ==
        Errc::wrong_device);
  CHECK(rig.result() == 3);
}

GPU_TEST("A hit allocates nothing, and makes the calls of a launch and no others") {
  const Rig rig;
  const auto cache = rig.cache(0);
  const Body body = adding(rig.cell, 1);
  const auto key = [&] {
    GraphKey made{1};
    for (std::size_t i = 0; i < 16; ++i) made.buffer(rig.cell, i);
    return made;
  };
  const auto call = [&] { must(cache.run(key(), rig.stream, body)); };
  int recordings = 0;
  for (; !cache.is_recorded(key()) && recordings < 8; ++recordings) {
    call();
    must(rig.stream.sync());
  }
  const test::Allocations allocations;
  for (int i = 0; i < 100; ++i) call();
  const std::size_t allocated = allocations.count();
  CHECK(allocated == 0);

  const auto graph = rig.record(body);
  must(graph.launch(rig.stream));
  must(rig.queue.drain());  // A launch would otherwise ask about what the recordings have left.
  tap::Log log;
  must(graph.launch(rig.stream));
  const std::string of_a_launch = log.names();
  log.clear();
  call();
  CHECK(log.names() == of_a_launch);
  CHECK(rig.result() == recordings + 103);
}

GPU_TEST("Threads share a cache that is too small, and each call's work happens once") {
  const Rig rig;
  const auto cache = rig.cache(1, 5);
  constexpr int rounds = 120;
  std::atomic<int> failures{0};
  test::in_threads(4, [&](int t) {
    const auto owner = must(sg::OwnedStream::create(gpu0));
    for (int i = 0; i < rounds; ++i) {
      const int by = 1 + i / 5 % 3;
      const GraphKey key = GraphKey{by}.buffer(rig.cell + t, sizeof(int));
      if (!cache.run(key, owner.borrow(), adding_safely(rig.cell + t, by)).ok()) ++failures;
    }
    if (!owner.sync().ok()) ++failures;
  });
  CHECK(failures == 0);
  CHECK(std::vector<int>(rig.cell, rig.cell + 4) == std::vector<int>(4, 2 * rounds));
  const auto c = cache.counters();
  CHECK(c.hits + c.warmups + c.records == std::uint64_t{4} * rounds);
}

}  // namespace graph_test
