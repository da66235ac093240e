#pragma once

#include <cstddef>
#include <cstdint>

#include "streamguard/core/status.hpp"
#include "streamguard/core/types.hpp"
#include "streamguard/runtime/detail/cuda_driver.hpp"

STREAMGUARD_BEGIN_NAMESPACE

namespace detail {
struct CudaGraphs;
struct CudaMapping;
}  // namespace detail

/// NVIDIA's CUDA runtime, as the template argument of every other type. As in `Hip`, only `report`
/// is stable.
struct Cuda {
  /// Receives, on any thread, errors of destructors, errors that nobody looked at, and warnings.
  static void report(const Status& status) noexcept { detail::print(status); }

  using Error = cudaError_t;
  using Stream = cudaStream_t;
  using Event = cudaEvent_t;
  using Function = CUfunction;
  using NativeGraph = cudaGraph_t;
  using Node = cudaGraphNode_t;
  using Graphs = detail::CudaGraphs;
  using Mapping = detail::CudaMapping;

  static constexpr unsigned pci_vendor_id = 0x10de;

  static detail::CudaDriver& driver() noexcept { return detail::CudaDriver::get(); }

  // Errors

  static Status check(Error error, const char* call, const void* handle = nullptr) noexcept {
    if (error == cudaSuccess) return {};
    static_cast<void>(cudaGetLastError());
    return fail(error, call, handle, Errc::runtime_error);
  }

  /// A driver call leaves the last-error slot alone, so any error in the slot is the caller's.
  STREAMGUARD_INLINE static Status check_driver(Error error, const char* call,
                                                const void* handle = nullptr) noexcept {
    return error == cudaSuccess ? Status{} : fail(error, call, handle, Errc::runtime_error);
  }

  static Status take_last_error() noexcept {
    const Error error = cudaGetLastError();
    if (error == cudaSuccess || error == cudaErrorNotReady) return {};
    return fail(error, "a launch or other CUDA call", nullptr, Errc::launch_failed);
  }

  static Status take_erasable_error() noexcept { return {}; }

  /// Static objects may be destroyed after the runtime, which has then freed what those objects owned.
  static bool is_shutdown(const Status& status) noexcept {
    return status.native() == static_cast<int>(cudaErrorCudartUnloading);
  }

  // Devices

  /// A context, or none. Restoring a device number would create a context on a device that the thread never
  /// used.
  using DeviceState = CUcontext;

  static bool is_out_of_memory(const Status& status) noexcept {
    return status.native() == cudaErrorMemoryAllocation;
  }

  static Status device_count(int& count) noexcept {
    return check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
  }
  static Status device_memory(DeviceId device, std::size_t& total) noexcept {
    return check_driver(driver().total_memory(&total, device.value()), "cuDeviceTotalMem");
  }
  static Status describe_device(DeviceId device, char (&pci_address)[32], bool& integrated) noexcept {
    int flag = 0;
    STREAMGUARD_TRY(check(cudaDeviceGetAttribute(&flag, cudaDevAttrIntegrated, device.value()),
                          "cudaDeviceGetAttribute"));
    integrated = flag != 0;
    return check(cudaDeviceGetPCIBusId(pci_address, sizeof pci_address, device.value()),
                 "cudaDeviceGetPCIBusId");
  }

  static Status current_device(int& device) noexcept {
    return check(cudaGetDevice(&device), "cudaGetDevice");
  }
  static Status save_device(DeviceState& state) noexcept {
    return check_driver(driver().get_context(&state), "cuCtxGetCurrent");
  }
  static bool is_selected(DeviceState state, DeviceId device) noexcept {
    return state && in_table(device) && driver().primary[device.value()].load() == state;
  }
  static Status select_device(DeviceId device) noexcept {
    if (!in_table(device)) return check_driver(cudaErrorInvalidDevice, "selecting a device");
    CUcontext context = driver().primary[device.value()].load();
    if (!context) {
      STREAMGUARD_TRY(
          check_driver(driver().retain_primary(&context, device.value()), "cuDevicePrimaryCtxRetain"));
      driver().primary[device.value()].store(context);
    }
    return restore_device(context);
  }
  static Status restore_device(DeviceState state) noexcept {
    return check_driver(driver().set_context(state), "cuCtxSetCurrent");
  }

  // Streams

  static constexpr bool names_legacy_stream = true;

  static Stream canonical(Stream stream) noexcept {
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
    if (!stream) return cudaStreamPerThread;
#endif
    return stream;
  }

