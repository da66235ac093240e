// Whether HIP applies the updates that it accepts. It may refuse some, since the library then rebuilds.
#include <cstring>
#include <numeric>

#include "probe.hpp"
#include "streamguard/runtime/detail/hip_versions.hpp"

namespace capabilities {
namespace {

using Bytes = std::vector<unsigned char>;

/// Memory of one kind: `d` on the graph's GPU, `p` pinned, `o` on another GPU.
class Memory {
 public:
  Memory(char kind, std::size_t bytes) : bytes_{bytes} {
    void* memory = nullptr;
    raw(hipSetDevice(kind == 'o' ? 1 : 0));
    raw(kind == 'p' ? hipHostMalloc(&memory, bytes, hipHostMallocDefault) : hipMalloc(&memory, bytes));
    raw(hipSetDevice(0));
    at = static_cast<unsigned char*>(memory);
    set(0);
  }

  void set(unsigned char value) const { copy(at, Bytes(bytes_, value).data()); }

  [[nodiscard]] Bytes read() const {
    Bytes all(bytes_);
    copy(all.data(), at);
    return all;
  }

  /// Whether `count` bytes from `offset` on are `value`, and all others 0.
  [[nodiscard]] bool holds(unsigned char value, std::size_t offset, std::size_t count) const {
    Bytes right(bytes_);
    std::memset(right.data() + offset, value, count);
    return read() == right;
  }

  unsigned char* at;

 private:
  /// The host can reach all memory of a virtual GPU.
  void copy(void* to, const void* from) const {
    if (vgpu::active()) return static_cast<void>(std::memcpy(to, from, bytes_));
    raw(hipMemcpy(to, from, bytes_, hipMemcpyDefault));
    raw(hipDeviceSynchronize());
  }

  std::size_t bytes_;
};

/// Sizes and alignments for which HIP queues different numbers of packets.
struct Fill {
  unsigned element;
  std::size_t offset;
  std::size_t count;

  [[nodiscard]] hipMemsetParams params(const Memory& memory, unsigned char value) const {
    const unsigned pattern = 0x01010101U * value >> (32 - 8 * element);
    return {memory.at + offset, element, 1, count * element, pattern, count};
  }

  hipGraphNode_t add(hipGraph_t graph, const Nodes& after, const Memory& memory, unsigned char value) const {
    hipGraphNode_t node = nullptr;
    const hipMemsetParams fill = params(memory, value);
    raw(hipGraphAddMemsetNode(&node, graph, after.data(), after.size(), &fill));
    return node;
  }

  [[nodiscard]] bool is_in(const Memory& memory, unsigned char value) const {
    return memory.holds(value, offset, element * count);
  }
};

constexpr Fill fills[] = {{1, 0, 64},   {1, 3, 4099}, {1, 0, 13},  {1, 5, 11},
                          {2, 2, 1001}, {4, 4, 3},    {4, 0, 1024}};
constexpr std::size_t fill_bytes = 8192;

/// A chain in which the node that changes lies between two kernels.
class Updates {
 public:
  /// `add(graph, after)` makes that node.
  hipGraph_t chain(const std::function<hipGraphNode_t(hipGraph_t, const Nodes&)>& add) {
    hipGraph_t graph = new_graph();
    node = add(graph, {with_kernel(adding_to(graph, {}), 1, kernel::add, ends_, 1)});
    with_kernel(adding_to(graph, {node}), 1, kernel::multiply, ends_, 2);
    return graph;
  }

  /// Puts the same two kernels behind a chain.
  hipGraph_t extend(hipGraph_t graph) const {
    Nodes all(8);
    std::size_t count = all.size();
    raw(hipGraphGetNodes(graph, all.data(), &count));
    hipGraphNode_t first = with_kernel(adding_to(graph, {all[count - 1]}), 1, kernel::add, ends_, 1);
    with_kernel(adding_to(graph, {first}), 1, kernel::multiply, ends_, 2);
    return graph;
  }

  /// Launches the graph, calls `update` and launches it again. False if HIP refused. If `queued`, the first
  /// launch has not begun by then.
  bool across(hipGraphExec_t exec, bool queued, const std::function<hipError_t()>& update) {
    *ends_ = 0;
    const Gate gate{std::chrono::milliseconds{250}};  // On HIP 5.2 some updates wait for it.
    if (queued) gate.hold(stream_);
    raw(hipGraphLaunch(exec, stream_));
    if (!queued) raw(hipStreamSynchronize(stream_));
    const bool accepted = update() == hipSuccess;
    static_cast<void>(hipGetLastError());
    if (accepted) raw(hipGraphLaunch(exec, stream_));
    gate.open();
    raw(hipStreamSynchronize(stream_));
    expect(*ends_ == (accepted ? 6 : 2), "the nodes around it went wrong");
    accepted_ += accepted ? 1 : 0;
    return accepted;
  }

