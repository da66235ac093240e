// Which nodes the plugin claims, and whether MIGraphX gets the model and the tensors that the application
// gave.
#include <algorithm>
#include <map>

#include "application.hpp"

namespace test::libraries {
namespace {

using Extents = std::vector<std::int64_t>;

std::size_t count_of(const Extents& shape) {
  std::size_t count = 1;
  for (const std::int64_t extent : shape) count *= static_cast<std::size_t>(extent);
  return count;
}

/// Runs on inputs in ordinary memory that all differ, and brings each output back.
std::vector<Ort::Value> run_on_numbers(Ort::Session& session, std::int64_t batch) {
  const std::vector<std::string> input_names = session.GetInputNames();
  const std::vector<std::string> output_names = session.GetOutputNames();
  std::vector<const char*> names;
  std::vector<Ort::Value> inputs;
  for (const std::string& name : input_names) {
    Extents shape = session.GetInputTypeInfo(inputs.size()).GetTensorTypeAndShapeInfo().GetShape();
    std::replace(shape.begin(), shape.end(), std::int64_t{-1}, batch);
    const std::vector<float> values = numbers(count_of(shape), inputs.size());
    inputs.push_back(
        Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions{}, shape.data(), shape.size()));
    std::copy(values.begin(), values.end(), inputs.back().GetTensorMutableData<float>());
    names.push_back(name.c_str());
  }
  for (const std::string& name : output_names) names.push_back(name.c_str());
  return session.Run(Ort::RunOptions{}, names.data(), inputs.data(), inputs.size(), &names[inputs.size()],
                     output_names.size());
}

Extents shape_of(const Ort::Value& tensor) { return tensor.GetTensorTypeAndShapeInfo().GetShape(); }

std::vector<float> values_of(const Ort::Value& tensor) {
  const auto* const first = tensor.GetTensorData<float>();
  return {first, first + count_of(shape_of(tensor))};
}

struct OnReference {
  OnReference() { watch.use_reference = true; }
  OnReference(const OnReference&) = delete;
  OnReference& operator=(const OnReference&) = delete;
  ~OnReference() { watch.use_reference = false; }
};

/// With the host's own optimizer off, the plugin gets the nodes as they are written here.
Ort::SessionOptions as_written() {
  Ort::SessionOptions settings;
  settings.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
  return settings;
}

/// Compares the host's CPU provider with the plugin over MIGraphX's reference target. That judges what the
/// plugin writes and binds, and nothing about a GPU's kernels. Returns how many programs a batch takes.
int programs_of_right_results(const Model& model, bool all_claimed = true) {
  const OnReference reference;
  Ort::SessionOptions settings = as_written();
  if (all_claimed) settings.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  const int compilations = watch.compilations;
  Ort::Session session = open_session(model, {}, plugin_gpu, std::move(settings));
  Ort::Session cpu = open_cpu_session(model);
  int programs = 0;
  for (const std::int64_t batch : {3, 1, 3}) {
    const std::vector<Ort::Value> got = run_on_numbers(session, batch);
    const std::vector<Ort::Value> wanted = run_on_numbers(cpu, batch);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      CAPTURE(batch, i);
      CHECK(shape_of(got.at(i)) == shape_of(wanted[i]));
      CHECK_THAT(values_of(got[i]), Catch::Matchers::Approx(values_of(wanted[i])).margin(1e-5F));
    }
    if (programs == 0) programs = watch.compilations - compilations;
  }
  return programs;
}

Model convolutional_model() {
  return Model{}
      .shaped_input("x", {Model::batch, 4, 16, 16})
      .constant("w", numbers(std::size_t{8} * 4 * 3 * 3, 1), {8, 4, 3, 3})
      .constant("b", numbers(8, 2))
      .constant("v", numbers(std::size_t{10} * 512, 3), {10, 512})
      .node("c", "Conv", {"x", "w", "b"}, Model::integers("pads", {1, 1, 1, 1}))
      .node("r", "Relu", {"c"})
      .node("p", "MaxPool", {"r"},
            Model::integers("kernel_shape", {2, 2}) + Model::integers("strides", {2, 2}))
      .node("f", "Flatten", {"p"})
      .node("y", "Gemm", {"f", "v"}, Model::integer("transB", 1));
}

