#pragma once

// From a program to the runtime's graph, whole or node by node. The device must be current.

#include <optional>
#include <utility>
#include <vector>

#include "streamguard/command_buffer/program.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

template <class Runtime>
class Lowering {
 public:
  using Graphs = typename Runtime::Graphs;
  using Node = typename Runtime::Node;
  using Native = typename Runtime::NativeGraph;
  using Op = Operation<Runtime>;

  /// `nodes` receives each step's node, or null for glue that needs none.
  static Result<Blueprint<Runtime>> lower(const Program<Runtime>& program, CommandSchedule schedule,
                                          Role role, std::vector<Node>& nodes) {
    Layout layout = lay_out(program, schedule == CommandSchedule::serial);
    if (needs_chain<Runtime>(layout.shape.profile, role)) layout = lay_out(program, true);

    Blueprint<Runtime> blueprint{std::move(layout.resources), {}, std::move(layout.shape), false};
    STREAMGUARD_TRY(blueprint.graph.create(Graphs::create_graph));
    nodes.assign(program.steps.size(), nullptr);
    std::vector<Node> after;
    for (const auto& [step, earlier] : layout.nodes) {
      const Op& operation = program.steps[step].operation;
      after.clear();
      for (const Index node : earlier) after.push_back(nodes[layout.nodes[node].step]);
      Status status = add(operation, nodes[step], {blueprint.graph.get(), after.data(), after.size()});
      if (const auto priority = operation.priority ? operation.priority : program.priority;
          priority && status.ok()) {
        status = prioritize(nodes[step], *priority);
        blueprint.node_priorities = true;
      }
      if (!status.ok()) return program.blame(program.steps[step].command, status);
    }
    return blueprint;
  }

  /// Whether an executable graph can go from `before` to `after` without being rebuilt.
  static bool can_patch(const Op& before, const Op& after, bool prioritized) {
    if (before.priority != after.priority || before.node_kind() != after.node_kind()) return false;
    switch (after.node_kind()) {
      case NodeKind::kernel: {
        const KernelState& a = *before.template as<KernelState>();
        const KernelState& b = *after.template as<KernelState>();
        return !a.locate == !b.locate &&
               (Graphs::can_change_kernel() || (a.function == b.function && a.bytes == b.bytes));
      }
      case NodeKind::child: {
        const Shape& shape = child(after).shape;
        return !prioritized && !after.priority && child(before).shape == shape &&
               Graphs::can_update_child(shape.profile) &&
               Graphs::can_update_child(child(before).shape.profile);
      }
      case NodeKind::empty:
      case NodeKind::copy:
      case NodeKind::memset:
        return true;
      default:
        return false;
    }
  }

  static Status patch(typename Graphs::Exec exec, Node node, const Op& operation) {
    switch (operation.node_kind()) {
      case NodeKind::kernel:
        return operation.template as<KernelState>()->with_call(
            [&](const KernelCall& call) { return Graphs::update(exec, node, call); });
      case NodeKind::copy:
        return Graphs::update(exec, node, *operation.template as<Copy>());
      case NodeKind::memset:
        return Graphs::update(exec, node, *operation.template as<Memset>());
      case NodeKind::child:
        return Graphs::update_child(exec, node, child(operation).graph.get());
      default:
        return {};
    }
  }

 private:
  struct Layout {
    struct Placed {
      Index step;
      std::vector<Index> after;  ///< Positions in `nodes`.
    };
    std::vector<Placed> nodes;
    Shape shape;
    Resources resources;
  };

  static constexpr Index none = ~Index{0};

  static const Blueprint<Runtime>& child(const Op& operation) noexcept {
    return operation.template as<Trace<Runtime>>()->content->blueprint;
  }

  static Layout lay_out(const Program<Runtime>& program, bool chain) {
    const auto& steps = program.steps;
    std::vector<bool> followed(steps.size());
    // Only glue asks, and a pass over a large program misses the cache at every step.
    for (Index i = 0; program.depth > 0 && i < steps.size(); ++i) {
      for (const Index earlier : steps[i].after) followed[earlier] = true;
    }

    Layout layout;
    layout.nodes.reserve(steps.size());
    layout.shape.nodes.reserve(steps.size());
    layout.shape.edges.reserve(steps.size());
    std::vector<Index> stand_in(steps.size(), none);  // The node that a step's successors follow.
    for (Index i = 0; i < steps.size(); ++i) {
      if (const Resources* kept = steps[i].operation.resources()) append(layout.resources, *kept);
      const auto position = static_cast<Index>(layout.nodes.size());
      std::vector<Index> after;
      if (chain && position > 0) after.push_back(position - 1);
      for (const Index earlier : steps[i].after) {
        if (!chain && stand_in[earlier] != none) after.push_back(stand_in[earlier]);
      }
      Program<Runtime>::sort_unique(after);
      const bool only_node = position == 0 && i + 1 == steps.size();
      if (steps[i].operation.template as<Glue>() && (after.size() <= 1 || !followed[i]) && !only_node) {
        if (!after.empty()) stand_in[i] = after.front();
        continue;
      }
      stand_in[i] = position;
      layout.shape.nodes.push_back({steps[i].operation.node_kind(), 0});
      if (layout.shape.nodes.back().kind == NodeKind::child)
        layout.shape.include(child(steps[i].operation).shape.profile);
      for (const Index earlier : after) layout.shape.edges.emplace_back(earlier, position);
      layout.nodes.push_back({i, std::move(after)});
    }
    layout.shape.measure();
    return layout;
  }

  static Status add(const Op& operation, Node& node, const typename Graphs::Place& at) {
    switch (operation.node_kind()) {
      case NodeKind::kernel:
        return operation.template as<KernelState>()->with_call(
            [&](const KernelCall& call) { return Graphs::add(node, at, call); });
      case NodeKind::copy:
        return Graphs::add(node, at, *operation.template as<Copy>());
      case NodeKind::memset:
        return Graphs::add(node, at, *operation.template as<Memset>());
      case NodeKind::host:
        return Graphs::add(node, at, *operation.template as<HostCall>());
      case NodeKind::event_record:
        return Graphs::add_event_record(node, at, operation.template as<typename Op::Record>()->event);
      case NodeKind::event_wait:
        return Graphs::add_event_wait(node, at, operation.template as<typename Op::Wait>()->event);
      case NodeKind::child:
        return Graphs::add_child(node, at, child(operation).graph.get());
      default:
        return Graphs::add_empty(node, at);
    }
  }

  /// Gives the priority to a kernel, or to the kernels of a child.
  static Status prioritize([[maybe_unused]] Node node, [[maybe_unused]] int priority) {
    if constexpr (Graphs::has_node_priority) {
      Shape::Node described;
      STREAMGUARD_TRY(Graphs::describe(node, described.kind, described.variant));
      if (described.kind == NodeKind::kernel) return Graphs::set_priority(node, priority);
      if (described.kind != NodeKind::child) return {};
      Native graph = nullptr;
      std::vector<Node> inner;
      STREAMGUARD_TRY(Graphs::child_graph(node, graph));
      STREAMGUARD_TRY(Graphs::nodes(graph, inner));
      for (const Node each : inner) STREAMGUARD_TRY(prioritize(each, priority));
    }
    return {};
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
