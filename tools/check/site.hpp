// Where in the program a call was made.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace vgpu::check {

/// A call stack, innermost frame first, without the checker's own frames. It lasts as long as the process.
struct Site {
  struct Frame {
    std::string module;
    std::uintptr_t offset;

    bool operator<(const Frame& other) const {
      return offset != other.offset ? offset < other.offset : module < other.module;
    }
  };
  using Frames = std::vector<Frame>;

  /// The calling thread's, at the cost of a few loads if it has been here before. `caller` is any return
  /// address on the stack that tells sites apart.
  static const Site& here(const void* caller);

  /// The few that were met last for the first time.
  static std::vector<const Site*> latest();

  Frames frames;
};

}  // namespace vgpu::check
