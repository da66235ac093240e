// Finds where the addresses of a kernel's loads and stores come from, on any path through its machine code.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "disassembler.hpp"
#include "metadata.hpp"

namespace vgpu::check {

struct Origin {
  enum class Kind : std::uint8_t {
    argument,      // the 8 bytes at `offset` of the arguments
    entry,         // the 8 bytes at `entry` behind the address that those hold
    element,       // of the array that begins at `offset` of the arguments
    any_argument,  // which a called function can read
    variable,      // of the code object
    elsewhere,     // in memory
    runtime,       // a part of the launch, such as its packet
    // The rest occur only during the search.
    arguments,       // the upper half of their address
    arguments_at,    // the lower half of the address of their byte `offset`
    arguments_from,  // the same, with an index added
    stack,
    stash,  // whatever the kernel has put on its stack or in shared memory
  };

  Kind kind;
  int offset = 0;
  int entry = 0;

  bool operator<(const Origin& other) const {
    return std::tie(kind, offset, entry) < std::tie(other.kind, other.offset, other.entry);
  }
};

using Origins = std::vector<Origin>;  // sorted

/// What a kernel does at an address that has one of these origins.
struct Dereference {
  enum class Kind : std::uint8_t { read, write, atomic, unknown };

  Kind kind;
  Origins origins;

  bool operator<(const Dereference& other) const {
    return std::tie(kind, origins) < std::tie(other.kind, other.origins);
  }
};

/// Returns nothing if the code cannot be followed.
std::optional<std::set<Dereference>> find_dereferences(const KernelInfo& kernel,
                                                       const std::vector<Instruction>& code);

}  // namespace vgpu::check
