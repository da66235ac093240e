#include "report.hpp"

#include <cstdio>
#include <cstdlib>
#include <map>

#include "compiler.hpp"
#include "probe.hpp"
#include "streamguard/runtime/detail/hip_release.hpp"
#include "streamguard/runtime/graph_capabilities.hpp"

namespace capabilities {
namespace {

using streamguard::GraphCapabilities;

constexpr const char* variable = "STREAMGUARD_GRAPH_CAPABILITIES";

const std::map<std::string_view, void (*)()> probes = {
    {"baseline", probe_baseline},
    {"branches", probe_branches},
    {"children", probe_children},
    {"allocations", probe_allocations},
    {"kernel_updates", probe_kernel_updates},
    {"fill_updates", probe_fill_updates},
    {"device_copy_updates", probe_device_copy_updates},
    {"copy_updates", probe_copy_updates},
    {"child_updates", probe_child_updates},
    {"recording_updates", probe_recording_updates},
    {"conditionals", [] { expect(false, "the library has no use for it on HIP"); }},
    {"host_nodes", probe_host_nodes},
};

struct Machine {
  int hip_version;
  int gpus;
  char architecture[sizeof hipDeviceProp_t::gcnArchName];  // of GPU 0
};

/// Returns the bytes of a Machine, and then the code of the kernels.
std::string look_at_machine() {
  Machine machine{};
  const hipError_t error = hipGetDeviceCount(&machine.gpus);
  if (error != hipSuccess || machine.gpus == 0) {
    throw std::runtime_error{std::string{"HIP finds no GPU ("} + hipGetErrorName(error) + "). " +
                             (vgpu::active() ? "Check VGPU_COUNT and HIP_VISIBLE_DEVICES."
                                             : "Check HIP_VISIBLE_DEVICES and your access to /dev/kfd, or "
                                               "run this command under streamguard-run.")};
  }
  raw(hipRuntimeGetVersion(&machine.hip_version));
  hipDeviceProp_t properties{};
  raw(hipGetDeviceProperties(&properties, 0));
  std::copy_n(properties.gcnArchName, sizeof machine.architecture, machine.architecture);
  trying("compiling the kernels");
  const std::string code = compile_kernels(machine.architecture);
  trying("loading the kernels");
  load_kernels(code);
  return std::string{reinterpret_cast<const char*>(&machine), sizeof machine} + code;
}

/// Prints the probe's row.
bool passes(const char* name, bool granted, const std::string& code, std::chrono::seconds step_limit) {
  const auto probe = [&] {
    load_kernels(code);
    probes.at(name)();
    return "passed";
  };
  const Outcome outcome = run_apart(probe, step_limit);
  std::printf("%-20s %-8s %s%s\n", name, granted ? "yes" : "no",
              outcome.returned ? "" : "failed: ", outcome.text.c_str());
  return outcome.returned;
}

/// Returns the names of the capabilities that only `first` has, each after a blank.
std::string names_beyond(const GraphCapabilities& first, const GraphCapabilities& second) {
  std::string names;
  GraphCapabilities::for_each([&](const char* name, bool GraphCapabilities::*flag) {
    if (first.*flag && !(second.*flag)) names.append(" ").append(name);
  });
  return names;
}

void print_setting(GraphCapabilities passed, const GraphCapabilities& granted) {
  if (passed.branches && !vgpu::active()) {
    passed.branches = false;
    std::printf("\nThe setting leaves out branches, since on a real GPU the probe can miss a lost edge.\n");
  }
  const std::string withheld = names_beyond(passed, granted);
  if (!withheld.empty()) std::printf("\nThe library withholds what passed here:%s\n", withheld.c_str());
  const char* const current = std::getenv(variable);
  if (current) std::printf("\n%s is now '%s', which the probes ignore.\n", variable, current);
  std::printf("\n%s\n  export %s=%s\n",
              passed == granted && !current ? "You need set nothing. The library's default is:"
                                            : "To use what passed:",
              variable, passed.to_string().c_str());
}

}  // namespace

bool report(std::chrono::seconds step_limit) {
  // A compiler that is read from a cold disk is slow.
  const Outcome start = run_apart(look_at_machine, std::max(step_limit, std::chrono::seconds{120}));
  if (!start.returned) {
    std::fputs(start.output.c_str(), stderr);
    throw std::runtime_error{start.text};
  }
  Machine machine{};
  const std::string code =
      start.text.substr(start.text.copy(reinterpret_cast<char*>(&machine), sizeof machine));

  const int version = machine.hip_version;
  const std::string_view row = streamguard::detail::shown_on_loaded_hip(version);
  const GraphCapabilities granted = *GraphCapabilities{}.with(row);
  std::printf("HIP %d.%d.%d, which the library %s: %s\n", version / 10'000'000, version / 100'000 % 100,
              version % 100'000, row.empty() ? "does not know" : "knows", hip_library().c_str());
  std::printf("GPU 0 of %d: %s%s\n\n", machine.gpus, machine.architecture,
              vgpu::active() ? ", virtual; no AMD hardware is in use" : "");

  std::printf("%-20s %-8s %s\n", "Capability", "Default", "Probe");
  if (!passes("baseline", true, code, step_limit)) {
    std::printf("\nERROR: This runtime fails the baseline, so do not use graphs on it.\n");
    return false;
  }
  GraphCapabilities passed;
  GraphCapabilities::for_each([&](const char* name, bool GraphCapabilities::*flag) {
    passed.*flag = passes(name, granted.*flag, code, step_limit);
  });

  const std::string wrong = names_beyond(granted, passed);
  if (!wrong.empty()) std::printf("\nERROR: The library grants what failed here:%s\n", wrong.c_str());
  print_setting(passed, granted);
  return wrong.empty();
}

}  // namespace capabilities
