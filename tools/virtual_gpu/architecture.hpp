// The architecture of the virtual GPUs, which VGPU_ARCH names.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace vgpu {

struct Processor {
  std::string_view name;
  std::uint32_t elf_flags;  // of a code object that suits it whatever its features are set to
  std::string_view family;  // the generic target whose code it runs too, if there is one
};

struct Architecture {
  const Processor& processor;
  std::string target;  // with every feature that the processor has, as in "gfx90a:sramecc-:xnack-"

  /// Whether a GPU runs code that was compiled with --offload-arch=`compiled_for`.
  [[nodiscard]] bool runs(std::string_view compiled_for) const;
};

/// A bad value of VGPU_ARCH ends the process.
const Architecture& architecture();

/// Ends the process if the HIP that it has loaded is too old for the architecture. HIP itself would find no
/// device and not say why, or crash.
void require_hip_to_know_architecture();

}  // namespace vgpu
