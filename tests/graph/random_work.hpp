// Random work as plain data, and each way in which the library can be given it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <random>

#include "capabilities/order_check.hpp"
#include "helpers.hpp"

namespace graph_test {

/// What `fault_of` gives for work that ran rightly.
inline const std::string no_fault;

using capability_test::Labels;
using capability_test::only;
using capability_test::OrderCheck;

/// One operation, or a graph of them.
struct Work {
  enum class Kind {
    kernel,
    empty,
    fill,
    copy,
    eager,   ///< A kernel that the host launches between two graphs.
    wired,   ///< A recording with exactly these edges.
    forked,  ///< A recording made with forks and joins.
    buffer,
  };

  Kind kind = Kind::kernel;
  std::vector<std::size_t> after{};  ///< Earlier parts of the same graph.
  unsigned salt = 0;
  std::vector<Work> parts{};
  bool prebuilt = false;  ///< Whether it enters a buffer as a finished Graph or CommandBuffer.

  OrderCheck::Step step{};
  std::uint32_t* target = nullptr;

  [[nodiscard]] bool is_graph() const { return kind >= Kind::wired; }
};

class WorkMaker {
 public:
  using Kind = Work::Kind;
  static constexpr unsigned salts = 256;

  /// Work with eager steps cannot become part of a capture.
  WorkMaker(unsigned seed, bool eager) : random_{seed}, eager_{eager} {}

  Work make(Kind kind) {
    room_ = 150;
    return make(kind, 0, eager_);
  }

  /// Gives some operations new arguments. With `reshape`, some recordings become other ones.
  void change(Work& work, bool reshape) {
    if (below(2) == 0) work.salt = below(salts);
    if (reshape && work.is_graph() && work.kind != Kind::buffer && below(3) == 0) {
      room_ = static_cast<int>(size_of(work));
      work.parts = make(work.kind, 1, false).parts;
    }
    for (Work& part : work.parts) change(part, reshape);
  }

 private:
  unsigned below(std::size_t bound) { return static_cast<unsigned>(random_() % bound); }

  static std::size_t size_of(const Work& work) {
    std::size_t size = 1;
    for (const Work& part : work.parts) size += size_of(part);
    return size;
  }

  /// From a chain to bushy, with one root or many, and often with one part that many others follow.
  Work make(Kind kind, unsigned depth, bool eager) {
    Work work{kind, {}, below(salts), {}, below(2) == 0};
    --room_;
    if (!work.is_graph()) return work;
    const std::size_t count = 1 + below(depth > 0 ? 5 : below(6) == 0 ? 48 : 14);
    const unsigned straight = below(5);
    const bool hub = below(3) == 0;
    const unsigned nesting = depth < 3 ? below(4) * below(4) : 0;
    for (std::size_t i = 0; i < count && (i == 0 || room_ > 0); ++i) {
      constexpr Kind graphs[] = {Kind::wired, Kind::forked, Kind::buffer};
      // On HIP 5.2 every 32nd fill waits for its stream, which a gate would hold.
      const bool fills = !hip_before(507) || !capability_test::OrderCheck::can_hold();
      const Kind others[] = {fills ? Kind::fill : Kind::copy, Kind::copy,
                             kind == Kind::buffer ? Kind::empty : Kind::kernel,
                             eager && kind == Kind::forked ? Kind::eager : Kind::kernel};
      Kind next = below(5) == 0 ? others[below(4)] : Kind::kernel;
      if (below(12) < nesting) next = graphs[below(3)];
      Work& part = work.parts.emplace_back(make(next, depth + 1, eager && kind == Kind::buffer));
      if (i > 0 && below(4) < straight) part.after.push_back(i - 1);
      for (bool more = i > 0 && part.after.empty() && below(8) != 0; more; more = below(3) == 0) {
        const std::size_t input = hub && below(2) == 0 ? 0 : below(i);
        if (std::count(part.after.begin(), part.after.end(), input) == 0) part.after.push_back(input);
      }
    }
    return work;
  }

