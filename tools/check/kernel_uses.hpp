// Where a kernel's arguments may hold addresses, and whether it writes there. That is learnt from its machine
// code, from its parameters' types and from the user, and each of these overrules the one before.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "declared.hpp"
#include "disassembler.hpp"
#include "operation.hpp"
#include "tensile.hpp"

namespace vgpu::check {

struct KernelUses {
  static constexpr int direct = -1;

  struct Slot {
    std::uint32_t offset;  // among the arguments
    int entry;             // `direct`, or where the address lies in the table that the argument points to
    Route route;
    bool writes;
    bool is_checked;
    bool is_last_entry;  // of those that are known of its table
  };

  /// A load or store of the kernel's, whose address comes from one of these slots.
  struct Choice {
    std::vector<std::size_t> slots;
    bool or_elsewhere;
  };

  KernelUses(const KernelName& kernel, const Disassembler& disassembler, const Declared& declared);

  // The kernels of these libraries have no slots.
  std::optional<Gemm> gemm;
  bool is_rccl;

  std::vector<Slot> slots;
  std::vector<Choice> choices;
};

}  // namespace vgpu::check
