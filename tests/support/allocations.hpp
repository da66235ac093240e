// Counts heap allocations, to show that a steady state makes none.
#pragma once

#include <cstddef>

namespace test {

/// Counts this thread's calls of operator new since construction, except those inside vendor calls. Under
/// ASan and TSan it counts malloc as well. Catch2's macros allocate, so read the count before asserting.
class Allocations {
 public:
  Allocations();
  [[nodiscard]] std::size_t count() const;

 private:
  std::size_t start_;
};

}  // namespace test
