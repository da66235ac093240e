#pragma once

#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

#if !defined(_WIN32)
#include <unistd.h>
#endif

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "streamguard/core/detail/thread_id.hpp"
#include "streamguard/core/status.hpp"
#include "streamguard/core/types.hpp"
#include "streamguard/runtime/detail/hip_lock.hpp"
#include "streamguard/runtime/detail/hip_versions.hpp"

// HIP 5.2 does not export the per-thread form of this call, which differs only for the null handle.
#pragma push_macro("hipEventRecord")
#if defined(HIP_API_PER_THREAD_DEFAULT_STREAM)
#undef hipEventRecord
extern "C" hipError_t hipEventRecord(hipEvent_t, hipStream_t);  // NOLINT(readability-redundant-declaration)
#endif

#if defined(__ELF__)
// These functions are defined only in a program that runs under `streamguard-run --check`.
extern "C" {
__attribute__((weak, visibility("default"))) void streamguard_check_allocated(const void*, std::size_t,
                                                                              void*);
__attribute__((weak, visibility("default"))) void streamguard_check_freed(const void*, std::size_t, void*);
__attribute__((weak, visibility("default"))) void streamguard_check_meant(const void*, std::size_t);
__attribute__((weak, visibility("default"))) void streamguard_check_saw(const void*, std::uint64_t);
// These two are defined only under LeakSanitizer.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-redundant-declaration)
__attribute__((weak, visibility("default"))) void __lsan_disable();
__attribute__((weak, visibility("default"))) void __lsan_enable();
// NOLINTEND(bugprone-reserved-identifier,readability-redundant-declaration)
}
#endif

STREAMGUARD_BEGIN_NAMESPACE

namespace detail {
struct HipGraphs;
struct HipMapping;
class HipWaiter;
}  // namespace detail

/// AMD's HIP runtime, as the template argument of every other type.
///
/// Derive from this class and hide `report` to receive the errors that have no caller. `report` is the only
/// stable member: the rest is the library's own interface to the runtime, and may change in any release.
struct Hip {
  /// Receives, on any thread, errors of destructors, errors that nobody looked at, and warnings.
  static void report(const Status& status) noexcept { detail::print(status); }

  using Error = hipError_t;
  using Stream = hipStream_t;
  using Event = hipEvent_t;
  using Function = hipFunction_t;
  using NativeGraph = hipGraph_t;
  using Node = hipGraphNode_t;
  using Graphs = detail::HipGraphs;
  using Mapping = detail::HipMapping;

  static constexpr unsigned pci_vendor_id = 0x1002;

  /// Returns the quirks of the loaded runtime, which need not match the headers.
  STREAMGUARD_LOCAL STREAMGUARD_INLINE static const detail::HipQuirks& quirks() noexcept {
    static const detail::HipQuirks loaded = load_quirks();
    return loaded;
  }

  // Errors

  STREAMGUARD_INLINE static Status check(Error error, const char* call,
                                         const void* handle = nullptr) noexcept {
    return error == hipSuccess ? Status{} : fail(error, call, handle, Errc::runtime_error);
  }

  static Status take_last_error() noexcept {
    const Error error = hipGetLastError();
    // Before HIP 7 a query of unfinished work leaves NotReady behind, which is no failure.
    if (error == hipSuccess || error == hipErrorNotReady) return {};
    return fail(error, "a launch or other HIP call", nullptr, Errc::launch_failed);
  }

  /// Decides by the version of the headers, since asking the runtime for its version would erase the error.
  static Status take_erasable_error() noexcept {
    return detail::HipQuirks{HIP_VERSION}.calls_erase_last_error ? take_last_error() : Status{};
  }

  static bool is_out_of_memory(const Status& status) noexcept {
    return status.native() == hipErrorOutOfMemory;
  }

  /// HIP has no error for calls that come after its teardown.
  static constexpr bool is_shutdown(const Status&) noexcept { return false; }

  // Devices

  using DeviceState = int;

