// The HIP runtime behind the checker. No header of HIP's is used, so one build serves every version.
#pragma once

#include <array>
#include <cstdint>

#include "streams.hpp"

#if !defined(__x86_64__)
#error "the checker passes calls on by the calling convention of x86-64"
#endif

namespace vgpu::check {

using Word = std::uintptr_t;
using Error = int;
inline constexpr Error success = 0;

/// Every function that the checker stands in front of takes only integers, pointers and structs of them. So
/// its arguments lie in six registers and then on the stack, and passing on too many words does no harm.
using Words = std::array<Word, 14>;

/// Returns hipErrorNotSupported if `function` is null.
Error invoke(void* function, const Words& words);

// These go straight to HIP. Each may overwrite the thread's last error, as any call of HIP's that succeeds.
int current_device();
bool is_capturing(StreamName stream);
const char* symbol_of(Word module_function);

struct PciAddress {
  unsigned domain;
  unsigned bus;
};
PciAddress pci_address_of(int device);

}  // namespace vgpu::check
