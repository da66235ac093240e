#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "streamguard/command_buffer/detail/host_control.hpp"
#include "streamguard/command_buffer/detail/program.hpp"
#include "streamguard/command_buffer/detail/sites.hpp"
#include "streamguard/graph/detail/nesting.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// What the Lowerings of one buffer and of its bodies share.
template <class Runtime>
struct LoweringJob {
  const Program<Runtime>& program;
  QueueState<Runtime>& queue;
  GraphCapabilities capabilities;
  bool serial;
  bool prioritized = false;
  std::vector<Site<Runtime>> sites{};
  bool host_decides = false;
  bool device_decides = false;
  bool command_named = false;
  bool has_callback = false;  ///< Whether any step that has been lowered so far is a host callback.
};

/// A GraphDef of some steps of a program. The device must be current, and the thread must be in relaxed mode.
template <class Runtime>
class Lowering final : public GraphDef<Runtime> {
 public:
  using Graphs = typename Runtime::Graphs;
  using Node = typename Runtime::Node;
  using Place = typename Graphs::Place;
  using Op = Operation<Runtime>;

  enum class Target {
    plan,   ///< The result may have steps on the host, and calls in place of nodes.
    graph,  ///< The result is the body of a conditional node, or goes into a capture. Loops are unrolled.
  };

  Lowering(LoweringJob<Runtime>& job, Target target) : job_(job), target_(target) {
    this->capabilities = job.capabilities;
    this->serial = job.serial;
    this->node_priorities = job.prioritized;
  }

  /// Adds the steps from `begin` up to `end`, behind all the nodes added so far.
  Status append(Index begin, Index end) { return append(begin, end, gather(0)); }

  /// A size of more steps than any program has before it is unrolled.
  static constexpr std::size_t too_large = 4 * Program<Runtime>::max_commands;

  /// Returns the size of these steps when unrolled, or `too_large` if they cannot be one graph.
  static std::size_t size_as_graph(const LoweringJob<Runtime>& job, Index begin, Index end,
                                   bool in_conditional) {
    std::size_t size = 0;
    for (Index i = begin; i < end && size < too_large;) {
      const Op& operation = job.program.steps[i++].operation;
      const auto* control = operation.template as<Control>();
      size += control || fits_in_graph(operation, in_conditional, job.queue.device()) ? 1 : too_large;
      if (!control) continue;
      const bool repeats = control->form == Control::Form::repeat;
      if (!repeats && !has_native_conditionals(job)) return too_large;
      const Index first = std::exchange(i, end_of(*control, i - 1));
      size += size_as_graph(job, first, i, in_conditional || !repeats) *
              (repeats ? (std::min)(control->count, too_large) : 1);
    }
    return (std::min)(size, too_large);
  }

  /// Lays the graph out in `instance`, and adds the graph's sites to the job.
  Status make(Instance<Runtime>& instance) {
    finish();
    STREAMGUARD_TRY(Layout<Runtime>::make(*this, instance));
    instance.tasks.profile.nodes += inner_nodes_;
    for (Site<Runtime>& site : sites_) {
      const auto location = instance.locations[site.piece];
      site.instance = &instance;
      site.piece = location.piece;
      if (!site.node) site.node = location.node;
    }
    if (job_.sites.empty()) {
      job_.sites.swap(sites_);
    } else {
      job_.sites.insert(job_.sites.end(), sites_.begin(), sites_.end());
    }
    return {};
  }

  /// Makes this graph's nodes, as they are, in an existing graph. `last` is set to a node that follows all
  /// the others.
  Status emit(const Place& at, Node& last) {
    gather(0);
    finish();
    const Shape& nodes = this->shape;
    std::vector<std::vector<Node>> after(nodes.nodes.size());
    std::vector<Node> made;
    auto edge = nodes.edges.begin();
    auto part = this->parts.begin();
    for (Index i = 0; i < nodes.nodes.size(); ++i) {
      const Place place = after[i].empty() ? at : Place{at.graph, after[i].data(), after[i].size()};
      const bool child = nodes.nodes[i].kind == NodeKind::child;
      Status status =
          child ? Graphs::add_child(last, place, (part++)->source->outline.graph) : make_node(i, last, place);
      STREAMGUARD_TRY(finish_node(i, last, std::move(status)));
      for (; edge != nodes.edges.end() && edge->first == i; ++edge) after[edge->second].push_back(last);
      made.push_back(last);
    }
    for (Site<Runtime>& site : sites_) site.node = site.node ? site.node : made[site.piece];
    return {};
  }

