// Random dependency graphs of every kind of command, which can also be evaluated in plain C++.
#pragma once

#include <cstring>
#include <deque>
#include <random>
#include <vector>

#include "command_buffer/helpers.hpp"

namespace test::commands {

/// Each command writes a cell of its own, and reads only that and the cells of commands that it follows. So
/// every order that respects the dependencies gives the same memory.
class RandomProgram {
 public:
  static constexpr std::size_t words = 256;  ///< The memory that a program needs.

  RandomProgram(unsigned seed, unsigned commands, unsigned* memory, const std::vector<sg::Event>& events,
                bool may_block)
      : random_{seed}, left_{commands}, memory_{memory}, events_{events}, may_block_{may_block} {
    // HIP runs a graph as a chain if it has a trace or an event, and HIP 5 if it is not close to a tree.
    kinds_ = below(2) == 0 ? std::size(all_kinds) : std::size(all_kinds) - 4;
    single_root_ = below(2) == 0;
    join_one_in_ = 2 + below(8);
    has_hub_ = below(3) == 0;
    top_ = generate(commands, {}, 0);
  }

  void add_to(sg::CommandBuffer& buffer) { add_all(buffer, top_); }

  /// Gives about a third of the commands new arguments, and restates them all.
  void update(sg::CommandBuffer& buffer) {
    mutate(top_);
    must(buffer.begin_update());
    const auto handles = buffer.commands();
    for (std::size_t i = 0; i < top_.size(); ++i) must(restate(buffer, handles[i], top_[i]));
    must(buffer.finalize());
  }

  /// Does to `cells` what one launch does to the memory.
  void evaluate(std::vector<unsigned>& cells) const { evaluate(top_, cells); }

 private:
  enum class Kind {
    kernel,
    module_kernel,
    slow_kernel,
    empty,
    copy,
    memset,
    callback,
    nested,
    trace,
    record,
    wait
  };
  static constexpr Kind all_kinds[] = {
      Kind::kernel,      Kind::kernel, Kind::kernel, Kind::kernel, Kind::module_kernel, Kind::slow_kernel,
      Kind::slow_kernel, Kind::empty,  Kind::copy,   Kind::memset, Kind::callback,      Kind::nested,
      Kind::trace,       Kind::trace,  Kind::record, Kind::wait};
  using Cells = std::vector<std::size_t>;

  struct Call {
    unsigned* out;
    const unsigned* a;
    const unsigned* b;
    unsigned salt;
  };

  struct Node {
    Kind kind = Kind::empty;
    Cells after;     ///< Positions among its siblings.
    Cells readable;  ///< The most recently written come last.
    std::size_t out = 0;
    std::size_t a = 0;
    std::size_t b = 0;
    unsigned salt = 0;
    Call* call = nullptr;
    std::vector<Node> children;

    /// Of a copy or memset in elements, of a trace in kernels.
    [[nodiscard]] unsigned length() const { return salt % 5 == 0 ? 0 : 1 + salt / 5 % 2; }
    [[nodiscard]] unsigned pattern_bytes() const { return 1U << (salt / 10 % 3); }
  };

  // The standard's distributions differ between libraries, and a seed must mean one program everywhere.
  std::size_t below(std::size_t bound) { return random_() % bound; }

  std::vector<Node> generate(std::size_t count, const Cells& inherited, int depth) {
    std::vector<Node> nodes;
    while (nodes.size() < count && left_ > 0) {
      Node node;
      node.kind = all_kinds[below(kinds_)];
      if ((node.kind == Kind::copy || node.kind == Kind::callback) && !may_block_) node.kind = Kind::kernel;
      node.out = 2 * --left_;
      node.readable = inherited;
      if (!nodes.empty() && (single_root_ || below(5) > 0)) {
        do {
          node.after.push_back(has_hub_ && below(2) == 0 ? 0 : below(nodes.size()));
          collect(nodes[node.after.back()], node.readable);
        } while (below(join_one_in_) == 0);
      }
      if (node.kind == Kind::nested && depth < 2)
        node.children = generate(below(6), node.readable, depth + 1);
      roll(node);
      nodes.push_back(std::move(node));
    }
    return nodes;
  }

  /// Appends the cells that are settled once `node` is done.
  static void collect(const Node& node, Cells& cells) {
    const auto append = [&](std::size_t cell) {
      if (std::find(cells.begin(), cells.end(), cell) == cells.end()) cells.push_back(cell);
    };
    for (const std::size_t cell : node.readable) append(cell);
    for (const Node& child : node.children) collect(child, cells);
    const bool writes = node.kind != Kind::slow_kernel && node.kind != Kind::empty &&
                        node.kind != Kind::nested && node.kind != Kind::record && node.kind != Kind::wait;
    if (writes) append(node.out);
  }

  void roll(Node& node) {
    node.a = node.readable.empty() ? node.out : node.readable.back();
    node.b = node.readable.empty() || below(3) == 0 ? node.out : node.readable[below(node.readable.size())];
    node.salt = static_cast<unsigned>(random_());
    node.call = &calls_.emplace_back(Call{memory_ + node.out, memory_ + node.a, memory_ + node.b, node.salt});
  }

  void mutate(std::vector<Node>& nodes) {
    for (Node& node : nodes) {
      if (below(3) == 0) roll(node);
      mutate(node.children);
    }
  }

