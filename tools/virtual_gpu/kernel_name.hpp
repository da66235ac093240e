// What a kernel's symbol says: its name in the source, and which of its pointers it only reads through.
#pragma once

#include <string>
#include <vector>

#include "metadata.hpp"
#include "text.hpp"

namespace vgpu {

struct KernelName {
  explicit KernelName(const KernelInfo& described);

  /// The pattern may stand for any form of the name, or for the template that it is an instance of.
  [[nodiscard]] bool is(const std::string& pattern) const {
    return matches(pattern, info.symbol) || matches(pattern, full) || matches(pattern, plain) ||
           matches(pattern, plain.substr(0, plain.find('<'))) || pattern == brief;
  }

  const KernelInfo& info;
  std::string full;             // as in "ns::scale<float>(float*, int)"
  std::string plain;            // as in "ns::scale<float>"
  std::string brief;            // for a report: `full`, or if that is long, as in "ns::scale<...>#5e0c41d2"
  std::vector<bool> read_only;  // for each argument
};

}  // namespace vgpu