  /// Adds an empty node if the graph has no node, and measures the graph.
  void finish() {
    if (steps_.empty()) add(NodeKind::empty, no_index, {});
    this->measure();
  }

  [[nodiscard]] bool has_conditional_node() const noexcept {
    const auto& nodes = this->shape.nodes;
    return std::any_of(nodes.begin(), nodes.end(),
                       [](Shape::Node node) { return node.kind == NodeKind::conditional; });
  }

  /// Returns, for each node, the step that the node was made for, or `no_index`.
  [[nodiscard]] const std::vector<Index>& steps() const noexcept { return steps_; }

  Status make_node(Index index, Node& node, const Place& at) const override {
    if (this->shape.nodes[index].kind == NodeKind::empty) return Graphs::add_empty(node, at);
    const Op& operation = operation_of(steps_[index]);
    if (const auto* kernel = operation.template as<KernelState>()) {
      return kernel->template with_call<Runtime>(
          [&](const KernelCall& call) { return Graphs::add(node, at, call); });
    }
    if (const auto* copy = operation.template as<Copy>()) return Graphs::add(node, at, *copy);
    if (const auto* fill = operation.template as<Memset>()) return Graphs::add(node, at, *fill);
    if (const auto* call = operation.template as<HostCall>()) return Graphs::add(node, at, *call);
    if (const auto* use = operation.template as<typename Op::Record>())
      return Graphs::add_event_record(node, at, use->event);
    if (const auto* use = operation.template as<typename Op::Wait>())
      return Graphs::add_event_wait(node, at, use->event);
    const Control& control = *operation.template as<Control>();
    if (this->shape.nodes[index].kind == NodeKind::conditional)
      return make_conditional(index, control, node, at);
    return Graphs::add(node, at, Readback{{word_, control.selector, control.selector_bytes()}});
  }

  Status finish_node(Index index, Node node, Status made) const override {
    if (steps_[index] == no_index) return made;
    const auto& step = job_.program.steps[steps_[index]];
    const auto priority = step.operation.priority ? step.operation.priority : job_.program.priority;
    if (priority && made.ok() && !step.operation.template as<Control>()) made = prioritize(node, *priority);
    // A command that failed in the body of a conditional has been named already.
    return made.ok() || std::exchange(job_.command_named, true)
               ? made
               : job_.program.name_command_in(step.command, made);
  }

 private:
  [[nodiscard]] const Op& operation_of(Index step) const noexcept {
    return job_.program.steps[step].operation;
  }

  static Index end_of(const Control& control, Index head) noexcept {
    for (const Index length : control.lengths) head += length;
    return head + 1;
  }

  static bool has_native_conditionals(const LoweringJob<Runtime>& job) noexcept {
    const GraphCapabilities& granted = job.capabilities;
    return Graphs::has_conditional_nodes && granted.conditionals && granted.branches && granted.children;
  }

  /// A conditional node holds only kernels, fills, and copies that the device can make by itself.
  static bool fits_in_graph(const Op& operation, bool in_conditional, DeviceId device) noexcept {
    constexpr auto bit = GraphProfile::bit;
    constexpr auto plain = bit(NodeKind::empty) | bit(NodeKind::kernel) | bit(NodeKind::copy) |
                           bit(NodeKind::memset) | bit(NodeKind::child);
    const auto* recorded = operation.recorded();
    if (!in_conditional) return !recorded || recorded->whole();
    if (recorded) return recorded->hazard.ok() && (recorded->profile().kinds & ~plain) == 0;
    if (operation.node_kind() != NodeKind::copy) return (bit(operation.node_kind()) & plain) != 0;
    const auto is_mapped = [device](const void* address) {
      const MemoryPlace place = Sites<Runtime>::place_of(address);
      return place.is_on(device) || place.kind == MemoryPlace::Kind::pinned;
    };
    return is_mapped(operation.template as<Copy>()->to) && is_mapped(operation.template as<Copy>()->from);
  }

