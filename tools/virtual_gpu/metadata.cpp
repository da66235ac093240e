// A code object is an ELF file, with notes that describe its kernels in MessagePack.
#include "metadata.hpp"

#include <elf.h>

#include <map>
#include <stdexcept>

#include "bytes.hpp"
#include "symbols.hpp"

namespace vgpu {
namespace {

/// A code object that was linked from several objects has a note for each.
std::vector<std::string_view> find_metadata(std::string_view image) {
  const auto padded = [](std::size_t size) { return (size + 3) / 4 * 4; };
  const auto file = read_at<Elf64_Ehdr>(image, 0);
  if (file.e_ident[EI_ABIVERSION] == 0) {
    throw std::runtime_error{"it is of version 2 or earlier"};
  }
  std::vector<std::string_view> found;
  for (std::size_t i = 0; i < file.e_phnum; ++i) {
    const auto segment = read_at<Elf64_Phdr>(image, file.e_phoff + i * file.e_phentsize);
    if (segment.p_type != PT_NOTE) {
      continue;
    }
    const std::string_view notes = slice(image, segment.p_offset, segment.p_filesz);
    for (std::size_t at = 0; at < notes.size();) {
      const auto note = read_at<Elf64_Nhdr>(notes, at);
      at += sizeof note + padded(note.n_namesz);
      if (note.n_type == amdgpu_metadata_note) {
        found.push_back(slice(notes, at, note.n_descsz));
      }
      at += padded(note.n_descsz);
    }
  }
  return found;
}

/// A MessagePack value. A map's items are its keys and values in turn.
struct Value {
  std::uint64_t number = 0;
  std::string_view text;
  std::vector<Value> items;

  /// An empty value if the key is absent.
  const Value& operator[](std::string_view key) const {
    for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
      if (items[i].text == key) {
        return items[i + 1];
      }
    }
    static const Value& absent = *new Value;
    return absent;
  }
};

/// Reads MessagePack. Assembly kernels may put any value in their metadata, but no negative or
/// fractional number is asked for, so those are only stepped over.
class Parser {
 public:
  explicit Parser(std::string_view bytes) : bytes_{bytes} {}

  Value value() {
    const std::uint64_t tag = number(1);
    const auto within = [tag](std::uint64_t first, std::uint64_t last) {
      return tag >= first && tag <= last;
    };
    if (tag <= 0x7f) return {tag, {}, {}};
    if (within(0x80, 0x8f)) return items(2 * (tag - 0x80));
    if (within(0x90, 0x9f)) return items(tag - 0x90);
    if (within(0xa0, 0xbf)) return {0, take(tag - 0xa0), {}};
    if (tag == 0xc0 || tag >= 0xe0) return {};
    if (within(0xc2, 0xc3)) return {tag - 0xc2, {}, {}};
    if (within(0xc4, 0xc6)) return {0, take(number(1U << (tag - 0xc4))), {}};
    if (within(0xca, 0xcb)) return {number(4U << (tag - 0xca)), {}, {}};
    if (within(0xd0, 0xd3)) return {number(1U << (tag - 0xd0)), {}, {}};
    if (within(0xcc, 0xcf)) return {number(1U << (tag - 0xcc)), {}, {}};
    if (within(0xd9, 0xdb)) return {0, take(number(1U << (tag - 0xd9))), {}};
    if (within(0xdc, 0xdd)) return items(number(2U << (tag - 0xdc)));
    if (within(0xde, 0xdf)) return items(2 * number(2U << (tag - 0xde)));
    throw std::runtime_error{"its metadata has a value of type " + std::to_string(tag)};
  }

 private:
  std::string_view take(std::size_t size) {
    const std::string_view taken = slice(bytes_, 0, size);
    bytes_.remove_prefix(size);
    return taken;
  }

  std::uint64_t number(std::size_t size) {
    std::uint64_t result = 0;
    for (const char byte : take(size)) {
      result = result << 8 | static_cast<unsigned char>(byte);
    }
    return result;
  }

  Value items(std::size_t count) {
    Value result;
    for (std::size_t i = 0; i < count; ++i) {
      result.items.push_back(value());
    }
    return result;
  }

  std::string_view bytes_;
};

KernelInfo describe(const Value& kernel) {
  KernelInfo info;
  info.symbol = kernel[".name"].text;
  info.descriptor = kernel[".symbol"].text;
  info.static_shared_bytes = static_cast<std::uint32_t>(kernel[".group_segment_fixed_size"].number);
  for (const Value& argument : kernel[".args"].items) {
    const std::string_view kind = argument[".value_kind"].text;
    if (kind.rfind("hidden_", 0) == 0) {
      continue;
    }
    info.offsets.push_back(static_cast<std::uint32_t>(argument[".offset"].number));
    info.sizes.push_back(static_cast<std::uint32_t>(argument[".size"].number));
    info.names.emplace_back(argument[".name"].text);
    info.pointers.push_back(kind == "global_buffer");
    info.read_only.push_back(argument[".is_const"].number != 0 ||
                             argument[".actual_access"].text == "read_only");
    info.signature += info.signature.empty() ? "" : " ";
    info.signature += info.pointers.back() ? "p" : std::to_string(info.sizes.back());
  }
  return info;
}

/// A kernel in assembly may have no size, and then reaches to the next function.
void add_code(std::string_view image, std::vector<KernelInfo>& kernels) {
  constexpr std::size_t entry_in_descriptor = 16;
  constexpr std::size_t properties_in_descriptor = 56;
  std::map<std::string_view, ElfSymbol> descriptors;
  std::map<std::uint64_t, ElfSymbol> functions;
  for_each_symbol(image, [&](const ElfSymbol& symbol) {
    if (symbol.type == STT_OBJECT) descriptors.emplace(symbol.name, symbol);
    if (symbol.type == STT_FUNC) functions.emplace(symbol.address, symbol);
  });
  for (KernelInfo& kernel : kernels) {
    const auto descriptor = descriptors.find(kernel.descriptor);
    if (descriptor == descriptors.end()) continue;
    const std::string_view fields = descriptor->second.onward;
    const auto entry =
        functions.find(descriptor->second.address + read_at<std::uint64_t>(fields, entry_in_descriptor));
    if (entry == functions.end()) continue;
    const auto next = std::next(entry);
    const std::size_t room = next != functions.end() ? next->first - entry->first : std::string_view::npos;
    kernel.code = entry->second.onward.substr(0, entry->second.bytes != 0 ? entry->second.bytes : room);
    kernel.code_properties = read_at<std::uint16_t>(fields, properties_in_descriptor);
  }
}

}  // namespace

std::vector<KernelInfo> read_kernels(std::string_view image, bool with_code) {
  std::vector<KernelInfo> kernels;
  for (const std::string_view note : find_metadata(image)) {
    const Value metadata = Parser{note}.value();
    for (const Value& kernel : metadata["amdhsa.kernels"].items) {
      kernels.push_back(describe(kernel));
    }
  }
  if (with_code) {
    add_code(image, kernels);
  }
  return kernels;
}

std::vector<VariableInfo> read_variables(std::string_view image) {
  std::vector<VariableInfo> variables;
  for_each_symbol(image, [&](const ElfSymbol& symbol) {
    if (symbol.type == STT_OBJECT && symbol.is_exported) {
      variables.push_back({std::string{symbol.name}, symbol.bytes, symbol.onward.substr(0, symbol.bytes)});
    }
  });
  return variables;
}

}  // namespace vgpu
