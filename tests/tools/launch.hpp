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

}  // namespace vgpu_test
