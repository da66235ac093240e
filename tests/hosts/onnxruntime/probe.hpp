// What a test shares with the compiling and the fusing plugin. They are registered under its address.
#pragma once

#include <onnxruntime_c_api.h>

#include <functional>
#include <string>
#include <vector>

#include "support/vendor.hpp"

namespace test {

struct Probe {
  bool stays_loaded = false;  ///< Whether the fusing plugin calls `stay_loaded`.
  /// If they are set when the fusing plugin is loaded, they are its `PluginInfo::memory`.
  void* (*allocate)(std::size_t) = nullptr;
  void (*free)(void*) = nullptr;

  OrtEp* provider = nullptr;                                ///< Of the latest session.
  std::vector<std::string> reports{};                       ///< What `Runtime::report` was given.
  std::function<void(const std::string& place)> reached{};  ///< Called wherever the host enters the provider.
  std::function<void(void* scratch)> in_kernel{};   ///< Called between a compiling kernel's two launches.
  std::function<void(GPU(Stream_t))> in_program{};  ///< Called after a fused program's first launch.
};

}  // namespace test
