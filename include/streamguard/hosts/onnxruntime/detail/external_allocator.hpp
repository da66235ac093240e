#pragma once

#include <cstddef>
#include <cstdint>

#include "streamguard/hosts/onnxruntime/detail/options.hpp"
#include "streamguard/hosts/onnxruntime/detail/user_code.hpp"
#include "streamguard/memory/memory_pool_options.hpp"
#include "streamguard/stream/detail/device_wait.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// Replaces `source` with the application's allocator, if the options have one. The keys and the functions'
/// types are those of ONNX Runtime's own providers.
template <class Runtime>
Status read_external_allocator(const OptionMap& text, DeviceId device, Warnings& warnings,
                               MemorySource& source) {
  constexpr std::size_t count = 3;
  const char* const keys[count] = {"gpu_external_alloc", "gpu_external_free", "gpu_external_empty_cache"};
  std::uintptr_t addresses[count] = {};
  for (std::size_t i = 0; i < count; ++i) {
    const Option option{text, {}, keys[i]};
    option.warn_if_misspelt(text, warnings);
    const auto address = option ? parse_unsigned(normalized(option.text()), UINTPTR_MAX) : 0;
    if (!address) return option.refuse("a function's address, in decimal or in hexadecimal after 0x");
    addresses[i] = static_cast<std::uintptr_t>(*address);
  }
  const auto allocate = reinterpret_cast<void* (*)(std::size_t)>(addresses[0]);
  const auto free = reinterpret_cast<void (*)(void*)>(addresses[1]);
  const auto empty_cache = reinterpret_cast<void (*)()>(addresses[2]);
  if (!allocate && !free && !empty_cache) return {};
  if (!allocate || !free)
    return error(Errc::invalid_option, "an external allocator needs both %s and %s", keys[0], keys[1]);

  source.allocate = [=](std::size_t bytes) {
    void* memory = nullptr;
    // PyTorch's allocator throws when it has no memory, and its blocks may have work queued on its stream.
    Status status = catching([&] {
      memory = allocate(bytes);
      return memory ? wait_for_device<Runtime>(device) : Status{};
    });
    if (status.ok()) return memory;
    report<Runtime>(annotate(status, "the external allocator"));
    if (memory) free(memory);
    return static_cast<void*>(nullptr);
  };
  source.free = [=](void* memory, std::size_t /*bytes*/) {
    free(memory);
    if (empty_cache) empty_cache();
  };
  return {};
}

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
