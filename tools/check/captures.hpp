// The captures that are open, the work that they leave out, and the launches that they may change.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "findings.hpp"
#include "streams.hpp"

namespace vgpu::check {

/// Each member is called on the thread that has called HIP.
class Captures {
 public:
  using Size = std::array<unsigned, 3>;

  explicit Captures(Findings& findings) : findings_{findings} {}

  /// This member needs no lock.
  [[nodiscard]] bool any() const { return any_.load(std::memory_order_relaxed); }

  void begun(StreamName stream, const Operation& operation);
  void joined(StreamName stream);
  /// Only a capture that gives a graph loses work without a word.
  void ended(StreamName stream, bool gave_graph);

  /// A thread turns to the relaxed mode to do something beside its captures.
  void mode_changed(bool is_relaxed);

  /// For a launch from a module that a capture has taken.
  void captured(const std::string& symbol, Size threads, Size block, const Operation& operation);

  void submitted(const Work& work, StreamName stream, const Operation& operation) {
    if (any()) note_escape(stream, operation);
    if (!rounded_.empty() && operation.graph_launch != 0 && work.kernel != nullptr)
      compare_size(work, operation);
  }

 private:
  struct Open {
    Operation begun;
    std::vector<StreamName> streams;  // The first began it.
    std::thread::id thread = std::this_thread::get_id();
    bool is_excused = false;
    std::map<const Site*, std::pair<Operation, bool>> escapes{};  // with whether the stream was capturing
  };
  using Shape = std::pair<std::string, Size>;

  void note_escape(StreamName stream, const Operation& operation);
  void compare_size(const Work& work, const Operation& operation);

  Findings& findings_;
  std::vector<Open> open_;
  std::atomic<bool> any_{false};
  std::map<Shape, std::pair<Size, Operation>> rounded_;  // down to whole blocks, with what was asked for
  std::set<Shape> whole_;
};

}  // namespace vgpu::check
