#pragma once

#include "streamguard/hosts/onnxruntime/program.hpp"
#include "streamguard/hosts/onnxruntime/provider.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace ort {

/// The base of a provider that compiles subgraphs. A derived class says which nodes it claims and how it
/// compiles them. Its functions, Compilers and Programs are called with the session's device selected, and
/// never two at once. An exception from them becomes an error with its text. The work of all the session's
/// Programs runs in the order in which it was queued, on whatever streams. They may therefore share scratch
/// memory. To run requests side by side, give each a session.
///
/// Whatever its options, a run waits for another thread that is compiling or queueing one of the session's
/// programs, for another session's recording, and for up to 5 s for the application's capture of those
/// programs. After compiling it waits for the null stream, where the compiler's uploads are. It waits for the
/// whole device if a compiler fails or an evicted program frees its memory. To avoid these waits, give each
/// thread a session, and run each shape during start-up.
///
/// With `enable_graph_capture`, a program is eager for `PluginInfo::config.graphs.warmups` runs, and at least
/// one. The next two are recorded, and if they are equal, later ones replay. A tensor that moves between runs
/// is copied through a buffer that the graph points to, until it stays put again. If those copies cost more
/// than the graph saves, the program runs eagerly while its tensors move; it times eight runs of each kind to
/// find out.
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
  /// them, and otherwise in the first run that has them. The outputs' shapes must depend on the inputs'
  /// shapes alone. If a Compiler throws or has no memory, the least recently used program is dropped, and the
  /// Compiler is tried once more.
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
