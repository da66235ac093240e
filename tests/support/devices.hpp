#pragma once

#include "support/must.hpp"

namespace test {

inline constexpr sg::DeviceId gpu0{0};
inline constexpr sg::DeviceId gpu1{1};

/// Unseen by the tap's log.
inline int current_device() {
  const tap::Pause pause;
  int device = -1;
  must(GPU(GetDevice)(&device));
  return device;
}

}  // namespace test
