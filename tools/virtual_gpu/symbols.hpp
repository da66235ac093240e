// Reads the symbols that an ELF file defines.
#pragma once

#include <elf.h>

#include <cstdint>
#include <string_view>

#include "bytes.hpp"

namespace vgpu {

struct ElfSymbol {
  std::string_view name;
  int type;  // STT_FUNC, STT_OBJECT or another
  bool is_exported;
  std::uint64_t address;
  std::size_t bytes;
  std::string_view onward;  // to the end of its section; empty if the file does not store that
};

/// An exported symbol may come twice. Throws if the file is truncated.
template <class Visit>
void for_each_symbol(std::string_view image, const Visit& visit) {
  const auto file = read_at<Elf64_Ehdr>(image, 0);
  const auto section = [&](std::size_t index) {
    return read_at<Elf64_Shdr>(image, file.e_shoff + index * file.e_shentsize);
  };
  const auto contents = [&](const Elf64_Shdr& header) {
    return header.sh_type != SHT_NOBITS ? slice(image, header.sh_offset, header.sh_size) : std::string_view{};
  };
  const auto from = [](std::string_view bytes, std::size_t offset) {
    return offset < bytes.size() ? bytes.substr(offset) : std::string_view{};
  };
  for (std::size_t i = 0; i < file.e_shnum; ++i) {
    const Elf64_Shdr table = section(i);
    if (table.sh_type != SHT_DYNSYM && table.sh_type != SHT_SYMTAB) continue;
    const std::string_view names = contents(section(table.sh_link));
    for (std::size_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(image, table.sh_offset + at);
      if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= file.e_shnum) continue;
      const std::string_view name = from(names, symbol.st_name);
      const Elf64_Shdr home = section(symbol.st_shndx);
      visit(ElfSymbol{name.substr(0, name.find('\0')), ELF64_ST_TYPE(symbol.st_info),
                      table.sh_type == SHT_DYNSYM, symbol.st_value, symbol.st_size,
                      from(contents(home), symbol.st_value - home.sh_addr)});
    }
  }
}

}  // namespace vgpu
