// Runs a command and collects what it prints.
#pragma once

#include <sys/wait.h>

#include <cstdio>
#include <string>

#include "support/catch.hpp"

namespace vgpu_test {

using Catch::Matchers::ContainsSubstring;

struct Outcome {
  int status;  // as a shell gives it
  std::string output;
};

inline Outcome run_command(const std::string& command) {
  FILE* const pipe = popen(("ulimit -c 0; " + command + " 2>&1").c_str(), "r");
  REQUIRE(pipe != nullptr);
  std::string output;
  for (int c = std::fgetc(pipe); c != EOF; c = std::fgetc(pipe)) {
    output += static_cast<char>(c);
  }
  const int status = pclose(pipe);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output};
}

inline std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += part.size()) {
    ++count;
  }
  return count;
}

}  // namespace vgpu_test
