// Compiles the probes' kernels with the hiprtc of the loaded HIP.
#pragma once

#include <string>

namespace capabilities {

/// Returns the path of the loaded libamdhip64, with links resolved.
std::string hip_library();

/// Returns a code object for `architecture`, such as gfx90a:xnack-. Throws if there can be none.
std::string compile_kernels(const std::string& architecture);

}  // namespace capabilities