/// The plugin has no Abs. The names are not in the order of the inputs, and two are also MIGraphX's own.
Model split_perceptron() {
  return Model{}
      .shaped_input("x", {Model::batch, width})
      .shaped_input("scratch", {Model::batch, width})
      .shaped_input("main:#output_0", {width, width})
      .constant("w", numbers(width * width, 5), {width, width})
      .node("z", "MatMul", {"x", "main:#output_0"})
      .node("a", "MatMul", {"scratch", "w"})
      .node("b", "Abs", {"a"})
      .node("y", "MatMul", {"b", "w"})
      .output("z");
}

Model image() { return Model{}.shaped_input("x", {Model::batch, 4, 7, 7}); }

}  // namespace

TEST_CASE(
    "On MIGraphX's reference target, the models that the plugin writes give the CPU provider's results") {
  CHECK(programs_of_right_results(perceptron_model()) == 1);
  CHECK(programs_of_right_results(convolutional_model()) == 1);
  CHECK(programs_of_right_results(split_perceptron(), false) >= 2);

  INFO("The other operators and attributes, a scalar, and an input that is left out");
  CHECK(programs_of_right_results(
            image()
                .constant("w", numbers(std::size_t{6} * 2 * 2 * 2), {6, 2, 2, 2})
                .constant("v", numbers(36, 1), {6, 6})
                .constant("half", {0.5F})
                .node("c", "Conv", {"x", "w", ""},
                      Model::integer("group", 2) + Model::integers("dilations", {2, 1}) +
                          Model::integers("strides", {1, 2}) + Model::integers("pads", {0, 1, 2, 0}))
                .node("p", "MaxPool", {"c"},
                      Model::integers("kernel_shape", {3, 2}) + Model::integers("pads", {1, 0, 2, 1}) +
                          Model::integers("strides", {2, 1}))
                .node("s", "Softmax", {"p"}, Model::integer("axis", -2))
                .node("g", "GlobalAveragePool", {"p"})
                .node("f", "Flatten", {"g"})
                .node("m", "Gemm", {"f", "v", "f"}, Model::real("alpha", 3) + Model::real("beta", -0.25F))
                .node("t", "Sigmoid", {"m"})
                .node("u", "Mul", {"t", "half"})
                .node("y", "Sub", {"f", "u"})
                .output("s")) == 1);
}

TEST_CASE("A branch gets its constants and inputs from the graph around it") {
  const auto branch = [](const std::string& name, const char* type) {
    return Model{}.node(name + "_y", type, {"x", "w"}).as_attribute(name, name + "_y");
  };
  CHECK(programs_of_right_results(
            Model{}
                .shaped_input("x", {Model::batch, 4})
                .constant("w", numbers(4, 1))
                .node("max", "ReduceMax", {"x"})
                .node("nan", "IsNaN", {"max"})
                .node("y", "If", {"nan"}, branch("then_branch", "Add") + branch("else_branch", "Sub")),
            false) == (host_is_oldest() ? 0 : 1));
}

TEST_CASE("The plugin leaves to the CPU what it would not translate exactly") {
  const std::string window = Model::integers("kernel_shape", {2, 2}) + Model::integers("strides", {2, 2});
  const std::map<std::string, Model> models{
      {"an older meaning", image().operator_set(12).node("y", "Softmax", {"x"})},
      {"rounding up", image().node("y", "MaxPool", {"x"}, window + Model::integer("ceil_mode", 1))},
      {"automatic padding",
       image().node("y", "MaxPool", {"x"}, window + Model::word("auto_pad", "SAME_LOWER"))},
      {"doubles", image()
                      .node("d", "Cast", {"x"}, Model::integer("to", 11))
                      .node("r", "Relu", {"d"})
                      .node("y", "Cast", {"r"}, Model::integer("to", 1))},
      {"a scalar result", Model{}.input("x", 4).node("y", "MatMul", {"x", "x"})}};
  for (const auto& [reason, model] : models) {
    INFO(reason);
    CHECK(programs_of_right_results(model, false) == 0);
  }
}

