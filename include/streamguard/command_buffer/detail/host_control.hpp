#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "streamguard/command_buffer/detail/operation.hpp"
#include "streamguard/graph/detail/instance.hpp"
#include "streamguard/stream/detail/lasting_event.hpp"
#include "streamguard/stream/detail/pinned_word.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Deciding on the host]
// The graph that computes a selector ends by copying it to a pinned word, which the host has filled with a
// pattern, and the host watches that word. The runtime chooses a copy node or a kernel for the copy. A copy
// need not be atomic, so the value counts as arrived once each of its bytes has changed. A value that shares
// a byte with the pattern is known only when the stream is idle. On HIP an event follows the copy, since
// without the event's fence the GPU may hold the write back.

/// A Case or a loop as a step of a plan, with a prebuilt Instance for each body.
template <class Runtime>
class HostControl final : public HostStep<Runtime> {
 public:
  explicit HostControl(const Control& control)
      : bodies(control.form == Control::Form::while_loop ? 1 : control.lengths.size()),
        form_(control.form),
        count_(control.count) {}

  /// The graph that holds only the copy.
  Instance<Runtime> copy;
  /// The graph with which a While begins: the condition, and then the copy.
  Instance<Runtime> head;
  /// The graph of each body. The body of a While ends with the condition and the copy.
  std::vector<Instance<Runtime>> bodies;

  /// The device must be current.
  Status create(DeviceId device) noexcept {
    const bool repeats = form_ == Control::Form::repeat;
    if (!repeats) STREAMGUARD_TRY(word_.take(device));
    return repeats || Runtime::Graphs::readbacks_need_fence ? event_.create(Runtime::create_event) : Status{};
  }

  /// Returns the address to which the copy of a Case or a While has to go.
  [[nodiscard]] void* watched_word() const noexcept { return const_cast<std::uint32_t*>(&word_->selector); }

  [[nodiscard]] Instance<Runtime>* inner(std::size_t index) noexcept override {
    if (index < 2) return index == 0 ? &copy : &head;
    return index - 2 < bodies.size() ? &bodies[index - 2] : nullptr;
  }

  Status run(Launch<Runtime>& launch) override {
    if (form_ == Control::Form::repeat) return repeat(launch);
    // A launch that failed or timed out may have left a copy unfinished. This stream follows that copy.
    if (expecting_) STREAMGUARD_TRY(await(launch));
    std::uint32_t value = 0;
    const bool loops = form_ == Control::Form::while_loop;
    STREAMGUARD_TRY(decide(loops ? head : copy, launch, value));
    if (!loops) return bodies[(std::min)(std::size_t{value}, bodies.size() - 1)].run(launch);
    while (value != 0) {
      if (launch.deadline.passed()) return {Errc::timed_out, "a While had not ended by the deadline"};
      STREAMGUARD_TRY(decide(bodies.front(), launch, value));
    }
    return {};
  }

 private:
  /// With a deadline the host keeps only a limited distance ahead of the stream, since a full queue would
  /// block the host inside the runtime.
  Status repeat(Launch<Runtime>& launch) {
    constexpr std::size_t nodes_between_waits = 1024;
    constexpr std::size_t nodes_for_a_launch = 8;
    const Instance<Runtime>& body = bodies.front();
    for (std::size_t i = 0; i < count_; ++i) {
      if (i > 0 && launch.deadline.passed())
        return {Errc::timed_out, "a repeat was not all queued by the deadline"};
      if (launch.repeated_nodes >= nodes_between_waits) STREAMGUARD_TRY(let_stream_catch_up(launch));
      STREAMGUARD_TRY(body.run(launch));
      if (!launch.deadline.endless())
        launch.repeated_nodes += body.tasks.profile.nodes + nodes_for_a_launch * (body.pieces.size() + 1);
    }
    return {};
  }

