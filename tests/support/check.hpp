// How the test support reports that the runtime refused to set something up.
#pragma once

#include <stdexcept>
#include <string>

#include "vendor.hpp"

namespace test::detail {

inline void check(GPU(Error_t) error, const char* step) {
  if (error != GPU(Success)) {
    throw std::runtime_error{std::string{step} + " failed: " + GPU(GetErrorName)(error)};
  }
}

}  // namespace test::detail
