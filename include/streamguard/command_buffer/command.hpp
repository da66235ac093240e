#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "streamguard/core/detail/access.hpp"
#include "streamguard/runtime/graph_capabilities.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// A handle to a command, valid for the life of its buffer. A default-constructed Command belongs to no
/// buffer.
class Command {
 public:
  /// Makes a handle that every buffer refuses with `foreign_command`.
  Command() noexcept = default;

  /// Returns the command's position in the order of insertion.
  [[nodiscard]] std::size_t index() const noexcept { return state_.index; }

  /// Returns whether both handles name the same command of the same buffer.
  friend bool operator==(Command a, Command b) noexcept {
    return a.state_.buffer == b.state_.buffer && a.state_.index == b.state_.index;
  }
  friend bool operator!=(Command a, Command b) noexcept { return !(a == b); }

 private:
  friend detail::Access;
  Command(std::uint64_t buffer, std::uint32_t index) noexcept : state_{buffer, index} {}

  struct {
    std::uint64_t buffer = 0;
    std::uint32_t index = 0;
  } state_;
};

/// The commands that a new command follows, as a braced list or a vector. This object only refers to the
/// commands, so use it only as an argument. A command with no dependencies is a root: there is no implicit
/// order.
class Dependencies {
 public:
  /// Names no commands.
  Dependencies() noexcept = default;
  /// Names the commands in braces, in any order. Repeats do no harm.
  Dependencies(std::initializer_list<Command> commands) noexcept
      : Dependencies(commands.begin(), commands.size()) {}
  /// Names the commands in the vector.
  Dependencies(const std::vector<Command>& commands) noexcept
      : Dependencies(commands.data(), commands.size()) {}
  /// Names the `count` commands in an array.
  Dependencies(const Command* commands, std::size_t count) noexcept
      : begin_(commands), end_(commands + count) {}

  /// Returns a pointer to the first command, in the order given.
  [[nodiscard]] const Command* begin() const noexcept { return begin_; }
  /// Returns a pointer one past the last command.
  [[nodiscard]] const Command* end() const noexcept { return end_; }

 private:
  const Command* begin_ = nullptr;
  const Command* end_ = nullptr;
};

/// Which `add_` call made a command. Later releases may add values at the end.
enum class CommandKind {
  empty,
  kernel,
  copy,
  memset,
  host_callback,
  event_record,
  event_wait,
  nested,
  trace,
  case_of,
  while_loop,
  repeat
};

/// Returns the name that errors and DOT output use, such as "kernel" or "while".
constexpr const char* to_string(CommandKind kind) noexcept {
  // clang-format off
  switch (kind) {
    case CommandKind::empty: return "empty";
    case CommandKind::kernel: return "kernel";
    case CommandKind::copy: return "copy";
    case CommandKind::memset: return "memset";
    case CommandKind::host_callback: return "host_callback";
    case CommandKind::event_record: return "event_record";
    case CommandKind::event_wait: return "event_wait";
    case CommandKind::nested: return "nested";
    case CommandKind::trace: return "trace";
    case CommandKind::case_of: return "case";
    case CommandKind::while_loop: return "while";
    case CommandKind::repeat: return "repeat";
  }
  // clang-format on
  return "unknown";
}

/// What CommandBuffer::describe tells of a command.
struct CommandInfo {
  CommandKind kind = CommandKind::empty;  ///< The command's kind, which never changes.
  std::string label;                      ///< The label from `set_label`, or an empty string.
  /// The commands that this command follows, in the order of insertion and without repeats.
  std::vector<Command> dependencies;
};

/// Commands are added in `create` and changed in `update`. Only a `finalized` buffer can be submitted.
enum class CommandBufferState { create, finalized, update };

/// A primary buffer is submitted. A nested buffer is never instantiated, and serves as a command of other
/// buffers.
enum class CommandBufferMode { primary, nested };

/// Whether commands that do not depend on each other may overlap.
enum class CommandSchedule {
  concurrent,  ///< The commands may overlap, unless that would take very many short chains.
  /// The commands run as one chain in the order of insertion, which takes the least host time to launch.
  serial,
};

/// How a CommandBuffer is built and run. A nested buffer's commands get the schedule and the capabilities of
/// their primary buffer.
struct CommandBufferOptions {
  CommandBufferMode mode = CommandBufferMode::primary;     ///< Whether the buffer is submitted or nested.
  CommandSchedule schedule = CommandSchedule::concurrent;  ///< Whether the commands may overlap.
  /// What the runtime is trusted with. The default is `graph_capabilities()`. Without `conditionals` the host
  /// decides each Case and While.
  std::optional<GraphCapabilities> capabilities{};
  /// How many traces with keys each command keeps. A command always keeps its current trace.
  std::size_t max_traces = 16;
};

/// Some bytes of memory that a command uses.
struct BufferUse {
  const void* address = nullptr;  ///< The address of the first byte.
  std::size_t bytes = 0;          ///< The number of bytes.
};

/// A buffer that has moved.
struct BufferMove {
  const void* now = nullptr;     ///< The buffer's new address.
  const void* before = nullptr;  ///< The buffer's old address.
  std::size_t bytes = 0;         ///< The buffer's size.
};

STREAMGUARD_END_NAMESPACE
