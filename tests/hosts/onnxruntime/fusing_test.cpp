// Which nodes a CompilingProvider gets, in which subgraphs, and how often it compiles them.
#include <list>

#include "host.hpp"

namespace test {

GPU_TEST("Claimed nodes are fused into as few subgraphs as the CPU's nodes allow") {
  Host host{FUSING_PLUGIN};
  const auto x = [] { return Model{}.input("x"); };
  const std::vector<std::pair<Model, int>> cases{
      {gpu_model(), 1},
      {constant_model(), 1},
      {x().node("y", "Abs", {"x"}), 0},
      {split_model(), 2},  // One path goes through the CPU, and one around it.
      {x().node("a", "Abs", {"x"}).node("n", "Neg", {"x"}).node("y", "Mul", {"a", "n"}), 1},
      {x().node("n", "Neg", {"x"})
           .node("r", "Relu", {"x"})
           .node("a", "Abs", {"n"})
           .node("s", "Sign", {"r"})
           .node("m", "Mul", {"a", "r"})
           .node("t", "Sign", {"m"})
           .node("u", "Add", {"s", "n"})
           .node("y", "Add", {"t", "u"}),
       3},
      // Each branch is a graph, and the If reads the first subgraph's output.
      {branching_model(1), ORT_API_VERSION < 25 ? 2 : 4}};
  for (const auto& [model, subgraphs] : cases) {
    CAPTURE(subgraphs);
    const Visits visits{host};
    Ort::Session session = host.session(model);
    CHECK(visits.count("compile") == subgraphs);
    CHECK(run(session, {ramp(1)}).values == host.expected(model, {ramp(1)}).values);
  }
  CHECK((host.take_log().find("inside an If") != std::string::npos) == (ORT_API_VERSION < 25));
}

GPU_TEST("A node that has a kernel is not fused, and one without tensors of numbers is not offered") {
  Host host{FUSING_PLUGIN};
  const Visits visits{host};
  Ort::Session session = host.session(gpu_model(), {{"kernel", "1"}});
  CHECK(run(session, {ramp(1)}).values == host.expected(gpu_model(), {ramp(1)}).values);
  CHECK(visits.count("kernel") == 1);

  const int offers = visits.count("claims");
  const Model sequences = Model{}
                              .input("x")
                              .node("s", "SequenceConstruct", {"x", "x"})
                              .node("y", "ConcatFromSequence", {"s"}, Model::integer("axis", 0));
  host.session(sequences);
  CHECK(visits.count("claims") == offers);
}

GPU_TEST("Fixed shapes are compiled when the session opens, and others once in the first run that has them") {
  Host host{FUSING_PLUGIN};
  const Visits visits{host};
  Ort::Session fixed = host.session(gpu_model(length));
  CHECK(visits.count("compiler") == 1);
  run(fixed, {ramp(1)});
  Ort::Session session = host.session(gpu_model());
  CHECK(visits.count("compiler") == 1);
  for (const std::size_t count : {7U, 300U, 0U, 7U, 0U, 300U})
    CHECK(run(session, {ramp(1, count)}).values == host.expected(gpu_model(), {ramp(1, count)}).values);
  CHECK(visits.count("compiler") == 4);
}

GPU_TEST("The least recently used program goes, but only once its work is done") {
  Host host{FUSING_PLUGIN};  // It keeps four.
  const Visits visits{host};
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), stream.options());
  std::list<Bound> requests;
  for (std::size_t count = 1; count <= 5; ++count) requests.emplace_back(host, session, ramp(1, count));
  Bound& first = requests.front();
  Bound& last = requests.back();
  for (Bound& io : requests) {
    if (&io != &last) io.run();
  }
  first.run();
  last.run();
  first.run();
  first.run();
  CHECK(visits.count("compiler") == 5);
  CHECK(visits.count("~program") == 1);

  const Gate gate;
  gate.hold(stream.handle);
  for (int round = 0; round < 2; ++round) {
    for (Bound& io : requests) io.run(no_wait());
  }
  CHECK(visits.count("compiler") > 10);
  CHECK(visits.count("~program") == 1);
  gate.open();
  for (int i = 0; i < 2; ++i) last.run();
  CHECK(visits.count("compiler") - visits.count("~program") == 4);
  for (const Bound& io : requests)
    CHECK(io.result() == host.expected(gpu_model(), {ramp(1, io.x.size())}).values);
}

