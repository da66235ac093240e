#pragma once

#include <cstddef>
#include <utility>

#include "streamguard/hosts/onnxruntime/detail/factory.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace ort {

/// The body of a plugin's CreateEpFactories, for a class derived from Provider. The function refuses a host
/// that is older than the headers. The caller may then set further hooks on `factories[0]`.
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
  return plugin::answer(*api, [&] {
    auto shared = detail::share<plugin::Plugin<typename Derived::Runtime>>(
        *api, plugin::minor_version(host->GetVersionString()), std::move(info));
    STREAMGUARD_TRY(shared->find_gpus());
    STREAMGUARD_TRY(plugin::hand_over<plugin::Factory<Derived>>(factories, std::move(shared)));
    *count = 1;
    return Status{};
  });
}

/// The body of a plugin's ReleaseEpFactory.
template <class Derived>
[[nodiscard]] OrtStatus* release_factory(OrtEpFactory* factory) noexcept {
  delete static_cast<detail::plugin::Factory<Derived>*>(factory);
  return nullptr;
}

}  // namespace ort
STREAMGUARD_END_NAMESPACE

#if defined(_WIN32)
#define STREAMGUARD_ORT_EXPORT extern "C" __declspec(dllexport)
#else
/// Goes in front of a CreateEpFactories or ReleaseEpFactory that you write yourself, so that the host finds
/// the function.
#define STREAMGUARD_ORT_EXPORT extern "C" __attribute__((visibility("default")))
#endif

/// Defines and exports a plugin's two entry points. Use it once, at global scope, with a class derived from
/// `ort::Provider` and an expression for its `ort::PluginInfo`.
#define STREAMGUARD_ORT_PLUGIN(Derived, ...)                                                           \
  STREAMGUARD_ORT_EXPORT OrtStatus* CreateEpFactories(                                                 \
      const char* /*registered_name*/, const OrtApiBase* host, const OrtLogger* /*logger*/,            \
      OrtEpFactory** factories, std::size_t capacity, std::size_t* count) {                            \
    return ::streamguard::ort::create_factory<Derived>(__VA_ARGS__, host, factories, capacity, count); \
  }                                                                                                    \
  STREAMGUARD_ORT_EXPORT OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {                          \
    return ::streamguard::ort::release_factory<Derived>(factory);                                      \
  }
