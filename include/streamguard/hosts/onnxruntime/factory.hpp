#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "streamguard/hosts/onnxruntime/provider.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// An OrtEpFactory that offers one OrtEpDevice for each GPU.
template <class Derived>
class Factory : public OrtEpFactory {
 public:
  using Runtime = typename Derived::Runtime;

  explicit Factory(SharedPlugin<Runtime> plugin) : OrtEpFactory{}, plugin_(std::move(plugin)) {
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
      return to_ort(shared(base)->api, self.offer(self.choose(hardware, count), made, capacity, *used));
    };
    CreateEp = [](Base* base, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const* metadata,
                  std::size_t count, const OrtSessionOptions* options, const OrtLogger* logger,
                  OrtEp** made) noexcept {
      *made = nullptr;
      return to_ort(shared(base)->api,
                    static_cast<Factory*>(base)->create(metadata, count, options, logger, *made));
    };
    ReleaseEp = [](Base*, OrtEp* provider) noexcept { delete static_cast<Derived*>(provider); };
    set_resource_hooks();
  }

 private:
  using Base = OrtEpFactory;
  static constexpr const char* device_key = "device_id";

  static const SharedPlugin<Runtime>& shared(const Base* base) noexcept {
    return static_cast<const Factory*>(base)->plugin_;
  }

  static Status foreign_memory() noexcept { return {Errc::wrong_device, "the memory is not this plugin's"}; }

  // What the application uses outside any session.
  void set_resource_hooks() noexcept {
    CreateAllocator = [](Base* base, const OrtMemoryInfo* memory, const OrtKeyValuePairs*,
                         OrtAllocator** made) noexcept {
      const auto& plugin = shared(base);
      const auto* gpu = plugin->gpu_of(plugin->ep_api.MemoryInfo_GetMemoryDevice(memory));
      if (!gpu) return to_ort(plugin->api, foreign_memory());
      return hand_over<TensorAllocator<Runtime>>(plugin->api, made, plugin, *gpu, nullptr);
    };
    ReleaseAllocator = [](Base*, OrtAllocator* allocator) noexcept {
      delete static_cast<TensorAllocator<Runtime>*>(allocator);
    };
    CreateDataTransfer = [](Base* base, OrtDataTransferImpl** made) noexcept {
      return hand_over<DataTransfer<Runtime>>(shared(base)->api, made, shared(base));
    };
    CreateSyncStreamForDevice = [](Base* base, const OrtMemoryDevice* memory, const OrtKeyValuePairs*,
                                   OrtSyncStreamImpl** made) noexcept {
      const auto& plugin = shared(base);
      const auto* gpu = plugin->gpu_of(memory);
      auto stream = gpu ? gpu->streams.acquire() : foreign_memory();
      if (!stream) return to_ort(plugin->api, stream.error());
      return hand_over<SyncStream<Runtime>>(plugin->api, made, plugin, nullptr, *std::move(stream),
                                            gpu->streams.release_queue());
    };
  }

  // The host may find no GPU that the runtime finds, and does not number them alike. So the hardware device
  // only describes the kind: the vendor's GPU if there is one, or else the CPU.
  const OrtHardwareDevice* choose(const OrtHardwareDevice* const* hardware,
                                  std::size_t count) const noexcept {
    const OrtApi& api = plugin_->api;
    const OrtHardwareDevice* cpu = nullptr;
    for (std::size_t i = 0; i < count; ++i) {
      const OrtHardwareDeviceType type = api.HardwareDevice_Type(hardware[i]);
      if (type == OrtHardwareDeviceType_CPU) cpu = hardware[i];
      if (type == OrtHardwareDeviceType_GPU &&
          api.HardwareDevice_VendorId(hardware[i]) == plugin_->info.vendor_id)
        return hardware[i];
    }
    return cpu;
  }

  Status offer(const OrtHardwareDevice* hardware, OrtEpDevice** made, std::size_t capacity,
               std::size_t& used) {
    const OrtApi& api = plugin_->api;
    while (hardware && used < std::min(capacity, plugin_->gpus.size())) {
      OrtKeyValuePairs* pairs = nullptr;
      api.CreateKeyValuePairs(&pairs);
      const Held<OrtKeyValuePairs> held_pairs{pairs, api.ReleaseKeyValuePairs};
      api.AddKeyValuePair(pairs, device_key, decimal(used).c_str());
      OrtEpDevice* device = nullptr;
      STREAMGUARD_TRY(from_ort(api, plugin_->ep_api.CreateEpDevice(this, hardware, pairs, pairs, &device)));
      Held<OrtEpDevice> held_device{device, plugin_->ep_api.ReleaseEpDevice};
      STREAMGUARD_TRY(
          from_ort(api, plugin_->ep_api.EpDevice_AddAllocatorInfo(device, plugin_->gpus[used].memory.get())));
      made[used++] = held_device.release();
    }
    return {};
  }

  Status create(const OrtKeyValuePairs* const* metadata, std::size_t count, const OrtSessionOptions* given,
                const OrtLogger* logger, OrtEp*& made) const {
    const char* id = count == 1 ? plugin_->api.GetKeyValue(metadata[0], device_key) : nullptr;
    const auto selected = id ? parse_int(id) : std::nullopt;
    if (!selected)
      return error(Errc::invalid_argument, "a session takes one OrtEpDevice of this plugin, not %zu", count);
    OptionMap all;
    OptionMap options;
    STREAMGUARD_TRY(read_options(given, all, options));
    options.emplace(device_key, id);

    auto session = Session<Runtime>::open(plugin_, DeviceId{*selected}, options);
    if (!session) return session.error();
    auto provider = std::make_unique<Derived>();
    STREAMGUARD_TRY(
        static_cast<ort::Provider<Runtime>&>(*provider).attach(*std::move(session), logger, std::move(all)));
    STREAMGUARD_TRY(provider->setup(options));
    made = provider.release();
    return {};
  }

  Status read_options(const OrtSessionOptions* given, OptionMap& all, OptionMap& ours) const {
    const OrtApi& api = plugin_->api;
    OrtKeyValuePairs* pairs = nullptr;
    STREAMGUARD_TRY(from_ort(api, api.GetSessionOptionsConfigEntries(given, &pairs)));
    const Held<OrtKeyValuePairs> held{pairs, api.ReleaseKeyValuePairs};
    const char* const* keys = nullptr;
    const char* const* values = nullptr;
    std::size_t count = 0;
    api.GetKeyValuePairs(pairs, &keys, &values, &count);
    const std::string prefix = "ep." + normalized(plugin_->info.name) + ".";
    for (std::size_t i = 0; i < count; ++i) {
      const std::string_view key = keys[i];
      all.emplace(key, values[i]);
      if (key.substr(0, prefix.size()) == prefix) ours.emplace(key.substr(prefix.size()), values[i]);
    }
    return {};
  }

  const SharedPlugin<Runtime> plugin_;
};