TEST_CASE("A convolutional network launches its kernels on the GPU, and gives the output's shape") {
  Ort::SessionOptions settings;
  settings.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  Ort::Session session =
      open_session(convolutional_model(), {{"enable_graph_capture", "1"}}, plugin_gpu, std::move(settings));
  run_on_numbers(session, 2);
  for (int i = 0; i < 6; ++i) {
    take_launches();
    CHECK(shape_of(run_on_numbers(session, 2).at(0)) == Extents{2, 10});
    std::string kernels;
    for (const Launch& launch : take_launches()) {
      CHECK(launch.gpu == plugin_gpu);
      kernels += launch.kernel.substr(0, 40) + " ";
    }
    CHECK_THAT(kernels, Catch::Matchers::Matches("MIOpenConv\\S* add_relu\\S* \\S*[Pp]ool\\S* Cijk\\S* "));
  }
}

TEST_CASE("Each product gets its own inputs and output, also around a node on the CPU") {
  const bool graphs = GENERATE(false, true);
  Ort::Session session = open_session(
      split_perceptron(), {{"enable_graph_capture", graphs ? "1" : "0"}, {"assume_whole_blocks", "1"}});
  const std::array<const char*, 5> names{"x", "scratch", "main:#output_0", "y", "z"};
  std::vector<Buffer<float>> buffers;
  std::vector<Ort::Value> tensors;
  const Extents shape{width, width};
  while (tensors.size() < names.size()) {
    const Buffer<float>& buffer = buffers.emplace_back(plugin_gpu, width * width);
    tensors.push_back(
        Ort::Value::CreateTensor(ep_device(plugin_gpu).GetMemoryInfo(OrtDeviceMemoryType_DEFAULT),
                                 buffer.data(), buffer.size(), shape.data(), shape.size()));
  }
  const int replays = watch.graph_launches;
  for (int i = 0; i < 8; ++i) {
    take_launches();
    session.Run(Ort::RunOptions{}, names.data(), tensors.data(), 3, &names[3], &tensors[3], 2);
    std::vector<std::string> products;
    for (const Launch& launch : take_launches()) {
      std::string& uses = products.emplace_back();
      for (std::size_t n = 0; n < names.size(); ++n) {
        if (passes(launch, buffers[n].data())) uses += std::string{names.at(n)} + ";";
      }
    }
    CHECK_THAT(products,
               Catch::Matchers::UnorderedEquals<std::string>({"x;main:#output_0;z;", "scratch;", "y;"}));
  }
  CHECK((watch.graph_launches > replays) == graphs);
}

// Copies do work on the virtual GPUs.
TEST_CASE("An output that needs no kernel is copied to its place") {
  const Model model = Model{}
                          .shaped_input("x", {Model::batch, 4})
                          .constant("c", numbers(4, 1))
                          .node("y", "Flatten", {"x"})
                          .node("twice", "Add", {"c", "c"})
                          .output("twice");
  const int compilations = watch.compilations;
  Ort::Session session = open_session(model, {}, plugin_gpu, as_written());
  Ort::Session cpu = open_cpu_session(model);
  const std::vector<Ort::Value> got = run_on_numbers(session, 3);
  const std::vector<Ort::Value> wanted = run_on_numbers(cpu, 3);
  for (std::size_t i = 0; i < 2; ++i) CHECK(values_of(got.at(i)) == values_of(wanted.at(i)));
  CHECK(watch.compilations > compilations);
}

TEST_CASE("A shape that MIGraphX cannot take fails its run, and the session goes on") {
  Ort::Session session = open_session(Model{}
                                          .shaped_input("x", {width, Model::batch})
                                          .constant("w", numbers(width * width), {width, width})
                                          .node("y", "MatMul", {"x", "w"}));
  CHECK_THROWS_WITH(run_on_numbers(session, 0), ContainsSubstring("MIGraphX takes no empty tensor"));
  CHECK_THROWS_AS(run_on_numbers(session, 3), Ort::Exception);
  CHECK(shape_of(run_on_numbers(session, width).at(0)) == Extents{width, width});
  CHECK(current_device() == 0);
}

}  // namespace test::libraries
