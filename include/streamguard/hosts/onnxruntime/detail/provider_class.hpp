#pragma once

#include <cstddef>

#include "streamguard/hosts/onnxruntime/plugin_info.hpp"
#include "streamguard/hosts/onnxruntime/status.hpp"

STREAMGUARD_BEGIN_NAMESPACE

namespace ort {
template <class R>
class Provider;
}

namespace detail::plugin {

template <class Runtime>
class Factory;

/// All that the factory knows of the author's class. See Note [Compiling the layer once].
template <class Runtime>
struct ProviderClass {
  using Base = ort::Provider<Runtime>;

  Base* (*make)();
  Status (*setup)(Base&, const OptionMap&);
  void (*destroy)(Base*);
  bool compiles;

  OrtStatus* open_factory(ort::PluginInfo& info, const OrtApiBase& host, const OrtLogger* logger,
                          OrtEpFactory** made, std::size_t capacity, std::size_t& count) const {
    return Base::open_factory(*this, info, host, logger, made, capacity, count);
  }

  static void close_factory(OrtEpFactory* factory) noexcept { Base::close_factory(factory); }
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
