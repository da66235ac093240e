#include "transfer.hpp"

#include <algorithm>
#include <cstring>

#include "memory.hpp"
#include "sanitizers.hpp"

namespace vgpu {
namespace {

void repeat(char* to, std::size_t bytes, const char* pattern, std::size_t pattern_bytes) {
  std::size_t filled = std::min(bytes, pattern_bytes);
  std::memcpy(to, pattern, filled);
  for (; filled < bytes; filled *= 2) {
    std::memcpy(to + filled, to, std::min(filled, bytes - filled));
  }
}

}  // namespace

void Transfer::run() const {
  if (pattern_bytes != 0 && overruns(to.start, extent.width)) {
    fatal("HIP dispatched a fill of " + std::to_string(extent.width) +
          " bytes that runs past its allocation");
  }
  for (std::size_t z = 0; z < extent.depth; ++z) {
    for (std::size_t y = 0; y < extent.height; ++y) {
      char* const target = to.start + z * to.slice + y * to.row;
      char* const source = from.start + z * from.slice + y * from.row;
      sanitizers::writes(target, extent.width);
      if (pattern_bytes != 0) {
        repeat(target, extent.width, source, pattern_bytes);
      } else {
        sanitizers::reads(source, extent.width);
        std::memmove(target, source, extent.width);
      }
    }
  }
}

void Transfer::swap_ends() const {
  sanitizers::writes(to.start, extent.width);
  sanitizers::writes(from.start, extent.width);
  std::swap_ranges(to.start, to.start + extent.width, from.start);
}

}  // namespace vgpu
