// Whether HIP runs each shape of graph in order.
#include <random>

#include "order_check.hpp"
#include "probe.hpp"

namespace capabilities {
namespace {

struct ProbedGpu {
  using Stream = hipStream_t;
  using Gate = capabilities::Gate;

  ProbedGpu() {
    raw(hipMalloc(reinterpret_cast<void**>(&clock), sizeof(unsigned)));
    raw(hipMemset(clock, 0, sizeof(unsigned)));
    raw(hipDeviceSynchronize());
  }

  static bool can_hold() { return vgpu::active(); }
  static void wait_for(Stream stream) { raw(hipStreamSynchronize(stream)); }
  static void launch_step(Stream stream, Footprint* footprint, unsigned* clock, unsigned label,
                          unsigned salt) {
    launch(stream, kernel::step, footprint, clock, label, salt);
  }

  Footprint* footprints = new_pinned<Footprint>(max_labels);
  unsigned* clock = nullptr;
};

/// Each node's predecessors, which come before it.
using Dag = std::vector<std::vector<std::size_t>>;

struct Shapes {
  hipGraphNode_t add_step(hipGraph_t graph, const Nodes& after, const Labels& follows) {
    const auto [footprint, clock, label, salt] = order.add(follows);
    return with_kernel(adding_to(graph, after), 1, kernel::step, footprint, clock, label, salt);
  }

  /// A chain that follows all nodes so far. Each letter is a kernel, and brackets enclose a child.
  hipGraph_t chain(std::string_view& letters) {
    hipGraph_t graph = new_graph();
    for (Nodes last; !letters.empty();) {
      const char letter = letters.front();
      letters.remove_prefix(1);
      if (letter == ')') break;
      last = {letter == '(' ? add_child(graph, last, chain(letters))
                            : add_step(graph, last, only(order.size() - 1))};
    }
    return graph;
  }

  /// The node `child`, if there is one, is a child graph. With `backwards` the edges are added last to first.
  hipGraph_t wired(const Dag& dag, bool backwards = false, std::size_t child = SIZE_MAX) {
    order.clear();
    hipGraph_t graph = new_graph();
    Nodes nodes;
    std::vector<std::pair<std::size_t, std::size_t>> edges;
    for (const auto& inputs : dag) {
      Labels follows;
      for (const std::size_t input : inputs) {
        follows.set(input + 1);
        edges.emplace_back(input, nodes.size());
      }
      hipGraph_t holder = nodes.size() == child ? new_graph() : graph;
      hipGraphNode_t node = add_step(holder, {}, follows);
      nodes.push_back(holder == graph ? node : add_child(graph, {}, holder));
    }
    if (backwards) std::reverse(edges.begin(), edges.end());
    for (const auto& [from, to] : edges) raw(hipGraphAddDependencies(graph, &nodes[from], &nodes[to], 1));
    return graph;
  }

  void check(hipStream_t on, const std::function<void()>& launch) const {
    for (int i = 0; i < 2; ++i) {
      const std::string fault = order.fault_of(on, launch);
      expect(fault.empty(), fault);
    }
  }

  /// A launch must go to its own stream, not to that of the first.
  void check(hipGraph_t graph, const std::vector<hipStream_t>& streams = {}) const {
    hipGraphExec_t exec = instantiate(graph);
    for (hipStream_t on : streams.empty() ? std::vector{stream, other} : streams)
      check(on, [&] { raw(hipGraphLaunch(exec, on)); });
    raw(hipGraphExecDestroy(exec));
  }

  OrderCheck<ProbedGpu> order;
  hipStream_t stream = new_stream();
  hipStream_t other = new_stream();
};

std::string repeated(std::string_view part, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += part;
  return all;
}

Dag random_dag(unsigned seed) {
  std::mt19937 random{seed};
  Dag dag(3 + random() % (seed % 4 == 0 ? 60 : 12));
  const bool hub = random() % 3 == 0;
  for (std::size_t node = 1; node < dag.size(); ++node) {
    for (bool more = random() % 8 != 0; more; more = random() % 3 == 0) {
      const std::size_t input = hub && random() % 2 == 0 ? 0 : random() % node;
      if (std::count(dag[node].begin(), dag[node].end(), input) == 0) dag[node].push_back(input);
    }
  }
  return dag;
}

}  // namespace

void probe_baseline() {
  Shapes shapes;
  trying("a flat chain");
  std::string_view letters = "kkkkkkkkkkkkkkkkkkkk";
  shapes.check(shapes.chain(letters));

  trying("chains on two streams that events join");
  shapes.order.clear();
  hipGraphExec_t chains[3];
  for (hipGraphExec_t& exec : chains) exec = instantiate(shapes.chain(letters = "kkk"));
  hipEvent_t event = nullptr;
  raw(hipEventCreate(&event));
  shapes.check(shapes.stream, [&] {
    hipStream_t on = shapes.stream;
    hipStream_t next = shapes.other;
    for (hipGraphExec_t exec : chains) {
      if (exec != chains[0]) {
        raw(hipEventRecord(event, on));
        raw(hipStreamWaitEvent(next, event, 0));
        std::swap(on, next);
      }
      raw(hipGraphLaunch(exec, on));
    }
  });
}

void probe_branches() {
  Shapes shapes;
  const Dag diamond{{}, {0}, {0}, {1, 2}};
  trying("two roots");
  shapes.check(shapes.wired({{}, {}}));

  trying("a root with 13 leaves");
  Dag fan(14, {0});
  fan.front().clear();
  shapes.check(shapes.wired(fan));

  trying("a row of forks that lead straight to a join");
  Dag row{{}};
  for (std::size_t last = 0; last < 18; last += 3)
    row.insert(row.end(), {{last}, {last}, {last, last + 1, last + 2}});
  shapes.check(shapes.wired(row));
  shapes.check(shapes.wired(row, true));

  for (std::size_t child = 0; child < diamond.size(); ++child) {
    trying("a diamond with a child");
    shapes.check(shapes.wired(diamond, false, child));
  }

  for (unsigned seed = 0; seed < 300; ++seed) {
    trying("random graph " + std::to_string(seed));
    shapes.check(shapes.wired(random_dag(seed), seed % 2 == 1, seed % 3 == 2 ? seed % 7 : SIZE_MAX));
  }

  // The graph's own streams then all get the hardware queue that has lost its users.
  trying("a diamond after some streams were destroyed");
  std::vector<hipStream_t> streams(16);
  int* const cell = new_pinned<int>();
  for (hipStream_t& stream : streams) {
    stream = new_stream();
    launch(stream, kernel::set, cell, 0);
    raw(hipStreamSynchronize(stream));
  }
  for (const int gone : {12, 8, 4}) {
    raw(hipStreamDestroy(streams[static_cast<std::size_t>(gone)]));
    streams.erase(streams.begin() + gone);
  }
  shapes.check(shapes.wired(diamond), streams);
}

void probe_children() {
  Shapes shapes;
  const std::pair<const char*, std::string> chains[] = {
      {"a chain with one child", "k(kk)k"},
      {"children inside children", "((k(k))k((kk)))"},
      {"a chain of 16 children", repeated("(k)", 16)},
      {"8 children between kernels", repeated("(k)k", 8)},
      {"100 children with children", repeated("((k)k)", 100)},
  };
  for (const auto& [name, text] : chains) {
    trying(name);
    shapes.order.clear();
    std::string_view letters = text;
    shapes.check(shapes.chain(letters));
  }
}

}  // namespace capabilities
