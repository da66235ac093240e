// Launches the kernels of device_code.hpp on GPU 0. Each is named by its host function.
#pragma once

#include <algorithm>
#include <string>
#include <type_traits>

#include "device_code.hpp"
#include "expect.hpp"

namespace capabilities {

/// Call it once, before any other function of this file. `code` must last as long as the process.
void load_kernels(const std::string& code);

hipFunction_t function_of(const void* host_function);

/// Returns `use(parameters)` for a launch of `threads` threads.
template <class Use, class... Args>
auto with_kernel(const Use& use, unsigned threads, void (*kernel)(Args...),
                 std::common_type_t<Args>... arguments) {
  void* addresses[] = {static_cast<void*>(&arguments)...};
  hipKernelNodeParams params{};
  params.func = function_of(reinterpret_cast<const void*>(kernel));
  params.gridDim = {(threads + 63) / 64, 1, 1};
  params.blockDim = {std::min(threads, 64U), 1, 1};
  params.kernelParams = addresses;
  return use(params);
}

/// Launches one thread.
template <class... Args>
void launch(hipStream_t stream, void (*kernel)(Args...), std::common_type_t<Args>... arguments) {
  void* addresses[] = {static_cast<void*>(&arguments)...};
  raw(hipModuleLaunchKernel(function_of(reinterpret_cast<const void*>(kernel)), 1, 1, 1, 1, 1, 1, 0, stream,
                            addresses, nullptr));
}

}  // namespace capabilities