  static Status device_count(int& count) noexcept {
    return check(hipGetDeviceCount(&count), "hipGetDeviceCount");
  }
  static Status device_memory(DeviceId device, std::size_t& total) noexcept {
    return check(hipDeviceTotalMem(&total, device.value()), "hipDeviceTotalMem");
  }
  static Status describe_device(DeviceId device, char (&pci_address)[32], bool& integrated) noexcept {
    int flag = 0;
    STREAMGUARD_TRY(check(hipDeviceGetAttribute(&flag, hipDeviceAttributeIntegrated, device.value()),
                          "hipDeviceGetAttribute"));
    integrated = flag != 0;
    return check(hipDeviceGetPCIBusId(pci_address, sizeof pci_address, device.value()),
                 "hipDeviceGetPCIBusId");
  }

  static Status current_device(int& device) noexcept { return save_device(device); }
  STREAMGUARD_INLINE static Status save_device(DeviceState& state) noexcept {
    return check(hipGetDevice(&state), "hipGetDevice");
  }
  static bool is_selected(DeviceState state, DeviceId device) noexcept { return state == device.value(); }
  static Status select_device(DeviceId device) noexcept { return restore_device(device.value()); }
  static Status restore_device(DeviceState state) noexcept {
    return check(hipSetDevice(state), "hipSetDevice");
  }

  // Streams

#if defined(HIP_API_PER_THREAD_DEFAULT_STREAM)
  /// HIP's calls in such a file take the legacy handle for the per-thread stream too.
  static constexpr bool names_legacy_stream = false;

  static Stream canonical(Stream stream) noexcept { return stream ? stream : hipStreamPerThread; }
#else
  static constexpr bool names_legacy_stream = true;

  /// The legacy handle, 1, becomes the null stream that it names: HIP refuses it before 6.3, and from then on
  /// several queries dereference it.
  static Stream canonical(Stream stream) noexcept {
    return reinterpret_cast<std::uintptr_t>(stream) == 1 ? nullptr : stream;
  }
#endif

  static Status priority_range(detail::PriorityRange& range) noexcept {
    return check(hipDeviceGetStreamPriorityRange(&range.least, &range.greatest),
                 "hipDeviceGetStreamPriorityRange");
  }

  // Note [Threads that end]
  // Where `locks_wake_dead_threads`, a thread that has waited for one of HIP's locks must not end before the
  // thread that woke it has moved on. Most such waits are for a thread that creates a stream. So streams are
  // created one at a time, and a thread that has destroyed a stream lets the creation in progress finish.
  // Destroying cannot hold the lock, since it waits for the GPU.
  static Status create_stream(Stream& stream, StreamFlags flags, int priority) noexcept {
    const unsigned native = flags == StreamFlags::blocking ? hipStreamDefault : hipStreamNonBlocking;
    const auto lock = detail::lock_hip_if(quirks().locks_wake_dead_threads);
    return check(hipStreamCreateWithPriority(&stream, native, priority), "hipStreamCreateWithPriority");
  }
  static Status destroy_stream(Stream stream) noexcept {
    Status status = check(hipStreamDestroy(stream), "hipStreamDestroy", stream);
    const auto lock = detail::lock_hip_if(quirks().locks_wake_dead_threads);
    return status;
  }

  static bool streams_need_flush() noexcept { return quirks().destroy_queues_a_packet; }
  static Status create_flush_event(Event& event) noexcept {
    constexpr unsigned disable_system_fence = 0x20000000;  // The headers of HIP 5.2 lack the name.
    return check(hipEventCreateWithFlags(&event, hipEventDisableTiming | disable_system_fence),
                 "hipEventCreateWithFlags");
  }
  /// A query that finds the last packet without a system fence queues a packet that HIP tracks. A callback
  /// would be tracked too, but holds its stream until HIP's one thread for callbacks is free.
  static Status flush(Stream stream, Event event) noexcept {
    STREAMGUARD_TRY(record_event(event, stream));
    bool done = false;
    return check_query(hipStreamQuery(stream), done, "hipStreamQuery", stream);
  }

