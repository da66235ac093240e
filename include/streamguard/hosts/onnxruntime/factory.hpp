#pragma once

#include <cstddef>
#include <type_traits>

#include "streamguard/hosts/onnxruntime/compiling_provider.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace ort {

/// The body of a plugin's CreateEpFactories, for a class derived from Provider. The function refuses an ONNX
/// Runtime before 1.24. The caller may then set further hooks on `factories[0]`. `logger` gets the warnings
/// that belong to no session, which otherwise go to `Runtime::report`.
template <class Derived>
[[nodiscard]] OrtStatus* create_factory(PluginInfo info, const OrtApiBase* host, OrtEpFactory** factories,
                                        std::size_t capacity, std::size_t* count,
                                        const OrtLogger* logger = nullptr) {
  using Base = Provider<typename Derived::Runtime>;
  const detail::plugin::ProviderClass<typename Derived::Runtime> provided{
      []() -> Base* { return new Derived(); },
      [](Base& provider, const OptionMap& options) -> Status {
        return static_cast<Derived&>(provider).setup(options);
      },
      [](Base* provider) { delete static_cast<Derived*>(provider); },
      std::is_base_of_v<CompilingProvider<typename Derived::Runtime>, Derived>};
  return provided.open_factory(info, *host, logger, factories, capacity, *count);
}

/// The body of a plugin's ReleaseEpFactory.
template <class Derived>
[[nodiscard]] OrtStatus* release_factory(OrtEpFactory* factory) noexcept {
  detail::plugin::ProviderClass<typename Derived::Runtime>::close_factory(factory);
  return nullptr;
}

}  // namespace ort
STREAMGUARD_END_NAMESPACE

#if defined(_WIN32)
#define STREAMGUARD_ORT_EXPORT extern "C" __declspec(dllexport)
#else
/// Goes in front of a CreateEpFactories or ReleaseEpFactory that you write yourself, so that ONNX Runtime
/// finds the function.
#define STREAMGUARD_ORT_EXPORT extern "C" __attribute__((visibility("default")))
#endif

/// Defines and exports a plugin's two entry points. Use it once, at global scope, with a class derived from
/// `ort::Provider` and an expression for its `ort::PluginInfo`.
#define STREAMGUARD_ORT_PLUGIN(Derived, ...)                                                          \
  STREAMGUARD_ORT_EXPORT OrtStatus* CreateEpFactories(                                                \
      const char* /*registered_name*/, const OrtApiBase* host, const OrtLogger* logger,               \
      OrtEpFactory** factories, std::size_t capacity, std::size_t* count) {                           \
    return ::streamguard::ort::create_factory<Derived>(__VA_ARGS__, host, factories, capacity, count, \
                                                       logger);                                       \
  }                                                                                                   \
  STREAMGUARD_ORT_EXPORT OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {                         \
    return ::streamguard::ort::release_factory<Derived>(factory);                                     \
  }
