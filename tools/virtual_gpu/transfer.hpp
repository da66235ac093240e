// Copies and fills of one, two or three dimensions.
#pragma once

#include <cstddef>

namespace vgpu {

/// The first byte of a box, and the distances in bytes between its rows and between its slices.
struct Pitched {
  char* start;
  std::size_t row = 0;
  std::size_t slice = 0;
};

struct Extent {
  std::size_t width;  // in bytes
  std::size_t height = 1;
  std::size_t depth = 1;
};

struct Transfer {
  Pitched to;
  Pitched from;
  Extent extent;
  std::size_t pattern_bytes = 0;  // of a fill, whose pattern is at from.start; 0 for a copy

  void run() const;
  /// Exchanges the bytes at the two ends of a copy of one dimension.
  void swap_ends() const;
};

}  // namespace vgpu
