// Runs that an application captures into graphs of its own.
#include <set>

#include "host.hpp"

namespace test {

GPU_TEST("An application captures a run into a graph of its own") {
  Host host;
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), stream.options());
  Bound io{host, session, ramp(1)};
  io.run();
  io.clear();

  const RawGraph graph = capture_run(io, stream);
  CHECK(io.result() == untouched);
  graph.launch(stream.handle);
  stream.sync();
  CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
}

GPU_TEST("Each graph has its scratch to itself, so graphs and eager runs can run at once") {
  Host host{COMPILING_PLUGIN};
  const UserStream stream;
  const UserStream other;
  for (const Options& source : scratch_sources) {
    for (const ExecutionMode mode : {ORT_SEQUENTIAL, ORT_PARALLEL}) {
      CAPTURE(source.at("scratch"), source.size(), mode);
      Ort::Session session = host.session(relu_model(), stream.options(source), 0, mode);
      Bound first{host, session, ramp(1)};
      Bound second{host, session, ramp(2)};
      std::vector<RawGraph> graphs;
      first.run();
      std::set<void*> eager;
      std::set<void*> captured;
      for (Bound* io : {&first, &second})
        captured.insert(host.scratch_of([&] { graphs.push_back(capture_run(*io, stream)); }));
      // Other sessions and the pool's wait for the device must not bring a graph's memory back.
      host.session(relu_model(), stream.options(source));
      for (int i = 0; i < 3; ++i) {
        eager.insert(host.scratch_of(
            [&] { run(session, {ramp(3, source.at("scratch") == "local" ? 1000 : 200'000)}); }));
        eager.insert(host.scratch_of([&] { first.run(); }));
      }
      const std::size_t in_eager_runs = eager.size();
      eager.merge(captured);
      CHECK(eager.size() == in_eager_runs + 2);

      first.clear();
      graphs[0].launch(stream.handle);
      graphs[1].launch(other.handle);
      stream.sync();
      other.sync();
      CHECK(first.result() == host.expected(relu_model(), {ramp(1)}).values);
      CHECK(second.result() == host.expected(relu_model(), {ramp(2)}).values);
    }
  }
}

GPU_TEST("The memory of an application's graphs comes back once every session that has some says so") {
  Host host{COMPILING_PLUGIN};
  const UserStream stream;
  const Options options = stream.options({{"shared", "1"}});
  const auto release = [](Ort::Session& session, const char* value) {
    const char* const key = "ep.dynamic.release_captures";
    session.SetEpDynamicOptions(&key, &value, 1);
  };
  const auto capture = [&](Ort::Session& session) {
    Bound io{host, session, ramp(1)};
    return host.scratch_of([&] { capture_run(io, stream); });
  };
  Ort::Session session = host.session(relu_model(), options);
  void* const first = capture(session);
  CHECK_FAILS("release_captures is \"yes\"", release(session, "yes"));
  release(session, "0");
  CHECK(capture(session) != first);
  release(session, "1");
  CHECK(capture(session) == first);
  {
    Ort::Session other = host.session(relu_model(), options);
    capture(other);
    release(session, "1");
    CHECK(capture(other) != first);
  }
  CHECK(capture(session) == first);
}

GPU_TEST("A capture refuses to upload a CPU node's result, which a replay could not read again") {
  Host host;
  const UserStream stream;
  const Model model = Model{}.input("x").node("a", "Abs", {"x"}).node("y", "Neg", {"a"});
  Ort::Session session = host.session(model, stream.options());
  Bound io{host, session, ramp(1)};
  RawCapture capture{stream.handle};
  CHECK_FAILS("a replay cannot repeat an upload", io.run(no_wait()));
  capture.end();
}

}  // namespace test
