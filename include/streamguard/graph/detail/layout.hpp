#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "streamguard/graph/detail/graph_def.hpp"
#include "streamguard/graph/detail/instance.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Turns a GraphDef into an Instance that is not yet instantiated, and asks no more of the runtime than its
/// capabilities. The device must be current.
///
/// If the runtime can run the work as it stands, each stage is one graph. Otherwise children with branches or
/// children of their own are taken apart, and all the work is planned as chains. A child that is a chain
/// stays whole: inside a piece if the runtime has `children`, and as a piece of its own otherwise. A call
/// that replaces a node is a piece of its own, so a child with such a node is taken apart too.
template <class Runtime>
class Layout {
 public:
  using Graphs = typename Runtime::Graphs;
  using Node = typename Runtime::Node;

  static Status make(const GraphDef<Runtime>& def, Instance<Runtime>& instance) {
    Layout layout{def, instance, stands(def.shape.profile, def.capabilities) && !def.needs_calls()};
    return layout.build();
  }

  /// Makes one graph with the edges and children as they are, which is only for nesting. `def` must have no
  /// host step.
  static Status make_whole(const GraphDef<Runtime>& def, Instance<Runtime>& instance) {
    Layout layout{def, instance, true};
    return layout.build();
  }

  /// Returns whether the runtime can run such a graph as it is.
  static bool stands(const GraphProfile& profile, const GraphCapabilities& granted) noexcept {
    return (profile.is_chain() || (granted.branches && Graphs::can_branch(profile))) &&
           (!profile.has(NodeKind::child) || granted.children);
  }

 private:
  /// What a task is made from.
  struct Origin {
    Index source = no_index;  ///< The index in `sources_`, or `no_index` for a node that the def makes.
    Index node = no_index;    ///< The index in that source, or `no_index` if the task is the whole source.
    const StreamCall<Runtime>* call = nullptr;  ///< If this is set, the other members are not.
  };

  struct Source {
    const Outline<Runtime>* outline;
    SharedSource<Runtime> owner;
    /// The runs of the source's nodes, if the source is taken apart. Each run lies in one piece.
    std::vector<std::vector<Index>> runs{};
    std::vector<GraphHandle<Runtime>> chains{};  ///< One chain for each run.
    std::size_t used = 0;
  };

  Layout(const GraphDef<Runtime>& def, Instance<Runtime>& instance, bool native) noexcept
      : def_(def), instance_(instance), native_(native) {}

  Status build() {
    STREAMGUARD_TRY(find_tasks());
    Shape& shape = instance_.tasks;
    if (!native_) std::sort(shape.edges.begin(), shape.edges.end());
    shape.profile = def_.shape.profile;
    const Schedule cut = def_.serial ? Schedule::serial : Schedule::concurrent;
    instance_.plan = Planner::plan(tasks_, shape.edges, native_ ? Schedule::native : cut);
    instance_.node_priorities = def_.node_priorities;
    if (!Runtime::events_outlive_streams) instance_.recorded_events = def_.recorded_events;
    instance_.locations.resize(def_.shape.nodes.size());
    STREAMGUARD_TRY(cut_sources());
    for (const Plan::Piece& piece : instance_.plan.pieces) {
      STREAMGUARD_TRY(add_piece(piece.tasks));
      if (piece.ends_side_lane) STREAMGUARD_TRY(add_end_event(piece.tasks));
    }
    return {};
  }

  // Tasks

  /// The first and the last task of a node.
  using Span = std::pair<Index, Index>;

  Status find_tasks() {
    const Shape& shape = def_.shape;
    reserve(shape.nodes.size());
    std::vector<Span> spans;
    spans.reserve(shape.nodes.size());
    auto part = def_.parts.begin();
    for (Index i = 0; i < shape.nodes.size(); ++i) {
      const NodeKind kind = shape.nodes[i].kind;
      const auto first = static_cast<Index>(tasks_.size());
      if (kind == NodeKind::child) {
        const SharedSource<Runtime>& source = (part++)->source;
        STREAMGUARD_TRY(add_child(source->outline, source, i));
      } else if (const auto call = def_.calls.find(i); !native_ && call != def_.calls.end()) {
        add_call(call->second, i);
      } else {
        if (kind == NodeKind::host_step) instance_.steps.push_back((part++)->step);
        add_task({kind, 1, 0, kind == NodeKind::event_record}, {}, i);
      }
      spans.emplace_back(first, tasks_.size() - 1);
    }
    add_edges(shape, spans);
    return {};
  }

  void reserve(std::size_t tasks) {
    tasks_.reserve(tasks);
    origins_.reserve(tasks);
    instance_.origins.reserve(tasks);
    instance_.tasks.nodes.reserve(tasks);
    instance_.tasks.edges.reserve(def_.shape.edges.size());
  }

