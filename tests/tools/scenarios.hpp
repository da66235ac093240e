// Reads the output of a checked program that prints "scenario NAME" before each of its scenarios.
#pragma once

#include <map>
#include <string>

#include "child.hpp"

namespace vgpu_test {

inline constexpr int found_something = 66;
inline constexpr const char* finding = "[vgpu] finding: ";

/// The output of each scenario, by its name. The last one has the summary too.
inline std::map<std::string, std::string> scenarios_of(const Outcome& outcome) {
  const std::string mark = "\nscenario ";
  const std::string text = "\n" + outcome.output;
  std::map<std::string, std::string> all;
  for (std::size_t at = text.find(mark), next = 0; at != std::string::npos; at = next) {
    next = text.find(mark, at + 1);
    const std::size_t name = at + mark.size();
    all[text.substr(name, text.find('\n', name) - name)] = text.substr(at, next - at);
  }
  return all;
}

/// Each of so many scenarios must have a finding, with a line of `file` in it.
inline void check_all_found(const Outcome& outcome, std::size_t count, const std::string& file) {
  INFO(outcome.output.substr(0, 4000));
  CHECK(outcome.status == found_something);
  const auto all = scenarios_of(outcome);
  CHECK(all.size() == count);
  for (const auto& each : all) {
    CHECK_THAT(each.second, ContainsSubstring(finding) && ContainsSubstring(file + ":"));
  }
}

inline void check_none_found(const Outcome& outcome) {
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.output, ContainsSubstring("--check: 0 findings; it could not see into 0 of") &&
                                 !ContainsSubstring("warning"));
}

}  // namespace vgpu_test
