#pragma once

#if defined(_WIN32)
// This declaration matches that of <windows.h>, whose macros must not reach the user's code.
struct HINSTANCE__;  // NOLINT(bugprone-reserved-identifier)
extern "C" __declspec(dllimport) int __stdcall GetModuleHandleExA(unsigned long, const char*, HINSTANCE__**);
#else
#include <dlfcn.h>
#endif

#include "streamguard/core/detail/macros.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace ort {

/// Keeps the plugin, and so the libraries that it links, loaded until the process ends. Returns whether that
/// succeeded. ONNX Runtime loads and unloads a plugin once before it calls any of its functions, so call this
/// one to initialize a variable at namespace scope.
STREAMGUARD_LOCAL inline bool stay_loaded() noexcept {
  static const char inside_this_plugin = 0;
#if defined(_WIN32)
  constexpr unsigned long pin = 1;
  constexpr unsigned long from_address = 4;
  HINSTANCE__* plugin = nullptr;
  return ::GetModuleHandleExA(pin | from_address, &inside_this_plugin, &plugin) != 0;
#else
  Dl_info plugin{};
  return ::dladdr(&inside_this_plugin, &plugin) != 0 &&
         ::dlopen(plugin.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) != nullptr;
#endif
}

}  // namespace ort
STREAMGUARD_END_NAMESPACE
