// What the example does not use: Compile, scratch memory, and the rest of what `setup` can see.
#include "host.hpp"

namespace test {

inline Model relu_model() { return Model{}.input("x").node("y", "Relu", {"x"}); }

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
  CHECK(Host{}.memory(0).GetVendorId() == 0x1002);
  CHECK(Host{COMPILING_PLUGIN}.memory(0).GetVendorId() == 0x1234);
}

GPU_TEST("A scratch buffer of the kernel context is reused without a wait") {
  Host host{COMPILING_PLUGIN};
  const UserStream stream;
  Ort::Session session = host.session(relu_model(), stream.options());
  Bound io{host, session, ramp(1)};
  io.run();
  io.clear();
  const tap::Log log;
  io.run(no_wait());
  CHECK(log.count("Malloc") == 0);
  CHECK(log.count("Free") == 0);
  stream.sync();
  CHECK(io.result() == host.expected(relu_model(), {ramp(1)}).values);
}

GPU_TEST("Scratch memory from the allocator is freed at once, unless a graph needs it") {
  Host host{COMPILING_PLUGIN};
  const UserStream stream;
  Options options = stream.options();
  options["scratch"] = "allocator";
  Ort::Session session = host.session(relu_model(), options);
  Bound io{host, session, ramp(1)};
  tap::Log log;
  const RawGraph graph = capture_run(io, stream);
  CHECK(log.count("Malloc") == 1);
  REQUIRE(log.count("Free") == 0);
  graph.launch(stream.handle);
  stream.sync();
  CHECK(io.result() == host.expected(relu_model(), {ramp(1)}).values);

  log.clear();
  io.run();
  CHECK(log.count("Free") == 1);
}

#if ORT_API_VERSION >= 26
GPU_TEST("A graph that the host records keeps such scratch memory, until a failure discards it") {
  Host host{COMPILING_PLUGIN};
  Ort::Session session =
      host.session(relu_model(), {{"scratch", "allocator"}, {"enable_graph_capture", "1"}});
  Bound io{host, session, ramp(1)};
  const tap::Log log;
  {
    const tap::Fault fault{"GraphInstantiate"};
    CHECK_FAILS("GraphInstantiate", io.run());
  }
  CHECK(log.count("Malloc") == log.count("Free"));
  io.run();
  REQUIRE(log.count("Malloc") == log.count("Free") + 1);
  io.clear();
  io.run();
  CHECK(io.result() == host.expected(relu_model(), {ramp(1)}).values);
}
#endif

}  // namespace test
