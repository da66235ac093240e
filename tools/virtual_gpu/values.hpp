// A stream's write of a value to memory, or its wait for one.
#pragma once

#include <cstddef>
#include <cstdint>

namespace vgpu {

struct ValueOperation {
  /// The waits are numbered as HIP's flags are.
  enum class Kind { wait_at_least, wait_equal, wait_and, wait_nor, write };

  Kind kind;
  char* address;
  std::size_t bytes;  // 4 or 8
  std::uint64_t value;
  std::uint64_t mask = ~std::uint64_t{0};
  bool adds = false;  // A write adds its value to the word, atomically.

  /// Whether a wait ends when memory holds `word`.
  [[nodiscard]] bool ends_at(std::uint64_t word) const {
    const std::uint64_t bits = bytes == 4 ? mask & 0xffff'ffff : mask;
    switch (kind) {
      case Kind::wait_at_least:
        return (word & bits) >= value;
      case Kind::wait_equal:
        return (word & bits) == value;
      case Kind::wait_and:
        return (word & bits & value) != 0;
      default:
        return (~(word | value) & bits) != 0;
    }
  }

  /// `packet` is the Work::id of the packet that asks for it.
  void run(const void* packet) const;
};

}  // namespace vgpu