  static Status stream_priority(Stream stream, int& priority) noexcept {
    return check(hipStreamGetPriority(stream, &priority), "hipStreamGetPriority", stream);
  }

  static Status stream_flags(Stream stream, StreamFlags& flags) noexcept {
    unsigned native = 0;
    STREAMGUARD_TRY(check(hipStreamGetFlags(stream, &native), "hipStreamGetFlags", stream));
    flags = (native & hipStreamNonBlocking) != 0 ? StreamFlags::non_blocking : StreamFlags::blocking;
    return {};
  }

  /// HIP gives a part of the null stream's mask, so the sums of two masks are equal only if the masks are.
  static Status compute_units(Stream stream, std::uint64_t& units) noexcept {
    constexpr std::uint32_t words = 32;
    std::uint32_t mask[words] = {};
    STREAMGUARD_TRY(check(hipExtStreamGetCUMask(stream, words, mask), "hipExtStreamGetCUMask", stream));
    units = 0;
    for (const std::uint32_t word : mask) units += word;
    return {};
  }

  /// The device of an ordinary stream. The query is safe under capture, and is the one query that checks its
  /// handle in HIP 7.
  static Status stream_device(Stream stream, int& device) noexcept {
#if HIP_VERSION >= 50600000
    return check(hipStreamGetDevice(stream, &device), "hipStreamGetDevice", stream);
#else
    device = hipGetStreamDeviceId(stream);
    return check(device < 0 ? hipErrorContextIsDestroyed : hipSuccess, "hipGetStreamDeviceId", stream);
#endif
  }

  /// A handle is free for a new stream only once the old one's work is done. Destroying a stream returns
  /// before that if another thread is waiting for the device.
  STREAMGUARD_INLINE static Status stream_identity(Stream stream, std::uint64_t& identity) noexcept {
    identity = stream == hipStreamPerThread ? 2 * static_cast<std::uint64_t>(detail::this_thread()) + 1
                                            : reinterpret_cast<std::uintptr_t>(stream);
    return {};
  }

  static constexpr bool shows_finished_work = true;
  static bool captured_allocations_queue_work() noexcept {
    return quirks().captured_allocations_queue_markers;
  }

  /// A stream with a CU mask shares no hardware queue. The lock is that of `create_stream`.
  static Status create_lone_stream(Stream& stream) noexcept {
    const std::uint32_t mask = UINT32_MAX;
    const auto lock = detail::lock_hip_if(quirks().locks_wake_dead_threads);
    return check(hipExtStreamCreateWithCUMask(&stream, 1, &mask), "hipExtStreamCreateWithCUMask");
  }

  /// A query queues a marker behind work that nobody has waited for, and then takes far longer than a second
  /// query. It seldom finds that marker done. An empty copy makes a blocking stream follow the null stream,
  /// and is left out while the stream is busy, so that its waits do not pile up.
  static Status look_at_stream(Stream stream, bool follows_null, detail::Activity& activity) noexcept {
    using Clock = std::chrono::steady_clock;
    Error error = follows_null ? hipStreamQuery(stream) : hipSuccess;
    const auto ask = [&] {
      const Clock::time_point start = Clock::now();
      if (follows_null && error == hipSuccess)
        error = hipMemcpyAsync(nullptr, nullptr, 0, hipMemcpyDefault, stream);
      if (error == hipSuccess || error == hipErrorNotReady) {
        if (const Error answer = hipStreamQuery(stream); answer != hipSuccess) error = answer;
      }
      return Clock::now() - start;
    };
    const Clock::duration first = ask();
    const Clock::duration second = ask();
    const bool busy = error == hipErrorNotReady;
    const std::chrono::nanoseconds least{busy ? 800 : 15000};  // To queue a marker, or to be preempted.
    activity = {busy || error == hipSuccess, busy, first > 2 * second + least};
    return activity.is_known || refused_for_others(error) ? Status{} : check(error, "hipStreamQuery", stream);
  }

