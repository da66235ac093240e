// How the checker, a library of its own, watches the virtual GPUs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kernel_name.hpp"
#include "transfer.hpp"
#include "values.hpp"

namespace vgpu {

struct Access {
  enum class Mode { read, write, atomic };

  Mode mode;
  Pitched where;
  Extent extent;
};

/// A packet, or a task of the copy engine. Signals are known by their addresses.
struct Work {
  enum class Kind { nothing, kernel, copy, fill, values };

  Kind kind = Kind::nothing;
  const KernelName* kernel = nullptr;  // lasts as long as the process
  const char* arguments = nullptr;     // of the kernel
  std::array<unsigned, 3> threads{};   // of its grid
  int gpu = 0;
  unsigned queue = 0;            // from 1; 0 is the copy engine
  std::vector<Access> accesses;  // none for a kernel
  std::vector<const void*> waits_for;
  const void* completion = nullptr;
  const void* id = nullptr;  // of Kind::values: unique until it has run
  std::size_t value_waits = 0;

  /// Keeps the vectors' memory.
  void reset(int new_gpu, unsigned new_queue, const void* new_completion) {
    kind = Kind::nothing;
    kernel = nullptr;
    gpu = new_gpu;
    queue = new_queue;
    accesses.clear();
    waits_for.clear();
    completion = new_completion;
    value_waits = 0;
  }

  void add(const Transfer& transfer) {
    kind = transfer.pattern_bytes != 0 ? Kind::fill : Kind::copy;
    if (kind == Kind::copy) {
      accesses.push_back({Access::Mode::read, transfer.from, transfer.extent});
    }
    accesses.push_back({Access::Mode::write, transfer.to, transfer.extent});
  }
};

class Observer {
 public:
  // These come on the thread that called HIP, within that call.

  /// Before a code object is loaded for that processor.
  virtual void loading_code(const std::string& processor) = 0;
  /// Before the work can start.
  virtual void submitted(const Work& work) = 0;
  /// Returns the value that HIP gets to see.
  virtual std::int64_t loaded(const void* signal, std::int64_t value) = 0;
  virtual void awaits(const void* signal) = 0;
  /// Returns what the handler thread is to do before it runs the handler, which may be empty.
  virtual std::function<void()> handler_added(const void* signal) = 0;

  // These come on any thread.

  /// A write of `word` is about to happen, or a wait has ended at it.
  virtual void reached(const void* id, const ValueOperation& operation, std::uint64_t word) = 0;
  /// The range may now be given to something else.
  virtual void recycled(const void* start, std::size_t bytes) = 0;

 protected:
  ~Observer() = default;
};

/// What an observer may ask, also while it is being told of work.
struct Inspection {
  int (*gpu_holding)(const void* address);  // negative for other memory
  bool (*open_to_peers)(const void* address);
  int (*gpu_at)(unsigned pci_domain, unsigned pci_bus);
};

/// Call it at most once, before HIP starts. Freed memory is then set aside for a long time.
extern "C" const Inspection* vgpu_observe(Observer* new_observer);

/// Within the virtual GPUs: null unless the run is checked.
inline Observer* observer = nullptr;

}  // namespace vgpu
