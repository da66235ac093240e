// streamguard-capabilities: reads the options, and turns the report into an exit status.
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>
#include <string_view>

#include "report.hpp"

namespace {

constexpr int runtime_is_faulty = 1;
constexpr int bad_usage = 2;
constexpr int cannot_probe = 3;

constexpr const char* usage = R"(Usage: streamguard-capabilities [--timeout=SECONDS]

Tries each of streamguard's graph capabilities on the installed HIP and on GPU 0, and prints the value of
STREAMGUARD_GRAPH_CAPABILITIES that grants those that passed. Each probe has a process of its own, and one
that crashes or hangs has failed. A faulty runtime can hang the GPU too, so choose an idle one.

  --timeout=SECONDS  how long one step of a probe may take (default 30)
  --help

HIP_VISIBLE_DEVICES chooses another GPU, and LD_LIBRARY_PATH another HIP, such as a Python wheel's. The result
holds only for that HIP and that kind of GPU. Without a GPU, run this command under streamguard-run.

The exit status is 1 if HIP fails what the library trusts it with by default, 2 for a bad argument, and 3 if
nothing could be tried, as when there is no GPU.
)";

int fail(int status, const std::string& message) {
  std::fprintf(stderr, "streamguard-capabilities: %s%s\n", message.c_str(),
               status == bad_usage ? "; see streamguard-capabilities --help" : "");
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  constexpr std::string_view timeout = "--timeout=";
  int seconds = 30;
  for (int i = 1; i < argc; ++i) {
    const std::string_view argument = argv[i];
    if (argument == "--help" || argument == "-h") {
      std::fputs(usage, stdout);
      return 0;
    }
    if (argument.substr(0, timeout.size()) != timeout)
      return fail(bad_usage, "unknown argument '" + std::string{argument} + "'");
    const char* const end = argument.data() + argument.size();
    const auto [stop, error] = std::from_chars(argument.data() + timeout.size(), end, seconds);
    if (error != std::errc{} || stop != end || seconds < 1)
      return fail(bad_usage, "--timeout needs a whole number of seconds, from 1");
  }
  // By default HIP 5.2 has too few signals for launches behind a gate.
  ::setenv("ROC_SIGNAL_POOL_SIZE", "4096", 0);
  try {
    return capabilities::report(std::chrono::seconds{seconds}) ? 0 : runtime_is_faulty;
  } catch (const std::exception& error) {
    return fail(cannot_probe, error.what());
  }
}
