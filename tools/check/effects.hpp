// What each of a kernel's instructions does to the addresses that its registers may hold.
//
// Only the upper half of an address is tracked. Code that aligns a pointer or indexes with it works on the
// lower half, and no address is multiplied or shifted, so few kinds of instruction hand an upper half on.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "disassembler.hpp"

namespace vgpu::check {

/// Neighbouring places of 32 bits: registers, lanes that scalar registers are spilled to, or stack slots.
struct Cells {
  static constexpr int first_vector = 128;
  static constexpr int first_accumulator = first_vector + 256;
  static constexpr int first_spill = first_accumulator + 256;

  int first = 0;
  int count = 0;

  [[nodiscard]] Cells part(int index) const { return index < count ? Cells{first + index, 1} : Cells{}; }
};

struct Effect {
  enum class Kind : std::uint8_t {
    carry,       // Each cell of `to` gets the same cell of all `from`.
    difference,  // The same, for `from[0]` less `from[1]`.
    gather,      // `to` gets one of the registers from `from[0]` on.
    counter,     // `to` gets the program counter.
    load,
    store,  // It stores `from`, and an atomic also loads.
    call,
    jump,
    fork,  // It goes on both at `target` and behind itself.
    end,
    unknown,
  };
  /// Flat and buffer instructions may also reach the stack or shared memory.
  enum class Space : std::uint8_t { global, flat, buffer, stack, shared };

  Kind kind = Kind::carry;
  Cells to{};
  std::array<Cells, 3> from{};
  std::optional<std::int64_t> added = 0;  // to a lower half that is carried; nothing if it varies

  Space space = Space::global;
  Cells address{};  // the lower and the upper half
  int offset = 0;
  bool is_atomic = false;
  bool is_indexed = false;  // whether a register is added too
  Cells slots{};            // on the stack, if the offset is constant

  std::size_t target = 0;  // the index of an effect
};

struct Effects {
  std::vector<Effect> list;
  int cells = Cells::first_spill;
};

Effects effects_of(const std::vector<Instruction>& code);

}  // namespace vgpu::check
