// Words each finding and prints it, unless it has been printed or is suppressed.
#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "allocations.hpp"
#include "operation.hpp"
#include "settings.hpp"

namespace vgpu::check {

class Findings {
 public:
  void race(const Use& earlier, const Use& later, const Allocation& allocation, std::uintptr_t address);
  void use_after_free(const Use& use, const Allocation& allocation, const Life& freed,
                      std::uintptr_t address);
  void wrong_gpu(const Use& use, const Allocation& allocation, std::uintptr_t address);
  void new_owner(const Use& use, const Allocation& allocation, const Life& former, std::uintptr_t address);
  /// `was_capturing` is said of the work's own stream.
  void left_out(const Operation& work, bool was_capturing, const Operation& capture);
  void resized(const Operation& captured, const std::array<unsigned, 3>& asked, const Operation& replayed,
               const std::array<unsigned, 3>& got);

 private:
  enum class Kind { race, use_after_free, wrong_gpu, new_owner, left_out, resized };
  using Identity = std::tuple<Work::Kind, const KernelName*, const Site*>;

  /// Whether a finding between these two is yet to be printed.
  bool is_news(Kind kind, const Operation& one, const Operation& other);
  [[nodiscard]] bool suppressed(const Operation& operation) const;

  std::vector<std::string> suppressions_ = settings::lines_of(settings::suppress);
  std::set<std::tuple<Kind, Identity, Identity>> met_;
  std::set<std::tuple<Kind, std::vector<std::string>, std::vector<std::string>>> printed_;
};

}  // namespace vgpu::check