  Index add_task(const Task& task, Origin origin, Index def_node) {
    tasks_.push_back(task);
    origins_.push_back(origin);
    instance_.origins.push_back(def_node);
    instance_.tasks.nodes.push_back({task.kind, 0});
    return static_cast<Index>(tasks_.size() - 1);
  }

  /// Adds a task for the call, in a group that no source and no other call has.
  void add_call(const StreamCall<Runtime>& call, Index def_node) {
    const Index group = no_index - static_cast<Index>(tasks_.size());
    add_task({call.kind, 1, group, call.kind == NodeKind::event_record}, {no_index, no_index, &call},
             def_node);
  }

  void add_edges(const Shape& shape, const std::vector<Span>& spans) {
    for (const auto& [from, to] : shape.edges)
      instance_.tasks.edges.emplace_back(spans[from].second, spans[to].first);
  }

  Status add_child(const Outline<Runtime>& outline, const SharedSource<Runtime>& owner, Index def_node) {
    const GraphProfile& profile = outline.shape.profile;
    const auto source = static_cast<Index>(sources_.size());
    const Index group = native_ || def_.capabilities.children ? 0 : source + 1;
    sources_.push_back({&outline, owner});
    const bool alone = def_.shape.nodes.size() == 1 && &outline == &owner->outline;
    const bool whole = native_ || (stands(profile, def_.capabilities) && (profile.is_chain() || alone) &&
                                   !owner->needs_calls(outline, def_.capabilities));
    if (!whole && !profile.can_nest()) {
      return {Errc::unsupported,
              "this runtime cannot run children beside stream-ordered allocations or conditionals"};
    }
    if (whole || owner->is_indivisible()) {
      add_task(
          {NodeKind::child, static_cast<Index>(profile.nodes), group, profile.has(NodeKind::event_record)},
          {source}, def_node);
      return {};
    }

    // The child's tasks lie between two empty tasks, so that the parent's edges have one entry and one exit.
    const Index entry = add_task({}, {}, def_node);
    std::vector<Span> spans;
    auto child = outline.children.begin();
    for (Index i = 0; i < outline.nodes.size(); ++i) {
      const NodeKind kind = outline.shape.nodes[i].kind;
      const auto first = static_cast<Index>(tasks_.size());
      if (kind == NodeKind::child) {
        STREAMGUARD_TRY(add_child(*child++, owner, def_node));
      } else if (const auto* call = owner->call_for(outline.nodes[i], def_.capabilities)) {
        add_call(*call, def_node);
      } else {
        add_task({kind, 1, group, kind == NodeKind::event_record}, {source, i}, def_node);
      }
      spans.emplace_back(first, tasks_.size() - 1);
    }
    const Index exit = add_task({}, {}, def_node);
    add_edges(outline.shape, spans);
    std::vector<bool> follows(spans.size());
    std::vector<bool> followed(spans.size());
    for (const auto& [from, to] : outline.shape.edges) {
      followed[from] = true;
      follows[to] = true;
    }
    for (std::size_t i = 0; i < spans.size(); ++i) {
      if (!follows[i]) instance_.tasks.edges.emplace_back(entry, spans[i].first);
      if (!followed[i]) instance_.tasks.edges.emplace_back(spans[i].second, exit);
    }
    return {};
  }

  // Pieces

  /// Returns whether the task at `i` of a piece is in one run of a source's nodes with the task before it.
  [[nodiscard]] bool continues_run(const std::vector<Index>& piece, std::size_t i) const noexcept {
    return i > 0 && origins_[piece[i]].node != no_index &&
           origins_[piece[i - 1]].source == origins_[piece[i]].source;
  }

  Status cut_sources() {
    if (native_) return {};
    for (const Plan::Piece& piece : instance_.plan.pieces) {
      for (std::size_t i = 0; i < piece.tasks.size(); ++i) {
        const Origin origin = origins_[piece.tasks[i]];
        if (origin.node == no_index) continue;
        auto& runs = sources_[origin.source].runs;
        if (!continues_run(piece.tasks, i)) runs.emplace_back();
        runs.back().push_back(origin.node);
      }
    }
    for (Source& source : sources_) {
      if (!source.runs.empty()) STREAMGUARD_TRY(source.outline->cut(source.runs, source.chains));
    }
    return {};
  }

  /// Sets `child` to the graph of a whole source, or of the source's next run.
  Status take_child(Origin origin, typename Instance<Runtime>::Piece& child) {
    Source& source = sources_[origin.source];
    if (origin.node == no_index) {
      child = {source.owner, source.outline->graph, source.outline->shape.profile};
      return {};
    }
    const std::vector<Index>& run = source.runs[source.used];
    auto chain = Counted<GraphHandle<Runtime>>::make(std::move(source.chains[source.used++]));
    child = {chain, chain->get(), {run.size(), 1, run.size(), 0}};
    for (const Index node : run)
      child.profile.kinds |= GraphProfile::bit(source.outline->shape.nodes[node].kind);
    return {};
  }