  void expect_some() const { expect(accepted_ > 0, "HIP refuses every update"); }

  hipGraphNode_t node = nullptr;

 private:
  hipStream_t stream_ = new_stream();
  int* ends_ = new_pinned<int>();
  int accepted_ = 0;
};

/// Launches that differ in their arguments, their size and their function.
class Kernels {
 public:
  static constexpr int variants = 4;

  /// The library never asks for another function where that would overrun a buffer.
  static int usable_variants() {
    int version = 0;
    raw(hipRuntimeGetVersion(&version));
    return streamguard::detail::HipQuirks{version}.new_kernel_overruns ? variants - 1 : variants;
  }

  template <class Use>
  auto with(int variant, const Use& use) const {
    int* const out = row(variant);
    if (variant == variants - 1) return with_kernel(use, 1, kernel::sum_and_one, out + 1, out, out, out, out);
    return with_kernel(use, threads[variant], kernel::fill_index, out, length);
  }

  /// Expects that these two have run and no other, and clears their results.
  void expect_ran(int first, int second) const {
    for (int variant = 0; variant < variants; ++variant) {
      std::vector<int> right(length);
      if (variant == first || variant == second) std::iota(right.data(), right.data() + threads[variant], 0);
      expect(std::equal(right.begin(), right.end(), row(variant)),
             variant == second ? "the new kernel did not run rightly" : "the old kernel did not run rightly");
    }
    clear();
  }

  void clear() const { std::fill_n(rows_, variants * length, 0); }

 private:
  static constexpr int length = 256;
  static constexpr unsigned threads[variants] = {4, 192, 64, 2};

  [[nodiscard]] int* row(int variant) const { return rows_ + std::ptrdiff_t{variant} * length; }