  // The shape. `no_index` stands for no node.

  Index add(NodeKind kind, Index step, const std::vector<Index>& after) {
    steps_.push_back(step);
    return this->add_node(kind, after);
  }

  Index add_step(std::shared_ptr<HostStep<Runtime>> host_step, Index step, const std::vector<Index>& after) {
    steps_.push_back(step);
    return this->add_part({nullptr, std::move(host_step)}, after);
  }

  static std::vector<Index> only(Index node) {
    return node == no_index ? std::vector<Index>{} : std::vector<Index>{node};
  }

  Index join(const std::vector<Index>& nodes) {
    if (nodes.size() > 1) return add(NodeKind::empty, no_index, nodes);
    return nodes.empty() ? no_index : nodes.front();
  }

  /// Returns a node that follows all the nodes from `first` on. The edges among those nodes are the last
  /// edges of the shape.
  Index gather(Index first) {
    std::vector<bool> followed(steps_.size() - first);
    const auto& edges = this->shape.edges;
    for (auto edge = edges.rbegin(); edge != edges.rend() && edge->second >= first; ++edge) {
      if (edge->first >= first) followed[edge->first - first] = true;
    }
    std::vector<Index> leaves;
    for (Index i = 0; i < followed.size(); ++i) {
      if (!followed[i]) leaves.push_back(first + i);
    }
    return join(leaves);
  }

  Status append(Index begin, Index end, Index start) {
    const auto& steps = job_.program.steps;
    std::vector<bool> followed(end - begin);
    // Only a boundary reads `followed`, and a pass over a large program misses the cache at every step.
    for (Index i = begin; job_.program.depth > 0 && i < end; ++i) {
      for (const Index earlier : steps[i].after) {
        if (earlier >= begin) followed[earlier - begin] = true;
      }
    }
    make_room(steps_, end - begin);
    make_room(sites_, end - begin);
    make_room(this->shape.nodes, end - begin);
    make_room(this->shape.edges, end - begin);
    std::vector<Index> stand_in(end - begin, no_index);  // The node that a step's successors follow.
    std::vector<Index> after;
    for (Index i = begin; i < end; ++i) {
      after.clear();
      for (const Index earlier : steps[i].after) {
        if (earlier >= begin && stand_in[earlier - begin] != no_index)
          after.push_back(stand_in[earlier - begin]);
      }
      if (after.empty() && start != no_index) after.push_back(start);
      if (job_.serial && !steps_.empty()) after.assign(1, static_cast<Index>(steps_.size() - 1));
      Program<Runtime>::sort_unique(after);
      const Op& operation = steps[i].operation;
      if (const auto* control = operation.template as<Control>()) {
        STREAMGUARD_TRY(add_control(i, *control, after, stand_in[i - begin]));
        i = end_of(*control, i) - 1;
      } else if (!operation.template as<NestBoundary>()) {
        STREAMGUARD_TRY(await_callbacks(steps[i], after));
        stand_in[i - begin] = add_work(i, operation, after);
        if (target_ == Target::plan) STREAMGUARD_TRY(replace_by_call(stand_in[i - begin], i));
      } else if (followed[i - begin]) {
        stand_in[i - begin] = join(after);
      }
    }
    return {};
  }

  /// A copy node reads pageable memory when its graph is launched, and not when the launch reaches the node.
  template <class Step>
  Status await_callbacks(const Step& step, std::vector<Index>& after) {
    if (!job_.has_callback || after.empty() || !Sites<Runtime>::reads_pageable(step.operation)) return {};
    if (target_ == Target::graph) {
      return job_.program.name_command_in(
          step.command, {Errc::stream_capturing,
                         "in a capture, a copy would read pageable memory before the host callback "
                         "ahead of it has run; use pinned memory"});
    }
    after.assign(1, add_step(share<WaitStep<Runtime>>(), no_index, after));
    return {};
  }

