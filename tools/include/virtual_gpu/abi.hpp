// What the virtual GPUs export besides HSA. Programs reach it through the other headers.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>

namespace vgpu {

struct Dim3 {
  unsigned x, y, z;
};

/// One launch of a kernel. Its pointers are valid until the stand-in that got it returns.
struct Launch {
  Dim3 grid;  ///< In blocks.
  Dim3 block;
  Dim3 threads;  ///< In the whole launch. One that was sized in threads may end with partial blocks.
  unsigned dynamic_shared_bytes;
  int device;
  const char* name;    ///< As in the source, with template arguments and parameters: "scale<int>(int*, int)".
  const char* symbol;  ///< As in the code object. It is the name of a kernel in assembly or with C linkage.
  /// The kernel's own arguments, laid out as it reads them, with zeroes between them. The padding inside a
  /// struct is whatever the caller left there.
  const char* arguments;
  std::size_t argument_bytes;
};

namespace detail {

/// Only a stand-in's has a name and a count of argument bytes.
struct Dispatch : Launch {
  const std::uint32_t* offsets;  // of each argument in `arguments`
  void (*note)(unsigned label);
};

/// A kernel's host twin. It stays at one address from add_twin to remove_twin.
struct Twin {
  const char* symbol;  // as in the code object
  const char* name;    // as in the source
  const char* file;    // twins of one symbol from one file are interchangeable
  const std::uint32_t* argument_sizes;
  std::size_t argument_count;
  void (*run)(const Dispatch&);
};

struct StandIn {
  const char* pattern;
  const std::uint32_t* argument_sizes;
  std::size_t argument_count;
  void (*run)(const StandIn& self, const Dispatch&);
};

struct Api {
  int (*device_of)(const void*);
  long (*live_signals)();
  long (*live_queues)();
  long (*allocated_bytes)();
  long (*kernel_runs)(const char* name, int device);
  void (*add_twin)(const Twin*);
  void (*remove_twin)(const Twin*);
  void (*forget_notes)();
  long (*noted)(unsigned label);
  bool (*follows)(unsigned later, unsigned earlier);
  void (*add_stand_in)(const StandIn*);
  long (*unreleased_kernels)(int device);
  long (*queued_packets)();
};

/// Null on real GPUs. Not cached, because a static here would keep a plugin from unloading. The symbol's
/// number changes with the layout of the structs above.
inline const Api* api() { return static_cast<const Api*>(dlsym(RTLD_DEFAULT, "vgpu_api_4")); }

}  // namespace detail
}  // namespace vgpu
