#pragma once

// These functions make a graph part of a capture that is open on a stream, where a raw HIP launch would run
// the graph at once. The device must be current.

#include <vector>

#include "streamguard/graph/detail/pinned_fills.hpp"
#include "streamguard/graph/detail/recorded_work.hpp"
#include "streamguard/stream/detail/ordering.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

inline Status require_nestable(const GraphProfile& profile) noexcept {
  if (profile.can_nest()) return {};
  return error(Errc::unsupported, "a graph with %s cannot be nested in another",
               profile.has(NodeKind::allocation) ? "stream-ordered allocations" : "conditional nodes");
}

/// Adds a chain of nodes that do what the nodes of `outline` do. `last` is the end of that chain.
template <class Runtime>
Status copy_nodes(const Outline<Runtime>& outline, typename Runtime::Graphs::Reader& reader,
                  typename Runtime::Node& last, typename Runtime::Graphs::Place at) {
  typename Runtime::Node previous = nullptr;
  STREAMGUARD_TRY(outline.for_each_node([&](auto original, NodeKind kind) {
    if (kind == NodeKind::empty) return Status{};
    STREAMGUARD_TRY(reader.add_copy_of(last, at, original, kind));
    previous = last;
    at = {at.graph, &previous, 1};
    return Status{};
  }));
  return previous ? Status{} : Runtime::Graphs::add_empty(last, at);
}

/// What a graph needs besides its nodes.
template <class Runtime>
struct GraphNeeds {
  Resources resources;
  OutsideEvents<Runtime> events;
  Sequences<Runtime> scratch;

  /// Hands the objects and the sequences to the recording that the stream is in.
  Status give_to_capture(StreamRef<Runtime> stream, const RecordingFinder<Runtime>& finder) const {
    if (!resources.empty()) STREAMGUARD_TRY(finder.keep(stream, resources));
    return scratch.empty() ? Status{} : finder.keep(stream, scratch);
  }
};

/// Tells whoever builds `graph` of the events that its nodes use. Returns whether `graph` is a recording of
/// the library.
template <class Runtime>
bool announce(const OutsideEvents<Runtime>& events, typename Runtime::NativeGraph graph,
              const RecordingFinder<Runtime>& finder) {
  const auto recording = finder.find(graph);
  if (recording) {
    recording->add(events);
  } else {
    hand_out(events);
  }
  return static_cast<bool>(recording);
}

/// Adds the graph to a capture that the caller will instantiate: as a child if the runtime can be trusted
/// with a child, and otherwise node by node. A refusal leaves the capture as it was.
template <class Runtime>
Status add_to_foreign_capture(const Outline<Runtime>& given, const GraphCapabilities& granted,
                              typename Runtime::Node& node, const typename Runtime::Graphs::Place& at) {
  using Graphs = typename Runtime::Graphs;
  GraphHandle<Runtime> clone;
  Outline<Runtime> with_host_fills;
  if (Graphs::loses_pinned_fills() && given.shape.profile.has(NodeKind::memset)) {
    STREAMGUARD_TRY(given.clone(clone));
    STREAMGUARD_TRY(with_host_fills.read(clone.get()));
    STREAMGUARD_TRY(PinnedFills<Runtime>::replace_all(with_host_fills));
  }
  const Outline<Runtime>& outline = clone ? with_host_fills : given;
  STREAMGUARD_TRY(require_sound_host_nodes(outline.shape.profile, granted));
  if (Graphs::can_nest_in_any_capture(granted)) return Graphs::add_child(node, at, outline.graph);
  typename Graphs::Reader reader{outline.graph};
  GraphHandle<Runtime> trial;
  STREAMGUARD_TRY(trial.create(Graphs::create_graph));
  STREAMGUARD_TRY(copy_nodes(outline, reader, node, {trial.get()}));
  return copy_nodes(outline, reader, node, at);
}

/// Makes the graph the stream's next captured operation. A recording of the library takes the graph as a
/// child, since such a recording is planned before it runs.
template <class Runtime>
Status nest(const Outline<Runtime>& outline, const GraphNeeds<Runtime>& needs,
            const GraphCapabilities& granted, StreamRef<Runtime> stream,
            const RecordingFinder<Runtime>& finder) {
  using Graphs = typename Runtime::Graphs;
  STREAMGUARD_TRY(require_nestable(outline.shape.profile));
  STREAMGUARD_TRY(needs.give_to_capture(stream, finder));
  RelaxedScope<Runtime> relaxed_mode;
  STREAMGUARD_TRY(relaxed_mode.enter());
  return append_to_capture(stream, [&](typename Runtime::Node& node, const typename Graphs::Place& at) {
    if (announce(needs.events, at.graph, finder)) return Graphs::add_child(node, at, outline.graph);
    const Status added = add_to_foreign_capture(outline, granted, node, at);
    return added.ok()
               ? added
               : annotate(added, "cannot copy the graph into the capture on stream %p", stream.address());
  });
}

inline Status host_steps_in_capture(const void* stream) noexcept {
  return error(Errc::stream_capturing,
               "work with steps on the host cannot become part of the capture on stream %p", stream);
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
