#pragma once

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// The size of a grid in blocks, or of a block in threads.
struct Dim3 {
  /// This constructor is not explicit, so that a plain number serves as a one-dimensional size.
  constexpr Dim3(unsigned along_x = 1, unsigned along_y = 1, unsigned along_z = 1) noexcept
      : x(along_x), y(along_y), z(along_z) {}

  unsigned x;  ///< The first dimension.
  unsigned y;  ///< The second dimension.
  unsigned z;  ///< The third dimension.
};

/// What stands between `<<<` and `>>>`, less the stream.
struct LaunchConfig {
  Dim3 grid{};                ///< The size of the grid in blocks.
  Dim3 block{};               ///< The size of a block in threads.
  unsigned shared_bytes = 0;  ///< Dynamic shared memory of each block.
};

STREAMGUARD_END_NAMESPACE