  std::mt19937 random_;
  const bool eager_;
  int room_ = 0;
};

/// Builds work through the library, and checks each launch of it.
class WorkBuilder {
 public:
  using Kind = Work::Kind;

  WorkBuilder() {
    for (std::uint32_t i = 0; i < sources_.size(); ++i) sources_[i] = i / std::uint32_t{words};
  }

  /// Tells the check what each kernel has to follow. Call it before building or updating.
  void expect(Work& work) {
    order_.clear();
    written_.clear();
    label(work, {});
  }

  /// The first fault of one launch, or nothing.
  [[nodiscard]] std::string fault_of(sg::BorrowedStream stream, const std::function<void()>& launch) const {
    std::fill(targets_.begin(), targets_.end(), WorkMaker::salts);
    std::string fault = order_.fault_of(stream.get(), launch);
    for (std::size_t i = 0; fault.empty() && i < written_.size(); ++i) {
      if (targets_[words * i + 1] != written_[i]) fault = "a fill or a copy left another value";
    }
    return fault;
  }

  [[nodiscard]] sg::Graph record(const Work& work) const {
    return must(rig.recorder.record(body_of(work), options));
  }

  [[nodiscard]] Body body_of(const Work& work) const {
    return [this, &work](sg::Recording& recording) {
      work.kind == Kind::wired ? wire(work, recording.stream()) : fork(work, recording);
      return Status{};
    };
  }

  /// Captures exactly the edges of `work`, by setting the dependencies of each part on one stream.
  void wire(const Work& work, sg::BorrowedStream stream) const {
    std::vector<Node> ends;
    std::vector<Node> leaves;
    for (const Work& part : work.parts) {
      std::vector<Node> inputs;
      for (const std::size_t input : part.after) {
        inputs.push_back(ends[input]);
        leaves.erase(std::remove(leaves.begin(), leaves.end(), ends[input]), leaves.end());
      }
      if (!ends.empty()) continue_after(stream, inputs);
      must(queue(part, stream));
      leaves.push_back(ends.emplace_back(capture_of(stream).tips[0]));
    }
    continue_after(stream, leaves);
  }

  [[nodiscard]] sg::CommandBuffer build(const Work& work, sg::CommandBufferMode mode = {}) const {
    const auto schedule = work.salt % 8 == 0 ? sg::CommandSchedule::serial : sg::CommandSchedule::concurrent;
    auto buffer = must(sg::CommandBuffer::create(gpu0, {mode, schedule, options.capabilities}, rig.queue));
    add_parts(buffer, work);
    must(buffer.finalize());
    return buffer;
  }

  /// The buffer is in state `update`.
  void restate(sg::CommandBuffer& buffer, const Work& work) const {
    const std::vector<sg::Command> commands = buffer.commands();
    for (std::size_t i = 0; i < commands.size(); ++i) must(restate(buffer, commands[i], work.parts[i]));
  }

  Rig rig;
  sg::RecordOptions options;

 private:
  static constexpr std::size_t words = 2;  // HIP 5.2 cannot fill less.
  static constexpr std::size_t bytes = words * sizeof(std::uint32_t);

  /// Returns all that is done once `work` is.
  Labels label(Work& work, const Labels& before) {
    if (work.kind == Kind::kernel || work.kind == Kind::eager) {
      work.step = order_.add(before, work.salt);
      return before | only(work.step.label);
    }
    if (work.kind == Kind::fill || work.kind == Kind::copy) {
      work.target = &targets_[words * written_.size()];
      written_.push_back(work.salt);
    }
    Labels all = before;
    std::vector<Labels> done;
    for (Work& part : work.parts) {
      Labels inputs = before;
      for (const std::size_t input : part.after) inputs |= done[input];
      all |= done.emplace_back(label(part, inputs));
    }
    return all;
  }

  [[nodiscard]] const std::uint32_t* source_of(const Work& copy) const {
    return &sources_[words * copy.salt];
  }

