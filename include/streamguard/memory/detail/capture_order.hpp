#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <unordered_set>
#include <vector>

#include "streamguard/core/detail/share.hpp"
#include "streamguard/core/result.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Tells which frees on the streams of a capture each of those streams follows. Each stream is a *lane* with
/// a count of frees, as an arena has. A mark is the nodes that the lane's next work would follow, so a lane
/// is marked only in a call that names its stream. Each node is visited once for each lane.
template <class Runtime>
class CaptureOrder {
 public:
  using Capture = typename Runtime::CaptureInfo;

  [[nodiscard]] std::uint32_t lanes() const noexcept { return static_cast<std::uint32_t>(lanes_.size()); }

  /// Returns the stream's lane, or `lanes()` if it has none.
  [[nodiscard]] std::uint32_t find(const void* stream) const noexcept {
    const auto is_it = [&](const Lane& lane) { return lane.stream == stream; };
    return static_cast<std::uint32_t>(std::find_if(lanes_.begin(), lanes_.end(), is_it) - lanes_.begin());
  }

  void add(const void* stream) { lanes_.emplace_back().stream = stream; }

  /// Returns the lane's new count.
  std::uint32_t note_free(std::uint32_t lane) noexcept { return ++lanes_[lane].frees; }

  /// Marks the lane's frees so far.
  void mark(std::uint32_t index, const Capture& capture) {
    if (capture.id != capture_) begin_capture(capture.id);
    Lane& lane = lanes_[index];
    if (lane.frees == (lane.marks.empty() ? 0 : lane.marks.back().frees)) return;
    make_room(lane.marks);
    lane.tips.insert(lane.tips.end(), capture.tips, capture.tips + capture.tip_count);
    lane.marks.push_back({lane.frees, lane.tips.size()});
  }

  /// Finds out which marks a lane follows now. It has just been marked with `capture`.
  Status update(std::uint32_t index, const Capture& capture) {
    Lane& lane = lanes_[index];
    lane.passed.resize(lanes_.size());
    bool has_looked = false;
    for (std::size_t i = 0; i < lanes_.size(); ++i) {
      const Lane& other = lanes_[i];
      for (std::size_t& next = lane.passed[i]; i != index && next < other.marks.size(); ++next) {
        if (!std::exchange(has_looked, true)) STREAMGUARD_TRY(find_ancestors(lane, capture));
        const auto tips = other.tips.data();
        if (!std::all_of(tips + (next == 0 ? 0 : other.marks[next - 1].tips_end),
                         tips + other.marks[next].tips_end,
                         [&](Node tip) { return lane.ancestors.count(tip) > 0; }))
          break;
      }
    }
    return {};
  }

  /// Returns whether a lane was seen to follow so many frees of another, which may be itself.
  [[nodiscard]] bool follows(std::uint32_t index, std::uint32_t other, std::uint32_t frees) const noexcept {
    const std::size_t passed = other < lanes_[index].passed.size() ? lanes_[index].passed[other] : 0;
    return index == other || frees <= (passed == 0 ? 0 : lanes_[other].marks[passed - 1].frees);
  }

 private:
  using Node = typename Runtime::Node;

  struct Mark {
    std::uint32_t frees;
    std::size_t tips_end;
  };

  struct Lane {
    const void* stream = nullptr;
    std::uint32_t frees = 0;
    std::vector<Mark> marks;
    std::vector<Node> tips;              ///< The nodes of all the marks.
    std::vector<std::size_t> passed;     ///< The number of each lane's marks that this one follows.
    std::unordered_set<Node> ancestors;  ///< Nodes that the lane's next work follows.
  };

  /// A recording begins another capture after an eager step or a pause, behind all the work of the last one.
  void begin_capture(unsigned long long id) noexcept {
    capture_ = id;
    for (Lane& lane : lanes_) {
      if (!lane.marks.empty()) lane.marks.front() = {lane.marks.back().frees, 0};
      lane.marks.resize((std::min)(lane.marks.size(), std::size_t{1}));
      lane.tips.clear();
      lane.passed.clear();
      lane.ancestors.clear();
    }
  }

  static Status find_ancestors(Lane& lane, const Capture& capture) {
    std::vector<Node> open(capture.tips, capture.tips + capture.tip_count);
    std::vector<Node> earlier;
    while (!open.empty()) {
      const Node node = open.back();
      open.pop_back();
      if (!lane.ancestors.insert(node).second) continue;
      STREAMGUARD_TRY(Runtime::Graphs::dependencies(node, earlier));
      open.insert(open.end(), earlier.begin(), earlier.end());
    }
    return {};
  }

  std::vector<Lane> lanes_;
  unsigned long long capture_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