  static void call_back(void* data) {
    const Call& call = *static_cast<const Call*>(data);
    *call.out = combined(*call.a, *call.b, call.salt);
  }

  static sg::Kernel kernel(const Node& node) {
    const Call& call = *node.call;
    if (node.kind == Kind::slow_kernel)
      return {noop, {32, 256}};  // Lets a command that fails to wait overtake.
    if (node.kind != Kind::module_kernel) return {combine, {}, call.out, call.a, call.b, call.salt};
    return adding_from_module(reinterpret_cast<int*>(call.out), static_cast<int>(call.salt));
  }

  static Body body(const Node& node) { return launching(std::vector(node.length(), kernel(node))); }

  /// Records use the first two events and waits the other two.
  [[nodiscard]] const sg::Event& event(const Node& node) const {
    return events_.at((node.kind == Kind::wait ? 2 : 0) + node.salt % 2);
  }

  template <class Use>
  static auto with_pattern(const Node& node, const Use& use) {
    if (node.pattern_bytes() == 1) return use(static_cast<std::uint8_t>(node.salt));
    return node.pattern_bytes() == 2 ? use(static_cast<std::uint16_t>(node.salt))
                                     : use(std::uint32_t{node.salt});
  }

  sg::CommandBuffer child(const Node& node) {
    auto buffer = nested_buffer();
    add_all(buffer, node.children);
    return buffer;
  }

  void add_all(sg::CommandBuffer& buffer, const std::vector<Node>& nodes) {
    std::vector<sg::Command> handles;
    for (const Node& node : nodes) {
      std::vector<sg::Command> after;
      for (const std::size_t earlier : node.after) after.push_back(handles[earlier]);
      handles.push_back(must(add_one(buffer, node, after)));
    }
  }

  sg::Result<sg::Command> add_one(sg::CommandBuffer& buffer, const Node& node, sg::Dependencies after) {
    switch (node.kind) {
      case Kind::empty:
        return buffer.add_empty(after);
      case Kind::copy:
        return buffer.add_copy(node.call->out, node.call->a, std::size_t{4} * node.length(), after);
      case Kind::memset:
        return with_pattern(node, [&](auto pattern) {
          return buffer.add_memset(node.call->out, pattern, node.length(), after);
        });
      case Kind::callback:
        return buffer.add_host_callback(call_back, node.call, after);
      case Kind::nested:
        return buffer.add_nested(child(node), after);
      case Kind::trace:
        return buffer.add_trace(sg::GraphKey{node.salt}, body(node), after, allow_empty);
      case Kind::record:
        return buffer.add_event_record(event(node), after);
      case Kind::wait:
        return buffer.add_event_wait(event(node), after);
      default:
        return buffer.add_kernel(kernel(node), after);
    }
  }

  sg::Status restate(sg::CommandBuffer& buffer, sg::Command command, const Node& node) {
    switch (node.kind) {
      case Kind::empty:
        return {};
      case Kind::copy:
        return buffer.update_copy(command, node.call->out, node.call->a, std::size_t{4} * node.length());
      case Kind::memset:
        return with_pattern(node, [&](auto pattern) {
          return buffer.update_memset(command, node.call->out, pattern, node.length());
        });
      case Kind::callback:
        return buffer.update_host_callback(command, call_back, node.call);
      case Kind::nested:
        return buffer.update_nested(command, child(node));
      case Kind::trace:
        return buffer.update_trace(command, sg::GraphKey{node.salt}, body(node), allow_empty);
      case Kind::record:
        return buffer.update_event_record(command, event(node));
      case Kind::wait:
        return buffer.update_event_wait(command, event(node));
      default:
        return buffer.update_kernel(command, kernel(node));
    }
  }

  static void evaluate(const std::vector<Node>& nodes, std::vector<unsigned>& cells) {
    for (const Node& node : nodes) {
      unsigned& out = cells[node.out];
      unsigned combines = node.kind == Kind::kernel || node.kind == Kind::callback ? 1 : 0;
      if (node.kind == Kind::trace) combines = node.length();
      for (unsigned i = 0; i < combines; ++i) out = combined(cells[node.a], cells[node.b], node.salt);
      if (node.kind == Kind::module_kernel) out += node.salt;
      for (std::size_t i = 0; i < node.length(); ++i) {
        if (node.kind == Kind::copy) cells[node.out + i] = cells[node.a + i];
        if (node.kind == Kind::memset) {
          std::memcpy(reinterpret_cast<char*>(&out) + i * node.pattern_bytes(), &node.salt,
                      node.pattern_bytes());
        }
      }
      evaluate(node.children, cells);
    }
  }

  std::mt19937 random_;
  std::size_t left_;  ///< Commands still to generate.
  unsigned* memory_;
  const std::vector<sg::Event>& events_;
  bool may_block_;
  std::size_t kinds_ = 0;  ///< How many of `all_kinds` it uses.
  bool single_root_ = false;
  bool has_hub_ = false;  ///< Whether half of the edges leave the first command.
  std::size_t join_one_in_ = 0;
  std::deque<Call> calls_;  ///< Queued launches still use the old ones.
  std::vector<Node> top_;
};

}  // namespace test::commands
