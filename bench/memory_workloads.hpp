// What the memory pool and its peer both run. A heap has `void* allocate(bytes)` and `free(void*)`.
#pragma once

#include <array>
#include <cstddef>
#include <random>

namespace bench {

/// Allocates 64 blocks of 256 B to 4 MiB, and frees them in another order.
class MixedSizes {
 public:
  static constexpr int count = 64;

  MixedSizes() {
    std::mt19937 random{1};
    for (std::size_t& size : sizes_) {
      size = std::size_t{256} << random() % 15;
      size += random() % 4096;
    }
  }

  /// `pairs` is a multiple of `count`.
  template <class Heap>
  void run(const Heap& heap, int pairs) const {
    std::array<void*, count> blocks{};
    for (int done = 0; done < pairs; done += count) {
      for (std::size_t i = 0; i < blocks.size(); ++i) blocks[i] = heap.allocate(sizes_[i]);
      for (std::size_t i = 0; i < blocks.size(); ++i) heap.free(blocks[i * 27 % blocks.size()]);
    }
  }

 private:
  std::array<std::size_t, count> sizes_{};
};

}  // namespace bench
