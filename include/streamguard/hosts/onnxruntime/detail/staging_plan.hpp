#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

// Note [Staging]
// A graph points to fixed addresses. A tensor that stays in its place is used there. One that moves is
// *staged*: the graph points into a buffer, and each run copies the tensor in or out. So a program has one
// graph, wherever its tensors are.
//
// The copies may cost more than the graph saves. That depends on the time that the program takes to queue its
// work, which only a clock can tell. So the quickest of a few eager runs is set against the quickest of a few
// staged ones, and the program stays eager unless the graph wins.

/// A tensor of one run.
struct Tensor {
  void* address = nullptr;
  std::size_t bytes = 0;
};

/// Decides which tensors of a program are staged, and whether that pays. See Note [Staging].
class StagingPlan {
 public:
  using Time = std::chrono::nanoseconds;
  static constexpr std::size_t samples = 8;

  /// Notes where the tensors of a run are. Their number and sizes are the same in each run.
  void note(const std::vector<Tensor>& tensors) {
    const bool is_first = tracks_.empty();
    tracks_.resize(tensors.size());
    bytes_ = 0;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      Track& track = tracks_[i];
      const bool was_staged = is_staged(i);
      if (!is_first && track.address != tensors[i].address && tensors[i].bytes > 0) {
        if (!was_staged) track.patience = (std::min)(4 * track.patience, longest_patience);
        track.staged_for = track.patience;
      } else if (was_staged) {
        --track.staged_for;
      }
      track.address = tensors[i].address;
      if (is_staged(i)) bytes_ += room_for(tensors[i].bytes);
      if (is_staged(i) != was_staged) staged_ = {};
    }
  }

  [[nodiscard]] bool is_staged(std::size_t tensor) const noexcept { return tracks_[tensor].staged_for > 0; }

  /// The size of the buffer, which is 0 if no tensor is staged.
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

  static constexpr std::size_t room_for(std::size_t bytes) noexcept { return (bytes + 255) / 256 * 256; }

  [[nodiscard]] bool times_eager_run() const noexcept { return bytes_ > 0 && eager_.count < samples; }
  [[nodiscard]] bool times_replay() const noexcept { return bytes_ > 0 && staged_.count < samples; }
  void note_eager_run(Time time) noexcept { eager_.note(time); }
  void note_replay(Time time) noexcept { staged_.note(time); }

  /// Whether the graph has been timed, and has lost.
  [[nodiscard]] bool is_slower() const noexcept {
    constexpr std::size_t bytes_copied_in_a_nanosecond = 500;
    const Time on_the_gpu{static_cast<Time::rep>(bytes_ / bytes_copied_in_a_nanosecond)};
    return bytes_ > 0 && staged_.count == samples && staged_.quickest + on_the_gpu >= eager_.quickest;
  }

 private:
  static constexpr std::size_t longest_patience = 16384;

  struct Track {
    const void* address = nullptr;
    std::size_t staged_for = 0;  ///< The runs for which the tensor has to stay put to be used in its place.
    std::size_t patience = 8;    ///< It grows whenever the tensor leaves a place that a graph may point to.
  };

  struct Timing {
    std::size_t count = 0;
    Time quickest = (Time::max)();

    void note(Time time) noexcept {
      ++count;
      quickest = (std::min)(quickest, time);
    }
  };

  std::vector<Track> tracks_;
  std::size_t bytes_ = 0;
  Timing eager_;
  Timing staged_;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
