#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <utility>

#include "streamguard/hosts/onnxruntime/detail/model.hpp"
#include "streamguard/hosts/onnxruntime/detail/program_cache.hpp"
#include "streamguard/hosts/onnxruntime/detail/program_order.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// What the fused nodes of one session share.
template <class Runtime>
struct Programs {
  explicit Programs(Session<Runtime>& owner) : session(owner), order(owner.streams.device()) {}

  Session<Runtime>& session;
  /// Guards the members below and those of each FusedNode. It is taken before a stream is entered.
  std::mutex mutex;
  ProgramOrder<Runtime> order;
  PoolBuffer<Runtime> staging;
};

/// An OrtNodeComputeInfo that keeps a Program for each set of input shapes.
template <class Runtime>
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(Programs<Runtime>& programs, ort::Compiler<Runtime> compiler)
      : OrtNodeComputeInfo{}, programs_(programs), compiler_(std::move(compiler)) {
    using Base = OrtNodeComputeInfo;
    ort_version_supported = ORT_API_VERSION;
    CreateState = [](Base*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      *state = nullptr;
      return nullptr;
    };
    ReleaseState = [](Base*, void*) {};
    Compute = [](Base* base, void*, OrtKernelContext* context) {
      FusedNode& self = *static_cast<FusedNode*>(base);
      std::unique_lock<std::mutex> lock{self.programs_.mutex};
      const auto body = [&](Stream stream) {
        STREAMGUARD_TRY(self.programs_.order.wait_for_capture(ref(stream), lock));
        return self.run(context, stream);
      };
      return to_ort(self.api_,
                    self.session_.compute(context, typename Session<Runtime>::Body{std::cref(body)}));
    };
  }

  /// Reads the host's node, and compiles at once if its shapes are fixed. The device must be current.
  Status prepare(const OrtNode* node) {
    const char* name = nullptr;
    STREAMGUARD_TRY(from_ort(api_, api_.Node_GetName(node, &name)));
    name_ = name;
    if (!compiler_) return error(Errc::invalid_argument, "the Compiler of %s is empty", name);
    STREAMGUARD_TRY(from_ort(api_, api_.Node_GetNumInputs(node, &tensors_.inputs)));
    std::size_t outputs = 0;
    STREAMGUARD_TRY(from_ort(api_, api_.Node_GetNumOutputs(node, &outputs)));
    tensors_.all.resize(tensors_.inputs + outputs);
    STREAMGUARD_TRY_ASSIGN(const auto fixed, fixed_input_shapes(api_, node));
    shapes_ = fixed.value_or(ort::Shapes(tensors_.inputs));
    return fixed ? compile() : Status{};
  }

 private:
  using Stream = BorrowedStream<Runtime>;

  Status run(OrtKernelContext* context, Stream stream) {
    STREAMGUARD_TRY(read_inputs(context));
    auto* entry = cache_.find(shapes_);
    if (!entry || !entry->has_run) STREAMGUARD_TRY(refuse_capture(stream));
    if (!entry) {
      STREAMGUARD_TRY(compile_making_room());
      entry = cache_.find(shapes_);
    }
    STREAMGUARD_TRY(allocate_outputs(context, entry->runner.program()->outputs));
    return programs_.order.run(ref(stream), [&](bool capturing) {
      if (capturing) entry->captured_in = session_.capture_era.load();
      if (!capturing) STREAMGUARD_TRY(cache_.evict(stream));
      STREAMGUARD_TRY(!capturing && session_.wants_node_graphs()
                          ? entry->runner.run(stream, tensors_, programs_.staging)
                          : entry->runner.run_eagerly(stream, tensors_));
      entry->has_run = true;
      return Status{};
    });
  }

  /// A compiler, and a library's first call, break a capture, and may leave that library broken too.
  STREAMGUARD_COLD Status refuse_capture(Stream stream) const {
    STREAMGUARD_TRY_ASSIGN(const bool capturing, stream.is_capturing());
    if (!capturing) return {};
    return {Errc::stream_capturing, describe() + " has to run once before the application captures it"};
  }

  Status read_inputs(OrtKernelContext* context) {
    for (std::size_t i = 0; i < tensors_.inputs; ++i) {
      const OrtValue* value = nullptr;
      STREAMGUARD_TRY(from_ort(api_, api_.KernelContext_GetInput(context, i, &value)));
      STREAMGUARD_TRY(read_shape(api_, value, shapes_[i]));
      STREAMGUARD_TRY(locate(value, tensors_.all[i]));
    }
    return {};
  }

  Status allocate_outputs(OrtKernelContext* context, const ort::Shapes& shapes) {
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      OrtValue* value = nullptr;
      STREAMGUARD_TRY(from_ort(
          api_, api_.KernelContext_GetOutput(context, i, shapes[i].data(), shapes[i].size(), &value)));
      STREAMGUARD_TRY(locate(value, tensors_.all[tensors_.inputs + i]));
    }
    return {};
  }

  Status locate(const OrtValue* value, Tensor& tensor) const noexcept {
    const void* address = nullptr;
    STREAMGUARD_TRY(from_ort(api_, api_.GetTensorData(value, &address)));
    STREAMGUARD_TRY(from_ort(api_, api_.GetTensorSizeInBytes(value, &tensor.bytes)));
    tensor.address = const_cast<void*>(address);
    return address || tensor.bytes == 0 ? Status{} : Status{Errc::out_of_memory, "a tensor has no memory"};
  }

  /// Nothing but its text tells a library's lack of memory from its other errors. So after either one another
  /// program makes room, and the compiler gets a second try.
  STREAMGUARD_COLD Status compile_making_room() {
    Status status = compile();
    if (status.code() != Errc::out_of_memory && status.code() != Errc::runtime_error) return status;
    STREAMGUARD_TRY_ASSIGN(const bool gave_way, cache_.give_way());
    return gave_way ? compile() : status;
  }

  /// Adds a Program for `shapes_` to the cache.
  STREAMGUARD_COLD Status compile() {
    const std::string name = describe();
    const std::shared_lock<std::shared_mutex> no_recording{session_.plugin->recording};
    std::shared_ptr<ort::Program<Runtime>> program;
    Status status = catching([&]() -> Status {
      STREAMGUARD_TRY_ASSIGN(auto made, compiler_(shapes_));
      program = share<ort::Program<Runtime>>(std::move(made));
      return check(*program);
    });
    keep_first(status, Runtime::take_last_error());
    if (status.ok()) status = wait_for_uploads();
    if (!status.ok()) return {status.code(), "compiling " + name + ": " + status.text(), status.native()};
    cache_.add(shapes_, name, std::move(program));
    return {};
  }

  Status check(const ort::Program<Runtime>& program) const noexcept {
    if (!program.run) return {Errc::invalid_argument, "the Program has no function to run"};
    const std::size_t outputs = tensors_.all.size() - tensors_.inputs;
    if (program.outputs.size() == outputs) return {};
    return error(Errc::invalid_argument, "the Program has %zu shapes for %zu outputs", program.outputs.size(),
                 outputs);
  }

  /// A plain copy or fill may return before it is done, and a non-blocking stream would not follow it. While
  /// a blocking stream captures, the runtime has refused those calls too.
  Status wait_for_uploads() const noexcept {
    const Status status = Stream::null(session_.streams.device()).sync();
    return status.code() == Errc::stream_capturing ? Status{} : status;
  }

  /// Returns text such as "Fused_0 for the shapes [8, 64], [64]".
  [[nodiscard]] std::string describe() const {
    std::string text = name_;
    for (const ort::Shape& shape : shapes_) {
      text += &shape == shapes_.data() ? " for the shapes [" : ", [";
      for (const std::int64_t& extent : shape)
        text += (&extent == shape.data() ? "" : ", ") + decimal(static_cast<std::uint64_t>(extent));
      text += "]";
    }
    return text;
  }

  Programs<Runtime>& programs_;
  Session<Runtime>& session_ = programs_.session;
  const OrtApi& api_ = session_.plugin->api;
  const ort::Compiler<Runtime> compiler_;
  std::string name_;
  ProgramCache<Runtime> cache_{session_};
  ort::Shapes shapes_;  ///< The input shapes of the latest run.
  Tensors tensors_;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
