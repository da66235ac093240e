// What takes a process of its own. Each hidden test case is the body of one such child.
#include <dlfcn.h>
#include <hsa/hsa_ext_amd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include "child.hpp"
#include "helpers.hpp"

void orphan(int* p);
extern "C" void __amd_rocclr_copyBuffer(const int* from, int* to);

namespace vgpu_test {
namespace {

struct Child {
  bool succeeded;
  std::string output;
};

Child run_child(const std::string& tag, const std::string& environment = "") {
  const Outcome outcome =
      run_command(environment + " /proc/" + std::to_string(getpid()) + "/exe '" + tag + "'");
  return {outcome.status == 0, outcome.output};
}

void expect_addition() {
  const test::Buffer<int> value{0};
  HIP_OK(test::launch(nullptr, test::add, value.data(), 2));
  HIP_OK(hipDeviceSynchronize());
  CHECK(value[0] == 2);
}

void add_due_handler(hsa_amd_signal_handler handler, void* argument) {
  const auto create =
      reinterpret_cast<decltype(&hsa_signal_create)>(dlsym(RTLD_DEFAULT, "hsa_signal_create"));
  const auto add = reinterpret_cast<decltype(&hsa_amd_signal_async_handler)>(
      dlsym(RTLD_DEFAULT, "hsa_amd_signal_async_handler"));
  hsa_signal_t signal{};
  create(0, 0, nullptr, &signal);
  add(signal, HSA_SIGNAL_CONDITION_EQ, 0, handler, argument);
}

/// Adds a handler that is due at once, but that takes a while before it asks HIP about a GPU.
void add_slow_handler() {
  const auto slow = [](hsa_signal_value_t /*value*/, void* /*argument*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds{100});
    std::size_t bytes = 0;
    if (hipDeviceTotalMem(&bytes, 0) == hipSuccess && bytes > 0) std::fputs("HIP answered.\n", stderr);
    return false;
  };
  add_due_handler(slow, nullptr);
}

/// Constructed before HIP starts, so it is destroyed after the exit handlers of HIP and of the virtual GPUs.
struct LateHandler {
  bool is_wanted = false;
  ~LateHandler() {
    if (is_wanted) add_slow_handler();
  }
} late_handler;

}  // namespace

TEST_CASE("TSan sees that a free follows the work that only a handler has seen end") {
  const auto note = [](hsa_signal_value_t /*value*/, void* flag) {
    static_cast<std::atomic<bool>*>(flag)->store(true, std::memory_order_relaxed);
    return false;
  };
  void* memory = nullptr;
  HIP_OK(hipMalloc(&memory, 1));
  static std::atomic<bool> handled;
  handled = false;
  int result = 0;
  std::thread work{[&] {
    result = 1;
    add_due_handler(note, &handled);
  }};
  while (!handled.load(std::memory_order_relaxed)) std::this_thread::yield();
  CHECK(hipFree(memory) == hipSuccess);
  CHECK(result == 1);
  work.join();
}

TEST_CASE("Child: exit with handlers due", "[.handlers]") {
  expect_addition();
  add_slow_handler();
  late_handler.is_wanted = true;
}

TEST_CASE("Child: launch a kernel without a twin", "[.orphan]") {
  HIP_OK(test::launch(nullptr, orphan, nullptr));
  HIP_OK(hipDeviceSynchronize());
}

TEST_CASE("Child: launch an unknown copy kernel", "[.impostor]") {
  HIP_OK(test::launch(nullptr, __amd_rocclr_copyBuffer, nullptr, nullptr));
  HIP_OK(hipDeviceSynchronize());
}

TEST_CASE("Child: share memory with another process", "[.ipc]") {
  const test::Buffer<int> buffer{0};
  hipIpcMemHandle_t handle{};
  // HIP 5.7 drops the error.
  CHECK((hipIpcGetMemHandle(&handle, buffer.data()) != hipSuccess || test::runtime_version() == 507));
}

TEST_CASE("Child: set one unaligned byte", "[.byte]") {
  const test::Buffer<char> buffer{0, 8};
  HIP_OK(hipMemsetAsync(&buffer[1], 1, 1, nullptr));
  HIP_OK(hipDeviceSynchronize());
}

TEST_CASE("Child: call functions of HSA that no HIP imports", "[.lacking]") {
  for (const char* name : {"hsa_signal_group_create", "hsa_signal_and_relaxed"}) {
    void* const function = dlsym(RTLD_DEFAULT, name);
    REQUIRE(function != nullptr);
    REQUIRE(reinterpret_cast<int (*)()>(function)() != 0);
  }
}

TEST_CASE("Child: count one GPU", "[.one]") { CHECK(test::device_count() == 1); }

TEST_CASE("Child: order two streams on a data-centre GPU", "[.gfx90a]") {
  hipDeviceProp_t properties{};
  HIP_OK(hipGetDeviceProperties(&properties, 0));
  CHECK_THAT(properties.gcnArchName, ContainsSubstring("gfx90a"));
  const test::Buffer<int> words{0, 3};
  const Stream first;
  const Stream second;
  hipEvent_t event = nullptr;
  HIP_OK(hipEventCreate(&event));
  HIP_OK(hipStreamWaitValue32(first, &words[0], 1, hipStreamWaitValueEq, ~0U));
  HIP_OK(hipMemsetD32Async(&words[1], 7, 1, first));
  HIP_OK(hipEventRecord(event, first));
  HIP_OK(hipStreamWaitEvent(second, event, 0));
  HIP_OK(hipMemcpyAsync(&words[2], &words[1], sizeof(int), hipMemcpyDeviceToDevice, second));
  CHECK(hipStreamQuery(second) == hipErrorNotReady);
  __atomic_store_n(&words[0], 1, __ATOMIC_RELEASE);
  second.sync();
  CHECK(words[2] == 7);
  HIP_OK(hipEventDestroy(event));
}

TEST_CASE("Child: find no GPU", "[.none]") {
  hipStream_t stream = nullptr;
  CHECK(test::device_count() == 0);
  CHECK(hipStreamCreate(&stream) != hipSuccess);
}

TEST_CASE("A kernel without a twin ends the process and is named") {
  const auto [succeeded, output] = run_child("[orphan]", "VGPU_COUNT=1");
  CHECK_FALSE(succeeded);
  CHECK_THAT(output, ContainsSubstring("kernel _Z6orphanPi with arguments (p) has no host twin"));
}

TEST_CASE("A copy kernel with an unknown signature ends the process") {
  const auto [succeeded, output] = run_child("[impostor]", "VGPU_COUNT=1");
  CHECK_FALSE(succeeded);
  CHECK_THAT(output, ContainsSubstring("__amd_rocclr_copyBuffer with arguments (p p) has no host twin"));
}

TEST_CASE("A fill that runs past its allocation ends the process") {
  if (test::runtime_version() != 502) {
    SKIP("only HIP 5.2 dispatches one");
  }
  const auto [succeeded, output] = run_child("[byte]", "VGPU_COUNT=1");
  CHECK_FALSE(succeeded);
  CHECK_THAT(output, ContainsSubstring("runs past its allocation"));
}

TEST_CASE("An unsupported call fails and is named") {
  const auto [succeeded, output] = run_child("[ipc]", "VGPU_COUNT=1");
  CHECK(succeeded);
  CHECK_THAT(output, ContainsSubstring("do not support hsa_amd_ipc_memory_create"));
}

TEST_CASE("All of HSA is defined; a function that is lacking and cannot fail ends the process") {
  const auto [succeeded, output] = run_child("[lacking]");
  CHECK_FALSE(succeeded);
  CHECK_THAT(output, ContainsSubstring("do not support hsa_signal_group_create") &&
                         ContainsSubstring("do not support hsa_signal_and_relaxed") &&
                         ContainsSubstring("SIGABRT"));
}

TEST_CASE("VGPU_COUNT sets the number of GPUs, and every run says that they are virtual") {
  const auto [succeeded, output] = run_child("[one]", "VGPU_COUNT=1");
  CHECK(succeeded);
  CHECK_THAT(output, ContainsSubstring("running on 1 virtual GPU; no AMD hardware is in use"));
}

TEST_CASE("With VGPU_COUNT=0, HIP returns errors as on a machine without a GPU") {
  const auto [succeeded, output] = run_child("[none]", "VGPU_COUNT=0");
  INFO(output);
  CHECK(succeeded);
}

TEST_CASE("A bad VGPU_COUNT is refused") {
  const std::string value = GENERATE("", "two", "-1", "2x", "99999999999");
  const auto [succeeded, output] = run_child("[one]", "VGPU_COUNT=" + value);
  CHECK_FALSE(succeeded);
  CHECK_THAT(output, ContainsSubstring("VGPU_COUNT is \"" + value + "\"; expected a whole number"));
}

TEST_CASE("VGPU_ARCH sets the architecture") {
  const auto [succeeded, output] = run_child("[gfx90a]", "VGPU_COUNT=1 VGPU_ARCH=gfx90a");
  INFO(output);
  CHECK(succeeded);
}

TEST_CASE("Streams that share hardware queues keep their order") {
  const std::string queues = GENERATE("1", "4");
  const auto [succeeded, output] = run_child("[queues]", "VGPU_COUNT=1 GPU_MAX_HW_QUEUES=" + queues);
  INFO(output);
  CHECK(succeeded);
}

TEST_CASE("Handlers that are due at exit run before HIP goes, also those of a static object's destructor") {
  const auto [succeeded, output] = run_child("[handlers]", "VGPU_COUNT=1");
  CHECK(succeeded);
  CHECK(occurrences(output, "HIP answered.") == 2);
}

TEST_CASE("The parent's GPUs survive a fork with work queued") {
  const Stream stream;
  const test::Gate gate;
  gate.hold(stream);
  const pid_t child = fork();
  if (child == 0) {
    _exit(0);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  gate.open();
  expect_addition();
}

TEST_CASE("Kernels and gates work after a device reset") {
  expect_addition();
  HIP_OK(hipDeviceReset());
  const test::Gate gate;
  gate.hold(nullptr);
  gate.open();
  expect_addition();
}

}  // namespace vgpu_test
