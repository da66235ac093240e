#pragma once

#include <string>

#include "child.hpp"

namespace vgpu_test {

/// Under streamguard-run, in the folder of the programs, and with none of the suite's own settings.
inline Outcome launch(const std::string& arguments, const std::string& environment = "") {
  return run_command(
      "cd '" VGPU_TEST_PROGRAMS
      "' && unset LD_PRELOAD VGPU_COUNT VGPU_ARCH VGPU_MEMORY GPU_MAX_HW_QUEUES ROC_AQL_QUEUE_SIZE && " +
      environment + " '" VGPU_TEST_LAUNCHER "' " + arguments);
}

inline std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += part.size()) {
    ++count;
  }
  return count;
}

}  // namespace vgpu_test
