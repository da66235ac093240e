#include "builtin_kernels.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "common.hpp"

namespace vgpu {
namespace {

using detail::Dispatch;
using Vector4 = std::array<std::uint64_t, 4>;

template <class T>
T argument(const Dispatch& launch, std::size_t index) {
  T value{};
  std::memcpy(&value, launch.arguments + launch.offsets[index],
              sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  return value;
}

char* pointer(const Dispatch& launch, std::size_t index) { return argument<char*>(launch, index); }
std::size_t u32(const Dispatch& launch, std::size_t index) { return argument<std::uint32_t>(launch, index); }
std::size_t u64(const Dispatch& launch, std::size_t index) { return argument<std::uint64_t>(launch, index); }

Transfer fill(Pitched to, Extent extent, char* pattern, std::size_t pattern_bytes) {
  return {to, {pattern}, extent, pattern_bytes};
}

Transfer copy(char* to, char* from, std::size_t bytes) { return {{to}, {from}, {bytes}}; }

struct Target {
  char* base;
  std::size_t unit;
};

/// The first four arguments point to units of 1, 2, 4 and 8 bytes, and all but one are null.
Target typed_target(const Dispatch& launch) {
  for (std::size_t i = 0; i < 4; ++i) {
    if (char* const base = pointer(launch, i)) {
      return {base, std::size_t{1} << i};
    }
  }
  fatal("HIP dispatched a fill with no destination");
}

// (four targets, pattern, pattern size in units, offset in units, number of patterns)
Effect fill_by_count(const Dispatch& launch) {
  const auto [base, unit] = typed_target(launch);
  const std::size_t pattern_bytes = unit * u32(launch, 5);
  return fill({base + unit * u64(launch, 6)}, {pattern_bytes * u64(launch, 7)}, pointer(launch, 4),
              pattern_bytes);
}

// (target, pattern, pattern size in units, unit, end address, stride)
Effect fill_to_end(const Dispatch& launch) {
  char* const to = pointer(launch, 0);
  return fill({to}, {u64(launch, 4) - to_handle(to)}, pointer(launch, 1), u32(launch, 2) * u32(launch, 3));
}

// (target, pattern, three rotations of it, number of 16-byte tiles, two that divide the work among threads,
// pattern size, offset of the tail, the starts of four parts, {head's bytes, two counts of words, tail's
// bytes})
Effect fill_in_parts(const Dispatch& launch) {
  const std::size_t tail_offset = u64(launch, 9);
  const std::size_t tail_bytes = argument<std::array<std::uint16_t, 4>>(launch, 14)[3];
  return fill({pointer(launch, 0)}, {tail_offset + tail_bytes}, pointer(launch, 1), u64(launch, 8));
}

// (four targets, pattern, pattern size in units, offset in units, width, height, pitch in units)
Effect fill_rows(const Dispatch& launch) {
  const auto [base, unit] = typed_target(launch);
  const std::size_t width = std::min(u64(launch, 7), std::size_t{launch.grid.x} * launch.block.x);
  return fill({base + unit * u64(launch, 6), unit * u64(launch, 9)}, {unit * width, u64(launch, 8)},
              pointer(launch, 4), unit * u32(launch, 5));
}

// (source, target, their offsets in bytes, threads, bytes for the last thread)
// Each thread moves four bytes, or one if the last argument is 8.
Effect copy_by_threads(const Dispatch& launch) {
  const std::size_t threads = u64(launch, 4);
  const std::size_t last = u32(launch, 5);
  return copy(pointer(launch, 1) + u64(launch, 3), pointer(launch, 0) + u64(launch, 2),
              last == 8 ? threads : (threads - 1) * 4 + last);
}

// (source, target, their offsets in units, size in units, unit)
Effect copy_units(const Dispatch& launch) {
  const std::size_t unit = u32(launch, 5);
  return copy(pointer(launch, 1) + unit * u64(launch, 3), pointer(launch, 0) + unit * u64(launch, 2),
              unit * u64(launch, 4));
}

// (source, target, size in bytes, and more that divide the work among threads)
Effect copy_bytes(const Dispatch& launch) {
  return copy(pointer(launch, 1), pointer(launch, 0), u64(launch, 2));
}

// (source, target, {row pitch, slice pitch, offset} of each in units, {width, height, depth, unit})
Effect copy_box(const Dispatch& launch) {
  const auto size = argument<Vector4>(launch, 4);
  const std::size_t unit = size[3];
  const auto side = [&](std::size_t index) {
    const auto layout = argument<Vector4>(launch, index + 2);
    return Pitched{pointer(launch, index) + unit * layout[2], unit * layout[0], unit * layout[1]};
  };
  return Transfer{side(1), side(0), {unit * size[0], size[1], size[2]}};
}

// (an array of copies, two that divide the work among threads)
// Each row of blocks makes one copy.
Effect copy_each(const Dispatch& launch) {
  struct Entry {
    char* from;
    char* to;
    std::uint64_t units;
    std::uint32_t unit;
    std::uint32_t more_bytes;
  };
  std::vector<Transfer> copies;
  for (std::size_t i = 0; i < launch.grid.y; ++i) {
    const Entry& entry = argument<const Entry*>(launch, 0)[i];
    copies.push_back(copy(entry.to, entry.from, entry.units * entry.unit + entry.more_bytes));
  }
  return copies;
}

ValueOperation::Kind wait_kind(std::uint64_t flags) {
  if (flags > static_cast<unsigned>(ValueOperation::Kind::wait_nor)) {
    fatal("HIP dispatched a wait for a value with the flags " + std::to_string(flags));
  }
  return static_cast<ValueOperation::Kind>(flags);
}

/// The arguments begin with a 4-byte word, an 8-byte word and a value. One word is null.
std::vector<ValueOperation> on_word(const Dispatch& launch, ValueOperation::Kind kind, std::uint64_t mask) {
  if (char* const narrow = pointer(launch, 0)) {
    return {{kind, narrow, 4, u32(launch, 2), mask}};
  }
  return {{kind, pointer(launch, 1), 8, u64(launch, 2), mask}};
}

Effect write_value(const Dispatch& launch) { return on_word(launch, ValueOperation::Kind::write, 0); }

template <bool Subtracts>
Effect add_value(const Dispatch& launch) {
  std::vector<ValueOperation> operations = on_word(launch, ValueOperation::Kind::write, 0);
  ValueOperation& write = operations.front();
  write.adds = true;
  write.value = Subtracts ? 0 - write.value : write.value;
  return operations;
}

// (two words, value, flags, mask)
Effect wait_value(const Dispatch& launch) {
  return on_word(launch, wait_kind(u32(launch, 3)), u64(launch, 4));
}

// (an array of hipStreamBatchMemOpParams, its length)
Effect batch_of_values(const Dispatch& launch) {
  enum : unsigned { wait_32 = 1, write_32 = 2, wait_64 = 4, write_64 = 5 };
  struct Entry {
    unsigned operation;
    char* address;
    std::uint64_t value;
    unsigned flags;
    std::array<std::uint64_t, 2> unused;
  };
  std::vector<ValueOperation> operations;
  for (std::size_t i = 0; i < u32(launch, 1); ++i) {
    const Entry& entry = argument<const Entry*>(launch, 0)[i];
    const bool waits = entry.operation == wait_32 || entry.operation == wait_64;
    const bool narrow = entry.operation == wait_32 || entry.operation == write_32;
    if (waits || narrow || entry.operation == write_64) {
      operations.push_back({waits ? wait_kind(entry.flags) : ValueOperation::Kind::write, entry.address,
                            narrow ? 4U : 8U, narrow ? entry.value & 0xffff'ffff : entry.value});
    }
  }
  // A GPU gives each a thread of its own, so no wait holds up a write.
  std::stable_partition(operations.begin(), operations.end(),
                        [](const ValueOperation& each) { return each.kind == ValueOperation::Kind::write; });
  return operations;
}

// These prepare malloc and grid-wide barriers for machine code, which twins do not have.
Effect nothing(const Dispatch& /*launch*/) { return std::vector<ValueOperation>{}; }

struct Entry {
  std::string_view symbol;
  std::string_view signature;
  BuiltinKernel run;
};

constexpr std::array<Entry, 20> builtins{{
    {"__amd_rocclr_fillBufferAligned", "p p p p p 4 8 8", fill_by_count},  // HIP 5
    {"__amd_rocclr_fillBufferAligned", "p p 4 4 8 4", fill_to_end},        // HIP 6
    {"__amd_rocclr_fillBufferAligned", "p p 4 4 8 4 4", fill_to_end},      // HIP 7
    {"__amd_rocclr_fillBufferUnAligned", "p p 16 8 8 8 8 8 8 8 p p p p 8", fill_in_parts},
    {"__amd_rocclr_fillBufferAligned2D", "p p p p p 4 8 8 8 8", fill_rows},
    {"__amd_rocclr_copyBuffer", "p p 8 8 8 4", copy_by_threads},  // HIP 5
    {"__amd_rocclr_copyBuffer", "p p 8 4 4 8 4", copy_bytes},     // HIP 6
    {"__amd_rocclr_copyBuffer", "p p 8 4 4 8 4 4", copy_bytes},   // HIP 7
    {"__amd_rocclr_copyBufferAligned", "p p 8 8 8 4", copy_units},
    {"__amd_rocclr_copyBufferBatch", "p 4 4", copy_each},
    {"__amd_rocclr_copyBufferRect", "p p 32 32 32", copy_box},
    {"__amd_rocclr_copyBufferRectAligned", "p p 32 32 32", copy_box},
    {"__amd_rocclr_initHeap", "8 8 4 4", nothing},
    {"__amd_rocclr_gwsInit", "4", nothing},
    {"__amd_rocclr_batchMemOp", "p 4", batch_of_values},
    {"__amd_rocclr_streamOpsDecrement", "p p 8", add_value<true>},
    {"__amd_rocclr_streamOpsIncrement", "p p 8", add_value<false>},
    {"__amd_rocclr_streamOpsWait", "p p 8 8 8", wait_value},
    {"__amd_rocclr_streamOpsWrite", "p p 8 8", write_value},
    {"__amd_rocclr_streamOpsWrite", "p p 8", write_value},
}};

}  // namespace

BuiltinKernel find_builtin(const KernelInfo& info) {
  for (const Entry& entry : builtins) {
    if (entry.symbol == info.symbol && entry.signature == info.signature) {
      return entry.run;
    }
  }
  return nullptr;
}

}  // namespace vgpu
