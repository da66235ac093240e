#pragma once

// What a user can see of a graph. The device must be current.

#include <memory>
#include <string>
#include <vector>

#include "streamguard/graph/detail/dot.hpp"
#include "streamguard/graph/detail/instance.hpp"
#include "streamguard/graph/detail/pinned_fills.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Makes `whole` one chain that does all the work of `source`, for a user who wants a single raw handle.
template <class Runtime>
Status make_native_form(const NativeSource<Runtime>& source, const GraphCapabilities& granted,
                        Instance<Runtime>& whole) {
  using Graphs = typename Runtime::Graphs;
  // Without the capability `children`, up to this many children were shown to run. Any number of children
  // were shown to run inside one more child.
  constexpr std::size_t few_children = 7;
  auto graph = Counted<GraphHandle<Runtime>>::make();
  Outline<Runtime> chain;
  hand_out(source.events);
  STREAMGUARD_TRY(source.outline.clone(*graph));
  STREAMGUARD_TRY(chain.read(graph->get()));
  STREAMGUARD_TRY(chain.make_chain());
  STREAMGUARD_TRY(PinnedFills<Runtime>::replace_all(chain));
  if (!granted.children && chain.children.size() > few_children) {
    GraphHandle<Runtime> wrapper;
    typename Runtime::Node node = nullptr;
    STREAMGUARD_TRY(wrapper.create(Graphs::create_graph));
    STREAMGUARD_TRY(Graphs::add_child(node, {wrapper.get()}, graph->get()));
    *graph = std::move(wrapper);
  }
  whole.pieces.push_back({graph, graph->get(), chain.shape.profile});
  return {};
}

/// Returns the tasks and the edges that really run, for Graphviz. `label(node)` is the user's text for a node
/// of the GraphDef.
template <class Runtime, class Label>
std::string plan_to_dot(const Instance<Runtime>& instance, const Label& label) {
  DotWriter dot;
  const auto draw = [&](Index task) {
    dot.node(task, name_of(instance.tasks.nodes[task].kind), label(instance.origins[task]));
  };
  for (const Plan::Piece& piece : instance.plan.pieces) {
    for (const Index task : piece.tasks) draw(task);
  }
  for (const Plan::Stage& stage : instance.plan.stages) {
    if (stage.step != no_index) draw(stage.step);
  }
  for (const auto& [from, to] : instance.plan.running_edges(instance.tasks.edges)) dot.edge(from, to);
  return dot.finish();
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
