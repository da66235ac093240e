// A CompilingProvider for Relu, Neg, Add and Mul of vectors. Like a real compiler's, each of its programs has
// one scratch buffer and uploads its constants with a plain copy. Its options:
//   fork=1      a program queues its work on a stream of its own, which it forks from the run's;
//   kernel=1    Neg is a kernel, and is not fused;
//   flaw=NAME   it returns a malformed Compiler or Program.
// It has no std::make_shared and no map's operator[], with which g++ would keep it from being unloaded.
#include <algorithm>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "probed.hpp"

namespace {

void must(GPU(Error_t) error) {
  if (error != GPU(Success)) throw std::runtime_error{GPU(GetErrorString)(error)};
}

/// Tells the probe when the last copy goes.
std::shared_ptr<void> watch_end(const char* place) {
  return {nullptr, [place](void*) { reach(place); }};
}

const std::map<std::string, Operation> operations{
    {"Relu", Operation::relu}, {"Neg", Operation::neg}, {"Add", Operation::add}, {"Mul", Operation::mul}};

struct Subgraph {
  struct Step {
    Operation operation;
    std::string a, b, result;
  };

  explicit Subgraph(Ort::ConstGraph graph) {
    for (const auto& node : graph.GetNodes()) {
      const auto operands = node.GetInputs();
      steps.push_back({operations.at(node.GetOperatorType()), operands.front().GetName(),
                       operands.back().GetName(), node.GetOutputs().at(0).GetName()});
      for (const auto& operand : operands) {
        if (!operand.IsConstantInitializer()) continue;
        Ort::ConstValue value;
        Ort::ThrowOnError(operand.GetInitializer(value));
        constants.insert({operand.GetName(), *value.GetTensorData<float>()});
      }
    }
    for (const auto& input : graph.GetInputs()) inputs.push_back(input.GetName());
    for (const auto& output : graph.GetOutputs()) outputs.push_back(output.GetName());
  }

  std::vector<Step> steps;
  std::map<std::string, float> constants;  ///< They are scalars.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

class Kernels {
 public:
  Kernels(const Subgraph& graph, std::size_t length, bool forks) : graph_(graph), length_(length) {
    void* memory = nullptr;
    must(GPU(Malloc)(&memory, (graph.steps.size() * length + graph.constants.size() + 1) * sizeof(float)));
    scratch_.reset(memory, GPU(Free));
    auto* next = static_cast<float*>(memory);
    for (const auto& [name, value] : graph.constants) {
      must(GPU(Memcpy)(next, &value, sizeof value, GPU(MemcpyDefault)));
      places_.insert({name, next++});
    }
    for (const auto& step : graph.steps) places_.insert({step.result, std::exchange(next, next + length)});
    for (const auto& input : graph.inputs) places_.insert({input, nullptr});
    if (!forks) return;
    GPU(Stream_t) stream = nullptr;
    must(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking)));
    own_.reset(stream, GPU(StreamDestroy));
    GPU(Event_t) event = nullptr;
    must(GPU(EventCreateWithFlags)(&event, GPU(EventDisableTiming)));
    event_.reset(event, GPU(EventDestroy));
  }

  void run(GPU(Stream_t) given, const ort::Addresses& inputs, const ort::Addresses& outputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i)
      places_.at(graph_.inputs.at(i)) = static_cast<float*>(inputs[i]);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      places_.at(graph_.outputs.at(i)) = static_cast<float*>(outputs[i]);
    if (length_ == 0) return;
    GPU(Stream_t) stream = own_ ? own_.get() : given;
    follow(stream, given);
    for (const auto& step : graph_.steps) {
      launch(
          {step.operation, operand(step.a), operand(step.b), places_.at(step.result), length_, 1, {length_}},
          stream);
      if (&step == graph_.steps.data() && probe->in_program) probe->in_program(stream);
    }
    follow(given, stream);
  }

 private:
  Elementwise::Input operand(const std::string& name) {
    return {places_.at(name), {1 - graph_.constants.count(name)}};
  }

  void follow(GPU(Stream_t) later, GPU(Stream_t) earlier) const {
    if (!own_) return;
    must(GPU(EventRecord)(event_.get(), earlier));
    must(GPU(StreamWaitEvent)(later, event_.get(), 0));
  }

  const Subgraph& graph_;
  const std::size_t length_;
  std::map<std::string, float*> places_;
  std::shared_ptr<void> scratch_;
  std::shared_ptr<std::remove_pointer_t<GPU(Stream_t)>> own_;
  std::shared_ptr<std::remove_pointer_t<GPU(Event_t)>> event_;
  std::shared_ptr<void> end_ = watch_end("~program");
};

