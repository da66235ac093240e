#include <cstdlib>
#include <sstream>

#include "tools/scenarios.hpp"

namespace vgpu_test {
namespace {

Outcome check_program(const std::string& command) {
  return run_command("unset LD_PRELOAD; '" VGPU_TEST_LAUNCHER "' --check --skip-unknown-kernels ./" +
                     command);
}

}  // namespace

TEST_CASE("A forgotten wait around rocBLAS, rocPRIM and rocThrust is found, and shared inputs are not",
          "[libraries]") {
  const Outcome outcome = check_program("races wrong");
  check_all_found(outcome, 13, "races.cpp");
  CHECK_THAT(scenarios_of(outcome).at("shared weights"), ContainsSubstring("in rocblas_sgemm at librocblas"));
  CHECK(occurrences(scenarios_of(outcome).at("sort"), finding) == 1);
  std::istringstream lines{outcome.output};
  for (std::string line; std::getline(lines, line);) {
    if (line.find("kernel ") != std::string::npos) CHECK(line.size() < 180);
  }
  check_none_found(check_program("races right"));
}

TEST_CASE("The matrices of a product are known to the byte", "[tensile]") {
  check_all_found(check_program("races wrong tensile"), 8, "races.cpp");
  check_none_found(check_program("races right tensile"));
}

TEST_CASE("The machine code of each family of processors is understood", "[code]") {
  check_all_found(check_program("addresses wrong"), 16, "addresses.hip");
  check_none_found(check_program("addresses right"));
}

}  // namespace vgpu_test
