// Runs code that may crash or hang in a process of its own. The caller must never start HIP, which does not
// survive a fork.
#pragma once

#include <chrono>
#include <functional>
#include <string>

namespace capabilities {

struct Outcome {
  bool returned = false;
  std::string text;    ///< What the body returned, or else its last step and what became of it.
  std::string output;  ///< What the process printed.
};

/// The process is killed if it spends more than `limit` on one step.
Outcome run_apart(const std::function<std::string()>& body, std::chrono::seconds limit);

/// Within a body, this begins a step. Its name is all that is left to read after a crash.
void trying(const std::string& step);

}  // namespace capabilities
