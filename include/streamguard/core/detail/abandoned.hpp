#pragma once

#include <atomic>

#include "streamguard/core/detail/macros.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Whether this shared object has abandoned an owner, and so has given up on a device.
STREAMGUARD_LOCAL inline std::atomic<bool>& has_abandoned() noexcept {
  static std::atomic<bool> abandoned{false};
  return abandoned;
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
