// Runs every probe and prints the results.
#pragma once

#include <chrono>

namespace capabilities {

/// Returns false if HIP fails what the library trusts it with. Throws if nothing can be probed.
bool report(std::chrono::seconds step_limit);

}  // namespace capabilities
