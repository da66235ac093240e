#pragma once

// Tells which release of HIP is loaded. HIP's version number does not identify the release: ROCm 7.2.1 to
// 7.2.4 all give 7.2.53211.

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "streamguard/core/detail/macros.hpp"
#include "streamguard/runtime/detail/hip_versions.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A loaded libamdhip64. A member whose value is unknown is empty.
struct HipFile {
  const char* name = "";      ///< The file's name, without its folder and with links resolved.
  const char* build_id = "";  ///< The GNU build id, in hexadecimal.
};

/// Whether a file of the tested version is also the tested release. AMD's packages name the release, as in
/// libamdhip64.so.7.2.70203 for 7.2.3. Other builders put the version there, or nothing.
inline bool is_release(const HipFile& file, const TestedHip& tested) noexcept {
  const char* const numbers = std::strstr(file.name, ".so.");
  unsigned parts[3] = {};
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the widths bound each number
  const int read = numbers ? std::sscanf(numbers, ".so.%2u.%2u.%6u", &parts[0], &parts[1], &parts[2]) : 0;
  if (read != 3 || parts[2] / 100 != parts[0] * 100 + parts[1])
    return !tested.build_id || std::strcmp(file.build_id, tested.build_id) == 0;
  char release[40];
  std::snprintf(release, sizeof release, "%u.%u.%u", parts[0], parts[1], parts[2] % 100);
  return std::strcmp(release, tested.release) == 0;
}

/// Returns the capabilities of a tested release. Returns none for any other release, and none on Windows,
/// where the same version has another scheduler.
inline const char* shown_on_hip(int version, const HipFile& file, bool windows = on_windows) noexcept {
  for (const TestedHip& tested : tested_hips) {
    if (tested.version == version && !windows && is_release(file, tested)) return tested.capabilities;
  }
  return "";
}

#if defined(__linux__) && defined(__LP64__)

// These declarations repeat Elf64_Phdr, dl_phdr_info and dl_iterate_phdr. Including <link.h> would give the
// user the macros of <elf.h>, which break headers that use the same names, such as LLVM's.
struct ElfSegment {
  std::uint32_t type, flags;
  std::uint64_t offset, address, physical_address, file_bytes, bytes, alignment;
};
struct ElfObject {
  std::uintptr_t base;
  const char* path;
  const ElfSegment* segments;
  std::uint16_t segment_count;
};
__attribute__((visibility("default"))) int iterate_elf_objects(int (*visit)(ElfObject*, std::size_t, void*),
                                                               void* data) __asm__("dl_iterate_phdr");

/// The bytes of the object's GNU build id, if it has one.
inline std::string_view build_id_of(const ElfObject& object) noexcept {
  constexpr std::uint32_t notes_type = 4;
  constexpr std::uint32_t build_id_type = 3;
  constexpr std::string_view gnu{"GNU\0", 4};
  for (std::size_t i = 0; i < object.segment_count; ++i) {
    const ElfSegment& segment = object.segments[i];
    if (segment.type != notes_type) continue;
    const std::string_view notes{reinterpret_cast<const char*>(object.base + segment.address), segment.bytes};
    const std::size_t mask = segment.alignment == 8 ? 7 : 3;
    struct {
      std::uint32_t owner_bytes, value_bytes, type;
    } note{};
    for (std::size_t at = 0; at + sizeof note <= notes.size();) {
      std::memcpy(&note, &notes[at], sizeof note);
      const std::string_view owner = notes.substr(at + sizeof note, note.owner_bytes);
      const std::size_t value_at = (at + sizeof note + note.owner_bytes + mask) & ~mask;
      if (note.type == build_id_type && owner == gnu && value_at <= notes.size())
        return notes.substr(value_at, note.value_bytes);
      at = (value_at + note.value_bytes + mask) & ~mask;
    }
  }
  return {};
}

/// Calls `visit(file)` for each loaded libamdhip64. The files are found by name, since the address of a
/// function may lie in a profiler or in any other library that intercepts HIP's calls.
template <class Visit>
void for_each_hip_file(Visit visit) noexcept {
  const auto each = [](ElfObject* object, std::size_t /*size*/, void* data) {
    const auto name_in = [](const char* path) { return path + (std::string_view{path}.rfind('/') + 1); };
    if (!object->path || std::string_view{name_in(object->path)}.substr(0, 11) != "libamdhip64") return 0;
    char resolved[4096];  // This is Linux's PATH_MAX.
    const char* const path = ::realpath(object->path, resolved) ? resolved : object->path;
    char digits[65] = {};
    const std::string_view id = build_id_of(*object).substr(0, sizeof digits / 2);
    for (std::size_t i = 0; i < id.size(); ++i)
      std::snprintf(&digits[2 * i], 3, "%02x", static_cast<unsigned char>(id[i]));
    (*static_cast<Visit*>(data))(HipFile{name_in(path), digits});
    return 0;
  };
  iterate_elf_objects(each, &visit);
}

#else

template <class Visit>
void for_each_hip_file(Visit /*visit*/) noexcept {}

#endif

/// If a process holds several copies of HIP, any copy may be the one in use, so each copy must be the tested
/// release.
STREAMGUARD_COLD inline const char* shown_on_loaded_hip(int version) noexcept {
  const char* shown = nullptr;
  for_each_hip_file([&](const HipFile& file) {
    if (!shown || *shown != '\0') shown = shown_on_hip(version, file);
  });
  return shown ? shown : shown_on_hip(version, {});
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
