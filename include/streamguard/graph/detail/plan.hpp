#pragma once

// How work runs when the runtime is trusted only with chains. This is plain data, made without a runtime.

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>
#include <vector>

#include "streamguard/graph/detail/shape.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A node as the planner sees it.
struct Task {
  NodeKind kind = NodeKind::empty;
  Index weight = 1;            ///< The number of nodes that the task stands for.
  Index group = 0;             ///< Only tasks of one group can share a piece.
  bool records_event = false;  ///< Such a task is placed early, so that it follows only what it depends on.
};

enum class Schedule {
  native,  ///< The runtime keeps the edges.
  /// The tasks run as chains on a few lanes, or as one chain where lanes would take very many short pieces.
  concurrent,
  serial,  ///< The tasks run as one chain, in their own order.
};

/// A series of stages, each of which follows all of the stage before. In a stage, pieces run on lanes: lane 0
/// is the stream of the launch, and the others are side streams. Each piece becomes one executable graph, or
/// one call.
struct Plan {
  static constexpr Index max_lanes = 4;

  struct Piece {
    std::vector<Index> tasks;  ///< The tasks, which form a chain unless the schedule is native.
    Index lane = 0;
    std::vector<Index> after{};  ///< The earlier pieces on other lanes that this piece waits for.
    bool after_start = false;    ///< Whether the piece waits for the start of its stage, which is event 0.
    /// The event of the stage that the piece records, if anything waits for the piece.
    Index event = no_index;
    bool ends_side_lane = false;  ///< Whether the piece is its stage's last on a lane other than lane 0.
  };

  struct Stage {
    Index first_piece = 0;
    Index end_piece = 0;
    Index lanes = 1;
    Index events = 0;
    std::vector<Index> ends{};  ///< The pieces that lane 0 waits for at the end.
    Index step = no_index;      ///< The task that the host then runs.
  };

  std::vector<Piece> pieces;  ///< The pieces, in the order in which they are launched.
  std::vector<Stage> stages;
  Schedule schedule = Schedule::serial;

  /// Returns the order that the plan imposes, given the edges that the plan was made from.
  [[nodiscard]] std::vector<Edge> running_edges(const std::vector<Edge>& given) const {
    if (schedule == Schedule::native) return given;
    std::vector<Edge> edges;
    Index last_step = no_index;
    for (const Stage& stage : stages) {
      std::array<Index, max_lanes> tail{last_step, last_step, last_step, last_step};
      const auto follow = [&](Index lane, Index task, const std::vector<Index>& others) {
        if (tail[lane] != no_index) edges.emplace_back(tail[lane], task);
        for (const Index other : others) edges.emplace_back(pieces[other].tasks.back(), task);
        tail[lane] = task;
      };
      for (Index i = stage.first_piece; i < stage.end_piece; ++i) {
        const Piece& piece = pieces[i];
        for (const Index task : piece.tasks)
          follow(piece.lane, task, task == piece.tasks.front() ? piece.after : std::vector<Index>{});
      }
      if (stage.step == no_index) continue;
      follow(0, stage.step, stage.ends);
      last_step = stage.step;
    }
    return edges;
  }
};

/// Assigns the tasks of one stage to lanes. A task goes to a lane whose work it follows anyway, if there is
/// such a lane, and the tasks that come straight after it go to the same lane. Empty tasks get no lane.
class LaneAssignment {
 public:
  /// How many tasks of each lane are known to be done.
  using Progress = std::array<Index, Plan::max_lanes>;

  struct Placed {
    Index task;
    Index lane;
    Progress waits;  ///< The progress that the task waits for, with 0 for a lane that it need not wait for.
    bool precedes_record;  ///< Whether the task, or a task that follows it, records an event.
  };

  std::vector<Placed> placed;  ///< The placed tasks, in a dependency order.
  Progress final_waits{};      ///< The waits of lane 0 at the end.

  /// `first_edge` is as `first_edges` gives it. The stage is the tasks from `begin` up to `end`.
  LaneAssignment(const std::vector<Task>& tasks, const std::vector<Edge>& edges,
                 const std::vector<Index>& first_edge, Index begin, Index end)
      : needs_(end - begin), next_record_(end - begin, no_index), begin_(begin) {
    std::vector<Index> inputs(end - begin);
    std::vector<bool> done(end - begin);
    for (Index edge = first_edge[begin]; edge < first_edge[end]; ++edge) {
      if (edges[edge].second < end) ++inputs[edges[edge].second - begin];
    }
    for (const Index first : placing_order(tasks, edges, first_edge, begin, end)) {
      Index lane = no_index;
      for (Index task = first; task < end && !done[task - begin];) {
        done[task - begin] = true;
        Progress known = needs_[task - begin];
        if (tasks[task].kind != NodeKind::empty) {
          if (lane == no_index) lane = choose(known);
          known = place(task, tasks[task].weight, lane, known);
        }
        for (Index edge = first_edge[task]; edge < first_edge[task + 1] && edges[edge].second < end; ++edge) {
          merge(needs_[edges[edge].second - begin], known);
        }
        const Index next =
            first_edge[task + 1] - first_edge[task] == 1 ? edges[first_edge[task]].second : end;
        const bool goes_on =
            next < end && inputs[next - begin] == 1 && precedes_record(next) == precedes_record(task);
        task = goes_on ? next : end;
      }
    }
    Progress all{};
    for (Index lane = 0; lane < Plan::max_lanes; ++lane)
      all[lane] = static_cast<Index>(lanes_[lane].known.size());
    final_waits = waits_of(0, all);
  }

