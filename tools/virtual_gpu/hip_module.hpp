// Finds the HIP runtime in this process. Both preloaded libraries stand in front of some of its functions.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace vgpu {

struct HipModule {
  std::string path;                        // empty if HIP is not loaded
  std::vector<std::string_view> segments;  // those that hold its constants and code
};

inline bool is_hip_library(const char* path) { return std::strstr(path, "/libamdhip64") != nullptr; }

/// By the library's name, since a plugin may have loaded it outside the global scope.
inline HipModule find_hip_module() {
  HipModule hip;
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t /*size*/, void* result) {
        if (!is_hip_library(module->dlpi_name)) {
          return 0;
        }
        auto& found = *static_cast<HipModule*>(result);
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

/// HIP's own definition of `name`, or null.
inline void* find_in_hip(const char* name) {
  const std::string path = find_hip_module().path;
  void* const library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return library != nullptr ? dlsym(library, name) : nullptr;
}

/// The definition of `name` that the program would have called without the calling library, or null.
inline void* find_next(const char* name) {
  void* const next = dlsym(RTLD_NEXT, name);
  return next != nullptr ? next : find_in_hip(name);
}

}  // namespace vgpu
