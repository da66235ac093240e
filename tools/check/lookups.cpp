// A program that asks HIP's library for a function by name, as Python's ctypes does, gets the checker's.
#include <dlfcn.h>

#include <cstring>

#include "hip_module.hpp"

namespace vgpu::check {
namespace {

bool is_in_checker(const void* address) {
  Dl_info own{};
  Dl_info other{};
  return dladdr(reinterpret_cast<const void*>(is_in_checker), &own) != 0 && dladdr(address, &other) != 0 &&
         own.dli_fbase == other.dli_fbase;
}

}  // namespace

extern "C" __attribute__((used, visibility("hidden"))) void* vgpu_look_up_in_library(void* library,
                                                                                     const char* name) {
  const auto look_up = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
  if (std::strstr(name, "hip") == nullptr || is_in_checker(__builtin_return_address(0))) {
    return look_up(library, name);
  }
  // If another library stands in front of HIP too, it may be the one that asks, and would be called again.
  void* const own = look_up(RTLD_DEFAULT, name);
  void* const next = is_in_checker(own) ? find_next(name) : nullptr;
  void* const found = look_up(library, name);
  return found != nullptr && found == next ? own : found;
}

}  // namespace vgpu::check

// With RTLD_NEXT and RTLD_DEFAULT the answer depends on who calls, and a sanitizer calls before it has
// started. So those go on to the C library by a jump, through no code that a compiler could instrument.
asm(R"(
  .pushsection .rodata
1: .string "dlsym"
2: .string "GLIBC_2.2.5"
  .popsection
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  lea 1(%rdi), %rax
  cmp $1, %rax
  ja vgpu_look_up_in_library
  push %rdi
  push %rsi
  push %rsi
  .cfi_adjust_cfa_offset 24
  mov $-1, %rdi
  lea 1b(%rip), %rsi
  lea 2b(%rip), %rdx
  call dlvsym@PLT
  pop %rsi
  pop %rsi
  pop %rdi
  .cfi_adjust_cfa_offset -24
  jmp *%rax
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
