#pragma once

#include <cstdlib>
#include <string>

#include "support/catch.hpp"

namespace test {

/// The number in an environment variable, such as the count of a random test's seeds.
inline unsigned setting(const char* name, unsigned otherwise) {
  const char* const text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  if (text == nullptr) return otherwise;
  const std::string digits = text;
  if (digits.empty() || digits.size() > 9 || digits.find_first_not_of("0123456789") != std::string::npos) {
    FAIL(name << " is \"" << digits << "\"; expected a whole number of at most nine digits");
  }
  return static_cast<unsigned>(std::stoul(digits));
}

}  // namespace test
