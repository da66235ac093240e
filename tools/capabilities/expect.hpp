// How a probe fails: it throws the reason.
#pragma once

#include <hip/hip_runtime_api.h>

#include <stdexcept>
#include <string>

namespace capabilities {

inline void expect(bool right, const std::string& otherwise) {
  if (!right) throw std::runtime_error{otherwise};
}

inline void raw(hipError_t error) { expect(error == hipSuccess, hipGetErrorName(error)); }

}  // namespace capabilities
