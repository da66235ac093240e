#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "streamguard/hosts/onnxruntime/detail/allocator.hpp"
#include "streamguard/hosts/onnxruntime/detail/data_transfer.hpp"
#include "streamguard/hosts/onnxruntime/detail/hardware.hpp"
#include "streamguard/hosts/onnxruntime/detail/sync_stream.hpp"
#include "streamguard/hosts/onnxruntime/provider.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// Returns the minor version, such as the 24 of "1.24.2". That of a later major version exceeds them all.
inline int minor_version(std::string_view version) noexcept {
  if (parse_int(version.substr(0, version.find('.'))) > 1) return INT32_MAX;
  version.remove_prefix(version.find('.') + 1);
  return parse_int(version.substr(0, version.find('.'))).value_or(0);
}

/// An OrtEpFactory that offers one OrtEpDevice for each GPU.
template <class Runtime>
class Factory : public OrtEpFactory {
 public:
  using Provider = ort::Provider<Runtime>;

  static OrtStatus* open(const ProviderClass<Runtime>& provided, ort::PluginInfo info, const OrtApiBase& host,
                         const OrtLogger* logger, OrtEpFactory** made, std::size_t capacity,
                         std::size_t& count) {
    constexpr int oldest = 24;
    count = 0;
    const int version = minor_version(host.GetVersionString());
    const auto known = static_cast<std::uint32_t>((std::min)(version, ORT_API_VERSION));
    const OrtApi* api = version >= oldest ? host.GetApi(known) : nullptr;
    if (!api) {
      return to_ort(*host.GetApi(1), error(Errc::unsupported, "%s needs ONNX Runtime 1.%d or later, not %s",
                                           info.name.c_str(), oldest, host.GetVersionString()));
    }
    if (info.vendor_id == 0) info.vendor_id = Runtime::pci_vendor_id;
    return answer(*api, [&]() -> Status {
      if (capacity == 0) return {Errc::invalid_argument, "there is no room for a factory"};
      if (info.name.empty()) return {Errc::invalid_argument, "a plugin needs a name"};
      auto plugin = share<Plugin<Runtime>>(*api, version, std::move(info), logger);
      STREAMGUARD_TRY(plugin->find_gpus());
      STREAMGUARD_TRY(hand_over<Factory>(made, provided, std::move(plugin)));
      count = 1;
      return {};
    });
  }

