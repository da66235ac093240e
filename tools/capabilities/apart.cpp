#include "apart.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <system_error>
#include <thread>

namespace capabilities {
namespace {

/// The child shares this with its parent. An exit status would not do, since a runtime may call exit itself.
struct Progress {
  enum class End { none, returned, threw };

  std::atomic<unsigned> steps;
  char step[256];
  End end;
};

Progress* progress = nullptr;

void require(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error{errno, std::generic_category(), call};
}

/// A file in memory, which a child can write without waiting for a reader.
class MemoryFile {
 public:
  MemoryFile() { require(descriptor >= 0, "memfd_create"); }
  ~MemoryFile() { ::close(descriptor); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  [[nodiscard]] bool write(const std::string& text) const {
    return ::write(descriptor, text.data(), text.size()) == static_cast<ssize_t>(text.size());
  }

  [[nodiscard]] std::string read() const {
    std::string text(static_cast<std::size_t>(::lseek(descriptor, 0, SEEK_END)), '\0');
    require(::pread(descriptor, text.data(), text.size(), 0) == static_cast<ssize_t>(text.size()), "pread");
    return text;
  }

  const int descriptor = ::memfd_create("streamguard-capabilities", MFD_CLOEXEC);
};

[[noreturn]] void be_child(const std::function<std::string()>& body, const MemoryFile& text,
                           const MemoryFile& output) {
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(output.descriptor, STDOUT_FILENO);
  ::dup2(output.descriptor, STDERR_FILENO);
  try {
    if (text.write(body())) progress->end = Progress::End::returned;
  } catch (const std::exception& error) {
    if (text.write(error.what())) progress->end = Progress::End::threw;
  }
  ::_exit(0);
}

/// Returns the child's status, or nothing once a step has taken longer than `limit`.
std::optional<int> wait_for(pid_t child, std::chrono::seconds limit) {
  using Clock = std::chrono::steady_clock;
  unsigned steps = 0;
  for (auto deadline = Clock::now() + limit; Clock::now() < deadline;) {
    int status = 0;
    const pid_t ended = ::waitpid(child, &status, WNOHANG);
    require(ended >= 0, "waitpid");
    if (ended == child) return status;
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
    if (steps != progress->steps) {
      steps = progress->steps;
      deadline = Clock::now() + limit;
    }
  }
  return std::nullopt;
}

}  // namespace

Outcome run_apart(const std::function<std::string()>& body, std::chrono::seconds limit) {
  const MemoryFile text;
  const MemoryFile output;
  void* const shared =
      ::mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(shared != MAP_FAILED, "mmap");
  progress = new (shared) Progress{};
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, a child's status would be lost.
  std::fflush(nullptr);
  const pid_t child = ::fork();
  require(child >= 0, "fork");
  if (child == 0) be_child(body, text, output);

  const std::optional<int> status = wait_for(child, limit);
  std::string fault;
  if (!status) {
    ::kill(child, SIGKILL);
    wait_for(child, limit);  // A process that is stuck in the driver may never end.
    fault = "it hung for " + std::to_string(limit.count()) + " s";
  } else if (WIFSIGNALED(*status)) {
    fault = std::string{"it crashed ("} + ::strsignal(WTERMSIG(*status)) + ")";
  } else if (progress->end == Progress::End::threw) {
    fault = text.read();
  } else if (progress->end == Progress::End::none || WEXITSTATUS(*status) != 0) {
    fault = "it exited early with status " + std::to_string(WEXITSTATUS(*status));
  }
  const bool returned = fault.empty() && progress->end == Progress::End::returned;
  const std::string step = progress->step;
  ::munmap(shared, sizeof(Progress));
  return {returned, returned ? text.read() : step + (step.empty() ? "" : ": ") + fault, output.read()};
}

void trying(const std::string& step) {
  std::snprintf(progress->step, sizeof progress->step, "%s", step.c_str());
  ++progress->steps;
}

}  // namespace capabilities