 private:
  struct Lane {
    std::vector<Progress> known;  ///< The progress that is known after each task of the lane.
    std::size_t weight = 0;

    [[nodiscard]] Progress latest() const noexcept { return known.empty() ? Progress{} : known.back(); }
  };

  /// Returns a dependency order that begins with all that the first record of an event follows, then all that
  /// the second record follows, and so on. Other work therefore never comes ahead of a record, on its lane or
  /// on a hardware queue that lanes share.
  std::vector<Index> placing_order(const std::vector<Task>& tasks, const std::vector<Edge>& edges,
                                   const std::vector<Index>& first_edge, Index begin, Index end) {
    std::vector<Index> order(end - begin);
    for (Index task = end; task-- > begin;) {
      Index& record = next_record_[task - begin];
      if (tasks[task].records_event) record = task;
      for (Index edge = first_edge[task]; edge < first_edge[task + 1] && edges[edge].second < end; ++edge)
        record = (std::min)(record, next_record_[edges[edge].second - begin]);
      order[task - begin] = task;
    }
    const auto goes_first = [&](Index a, Index b) {
      return std::pair{next_record_[a - begin], a} < std::pair{next_record_[b - begin], b};
    };
    if (!std::is_sorted(order.begin(), order.end(), goes_first))
      std::sort(order.begin(), order.end(), goes_first);
    return order;
  }

  [[nodiscard]] bool precedes_record(Index task) const noexcept {
    return next_record_[task - begin_] != no_index;
  }

  static void merge(Progress& into, const Progress& more) noexcept {
    for (Index lane = 0; lane < Plan::max_lanes; ++lane) into[lane] = (std::max)(into[lane], more[lane]);
  }

  /// Returns the waits for `needs`, without the waits that the lane has already made or that another wait
  /// implies.
  [[nodiscard]] Progress waits_of(Index lane, const Progress& needs) const noexcept {
    Progress known = lanes_[lane].latest();
    for (Index other = 0; other < Plan::max_lanes; ++other) {
      if (needs[other] == 0) continue;
      Progress implied = lanes_[other].known[needs[other] - 1];
      implied[other] = 0;
      merge(known, implied);
    }
    Progress waits{};
    for (Index other = 0; other < Plan::max_lanes; ++other)
      waits[other] = needs[other] > known[other] ? needs[other] : 0;
    return waits;
  }

  /// Returns the lane with the least unrelated work ahead of the task and, among equals, with the fewest
  /// waits.
  [[nodiscard]] Index choose(const Progress& needs) const noexcept {
    const auto cost = [&](Index lane) {
      const Progress waits = waits_of(lane, needs);
      return std::pair{needs[lane] == lanes_[lane].known.size() ? 0 : lanes_[lane].weight,
                       Plan::max_lanes - std::count(waits.begin(), waits.end(), Index{0})};
    };
    Index best = 0;
    for (Index lane = 1; lane < Plan::max_lanes; ++lane) {
      if (cost(lane) < cost(best)) best = lane;
    }
    return best;
  }

  Progress place(Index task, Index weight, Index lane, Progress needs) {
    placed.push_back({task, lane, waits_of(lane, needs), precedes_record(task)});
    merge(needs, lanes_[lane].latest());
    ++needs[lane];
    lanes_[lane].known.push_back(needs);
    lanes_[lane].weight += weight;
    return needs;
  }

  std::vector<Progress> needs_;
  /// The first task that records an event, for each task, among that task and the tasks that follow it.
  std::vector<Index> next_record_;
  const Index begin_;
  std::array<Lane, Plan::max_lanes> lanes_{};
};

/// Makes a plan, stage by stage. The tasks are in a dependency order, and the edges are sorted.
class Planner {
 public:
  static Plan plan(const std::vector<Task>& tasks, const std::vector<Edge>& edges, Schedule schedule) {
    Planner planner{tasks};
    Plan& plan = planner.plan_;
    plan.schedule = schedule;
    std::vector<Index> first_edge;
    if (schedule == Schedule::concurrent) first_edge = first_edges(tasks.size(), edges);
    for (Index begin = 0, end = 0; begin < tasks.size(); begin = ++end) {
      while (end < tasks.size() && tasks[end].kind != NodeKind::host_step) ++end;
      plan.stages.push_back({static_cast<Index>(plan.pieces.size())});
      if (schedule == Schedule::concurrent) {
        planner.add_lanes({tasks, edges, first_edge, begin, end});
      } else {
        for (Index task = begin; task < end; ++task) {
          if (schedule == Schedule::native || tasks[task].kind != NodeKind::empty) planner.add_to_chain(task);
        }
      }
      plan.stages.back().end_piece = static_cast<Index>(plan.pieces.size());
      if (end < tasks.size()) plan.stages.back().step = end;
    }
    return std::move(plan);
  }