  static Status sync_stream(Stream stream) noexcept {
    const Error error = hipStreamSynchronize(stream);
    bool done = false;
    return refused_for_others(error) ? poll_stream(stream, endless, done)
                                     : check(error, "hipStreamSynchronize", stream);
  }
  static Status query_stream(Stream stream, bool& done) noexcept {
    const Error error = hipStreamQuery(stream);
    return refused_for_others(error) ? poll_stream(stream, marker_pauses, done)
                                     : check_query(error, done, "hipStreamQuery", stream);
  }

  /// Unlike hipLaunchHostFunc the call used here exists in HIP 5.2, and it calls back even after a device
  /// error.
  template <void (*Callback)(void*)>
  static Status add_callback(Stream stream, void* data) noexcept {
    const auto call = [](Stream, Error, void* argument) { Callback(argument); };
    return check(hipStreamAddCallback(stream, call, data, 0), "hipStreamAddCallback", stream);
  }

  // Events

  /// A HIP event keeps a bare pointer to the stream that it was last recorded on. Using the event reads freed
  /// memory once that stream is gone, and breaks any capture that is open at its address.
  static constexpr bool events_outlive_streams = false;

  /// The event has timing, which `poll_event` needs.
  static Status create_event(Event& event) noexcept {
    return check(hipEventCreateWithFlags(&event, hipEventDefault), "hipEventCreateWithFlags");
  }
  static Status create_timing_event(Event& event) noexcept { return create_event(event); }

  static Status elapsed(Event start, Event stop, float& milliseconds) noexcept {
    const Error error = hipEventElapsedTime(&milliseconds, start, stop);
    if (error != hipErrorInvalidHandle) return check(error, "hipEventElapsedTime", stop);
    return fail(error, "hipEventElapsedTime", stop, Errc::invalid_state);
  }

  static Status destroy_event(Event event) noexcept {
    return check(hipEventDestroy(event), "hipEventDestroy", event);
  }
  static Status record_event(Event event, Stream stream) noexcept {
    return check(hipEventRecord(event, stream), "hipEventRecord", stream);
  }
  static Status wait_event(Stream stream, Event event) noexcept {
    return check(hipStreamWaitEvent(stream, event, 0), "hipStreamWaitEvent", stream);
  }
  static Status sync_event(Event event) noexcept {
    const Error error = hipEventSynchronize(event);
    bool done = false;
    return refused_for_others(error) ? retry_query(event, endless, done)
                                     : check(error, "hipEventSynchronize", event);
  }
  static Status query_event(Event event, bool& done) noexcept {
    return check_query(hipEventQuery(event), done, "hipEventQuery", event);
  }

  /// The time from an event to itself is the one query of the event that does not touch the event's stream.
  /// An event that was never recorded has no such time.
  static Status poll_event(Event event, bool& done) noexcept {
    float milliseconds = 0;
    const Error error = hipEventElapsedTime(&milliseconds, event, event);
    if (error == hipErrorInvalidHandle) static_cast<void>(hipGetLastError());
    return check_query(error == hipErrorInvalidHandle ? hipSuccess : error, done, "hipEventElapsedTime",
                       event);
  }

  // Counts in memory

  /// A wait on the command processor takes only memory of a special kind. Without direct dispatch, which
  /// Windows lacks, a thread of HIP's queues each stream's work later. A write may then stay unflushed, or
  /// come behind its own wait on one hardware queue.
  STREAMGUARD_LOCAL static bool streams_can_count() noexcept {
    static const bool can =
        !detail::on_windows && is_set("AMD_DIRECT_DISPATCH", true) && !is_set("GPU_STREAMOPS_CP_WAIT", false);
    return can;
  }

  /// The legacy stream can stand in for the per-thread stream, since each follows the other's earlier work.
  STREAMGUARD_INLINE static Stream for_counts(Stream stream) noexcept {
    return stream == hipStreamPerThread && quirks().values_crash_per_thread ? nullptr : stream;
  }