/// The 24 of "1.24.2".
inline int minor_version(std::string_view version) noexcept {
  version.remove_prefix(version.find('.') + 1);
  return parse_int(version.substr(0, version.find('.'))).value_or(0);
}

}  // namespace detail::plugin

namespace ort {

/// The body of a plugin's CreateEpFactories, for a class derived from Provider. It refuses a host that is
/// older than the headers. The caller may then set further hooks on `factories[0]`.
template <class Derived>
[[nodiscard]] OrtStatus* create_factory(PluginInfo info, const OrtApiBase* host, OrtEpFactory** factories,
                                        std::size_t capacity, std::size_t* count) {
  namespace plugin = detail::plugin;
  *count = 0;
  const OrtApi* api = host->GetApi(ORT_API_VERSION);
  if (!api) {
    return to_ort(*host->GetApi(1),
                  detail::error(Errc::unsupported, "%s needs ONNX Runtime 1.%d or later, not %s",
                                info.name.c_str(), ORT_API_VERSION, host->GetVersionString()));
  }
  if (capacity == 0) return to_ort(*api, {Errc::invalid_argument, "there is no room for a factory"});
  if (info.name.empty()) return to_ort(*api, {Errc::invalid_argument, "a plugin needs a name"});
  if (info.vendor_id == 0) info.vendor_id = Derived::Runtime::pci_vendor_id;
  plugin::SharedPlugin<typename Derived::Runtime> shared =
      std::make_unique<plugin::Plugin<typename Derived::Runtime>>(
          *api, plugin::minor_version(host->GetVersionString()), std::move(info));
  if (const Status status = shared->find_gpus(); !status.ok()) return to_ort(*api, status);
  factories[(*count)++] = new plugin::Factory<Derived>{std::move(shared)};
  return nullptr;
}

/// The body of its ReleaseEpFactory.
template <class Derived>
[[nodiscard]] OrtStatus* release_factory(OrtEpFactory* factory) noexcept {
  delete static_cast<detail::plugin::Factory<Derived>*>(factory);
  return nullptr;
}

}  // namespace ort
STREAMGUARD_END_NAMESPACE
