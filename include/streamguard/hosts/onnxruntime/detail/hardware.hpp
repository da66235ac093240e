#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "streamguard/hosts/onnxruntime/detail/plugin.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// Creates the record by which the host's selection policies rank a GPU. `known` holds the host's own
/// records, which may lack GPUs that the runtime has, are not in the runtime's order, and do not say which of
/// AMD's GPUs are discrete.
template <class Runtime>
Result<Held<OrtHardwareDevice>> describe_hardware(const Plugin<Runtime>& plugin, DeviceId device,
                                                  const std::vector<const OrtHardwareDevice*>& known) {
  constexpr const char* address_key = "pci_bus_id";
  const OrtApi& api = plugin.api;
  char text[32] = {};
  bool integrated = false;
  STREAMGUARD_TRY(Runtime::describe_device(device, text, integrated));
  const std::string address = normalized(text);

  const auto found = std::find_if(known.begin(), known.end(), [&](const OrtHardwareDevice* each) {
    const char* other = api.GetKeyValue(api.HardwareDevice_Metadata(each), address_key);
    return other && normalized(other) == address;
  });
  const OrtHardwareDevice* same = found == known.end() ? nullptr : *found;
  const auto metadata = make_pairs(api);
  for (const auto& [key, value] : read_pairs(api, same ? api.HardwareDevice_Metadata(same) : nullptr))
    api.AddKeyValuePair(metadata.get(), key.c_str(), value.c_str());
  api.AddKeyValuePair(metadata.get(), address_key, address.c_str());
  api.AddKeyValuePair(metadata.get(), "Discrete", integrated ? "0" : "1");

  OrtHardwareDevice* made = nullptr;
  STREAMGUARD_TRY(from_ort(
      api, plugin.ep_api.CreateHardwareDevice(
               OrtHardwareDeviceType_GPU, plugin.info.vendor_id, same ? api.HardwareDevice_DeviceId(same) : 0,
               same ? api.HardwareDevice_Vendor(same) : "", metadata.get(), &made)));
  return Held<OrtHardwareDevice>{made, plugin.ep_api.ReleaseHardwareDevice};
}

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