  STREAMGUARD_INLINE static Status write_count(Stream stream, void* address, std::uint64_t count) noexcept {
    return check(hipStreamWriteValue64(for_counts(stream), address, count, 0), "hipStreamWriteValue64",
                 stream);
  }

  static Status wait_for_count(Stream stream, void* address, std::uint64_t count) noexcept {
    return check(hipStreamWaitValue64(for_counts(stream), address, count, hipStreamWaitValueGte, UINT64_MAX),
                 "hipStreamWaitValue64", stream);
  }

  /// Once a GPU has failed, every call returns its error.
  static Status require_progress() noexcept {
    int count = 0;
    return device_count(count);
  }

  static void note_count([[maybe_unused]] const void* address,
                         [[maybe_unused]] std::uint64_t count) noexcept {
#if defined(__ELF__)
    if (streamguard_check_saw) streamguard_check_saw(address, count);
#endif
  }

  using Waiter = detail::HipWaiter;

  // Capture

  /// A node has no device of its own, and runs on the device of the launch.
  static constexpr bool captures_span_devices = false;
  static bool forks_leave_capture() noexcept { return !quirks().forks_never_leave; }

  STREAMGUARD_INLINE static Status capture_state(Stream stream, detail::CaptureState& state) noexcept {
    hipStreamCaptureStatus native = hipStreamCaptureStatusNone;
    const Error error = hipStreamIsCapturing(stream, &native);
    if (error == hipErrorStreamCaptureImplicit) {
      static_cast<void>(hipGetLastError());
      state = detail::CaptureState::blocked;
      return {};
    }
    state = detail::CaptureState::none;
    if (native == hipStreamCaptureStatusActive) state = detail::CaptureState::active;
    if (native == hipStreamCaptureStatusInvalidated) state = detail::CaptureState::invalidated;
    return check(error, "hipStreamIsCapturing", stream);
  }

  STREAMGUARD_INLINE static Status capture_state_at_launch(Stream stream,
                                                           detail::CaptureState& state) noexcept {
    if (!stream || !quirks().capture_query_visits_graphs) return capture_state(stream, state);
    state = detail::CaptureState::none;
    const Error error = hipMemcpyAsync(nullptr, nullptr, 0, hipMemcpyDefault, stream);
    if (error != hipErrorInvalidValue && error != hipErrorStreamCaptureInvalidated) {
      return check(error, "hipMemcpyAsync", stream);
    }
    static_cast<void>(hipGetLastError());
    return capture_state(stream, state);
  }

  static Status exchange_capture_mode(CaptureMode& mode) noexcept {
    hipStreamCaptureMode native = native_mode(mode);
    STREAMGUARD_TRY(check(hipThreadExchangeStreamCaptureMode(&native), "hipThreadExchangeStreamCaptureMode"));
    mode = CaptureMode::global;
    if (native == hipStreamCaptureModeThreadLocal) mode = CaptureMode::this_thread;
    if (native == hipStreamCaptureModeRelaxed) mode = CaptureMode::relaxed;
    return {};
  }

  static constexpr hipStreamCaptureMode native_mode(CaptureMode mode) noexcept {
    if (mode == CaptureMode::this_thread) return hipStreamCaptureModeThreadLocal;
    return mode == CaptureMode::relaxed ? hipStreamCaptureModeRelaxed : hipStreamCaptureModeGlobal;
  }

  using CaptureInfo = detail::OpenCapture<NativeGraph, Node>;

  static Status open_capture(Stream stream, CaptureInfo& capture) noexcept {
    hipStreamCaptureStatus state = hipStreamCaptureStatusNone;
    const Error error = hipStreamGetCaptureInfo_v2(stream, &state, &capture.id, &capture.graph, &capture.tips,
                                                   &capture.tip_count);
    if (state != hipStreamCaptureStatusActive) capture = {};
    return check(error, "hipStreamGetCaptureInfo_v2", stream);
  }

