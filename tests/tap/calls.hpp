// The vendor-neutral names of the calls. Entry points that do the same job share a name: every stream
// creator is StreamCreate, every kernel launcher LaunchKernel, a driver's context switch SetDevice.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tap::detail {

enum class Role : std::uint8_t {
  other,
  creates,     ///< Makes an object that the ledger counts.
  destroys,    ///< Its first argument is the object.
  waits,       ///< Blocks the host until device work is done.
  enqueues,    ///< Puts work on a stream.
  reads_error  ///< Reads the last-error slot.
};

// clang-format off
#define TAP_CALLS(X)                                                                                        \
  X(GetLastError, reads_error) X(PeekAtLastError, reads_error)                                              \
  X(Init, other) X(RuntimeGetVersion, other) X(DriverGetVersion, other) X(GetDriverEntryPoint, other)       \
  X(GetDeviceCount, other) X(GetDevice, other) X(SetDevice, other) X(DeviceGet, other)                      \
  X(DeviceGetAttribute, other) X(DeviceGetStreamPriorityRange, other) X(DeviceCanAccessPeer, other)         \
  X(PrimaryCtxRetain, other) X(PrimaryCtxRelease, other) X(PrimaryCtxGetState, other)                       \
  X(DeviceSynchronize, waits) X(DeviceReset, other)                                                         \
  X(StreamCreate, creates) X(StreamDestroy, destroys) X(StreamGetDevice, other) X(StreamGetFlags, other)    \
  X(StreamGetPriority, other) X(StreamGetId, other) X(StreamQuery, other) X(StreamSynchronize, waits)       \
  X(StreamWaitEvent, enqueues) X(StreamAddCallback, enqueues) X(LaunchHostFunc, enqueues)                   \
  X(StreamWriteValue, enqueues) X(StreamWaitValue, enqueues) X(StreamGetCUMask, other)                      \
  X(EventCreate, creates) X(EventDestroy, destroys) X(EventRecord, enqueues) X(EventQuery, other)           \
  X(EventSynchronize, waits) X(EventElapsedTime, other)                                                     \
  X(ThreadExchangeStreamCaptureMode, other) X(StreamBeginCapture, other) X(StreamEndCapture, creates)       \
  X(StreamIsCapturing, other) X(StreamGetCaptureInfo, other) X(StreamUpdateCaptureDependencies, other)      \
  X(Malloc, creates) X(MallocAsync, creates) X(HostMalloc, creates)                                         \
  X(Free, destroys) X(FreeAsync, destroys) X(HostFree, destroys)                                            \
  X(HostRegister, other) X(HostUnregister, other) X(HostGetDevicePointer, other)                            \
  X(PointerGetAttributes, other) X(MemGetAddressRange, other) X(MemGetInfo, other)                          \
  X(MemAddressReserve, creates) X(MemAddressFree, destroys) X(MemCreate, other) X(MemRelease, other)        \
  X(MemMap, other) X(MemSetAccess, other) X(MemUnmap, other)                                                \
  X(Memcpy, waits) X(Memset, waits) X(MemcpyAsync, enqueues) X(MemsetAsync, enqueues)                       \
  X(LaunchKernel, enqueues) X(FuncGetAttributes, other) X(GetFuncBySymbol, other)                           \
  X(FuncSetAttribute, other) X(FuncGetParamInfo, other) X(GraphMemNodeGetParams, other)                     \
  X(ModuleLoad, other) X(ModuleUnload, other) X(ModuleGetFunction, other)                                   \
  X(GraphCreate, creates) X(GraphClone, creates) X(GraphDestroy, destroys) X(GraphInstantiate, creates)     \
  X(GraphExecDestroy, destroys) X(GraphLaunch, enqueues) X(GraphUpload, enqueues) X(GraphExecUpdate, other) \
  X(GraphAddNode, other) X(GraphAddEmptyNode, other) X(GraphAddKernelNode, other)                           \
  X(GraphAddMemcpyNode, other) X(GraphAddMemsetNode, other) X(GraphAddHostNode, other)                      \
  X(GraphAddChildGraphNode, other) X(GraphAddEventRecordNode, other) X(GraphAddEventWaitNode, other)        \
  X(GraphAddMemAllocNode, other) X(GraphAddMemFreeNode, other) X(GraphDestroyNode, other)                   \
  X(GraphAddDependencies, other) X(GraphRemoveDependencies, other) X(GraphConditionalHandleCreate, other)   \
  X(GraphGetNodes, other) X(GraphGetRootNodes, other) X(GraphGetEdges, other) X(GraphNodeGetType, other)    \
  X(GraphNodeGetDependencies, other) X(GraphNodeGetDependentNodes, other) X(GraphNodeFindInClone, other)    \
  X(GraphChildGraphNodeGetGraph, other) X(GraphDebugDotPrint, other)                                        \
  X(GraphKernelNodeGetParams, other) X(GraphMemcpyNodeGetParams, other) X(GraphMemsetNodeGetParams, other)  \
  X(GraphHostNodeGetParams, other) X(GraphEventRecordNodeGetEvent, other)                                   \
  X(GraphEventWaitNodeGetEvent, other) X(GraphKernelNodeGetAttribute, other) X(GraphNodeGetEnabled, other)  \
  X(GraphKernelNodeSetParams, other) X(GraphMemcpyNodeSetParams, other) X(GraphMemsetNodeSetParams, other)  \
  X(GraphHostNodeSetParams, other) X(GraphEventRecordNodeSetEvent, other)                                   \
  X(GraphEventWaitNodeSetEvent, other) X(GraphKernelNodeSetAttribute, other) X(GraphNodeSetEnabled, other)  \
  X(GraphExecKernelNodeSetParams, other) X(GraphExecMemcpyNodeSetParams, other)                             \
  X(GraphExecMemsetNodeSetParams, other) X(GraphExecHostNodeSetParams, other)                               \
  X(GraphExecChildGraphNodeSetParams, other) X(GraphExecEventRecordNodeSetEvent, other)                     \
  X(GraphExecEventWaitNodeSetEvent, other)                                                                  \
  X(UserObjectCreate, other) X(UserObjectRetain, other) X(UserObjectRelease, other)                         \
  X(GraphRetainUserObject, other) X(GraphReleaseUserObject, other)
