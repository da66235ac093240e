// HIP does not tell HSA that a program lacks code for a GPU: HIP 7 crashes, and HIP 6 fails each launch with
// an error that few programs read. Ending the process at its start would not do either, since a program may
// link a library that lacks the architecture and never use it.
//
// So when such a bundle is registered, HIP gets another in its place. That one holds a placeholder: a code
// object for the right architecture, with no kernel and with a message. HIP loads it at the first call that
// needs a kernel or variable of the real bundle, and loading it ends the process with that message.
#include "missing_code.hpp"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <mutex>

#include "architecture.hpp"
#include "bundles.hpp"
#include "bytes.hpp"
#include "common.hpp"
#include "hip_module.hpp"
#include "metadata.hpp"

namespace vgpu {
namespace {

constexpr std::string_view placeholder_mark = "vgpu placeholder";

// MessagePack for {"amdhsa.version": [1, 1], "amdhsa.kernels": []}.
constexpr std::string_view no_kernels =
    "\x82\xae"
    "amdhsa.version\x92\x01\x01\xae"
    "amdhsa.kernels\x90";

constexpr std::string_view section_names{"\0.strtab\0.note\0", 15};

/// The least that HIP accepts as a code object.
struct Placeholder {
  Elf64_Ehdr file;
  Elf64_Phdr segment;
  struct {
    Elf64_Nhdr header;
    std::array<char, 8> owner;
    std::array<char, (no_kernels.size() + 3) / 4 * 4> metadata;
  } note;
  std::array<char, section_names.size()> names;
  std::array<char, placeholder_mark.size()> mark;
  std::array<char, 8192> message;
  std::array<Elf64_Shdr, 3> sections;
};

std::string make_placeholder(const std::string& message) {
  constexpr unsigned char amdgpu_hsa = 64;
  constexpr unsigned char code_object_version_4 = 2;
  Placeholder made{};
  made.file = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT, amdgpu_hsa,
                code_object_version_4},
               ET_DYN,
               EM_AMDGPU,
               EV_CURRENT,
               0,
               offsetof(Placeholder, segment),
               offsetof(Placeholder, sections),
               architecture().processor.elf_flags,
               sizeof made.file,
               sizeof made.segment,
               1,
               sizeof(Elf64_Shdr),
               3,
               1};
  made.segment = {PT_NOTE, PF_R, offsetof(Placeholder, note), 0, 0, sizeof made.note, sizeof made.note, 4};
  made.note = {{sizeof "AMDGPU", no_kernels.size(), amdgpu_metadata_note}, {"AMDGPU"}, {}};
  made.sections[1] = {1, SHT_STRTAB, 0, 0, offsetof(Placeholder, names), sizeof made.names, 0, 0, 1, 0};
  made.sections[2] = {9, SHT_NOTE, 0, 0, offsetof(Placeholder, note), sizeof made.note, 0, 0, 4, 0};
  no_kernels.copy(made.note.metadata.data(), no_kernels.size());
  section_names.copy(made.names.data(), made.names.size());
  placeholder_mark.copy(made.mark.data(), made.mark.size());
  message.copy(made.message.data(), made.message.size() - 1);
  return {reinterpret_cast<const char*>(&made), sizeof made};
}

/// What hipcc's start-up code passes to HIP.
struct Registration {
  std::uint32_t magic;
  std::uint32_t version;
  const char* bundle;
  const void* unused;
};

struct Substitute {
  std::string bundle;
  Registration registration;
};

/// HIP reads a bundle at any time, so each is kept for good.
struct Substitutes {
  std::mutex mutex;
  std::map<const Registration*, std::map<std::string, Substitute>> by_original_and_message;
};

std::string describe_lack(const Registration& original, const std::vector<std::string>& targets) {
  Dl_info module{};
  const std::string file = dladdr(&original, &module) != 0 ? module.dli_fname : "the program";
  std::string list;
  for (const std::string& target : targets) {
    list += (list.empty() ? ", only for " : ", ") + target;
  }
  return file + " has no code for the virtual GPUs' architecture " + architecture().target + list +
         "; set VGPU_ARCH to a processor that it was compiled for, or compile it with --offload-arch=" +
         std::string{architecture().processor.name};
}

const Registration* substitute_if_lacking(const Registration& original) {
  constexpr std::uint32_t holds_a_bundle = 0x48495046;
  const auto targets = original.magic == holds_a_bundle ? targets_of_bundle(original.bundle) : std::nullopt;
  const auto runs = [](const std::string& target) { return architecture().runs(target); };
  if (!targets || std::any_of(targets->begin(), targets->end(), runs)) {
    return &original;
  }
  const std::string message = describe_lack(original, *targets);
  auto& substitutes = the<Substitutes>();
  const std::lock_guard lock{substitutes.mutex};
  Substitute& substitute = substitutes.by_original_and_message[&original][message];
  if (substitute.bundle.empty()) {
    substitute.bundle = make_bundle(architecture().processor.name, make_placeholder(message));
    substitute.registration = {original.magic, original.version, substitute.bundle.data(), nullptr};
  }
  return &substitute.registration;
}

}  // namespace

void end_if_placeholder(std::string_view code_object) {
  if (code_object.size() == sizeof(Placeholder) &&
      slice(code_object, offsetof(Placeholder, mark), placeholder_mark.size()) == placeholder_mark) {
    fatal(&code_object[offsetof(Placeholder, message)]);
  }
}

void* register_bundle(const void* registration) VGPU_EXPORT_AS(__hipRegisterFatBinary);
void* register_bundle(const void* registration) {
  const auto hip = reinterpret_cast<void* (*)(const void*)>(find_next("__hipRegisterFatBinary"));
  if (hip == nullptr) {
    fatal("the program has kernels, but has loaded no library named libamdhip64");
  }
  return hip(substitute_if_lacking(*static_cast<const Registration*>(registration)));
}

}  // namespace vgpu
