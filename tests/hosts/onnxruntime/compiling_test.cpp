// What the example does not use: Compile, scratch memory, and the rest of what `setup` can see.
#include <atomic>
#include <future>

#include "host.hpp"

namespace test {

GPU_TEST("Compiled nodes around one of the CPU agree with the CPU provider") {
  Host host{COMPILING_PLUGIN};
  const Model model =
      Model{}.input("x").node("r", "Relu", {"x"}).node("s", "Sign", {"r"}).node("y", "Relu", {"s"});
  for (const ExecutionMode mode : {ORT_SEQUENTIAL, ORT_PARALLEL}) {
    Ort::Session session = host.session(model, {}, 0, mode);
    const tap::Log log;
    CHECK(run(session, {ramp(1)}).values == host.expected(model, {ramp(1)}).values);
    CHECK(log.count("LaunchKernel") == 4);
  }
}

GPU_TEST("A provider sees all of the session's options, and logs to that session") {
  Host host{COMPILING_PLUGIN};
  std::vector<std::string> messages;
  const auto note = [](void* into, OrtLoggingLevel level, const char*, const char*, const char*,
                       const char* text) {
    if (level == ORT_LOGGING_LEVEL_FATAL) static_cast<std::vector<std::string>*>(into)->emplace_back(text);
  };
  Ort::SessionOptions settings;
  Ort::ThrowOnError(Ort::GetApi().SetUserLoggingFunction(settings, note, &messages));
  settings.AddConfigEntry("test.greeting", "hello")
      .AppendExecutionProvider_V2(host.env, {host.device(0)}, Options{});
  host.open(relu_model(), settings);
  CHECK(messages == std::vector<std::string>{"hello"});
}

GPU_TEST("A plugin's memory bears its runtime's vendor id, unless it names another") {
  CHECK(Host{}.memory(0).GetVendorId() == (is_cuda ? 0x10DE : 0x1002));
  CHECK(Host{COMPILING_PLUGIN}.memory(0).GetVendorId() == 0x1234);
}

GPU_TEST(
    "Scratch memory is reused without a wait, but never by a stream that is not ordered with its last use") {
  Host host{COMPILING_PLUGIN};
  const UserStream stream;
  Ort::SyncStream other = host.device(0).CreateSyncStream();
  Ort::RunOptions elsewhere;
  elsewhere.SetSyncStream(other);
  for (const Options& source : scratch_sources) {
    CAPTURE(source.at("scratch"), source.size());
    Ort::Session session = host.session(relu_model(), stream.options(source));
    Bound held{host, session, ramp(1)};
    Bound io{host, session, ramp(2)};
    held.run();
    held.clear();

    const Gate gate{std::chrono::seconds{5}};
    gate.hold(stream.handle);
    const tap::Log log;
    void* const first = host.scratch_of([&] { held.run(no_wait()); });
    void* const second = host.scratch_of([&] { held.run(no_wait()); });
    CHECK((first == second) == (source.at("scratch") != "allocator"));  // That names no stream.
    CHECK(log.count("Malloc") + log.count("Free") + log.host_waits() == 0);
    void* const third = host.scratch_of([&] { io.run(elsewhere); });
    CHECK((third != first && third != second));
    CHECK(held.result() == untouched);
    gate.open();
    stream.sync();
    CHECK(held.result() == host.expected(relu_model(), {ramp(1)}).values);
    CHECK(io.result() == host.expected(relu_model(), {ramp(2)}).values);
  }
}

GPU_TEST("Concurrent runs on one stream take turns with its local value") {
  Host host{COMPILING_PLUGIN};
  const UserStream stream;
  Ort::Session session = host.session(relu_model(), stream.options({{"scratch", "local"}}));
  std::atomic<int> inside{0};
  std::atomic<int> overlaps{0};
  host.probe.in_kernel = [&](void*) {
    overlaps += inside++;
    static_cast<void>(GPU(StreamSynchronize)(stream.handle));  // The other threads get their chance.
    --inside;
  };
  std::vector<std::future<int>> threads;
  threads.reserve(3);
  for (int seed = 0; seed < 3; ++seed) {
    threads.push_back(
        std::async(std::launch::async, [&, seed, expected = host.expected(relu_model(), {ramp(seed)})] {
          int wrong = 0;
          for (int i = 0; i < 40; ++i) wrong += run(session, {ramp(seed)}).values != expected.values;
          return wrong;
        }));
  }
  for (auto& thread : threads) CHECK(thread.get() == 0);
  CHECK(overlaps == 0);
}

GPU_TEST("A session on the null stream reuses its memory, and keeps it from a run on another stream") {
  Host host{COMPILING_PLUGIN};
  const Model model = Model{}.input("x", length).node("a", "Add", {"x", "x"}).node("y", "Relu", {"a"});
  Ort::Session session = host.session(model, {{"has_user_compute_stream", "1"}});
  Bound io{host, session, ramp(1)};
  io.run();
  io.run();
  const tap::Log log;
  io.run();
  CHECK(log.count("LaunchKernel", nullptr) == 4);
  CHECK(log.count("Malloc") + log.count("Free") == 0);

  // The host's one buffer for the run's tensors would come from the null stream's segment.
  Ort::SyncStream other = host.device(0).CreateSyncStream();
  const long long segments = host.statistic(session, "NumArenaExtensions");
  const Gate gate{std::chrono::seconds{5}};
  gate.hold(nullptr);
  io.run(no_wait());
  CHECK(host.statistic(session, "NumArenaExtensions") == segments + 1);
  gate.open();
  REQUIRE(GPU(StreamSynchronize)(nullptr) == GPU(Success));
  CHECK(io.result() == host.expected(model, {ramp(1)}).values);
}

}  // namespace test
