#include "compiler.hpp"

#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include <filesystem>

#include "expect.hpp"

namespace capabilities {
namespace {

constexpr const char* device_source =
#include "device_source.inc"
    ;

/// hiprtc is not linked, so that it is the one of whichever HIP the user has the loader choose. In HIP 5 it
/// is part of HIP's own library.
void* open_hiprtc() {
  int version = 0;
  raw(hipRuntimeGetVersion(&version));
  const std::filesystem::path hip = hip_library();
  const std::string name = "libhiprtc.so." + std::to_string(version / 10'000'000);
  const std::filesystem::path candidates[] = {hip.parent_path() / name, hip.parent_path() / "libhiprtc.so",
                                              hip, name};
  for (const auto& candidate : candidates) {
    void* const library = ::dlopen(candidate.c_str(), RTLD_NOW);
    if (library && ::dlsym(library, "hiprtcCompileProgram")) return library;
  }
  throw std::runtime_error{"cannot load " + name + ", which compiles the probes' kernels; it belongs in " +
                           hip.parent_path().string()};
}

}  // namespace

std::string hip_library() {
  Dl_info found{};
  expect(::dladdr(::dlsym(RTLD_NEXT, "hipRuntimeGetVersion"), &found) != 0, "HIP's library is not loaded");
  return std::filesystem::canonical(found.dli_fname);
}

std::string compile_kernels(const std::string& architecture) {
  void* const hiprtc = open_hiprtc();
#define HIPRTC(function) reinterpret_cast<decltype(&(function))>(::dlsym(hiprtc, #function))
  hiprtcProgram program = nullptr;
  expect(HIPRTC(hiprtcCreateProgram)(&program, device_source, "kernels.hip", 0, nullptr, nullptr) ==
             HIPRTC_SUCCESS,
         "hiprtc does not start");
  const std::string target = "--gpu-architecture=" + architecture;
  const char* options[] = {target.c_str(), "-w"};
  std::size_t bytes = 0;
  if (HIPRTC(hiprtcCompileProgram)(program, 2, options) != HIPRTC_SUCCESS) {
    HIPRTC(hiprtcGetProgramLogSize)(program, &bytes);
    std::string log(bytes, '\0');
    if (bytes != 0) HIPRTC(hiprtcGetProgramLog)(program, log.data());
    throw std::runtime_error{"hiprtc cannot compile the probes' kernels for " + architecture + "\n" + log};
  }
  HIPRTC(hiprtcGetCodeSize)(program, &bytes);
  std::string code(bytes, '\0');
  expect(bytes != 0 && HIPRTC(hiprtcGetCode)(program, code.data()) == HIPRTC_SUCCESS, "hiprtc gives no code");
#undef HIPRTC
  return code;
}

}  // namespace capabilities
