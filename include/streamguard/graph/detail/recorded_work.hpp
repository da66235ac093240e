#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "streamguard/core/detail/range_index.hpp"
#include "streamguard/graph/detail/graph_bytes.hpp"
#include "streamguard/graph/detail/host_step.hpp"
#include "streamguard/graph/detail/native_source.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Adds `name`, the member of Hazards that accepts what was found.
inline Status name_hazard(const Status& found, const char* name) noexcept {
  return error(found.code(), "%s (RecordOptions::accept.%s accepts this)", found.text(), name);
}

/// A finished recording, which is never changed once it is shared.
template <class Runtime>
struct RecordedWork {
  /// A part is either a graph or a step on the host.
  struct Part {
    SharedSource<Runtime> source;
    std::shared_ptr<HostStep<Runtime>> step;
  };

  /// What counts the work among a cache's bytes until all the other members are gone, or null.
  Counted<Tally::Part> counted;
  Resources resources;  // The resources come early, so that they outlive the graphs.
  std::vector<Part> parts;
  GraphCapabilities capabilities;
  Sequences<Runtime> scratch;  ///< The sequence of each pool whose shared scratch the work uses.
  std::vector<Range> uses;     ///< The memory that the copies and fills touch.
  Status hazard;               ///< Why a replay may not do what the recorded calls would have done.
  Status refusal;              ///< The same, among the hazards that the user has not accepted.
  /// Whether one launch, straight after the recording, does what the recorded calls would have done.
  bool safe_once = true;
  /// Whether the body can be called again. It cannot if it has swapped its memory for an allocation that only
  /// the recording would have made.
  bool repeatable = true;

  /// Notes a fault that nobody can accept.
  void refuse(const Status& fault, bool is_repeatable) noexcept {
    refusal = fault;
    safe_once = false;
    repeatable = repeatable && is_repeatable;
  }

  void note_hazard(const Status& found, const char* name, bool accepted, bool is_safe_once) noexcept {
    keep_first(hazard, found);
    if (accepted) return;
    if (refusal.ok() || (safe_once && !is_safe_once)) refusal = name_hazard(found, name);
    safe_once = safe_once && is_safe_once;
  }

  /// Returns the recording's only graph, or null if the recording has steps on the host.
  [[nodiscard]] const Outline<Runtime>* whole() const noexcept {
    return parts.size() == 1 && parts.front().source ? &parts.front().source->outline : nullptr;
  }

  [[nodiscard]] GraphProfile profile() const noexcept {
    GraphProfile all{0, 1, 0, 0};
    for (const Part& part : parts) {
      include(all, part.source ? part.source->outline.shape.profile
                               : GraphProfile{1, 1, 1, GraphProfile::bit(NodeKind::host_step)});
    }
    return all;
  }

  /// Returns whether both recordings become the same plan, with pieces of the same shapes.
  [[nodiscard]] bool has_shape_of(const RecordedWork& other) const {
    const auto alike = [](const Part& a, const Part& b) {
      return a.source && b.source ? a.source->outline == b.source->outline : !a.source == !b.source;
    };
    return capabilities == other.capabilities &&
           std::equal(parts.begin(), parts.end(), other.parts.begin(), other.parts.end(), alike);
  }
};

template <class Runtime>
using SharedWork = Counted<const RecordedWork<Runtime>>;

}  // namespace detail
STREAMGUARD_END_NAMESPACE
