// What the scenarios of the program `mistakes` share.
#pragma once

#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "support/check.hpp"
#include "support/kernels.hpp"

namespace mistakes {

inline void must(hipError_t error) { test::detail::check(error, "a call of HIP"); }

// These stand for a pool of the program's own.

inline void tell_checker(const char* function, const unsigned* block, std::size_t count, hipStream_t stream) {
  if (void* const found = dlsym(RTLD_DEFAULT, function)) {
    reinterpret_cast<void (*)(const void*, std::size_t, void*)>(found)(block, count * sizeof *block, stream);
  }
}

inline void carve(const unsigned* block, std::size_t count, hipStream_t stream) {
  tell_checker("streamguard_check_allocated", block, count, stream);
}

inline void give_back(const unsigned* block, std::size_t count, hipStream_t stream) {
  tell_checker("streamguard_check_freed", block, count, stream);
}

/// Two non-blocking streams, an event and memory on GPU 0, and whatever else a scenario asks for.
class Scene {
 public:
  static constexpr std::size_t count = 1 << 16;  // enough for the copy engine
  static constexpr std::size_t bytes = count * sizeof(unsigned);

  Scene(bool is_mended, bool is_slow) : mended{is_mended}, slow_{is_slow} {}
  ~Scene() {
    for (const int device : {1, 0}) {
      static_cast<void>(hipSetDevice(device));
      static_cast<void>(hipDeviceSynchronize());
    }
    for (auto undo = undo_.rbegin(); undo != undo_.rend(); ++undo) {
      static_cast<void>((*undo)());
    }
  }
  Scene(const Scene&) = delete;
  Scene& operator=(const Scene&) = delete;

  hipStream_t new_stream(unsigned flags = hipStreamNonBlocking) {
    hipStream_t stream = nullptr;
    must(hipStreamCreateWithFlags(&stream, flags));
    undo_.emplace_back([stream] { return hipStreamDestroy(stream); });
    return stream;
  }

  hipEvent_t new_event() {
    hipEvent_t made = nullptr;
    must(hipEventCreate(&made));
    undo_.emplace_back([made] { return hipEventDestroy(made); });
    return made;
  }

  unsigned* new_memory() {
    void* memory = nullptr;
    must(hipMalloc(&memory, bytes));
    undo_.emplace_back([memory] { return hipFree(memory); });
    return static_cast<unsigned*>(memory);
  }

  unsigned* new_pinned() {
    void* memory = nullptr;
    must(test::pinned_alloc(&memory, bytes));
    undo_.emplace_back([memory] { return hipHostFree(memory); });
    return static_cast<unsigned*>(memory);
  }

  template <class Fill>
  hipGraphExec_t new_graph(const Fill& fill) {
    hipGraph_t graph = nullptr;
    must(hipGraphCreate(&graph, 0));
    fill(graph);
    return instantiate(graph);
  }

  template <class Body>
  hipGraphExec_t capture(hipStream_t stream, const Body& body) {
    hipGraph_t graph = nullptr;
    must(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
    body();
    must(hipStreamEndCapture(stream, &graph));
    return instantiate(graph);
  }

  void make_wait(hipStream_t waiter, hipStream_t awaited) const {
    must(hipEventRecord(event, awaited));
    pause();
    must(hipStreamWaitEvent(waiter, event, 0));
  }

  /// In a slow run, lets the GPUs finish without telling HIP. No result may depend on that.
  void pause() const { std::this_thread::sleep_for(std::chrono::milliseconds{slow_ ? 3 : 0}); }

  void write(hipStream_t stream, unsigned* memory) const {
    must(test::launch(stream, test::set, reinterpret_cast<int*>(memory), 1));
    pause();
  }

  /// Each read has a result of its own.
  void read(hipStream_t stream, const unsigned* memory) {
    must(test::launch(stream, test::combine, results_++, memory, nullptr, 0));
    pause();
  }

 private:
  std::vector<std::function<hipError_t()>> undo_;

 public:
  const bool mended;
  hipStream_t a = new_stream();
  hipStream_t b = new_stream();
  hipEvent_t event = new_event();
  unsigned* data = new_memory();

 private:
  hipGraphExec_t instantiate(hipGraph_t graph) {
    hipGraphExec_t executable = nullptr;
    must(test::graph_instantiate(&executable, graph));
    undo_.emplace_back([graph] { return hipGraphDestroy(graph); });
    undo_.emplace_back([executable] { return hipGraphExecDestroy(executable); });
    return executable;
  }

  bool slow_;
  unsigned* results_ = new_pinned();
};

struct Scenario {
  std::string name;
  void (*play)(Scene&);
};

inline std::vector<Scenario>& scenarios() {
  static std::vector<Scenario> all;
  return all;
}

}  // namespace mistakes

#define MISTAKE(name)                                                                          \
  void name(Scene& s);                                                                         \
  [[maybe_unused]] const bool name##_is_listed = (scenarios().push_back({#name, name}), true); \
  __attribute__((noinline)) void name(Scene& s)
