// Finds the HIP runtime in this process, and the libraries that it has loaded. Both preloaded libraries stand
// in front of some of its functions.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace vgpu {

inline constexpr const char* hip_library = "/libamdhip64";

struct HipModule {
  const char* name;                        // a part of the path
  std::string path;                        // empty if it is not loaded
  std::vector<std::string_view> segments;  // those that hold its constants and code
};

inline bool is_hip_library(const char* path) { return std::strstr(path, hip_library) != nullptr; }

/// By the library's name, since a plugin may have loaded it outside the global scope.
inline HipModule find_hip_module(const char* name = hip_library) {
  HipModule hip{name, {}, {}};
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t /*size*/, void* result) {
        auto& found = *static_cast<HipModule*>(result);
        if (std::strstr(module->dlpi_name, found.name) == nullptr) {
          return 0;
        }
        found.path = module->dlpi_name;
        for (const auto* each = module->dlpi_phdr; each != module->dlpi_phdr + module->dlpi_phnum; ++each) {
          if (each->p_type == PT_LOAD && (each->p_flags & (PF_R | PF_W)) == PF_R) {
            found.segments.emplace_back(reinterpret_cast<const char*>(module->dlpi_addr + each->p_vaddr),
                                        each->p_filesz);
          }
        }
        return 1;
      },
      &hip);
  return hip;
}

/// The module's own definition of `name`, or null.
inline void* find_in(const char* module, const char* name) {
  const std::string path = find_hip_module(module).path;
  void* const library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return library != nullptr ? dlsym(library, name) : nullptr;
}

inline void* find_in_hip(const char* name) { return find_in(hip_library, name); }

/// The definition of `name` that the program would have called without the calling library, or null.
inline void* find_next(const char* name) {
  void* const next = dlsym(RTLD_NEXT, name);
  return next != nullptr ? next : find_in_hip(name);
}

}  // namespace vgpu