  static Status priority_range(detail::PriorityRange& range) noexcept {
    return check(cudaDeviceGetStreamPriorityRange(&range.least, &range.greatest),
                 "cudaDeviceGetStreamPriorityRange");
  }
  static Status create_stream(Stream& stream, StreamFlags flags, int priority) noexcept {
    const unsigned native = flags == StreamFlags::blocking ? cudaStreamDefault : cudaStreamNonBlocking;
    return check(cudaStreamCreateWithPriority(&stream, native, priority), "cudaStreamCreateWithPriority");
  }
  static Status destroy_stream(Stream stream) noexcept {
    return check_driver(driver().destroy_stream(stream), "cuStreamDestroy", stream);
  }

  static Status stream_flags(Stream stream, StreamFlags& flags) noexcept {
    unsigned native = 0;
    STREAMGUARD_TRY(check(cudaStreamGetFlags(stream, &native), "cudaStreamGetFlags", stream));
    flags = (native & cudaStreamNonBlocking) != 0 ? StreamFlags::non_blocking : StreamFlags::blocking;
    return {};
  }
  static Status stream_priority(Stream stream, int& priority) noexcept {
    return check(cudaStreamGetPriority(stream, &priority), "cudaStreamGetPriority", stream);
  }

  /// A stream of a green context has only some of the device's multiprocessors.
  static Status compute_units(Stream stream, std::uint64_t& units) noexcept {
    CUcontext context = nullptr;
    STREAMGUARD_TRY(check_driver(driver().stream_context(stream, &context), "cuStreamGetCtx", stream));
    units = reinterpret_cast<std::uintptr_t>(context);
    return {};
  }

  /// Finds the device through the stream's context, since asking a capturing stream for its device
  /// invalidates the capture.
  static Status stream_device(Stream stream, int& device) noexcept {
    CUcontext context = nullptr;
    STREAMGUARD_TRY(check_driver(driver().stream_context(stream, &context), "cuStreamGetCtx", stream));
    for (device = 0; device < detail::CudaDriver::max_devices; ++device) {
      if (driver().primary[device].load(std::memory_order_relaxed) == context) return {};
    }
    return device_of_context(context, device);
  }

  /// Destroying a stream does not wait, so a new stream with the same handle may run concurrently with the
  /// old stream's work.
  static Status stream_identity(Stream stream, std::uint64_t& identity) noexcept {
    unsigned long long id = 0;
    const Error error = driver().stream_id(stream, &id);
    identity = id;
    return check_driver(error, "cuStreamGetId", stream);
  }

  /// A query shows no work that is over. CUDA's capture fails where HIP's leaves a call out.
  static constexpr bool shows_finished_work = false;

  static Status sync_stream(Stream stream) noexcept {
    return check(cudaStreamSynchronize(stream), "cudaStreamSynchronize", stream);
  }
  static Status query_stream(Stream stream, bool& done) noexcept {
    return check_query(cudaStreamQuery(stream), done, "cudaStreamQuery", stream);
  }

  /// Unlike cudaLaunchHostFunc this function calls back even after a device error, so the callback is always
  /// freed.
  template <void (*Callback)(void*)>
  static Status add_callback(Stream stream, void* data) noexcept {
    const auto call = [](Stream, Error, void* argument) { Callback(argument); };
    return check(cudaStreamAddCallback(stream, call, data, 0), "cudaStreamAddCallback", stream);
  }

  // Events

  static constexpr bool events_outlive_streams = true;

  static Status create_event(Event& event) noexcept {
    return check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  }
  static Status create_timing_event(Event& event) noexcept {
    return check(cudaEventCreateWithFlags(&event, cudaEventDefault), "cudaEventCreateWithFlags");
  }

  static Status elapsed(Event start, Event stop, float& milliseconds) noexcept {
    Status status = check(cudaEventElapsedTime(&milliseconds, start, stop), "cudaEventElapsedTime", stop);
    if (status.native() != static_cast<int>(cudaErrorInvalidResourceHandle)) return status;
    return {Errc::invalid_state, status.text(), status.native()};
  }

  static Status destroy_event(Event event) noexcept {
    return check_driver(driver().destroy_event(event), "cuEventDestroy", event);
  }
  static Status record_event(Event event, Stream stream) noexcept {
    return check_driver(driver().record_event(event, stream), "cuEventRecord", stream);
  }
  static Status wait_event(Stream stream, Event event) noexcept {
    return check_driver(driver().wait_event(stream, event, 0), "cuStreamWaitEvent", stream);
  }
  static Status sync_event(Event event) noexcept {
    return check(cudaEventSynchronize(event), "cudaEventSynchronize", event);
  }
  static Status query_event(Event event, bool& done) noexcept {
    return check_query(cudaEventQuery(event), done, "cudaEventQuery", event);
  }
  static Status poll_event(Event event, bool& done) noexcept { return query_event(event, done); }

