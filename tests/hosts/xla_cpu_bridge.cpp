// Lets XLA's CPU runtime call the example's handlers, unchanged, by adding what only a GPU backend has: a
// stream, device buffers whose addresses repeat, and a capture around a handler with the command-buffer
// trait.

#include <dlfcn.h>

#include <xla/ffi/api/c_api.h>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "support/vendor.hpp"

namespace {

struct GraphShape {
  std::size_t nodes;
  std::size_t roots;
  std::size_t edges;
};

std::atomic<int> stream_offset{0};
std::mutex mutex;  // for last_graph and idle_lanes
GraphShape last_graph{};
thread_local hipStream_t current_stream = nullptr;

void must(hipError_t error) {
  if (error == hipSuccess) return;
  std::fprintf(stderr, "the bridge to XLA's CPU runtime got %s\n", hipGetErrorName(error));
  std::abort();
}

XLA_FFI_Error* get_stream(XLA_FFI_Stream_Get_Args* arguments) {
  arguments->stream = current_stream;
  return nullptr;
}

int ordinal_of(const XLA_FFI_CallFrame& frame) {
  XLA_FFI_DeviceOrdinal_Get_Args arguments{XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE, nullptr, frame.ctx,
                                           -1};
  return frame.api->XLA_FFI_DeviceOrdinal_Get(&arguments) ? -1 : arguments.device_ordinal;
}

GraphShape shape_of(hipGraph_t graph) {
  GraphShape shape{};
  must(hipGraphGetNodes(graph, nullptr, &shape.nodes));
  must(hipGraphGetRootNodes(graph, nullptr, &shape.roots));
  must(hipGraphGetEdges(graph, nullptr, nullptr, &shape.edges));
  return shape;
}

// On HIP 5 a raw graph launch mixes up its arguments with those of other threads' launches, so it runs alone.
std::shared_mutex launches;

XLA_FFI_Error* call_handler(XLA_FFI_Handler* handler, XLA_FFI_CallFrame& frame) {
  const std::shared_lock beside_other_handlers{launches};
  return handler(&frame);
}

XLA_FFI_Error* trace_and_launch(XLA_FFI_Handler* handler, XLA_FFI_CallFrame& frame) {
  hipGraph_t graph = nullptr;
  must(hipStreamBeginCapture(current_stream, hipStreamCaptureModeThreadLocal));
  XLA_FFI_Error* error = call_handler(handler, frame);
  must(hipStreamEndCapture(current_stream, &graph));
  const GraphShape shape = shape_of(graph);
  if (!error && shape.nodes > 0) {
    hipGraphExec_t executable = nullptr;
    must(test::graph_instantiate(&executable, graph));
    {
      const std::lock_guard alone{launches};
      must(hipGraphLaunch(executable, current_stream));
    }
    must(hipStreamSynchronize(current_stream));
    must(hipGraphExecDestroy(executable));
  }
  must(hipGraphDestroy(graph));
  const std::lock_guard lock{mutex};
  last_graph = shape;
  return error;
}

/// A stream and memory for the handler's argument and two results, used by one call at a time.
struct Lane {
  static constexpr std::size_t capacity = 8U << 20U;
  hipStream_t stream = nullptr;
  std::array<void*, 3> memory{};
};
std::map<int, std::vector<Lane>> idle_lanes;

Lane take_lane(int device) {
  const std::lock_guard lock{mutex};
  std::vector<Lane>& idle = idle_lanes[device];
  Lane lane;
  if (idle.empty()) {
    must(hipStreamCreate(&lane.stream));  // XLA's streams are blocking ones.
    for (void*& memory : lane.memory) must(hipMalloc(&memory, Lane::capacity));
  } else {
    lane = idle.back();
    idle.pop_back();
  }
  return lane;
}

/// Copies a float array from or to a lane, and waits.
void copy(void* to, const void* from, const XLA_FFI_Buffer& shape) {
  std::size_t bytes = sizeof(float);
  for (int i = 0; i < shape.rank; ++i) bytes *= static_cast<std::size_t>(shape.dims[i]);
  must(bytes <= Lane::capacity ? hipSuccess : hipErrorOutOfMemory);
  if (bytes > 0) must(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, current_stream));
  must(hipStreamSynchronize(current_stream));
}

XLA_FFI_Error* call_on(const Lane& lane, XLA_FFI_Handler* handler, XLA_FFI_CallFrame frame, bool capture) {
  XLA_FFI_Api api = *frame.api;
  api.XLA_FFI_Stream_Get = get_stream;
  frame.api = &api;
  current_stream = lane.stream;

  const auto buffer = [](void* operand) { return *static_cast<XLA_FFI_Buffer*>(operand); };
  const std::array on_host{buffer(frame.args.args[0]), buffer(frame.rets.rets[0]),
                           buffer(frame.rets.rets[1])};
  auto on_device = on_host;
  std::array<void*, 3> operands{};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    on_device[i].data = lane.memory[i];
    operands[i] = &on_device[i];
  }
  frame.args.args = &operands[0];
  frame.rets.rets = &operands[1];

  copy(on_device[0].data, on_host[0].data, on_host[0]);
  XLA_FFI_Error* error = capture ? trace_and_launch(handler, frame) : call_handler(handler, frame);
  copy(on_host[1].data, on_device[1].data, on_host[1]);
  return error;
}

class Bridge {
 public:
  explicit Bridge(const char* name) : handler_(reinterpret_cast<XLA_FFI_Handler*>(dlsym(example(), name))) {}

  XLA_FFI_Error* call(XLA_FFI_CallFrame* original) {
    if (original->extension_start && original->extension_start->type == XLA_FFI_Extension_Metadata) {
      XLA_FFI_Error* error = handler_(original);
      traits_ = reinterpret_cast<XLA_FFI_Metadata_Extension*>(original->extension_start)->metadata->traits;
      return error;
    }
    const int device = ordinal_of(*original) + stream_offset;
    must(hipSetDevice(device));
    const Lane lane = take_lane(device);
    const bool capture = (traits_ & XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE) != 0;
    XLA_FFI_Error* error = call_on(lane, handler_, *original, capture);
    const std::lock_guard lock{mutex};
    idle_lanes[device].push_back(lane);
    return error;
  }

  static void*& example() {
    static void* handle = nullptr;
    return handle;
  }

 private:
  XLA_FFI_Handler* handler_;
  std::atomic<XLA_FFI_Handler_Traits> traits_{0};
};

}  // namespace

extern "C" {

/// Takes the example's `dlopen` handle. Call it before registering the handlers.
void bridge_attach(void* example) { Bridge::example() = example; }

/// Later calls get a stream of the device this far from XLA's.
void bridge_offset_streams(int offset) { stream_offset = offset; }

void bridge_last_graph(GraphShape* shape) {
  const std::lock_guard lock{mutex};
  *shape = last_graph;
}

int bridge_device_count() { return test::device_count(); }

int bridge_runtime_version() { return test::runtime_version(); }

XLA_FFI_Error* Logistic(XLA_FFI_CallFrame* frame) {
  static Bridge bridge{"Logistic"};
  return bridge.call(frame);
}

XLA_FFI_Error* LogisticCapturable(XLA_FFI_CallFrame* frame) {
  static Bridge bridge{"LogisticCapturable"};
  return bridge.call(frame);
}

}  // extern "C"