  /// Waits for the work that was queued before the previous call of this function. That call may have come
  /// from another repeat or another launch.
  Status let_stream_catch_up(Launch<Runtime>& launch) {
    if (!launch.repeat_event && event_recorded_) launch.repeat_event = event_.get();
    if (launch.repeat_event) {
      STREAMGUARD_TRY(relaxed<Runtime>([&] {
        return launch.deadline.poll("the work ahead of the rest of a repeat", [&](bool& done) {
          return Runtime::poll_event(launch.repeat_event, done);
        });
      }));
    }
    STREAMGUARD_TRY(event_.record(launch.stream));
    event_recorded_ = true;
    launch.repeat_event = event_.get();
    launch.repeated_nodes = 0;
    return {};
  }

  /// Runs a graph that ends with the copy, and gives the selector.
  Status decide(const Instance<Runtime>& graph, Launch<Runtime>& launch, std::uint32_t& value) {
    constexpr std::uint32_t usual_pattern = 0xa5a5a5a5;
    const std::uint32_t used_bits = form_ == Control::Form::case_of_index ? UINT32_MAX : 0xffU;
    STREAMGUARD_TRY(read_back(graph, launch, usual_pattern));
    // The value may be the pattern itself, which a second copy over another pattern shows.
    if (word_->load_selector() == pattern_) STREAMGUARD_TRY(read_back(copy, launch, ~usual_pattern));
    value = word_->load_selector() & used_bits;
    if (value == (pattern_ & used_bits)) {
      return {Errc::runtime_error,
              "the stream is idle, but the index or predicate of a Case or a While has not reached the host"};
    }
    if (form_ != Control::Form::case_of_index) value = value != 0 ? 1 : 0;
    return {};
  }

  Status read_back(const Instance<Runtime>& graph, Launch<Runtime>& launch, std::uint32_t pattern) {
    pattern_ = pattern;
    word_->store_selector(pattern);
    expecting_ = true;
    STREAMGUARD_TRY(graph.run(launch));
    if (Runtime::Graphs::readbacks_need_fence) STREAMGUARD_TRY(event_.record(launch.stream));
    return await(launch);
  }

  [[nodiscard]] bool has_arrived() const noexcept {
    const std::uint32_t changed = word_->load_selector() ^ pattern_;
    const auto has = [changed](unsigned index) { return (changed >> (8 * index) & 0xffU) != 0; };
    return has(0) && (form_ != Control::Form::case_of_index || (has(1) && has(2) && has(3)));
  }

  /// Waits until the value has arrived, or the stream is idle.
  Status await(const Launch<Runtime>& launch) {
    // These loads take tens of microseconds, in which a short body ends.
    constexpr int loads_in_a_poll = 65536;
    constexpr unsigned polls_for_a_query = 4;
    unsigned polls = 0;
    STREAMGUARD_TRY(
        launch.deadline.poll("the work ahead of the next decision of a Case or a While", [&](bool& done) {
          for (int i = 0; i < loads_in_a_poll && !done; ++i) done = has_arrived();
          if (done || (++polls % polls_for_a_query != 0 && !launch.deadline.passed())) return Status{};
          return relaxed<Runtime>([&] { return Runtime::query_stream(launch.stream.handle, done); });
        }));
    expecting_ = false;
    return {};
  }

  const Control::Form form_;
  const std::size_t count_;
  PinnedWord<Runtime> word_;
  LastingEvent<Runtime> event_;  ///< The event that fences the copy, or tells how far a repeat has come.
  std::uint32_t pattern_ = 0;
  bool expecting_ = false;
  bool event_recorded_ = false;
};

/// Waits for the work so far, ahead of a copy that the runtime would make too early.
template <class Runtime>
class WaitStep final : public HostStep<Runtime> {
 public:
  Status run(Launch<Runtime>& launch) override {
    return launch.deadline.poll("the work ahead of a copy from pageable memory", [&](bool& done) {
      return relaxed<Runtime>([&] { return Runtime::query_stream(launch.stream.handle, done); });
    });
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