  // Capture

  static constexpr bool captures_span_devices = true;
  static constexpr bool forks_leave_capture() noexcept { return true; }

  STREAMGUARD_INLINE static Status capture_state(Stream stream, detail::CaptureState& state) noexcept {
    CUstreamCaptureStatus native = CU_STREAM_CAPTURE_STATUS_NONE;
    const Error error = driver().is_capturing(stream, &native);
    if (error == cudaErrorStreamCaptureImplicit) {
      state = detail::CaptureState::blocked;
      return {};
    }
    state = detail::CaptureState::none;
    if (native == CU_STREAM_CAPTURE_STATUS_ACTIVE) state = detail::CaptureState::active;
    if (native == CU_STREAM_CAPTURE_STATUS_INVALIDATED) state = detail::CaptureState::invalidated;
    return check_driver(error, "cuStreamIsCapturing", stream);
  }

  STREAMGUARD_INLINE static Status capture_state_at_launch(Stream stream,
                                                           detail::CaptureState& state) noexcept {
    return capture_state(stream, state);
  }

  static Status exchange_capture_mode(CaptureMode& mode) noexcept {
    cudaStreamCaptureMode native = native_mode(mode);
    STREAMGUARD_TRY(
        check(cudaThreadExchangeStreamCaptureMode(&native), "cudaThreadExchangeStreamCaptureMode"));
    mode = CaptureMode::global;
    if (native == cudaStreamCaptureModeThreadLocal) mode = CaptureMode::this_thread;
    if (native == cudaStreamCaptureModeRelaxed) mode = CaptureMode::relaxed;
    return {};
  }

  static constexpr cudaStreamCaptureMode native_mode(CaptureMode mode) noexcept {
    if (mode == CaptureMode::this_thread) return cudaStreamCaptureModeThreadLocal;
    return mode == CaptureMode::relaxed ? cudaStreamCaptureModeRelaxed : cudaStreamCaptureModeGlobal;
  }

  using CaptureInfo = detail::OpenCapture<NativeGraph, Node>;

  static Status open_capture(Stream stream, CaptureInfo& capture) noexcept {
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    // Without this output the query fails if an edge carries data. The library's nodes follow the tips by
    // plain edges, which order more than any data would.
    const CUgraphEdgeData* edges = nullptr;
    const Error error =
        driver().capture_info(stream, &state, &id, &capture.graph, &capture.tips, &edges, &capture.tip_count);
    capture.id = id;
    if (state != CU_STREAM_CAPTURE_STATUS_ACTIVE) capture = {};
    return check_driver(error, "cuStreamGetCaptureInfo", stream);
  }

  static Status join_in_capture(Stream waiter, Stream producer) noexcept {
    Event event = nullptr;
    STREAMGUARD_TRY(create_event(event));
    Status status = record_event(event, producer);
    if (status.ok()) status = wait_event(waiter, event);
    detail::keep_first(status, destroy_event(event));
    return status;
  }

  // Memory

  static Status free_memory(std::size_t& free) noexcept {
    std::size_t total = 0;
    return check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  }
  static Status allocate(void*& pointer, std::size_t bytes) noexcept {
    return check(cudaMalloc(&pointer, bytes), "cudaMalloc");
  }
  static Status free(void* pointer) noexcept { return check(cudaFree(pointer), "cudaFree", pointer); }
  static Status allocate_pinned(void*& pointer, std::size_t bytes) noexcept {
    return check(cudaHostAlloc(&pointer, bytes, cudaHostAllocDefault), "cudaHostAlloc");
  }
  static Status free_pinned(void* pointer) noexcept {
    return check(cudaFreeHost(pointer), "cudaFreeHost", pointer);
  }
  static Status pin(void* memory, std::size_t bytes) noexcept {
    return check(cudaHostRegister(memory, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped),
                 "cudaHostRegister", memory);
  }
  static constexpr bool can_unpin() noexcept { return true; }
  static Status unpin(void* memory) noexcept {
    return check(cudaHostUnregister(memory), "cudaHostUnregister", memory);
  }

