// What the command buffer's tests share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "command_buffer/kernels.hpp"
#include "support/api.hpp"
#include "support/buffer.hpp"
#include "support/devices.hpp"
#include "support/gate.hpp"
#include "support/kernels.hpp"
#include "support/must.hpp"
#include "support/raw_capture.hpp"

namespace test::commands {

using Catch::Matchers::ContainsSubstring;
using Errc = streamguard::Errc;
using Ints = std::vector<int>;
using Body = std::function<sg::Status(sg::Recording&)>;

inline constexpr sg::CommandSchedule both_schedules[] = {sg::CommandSchedule::concurrent,
                                                         sg::CommandSchedule::serial};
inline constexpr sg::RecordOptions allow_empty{sg::CaptureMode::this_thread, true};

inline sg::CommandBuffer nested_buffer() {
  return must(sg::CommandBuffer::create(gpu0, {sg::CommandBufferMode::nested}));
}

inline sg::Kernel setting(int* p, int value) { return {test::set, {}, p, value}; }
inline sg::Kernel adding(int* p, int by) { return {test::add, {}, p, by}; }
inline sg::Kernel multiplying(int* p, int by) { return {test::mul, {}, p, by}; }

inline sg::Kernel adding_from_module(int* p, int by) {
  const struct {
    int* p;
    int by;
  } arguments{p, by};
  return sg::Kernel::packed(module_add(), {}, &arguments, sizeof p + sizeof by);
}

/// A nested buffer that runs the kernels in turn.
inline sg::CommandBuffer chain_of(const std::vector<sg::Kernel>& kernels) {
  auto buffer = nested_buffer();
  std::vector<sg::Command> last;
  for (const sg::Kernel& kernel : kernels) last = {must(buffer.add_kernel(kernel, last))};
  return buffer;
}

/// The runtime's own way to run a Case or a While, the host's if that is another, and the baseline.
inline std::vector<sg::CommandBufferOptions> each_way() {
  const sg::GraphCapabilities shown = must(sg::graph_capabilities());
  std::vector<sg::CommandBufferOptions> ways(shown.conditionals ? 3 : 2);
  ways[1].capabilities = must(shown.with("-conditionals"));
  ways.back().capabilities = sg::GraphCapabilities{};
  return ways;
}

inline bool is_native(const sg::CommandBufferOptions& way) {
  return is_cuda && way.capabilities.value_or(must(sg::graph_capabilities())).conditionals;
}

/// The category of an error, whose message must hold `text`.
inline Errc naming(const sg::Status& status, const char* text) {
  CHECK_THAT(status.message(), ContainsSubstring(text));
  return status.code();
}

/// A launch that only the runtime can tell is wrong.
inline sg::Kernel oversized(int* p) { return {test::set, {1, 4096}, p, 1}; }

inline Body launching(std::vector<sg::Kernel> kernels) {
  return [kernels = std::move(kernels)](sg::Recording& recording) {
    for (const sg::Kernel& kernel : kernels) must(kernel.launch(recording.stream()));
    return sg::Status{};
  };
}

inline void double_it(void* number) { *static_cast<int*>(number) *= 2; }
inline void negate_it(void* number) { *static_cast<int*>(number) *= -1; }

/// Device memory for a copy to pass through. On CUDA a Buffer is host memory, and a copy from host to host
/// makes the host wait for the stream.
class Staging {
 public:
  explicit Staging(std::size_t bytes) : memory_{must(allocator_.allocate(bytes))} {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() { CHECK_OK(allocator_.free(memory_)); }

  [[nodiscard]] void* get() const { return memory_; }

 private:
  sg::Allocator allocator_ = must(sg::Allocator::create(gpu0));
  void* memory_;
};

/// A primary buffer with memory and a stream. Declare gates after it.
struct Rig {
  explicit Rig(sg::CommandSchedule schedule = sg::CommandSchedule::concurrent)
      : Rig{sg::CommandBufferOptions{sg::CommandBufferMode::primary, schedule}} {}
  explicit Rig(const sg::CommandBufferOptions& options)
      : buffer{must(sg::CommandBuffer::create(gpu0, options))} {}

  void submit() const { must(buffer.submit(stream.borrow())); }

  /// Finalizes the buffer if need be, runs it to its end, and returns `*x`.
  int run() {
    if (buffer.state() != sg::CommandBufferState::finalized) must(buffer.finalize());
    submit();
    must(stream.sync());
    return *x;
  }

  [[nodiscard]] Ints xyz() const { return {*x, *y, *z}; }

  Buffer<int> memory{0, 16};
  int* const x = &memory[0];
  int* const y = &memory[2];
  int* const z = &memory[4];
  int* const counter = &memory[6];
  bool* const flag = reinterpret_cast<bool*>(&memory[8]);
  sg::OwnedStream stream = must(sg::OwnedStream::create(gpu0, test::apart_from_graphs()));
  sg::CommandBuffer buffer;
};

/// The size of a graph that the runtime was given.
struct Instantiated {
  std::size_t nodes = 0;
  bool is_chain = false;
};

/// The last graph instantiated in `log`, whose buffer must still hold it.
inline Instantiated instantiated(const tap::Log& log) {
  using Graphs = VendorRuntime::Graphs;
  const void* handle = nullptr;
  for (const tap::Record& record : log.records()) {
    if (record.name == "GraphInstantiate") handle = record.handles.at(0);
  }
  const auto graph = static_cast<GPU(Graph_t)>(const_cast<void*>(handle));
  streamguard::detail::GraphListing<GPU(GraphNode_t)> listing;
  must(Graphs::list(graph, listing));
  bool is_chain = listing.from.size() + 1 == listing.nodes.size();
  for (auto* end : {&listing.from, &listing.to}) {
    std::sort(end->begin(), end->end());
    is_chain = is_chain && std::adjacent_find(end->begin(), end->end()) == end->end();
  }
  return {listing.nodes.size(), is_chain};
}

}  // namespace test::commands
