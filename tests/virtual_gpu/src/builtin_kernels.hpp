// Twins of the kernels with which HIP itself copies and fills memory.
#pragma once

#include "../abi.hpp"
#include "metadata.hpp"

namespace vgpu {

using BuiltinKernel = void (*)(const detail::Dispatch&);

/// Null unless both the name and the signature are known. HIP keeps the names and changes the arguments.
BuiltinKernel find_builtin(const KernelInfo& info);

}  // namespace vgpu
