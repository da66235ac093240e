// Turns a kernel's machine code into text, with the disassembler of the libamd_comgr that HIP has loaded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace vgpu::check {

struct Instruction {
  std::size_t offset;  // from the kernel's entry
  std::string text;    // empty if the bytes are no instruction
};

class Disassembler {
 public:
  /// Takes the loader's lock. `processor` is as in "gfx90a".
  explicit Disassembler(const std::string& processor);

  /// Returns nothing if the process has no disassembler. Only one thread at a time may call it.
  [[nodiscard]] std::vector<Instruction> read(std::string_view code) const;

 private:
  int (*disassemble_)(std::uint64_t info, std::uint64_t offset, void* data, std::uint64_t* size) = nullptr;
  std::uint64_t info_ = 0;
};

}  // namespace vgpu::check
