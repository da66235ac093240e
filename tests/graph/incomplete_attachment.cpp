// Must not compile: each way to attach an object refuses one whose type is incomplete.
#include <memory>

#if defined(STREAMGUARD_TEST_CUDA)
#include <streamguard/runtime/cuda_graphs.hpp>
using Runtime = streamguard::Cuda;
#else
#include <streamguard/runtime/hip_graphs.hpp>
using Runtime = streamguard::Hip;
#endif
#include <streamguard/graph/graph_recorder.hpp>

struct ForGraph;
struct ForRecording;

bool attach(streamguard::Graph<Runtime>& graph, const std::shared_ptr<ForGraph>& object) {
  return graph.attach(object).ok();
}

bool attach(streamguard::Recording<Runtime>& recording, const std::shared_ptr<ForRecording>& object) {
  return recording.attach(object).ok();
}
