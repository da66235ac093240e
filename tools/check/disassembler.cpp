#include "disassembler.hpp"

#include "hip_module.hpp"
#include "text.hpp"

namespace vgpu::check {
namespace {

struct Reading {
  std::string_view code;
  std::vector<Instruction> instructions;
};

std::uint64_t give_bytes(std::uint64_t from, char* to, std::uint64_t size, void* data) {
  const std::string_view code = static_cast<Reading*>(data)->code;
  return from < code.size() ? code.copy(to, size, from) : 0;
}

void take_text(const char* text, void* data) {
  static_cast<Reading*>(data)->instructions.back().text = trimmed(text);
}

void ignore_address(std::uint64_t /*address*/, void* /*data*/) {}

}  // namespace

// No header of the library's is used, since ROCm's versions keep it in different places.
Disassembler::Disassembler(const std::string& processor) {
  constexpr const char* library = "/libamd_comgr";
  using Create =
      int (*)(const char*, decltype(&give_bytes), decltype(&take_text), decltype(&ignore_address), void*);
  const auto create = reinterpret_cast<Create>(find_in(library, "amd_comgr_create_disassembly_info"));
  const std::string name = "amdgcn-amd-amdhsa--" + processor;
  if (create != nullptr && create(name.c_str(), give_bytes, take_text, ignore_address, &info_) == 0) {
    disassemble_ =
        reinterpret_cast<decltype(disassemble_)>(find_in(library, "amd_comgr_disassemble_instruction"));
  }
}

std::vector<Instruction> Disassembler::read(std::string_view code) const {
  constexpr std::uint64_t least_size = 4;
  Reading reading{code, {}};
  for (std::size_t at = 0; disassemble_ != nullptr && at < code.size();) {
    reading.instructions.push_back({at, {}});
    std::uint64_t size = 0;
    at += disassemble_(info_, at, &reading, &size) == 0 && size != 0 ? size : least_size;
  }
  return std::move(reading.instructions);
}

}  // namespace vgpu::check
