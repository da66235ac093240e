#include <csignal>
#include <utility>

#include "launch.hpp"

namespace vgpu_test {

TEST_CASE("The launcher passes on the arguments and the exit status") {
  const std::string options = GENERATE("", "--check", "--check --");
  const Outcome outcome = launch(options + " sh -c 'echo \"[$0][$1]\"; exit 3' --check 'a b'");
  CHECK(outcome.status == 3);
  CHECK_THAT(outcome.output, ContainsSubstring("[--check][a b]"));
  CHECK(launch(options + " sh -c 'kill -TERM $$'").status == 128 + SIGTERM);
}

TEST_CASE("A signal to the launcher reaches the checked program") {
  const Outcome outcome = launch(
      "--check sh -c 'trap \"exit 5\" TERM; kill -TERM $PPID; for i in $(seq 200); do sleep 0.1; done'");
  CHECK(outcome.status == 5);
}

TEST_CASE("The launcher leaves HIP its own defaults") {
  CHECK(launch("sh -c 'echo \"[$GPU_MAX_HW_QUEUES$ROC_AQL_QUEUE_SIZE]\"'").output == "[]\n");
}

TEST_CASE("The launcher names what is wrong with its arguments") {
  using Case = std::pair<std::string, std::string>;
  const auto [arguments, message] =
      GENERATE(Case{"", "name a program"}, Case{"--check", "name a program"},
               Case{"--chek true", "unknown option '--chek'"},
               Case{"--check --suppress true", "--suppress needs a value"},
               Case{"--suppress=x true", "--suppress needs --check"},
               Case{"--declare=x true", "--declare needs --check"},
               Case{"--check --declare=absent true", "absent: No such file"},
               Case{"--check --declare=. true", "Is a directory"}, Case{"./absent", "cannot run './absent'"},
               Case{"--check ./absent", "cannot run './absent'"},
               Case{"--stand-ins=absent.so true", "cannot load the stand-ins"});
  const Outcome outcome = launch(arguments);
  CHECK(outcome.status != 0);
  CHECK_THAT(outcome.output, ContainsSubstring(message));
}

TEST_CASE("An ordinary program ends at its first kernel, with advice") {
  const Outcome outcome = launch("./ordinary");
  CHECK(outcome.status != 0);
  CHECK_THAT(outcome.output, ContainsSubstring("--skip-unknown-kernels"));
}

TEST_CASE("With --skip-unknown-kernels it runs, its readers do not race, and the launches are counted") {
  const Outcome outcome = launch("--check --skip-unknown-kernels ./ordinary");
  CAPTURE(outcome.output);
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.output,
             ContainsSubstring("factor 3, sum -1") && ContainsSubstring("skipped 3 launches of 2 kernels") &&
                 ContainsSubstring("2 of maths::sum<int, 128>(int const*, int*, unsigned int)"));
}

TEST_CASE("A stand-in computes for the kernels that its pattern names") {
  const auto run_with = [](const std::string& pattern) {
    return launch("--skip-unknown-kernels --stand-ins=libstand_ins.so ./ordinary",
                  "STAND_IN_PATTERN='" + pattern + "'")
        .output;
  };
  for (const char* pattern : {"maths::sum", "maths::sum<int, 128>", "_ZN5maths3sum*"}) {
    CHECK_THAT(run_with(pattern),
               ContainsSubstring("sum 15150") && ContainsSubstring("skipped 1 launch of 1 kernel"));
  }
  CHECK_THAT(run_with("maths::sum<float*"), ContainsSubstring("sum -1"));
}

TEST_CASE("A stand-in with other arguments ends the process") {
  const Outcome outcome = launch("--skip-unknown-kernels --stand-ins=libstand_ins.so ./ordinary");
  CHECK(outcome.status != 0);
  CHECK_THAT(outcome.output,
             ContainsSubstring("takes arguments (p p 4), unlike the stand-in for \"maths::sum\""));
}

}  // namespace vgpu_test