  static Status update_tips(Stream stream, const Node* tips, std::size_t count, unsigned how) noexcept {
    return check(hipStreamUpdateCaptureDependencies(stream, const_cast<Node*>(tips), count, how),
                 "hipStreamUpdateCaptureDependencies", stream);
  }

  /// Orders two streams of one capture. The function uses no event: after two forks have waited for each
  /// other's events, HIP recurses between them without end when the capture ends.
  static Status join_in_capture(Stream waiter, Stream producer) noexcept {
    CaptureInfo from;
    STREAMGUARD_TRY(open_capture(producer, from));
    // HIP 5.7 would list a node twice, and then refuse the second edge from it.
    for (std::size_t i = 0; i < from.tip_count; ++i) {
      CaptureInfo into;
      STREAMGUARD_TRY(open_capture(waiter, into));
      std::size_t at = 0;
      while (at < into.tip_count && into.tips[at] != from.tips[i]) ++at;
      if (at < into.tip_count) continue;
      STREAMGUARD_TRY(update_tips(waiter, &from.tips[i], 1, hipStreamAddCaptureDependencies));
    }
    return {};
  }

  // Memory

  static Status free_memory(std::size_t& free) noexcept {
    std::size_t total = 0;
    return check(hipMemGetInfo(&free, &total), "hipMemGetInfo");
  }
  static Status allocate(void*& pointer, std::size_t bytes) noexcept {
    return check(hipMalloc(&pointer, bytes), "hipMalloc");
  }
  static Status free(void* pointer) noexcept { return check(hipFree(pointer), "hipFree", pointer); }
  static Status allocate_pinned(void*& pointer, std::size_t bytes) noexcept {
    return check(hipHostMalloc(&pointer, bytes, hipHostMallocDefault), "hipHostMalloc");
  }
  static Status free_pinned(void* pointer) noexcept {
    return check(hipHostFree(pointer), "hipHostFree", pointer);
  }
  /// At exit HIP forgets its record of memory that is still pinned, which LeakSanitizer would report.
  static Status pin(void* memory, std::size_t bytes) noexcept {
#if defined(__ELF__)
    if (__lsan_disable) __lsan_disable();
#endif
    const Error error = hipHostRegister(memory, bytes, hipHostRegisterPortable | hipHostRegisterMapped);
#if defined(__ELF__)
    if (__lsan_enable) __lsan_enable();
#endif
    return check(error, "hipHostRegister", memory);
  }
  static bool can_unpin() noexcept { return !quirks().unpinning_aborts; }
  static Status unpin(void* memory) noexcept {
    return check(hipHostUnregister(memory), "hipHostUnregister", memory);
  }

