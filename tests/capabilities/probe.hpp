// What the probes share. A probe uses HIP alone, runs in a process of its own, and throws if HIP is wrong.
// That process frees nothing at its end.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "order_check.hpp"

namespace capability_test {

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

inline constexpr std::string_view trying_prefix = "Trying ";

/// Says what comes next, which is all that is left to read after a crash, and gives it its own time.
inline void trying(const std::string& what) {
  ::alarm(30);
  std::fprintf(stderr, "%s%s\n", std::string{trying_prefix}.c_str(), what.c_str());
}

inline void expect(bool right, const std::string& otherwise) {
  if (!right) throw std::runtime_error{otherwise};
}

inline void raw(hipError_t error) { expect(error == hipSuccess, hipGetErrorName(error)); }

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
  raw(test::graph_instantiate(&exec, graph));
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

/// Returns `use(parameters)` for a launch of `threads` threads.
template <class Use, class... Args>
auto with_kernel(const Use& use, unsigned threads, void (*kernel)(Args...),
                 typename test::detail::Exactly<Args>::Type... arguments) {
  void* addresses[] = {static_cast<void*>(&arguments)...};
  hipKernelNodeParams params{};
  params.func = reinterpret_cast<void*>(kernel);
  params.gridDim = {(threads + 63) / 64, 1, 1};
  params.blockDim = {std::min(threads, 64U), 1, 1};
  params.kernelParams = addresses;
  return use(params);
}

/// For `with_kernel`.
inline auto adding_to(hipGraph_t graph, const Nodes& after) {
  return [graph, after](const hipKernelNodeParams& params) {
    hipGraphNode_t node = nullptr;
    raw(hipGraphAddKernelNode(&node, graph, after.data(), after.size(), &params));
    return node;
  };
}

}  // namespace capability_test