  Index add_work(Index step, const Op& operation, const std::vector<Index>& after) {
    const auto* call = operation.template as<HostCall>();
    const auto* copy = operation.template as<Copy>();
    Site<Runtime>& site = sites_.emplace_back();
    job_.has_callback = job_.has_callback || call;
    site.after_callback = job_.has_callback && !after.empty();
    site.step = step;
    site.piece = static_cast<Index>(steps_.size());
    if (const auto* recorded = operation.recorded()) {
      steps_.insert(steps_.end(), recorded->parts.size(), step);
      return this->add_parts(*recorded, after);
    }
    if (copy && job_.capabilities.device_copy_updates && !job_.capabilities.copy_updates) {
      site.on_device = Sites<Runtime>::is_on_device(*copy, job_.queue.device());
    }
    return add(operation.node_kind(), step, after);
  }

  /// See Note [Calls in place of nodes].
  Status replace_by_call(Index node, Index step) {
    const Op& operation = operation_of(step);
    if (operation.template as<KernelState>()) return {};
    StreamCall<Runtime> call;
    if (const auto* callback = operation.template as<HostCall>()) call = {NodeKind::host, *callback};
    if (const auto* use = operation.template as<typename Op::Record>(); use && use->mark) {
      this->recorded_events.push_back(use->mark);
      if (step + 1 == job_.program.steps.size()) {
        call = {NodeKind::event_record, {}, {}, use->mark};
      } else {
        use->mark->hand_out();
      }
    }
    if (const auto* use = operation.template as<typename Op::Wait>())
      call = {NodeKind::event_wait, {}, {}, use->mark};
    if (const auto* fill = operation.template as<Memset>()) {
      bool lost = false;
      STREAMGUARD_TRY(is_lost_fill<Runtime>(*fill, lost));
      if (lost) call = {NodeKind::memset, {}, *fill};
    }
    if (call.is_needed(job_.capabilities)) this->calls.insert({node, std::move(call)});
    return {};
  }

  // Case and loops

  Status add_control(Index head, const Control& control, const std::vector<Index>& after, Index& last) {
    const Index end = end_of(control, head);
    const bool repeats = control.form == Control::Form::repeat;
    const Status readable =
        repeats ? Status{} : Sites<Runtime>::require_readable(control, job_.queue.device());
    if (!readable.ok()) return job_.program.name_command_in(job_.program.steps[head].command, readable);
    if (target_ != Target::graph && (repeats || size_as_graph(job_, head, end, false) >= too_large)) {
      auto step = share<HostControl<Runtime>>(control);
      STREAMGUARD_TRY(build_bodies(head, control, *step));
      last = add_step(std::move(step), head, after);
      return {};
    }
    // A While begins with its condition, as a repeat does with all of its iterations.
    last = join(after);
    const std::size_t copies = repeats ? control.count : control.form == Control::Form::while_loop;
    for (std::size_t i = 0; i < copies; ++i) {
      const auto first = static_cast<Index>(steps_.size());
      STREAMGUARD_TRY(append(head + 1, head + 1 + control.lengths.front(), last));
      if (steps_.size() > first) last = gather(first);
    }
    if (repeats) return {};
    last = add(NodeKind::conditional, head, only(last));
    job_.device_decides = true;
    return {};
  }

  /// Appends the steps of one of the bodies that run. The body of a While ends with the condition.
  Status append_body(Index head, const Control& control, std::size_t body, Index& next) {
    if (control.form != Control::Form::while_loop) {
      next += control.lengths[body];
      return append(next - control.lengths[body], next);
    }
    const Index middle = head + 1 + control.lengths.front();
    STREAMGUARD_TRY(append(middle, end_of(control, head)));
    return append(head + 1, middle);
  }

