// Offload bundles, in which hipcc puts one code object for each architecture that it compiles for.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace vgpu {

/// The targets of the bundle's code objects, as --offload-arch takes them. Gives nothing if the bundle has a
/// form that is not known here, or holds code that HIP compiles for any GPU.
std::optional<std::vector<std::string>> targets_of_bundle(const char* bundle);

std::string make_bundle(std::string_view target, std::string_view code_object);

}  // namespace vgpu