  Factory(const ProviderClass<Runtime>& provided, SharedPlugin<Runtime> plugin)
      : OrtEpFactory{}, provided_(provided), plugin_(std::move(plugin)) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const Base* base) noexcept { return shared(base)->info.name.c_str(); };
    GetVendor = [](const Base* base) noexcept { return shared(base)->info.vendor.c_str(); };
    GetVendorId = [](const Base* base) noexcept { return shared(base)->info.vendor_id; };
    GetVersion = [](const Base* base) noexcept { return shared(base)->info.version.c_str(); };
    IsStreamAware = [](const Base*) noexcept { return true; };
    GetSupportedDevices = [](Base* base, const OrtHardwareDevice* const* hardware, std::size_t count,
                             OrtEpDevice** made, std::size_t capacity, std::size_t* used) noexcept {
      *used = 0;
      auto& self = *static_cast<Factory*>(base);
      return answer(shared(base)->api, [&] {
        return self.offer({hardware, hardware + count}, made, capacity, *used);
      });
    };
    CreateEp = [](Base* base, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const* metadata,
                  std::size_t count, const OrtSessionOptions* options, const OrtLogger* logger,
                  OrtEp** made) noexcept {
      *made = nullptr;
      return answer(shared(base)->api, [&] {
        return static_cast<Factory*>(base)->create(metadata, count, options, logger, *made);
      });
    };
    ReleaseEp = [](Base* base, OrtEp* provider) noexcept {
      if (provider) static_cast<Factory*>(base)->destroy(*static_cast<Provider*>(provider));
    };
    set_resource_hooks();
  }

 private:
  using Base = OrtEpFactory;
  static constexpr const char* device_key = "device_id";

  static const SharedPlugin<Runtime>& shared(const Base* base) noexcept {
    return static_cast<const Factory*>(base)->plugin_;
  }

  static Status foreign_memory() noexcept { return {Errc::wrong_device, "the memory is not this plugin's"}; }

  // Sets the hooks that the application uses outside any session.
  void set_resource_hooks() noexcept {
    CreateAllocator = [](Base* base, const OrtMemoryInfo* info, const OrtKeyValuePairs* options,
                         OrtAllocator** made) noexcept {
      return answer(shared(base)->api, [&] { return create_allocator(shared(base), info, options, made); });
    };
    ReleaseAllocator = [](Base*, OrtAllocator* allocator) noexcept {
      delete static_cast<TensorAllocator<Runtime>*>(allocator);
    };
    CreateDataTransfer = [](Base* base, OrtDataTransferImpl** made) noexcept {
      return answer(shared(base)->api, [&] { return hand_over<DataTransfer<Runtime>>(made, shared(base)); });
    };
    CreateSyncStreamForDevice = [](Base* base, const OrtMemoryDevice* memory, const OrtKeyValuePairs*,
                                   OrtSyncStreamImpl** made) noexcept {
      return answer(shared(base)->api, [&] {
        const auto* gpu = shared(base)->gpu_of(memory);
        auto stream = gpu ? gpu->streams.acquire() : foreign_memory();
        if (!stream) return stream.error();
        return hand_over<SyncStream<Runtime>>(made, shared(base), nullptr, *std::move(stream),
                                              gpu->streams.release_queue());
      });
    };
  }

  static Status create_allocator(const SharedPlugin<Runtime>& plugin, const OrtMemoryInfo* info,
                                 const OrtKeyValuePairs* given, OrtAllocator** made) {
    const OrtMemoryDevice* memory = plugin->ep_api.MemoryInfo_GetMemoryDevice(info);
    const auto* gpu = plugin->gpu_of(memory);
    if (!gpu) return foreign_memory();
    Warnings warnings;
    const auto options = ArenaOptions::parse(read_pairs(plugin->api, given), warnings);
    if (!options) return options.error();
    plugin->log.warn_of(warnings);
    const MemoryKind kind = plugin->kind_of(memory);
    const MemorySource source = kind == MemoryKind::device ? plugin->info.memory : MemorySource{};
    auto pool = plugin->pools.create(gpu->streams.release_queue(), kind, *options, source, nullptr);
    if (!pool) return pool.error();
    return hand_over<TensorAllocator<Runtime>>(made, plugin, *std::move(pool), kind);
  }

  Status offer(const std::vector<const OrtHardwareDevice*>& known, OrtEpDevice** made, std::size_t capacity,
               std::size_t& used) {
    const OrtApi& api = plugin_->api;
    const OrtEpApi& ep_api = plugin_->ep_api;
    while (used < (std::min)(capacity, plugin_->gpus.size())) {
      const Gpu<Runtime>& gpu = plugin_->gpus[used];
      auto hardware = describe_hardware(*plugin_, gpu.device(), known);
      if (!hardware) return hardware.error();
      hardware_.push_back(*std::move(hardware));
      const auto metadata = make_pairs(api);
      const auto options = make_pairs(api);
      STREAMGUARD_TRY(catching([&] {
        for (const auto& [key, value] :
             plugin_->info.metadata ? plugin_->info.metadata(gpu.device()) : OptionMap{})
          api.AddKeyValuePair(metadata.get(), key.c_str(), value.c_str());
        return Status{};
      }));
      for (const auto* pairs : {&metadata, &options})
        api.AddKeyValuePair(pairs->get(), device_key, decimal(used).c_str());
      OrtEpDevice* device = nullptr;
      STREAMGUARD_TRY(from_ort(
          api, ep_api.CreateEpDevice(this, hardware_.back().get(), metadata.get(), options.get(), &device)));
      Held<OrtEpDevice> held_device{device, ep_api.ReleaseEpDevice};
      for (const MemoryKind kind : {MemoryKind::device, MemoryKind::pinned})
        STREAMGUARD_TRY(from_ort(api, ep_api.EpDevice_AddAllocatorInfo(device, gpu.memory(kind))));
      made[used++] = held_device.release();
    }
    return {};
  }

  Status create(const OrtKeyValuePairs* const* metadata, std::size_t count, const OrtSessionOptions* given,
                const OrtLogger* logger, OrtEp*& made) const {
    const OrtApi& api = plugin_->api;
    const char* id = count == 1 ? api.GetKeyValue(metadata[0], device_key) : nullptr;
    const auto selected = id ? parse_int(id) : std::nullopt;
    if (!selected)
      return error(Errc::invalid_argument, "a session takes one OrtEpDevice of this plugin, not %zu", count);
    OrtKeyValuePairs* pairs = nullptr;
    STREAMGUARD_TRY(from_ort(api, api.GetSessionOptionsConfigEntries(given, &pairs)));
    const Held<OrtKeyValuePairs> held_pairs{pairs, api.ReleaseKeyValuePairs};
    OptionMap all = read_pairs(api, pairs);
    OptionMap options = without_prefix(all, "ep." + normalized(plugin_->info.name) + ".");
    const Log<Runtime> log{api, logger};
    Warnings warnings;
    STREAMGUARD_TRY(resolve_aliases(plugin_->info.aliases, options, warnings));
    log.warn_of(warnings);
    options.emplace(device_key, id);

    const DeviceId device{*selected};
    STREAMGUARD_TRY_ASSIGN(auto session,
                           Session<Runtime>::open(plugin_, log, device, options, provided_.compiles));
    Provider* provider = nullptr;
    Status status = call_on<Runtime>(device, [&] {
      const std::shared_lock<std::shared_mutex> no_recording{plugin_->recording};
      provider = provided_.make();
      return provider->open(std::move(session), std::move(all),
                            [&] { return provided_.setup(*provider, options); });
    });
    if (status.ok()) made = provider;
    if (!status.ok() && provider) destroy(*provider);
    return status;
  }

  void destroy(Provider& provider) const noexcept {
    const Session<Runtime>& session = *provider.session_;
    report<Runtime>(session.finish_work());
    call_regardless<Runtime>(session.streams.device(), [&] {
      provider.kernels_.reset();  // The author's functions in it may use the provider's members.
      provided_.destroy(&provider);
    });
  }

  static OptionMap without_prefix(const OptionMap& all, const std::string& prefix) {
    OptionMap ours;
    for (const auto& [key, value] : all) {
      if (key.compare(0, prefix.size(), prefix) == 0) ours.emplace(key.substr(prefix.size()), value);
    }
    return ours;
  }

  const ProviderClass<Runtime> provided_;
  const SharedPlugin<Runtime> plugin_;
  std::vector<Held<OrtHardwareDevice>> hardware_;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
