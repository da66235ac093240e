#pragma once

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "streamguard/core/detail/counted.hpp"
#include "streamguard/graph/detail/outline.hpp"
#include "streamguard/graph/detail/stream_call.hpp"
#include "streamguard/stream/detail/open_recording.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A graph that the library owns, and never changes once it is shared.
template <class Runtime>
struct NativeSource {
  GraphHandle<Runtime> handle;
  Outline<Runtime> outline{};
  OutsideEvents<Runtime> events{};
  /// The calls that may have to replace some nodes of the graph or of its children. See
  /// Note [Calls in place of nodes].
  std::unordered_map<typename Runtime::Node, StreamCall<Runtime>> calls{};

  /// Returns the call that replaces the node, or null if the node can stay.
  [[nodiscard]] const StreamCall<Runtime>* call_for(typename Runtime::Node node,
                                                    const GraphCapabilities& granted) const {
    const auto found = calls.find(node);
    return found != calls.end() && found->second.is_needed(granted) ? &found->second : nullptr;
  }

  /// Returns whether a call has to replace a node of `part`, which is this source's outline or a child in
  /// that outline.
  [[nodiscard]] bool needs_calls(const Outline<Runtime>& part, const GraphCapabilities& granted) const {
    const auto is_replaced = [&](typename Runtime::Node node) { return call_for(node, granted) != nullptr; };
    const auto has_replaced = [&](const Outline<Runtime>& child) { return needs_calls(child, granted); };
    return !calls.empty() && (std::any_of(part.nodes.begin(), part.nodes.end(), is_replaced) ||
                              std::any_of(part.children.begin(), part.children.end(), has_replaced));
  }

  /// Returns whether no clone of the graph can be cut. Such a graph is a chain, unless the runtime can run
  /// its branches.
  [[nodiscard]] bool is_indivisible() const noexcept {
    return !outline.shape.profile.can_nest() || !Runtime::Graphs::can_edit_clones();
  }
};

template <class Runtime>
using SharedSource = Counted<const NativeSource<Runtime>>;

/// Keeps a graph alive: a separate graph, or a graph inside a recording. See Note [Unloadable plugins].
template <class Runtime>
class GraphOwner {
 public:
  GraphOwner() = default;
  GraphOwner(Counted<GraphHandle<Runtime>> graph) noexcept : graph_(std::move(graph)) {}
  GraphOwner(SharedSource<Runtime> source) noexcept : source_(std::move(source)) {}

  explicit operator bool() const noexcept { return graph_ || source_; }

 private:
  Counted<GraphHandle<Runtime>> graph_;
  SharedSource<Runtime> source_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
