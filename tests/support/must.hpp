// Steps that a test cannot go on without. They throw and use none of Catch2's macros, so they work at any
// depth of helper and on any thread.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "support/api.hpp"

namespace test {

/// Where a check was made, as a default argument.
struct Where {
  explicit Where(const char* in = __builtin_FILE(), int at = __builtin_LINE()) : file{in}, line{at} {}
  const char* file;
  int line;
};

[[noreturn]] inline void give_up(const std::string& why, Where where = Where{}) {
  const std::string file = where.file;
  throw std::runtime_error{file.substr(file.rfind('/') + 1) + ":" + std::to_string(where.line) + ": " + why};
}

inline void must(const sg::Status& status, Where where = Where{}) {
  if (!status.ok()) give_up(status.message(), where);
}

inline void must(GPU(Error_t) error, Where where = Where{}) {
  if (error != GPU(Success)) give_up(std::string{"a raw call failed: "} + GPU(GetErrorName)(error), where);
}

template <class T>
T must(sg::Result<T> result, Where where = Where{}) {
  must(result.error(), where);
  return *std::move(result);
}

}  // namespace test
