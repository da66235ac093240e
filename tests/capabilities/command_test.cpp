// streamguard-capabilities as a user meets it. The programs inherit this test's virtual GPUs.
#include <sstream>

#include "tools/child.hpp"

namespace vgpu_test {
namespace {

const std::string command = "'" CAPABILITIES_COMMAND "'";

std::string program(const std::string& name) { return "'" CAPABILITIES_PROGRAMS "/" + name + "'"; }

/// Returns the last line of the output that begins with `start`.
std::string line_of(const Outcome& outcome, const std::string& start) {
  const std::size_t at = outcome.output.rfind("\n" + start);
  REQUIRE(at != std::string::npos);
  return outcome.output.substr(at + 1, outcome.output.find('\n', at + 1) - at - 1);
}

/// Returns the names in the rows that say "passed", between commas.
std::string passed_in(const Outcome& report) {
  std::string names;
  std::istringstream lines{report.output};
  for (std::string line; std::getline(lines, line);) {
    std::string name;
    std::string granted;
    std::string result;
    std::istringstream{line} >> name >> granted >> result;
    if (result == "passed") names += (names.empty() ? "" : ",") + name;
  }
  return names;
}

/// Pastes the report's setting into a shell that has `before` in effect.
Outcome update_after_pasting(const Outcome& report, const std::string& before) {
  return run_command("STREAMGUARD_GRAPH_CAPABILITIES=" + before + "\n" + line_of(report, "  export ") + "\n" +
                     program("update_a_fill"));
}

TEST_CASE("On any GPU, the printed setting makes the library use exactly what passed") {
  const Outcome report =
      run_command("VGPU_ARCH=gfx1030 VGPU_COUNT=1 STREAMGUARD_GRAPH_CAPABILITIES=nonsense " + command);
  CAPTURE(report.output);
  REQUIRE(report.status == 0);
  CHECK_THAT(report.output, ContainsSubstring("is now 'nonsense'") && !ContainsSubstring("need set nothing"));
  CHECK_THAT(line_of(report, "GPU 0 of 1"),
             ContainsSubstring("gfx1030") && ContainsSubstring("no AMD hardware"));

  const Outcome use = update_after_pasting(report, "baseline");
  CHECK(line_of(use, "in effect: ") == "in effect: " + passed_in(report));
  CHECK(line_of(use, "filled with ") == "filled with 1");
}

TEST_CASE("The printed setting keeps the library from updates that a runtime ignores") {
  const Outcome report = run_command(program("capability_report_ignored"));
  CAPTURE(report.output);
  CHECK_THAT(line_of(report, "  export "), !ContainsSubstring("updates"));

  const Outcome use = update_after_pasting(report, "fill_updates");
  CHECK(line_of(use, "in effect: ") == "in effect: " + passed_in(report));
  CHECK(line_of(use, "filled with ") == "filled with 2");
}

TEST_CASE("A probe that crashes, hangs or exits grants nothing, and the others go on") {
  const Outcome report = run_command(program("capability_report_fatal") + " --timeout=8");
  CAPTURE(report.output);
  CHECK_THAT(line_of(report, "kernel_updates"), ContainsSubstring("and functions: it crashed (Aborted)"));
  CHECK_THAT(line_of(report, "fill_updates"), ContainsSubstring("it hung for 8 s"));
  CHECK_THAT(line_of(report, "recording_updates"), ContainsSubstring("it exited early with status 0"));
  CHECK_THAT(line_of(report, "  export "),
             ContainsSubstring("device_copy_updates") && !ContainsSubstring("kernel_updates") &&
                 !ContainsSubstring("fill_updates") && !ContainsSubstring("recording_updates"));
  if (line_of(report, "fill_updates").find(" yes ") != std::string::npos) {
    CHECK_THAT(line_of(report, "ERROR"), ContainsSubstring("kernel_updates fill_updates recording_updates"));
    CHECK(report.status == 1);
  }
}

TEST_CASE("Without a GPU the command says so, and prints no setting") {
  const Outcome report = run_command("VGPU_COUNT=0 " + command);
  CHECK(report.status == 3);
  CHECK_THAT(report.output, ContainsSubstring("HIP finds no GPU") && !ContainsSubstring("export"));
}

TEST_CASE("The command explains itself, and refuses bad arguments before it starts HIP") {
  const Outcome help = run_command(command + " --help");
  CHECK(help.status == 0);
  CHECK_THAT(help.output,
             ContainsSubstring("Usage: streamguard-capabilities") && !ContainsSubstring("[vgpu]"));
  for (const char* bad : {" --exact", " branches", " ''", " --timeout", " --timeout=", " --timeout=0",
                          " --timeout=-1", " --timeout=5s", " --timeout=99999999999"}) {
    CAPTURE(bad);
    const Outcome refusal = run_command(command + bad);
    CHECK(refusal.status == 2);
    CHECK_THAT(refusal.output, ContainsSubstring("see streamguard-capabilities --help"));
  }
}

}  // namespace
}  // namespace vgpu_test
