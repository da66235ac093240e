// Branching graphs against sequential evaluation. HIP's schedulers lose edges of some shapes.
#include <algorithm>
#include <cstdlib>
#include <random>

#include "helpers.hpp"
#include "visit.hpp"

namespace graph_test {
namespace {

/// Each node's predecessors, which come before it.
using Dag = std::vector<Nodes>;

constexpr Nodes only(std::size_t node) { return Nodes{1} << node; }

// Two nodes run on the launch stream, outside the graph.
constexpr unsigned before_graph = max_nodes - 2;
constexpr unsigned after_graph = max_nodes - 1;

void visit_on(sg::BorrowedStream stream, Board* board, std::size_t node, Nodes inputs, unsigned salt) {
  must(test::launch(stream.get(), visit, board, static_cast<unsigned>(node), inputs | only(before_graph),
                    salt));
}

/// Captures exactly these edges, by setting the dependencies of each node on one stream.
Body wired(const Dag& dag, Board* board, unsigned salt) {
  return doing([=](sg::BorrowedStream stream) {
    std::vector<Node> made;
    const auto follow = [&](Nodes set) {
      std::vector<Node> nodes;
      for (std::size_t i = 0; i < made.size(); ++i) {
        if ((set & only(i)) != 0) nodes.push_back(made[i]);
      }
      continue_after(stream, nodes);
    };
    Nodes inner = 0;
    for (std::size_t node = 0; node < dag.size(); ++node) {
      if (node > 0) follow(dag[node]);
      visit_on(stream, board, node, dag[node], salt);
      made.push_back(capture_of(stream).tips[0]);
      inner |= dag[node];
    }
    follow(~inner);
  });
}

struct Checker {
  [[nodiscard]] Nodes wrong_nodes(const sg::Graph& graph, const Dag& dag, unsigned salt) const {
    return wrong_nodes([&] { must(graph.launch(rig.stream)); }, dag, salt);
  }

  /// Launches with each node slow in turn, then the work before the graph. Returns the nodes that went wrong.
  [[nodiscard]] Nodes wrong_nodes(const std::function<void()>& launch, const Dag& dag, unsigned salt) const {
    const Nodes all = only(dag.size()) - 1;
    Board expected{};
    expected.values[before_graph] = value_of(expected, only(before_graph), salt);
    for (std::size_t node = 0; node < dag.size(); ++node) {
      expected.values[node] = value_of(expected, dag[node] | only(before_graph), salt);
    }
    expected.values[after_graph] = value_of(expected, all | only(before_graph), salt);

    Nodes wrong = 0;
    for (std::size_t slow = 0; slow <= dag.size(); ++slow) {
      *board = {{}, only(slow < dag.size() ? slow : before_graph)};
      visit_on(rig.stream, board, before_graph, 0, salt);
      launch();
      visit_on(rig.stream, board, after_graph, all, salt);
      must(rig.stream.sync());
      for (unsigned node = 0; node < max_nodes; ++node) {
        if (board->values[node] != expected.values[node]) wrong |= only(node);
      }
    }
    return wrong;
  }

