// Objects that are destroyed when a thread or the process ends. Each hidden case is the body of a child.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <optional>
#include <thread>

#include "robustness/everything.hpp"
#include "support/known_leak.hpp"

namespace robustness {
namespace {

/// Constructed before the objects below, so it is destroyed after them and can say what they left.
struct LastWord {
  std::optional<tap::Log> log;
  bool runtime_is_gone = false;  ///< And has taken its objects with it, which the tap does not see.
  ~LastWord() {
    if (!log) return;
    test::destroy_closed_events();
    std::string left = to_string(runtime_is_gone ? tap::Live{} : tap::live());
    for (const std::string& violation : tap::take_violations()) left += "; " + violation;
    for (const Status& report : test::take_reports()) left += "; " + report.message();
    if (log->count("HostUnregister") > 0) left += "; unpinning has waited for the device";
    std::printf("Left at exit: %s.\n", left.c_str());
  }
} last_word;

/// The runtime starts after this is constructed, so its own exit handlers run first.
std::optional<Everything> older_than_the_runtime;

/// Memory that is never freed, for work that is still queued at exit.
int* lasting_counter() {
  const tap::Untracked untracked;
  const test::KnownLeak leak;  // At exit HIP 7 forgets its record of the allocation without freeing it.
  static const auto* const buffer = new test::Buffer<int>{last_device().value()};
  return buffer->data();
}

/// Leaves a launch in flight. Nobody can open a gate during exit, so its deadline does.
void leave_busy(const Everything& objects) {
  static const auto* const gate = new test::Gate{std::chrono::milliseconds{100}};
  hold(*gate, objects.stream.borrow());
  must(objects.graph.launch(objects.stream.borrow()));
  must(objects.queue.release_after(objects.stream.borrow(), std::make_unique<int>()));
}

void expect_clean_exit(const std::string& tag) {
  const std::string command = "ulimit -c 0; /proc/" + std::to_string(getpid()) + "/exe '" + tag + "' 2>&1";
  FILE* const pipe = popen(command.c_str(), "r");
  REQUIRE(pipe != nullptr);
  std::string output;
  for (int c = std::fgetc(pipe); c != EOF; c = std::fgetc(pipe)) output += static_cast<char>(c);
  CHECK(pclose(pipe) == 0);
  CHECK_THAT(output, Catch::Matchers::ContainsSubstring("Left at exit: nothing."));
}

}  // namespace

TEST_CASE("Child: exit with objects at namespace scope", "[.global]") {
  last_word.log.emplace();
  last_word.runtime_is_gone = test::is_cuda;
  leave_busy(older_than_the_runtime.emplace(last_device(), lasting_counter()));
}

TEST_CASE("Child: exit with a function's static objects", "[.static]") {
  last_word.log.emplace();
  static const Everything objects{last_device(), lasting_counter()};
  leave_busy(objects);
}

TEST_CASE("Child: exit with the main thread's objects", "[.thread_local]") {
  last_word.log.emplace();
  thread_local std::optional<Everything> objects;
  leave_busy(objects.emplace(last_device(), lasting_counter()));
}

TEST_CASE("Objects at namespace scope exit cleanly", "[exit]") { expect_clean_exit("[global]"); }

TEST_CASE("A function's static objects exit cleanly", "[exit]") { expect_clean_exit("[static]"); }

TEST_CASE("The main thread's thread-local objects exit cleanly", "[exit]") {
  expect_clean_exit("[thread_local]");
}

GPU_TEST("Thread-local objects finish their work and leave nothing when their thread ends", "[exit]") {
  const test::Buffer<int> counter{last_device().value()};
  std::thread{[&] {
    // Constructed before the thread's first call, so destroyed after the runtime's own thread-local state.
    thread_local std::optional<Everything> objects;
    objects.emplace(last_device(), counter.data());
  }}.join();
  CHECK(counter[0] == Everything::additions);
}

}  // namespace robustness