class FusingProvider : public ort::CompilingProvider<Probed> {
 public:
  FusingProvider() { reach("provider"); }

  sg::Status setup(const sg::OptionMap& options) {
    Ort::InitApi(&api());
    probe->provider = this;
    reach("setup");
    forks_ = options.count("fork") != 0;
    if (options.count("flaw") != 0) flaw_ = options.at("flaw");
    if (options.count("warning") != 0) warn(options.at("warning"));
    return options.count("kernel") != 0 ? add_negation() : sg::Status{};
  }

  bool claims(const OrtNode* node) override {
    reach("claims");
    return operations.count(Ort::ConstNode{node}.GetOperatorType()) != 0;
  }

  sg::Result<Compiler> compile(const OrtGraph* subgraph) override {
    reach("compile");
    if (flaw_ == "compiler") return Compiler{};
    return Compiler{[this, graph = Subgraph{Ort::ConstGraph{subgraph}}, end = watch_end("~compiler")](
                        const ort::Shapes& inputs) { return make_program(graph, inputs.at(0)); }};
  }

 private:
  sg::Result<Program> make_program(const Subgraph& graph, const ort::Shape& shape) {
    reach("compiler");
    if (shape.size() != 1) return sg::Status{sg::Errc::unsupported, "only vectors are supported"};
    const std::shared_ptr kernels =
        std::make_unique<Kernels>(graph, static_cast<std::size_t>(shape[0]), forks_);
    Program program;
    program.outputs.assign(graph.outputs.size() + (flaw_ == "outputs" ? 1 : 0), shape);
    if (flaw_ == "run") return program;
    program.run = [kernels](Stream stream, const ort::Addresses& inputs, const ort::Addresses& outputs) {
      reach("program");
      kernels->run(stream.get(), inputs, outputs);
      return sg::Status{};
    };
    return program;
  }

  sg::Status add_negation() {
    const Ort::KernelDef definition = Ort::KernelDefBuilder{}
                                          .SetOperatorType("Neg")
                                          .SetDomain("")
                                          .SetSinceVersion(6, 14)
                                          .SetExecutionProvider(GetName(this))
                                          .Build();
    return add_kernel(definition, [](const OrtKernelInfo*) {
      reach("kernel's maker");
      return KernelFunction{[end = watch_end("~kernel")](OrtKernelContext* raw, Stream stream) {
        reach("kernel");
        const Ort::KernelContext context{raw};
        const Ort::ConstValue x = context.GetInput(0);
        const std::size_t length = x.GetTensorTypeAndShapeInfo().GetElementCount();
        const Elementwise::Input in{x.GetTensorData<float>(), {1}};
        auto* out = context.GetOutput(0, {static_cast<std::int64_t>(length)}).GetTensorMutableData<float>();
        launch({Operation::neg, in, in, out, length, 1, {length}}, stream.get());
        return sg::Status{};
      }};
    });
  }

  bool forks_ = false;
  std::string flaw_;
  std::shared_ptr<void> end_ = watch_end("~provider");
};

}  // namespace

STREAMGUARD_ORT_EXPORT OrtStatus* CreateEpFactories(const char* registered_name, const OrtApiBase* host,
                                                    const OrtLogger* logger, OrtEpFactory** factories,
                                                    std::size_t capacity, std::size_t* count) {
  find_probe(registered_name);
  if (probe->stays_loaded && !ort::stay_loaded()) probe->reports.emplace_back("it cannot stay loaded");
  ort::PluginInfo info{"Fusing", "streamguard"};
  info.max_programs = 4;
  info.aliases = {{"hip_graph_enable", "enable_graph_capture"}, {"branch", "fork"}};
  info.metadata = [](sg::DeviceId device) {
    return sg::OptionMap{{"name", "GPU " + std::to_string(device.value())}, {"device_id", "9"}};
  };
  if (probe->allocate)
    info.memory = {probe->allocate, [](void* memory, std::size_t) { probe->free(memory); }};
  return ort::create_factory<FusingProvider>(info, host, factories, capacity, count, logger);
}

STREAMGUARD_ORT_EXPORT OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  return ort::release_factory<FusingProvider>(factory);
}
