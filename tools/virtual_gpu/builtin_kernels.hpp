// The kernels with which HIP itself copies, fills, writes and waits. Each is read from its arguments into a
// description, which is run or shown to the checker.
#pragma once

#include <variant>
#include <vector>

#include "metadata.hpp"
#include "transfer.hpp"
#include "values.hpp"
#include "virtual_gpu/abi.hpp"

namespace vgpu {

using Effect = std::variant<Transfer, std::vector<Transfer>, std::vector<ValueOperation>>;
using BuiltinKernel = Effect (*)(const detail::Dispatch&);

/// Null unless both the name and the signature are known. HIP keeps the names and changes the arguments.
BuiltinKernel find_builtin(const KernelInfo& info);

}  // namespace vgpu