 private:
  using Progress = LaneAssignment::Progress;

  // A piece costs about as much host time as 16 nodes, and on HIP 6 about 5 MiB.
  static constexpr std::size_t free_pieces = 32;
  static constexpr std::size_t nodes_for_a_piece = 16;
  static constexpr std::size_t max_pieces = 256;

  explicit Planner(const std::vector<Task>& tasks) noexcept : tasks_(tasks) {}

  void add_to_chain(Index task) {
    const bool fits =
        plan_.pieces.size() > plan_.stages.back().first_piece && continues(plan_.pieces.back(), task);
    if (!fits) plan_.pieces.push_back({});
    plan_.pieces.back().tasks.push_back(task);
  }

  [[nodiscard]] bool continues(const Plan::Piece& piece, Index task) const noexcept {
    return tasks_[piece.tasks.back()].group == tasks_[task].group;
  }

  void add_lanes(const LaneAssignment& assigned) {
    std::array<std::vector<bool>, Plan::max_lanes> awaited;  // Each lane has one flag for each of its tasks.
    const auto note = [&](const Progress& waits) {
      for (Index lane = 0; lane < Plan::max_lanes; ++lane) {
        if (waits[lane] > 0) awaited[lane][waits[lane] - 1] = true;
      }
    };
    for (const auto& placed : assigned.placed) {
      note(placed.waits);
      awaited[placed.lane].push_back(false);
    }
    note(assigned.final_waits);

    std::vector<bool> cut_before;
    std::size_t nodes = 0;
    Progress seen{};
    Index last_record_lane = no_index;
    std::array<bool, Plan::max_lanes> ends_in_record{};
    for (const auto& [task, lane, waits, precedes_record] : assigned.placed) {
      const Index position = seen[lane]++;
      // Pieces may run one after another, so other work must not join a piece that is launched ahead of a
      // record.
      const bool would_delay_record = !precedes_record && ends_in_record[lane] && last_record_lane != lane;
      ends_in_record[lane] = precedes_record;
      if (precedes_record) last_record_lane = lane;
      cut_before.push_back(position == 0 || waits != Progress{} || awaited[lane][position - 1] ||
                           would_delay_record);
      nodes += tasks_[task].weight;
    }
    const auto pieces = static_cast<std::size_t>(std::count(cut_before.begin(), cut_before.end(), true));
    if (pieces <= free_pieces || pieces <= (std::min)(max_pieces, nodes / nodes_for_a_piece)) {
      return add_pieces(assigned, cut_before);
    }
    for (const auto& placed : assigned.placed) add_to_chain(placed.task);
  }

  void add_pieces(const LaneAssignment& assigned, const std::vector<bool>& cut_before) {
    Plan::Stage& stage = plan_.stages.back();
    // Each lane has one piece index for each of its tasks.
    std::array<std::vector<Index>, Plan::max_lanes> piece_of;
    const auto pieces_at = [&](const Progress& waits) {
      std::vector<Index> found;
      for (Index lane = 0; lane < Plan::max_lanes; ++lane) {
        if (waits[lane] == 0) continue;
        Index& event = plan_.pieces[found.emplace_back(piece_of[lane][waits[lane] - 1])].event;
        if (event == no_index) event = ++stage.events;
      }
      return found;
    };
    for (std::size_t i = 0; i < assigned.placed.size(); ++i) {
      const auto& [task, lane, waits, precedes_record] = assigned.placed[i];
      if (cut_before[i] || !continues(plan_.pieces[piece_of[lane].back()], task)) {
        plan_.pieces.push_back(
            {{}, lane, pieces_at(waits), lane > 0 && piece_of[lane].empty() && waits == Progress{}});
        piece_of[lane].push_back(static_cast<Index>(plan_.pieces.size() - 1));
      } else {
        piece_of[lane].push_back(piece_of[lane].back());
      }
      plan_.pieces[piece_of[lane].back()].tasks.push_back(task);
      stage.lanes = (std::max)(stage.lanes, lane + 1);
    }
    for (Index lane = 1; lane < stage.lanes; ++lane)
      plan_.pieces[piece_of[lane].back()].ends_side_lane = true;
    stage.ends = pieces_at(assigned.final_waits);
    if (stage.lanes > 1) ++stage.events;
  }

  const std::vector<Task>& tasks_;
  Plan plan_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