  static sg::Kernel kernel_of(const Work& work) {
    const auto& [footprint, clock, label, salt] = work.step;
    return {capability_test::step, {}, footprint, clock, label, salt};
  }

  Status queue(const Work& work, sg::BorrowedStream stream) const {
    switch (work.kind) {
      case Kind::kernel:
        return work.step.launch(stream.get()), Status{};
      case Kind::fill:
        return test::Runtime::fill_async({work.target, work.salt, sizeof(std::uint32_t), words},
                                         stream.get());
      case Kind::copy:
        return test::Runtime::copy_async(work.target, source_of(work), bytes, stream.get());
      case Kind::buffer:
        return build(work).submit(stream);
      default:
        return record(work).launch(stream);
    }
  }

  /// Each part takes a new fork or an old one, which joins those of its inputs.
  void fork(const Work& work, sg::Recording& recording) const {
    std::vector<sg::BorrowedStream> lanes{recording.stream()};
    std::vector<sg::BorrowedStream> used;
    for (const Work& part : work.parts) {
      const std::size_t choice = (used.size() * 7 + part.after.size()) % 5;
      const auto from = part.after.empty() ? recording.stream() : used[part.after.front()];
      if (choice >= lanes.size()) lanes.push_back(must(recording.fork(from)));
      const auto lane = used.emplace_back(lanes[std::min(choice, lanes.size() - 1)]);
      for (const std::size_t input : part.after) must(recording.join(lane, used[input]));
      const auto eager = [step = part.step](sg::BorrowedStream on) { step.launch(on.get()); };
      must(part.kind == Kind::eager ? recording.eager(eager) : queue(part, lane));
    }
  }

  void add_parts(sg::CommandBuffer& buffer, const Work& work) const {
    std::vector<sg::Command> commands;
    for (const Work& part : work.parts) {
      std::vector<sg::Command> after;
      after.reserve(part.after.size());
      for (const std::size_t input : part.after) after.push_back(commands[input]);
      commands.push_back(must(add(buffer, part, after)));
    }
  }

  Result<sg::Command> add(sg::CommandBuffer& buffer, const Work& work, sg::Dependencies after) const {
    switch (work.kind) {
      case Kind::kernel:
        return buffer.add_kernel(kernel_of(work), after);
      case Kind::empty:
        return buffer.add_empty(after);
      case Kind::fill:
        return buffer.add_memset(work.target, std::uint32_t{work.salt}, words, after);
      case Kind::copy:
        return buffer.add_copy(work.target, source_of(work), bytes, after);
      case Kind::buffer:
        if (work.prebuilt) return buffer.add_nested(build(work, sg::CommandBufferMode::nested), after);
        return buffer.add_child([&](sg::CommandBuffer& child) { add_parts(child, work); }, after);
      default:
        return work.prebuilt ? buffer.add_graph(record(work), after)
                             : buffer.add_trace(body_of(work), after, options);
    }
  }

  Status restate(sg::CommandBuffer& buffer, sg::Command command, const Work& work) const {
    switch (work.kind) {
      case Kind::kernel:
        return buffer.update_kernel(command, kernel_of(work));
      case Kind::empty:
        return {};
      case Kind::fill:
        return buffer.update_memset(command, work.target, std::uint32_t{work.salt}, words);
      case Kind::copy:
        return buffer.update_copy(command, work.target, source_of(work), bytes);
      case Kind::buffer:
        if (work.prebuilt) return buffer.update_nested(command, build(work, sg::CommandBufferMode::nested));
        return buffer.update_child(command, [&](sg::CommandBuffer& child) { restate(child, work); });
      default:
        return work.prebuilt ? buffer.update_graph(command, record(work))
                             : buffer.update_trace(command, body_of(work), options);
    }
  }

  OrderCheck order_;
  test::Buffer<std::uint32_t> sources_{0, words* WorkMaker::salts};
  test::Buffer<std::uint32_t> targets_{0, words* capability_test::max_labels};
  std::vector<unsigned> written_;
};

}  // namespace graph_test
