// Reads the descriptions of the kernels and variables in a code object.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace vgpu {

/// The type of the ELF notes that describe kernels.
inline constexpr std::uint32_t amdgpu_metadata_note = 32;

struct KernelInfo {
  std::string symbol;
  std::string descriptor;  // the symbol by which HIP asks for it
  // Of the arguments in the source. Those that the compiler adds are left out.
  std::vector<std::uint32_t> offsets;
  std::vector<std::uint32_t> sizes;
  std::vector<std::string> names;  // empty unless the kernel was written in assembly
  std::vector<bool> pointers;
  std::vector<bool> read_only;  // as far as the compiler says
  std::string signature;        // "p" for a pointer and the size of anything else, as in "p p 8 4"
  std::uint32_t static_shared_bytes = 0;
  std::string code;
  std::uint16_t code_properties = 0;  // from the descriptor
};

/// Throws std::exception if `image` is not a code object of version 3 or later. The kernels' code is
/// copied only on request.
std::vector<KernelInfo> read_kernels(std::string_view image, bool with_code);

struct VariableInfo {
  std::string symbol;
  std::size_t bytes;
  std::string_view initial;  // within the image; empty for zeroes
};

/// Throws as read_kernels does.
std::vector<VariableInfo> read_variables(std::string_view image);

}  // namespace vgpu