  int* rows_ = new_pinned<int>(std::size_t{variants} * length);
};

void probe_copies(std::string_view kinds) {
  // HIP gives small copies to a kernel and large ones to an engine.
  constexpr std::size_t small = 64;
  constexpr std::size_t large = 70'001;
  Updates updates;
  std::vector<Memory> ends[4];  // The old target and source, and the new ones.
  for (auto& end : ends) {
    for (const char kind : kinds) end.emplace_back(kind, large);
  }
  const std::size_t n = kinds.size();
  for (std::size_t pair = 0; pair < n * n * n * n; ++pair) {
    const std::size_t at[] = {pair / n / n / n, pair / n / n % n, pair / n % n, pair % n};
    const Memory* memory[] = {&ends[0][at[0]], &ends[1][at[1]], &ends[2][at[2]], &ends[3][at[3]]};
    memory[1]->set(5);
    memory[3]->set(7);
    for (const auto& sizes : {std::pair{small, small + 3}, {small, large}, {large, large - 8}}) {
      trying(std::string{"a copy "} + kinds[at[1]] + " to " + kinds[at[0]] + " that becomes " + kinds[at[3]] +
             " to " + kinds[at[2]] + " (d: device, p: pinned, o: other GPU)");
      const std::size_t bytes[] = {sizes.first, sizes.second};
      hipGraph_t graph = updates.chain([&](hipGraph_t into, const Nodes& after) {
        hipGraphNode_t node = nullptr;
        raw(hipGraphAddMemcpyNode1D(&node, into, after.data(), 1, memory[0]->at, memory[1]->at, bytes[0],
                                    hipMemcpyDefault));
        return node;
      });
      hipGraphExec_t exec = instantiate(graph);
      // There and back again. HIP makes a copy between host memory on the calling thread, so none is queued.
      for (const std::size_t now : {1U, 0U}) {
        const Memory& before = *memory[2 - 2 * now];
        const Memory& target = *memory[2 * now];
        const bool queued = now == 0 && !(kinds[at[0]] == 'p' && kinds[at[1]] == 'p') &&
                            !(kinds[at[2]] == 'p' && kinds[at[3]] == 'p');
        before.set(0);
        target.set(0);
        const bool accepted = updates.across(exec, queued, [&] {
          if (!queued) before.set(0);
          return hipGraphExecMemcpyNodeSetParams1D(exec, updates.node, target.at, memory[2 * now + 1]->at,
                                                   bytes[now], hipMemcpyDefault);
        });
        if (!accepted) break;
        expect(target.holds(now == 1 ? 7 : 5, 0, bytes[now]), "the new copy did not run rightly");
        expect(before.holds(7, 0, queued ? bytes[1] : 0), "the old copy did not run rightly");
      }
      raw(hipGraphExecDestroy(exec));
      raw(hipGraphDestroy(graph));
    }
  }
  updates.expect_some();
}

/// Updates a graph of a kernel and a fill to every other such graph. `wrap` makes what is instantiated.
void probe_graph_updates(Updates& updates, const std::function<hipGraph_t(hipGraph_t)>& wrap,
                         const std::function<hipError_t(hipGraphExec_t, hipGraph_t)>& update) {
  const Kernels kernels;
  const Memory memory[] = {{'d', fill_bytes}, {'d', fill_bytes}};
  const auto body = [&](int kernel, const Fill& fill, std::size_t side) {
    hipGraph_t graph = new_graph();
    fill.add(graph, {kernels.with(kernel, adding_to(graph, {}))}, memory[side], side == 0 ? 5 : 7);
    return graph;
  };
  const int variants = Kernels::usable_variants();
  int turn = 0;
  for (const Fill& before : fills) {
    for (const Fill& after : fills) {
      trying("new kernel arguments and a new fill");
      const int first = turn % variants;
      const int second = (first + 1 + turn++ / variants % (variants - 1)) % variants;
      hipGraphExec_t exec = instantiate(wrap(body(first, before, 0)));
      if (updates.across(exec, true, [&] { return update(exec, body(second, after, 1)); })) {
        kernels.expect_ran(first, second);
        expect(before.is_in(memory[0], 5) && after.is_in(memory[1], 7), "a fill did not run rightly");
      }
      kernels.clear();
      for (const Memory& each : memory) each.set(0);
      raw(hipGraphExecDestroy(exec));
    }
  }
  updates.expect_some();
}

}  // namespace

void probe_kernel_updates() {
  Updates updates;
  const Kernels kernels;
  const int variants = Kernels::usable_variants();
  hipGraphExec_t exec = instantiate(updates.chain(
      [&](hipGraph_t graph, const Nodes& after) { return kernels.with(0, adding_to(graph, after)); }));
  for (int turn = 1; turn <= 3 * variants; ++turn) {
    trying("new arguments, launch sizes and functions");
    const bool queued = turn > variants;
    const bool accepted = updates.across(exec, queued, [&] {
      if (!queued) kernels.clear();
      return kernels.with(turn % variants, [&](const hipKernelNodeParams& params) {
        return hipGraphExecKernelNodeSetParams(exec, updates.node, &params);
      });
    });
    expect(accepted, "HIP refuses the update");
    kernels.expect_ran(queued ? (turn - 1) % variants : -1, turn % variants);
  }
}

void probe_fill_updates() {
  Updates updates;
  for (const std::string_view kinds : {"dd", "dp", "pd"}) {
    const Memory memory[] = {{kinds[0], fill_bytes}, {kinds[1], fill_bytes}};
    for (const Fill& before : fills) {
      for (const Fill& after : fills) {
        trying("a fill of " + std::to_string(before.count) + " elements that becomes one of " +
               std::to_string(after.count));
        hipGraphExec_t exec = instantiate(updates.chain(
            [&](hipGraph_t graph, const Nodes& inputs) { return before.add(graph, inputs, memory[0], 5); }));
        const hipMemsetParams params = after.params(memory[1], 7);
        // HIP 5.7 waits for the stream before it fills pinned memory.
        if (updates.across(exec, kinds == "dd",
                           [&] { return hipGraphExecMemsetNodeSetParams(exec, updates.node, &params); })) {
          expect(after.is_in(memory[1], 7), "the new fill did not run rightly");
          expect(before.is_in(memory[0], 5), "the old fill did not run rightly");
        }
        for (const Memory& each : memory) each.set(0);
        raw(hipGraphExecDestroy(exec));
      }
    }
  }
  updates.expect_some();
}

void probe_device_copy_updates() { probe_copies("d"); }

void probe_copy_updates() {
  int gpus = 0;
  raw(hipGetDeviceCount(&gpus));
  probe_copies(gpus > 1 ? "dpo" : "dp");
}

void probe_child_updates() {
  Updates updates;
  hipGraph_t idle = new_graph();
  with_kernel(adding_to(idle, {}), 1, kernel::set, new_pinned<int>(), 0);
  const auto among_children = [&](hipGraph_t child) {
    return updates.chain([&](hipGraph_t graph, Nodes after) {
      for (int i = 0; i < 16; ++i) after = {add_child(graph, after, idle)};
      return add_child(graph, after, child);
    });
  };
  probe_graph_updates(updates, among_children, [&](hipGraphExec_t exec, hipGraph_t child) {
    return hipGraphExecChildGraphNodeSetParams(exec, updates.node, child);
  });
}

void probe_recording_updates() {
  Updates updates;
  const auto with_ends = [&](hipGraph_t graph) { return updates.extend(graph); };
  probe_graph_updates(updates, with_ends, [&](hipGraphExec_t exec, hipGraph_t graph) {
    hipGraphNode_t failed = nullptr;
    hipGraphExecUpdateResult result{};
    return hipGraphExecUpdate(exec, updates.extend(graph), &failed, &result);
  });
}

}  // namespace capabilities
