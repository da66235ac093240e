#pragma once

#include <mutex>

#include "streamguard/core/detail/macros.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Serializes this shared object's own calls where HIP does not. No version of HIP needs the lock for two
/// different reasons. The lock holds no state.
STREAMGUARD_LOCAL STREAMGUARD_INLINE std::unique_lock<std::mutex> lock_hip_if(bool needed) noexcept {
  static std::mutex mutex;
  return needed ? std::unique_lock<std::mutex>{mutex} : std::unique_lock<std::mutex>{};
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
