// Copies of one, two or three dimensions.
#pragma once

#include <cstddef>
#include <cstring>

namespace vgpu {

/// The first byte of a box, and the distances in bytes between its rows and between its slices.
struct Pitched {
  char* start;
  std::size_t row;
  std::size_t slice;
};

struct BoxCopy {
  Pitched to;
  Pitched from;
  std::size_t width;  // in bytes
  std::size_t height;
  std::size_t depth;

  void run() const {
    for (std::size_t z = 0; z < depth; ++z) {
      for (std::size_t y = 0; y < height; ++y) {
        std::memmove(to.start + z * to.slice + y * to.row, from.start + z * from.slice + y * from.row, width);
      }
    }
  }
};

}  // namespace vgpu
