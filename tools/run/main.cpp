// streamguard-run: starts a program with the virtual GPUs, and the checker if asked, preloaded.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <string>

#include "../check/tally.hpp"
#include "messages.hpp"
#include "settings.hpp"

namespace {

namespace fs = std::filesystem;
namespace settings = vgpu::settings;

constexpr int bad_usage = 2;
constexpr int found_something = 66;
constexpr int cannot_start = 127;

constexpr const char* usage = R"(Usage: streamguard-run [OPTION...] PROGRAM [ARGUMENT...]

Runs a program, with the HIP runtime that it was linked to, on virtual GPUs. No AMD hardware is used.

  --check                 report missing waits, stale or foreign memory, and work that a capture loses
  --declare=FILE          with --check: read from the file what kernels do with an argument or with memory
  --suppress=NAME         with --check: drop the findings that involve this kernel, function or FILE:LINE
  --skip-unknown-kernels  let a kernel that has no host twin or stand-in compute nothing
  --stand-ins=LIBRARY     load a shared library that calls vgpu::stand_in
  --help

NAME may hold the wildcards of a shell. VGPU_COUNT sets the number of GPUs (default 2). VGPU_ARCH must
name one architecture that the program was compiled for (default gfx906). VGPU_MEMORY sets the memory of
every GPU, as in 16GiB, or of each, as in 16GiB,512MiB (default 4GiB).
The exit status is 66 after a finding, and otherwise the program's.
)";

[[noreturn]] void fail(int status, const std::string& message) {
  vgpu::say("error: " + message + (status == bad_usage ? "; see streamguard-run --help" : ""));
  std::_Exit(status);
}

void prepend(const char* variable, const std::string& item, char separator = ':') {
  const char* const rest = std::getenv(variable);
  setenv(variable, (rest != nullptr && *rest != '\0' ? item + separator + rest : item).c_str(), 1);
}

struct Options {
  bool check = false;
  char** command = nullptr;
};

/// Puts the options that the libraries read in the environment.
Options read_options(char** arguments) {
  Options options;
  std::string needs_check;
  std::string stand_ins;
  std::string declarations;
  for (; *arguments != nullptr && **arguments == '-'; ++arguments) {
    const std::string option = *arguments;
    const std::string name = option.substr(0, option.find('='));
    const std::string value = option.substr(std::min(name.size() + 1, option.size()));
    if (option == "--") {
      ++arguments;
      break;
    }
    if (option == "--help" || option == "-h") {
      static_cast<void>(std::fputs(usage, stdout));
      std::exit(EXIT_SUCCESS);
    } else if (option == "--check") {
      options.check = true;
    } else if (option == "--skip-unknown-kernels") {
      setenv(settings::skip_unknown_kernels, "1", 1);
    } else if (name != "--suppress" && name != "--declare" && name != "--stand-ins") {
      fail(bad_usage, "unknown option '" + option + "'");
    } else if (value.empty() || value.find('\n') != std::string::npos) {
      fail(bad_usage, name + " needs a value of one line, after an equals sign");
    } else if (name == "--suppress") {
      prepend(settings::suppress, value, '\n');
      needs_check = name;
    } else if (name == "--declare") {
      declarations += fs::absolute(value).string() + "\n";
      needs_check = name;
    } else {
      stand_ins += fs::absolute(value).string() + "\n";
    }
  }
  if (!stand_ins.empty()) {
    setenv(settings::stand_ins, stand_ins.c_str(), 1);
  }
  if (!needs_check.empty() && !options.check) {
    fail(bad_usage, needs_check + " needs --check");
  }
  if (options.check) {
    setenv(settings::declare, declarations.c_str(), 1);
  }
  if (*arguments == nullptr) {
    fail(bad_usage, "name a program to run");
  }
  options.command = arguments;
  return options;
}

