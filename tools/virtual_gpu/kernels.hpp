// Runs a dispatched kernel on the host: as HIP's own, as a stand-in, or as its twin.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "builtin_kernels.hpp"
#include "common.hpp"
#include "kernel_name.hpp"
#include "metadata.hpp"
#include "observer.hpp"
#include "virtual_gpu/abi.hpp"

namespace vgpu {

struct Twins;

/// Its address is the "kernel object" of a dispatch packet.
class Kernel {
 public:
  /// Equal descriptions share one Kernel, which is never destroyed: HIP unloads code with launches queued.
  static const Kernel& get(const KernelInfo& info);

  /// Ends the process if the packet names no kernel.
  static const Kernel& of(const hsa_kernel_dispatch_packet_t& packet);

  explicit Kernel(KernelInfo info);

  /// Ends the process unless exactly one body fits the kernel, or there is none and that is allowed.
  void run(const hsa_kernel_dispatch_packet_t& packet, int device, void (*note)(unsigned)) const;

  /// Adds what the launch will do to memory.
  void describe(const hsa_kernel_dispatch_packet_t& packet, Work& work) const;

 private:
  detail::Dispatch dispatch_of(const hsa_kernel_dispatch_packet_t& packet, int device,
                               void (*note)(unsigned)) const;
  const KernelName& name() const;
  const detail::StandIn* stand_in() const;
  void run_stand_in(const detail::StandIn& stand_in, detail::Dispatch dispatch) const;
  void skip() const;

  KernelInfo info_;
  BuiltinKernel builtin_;
  /// Stored last and loaded first. HIP passes this object from the thread that loaded it to others under
  /// locks that TSan cannot see.
  std::atomic<Twins*> twins_{nullptr};

  // Worked out at need, since a library has thousands of kernels and launches few.
  mutable std::once_flag named_;
  mutable std::optional<KernelName> name_;
  mutable std::mutex mutex_;  // guards the rest
  mutable std::size_t stand_ins_searched_ = 0;
  mutable const detail::StandIn* stand_in_ = nullptr;
  mutable std::atomic<unsigned long>* skipped_ = nullptr;
};

void add_twin(const detail::Twin* twin);

/// Waits for running launches of the twin, since its code is about to be unloaded.
void remove_twin(const detail::Twin* twin);

long count_runs(const char* name, int device);

}  // namespace vgpu