  test::Buffer<Board> memory{0};
  Board* board = memory.data();
  Rig rig;
};

std::size_t edges_of(const sg::Graph& graph) {
  const std::string dot = graph.to_dot();
  return static_cast<std::size_t>(std::count(dot.begin(), dot.end(), '>'));
}

/// A lead chain, parallel chains and a tail chain.
Dag paths(std::size_t width, std::size_t length, std::size_t ends) {
  Dag dag;
  const auto chain = [&](Nodes after, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      dag.push_back(after);
      after = only(dag.size() - 1);
    }
    return after;
  };
  const Nodes lead = chain(0, ends);
  Nodes last = 0;
  for (std::size_t i = 0; i < width; ++i) last |= chain(lead, length);
  chain(last, ends);
  return dag;
}

/// The same shape through the recorder's helpers.
Body forked_paths(const Dag& dag, std::size_t width, std::size_t length, std::size_t ends, Board* board) {
  return [=](sg::Recording& recording) {
    std::size_t node = 0;
    const auto chain = [&](sg::BorrowedStream stream, std::size_t count) {
      for (std::size_t i = 0; i < count; ++i, ++node) visit_on(stream, board, node, dag[node], 0);
    };
    chain(recording.stream(), ends);
    std::vector<sg::BorrowedStream> branches{recording.stream()};
    while (branches.size() < width) branches.push_back(must(recording.fork()));
    for (const auto branch : branches) chain(branch, length);
    for (const auto branch : branches) must(recording.join(branch));
    chain(recording.stream(), ends);
    return Status{};
  };
}

/// From bushy to deep, with one root or many, and often with one node that many others follow.
Dag random_dag(std::mt19937& random) {
  Dag dag(3 + random() % 10);
  const bool many_roots = random() % 3 == 0;
  const bool hub = random() % 3 == 0;
  const auto joins = 2 + random() % 6;
  for (std::size_t node = 1; node < dag.size(); ++node) {
    if (many_roots && random() % 4 == 0) continue;
    dag[node] = only(hub && random() % 3 != 0 ? 0 : random() % node);
    while (random() % joins == 0) dag[node] |= only(random() % node);
  }
  return dag;
}

/// Forks, joins and launches at random, and notes in `dag` all that each node was promised to follow.
Status record_at_random(sg::Recording& recording, std::mt19937& random, const Checker& checker, Dag& dag) {
  std::vector<std::pair<sg::BorrowedStream, Nodes>> branches{{recording.stream(), 0}};
  const std::size_t size = 4 + random() % 9;
  const bool nests = random() % 4 == 0;
  while (dag.size() < size) {
    auto& [stream, seen] = branches[random() % branches.size()];
    const auto action = random() % 4;
    if (action == 0) {
      branches.emplace_back(must(recording.fork(stream)), Nodes{seen});
    } else if (action == 1) {
      const auto& [from, its] = branches[random() % branches.size()];
      must(recording.join(stream, from));
      seen |= its;
    } else {
      const Body step = doing(
          [&, inputs = seen](sg::BorrowedStream on) { visit_on(on, checker.board, dag.size(), inputs, 0); });
      if (nests && action == 2) {
        must(checker.rig.record(step).launch(stream));
      } else {
        visit_on(stream, checker.board, dag.size(), seen, 0);
      }
      dag.push_back(seen);
      seen |= only(dag.size() - 1);
    }
  }
  return {};
}

/// STREAMGUARD_TEST_GRAPHS asks for a longer search.
unsigned random_graphs() {
  const char* text = std::getenv("STREAMGUARD_TEST_GRAPHS");  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr ? static_cast<unsigned>(std::strtoul(text, nullptr, 10)) : 60;
}

}  // namespace

GPU_TEST("The five topologies replay with each node after its predecessors") {
  const Checker checker;
  const struct {
    const char* name;
    std::size_t width, length, ends;
  } topologies[] = {{"straight", 1, 24, 0},
                    {"paths2", 2, 6, 6},
                    {"paths4", 4, 4, 4},
                    {"full2", 2, 12, 0},
                    {"full4", 4, 6, 0}};
  for (const auto& [name, width, length, ends] : topologies) {
    INFO(name);
    const Dag dag = paths(width, length, ends);
    const auto forked = checker.rig.record(forked_paths(dag, width, length, ends, checker.board));
    CHECK(forked.node_count() == 24);
    CHECK(checker.wrong_nodes(forked, dag, 0) == 0);
    CHECK(checker.wrong_nodes(checker.rig.record(wired(dag, checker.board, 1)), dag, 1) == 0);
    if (!hip_before(600)) CHECK(edges_of(forked) == (ends > 0 ? 22 + width : 24 - width));
  }
}

GPU_TEST("The branches of a graph run side by side") {
  NEED_FULL_SPEED_GPU();
  if (hip_before(503)) SKIP("on this runtime a fork is the stream that it came from");
  const Rig rig;
  const test::Gate gate;
  const auto graph = rig.record([&](sg::Recording& recording) {
    add_on(recording.stream(), rig.cell, 1);
    const auto side = must(recording.fork());
    add_on(recording.stream(), rig.cell, 1);
    gate.hold(side.get());
    add_on(recording.stream(), rig.cell + 1, 1);  // A chain would put this behind the gate.
    return Status{};
  });
  must(graph.launch(rig.stream));
  while (__atomic_load_n(rig.cell + 1, __ATOMIC_ACQUIRE) == 0) std::this_thread::yield();
  CHECK_FALSE(gate.expired());
  CHECK_FALSE(must(rig.stream.query()));
}

