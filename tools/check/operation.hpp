// What the checker remembers of a kernel, a copy or a free: enough to name it in a report.
#pragma once

#include <cstdint>
#include <string>

#include "observer.hpp"
#include "site.hpp"

namespace vgpu::check {

struct Operation {
  static constexpr int no_stream = -1;
  static constexpr int null_stream = 0;  // others are numbered from 1 as they are created

  const char* call = nullptr;  // HIP's function
  const Site* site = nullptr;
  int stream = no_stream;
  Work::Kind kind = Work::Kind::nothing;  // `nothing` allocates or frees
  const KernelName* kernel = nullptr;
  int gpu = 0;
  unsigned queue = 0;
  std::uint64_t graph_launch = 0;  // from 1; 0 outside graphs
  const void* graph = nullptr;
  std::uint64_t tick = 0;  // rises with each operation
};

/// How a kernel comes by an address.
struct Route {
  /// What says that the kernel writes there: a lack of knowledge, a store in its code, or a library's
  /// convention.
  enum class Basis : std::uint8_t { guess, code, convention };

  std::uint16_t argument = 0;  // from 1; 0 in other work
  std::uint16_t byte = 0;      // of the argument
  bool in_struct = false;
  bool in_table = false;  // to which the argument points
  Basis basis = Basis::guess;
  bool is_shared = false;  // Two such uses do not race, as two with atomics do not.

  [[nodiscard]] std::string name() const {
    return (in_struct ? "byte " + std::to_string(byte) + " of " : "") + "argument " +
           std::to_string(argument);
  }
};

/// An operation's part in a finding.
struct Use {
  Operation operation;
  bool writes = false;
  Route route{};
};

}  // namespace vgpu::check