  Status add_piece(const std::vector<Index>& tasks) {
    const Origin first = origins_[tasks.front()];
    if (first.call) {
      instance_.pieces.emplace_back().call = *first.call;
      return {};
    }
    bool one_child = first.source != no_index && !def_.node_priorities;
    for (std::size_t i = 1; one_child && i < tasks.size(); ++i) one_child = continues_run(tasks, i);
    auto& piece = instance_.pieces.emplace_back();
    if (!one_child) return build_piece(tasks, piece);

    STREAMGUARD_TRY(take_child(first, piece));
    locate(tasks.front(), nullptr);
    if (first.node != no_index || sources_[first.source].outline == &sources_[first.source].owner->outline)
      return {};
    // A graph that belongs to a node must not be instantiated, so the piece gets a clone.
    auto clone = Counted<GraphHandle<Runtime>>::make();
    STREAMGUARD_TRY(sources_[first.source].outline->clone(*clone));
    piece.graph = clone->get();
    piece.owner = std::move(clone);
    return {};
  }

  /// Lets the latest piece record its own event, unless the piece is a call or a whole source, which is not
  /// ours to change. See Note [Ending a side stream's work].
  Status add_end_event([[maybe_unused]] const std::vector<Index>& tasks) {
    if constexpr (!Runtime::events_outlive_streams) {
      auto& piece = instance_.pieces.back();
      const Origin first = origins_[tasks.front()];
      const bool whole_source = tasks.size() == 1 && first.source != no_index && first.node == no_index;
      if (!Runtime::streams_need_flush() || piece.call || whole_source) return {};
      Outline<Runtime> chain;
      STREAMGUARD_TRY(chain.read(piece.graph));
      piece.end = Counted<EndEvent<Runtime>>::make();
      STREAMGUARD_TRY(piece.end->event.create(Runtime::create_event));
      Node node = nullptr;
      return Graphs::add_event_record(node, {piece.graph, &chain.nodes.back(), 1}, piece.end->event.get());
    } else {
      return {};
    }
  }

  Status build_piece(const std::vector<Index>& tasks, typename Instance<Runtime>::Piece& piece) {
    auto graph = Counted<GraphHandle<Runtime>>::make();
    STREAMGUARD_TRY(graph->create(Graphs::create_graph));
    piece = {graph, graph->get(), {tasks.size(), 1, tasks.size(), 0}};
    if (native_) sort_edges_by_end();

    std::vector<Node> made(tasks.size());
    std::vector<Node> after;
    for (std::size_t i = 0; i < tasks.size(); ++i) {
      const Index task = tasks[i];
      if (continues_run(tasks, i)) continue;
      if (native_) {
        after.clear();
        for (; next_edge_ < by_end_.size() && by_end_[next_edge_].first <= task; ++next_edge_) {
          const auto [to, from] = by_end_[next_edge_];
          if (to == task && from >= tasks.front()) after.push_back(made[from - tasks.front()]);
        }
      }
      STREAMGUARD_TRY(add_node(task, made[i], {piece.graph, after.data(), after.size()}, piece.profile));
      after.assign(1, made[i]);
    }
    return typename Graphs::Reader{piece.graph}.require_sound();
  }

  void sort_edges_by_end() {
    if (!by_end_.empty()) return;
    by_end_.reserve(instance_.tasks.edges.size());
    for (const auto& [from, to] : instance_.tasks.edges) by_end_.emplace_back(to, from);
    if (!std::is_sorted(by_end_.begin(), by_end_.end())) std::sort(by_end_.begin(), by_end_.end());
  }

  Status add_node(Index task, Node& node, const typename Graphs::Place& at, GraphProfile& profile) {
    const Index def_node = instance_.origins[task];
    Status status;
    if (origins_[task].source == no_index) {
      profile.kinds |= GraphProfile::bit(tasks_[task].kind);
      status = def_.make_node(def_node, node, at);
    } else {
      typename Instance<Runtime>::Piece child;
      STREAMGUARD_TRY(take_child(origins_[task], child));
      profile.kinds |= GraphProfile::bit(NodeKind::child);
      include(profile, child.profile);
      status = Graphs::add_child(node, at, child.graph);
    }
    locate(task, node);
    return def_.finish_node(def_node, node, std::move(status));
  }

  /// Notes where a node of the def went, if the task is the whole node.
  void locate(Index task, Node node) noexcept {
    const std::vector<Index>& origins = instance_.origins;
    if (task > 0 && origins[task - 1] == origins[task]) return;
    instance_.locations[origins[task]] = {static_cast<Index>(instance_.pieces.size() - 1), node};
  }

  const GraphDef<Runtime>& def_;
  Instance<Runtime>& instance_;
  const bool native_;
  std::vector<Task> tasks_;
  std::vector<Origin> origins_;
  std::vector<Source> sources_;
  std::vector<Edge> by_end_;  ///< The edges as (to, from) pairs, sorted.
  std::size_t next_edge_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