  static Status locate(const void* address, detail::MemoryPlace& place) noexcept {
    using Kind = detail::MemoryPlace::Kind;
    hipPointerAttribute_t found{};
    const Error error = hipPointerGetAttributes(&found, address);
    place = {};
    if (error == hipErrorInvalidValue) {
      static_cast<void>(hipGetLastError());
      return {};
    }
    STREAMGUARD_TRY(check(error, "hipPointerGetAttributes", address));
    int type = 0;
    // The type is the first member, whose name differs between the headers.
    std::memcpy(&type, &found, sizeof type);
    if (quirks().old_memory_types) ++type;
    if (type != 0) place.kind = type == 1 ? Kind::pinned : Kind::managed;
    if (type == 1) place.on_host = found.hostPointer;
    if (type == 2 && found.isManaged == 0) place = {Kind::device, found.device};
    return {};
  }
  static Status find_allocation(const void* address, void*& start, std::size_t& bytes) noexcept {
    const Error error = hipMemGetAddressRange(&start, &bytes, const_cast<void*>(address));
    if (error != hipSuccess) bytes = 0;
    if (bytes > 0 && !start) {  // HIP does not tell where registered host memory starts.
      start = const_cast<void*>(address);
      bytes = 1;
    }
    return check_found(error, "hipMemGetAddressRange", address);
  }
  STREAMGUARD_INLINE static Status allocation_identity(const void* address,
                                                       std::uint64_t& identity) noexcept {
    std::uint64_t number = 0;  // HIP writes only 32 bits.
    const Error error =
        hipPointerGetAttribute(&number, HIP_POINTER_ATTRIBUTE_BUFFER_ID, const_cast<void*>(address));
    identity = error == hipSuccess ? number + 1 : 0;
    return check_found(error, "hipPointerGetAttribute", address);
  }
  static Status copy_async(void* to, const void* from, std::size_t bytes, Stream stream) noexcept {
    return check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream), "hipMemcpyAsync", stream);
  }

  /// Where a captured copy leaks, the node is added by hand.
  static Status capture_copy(void* to, const void* from, std::size_t bytes, Stream stream) noexcept {
    CaptureInfo capture;
    if (quirks().captures_leak_copies) STREAMGUARD_TRY(open_capture(stream, capture));
    if (!capture.graph) return copy_async(to, from, bytes, stream);
    Node node = nullptr;
    const auto lock = detail::lock_hip_if(quirks().node_ids_race);
    STREAMGUARD_TRY(check(hipGraphAddMemcpyNode1D(&node, capture.graph, capture.tips, capture.tip_count, to,
                                                  from, bytes, hipMemcpyDefault),
                          "hipGraphAddMemcpyNode1D", to));
    ++copies_by_hand();
    return update_tips(stream, &node, 1, hipStreamSetCaptureDependencies);
  }
  static std::size_t count_leaked(std::size_t copies) noexcept {
    const std::size_t own = copies_by_hand();
    copies_by_hand() = 0;
    return quirks().captures_leak_copies && copies > own ? copies - own : 0;
  }

  static Status validate(const detail::Memset& memset) noexcept {
    const std::size_t head = (8 - reinterpret_cast<std::uintptr_t>(memset.to) % 8) % 8;
    if (!quirks().short_fills_overrun || memset.count * memset.element_bytes >= head) return {};
    return detail::error(Errc::unsupported,
                         "this runtime would overrun a fill at %p that ends before an 8-byte boundary",
                         memset.to);
  }

  static Status fill_async(const detail::Memset& memset, Stream stream) noexcept {
    const auto& [to, pattern, element_bytes, count] = memset;
    if (element_bytes == 1)
      return check(hipMemsetAsync(to, static_cast<int>(pattern), count, stream), "hipMemsetAsync", stream);
    if (element_bytes == 4)
      return check(hipMemsetD32Async(to, static_cast<int>(pattern), count, stream), "hipMemsetD32Async",
                   stream);
    return check(hipMemsetD16Async(to, static_cast<unsigned short>(pattern), count, stream),
                 "hipMemsetD16Async", stream);
  }

  static void note_block([[maybe_unused]] const void* block, [[maybe_unused]] std::size_t bytes,
                         [[maybe_unused]] bool in_use) noexcept {
#if defined(__ELF__)
    const auto note = in_use ? streamguard_check_allocated : streamguard_check_freed;
    if (note) note(block, bytes, nullptr);
#endif
  }

#if defined(__ELF__)
  static bool is_checked() noexcept { return streamguard_check_meant != nullptr; }
  static void note_meant(const void* start, std::size_t bytes) noexcept {
    streamguard_check_meant(start, bytes);
  }
#else
  static bool is_checked() noexcept { return false; }
  static void note_meant(const void* /*start*/, std::size_t /*bytes*/) noexcept {}
