// The addresses that the program has uploaded to a GPU, as for a batch of matrices. They are noted when the
// copy is submitted, since it may not have run when the kernel that reads them is.
#pragma once

#include <cstdint>
#include <map>

#include "allocations.hpp"

namespace vgpu::check {

class Tables {
 public:
  void note_upload(Range to, const char* from, const Allocations& allocations);

  void overwritten(Range range) {
    if (!entries_.empty()) {
      entries_.erase(entries_.upper_bound(range.begin - sizeof(void*)), entries_.lower_bound(range.end));
    }
  }

  /// Returns the address that lies at `place`, or 0 if that is not known.
  [[nodiscard]] std::uintptr_t entry(std::uintptr_t place, const Allocations& allocations) const;
  /// Whether another address follows that place closely.
  [[nodiscard]] bool goes_on(std::uintptr_t place, const Allocations& allocations) const;

 private:
  std::map<std::uintptr_t, std::uintptr_t> entries_;  // by place
};

}  // namespace vgpu::check