GPU_TEST("A raw child graph with branches keeps its order, or is refused by name") {
  const Checker checker;
  const Dag dag = paths(3, 2, 1);
  const auto inner = checker.rig.record(wired(dag, checker.board, 1));
  const auto outer = checker.rig.recorder.record(doing([&](sg::BorrowedStream stream) {
    Node node = nullptr;
    must(GPU(GraphAddChildGraphNode)(&node, capture_of(stream).graph, nullptr, 0, inner.native()));
    continue_after(stream, {node});
  }));
  REQUIRE(code(outer) == (hip_before(507) ? Errc::unsupported : Errc::ok));
  if (outer) CHECK(checker.wrong_nodes(*outer, dag, 1) == 0);
}

GPU_TEST(
    "A graph launched into a caller's forked capture keeps its place, before the fork or after the join") {
  if (hip_before(503)) SKIP("this runtime never releases a raw fork");
  const Checker checker;
  const Rig& rig = checker.rig;
  GPU(Event_t) event = nullptr;
  must(GPU(EventCreateWithFlags)(&event, GPU(EventDisableTiming)));
  const auto follow = [&](sg::BorrowedStream waiter, sg::BorrowedStream producer) {
    must(GPU(EventRecord)(event, producer.get()));
    must(GPU(StreamWaitEvent)(waiter.get(), event, 0));
  };
  // Nodes 0 and 1 lead, 2 and 3 run beside 4 and 5, and 6 and 7 follow.
  const Dag dag = paths(2, 2, 2);
  for (const std::size_t nested : {1U, 6U}) {
    CAPTURE(nested);
    const auto inner = rig.record(
        doing([&](sg::BorrowedStream on) { visit_on(on, checker.board, nested, dag[nested], 0); }));
    const auto capture_and_run = [&] {
      RawCapture raw{rig.stream.get()};
      for (std::size_t node = 0; node < dag.size(); ++node) {
        if (node == 2) follow(rig.other, rig.stream);
        if (node == 6) follow(rig.stream, rig.other);
        if (node == nested) {
          must(inner.launch(rig.stream));
        } else {
          visit_on(node == 4 || node == 5 ? rig.other : rig.stream, checker.board, node, dag[node], 0);
        }
      }
      raw.replay();
    };
    CHECK(checker.wrong_nodes(capture_and_run, dag, 0) == 0);
  }
  must(GPU(EventDestroy)(event));
}

GPU_TEST("A rewired graph does not keep its old edges") {
  const Checker checker;
  // Each node has as many predecessors in one as in the other, which is all that HIP compares.
  const Dag first{0, only(0), only(0), only(1), only(2), only(3) | only(4)};
  const Dag second{0, only(0), only(0), only(1), only(1), only(2) | only(4)};
  auto graph = checker.rig.record(wired(first, checker.board, 1));
  checker.rig.update(graph, wired(second, checker.board, 2));
  CHECK(checker.wrong_nodes(graph, second, 2) == 0);
}

GPU_TEST("Random graphs keep every edge when launched, updated and nested") {
  const Checker checker;
  const Rig& rig = checker.rig;
  auto graph = rig.record(adding(rig.cell, 1));
  for (unsigned seed = 0; seed < random_graphs(); ++seed) {
    std::mt19937 random{seed};
    const Dag dag = random_dag(random);
    CAPTURE(seed, dag);
    rig.update(graph, wired(dag, checker.board, 1));
    if (seed % 2 == 0) CHECK(rig.update(graph, wired(dag, checker.board, 2)) == GraphUpdate::in_place);
    const unsigned salt = seed % 2 == 0 ? 2 : 1;
    CHECK(checker.wrong_nodes(graph, dag, salt) == 0);
    if (seed % 4 != 0) continue;
    const auto outer = rig.record([&](sg::Recording& recording) { return graph.launch(recording.stream()); });
    CHECK(checker.wrong_nodes(outer, dag, salt) == 0);
    rig.update(graph, wired(dag, checker.board, 3));
    CHECK(checker.wrong_nodes(graph, dag, 3) == 0);
  }
}

GPU_TEST("Random forks and joins keep every order that they promise") {
  const Checker checker;
  for (unsigned seed = 0; seed < random_graphs(); ++seed) {
    std::mt19937 random{seed};
    Dag dag;
    CAPTURE(seed);
    const auto graph = checker.rig.record(
        [&](sg::Recording& recording) { return record_at_random(recording, random, checker, dag); });
    CHECK(checker.wrong_nodes(graph, dag, 0) == 0);
  }
}

}  // namespace graph_test
