// The checker sees the newer copies, fills and packets.
#include "tools/child.hpp"

namespace vgpu_test {
namespace {

Outcome check_scenario(const std::string& arguments) {
  return run_command("'" VGPU_TEST_LAUNCHER "' --check '" VGPU_TEST_RACES "' " + arguments);
}

TEST_CASE("A forgotten wait for newer work is found, and a kept one is no finding") {
  const std::pair<std::string, const char*> scenarios[] = {{"fill", "1 in extended"},
                                                           {"batch_kernel", "1 in extended"},
                                                           {"batch_engine", "1 in batches"},
                                                           {"swap", "1 in batches"},
                                                           {"count", "4 in extended"}};
  for (const auto& [scenario, route] : scenarios) {
    CAPTURE(scenario);
    CHECK_THAT(check_scenario(scenario + " planted").output,
               ContainsSubstring("finding: race") && ContainsSubstring("--check: 1 finding"));
    const Outcome mended = check_scenario(scenario + " mended");
    CHECK_THAT(mended.output, ContainsSubstring(route) && ContainsSubstring("--check: 0 findings"));
    CHECK(mended.status == 0);
  }
}

}  // namespace
}  // namespace vgpu_test
