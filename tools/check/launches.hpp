// Finds the memory that a launch of a kernel uses, and counts the launches that use more than can be found.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "kernel_uses.hpp"
#include "memory_rules.hpp"

namespace vgpu::check {

class Launches {
 public:
  explicit Launches(MemoryRules& memory) : memory_{memory} {}

  void use(const Disassembler& disassembler) { disassembler_ = &disassembler; }

  /// Applies the rules of memory to a kernel's work, as MemoryRules::admit does.
  void admit(const Work& work, Deed& deed);

  /// For work that came from a call that the checker does not stand in front of.
  static void count_unseen(const Work& work);

 private:
  enum class Found : std::uint8_t { nothing, known_memory, other_memory };

  // These return whether they have found all that the kernel uses.
  bool admit_slots(const KernelUses& uses, const char* arguments, Deed& deed);
  bool admit_gemm(const Gemm& gemm, const Work& work, Deed& deed);
  bool admit_rccl(const Work& work, Deed& deed);

  static void count_blind(const Work& work);

  MemoryRules& memory_;
  const Disassembler* disassembler_ = nullptr;
  std::unordered_map<const KernelName*, KernelUses> uses_;
  std::vector<Found> found_;  // for each slot; kept for its memory
};

}  // namespace vgpu::check
