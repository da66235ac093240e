#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <shared_mutex>
#include <utility>

#include "streamguard/hosts/onnxruntime/detail/fused_node.hpp"
#include "streamguard/hosts/onnxruntime/detail/partition.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// The hooks GetCapability, Compile and ReleaseNodeComputeInfos of a CompilingProvider.
template <class Runtime>
class Fusion {
 public:
  using Compile = std::function<Result<ort::Compiler<Runtime>>(const OrtGraph*)>;

  Fusion(Session<Runtime>& session, Partition::Claims claims, Compile compile)
      : programs_(session), claims_(std::move(claims)), compile_(std::move(compile)) {}

  /// The host only logs an error of this hook, and then runs the model on the CPU. So a node that the
  /// provider fails on counts as claimed, and `compile` returns the error.
  Status claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    const Partition::Claims claims = [this](const OrtNode* node) {
      bool claimed = true;
      keep_first(failure_, catching([&] {
                   claimed = claims_(node);
                   return Status{};
                 }));
      return claimed;
    };
    return call_on<Runtime>(device(), [&] {
      STREAMGUARD_TRY_ASSIGN(const bool fuses, can_fuse_in(graph));
      return Partition{plugin().api, plugin().info.name, fuses ? claims : nullptr, support}.divide(graph);
    });
  }

  /// The host releases what was made even after an error.
  Status compile(const OrtGraph* const* graphs, const OrtNode* const* fused, std::size_t count,
                 OrtNodeComputeInfo** made) noexcept {
    STREAMGUARD_TRY(failure_);
    has_compiled_ = true;
    return call_on<Runtime>(device(), [&] {
      for (std::size_t i = 0; i < count; ++i) {
        std::shared_lock<std::shared_mutex> no_recording{plugin().recording};
        STREAMGUARD_TRY_ASSIGN(auto compiler, compile_(graphs[i]));
        STREAMGUARD_TRY(Runtime::take_last_error());
        no_recording.unlock();
        auto* node = std::make_unique<FusedNode<Runtime>>(programs_, std::move(compiler)).release();
        made[i] = node;
        STREAMGUARD_TRY(node->prepare(fused[i]));
      }
      return Status{};
    });
  }

  /// Waits for the device first, since queued work may use the programs.
  void release(OrtNodeComputeInfo* const* nodes, std::size_t count) noexcept {
    report<Runtime>(plugin().gpu(device()).wait_for_all_work());
    report<Runtime>(clean_up_on<Runtime>(device(), [&] {
      const auto& queue = programs_.session.streams.release_queue();
      Status status = queue.drain();  // An evicted Program goes before its Compiler.
      for (std::size_t i = 0; i < count; ++i) delete static_cast<FusedNode<Runtime>*>(nodes[i]);
      keep_first(status, queue.drain());
      return status;
    }));
  }

 private:
  [[nodiscard]] Plugin<Runtime>& plugin() const noexcept { return *programs_.session.plugin; }
  [[nodiscard]] DeviceId device() const noexcept { return programs_.session.streams.device(); }

  /// Before 1.25 the host numbers the fused nodes anew in each GetCapability, and then refuses the model for
  /// their equal names. It asks for each nested graph, and again once it has inlined a function's nodes.
  Result<bool> can_fuse_in(const OrtGraph* graph) {
    if (plugin().host_version >= 25) return true;
    const OrtNode* parent = nullptr;
    STREAMGUARD_TRY(from_ort(plugin().api, plugin().api.Graph_GetParentNode(graph, &parent)));
    if (!parent && !has_compiled_) return true;
    if (!std::exchange(has_warned_, true)) {
      programs_.session.log.warn(
          "nodes inside an If, a Loop, a Scan or a function are compiled only from ONNX Runtime 1.25 on");
    }
    return false;
  }

  Programs<Runtime> programs_;
  const Partition::Claims claims_;
  const Compile compile_;
  Status failure_;
  bool has_compiled_ = false;
  bool has_warned_ = false;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
