#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <string>
#include <utility>
#include <vector>

#include "streamguard/ep/provider_streams.hpp"
#include "streamguard/hosts/onnxruntime/detail/hooks.hpp"
#include "streamguard/hosts/onnxruntime/detail/host_streams.hpp"
#include "streamguard/hosts/onnxruntime/detail/log.hpp"
#include "streamguard/hosts/onnxruntime/detail/tensor_pool.hpp"
#include "streamguard/hosts/onnxruntime/plugin_info.hpp"
#include "streamguard/stream/detail/device_wait.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// What a plugin has for each GPU outside any session.
template <class Runtime>
struct Gpu {
  /// The largest upload that is staged, and what the staging pool keeps once a session has closed.
  static constexpr std::size_t staging_bytes = std::size_t{64} << 20U;

  Held<OrtMemoryInfo> device_memory;
  Held<OrtMemoryInfo> pinned_memory;
  ProviderStreams<Runtime> streams;
  MemoryPool<Runtime> staging;

  [[nodiscard]] DeviceId device() const noexcept { return streams.device(); }

  [[nodiscard]] const OrtMemoryInfo* memory(MemoryKind kind) const noexcept {
    return (kind == MemoryKind::pinned ? pinned_memory : device_memory).get();
  }

  /// Waits for the whole device, for work whose stream is unknown. The wait harms no capture.
  Status wait_for_all_work() const noexcept { return wait_for_device<Runtime>(device()); }
};

/// What all the objects of one factory share. Each object holds the Plugin, so the host may release them in
/// any order.
template <class Runtime>
class Plugin {
 public:
  using Stream = BorrowedStream<Runtime>;

  Plugin(const OrtApi& host, int minor_version, ort::PluginInfo chosen, const OrtLogger* logger)
      : api(host),
        ep_api(*host.GetEpApi()),
        host_version(minor_version),
        info(std::move(chosen)),
        log{host, logger} {}

  const OrtApi& api;
  const OrtEpApi& ep_api;
  /// The host's minor version, such as the 24 of 1.24.2. The headers may be older or newer.
  const int host_version;
  const ort::PluginInfo info;
  const Log<Runtime> log;          ///< The environment's log.
  std::vector<Gpu<Runtime>> gpus;  ///< The GPUs, indexed by ordinal.
  HostStreams<Runtime> streams;
  TensorPools<Runtime> pools;
  OpenRuns<Runtime> runs;
  /// While any stream is recorded, HIP refuses every thread's blocking copies, which a compiler or a
  /// library's first call makes. So a program is recorded with this lock. `setup`, compiling, making a
  /// kernel and a program's eager run share it.
  std::shared_mutex recording;

  /// Fills `gpus` and creates nothing in the runtime. On a machine with no driver or no GPU the list stays
  /// empty, which is not an error.
  Status find_gpus() {
    int count = 0;
    Status counted = Runtime::device_count(count);
    if (!counted.ok()) return counted.code() == Errc::unavailable ? Status{} : counted;
    for (int ordinal = 0; ordinal < count; ++ordinal) STREAMGUARD_TRY(add_gpu(DeviceId{ordinal}));
    return {};
  }

  [[nodiscard]] const Gpu<Runtime>& gpu(DeviceId device) const noexcept {
    return gpus[static_cast<std::size_t>(device.value())];
  }

  /// Returns null for memory that is neither this plugin's device memory nor its pinned memory.
  [[nodiscard]] const Gpu<Runtime>* gpu_of(const OrtMemoryDevice* memory) const noexcept {
    if (ep_api.MemoryDevice_GetDeviceType(memory) != OrtMemoryInfoDeviceType_GPU ||
        ep_api.MemoryDevice_GetVendorId(memory) != info.vendor_id) {
      return nullptr;
    }
    const std::uint32_t ordinal = ep_api.MemoryDevice_GetDeviceId(memory);
    return ordinal < gpus.size() ? &gpus[ordinal] : nullptr;
  }

  [[nodiscard]] MemoryKind kind_of(const OrtMemoryDevice* memory) const noexcept {
    return ep_api.MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_HOST_ACCESSIBLE
               ? MemoryKind::pinned
               : MemoryKind::device;
  }

  std::optional<Stream> find_stream(OrtSyncStream* stream, DeviceId device) noexcept {
    return stream ? streams.find(api.SyncStream_GetHandle(stream), device) : std::nullopt;
  }

 private:
  Status add_gpu(DeviceId device) {
    auto made = ProviderStreams<Runtime>::create(ProviderOptions{device}, info.config);
    if (!made) return made.error();
    auto staging =
        MemoryPool<Runtime>::create(device, {MemoryKind::pinned, SIZE_MAX, Gpu<Runtime>::staging_bytes});
    if (!staging) return staging.error();
    // Unless the plugin offers memory of exactly the default type, the host silently creates no stream.
    auto device_memory = describe_memory(info.name, device, OrtDeviceMemoryType_DEFAULT);
    if (!device_memory) return device_memory.error();
    auto pinned_memory = describe_memory(info.name + "Pinned", device, OrtDeviceMemoryType_HOST_ACCESSIBLE);
    if (!pinned_memory) return pinned_memory.error();
    gpus.push_back(
        {*std::move(device_memory), *std::move(pinned_memory), *std::move(made), *std::move(staging)});
    return {};
  }

  Result<Held<OrtMemoryInfo>> describe_memory(const std::string& name, DeviceId device,
                                              OrtDeviceMemoryType type) const noexcept {
    OrtMemoryInfo* memory = nullptr;
    STREAMGUARD_TRY(
        from_ort(api, api.CreateMemoryInfo_V2(name.c_str(), OrtMemoryInfoDeviceType_GPU, info.vendor_id,
                                              device.value(), type, 0, OrtDeviceAllocator, &memory)));
    return Held<OrtMemoryInfo>{memory, api.ReleaseMemoryInfo};
  }
};

template <class Runtime>
using SharedPlugin = std::shared_ptr<Plugin<Runtime>>;

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
