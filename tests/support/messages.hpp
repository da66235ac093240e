// For checks on the text of an error.
#pragma once

#include <cstdio>
#include <string>

#include "support/api.hpp"

namespace test {

/// As the library prints it.
inline std::string address_of(const void* handle) {
  char text[32];
  std::snprintf(text, sizeof text, "%p", handle);
  return text;
}

/// Shows the message if the check that this is part of fails.
inline bool mentions(const sg::Status& status, const std::string& part) {
  UNSCOPED_INFO(status.message());
  return status.message().find(part) != std::string::npos;
}

}  // namespace test
