#include "watch.hpp"

#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <migraphx/migraphx.h>

namespace {

// The plugin's dependencies define them all. MIGraphX is not among the program's own.
template <class Function>
Function* original_of(Function& /*replacement*/, const char* name) {
  static void* const plugin = dlopen(MIGRAPHX_PLUGIN, RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<Function*>(dlsym(plugin, name));
}

template <class Function>
Function* next_of(Function& /*replacement*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

using test::libraries::watch;

hipError_t hipGraphInstantiate(hipGraphExec_t* made, hipGraph_t graph, hipGraphNode_t* node, char* log,
                               size_t size) {
  static const auto next = next_of(hipGraphInstantiate, __func__);
  ++watch.instantiations;
  return next(made, graph, node, log, size);
}

hipError_t hipGraphLaunch(hipGraphExec_t graph, hipStream_t stream) {
  static const auto next = next_of(hipGraphLaunch, __func__);
  ++watch.graph_launches;
  return next(graph, stream);
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  static const auto next = next_of(hipStreamSynchronize, __func__);
  watch.last_awaited = stream;
  return next(stream);
}

migraphx_status migraphx_target_create(migraphx_target_t* made, const char* name) {
  static const auto original = original_of(migraphx_target_create, __func__);
  ++watch.compilations;
  return original(made, watch.use_reference ? "ref" : name);
}

migraphx_status migraphx_program_run_async(migraphx_arguments_t* results, migraphx_program_t program,
                                           migraphx_program_parameters_t parameters, void* stream,
                                           const char* type) {
  static const auto original = original_of(migraphx_program_run_async, __func__);
  // The reference target reads its inputs at once. It can, since a virtual GPU's memory is the host's.
  if (watch.use_reference && hipStreamSynchronize(static_cast<hipStream_t>(stream)) != hipSuccess)
    return migraphx_status_unknown_error;
  return original(results, program, parameters, stream, type);
}
