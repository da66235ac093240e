#pragma once

#include <cstdlib>
#include <string_view>

namespace test {

/// Returns whether the launcher has put this program under NVIDIA's compute-sanitizer.
inline bool under_compute_sanitizer() {
  const char* wrapper = std::getenv("STREAMGUARD_TEST_WRAPPER");  // NOLINT(concurrency-mt-unsafe)
  return wrapper != nullptr && std::string_view{wrapper}.find("compute-sanitizer") != std::string_view::npos;
}

}  // namespace test
