// What a checked run has counted. It lies in a file that all of its processes map, so that it counts however
// they end, and streamguard-run reads it afterwards.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "declarations.hpp"

namespace vgpu::check {

struct Tally {
  std::atomic<std::uint64_t> findings;
  std::atomic<std::uint64_t> launches;
  std::atomic<std::uint64_t> blind_launches;
  std::atomic<bool> saw_work;
  std::array<std::atomic<bool>, most_declarations> applied;

  /// Returns null on failure, and sets errno.
  static Tally* map(const char* path) {
    const int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0) return nullptr;
    void* const memory = ftruncate(file, sizeof(Tally)) == 0
                             ? mmap(nullptr, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                             : MAP_FAILED;
    close(file);
    return memory != MAP_FAILED ? static_cast<Tally*>(memory) : nullptr;
  }
};

/// Within a checked process. If the run's file cannot be mapped, that ends the process.
Tally& tally();

}  // namespace vgpu::check
