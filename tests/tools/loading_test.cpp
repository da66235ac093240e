// Which programs the virtual GPUs load, and what they say of those that they cannot run.
#include <csignal>
#include <string>
#include <utility>

#include "launch.hpp"

namespace vgpu_test {

TEST_CASE("A kernel is found in any of a code object's metadata notes") {
  const Outcome outcome = launch("--skip-unknown-kernels ./awkward notes", "VGPU_COUNT=1");
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.output, ContainsSubstring("1 of noted(int*)"));
}

TEST_CASE("A kernel that is not found ends the process with a message") {
  using Case = std::pair<std::string, std::string>;
  const auto [command, message] =
      GENERATE(Case{"./raw_hsa ask", "kernel unheard_of.kd was not found"},
               Case{"./raw_hsa launch", "a kernel that was not found"},
               Case{"--check ./raw_hsa launch", "a kernel that was not found"},
               Case{"--skip-unknown-kernels ./awkward absent", "Cannot find Symbol"});  // HIP's own words
  const Outcome outcome = launch(command, "VGPU_COUNT=1");
  CHECK(outcome.status == 128 + SIGABRT);
  CHECK_THAT(outcome.output, ContainsSubstring(message));
}

TEST_CASE("A program with no code for VGPU_ARCH ends when it needs some, and is told what to do") {
  using Case = std::pair<std::string, std::string>;
  const auto [processor, use] = GENERATE(Case{"gfx90a", "notes"}, Case{"gfx1030", "variable"});
  const Outcome outcome =
      launch("--skip-unknown-kernels ./awkward " + use, "VGPU_COUNT=1 VGPU_ARCH=" + processor);
  CHECK(outcome.status == 128 + SIGABRT);
  CHECK_THAT(outcome.output,
             ContainsSubstring("./awkward has no code for the virtual GPUs' architecture " + processor) &&
                 ContainsSubstring("only for gfx906; set VGPU_ARCH") &&
                 ContainsSubstring("--offload-arch=" + processor) && !ContainsSubstring("went on"));
}

TEST_CASE("Code that is for another architecture does no harm while it is not used") {
  // In the first case, that is the code of the program's library. In the second, it is its own too.
  using Case = std::pair<std::string, std::string>;
  const auto [processor, use] = GENERATE(Case{"gfx906", "notes"}, Case{"gfx90a", ""});
  const Outcome outcome =
      launch("--skip-unknown-kernels ./awkward " + use, "VGPU_COUNT=1 VGPU_ARCH=" + processor);
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.output, ContainsSubstring("went on") && !ContainsSubstring("error"));
}

}  // namespace vgpu_test