  Status build_bodies(Index head, const Control& control, HostControl<Runtime>& step) {
    const bool loops = control.form == Control::Form::while_loop;
    const auto build = [&](Lowering& body, bool selects, Instance<Runtime>& instance) {
      if (selects) {
        body.word_ = step.watched_word();
        const Index copy = body.add(NodeKind::copy, head, only(body.gather(0)));
        body.sites_.push_back({head, copy, nullptr, nullptr, reinterpret_cast<std::uintptr_t>(body.word_)});
      }
      STREAMGUARD_TRY(body.make(instance));
      inner_nodes_ += instance.tasks.profile.nodes;
      return instance.instantiate(job_.queue);
    };
    STREAMGUARD_TRY(step.create(job_.queue.device()));
    if (control.form != Control::Form::repeat) {
      job_.host_decides = true;
      Lowering copy{job_, Target::plan};
      STREAMGUARD_TRY(build(copy, true, step.copy));
    }
    if (loops) {
      Lowering first{job_, Target::plan};
      STREAMGUARD_TRY(first.append(head + 1, head + 1 + control.lengths.front()));
      STREAMGUARD_TRY(build(first, true, step.head));
    }
    Index next = head + 1;
    for (std::size_t i = 0; i < step.bodies.size(); ++i) {
      Lowering body{job_, Target::plan};
      STREAMGUARD_TRY(body.append_body(head, control, i, next));
      STREAMGUARD_TRY(build(body, loops, step.bodies[i]));
    }
    return {};
  }

  Status make_conditional([[maybe_unused]] Index index, [[maybe_unused]] const Control& control,
                          [[maybe_unused]] Node& node, [[maybe_unused]] const Place& at) const {
    if constexpr (Graphs::has_conditional_nodes) {
      const Index head = steps_[index];
      const bool loops = control.form == Control::Form::while_loop;
      Selector selector = Sites<Runtime>::selector_of(control, 0);
      const auto select = [&](Node& reader, const Place& place) {
        STREAMGUARD_TRY(Graphs::add(reader, place, selector));
        sites_.push_back({head, index, nullptr, reader, selector.handle, true});
        return Status{};
      };
      Node reader = nullptr;
      typename Runtime::NativeGraph* bodies = nullptr;
      STREAMGUARD_TRY(Graphs::create_handle(selector, at.graph));
      STREAMGUARD_TRY(select(reader, at));
      STREAMGUARD_TRY(Graphs::add_conditional(node, {at.graph, &reader, 1}, selector, loops, bodies));
      Index next = head + 1;
      for (std::size_t i = 0; i < (loops ? 1 : control.lengths.size()); ++i) {
        Lowering body{job_, Target::graph};
        Node last = nullptr;
        STREAMGUARD_TRY(body.append_body(head, control, i, next));
        STREAMGUARD_TRY(body.emit({bodies[i]}, last));
        if (loops) STREAMGUARD_TRY(select(reader, {bodies[i], &last, 1}));
        for (const Site<Runtime>& site : body.sites_) sites_.emplace_back(site).piece = index;
      }
    }
    return {};
  }

  /// Gives the priority to a kernel, or to the kernels of a child.
  static Status prioritize([[maybe_unused]] Node node, [[maybe_unused]] int priority) {
    if constexpr (Graphs::has_node_priority) {
      Shape::Node described;
      STREAMGUARD_TRY(Graphs::describe(node, described.kind, described.variant));
      if (described.kind == NodeKind::kernel) return Graphs::set_priority(node, priority);
      if (described.kind != NodeKind::child) return {};
      typename Runtime::NativeGraph graph = nullptr;
      std::vector<Node> inner;
      STREAMGUARD_TRY(Graphs::child_graph(node, graph));
      STREAMGUARD_TRY(Graphs::nodes(graph, inner));
      for (const Node each : inner) STREAMGUARD_TRY(prioritize(each, priority));
    }
    return {};
  }

  LoweringJob<Runtime>& job_;
  const Target target_;
  std::vector<Index> steps_;
  /// Until the graph is laid out, a site's `piece` is the index of the node, or of the conditional node that
  /// holds the site.
  mutable std::vector<Site<Runtime>> sites_;
  void* word_ = nullptr;  ///< The address to which the last node copies a selector.
  std::size_t inner_nodes_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
