#pragma once

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/graph/detail/recorded_work.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The work that a recording or a command buffer wants run, before anything is decided about how to run it.
/// Its nodes are in a dependency order. A derived class makes the nodes that are neither a child nor a host
/// step.
template <class Runtime>
class GraphDef {
 public:
  using Node = typename Runtime::Node;
  using Place = typename Runtime::Graphs::Place;
  using Part = typename RecordedWork<Runtime>::Part;

  Shape shape;
  std::vector<Part> parts;  ///< One part for each node that is a child or a host step.
  /// The calls that replace some of the graph's own nodes. See Note [Calls in place of nodes].
  std::unordered_map<Index, StreamCall<Runtime>> calls;
  /// The Events that the graph records, inside a child too.
  std::vector<SharedMark<Runtime>> recorded_events;
  GraphCapabilities capabilities;
  bool serial = false;
  bool node_priorities = false;

  GraphDef() = default;
  explicit GraphDef(const RecordedWork<Runtime>& recorded) : capabilities(recorded.capabilities) {
    add_parts(recorded, {});
    measure();
  }
  GraphDef(const GraphDef&) = delete;
  GraphDef& operator=(const GraphDef&) = delete;
  virtual ~GraphDef() = default;

  /// Returns whether a call has to replace any node, inside a child too.
  [[nodiscard]] bool needs_calls() const {
    return !calls.empty() || std::any_of(parts.begin(), parts.end(), [this](const Part& part) {
      return part.source && part.source->needs_calls(part.source->outline, capabilities);
    });
  }

  virtual Status make_node(Index /*index*/, Node& node, const Place& at) const {
    return Runtime::Graphs::add_empty(node, at);
  }

  /// Receives the outcome of making a node, or a child that holds some of the node's work.
  virtual Status finish_node(Index /*index*/, Node /*node*/, Status made) const { return made; }

 protected:
  Index add_node(NodeKind kind, const std::vector<Index>& after) {
    const auto index = static_cast<Index>(shape.nodes.size());
    shape.nodes.push_back({kind, 0});
    for (const Index earlier : after) shape.edges.emplace_back(earlier, index);
    return index;
  }

  Index add_part(Part part, const std::vector<Index>& after) {
    if (part.source) {
      for (const OutsideEvent<Runtime>& event : part.source->events) {
        if (event.records) recorded_events.push_back(event.mark);
      }
    }
    return add_node(parts.emplace_back(std::move(part)).source ? NodeKind::child : NodeKind::host_step,
                    after);
  }

  /// Adds the parts as a chain, and returns the last node.
  Index add_parts(const RecordedWork<Runtime>& recorded, std::vector<Index> after) {
    for (const Part& part : recorded.parts) after = {add_part(part, after)};
    return after.front();
  }

  void measure() {
    shape.measure();
    for (const Part& part : parts) {
      if (part.source) include(shape.profile, part.source->outline.shape.profile);
    }
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
