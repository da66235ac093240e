#pragma once

#include <memory>
#include <vector>

#include "streamguard/graph/detail/graph_bytes.hpp"
#include "streamguard/graph/detail/host_step.hpp"
#include "streamguard/runtime/graph_capabilities.hpp"
#include "streamguard/stream/detail/open_recording.hpp"
#include "streamguard/stream/detail/unique_handle.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A recording as it was captured. Inspection makes a RecordedWork of it, which a cache can spare itself if
/// it has an equal one.
template <class Runtime>
struct CapturedWork {
  /// A part is either a graph or a step on the host.
  struct Part {
    GraphHandle<Runtime> graph{};
    OutsideEvents<Runtime> events{};
    std::vector<typename OpenRecording<Runtime>::Crossing> crossings{};
    std::shared_ptr<HostStep<Runtime>> step{};
  };

  Resources resources;  // The resources come first, so that they outlive the graphs.
  std::vector<Part> parts;
  GraphCapabilities capabilities;
  Ties<Runtime> ties;
  /// The launches of module functions that are known to have only whole blocks.
  std::vector<typename Runtime::Node> whole_launches;
  /// Whether the recording paused. Its nodes from before the pause are then a child, unlike those of the next
  /// equal call.
  bool paused = false;
  Status cut_before_pause;       ///< Why one of those nodes may have lost a partial block.
  Counted<Tally::Part> counted;  ///< See RecordedWork::counted.
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
