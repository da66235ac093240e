#pragma once

#include "streamguard/hosts/onnxruntime/program.hpp"
#include "streamguard/hosts/onnxruntime/provider.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace ort {

/// The base of a provider that compiles subgraphs. A derived class says which nodes it claims and how it
/// compiles them. Its functions, Compilers and Programs are called with the session's device selected, and
/// never two at once. An exception from them becomes an error with its text. The work of all the session's
/// Programs runs in the order in which it was queued, on whatever streams.
template <class R>
class CompilingProvider : public Provider<R> {
 public:
  /// A subgraph, compiled for one set of input shapes.
  using Program = ort::Program<R>;
  /// Compiles one subgraph for the shapes of its inputs.
  using Compiler = ort::Compiler<R>;

  /// Is called after `setup`, and only for nodes that no other provider has, and whose inputs and outputs are
  /// all tensors of numbers. The claimed nodes are fused into as few subgraphs as the others allow.
  virtual bool claims(const OrtNode* node) = 0;

  /// Returns the Compiler of a subgraph, whose constants are not among its inputs. `subgraph` is valid only
  /// during this call. The Compiler is called for each new set of input shapes: at once if the model fixes
  /// them, and otherwise in the first run that has them.
  virtual Result<Compiler> compile(const OrtGraph* subgraph) = 0;

  /// The provider's Compilers and Programs are destroyed before it is.
  virtual ~CompilingProvider() = default;

 protected:
  /// No member works before `setup`.
  CompilingProvider() noexcept {
    this->compile_with([this](const OrtNode* node) { return claims(node); },
                       [this](const OrtGraph* subgraph) { return compile(subgraph); });
  }
};

}  // namespace ort
STREAMGUARD_END_NAMESPACE
