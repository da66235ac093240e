#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>

#include "launch.hpp"
#include "scenarios.hpp"

namespace vgpu_test {
namespace {

Outcome check_addresses(const std::string& mode, const std::string& options = "") {
  return launch("--check --skip-unknown-kernels " + options + " ./addresses " + mode);
}

Outcome with_declarations(const std::string& mode, const std::string& text) {
  const auto path =
      std::filesystem::temp_directory_path() / ("my kernels " + std::to_string(getpid()) + ".txt");
  std::ofstream{path} << text;
  Outcome outcome = check_addresses(mode, "'--declare=" + path.string() + "'");
  std::filesystem::remove(path);
  return outcome;
}

}  // namespace

TEST_CASE("An address is found in any argument, and the report says where", "[planted]") {
  const Outcome outcome = check_addresses("wrong");
  check_all_found(outcome, 16, "addresses.hip");
  const auto found = scenarios_of(outcome);
  CHECK_THAT(found.at("member"), ContainsSubstring("may write it through byte 24 of argument 1"));
  CHECK_THAT(found.at("number"), ContainsSubstring("may write it through argument 2"));
  CHECK_THAT(found.at("table"), ContainsSubstring("may write it through a table in argument 2"));
  CHECK_THAT(found.at("freed"), ContainsSubstring("reads it through byte 16 of argument 1"));
}

TEST_CASE("Kernels that share only an input do not race, whatever its type") {
  check_none_found(check_addresses("right"));
}

TEST_CASE("The last line counts the launches that the checker could not see into", "[planted]") {
  const Outcome outcome = check_addresses("blind");
  CHECK_THAT(outcome.output,
             ContainsSubstring("could not see into 10 launches of 4 kernels") &&
                 ContainsSubstring("2 of addresses::through_variable()") &&
                 Catch::Matchers::EndsWith("1 finding; it could not see into 10 of 10 launches\n"));
  // What a function does with the input is not known.
  CHECK_THAT(scenarios_of(outcome).at("calling"),
             ContainsSubstring("may write it through byte 16 of argument 1") &&
                 ContainsSubstring("If both only read"));
}

TEST_CASE("The declaration that a report advises drops that finding", "[planted]") {
  std::string advised;
  std::istringstream lines{check_addresses("wrong").output};
  for (std::string line; std::getline(lines, line);) {
    if (line.find(" of kernel ") != std::string::npos) advised += line + "\n";
  }
  CHECK_THAT(advised, ContainsSubstring("<...>#") || ContainsSubstring("addresses::call#"));
  const Outcome outcome = with_declarations("wrong", advised);
  CHECK_THAT(outcome.output, !ContainsSubstring("finding: race") && !ContainsSubstring("warning"));
  CHECK_THAT(scenarios_of(outcome).at("freed"), ContainsSubstring(finding));
}

TEST_CASE("A declaration holds for what it names, however it is typed", "[planted]") {
  const std::string text = GENERATE(
      "read argument 1 of kernel addresses::calling", "read bytes 16-23 of argument 1 of kernel *::call?ng\n",
      "\xef\xbb\xbf# Ours\r\n\r\n  Unchecked\tbyte 16 of argument 1 of kernel \"addresses::calling\"  # "
      "why\r\n",
      "read memory from addresses::new_array()", "read argument 1 of kernel calling",
      "read bytes 0 - 7 of memory from addresses.hip:*",
      "written argument 1 of kernel addresses::calling\nread byte 16 of argument 1 of kernel "
      "addresses::calling");
  CAPTURE(text);
  CHECK_THAT(with_declarations("blind", text).output,
             ContainsSubstring("--check: 0 findings") && !ContainsSubstring("warning"));
}

TEST_CASE("A declaration of something else changes nothing, and one that fits nothing is named",
          "[planted]") {
  const Outcome outcome = with_declarations("blind",
                                            "read bytes 24-31 of argument 1 of kernel addresses::calling\n"
                                            "read argument 2 of kernel addresses::calling\n"
                                            "read bytes 8-4095 of memory from addresses::new_array\n"
                                            "read memory from nowhere\n");
  CAPTURE(outcome.output);
  CHECK(occurrences(outcome.output, finding) == 1);
  CHECK(occurrences(outcome.output, "warning: the declaration at") == 3);
  CHECK(occurrences(outcome.output, ".txt:1 ") == 0);
}

TEST_CASE("A use that is declared shared still races with one that is not", "[planted]") {
  const auto found = scenarios_of(with_declarations(
      "wrong",
      "shared argument 2 of kernel addresses::not_const\nshared argument 1 of kernel addresses::count"));
  CHECK_THAT(found.at("not_const"), !ContainsSubstring(finding));
  CHECK_THAT(found.at("atomic"), ContainsSubstring(finding));
}

TEST_CASE("An argument can be declared written", "[planted]") {
  const Outcome outcome = with_declarations("right", "written argument 1 of kernel addresses::by_number");
  CHECK(occurrences(outcome.output, finding) == 1);
  CHECK_THAT(scenarios_of(outcome).at("number"), ContainsSubstring(finding));
}

TEST_CASE("A bad declaration is refused with its line and its cause, before the program starts") {
  using Case = std::pair<std::string, std::string>;
  const Case bad =
      GENERATE(Case{"reads argument 1 of kernel k", ":2: 'reads argument 1 of kernel k' is no declaration"},
               Case{"read argument 1 of kernel", "is no declaration"},
               Case{"read argument 0 of kernel k", "arguments count from 1"},
               Case{"read bytes 9-8 of memory from f", "ends before it begins"},
               Case{"read byte 99999999999999999999 of memory from f", "is no declaration"},
               Case{std::string{"r\0e\0", 4}, "save the file as UTF-8"});
  const Outcome outcome = with_declarations("right", "# Ours\n" + bad.first);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.output, ContainsSubstring(bad.second) && !ContainsSubstring("scenario"));
}

}  // namespace vgpu_test
