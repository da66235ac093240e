// Runs code in a child process: for what aborts, and for what follows a fork.
#pragma once

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <string>

namespace test {

struct Child {
  int signal = 0;  ///< The one that ended it, if any.
  int exit_code = -1;
  std::string output;  ///< What it wrote to stderr.
};

/// The child exits with 0 when `body` returns, and is ended after 30 seconds. `body` must not assert.
inline Child in_child(const std::function<void()>& body) {
  std::array<int, 2> ends{};
  std::fflush(nullptr);
  if (::pipe(ends.data()) != 0) throw std::runtime_error{"pipe failed"};
  const pid_t id = ::fork();
  if (id < 0) throw std::runtime_error{"fork failed"};
  if (id == 0) {
    const rlimit no_core{0, 0};
    ::setrlimit(RLIMIT_CORE, &no_core);
    for (const int caught_by_catch : {SIGABRT, SIGSEGV}) std::signal(caught_by_catch, SIG_DFL);
    ::dup2(ends[1], STDERR_FILENO);
    ::alarm(30);
    [&]() noexcept { body(); }();
    ::_exit(0);
  }
  ::close(ends[1]);
  Child child;
  std::array<char, 256> chunk{};
  for (ssize_t size = 0; (size = ::read(ends[0], chunk.data(), chunk.size())) > 0;) {
    child.output.append(chunk.data(), static_cast<std::size_t>(size));
  }
  ::close(ends[0]);
  int status = 0;
  if (::waitpid(id, &status, 0) != id) throw std::runtime_error{"waitpid failed"};
  if (WIFSIGNALED(status)) child.signal = WTERMSIG(status);
  if (WIFEXITED(status)) child.exit_code = WEXITSTATUS(status);
  return child;
}

}  // namespace test
