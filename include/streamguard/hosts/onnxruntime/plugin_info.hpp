#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "streamguard/ep/provider_config.hpp"
#include "streamguard/ep/provider_options.hpp"
#include "streamguard/memory/memory_pool_options.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace ort {

/// What a plugin's author chooses.
///
/// ONNX Runtime keeps the streams that it asks for. Once it holds `config.max_streams` of them, its further
/// runs share those, and your own `begin_run`, `acquire` and `copy` on `streams()` fail with
/// `pool_exhausted`. Raise that limit if you call them.
struct PluginInfo {
  std::string name{};  ///< The provider's name. The provider's options begin with "ep.NAME.", in lower case.
  std::string vendor{};           ///< The vendor's name, which applications see in each OrtEpDevice.
  std::string version = "1.0.0";  ///< The plugin's version, as a semantic version.
  std::uint32_t vendor_id = 0;    ///< The PCI id that marks the GPUs' memory. 0 means the runtime's vendor.
  NullStreamPolicy null_stream = NullStreamPolicy::own_streams;  ///< What a user's stream of 0 means.
  ProviderConfig config{};  ///< The settings of each session's streams and graphs.
  OptionMap aliases{};      ///< Other keys for provider options, each with the key that it stands for.
  /// Returns further metadata for a GPU's OrtEpDevice, such as its architecture. No device is selected.
  std::function<OptionMap(DeviceId)> metadata{};
  /// The source of all device memory, which by default is the runtime. A session's options may name another.
  MemorySource memory{};
  /// The most Programs that a fused node keeps, beside those in the application's graphs. It is at least 1.
  std::size_t max_programs = 16;
};

}  // namespace ort
STREAMGUARD_END_NAMESPACE