GPU_TEST("When a compiler runs out of memory, one program gives way, and a refused shape costs none") {
  Host host{FUSING_PLUGIN};
  int programs = 0;
  host.probe.reached = [&](const std::string& place) {
    if (place == "~program") --programs;
    if (place == "compiler" && programs == 2) throw std::runtime_error{"the GPU is full"};
    if (place == "compiler") ++programs;
  };
  Ort::Session session = host.session(gpu_model());
  for (const std::size_t count : {1U, 2U, 3U, 4U, 1U})
    CHECK(run(session, {ramp(1, count)}).values == host.expected(gpu_model(), {ramp(1, count)}).values);
  CHECK(programs == 2);
  const Visits visits{host};
  CHECK_FAILS("only vectors", run(session, {{ramp(1, 6), {2, 3}}}));
  CHECK(visits.count("~program") == 0);
}

GPU_TEST("A program in the application's graph takes none of the room, and goes once that is released") {
  Host host{FUSING_PLUGIN};
  const Visits visits{host};
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), stream.options());
  for (std::size_t count = 1; count <= 6; ++count) {
    Bound io{host, session, ramp(1, count)};
    io.run();
    capture_run(io, stream).run(stream.handle);
  }
  for (std::size_t i = 0; i < 8; ++i) run(session, {ramp(1, 100 + i % 4)});
  CHECK(visits.count("compiler") == 10);
  CHECK(visits.count("~program") == 0);
  const char* const key = "ep.dynamic.release_captures";
  const char* const value = "1";
  session.SetEpDynamicOptions(&key, &value, 1);
  for (int i = 0; i < 2; ++i) run(session, {ramp(1, 100)});
  CHECK(visits.count("~program") == 6);
}

GPU_TEST("A model file with a function that the host inlines opens, and is right") {
  Host host{FUSING_PLUGIN};
  const Model model = Model{}.input("x", length).node("n", "Neg", {"x"}).node("y", "HardSwish", {"n"});
  const auto path =
      std::filesystem::temp_directory_path() / ("function" + std::to_string(getpid()) + ".onnx");
  std::ofstream{path, std::ios::binary} << model.bytes();
  Ort::SessionOptions settings;
  settings.AppendExecutionProvider_V2(host.env, {host.device(0)}, Options{});
  const Visits visits{host};
  Ort::Session session{host.env, path.c_str(), settings};
  std::filesystem::remove(path);
  CHECK(visits.count("compile") == (ORT_API_VERSION < 25 ? 1 : 2));
  CHECK(run(session, {ramp(1)}).values == host.expected(model, {ramp(1)}).values);
}

GPU_TEST("A shape that does not compile, and a malformed Compiler or Program, are named in the error") {
  Host host{FUSING_PLUGIN};
  Ort::Session session = host.session(relu_model());
  CHECK_FAILS("for the shapes [2, 3]: only vectors", run(session, {{ramp(1, 6), {2, 3}}}));
  CHECK(run(session, {ramp(1)}).values == host.expected(relu_model(), {ramp(1)}).values);
  for (const auto& [flaw, text] : Options{
           {"compiler", "is empty"}, {"run", "no function to run"}, {"outputs", "2 shapes for 1 outputs"}}) {
    const Options options{{"flaw", flaw}};
    const std::string part = text;
    CHECK_FAILS(part, host.session(relu_model(length), options));
  }
}

}  // namespace test
