// Stands ahead of HIP as a runtime in which three kinds of update never return, each in its own way.
#include <hip/hip_runtime_api.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <initializer_list>

hipError_t hipGraphExecKernelNodeSetParams(hipGraphExec_t, hipGraphNode_t, const hipKernelNodeParams*) {
  std::abort();
}

hipError_t hipGraphExecMemsetNodeSetParams(hipGraphExec_t, hipGraphNode_t, const hipMemsetParams*) {
  for (const int number : {SIGALRM, SIGTERM}) std::signal(number, SIG_IGN);
  for (;;) ::pause();
}

hipError_t hipGraphExecUpdate(hipGraphExec_t, hipGraph_t, hipGraphNode_t*, hipGraphExecUpdateResult*) {
  ::_exit(0);
}
