// Turns a call stack into functions and lines, with addr2line.
#pragma once

#include <string>
#include <vector>

#include "site.hpp"

namespace vgpu::check {

struct SourceLine {
  std::string function;  // without parameters; empty if unknown
  std::string place;     // "file:line", or "module+offset" without debug information
  bool exact;            // whether it is the former
  std::string
      library{};  // its module, if that is the system's or has no debug information; never the program
};

/// Innermost first, with inlined functions, as far as main.
const std::vector<SourceLine>& source_lines(const Site& site);

/// Whether the pattern names one of the site's functions, or one of its lines as "file:line".
bool passes_through(const Site& site, std::string pattern);

}  // namespace vgpu::check