#endif

 private:
  STREAMGUARD_LOCAL static std::size_t& copies_by_hand() noexcept {
    static thread_local std::size_t count = 0;
    return count;
  }

  STREAMGUARD_COLD static detail::HipQuirks load_quirks() noexcept {
    int version = 0;
    return detail::HipQuirks{
        check(hipRuntimeGetVersion(&version), "hipRuntimeGetVersion").ok() ? version : HIP_VERSION};
  }

  /// Reads one of HIP's own flags as HIP does.
  static bool is_set(const char* variable, bool by_default) noexcept {
    const char* text = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): the library never sets one
    return text ? std::strcmp(text, "true") == 0 || std::strtol(text, nullptr, 10) != 0 : by_default;
  }

  // Note [Waiting beside a capture]
  // Where waits ignore relaxed mode, hipEventQuery is still allowed, so an event is polled instead. The
  // stream must not itself be capturing, and its device must be current.
  static bool refused_for_others(Error error) noexcept {
    return error == hipErrorStreamCaptureUnsupported && quirks().waits_ignore_relaxed_mode;
  }

  static constexpr std::uint64_t endless = UINT64_MAX;
  /// The number of pauses that an idle stream is given to pass a new marker. A query that uses them all
  /// answers "not done".
  static constexpr std::uint64_t marker_pauses = 20;

  STREAMGUARD_COLD static Status retry_query(Event event, std::uint64_t pauses, bool& done) noexcept {
    for (;; --pauses) {
      STREAMGUARD_TRY(query_event(event, done));
      if (done || pauses == 0) return {};
#if !defined(_WIN32)
      ::usleep(50);
#endif
    }
  }

  STREAMGUARD_COLD static Status poll_stream(Stream stream, std::uint64_t pauses, bool& done) noexcept {
    Event marker = nullptr;
    STREAMGUARD_TRY(create_event(marker));
    Status status = record_event(marker, stream);
    if (status.ok()) status = retry_query(marker, pauses, done);
    detail::keep_first(status, destroy_event(marker));
    return status;
  }

  // Before HIP 7 NotReady stays in the last-error slot. Every query is followed by the call that restores the
  // thread's capture mode, which erases that error.
  static Status check_query(Error error, bool& done, const char* call, const void* handle) noexcept {
    done = error == hipSuccess;
    return check(error == hipErrorNotReady ? hipSuccess : error, call, handle);
  }

  /// Memory that HIP does not know is no error.
  STREAMGUARD_INLINE static Status check_found(Error error, const char* call, const void* address) noexcept {
    if (error != hipErrorInvalidValue && error != hipErrorNotFound && error != hipErrorInvalidDevicePointer)
      return check(error, call, address);
    static_cast<void>(hipGetLastError());
    return {};
  }

  STREAMGUARD_COLD static Status fail(Error error, const char* call, const void* handle,
                                      Errc otherwise) noexcept {
    const char* name = hipGetErrorName(error);
    static_cast<void>(hipGetLastError());
    return detail::call_error(category(error, otherwise), static_cast<int>(error), name, call, handle);
  }

  static constexpr Errc category(Error error, Errc otherwise) noexcept {
    constexpr int stream_detached = 916;  // Only the headers of ROCm 10 name this error.
    if (static_cast<int>(error) == stream_detached) return Errc::invalid_stream;
    switch (error) {
      case hipErrorOutOfMemory:
        return Errc::out_of_memory;
      case hipErrorInvalidDevice:
        return Errc::no_such_device;
      case hipErrorNoDevice:
      case hipErrorInsufficientDriver:
        return Errc::unavailable;
      case hipErrorContextIsDestroyed:
        return Errc::invalid_stream;
      case hipErrorNotSupported:
        return Errc::unsupported;
      case hipErrorStreamCaptureIsolation:
        return Errc::stream_capturing;
      case hipErrorStreamCaptureUnjoined:
        return Errc::capture_unjoined;
      case hipErrorStreamCaptureUnsupported:
      case hipErrorStreamCaptureInvalidated:
      case hipErrorStreamCaptureImplicit:
      case hipErrorCapturedEvent:
        return Errc::capture_invalidated;
      default:
        return otherwise;
    }
  }
};

STREAMGUARD_END_NAMESPACE

#pragma pop_macro("hipEventRecord")
