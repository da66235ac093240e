// What the probes share. A probe uses HIP alone, runs in a process of its own, and throws if HIP is wrong.
// That process frees nothing at its end.
#pragma once

#include <functional>
#include <vector>

#include "apart.hpp"
#include "gate.hpp"
#include "kernels.hpp"
#include "pinned.hpp"
#include "virtual_gpu/virtual_gpu.hpp"

namespace capabilities {

void probe_baseline();
void probe_branches();
void probe_children();
void probe_allocations();
void probe_kernel_updates();
void probe_fill_updates();
void probe_device_copy_updates();
void probe_copy_updates();
void probe_child_updates();
void probe_recording_updates();
void probe_host_nodes();

using Nodes = std::vector<hipGraphNode_t>;

inline hipStream_t new_stream() {
  hipStream_t stream = nullptr;
  raw(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}

inline hipGraph_t new_graph() {
  hipGraph_t graph = nullptr;
  raw(hipGraphCreate(&graph, 0));
  return graph;
}

inline hipGraphExec_t instantiate(hipGraph_t graph) {
  hipGraphExec_t exec = nullptr;
  raw(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  return exec;
}

inline hipGraph_t capture(hipStream_t stream, const std::function<void()>& body) {
  hipGraph_t graph = nullptr;
  raw(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
  body();
  raw(hipStreamEndCapture(stream, &graph));
  return graph;
}

inline hipGraphNode_t add_child(hipGraph_t graph, const Nodes& after, hipGraph_t child) {
  hipGraphNode_t node = nullptr;
  raw(hipGraphAddChildGraphNode(&node, graph, after.data(), after.size(), child));
  return node;
}

/// For `with_kernel`.
inline auto adding_to(hipGraph_t graph, const Nodes& after) {
  return [graph, after](const hipKernelNodeParams& params) {
    hipGraphNode_t node = nullptr;
    raw(hipGraphAddKernelNode(&node, graph, after.data(), after.size(), &params));
    return node;
  };
}

}  // namespace capabilities
