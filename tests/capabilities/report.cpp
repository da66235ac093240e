// Usage: capability_report [--exact]
//
// Tries each graph capability on the loaded HIP, and says how to grant those that passed. It fails if the
// library grants this version one that did not. With --exact it also fails if the library knows this version
// and withholds one that passed, which shows that the probes can fail.
#include <cstdlib>
#include <cstring>
#include <map>

#include "core/child.hpp"
#include "probe.hpp"
#include "streamguard/runtime/detail/hip_release.hpp"
#include "streamguard/runtime/graph_capabilities.hpp"

namespace capability_test {
namespace {

using streamguard::GraphCapabilities;

const std::map<std::string_view, void (*)()> probes = {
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

/// The rest of the last line that begins with `prefix`.
std::string last_line(const std::string& output, std::string_view prefix) {
  const std::size_t at = ("\n" + output).rfind("\n" + std::string{prefix});
  return at == std::string::npos
             ? ""
             : output.substr(at + prefix.size(), output.find('\n', at) - at - prefix.size());
}

/// This process never starts HIP, which does not survive a fork.
auto apart(void (*body)()) {
  return test::in_child([body] {
    try {
      body();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "Fault: %s\n", error.what());
      ::_exit(1);
    }
  });
}

/// Prints the probe's row.
bool passes(const char* name, bool granted, void (*probe)()) {
  const auto child = apart(probe);
  std::string outcome = "passed";
  if (child.exit_code != 0) {
    std::string why = last_line(child.output, "Fault: ");
    if (why.empty()) why = child.signal == SIGALRM ? "it hung" : "it crashed";
    const std::string what = last_line(child.output, trying_prefix);
    outcome = "failed: " + what + (what.empty() ? "" : ": ") + why;
  }
  std::printf("%-20s %-8s %s\n", name, granted ? "yes" : "no", outcome.c_str());
  return child.exit_code == 0;
}

void describe_runtime() {
  int version = 0;
  raw(hipRuntimeGetVersion(&version));
  expect(test::device_count() > 0, "HIP finds no GPU");
  std::fprintf(stderr, "Version: %d\nGPUs: %d %s\n", version, test::device_count(),
               vgpu::active() ? "virtual" : "real");
}

int report(bool exact) {
  const auto runtime = apart(describe_runtime);
  if (runtime.exit_code != 0) return std::printf("HIP does not start.\n%s", runtime.output.c_str()), 1;
  const int version = std::stoi(last_line(runtime.output, "Version: "));
  const std::string_view row = streamguard::detail::shown_on_loaded_hip(version);
  const GraphCapabilities granted = *GraphCapabilities{}.with(row);
  std::printf("Graph capabilities of HIP %d.%d.%d, which the library %s. GPUs: %s.\n\n", version / 10'000'000,
              version / 100'000 % 100, version % 100'000, row.empty() ? "does not know" : "knows",
              last_line(runtime.output, "GPUs: ").c_str());

  std::printf("%-20s %-8s %s\n", "Capability", "Granted", "Probe");
  if (!passes("baseline", true, probe_baseline)) {
    return std::printf("\nERROR: This runtime fails the baseline, so do not use graphs on it.\n"), 1;
  }
  GraphCapabilities passed;
  std::string wrong;
  std::string withheld;
  GraphCapabilities::for_each([&](const char* name, bool GraphCapabilities::*flag) {
    passed.*flag = passes(name, granted.*flag, probes.at(name));
    if (passed.*flag != granted.*flag) (granted.*flag ? wrong : withheld).append(" ").append(name);
  });

  if (!wrong.empty()) std::printf("\nERROR: The library grants what failed here:%s\n", wrong.c_str());
  if (!withheld.empty()) std::printf("\nThe library withholds what passed here:%s\n", withheld.c_str());
  std::printf(
      "\n%s\n  export STREAMGUARD_GRAPH_CAPABILITIES=%s\n",
      passed == granted ? "You need set nothing. The library's default is:" : "To use exactly what passed:",
      passed.to_string().c_str());
  return !wrong.empty() || (exact && !row.empty() && !withheld.empty()) ? 1 : 0;
}

}  // namespace
}  // namespace capability_test

int main(int argc, char** argv) {
  const bool exact = argc == 2 && std::strcmp(argv[1], "--exact") == 0;
  if (argc > 1 && !exact) return std::fprintf(stderr, "usage: %s [--exact]\n", argv[0]), 2;
  // By default HIP 5.2 has too few signals for launches behind a gate.
  ::setenv("ROC_SIGNAL_POOL_SIZE", "4096", 0);  // NOLINT(concurrency-mt-unsafe)
  return capability_test::report(exact);
}