  static Status locate(const void* address, detail::MemoryPlace& place) noexcept {
    using Kind = detail::MemoryPlace::Kind;
    cudaPointerAttributes found{};
    STREAMGUARD_TRY(check(cudaPointerGetAttributes(&found, address), "cudaPointerGetAttributes", address));
    place = {};
    if (found.type == cudaMemoryTypeHost) place.kind = Kind::pinned;
    if (found.type == cudaMemoryTypeManaged) place.kind = Kind::managed;
    if (found.type == cudaMemoryTypeDevice) place = {Kind::device, found.device};
    return {};
  }
  /// For memory that it does not know, the driver succeeds and leaves the values alone or gives zeros.
  static Status find_allocation(const void* address, void*& start, std::size_t& bytes) noexcept {
    CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void* values[] = {static_cast<void*>(&start), &bytes};
    bytes = 0;
    return check_driver(
        driver().pointer_attributes(2, wanted, values, reinterpret_cast<CUdeviceptr>(address)),
        "cuPointerGetAttributes", address);
  }
  STREAMGUARD_INLINE static Status allocation_identity(const void* address,
                                                       std::uint64_t& identity) noexcept {
    unsigned long long number = 0;
    const Error error = driver().pointer_attribute(&number, CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                                   reinterpret_cast<CUdeviceptr>(address));
    identity = error == cudaSuccess ? number + 1 : 0;
    return error == cudaErrorInvalidValue ? Status{} : check_driver(error, "cuPointerGetAttribute", address);
  }
  static Status copy_async(void* to, const void* from, std::size_t bytes, Stream stream) noexcept {
    return check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync", stream);
  }
  static Status capture_copy(void* to, const void* from, std::size_t bytes, Stream stream) noexcept {
    return copy_async(to, from, bytes, stream);
  }
  static constexpr std::size_t count_leaked(std::size_t /*copies*/) noexcept { return 0; }

  static Status validate(const detail::Memset& /*memset*/) noexcept { return {}; }

  static Status fill_async(const detail::Memset& memset, Stream stream) noexcept {
    const auto& [to, pattern, element_bytes, count] = memset;
    const auto address = reinterpret_cast<CUdeviceptr>(to);
    if (element_bytes == 1)
      return check(cudaMemsetAsync(to, static_cast<int>(pattern), count, stream), "cudaMemsetAsync", stream);
    if (element_bytes == 4)
      return check_driver(driver().fill_32(address, pattern, count, stream), "cuMemsetD32Async", stream);
    return check_driver(driver().fill_16(address, static_cast<unsigned short>(pattern), count, stream),
                        "cuMemsetD16Async", stream);
  }

  static void note_block(const void* /*block*/, std::size_t /*bytes*/, bool /*in_use*/) noexcept {}
  static bool is_checked() noexcept { return false; }
  static void note_meant(const void* /*start*/, std::size_t /*bytes*/) noexcept {}

 private:
  static constexpr bool in_table(DeviceId device) noexcept {
    return device.value() >= 0 && device.value() < detail::CudaDriver::max_devices;
  }

  /// CUDA 12 tells only the device of the current context.
  static Status device_of_context(CUcontext context, int& device) noexcept {
    DeviceState entry = nullptr;
    STREAMGUARD_TRY(save_device(entry));
    if (entry != context) STREAMGUARD_TRY(restore_device(context));
    Status status = check_driver(driver().context_device(&device), "cuCtxGetDevice");
    if (entry == context) return status;
    Status restored = restore_device(entry);
    if (!restored.ok()) static_cast<void>(restore_device(entry));
    return status.ok() ? restored : status;
  }

  static Status check_query(Error error, bool& done, const char* call, const void* handle) noexcept {
    done = error == cudaSuccess;
    return check(error == cudaErrorNotReady ? cudaSuccess : error, call, handle);
  }

  STREAMGUARD_COLD static Status fail(Error error, const char* call, const void* handle,
                                      Errc otherwise) noexcept {
    return detail::call_error(category(error, otherwise), static_cast<int>(error), cudaGetErrorName(error),
                              call, handle);
  }

  static constexpr Errc category(Error error, Errc otherwise) noexcept {
    switch (error) {
      case cudaErrorMemoryAllocation:
        return Errc::out_of_memory;
      case cudaErrorInvalidDevice:
        return Errc::no_such_device;
      case cudaErrorNoDevice:
      case cudaErrorInsufficientDriver:
      case cudaErrorStubLibrary:
      case cudaErrorInitializationError:
      case cudaErrorCudartUnloading:
        return Errc::unavailable;
      case cudaErrorNotSupported:
      case cudaErrorJitCompilerNotFound:
      case cudaErrorJitCompilationDisabled:
      case cudaErrorUnsupportedPtxVersion:
        return Errc::unsupported;
      case cudaErrorStreamCaptureUnjoined:
        return Errc::capture_unjoined;
      case cudaErrorStreamCaptureUnsupported:
      case cudaErrorStreamCaptureInvalidated:
      case cudaErrorStreamCaptureImplicit:
      case cudaErrorStreamCaptureIsolation:
      case cudaErrorCapturedEvent:
        return Errc::capture_invalidated;
      default:
        return otherwise;
    }
  }
};

STREAMGUARD_END_NAMESPACE