// clang-format on

#define TAP_ENUMERATOR(name, role) name,
enum class Id : std::uint8_t { TAP_CALLS(TAP_ENUMERATOR) };
#undef TAP_ENUMERATOR

struct Description {
  std::string_view name;
  Role role;
};

#define TAP_DESCRIPTION(name, role) Description{#name, Role::role},
inline constexpr std::array descriptions{TAP_CALLS(TAP_DESCRIPTION)};
#undef TAP_DESCRIPTION

constexpr std::string_view name_of(Id id) { return descriptions[static_cast<std::size_t>(id)].name; }
constexpr Role role_of(Id id) { return descriptions[static_cast<std::size_t>(id)].role; }

/// One call in flight, with the vendor's types taken off.
struct Call {
  Id id{};
  /// False for calls that never touch the last-error slot, such as those of the CUDA driver.
  bool stores_error = true;
  std::optional<void*> stream;
  std::array<void*, 2> events{};
  void* graph = nullptr;
  void* exec = nullptr;
  /// The leading arguments. Entry points that share a name agree on the position of those the tap reads.
  std::array<std::uintptr_t, 6> words{};
  std::size_t arity = 0;

  template <class T = void>
  [[nodiscard]] T* pointer(std::size_t index) const {
    return reinterpret_cast<T*>(words.at(index));  // NOLINT(performance-no-int-to-ptr)
  }
  [[nodiscard]] int integer(std::size_t index) const { return static_cast<int>(words.at(index)); }
};

}  // namespace tap::detail
