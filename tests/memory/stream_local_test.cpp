#include <array>
#include <memory>
#include <set>
#include <vector>

#include "memory/helpers.hpp"

namespace test::memory {
namespace {

/// Like a library's handle: bound to a stream, with a workspace that it allocates and frees by raw calls.
struct Handle {
  View stream;
  Buffer<int> workspace;
  std::shared_ptr<int> alive;
};

struct Handles : Scene {
  [[nodiscard]] Handle& of(View stream, Where where = Where{}) const {
    return *must(local.get(stream), where);
  }

  /// Once all that is finished has been freed.
  [[nodiscard]] long count() const {
    must(recorder.release_queue().drain());
    return made.use_count() - 1;
  }

  std::shared_ptr<int> made = std::make_shared<int>();
  std::function<sg::Status(View)> on_make = [](View) { return sg::Status{}; };
  sg::StreamLocal<Handle> local = must(sg::StreamLocal<Handle>::create(
      gpu0,
      [this](View stream) -> sg::Result<Handle> {
        STREAMGUARD_TRY(on_make(stream));
        ++*made;
        return Handle{stream, Buffer<int>{0}, made};
      },
      recorder.release_queue()));
};

GPU_TEST("Each stream gets one value, when it first asks") {
  const Handles s;
  CHECK(*s.made == 0);
  const Handle* first = &s.of(s.a);
  CHECK((first->stream == s.a && s.of(s.b).stream == s.b));
  on_new_thread([&] { CHECK(&s.of(s.a) == first); });
  const Allocations allocations;
  const bool same = &s.of(s.a) == first && allocations.count() == 0;
  CHECK((same && *s.made == 2));
}

GPU_TEST("A value is made on its device, and need not be movable") {
  const sg::DeviceId device = last_gpu();
  const auto local = must(
      sg::StreamLocal<std::atomic<int>>::create(device, [](View) { return std::atomic{current_device()}; }));
  CHECK(must(local.get(View::null(device)))->load() == device.value());
}

GPU_TEST("Two cached graphs that run at once never share a workspace") {
  const Handles s;
  auto provider = must(sg::ProviderStreams::create(sg::ProviderOptions{}));
  std::array runs{must(provider.acquire()), must(provider.acquire())};
  std::set<const int*> workspaces;
  for (int step = 1; step <= 5; ++step) {
    for (std::size_t k = 0; k < 2; ++k) {
      s.words[k] = step * static_cast<int>(100 + k);
      must(runs.at(k).launch_graph(sg::GraphKey{}.value(k), [&](View stream) {
        const Handle& handle = s.of(stream);
        workspaces.insert(handle.workspace.data());
        pass_on(handle.stream, handle.workspace.data(), &s.words[k]);
        pass_on(stream, &s.words[2 + k], handle.workspace.data());
      }));
    }
    for (auto& run : runs) must(run.end_run(sg::Sync::yes));
    CHECK((s.words[2] == s.words[0] + 2 && s.words[3] == s.words[1] + 2));
  }
  CHECK(workspaces.size() == 2);  // Each graph uses its stream's.
}

GPU_TEST("A value is made outside the recording, so that making it may block and its work runs once") {
  for (const bool in_a_cache : {false, true}) {
    Handles s;
    s.on_make = [&](View stream) {
      STREAMGUARD_TRY(sg::check(launch(stream.get(), add, &s.words[0], 1)));
      STREAMGUARD_TRY(sg::check(GPU(Memset)(&s.words[2], 0, sizeof(int))));
      return stream.sync();
    };
    const Body body = [&](sg::Recording& recording) {
      must(launch(recording.stream().get(), add, &s.words[1], 1));
      must(launch(s.of(recording.stream()).stream.get(), add, &s.words[1], 10));
    };
    const auto cache = must(sg::GraphCache::create(gpu0, {8, 0}));
    const auto graph = in_a_cache ? std::nullopt : std::optional{must(s.record(body))};
    for (int call = 0; call < 6; ++call)
      must(graph ? graph->launch(s.a) : cache.run(sg::GraphKey{}, s.a, body));
    must(s.a.sync());
    CHECK((*s.made == 1 && s.words[0] == 1 && s.words[1] == 66));
    CHECK(cache.is_recorded(sg::GraphKey{}) == in_a_cache);
  }
}

GPU_TEST("A cached graph uses the value of the stream that it runs on, and none that has been erased") {
  const Handles s;
  const auto cache = must(sg::GraphCache::create(gpu0));
  const auto run = [&](View stream, int calls) {
    for (int call = 0; call < calls; ++call) {
      must(cache.run(sg::GraphKey{}, stream,
                     [&](View on) { must(launch(on.get(), add, s.of(on).workspace.data(), 1)); }));
    }
    must(stream.sync());
    return s.of(stream).workspace[0];
  };
  CHECK(run(s.a, 8) == 8);
  CHECK(mentions(cache.replay(sg::GraphKey{}, s.b), "runs only there"));
  CHECK(run(s.b, 7) == 7);
  CHECK(run(s.a, 1) == 9);
  CHECK(cache.counters().hits >= 8);
  must(s.local.erase(s.a));
  CHECK(run(s.a, 2) == 2);
}

GPU_TEST("Threads that share a stream take turns with its value") {
  const Handles s;
  const auto cache = must(sg::GraphCache::create(gpu0));
  in_threads(2, [&](int thread) {
    int* const count = &s.words[static_cast<std::size_t>(thread)];
    for (int call = 0; call < 300; ++call) {
      must(cache.run(sg::GraphKey{thread}.value(call / 6), s.a, [&](View on) {
        int* const workspace = s.of(on).workspace.data();
        must(sg::Kernel{sum_predecessors, {}, workspace, count, nullptr, nullptr, nullptr}.launch(on));
        std::this_thread::yield();
        must(sg::Kernel{sum_predecessors, {}, count, workspace, nullptr, nullptr, nullptr}.launch(on));
      }));
    }
    must(s.a.sync());
  });
  CHECK((s.words[0] == 600 && s.words[1] == 600));
}

GPU_TEST("Runs on one stream do not block each other for good when an eager step asks for the value") {
  const Handles s;
  const auto provider = must(sg::ProviderStreams::create(sg::ProviderOptions{gpu0, s.a.get()}));
  const auto graph = must(s.record([&](sg::Recording& recording) {
    must(recording.eager([&s](View on) {
      return sg::Kernel{add, {}, s.of(on).workspace.data(), 1}.launch(on);
    }));
  }));
  in_threads(2, [&](int /*thread*/) {
    auto run = provider.begin_run();
    must(run.error());
    must(graph.launch(run->stream()));
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    must(graph.launch(run->stream()));
    must(run->end(sg::Sync::yes));
  });
  CHECK(s.of(s.a).workspace[0] == 4);
}

GPU_TEST("A graph's values live as long as it can run, one for each branch") {
  Handles s;
  bool forked = false;
  std::optional graph{must(s.record([&](sg::Recording& recording) {
    const View branch = must(recording.fork());
    forked = branch != recording.stream();
    for (const View stream : {recording.stream(), branch, branch})
      queue(stream, add, s.of(stream).workspace.data(), 1);
  }))};
  must(s.local.close());
  must(graph->launch(s.a));
  must(s.a.sync());
  const Gate gate;
  hold(gate, s.a);
  must(graph->launch(s.a));
  graph.reset();
  CHECK(s.made.use_count() - 1 == (forked ? 2 : 1));
  gate.open();
  CHECK(s.count() == 0);
  CHECK(code(s.local.get(s.a)) == Errc::invalid_state);
}

GPU_TEST("A later recording gets the value of a graph that is gone") {
  for (const bool queues : {false, true}) {
    Handles s;
    s.on_make = [&](View stream) { return queues ? sg::check(launch(stream.get(), noop)) : sg::Status{}; };
    for (int i = 0; i < 3; ++i) {
      must(s.record([&](sg::Recording& recording) { static_cast<void>(s.of(recording.stream())); }).error());
      CHECK(s.count() == 1);
    }
    CHECK(*s.made == 1);
  }
}

GPU_TEST("A capture that cannot be followed has its own value until that is released") {
  const Handles s;
  std::set<const Handle*> seen{&s.of(s.a)};
  for (int i = 0; i < 2; ++i) {
    CHECK(capture_survives(s.a, [&] {
      seen.insert({&s.of(s.a), &s.of(s.a)});
      CHECK(code(s.local.erase(s.a)) == Errc::stream_capturing);
    }));
  }
  CHECK(seen.size() == 3);
  CHECK(capture_survives(s.b, [&] { must(s.local.release_captures()); }));
  CHECK(s.count() == 1);
}

GPU_TEST("An erased value goes once its stream's work is done") {
  const Handles s;
  static_cast<void>(s.of(s.a));
  const Gate gate;
  hold(gate, s.a);
  must(s.local.erase(s.a));
  must(s.local.erase(s.b));
  CHECK(s.made.use_count() == 2);
  gate.open();
  CHECK(s.count() == 0);
  static_cast<void>(s.of(s.a));
  CHECK(*s.made == 2);
}

GPU_TEST("A StreamLocal passes on the error of its maker, and names misuse") {
  Handles s;
  const auto works = std::exchange(s.on_make, [](View) {
    return sg::Status{Errc::unsupported, "no library"};
  });
  CHECK(mentions(s.local.get(s.a).error(), "no library"));
  s.on_make = works;
  CHECK(s.of(s.a).stream == s.a);
  CHECK(code(s.local.get(View::null(gpu1))) == Errc::wrong_device);

  const auto numbers = must(sg::StreamLocal<int>::create(gpu0, [](View) { return 0; }));
  for (std::size_t i = 0; i < sg::StreamLocal<int>::capacity; ++i) {
    const RawCapture capture{s.a.get()};
    must(numbers.get(s.a).error());
  }
  CHECK(code(numbers.get(s.a)) == Errc::limit_exceeded);
  must(numbers.release_captures());
  CHECK_OK(numbers.get(s.a));
}

}  // namespace
}  // namespace test::memory
