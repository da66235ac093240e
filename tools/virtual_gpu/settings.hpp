// The environment variables that the preloaded libraries read.
#pragma once

#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include "messages.hpp"

namespace vgpu::settings {

// The user sets these.
inline constexpr const char* count = "VGPU_COUNT";
inline constexpr const char* architecture = "VGPU_ARCH";
inline constexpr const char* memory = "VGPU_MEMORY";

// streamguard-run passes its options through these.
inline constexpr const char* skip_unknown_kernels = "VGPU_SKIP_UNKNOWN_KERNELS";  // set or not
inline constexpr const char* stand_ins = "VGPU_STAND_INS";                        // a library on each line
inline constexpr const char* suppress = "VGPU_SUPPRESS";                          // a pattern on each line
inline constexpr const char* declare = "VGPU_DECLARE";                            // a file on each line
inline constexpr const char* tally = "VGPU_TALLY";  // the file in which the checker counts

inline std::vector<std::string> lines_of(const char* variable) {
  const char* const value = std::getenv(variable);
  std::istringstream text{value != nullptr ? value : ""};
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) {
    lines.push_back(line);
  }
  return lines;
}

/// Ends the process for the variable's value. HIP may be halfway through starting, so no exit handler runs.
[[noreturn]] inline void refuse(const char* variable, const std::string& why) {
  const char* const value = std::getenv(variable);
  say("error: " + std::string{variable} + " is " +
      (value != nullptr ? '"' + std::string{value} + '"' : "not set") + "; " + why);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace vgpu::settings
