// A plugin execution provider for ONNX Runtime that hands subgraphs to MIGraphX. Streams, devices, locks and
// graphs all come from ort::CompilingProvider.
//
// It has never run on an AMD GPU. The project's tests run it on virtual GPUs, where MIGraphX compiles and
// launches its kernels, but those kernels have computed nothing.
#include <algorithm>
#include <map>
#include <migraphx/migraphx.hpp>
#include <stdexcept>
#include <streamguard/hip_stream.hpp>
#include <streamguard/hosts/onnxruntime_declarations.hpp>  // layer.cpp compiles what this declares

#include "onnx_writer.hpp"

namespace sg = streamguard::hip;
namespace ort = streamguard::ort;
using streamguard::OptionMap;

namespace {

// MIGraphX's protobuf aborts if it is loaded a second time.
[[maybe_unused]] const bool kept = ort::stay_loaded();

migraphx::program compile_for(const OnnxModel& model, const ort::Shapes& inputs) {
  migraphx::onnx_options parsing;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (std::count(inputs[i].begin(), inputs[i].end(), 0) != 0)
      throw std::invalid_argument{"MIGraphX takes no empty tensor, and " + model.inputs.at(i) + " is one"};
    parsing.set_input_parameter_shape(model.inputs.at(i), {inputs[i].begin(), inputs[i].end()});
  }
  migraphx::program program = migraphx::parse_onnx_buffer(model.bytes, parsing);
  migraphx::compile_options compiling;
  compiling.set_fast_math(false);
  program.compile(migraphx::target{"gpu"}, compiling);
  return program;
}

ort::Program<sg::Runtime> make_program(const OnnxModel& model, const ort::Shapes& input_shapes) {
  const migraphx::program compiled = compile_for(model, input_shapes);
  ort::Program<sg::Runtime> program;
  std::vector<std::string> names = model.inputs;  // of the inputs' parameters, and then of the outputs'
  for (const migraphx::shape& shape : compiled.get_output_shapes()) {
    if (!shape.standard())
      throw std::runtime_error{"MIGraphX gave an output a layout that is not packed by rows"};
    const std::vector<std::size_t> lengths = shape.lengths();
    names.push_back("main:#output_" + std::to_string(program.outputs.size()));
    program.outputs.emplace_back(lengths.begin(), lengths.end());
  }
  std::map<std::size_t, migraphx::shape> parameters;  // by their place in `names`
  const migraphx::program_parameter_shapes shapes = compiled.get_parameter_shapes();
  for (const char* name : shapes.names()) {
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end())
      throw std::runtime_error{std::string{"MIGraphX asks for the parameter "} + name};
    parameters.emplace(found - names.begin(), shapes[name]);
  }

  program.run = [=](sg::BorrowedStream stream, const ort::Addresses& in,
                    const ort::Addresses& out) -> sg::Status {
    const migraphx::program_parameters arguments;
    for (const auto& [i, shape] : parameters)
      arguments.add(names[i].c_str(), {shape, i < in.size() ? in[i] : out[i - in.size()]});
    const migraphx::arguments results = compiled.run_async(arguments, stream.get());
    // An output has no parameter if MIGraphX finds it equal to an input, a constant or another output.
    for (std::size_t i = 0; i < out.size(); ++i) {
      const migraphx::argument result = results[i];
      if (result.data() != out[i])
        STREAMGUARD_TRY(stream.copy(out[i], result.data(), result.get_shape().bytes()));
    }
    return {};
  };
  return program;
}

class MigraphxProvider : public ort::CompilingProvider<sg::Runtime> {
 public:
  /// With `assume_whole_blocks=1` the application vouches that no kernel ends in a partial block, at any of
  /// the shapes that it runs. HIP 6 drops such a block from a graph, so its runs are otherwise eager.
  sg::Status setup(const OptionMap& options) {
    use_host(api());
    const auto option = options.find("assume_whole_blocks");
    whole_blocks_ = option != options.end() && option->second == "1";
    if (whole_blocks_ || option == options.end() || option->second == "0") return {};
    return {sg::Errc::invalid_option, "assume_whole_blocks is \"" + option->second + "\"; expected 0 or 1"};
  }

  bool claims(const OrtNode* node) override { return can_write(node); }

  sg::Result<Compiler> compile(const OrtGraph* subgraph) override {
    return Compiler{[this, model = write_model(subgraph)](const ort::Shapes& inputs) -> sg::Result<Program> {
      Program program = make_program(model, inputs);
      program.accept.partial_blocks = whole_blocks_;
      return program;
    }};
  }

 private:
  bool whole_blocks_ = false;
};

ort::PluginInfo describe_plugin() {
  ort::PluginInfo info{"MIGraphXExample", "streamguard", "1.0.0"};
  // These are the spellings of AMD's own providers.
  info.aliases = {{"hip_graph_enable", "enable_graph_capture"},
                  {"migraphx_hip_graph_enable", "enable_graph_capture"},
                  {"migraphx_external_alloc", "gpu_external_alloc"},
                  {"migraphx_external_free", "gpu_external_free"},
                  {"migraphx_external_empty_cache", "gpu_external_empty_cache"}};
  info.metadata = [](sg::DeviceId device) {
    hipDeviceProp_t properties{};
    const bool known = hipGetDeviceProperties(&properties, device.value()) == hipSuccess;
    return known ? OptionMap{{"arch", properties.gcnArchName}} : OptionMap{};
  };
  return info;
}

}  // namespace

STREAMGUARD_ORT_PLUGIN(MigraphxProvider, describe_plugin())
