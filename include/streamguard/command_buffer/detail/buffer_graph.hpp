#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "streamguard/command_buffer/detail/lowering.hpp"
#include "streamguard/command_buffer/detail/program_update.hpp"
#include "streamguard/graph/detail/executable.hpp"
#include "streamguard/graph/detail/native_form.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// What a primary buffer submits, and how that graph is kept consistent with the program.
template <class Runtime>
class BufferGraph {
 public:
  BufferGraph(const Program<Runtime>& program, const SharedQueue<Runtime>& queue,
              const GraphCapabilities& granted, bool serial)
      : program_(program),
        granted_(granted),
        serial_(serial),
        executable_(Executable<Runtime>::create(queue, WhenCrowded::defer)) {}

  [[nodiscard]] bool host_decides() const noexcept { return host_decides_; }

  /// Keeps the object until the last launch is done.
  void attach(const std::shared_ptr<const void>& object) {
    executable_->with_version([&](auto& version) { version.attached.push_back(object); });
  }

  /// Builds the graph from the program. After an error the graph is unchanged.
  Status build() {
    auto job = make_job(serial_);
    Status status = build(job);
    if constexpr (Runtime::Graphs::has_conditional_nodes) {
      if (status.ok() || !job.device_decides || !Runtime::Graphs::may_refuse_conditional(status))
        return status;
      auto on_host = make_job(serial_);
      on_host.capabilities.conditionals = false;
      status = build(on_host);
    }
    return status;
  }

  /// Applies the update to the graph. After an error the graph is wholly old, or refuses to be submitted
  /// until a call of this function succeeds.
  Status follow(const ProgramUpdate<Runtime>& update) {
    if (!outdated_ && !update.changes_priority() && (update.changes().empty() || patch(update))) return {};
    outdated_ = true;
    STREAMGUARD_TRY(build());
    outdated_ = false;
    return {};
  }

  Status submit(StreamRef<Runtime> stream, Deadline deadline) const {
    StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(executable_->enter(entry, stream));
    if (entry.capturing()) return relaxed<Runtime>([&] { return add_to_capture(stream); });
    return executable_->queue_and_collect(stream, deadline);
  }

  [[nodiscard]] std::string to_dot() const {
    return executable_->with_version([&](const auto& version) {
      return plan_to_dot(version.instance, [&](Index node) {
        return steps_[node] == no_index ? std::string{}
                                        : program_.label(program_.steps[steps_[node]].command);
      });
    });
  }

 private:
  using Target = typename Lowering<Runtime>::Target;

  [[nodiscard]] Index size() const noexcept { return static_cast<Index>(program_.steps.size()); }

  [[nodiscard]] LoweringJob<Runtime> make_job(bool serial) const {
    const auto has_priority = [](const auto& step) { return step.operation.priority.has_value(); };
    const bool prioritized =
        Runtime::Graphs::has_node_priority &&
        (program_.priority || std::any_of(program_.steps.begin(), program_.steps.end(), has_priority));
    // Two traces that share scratch must not overlap.
    Sequences<Runtime> scratch = program_.scratch();
    return {program_, *executable_->queue(), granted_, sort_sequences(scratch) || serial, prioritized};
  }

  Status build(LoweringJob<Runtime>& job) {
    Sites<Runtime> sites;
    std::vector<Index> steps;
    STREAMGUARD_TRY(executable_->replace(program_.resources(), [&](Instance<Runtime>& instance) {
      Lowering<Runtime> lowering{job, Target::plan};
      STREAMGUARD_TRY(lowering.append(0, size()));
      STREAMGUARD_TRY(lowering.make(instance));
      instance.scratch = program_.scratch();
      sort_sequences(instance.scratch);
      steps = lowering.steps();
      sites = {std::move(job.sites), size(), granted_, executable_->device()};
      return Status{};
    }));
    sites_ = std::move(sites);
    steps_ = std::move(steps);
    host_decides_ = job.host_decides;
    return {};
  }

  bool patch(const ProgramUpdate<Runtime>& update) {
    bool new_resources = false;
    bool new_traces = false;
    for (const auto& [step, before] : update.changes()) {
      const Operation<Runtime>& after = program_.steps[step].operation;
      new_resources = new_resources || before.resources() || after.resources();
      new_traces = new_traces || after.recorded();
      if (after.recorded() && after.recorded()->scratch != before.recorded()->scratch) return false;
    }
    std::optional<Resources> resources;
    if (new_resources) resources = program_.resources();
    const auto count = [&]() -> std::optional<std::size_t> {
      std::size_t total = 0;
      for (const auto& [step, before] : update.changes()) {
        const auto cost =
            sites_.cost(step, before, program_.steps[step].operation, program_.priority.has_value());
        if (!cost) return std::nullopt;
        total += *cost;
      }
      return total;
    };
    outdated_ = true;  // The flag stays set if an exception interrupts the patch.
    const bool patched =
        executable_->patch(count, std::move(resources), new_traces, [&](Instance<Runtime>* retired) {
          for (const auto& [step, before] : update.changes())
            STREAMGUARD_TRY(sites_.patch(step, before, program_.steps[step].operation, retired));
          return Status{};
        });
    outdated_ = !patched;
    return patched;
  }

  /// Patches reach only the executable graphs, so a copy has to come from the program.
  Status add_to_capture(StreamRef<Runtime> stream) const {
    auto job = make_job(serial_ || !Runtime::Graphs::can_edit_clones());
    GraphNeeds<Runtime> needs{program_.resources(), {}, program_.scratch()};
    sort_sequences(needs.scratch);
    append(needs.resources, program_.attached);
    for (const auto& step : program_.steps) step.operation.list_events(needs.events);
    STREAMGUARD_TRY(
        executable_->with_version([&](const auto& /*version*/) { return executable_->require_intact(); }));
    if (Lowering<Runtime>::size_as_graph(job, 0, size(), false) >= Lowering<Runtime>::too_large) {
      return host_steps_in_capture(stream.address());
    }
    Lowering<Runtime> lowering{job, Target::graph};
    STREAMGUARD_TRY(lowering.append(0, size()));
    auto& recordings = executable_->queue()->recordings;
    if (lowering.has_conditional_node()) {
      STREAMGUARD_TRY(needs.give_to_capture(stream, recordings));
      return append_to_capture(stream, [&](auto& last, const auto& at) { return lowering.emit(at, last); });
    }
    Instance<Runtime> whole;
    Outline<Runtime> outline;
    lowering.finish();
    STREAMGUARD_TRY(Layout<Runtime>::make_whole(lowering, whole));
    STREAMGUARD_TRY(outline.read(whole.pieces.front().graph));
    return nest(outline, needs, granted_, stream, recordings);
  }

  const Program<Runtime>& program_;
  const GraphCapabilities granted_;
  const bool serial_;
  const typename Executable<Runtime>::Shared executable_;
  Sites<Runtime> sites_;
  std::vector<Index> steps_;  ///< The step of each node that the plan was made from.
  bool host_decides_ = false;
  bool outdated_ = false;  ///< A rebuild failed, perhaps after a partial patch, so the next update rebuilds.
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
