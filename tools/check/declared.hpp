// Applies the user's declarations. Where several fit, the last one holds.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "allocations.hpp"
#include "declarations.hpp"

namespace vgpu::check {

/// Changes a kernel's use as a declaration says, if there is one. Returns whether it is still to be checked.
inline bool amend(std::optional<Declaration::Use> declared, bool& writes, Route& route) {
  using Said = Declaration::Use;
  writes = declared == Said::written || (writes && declared != Said::read);
  route.is_shared = declared ? declared == Said::shared : route.is_shared;
  return declared != Said::unchecked;
}

class Declared {
 public:
  /// A file that cannot be read ends the process.
  Declared();

  /// For the address at that byte of an argument.
  [[nodiscard]] std::optional<Declaration::Use> use_of(const KernelName& kernel, unsigned argument,
                                                       std::uint64_t byte) const;
  /// For a kernel's use of these bytes.
  std::optional<Declaration::Use> use_of(const Allocation& allocation, Range range) {
    return names_memory_ ? find(allocation, range) : std::nullopt;
  }

 private:
  std::optional<Declaration::Use> find(const Allocation& allocation, Range range);
  [[nodiscard]] Declaration::Use apply(std::size_t index) const;

  std::vector<Declaration> all_;
  bool names_memory_ = false;
  std::map<const Site*, std::vector<std::size_t>> by_site_;  // those that name memory from there
};

}  // namespace vgpu::check