void set_up(bool check) {
  const fs::path folder =
      (fs::read_symlink("/proc/self/exe").parent_path() / VGPU_LIBRARY_FOLDER).lexically_normal();
  if (folder.string().find_first_of(":;") != std::string::npos) {
    fail(cannot_start,
         "the loader cannot search " + folder.string() + ", which has a colon or semicolon in its name");
  }
  // LD_PRELOAD cannot hold a path with a space, so it gets bare names.
  prepend("LD_LIBRARY_PATH", folder);
  const auto preload = [&](const char* library) {
    if (!fs::exists(folder / library)) {
      fail(cannot_start, (folder / library).string() + " is missing");
    }
    prepend("LD_PRELOAD", library);
  };
  preload(VGPU_RUNTIME_LIBRARY);
  if (check) {
    preload(VGPU_CHECK_LIBRARY);
    // The branches of a graph would be ordered by a hardware queue that they happened to share.
    setenv("GPU_MAX_HW_QUEUES", "256", 1);
    // Each call must write its own packets, and not leave them to another thread.
    setenv("AMD_DIRECT_DISPATCH", "1", 1);
  }
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
  // HIP is not instrumented, so its own synchronization is invisible.
  prepend("TSAN_OPTIONS", "ignore_noninstrumented_modules=1");
}

[[noreturn]] void become(char** command) {
  execvp(command[0], command);
  fail(cannot_start, "cannot run '" + std::string{command[0]} + "': " + std::strerror(errno));
}

pid_t child = 0;

/// Returns the status as a shell would.
int run_as_child(char** command) {
  sigset_t passed_on{};
  sigset_t before{};
  sigemptyset(&passed_on);
  constexpr std::array signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
  for (const int number : signals) {
    sigaddset(&passed_on, number);
  }
  sigprocmask(SIG_BLOCK, &passed_on, &before);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  child = fork();
  if (child < 0) {
    fail(cannot_start, std::string{"cannot fork: "} + std::strerror(errno));
  }
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    become(command);
  }
  struct sigaction pass_on {};
  pass_on.sa_flags = SA_SIGINFO | SA_RESTART;
  pass_on.sa_sigaction = [](int number, siginfo_t* info, void* /*context*/) {
    if (info->si_code != SI_KERNEL) {  // a terminal signals the child itself
      kill(child, number);
    }
  };
  for (const int number : signals) {
    sigaction(number, &pass_on, nullptr);
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) {
    vgpu::say(std::string{command[0]} + " was ended by a signal: " + strsignal(WTERMSIG(status)));
    return 128 + WTERMSIG(status);
  }
  return WEXITSTATUS(status);
}

void sum_up(const vgpu::check::Tally& tally, const std::vector<vgpu::check::Declaration>& declarations) {
  for (std::size_t i = 0; i < declarations.size(); ++i) {
    if (!tally.applied[i]) {
      vgpu::say("warning: the declaration at " + declarations[i].place +
                " fits nothing that ran; check its name and numbers");
    }
  }
  if (!tally.saw_work) {
    vgpu::say("warning: --check saw no call of HIP's that gave a GPU work, so nothing was checked");
  }
  vgpu::say("--check: " + vgpu::counted(tally.findings, "finding", "findings") + "; it could not see into " +
            std::to_string(tally.blind_launches) + " of " +
            vgpu::counted(tally.launches, "launch", "launches"));
}

int run_checked(char** command) {
  const auto declarations = vgpu::check::read_declarations(settings::lines_of(settings::declare));
  std::string path = fs::absolute(fs::temp_directory_path() / "streamguard-tally-XXXXXX");
  const auto* const tally =
      mkostemp(path.data(), O_CLOEXEC) >= 0 ? vgpu::check::Tally::map(path.c_str()) : nullptr;
  if (tally == nullptr) {
    fail(cannot_start, "cannot create " + path + ": " + std::strerror(errno));
  }
  setenv(settings::tally, path.c_str(), 1);
  const int status = run_as_child(command);
  unlink(path.c_str());
  if (tally->findings != 0 || status != cannot_start) {
    sum_up(*tally, declarations);
  }
  return tally->findings != 0 ? found_something : status;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  try {
    const Options options = read_options(argv + 1);
    set_up(options.check);
    if (options.check) {
      return run_checked(options.command);
    }
    become(options.command);
  } catch (const fs::filesystem_error& error) {
    fail(cannot_start, error.what());
  } catch (const std::runtime_error& error) {
    vgpu::say(std::string{"error: "} + error.what());
    return bad_usage;
  }
}
